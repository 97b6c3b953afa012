/* Entries to the additive back end. `x` comes from new_sparse_matrix() in R, and a bordered matrix
 * is a list of the `border` and the `band` of rk_bordered. */
#include "bridge/bridge.h"
#include "kernel/product.h"

#include <math.h>
#include <string.h>

static SEXP new_zero_matrix(int rows, int cols) {
  SEXP matrix = new_matrix(rows, cols);
  memset(get_doubles(matrix), 0, (size_t)rows * cols * sizeof(double));
  return matrix;
}

static const double *as_optional_doubles(SEXP values, int length) {
  return Rf_isNull(values) ? NULL : as_doubles(values, length);
}

/* The `column` of the matrix `values`, both fields of `holder`. */
static const double *as_selected_column(SEXP holder, int rows) {
  const rk_matrix values = as_matrix(get_element(holder, "values"));
  const int column = as_count(get_element(holder, "column"));
  require(values.rows == rows && column >= 1 && column <= values.cols, "column");
  return rk_get_column(values, column - 1);
}

static rk_summand as_summand(SEXP list, int rows) {
  SEXP margins = get_element(list, "margins"), codes = get_element(list, "codes");
  rk_summand summand = {.offset = as_count(get_element(list, "offset")),
                        .level_count = as_count(get_element(list, "level_count")),
                        .multipliers = as_optional_doubles(get_element(list, "multipliers"), rows),
                        .margin_count = Rf_length(margins)};
  double level_size = 1;
  if (Rf_isNull(margins)) {
    summand.dense = as_matrix(get_element(list, "dense"));
    level_size = summand.dense.rows == rows ? summand.dense.cols : 0;
  } else {
    require(TYPEOF(margins) == VECSXP && summand.margin_count >= 1 &&
                summand.margin_count <= RK_MAX_MARGINS,
            "margins");
  }
  for (int m = 0; m < summand.margin_count; m++) {
    SEXP margin = VECTOR_ELT(margins, m), knots = get_element(margin, "knots");
    const int count = Rf_length(knots);
    require(count >= 2, "knots");
    summand.margins[m] = rk_new_spline_basis(
        count, as_doubles(knots, count),
        as_doubles(get_element(margin, "pieces"), 16 * ((R_xlen_t)count + 1)), rows);
    summand.x[m] = as_selected_column(margin, rows);
    level_size *= count + 2;
  }
  require(level_size >= 1 && level_size < INT32_MAX && summand.level_count >= 1, "basis");
  summand.level_size = (int)level_size;
  if (Rf_isNull(codes)) return summand;
  require(TYPEOF(codes) == INTSXP && Rf_length(codes) == rows, "codes");
  summand.codes = get_integers(codes);
  bool valid = true;
  for (int i = 0; i < rows; i++)
    valid &= summand.codes[i] >= 0 && summand.codes[i] <= summand.level_count;
  require(valid, "codes");
  return summand;
}

static double get_summand_end(const rk_summand *summand) {
  return summand->offset + (double)summand->level_count * summand->level_size;
}

rk_model_matrix as_model_matrix(SEXP x) {
  SEXP list = get_element(x, "summands");
  require(TYPEOF(list) == VECSXP, "summands");
  rk_summand *summands = rk_allocate(Rf_length(list), sizeof(rk_summand));
  const rk_model_matrix matrix = {as_count(get_element(x, "rows")),
                                  as_count(get_element(x, "cols")),
                                  as_count(get_element(x, "threads")), Rf_length(list), summands};
  for (int s = 0; s < matrix.summand_count; s++) {
    summands[s] = as_summand(VECTOR_ELT(list, s), matrix.rows);
    require(get_summand_end(summands + s) <= matrix.cols, "basis");
  }
  return matrix;
}

void check_bordered_shape(const rk_model_matrix *x, rk_bordered a) {
  bool valid = a.border.cols == x->cols;
  for (const rk_summand *s = x->summands; s < x->summands + x->summand_count; s++) {
    valid &= s == x->summands || s[-1].offset <= s->offset;
    valid &= get_summand_end(s) <= a.border.rows ||
             (s->offset == a.border.rows && (s->codes || s->margin_count > 0));
  }
  require(valid, "basis");
}

static rk_bordered as_bordered(SEXP list) {
  const rk_bordered a = {as_matrix(get_element(list, "border")),
                         as_matrix(get_element(list, "band"))};
  require(a.border.cols - a.band.cols == a.border.rows && a.band.rows % 2 == 1, "information");
  return a;
}

/* A bordered matrix of zeros, in a list that has one more element called `field`. */
static SEXP new_bordered(int dense_size, int size, int band_rows, const char *field) {
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"border", "band", field, ""}));
  SET_VECTOR_ELT(out, 0, new_zero_matrix(dense_size, size));
  SET_VECTOR_ELT(out, 1, new_zero_matrix(band_rows, size - dense_size));
  UNPROTECT(1);
  return out;
}

SEXP ffi_apply_model_matrix(SEXP x, SEXP coefficients) {
  const rk_model_matrix matrix = as_model_matrix(x);
  const rk_matrix b = as_matrix(coefficients);
  require(b.rows == matrix.cols, "coefficients");
  SEXP out = PROTECT(new_zero_matrix(matrix.rows, b.cols));
  rk_model_matrix_apply(&matrix, b, as_matrix(out));
  UNPROTECT(1);
  return out;
}

/* X' diag(weights) X as a bordered matrix, which is empty if `weights` is NULL, and X' vectors as
 * its `products`. */
SEXP ffi_compute_model_moments(SEXP x, SEXP weights, SEXP vectors) {
  const rk_model_matrix matrix = as_model_matrix(x);
  rk_model_moments moments = {.weights = as_optional_doubles(weights, matrix.rows),
                              .vectors = as_matrix(vectors)};
  const int size = moments.weights ? matrix.cols : 0;
  const int dense_size = moments.weights ? as_count(get_element(x, "dense_size")) : 0;
  require(moments.vectors.rows == matrix.rows && dense_size <= size, "moments");
  SEXP out = PROTECT(
      new_bordered(dense_size, size, 2 * as_count(get_element(x, "bandwidth")) + 1, "products"));
  moments.cross = as_bordered(out);
  moments.products =
      as_matrix(SET_VECTOR_ELT(out, 2, new_zero_matrix(matrix.cols, moments.vectors.cols)));
  if (moments.weights) check_bordered_shape(&matrix, moments.cross);
  rk_model_matrix_add_moments(&matrix, moments);
  UNPROTECT(1);
  return out;
}

SEXP ffi_compute_row_variances(SEXP x, SEXP covariance) {
  const rk_model_matrix matrix = as_model_matrix(x);
  check_bordered_shape(&matrix, as_bordered(covariance));
  SEXP out = PROTECT(Rf_allocVector(REALSXP, matrix.rows));
  memset(get_doubles(out), 0, matrix.rows * sizeof(double));
  rk_model_matrix_add_variances(&matrix, as_bordered(covariance), get_doubles(out));
  UNPROTECT(1);
  return out;
}

/* The factor of `information` plus `penalty`, with its `log_determinant`; NULL if there is none. */
SEXP ffi_factorize_bordered(SEXP information, SEXP penalty, SEXP threads) {
  const rk_bordered a = as_bordered(information);
  require(as_matrix(penalty).cols == a.border.cols, "penalty");
  SEXP out = PROTECT(new_bordered(a.border.rows, a.border.cols, a.band.rows, "log_determinant"));
  const rk_bordered factor = as_bordered(out);
  rk_copy_matrix(a.border, factor.border);
  rk_copy_matrix(a.band, factor.band);
  rk_bordered_add_penalty(factor, as_matrix(penalty));
  const bool is_definite = rk_bordered_factor(factor, as_count(threads)) == RK_OK;
  if (is_definite) *add_vector(out, 2, 1) = rk_bordered_compute_log_determinant(factor);
  UNPROTECT(1);
  return is_definite ? out : R_NilValue;
}

SEXP ffi_solve_bordered(SEXP factor, SEXP vectors, SEXP threads) {
  const rk_bordered a = as_bordered(factor);
  const rk_matrix b = as_matrix(vectors);
  require(b.rows == a.border.cols, "vectors");
  SEXP out = PROTECT(new_matrix(b.rows, b.cols));
  const rk_matrix x = as_matrix(out);
  rk_copy_matrix(b, x);
  const int thread_count =
      rk_choose_thread_count(as_count(threads), 8.0 * a.border.rows * b.rows * (b.cols - 1));
  const int batch_size = 16 * thread_count;
  for (int batch = 0; batch < x.cols; batch += batch_size) {
    const int end = rk_min(batch + batch_size, x.cols);
    RK_PARALLEL_FOR(thread_count)
    for (int j = batch; j < end; j++) rk_bordered_solve(a, rk_get_column(x, j));
    rk_poll_interrupt();
  }
  UNPROTECT(1);
  return out;
}

/* The selected inverse, with the diagonal of its product with `information` as `df`. */
SEXP ffi_invert_bordered(SEXP factor, SEXP information, SEXP threads) {
  const rk_bordered a = as_bordered(factor), b = as_bordered(information);
  require(a.border.rows == b.border.rows && a.band.rows == b.band.rows &&
              a.band.cols == b.band.cols,
          "information");
  SEXP out = PROTECT(new_bordered(a.border.rows, a.border.cols, a.band.rows, "df"));
  rk_bordered_invert(a, as_count(threads), as_bordered(out));
  rk_bordered_multiply_diagonal(as_bordered(out), b, add_vector(out, 2, a.border.cols));
  UNPROTECT(1);
  return out;
}

/* A B, on the block product. */
SEXP ffi_multiply_matrices(SEXP a, SEXP b, SEXP threads) {
  const rk_matrix left = as_matrix(a), right = as_matrix(b);
  require(left.cols == right.rows, "product");
  SEXP out = PROTECT(new_zero_matrix(left.rows, right.cols));
  if (left.cols > 0 && right.cols > 0)
    rk_add_tall_product(1, left, right, as_count(threads), as_matrix(out));
  UNPROTECT(1);
  return out;
}
