/* The direct back end: selects a factorization of B, and falls back on the spectral one. */
#include "ridge/direct.h"

#include <math.h>
#include <string.h>

enum {
  /* The QR and SVD of a factor are LAPACK's, and at rank n / 16 take about as long as a dense
   * solve. Up to SMALL_RANK both are quick, and the factor is preferred for its accuracy. */
  ROWS_PER_BREAK_EVEN_RANK = 16,
  SMALL_RANK = 100,
  MIN_ROWS_PER_RANK = 6,
  LOW_RANK_COPIES = 3,
  MAX_SAMPLE_ROWS = 3000 /* factorized in a fraction of a second */
};

/* A solve whose relative rounding error may exceed this is repeated by the spectral method. */
static const double MAX_RELATIVE_ERROR = 1e-9;

static rk_status check_memory(rk_direct *direct, int matrix_count) {
  const double n = direct->ridge.null.n;
  direct->ridge.bytes_needed = matrix_count * n * n * sizeof(double);
  return direct->ridge.bytes_needed <= direct->design.max_bytes ? RK_OK : RK_TOO_LARGE;
}

static rk_status switch_to_spectral(rk_direct *direct) {
  rk_status status = check_memory(direct, 2);
  if (status == RK_OK && !direct->holds_projected) status = rk_direct_build(direct);
  return status == RK_OK ? rk_direct_decompose_dense(direct) : status;
}

/* A subsample's rank is a lower bound on K's, so slightly more than `max_rank` rows reject most
 * kernels cheaply. If a dense matrix exceeds the memory limit, RK_TOO_LARGE is likely and should
 * come quickly, so the subsample is capped at MAX_SAMPLE_ROWS and its rank must be far lower. */
static bool sample_has_low_rank(rk_direct *direct, int max_rank) {
  const rk_matrix x = direct->design.x;
  const bool dense_fits = check_memory(direct, 1) == RK_OK;
  const int step =
      dense_fits ? x.rows / (max_rank + max_rank / 8 + 1) : rk_ceil_div(x.rows, MAX_SAMPLE_ROWS);
  const int rank_limit =
      dense_fits ? max_rank : rk_min(max_rank, MAX_SAMPLE_ROWS / MIN_ROWS_PER_RANK);
  const void *mark = rk_mark_memory();
  rk_low_rank_factor ignored;
  const rk_status status = rk_factor_pivoted_cholesky(
      &direct->design.kernel, rk_pack_points(x, step), rank_limit, &ignored);
  rk_release_memory(mark);
  return status != RK_TOO_LARGE;
}

/* Find F with K = F F' and few columns, or return RK_TOO_LARGE. */
static rk_status find_low_rank_factor(rk_direct *direct, int rank_limit, rk_low_rank_factor *out) {
  const rk_matrix x = direct->design.x;
  if (direct->design.structure == RK_INNER_PRODUCT) {
    *out = (rk_low_rank_factor){rk_new_matrix(x.rows, x.cols), NULL};
    const double root = sqrt(direct->design.kernel.terms[0].weight);
    for (int j = 0; j < x.cols; j++)
      for (int i = 0; i < x.rows; i++)
        rk_get_column(out->factor, j)[i] = root * rk_get_column(x, j)[i];
    return RK_OK;
  }
  if (direct->design.structure != RK_DEFINITE) return RK_TOO_LARGE;
  const double rank_by_memory =
      direct->design.max_bytes / sizeof(double) / LOW_RANK_COPIES / x.rows;
  const int dimensions = x.rows - direct->ridge.null.rank;
  rank_limit = rk_min(rank_limit, dimensions / MIN_ROWS_PER_RANK);
  if (check_memory(direct, 2) == RK_OK)
    rank_limit = rk_min(rank_limit, rk_max(dimensions / ROWS_PER_BREAK_EVEN_RANK, SMALL_RANK));
  const int max_rank = (int)fmin(rank_by_memory, rank_limit);
  if (!sample_has_low_rank(direct, max_rank)) return RK_TOO_LARGE;
  return rk_factor_pivoted_cholesky(&direct->design.kernel, direct->points, max_rank, out);
}

rk_status rk_direct_prepare_dense(rk_direct *direct, int matrix_count) {
  const int n = direct->ridge.null.n;
  const rk_status status = check_memory(direct, matrix_count);
  if (status != RK_OK) return status;
  /* The offset puts the columns of B on cache lines. */
  const int rank = direct->ridge.null.rank, offset = rk_pad_to_block(rank) - rank;
  direct->dense = rk_get_block(rk_dense_new_matrix(n + offset, n), offset, 0, n, n);
  direct->one_minus_leverage = rk_allocate_doubles(n);
  direct->methods = &rk_cholesky_methods;
  return rk_direct_build(direct);
}

rk_status rk_direct_prepare_low_rank(rk_direct *direct, int max_rank) {
  const rk_null_space *null = &direct->ridge.null;
  const int n = null->n;
  direct->sqrt_weights = rk_allocate_doubles(n);
  direct->z = rk_allocate_zeros(n);
  direct->rotated = rk_allocate_zeros(n);
  for (int i = 0; i < n; i++) direct->sqrt_weights[i] = sqrt(null->weights[i]);
  const rk_matrix weighted = rk_new_matrix(n, null->rank);
  for (int j = 0; j < null->rank; j++)
    for (int i = 0; i < n; i++)
      rk_get_column(weighted, j)[i] = direct->sqrt_weights[i] * rk_get_column(null->basis, j)[i];
  direct->qr = rk_qr_factor(weighted);

  rk_low_rank_factor factor = {rk_new_matrix(n, 0), NULL};
  const rk_status status =
      n == null->rank ? RK_OK : find_low_rank_factor(direct, max_rank, &factor);
  return status == RK_OK ? rk_direct_decompose_factor(direct, factor) : status;
}

static rk_status prepare_ridge(rk_ridge *ridge, rk_workload workload) {
  rk_direct *direct = (rk_direct *)ridge;
  rk_status status = rk_direct_prepare_low_rank(direct, ridge->null.n);
  if (status != RK_TOO_LARGE) return status;
  status = rk_direct_prepare_dense(direct, workload == RK_LEAVE_ONE_OUT_PATH ? 2 : 1);
  if (status != RK_OK) return status;
  if (workload == RK_LEAVE_ONE_OUT_PATH) return switch_to_spectral(direct);
  /* Cholesky of B + lambda I would not detect a negative eigenvalue above -lambda. */
  if (workload == RK_PATH || direct->design.structure == RK_UNCHECKED)
    return rk_direct_reduce_to_band(direct);
  return RK_OK;
}

static rk_status load_rhs(rk_ridge *ridge, const double *b) {
  rk_direct *direct = (rk_direct *)ridge;
  for (int i = 0; i < ridge->null.n; i++) direct->z[i] = b[i] / direct->sqrt_weights[i];
  direct->methods->load(direct);
  return RK_OK;
}

static rk_status score_lambdas(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  rk_direct *direct = (rk_direct *)ridge;
  rk_status status = direct->methods->score(direct, count, lambdas, out);
  if (status != RK_SINGULAR) return status;
  status = switch_to_spectral(direct);
  return status == RK_OK ? direct->methods->score(direct, count, lambdas, out) : status;
}

/* A singular K makes u grow like 1 / lambda, and K u then cancels. */
static bool has_cancellation(const rk_direct *direct, const double *u) {
  const int n = direct->ridge.null.n;
  return direct->methods != &rk_spectral_methods && direct->design.min_rank < n &&
         direct->rounding_error * sqrt(rk_dot(n, u, u) / n) >
             MAX_RELATIVE_ERROR * sqrt(rk_dot(n, direct->z, direct->z));
}

static rk_status solve_ridge(rk_ridge *ridge, double lambda, rk_solution *out) {
  rk_direct *direct = (rk_direct *)ridge;
  const int n = ridge->null.n;
  rk_status status = direct->methods->solve(direct, lambda, out->alpha);
  if (status == RK_SINGULAR ||
      (has_cancellation(direct, out->alpha) && check_memory(direct, 2) == RK_OK)) {
    status = switch_to_spectral(direct);
    if (status == RK_OK) status = direct->methods->solve(direct, lambda, out->alpha);
  }
  if (status != RK_OK) return status;
  for (int i = 0; i < n; i++) out->alpha[i] *= direct->sqrt_weights[i];

  out->df = NAN;
  out->ill_conditioned =
      direct->methods == &rk_spectral_methods && !direct->spectrum.has_exact_rank;
  if (direct->methods == &rk_spectral_methods) {
    rk_direct_expand_spectral(direct, lambda, out);
  } else {
    memcpy(out->expansion, out->alpha, n * sizeof(double));
    rk_kernel_symmetric_apply(&direct->design.kernel, direct->points,
                              rk_wrap_matrix(out->alpha, n, 1), rk_wrap_matrix(out->fitted, n, 1));
    out->norm_squared = fmax(rk_dot(n, out->alpha, out->fitted), 0);
  }

  /* The residuals are orthogonal to N, so beta is the least-squares fit to y - g. */
  const void *mark = rk_mark_memory();
  double *y = rk_allocate_doubles(n);
  for (int i = 0; i < n; i++) y[i] = direct->z[i] / direct->sqrt_weights[i];
  rk_add_null_space_fit(&ridge->null, y, out);
  rk_release_memory(mark);
  return RK_OK;
}

static rk_status compute_leverage(rk_ridge *ridge, double lambda, double *out) {
  rk_direct *direct = (rk_direct *)ridge;
  const double *one_minus_leverage = direct->methods->compute_one_minus_leverage(direct, lambda);
  if (!one_minus_leverage) {
    const rk_status status = switch_to_spectral(direct);
    if (status != RK_OK) return status;
    one_minus_leverage = direct->methods->compute_one_minus_leverage(direct, lambda);
  }
  for (int i = 0; i < ridge->null.n; i++) out[i] = 1 - one_minus_leverage[i];
  return RK_OK;
}

rk_direct *rk_new_direct(rk_direct_design design, rk_null_space null) {
  static const rk_ridge_methods methods = {prepare_ridge, load_rhs,         solve_ridge,
                                           score_lambdas, compute_leverage, NULL};
  const bool by_column = design.structure == RK_INNER_PRODUCT;
  rk_direct *direct = rk_allocate(1, sizeof(rk_direct));
  *direct = (rk_direct){.ridge = {.methods = &methods, .null = null}, .design = design};
  direct->ridge.expansion_size = by_column ? design.x.cols : design.x.rows;
  if (!by_column) direct->points = rk_pack_points(design.x, 1);
  return direct;
}
