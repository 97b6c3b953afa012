/* The loss, KKT conditions and duality gap of the problem in piecewise.h. */
#include "optimize/piecewise.h"

#include <math.h>

/* A residual within this multiple of `scale` of a breakpoint counts as on it. */
static const double BREAKPOINT_TOLERANCE = 1e-9;

/* The accepted duality gap has two terms. The first is this multiple of tolerance * objective; the
 * solvers stop far below it unless rounding error prevents them. */
static const double GAP_TOLERANCE_FACTOR = 100;

/* The second is this multiple of scale * sum(weights), for a fit whose objective is near 0. */
static const double GAP_ABSOLUTE_TOLERANCE = 1e-9;

static double compute_row_loss(const rk_piecewise *loss, double lower, double r) {
  const double above = r - loss->epsilon, below = r + loss->epsilon;
  return above > 0 ? (lower + loss->width) * above : below < 0 ? lower * below : 0;
}

double rk_sum_piecewise_loss(const rk_piecewise *loss, const rk_task *task, const double *fitted,
                             bool held_out) {
  const rk_subproblem *subproblem = task->subproblem;
  double sum = 0;
  for (int i = 0; i < subproblem->n; i++)
    sum += (held_out ? subproblem->weights[i] - task->weights[i] : task->weights[i]) *
           compute_row_loss(loss, subproblem->lower[i], subproblem->target[i] - fitted[i]);
  return sum;
}

rk_interval rk_find_optimal_shifts(const rk_piecewise *loss, const rk_task *task,
                                   const double *fitted, const double *dual_variables) {
  rk_interval shifts = {-RK_HUGE, RK_HUGE};
  for (int i = 0; i < task->subproblem->n; i++) {
    const rk_gradient_offsets offsets =
        rk_get_gradient_offsets(dual_variables[i], rk_get_box(loss, task, i), loss->epsilon);
    const double r = task->subproblem->target[i] - fitted[i];
    if (r + offsets.up > shifts.low) shifts.low = r + offsets.up;
    if (r + offsets.down < shifts.high) shifts.high = r + offsets.down;
  }
  return shifts;
}

double rk_choose_shift(const rk_piecewise *loss, rk_interval shifts) {
  const bool has_low = shifts.low > -RK_HUGE, has_high = shifts.high < RK_HUGE;
  if (loss->intercept == 0 || !(has_low || has_high)) return 0;
  return has_low && has_high ? shifts.low / 2 + shifts.high / 2
         : has_low           ? shifts.low
                             : shifts.high;
}

void rk_clear_breakpoints(rk_task *task) {
  task->report.df = 0;
  for (int i = 0; task->site_counts && i < task->subproblem->n; i++) task->site_counts[i] = 0;
}

void rk_add_breakpoint(rk_task *task, int i) {
  task->report.df += !task->site_counts || ++task->site_counts[task->subproblem->sites[i] - 1] == 1;
}

/* The gap is summed from non-negative terms, so it does not cancel as primal minus dual would:
 *   w_i L_i(r_i) + epsilon |u_i| - u_i r_i, the Fenchel-Young gap, with u_i clamped to its box;
 *   `scale` times the distance from u_i to its box;
 *   |u'f - 2 lambda ||g||^2|, which is 0 if N'u = 0 and alpha = u / (2 lambda). */
bool rk_check_duality_gap(const rk_piecewise *loss, rk_solve_options options, const double *fitted,
                          const double *dual_variables, rk_task *task, double *leverage) {
  const rk_subproblem *subproblem = task->subproblem;
  rk_solve_report *report = &task->report;
  double gap = 0, dual_dot_fitted = 0, total_weight = 0;
  rk_clear_breakpoints(task);
  for (int i = 0; i < subproblem->n; i++) {
    const rk_interval box = rk_get_box(loss, task, i);
    const double r = subproblem->target[i] - fitted[i], unclamped = dual_variables[i];
    const double u = unclamped > box.high ? box.high : unclamped < box.low ? box.low : unclamped;
    const double excess = fabs(r) - loss->epsilon, slope = r > 0 ? box.high : box.low;
    gap += excess > 0 ? (slope - u) * r - loss->epsilon * (fabs(slope) - fabs(u))
                      : loss->epsilon * fabs(u) - u * r;
    gap += fabs(unclamped - u) * loss->scale;
    dual_dot_fitted += unclamped * fitted[i];
    total_weight += task->weights[i];
    const bool on_breakpoint =
        task->weights[i] > 0 && (rk_is_free(rk_get_gradient_offsets(u, box, loss->epsilon)) ||
                                 fabs(excess) <= BREAKPOINT_TOLERANCE * loss->scale);
    if (on_breakpoint) rk_add_breakpoint(task, i);
    if (leverage) leverage[i] = on_breakpoint;
  }
  for (int i = 0; leverage && task->site_counts && i < subproblem->n; i++)
    if (leverage[i] != 0) leverage[i] /= task->site_counts[subproblem->sites[i] - 1];
  report->loss = rk_sum_piecewise_loss(loss, task, fitted, false);
  const double objective = rk_compute_objective(options.lambda, *report);
  report->optimality_residual = fabs(gap) + fabs(dual_dot_fitted - 2 * (objective - report->loss));
  return isfinite(objective) &&
         report->optimality_residual <= GAP_TOLERANCE_FACTOR * options.tolerance * objective +
                                            GAP_ABSOLUTE_TOLERANCE * loss->scale * total_weight;
}
