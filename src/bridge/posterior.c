/* Entries to the covariances behind standard errors; see R/posterior.R. */
#include "bridge/bridge.h"
#include "dense/dense.h"
#include "kernel/product.h"
#include "simd/variance.h"

/* The lower Cholesky factor of D (K - A B' - B A') D + lambda I, where `roots` is the diagonal of D
 * and `shifts` is a list of A and B. NULL if that is not positive definite. */
SEXP ffi_factorize_shifted(SEXP sample, SEXP roots, SEXP shifts, SEXP lambda) {
  const rk_sample data = as_sample(sample);
  const int n = data.x.n;
  const double *d = as_doubles(roots, n);
  const rk_matrix a = as_matrix(get_element(shifts, "a")), b = as_matrix(get_element(shifts, "b"));
  require(a.rows == n && b.rows == n && a.cols == b.cols, "null space");
  SEXP out = PROTECT(new_matrix(n, n));
  const rk_matrix l = as_matrix(out);
  rk_kernel_fill_lower(&data.kernel, data.x, l);
  for (int j = 0; j < n; j++) {
    double *column = rk_get_column(l, j);
    for (int k = 0; k < a.cols; k++) {
      rk_axpy(n - j, -rk_get_column(b, k)[j], rk_get_column(a, k) + j, column + j);
      rk_axpy(n - j, -rk_get_column(a, k)[j], rk_get_column(b, k) + j, column + j);
    }
    for (int i = 0; i < n; i++) column[i] = i < j ? 0 : column[i] * d[i] * d[j];
    column[j] += as_number(lambda);
  }
  const rk_status status = rk_dense_cholesky(l, data.kernel.threads);
  for (int j = 1; j < n; j++) rk_clear_matrix(rk_get_block(l, 0, j, j, 1));
  UNPROTECT(1);
  return status == RK_OK ? out : R_NilValue;
}

/* L^-1 X, for a lower triangular L. */
SEXP ffi_solve_lower(SEXP lower, SEXP x, SEXP threads) {
  const rk_matrix l = as_matrix(lower), source = as_matrix(x);
  require(l.rows == l.cols && l.rows == source.rows, "matrix");
  SEXP out = PROTECT(new_matrix(source.rows, source.cols));
  rk_copy_matrix(source, as_matrix(out));
  rk_dense_solve_lower(l, as_count(threads), as_matrix(out));
  UNPROTECT(1);
  return out;
}

/* A'B, which must be symmetric. Panels of its lower triangle are computed, and then mirrored. */
SEXP ffi_compute_symmetric_crossprod(SEXP left, SEXP right, SEXP threads) {
  enum { PANEL_COLS = 96 };
  const rk_matrix a = as_matrix(left), b = as_matrix(right);
  require(a.rows == b.rows && a.cols == b.cols, "product");
  const int n = a.cols;
  SEXP out = PROTECT(new_matrix(n, n));
  const rk_matrix c = as_matrix(out);
  rk_clear_matrix(c);
  for (int first = 0; first < n && a.rows > 0; first += PANEL_COLS) {
    const int width = rk_min(PANEL_COLS, n - first);
    rk_add_cross_product(rk_get_block(a, 0, first, a.rows, n - first), NULL,
                         rk_get_block(b, 0, first, b.rows, width), as_count(threads),
                         rk_get_block(c, first, first, n - first, width));
    for (int i = first + 1; i < n; i++)
      for (int j = first; j < rk_min(i, first + width); j++)
        rk_get_column(c, i)[j] = rk_get_column(c, j)[i];
    rk_poll_interrupt();
  }
  UNPROTECT(1);
  return out;
}

/* L X, where L L' is `covariance` with its diagonal multiplied by 1 + `jitter`. NULL if that is not
 * positive definite. */
SEXP ffi_apply_cholesky(SEXP covariance, SEXP jitter, SEXP x, SEXP threads) {
  const rk_matrix source = as_matrix(covariance), b = as_matrix(x);
  const int n = source.rows;
  require(source.cols == n && b.rows == n && n > 0, "matrix");
  const rk_matrix l = rk_dense_new_matrix(n, n);
  rk_copy_matrix(source, l);
  for (int j = 0; j < n; j++) rk_get_column(l, j)[j] *= 1 + as_number(jitter);
  if (rk_dense_cholesky(l, as_count(threads)) != RK_OK) return R_NilValue;
  for (int j = 1; j < n; j++) rk_clear_matrix(rk_get_block(l, 0, j, j, 1));
  SEXP out = PROTECT(new_matrix(n, b.cols));
  rk_clear_matrix(as_matrix(out));
  if (b.cols > 0) rk_add_tall_product(1, l, b, as_count(threads), as_matrix(out));
  UNPROTECT(1);
  return out;
}

static rk_strided_vector as_strided_vector(SEXP values, int length) {
  const bool is_scalar = Rf_length(values) == 1;
  return (rk_strided_vector){as_doubles(values, is_scalar ? 1 : length), !is_scalar};
}

static rk_observations as_observations(SEXP observed) {
  const int n = Rf_length(get_element(observed, "x"));
  require(n > 0, "spline");
  return (rk_observations){n, as_doubles(get_element(observed, "x"), n),
                           as_strided_vector(get_element(observed, "weight"), n),
                           as_number(get_element(observed, "per_unit")),
                           as_number(get_element(observed, "q"))};
}

static rk_functionals as_functionals(SEXP functionals) {
  const int m = Rf_length(get_element(functionals, "x"));
  return (rk_functionals){m, as_doubles(get_element(functionals, "x"), m),
                          as_indices(get_element(functionals, "order"), m, m),
                          as_strided_vector(get_element(functionals, "level"), m),
                          as_strided_vector(get_element(functionals, "lean"), m)};
}

/* The `states` and `transitions` of rk_spline_compute_chain(). */
SEXP ffi_compute_spline_chain(SEXP observed, SEXP functionals) {
  const rk_observations data = as_observations(observed);
  const rk_functionals at = as_functionals(functionals);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"states", "transitions", ""}));
  double *states = get_doubles(SET_VECTOR_ELT(out, 0, new_matrix(at.n, 3)));
  double *transitions = get_doubles(SET_VECTOR_ELT(out, 1, new_matrix(at.n, 4)));
  rk_spline_compute_chain(data, at, rk_allocate(at.n, sizeof(rk_filter_checkpoint)),
                          (rk_spline_chain){at.n, states, transitions});
  UNPROTECT(1);
  return out;
}

/* A column from rk_spline_draw_chain() for each column of `normals`. */
SEXP ffi_draw_spline_chain(SEXP list, SEXP normals) {
  const rk_matrix z = as_matrix(normals);
  const R_xlen_t m = z.rows / 2;
  const rk_spline_chain chain = {z.rows / 2, as_doubles(get_element(list, "states"), 3 * m),
                                 as_doubles(get_element(list, "transitions"), 4 * m)};
  const double *weights = as_doubles(get_element(list, "weights"), 2 * m);
  SEXP out = PROTECT(new_matrix(chain.n, z.cols));
  const rk_matrix draws = as_matrix(out);
  for (int j = 0; j < z.cols; j++) {
    rk_spline_draw_chain(chain, weights, rk_get_column(z, j), rk_get_column(draws, j));
    rk_poll_interrupt();
  }
  UNPROTECT(1);
  return out;
}

/* The `variances` of rk_spline_compute_variances(); and if `linked`, its `adjacent` and `total`. */
SEXP ffi_compute_spline_variances(SEXP observed, SEXP functionals, SEXP linked) {
  const rk_observations data = as_observations(observed);
  const rk_functionals at = as_functionals(functionals);
  const int m = at.n;
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"variances", "adjacent", "total", ""}));
  double *variances = add_vector(out, 0, m);
  double *adjacent = Rf_asLogical(linked) ? add_vector(out, 1, m) : NULL;
  const double total = rk_spline_compute_variances(
      data, at, rk_allocate(m, sizeof(rk_filter_checkpoint)), variances, adjacent);
  if (adjacent) *add_vector(out, 2, 1) = total;
  UNPROTECT(1);
  return out;
}

/* The matrix of rk_iterative_solve_columns(), or a failure. */
SEXP ffi_solve_iteratively(SEXP problem, SEXP weights, SEXP lambda, SEXP y) {
  const rk_matrix columns = as_matrix(y);
  rk_null_space null;
  rk_status status = as_null_space(problem, &null);
  require(columns.rows == null.n, "problem");
  rk_ridge *ridge = as_iterative_ridge(problem, null);
  SEXP out = PROTECT(new_matrix(columns.rows, columns.cols));
  if (status == RK_OK)
    status = rk_iterative_solve_columns(ridge, as_doubles(weights, columns.rows), as_number(lambda),
                                        columns, as_matrix(out));
  UNPROTECT(1);
  return status == RK_OK ? out : new_failure(status, ridge, NAN);
}
