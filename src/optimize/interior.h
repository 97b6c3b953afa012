/* A primal-dual interior point method for the problem in piecewise.h, with Mehrotra's
 * predictor-corrector steps.
 *
 * A row's loss is a sum of one term for each breakpoint: one for the hinge and quantile losses, and
 * two, at target +- epsilon, for the epsilon-insensitive loss. A term is the maximum of s r over
 * the slopes s in [lower, lower + 1], where r is the residual from that breakpoint. With the slacks
 * s - lower and lower + 1 - s, and r split into parts p, q > 0, the central path is
 *
 *     2 lambda alpha_i = w_i (sum of row i's slopes),  N'alpha = 0      stationarity
 *     r = p - q                                                         feasibility
 *     p upper_slack = q lower_slack = mu                                complementarity
 *
 * and the solution is its limit as mu falls to 0. Eliminating s, p and q from the Newton equations
 * leaves one weighted ridge solve for the step, W delta_f + lambda delta_alpha = b.
 *
 *     interior.c            the warm start, the stopping rule and the solver interface
 *     interior_step.c       the starting point, the step, and polishing on the active set
 *     simd/interior_body.h  the elimination, in vector loops over the breakpoints
 *
 * A `function` is an array of the n values of f, its n alphas, and the back end's coordinates. */
#ifndef RK_INTERIOR_H
#define RK_INTERIOR_H

#include "optimize/piecewise.h"
#include "simd/simd.h"

/* The iterate of the task in progress, apart from its function, and the workspace. */
typedef struct {
  rk_method method;
  rk_piecewise loss;
  rk_weighted_system full, null_only; /* for finite lambda, and for lambda = Inf */
  rk_weighted_system *system;         /* the one in use */
  rk_breakpoints breakpoints;
  bool *active;        /* by row, then by side: the residual is 0 at the solution */
  double total_weight; /* summed over the breakpoints */
  bool one_sided;      /* one end of each slope interval is 0, as for the hinge loss */
  double slope_scale;  /* a typical |s|, at most 1; it is small if the fit nearly interpolates */
  double min_inverse_weight; /* dual regularisation, which bounds the system's condition number */
  double *b;                 /* n: the right-hand side */
  double *step;              /* the Newton step of the function */
  rk_interior_sums sums;
  double infeasibility; /* relative to the starting point's; an estimate after a clipped step */
} rk_interior;

/* A reference to one breakpoint's variables. */
typedef struct {
  rk_breakpoint_block *block;
  int lane;
  bool *active;
} rk_breakpoint;

static inline rk_breakpoint rk_get_breakpoint(const rk_interior *interior, int row, int side) {
  const size_t sides = interior->breakpoints.sides;
  return (rk_breakpoint){interior->breakpoints.blocks + row / RK_MAX_LANES * sides + side,
                         row % RK_MAX_LANES, interior->active + row * sides + side};
}

static inline double rk_get_min_slack(rk_breakpoint point) {
  const double lower_slack = point.block->lower_slack[point.lane];
  const double upper_slack = point.block->upper_slack[point.lane];
  return lower_slack < upper_slack ? lower_slack : upper_slack;
}

/* The slope if the breakpoint is active, and otherwise the nearer end of its interval. */
static inline double rk_get_rounded_slope(rk_breakpoint point) {
  const double lower_slack = point.block->lower_slack[point.lane];
  const bool nearer_upper = point.block->upper_slack[point.lane] < lower_slack;
  return point.block->lower[point.lane] + (*point.active ? lower_slack : nearer_upper);
}

/* Load the task's breakpoints. Their variables satisfy feasibility and complementarity at
 * `function`, with the mu that gives the complementarity gap `gap`. */
void rk_interior_initialise(rk_interior *interior, const rk_task *task, const double *function,
                            double gap);

/* One predictor-corrector step: one factorisation and two solves. Overwrites `function` and the
 * solver's iterate, unless it fails. `may_clip` allows a clipped step; see interior_step.c. */
rk_status rk_interior_take_step(rk_interior *interior, double *function, bool may_clip);

/* Set `active` from the current iterate. */
void rk_interior_find_active_set(rk_interior *interior);

/* Overwrite `function` with the solution in which the active residuals are 0 and every other slope
 * is at the nearer end of its interval. */
rk_status rk_interior_polish(rk_interior *interior, double *function);

#endif
