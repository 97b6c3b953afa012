/* Internal interface of the direct back end, which uses the null-space method.
 *
 * With the QR factorization W^1/2 N = (Q1 Q2) R and z = W^-1/2 b, the problem of ridge.h becomes
 *
 *     (B + lambda I) u = Q2'z,    B = Q2'W^1/2 K W^1/2 Q2,    alpha = W^1/2 Q2 u,
 *
 * where B is (n - p) x (n - p). There is one rk_direct_methods for each factorization of B:
 * Cholesky for one lambda, banded for many, and spectral for a singular B or leave-one-out. */
#ifndef RK_DIRECT_H
#define RK_DIRECT_H

#include "dense/dense.h"
#include "ridge/ridge.h"

typedef struct rk_direct rk_direct;

typedef struct {
  /* Transform a new z into the factorization's coordinates. */
  void (*load)(rk_direct *direct);
  /* Both return RK_SINGULAR if this lambda requires the spectral factorization. */
  rk_status (*score)(rk_direct *direct, int count, const double *lambdas, rk_score *out);
  rk_status (*solve)(rk_direct *direct, double lambda, double *u); /* u (n) receives Q2 u */
  /* Returns NULL if the spectral factorization is required. */
  const double *(*compute_one_minus_leverage)(rk_direct *direct, double lambda);
} rk_direct_methods;

extern const rk_direct_methods rk_cholesky_methods, rk_spectral_methods;

/* B = U diag(values) U', with `vectors` = Q2 U. Omitted eigenvectors have eigenvalue 0. */
typedef struct {
  rk_matrix vectors;
  double *values;
  int numerical_rank;          /* the number of leading values that exceed rounding error */
  bool has_exact_rank;         /* a spectral gap shows that the other values are exactly 0 */
  double *components;          /* U'z */
  double *complement;          /* z's component orthogonal to `vectors` and W^1/2 N */
  double *complement_diagonal; /* of the projection on that complement; NULL until needed */
  /* When K = F F' is known: F, its pivots if it has any, and V' of Q2'W^1/2 F = U S V'. */
  rk_low_rank_factor source;
  rk_matrix v_transposed;
} rk_eigendecomposition;

struct rk_direct {
  rk_ridge ridge;
  rk_direct_design design;
  rk_points points;

  const rk_direct_methods *methods;
  double *sqrt_weights; /* W^1/2 */
  rk_qr qr;
  double rounding_error; /* the size of rounding error in B's eigenvalues */
  double *z, *rotated;

  rk_matrix dense;            /* n x n; B, or its factor, is the trailing block */
  bool holds_projected;       /* `dense` is not yet overwritten by a factorization */
  double factored_lambda;     /* the lambda whose Cholesky factor `dense` holds, or -1 */
  double *one_minus_leverage; /* at `factored_lambda`, if `has_leverage` */
  bool has_leverage;
  rk_band band;
  rk_eigendecomposition spectrum;
};

/* The direct back end, for any kernel. The expansion has a coefficient for each k(., x_j), or for
 * each column of x under RK_INNER_PRODUCT. */
rk_direct *rk_new_direct(rk_direct_design design, rk_null_space null);

/* lambda_min / rounding_error, at which a fit keeps about six digits. */
static const double RK_LAMBDA_MIN_FACTOR = 1e4;

/* The negative eigenvalue allowed in a user-defined kernel, relative to its norm: enough for a
 * matrix that was computed in single precision or saved with seven digits. */
static const double RK_SEMIDEFINITE_TOLERANCE = 1e-6;

static inline rk_matrix rk_direct_get_projected(const rk_direct *direct) {
  const int n = direct->ridge.null.n, rank = direct->ridge.null.rank;
  return rk_get_block(direct->dense, rank, rank, n - rank, n - rank);
}

/* rk_direct_prepare_low_rank() computes the spectral factorization from a factor of K, and returns
 * RK_TOO_LARGE if that needs more than `max_rank` columns. After that failure,
 * rk_direct_prepare_dense() builds B, if `matrix_count` n x n matrices fit in design.max_bytes. */
rk_status rk_direct_prepare_low_rank(rk_direct *direct, int max_rank);
rk_status rk_direct_prepare_dense(rk_direct *direct, int matrix_count);

/* Write B to `dense`, and set `rounding_error` and the bounds on the spectrum. */
rk_status rk_direct_build(rk_direct *direct);

/* rotated = Q'z, whose trailing part is the right-hand side for B. */
void rk_direct_rotate(rk_direct *direct);

/* Overwrite u (n), whose last n - p entries are the solution, with Q2 times those entries. */
void rk_direct_rotate_back(const rk_direct *direct, double *u);

/* Increase `rounding_error` tenfold until it accounts for the most negative eigenvalue of a band
 * matrix that is similar to B. Returns RK_INDEFINITE beyond RK_SEMIDEFINITE_TOLERANCE, as do the
 * next two. */
rk_status rk_direct_check_semidefinite(rk_direct *direct, rk_matrix entries);

/* Reduce B in place to band form, or to its eigendecomposition. */
rk_status rk_direct_reduce_to_band(rk_direct *direct);
rk_status rk_direct_decompose_dense(rk_direct *direct);

rk_status rk_direct_decompose_factor(rk_direct *direct, rk_low_rank_factor source);

/* Given out->alpha, write out->expansion and out->norm_squared, and K alpha to out->fitted. */
void rk_direct_expand_spectral(const rk_direct *direct, double lambda, rk_solution *out);

#endif
