# The ratios of an additive model's variances, under a loss that has no restricted likelihood of one
# function. They come from surrogates that do: squared loss on pseudo-data, or the logistic loss of
# each class against the rest.

#' The loss under which the variances are tuned
#' @noRd
choose_surrogate_loss <- function(loss) {
  if (loss$is_robust) {
    loss_squared()
  } else if (loss$needs_calibration || is_multiclass(loss)) {
    replace(loss_logistic(), "classes", list(c("0", "1")))
  } else {
    loss
  }
}

#' A list of results of `tune_additive_model()`, one for each quantile or class. One on pseudo-data
#' also has the loss's `curvature`.
#' @param plan A `plan_additive_iterative`.
#' @noRd
tune_surrogates <- function(plan) {
  loss <- plan$settings$loss
  model <- plan$model
  if (loss$is_robust) {
    return(lapply(seq_along(plan$settings$specs), tune_on_pseudo_data, plan))
  }
  if (!loss$needs_calibration && !is_multiclass(loss)) {
    discounted <- apply_copy_discount(model, plan$copies, plan$settings$tuning)
    return(list(tune_additive_model(discounted)))
  }
  classes <- encode_classes(plan$design$outcome$response, loss)
  lapply(if (is_multiclass(loss)) seq_along(loss$classes) - 1 else 1, function(class) {
    model$design$outcome$response <- as.double(classes == class)
    tune_additive_model(add_loss_problem(model, plan$settings$tuning))
  })
}

#' `tune_additive_model()` under squared loss for the response `y`, with the `fitted` values
#' @noRd
tune_on_response <- function(model, y) {
  model$design$y <- y
  model$check_sample$y <- y[match(model$check_sample$inputs$rows, model$design$inputs$rows)]
  state <- tune_additive_model(add_loss_problem(model, NULL))
  link <- compute_chunk_link(state$model$chunk, transform_rows(state$basis, state$coefficients))
  state$fitted <- drop(link) + evaluate_start(model$design, state$model$start)
  state
}

#' Alternate between REML on pseudo-data and the loss's own fit at the resulting variances
#' @param index The index of the quantile, or 1.
#' @noRd
tune_on_pseudo_data <- function(index, plan) {
  design <- plan$design
  settings <- plan$settings
  spec <- settings$specs[[index]]
  deviations <- winsorize(design$y)
  response <- stats::median(design$y) + deviations
  state <- tune_on_response(plan$model, response)
  fitted <- state$fitted
  min_scale <- max(min_pseudo_scale_ratios * c(
    mean(abs(response - fitted)), compute_robust_scale(deviations)
  ))
  compute_pseudo_data <- function(fitted) {
    compute_pseudo_residuals(settings$loss, design$y - fitted, design$weights, index, min_scale)
  }
  level <- get_quantile_levels(settings$loss)[index] %||% 0.5
  fitted <- fitted + stats::quantile(design$y - fitted, level, names = FALSE)
  pseudo <- compute_pseudo_data(fitted)
  control <- replace(settings$control, "tolerance", pseudo_data_tolerance)
  for (round in seq_len(pseudo_data_rounds)) {
    path <- build_additive_path(design, settings, state$basis, state$log_variances)
    path$spec <- spec
    solved <- run_solver(path, new_solve_options(pseudo$curvature, control, is_final = TRUE))
    fitted <- solved$solutions[[1]]$fitted + drop(design$basis$basis %*% spec$start)
    pseudo <- compute_pseudo_data(fitted)
    state <- tune_on_response(plan$model, fitted + pseudo$residuals)
  }
  c(state, pseudo["curvature"])
}

#' One state for several surrogates: their mean variances, on each smooth's finest block. It has the
#' `tuned_df` of `get_block_df()`, and the first surrogate's `curvature`.
#' @param states A list from `tune_surrogates()`.
#' @noRd
merge_surrogates <- function(states) {
  merged <- states[[1]]
  collect <- function(get_values) do.call(cbind, lapply(states, get_values))
  for (state in states[-1]) {
    is_finer <- state$refinement$resolutions > merged$refinement$resolutions
    for (field in c("blocks", "resolutions", "changes")) {
      merged$refinement[[field]][is_finer] <- state$refinement[[field]][is_finer]
    }
  }
  merged$log_variances <- log(rowMeans(exp(collect(function(state) state$log_variances))))
  merged$df <- rowMeans(collect(function(state) state$df))
  merged$tuned_df <- do.call(pmax, lapply(states, get_block_df))
  merged$converged <- all(collect(function(state) state$converged))
  merged
}
