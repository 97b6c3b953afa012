/* A precision matrix as a sequence of sparse regressions: Q = (I - B)' D^-1 (I - B), where row i of
 * B has the weights of min(i, sets.size) predecessors of i, and D has the conditional variances. */
#ifndef RK_SPARSE_PRECISION_H
#define RK_SPARSE_PRECISION_H

#include "kernel/conditionals.h"

typedef struct {
  rk_neighbor_sets sets;
  double *weights; /* laid out as sets.indices */
  double *variances;
} rk_sparse_precision;

/* out = D^-1/2 (I - B) x, whose squared norm is x'Q x. */
void rk_precision_whiten(const rk_sparse_precision *q, const double *x, double *out);

/* out = Q x. */
void rk_precision_multiply(const rk_sparse_precision *q, const double *x, double *out);

/* Overwrite x with R x, or R'x, for the root R = (I - B)^-1 D^1/2 of Q^-1 = R R'. */
void rk_precision_apply_root(const rk_sparse_precision *q, rk_transpose transpose, double *x);

/* The incomplete Cholesky factorisation of diag(diagonal) + lambda Q, on the pattern of Q, into the
 * arrays of `out`. It is exact if the neighbours of every row are neighbours of each other, as when
 * they are all its predecessors. */
void rk_precision_add_diagonal(const rk_sparse_precision *q, double lambda, const double *diagonal,
                               rk_sparse_precision *out);

/* The diagonal of Q^-1, by the Takahashi recursion on the pattern of Q. For a result of
 * rk_precision_add_diagonal() it is the derivative of the log determinant in `diagonal`. */
void rk_precision_invert_diagonal(const rk_sparse_precision *q, double *out);

/* Sparse vectors, with the `values` at the indices of `sets`. */
typedef struct {
  rk_neighbor_sets sets;
  const double *values;
  const int *order; /* of the vectors, from 1, such that consecutive ones have near indices */
} rk_sparse_vectors;

/* out[k] = v'x for each vector v. */
void rk_gather_neighbors(rk_sparse_vectors vectors, const double *x, double *out);

/* out += x[k] v for each vector v. */
void rk_scatter_neighbors(rk_sparse_vectors vectors, const double *x, double *out);

/* out[k] = v'Q^-1 v for each vector v. */
void rk_precision_compute_forms(const rk_sparse_precision *q, rk_sparse_vectors vectors,
                                int threads, double *out);

#endif
