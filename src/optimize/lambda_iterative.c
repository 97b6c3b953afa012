/* Chooses lambda on the iterative back end, where each evaluation is a conjugate gradient solve.
 * The guess is the minimiser of the preconditioner's criterion, so it is usually close. */
#include "optimize/lambda.h"
#include "optimize/line_search.h"

enum { MAX_SCAN_STEPS = 25 };

/* In log(lambda): the longest move of the line search, and each step of a scan. */
static const double STEP = 2.5;

/* The fit equals the null fit when lambda is this multiple of the trace. */
static const double TRACE_FACTOR = 1e3;

/* The line search's tolerance, times n. */
static const double MIN_TOTAL_GAIN = 2;

/* The scan for a second minimum ends when the criterion is MAX_RISE above the first, or when it
 * rises with df above MAX_DF_FRACTION of n. */
static const double MAX_RISE = 0.2, MAX_DF_FRACTION = 0.35;

static bool evaluate_ridge(void *context, double lambda, double *value) {
  rk_lambda_search *search = context;
  *value = rk_evaluate_lambda(search, lambda).value;
  return search->status == RK_OK;
}

/* The local minimum nearest to `guess`, with the df of the best trial. */
static rk_trial find_local_minimum(rk_lambda_search *search, double guess) {
  const rk_ridge *ridge = search->ridge;
  /* The factor keeps the guess above lambda_min when it is rounded to the lattice. */
  guess = fmax(guess, 1.01 * ridge->lambda_min);
  const double lambda_max = fmax(TRACE_FACTOR * ridge->trace, guess);
  rk_line_search line = {.evaluate = evaluate_ridge,
                         .context = search,
                         .lambda_min = ridge->lambda_min,
                         .lambda_max = lambda_max,
                         .step = STEP,
                         .is_smooth = true,
                         .warm_start = {.log_ratio = log(lambda_max / guess),
                                        .curvature = NAN,
                                        .min_gain = MIN_TOTAL_GAIN / ridge->null.n}};
  /* Modified GCV is undefined below some lambda, so the start moves up until it has a value. */
  do {
    line.count = 0;
    if (rk_bracket_minimum(&line)) rk_refine_minimum(&line);
    line.warm_start.log_ratio -= STEP;
  } while (line.points->value == INFINITY && line.warm_start.log_ratio > 0 &&
           search->status == RK_OK);
  const rk_trial *trials = search->trials + search->trial_count - line.count;
  const rk_trial best = trials[rk_find_best_point(&line) - line.points];
  const rk_local_minimum minimum = rk_estimate_minimum(&line);
  if (minimum.lambda < ridge->lambda_min) return best;
  return (rk_trial){minimum.lambda, best.df, minimum.value, best.prior};
}

/* An optional evaluation at low accuracy. Returns false, and records no trial, if it would take
 * too many iterations. */
static bool try_evaluate(rk_lambda_search *search, double lambda, rk_trial *out) {
  if (search->status != RK_OK) return false;
  search->ridge->low_accuracy = true;
  *out = rk_evaluate_lambda(search, lambda);
  search->ridge->low_accuracy = false;
  if (search->status != RK_NOT_CONVERGED) return search->status == RK_OK;
  search->status = RK_OK;
  search->trial_count--;
  return false;
}

/* Scan below the minimum `first` for detail that the preconditioner's rank cannot represent.
 * Returns the best lambda at which the criterion decreased again, or NaN if it never did. */
static double scan_for_second_minimum(rk_lambda_search *search, rk_trial first) {
  rk_trial best = {.lambda = NAN, .value = INFINITY}, previous = first, trial;
  for (int step = 0; step < MAX_SCAN_STEPS && previous.value < first.value + MAX_RISE; step++) {
    const double lambda = previous.lambda * exp(-STEP);
    if (lambda < search->ridge->lambda_min || !try_evaluate(search, lambda, &trial)) break;
    const bool is_decreasing = trial.value < previous.value;
    if (is_decreasing && trial.value < best.value) best = trial;
    if (!is_decreasing && trial.df > MAX_DF_FRACTION * search->ridge->null.n) break;
    previous = trial;
  }
  return best.lambda;
}

rk_trial rk_select_lambda_near(rk_lambda_search *search, double guess, bool is_global) {
  const rk_trial null_fit = rk_evaluate_lambda(search, INFINITY);
  rk_trial best = find_local_minimum(search, guess);
  const double second_guess = is_global ? scan_for_second_minimum(search, best) : NAN;
  if (!isnan(second_guess)) {
    const rk_trial second = find_local_minimum(search, second_guess);
    if (second.value < best.value) best = second;
  }
  return best.value < null_fit.value ? best : null_fit;
}

/* The nearest value of `grid` above lambda (direction 1) or below it (-1), or NaN. */
static double find_next_in_grid(int count, const double *grid, double lambda, int direction) {
  double next = NAN;
  for (int k = 0; k < count; k++)
    if (direction * grid[k] > direction * lambda && !(direction * grid[k] >= direction * next))
      next = grid[k];
  return next;
}

/* The best trial along `grid` in one direction from `start`. The scan ends at the first value that
 * does not improve; or if `is_global`, at the first optional evaluation that fails. */
static rk_trial scan_grid(rk_lambda_search *search, int count, const double *grid, rk_trial start,
                          int direction, bool is_global) {
  rk_trial best = start, trial = start;
  while (search->status == RK_OK) {
    const double next = find_next_in_grid(count, grid, trial.lambda, direction);
    if (isnan(next)) break;
    if (trial.lambda == best.lambda)
      trial = rk_evaluate_lambda(search, next);
    else if (!is_global || !try_evaluate(search, next, &trial))
      break;
    if (direction > 0 ? trial.value <= best.value : trial.value < best.value) best = trial;
  }
  return best;
}

double rk_select_from_grid_near(rk_lambda_search *search, int count, const double *grid,
                                double guess, bool is_global) {
  const double above = find_next_in_grid(count, grid, nextafter(guess, 0), 1);
  const rk_trial start =
      rk_evaluate_lambda(search, isnan(above) ? find_next_in_grid(count, grid, guess, -1) : above);
  const rk_trial larger = scan_grid(search, count, grid, start, 1, is_global);
  if (larger.lambda != start.lambda && !is_global) return larger.lambda;
  const rk_trial smaller = scan_grid(search, count, grid, start, -1, is_global);
  return smaller.value < larger.value ? smaller.lambda : larger.lambda;
}
