# Deviance and Pearson residuals of the training rows.

#' The values of `type` that `residuals()` takes under a loss
#' @noRd
list_residual_types <- function(loss) {
  c(
    "response", if (loss$is_survival) c("martingale", "deviance"),
    if (!is.null(get_family(loss))) c("deviance", "pearson")
  )
}

#' Unlabelled residuals, with a column for each response
#' @param type A string from `list_residual_types()`.
#' @noRd
compute_typed_residuals <- function(fit, type) {
  values <- compute_training_residuals(fit)
  outcome <- fit$data$outcome
  if (type %in% c("response", "martingale")) {
    return(values)
  }
  if (fit$loss$is_survival) {
    has_event <- outcome$response[, ncol(outcome$response)] == 1
    half_deviance <- -values
    half_deviance[has_event] <- half_deviance[has_event] - log1p(-values[has_event])
    return(sign(values) * sqrt(2 * pmax(half_deviance, 0)))
  }
  weights <- outcome$weights %||% rep(1, NROW(values))
  if (is_quadratic(fit$loss)) {
    return(values * sqrt(weights))
  }
  family <- get_family(fit$loss)
  means <- family$linkinv(fit$fitted)
  if (type == "pearson") {
    return(values * sqrt(weights / family$variance(means)))
  }
  y <- encode_classes(outcome$response, fit$loss)
  sign(values) * sqrt(pmax(family$dev.resids(y, means, weights), 0))
}
