/* The null space's columns: the intercept, a polynomial space's monomials, and the user's terms. */
#include "bridge/bridge.h"

#include <string.h>

/* Multiply `out` by a variable of list_polynomial_variables() in R. */
static void multiply_by_variable(SEXP space, int index, rk_matrix values, double *out) {
  SEXP columns = get_element(space, "column");
  const int count = Rf_length(columns);
  const double *x = rk_get_column(values, as_indices(columns, count, values.cols)[index] - 1);
  const double level = as_doubles(get_element(space, "level"), count)[index];
  const double center = as_doubles(get_element(space, "center"), count)[index];
  const double factor = as_doubles(get_element(space, "factor"), count)[index];
  if (level > 0) {
    for (int i = 0; i < values.rows; i++) out[i] *= ISNAN(x[i]) ? x[i] : x[i] == level;
  } else {
    RK_SIMD_LOOP
    for (int i = 0; i < values.rows; i++) out[i] *= (x[i] - center) * factor;
  }
}

/* A column for each row of the `exponents` of `space`, then the `columns` of `user`. */
SEXP ffi_build_null_matrix(SEXP values, SEXP space, SEXP user, SEXP columns) {
  const rk_matrix x = as_matrix(values), exponents = as_matrix(get_element(space, "exponents"));
  const rk_matrix terms = Rf_isNull(user) ? rk_wrap_matrix(NULL, x.rows, 0) : as_matrix(user);
  const int term_count = Rf_length(columns);
  const int *indices = term_count > 0 ? as_indices(columns, term_count, terms.cols) : NULL;
  require(terms.rows == x.rows && exponents.cols == Rf_length(get_element(space, "column")),
          "null space");
  SEXP out = PROTECT(new_matrix(x.rows, exponents.rows + term_count));
  const rk_matrix matrix = as_matrix(out);
  for (int k = 0; k < exponents.rows && x.rows > 0; k++) {
    double *column = rk_get_column(matrix, k);
    for (int i = 0; i < x.rows; i++) column[i] = 1;
    for (int j = 0; j < exponents.cols; j++) {
      require(rk_get_column(exponents, j)[k] < INT16_MAX, "null space");
      for (int power = 0; power < rk_get_column(exponents, j)[k]; power++)
        multiply_by_variable(space, j, x, column);
    }
  }
  for (int k = 0; k < term_count && x.rows > 0; k++)
    memcpy(rk_get_column(matrix, exponents.rows + k), rk_get_column(terms, indices[k] - 1),
           x.rows * sizeof(double));
  UNPROTECT(1);
  return out;
}
