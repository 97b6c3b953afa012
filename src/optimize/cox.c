/* Cox's negative log partial likelihood with Efron's approximation for ties, and its derivatives,
 * each in O(n).
 *
 * A row's risk is w exp(f). A time with d events of mean weight m contributes m log(S + g D) for
 * g = 1 / d, 2 / d, ..., 1, where D is the total risk of the events and S is that of the survivors:
 * the rest of the risk set. The loss is the sum of those terms, minus the sum of w f over all
 * events. No sum of risks is formed by subtraction.
 *
 * Event times are counted from 1, and index 0 collects the rows that have no event. */
#include "optimize/cox.h"

#include <math.h>
#include <string.h>

/* first[j] is the sum over a time's events of m g^j / (S + g D), and second[j] is that sum with the
 * denominator squared. */
typedef struct {
  double first[2], second[3];
} efron_terms;

typedef struct {
  double min_link, max_link, origin;
} segment_links;

typedef struct {
  rk_loss loss;
  int time_count, segment_count;
  int *event_time, *segment; /* n each; 0 for no event, and for a row in no risk set */
  rk_range_sums survivors;   /* over the times that each row survives */
  segment_links *segments;
  int *event_counts;                  /* workspace, by time */
  double *event_weights, *event_sums; /* likewise */
  /* From the last evaluation with derivatives: */
  efron_terms *terms;
  double *risk, *expected_events; /* n each; the second is risk times the cumulative hazard */
} cox_loss;

/* Log risks are centred on their segment's midrange, and capped at `max_log_risk` by a further
 * shift, so that the squares of the risks do not overflow. The loss is invariant to both shifts. */
static void find_origins(cox_loss *cox, const double *weights, const double *f) {
  const double max_log_risk = 300;
  for (int s = 0; s <= cox->segment_count; s++)
    cox->segments[s] = (segment_links){INFINITY, -INFINITY, 0};
  for (int i = 0; i < cox->loss.n; i++) {
    if (weights[i] == 0) continue;
    segment_links *segment = cox->segments + cox->segment[i];
    const double link = f[i] + cox->loss.offset[i];
    if (link < segment->min_link) segment->min_link = link;
    if (link > segment->max_link) segment->max_link = link;
  }
  for (int s = 1; s <= cox->segment_count; s++) {
    segment_links *segment = cox->segments + s;
    if (segment->min_link > segment->max_link) continue;
    segment->origin =
        fmax(segment->min_link / 2 + segment->max_link / 2, segment->max_link - max_log_risk);
  }
}

/* Fill `terms` and return the sum of the time's terms of the loss. */
static double sum_efron_terms(int event_count, double event_weight, double survivor_risk,
                              double event_risk, efron_terms *terms) {
  double sum = 0;
  *terms = (efron_terms){{0}, {0}};
  for (int k = 1; k <= event_count; k++) {
    const double fraction = (double)k / event_count,
                 denominator = survivor_risk + fraction * event_risk;
    const double first = event_weight / event_count / denominator, second = first / denominator;
    sum += event_weight / event_count * log(denominator);
    terms->first[0] += first;
    terms->first[1] += first * fraction;
    terms->second[0] += second;
    terms->second[1] += second * fraction;
    terms->second[2] += second * fraction * fraction;
  }
  return sum;
}

static void clear_sums(const cox_loss *cox) {
  rk_clear_range_sums(&cox->survivors);
  memset(cox->event_sums, 0, (cox->time_count + 1) * sizeof(double));
}

/* The loss, or infinity if the square of a risk sum underflows. If `stores_terms`, it overwrites
 * `risk` and `terms`. */
static double sum_loss(cox_loss *cox, const double *weights, const double *f, bool stores_terms) {
  double sum = 0, *survivor_sums = cox->survivors.values;
  find_origins(cox, weights, f);
  clear_sums(cox);
  memset(cox->event_counts, 0, (cox->time_count + 1) * sizeof(int));
  memset(cox->event_weights, 0, (cox->time_count + 1) * sizeof(double));
  if (stores_terms) memset(cox->risk, 0, cox->loss.n * sizeof(double));
  for (int i = 0; i < cox->loss.n; i++) {
    if (weights[i] == 0 || cox->segment[i] == 0) continue;
    const int t = cox->event_time[i];
    const double link = f[i] + cox->loss.offset[i] - cox->segments[cox->segment[i]].origin;
    const double risk = weights[i] * exp(link);
    if (stores_terms) cox->risk[i] = risk;
    survivor_sums[cox->survivors.range_nodes[i]] += risk;
    cox->event_counts[t]++;
    cox->event_sums[t] += risk;
    cox->event_weights[t] += weights[i];
    sum -= (t > 0) * weights[i] * link;
  }
  rk_distribute_ranges(&cox->survivors);
  bool is_finite = true;
  for (int t = 1; t <= cox->time_count; t++) {
    efron_terms terms;
    sum += sum_efron_terms(cox->event_counts[t], cox->event_weights[t], survivor_sums[t],
                           cox->event_sums[t], &terms);
    is_finite &= isfinite(terms.second[0]) != 0;
    if (stores_terms) cox->terms[t] = terms;
  }
  return is_finite ? sum : INFINITY;
}

/* Overwrite `out` with each row's cumulative hazard per unit of risk. */
static void sum_hazards(const cox_loss *cox, double *out) {
  double *sums = cox->survivors.values;
  for (int t = 1; t <= cox->time_count; t++) sums[t] = cox->terms[t].first[0];
  rk_sum_ranges(&cox->survivors);
  for (int i = 0; i < cox->loss.n; i++)
    out[i] = sums[cox->survivors.range_nodes[i]] + cox->terms[cox->event_time[i]].first[1];
}

static void compute_derivatives(cox_loss *cox, const double *weights, rk_derivatives *out) {
  double *sums = cox->survivors.values;
  sum_hazards(cox, cox->expected_events);
  for (int t = 1; t <= cox->time_count; t++) sums[t] = cox->terms[t].second[0];
  rk_sum_ranges(&cox->survivors);
  for (int i = 0; i < cox->loss.n; i++) {
    const int t = cox->event_time[i];
    const double risk = cox->risk[i], expected = cox->expected_events[i] *= risk;
    const double squares = sums[cox->survivors.range_nodes[i]] + cox->terms[t].second[2];
    const double diagonal = expected - risk * (risk * squares);
    out->score.data[i] = ((t > 0) * weights[i] - expected) / 2;
    out->working_weights.data[i] = diagonal > 0 ? diagonal / 2 : 0;
  }
  out->coupled = true;
}

static double evaluate_cox(rk_loss *loss, const double *weights, rk_matrix f, rk_derivatives *out) {
  cox_loss *cox = (cox_loss *)loss;
  const double value = sum_loss(cox, weights, f.data, out != NULL);
  if (out && isfinite(value)) compute_derivatives(cox, weights, out);
  return value;
}

/* H is diag(expected_events) minus a rank-one term per event. So H v needs S and D with risk * v in
 * place of risk, and then a sum over each row's times. */
static void multiply_hessian(rk_loss *loss, rk_matrix v, rk_matrix out) {
  const cox_loss *cox = (const cox_loss *)loss;
  const int *nodes = cox->survivors.range_nodes, *event_time = cox->event_time;
  double *survivor_sums = cox->survivors.values, *event_sums = cox->event_sums;
  clear_sums(cox);
  for (int i = 0; i < loss->n; i++) {
    const double product = cox->risk[i] * v.data[i];
    survivor_sums[nodes[i]] += product;
    event_sums[event_time[i]] += product;
  }
  rk_distribute_ranges(&cox->survivors);
  event_sums[0] = 0;
  for (int t = 1; t <= cox->time_count; t++) {
    const double *second = cox->terms[t].second;
    const double survivor_sum = survivor_sums[t], event_sum = event_sums[t];
    survivor_sums[t] = second[0] * survivor_sum + second[1] * event_sum;
    event_sums[t] = second[1] * survivor_sum + second[2] * event_sum;
  }
  rk_sum_ranges(&cox->survivors);
  for (int i = 0; i < loss->n; i++) {
    const double sum = survivor_sums[nodes[i]] + event_sums[event_time[i]];
    out.data[i] = (cox->expected_events[i] * v.data[i] - cox->risk[i] * sum) / 2;
  }
}

rk_loss *rk_new_cox_loss(rk_loss data, rk_ranges risk_sets, const double *status) {
  const int time_count = risk_sets.leaf_count;
  cox_loss *cox = rk_allocate(1, sizeof(cox_loss));
  data.evaluate = evaluate_cox;
  data.multiply_hessian = multiply_hessian;
  data.shift_invariant = true;
  int *segment = rk_allocate(data.n, sizeof(int)), *event_time = rk_allocate(data.n, sizeof(int));
  int *last_survived = rk_allocate(data.n, sizeof(int));
  for (int i = 0; i < data.n; i++) {
    const int last = risk_sets.last[i];
    const bool is_at_risk = risk_sets.first[i] <= last, has_event = is_at_risk && status[i] != 0;
    segment[i] = is_at_risk ? risk_sets.segment[last - 1] : 0;
    event_time[i] = has_event ? last : 0;
    last_survived[i] = last - has_event;
  }
  int segment_count = 0;
  for (int t = 0; t < time_count; t++) segment_count = rk_max(segment_count, risk_sets.segment[t]);
  risk_sets.last = last_survived;
  *cox = (cox_loss){.loss = data,
                    .time_count = time_count,
                    .event_time = event_time,
                    .segment = segment,
                    .segment_count = segment_count,
                    .segments = rk_allocate(segment_count + 1, sizeof(segment_links)),
                    .survivors = rk_new_range_sums(risk_sets),
                    .event_counts = rk_allocate(time_count + 1, sizeof(int)),
                    .event_weights = rk_allocate_doubles(time_count + 1),
                    .event_sums = rk_allocate_doubles(time_count + 1),
                    .terms = rk_allocate(time_count + 1, sizeof(efron_terms)),
                    .risk = rk_allocate_doubles(data.n),
                    .expected_events = rk_allocate_doubles(data.n)};
  cox->terms[0] = (efron_terms){{0}, {0}};
  return &cox->loss;
}

void rk_estimate_baseline_hazard(rk_ranges risk_sets, const double *status, const double *link,
                                 const double *weights, double *log_hazard,
                                 double *expected_events) {
  const int n = risk_sets.count;
  const rk_loss data = {.n = n, .blocks = 1, .offset = rk_allocate_zeros(n)};
  cox_loss *cox = (cox_loss *)rk_new_cox_loss(data, risk_sets, status);
  sum_loss(cox, weights, link, true);
  for (int t = 0; t < cox->time_count; t++)
    log_hazard[t] = log(cox->terms[t + 1].first[0]) - cox->segments[risk_sets.segment[t]].origin;
  sum_hazards(cox, expected_events);
  for (int i = 0; i < n; i++)
    expected_events[i] =
        exp(link[i] - cox->segments[cox->segment[i]].origin + log(expected_events[i]));
}
