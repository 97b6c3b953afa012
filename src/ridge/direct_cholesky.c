/* Builds the dense matrix B, and factorizes B + lambda I by Cholesky for a single lambda. */
#include "ridge/direct.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { TASK_COLS = 32 };

/* Overwrite K with W^1/2 K W^1/2 and return its Frobenius norm. */
static double apply_weights(rk_matrix k, const double *sqrt_weights, int threads) {
  double *squares = rk_allocate_doubles(k.cols);
  const int thread_count = rk_choose_thread_count(threads, RK_ENTRY_WORK / 2.0 * k.rows * k.cols);
  RK_PARALLEL_FOR(thread_count)
  for (int first = 0; first < k.cols; first += TASK_COLS) {
    for (int j = first; j < rk_min(first + TASK_COLS, k.cols); j++) {
      double *column = rk_get_column(k, j);
      const double column_weight = sqrt_weights[j];
      RK_OPENMP(omp simd)
      for (int i = j; i < k.rows; i++) column[i] *= sqrt_weights[i] * column_weight;
      squares[j] = 2 * rk_inner_product(k.rows - j, column + j, column + j) - column[j] * column[j];
    }
  }
  return sqrt(rk_sum(k.cols, squares));
}

rk_status rk_direct_build(rk_direct *direct) {
  const int threads = direct->design.kernel.threads;
  rk_kernel_fill_lower(&direct->design.kernel, direct->points, direct->dense);
  direct->rounding_error =
      fmax(DBL_EPSILON * apply_weights(direct->dense, direct->sqrt_weights, threads), DBL_MIN);
  rk_dense_rotate(direct->qr, RK_TRANSPOSE, threads, direct->dense);
  const rk_matrix b = rk_direct_get_projected(direct);
  direct->ridge.lambda_min = RK_LAMBDA_MIN_FACTOR * direct->rounding_error;
  direct->ridge.min_eigenvalue = direct->ridge.trace = 0;
  for (int i = 0; i < b.rows; i++) direct->ridge.trace += rk_get_column(b, i)[i];
  direct->holds_projected = true;
  direct->factored_lambda = -1;
  return isfinite(direct->rounding_error + direct->ridge.trace) ? RK_OK : RK_NOT_FINITE;
}

void rk_direct_rotate(rk_direct *direct) {
  const int n = direct->ridge.null.n;
  memcpy(direct->rotated, direct->z, n * sizeof(double));
  rk_qr_apply(direct->qr, RK_LEFT, RK_TRANSPOSE, rk_wrap_matrix(direct->rotated, n, 1));
}

void rk_direct_rotate_back(const rk_direct *direct, double *u) {
  memset(u, 0, direct->ridge.null.rank * sizeof(double));
  rk_qr_apply(direct->qr, RK_LEFT, RK_NO_TRANSPOSE, rk_wrap_matrix(u, direct->ridge.null.n, 1));
}

/* Set one_minus_leverage = lambda diag(Q2 M Q2') for M = (B + lambda I)^-1. Returns trace(M). */
static double compute_inverse_diagonal(rk_direct *direct) {
  const int n = direct->ridge.null.n;
  rk_dense_compute_inverse_diagonal(rk_direct_get_projected(direct), direct->qr,
                                    direct->design.kernel.threads, direct->one_minus_leverage);
  double trace = 0;
  for (int i = 0; i < n; i++) {
    trace += direct->one_minus_leverage[i];
    direct->one_minus_leverage[i] *= direct->factored_lambda;
  }
  direct->has_leverage = true;
  return trace;
}

static rk_status factor_shifted(rk_direct *direct, double lambda) {
  if (direct->factored_lambda == lambda) return RK_OK;
  if (!direct->holds_projected) rk_direct_build(direct); /* it succeeded the first time */
  const rk_matrix b = rk_direct_get_projected(direct);
  for (int i = 0; i < b.rows; i++) rk_get_column(b, i)[i] += lambda;
  direct->holds_projected = direct->has_leverage = false;
  if (rk_dense_cholesky(b, direct->design.kernel.threads) != RK_OK) return RK_SINGULAR;
  direct->factored_lambda = lambda;
  /* Below lambda_min, require that the eigenvalues of B + lambda I are at least lambda_min, for
   * which the trace of the inverse gives a sufficient condition. */
  if (lambda >= direct->ridge.lambda_min ||
      compute_inverse_diagonal(direct) * direct->ridge.lambda_min <= 1)
    return RK_OK;
  direct->factored_lambda = -1;
  return RK_SINGULAR;
}

static const double *compute_one_minus_leverage(rk_direct *direct, double lambda) {
  if (factor_shifted(direct, lambda) != RK_OK) return NULL;
  if (!direct->has_leverage) compute_inverse_diagonal(direct);
  return direct->one_minus_leverage;
}

static rk_status solve_projected(rk_direct *direct, double lambda, double *u) {
  if (factor_shifted(direct, lambda) != RK_OK) return RK_SINGULAR;
  memcpy(u, direct->rotated, direct->ridge.null.n * sizeof(double));
  rk_dense_solve(rk_direct_get_projected(direct), u + direct->ridge.null.rank);
  rk_direct_rotate_back(direct, u);
  return RK_OK;
}

static rk_status score_lambda(rk_direct *direct, double lambda, double *u, rk_score *out) {
  const rk_null_space *null = &direct->ridge.null;
  if (!compute_one_minus_leverage(direct, lambda) || solve_projected(direct, lambda, u) != RK_OK)
    return RK_SINGULAR;
  *out = (rk_score){0};
  for (int i = 0; i < null->n; i++) {
    const double residual = lambda * u[i];
    out->residual_df += direct->one_minus_leverage[i];
    out->rss += residual * residual;
    out->penalised_rss += residual * direct->z[i];
    if (direct->ridge.leave_one_out)
      out->leave_one_out +=
          rk_compute_press_term(null, i, residual * residual, direct->one_minus_leverage[i]);
  }
  out->df = null->n - out->residual_df;
  const rk_matrix l = rk_direct_get_projected(direct);
  for (int i = 0; i < l.rows; i++)
    out->log_determinant += 2 * log(rk_get_column(l, i)[i] / sqrt(lambda));
  return RK_OK;
}

static rk_status score_lambdas(rk_direct *direct, int count, const double *lambdas, rk_score *out) {
  const void *mark = rk_mark_memory();
  double *u = rk_allocate_doubles(direct->ridge.null.n);
  rk_status status = RK_OK;
  for (int k = 0; k < count && status == RK_OK; k++)
    status = score_lambda(direct, lambdas[k], u, out + k);
  rk_release_memory(mark);
  return status;
}

const rk_direct_methods rk_cholesky_methods = {rk_direct_rotate, score_lambdas, solve_projected,
                                               compute_one_minus_leverage};
