# The working response on which a squared-loss fit approximates the fit under any loss.

#' A list of `y`, a vector or matrix that depends on the predictors as the fit under `loss` will,
#' and its `weights`
#' @noRd
build_surrogate <- function(loss, design) {
  UseMethod("build_surrogate")
}

#' @export
build_surrogate.rkhs_loss <- function(loss, design) {
  list(y = matrix(winsorize(design$y)), weights = design$weights)
}

#' @export
build_surrogate.loss_squared <- function(loss, design) {
  list(y = design$y, weights = design$weights)
}

# A predictor may move an extreme quantile but not the mean, so each tail gets an indicator column.
#' @export
build_surrogate.loss_quantile <- function(loss, design) {
  extremes <- range(loss$tau, 0.5)
  thresholds <- stats::quantile(design$y, extremes[abs(extremes - 0.5) > 0.2], names = FALSE)
  if (length(thresholds) == 0) {
    return(NextMethod())
  }
  list(y = cbind(winsorize(design$y), outer(design$y, thresholds, ">")), weights = design$weights)
}

#' @export
build_surrogate.loss_binomial <- function(loss, design) {
  build_class_surrogate(design)
}

#' @export
build_surrogate.loss_hinge <- function(loss, design) {
  build_class_surrogate(design)
}

#' @export
build_surrogate.loss_family <- function(loss, design) {
  if (is_binomial(loss)) build_class_surrogate(design) else build_newton_surrogate(loss, design)
}

#' @export
build_surrogate.loss_cox <- function(loss, design) {
  residuals <- compute_martingale_residuals(design$outcome, compute_start_offset(design))
  list(y = residuals, weights = design$weights)
}

#' @export
build_surrogate.loss_custom <- function(loss, design) {
  y <- design$outcome$response
  if (is.factor(y)) {
    build_class_surrogate(design)
  } else if (is.numeric(y) && !is.matrix(y)) {
    NextMethod()
  } else {
    build_newton_surrogate(loss, design)
  }
}

#' Proportions, or an indicator column for each class; two classes need only one
#' @noRd
build_class_surrogate <- function(design) {
  y <- design$outcome$response
  if (!is.factor(y)) {
    return(list(y = as.double(y), weights = design$weights))
  }
  classes <- which(tabulate(y) > 0)
  if (length(classes) <= 2) classes <- classes[1]
  list(y = outer(as.integer(y), classes, "==") + 0, weights = design$weights)
}

#' The working response and weights of the first Newton step
#' @noRd
build_newton_surrogate <- function(loss, design) {
  zeros <- numeric(length(design$weights))
  spec <- build_problem(loss, design)[[1]]
  derivatives <- .Call(ffi_compute_loss_curvature, spec, zeros, matrix(0, length(zeros), 0))
  if (!is.finite(derivatives$loss)) abort_loss_domain()
  curvature <- derivatives$working / design$weights
  weights <- design$weights * pmax(curvature, 1e-6 * compute_robust_scale(curvature))
  list(y = winsorize(derivatives$score / weights), weights = weights)
}

#' Centre at the median, and clip at `outlier_limit` median absolute deviations
#' @noRd
winsorize <- function(values) {
  values <- values - stats::median(values)
  limit <- outlier_limit * compute_robust_scale(values)
  pmin(pmax(values, -limit), limit)
}
