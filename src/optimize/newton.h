/* A damped Newton method (penalised IRLS) for a smooth loss L. Over f = N beta + g, it solves
 *
 *     minimise  L(f(x_1), ..., f(x_n)) + lambda ||g||^2.
 *
 * With score = -gradient(L) / 2 and H the Hessian of L, the Newton step solves
 *
 *     (H / 2) delta_f + lambda delta_alpha = score - lambda alpha,    N'delta_alpha = 0.
 *
 * For a diagonal H that is one weighted ridge solve, with the working weights W = H / 2. Otherwise,
 * and when an earlier factorisation is reused, that solve preconditions conjugate gradients.
 * A backtracking line search sets the step length, and the Newton decrement decides convergence.
 *
 *     newton.c            warm starts and the solver interface
 *     newton_iteration.c  damping, the line search, the stopping rule, df and the log determinant
 *     newton_direction.c  the linear solve
 *
 * A `function` is a matrix with a column for each block of the loss. A column holds the n values of
 * f, its n alphas, and the back end's coordinates. */
#ifndef RK_NEWTON_H
#define RK_NEWTON_H

#include "optimize/smooth.h"

#define RK_MIN_DAMPING 1e-10

/* A weighted solver, with one linear system for each block. */
typedef struct {
  const rk_weighted_solver *solver;
  rk_weighted_system *systems;
  int solve_count; /* since the systems were factorised, or -1 if there is no usable factorisation
                    */
} rk_block_systems;

/* The state of the task in progress, apart from its function, and the workspace. */
typedef struct {
  rk_method method;
  rk_loss *loss;
  rk_block_systems full, null_only; /* for finite lambda, and for lambda = Inf */
  rk_block_systems *current;        /* the one in use */
  double lambda;                    /* 1 for lambda = Inf, where g = 0 */
  double tolerance;
  double loss_at_zero;        /* |L(0)|, a scale for the objective */
  double mean_weight;         /* of all rows */
  const double *weights;      /* the task's */
  rk_derivatives derivatives; /* at the current function */
  double damping; /* the working weight of a row with no curvature, relative to a typical row's */
  bool damped;    /* some such row has a non-zero score */
  /* Stop if the next decrement is predicted to be within the tolerance. This is for fits that are
   * only scored, except the null-space fit, with which all others are compared. */
  bool predicts_convergence;
  bool took_full_step; /* the last refinement step had length 1 */
  rk_matrix residual;  /* n x blocks: score - lambda alpha */
  rk_matrix step;      /* a function: the Newton step */
  rk_matrix trial;     /* n x blocks: the values in the line search, and other workspace */
  struct {
    rk_matrix residual, product;         /* n x blocks */
    rk_matrix preconditioned, direction; /* functions */
  } cg; /* workspace of conjugate gradients, allocated on first use */
} rk_newton;

/* Views of a function's values and alphas, n x blocks. */
static inline rk_matrix rk_get_values(const rk_newton *newton, rk_matrix function) {
  return rk_get_block(function, 0, 0, newton->loss->n, function.cols);
}

static inline rk_matrix rk_get_alphas(const rk_newton *newton, rk_matrix function) {
  return rk_get_block(function, newton->loss->n, 0, newton->loss->n, function.cols);
}

/* The sum of a[i, k] b[i, k] over the shape of `a`. */
double rk_matrix_dot(rk_matrix a, rk_matrix b);

/* y += factor * x, over the shape of `x`. */
void rk_matrix_add(double factor, rk_matrix x, rk_matrix y);

/* Factorise the systems at the current working weights and lambda. */
rk_status rk_newton_factorise(rk_newton *newton);

/* Solve the Newton equations for `residual`, and overwrite `step`. rk_newton_solve() needs a
 * current factorisation; rk_newton_find_direction() reuses an earlier one or computes one.
 * Conjugate gradients tighten their tolerance as the decrement falls relative to `objective_scale`.
 */
void rk_newton_solve(rk_newton *newton, double objective_scale);
rk_status rk_newton_find_direction(rk_newton *newton, double objective_scale);

/* The RKHS inner product of the penalised parts of two functions, summed over the blocks. */
double rk_newton_inner_product(const rk_newton *newton, rk_matrix a, rk_matrix b);

/* The loss at `values`. Overwrites `derivatives`. */
double rk_newton_evaluate_loss(rk_newton *newton, rk_matrix values);

/* The next three need `derivatives`, and the report's loss and norm, to be those of the current
 * function, and keep them so. */

/* One iteration. Overwrites `function`, and sets the report's convergence flags. */
rk_status rk_newton_iterate(rk_newton *newton, rk_matrix function, rk_solve_report *report);

/* Factorise, and set the report's df and log determinant if they are requested.
 *   leverage  n; on return the hat values, if the df is requested */
rk_status rk_newton_compute_statistics(rk_newton *newton, rk_solve_options options,
                                       double *leverage, rk_solve_report *report);

/* Compute those statistics, then refine `function` to rounding error with their factorisation.
 * Returns false if it moved by more than the tolerance, so that the call must be repeated. */
bool rk_newton_refine(rk_newton *newton, rk_solve_options options, rk_matrix function,
                      double *leverage, rk_solve_report *report);

#endif
