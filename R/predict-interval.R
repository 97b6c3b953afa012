# Standard errors and intervals of an estimand; see R/predict-estimands.R.

is_conformal <- function(fit, request) {
  request$interval == "prediction" && fit$loss$prediction_interval == "conformal"
}

#' The fit's posteriors, or `NULL` if the `request` needs none
#' @noRd
build_requested_posteriors <- function(fit, request) {
  is_bayesian <- request$interval != "none" && !is_conformal(fit, request)
  if (is_bayesian && request$interval == "prediction") check_prediction_interval(fit)
  if (is_bayesian || request$se_fit) build_posteriors(fit, conditional = request$conditional)
}

#' A matrix with the column `fit` and, as requested, `se` and the limits `lwr` and `upr`
#' @param posterior An `rkhs_posterior`, or `NULL` if the request needs none.
#' @param weights A numeric vector: the precisions of new responses, for a prediction interval.
#' @param half_width A numeric vector for a conformal interval; `NULL` takes it from `posterior`.
#' @noRd
summarise_estimand <- function(estimand, posterior, request, weights = NULL, half_width = NULL) {
  estimate <- estimand$estimate
  back_transform <- estimand$back_transform %||% identity
  se <- NULL
  if (!is.null(posterior)) {
    moments <- posterior$compute_variances(estimand$functional, request$interval == "simultaneous")
    se <- sqrt(posterior$scale * moments$variances)
    quantile <- stats::qt((1 + request$level) / 2, posterior$df)
    half_width <- half_width %||% switch(request$interval,
      confidence = quantile * se,
      prediction = quantile * sqrt(se^2 + posterior$noise_variance / weights),
      simultaneous = compute_critical_value(moments$correlations, request$level, posterior$df) * se
    )
    if (!is.null(estimand$jacobian)) se <- se * abs(estimand$jacobian)
  }
  limits <- if (request$interval == "prediction" && !is.null(estimand$count_loss)) {
    family <- build_predictive_family(estimand$count_loss, posterior$dispersion)
    link_se <- sqrt(posterior$scale * moments$variances)
    compute_count_limits(estimate, link_se, weights, family, request$level)
  } else if (!is.null(half_width)) {
    list(back_transform(estimate - half_width), back_transform(estimate + half_width))
  }
  cbind(
    fit = back_transform(estimate), se = if (request$se_fit) se,
    lwr = if (!is.null(limits)) do.call(pmin, limits),
    upr = if (!is.null(limits)) do.call(pmax, limits)
  )
}

#' The critical value of a band that covers all rows with a probability of at least `level`
#'
#' This is the Hotelling-Naiman tube bound along the sequence of rows. The band fails either at the
#' first row or by an upcrossing between consecutive rows, whose probability is at most proportional
#' to the angle between them, and at most the tail probability of one row (Bonferroni).
#' @param correlations A numeric vector: the correlations between consecutive rows.
#' @noRd
compute_critical_value <- function(correlations, level, df) {
  if (is.nan(df)) {
    return(NaN)
  }
  angles <- sort(acos(pmin(abs(correlations[is.finite(correlations)]), 1)))
  arc_lengths <- c(0, cumsum(angles))
  compute_excess_error <- function(value) {
    tail <- 2 * stats::pt(-value, df)
    crossing_rate <- if (df == Inf) exp(-value^2 / 2) / pi else (1 + value^2 / df)^(-df / 2) / pi
    tube_count <- findInterval(tail / crossing_rate, angles) # steps where the tube bound is smaller
    tail * (1 + length(angles) - tube_count) + crossing_rate * arc_lengths[tube_count + 1] -
      (1 - level)
  }
  # The pointwise and Bonferroni quantiles bracket the root.
  bracket <- stats::qt(1 - (1 - level) / 2 / c(1, length(angles) + 1), df)
  # As `df` tends to 0 the quantiles' squares overflow, which leaves only Bonferroni's bound.
  if (!is.finite((1.01 * bracket[2])^2 / df)) {
    return(bracket[2])
  }
  if (compute_excess_error(bracket[1]) <= 0) {
    return(bracket[1])
  }
  stats::uniroot(compute_excess_error, bracket * c(1, 1.01), tol = 1e-10)$root
}

#' Raise an error unless the loss has a Gaussian or count prediction interval
#' @noRd
check_prediction_interval <- function(fit) {
  if (fit$loss$prediction_interval != "gaussian" && !has_count_distribution(fit$loss)) {
    abort(
      "unsupported", "The ", fit$loss$name, " loss has no prediction interval. The squared, Huber ",
      "and epsilon-insensitive losses do, as do the Poisson, quasi-Poisson, negative binomial and ",
      "binomial families",
      if (!is.null(get_quantile_levels(fit$loss))) ", and two quantiles make one", "."
    )
  }
}

#' The user's `weights` at the complete `rows`. As in `predict.lm()`, the default is 1 for new rows
#' and the fit's trials or weights for the training rows.
#' @noRd
resolve_prediction_weights <- function(fit, rows, weights) {
  if (is.null(weights) && !rows$is_training && !is.null(fit$data$outcome$weights)) {
    warn(
      "weights", "The fit was weighted, but the new responses have a weight of 1. Give `weights`."
    )
  }
  trials <- if (is_binomial(fit$loss)) fit$data$outcome$trials
  weights <- weights %||% (if (rows$is_training) trials %||% fit$weights) %||% 1
  if (is.atomic(weights) && length(weights) == 1) weights <- rep(weights, rows$total_count)
  weights <- as_row_values(weights, "weights", rows$total_count, "`newdata`")[rows$indices]
  check_weights(c(weights[!is.na(weights)], 1))
  weights
}
