/* The steps of the interior point method in interior.h. Each solves for an increment of the
 * function, so rounding error shrinks with the step although W spans many orders of magnitude. */
#include "optimize/interior.h"

#include <math.h>

static const double FRACTION_TO_BOUNDARY = 0.9995;

/* Far from the optimum, a few breakpoints limit the step length. If it is below this threshold the
 * step is clipped instead, unless that would raise the loss by more than the gap. */
static const double CLIP_THRESHOLD = 0.8;

/* A clipped step has length 1, but each positive variable decreases by at most this fraction. */
static const double CLIP_MAX_DECREASE = 0.7;

/* While steps may be clipped they exceed the predictor's length, so that is multiplied by this. */
static const double CLIP_PREDICTOR_FACTOR = 1.4;

/* Clipping violates the linear equations, so it leaves at least this `infeasibility`. */
static const double CLIP_MIN_INFEASIBILITY = 1e-4;

/* The hinge loss is 0 on one side, so if the null space separates the classes there is no central
 * path and f diverges. A proximal term prevents that: this multiple of 2 mu is added to W / w. */
static const double PROXIMAL_FACTOR = 1e-4;

/* In polishing, the weight of an inactive breakpoint relative to an active one. It is positive in
 * case the active ones do not determine beta. */
static const double INACTIVE_WEIGHT = 1e-24;

enum { POLISH_SOLVES = 2 }; /* the second is iterative refinement */

/* Solve p - q = target - value and p upper_slack = q lower_slack = mu, a quadratic in the slack. */
static void initialise_breakpoint(rk_breakpoint point, double weight, double target, double lower,
                                  double value, double mu) {
  const double r = target - value, ratio = fabs(r) / (2 * mu);
  const double min_slack = 1 / (1 + ratio + sqrt(1 + ratio * ratio));
  rk_breakpoint_block *block = point.block;
  const int lane = point.lane;
  block->weight[lane] = weight;
  block->target[lane] = target;
  block->lower[lane] = lower;
  block->upper_slack[lane] = r > 0 ? min_slack : 1 - min_slack;
  block->lower_slack[lane] = r > 0 ? 1 - min_slack : min_slack;
  block->p[lane] = mu / block->upper_slack[lane];
  block->q[lane] = mu / block->lower_slack[lane];
}

/* Rows outside the subproblem, and those that pad the last block, get weight 0. */
void rk_interior_initialise(rk_interior *interior, const rk_task *task, const double *function,
                            double gap) {
  const rk_subproblem *subproblem = task->subproblem;
  const int n = interior->breakpoints.n, sides = interior->breakpoints.sides;
  const double mu = gap / (2 * interior->total_weight);
  for (int side = 0; side < sides; side++) {
    for (int row = subproblem->rows ? 0 : n; row < rk_ceil_div(n, RK_MAX_LANES) * RK_MAX_LANES;
         row++)
      initialise_breakpoint(rk_get_breakpoint(interior, row, side), 0, 0, 0, 0, mu);
    for (int i = 0; i < subproblem->n; i++) {
      const int row = rk_get_subproblem_row(subproblem, i);
      initialise_breakpoint(rk_get_breakpoint(interior, row, side), task->weights[i],
                            subproblem->target[i] + (1 - 2 * side) * interior->loss.epsilon,
                            subproblem->lower[i] + side, function[row], mu);
    }
  }
  interior->one_sided = sides == 1 && (*subproblem->lower == 0 || *subproblem->lower == -1);
  interior->sums.gap = gap;
  interior->infeasibility = 1;
}

/* Solve the factorised system for the function's step, and recover the steps of s, p and q. */
static rk_step_summary solve_direction(rk_interior *interior, const double *function) {
  rk_system_solve(interior->system, interior->b, interior->step);
  return rk_simd_get_current()->recover_steps(interior->breakpoints, function, interior->step);
}

rk_status rk_interior_take_step(rk_interior *interior, double *function, bool may_clip) {
  const rk_simd *simd = rk_simd_get_current();
  const double gap = interior->sums.gap;

  /* The predictor: the affine-scaling direction, for mu = 0. */
  rk_reduction_job job = {.values = function,
                          .alphas = function + interior->breakpoints.n,
                          .b = interior->b,
                          .weights = interior->system->weights,
                          .lambda = interior->system->lambda,
                          .min_inverse_weight = interior->min_inverse_weight,
                          .proximal_weight =
                              interior->one_sided * PROXIMAL_FACTOR * gap / interior->total_weight};
  simd->reduce_system(interior->breakpoints, &job);
  const rk_status status = rk_system_factor(interior->system);
  if (status != RK_OK) return status;
  const rk_step_summary predictor = solve_direction(interior, function);
  const double affine_length =
      fmin((may_clip ? CLIP_PREDICTOR_FACTOR : 1) / predictor.inverse_max_length, 1);
  const double gap_ratio = fmin(
      fmax(1 - affine_length + affine_length * affine_length * predictor.second_order_gap / gap, 0),
      1);

  /* The corrector, with Mehrotra's centring parameter gap_ratio^3. The second-order terms of a
   * short predictor overstate those of the step, so they are scaled down. */
  job.weights = NULL;
  job.mu = gap_ratio * gap_ratio * gap_ratio * gap / (2 * interior->total_weight);
  job.corrector_weight = sqrt(affine_length);
  simd->reduce_system(interior->breakpoints, &job);
  const rk_step_summary corrector = solve_direction(interior, function);
  if (!isfinite(corrector.second_order_gap)) return RK_SINGULAR;

  const double feasible_length = fmin(FRACTION_TO_BOUNDARY / corrector.inverse_max_length, 1);
  const bool clipped =
      may_clip && feasible_length < CLIP_THRESHOLD && corrector.loss < interior->sums.loss + gap;
  const double length = clipped ? 1 : feasible_length;
  rk_axpy(interior->system->solver->size, length, interior->step, function);
  interior->sums =
      simd->apply_steps(interior->breakpoints, length, clipped ? CLIP_MAX_DECREASE : 1, function);
  interior->infeasibility *=
      clipped ? 1 - CLIP_MAX_DECREASE * feasible_length : 1 - feasible_length;
  if (clipped) interior->infeasibility = fmax(interior->infeasibility, CLIP_MIN_INFEASIBILITY);
  return RK_OK;
}

/* By strict complementarity, either the smaller slack or p + q tends to 0, but not both. A
 * breakpoint is active if p + q is the smaller, when each is relative to its typical size. */
void rk_interior_find_active_set(rk_interior *interior) {
  const double unit_ratio = interior->slope_scale / interior->loss.scale;
  for (int row = 0; row < interior->breakpoints.n; row++) {
    for (int side = 0; side < interior->breakpoints.sides; side++) {
      const rk_breakpoint point = rk_get_breakpoint(interior, row, side);
      const double residual_size = point.block->p[point.lane] + point.block->q[point.lane];
      *point.active = point.block->weight[point.lane] > 0 &&
                      rk_get_min_slack(point) > unit_ratio * residual_size;
    }
  }
}

/* Write the right-hand side `b` of the step that takes the active residuals to 0. If
 * `update_slopes`, first add residual / min_inverse_weight to each active slope, which is the
 * multiplier update of an augmented Lagrangian method. */
static void build_polish_rhs(rk_interior *interior, const double *function, bool update_slopes) {
  const int n = interior->breakpoints.n;
  for (int row = 0; row < n; row++) {
    double b = -interior->system->lambda * function[n + row];
    for (int side = 0; side < interior->breakpoints.sides; side++) {
      const rk_breakpoint point = rk_get_breakpoint(interior, row, side);
      const double r = point.block->target[point.lane] - function[row];
      const double slope_step = *point.active ? r / interior->min_inverse_weight : 0;
      if (update_slopes) point.block->lower_slack[point.lane] += slope_step;
      b += point.block->weight[point.lane] / 2 * (rk_get_rounded_slope(point) + slope_step);
    }
    interior->b[row] = b;
  }
}

/* The equality constraints on the active residuals are imposed by the largest weight allowed. */
rk_status rk_interior_polish(rk_interior *interior, double *function) {
  rk_weighted_system *system = interior->system;
  const double active_weight = 1 / interior->min_inverse_weight;
  const double inactive_weight = INACTIVE_WEIGHT * active_weight;
  for (int row = 0; row < interior->breakpoints.n; row++) {
    system->weights[row] = 0;
    for (int side = 0; side < interior->breakpoints.sides; side++) {
      const rk_breakpoint point = rk_get_breakpoint(interior, row, side);
      system->weights[row] +=
          point.block->weight[point.lane] / 2 * (*point.active ? active_weight : inactive_weight);
    }
  }
  const rk_status status = rk_system_factor(system);
  for (int solves = 0; solves < POLISH_SOLVES && status == RK_OK; solves++) {
    build_polish_rhs(interior, function, solves > 0);
    rk_system_solve(system, interior->b, interior->step);
    rk_axpy(system->solver->size, 1, interior->step, function);
  }
  return status;
}
