/* Entries to squared loss and splines. `problem` comes from build_backend() in R. */
#include "bridge/bridge.h"
#include "optimize/squared.h"

#include <math.h>
#include <string.h>

rk_criterion_adjustment as_adjustment(SEXP adjustment, int response) {
  if (Rf_isNull(adjustment)) return (rk_criterion_adjustment){0};
  SEXP prior_rss = get_element(adjustment, "prior_rss");
  const int count = Rf_length(prior_rss);
  require(count > 0, "criterion");
  return (rk_criterion_adjustment){as_number(get_element(adjustment, "redundant_rows")),
                                   as_doubles(prior_rss, count)[response % count],
                                   as_count(get_element(adjustment, "has_noise_prior")),
                                   as_count(get_element(adjustment, "allows_overdispersion"))};
}

static rk_tuning as_tuning(SEXP tuning, int response) {
  SEXP grid = get_element(tuning, "lambda"), df = get_element(tuning, "df");
  const int criterion = as_count(get_element(tuning, "code")), size = Rf_length(grid);
  require(criterion < RK_CV, "criterion");
  return (rk_tuning){
      (rk_criterion)criterion, as_adjustment(get_element(tuning, "adjustment"), response),
      size > 0 ? as_doubles(grid, size) : NULL, size, Rf_isNull(df) ? NAN : as_number(df)};
}

SEXP new_failure(rk_status status, const rk_ridge *ridge, double max_df) {
  static const char *const names[] = {
      [RK_SINGULAR] = "singular",         [RK_INDEFINITE] = "indefinite",
      [RK_NOT_FINITE] = "not_finite",     [RK_TOO_LARGE] = "too_large",
      [RK_OUT_OF_RANGE] = "out_of_range", [RK_LAPACK_FAILURE] = "lapack",
      [RK_OUTSIDE_DOMAIN] = "domain",     [RK_TOO_MANY_FOLDS] = "too_many_folds",
      [RK_NOT_CONVERGED] = "stalled"};
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"failure", "bytes", "max_df", ""}));
  SET_VECTOR_ELT(out, 0, Rf_mkString(names[status]));
  *add_vector(out, 1, 1) = ridge->bytes_needed;
  *add_vector(out, 2, 1) = max_df;
  UNPROTECT(1);
  return out;
}

enum { ALPHA, FITTED, BETA, TREND, EXPANSION, STATISTICS, TRIALS };

SEXP new_result(int n, int rank, size_t expansion_size, rk_solution *solution) {
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"alpha", "fitted", "beta", "trend",
                                                         "expansion", "statistics", "trials", ""}));
  solution->alpha = add_vector(out, ALPHA, n);
  solution->fitted = add_vector(out, FITTED, n);
  solution->beta = add_vector(out, BETA, rank);
  solution->trend = add_vector(out, TREND, rank);
  solution->expansion = add_vector(out, EXPANSION, (R_xlen_t)expansion_size);
  UNPROTECT(1);
  return out;
}

static void add_statistics(SEXP result, const rk_ridge *ridge, const rk_squared_fit *fit) {
  const char *names[] = {"lambda",
                         "df",
                         "value",
                         "loss",
                         "norm_squared",
                         "is_exact_null_fit",
                         "lambda_min",
                         "ill_conditioned",
                         "iterations",
                         "prior",
                         ""};
  const double values[] = {fit->selected.lambda,
                           fit->selected.df,
                           fit->selected.value,
                           fit->rss,
                           fit->solution.norm_squared,
                           fit->is_exact_null_fit,
                           ridge->lambda_min,
                           fit->solution.ill_conditioned,
                           rk_max(ridge->iterations, 1),
                           fit->selected.prior};
  memcpy(get_doubles(SET_VECTOR_ELT(result, STATISTICS, Rf_mkNamed(REALSXP, names))), values,
         sizeof values);
  SEXP trials = SET_VECTOR_ELT(
      result, TRIALS, Rf_mkNamed(VECSXP, (const char *[]){"lambda", "df", "value", "prior", ""}));
  double *lambda = add_vector(trials, 0, fit->trial_count),
         *df = add_vector(trials, 1, fit->trial_count);
  double *value = add_vector(trials, 2, fit->trial_count),
         *prior = add_vector(trials, 3, fit->trial_count);
  for (int k = 0; k < fit->trial_count; k++) {
    lambda[k] = fit->trials[k].lambda;
    df[k] = fit->trials[k].df;
    value[k] = fit->trials[k].value;
    prior[k] = fit->trials[k].prior;
  }
}

/* A list with a result for each column of y, or a failure. */
SEXP ffi_fit_squared(SEXP problem, SEXP y, SEXP tuning) {
  const rk_tuning settings = as_tuning(tuning, 0);
  const rk_matrix responses = as_matrix(y);
  rk_ridge *ridge = NULL;
  rk_status status = as_ridge(problem, &ridge);
  require(responses.rows == ridge->null.n, "response");
  if (status == RK_OK) status = rk_squared_prepare(ridge, settings);
  rk_squared_fit fit = {.trials =
                            rk_allocate(RK_MAX_TRIALS + settings.grid_size, sizeof(rk_trial))};
  SEXP out = PROTECT(Rf_allocVector(VECSXP, responses.cols));
  for (int j = 0; j < responses.cols && status == RK_OK; j++) {
    SEXP result = SET_VECTOR_ELT(
        out, j, new_result(ridge->null.n, ridge->null.rank, ridge->expansion_size, &fit.solution));
    status = rk_squared_minimise(ridge, as_tuning(tuning, j), rk_get_column(responses, j), &fit);
    add_statistics(result, ridge, &fit);
  }
  UNPROTECT(1);
  return status == RK_OK ? out : new_failure(status, ridge, fit.selected.df);
}

/* `moments` has, for X = [null basis, features] and one response y, the `cross` products X'W X, the
 * `products` X'W y, the `total` y'W y, the number of `rows` and the `null_rank`. The result is a
 * list of one like ffi_fit_squared()'s, or a failure. It has no values by row, and its `expansion`
 * holds the features' coefficients. */
SEXP ffi_fit_moments(SEXP moments, SEXP tuning) {
  const rk_tuning settings = as_tuning(tuning, 0);
  const rk_matrix cross = as_matrix(get_element(moments, "cross"));
  const int size = cross.rows, p = as_count(get_element(moments, "null_rank")), rank = size - p;
  rk_ridge bounds = {.null = {.n = as_count(get_element(moments, "rows")), .rank = p}};
  require(cross.cols == size && rank >= 0 && settings.criterion != RK_LOOCV, "moments");
  rk_squared_fit fit = {.trials =
                            rk_allocate(RK_MAX_TRIALS + settings.grid_size, sizeof(rk_trial))};
  SEXP out = PROTECT(Rf_allocVector(VECSXP, 1));
  SEXP result = SET_VECTOR_ELT(out, 0, new_result(0, p, rank, &fit.solution));
  const rk_squared_moments copy = {
      rk_wrap_matrix(rk_copy(cross.data, (size_t)size * size), size, size),
      rk_copy(as_doubles(get_element(moments, "products"), size), size),
      as_number(get_element(moments, "total"))};
  const rk_status status = rk_squared_minimise_moments(copy, &bounds, settings, &fit);
  add_statistics(result, &bounds, &fit);
  UNPROTECT(1);
  return status == RK_OK ? out : new_failure(status, &bounds, fit.selected.df);
}

/* A list of the hat values, or a failure. */
SEXP ffi_compute_leverages(SEXP problem, SEXP lambda) {
  const rk_tuning fixed = {.grid = as_doubles(lambda, 1), .grid_size = 1, .df = NAN};
  rk_ridge *ridge = NULL;
  rk_status status = as_ridge(problem, &ridge);
  if (status == RK_OK) status = rk_squared_prepare(ridge, fixed);
  SEXP out = PROTECT(Rf_allocVector(VECSXP, 1));
  if (status == RK_OK)
    status = rk_squared_compute_leverage(ridge, *fixed.grid, add_vector(out, 0, ridge->null.n));
  UNPROTECT(1);
  return status == RK_OK ? out : new_failure(status, ridge, NAN);
}

SEXP ffi_find_spline_knots(SEXP x, SEXP order) {
  const rk_spline_design design = as_spline_design(x, order);
  const int n = Rf_length(order);
  SEXP knots = PROTECT(Rf_allocVector(REALSXP, n));
  const int count = rk_spline_find_knots(design, n, get_doubles(knots));
  if (count < n) knots = Rf_lengthgets(knots, count);
  UNPROTECT(1);
  return knots;
}

/* `expansion` has a column for each response: the values at the knots, then the slopes. */
SEXP ffi_evaluate_hermite(SEXP knots, SEXP expansion, SEXP x, SEXP order, SEXP threads) {
  const int count = Rf_length(knots), n = Rf_length(x);
  const rk_matrix curves = as_matrix(expansion);
  require(count >= 2 && curves.rows == 2 * (R_xlen_t)count, "spline");
  SEXP out = PROTECT(new_matrix(n, curves.cols));
  for (int j = 0; j < curves.cols; j++) {
    const double *values = rk_get_column(curves, j);
    const rk_hermite_spline curve = {count, as_doubles(knots, count), values, values + count};
    rk_hermite_evaluate(curve, as_count(order), n, as_doubles(x, n), as_count(threads),
                        rk_get_column(as_matrix(out), j));
  }
  UNPROTECT(1);
  return out;
}
