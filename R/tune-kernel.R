# The search for a kernel's free parameters, at every size and for every loss and back end.

#' The fields of `tune_kernel()` that concern the kernel
#' @param backend An `rkhs_backend`, or `NULL` if that depends on the kernel.
#' @noRd
search_kernel <- function(design, backend, settings) {
  result <- maximise_block_likelihood(design, settings)
  result <- result[intersect(c("kernel", "parameters", "converged", "search_info"), names(result))]
  if (needs_lengthscale_scan(result, design, settings)) {
    result <- scan_lengthscales(result, design, backend, settings)
  }
  if (!result$converged) {
    warn(
      "not_converged", "The search over kernel parameters stopped at its limit of ",
      format_count(settings$control$max_iterations, "iteration"), ". The fit is exact for the ",
      "best kernel so far.\nRaise `max_iterations` in `rkhs_control()`."
    )
  }
  result
}

#' The estimate of the settings' kernel, or of the best automatic one, with its `search_info`
#'
#' Its steps pass on a *search*: the `data`, the `problem` of its blocks, the `models` by name, and
#' the `estimate` of the model that is `given`. Where the Vecchia likelihood has the last step, the
#' `search_info` has its `vecchia_lambda`.
#' @noRd
maximise_block_likelihood <- function(design, settings) {
  data <- build_block_data(design, settings)
  model <- new_kernel_model(settings$kernel, data$design)
  is_refined <- is_tuned_by_vecchia(model$start, design, settings)
  is_only_start <- is_refined && length(data$design$weights) > complete_likelihood_rows
  if (is_only_start) data$max_block_counts <- start_block_counts
  problem <- build_block_problem(data, select_blocks(data, model$start))
  is_null_fit <- is.null(problem) || identical(settings$tuning$lambda, Inf)
  if (is_null_fit || length(model$group_index) == 1) {
    return(list(kernel = model$start, converged = TRUE))
  }
  search <- list(
    data = data, problem = problem, estimate = estimate_kernel(model, problem, data),
    models = c(list(given = model), if (settings$compare) list_auto_models(data$design))
  )
  search <- try_short_lengthscales(search)
  if (settings$loss$is_robust) search <- down_weight_outliers(search)
  estimate <- if (is_only_start) search$estimate else select_candidate(search, settings)
  if (is_refined && !isTRUE(estimate$search_info$is_untuned)) {
    refined <- maximise_vecchia_likelihood(model, estimate$point, data)
    return(c(refined, list(search_info = list(vecchia_lambda = refined$lambda))))
  }
  blocks <- search$problem$blocks
  estimate$search_info$block_count <- length(blocks)
  estimate$search_info$block_size <- length(blocks[[1]]$rows)
  estimate
}

#' The search with the rows that a robust loss would all but ignore down-weighted, and its estimate
#' made again
#' @noRd
down_weight_outliers <- function(search) {
  model <- search$models$given
  blocks <- lapply(search$problem$blocks, `[[`, "rows")
  for (round in seq_len(max_outlier_rounds)) {
    weights <- search$data$design$weights
    outliers <- find_outlier_rows(search$estimate$errors[, 1], search$problem$rows, weights)
    if (length(outliers) == 0) break
    search$data$design$weights[outliers] <- outlier_weight * weights[outliers]
    search$problem <- build_block_problem(search$data, blocks) %||% search$problem
    starts <- list(search$estimate$point, new_start(model))
    search$estimate <- estimate_kernel(model, search$problem, search$data, starts)
  }
  search
}

#' The rows with gross errors that are not yet down-weighted
#' @param errors A numeric vector: the weighted errors at `rows`, an integer vector.
#' @param weights A numeric vector with a value for every row.
#' @noRd
find_outlier_rows <- function(errors, rows, weights) {
  errors <- errors / sqrt(weights[rows])
  errors <- errors - stats::median(errors)
  is_outlier <- abs(errors) > outlier_limit * compute_robust_scale(errors)
  unique(rows[which(is_outlier & weights[rows] > outlier_weight * max(weights))])
}
