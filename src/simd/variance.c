/* Combining a forward and a backward Kalman filter gives the posterior covariance P of (f, f') at a
 * point. Given the data, that state is a Markov chain, whose transitions give the covariances
 * between points. */
#include "simd/variance.h"

#include <math.h>

#define RK_LANES 2
#define RK_TARGET
typedef double knot_scalar;
#include "simd/kalman_steps.h"

typedef struct {
  double value, slope;
} state_vector;

/* The covariance of the state at `x`, given the observations on one side of it. */
typedef struct {
  covariance state;
  double x;
} filter;

/* The conditional expectations of the next functional to the right, and of the sum of all those to
 * the right, as linear functions of the backward filter's current state. */
typedef struct {
  state_vector next, sum;
} adjoints;

static double get_entry(rk_strided_vector vector, int i) {
  return vector.values[i * vector.stride];
}

/* Multiply w by the transpose of the transition (I + Q L)^-1 (1 h; 0 1), where Q is the process
 * noise of the gap h and L is the precision before it. `normaliser` is 1 / det(I + Q L). */
RK_INLINE state_vector apply_transposed_transition(state_vector w, covariance s, double h, double q,
                                                   double normaliser) {
  const double a = s.a[0], b = s.b[0], c = s.c[0], qh = q * h, sixth = h * (1.0 / 6);
  const double value = w.value * (1 + qh * (a + h / 2 * b)) - w.slope * qh * (b + h / 2 * c);
  const double slope =
      w.value * (h + qh * h * (a / 2 + sixth * b)) + w.slope * (1 - qh * h * (b / 2 + sixth * c));
  return (state_vector){value * normaliser, slope * normaliser};
}

/* The predict step to x. It also propagates `carried`, unless that is NULL. */
RK_INLINE void predict_to(filter *current, const rk_observations *data, double x,
                          adjoints *carried) {
  if (x == current->x) return;
  const covariance previous = current->state;
  const double h = fabs(x - current->x) * data->x_scale;
  const covariance predicted = predict_covariance(previous, h, vec_all(data->q));
  const vec normaliser = 1 / predicted.d;
  *current = (filter){scale_covariance(predicted, normaliser, 1), x};
  if (!carried) return;
  carried->next = apply_transposed_transition(carried->next, previous, h, data->q, normaliser[0]);
  carried->sum = apply_transposed_transition(carried->sum, previous, h, data->q, normaliser[0]);
}

RK_INLINE void add_observation(filter *current, const rk_observations *data, int i,
                               adjoints *carried) {
  predict_to(current, data, data->x[i], carried);
  current->state = update_covariance(current->state, get_entry(data->weight, i));
}

static double dot(state_vector x, state_vector y) {
  return x.value * y.value + x.slope * y.slope;
}

/* P w, with P from the forward and backward filters. */
RK_INLINE state_vector multiply_covariance(rk_filter_checkpoint left, covariance right,
                                           state_vector w) {
  const double a = left.a + right.a[0], b = left.b - right.b[0], c = left.c + right.c[0];
  const double e =
      left.e + right.e[0] + left.a * right.c[0] + left.c * right.a[0] + 2 * left.b * right.b[0];
  return (state_vector){(a * w.value + b * w.slope) / e, (b * w.value + c * w.slope) / e};
}

static void run_forward_filter(rk_observations data, int count, rk_filter_checkpoint *checkpoints) {
  filter left = {.state.d = vec_all(1), .x = fmin(data.x[0], checkpoints[0].x)};
  for (int i = 0, j = 0; j < count; j++) {
    for (; i < data.n && data.x[i] <= checkpoints[j].x; i++) add_observation(&left, &data, i, NULL);
    predict_to(&left, &data, checkpoints[j].x, NULL);
    checkpoints[j] = (rk_filter_checkpoint){left.x, left.state.a[0], left.state.b[0],
                                            left.state.c[0], left.state.e[0]};
  }
}

/* Run the forward filter to each functional, and return the initial backward filter. */
static filter start_filters(rk_observations data, rk_functionals functionals,
                            rk_filter_checkpoint *checkpoints) {
  for (int j = 0; j < functionals.n; j++)
    checkpoints[j].x = functionals.x[functionals.order[j] - 1];
  run_forward_filter(data, functionals.n, checkpoints);
  return (filter){.state.d = vec_all(1),
                  .x = fmax(data.x[data.n - 1], checkpoints[functionals.n - 1].x)};
}

double rk_spline_compute_variances(rk_observations data, rk_functionals functionals,
                                   rk_filter_checkpoint *checkpoints, double *variances,
                                   double *adjacent_covariances) {
  if (functionals.n == 0) return 0;
  filter right = start_filters(data, functionals, checkpoints);
  adjoints later = {{0, 0}, {0, 0}}, *carried = adjacent_covariances ? &later : NULL;
  double total = 0;
  for (int i = data.n - 1, j = functionals.n - 1; j >= 0; j--) {
    for (; i >= 0 && data.x[i] > checkpoints[j].x; i--) add_observation(&right, &data, i, carried);
    predict_to(&right, &data, checkpoints[j].x, carried);
    const int k = functionals.order[j] - 1;
    const state_vector w = {get_entry(functionals.value_weight, k),
                            get_entry(functionals.slope_weight, k)};
    const state_vector covariance_w = multiply_covariance(checkpoints[j], right.state, w);
    variances[k] = dot(w, covariance_w);
    if (!adjacent_covariances) continue;
    adjacent_covariances[j] = dot(later.next, covariance_w);
    total += variances[k] + 2 * dot(later.sum, covariance_w);
    later = (adjoints){w, {later.sum.value + w.value, later.sum.slope + w.slope}};
  }
  return total;
}

void rk_spline_compute_chain(rk_observations data, rk_functionals functionals,
                             rk_filter_checkpoint *checkpoints, rk_spline_chain chain) {
  const size_t m = functionals.n;
  if (m == 0) return;
  filter right = start_filters(data, functionals, checkpoints);
  const adjoints identity = {{1, 0}, {0, 1}};
  for (int i = data.n - 1, j = functionals.n - 1; j >= 0; j--) {
    adjoints rows = identity;
    for (; i >= 0 && data.x[i] > checkpoints[j].x; i--) add_observation(&right, &data, i, &rows);
    predict_to(&right, &data, checkpoints[j].x, &rows);
    const state_vector first = multiply_covariance(checkpoints[j], right.state, identity.next);
    const state_vector second = multiply_covariance(checkpoints[j], right.state, identity.sum);
    const double state[] = {first.value, first.slope, second.slope};
    const double transition[] = {rows.next.value, rows.next.slope, rows.sum.value, rows.sum.slope};
    for (int k = 0; k < 3; k++) chain.states[j + k * m] = state[k];
    for (int k = 0; k < 4; k++) chain.transitions[j + k * m] = transition[k];
  }
}

/* Row k of the chain's transition j. */
static state_vector get_transition_row(rk_spline_chain chain, size_t j, size_t k) {
  const double *entries = chain.transitions + j + 2 * k * chain.n;
  return (state_vector){entries[0], entries[chain.n]};
}

/* x' P y, for the covariance P of the chain's state j. */
static double pair_with_state(rk_spline_chain chain, size_t j, state_vector x, state_vector y) {
  const size_t m = chain.n;
  const double a = chain.states[j], b = chain.states[j + m], c = chain.states[j + 2 * m];
  return dot(x, (state_vector){a * y.value + b * y.slope, b * y.value + c * y.slope});
}

void rk_spline_draw_chain(rk_spline_chain chain, const double *weights, const double *normals,
                          double *out) {
  const size_t m = chain.n;
  state_vector state = {0, 0};
  for (size_t j = 0; j < m; j++) {
    /* The covariance (a b; b c) of state j, given the previous one. */
    double a = chain.states[j], b = chain.states[j + m], c = chain.states[j + 2 * m];
    if (j > 0) {
      const state_vector first = get_transition_row(chain, j - 1, 0);
      const state_vector second = get_transition_row(chain, j - 1, 1);
      a -= pair_with_state(chain, j - 1, first, first);
      b -= pair_with_state(chain, j - 1, first, second);
      c -= pair_with_state(chain, j - 1, second, second);
      state = (state_vector){dot(first, state), dot(second, state)};
    }
    /* The slope is the pivot, since over a short gap its noise dominates. Rounding can make the
     * differences indefinite, so the factor's entries are clamped. */
    const double slope_sd = sqrt(fmax(c, 0)), value_sd = sqrt(fmax(a, 0));
    const double shared = slope_sd > 0 ? fmax(fmin(b / slope_sd, value_sd), -value_sd) : 0;
    state.slope += slope_sd * normals[2 * j];
    state.value +=
        shared * normals[2 * j] + sqrt(fmax(a - shared * shared, 0)) * normals[2 * j + 1];
    out[j] = weights[j] * state.value + weights[j + m] * state.slope;
  }
}
