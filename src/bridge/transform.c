/* The entry to a kernel's transformations of its columns; see new_transform() in R. */
#include "bridge/bridge.h"

#include <math.h>

typedef enum { ASINH = 1, SIGMOID } transform_shape;

/* A sigmoid has reached its limit well before this, and the square does not overflow. */
static const double MAX_SIGMOID_ARGUMENT = 1e100;

static double evaluate_shape(transform_shape shape, double t, bool is_derivative) {
  if (shape == ASINH) return is_derivative ? 1 / hypot(1, t) : asinh(t);
  if (fabs(t) > MAX_SIGMOID_ARGUMENT) t = copysign(MAX_SIGMOID_ARGUMENT, t);
  const double inverse_root = 1 / sqrt(1 + t * t);
  return inverse_root * (is_derivative ? inverse_root * inverse_root : t);
}

/* The columns x[, index], of which the leading ones are transformed; or their derivatives. */
SEXP ffi_transform_columns(SEXP x, SEXP index, SEXP transform, SEXP shape, SEXP is_derivative) {
  const rk_matrix source = as_matrix(x);
  const int width = Rf_length(index), count = Rf_length(get_element(transform, "center"));
  const int *columns = as_indices(index, width, source.cols);
  const double *centers = as_doubles(get_element(transform, "center"), count),
               *widths = as_doubles(get_element(transform, "width"), count);
  const int *shapes = as_indices(shape, count, SIGMOID);
  const bool differentiates = as_count(is_derivative);
  SEXP out = PROTECT(new_matrix(source.rows, width));
  for (int j = 0; j < width; j++) {
    const double *input = rk_get_column(source, columns[j] - 1);
    double *output = rk_get_column(as_matrix(out), j);
    if (j >= count) {
      for (int i = 0; i < source.rows; i++) output[i] = differentiates ? 1 : input[i];
      continue;
    }
    const transform_shape function = (transform_shape)shapes[j];
    const double center = centers[j], rate = 1 / widths[j];
    const double factor = differentiates ? rate : 1;
    for (int i = 0; i < source.rows; i++)
      output[i] = factor * evaluate_shape(function, (input[i] - center) * rate, differentiates);
  }
  UNPROTECT(1);
  return out;
}
