/* Gross outliers in a column, such as missing-value codes.
 *
 * The inliers are the smallest interval of values that
 *   - is separated from every other value by more than GAP_RATIO times its own width,
 *   - excludes at most MAX_OUTLIER_FRACTION of the rows, and
 *   - has more rows that differ from the median than there are outliers, a repeated code counting
 *     once. So the nonzero values of a mostly-zero column are not outliers.
 * A long tail has no such gap, so a skewed column has no outliers.
 *
 * Seen from any inlier, the two ends of the gap differ in distance by a factor above 2. A histogram
 * of the binary exponent of x - center therefore determines the interval exactly, in one pass and
 * for any order of the rows. Histograms with the same center can be merged. */
#ifndef RK_BRIDGE_OUTLIERS_H
#define RK_BRIDGE_OUTLIERS_H

typedef struct {
  double lower, upper;
} interval;

/* The inliers of n > 0 finite values. A bound is infinite if no outlier lies beyond it.
 *   range  the minimum and maximum of x on return */
interval find_inlier_bounds(int n, const double *x, interval *range);

#endif
