#' Tests of the null space's coefficients. car's default method would take `coef()`, which also has
#' the alphas.
#' @param model An `rkhs_fit`.
#' @param ... Arguments of `car::linearHypothesis()`.
#' @exportS3Method car::linearHypothesis
#' @noRd
linearHypothesis.rkhs_fit <- function(model, ...) { # nolint: object_name_linter.
  fit <- check_fit(model)
  check_single_function(fit, "`linearHypothesis()`")
  covariance <- vcov(fit, complete = FALSE)
  NextMethod(coef. = coef(fit, "null")[rownames(covariance)])
}
