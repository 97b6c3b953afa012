# Class weights and binomial totals, which multiply the case weights.

#' Multiply an outcome's `weights` by the binomial totals and the class weights. The outcome keeps
#' the factors that later steps need: `trials` for the log-likelihood, and `case_weights`.
#' @param outcome A list: a frame's `response` and any `weights`, with no missing values.
#' @param class_weights The user's argument, not yet validated.
#' @noRd
combine_weights <- function(outcome, loss, class_weights) {
  y <- outcome$response
  if (!is.null(outcome$weights)) check_weights(outcome$weights)
  if (is.matrix(y) && is_binomial(loss)) {
    totals <- y[, 1] + y[, 2]
    outcome$response <- y[, 1] / replace(totals, totals == 0, 1)
    if (!is.null(outcome$weights)) outcome$trials <- totals
    outcome$weights <- (outcome$weights %||% 1) * totals
  }
  if (!is.null(class_weights)) {
    outcome$case_weights <- outcome$weights %||% rep(1, NROW(y))
    outcome$weights <- outcome$case_weights * get_row_class_weights(outcome, loss, class_weights)
  }
  outcome
}

#' Validate `class_weights`, and return the weight of each row's class
#' @inheritParams combine_weights
#' @noRd
get_row_class_weights <- function(outcome, loss, class_weights) {
  y <- as_classes(outcome$response, loss)
  if (is.null(y)) abort("argument", "`class_weights` needs a response of classes.")
  if (identical(class_weights, "balanced")) {
    return(compute_balanced_weights(y, outcome$case_weights))
  }
  labels <- names(class_weights)
  is_valid <- is.numeric(class_weights) && all(is.finite(class_weights) & class_weights >= 0)
  if (!is_valid || !are_unique_names(labels) || !all(labels %in% levels(y))) {
    abort(
      "argument", "`class_weights` must be \"balanced\", or numbers of at least 0 that are named ",
      "by class: ", format_list(levels(y)), "."
    )
  }
  replace(rep(1, nlevels(y)), match(labels, levels(y)), class_weights)[y]
}

#' The ratio of the score's variance to the Hessian that class weights cause. They add no
#' information, so REML divides by this dispersion to avoid overfitting the rare classes.
#' @param outcome A list from `combine_weights()`, on the rows of positive weight.
#' @noRd
compute_class_weight_dispersion <- function(outcome) {
  if (is.null(outcome$case_weights)) {
    return(1)
  }
  stats::weighted.mean(outcome$weights / outcome$case_weights, outcome$weights)
}

#' For each row of the factor `y`, the `compute_balancing_factors()` of its class
#' @noRd
compute_balanced_weights <- function(y, weights) {
  compute_balancing_factors(as.vector(tapply(weights, y, sum, default = 0)))[y]
}

#' Multipliers that make the classes' `totals` of weight equal and preserve their sum
#' @noRd
compute_balancing_factors <- function(totals) {
  sum(totals) / sum(totals > 0) / replace(totals, totals == 0, 1)
}
