# The stored fit of an additive model.
#
# Its predictor, of the form "additive", has the `basis`, the `coefficients` on it, and:
#   log_variances, information   what its posterior precision is built from; see R/path-additive.R
#   df                           each variance component's, without its unpenalised part
#   scale                        the `dispersion` and `sums` for `estimate_covariance_scale()`
#   is_shift_invariant           whether the loss identifies only differences of f
#   null_basis                   the `transform` and `aliased` of the design's null-space basis
#   centring, means              see `compute_centring()`; each centred curve's mean over the rows
#   terms                        the indices of the terms that `predict()` keeps, or `NULL` for all
# The fit's `beta` has only the parametric coefficients, which include those means.

#' The sum of the kernels of a model's variance components
#' @param weights A numeric vector: the weight of each.
#' @noRd
build_additive_kernel <- function(model, weights) {
  blocks <- model$basis$blocks
  blocks <- blocks[order(vapply(blocks, `[[`, 1L, "index"))]
  parts <- do.call(c, lapply(blocks, list_component_kernels, model$sample$layout))
  new_kernel_node("kernel_sum", unname(Map(function(kernel, weight) {
    replace(kernel, "weight", weight * (kernel$weight %||% 1))
  }, as.list(parts), weights)))
}

#' @export
new_rkhs_fit.path_additive <- function(path, result) { # nolint: object_name_linter.
  model <- result$state$model
  path$design$bound <- bind_kernel(result$kernel, path$design$layout)
  path$backend$state <- result$state
  fit <- NextMethod()
  fit$predictor$centring <- compute_centring(model)
  fit$predictor$means <- compute_curve_means(fit)
  beta <- fit$predictor$trend + fit$predictor$centring$loadings %*% fit$predictor$means
  beta[path$design$basis$aliased, ] <- NA
  dimnames(beta) <- list(fit$null$names, NULL)
  is_reported <- is_parametric_column(fit$null) & (fit$loss$has_intercept | seq_len(nrow(beta)) > 1)
  fit$beta <- beta[is_reported, , drop = FALSE]
  fit$predictor$scale <- result$scale
  if (!is.null(model$series)) {
    fit$autocorrelation <- c(
      correlation = model$correlation, lag = model$series$lag,
      log_determinant = model$chunk$log_determinant
    )
  }
  class(fit) <- c("rkhs_additive", class(fit))
  fit
}

#' @export
build_predictor.backend_additive <- function(backend, design, # nolint: object_name_linter.
                                             solutions, alpha) {
  state <- backend$state
  basis <- state$model$basis
  basis$blocks <- lapply(basis$blocks, function(block) {
    block[c("candidates", "widest_bin", "parameter_groups")] <- NULL
    if (block$kind == "kernel") block["groups"] <- NULL
    if (block$kind == "kernel") block$kernel <- map_leaves(block$kernel, trim_leaf_closure)
    block
  })
  new_predictor(
    "additive", get_trend(design, solutions), as.matrix(bind_results(solutions, "expansion")),
    is_shift_invariant = ignores_constant(state$model$loss, state$model$spec),
    basis = basis, log_variances = state$log_variances, df = state$df,
    information = state$quadratic$information, null_basis = design$basis[c("transform", "aliased")]
  )
}
