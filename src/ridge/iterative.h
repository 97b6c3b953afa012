/* Internal interface of the iterative back end: preconditioned conjugate gradients (PCG) on
 *
 *     (K + lambda W^-1) alpha + N beta = y,    N'alpha = 0.
 *
 * K = F F' + E, where F (n x rank) is from randomly pivoted Cholesky. The preconditioner is the
 * same problem with the Nystroem approximation F F' in place of K, solved in the primal by the
 * Woodbury identity. The solve never divides by W, so weights may be zero.
 *
 * The preconditioner also gives the df and the log determinant, up to a correction for E. That is
 * estimated from Hutchinson probes, by stochastic Lanczos quadrature for the log determinant. */
#ifndef RK_ITERATIVE_H
#define RK_ITERATIVE_H

#include "kernel/product.h"
#include "kernel/rpcholesky.h"
#include "ridge/conjugate_gradients.h"
#include "ridge/landmark.h"

typedef struct {
  double df, log_determinant;
} rk_trace_correction;

/* A solution stacks three n-vectors: alpha, K alpha and f. */
enum { RK_SOLUTION_BLOCKS = 3 };

typedef struct rk_iterative rk_iterative;
typedef struct rk_pcg_system rk_pcg_system;

/* The linear system at one W and lambda. The first member of each caller's own struct. */
struct rk_pcg_system {
  rk_linear_system linear_system;
  rk_iterative *iterative;
  rk_features features; /* F, at the rank of the current preconditioner */
  double lambda;
  /* The fitted values of the ridge fit on F, for each right-hand side b = W y. */
  void (*fit_low_rank)(const rk_pcg_system *pcg, rk_matrix b, rk_matrix fitted);
};

struct rk_iterative {
  rk_ridge ridge;
  rk_iterative_design design;
  rk_rpcholesky cholesky;
  rk_kernel_store store;

  /* Under squared loss: */
  rk_pcg_system pcg;
  rk_matrix cross, cross_copy; /* the moments of [N, F], and a copy that `primal` overwrites */
  rk_primal primal;
  double *y, *solution;
  double solved_lambda; /* the lambda of `solution`, or NaN */
  rk_score score;       /* at `solved_lambda` */
  bool scores_are_approximate, one_lambda;
};

/* Initialise F with design.first_rank columns. */
rk_status rk_iterative_start(rk_iterative *iterative);

/* The trace of W E, and an estimate of its largest eigenvalue. */
double rk_iterative_sum_residual(const rk_iterative *iterative, const double *weights);
double rk_iterative_estimate_residual_norm(const rk_iterative *iterative, const double *weights);

/* Add columns to F while they save more time than they cost. Returns the predicted iterations. */
double rk_iterative_grow_preconditioner(rk_iterative *iterative, const double *weights,
                                        double lambda);

rk_pcg_system rk_new_pcg_system(rk_iterative *iterative, const double *weights);

/* The weighted solver, after rk_iterative_start(). `spectrum_bounds` is not set. */
rk_weighted_solver *rk_new_pcg_solver(rk_iterative *iterative);

/* Apply the preconditioner to b = W y, for the initial `solutions` and their `residuals`. */
void rk_pcg_initialise(const rk_pcg_system *pcg, rk_matrix b, rk_matrix solutions,
                       rk_matrix residuals);

/* As rk_solve_pcg() for zero or one right-hand side, but preserves `residual`. The probes that
 * estimate `correction` share its products with K. */
int rk_pcg_solve_with_probes(const rk_pcg_system *pcg, rk_matrix residual, rk_matrix solution,
                             double threshold, rk_trace_correction *correction);

#endif
