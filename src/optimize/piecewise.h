/* Piecewise-linear losses, and the two solvers that minimise them.
 *
 * Let f = N beta + g, where N is the null-space matrix and g = sum_j alpha_j k(., x_j). The primal
 * problem is
 *
 *     minimise  sum_i w_i L_i(r_i) + lambda ||g||^2,    r_i = target_i - f(x_i),
 *     L_i(r) = max of s r - epsilon |s| over the slopes s in [lower_i, lower_i + width].
 *
 *     loss       target   lower      width
 *     epsilon    y        -1         2
 *     quantile   y        tau - 1    1
 *     hinge      +1, -1   0, -1      1
 *
 * Row i has the dual variable u_i = 2 lambda alpha_i, which at the optimum is w_i times a
 * subgradient of L_i at r_i. It therefore lies in the box w_i [lower_i, lower_i + width], which
 * contains 0. dual.h states the dual problem. */
#ifndef RK_PIECEWISE_H
#define RK_PIECEWISE_H

#include "kernel/cache.h"
#include "optimize/method.h"
#include "simd/smo.h"

typedef struct {
  double epsilon, width;
  double scale;     /* a typical residual, which makes tolerances relative */
  double intercept; /* the value of the null space's constant column, or 0 if it has none */
} rk_piecewise;

typedef struct {
  double low, high;
} rk_interval;

/* The right derivative of the dual objective in u_i is r_i + up, and the left one is r_i + down.
 * Each offset is the derivative of -epsilon |u_i|. If the box forbids the move, `up` is -RK_HUGE
 * or `down` is RK_HUGE. The KKT conditions are r_i + up <= 0 <= r_i + down. */
typedef struct {
  double up, down;
} rk_gradient_offsets;

static inline rk_interval rk_get_box(const rk_piecewise *loss, const rk_task *task, int i) {
  const double lower = task->subproblem->lower[i];
  return (rk_interval){task->weights[i] * lower, task->weights[i] * (lower + loss->width)};
}

static inline rk_gradient_offsets rk_get_gradient_offsets(double u, rk_interval box,
                                                          double epsilon) {
  const double up = u >= box.high ? -RK_HUGE : u >= 0 ? -epsilon : epsilon;
  const double down = u <= box.low ? RK_HUGE : u <= 0 ? epsilon : -epsilon;
  return (rk_gradient_offsets){up, down};
}

/* A dual variable is free if the dual objective is differentiable in it: it is strictly inside its
 * box, and non-zero if epsilon > 0. At the optimum its residual is on a breakpoint of the loss. */
static inline bool rk_is_free(rk_gradient_offsets offsets) {
  return offsets.up == offsets.down;
}

/* The df is the number of sites that have a row on a breakpoint. These two count it in the task's
 * report: clear it, then add each such row of the subproblem. */
void rk_clear_breakpoints(rk_task *task);
void rk_add_breakpoint(rk_task *task, int i);

/* Below, `fitted` and `dual_variables` have an entry for each row of the task's subproblem. */

/* sum_i w_i L_i(r_i) over the task's training rows, or if `held_out`, over its validation rows. */
double rk_sum_piecewise_loss(const rk_piecewise *loss, const rk_task *task, const double *fitted,
                             bool held_out);

/* The constants b for which f + b satisfies the KKT conditions with `dual_variables`. If there are
 * none, low > high, and low - high is the KKT violation of the maximal violating pair. */
rk_interval rk_find_optimal_shifts(const rk_piecewise *loss, const rk_task *task,
                                   const double *fitted, const double *dual_variables);

/* The midpoint of `shifts`, or its only finite end. It is 0 if there is no intercept. */
double rk_choose_shift(const rk_piecewise *loss, rk_interval shifts);

/* Set the loss, df and duality gap in the task's report, whose `norm_squared` must be current.
 *   leverage  each row's fraction of the df on return; may be NULL
 * Returns whether the gap is small enough to report convergence. */
bool rk_check_duality_gap(const rk_piecewise *loss, rk_solve_options options, const double *fitted,
                          const double *dual_variables, rk_task *task, double *leverage);

/* The caller sets the `curvature` of these two solvers. */

/* The decomposition solver of dual.h, for a null space of at most an intercept.
 *   max_rows   rows in the largest subproblem
 *   searching  a lambda search will use the trace in `spectrum_bounds`; if false, that is an upper
 * bound */
rk_method *rk_new_dual_method(rk_piecewise loss, rk_direct_design design, int max_rows,
                              bool searching);

/* The primal-dual interior point of interior.h, for any null space. */
rk_method *rk_new_interior_method(rk_piecewise loss, const rk_weighted_solver *solver);

#endif
