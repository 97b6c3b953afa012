# Tuning on shards: the kernel and the landmarks are chosen on the sample, and lambda on all rows.

# The plan is that of the sample. It also has the `sharded_design` and the `sampled_choices`.
#' @export
plan_tuning.design_shards <- function(design, settings) { # nolint: object_name_linter.
  if (is_additive_kernel(settings$kernel)) {
    return(plan_additive_shard_tuning(design, settings))
  }
  settings <- restrict_shard_settings(settings)
  sampled_choices <- list_sampled_choices(settings)
  sample <- extract_uniform_sample(design$sample_design)
  sample$sites <- find_sites(sample)
  settings$kernel <- choose_kernel_scaling(sample, settings)
  sample$bound <- bind_kernel(settings$kernel, sample$layout)
  check_shard_problem(sample, settings)
  plan <- new_tuning_plan(sample, resolve_settings(settings, sample))
  plan[c("sharded_design", "sampled_choices")] <- list(design, sampled_choices)
  class(plan) <- c("plan_shards", class(plan))
  plan
}

#' @export
run_tuning.plan_shards <- function(plan) { # nolint: object_name_linter.
  settings <- plan$settings
  design <- plan$sharded_design
  row_count <- count_rows(design)
  result <- tune_on_sample(plan)
  result$replication <- estimate_shard_replication(plan$design, result$kernel, settings)
  redundant_rows <- row_count - (result$replication$effective_rows %||% row_count)
  settings$tuning$adjustment <- new_criterion_adjustment(settings$tuning, redundant_rows)
  result$path <- build_shard_path(design, result, settings)
  result$results <- check_solver_status(select_lambda(result$path), result$path$backend)
  if (!is.null(result$search_info$held_out_lambda)) {
    path <- result$path
    path$settings$tuning[c("lambda", "searched")] <- list(result$search_info$held_out_lambda, FALSE)
    selections <- check_solver_status(select_lambda(path), path$backend)
    result$results <- prepend_trials(selections, result$results)
  }
  if (length(design$sample_design$sample_indices) < row_count) {
    result$sampled_choices <- plan$sampled_choices
  }
  result
}

# The search starts from the last lambda, as each trial costs passes.
#' @export
retune_lambda.plan_shards <- function(plan, result, loss) { # nolint: object_name_linter.
  settings <- result$path$settings
  settings$loss <- loss
  path <- result$path <- build_shard_path(plan$sharded_design, result, settings)
  if (is.null(result$search_info$held_out_lambda)) {
    statistics <- result$results[[1]]$statistics
    path$settings$warm_starts[c("log_ratio", "curvature")] <-
      statistics[c("log_ratio", "curvature")]
  } else {
    path$settings$tuning[c("lambda", "searched")] <- list(result$search_info$held_out_lambda, FALSE)
  }
  result$results <- check_solver_status(select_lambda(path), path$backend)
  result
}

#' The design of the uniform sample, with one more row for each class that it lacks
#' @param sample_design A design from `build_sample_design()`.
#' @noRd
extract_uniform_sample <- function(sample_design) {
  classes <- as_classes(sample_design$outcome$response, sample_design$loss)
  rows <- union(sample_design$sample_indices, which(!duplicated(classes)))
  sample <- subset_rows(sample_design, rows)
  sample$shuffle <- compute_row_order(sample)
  sample
}

#' Reject the unsupported problems that can be recognised only from the data
#' @param sample A design from `extract_uniform_sample()`.
#' @noRd
check_shard_problem <- function(sample, settings) {
  if (sample$total_rows > .Machine$integer.max) {
    abort("unsupported", "A fit can have at most ", format_count(.Machine$integer.max, "row"), ".")
  }
  if (!is.null(sample$responses) && !is.null(settings$penalty)) {
    abort("unsupported", "With `shards()`, a `penalty` takes one response. Fit each on its own.")
  }
  if (!is_separable(sample$loss, sample)) {
    abort_on_shards(
      paste("A", sample$loss$name, "loss that is not a sum over the rows"),
      "Its `hessian` must be a vector."
    )
  }
}

#' A tuning result, as from `tune_kernel()`, with the `kernel` and the landmark `centers`
#' @noRd
tune_on_sample <- function(plan) {
  sample <- plan$design
  settings <- plan$settings
  if (plan$strategy != "lambda") {
    if (!is_ridge_solve(settings)) plan$settings$specs <- build_tuning_specs(sample, settings)
    result <- tune_kernel(plan)
    result$centers <- result$backend$centers
  } else {
    check_sampled_kernel(sample, settings)
    grown <- if (is.null(sample$centers %||% settings$landmarks)) grow_centers(sample, settings)
    result <- list(
      kernel = settings$kernel, converged = TRUE, history = grown$history,
      search_info = if (isTRUE(grown$capped)) list(capped = TRUE),
      centers = sample$centers %||% grown$centers %||%
        draw_centers(settings$landmarks, sample, settings, TRUE)
    )
  }
  # Unlike a fit in memory, this stores a multinomial's full Hessian and a term for each class pair.
  block_count <- max(length(settings$loss$classes) - 1, 1)
  landmark_count <- nrow(result$centers$values)
  check_memory(
    40 * (block_count * landmark_count)^2, settings$control,
    paste("A fit from shards with", format_count(landmark_count, "landmark")),
    "use fewer `landmarks`"
  )
  result
}

#' An estimate, from the sample, of `summarise_replication()` on all rows. A site may span shards,
#' so the criterion discounts every row by the same design effect.
#' @inheritParams check_shard_problem
#' @param kernel A kernel with its tuned values.
#' @noRd
estimate_shard_replication <- function(sample, kernel, settings) {
  tuning <- settings$tuning
  has_only_copies <- is.null(sample$sites) && tuning$is_default && is_tuned(settings, sample)
  if (!tuning$pools_sites && !has_only_copies) {
    return(NULL)
  }
  settings$kernel <- kernel
  sample$bound <- bind_kernel(kernel, sample$layout)
  correlation <- if (has_only_copies) 1 else tuning$site_correlation
  sizes <- tabulate(sample$sites %||% seq_along(sample$weights)) * sample$copy_count
  effects <- compute_design_effects(
    sizes, correlation %||% estimate_site_correlation(sample, settings), compute_within_rank(sample)
  )
  effects$effective_rows <- effects$effective_rows * sample$total_rows / sum(sizes)
  if (max(effects$by_site) > 1) effects[c("design_effect", "effective_rows")]
}
