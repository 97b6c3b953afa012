# A landmark fit under one kernel. A fully automatic fit takes the count that its short time limit
# allows. Any other, given no count, doubles one up to `searched_landmarks`, and further while the
# criterion improves.

#' The `backend` and `results`; and if the count was chosen here, the `history` of the counts tried
#' and whether a limit `capped` them
#' @param design A list from `assemble_design()`, perhaps with `centers`.
#' @param is_ranked A flag, as for `tune_lambda()`.
#' @noRd
tune_landmarks <- function(design, settings, is_ranked) {
  grown <- if (is_fully_automatic(settings)) {
    list(centers = draw_centers(get_max_landmarks(design, settings), design, settings, FALSE))
  } else if (is.null(design$centers %||% settings$landmarks)) {
    grow_centers(design, settings)
  }
  design$centers <- design$centers %||% grown$centers %||%
    draw_centers(settings$landmarks, design, settings, TRUE)
  if (settings$solver == "auto") {
    inform(
      "landmarks", "An exact fit of ", format_count(length(design$weights), "row"),
      " would take too ",
      "long or need too much memory, so it is approximated with ",
      format_count(nrow(design$centers$values), "landmark"), ".\n",
      "Use `solver = \"exact\"` to insist, or set `landmarks` yourself."
    )
  }
  backend <- build_backend(design, settings, "landmark")
  c(
    list(backend = backend, results = tune_lambda(design, backend, settings, is_ranked)),
    list(history = grown$history, capped = grown$capped)
  )
}

#' The most centres that the rows, the memory and `get_budget_seconds()` allow
#' @inheritParams tune_landmarks
#' @noRd
get_max_landmarks <- function(design, settings) {
  seconds <- estimate_landmark_seconds(design, settings, landmark_counts)
  max_timely_count <- landmark_counts[max(sum(seconds <= get_budget_seconds(design, settings)), 1)]
  affordable <- sqrt(settings$control$max_memory / estimate_landmark_bytes(1, settings))
  max(floor(min(max_timely_count, affordable, design$total_rows %||% length(design$weights))), 1)
}

#' The `centers` of the count that is enough on a sample, with the `history` and `capped` of
#' `tune_landmarks()`. Under other losses, the surrogate's criterion judges the counts.
#' @inheritParams tune_landmarks
#' @noRd
grow_centers <- function(design, settings) {
  max_count <- get_max_landmarks(design, settings)
  rows <- sample_rows(design, landmark_sample)
  own <- is_ridge_solve(settings)
  trial <- if (own) {
    list(design = subset_rows(design, rows), settings = settings)
  } else {
    build_surrogate_problem(design, settings, rows)
  }
  trial$settings$solver <- "landmark"
  report <- new_progress_reporter(settings$control)
  history <- list()
  # On few rows, a gain must also exceed what luck in the centres gives.
  min_gain <- max(min_landmark_gain, 10 / length(rows))
  best <- Inf
  needs_more <- TRUE
  count <- min(min_landmarks, max_count)
  repeat {
    trial$design$centers <- draw_centers(count, design, settings, FALSE)
    statistics <- score_centers(trial$design, trial$settings)
    labels <- list(rows = length(rows), landmarks = nrow(trial$design$centers$values))
    report("Adding landmarks", paste("tried", labels$landmarks))
    tried <- if (own && !is.null(statistics$df)) list(statistics = statistics, labels = labels)
    history[[length(history) + 1]] <- tried
    gained <- !isTRUE(best - mean(statistics$value) < min_gain)
    # The count after the last that gained is kept, as it holds what smaller gain was left.
    if (gained || needs_more) centers <- trial$design$centers
    needs_more <- gained
    best <- min(best, mean(statistics$value))
    spanned <- labels$landmarks < count || isTRUE(all(statistics$is_exact_null_fit == 1))
    if (spanned || count >= max_count || (!gained && count >= searched_landmarks)) break
    count <- min(2 * count, max_count)
  }
  capped <- gained && !spanned && count < length(design$weights)
  list(centers = centers, history = history, capped = capped)
}

#' The `bind_statistics()` of a fit on a design's centres. A `df` may need more of them.
#' @inheritParams tune_landmarks
#' @noRd
score_centers <- function(design, settings) {
  backend <- build_backend(design, settings)
  results <- tune_lambda(design, backend, settings, TRUE)
  if (identical(results$failure, "out_of_range")) {
    return(list(value = Inf, is_exact_null_fit = 0))
  }
  bind_statistics(check_solver_status(results, backend), design$responses)
}
