#include "optimize/squared.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Residuals within this many ulps of the largest response are the response's own rounding. */
static const double ROUNDING_ULPS = 8;

static bool is_fixed(rk_tuning tuning) {
  return isnan(tuning.df) && tuning.grid_size == 1;
}

rk_status rk_squared_prepare(rk_ridge *ridge, rk_tuning tuning) {
  ridge->leave_one_out = tuning.criterion == RK_LOOCV;
  if (ridge->leave_one_out) rk_null_space_cache_leverage(&ridge->null);
  if (is_fixed(tuning))
    return isfinite(tuning.grid[0]) ? ridge->methods->prepare(ridge, RK_ONE_LAMBDA) : RK_OK;
  return ridge->methods->prepare(ridge, ridge->leave_one_out ? RK_LEAVE_ONE_OUT_PATH : RK_PATH);
}

rk_status rk_squared_compute_leverage(rk_ridge *ridge, double lambda, double *out) {
  if (isfinite(lambda)) return ridge->methods->compute_leverage(ridge, lambda, out);
  const double *one_minus_leverage = rk_null_space_cache_leverage(&ridge->null);
  for (int i = 0; i < ridge->null.n; i++) out[i] = 1 - one_minus_leverage[i];
  return RK_OK;
}

static double find_max_magnitude(int n, const double *x) {
  double size = 0;
  for (int i = 0; i < n; i++)
    if (fabs(x[i]) > size) size = fabs(x[i]);
  return size;
}

static void scale_vector(size_t n, double factor, double *x) {
  for (size_t i = 0; i < n; i++) x[i] *= factor;
}

static rk_score score_null_fit(const rk_ridge *ridge, const double *residuals) {
  const rk_null_space *null = &ridge->null;
  const double rss = rk_weighted_dot(null->n, null->weights, residuals, residuals);
  rk_score score = {null->rank, null->n - null->rank, rss, rss, 0, 0};
  for (int i = 0; ridge->leave_one_out && i < null->n; i++)
    score.leave_one_out += rk_compute_press_term(
        null, i, null->weights[i] * residuals[i] * residuals[i], null->one_minus_leverage[i]);
  return score;
}

/* Apply the rule in `tuning` with batched evaluations. The value is NaN unless it was minimised. */
static rk_trial select_lambda(rk_lambda_search *search, rk_tuning tuning, bool is_exact_null_fit) {
  double lambda = INFINITY;
  if (!isnan(tuning.df))
    lambda = rk_find_lambda_for_df(search, tuning.df);
  else if (tuning.grid_size == 1)
    lambda = tuning.grid[0];
  else if (tuning.grid_size > 1)
    lambda = rk_select_from_grid(search, tuning.grid_size, tuning.grid);
  else if (!is_exact_null_fit)
    return rk_select_lambda(search);
  return (rk_trial){lambda, NAN, NAN, NAN};
}

/* Append the selected lambda to the trials. It is evaluated again only if the search and the solve
 * left its df, value or prior unknown. */
static rk_status record_selection(rk_lambda_search *search, rk_squared_fit *fit) {
  const double lambda = fit->selected.lambda;
  fit->selected.df = fit->solution.df;
  if (!isnan(fit->selected.df) && !isnan(fit->selected.value) && !isnan(fit->selected.prior)) {
    search->trials[search->trial_count++] = fit->selected;
    return RK_OK;
  }
  fit->selected = rk_evaluate_lambda(search, lambda);
  if (search->status != RK_OK || lambda >= search->ridge->lambda_min) return search->status;
  rk_score score; /* the trial has the df at lambda_min */
  const rk_status status = search->ridge->methods->score(search->ridge, 1, &lambda, &score);
  fit->selected.df = score.df;
  return status;
}

static rk_status solve_at(rk_ridge *ridge, double lambda, rk_solution *out) {
  if (isfinite(lambda)) return ridge->methods->solve(ridge, lambda, out);
  const size_t rows = ridge->null.weights ? ridge->null.n : 0; /* a fit from moments has no rows */
  memset(out->alpha, 0, rows * sizeof(double));
  memset(out->fitted, 0, rows * sizeof(double));
  memset(out->beta, 0, ridge->null.rank * sizeof(double));
  memset(out->trend, 0, ridge->null.rank * sizeof(double));
  memset(out->expansion, 0, ridge->expansion_size * sizeof(double));
  out->norm_squared = 0;
  out->df = ridge->null.rank;
  out->ill_conditioned = false;
  return RK_OK;
}

/* For the iterative back end, whose first scores are those of its preconditioner. Repeat the
 * batched search while the preconditioner grows, then accept `selected` or refine it with full
 * solves. Returns whether the trials are still the preconditioner's approximations. */
static bool refine_with_solves(rk_lambda_search *search, rk_tuning tuning, rk_trial *selected) {
  rk_ridge *ridge = search->ridge;
  rk_search_action action = RK_REPEAT_SEARCH;
  for (;;) {
    /* The preconditioner's rank may be below a df that the kernel attains. */
    if (search->status == RK_OUT_OF_RANGE && tuning.df > search->max_df &&
        tuning.df < ridge->null.n) {
      search->status = RK_OK;
      selected->lambda = ridge->lambda_min;
    }
    if (search->status == RK_OK)
      action = ridge->methods->choose_search_action(ridge, &selected->lambda);
    if (search->status != RK_OK || action != RK_REPEAT_SEARCH) break;
    search->trial_count = 0;
    *selected = select_lambda(search, tuning, false);
  }
  search->is_unclamped = false;
  if (search->status != RK_OK || isinf(selected->lambda) || is_fixed(tuning)) return false;
  if (action == RK_ACCEPT && isnan(tuning.df) && tuning.grid_size == 0) return true;
  search->trial_count = 0;
  if (!isnan(tuning.df))
    selected->lambda = rk_find_lambda_for_df_near(search, tuning.df, selected->lambda);
  else if (tuning.grid_size > 0)
    selected->lambda = rk_select_from_grid_near(search, tuning.grid_size, tuning.grid,
                                                selected->lambda, action == RK_SEARCH_FAR);
  else
    *selected = rk_select_lambda_near(search, selected->lambda, action == RK_SEARCH_FAR);
  return false;
}

rk_status rk_squared_search(rk_lambda_search *search, rk_tuning tuning, rk_squared_fit *fit) {
  rk_ridge *ridge = search->ridge;
  const bool has_guess = ridge->lambda_guess > 0 && !is_fixed(tuning) && !fit->is_exact_null_fit &&
                         !(tuning.df <= ridge->null.rank);
  fit->selected = has_guess
                      ? (rk_trial){fmax(ridge->lambda_guess, ridge->lambda_min), NAN, NAN, NAN}
                      : select_lambda(search, tuning, fit->is_exact_null_fit);
  const bool needs_no_solve = isinf(fit->selected.lambda) &&
                              (fit->is_exact_null_fit || is_fixed(tuning) || !isnan(tuning.df));
  const bool is_approximate = ridge->methods->choose_search_action && !needs_no_solve &&
                              refine_with_solves(search, tuning, &fit->selected);
  const double approximate_value = fit->selected.value;
  if (is_approximate) fit->selected.value = NAN;
  search->is_unclamped = false;
  fit->selected.df = search->max_df;
  rk_status status = search->status;
  if (status == RK_OK) status = solve_at(ridge, fit->selected.lambda, &fit->solution);
  if (status == RK_OK) status = record_selection(search, fit);
  fit->trial_count =
      search->trial_count - (tuning.grid_size > 1); /* a grid already has that trial */
  /* Shift the approximate values so that they pass through the one exact value. */
  for (int k = 0; is_approximate && k < fit->trial_count - 1; k++)
    if (isfinite(fit->trials[k].lambda))
      fit->trials[k].value += fit->selected.value - approximate_value;
  return status;
}

/* Turn the fit of (y - N beta) / scale into the fit of y. */
static void restore_units(const rk_ridge *ridge, const double *y, const double *beta, double scale,
                          rk_squared_fit *fit) {
  const rk_null_space *null = &ridge->null;
  rk_solution *out = &fit->solution;
  scale_vector(null->n, scale, out->alpha);
  scale_vector(null->n, scale, out->fitted);
  scale_vector(ridge->expansion_size, scale, out->expansion);
  rk_null_space_add(null, 1, beta, out->fitted);
  for (int j = 0; j < null->rank; j++) {
    out->beta[j] = beta[j] + scale * out->beta[j];
    out->trend[j] = beta[j] + scale * out->trend[j];
  }
  out->norm_squared *= scale * scale;
  fit->rss = 0;
  for (int i = 0; i < null->n; i++)
    fit->rss += null->weights[i] * (y[i] - out->fitted[i]) * (y[i] - out->fitted[i]);
  const double shift = 2 * log(scale);
  fit->selected.value += shift;
  for (int k = 0; k < fit->trial_count; k++) fit->trials[k].value += shift;
}

/* The back end sees the response less its null-space fit, scaled to about 1 by a power of two, so
 * that neither a large mean nor extreme units cost digits. */
rk_status rk_squared_minimise(rk_ridge *ridge, rk_tuning tuning, const double *y,
                              rk_squared_fit *fit) {
  const rk_null_space *null = &ridge->null;
  const int n = null->n;
  double *beta = rk_allocate_zeros(null->rank),
         *b = memcpy(fit->solution.alpha, y, n * sizeof(double));
  rk_null_space_residualise(null, b, beta);
  const double size = find_max_magnitude(n, b), scale = size >= DBL_MIN ? ldexp(1, ilogb(size)) : 1;
  fit->is_exact_null_fit =
      n == null->rank || size <= ROUNDING_ULPS * DBL_EPSILON * find_max_magnitude(n, y);
  scale_vector(n, fit->is_exact_null_fit ? 0 : 1 / scale, b);
  tuning.adjustment.prior_rss = tuning.adjustment.prior_rss / scale / scale;

  rk_lambda_search search = {.ridge = ridge,
                             .criterion = tuning.criterion,
                             .adjustment = tuning.adjustment,
                             .null_score = score_null_fit(ridge, b),
                             .trials = fit->trials};
  if (!is_fixed(tuning) || isfinite(tuning.grid[0])) {
    for (int i = 0; i < n; i++) b[i] *= null->weights[i];
    const rk_status load_status = ridge->methods->load(ridge, b);
    if (load_status != RK_OK) return load_status;
  }
  const rk_status status = rk_squared_search(&search, tuning, fit);
  if (status == RK_OK) restore_units(ridge, y, beta, scale, fit);
  return status;
}
