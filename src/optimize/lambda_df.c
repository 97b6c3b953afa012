/* Solves df(lambda) = target by the secant method, safeguarded by bisection.
 *
 * The secants are in log(lambda) and the logit of df between its limits, where the curve is nearly
 * a line. The two entries differ only in their starting point and tolerance. */
#include "optimize/lambda.h"

#include <math.h>

enum { MAX_SECANT_STEPS = 30, SUBDIVISIONS = 2 };

/* In log(lambda). Convergence is superlinear, so the error after a step of MIN_STEP is far less. */
static const double MIN_STEP = 1e-5, MAX_STEP = 2;

/* The slope of the logit, assumed until two trials give a secant. It is -1 for one eigenvalue. */
static const double INITIAL_SLOPE = -0.5;

/* df has reached its limit when lambda is this factor beyond either end of the spectrum. */
static const double SPECTRUM_MARGIN = 1e12;

/* A target this close to a limit of df gives lambda = 0 or Inf. */
static const double LIMIT_TOLERANCE = 1e-7;

/* Each zero eigenvalue adds up to 1e-4 of rounding error to df at lambda_min. */
static const double DF_ERROR_AT_LAMBDA_MIN = 0.1;

/* The iterative back end's df is a stochastic estimate, so more digits would mean nothing. */
static const double ESTIMATE_TOLERANCE = 1e-3;

typedef struct {
  double df, tolerance; /* stop within tolerance * df of df */
  double lower, upper;  /* lambdas that bracket the root; 0 and Inf if unknown */
  double guess, slope;  /* the first lambda, and the slope of the logit there */
} df_problem;

/* logit(df) - logit(target), for df between the rank of the null space and n. */
static double compute_residual(const rk_lambda_search *search, double df, double target) {
  const double min_df = search->ridge->null.rank, max_df = search->ridge->null.n;
  return log((df - min_df) / (target - min_df) * (max_df - target) / (max_df - df));
}

static double find_root(rk_lambda_search *search, df_problem problem) {
  double lambda = problem.guess, previous_residual = NAN, step = NAN;
  for (int k = 0; k < MAX_SECANT_STEPS && search->status == RK_OK; k++) {
    const double df = rk_evaluate_lambda(search, lambda).df;
    if (fabs(df - problem.df) <= problem.tolerance * problem.df) return lambda;
    *(df <= problem.df ? &problem.upper : &problem.lower) = lambda;
    const double residual = compute_residual(search, df, problem.df);
    const double secant = (residual - previous_residual) / step;
    if (secant < 0 && isfinite(secant)) problem.slope = secant;
    previous_residual = residual;
    step = fmax(fmin(-residual / problem.slope, MAX_STEP), -MAX_STEP);
    const double min_step = log(problem.lower / lambda), max_step = log(problem.upper / lambda);
    if (step < min_step || step > max_step) step = (min_step + max_step) / 2;
    if (!isfinite(step)) break;
    lambda *= exp(step);
    if (fabs(step) < MIN_STEP) return lambda;
  }
  const bool is_bracketed = problem.lower > 0 && problem.upper < INFINITY;
  if (search->status == RK_OK && !is_bracketed) search->status = RK_NOT_CONVERGED;
  return lambda;
}

double rk_find_lambda_for_df_near(rk_lambda_search *search, double df, double guess) {
  return find_root(search, (df_problem){df, ESTIMATE_TOLERANCE, 0, INFINITY, guess, INITIAL_SLOPE});
}

/* Narrow the bracket with batches of evaluations, and start from the chord across it. */
static df_problem narrow_bracket(rk_lambda_search *search, double df, rk_trial upper,
                                 rk_trial lower) {
  for (int level = 0; level < SUBDIVISIONS; level++) {
    rk_trial points[RK_SUBDIVISION_SIZE] = {upper, [RK_SUBDIVISION_SIZE - 1] = lower};
    rk_subdivide_interval(search, points);
    int k = 1;
    while (k < RK_SUBDIVISION_SIZE - 1 && points[k].df <= df) k++;
    upper = points[k - 1];
    lower = points[k];
  }
  const double width = log(upper.lambda / lower.lambda);
  const double slope = compute_residual(search, upper.df, lower.df) / width;
  const double guess = lower.lambda * exp(width * (lower.df - df) / (lower.df - upper.df));
  return (df_problem){df,           0,     lower.lambda,
                      upper.lambda, guess, slope < 0 && isfinite(slope) ? slope : INITIAL_SLOPE};
}

double rk_find_lambda_for_df(rk_lambda_search *search, double df) {
  const rk_ridge *ridge = search->ridge;
  if (fabs(df - ridge->null.rank) <= LIMIT_TOLERANCE) return INFINITY;
  const double limits[] = {SPECTRUM_MARGIN * fmax(ridge->trace, ridge->lambda_min),
                           fmax(ridge->lambda_min, ridge->min_eigenvalue / SPECTRUM_MARGIN)};
  const rk_trial *trials = rk_evaluate_lambdas(search, 2, limits);
  rk_trial upper = trials[0], lower = trials[1];
  if (df > lower.df - DF_ERROR_AT_LAMBDA_MIN || df < upper.df) {
    search->is_unclamped = true;
    lower = rk_evaluate_lambda(search, ridge->lambda_min / SPECTRUM_MARGIN);
  }
  search->max_df = lower.df;
  if (search->status == RK_OK && (df < upper.df || df > lower.df + LIMIT_TOLERANCE))
    search->status = RK_OUT_OF_RANGE;
  if (search->status != RK_OK || df >= lower.df - LIMIT_TOLERANCE) return 0;
  return find_root(search, narrow_bracket(search, df, upper, lower));
}
