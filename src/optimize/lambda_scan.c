/* The batched search for lambda, where an evaluation is cheap.
 *
 *   1. scan_range() evaluates a coarse grid in log(lambda) over the whole spectrum.
 *   2. find_next_candidate() picks a local minimum of that grid, up to MAX_CANDIDATES times.
 *   3. refine_candidate() subdivides the interval around it, and interpolates the minimiser. */
#include "optimize/lambda.h"

#include <math.h>

enum {
  MAX_SCAN_POINTS = 8 * RK_LAMBDA_BATCH,
  MAX_CANDIDATES = 3,
  MAX_SUBDIVISIONS = 4,
  STENCIL_SIZE = 13, /* values that the interpolating polynomial passes through */
  NEWTON_STEPS = 6,  /* to minimise that polynomial */
  LAST_POINT = RK_SUBDIVISION_SIZE - 1
};

/* The shrinkage factor d / (d + lambda) goes from near 1 to near 0 over about 4 in log(lambda), so
 * no local minimum of a criterion is narrower than that. */
static const double SCAN_STEP = 2.5;

/* The fit no longer changes when lambda is this factor beyond either end of the spectrum. */
static const double SPECTRUM_MARGIN = 1e3;

/* Values closer than this are tied, and the larger lambda is chosen. */
static const double TIE_TOLERANCE = 1e-11;

/* In residual standard deviations. An error e in log(lambda) moves the fit by e sqrt(df / n). */
static const double FIT_TOLERANCE = 2e-7;

/* Once the error estimate is below SMALL_ERROR, a subdivision divides the interpolation error by
 * far more than MIN_ERROR_REDUCTION. If it does not, rounding error dominates. */
static const double SMALL_ERROR = 1e-3, MIN_ERROR_REDUCTION = 30;

/* Evaluate first * exp(k * step) for k from 0 to count - 1. */
static const rk_trial *evaluate_sequence(rk_lambda_search *search, double first, double step,
                                         int count) {
  double lambdas[RK_LAMBDA_BATCH];
  for (int k = 0; k < count; k++) lambdas[k] = first * exp(k * step);
  return rk_evaluate_lambdas(search, count, lambdas);
}

double rk_subdivide_interval(rk_lambda_search *search, rk_trial points[RK_SUBDIVISION_SIZE]) {
  const double step = (log(points[LAST_POINT].lambda) - log(points[0].lambda)) / LAST_POINT;
  const rk_trial *interior =
      evaluate_sequence(search, points[0].lambda * exp(step), step, RK_LAMBDA_BATCH);
  for (int k = 0; k < RK_LAMBDA_BATCH; k++) points[k + 1] = interior[k];
  return step;
}

static int find_best_trial(int count, const rk_trial *trials) {
  int best = 0;
  for (int k = 1; k < count; k++)
    if (trials[k].value < trials[best].value) best = k;
  return best;
}

typedef struct {
  double offset, value; /* in steps from the best point, and relative to its value */
} polynomial_minimum;

/* Minimise the polynomial through `count` values around points[best], in Newton's divided
 * difference form. The offset is NaN if there is no minimum within one step. Comparing values
 * alone would locate the minimiser to only half their digits. */
static polynomial_minimum minimise_interpolant(const rk_trial points[RK_SUBDIVISION_SIZE], int best,
                                               int count) {
  const int first = rk_min(rk_max(best - count / 2, 0), RK_SUBDIVISION_SIZE - count);
  double differences[STENCIL_SIZE];
  for (int k = 0; k < count; k++) differences[k] = points[first + k].value - points[best].value;
  for (int order = 1; order < count; order++)
    for (int k = count - 1; k >= order; k--)
      differences[k] = (differences[k] - differences[k - 1]) / order;
  double offset = 0, value = 0;
  for (int step = 0; step < NEWTON_STEPS; step++) {
    double slope = 0, curvature = 0;
    value = 0;
    for (int k = count - 1; k >= 0; k--) {
      const double x = offset + (best - first - k);
      curvature = curvature * x + 2 * slope;
      slope = slope * x + value;
      value = value * x + differences[k];
    }
    if (!(curvature > 0)) return (polynomial_minimum){NAN, NAN};
    offset -= slope / curvature;
  }
  const bool is_inside = best + offset >= 0 && best + offset <= LAST_POINT;
  return (polynomial_minimum){is_inside && fabs(offset) < 1 ? offset : NAN, value};
}

/* The minimum between two trials. The error estimate is the distance between the minimisers of
 * polynomials of two degrees. One subdivision usually meets FIT_TOLERANCE. */
static rk_trial refine_candidate(rk_lambda_search *search, rk_trial upper, rk_trial lower) {
  rk_trial points[RK_SUBDIVISION_SIZE], minimum = upper;
  double previous_error = INFINITY;
  const double n = search->ridge->null.n;
  for (int level = 0; level < MAX_SUBDIVISIONS; level++) {
    points[0] = upper;
    points[LAST_POINT] = lower;
    const double step = rk_subdivide_interval(search, points);
    const int best = find_best_trial(RK_SUBDIVISION_SIZE, points);
    const polynomial_minimum fine = minimise_interpolant(points, best, STENCIL_SIZE);
    const polynomial_minimum coarse = minimise_interpolant(points, best, STENCIL_SIZE - 2);
    const double error = fabs((fine.offset - coarse.offset) * step);
    if (previous_error < SMALL_ERROR && !(error < previous_error / MIN_ERROR_REDUCTION)) break;
    minimum = points[best];
    if (error < INFINITY) {
      minimum.lambda *= exp(fine.offset * step);
      minimum.value += fine.value;
      if (minimum.prior != 0) minimum.prior = NAN;
      if (error * sqrt(minimum.df / n) < FIT_TOLERANCE) break;
      previous_error = error;
    } else if (level > 0 && (best == 0 || best == LAST_POINT)) {
      break; /* the minimum is at an end of the scanned range */
    }
    upper = points[rk_max(best - 1, 0)];
    lower = points[rk_min(best + 1, LAST_POINT)];
  }
  return minimum;
}

/* Evaluate from `upper` down to `lower`, and on towards lambda_min while the criterion decreases,
 * as it does when the residuals are tiny relative to the signal. A criterion that is undefined at
 * one lambda is undefined at all smaller ones. Returns the number of trials. */
static int scan_range(rk_lambda_search *search, double upper, double lower) {
  const double width = log(upper) - log(lower);
  const double max_width = log(upper) - log(search->ridge->lambda_min);
  const int planned =
      rk_min(rk_max((int)(width / SCAN_STEP) + 2, RK_LAMBDA_BATCH), MAX_SCAN_POINTS);
  const double step = width / (planned - 1);
  const int max_count = rk_max(planned, (int)fmin(max_width / step + 1, MAX_SCAN_POINTS));
  const rk_trial *trials = search->trials + search->trial_count;
  int count = 0;
  while (count < max_count) {
    const int size = rk_min(RK_LAMBDA_BATCH, (count < planned ? planned : max_count) - count);
    evaluate_sequence(search, upper * exp(-count * step), -step, size);
    count += size;
    const bool is_decreasing = trials[count - 1].value < trials[count - 2].value - TIE_TOLERANCE;
    if (trials[count - 1].value == INFINITY || (count >= planned && !is_decreasing)) break;
  }
  return count;
}

/* The index of the unrefined local minimum of `scan` with the lowest optimistic bound: its value
 * less half the larger rise to a neighbour. Returns -1 if no bound is below `incumbent_value`. */
static int find_next_candidate(const rk_trial *scan, int count, const bool *is_refined,
                               double incumbent_value) {
  int candidate = -1;
  for (int k = 0; k < count; k++) {
    const double value = scan[k].value, before = scan[rk_max(k - 1, 0)].value;
    const double after = scan[rk_min(k + 1, count - 1)].value;
    if (is_refined[k] || value == INFINITY || value > before || value > after) continue;
    const double bound = value - (fmax(before, after) - value) / 2;
    if (bound < incumbent_value - TIE_TOLERANCE) {
      incumbent_value = bound + TIE_TOLERANCE;
      candidate = k;
    }
  }
  return candidate;
}

rk_trial rk_select_lambda(rk_lambda_search *search) {
  const rk_ridge *ridge = search->ridge;
  rk_trial best = rk_evaluate_lambda(search, INFINITY);
  if (!(ridge->trace > ridge->lambda_min)) return best;
  const rk_trial *scan = search->trials + search->trial_count;
  const int count = scan_range(search, SPECTRUM_MARGIN * ridge->trace,
                               fmax(ridge->lambda_min, ridge->min_eigenvalue / SPECTRUM_MARGIN));
  bool is_refined[MAX_SCAN_POINTS] = {false};
  for (int round = 0; round < MAX_CANDIDATES; round++) {
    const int k = round == 0 ? find_best_trial(count, scan)
                             : find_next_candidate(scan, count, is_refined, best.value);
    if (k < 0 || scan[k].value == INFINITY) break;
    is_refined[k] = true;
    if (k == 0 && best.value <= scan[0].value + TIE_TOLERANCE)
      continue; /* decreasing towards Inf */
    const rk_trial minimum =
        refine_candidate(search, scan[rk_max(k - 1, 0)], scan[rk_min(k + 1, count - 1)]);
    if (minimum.value < best.value - TIE_TOLERANCE) best = minimum;
  }
  return best;
}

double rk_select_from_grid(rk_lambda_search *search, int count, const double *grid) {
  const rk_trial *trials = rk_evaluate_lambdas(search, count, grid);
  rk_trial best = trials[find_best_trial(count, trials)];
  for (int k = 0; k < count; k++)
    if (trials[k].value == best.value && trials[k].lambda > best.lambda) best = trials[k];
  return best.lambda;
}
