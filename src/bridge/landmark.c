/* Entries to landmarks and their features. */
#include "bridge/bridge.h"
#include "dense/dense.h"
#include "kernel/rpcholesky.h"

/* Pivots are drawn in proportion to this power of the residual diagonal. A small power follows the
 * density of the data, which predicts best, and still favours poorly approximated rows. */
static const double CENTRE_POWER = 0.25;

rk_features as_features(SEXP problem) {
  const rk_sample sample = as_sample(problem);
  SEXP landmarks = get_element(problem, "landmarks");
  const rk_matrix centres = as_matrix(get_element(landmarks, "x"));
  const rk_matrix transform = as_matrix(get_element(landmarks, "transform"));
  require(centres.cols == sample.x.width && transform.rows == centres.rows, "landmarks");
  rk_sample centre_sample = {sample.kernel, rk_pack_points(centres, 1)};
  rk_prescale_points(&centre_sample, sample.x);
  return (rk_features){.n = sample.x.n,
                       .rank = transform.cols,
                       .kernel = centre_sample.kernel,
                       .x = sample.x,
                       .centres = centre_sample.x,
                       .transform = transform,
                       .progress = as_progress(problem)};
}

static rk_matrix add_zeros(SEXP list, int index, int rows, int cols) {
  const rk_matrix zeros = as_matrix(SET_VECTOR_ELT(list, index, new_matrix(rows, cols)));
  rk_clear_matrix(zeros);
  return zeros;
}

/* For X = [null basis, features]: `cross`, X' diag(weights) X, and `products`, X' vectors. Either
 * is left out if its argument is NULL. */
SEXP ffi_compute_landmark_moments(SEXP problem, SEXP weights, SEXP vectors) {
  const rk_features features = as_features(problem);
  rk_moments moments = {.null = as_matrix(get_element(problem, "null_basis"))};
  const int size = moments.null.cols + features.rank;
  require(moments.null.rows == features.n, "null space");
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"cross", "products", ""}));
  if (!Rf_isNull(weights)) {
    moments.weights = as_doubles(weights, features.n);
    moments.cross = add_zeros(out, 0, size, size);
  }
  if (!Rf_isNull(vectors)) {
    moments.vectors = as_matrix(vectors);
    require(moments.vectors.rows == features.n, "vectors");
    moments.products = add_zeros(out, 1, size, moments.vectors.cols);
  }
  rk_features_add_moments(&features, moments);
  rk_mirror_lower(moments.cross, features.kernel.threads);
  UNPROTECT(1);
  return out;
}

/* Up to `count` rows of a sample, which has `weights` and a `basis` too; see rk_rpcholesky_start().
 * NULL if the kernel's values overflow. */
SEXP ffi_draw_pivots(SEXP sample, SEXP count) {
  rk_rpcholesky pivoting = {
      .sample = as_sample(sample), .max_rank = as_count(count), .power = CENTRE_POWER};
  const int n = pivoting.sample.x.n;
  const rk_matrix basis = as_matrix(get_element(sample, "basis"));
  require(basis.rows == n, "null space");
  pivoting.weights = as_doubles(get_element(sample, "weights"), n);
  pivoting.order = as_indices(get_element(sample, "shuffle"), n, n);
  if (rk_rpcholesky_start(&pivoting, basis) != RK_OK) return R_NilValue;
  rk_rpcholesky_extend(&pivoting, pivoting.max_rank);
  SEXP out = Rf_allocVector(INTSXP, pivoting.factor.cols);
  for (int j = 0; j < pivoting.factor.cols; j++) INTEGER(out)[j] = pivoting.pivots[j] + 1;
  return out;
}

/* The `factor` L and `pivots` of a semidefinite matrix: gram = L L' to within `tolerance`, and
 * L[pivots, ] is lower triangular. */
SEXP ffi_factorize_semidefinite(SEXP gram, SEXP tolerance, SEXP threads) {
  const rk_matrix source = as_matrix(gram);
  const int n = source.rows;
  require(source.cols == n, "matrix");
  const rk_matrix a = rk_dense_new_matrix(n, n);
  int *order = rk_allocate(n, sizeof(int));
  rk_copy_matrix(source, a);
  const int rank = rk_dense_pivoted_cholesky(a, as_number(tolerance), as_count(threads), order);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"factor", "pivots", ""}));
  const rk_matrix factor = add_zeros(out, 0, n, rank);
  int *pivots = get_integers(SET_VECTOR_ELT(out, 1, Rf_allocVector(INTSXP, rank)));
  for (int j = 0; j < rank; j++) {
    pivots[j] = order[j] + 1;
    for (int i = j; i < n; i++) rk_get_column(factor, j)[order[i]] = rk_get_column(a, j)[i];
  }
  UNPROTECT(1);
  return out;
}

SEXP ffi_invert_upper(SEXP upper, SEXP threads) {
  const rk_matrix u = as_matrix(upper);
  require(u.rows == u.cols, "matrix");
  SEXP out = PROTECT(new_matrix(u.rows, u.rows));
  rk_dense_invert_upper(u, as_count(threads), as_matrix(out));
  UNPROTECT(1);
  return out;
}
