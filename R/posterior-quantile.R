# The posterior of a quantile fit. The check loss has no curvature, so a Gaussian working model
# replaces it. With d the conditional density at the quantile, a row's working response is
# f + (tau - (y < f)) / d, whose variance is the sandwich tau (1 - tau) / d^2.
#
# The density comes from a location-scale model of the residuals: an additive regression gives each
# row's log scale, and a difference quotient gives the density of the standardised residuals.

# The regression for the scale takes at most `max_rows` rows, and tries each of `knot_counts`.
residual_scale_limits <- list(max_rows = 5000, knot_counts = c(2, 3, 5, 9, 17), rows_per_knot = 8)

#' `build_posteriors()` for a fit under the quantile loss
#' @noRd
build_quantile_posteriors <- function(fit, control, conditional) {
  design <- if (is_additive(fit)) {
    encode_design(get_active_frame(fit), fit, fit$predictor$null_basis)
  } else {
    rebuild_design(fit)
  }
  # The residuals are those of the whole model, whichever terms `predict()` excludes.
  whole_fit <- fit
  whole_fit$predictor$terms <- NULL
  links <- as.matrix(compute_unsorted_link(whole_fit))
  covariates <- cbind(design$inputs$values, design$basis$basis)
  lapply(seq_len(ncol(links)), function(k) {
    working <- build_quantile_model(fit, design, links[, k], covariates, fit$loss$tau[k])
    build <- if (is_additive(fit)) build_additive_quantile_covariance else build_quantile_covariance
    covariance <- build(fit, k, design, working, control, conditional)
    basis <- if (!is_additive(fit)) design$basis
    lambda <- fit$multiplier[[k]]
    posterior <- new_posterior(covariance, fit, basis, lambda, working$scale, working$df)
    c(posterior, list(system = covariance$system))
  })
}

#' The working model at one quantile: its `weights`, `link`, `residuals`, `scale` and `df`
#' @param link A numeric vector: the fitted quantile at the design's rows, without any offset.
#' @param covariates A numeric matrix of variables that the residuals' scale may depend on.
#' @noRd
build_quantile_model <- function(fit, design, link, covariates, tau) {
  residuals <- c(design$outcome$response) - (design$outcome$offset %||% 0) - link
  # The fit interpolates about as many rows as it has df, and those say nothing of the density.
  is_free <- abs(residuals) > 1e-5 * stats::quantile(abs(residuals), 0.75, names = FALSE) +
    1e-10 * max(abs(link))
  if (sum(is_free) < 4) {
    abort(
      "unsupported", "The quantile fit has fewer than 4 nonzero residuals, too few to estimate ",
      "the density that standard errors need.\nUse a larger `lambda` or more rows."
    )
  }
  scales <- estimate_residual_scales(residuals, cbind(link, covariates), which(is_free))
  sparsity <- estimate_sparsity((residuals / scales)[is_free], tau)
  densities <- 1 / (sparsity$value * scales)
  weights <- design$weights
  mean_density <- stats::weighted.mean(densities, weights)
  design_effect <- sum(weights^2) / sum(weights) * (fit$replication$design_effect %||% 1)
  list(
    weights = weights * densities^2 / (2 * mean_density), link = link,
    residuals = is_free * (tau - (residuals < 0)) / densities,
    scale = tau * (1 - tau) * design_effect / (2 * mean_density), df = sparsity$df
  )
}

#' The `value` of the reciprocal density at the `tau` quantile of `residuals`, by a difference
#' quotient with the bandwidth of Hall and Sheather (1988); and its `df`, the rows that it spans
#' @noRd
estimate_sparsity <- function(residuals, tau) {
  count <- length(residuals)
  z <- stats::qnorm(tau)
  bandwidth <- (stats::qnorm(0.975)^2 * 1.5 * stats::dnorm(z)^2 / (2 * z^2 + 1) / count)^(1 / 3)
  bandwidth <- max(bandwidth, 2 / count)
  repeat {
    levels <- pmin(pmax(tau + c(-1, 1) * bandwidth, 0), 1)
    width <- diff(stats::quantile(residuals, levels, names = FALSE))
    if (width > 0 || bandwidth >= 1) break
    bandwidth <- 2 * bandwidth # tied residuals
  }
  list(value = max(width, 1e-8) / diff(levels), df = count * diff(levels))
}

#' Each row's scale, from a stagewise additive regression of the log absolute `residuals`
#' @param rows An integer vector: the rows to fit.
#' @noRd
estimate_residual_scales <- function(residuals, covariates, rows) {
  count <- min(length(rows), residual_scale_limits$max_rows)
  rows <- rows[round(seq(1, length(rows), length.out = count))]
  sizes <- abs(residuals[rows])
  response <- log(sizes + 0.1 * stats::quantile(sizes, 0.25, names = FALSE))
  log_scales <- rep(mean(response), length(residuals))
  candidates <- seq_len(ncol(covariates))
  penalty <- log(count) / 2 + 1 + log(length(candidates)) / 2
  while (length(candidates) > 0) {
    remainder <- response - log_scales[rows]
    terms <- lapply(candidates, function(j) fit_scale_term(covariates[rows, j], remainder, penalty))
    gains <- vapply(terms, `[[`, 1, "gain")
    best <- which.max(gains)
    if (gains[best] <= 0) break
    x <- covariates[, candidates[best]]
    log_scales <- log_scales +
      stats::approx(terms[[best]]$knots, terms[[best]]$values, x, rule = 2)$y
    candidates <- candidates[gains > 0 & seq_along(gains) != best]
  }
  exp(log_scales)
}

#' The piecewise-linear regression of `y` on `x`, as `knots` and `values`, with the greatest `gain`
#' in twice the log likelihood less `penalty` for each slope. A `gain` of 0 means no term.
#' @noRd
fit_scale_term <- function(x, y, penalty) {
  limits <- residual_scale_limits
  best <- list(gain = 0)
  for (count in limits$knot_counts[limits$knot_counts * limits$rows_per_knot <= length(x)]) {
    knots <- unique(stats::quantile(x, (seq_len(count) - 1) / (count - 1), names = FALSE, type = 1))
    if (length(knots) < 2 || diff(range(knots)) <= 1e-10 * max(abs(knots))) break
    position <- stats::approx(knots, seq_along(knots), x)$y
    basis <- pmax(1 - abs(outer(position, seq_along(knots), "-")), 0)
    regression <- stats::.lm.fit(basis, y)
    gain <- length(x) * log(sum(y^2) / sum(regression$residuals^2)) - penalty * (length(knots) - 1)
    if (is.finite(gain) && gain > best$gain) {
      best <- list(gain = gain, knots = knots, values = regression$coefficients)
    }
  }
  best
}

#' The functions of `build_posterior()` for quantile `k`
#' @param working A list from `build_quantile_model()`.
#' @noRd
build_quantile_covariance <- function(fit, k, design, working, control, conditional) {
  weights <- working$weights
  lambda <- fit$multiplier[[k]]
  curvature <- new_curvature(
    function(x) x$compute_crossprod(weights),
    list(scale = rep(working$scale, k), df = rep(Inf, k)), weights,
    score = weights * working$residuals
  )
  operator <- new_kernel_operator(design$bound, design$inputs, control)
  model <- new_posterior_model(fit, design, operator, curvature, lambda)
  mixture <- if (!conditional && has_tuning_uncertainty(fit, working$scale)) {
    link <- working$link
    if (fit$solver == "spline" && lambda < Inf) {
      # The spline's mixture expands about the working model's own minimiser.
      response <- link + working$residuals
      smoothed <- smooth_columns(
        replace(design, "weights", list(weights)), response, lambda, control, name = "spline"
      )
      model$score <- lambda * drop(smoothed$alpha)
      link <- response - model$score / weights
    }
    fit$active <- NULL
    fit$fitted <- matrix(link + (design$outcome$offset %||% 0), length(link), k)
    build_tuning_mixture(fit, k, model, design)
  }
  mix_covariances(mixture, function() {
    if (lambda == Inf) {
      return(build_kernel_posterior(model))
    }
    build_posterior(get_backend(fit$solver), model, design)
  })
}

#' `build_quantile_covariance()` for an additive fit, with its `system`
#' @noRd
build_additive_quantile_covariance <- function(fit, k, design, working, control, conditional) {
  predictor <- fit$predictor
  model <- list(basis = predictor$basis, control = control)
  quadratic <- compute_weighted_information(design, model, working$weights)
  predictor$information <- quadratic$information
  predictor$coefficients <- predictor$coefficients[, k, drop = FALSE]
  predictor$log_variances <- predictor$log_variances + compute_log_multiplier(fit$multiplier[[1]]) -
    compute_log_multiplier(fit$multiplier[[k]])
  predictor$df <- compute_component_df(model, quadratic, predictor$log_variances) %||%
    abort_singular_posterior()
  fit[c("predictor", "multiplier", "norm_squared")] <-
    list(predictor, fit$multiplier[[k]], fit$norm_squared[[k]])
  system <- new_additive_system(fit, control)
  scale <- list(scale = working$scale, df = Inf)
  row_scores <- working$weights * working$residuals
  mixture <- if (!conditional) build_additive_mixture(system, scale, control, row_scores)
  c(mix_covariances(mixture, function() build_additive_covariance(system)), list(system = system))
}
