/* Sequential minimal optimisation (SMO) of a working set, with second-order selection of the pair
 * as in LIBSVM. SMO identifies the free variables quickly but converges only linearly on them, so
 * about half of the work goes to the Newton steps of dual_active_set.c. */
#include "optimize/dual.h"

#include <float.h>
#include <math.h>

enum {
  STEP_OVERHEAD = 150, /* the work of an SMO step, apart from its two passes over the variables */
  MAX_STEPS_PER_VARIABLE = 100,
  ACTIVE_SET_INTERVAL = 16 /* SMO steps between checks for whether a Newton step is due */
};

/* The work limit of one working set: about 0.5 s. */
static const double MAX_WORK = 2e9;

/* A variable this close to a bound, relative to the bound or to the step, is set to the bound. */
static const double BOUND_TOLERANCE = 16 * DBL_EPSILON;

void rk_set_dual_variable(rk_working_set *set, int i, double u, rk_interval feasible_interval) {
  const double low = feasible_interval.low, high = feasible_interval.high;
  const double step_error = BOUND_TOLERANCE * fabs(set->dual_variables[i] - u);
  if (u >= high - fmax(step_error, BOUND_TOLERANCE * fabs(high))) u = high;
  if (u <= low + fmax(step_error, BOUND_TOLERANCE * fabs(low))) u = low;
  set->dual_variables[i] = u;
  if (rk_is_slack_variable(set, i)) return;
  const rk_gradient_offsets offsets = rk_get_gradient_offsets(u, set->boxes[i], set->epsilon);
  set->smo.up_offset[i] = offsets.up;
  set->smo.down_offset[i] = offsets.down;
}

/* The derivative of the dual objective as u_up increases and u_down decreases at the same rate. */
static double compute_violation(const rk_smo_state *smo, int up, int down) {
  return (smo->residual[up] + smo->up_offset[up]) - (smo->residual[down] + smo->down_offset[down]);
}

static rk_violating_pair find_violating_pair(const rk_working_set *set, const rk_simd *simd) {
  return simd->update_residuals(&set->smo, 0, set->k.data, set->k.data);
}

/* Increase u_i and decrease u_j by violation / (cost (K_ii + K_jj - 2 K_ij)), or until one reaches
 * a bound. i is `pair.up`, and j comes from second-order selection, or is `pair.down` if that finds
 * no violation. Returns the new maximal violating pair. */
static rk_violating_pair take_smo_step(rk_working_set *set, const rk_simd *simd,
                                       rk_violating_pair pair, double min_curvature) {
  const rk_smo_state *smo = &set->smo;
  const int i = pair.up;
  const double *k_i = rk_get_column(set->k, i), *u = set->dual_variables;
  int j = simd->select_second_order(smo, i, k_i, min_curvature);
  if (!(compute_violation(smo, i, j) > 0)) j = pair.down;
  const double curvature = fmax(k_i[i] + smo->diagonal[j] - 2 * k_i[j], min_curvature);
  const rk_interval interval_i = rk_get_feasible_interval(set, i, true);
  const rk_interval interval_j = rk_get_feasible_interval(set, j, false);
  const double step = fmin(compute_violation(smo, i, j) / (set->cost * curvature),
                           fmin(interval_i.high - u[i], u[j] - interval_j.low));
  rk_set_dual_variable(set, i, u[i] + step, interval_i);
  rk_set_dual_variable(set, j, u[j] - step, interval_j);
  return simd->update_residuals(smo, set->cost * step, k_i, rk_get_column(set->k, j));
}

/* SMO steps add their work to `budget`, and a Newton step is taken when that covers its estimated
 * work. Half of any overrun is deducted from the next budget. */
double rk_solve_working_set(rk_working_set *set, double tolerance) {
  const rk_simd *simd = rk_simd_get_current();
  const double min_curvature = set->kernel_scale > 0 ? DBL_EPSILON * set->kernel_scale : 1;
  const double step_work = 2.0 * set->smo.n + STEP_OVERHEAD;
  rk_violating_pair pair = find_violating_pair(set, simd);
  double work = 0, budget = 0;
  for (int steps = 1; steps <= MAX_STEPS_PER_VARIABLE * set->count && work < MAX_WORK; steps++) {
    if (!(compute_violation(&set->smo, pair.up, pair.down) > tolerance)) break;
    pair = take_smo_step(set, simd, pair, min_curvature);
    work += step_work;
    budget += step_work;
    if (steps % ACTIVE_SET_INTERVAL != 0 || budget <= 0 || set->cost == 0) continue;
    const double estimated_work = rk_estimate_active_set_work(set);
    if (budget < estimated_work) continue;
    const double actual_work = rk_take_active_set_step(set);
    work += actual_work;
    budget = fmin(estimated_work - actual_work, 0) / 2;
    pair = find_violating_pair(set, simd);
  }
  return work;
}
