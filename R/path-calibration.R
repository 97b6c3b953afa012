# What cross-validating the final fit gives: Platt scaling, which turns the decision values of a
# hinge loss into class probabilities, and the residuals of conformal prediction intervals.

#' A fit's `calibration` or `conformal_residuals`, if tuning has the folds for them or the fit will
#' not keep the kernel matrix. Otherwise they are computed when a prediction needs them.
#' @param multiplier A number: the selected one.
#' @param fold_start A list from `select_multiplier()`, or `NULL`.
#' @noRd
cross_validate_solution <- function(path, multiplier, fold_start) {
  loss <- path$settings$loss
  tuning <- path$settings$tuning
  folds <- tuning$folds
  if (loss$needs_calibration && (!is.null(folds) || any(path$design$layout$gram))) {
    folds <- folds %||% assign_folds(NULL, path$design)
    return(list(calibration = calibrate_decision_values(path, multiplier, folds, fold_start)))
  }
  has_default_folds <- !is.null(folds) && is.null(tuning$given_folds) && tuning$criterion == "cv"
  if (loss$prediction_interval == "conformal" && has_default_folds) {
    list(conformal_residuals = compute_conformal_residuals(path, multiplier, folds, fold_start))
  }
}

#' For each subproblem, the out-of-fold prediction of each of its rows. The search's states are
#' feasible only for the problem and folds that it had.
#' @inheritParams cross_validate_solution
#' @param folds An integer vector.
#' @noRd
predict_held_out_rows <- function(path, multiplier, folds, fold_start) {
  is_feasible <- identical(fold_start$folds, folds) && identical(fold_start$spec, path$spec)
  states <- if (is_feasible) fold_start$states
  evaluate_lambdas(path, multiplier, folds = folds, fold_states = states)$held_out
}

#' For each subproblem of a hinge loss, a column of the intercept and slope that give its log odds
#' @inheritParams predict_held_out_rows
#' @noRd
calibrate_decision_values <- function(path, multiplier, folds, fold_start = NULL) {
  design <- path$design
  weights <- design$outcome$case_weights %||% design$weights
  mapply(function(values, subproblem) {
    values <- values + (design$outcome$offset %||% 0)
    fit_sigmoid(values, subproblem$lower == 0, weights[subproblem$rows %||% TRUE])
  }, predict_held_out_rows(path, multiplier, folds, fold_start), path$spec$subproblems)
}

#' The absolute held-out residuals, scaled to unit weight, in increasing order
#' @inheritParams predict_held_out_rows
#' @noRd
compute_conformal_residuals <- function(path, multiplier, folds, fold_start = NULL) {
  design <- path$design
  held_out <- predict_held_out_rows(path, multiplier, folds, fold_start)[[1]]
  residuals <- design$y - drop(design$basis$basis %*% path$spec$start) - held_out
  sort(abs(residuals) * sqrt(design$weights))
}

#' The targets stop short of 0 and 1, so the curve is finite even if the values separate the classes
#' @param values,weights Numeric vectors.
#' @param positive A logical vector.
#' @noRd
fit_sigmoid <- function(values, positive, weights) {
  weights <- weights / mean(weights)
  counts <- c(sum(weights[!positive]), sum(weights[positive]))
  targets <- c(1 / (counts[1] + 2), (counts[2] + 1) / (counts[2] + 2))[positive + 1]
  flat <- c(stats::qlogis(mean(weights * targets)), 0)
  centre <- mean(values)
  spread <- stats::sd(values)
  if (!(spread > 1e-8 * max(abs(values)))) {
    return(flat)
  }
  line <- suppressWarnings(stats::glm.fit(
    cbind(1, (values - centre) / spread), targets, weights,
    start = flat, family = stats::quasibinomial(), control = list(maxit = 100)
  ))$coefficients
  if (isTRUE(line[2] > 0)) c(line[1] - line[2] * centre / spread, line[2] / spread) else flat
}
