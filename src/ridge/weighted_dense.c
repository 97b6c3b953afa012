/* The weighted solver for any kernel, from the stored n x n matrix K.
 *
 * K is replaced by (I - P) K (I - P) + rho P, with P the projection on the null space. That changes
 * no solution, and is positive semidefinite for conditionally positive definite kernels too. Each
 * system is the Cholesky factorization of W^1/2 K W^1/2 + lambda I, whose accuracy does not depend
 * on the scaling of the rows. */
#include "ridge/direct.h"
#include "ridge/weighted_solver.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
  ROWS_PER_REUSE = 60, /* a factorization takes about as long as n / 60 solves, */
  MIN_REUSE = 8,       /* or at least this many */
  TASK_COLS = 32
};

/* Row i is omitted from the factorization if n w_i K[i, i] / lambda is at most this. */
static const double INACTIVE_TOLERANCE = 1e-9;

/* Where w_i K[i, i] / lambda is at least this, a solve reads f_i from its equation, which saves a
 * product with K. That subtraction magnifies rounding error by up to the inverse of this. */
static const double MIN_EQUATION_RATIO = 1e-2;

typedef struct {
  rk_weighted_solver solver;
  const rk_direct *direct;
  rk_matrix k;
  int threads;
} dense_solver;

typedef struct {
  int count, *rows; /* the `count` active rows, then the omitted ones */
  double *storage, *sqrt_weights, *u;
  int weak_count; /* rows below MIN_EQUATION_RATIO */
} dense_factorization;

static rk_matrix get_cholesky_factor(const dense_factorization *factorization) {
  const int count = factorization->count;
  return (rk_matrix){factorization->storage, count, count, rk_dense_choose_stride(count)};
}

static void *new_factorization(const rk_weighted_solver *solver) {
  const int n = solver->null.n;
  dense_factorization *factorization = rk_allocate(1, sizeof(dense_factorization));
  *factorization = (dense_factorization){0,
                                         rk_allocate(n, sizeof(int)),
                                         rk_dense_new_matrix(n, n).data,
                                         rk_allocate_doubles(n),
                                         rk_allocate_doubles(n),
                                         0};
  return factorization;
}

static bool is_weak_row(const rk_weighted_system *system, int i) {
  const rk_matrix k = ((const dense_solver *)system->solver)->k;
  return !(system->weights[i] * rk_get_column(k, i)[i] >= MIN_EQUATION_RATIO * system->lambda);
}

/* Write column j of W^1/2 K W^1/2 + lambda I on the active rows, from the diagonal down. */
static void fill_column(rk_matrix k, const dense_factorization *factorization, double lambda,
                        int j) {
  const int *rows = factorization->rows;
  const double *source = rk_get_column(k, rows[j]), *sqrt_weights = factorization->sqrt_weights;
  const double column_weight = sqrt_weights[j];
  double *column = rk_get_column(get_cholesky_factor(factorization), j);
  RK_OPENMP(omp simd)
  for (int i = j; i < factorization->count; i++)
    column[i] = source[rows[i]] * sqrt_weights[i] * column_weight;
  column[j] += lambda;
}

static rk_status factor_system(const rk_weighted_system *system) {
  const dense_solver *dense = (const dense_solver *)system->solver;
  const rk_matrix k = dense->k;
  dense_factorization *factorization = system->factorization;
  factorization->count = factorization->weak_count = 0;
  for (int i = 0, last = k.rows; i < k.rows; i++) {
    const bool is_active =
        !system->preconditioner_only &&
        system->weights[i] * rk_get_column(k, i)[i] * k.rows > INACTIVE_TOLERANCE * system->lambda;
    if (is_active) factorization->sqrt_weights[factorization->count] = sqrt(system->weights[i]);
    factorization->rows[is_active ? factorization->count++ : --last] = i;
    factorization->weak_count += is_weak_row(system, i);
  }
  const rk_matrix l = get_cholesky_factor(factorization);
  const int thread_count =
      rk_choose_thread_count(dense->threads, (double)RK_ENTRY_WORK * l.rows * l.cols);
  RK_PARALLEL_FOR(thread_count)
  for (int first = 0; first < l.cols; first += TASK_COLS)
    for (int j = first; j < rk_min(first + TASK_COLS, l.cols); j++)
      fill_column(k, factorization, system->lambda, j);
  return rk_dense_cholesky(l, dense->threads);
}

/* Set alpha[rows] = u, and add K[, rows] u to the function's values. */
static void add_alphas(const dense_solver *dense, int count, const int *rows, const double *u,
                       double *function) {
  for (int j = 0; j < count; j++) function[dense->k.rows + rows[j]] = u[j];
  rk_combine_columns(dense->k, count, rows, u, dense->threads, function);
}

/* Complete a function whose alphas solve W f + lambda alpha = b. */
static void recover_values(const rk_weighted_system *system, const double *b, double *function) {
  const rk_matrix k = ((const dense_solver *)system->solver)->k;
  const double *alpha = function + k.rows;
  for (int i = 0; i < k.rows; i++)
    function[i] = is_weak_row(system, i) ? rk_inner_product(k.rows, rk_get_column(k, i), alpha)
                                         : (b[i] - system->lambda * alpha[i]) / system->weights[i];
}

static void solve_system(const rk_weighted_system *system, const double *b, double *function) {
  const dense_solver *dense = (const dense_solver *)system->solver;
  const dense_factorization *factorization = system->factorization;
  const int n = dense->k.rows, count = factorization->count, *rows = factorization->rows;
  double *u = factorization->u;
  if (system->preconditioner_only) {
    const void *mark = rk_mark_memory();
    double *projected = rk_copy(b, n);
    rk_null_space_residualise(&dense->solver.null, projected,
                              rk_allocate_zeros(dense->solver.null.rank));
    for (int j = 0; j < n; j++) u[j] = projected[rows[j]] / system->lambda;
    rk_release_memory(mark);
  } else {
    for (int j = count; j < n; j++) u[j] = b[rows[j]] / system->lambda;
  }
  memset(function, 0, n * sizeof(double));
  add_alphas(dense, n - count, rows + count, u + count, function);
  for (int j = 0; j < count; j++)
    u[j] = b[rows[j]] / factorization->sqrt_weights[j] -
           factorization->sqrt_weights[j] * function[rows[j]];
  rk_dense_solve(get_cholesky_factor(factorization), u);
  for (int j = 0; j < count; j++) u[j] *= factorization->sqrt_weights[j];
  if (factorization->weak_count >= count) {
    add_alphas(dense, count, rows, u, function);
    return;
  }
  for (int j = 0; j < count; j++) function[n + rows[j]] = u[j];
  recover_values(system, b, function);
}

static double compute_log_determinant(const rk_weighted_system *system) {
  const rk_matrix l = get_cholesky_factor(system->factorization);
  double sum = 0;
  for (int j = 0; j < l.cols; j++) sum += 2 * log(rk_get_column(l, j)[j] / sqrt(system->lambda));
  return sum;
}

static void compute_leverage(const rk_weighted_system *system, double *out) {
  const dense_factorization *factorization = system->factorization;
  const rk_matrix l = get_cholesky_factor(factorization);
  double *diagonal = factorization->u;
  rk_dense_compute_inverse_diagonal(l, (rk_qr){0}, ((const dense_solver *)system->solver)->threads,
                                    diagonal);
  for (int j = 0; j < system->solver->null.n; j++)
    out[factorization->rows[j]] = j < l.cols ? 1 - system->lambda * diagonal[j] : 0;
}

/* Restore N'alpha = 0 by a projection weighted by |alpha|, which preserves the zeros of alpha. */
static void restore_orthogonality(const rk_null_space *null, double *alpha) {
  double *weights = rk_allocate_doubles(null->n), *signs = rk_allocate_doubles(null->n);
  for (int i = 0; i < null->n; i++) {
    weights[i] = fabs(alpha[i]);
    signs[i] = copysign(1, alpha[i]);
  }
  rk_null_space weighted;
  if (rk_new_null_space(null->basis, weights, &weighted) != RK_OK) return;
  rk_null_space_residualise(&weighted, signs, rk_allocate_zeros(null->rank));
  for (int i = 0; i < null->n; i++) alpha[i] = weights[i] * signs[i];
}

static void restore_consistency(const rk_weighted_solver *solver, double *function) {
  const dense_solver *dense = (const dense_solver *)solver;
  const int n = solver->null.n;
  const void *mark = rk_mark_memory();
  rk_solution recomputed = {.fitted = rk_allocate_zeros(n),
                            .beta = rk_allocate_doubles(solver->null.rank),
                            .trend = rk_allocate_doubles(solver->null.rank)};
  restore_orthogonality(&solver->null, function + n);
  rk_combine_columns(dense->k, n, NULL, function + n, dense->threads, recomputed.fitted);
  rk_add_null_space_fit(&solver->null, function, &recomputed);
  memcpy(function, recomputed.fitted, n * sizeof(double));
  rk_release_memory(mark);
}

static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  const rk_direct *direct = ((const dense_solver *)solver)->direct;
  rk_write_dual_solution(&(rk_sample){direct->design.kernel, direct->points}, &solver->null,
                         function, out);
  return RK_OK;
}

/* Overwrite direct->dense with Q diag(rho I, B) Q', where Q is from the QR factorization of N. */
static void build_projected_kernel(const rk_direct *direct) {
  const rk_matrix k = direct->dense;
  const int rank = direct->ridge.null.rank;
  const double rho = fmax(direct->ridge.trace, direct->ridge.lambda_min) / k.rows;
  rk_clear_matrix(rk_get_block(k, 0, 0, k.rows, rank));
  for (int j = 0; j < rank; j++) rk_get_column(k, j)[j] = rho;
  rk_dense_rotate(direct->qr, RK_NO_TRANSPOSE, direct->design.kernel.threads, k);
  rk_mirror_lower(k, direct->design.kernel.threads);
}

/* Returns RK_INDEFINITE unless K is positive definite after a shift of RK_SEMIDEFINITE_TOLERANCE
 * times its norm. */
static rk_status check_definite(const dense_solver *dense, double rounding_error) {
  const void *mark = rk_mark_memory();
  const rk_matrix k = dense->k;
  const rk_matrix copy = rk_dense_new_matrix(k.rows, k.cols);
  rk_copy_matrix(k, copy);
  for (int j = 0; j < k.cols; j++)
    rk_get_column(copy, j)[j] += RK_SEMIDEFINITE_TOLERANCE * rounding_error / DBL_EPSILON;
  const rk_status status = rk_dense_cholesky(copy, dense->threads);
  rk_release_memory(mark);
  return status == RK_OK ? RK_OK : RK_INDEFINITE;
}

static rk_status new_dense_solver(rk_ridge *ridge, int system_count, rk_weighted_solver **out) {
  static const rk_weighted_solver_methods methods = {
      new_factorization,       factor_system,    solve_system,
      compute_log_determinant, compute_leverage, rk_dual_inner_product,
      restore_consistency,     write_solution,   NULL};
  rk_direct *direct = (rk_direct *)ridge;
  const rk_status status = rk_direct_prepare_dense(direct, 1 + system_count);
  if (status != RK_OK) return status;
  build_projected_kernel(direct);
  dense_solver *dense = rk_allocate(1, sizeof(dense_solver));
  *dense = (dense_solver){
      {.methods = &methods,
       .null = ridge->null,
       .size = 2 * (size_t)ridge->null.n,
       .spectrum_bounds = {ridge->lambda_min, 0, ridge->trace},
       .rounding_error = 10 * direct->rounding_error,
       .max_factor_reuse = rk_max(ridge->null.n / ROWS_PER_REUSE, MIN_REUSE),
       .has_preconditioner_only = true,
       .solve_threads = rk_choose_thread_count(
           direct->design.kernel.threads, 2.0 * RK_ENTRY_WORK * ridge->null.n * ridge->null.n)},
      direct,
      direct->dense,
      direct->design.kernel.threads};
  *out = &dense->solver;
  return direct->design.structure == RK_UNCHECKED ? check_definite(dense, direct->rounding_error)
                                                  : RK_OK;
}

rk_status rk_new_direct_solver(rk_ridge *ridge, rk_solver_limits limits, rk_weighted_solver **out) {
  const rk_status status = rk_new_low_rank_solver(ridge, limits.max_rank, out);
  if (status != RK_TOO_LARGE || !limits.allows_dense) return status;
  return new_dense_solver(ridge, limits.system_count, out);
}
