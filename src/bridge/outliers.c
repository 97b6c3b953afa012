#include "bridge/outliers.h"
#include "bridge/bridge.h"

#include <R_ext/Utils.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Lognormal samples rarely have a gap this wide; a code of 999 among ages has. */
static const double GAP_RATIO = 5;

/* A larger group is a second mode. A random sample may overrepresent the outliers. */
static const double MAX_OUTLIER_FRACTION = 0.1, MAX_SAMPLE_OUTLIER_FRACTION = 0.4;

/* A width below this, relative to the values, is rounding error in a constant. */
static const double MIN_RELATIVE_WIDTH = 1e-14;

/* One bin for each sign and exponent of a double, in increasing order. */
enum { BIN_COUNT = 4096, CENTER_BIN = BIN_COUNT / 2, SAMPLE_SIZE = 15 };

/* `min` and `max` are defined only where `count` is positive. */
typedef struct {
  int count[BIN_COUNT];
  double min[BIN_COUNT], max[BIN_COUNT];
  int occupied[BIN_COUNT], occupied_count; /* the indices of those bins, in increasing order */
  int row_count;
} histogram;

static int get_bin_index(double deviation) {
  uint64_t bits = 0;
  memcpy(&bits, &deviation, sizeof bits);
  const int exponent = (int)(bits >> 52) & (CENTER_BIN - 1), sign = -(int)(bits >> 63);
  return CENTER_BIN + ((exponent ^ sign) - sign);
}

static void index_occupied_bins(histogram *bins) {
  enum { BLOCK = 64 }; /* nearly all blocks are empty */
  static const int empty[BLOCK] = {0};
  bins->occupied_count = bins->row_count = 0;
  for (int first = 0; first < BIN_COUNT; first += BLOCK) {
    if (memcmp(bins->count + first, empty, sizeof empty) == 0) continue;
    for (int bin = first; bin < first + BLOCK; bin++) {
      if (bins->count[bin] > 0) bins->occupied[bins->occupied_count++] = bin;
      bins->row_count += bins->count[bin];
    }
  }
}

static void fill_histogram(int n, const double *x, double center, histogram *bins) {
  memset(bins->count, 0, sizeof bins->count);
  for (int i = 0; i < n; i++) {
    const double value = x[i];
    const int bin = get_bin_index(value - center);
    if (bins->count[bin]++ == 0) bins->min[bin] = bins->max[bin] = value;
    if (value < bins->min[bin]) bins->min[bin] = value;
    if (value > bins->max[bin]) bins->max[bin] = value;
  }
  index_occupied_bins(bins);
}

/* The position in `occupied` of the bin that contains the median. */
static int find_median_position(const histogram *bins) {
  int position = 0, cumulative = bins->count[bins->occupied[0]];
  while (cumulative <= bins->row_count / 2) cumulative += bins->count[bins->occupied[++position]];
  return position;
}

/* The center must be an inlier, and the median itself if nearly all inliers are tied. Returns NaN
 * if the counts on both sides guarantee that, and otherwise a value nearer to the median. */
static double propose_center(const histogram *bins) {
  const int median_bin = bins->occupied[find_median_position(bins)];
  const bool is_above = median_bin > CENTER_BIN;
  double side_count = 0;
  for (int k = 0; k < bins->occupied_count; k++) {
    const int bin = bins->occupied[k];
    if (is_above ? bin > CENTER_BIN : bin < CENTER_BIN) side_count += bins->count[bin];
  }
  if (side_count < (1 - 2 * MAX_OUTLIER_FRACTION) * bins->row_count || median_bin == CENTER_BIN)
    return NAN;
  return is_above ? bins->min[median_bin] : bins->max[median_bin];
}

/* Whether the rows outside positions `first` to `last` of `occupied` are few enough to be outliers.
 * For a sample, whether they may be so in the population. */
static bool has_few_outliers(const histogram *bins, int first, int last, bool is_sample) {
  int outlier_rows = 0, outlier_values = 0, varying_inliers = 0;
  for (int k = 0; k < bins->occupied_count; k++) {
    const int bin = bins->occupied[k], count = bins->count[bin];
    if (k < first || k > last) {
      outlier_rows += count;
      outlier_values += bins->min[bin] == bins->max[bin] ? 1 : count;
    } else if (bin != CENTER_BIN) {
      varying_inliers += count;
    }
  }
  if (is_sample) return outlier_rows <= MAX_SAMPLE_OUTLIER_FRACTION * bins->row_count;
  return outlier_rows <= MAX_OUTLIER_FRACTION * bins->row_count && outlier_values < varying_inliers;
}

/* Single linkage: grow an interval from the median across the narrower of its two gaps. */
static interval grow_inlier_interval(const histogram *bins, bool is_sample) {
  const int *bin = bins->occupied, end = bins->occupied_count - 1;
  int first = find_median_position(bins), last = first;
  while (first > 0 || last < end) {
    const double lower = bins->min[bin[first]], upper = bins->max[bin[last]], width = upper - lower;
    const double gap_below = first > 0 ? lower - bins->max[bin[first - 1]] : INFINITY;
    const double gap_above = last < end ? bins->min[bin[last + 1]] - upper : INFINITY;
    if (fmin(gap_below, gap_above) > GAP_RATIO * width &&
        width > MIN_RELATIVE_WIDTH * fabs(upper) && has_few_outliers(bins, first, last, is_sample))
      return (interval){first > 0 ? lower : -INFINITY, last < end ? upper : INFINITY};
    if (last == end || gap_below < gap_above)
      first--;
    else
      last++;
  }
  return (interval){-INFINITY, INFINITY};
}

/* Whether a sorted sample of x proves that x has no outliers, which saves most columns the
 * histogram. Two values with enough rows beyond each are inliers, and so is any value that lies
 * within GAP_RATIO widths of an interval of inliers. Sets `range` either way. */
static bool excludes_outliers(int n, const double *x, int size, const double *sample,
                              interval *range) {
  int first = size / 3, last = size - 1 - first;
  const double lower = sample[first], upper = sample[last];
  double min = INFINITY, max = -INFINITY, below = 0, above = 0; /* the last two count rows */
  for (int i = 0; i < n; i++) {
    min = x[i] < min ? x[i] : min;
    max = x[i] > max ? x[i] : max;
    below += x[i] <= lower ? 1.0 : 0.0;
    above += x[i] >= upper ? 1.0 : 0.0;
  }
  *range = (interval){min, max};
  if (fmin(below, above) <= MAX_OUTLIER_FRACTION * n) return false;
  for (;;) {
    const double max_gap = GAP_RATIO * (sample[last] - sample[first]);
    if (sample[first] - min <= max_gap && max - sample[last] <= max_gap) return true;
    if (first > 0 && sample[first] - sample[first - 1] <= max_gap)
      first--;
    else if (last < size - 1 && sample[last + 1] - sample[last] <= max_gap)
      last++;
    else
      return false;
  }
}

interval find_inlier_bounds(int n, const double *x, interval *range) {
  double sample[SAMPLE_SIZE];
  const int size = rk_min(n, SAMPLE_SIZE);
  for (int k = 0; k < size; k++) sample[k] = x[(size_t)k * n / size];
  R_rsort(sample, size);
  if (excludes_outliers(n, x, size, sample, range)) return (interval){-INFINITY, INFINITY};
  histogram bins;
  double center = sample[size / 2];
  do {
    fill_histogram(n, x, center, &bins);
    center = propose_center(&bins);
  } while (isfinite(center));
  return grow_inlier_interval(&bins, false);
}

/* The histogram of x about `center`: each bin's `count`, and its `min` and `max` value. */
SEXP ffi_count_exponents(SEXP x, SEXP center) {
  histogram bins;
  fill_histogram(Rf_length(x), as_doubles(x, Rf_length(x)), as_number(center), &bins);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"count", "min", "max", ""}));
  double *count = add_vector(out, 0, BIN_COUNT), *min = add_vector(out, 1, BIN_COUNT),
         *max = add_vector(out, 2, BIN_COUNT);
  for (int bin = 0; bin < BIN_COUNT; bin++) {
    count[bin] = bins.count[bin];
    min[bin] = bins.count[bin] > 0 ? bins.min[bin] : INFINITY;
    max[bin] = bins.count[bin] > 0 ? bins.max[bin] : -INFINITY;
  }
  UNPROTECT(1);
  return out;
}

/* The `lower` and `upper` inlier bounds from such a histogram. They are valid if `center` is NaN;
 * otherwise the histogram must be recomputed about that value. */
SEXP ffi_find_inlier_bounds(SEXP list, SEXP is_sample) {
  histogram bins;
  const double *count = as_doubles(get_element(list, "count"), BIN_COUNT);
  double total = 0;
  for (int bin = 0; bin < BIN_COUNT; bin++) {
    total += count[bin];
    require(count[bin] >= 0 && total <= INT_MAX, "histogram");
    bins.count[bin] = (int)count[bin];
  }
  memcpy(bins.min, as_doubles(get_element(list, "min"), BIN_COUNT), sizeof bins.min);
  memcpy(bins.max, as_doubles(get_element(list, "max"), BIN_COUNT), sizeof bins.max);
  index_occupied_bins(&bins);
  require(bins.row_count > 0, "histogram");
  const interval bounds = grow_inlier_interval(&bins, as_count(is_sample) > 0);
  SEXP out = PROTECT(Rf_mkNamed(REALSXP, (const char *[]){"lower", "upper", "center", ""}));
  REAL(out)[0] = bounds.lower;
  REAL(out)[1] = bounds.upper;
  REAL(out)[2] = propose_center(&bins);
  UNPROTECT(1);
  return out;
}
