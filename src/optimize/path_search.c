/* Chooses lambda along a path, by the search in line_search.h.
 *
 * The path's first point is the null fit, at lambda = Inf, and point k + 1 is the search's point k.
 * If there is no warm start, or it leads to no minimum that is significantly below the null fit, a
 * scan in whole steps from lambda_max brackets the minimum instead. */
#include "optimize/path.h"

enum { MAX_SCAN_STEPS = 40, MAX_NON_IMPROVING_STEPS = 3 };

/* In log(lambda). A spline's spectrum spans a ratio above WIDE_SPECTRUM, and its df changes slowly.
 */
static const double STEP = 2, WIDE_STEP = 3, WIDE_SPECTRUM = 1e6;

/* The search ends at the larger of these multiples of lambda_min and of the smallest eigenvalue. */
static const double LAMBDA_MIN_FACTOR = 100, MIN_EIGENVALUE_FACTOR = 1e-4;

/* A change in the criterion is significant at the smaller of the first, and the second over n. */
static const double SIGNIFICANT_CHANGE = 0.03, SIGNIFICANT_TOTAL_CHANGE = 50;

/* Below this negative log-likelihood, the classes are separated. Laplace's approximation fails
 * there, and would keep decreasing with lambda. */
static const double SEPARATION_LOSS = 0.05;

/* A fit interpolates the data if its loss is below this fraction of the null fit's. */
static const double INTERPOLATION_FRACTION = 1e-4;

/* A fit equals the null fit if n times their difference in the criterion is below this. */
static const double NULL_FIT_TOLERANCE = 1e-3;

static bool evaluate_path(void *context, double lambda, double *value) {
  rk_path *path = context;
  const rk_path_point *point = rk_path_evaluate(path, lambda), *null = path->points;
  const bool is_separated = path->criterion == RK_REML && null->report.loss > path->dispersion &&
                            point->report.loss < SEPARATION_LOSS * path->dispersion;
  *value = point->value;
  return path->status == RK_OK && point->report.converged && !point->report.ill_conditioned &&
         !is_separated;
}

static double get_significant_change(const rk_path *path) {
  return fmin(SIGNIFICANT_CHANGE, SIGNIFICANT_TOTAL_CHANGE / path->n);
}

static bool improves_on_null(const rk_path *path, double value) {
  return value < path->points->value - get_significant_change(path);
}

/* Decrease lambda in whole steps from the position `first`, until the criterion has risen
 * significantly (twice under cross-validation) or stopped improving, or the fit interpolates. */
static void scan_downward(const rk_path *path, rk_line_search *search, double first) {
  const int max_rising_steps = search->is_smooth ? 1 : 2;
  const double negligible_loss = INTERPOLATION_FRACTION * fabs(path->points->report.loss);
  double best_value = path->points->value;
  for (int k = 1; k < path->point_count; k++) best_value = fmin(best_value, path->points[k].value);
  for (int step = 0, non_improving_steps = 0, rising_steps = 0; step < MAX_SCAN_STEPS; step++) {
    if (!rk_evaluate_position(search, first + step)->is_reliable) return;
    const rk_path_point *point = path->points + path->point_count - 1, *previous = point - 1;
    const bool improves = point->value < best_value - RK_TIE_TOLERANCE;
    const bool rises = point->value > best_value + get_significant_change(path) &&
                       !(point->value < previous->value);
    non_improving_steps = improves ? 0 : non_improving_steps + 1;
    rising_steps = rises ? rising_steps + 1 : 0;
    if (improves) best_value = point->value;
    const bool interpolates = fabs(point->report.loss) <= negligible_loss;
    if (rising_steps == max_rising_steps ||
        (interpolates && (!improves || path->method->piecewise)) ||
        (non_improving_steps >= MAX_NON_IMPROVING_STEPS && improves_on_null(path, best_value)) ||
        rk_position_to_lambda(search, first + step + 1) < search->lambda_min)
      return;
  }
}

/* Increase lambda beyond lambda_max, while the largest is the best and differs from the null fit.
 */
static void scan_upward(const rk_path *path, rk_line_search *search) {
  for (int step = 1; step < MAX_SCAN_STEPS && path->status == RK_OK; step++) {
    const rk_search_point *best = rk_find_best_point(search);
    if (best->position != 1 - step) return;
    if (!(fabs(best->value - path->points->value) > NULL_FIT_TOLERANCE / path->n)) return;
    rk_evaluate_position(search, -step);
  }
}

/* All the rows may resolve detail that a sample did not, as a second minimum at a smaller lambda.
 * So scan on from the smallest lambda, unless the criterion has risen significantly there, or its
 * parabola does by the next step. A wide spectrum has room for detail far beyond that step, so its
 * parabola is not consulted. */
static void extend_scan(const rk_path *path, rk_line_search *search, bool is_wide) {
  const rk_search_point *last = search->points;
  for (int k = 1; k < search->count; k++)
    if (search->points[k].position > last->position) last = search->points + k;
  const rk_local_minimum minimum = rk_estimate_minimum(search);
  const double distance = (last->position + 1) * search->step - minimum.log_ratio;
  const double rise = fmax(last->value - rk_find_best_point(search)->value,
                           is_wide ? 0 : minimum.curvature * distance * distance);
  if (rise <= get_significant_change(path) &&
      rk_position_to_lambda(search, last->position + 1) >= search->lambda_min)
    scan_downward(path, search, last->position + 1);
}

void rk_path_search(rk_path *path, rk_warm_start warm_start) {
  const rk_spectrum_bounds bounds = rk_path_get_bounds(path);
  rk_path_evaluate(path, INFINITY);
  if (path->status != RK_OK || !(bounds.trace > bounds.lambda_min)) return;
  const bool is_wide =
      bounds.min_eigenvalue > 0 && bounds.trace > WIDE_SPECTRUM * bounds.min_eigenvalue;
  rk_line_search search = {.evaluate = evaluate_path,
                           .context = path,
                           .lambda_min = fmax(LAMBDA_MIN_FACTOR * bounds.lambda_min,
                                              MIN_EIGENVALUE_FACTOR * bounds.min_eigenvalue),
                           .lambda_max = bounds.trace,
                           .step = is_wide ? WIDE_STEP : STEP,
                           .is_smooth = path->criterion != RK_CV,
                           .warm_start = warm_start};
  if (isnan(warm_start.log_ratio) || !rk_bracket_minimum(&search) ||
      !improves_on_null(path, rk_find_best_point(&search)->value)) {
    path->point_count = 1;
    search.count = 0;
    search.warm_start.curvature = NAN;
    scan_downward(path, &search, 0);
    scan_upward(path, &search);
  } else if (warm_start.is_from_sample) {
    extend_scan(path, &search, is_wide);
  }
  if (path->status != RK_OK) return;
  rk_refine_minimum(&search);
  rk_path_point *best = path->points + 1 + (rk_find_best_point(&search) - search.points);
  best->minimum = rk_estimate_minimum(&search);
  if (!improves_on_null(path, best->value)) best->minimum.log_ratio = best->minimum.curvature = NAN;
}
