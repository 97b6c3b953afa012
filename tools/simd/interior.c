/* The interior point's passes, against each breakpoint's Newton equations solved by Cramer's rule.
 */
#include "check.h"

#include <math.h>

static const double TOLERANCE = 1e-12;

typedef struct {
  double slope, p, q;
} newton_step;

/* A breakpoint's variables at the start of the step, and their last computed steps. */
typedef struct {
  int row;
  double weight, target, lower, lower_slack, upper_slack, p, q;
  newton_step last;
} breakpoint;

enum { MAX_ROWS = 2 * RK_MAX_LANES + 1 };

typedef struct {
  rk_breakpoints packed;
  int count;
  breakpoint reference[2 * MAX_ROWS];
} problem;

static double compute_determinant(const double *a, const double *b, const double *c) {
  return a[0] * (b[1] * c[2] - b[2] * c[1]) - b[0] * (a[1] * c[2] - a[2] * c[1]) +
         c[0] * (a[1] * b[2] - a[2] * b[1]);
}

/* For a step delta_f of the function, the steps ds, dp and dq of the slope, p and q solve
 *   target - value - delta_f = (p + dp) - (q + dq) + min_inverse_weight ds
 *   (p + dp) (upper_slack - ds) = mu
 *   (q + dq) (lower_slack + ds) = mu
 * with dp ds and dq ds replaced by `corrector_weight` times those of the last steps. */
static newton_step solve_newton_step(const breakpoint *point, const rk_reduction_job *job,
                                     double delta_f) {
  const double slope_column[] = {job->min_inverse_weight, -point->p, point->q};
  const double p_column[] = {1, point->upper_slack, 0}, q_column[] = {-1, 0, point->lower_slack};
  const double rhs[] = {point->target - job->values[point->row] - delta_f - point->p + point->q,
                        job->mu - point->p * point->upper_slack +
                            job->corrector_weight * point->last.p * point->last.slope,
                        job->mu - point->q * point->lower_slack -
                            job->corrector_weight * point->last.q * point->last.slope};
  const double determinant = compute_determinant(slope_column, p_column, q_column);
  return (newton_step){compute_determinant(rhs, p_column, q_column) / determinant,
                       compute_determinant(slope_column, rhs, q_column) / determinant,
                       compute_determinant(slope_column, p_column, rhs) / determinant};
}

static rk_breakpoint_block *get_block(rk_breakpoints points, int row, int side) {
  return points.blocks + row / RK_MAX_LANES * points.sides + side;
}

/* Every fifth row has weight 0, as do those that pad the last block. */
static problem draw_problem(fixture *t, int n, int sides) {
  const int rows = rk_ceil_div(n, RK_MAX_LANES) * RK_MAX_LANES;
  double *storage =
      new_filled_array(t, sizeof(rk_breakpoint_block) / sizeof(rk_lanes) * rows * sides, 0);
  problem data = {.packed = {n, sides, (rk_breakpoint_block *)storage}};
  for (int row = 0; row < rows; row++) {
    for (int side = 0; side < sides; side++) {
      rk_breakpoint_block *block = get_block(data.packed, row, side);
      const int lane = row % RK_MAX_LANES;
      breakpoint point = {.row = row};
      block->weight[lane] = point.weight = row < n && row % 5 != 4 ? draw_uniform(t, 0.5, 2) : 0;
      block->target[lane] = point.target = draw_uniform(t, -1, 1);
      block->lower[lane] = point.lower = draw_uniform(t, -1, 0);
      block->lower_slack[lane] = point.lower_slack = draw_uniform(t, 0.1, 0.9);
      block->upper_slack[lane] = point.upper_slack = 1 - point.lower_slack;
      block->p[lane] = point.p = draw_uniform(t, 0.1, 2);
      block->q[lane] = point.q = draw_uniform(t, 0.1, 2);
      if (row < n) data.reference[data.count++] = point;
    }
  }
  return data;
}

static void check_reduce_system(fixture *t, const problem *data, const rk_reduction_job *job) {
  const int n = data->packed.n;
  double *b = new_filled_array(t, n, 0), *weights = new_filled_array(t, n, 0);
  for (int i = 0; i < n; i++) b[i] = -job->lambda * job->alphas[i];
  for (const breakpoint *point = data->reference; point < data->reference + data->count; point++) {
    const double slope_step = solve_newton_step(point, job, 0).slope;
    b[point->row] += point->weight / 2 * (point->lower + point->lower_slack + slope_step);
    weights[point->row] +=
        point->weight / 2 *
        (slope_step - solve_newton_step(point, job, 1).slope + job->proximal_weight);
  }
  t->simd->reduce_system(data->packed, job);
  expect_all_near(t, "reduce_system: b", n, job->b, b, TOLERANCE);
  if (job->weights)
    expect_all_near(t, "reduce_system: weights", n, job->weights, weights, TOLERANCE);
}

static double compute_loss(const breakpoint *point, double value) {
  const double r = point->target - value;
  return point->weight * r * (point->lower + (r > 0));
}

static void check_recover_steps(fixture *t, problem *data, const rk_reduction_job *job) {
  const double *step = new_random_array(t, data->packed.n, -1, 1);
  double inverse_max_length = 0, second_order_gap = 0, loss = 0;
  for (breakpoint *point = data->reference; point < data->reference + data->count; point++) {
    if (point->weight == 0) continue;
    const newton_step change = point->last = solve_newton_step(point, job, step[point->row]);
    inverse_max_length = fmax(inverse_max_length, fmax(change.slope / point->upper_slack,
                                                       -change.slope / point->lower_slack));
    inverse_max_length = fmax(inverse_max_length, fmax(-change.p / point->p, -change.q / point->q));
    second_order_gap += point->weight * (change.q * change.slope - change.p * change.slope);
    loss += compute_loss(point, job->values[point->row] + step[point->row]);
  }
  const rk_step_summary actual = t->simd->recover_steps(data->packed, job->values, step);
  expect_near(t, "recover_steps: inverse_max_length", actual.inverse_max_length, inverse_max_length,
              TOLERANCE);
  expect_near(t, "recover_steps: second_order_gap", actual.second_order_gap, second_order_gap,
              TOLERANCE);
  expect_near(t, "recover_steps: loss", actual.loss, loss, TOLERANCE);
}

static void check_apply_steps(fixture *t, const problem *data, double length, double max_decrease) {
  const double *values = new_random_array(t, data->packed.n, -1, 1);
  const rk_interior_sums actual = t->simd->apply_steps(data->packed, length, max_decrease, values);
  double gap = 0, loss = 0;
  for (int j = 0; j < data->count; j++) {
    const breakpoint point = data->reference[j];
    const rk_breakpoint_block *block = get_block(data->packed, point.row, j % data->packed.sides);
    const int lane = point.row % RK_MAX_LANES;
    const double min_fraction = 1 - max_decrease;
    const double lower_slack =
        fmin(fmax(point.lower_slack + length * point.last.slope, min_fraction * point.lower_slack),
             1 - min_fraction * point.upper_slack);
    const double p = fmax(point.p + length * point.last.p, min_fraction * point.p);
    const double q = fmax(point.q + length * point.last.q, min_fraction * point.q);
    expect_near(t, "apply_steps: lower_slack", block->lower_slack[lane], lower_slack, TOLERANCE);
    expect_near(t, "apply_steps: upper_slack", block->upper_slack[lane], 1 - lower_slack,
                TOLERANCE);
    expect_near(t, "apply_steps: p", block->p[lane], p, TOLERANCE);
    expect_near(t, "apply_steps: q", block->q[lane], q, TOLERANCE);
    gap += point.weight * (p * (1 - lower_slack) + q * lower_slack);
    loss += compute_loss(&point, values[point.row]);
  }
  expect_near(t, "apply_steps: gap", actual.gap, gap, TOLERANCE);
  expect_near(t, "apply_steps: loss", actual.loss, loss, TOLERANCE);
}

/* One Mehrotra step: the predictor, the corrector, and an update that clips some variables. */
static void check_step(fixture *t, int n, int sides) {
  problem data = draw_problem(t, n, sides);
  rk_reduction_job job = {.lambda = 0.7, .min_inverse_weight = 0.02, .proximal_weight = 0.003};
  job.values = new_random_array(t, n, -1, 1);
  job.alphas = new_random_array(t, n, -1, 1);
  job.b = new_filled_array(t, n, NAN);
  job.weights = new_filled_array(t, n, NAN);
  check_reduce_system(t, &data, &job);
  check_recover_steps(t, &data, &job);
  job.weights = NULL;
  job.mu = 0.2;
  job.corrector_weight = 0.6;
  check_reduce_system(t, &data, &job);
  check_recover_steps(t, &data, &job);
  check_apply_steps(t, &data, 0.9, 0.7);
  release_arrays(t, "the interior point");
}

void check_interior(fixture *t) {
  for (int n = 1; n <= MAX_ROWS; n++) {
    check_step(t, n, 1);
    check_step(t, n, 2);
  }
}
