# The Bayesian covariance of a fit. With a flat prior on the null space and the Gaussian process
# prior g ~ GP(0, scale * K / lambda), the fit is the posterior mode. Replacing the loss by its
# quadratic at the fit (the Laplace approximation) makes the posterior Gaussian. See "Intervals" in
# the Methods vignette.
#
# `predict(se.fit = TRUE)` calls `predict_estimands()`, which takes these steps:
#   1. It expresses each reported column as a linear functional of f.
#   2. `build_posteriors()` finds the loss's curvature and `scale`: R/posterior-curvature.R.
#   3. `build_posterior()` dispatches on the fit's back end. The default, R/posterior-kernel.R,
#      factorises the posterior precision by a method from R/posterior-covariance.R.
#      `mix_covariances()` averages such posteriors over the tuned values: R/posterior-tuning.R.
#   4. `summarise_estimand()` takes `sqrt(scale * variances)` from `compute_variances()`, and
#      multiplies it by the slope of the inverse link.

#' A list with an `rkhs_posterior` for each of a fit's functions
#' @param conditional A flag: whether to take the tuned values as known.
#' @noRd
build_posteriors <- function(fit, control = fit$control, conditional = FALSE) {
  reason <- explain_missing_posterior(fit)
  if (!is.null(reason)) abort("unsupported", reason)
  if (!is.null(get_quantile_levels(fit$loss))) {
    return(build_quantile_posteriors(fit, control, conditional))
  }
  if (is_additive(fit)) {
    return(build_additive_posteriors(fit, control, conditional))
  }
  design <- rebuild_design(fit)
  operator <- new_kernel_operator(design$bound, design$inputs, control)
  curvature <- get_stored_curvature(fit) %||% compute_curvature(fit, design)
  check_residual_df(curvature$df)
  posteriors <- Map(function(lambda, k) {
    model <- new_posterior_model(fit, design, operator, curvature, lambda)
    # At lambda = Inf only the null space remains, whichever back end made the fit.
    build_conditional <- function() {
      if (lambda == Inf) {
        return(build_kernel_posterior(model))
      }
      build_posterior(get_backend(fit$solver), model, design)
    }
    mixture <- if (!conditional) build_tuning_mixture(fit, k, model, design)
    covariance <- mix_covariances(mixture, build_conditional)
    new_posterior(covariance, fit, design$basis, lambda, curvature$scale[[k]], curvature$df[[k]])
  }, fit$multiplier, seq_along(fit$multiplier))
  rep_len(posteriors, ncol(fit$predictor$trend))
}

#' A back end's posterior covariance, without the factor `scale`
#' @param model A `posterior_model`. Functionals arrive with `null` in the columns of its `basis`.
#' @return A list of functions:
#'   * `compute_variances(functional, with_correlations)`: the `variances` of the functional's rows
#'     and, if requested, the `correlations` between consecutive rows in some `order` of them.
#'   * `compute_covariance(functional)`: the joint covariance matrix of the functional's rows.
#'   * `compute_entries(functional, pairs)`: that matrix at an index matrix `pairs`, in time linear
#'     in their number.
#'   * `draw_deviations(functional, count)`: a matrix with a column for each of `count` random
#'     draws of mean zero and that covariance. The functional has no `centering`.
#'   * `summarise_sums(functionals, sets)`: a matrix with a column for each set of indices into the
#'     batch `functionals`, which summarises the sum of all rows of those functionals.
#'   * `compute_sum_variances(summaries)`: the variances of those sums. Columns from several batches
#'     may be bound together, so that they share one solve.
#'   * `compute_null_covariance(combinations)`: the covariance matrix of linear combinations of the
#'     coefficients of `basis`. Each class contrast has a matrix, with a row for each combination.
#' @noRd
build_posterior <- function(backend, model, design) {
  UseMethod("build_posterior")
}

#' @export
build_posterior.rkhs_backend <- function(backend, model, design) { # nolint: object_name_linter.
  build_kernel_posterior(model)
}

#' A `posterior_model`: the Gaussian model that approximates a fit at one `lambda`
#'
#' It has the fields of the kernel `operator` at the training rows and of the `curvature`, and:
#'   basis                the well-conditioned basis of the null space, at the training rows
#'   transform, aliased   the map from the null space's columns to `basis`; the columns it omits
#'   has_features         whether g is stored as coefficients of a polynomial kernel's monomials
#'   conditional          whether the kernel is only conditionally positive definite (a spline)
#'   centers, knots       the landmarks' inputs; a cubic spline's knots; or `NULL`
#'   null, layout         as in the fit
#'   cache                see `add_prediction_cache()`
#' @noRd
new_posterior_model <- function(fit, design, operator, curvature, lambda) {
  c(operator, curvature, list(
    lambda = lambda, basis = design$basis$basis, transform = design$basis$transform,
    aliased = design$basis$aliased, has_features = fit$predictor$form == "features",
    conditional = has_spline_kernel(fit$kernel), centers = design$centers,
    knots = fit$predictor$knots, null = fit$null, layout = fit$layout,
    cache = fit$predictor$cache
  ))
}

#' An `rkhs_posterior`
#'
#' It has the functions of `build_posterior()`, but for functionals of the null space's own columns.
#' `compute_null_covariance(combinations, k)` takes one matrix, for the fit's function `k`. Also:
#'   scale            the factor that multiplies every variance that those functions return
#'   df               the degrees of freedom of the t distribution; `Inf` if `scale` is known
#'   noise_variance   the variance of a new response of weight 1
#'   dispersion       the same on the scale of `glm()`
#'   lambda, basis    the penalty's multiplier; the design's `basis`
#' @param covariance A list from `build_posterior()`.
#' @noRd
new_posterior <- function(covariance, fit, basis, lambda, scale, df) {
  change_basis <- function(functional) {
    if (is_additive(fit) || (is_well_conditioned(fit$null) && is.null(fit$shards))) {
      return(functional)
    }
    functional$null <- functional$null %*% basis$transform
    if (!is.null(functional$centering)) functional$centering <- change_basis(functional$centering)
    if (!is.null(functional$blocks)) functional$blocks <- lapply(functional$blocks, change_basis)
    functional
  }
  noise_variance <- scale / (fit$replication$design_effect %||% 1)
  list(
    scale = scale, df = df, noise_variance = noise_variance,
    dispersion = noise_variance * if (fit$loss$is_regression) 1 else 2,
    lambda = lambda, basis = basis,
    compute_variances = function(functional, with_correlations = FALSE) {
      covariance$compute_variances(change_basis(functional), with_correlations)
    },
    compute_covariance = function(functional) {
      covariance$compute_covariance(change_basis(functional))
    },
    compute_entries = function(functional, pairs) {
      covariance$compute_entries(change_basis(functional), pairs)
    },
    draw_deviations = function(functional, count) {
      covariance$draw_deviations(change_basis(functional), count)
    },
    summarise_sums = function(functionals, sets) {
      covariance$summarise_sums(lapply(functionals, change_basis), sets)
    },
    compute_sum_variances = covariance$compute_sum_variances,
    compute_null_covariance = function(combinations, k) {
      loadings <- if (is_multiclass(fit$loss)) build_class_contrasts(fit$loss)[k, ] else 1
      covariance$compute_null_covariance(lapply(loadings, `*`, combinations))
    }
  )
}

#' Whether a loss has neither a curvature nor a working model that supplies one
#' @noRd
lacks_curvature <- function(loss) {
  is_piecewise_linear(loss) && is.null(get_quantile_levels(loss))
}

#' A sentence that says why a fit has no standard errors, or `NULL` if it has them
#' @noRd
explain_missing_posterior <- function(fit) {
  if (lacks_curvature(fit$loss)) {
    paste("The", fit$loss$name, "loss has no curvature, so it gives no standard errors.")
  } else if (any(fit$layout$gram)) {
    "Standard errors need the kernel's values at new pairs, which a precomputed kernel lacks."
  } else if (any(fit$multiplier == 0) && fit$predictor$form != "features") {
    "At lambda = 0 the prior has an infinite variance, so there are no standard errors."
  }
}

#' Warn if fewer than one degree of freedom is left to estimate the covariance's scale
#' @param df A numeric vector from `estimate_covariance_scale()`, with `NaN` for none.
#' @noRd
check_residual_df <- function(df) {
  residual_df <- min(replace(df, is.nan(df), 0))
  if (residual_df < 1) {
    warn(
      "residual_df", "The fit has ", format(residual_df, digits = 2), " residual degrees of ",
      "freedom, too few to estimate the noise variance that standard errors and intervals need.",
      "\nUse a larger `lambda` or a smaller `df`."
    )
  }
}

# Limits on a posterior that the user did not request, as in `summary()` and `plot()`: a few seconds
# of arithmetic, and a dense matrix of 2,000 rows or a factor of 125 columns, whichever is larger.
optional_posterior_limits <- list(flops = 5e10, bytes = 8 * 2000^2, bytes_per_row = 8 * 125)

#' For output that can omit standard errors: a list with the `posteriors`, or else with the `reason`
#' that they are undefined or too expensive
#' @param remedy A string: how to request them whatever their cost.
#' @param conditional A flag for `build_posteriors()`.
#' @noRd
try_posteriors <- function(fit, remedy, conditional = FALSE) {
  limits <- optional_posterior_limits
  report_cost <- function(...) {
    list(reason = paste0(
      "The covariance of this fit to ", format_count(nobs(fit), "row"),
      " is too expensive to compute by default. ", remedy
    ))
  }
  report_condition <- function(condition) list(reason = conditionMessage(condition))
  flops <- count_posterior_flops(get_backend(fit$solver), fit)
  if (flops > limits$flops && is.null(explain_missing_posterior(fit))) {
    return(report_cost())
  }
  control <- fit$control
  control$max_memory <- min(control$max_memory, max(limits$bytes, limits$bytes_per_row * nobs(fit)))
  tryCatch(
    list(posteriors = build_posteriors(fit, control, conditional)),
    representer_error_memory = report_cost, representer_error = report_condition,
    representer_warning_residual_df = report_condition
  )
}

#' The approximate operation count of a back end's posterior; 0 if `max_memory` already bounds it
#' @noRd
count_posterior_flops <- function(backend, fit) {
  UseMethod("count_posterior_flops")
}

#' @export
count_posterior_flops.rkhs_backend <- function(backend, fit) { # nolint: object_name_linter.
  0
}
