# From the solution on an additive model's iterative path to what `new_rkhs_fit()` stores.

# The result has the fields of `solve_at.path_additive()`. Its `state` is that of the first
# function; without one Hessian, its information is that of the mean curvature.
#' @export
solve_at.path_additive_iterative <- function(path, selections, # nolint: object_name_linter.
                                             history = NULL) {
  result <- solve_at.path_iterative(path, selections, history)
  result$solutions <- lapply(result$solutions, function(solution) {
    replace(solution, "expansion", list(c(solution$trend, solution$expansion)))
  })
  design <- path$design
  loss <- path$settings$loss
  model <- path$model
  spec <- path$spec
  multiplier <- result$results[[1]]$statistics[["multiplier"]]
  log_variances <- path$log_variances - compute_log_multiplier(multiplier)
  scale <- list(dispersion = spec$dispersion)
  if (is_quadratic(loss) || is_piecewise_linear(loss) || is_multiclass(loss)) {
    quadratic <- compute_weighted_information(design, model, path$curvature * design$weights)
  } else {
    model[c("design", "loss", "spec", "start")] <- list(design, loss, spec, spec$start)
    model <- set_basis(model, model$basis)
    coefficients <- result$solutions[[1]]$expansion
    null <- seq_len(model$null_rank)
    coefficients[null] <- coefficients[null] - spec$start
    quadratic <- compute_quadratic_model(model, coefficients)
    link <- compute_chunk_link(model$chunk, transform_rows(model$basis, coefficients))
    scale$sums <- summarise_scores(differentiate_chunk_loss(model$chunk, link))
  }
  df <- compute_component_df(model, quadratic, log_variances) %||% rep(NaN, length(log_variances))
  c(result, list(
    scale = scale, kernel = build_additive_kernel(model, path$kernel_weights),
    state = list(model = model, log_variances = log_variances, df = df, quadratic = quadratic)
  ))
}
