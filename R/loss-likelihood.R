# The log-likelihood of a loss that is the deviance of a GLM family.

#' The family whose deviance a loss of one function is, or `NULL`
#' @noRd
get_family <- function(loss) {
  if (!is_multiclass(loss)) {
    loss$family %||%
      switch(class(loss)[1], loss_squared = stats::gaussian(), loss_logistic = stats::binomial())
  }
}

#' That family if it has a likelihood, or `NULL`
#' @noRd
get_likelihood_family <- function(loss) {
  family <- get_family(loss)
  # An extended family, which a fit saved by 0.6.1 may have, gives `aic` other arguments.
  if (!is.null(family$aic) && !inherits(family, "extended.family")) family
}

#' Whether `logLik.glm()` counts an estimated scale for a family
#' @noRd
has_scale <- function(family) {
  is.na(family[["dispersion"]] %||% if (family$family %in% scaled_families) NA else 1)
}

# The families whose scale is estimated if they have no `dispersion`, which is new in R 4.3.
scaled_families <- c("gaussian", "Gamma", "inverse.gaussian")

#' The log-likelihood as `logLik.glm()` has it, or one shard's additive part of that
#' @param fit An `rkhs_fit` whose loss has a `get_likelihood_family()`.
#' @param outcome A list: its outcome on the rows of positive weight.
#' @param deviance A number: that of all the data.
#' @param fraction A number: these rows' fraction of the data. The shards' fractions sum to 1.
#' @param grouped A flag: whether any row of the data has more than one binomial trial.
#' @noRd
compute_log_likelihood <- function(fit, outcome, deviance, fraction = 1,
                                   grouped = any(outcome$trials > 1)) {
  family <- get_likelihood_family(fit$loss)
  means <- family$linkinv(as.vector(take_rows(fit$fitted, fit$active %||% TRUE)))
  y <- encode_classes(outcome$response, fit$loss)
  ones <- rep(1, length(y))
  weights <- outcome$weights %||% ones
  trials <- outcome$trials %||% ones
  aic <- if (grouped) {
    # binomial() ignores `trials` unless one exceeds 1, so a row of weight 0 supplies that one.
    family$aic(c(y, 0), c(trials, 2), c(means, 0.5), c(weights, 0), deviance)
  } else {
    family$aic(y, ones, means, weights, fraction * deviance)
  }
  constant <- if (fraction < 1) compute_aic_constant(family, y[1], means[1]) else 0
  fraction * has_scale(family) - (aic - (1 - fraction) * constant) / 2
}

#' The term of a family's `aic` that is not a sum over rows, such as 2 for an estimated scale
#' @param y,mean Numbers: a valid response and mean.
#' @noRd
compute_aic_constant <- function(family, y, mean) {
  compute_aic <- function(row_count) {
    ones <- rep(1, row_count)
    suppressWarnings(family$aic(y * ones, ones, mean * ones, ones, row_count))
  }
  constant <- 2 * compute_aic(1) - compute_aic(2)
  if (is.finite(constant)) constant else 0
}
