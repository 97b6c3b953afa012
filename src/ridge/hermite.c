/* Evaluates a cubic Hermite spline from its values and slopes at the knots. */
#include "ridge/ridge.h"

#include <math.h>

enum {
  SEARCH_BATCH = 16, /* interleaved binary searches, whose cache misses overlap */
  TASK_POINTS = 256 * SEARCH_BATCH,
  POINT_WORK = 400,
  KNOTS_PER_CELL = 4
};

/* The rounding error in the smoother's values, relative to the largest. */
static const double VALUE_TOLERANCE = 1e-13;

static double evaluate_value(rk_hermite_spline spline, int left, double x) {
  const int right = left + 1;
  const double from_left = x - spline.knots[left], from_right = x - spline.knots[right];
  if (from_left <= 0) return spline.values[left] + spline.slopes[left] * from_left;
  if (from_right >= 0) return spline.values[right] + spline.slopes[right] * from_right;
  const double t = from_left / (spline.knots[right] - spline.knots[left]), s = 1 - t;
  return s * s * ((1 + 2 * t) * spline.values[left] + from_left * spline.slopes[left]) +
         t * t * ((1 + 2 * s) * spline.values[right] + from_right * spline.slopes[right]);
}

/* The order of the derivative, and the absolute rounding error in the spline's values. */
typedef struct {
  int order;
  double rounding_error;
} derivative_request;

/* The error of the trapezoid rule on the slopes is proportional to the third derivative. It is set
 * to 0 below `rounding_error`, which division by a small gap would amplify. */
static double evaluate_derivative(rk_hermite_spline spline, derivative_request request, int left,
                                  double x) {
  const double *slopes = spline.slopes + left, gap = spline.knots[left + 1] - spline.knots[left];
  const double t = (x - spline.knots[left]) / gap;
  if (t < 0 || t > 1) return request.order == 1 ? slopes[t > 1] : 0;
  const double trapezoid_error =
      gap * (slopes[0] + slopes[1]) / 2 - (spline.values[left + 1] - spline.values[left]);
  const double cubic_term =
      fabs(trapezoid_error) > request.rounding_error ? 6 * trapezoid_error / gap : 0;
  if (request.order == 1) return (1 - t) * slopes[0] + t * slopes[1] - t * (1 - t) * cubic_term;
  return (request.order == 2 ? slopes[1] - slopes[0] + (2 * t - 1) * cubic_term
                             : 2 * cubic_term / gap) /
         gap;
}

/* A uniform grid over the range of the knots. A point in cell c lies in one of the intervals from
 * first[c] to first[c + 1]. */
typedef struct {
  int count, *first;
  double origin, inverse_width;
} uniform_grid;

static int find_cell(uniform_grid grid, double x) {
  const double position = (x - grid.origin) * grid.inverse_width;
  return position >= grid.count ? grid.count - 1 : position > 0 ? (int)position : 0;
}

/* Building the grid takes a pass over the knots, so few points get a single cell. */
static uniform_grid build_grid(rk_hermite_spline spline, int point_count) {
  const int last = spline.n - 2;
  const int count =
      point_count < spline.n / SEARCH_BATCH ? 1 : rk_ceil_div(spline.n, KNOTS_PER_CELL);
  const uniform_grid grid = {count, rk_allocate((size_t)count + 1, sizeof(int)), spline.knots[0],
                             count / (spline.knots[last + 1] - spline.knots[0])};
  for (int c = 0; c < count; c++) grid.first[c] = 0;
  for (int k = 1; count > 1 && k <= last; k++) grid.first[find_cell(grid, spline.knots[k]) + 1] = k;
  for (int c = 1; c < count; c++) grid.first[c] = rk_max(grid.first[c], grid.first[c - 1]);
  grid.first[count] = last;
  return grid;
}

static void evaluate_batch(rk_hermite_spline spline, derivative_request request, uniform_grid grid,
                           int count, const double *x, double *out) {
  int left[SEARCH_BATCH], intervals[SEARCH_BATCH], max_intervals = 1;
  for (int k = 0; k < count; k++) {
    const int *first = grid.first + find_cell(grid, x[k]);
    left[k] = first[0];
    intervals[k] = first[1] - first[0] + 1;
    max_intervals = rk_max(max_intervals, intervals[k]);
    __builtin_prefetch(spline.values + left[k]);
    __builtin_prefetch(spline.slopes + left[k]);
  }
  for (; max_intervals > 1; max_intervals -= max_intervals / 2) {
    for (int k = 0; k < count; k++) {
      const int half = intervals[k] / 2;
      left[k] += half * (spline.knots[left[k] + half] <= x[k]);
      intervals[k] -= half;
    }
  }
  for (int k = 0; k < count; k++)
    out[k] = request.order == 0 ? evaluate_value(spline, left[k], x[k])
                                : evaluate_derivative(spline, request, left[k], x[k]);
}

void rk_hermite_evaluate(rk_hermite_spline spline, int order, int n, const double *x, int threads,
                         double *out) {
  derivative_request request = {order, 0};
  for (int k = 0; order > 0 && k < spline.n; k++)
    request.rounding_error = fmax(request.rounding_error, VALUE_TOLERANCE * fabs(spline.values[k]));
  const void *mark = rk_mark_memory();
  const uniform_grid grid = build_grid(spline, n);
  const int thread_count = rk_choose_thread_count(threads, (double)POINT_WORK * n);
  RK_PARALLEL_FOR(thread_count)
  for (int task = 0; task < rk_ceil_div(n, TASK_POINTS); task++) {
    const int first = task * TASK_POINTS, count = rk_min(TASK_POINTS, n - first);
    for (int i = 0; i < count; i += SEARCH_BATCH)
      evaluate_batch(spline, request, grid, rk_min(SEARCH_BATCH, count - i), x + first + i,
                     out + first + i);
  }
  rk_release_memory(mark);
}
