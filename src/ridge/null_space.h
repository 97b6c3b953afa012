/* The unpenalised columns N under the weights W. */
#ifndef RK_NULL_SPACE_H
#define RK_NULL_SPACE_H

#include "linalg/linalg.h"

typedef struct {
  int n, rank;
  rk_matrix basis; /* N, n x rank; well conditioned, so the normal equations are accurate */
  const double *weights;
  rk_matrix factor;                 /* the Cholesky factor of N'W N */
  const double *one_minus_leverage; /* under N alone; NULL until it is cached */
} rk_null_space;

rk_status rk_new_null_space(rk_matrix basis, const double *weights, rk_null_space *out);

/* Overwrite y with its weighted least-squares residual on N, and add the coefficients to beta. */
void rk_null_space_residualise(const rk_null_space *null, double *y, double *beta);

/* y += factor * N beta. */
void rk_null_space_add(const rk_null_space *null, double factor, const double *beta, double *y);

/* Fill `out` with the leading columns of N L^-T, which are orthonormal under W. */
void rk_null_space_orthonormalise(const rk_null_space *null, rk_matrix out);

/* Compute null->one_minus_leverage if it is NULL, and return it. */
const double *rk_null_space_cache_leverage(rk_null_space *null);

/* One row's term of the PRESS statistic, from `weighted_square` = w (y - f)^2. A row that N fits
 * exactly, such as the only row of a factor level, has no leave-one-out fit and contributes 0. */
static inline double rk_compute_press_term(const rk_null_space *null, int row,
                                           double weighted_square, double one_minus_leverage) {
  const double tolerance = 1e-10;
  return null->one_minus_leverage[row] > tolerance
             ? weighted_square / (one_minus_leverage * one_minus_leverage)
             : 0;
}

/* Overwrite A with its Cholesky factor, with an infinite pivot for each linearly dependent column,
 * so that solves give it coefficient 0. Returns whether A is rank deficient. */
bool rk_factor_semidefinite(rk_matrix a);

/* These call no BLAS, so any thread may use them. rk_whiten() overwrites x with L^-1 x and returns
 * its squared norm. */
double rk_weighted_dot(int n, const double *weights, const double *x, const double *y);
double rk_whiten(rk_matrix l, double *x);

#endif
