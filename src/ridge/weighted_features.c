/* The weighted solver in the primal, for features U (n x rank) with prior variances d. Coordinates
 * c give the values U c and the squared norm sum c^2 / d, and solve
 *
 *     (U'W U + lambda diag(1 / d)) c = U'b.
 *
 * For a low-rank kernel, U and d are the direct back end's eigenvectors and eigenvalues. Otherwise
 * d = 1. */
#include "dense/dense.h"
#include "ridge/direct.h"
#include "ridge/landmark.h"

#include <math.h>
#include <string.h>

typedef struct {
  rk_weighted_solver solver;
  rk_direct *direct; /* NULL unless U holds its eigenvectors */
  const rk_features *u;
  const double *d;
} feature_solver;

static const feature_solver *get_feature_solver(const rk_weighted_system *system) {
  return (const feature_solver *)system->solver;
}

/* [N, U]'W [N, U], whose trailing block is overwritten by a Cholesky factor. */
static rk_matrix get_moments(const rk_weighted_system *system) {
  const int size = system->solver->null.rank + get_feature_solver(system)->u->rank;
  return rk_wrap_matrix(system->factorization, size, size);
}

static rk_matrix get_cholesky_factor(const rk_weighted_system *system) {
  const int p = system->solver->null.rank, rank = get_feature_solver(system)->u->rank;
  return rk_get_block(get_moments(system), p, p, rank, rank);
}

static void *new_factorization(const rk_weighted_solver *solver) {
  const size_t size = solver->null.rank + solver->size - 2 * (size_t)solver->null.n;
  return rk_allocate_doubles(size * size);
}

static rk_matrix get_coordinates(const rk_features *u, const double *function) {
  return rk_wrap_matrix((double *)function + 2 * (size_t)u->n, u->rank, 1);
}

static rk_status factor_system(const rk_weighted_system *system) {
  const feature_solver *features = get_feature_solver(system);
  const rk_matrix l = get_cholesky_factor(system);
  if (l.rows == 0) return RK_OK;
  rk_clear_matrix(get_moments(system));
  for (int j = 0; j < l.cols; j++) rk_get_column(l, j)[j] = system->lambda / features->d[j];
  rk_features_add_moments(features->u, (rk_moments){.null = system->solver->null.basis,
                                                    .weights = system->weights,
                                                    .cross = get_moments(system)});
  return rk_dense_cholesky(l, features->u->kernel.threads);
}

/* Complete solve_system(), given U'b in the function's coordinates. */
static void complete_solution(const rk_weighted_system *system, const double *b, double *function) {
  const rk_features *u = get_feature_solver(system)->u;
  const int n = u->n;
  rk_dense_solve(get_cholesky_factor(system), get_coordinates(u, function).data);
  rk_features_apply(u, get_coordinates(u, function), rk_wrap_matrix(function, n, 1));
  const double inverse_lambda = 1 / system->lambda;
  for (int i = 0; i < n; i++)
    function[n + i] = (b[i] - system->weights[i] * function[i]) * inverse_lambda;
}

static void solve_system(const rk_weighted_system *system, const double *b, double *function) {
  const rk_features *u = get_feature_solver(system)->u;
  rk_features_apply_transpose(u, rk_wrap_matrix((double *)b, u->n, 1),
                              get_coordinates(u, function));
  complete_solution(system, b, function);
}

/* Takes U'b from the moments: with very large weights, its rounding error must match theirs. */
static void solve_null_column(const rk_weighted_system *system, int column, const double *b,
                              double *function) {
  const rk_matrix c = get_coordinates(get_feature_solver(system)->u, function);
  const double *null_products =
      rk_get_column(get_moments(system), column) + system->solver->null.rank;
  for (int j = 0; j < c.rows; j++) c.data[j] = -null_products[j];
  complete_solution(system, b, function);
}

static double compute_log_determinant(const rk_weighted_system *system) {
  const rk_matrix l = get_cholesky_factor(system);
  double sum = 0;
  for (int j = 0; j < l.cols; j++)
    sum += 2 * log(rk_get_column(l, j)[j]) + log(get_feature_solver(system)->d[j] / system->lambda);
  return sum;
}

static void compute_leverage(const rk_weighted_system *system, double *out) {
  rk_features_compute_row_norms(get_feature_solver(system)->u, get_cholesky_factor(system), out);
  for (int i = 0; i < system->solver->null.n; i++) out[i] *= system->weights[i];
}

static double compute_inner_product(const rk_weighted_solver *solver, const double *a,
                                    const double *b) {
  const feature_solver *features = (const feature_solver *)solver;
  const size_t first = 2 * (size_t)solver->null.n;
  double sum = 0;
  for (int j = 0; j < features->u->rank; j++) sum += a[first + j] / features->d[j] * b[first + j];
  return sum;
}

/* The coordinates c are more accurate than alpha, so correct alpha to satisfy U'alpha = c / d. */
static void restore_consistency(const rk_weighted_solver *solver, double *function) {
  const feature_solver *features = (const feature_solver *)solver;
  const int n = solver->null.n;
  double *alpha = function + n;
  const void *mark = rk_mark_memory();
  rk_null_space_residualise(&solver->null, alpha, rk_allocate_zeros(solver->null.rank));
  for (int j = 0; j < features->u->rank; j++) {
    const double *u = rk_get_column(features->u->stored, j);
    rk_axpy(n, alpha[n + j] / features->d[j] - rk_inner_product(n, u, alpha), u, alpha);
  }
  rk_release_memory(mark);
}

static rk_status write_feature_solution(const rk_weighted_solver *solver, const double *function,
                                        rk_solution *out) {
  const rk_features *u = ((const feature_solver *)solver)->u;
  rk_features_apply(u, get_coordinates(u, function), rk_wrap_matrix(out->fitted, u->n, 1));
  rk_write_feature_solution(u, &solver->null, get_coordinates(u, function), function, out);
  return RK_OK;
}

/* With an exact numerical rank, interpolating the values (lambda = 0) recovers the function.
 * Otherwise the interpolant is accurate only at the data, so alpha is used as the expansion. */
static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  rk_direct *direct = ((const feature_solver *)solver)->direct;
  const int n = solver->null.n;
  if (!direct) return write_feature_solution(solver, function, out);
  if (direct->spectrum.has_exact_rank) {
    direct->ridge.methods->load(&direct->ridge, function);
    return direct->ridge.methods->solve(&direct->ridge, 0, out);
  }
  const rk_matrix f = direct->spectrum.source.factor;
  double *theta = rk_allocate_zeros(f.cols);
  memset(out->fitted, 0, n * sizeof(double));
  memcpy(out->expansion, function + n, n * sizeof(double));
  rk_add_product(1, f, RK_TRANSPOSE, out->expansion, theta);
  rk_add_product(1, f, RK_NO_TRANSPOSE, theta, out->fitted);
  rk_add_null_space_fit(&solver->null, function, out);
  return RK_OK;
}

rk_weighted_solver *rk_new_feature_solver(const rk_features *features, rk_null_space null) {
  static const rk_weighted_solver_methods methods = {
      new_factorization, factor_system,         solve_system, compute_log_determinant,
      compute_leverage,  compute_inner_product, NULL,         write_feature_solution,
      solve_null_column};
  double *ones = rk_allocate_doubles(features->rank);
  for (int j = 0; j < features->rank; j++) ones[j] = 1;
  feature_solver *solver = rk_allocate(1, sizeof(feature_solver));
  *solver = (feature_solver){
      .solver = {.methods = &methods, .null = null, .size = 2 * (size_t)null.n + features->rank},
      .u = features,
      .d = ones};
  return &solver->solver;
}

/* The columns of `u` are orthonormal, and orthogonal to the null space. */
static feature_solver *new_eigenvector_solver(rk_null_space null, rk_matrix u, int threads) {
  static const rk_weighted_solver_methods methods = {
      new_factorization,       factor_system,    solve_system,
      compute_log_determinant, compute_leverage, compute_inner_product,
      restore_consistency,     write_solution,   solve_null_column};
  rk_features *stored = rk_allocate(1, sizeof(rk_features));
  *stored = rk_new_stored_features(u, threads);
  rk_weighted_solver *solver = rk_new_feature_solver(stored, null);
  solver->methods = &methods;
  return (feature_solver *)solver;
}

rk_weighted_solver *rk_new_null_space_solver(rk_null_space null) {
  return &new_eigenvector_solver(null, rk_new_matrix(null.n, 0), 1)->solver;
}

rk_status rk_new_low_rank_solver(rk_ridge *ridge, int max_rank, rk_weighted_solver **out) {
  rk_direct *direct = (rk_direct *)ridge;
  const rk_status status = rk_direct_prepare_low_rank(direct, max_rank);
  if (status != RK_OK) return status;
  const rk_eigendecomposition *spectrum = &direct->spectrum;
  int rank = spectrum->numerical_rank;
  while (!spectrum->has_exact_rank && rank < spectrum->vectors.cols &&
         isnormal(spectrum->values[rank]))
    rank++;
  feature_solver *features = new_eigenvector_solver(
      ridge->null, rk_get_block(spectrum->vectors, 0, 0, ridge->null.n, rank),
      direct->design.kernel.threads);
  features->direct = direct;
  features->d = spectrum->values;
  features->solver.spectrum_bounds =
      (rk_spectrum_bounds){ridge->lambda_min, ridge->min_eigenvalue, rank > 0 ? ridge->trace : 0};
  *out = &features->solver;
  return RK_OK;
}
