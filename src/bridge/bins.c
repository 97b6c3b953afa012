/* A histogram of a column, whose bins merge across chunks of rows. With u = (x - center) / scale,
 * there are 2^bits bins in each doubling of 1 + |u|, so a long tail needs few of them. */
#include "bridge/bridge.h"

#include <math.h>
#include <string.h>

enum { MIN_VALUE, MAX_VALUE, WEIGHT, SUM, FIELD_COUNT };
enum { MAX_BITS = 24, MAX_BINS = 1 << 26 };

typedef struct {
  double center, inverse_scale;
  int shift;
} bin_scale;

/* The bits of a double are a piecewise-linear logarithm of it. */
static int64_t find_bin(bin_scale scale, double x) {
  const double u = (x - scale.center) * scale.inverse_scale, shifted = 1 + fabs(u);
  uint64_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  const int64_t index = (int64_t)((bits - UINT64_C(0x3ff0000000000000)) >> scale.shift);
  return index ^ -(int64_t)(u < 0);
}

/* A column for each bin, with its smallest and largest value and its sums of `weights` and of
 * `vector`, which may be NULL. `bins` has the `column` of `values`, its `center`, `scale` and
 * `range`, and `bits`. */
SEXP ffi_summarise_bins(SEXP values, SEXP bins, SEXP weights, SEXP vector) {
  const rk_matrix matrix = as_matrix(values);
  const int column = as_count(get_element(bins, "column"));
  const int bits = as_count(get_element(bins, "bits"));
  require(column >= 1 && column <= matrix.cols && bits <= MAX_BITS, "bins");
  const bin_scale scale = {as_number(get_element(bins, "center")),
                           1 / as_number(get_element(bins, "scale")), 52 - bits};
  const double *range = as_doubles(get_element(bins, "range"), 2);
  const int64_t first = find_bin(scale, range[0]), last = find_bin(scale, range[1]);
  require(first <= last && last - first < MAX_BINS, "bins");
  const double *x = rk_get_column(matrix, column - 1), *w = as_doubles(weights, matrix.rows);
  const double *v = Rf_isNull(vector) ? w : as_doubles(vector, matrix.rows);
  SEXP out = new_matrix(FIELD_COUNT, (int)(last - first + 1));
  const rk_matrix table = as_matrix(out);
  for (int j = 0; j < table.cols; j++)
    memcpy(rk_get_column(table, j), (const double[]){INFINITY, -INFINITY, 0, 0},
           FIELD_COUNT * sizeof(double));
  for (int i = 0; i < matrix.rows; i++) {
    const int64_t index = find_bin(scale, x[i]);
    double *bin = rk_get_column(table, (int)((index < first  ? first
                                              : index > last ? last
                                                             : index) -
                                             first));
    bin[MIN_VALUE] = x[i] < bin[MIN_VALUE] ? x[i] : bin[MIN_VALUE];
    bin[MAX_VALUE] = x[i] > bin[MAX_VALUE] ? x[i] : bin[MAX_VALUE];
    bin[WEIGHT] += w[i];
    bin[SUM] += v[i];
  }
  return out;
}

/* The smallest and largest value of each column, as a matrix with two rows. */
SEXP ffi_find_column_ranges(SEXP values) {
  const rk_matrix matrix = as_matrix(values);
  SEXP out = new_matrix(2, matrix.cols);
  for (int j = 0; j < matrix.cols; j++) {
    const double *x = rk_get_column(matrix, j);
    double min = INFINITY, max = -INFINITY;
    for (int i = 0; i < matrix.rows; i++) {
      min = x[i] < min ? x[i] : min;
      max = x[i] > max ? x[i] : max;
    }
    memcpy(rk_get_column(as_matrix(out), j), (const double[]){min, max}, 2 * sizeof(double));
  }
  return out;
}
