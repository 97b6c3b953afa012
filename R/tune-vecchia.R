# Tuning on the nearest-neighbour back end, by Vecchia's approximation of the restricted likelihood.
# It has the interface of the block likelihood, with all the rows as one block.

#' A problem like that of `build_block_problem()`, with the likelihood's `terms`; or `NULL`
#' @param data A list from `build_block_data()`.
#' @param kernel A kernel with numbers for its parameters, whose metric defines the neighbours.
#' @noRd
build_vecchia_problem <- function(data, kernel) {
  bound <- bind_kernel(kernel, data$design$layout)
  points <- new_metric_points(bound, compute_kernel_coordinates(bound, data$design$inputs))
  ordering <- order_sites(points)
  rows <- c(ordering$rows, seq_along(ordering$sites)[-ordering$rows])
  problem <- build_block_problem(data, list(rows))
  if (!is.null(problem)) {
    problem$terms <- sample_likelihood_terms(length(rows))
    count <- get_neighbor_count(data$control)
    if (length(rows) > complete_likelihood_rows) count <- ceiling(tuning_neighbor_fraction * count)
    problem$terms$neighbors <- find_predecessors(
      take_metric_points(points, rows), count, problem$threads, problem$terms$rows
    )
  }
  problem
}

#' The `rows` whose conditionals the likelihood sums, and the `multiplicities` of the rows that each
#' stands for. The coarse rows are all taken, and each finer scale has equally many.
#' @param row_count A count.
#' @noRd
sample_likelihood_terms <- function(row_count) {
  multiplicities <- pmax(seq_len(row_count) / complete_likelihood_rows, 1)
  rows <- which(!duplicated(ceiling(cumsum(1 / multiplicities))))
  list(rows = rows, multiplicities = diff(c(rows, row_count + 1)))
}

#' The `kernel`, `parameters`, `point` and `lambda` that maximise the Vecchia likelihood, and
#' whether the search `converged`. They are the start's if the null space fits the response exactly.
#' @param model A list from `new_kernel_model()`.
#' @param start A numeric vector: a point.
#' @inheritParams build_vecchia_problem
#' @noRd
maximise_vecchia_likelihood <- function(model, start, data) {
  get_kernel <- function(point) set_kernel_parameters(model$kernel, model$groups, point)
  problem <- build_vecchia_problem(data, get_kernel(start)$kernel)
  best <- list(point = start, converged = TRUE)
  if (!is.null(problem)) {
    objective <- build_block_objective(model, problem, data$design)
    max_gradient <- max_vecchia_gradient * sqrt(length(problem$rows))
    best <- descend_objective(start, objective, model, data, max_gradient)
  }
  c(get_kernel(best$point), list(
    point = best$point, lambda = model$lambda / exp(best$point[length(best$point)]),
    converged = best$converged
  ))
}

#' Whether the Vecchia back end will make the fit, and its likelihood should estimate the kernel.
#' Only blocks compare automatic kernels, and down-weight the outliers that a robust loss ignores.
#' @param kernel A kernel with numbers for its parameters.
#' @noRd
is_tuned_by_vecchia <- function(kernel, design, settings) {
  if (settings$compare || settings$loss$is_robust || !settings$solver %in% c("auto", "vecchia")) {
    return(FALSE)
  }
  design$bound <- bind_kernel(kernel, design$layout)
  settings$solver == "vecchia" ||
    (suits_vecchia(design, settings) && rank_backends(design, settings)[1] == "vecchia")
}

# A ridge fit starts its search from the likelihood's lambda, and on many sites ends there.
#' @export
tune_backend.backend_vecchia <- function(backend, design, settings, # nolint: object_name_linter.
                                         is_ranked) {
  backend <- build_backend(design, settings, "vecchia")
  tuning <- settings$tuning
  if (is_ridge_solve(settings) && length(tuning$lambda) != 1) {
    estimate <- settings$kernel_estimate
    # A scan of lengthscales has moved the kernel from the one that this lambda belongs to.
    lambda <- if (is.null(estimate$history)) estimate$search_info$vecchia_lambda
    backend$problem$lambda_guess <- lambda %||%
      estimate_vecchia_lambda(estimate$kernel %||% settings$kernel, design, settings)
    backend$problem$accepts_guess <- tuning$criterion == "reml" && NCOL(design$y) == 1 &&
      length(backend$site_rows) > max_refined_lambda_sites
  }
  results <- tune_lambda(design, backend, settings, is_ranked)
  if (is.null(results$failure)) check_nugget(backend, bind_statistics(results, design$responses))
  if (settings$solver == "auto" && is.null(results$failure)) {
    inform(
      "vecchia", "An exact fit of ", format_count(length(design$weights), "row"), " would take ",
      "too long or need too much memory, so each site is conditioned on its ",
      format_count(backend$neighbor_count, "nearest neighbour"), " (Vecchia's approximation).\n",
      "Use `solver = \"exact\"` to insist, or set `neighbors` in `rkhs_control()`."
    )
  }
  list(backend = backend, results = results)
}

#' The lambda that maximises the Vecchia likelihood under one `kernel`
#' @noRd
estimate_vecchia_lambda <- function(kernel, design, settings) {
  design$shuffle <- design$shuffle %||% compute_row_order(design)
  data <- build_block_data(design, settings)
  model <- new_kernel_model(kernel, data$design, list())
  maximise_vecchia_likelihood(model, 0, data)$lambda
}

#' Warn if a smooth kernel needed a nugget that is not negligible beside the noise
#' @param statistics A list from `bind_statistics()`.
#' @noRd
check_nugget <- function(backend, statistics) {
  lambda <- min(statistics$lambda %||% statistics$best_lambda, Inf)
  fraction <- backend$nugget * mean(backend$problem$weights) / lambda
  is_raised <- backend$nugget > 2 * relative_nuggets[1] * backend$problem$mean_variance
  if (is_raised && isTRUE(fraction > max_nugget_fraction)) {
    warn(
      "solver", "The kernel is too smooth for nearest neighbours. They needed a nugget of ",
      signif(fraction, 2), " times the noise variance, which the fit takes for signal.\n",
      "Use `solver = \"landmark\"`, or `kernel_matern()` with a smaller `nu`."
    )
  }
}
