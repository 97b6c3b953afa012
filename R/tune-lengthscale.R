# The block likelihood knows nothing of a criterion, folds, df, lambda or landmarks that the user
# gives. The fit's own criterion then chooses a common factor for the estimated lengthscales.

#' Whether the user's arguments constrain the fit beyond what the block likelihood assumes
#' @param estimate A list with the tuned `parameters`.
#' @noRd
needs_lengthscale_scan <- function(estimate, design, settings) {
  tuning <- settings$tuning
  is_constrained <- !tuning$is_default || !tuning$searched || !is.null(settings$penalty$radius) ||
    !is.null(design$centers %||% settings$landmarks)
  # That likelihood is REML on all the rows, and allows for a given lambda.
  is_vecchia_reml <- !is.null(estimate$search_info$vecchia_lambda) && is_ridge_solve(settings) &&
    tuning$criterion == "reml" && is.null(tuning$df)
  is_constrained && !is_vecchia_reml &&
    any(startsWith(as.character(names(estimate$parameters)), "lengthscale"))
}

#' An estimate with its lengthscales times the best factor, and the `history` of
#' the other factors. With many rows, the criterion is that of a sample.
#' @param estimate A list with the `kernel` and its tuned `parameters`.
#' @param backend An `rkhs_backend`, or `NULL` if that depends on the kernel.
#' @noRd
scan_lengthscales <- function(estimate, design, backend, settings) {
  has_landmarks <- !is.null(design$centers %||% settings$landmarks)
  labels <- NULL
  if (is.null(backend)) {
    rows <- sample_search_rows(design, if (has_landmarks) landmark_sample else max_direct_rows)
    if (length(rows) < length(design$weights)) labels <- list(rows = length(rows))
    problem <- subset_problem(design, settings, rows)
    design <- problem$design
    settings <- problem$settings
    if (!has_landmarks) settings$solver <- "exact"
  }
  is_lengthscale <- startsWith(names(estimate$parameters), "lengthscale")
  trials <- list()
  compute_value <- function(log_factor) {
    key <- format(log_factor)
    trials[[key]] <<- trials[[key]] %||% evaluate_kernel(design, backend, settings, list(
      kernel = scale_lengthscales(estimate$kernel, settings$kernel, exp(log_factor)),
      parameters = estimate$parameters * exp(log_factor * is_lengthscale), labels = labels
    ))
    trials[[key]]$value
  }
  is_precise <- is_ridge_solve(settings) && !is.null(backend)
  best <- format(
    minimise_on_lattice(compute_value, scan_steps[[if (is_precise) "fine" else "coarse"]])
  )
  estimate[c("kernel", "parameters")] <- trials[[best]][c("kernel", "parameters")]
  others <- if (is.null(labels)) trials[names(trials) != best] else trials
  estimate$history <- unname(Filter(function(trial) !is.null(trial$statistics), others))
  estimate$search_info$held_out_lambda <- NULL
  estimate$search_info$scan_rows <- length(design$weights)
  estimate
}

#' A kernel with its tuned lengthscales multiplied by `factor`
#' @param given The kernel as the user gave it, or one leaf if all of them were tuned.
#' @noRd
scale_lengthscales <- function(kernel, given, factor) {
  is_tuned <- vapply(list_kernel_leaves(given), has_free_lengthscale, NA)
  count <- 0
  map_leaves(kernel, function(leaf) {
    count <<- count + 1
    if (is_tuned[min(count, length(is_tuned))]) leaf$lengthscale <- factor * leaf$lengthscale
    leaf
  })
}

#' A local minimum near 0, by unit steps and then bisection. On a lattice, rounding error cannot
#' move the result. If `f` is `Inf` everywhere, the lowest point gives the widest range of df.
#' @param f A function of one number that returns a number, perhaps `Inf`.
#' @param min_step A power of 1/2: the lattice's spacing.
#' @noRd
minimise_on_lattice <- function(f, min_step) {
  best <- 0
  move_to <- function(at) {
    improves <- f(at) < f(best) - min_scan_gain
    if (improves) best <<- at
    improves
  }
  for (at in -seq_len(max_log_factor)) if (!move_to(at) && f(best) < failed_kernel_value) break
  for (at in seq_len(max_log_factor * (best == 0))) if (!move_to(at)) break
  for (step in 2^-seq_len(-log2(min_step))) if (!move_to(best - step)) move_to(best + step)
  if (f(best) < Inf) best else -max_log_factor
}

#' A candidate with the `statistics` and `max_df` of its fit, and its `value`: the criterion,
#' averaged over the responses, or `Inf` if another lengthscale might avoid its failure
#' @param candidate A list with a `kernel`.
#' @noRd
evaluate_kernel <- function(design, backend, settings, candidate) {
  trial <- solve_kernel(design, backend, settings, candidate$kernel, TRUE)
  results <- trial$results
  if (isTRUE(results$failure %in% c("out_of_range", "stalled", "too_large"))) {
    return(c(candidate, value = Inf))
  }
  statistics <- bind_statistics(check_solver_status(results, trial$backend), design$responses)
  values <- statistics$value
  if (is_ridge_solve(settings)) {
    values <- vapply(results, get_ranking_value, 1, length(design$weights), settings$tuning) +
      compute_rounding_penalty(design, trial, statistics, settings$tuning)
  }
  value <- mean(values[statistics$is_exact_null_fit == 0])
  c(candidate, list(
    statistics = statistics, value = if (is.finite(value)) value else Inf,
    max_df = get_max_df(results)
  ))
}

#' The criterion by which kernels are ranked. Near interpolation, plain GCV can rest on a single
#' residual, which some lengthscale makes zero by chance.
#' @param result A list: one response's part of what `ffi_fit_squared` returns.
#' @param row_count A count.
#' @noRd
get_ranking_value <- function(result, row_count, tuning) {
  max_df <- row_count - min(min_gcv_residual_df, row_count / 2)
  safe <- result$trials$value[result$trials$df <= max_df]
  is_overfitted <- tuning$criterion == "gcv" && result$statistics[["df"]] > max_df &&
    length(safe) > 0
  if (is_overfitted && is.null(tuning$df)) min(safe) else result$statistics[["value"]]
}
