# The path of any fit that is more than one ridge solve. An iterative solver in C follows it with
# warm starts, for one response at a time: the one whose problem is the path's `spec`.
#
# Its "multiplier" is the lambda of the default penalty; see R/path-penalty.R for the others.

#' The list that `src/bridge/path.c` reads
#' @param lambda A numeric vector, or `NULL` to search.
#' @param criterion A string, or `NULL` for none.
#' @param folds An integer vector, or `NULL` unless cross-validating.
#' @param needs_df,is_final Flags: whether the df are needed, and whether the solution is.
#' @param ... The `warm_start` of a search, the `start` of a final solve, or the `fold_states` of
#'   cross-validation at one lambda.
#' @noRd
new_solve_options <- function(lambda, control, criterion = NULL, folds = NULL, needs_df = FALSE,
                              is_final = FALSE, ...) {
  if (!is.null(folds)) criterion <- "cv"
  list(
    lambda = lambda, code = match(criterion %||% "", names(criteria), length(criteria) + 1L) - 1L,
    folds = folds, needs_df = needs_df || isTRUE(criterion %in% c("gcv", "modified_gcv")),
    null_only = identical(lambda, Inf), is_final = is_final, tolerance = control$tolerance,
    max_iterations = control$max_iterations, max_memory = control$max_memory, ...
  )
}

#' Where a search for lambda begins; see `rk_warm_start` in src/optimize/line_search.h.
#' Each field has a value for every response, or one for all.
#' @param row_count A count.
#' @param log_ratio,curvature,min_gain Numeric vectors.
#' @param is_from_sample A flag: whether they come from a sample of the rows.
#' @noRd
new_warm_start <- function(row_count, log_ratio = NaN, curvature = NaN, is_from_sample = FALSE,
                           min_gain = max(2e-4 / row_count, min(1e-6, 0.02 / row_count))) {
  list(
    log_ratio = log_ratio, curvature = curvature, min_gain = min_gain,
    is_from_sample = is_from_sample
  )
}

#' @export
run_solver.path_iterative <- function(path, options) { # nolint: object_name_linter.
  problem <- path$backend$problem
  problem$weights <- rep(1, length(problem$weights)) # each solve brings its own
  check_solver_status(backend = path$backend, if (options$is_final) {
    .Call(ffi_fit_path, problem, path$spec, options)
  } else {
    .Call(ffi_evaluate_path, problem, path$spec, options)
  })
}

#' Beside its `path_points`, the result has the `lambda_min` and `lambda_max` between which the fit
#' changes; after cross-validating one lambda, the `held_out` values; and after a search, a `state`
#' from which the final solve may start, or the dual solver's `fold_states`.
#' @param is_scored A flag: `TRUE` for the criterion at the ranking tolerance, `FALSE` for accurate
#'   fits to all rows with no criterion.
#' @param folds An integer vector, or `NULL` unless cross-validating.
#' @param warm_start A list from `new_warm_start()` for one response, if `lambdas` is `NULL`.
#' @export
#' @noRd
evaluate_lambdas.path_iterative <- function(path, lambdas, # nolint: object_name_linter.
                                            is_scored = TRUE, folds = path$settings$tuning$folds,
                                            warm_start = NULL, ...) {
  settings <- path$settings
  control <- settings$control
  if (!is_scored) {
    return(run_solver(path, new_solve_options(lambdas, control, ...)))
  }
  smoothness <- settings$loss$smoothness
  # The error in a score is of the order of a smooth fit's tolerance, or less on held-out rows.
  search_tolerance <- if (smoothness != "piecewise_linear") {
    warm_start$min_gain * if (is.null(folds)) 5 else 30
  }
  control$tolerance <- max(control$tolerance, ranking_tolerance[[smoothness]], search_tolerance)
  criterion <- settings$tuning$criterion
  run_solver(
    path, new_solve_options(lambdas, control, criterion, folds, warm_start = warm_start, ...)
  )
}

#' The `lambda_min` and `lambda_max` of a path
#' @noRd
get_lambda_range <- function(path) {
  control <- path$settings$control
  control$tolerance <- max(control$tolerance, ranking_tolerance[[path$settings$loss$smoothness]])
  # A single Inf would be solved without looking at the kernel.
  run_solver(path, new_solve_options(c(Inf, Inf), control))[c("lambda_min", "lambda_max")]
}

#' @export
select_lambda.path_iterative <- function(path, is_ranked = FALSE) { # nolint: object_name_linter.
  settings <- path$settings
  warm_starts <- settings$warm_starts %||% new_warm_start(length(path$design$weights))
  tryCatch(
    lapply(seq_along(settings$specs), function(j) {
      path$spec <- settings$specs[[j]]
      warm_start <- lapply(warm_starts, function(values) values[[min(j, length(values))]])
      select_multiplier(path, is_ranked || !is.null(settings$tuning$folds), warm_start)
    }),
    representer_error_memory = function(error) list(failure = "too_large", error = error),
    representer_error_df = function(error) list(failure = "out_of_range", error = error)
  )
}

#' One response's selection. Its `statistics` are those of the best trial, except that a search
#' interpolates the `best_lambda` and its `value`. It also has the user's `lambda`, if one was
#' given, any `start` for the final solve, and a `fold_start` for `predict_held_out_rows()`.
#' @param is_ranked A flag, as for `select_lambda()`.
#' @param warm_start A list from `new_warm_start()`, for one response.
#' @noRd
select_multiplier <- function(path, is_ranked,
                              warm_start = new_warm_start(length(path$design$weights))) {
  tuning <- path$settings$tuning
  penalty <- path$settings$penalty
  grid <- if (!is.null(tuning$lambda)) sort(unique(tuning$lambda), decreasing = TRUE)
  multipliers <- if (!is.null(tuning$df)) {
    find_multiplier_for_df(path, tuning$df)
  } else if (inherits(penalty, "penalty_ball")) {
    find_penalty_multiplier(NULL, path, penalty)
  } else if (!is.null(grid)) {
    vapply(grid, find_penalty_multiplier, 1, path, penalty)
  }
  is_searched <- is.null(multipliers)
  evaluated <- if (length(multipliers) != 1 || is_ranked) {
    evaluate_lambdas(path, multipliers, warm_start = if (is_searched) warm_start)
  }
  points <- evaluated$path_points %||% list(
    lambda = multipliers, df = NA_real_, score = NA_real_, value = NA_real_, converged = 1,
    best_lambda = multipliers, best_value = NA_real_, log_ratio = NaN, curvature = NaN
  )
  points$df[is.nan(points$df)] <- NA
  best <- find_best_point(points)
  fields <- c("lambda", "df", "score", "converged", "best_lambda", "log_ratio", "curvature")
  statistics <- c(
    vapply(points[fields], `[`, 1, best), value = points$best_value[best],
    gain = if (is_searched) points$value[1] - points$value[best] else NA, # over lambda = Inf
    is_exact_null_fit = is_searched && points$score[1] == 0
  )
  list(
    statistics = statistics, trials = points[c("lambda", "df", "score", "value")],
    lambda = grid[best], start = if (!is.na(statistics[["log_ratio"]])) evaluated$state,
    fold_start = if (!is.na(statistics[["log_ratio"]]) && !is.null(evaluated$fold_states)) {
      list(states = evaluated$fold_states, folds = tuning$folds, spec = path$spec)
    }
  )
}

#' The index of the best of some path points. Among near ties, the largest lambda wins.
#' @param points A list of columns.
#' @noRd
find_best_point <- function(points) {
  values <- replace(points$value, is.na(points$value), Inf)
  if (any(points$converged == 1 & values < Inf)) values[points$converged == 0] <- Inf
  near_best <- which(values <= min(values) + 1e-7)
  near_best[which.max(points$lambda[near_best])]
}
