# On few rows, the restricted likelihood can be greatest where the smooths reproduce the response.
# Tuning then runs again with a safeguard, so every other fit keeps its exact REML estimates.

#' The tuned state of an additive model, as from `tune_with_refinement()`
#'
#' Laplace's approximation grows without bound once the curves separate two classes, so the
#' variances are then tuned on the quadratic model at the unpenalised terms' fit. An interpolant has
#' to outweigh the prior on the noise fraction that `fit_rkhs()` uses.
#' @inheritParams tune_with_refinement
#' @noRd
tune_additive_model <- function(model, start = NULL) {
  state <- tune_with_refinement(model, start)
  if (length(state$df) == 0) {
    return(state)
  }
  if (is_separated(state)) {
    return(tune_with_refinement(c(model, expands_at_null_fit = TRUE)))
  }
  if (is_interpolant(state)) {
    regularised <- tune_with_refinement(c(model, has_noise_prior = TRUE))
    if (regularised$value < state$value - log(min_noise_density)) {
      return(regularised)
    }
  }
  state
}

#' Whether the likelihood of binary responses exceeds 1/2, so that every row is classified correctly
#' @noRd
is_separated <- function(state) {
  spec <- state$model$spec
  is_binary <- !(spec$has_counts %||% !identical(spec$kind, "logistic"))
  is_binary && state$quadratic$loss < log(2)
}

is_interpolant <- function(state) {
  is_quadratic(state$model$loss) && state$model$contrasts - sum(state$df) < min_tuned_residual_df
}

#' The best state under the quadratic model at the fit of the unpenalised terms alone
#' @param state A list from `solve_quadratic_model()`, whose variances start the search.
#' @param initial A numeric vector from `choose_initial_variances()`.
#' @noRd
maximise_reml_at_null_fit <- function(model, state, initial) {
  null_fit <- minimise_additive_loss(
    model, initial - max_log_lambda_ratio, 0 * state$coefficients, laplace_tolerance
  )
  start <- solve_quadratic_model(model, null_fit$quadratic, initial) %||% null_fit
  tuned <- maximise_quadratic_reml(model, start)
  state <- minimise_additive_loss(model, tuned$log_variances, tuned$coefficients, laplace_tolerance)
  replace(state, "converged", state$converged && tuned$converged)
}
