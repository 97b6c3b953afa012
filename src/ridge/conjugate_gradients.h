/* Preconditioned conjugate gradients (PCG) for several right-hand sides, which share each product
 * with A, and Lanczos quadrature from the same coefficients. */
#ifndef RK_CONJUGATE_GRADIENTS_H
#define RK_CONJUGATE_GRADIENTS_H

#include "kernel/kernel.h"

typedef struct rk_linear_system rk_linear_system;

/* A x = b, with A and its preconditioner P symmetric positive definite. A solution may have more
 * rows than a residual: the unknowns come first, and the rest are linear functions of them, which
 * the two callbacks fill in. The first member of each caller's own struct. */
struct rk_linear_system {
  void (*precondition)(const rk_linear_system *linear_system, rk_matrix residuals,
                       rk_matrix preconditioned);
  /* products = A preconditioned, where preconditioned = P^-1 residuals is from precondition(). */
  void (*multiply)(const rk_linear_system *linear_system, rk_matrix residuals,
                   rk_matrix preconditioned, rk_matrix products);
  /* The squared norm of a residual r is sum weights r^2, or r'P^-1 r if `weights` is NULL. */
  const double *weights;
  int max_steps;
  rk_reporter progress;
};

/* Iterate on column k until its squared residual norm is at most threshold[k]. Columns that need
 * the most iterations should come first. Returns the iteration count, or -1 at `max_steps`.
 *   residuals        n x count; b - A x on entry, and updated
 *   solutions        at least n x count; x on entry, and updated
 *   log_quadratures  count, or NULL; receives r'P^-1 log(A P^-1) r for each initial residual r */
int rk_solve_pcg(const rk_linear_system *linear_system, rk_matrix residuals, rk_matrix solutions,
                 const double *threshold, double *log_quadratures);

#endif
