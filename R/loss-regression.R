#' Losses for a numeric response
#'
#' With `e` the residual `y - f`:
#'
#' * `loss_squared()` is `e^2`. It fits the mean, and is the default for a numeric response.
#' * `loss_huber()` is `e^2` within `delta`, else `2 * delta * abs(e) - delta^2`: a robust mean.
#' * `loss_epsilon()` is `max(abs(e) - epsilon, 0)`: support vector regression.
#' * `loss_quantile()` is `e * (tau - (e < 0))`, and fits that quantile.
#'
#' All but the first are tuned by cross-validation on the loss itself.
#'
#' Several `tau` give a column each, in increasing order. They share one kernel and each has its own
#' `lambda`. Each is the exact minimiser of its own problem, and `fitted()` and `predict()` then
#' sort every row, so that the curves never cross. Sorting cannot raise their total loss.
#' [predict.rkhs_fit()] gives standard errors and confidence bands for each.
#'
#' @param delta A positive number in the response's units. `NULL` takes 1.345 robust standard
#'   deviations ([mad()]) of the residuals of a pilot fit: squared loss, tuned, and refitted up to
#'   four times with its outliers winsorized. Except for a cubic spline, it takes at most 5,000
#'   rows.
#' @param epsilon A number of at least 0, in the response's units. `NULL` takes `0.1 * sd(y)`,
#'   without gross outliers such as missing-value codes.
#' @param tau A numeric vector of distinct values strictly between 0 and 1.
#' @return A list of class `rkhs_loss`, for the `loss` argument of [fit_rkhs()].
#' @seealso [loss_logistic()], [loss_family()], [loss_cox()] and [loss_custom()] for other
#'   responses.
#' @examples
#' fit_rkhs(dist ~ speed, cars, loss = loss_squared())
#' fit_rkhs(dist ~ speed, cars, loss = loss_huber())
#' fit_rkhs(dist ~ speed, cars, loss = loss_epsilon(5))
#' plot(fit_spline(waiting ~ eruptions, faithful, loss = loss_quantile(c(0.1, 0.5, 0.9))))
#' @export
loss_squared <- function() {
  new_loss(
    "squared", "loss_squared",
    smoothness = "quadratic", is_likelihood = TRUE, has_deviance = TRUE,
    prediction_interval = "gaussian", model_name = "Kernel ridge regression"
  )
}

#' @rdname loss_squared
#' @export
loss_huber <- function(delta = NULL) {
  if (!is.null(delta)) delta <- check_number(delta, "delta", open = TRUE)
  new_loss("Huber", "loss_huber", delta = delta, is_robust = TRUE)
}

#' @rdname loss_squared
#' @export
loss_epsilon <- function(epsilon = NULL) {
  if (!is.null(epsilon)) epsilon <- check_number(epsilon, "epsilon")
  new_loss(
    "epsilon-insensitive", "loss_epsilon",
    epsilon = epsilon, smoothness = "piecewise_linear", is_robust = TRUE,
    has_support_vectors = TRUE, model_name = "Support vector regression"
  )
}

#' @rdname loss_squared
#' @export
loss_quantile <- function(tau = 0.5) {
  is_in_range <- is.numeric(tau) && length(tau) > 0 && isTRUE(all(tau > 0 & tau < 1))
  if (!is_in_range || anyDuplicated(tau)) {
    abort("argument", "`tau` must be distinct numbers strictly between 0 and 1.")
  }
  new_loss(
    "quantile", "loss_quantile",
    tau = sort(as.double(tau)), smoothness = "piecewise_linear", is_robust = TRUE,
    prediction_interval = "none"
  )
}

#' @export
resolve_defaults.loss_epsilon <- function(loss, design, build_pilot) { # nolint: object_name_linter.
  loss$epsilon <- loss$epsilon %||%
    if (length(design$y) > 1) 0.1 * compute_inlier_sd(design$y) else 0
  loss
}

# Outliers would oversmooth a single pilot fit and inflate its residuals. So refit to a winsorized
# response until `delta` falls by less than 10%.
#' @export
resolve_defaults.loss_huber <- function(loss, design, build_pilot) { # nolint: object_name_linter.
  if (!is.null(loss$delta)) {
    return(loss)
  }
  pilot <- build_pilot()
  y <- pilot$y
  n <- length(y)
  centre <- stats::median(y)
  scale <- compute_robust_scale(y - centre)
  response <- pmin(pmax(y, centre - 8 * scale), centre + 8 * scale)
  for (iteration in 1:5) {
    fit <- pilot$fit(response)
    residuals <- y - fit$fitted
    shrinkage <- sqrt(max(n - fit$df, 1) / n)
    previous_delta <- loss$delta
    loss$delta <- max(1.345 * stats::mad(residuals) / shrinkage, 1e-6 * scale)
    limit <- 2 * loss$delta + abs(stats::median(residuals))
    if (isTRUE(loss$delta > 0.9 * previous_delta)) break
    response <- fit$fitted + pmin(pmax(residuals, -limit), limit)
  }
  loss
}

#' @export
build_problem.loss_squared <- function(loss, design) { # nolint: object_name_linter.
  build_pointwise_specs(design, "huber", Inf)
}

#' A piecewise-linear spec for each element of `lower`, the slope at negative residuals
#' @param ... Passed to `new_piecewise_spec()`.
#' @noRd
build_residual_specs <- function(design, lower, ...) {
  centred <- centre_response(design$y, design)
  lapply(lower, function(slope) {
    subproblem <- list(
      weights = design$weights, target = centred$y, lower = rep(slope, length(design$y))
    )
    new_piecewise_spec(design, list(subproblem), start = centred$start, scale = centred$scale, ...)
  })
}

#' @export
build_problem.loss_epsilon <- function(loss, design) { # nolint: object_name_linter.
  build_residual_specs(design, -1, epsilon = loss$epsilon, width = 2)
}

#' @export
build_problem.loss_quantile <- function(loss, design) { # nolint: object_name_linter.
  build_residual_specs(design, loss$tau - 1)
}

#' The names of several quantiles, or `NULL`
#' @noRd
name_quantiles <- function(loss) {
  if (has_sorted_link(loss)) paste0(100 * loss$tau, "%")
}

#' Sort each row of a matrix
#' @noRd
sort_rows <- function(values) {
  matrix(values[order(row(values), values)], nrow(values), ncol(values), byrow = TRUE)
}

#' The slope of a robust loss in the residual, beyond `get_tail_start()`. The default is -1 or 1.
#' @param residuals A numeric vector, of which only the signs matter.
#' @return A matrix with a row for each residual and a column for each response.
#' @noRd
compute_tail_slopes <- function(loss, residuals) {
  UseMethod("compute_tail_slopes")
}

#' @export
compute_tail_slopes.rkhs_loss <- function(loss, residuals) { # nolint: object_name_linter.
  matrix(sign(residuals))
}

#' @export
compute_tail_slopes.loss_huber <- function(loss, residuals) { # nolint: object_name_linter.
  matrix(2 * loss$delta * sign(residuals))
}

#' @export
compute_tail_slopes.loss_quantile <- function(loss, residuals) { # nolint: object_name_linter.
  outer(-(residuals < 0), loss$tau, "+")
}

#' The absolute residual beyond which a robust loss is linear
#' @noRd
get_tail_start <- function(loss) {
  UseMethod("get_tail_start")
}

#' @export
get_tail_start.rkhs_loss <- function(loss) { # nolint: object_name_linter.
  max(loss$delta, loss$epsilon, 0)
}

#' The levels `tau` of a quantile loss, or `NULL`
#' @noRd
get_quantile_levels <- function(loss) {
  if (inherits(loss, "loss_quantile")) loss$tau
}

#' Whether each row of the link is sorted, so that several quantile curves do not cross
#' @noRd
has_sorted_link <- function(loss) {
  length(get_quantile_levels(loss)) > 1
}

#' The half-width of the tube of residuals in which the loss is zero, or `NULL` if it has none
#' @noRd
get_tube_width <- function(loss) {
  if (inherits(loss, "loss_epsilon")) loss$epsilon
}
