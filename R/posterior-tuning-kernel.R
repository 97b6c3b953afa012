# The `tuning_mixture` under any kernel. Tuning matters where the fit has few degrees of freedom,
# and there a few Nystrom features represent the kernel. Their spectrum gives the likelihood and the
# mean at every lambda. The fit's own back end gives the variances at the nodes.

# With d penalised df, the first-order correction to the mean variance is a fraction of about
# 0.4 / d. Beyond `max_df` it is omitted. The features need `min_df_fraction` of the fit's df.
tuning_features <- list(max_df = 50, base_count = 24, count_per_df = 4, min_df_fraction = 0.6)

#' @param model A `posterior_model` with the fields that `build_tuning_mixture()` adds.
#' @noRd
build_kernel_mixture <- function(fit, k, model, design) {
  if (model$penalised_df > tuning_features$max_df * model$block_count) {
    return(NULL)
  }
  count <- tuning_features$count_per_df * ceiling(model$penalised_df / model$block_count) +
    tuning_features$base_count * min(ncol(model$inputs$values), 3) + ncol(model$basis)
  centers <- if (is.null(fit$shards)) select_spectrum_centers(model, count)
  # The null space absorbs its part of the link, which would only add rounding error.
  if (is.null(fit$shards)) model$link <- as.matrix(qr.resid(qr(model$basis), model$link))
  analyse_kernel <- function(kernel) {
    if (!identical(kernel, fit$kernel)) {
      operator <- new_kernel_operator(bind_kernel(kernel, fit$layout), model$inputs, model$control)
      model[names(operator)] <- operator
    }
    moments <- if (is.null(fit$shards)) {
      compute_working_moments(model, centers)
    } else {
      get_stored_moments(fit, k, model, count)
    }
    spectrum <- diagonalise_moments(moments, model)
    if (!is.null(spectrum)) {
      scan <- scan_spectrum(spectrum, model$likelihood$count)
      c(spectrum, list(kernel = kernel, model = model, scan = scan))
    }
  }
  reference <- analyse_kernel(fit$kernel)
  if (!represents_fit(reference, model)) {
    return(NULL)
  }
  spectra <- list_lengthscale_spectra(fit, reference, centers, analyse_kernel)
  max_log_weight <- max(vapply(spectra, function(x) max(x$scan$log_weights), 1))
  weights <- lapply(spectra, function(x) exp(x$scan$log_weights - max_log_weight))
  weights <- lapply(weights, `/`, sum(unlist(weights)))
  list(
    nodes = build_kernel_nodes(spectra, weights, reference, get_backend(fit$solver), design),
    compute_shifts = build_kernel_shifts(spectra, weights, reference)
  )
}

#' Whether a `spectrum` has most of the fit's df, and its objective is above rounding error
#' @noRd
represents_fit <- function(spectrum, model) {
  if (is.null(spectrum) || model$likelihood$objective < 1e-9 * spectrum$null_objective) {
    return(FALSE)
  }
  df <- sum(spectrum$values / (spectrum$values + model$lambda))
  model$lambda > min(spectrum$values) / 100 &&
    df + 0.1 >= tuning_features$min_df_fraction * model$penalised_df
}

#' The `nodes` of the mixture. Each takes the mean lengthscale of its side of the posterior of df.
#' @param weights A list with the normalised weights of each spectrum's `scan`.
#' @noRd
build_kernel_nodes <- function(spectra, weights, reference, backend, design) {
  df <- unlist(lapply(spectra, function(spectrum) spectrum$scan$df))
  indices <- rep(seq_along(spectra), lengths(weights))
  weights <- unlist(weights)
  rule <- compute_variance_rule(df, weights)
  likelihood <- reference$model$likelihood
  # The features leave some of the fit's signal in their objective.
  omitted <- scan_spectrum(reference, 0, -log(reference$model$lambda))$objective /
    likelihood$objective
  Map(function(node, weight) {
    own <- weights * (length(rule$nodes) == 1 | (df > sum(weights * df)) == (node == rule$nodes[1]))
    spectrum <- spectra[[round(sum(own * indices) / sum(own))]]
    interpolate <- function(values) interpolate_at_df(spectrum$scan$df, values, node)
    model <- spectrum$model
    model$lambda <- exp(-interpolate(spectrum$scan$log_variances))
    design$bound <- model$bound
    covariance <- build_posterior(backend, model, design)
    scale <- interpolate(spectrum$scan$objective) / omitted / likelihood$contrasts
    list(
      covariance = if (length(spectra) > 1) rebind_summands(covariance, spectrum) else covariance,
      weight = weight, scale_ratio = scale / likelihood$scale
    )
  }, rule$nodes, rule$weights)
}

#' The mixture's `compute_shifts()`. Each mean is taken about that of the features at the tuned
#' values, so that most of their approximation error cancels.
#' @inheritParams build_kernel_nodes
#' @noRd
build_kernel_shifts <- function(spectra, weights, reference) {
  model <- reference$model
  totals <- vapply(weights, sum, 1)
  is_used <- totals > 1e-4
  rules <- lapply(spectra[is_used], function(spectrum) compute_node_means(spectrum, spectrum$scan))
  evaluators <- Map(function(x, rule) x$build_evaluator(rule$means), spectra[is_used], rules)
  evaluate_reference <- reference$build_evaluator(
    as.matrix(reference$scores / (reference$values + model$lambda))
  )
  node_weights <- unlist(Map(function(rule, total) total * rule$weights, rules, totals[is_used]))
  function(functional) {
    bounds <- lapply(spectra[is_used], bind_spectrum_summand, functional)
    shifts <- evaluate_centered(functional, function(x) {
      do.call(cbind, Map(function(evaluate, bound) evaluate(x, bound), evaluators, bounds)) -
        drop(evaluate_reference(x, functional$bound))
    })
    shifts * rep(sqrt(node_weights / model$likelihood$scale), each = nrow(shifts))
  }
}
