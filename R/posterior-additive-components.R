#' Standard deviations of random effects
#'
#' The estimated standard deviation of each random term of an additive model, and of its noise.
#' Under squared loss they are the REML estimates, as from `lme4::VarCorr()`.
#'
#' A random term's is on the scale of the link, and a slope's is per unit of its variable. That of
#' `"Residual"` is for a row of weight 1. For a family it is the square root of the dispersion,
#' which is 1 for `binomial` and `poisson`. The Cox and quantile losses have none, so it is `NA`.
#' The hinge and epsilon-insensitive losses have no scale for any term, so all are `NA`.
#'
#' @param fit An `rkhs_fit` from [fit_additive()].
#' @return A data frame with the columns `term` and `sd`. It has a row for each random term, in the
#'   formula's order, and then `"Residual"`. A fit of several quantiles has those rows for each,
#'   and the column `tau`.
#' @seealso [`coef(fit, "random")`][coef.rkhs_fit] for the effect of each group.
#' @examples
#' fit <- fit_additive(weight ~ s(Time) + (Time || Chick), ChickWeight)
#' get_variance_components(fit)
#' @export
get_variance_components <- function(fit) {
  fit <- check_fit(fit)
  check_additive_fit(fit, "`get_variance_components()`")
  tau <- get_quantile_levels(fit$loss)
  if (is.null(tau)) {
    stored <- fit$predictor$scale
    scale <- NA_real_
    if (!is_piecewise_linear(fit$loss)) {
      scale <- estimate_covariance_scale(fit, stored$dispersion, stored$sums)$scale
    }
    dispersion <- scale / (fit$replication$design_effect %||% 1) *
      if (fit$loss$is_survival) NA else if (fit$loss$is_regression) 1 else 2
    return(build_component_table(fit, scale, dispersion))
  }
  tables <- lapply(build_posteriors(fit, conditional = TRUE), function(posterior) {
    build_component_table(posterior$system$fit, posterior$scale, NA)
  })
  table <- do.call(rbind, tables)
  if (length(tau) > 1) table$tau <- rep(tau, each = nrow(tables[[1]]))
  table
}

#' @param scale,dispersion Numbers: the posterior's scale, and the variance of the noise.
#' @noRd
build_component_table <- function(fit, scale, dispersion) {
  terms <- list_random_terms(fit)
  components <- vapply(terms, function(term) term$block$components[term$index], 1)
  variances <- c(scale * exp(fit$predictor$log_variances[components]), dispersion)
  data.frame(term = c(names(terms), "Residual"), sd = sqrt(unname(variances)))
}
