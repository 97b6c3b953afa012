/* Operations on data columns that in R would need copies or lose precision. */
#include "bridge/bridge.h"
#include "bridge/outliers.h"

#include <math.h>

/* Deviations are taken from the midrange and in units of the range, so no square overflows. */
static void compute_mean_and_sd(int n, const double *x, interval range, double *mean, double *sd) {
  const double low = range.lower, high = range.upper;
  const double midrange = low / 2 + high / 2, half_range = high / 2 - low / 2;
  *mean = midrange;
  *sd = 0;
  if (!isnormal(half_range)) return;
  const double scale = 1 / half_range;
  double sum = 0, squares = 0;
  RK_VECTOR_SUM(sum)
  for (int i = 0; i < n; i++) sum += (x[i] - midrange) * scale;
  const double shift = sum / n;
  RK_VECTOR_SUM(squares)
  for (int i = 0; i < n; i++) {
    const double deviation = (x[i] - midrange) * scale - shift;
    squares += deviation * deviation;
  }
  *mean += shift * half_range;
  *sd = half_range * sqrt(squares / (n - 1));
}

/* Each column's `mean` and `sd` over all its rows, and the `lower` and `upper` inlier bounds. */
SEXP ffi_summarise_columns(SEXP x) {
  const rk_matrix columns = as_matrix(x);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"mean", "sd", "lower", "upper", ""}));
  double *mean = add_vector(out, 0, columns.cols), *sd = add_vector(out, 1, columns.cols);
  double *lower = add_vector(out, 2, columns.cols), *upper = add_vector(out, 3, columns.cols);
  for (int j = 0; j < columns.cols; j++) {
    interval range = {INFINITY, -INFINITY}, bounds = {-INFINITY, INFINITY};
    if (columns.rows > 0)
      bounds = find_inlier_bounds(columns.rows, rk_get_column(columns, j), &range);
    compute_mean_and_sd(columns.rows, rk_get_column(columns, j), range, mean + j, sd + j);
    lower[j] = bounds.lower;
    upper[j] = bounds.upper;
  }
  UNPROTECT(1);
  return out;
}

/* For each element of a list, whether it is a numeric vector with an NA, NaN or infinite value. */
SEXP ffi_has_non_finite(SEXP list) {
  require(TYPEOF(list) == VECSXP, "list");
  SEXP out = PROTECT(Rf_allocVector(LGLSXP, Rf_xlength(list)));
  for (R_xlen_t k = 0; k < Rf_xlength(list); k++) {
    SEXP values = VECTOR_ELT(list, k);
    const R_xlen_t n = TYPEOF(values) == REALSXP ? Rf_xlength(values) : 0;
    const double *x = n > 0 ? REAL_RO(values) : NULL;
    double zero = 0;
    RK_VECTOR_SUM(zero)
    for (R_xlen_t i = 0; i < n; i++) zero += 0 * x[i];
    LOGICAL(out)[k] = isnan(zero) != 0;
  }
  UNPROTECT(1);
  return out;
}

/* How far each value is through its column's period, or 0 if that is infinite. fmod() is exact
 * however large the value, which R's %% is not. */
SEXP ffi_compute_phases(SEXP x, SEXP periods) {
  const rk_matrix columns = as_matrix(x);
  const double *period = as_doubles(periods, columns.cols);
  SEXP out = PROTECT(new_matrix(columns.rows, columns.cols));
  for (int j = 0; j < columns.cols; j++) {
    double *phase = rk_get_column(as_matrix(out), j);
    for (int i = 0; i < columns.rows; i++)
      phase[i] = fmod(rk_get_column(columns, j)[i], period[j]) / period[j];
  }
  UNPROTECT(1);
  return out;
}

/* A vector, or a list of them at any depth, in storage of its own. Matrices are left shared. */
SEXP ffi_copy_columns(SEXP x) { // NOLINT(misc-no-recursion)
  if (TYPEOF(x) != VECSXP) return Rf_isVectorAtomic(x) && !Rf_isArray(x) ? Rf_duplicate(x) : x;
  R_CheckStack();
  SEXP out = PROTECT(Rf_shallow_duplicate(x));
  for (R_xlen_t k = 0; k < Rf_xlength(x); k++)
    SET_VECTOR_ELT(out, k, ffi_copy_columns(VECTOR_ELT(x, k)));
  UNPROTECT(1);
  return out;
}
