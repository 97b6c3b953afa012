/* Randomly pivoted Cholesky (RPCholesky): K = F F' + E, where F is n x rank and can be extended.
 * Row i becomes a pivot with probability proportional to weights[i] E[i, i]^power, so neither dense
 * clusters nor outliers dominate. F F' is the Nystroem approximation on the pivots. */
#ifndef RK_RPCHOLESKY_H
#define RK_RPCHOLESKY_H

#include "kernel/product.h"

typedef struct {
  rk_sample sample;
  const double *weights;
  const int *order;    /* 1-based row order, invariant to a permutation of the data */
  rk_matrix deflation; /* [A, B]: K - A B' - B A' replaces K. F follows it in memory */
  rk_matrix factor;    /* F */
  int max_rank;        /* reduced to the rank once E is rounding error */
  double power;        /* below 1, the pivots follow the data's density more closely */
  int *pivots;
  double *residual_diagonal, *residual_tolerance; /* diag(E), and its rounding error */
  uint64_t random_state;
} rk_rpcholesky;

/* Initialise F with no columns. The caller sets `sample`, `weights`, `order`, `max_rank` and
 * `power`. For a conditionally positive definite kernel, `basis` spans the null space and is
 * orthonormal under `weights`; otherwise it has no columns. */
rk_status rk_rpcholesky_start(rk_rpcholesky *cholesky, rk_matrix basis);

/* Add columns until there are `rank` of them, or `max_rank`. */
void rk_rpcholesky_extend(rk_rpcholesky *cholesky, int rank);

#endif
