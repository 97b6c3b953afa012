/* B's eigendecomposition, from the dense matrix or from a low-rank factor of K, and its numerical
 * rank. */
#include "ridge/direct.h"

#include <float.h>
#include <math.h>

/* In units of `rounding_error`. Eigenvalues above RANK_THRESHOLD count towards the numerical rank.
 * If all of those exceed GAP_THRESHOLD, the rest are taken as exactly 0. A smooth kernel has such a
 * gap only if points nearly coincide, which design.min_rank detects. */
static const double RANK_THRESHOLD = 10, GAP_THRESHOLD = 1e6;

/* Singular values of explicit columns are accurate to this many ulps of the largest. */
static const double SINGULAR_VALUE_ULPS = 100;

static void classify_eigenvalues(rk_direct *direct, bool is_rank_known) {
  rk_eigendecomposition *s = &direct->spectrum;
  const int count = s->vectors.cols;
  direct->ridge.trace = 0;
  for (int j = 0; j < count; j++) {
    s->values[j] = fmax(s->values[j], 0);
    s->numerical_rank += s->values[j] > RANK_THRESHOLD * direct->rounding_error;
    direct->ridge.trace += s->values[j];
  }
  const double min_eigenvalue = s->numerical_rank > 0 ? s->values[s->numerical_rank - 1] : 0;
  const bool reaches_min_rank =
      s->numerical_rank + direct->ridge.null.rank >= direct->design.min_rank;
  s->has_exact_rank =
      is_rank_known ||
      (reaches_min_rank &&
       (s->numerical_rank == 0 || min_eigenvalue > GAP_THRESHOLD * direct->rounding_error));
  direct->ridge.min_eigenvalue = s->has_exact_rank ? min_eigenvalue : 0;
  s->components = rk_allocate_doubles(count);
  s->complement = rk_allocate_zeros(direct->ridge.null.n);
  direct->methods = &rk_spectral_methods;
  direct->methods->load(direct);
}

rk_status rk_direct_decompose_dense(rk_direct *direct) {
  const int n = direct->ridge.null.n, rank = direct->ridge.null.rank, count = n - rank;
  const rk_tridiagonal t = rk_tridiagonalise(rk_direct_get_projected(direct));
  direct->holds_projected = false;
  const rk_matrix entries = rk_new_matrix(2, count);
  for (int j = 0; j < count; j++) {
    rk_get_column(entries, j)[0] = t.diagonal[j];
    rk_get_column(entries, j)[1] = t.off_diagonal[j];
  }
  if (rk_direct_check_semidefinite(direct, entries) != RK_OK) return RK_INDEFINITE;
  const rk_eigendecomposition s = {.vectors = rk_new_matrix(n, count),
                                   .values = rk_allocate_doubles(count)};
  const rk_status status = rk_tridiagonal_find_eigenpairs(
      t, count, s.values, rk_get_block(s.vectors, rank, 0, count, count));
  if (status != RK_OK) return status;
  rk_clear_matrix(rk_get_block(s.vectors, 0, 0, rank, count));
  rk_qr_apply(direct->qr, RK_LEFT, RK_NO_TRANSPOSE, s.vectors);
  direct->spectrum = s;
  classify_eigenvalues(direct, false);
  return RK_OK;
}

/* The thin SVD of A, through its QR factorization. A is destroyed, and u has its shape. */
static rk_status compute_thin_svd(rk_matrix a, double *values, rk_matrix u,
                                  rk_matrix v_transposed) {
  const rk_qr qr = rk_qr_factor(a);
  const rk_matrix triangle = rk_new_matrix(a.cols, a.cols);
  for (int j = 0; j < a.cols; j++)
    for (int i = 0; i < a.cols; i++)
      rk_get_column(triangle, j)[i] = i <= j ? rk_get_column(a, j)[i] : 0;
  rk_clear_matrix(u);
  const rk_status status = rk_svd(triangle, values, u, v_transposed);
  rk_poll_interrupt();
  if (status == RK_OK) rk_qr_apply(qr, RK_LEFT, RK_NO_TRANSPOSE, u);
  return status;
}

rk_status rk_direct_decompose_factor(rk_direct *direct, rk_low_rank_factor source) {
  const int n = direct->ridge.null.n, rank = direct->ridge.null.rank, count = source.factor.cols;
  const rk_eigendecomposition s = {.vectors = rk_new_matrix(n, count),
                                   .values = rk_allocate_doubles(count),
                                   .source = source,
                                   .v_transposed = rk_new_matrix(count, count)};
  const void *mark = rk_mark_memory();
  const rk_matrix weighted = rk_new_matrix(n, count);
  double trace = 0;
  for (int j = 0; j < count; j++) {
    double *column = rk_get_column(weighted, j);
    for (int i = 0; i < n; i++)
      column[i] = direct->sqrt_weights[i] * rk_get_column(source.factor, j)[i];
    trace += rk_dot(n, column, column);
  }
  if (!isfinite(trace)) return RK_NOT_FINITE;
  rk_qr_apply(direct->qr, RK_LEFT, RK_TRANSPOSE, weighted);
  const rk_status status =
      compute_thin_svd(rk_get_block(weighted, rank, 0, n - rank, count), s.values,
                       rk_get_block(s.vectors, rank, 0, n - rank, count), s.v_transposed);
  rk_release_memory(mark);
  if (status != RK_OK) return status;
  rk_clear_matrix(rk_get_block(s.vectors, 0, 0, rank, count));
  rk_qr_apply(direct->qr, RK_LEFT, RK_NO_TRANSPOSE, s.vectors);
  for (int j = 0; j < count; j++) s.values[j] *= s.values[j];

  const double precision = source.pivots ? DBL_EPSILON : pow(SINGULAR_VALUE_ULPS * DBL_EPSILON, 2);
  direct->rounding_error = fmax(precision * trace, DBL_MIN);
  direct->ridge.lambda_min = RK_LAMBDA_MIN_FACTOR * direct->rounding_error;
  direct->spectrum = s;
  classify_eigenvalues(direct, !source.pivots);
  return RK_OK;
}
