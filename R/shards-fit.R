# The lambda path over all the shards, and the fit that it gives. Both use the coefficients theta of
# X = [null-space basis, landmark features], in which the penalty is the identity on the features.

# The most rows of the uniform sample that a fit stores.
max_stored_sample_rows <- 1000

#' A `path_shards`: an `rkhs_path` whose `design` is the sample design
#'
#' It also has the `sharded_design`, and the `landmarks`: a list of the `centers`, their `features`
#' from `build_landmark_features()`, and the `control`.
#' @param design A `design_shards`.
#' @param result A list from `tune_on_sample()`, with any `replication`.
#' @noRd
build_shard_path <- function(design, result, settings) {
  design <- set_encoding(design, result$kernel, settings$loss)
  design <- add_global_statistics(design, !is_ridge_solve(settings))
  centers <- result$centers[c("values", "variables", "rows")]
  features <- build_landmark_features(design$sample_design, centers, settings$control)
  backend <- get_backend("landmark")
  backend[c("centers", "kept")] <- list(result$centers, features$kept)
  backend$problem <- list(null_basis = design$sample_design$basis$basis)
  path <- build_path(design$sample_design, backend, settings)
  path$sharded_design <- design
  path$landmarks <- list(centers = centers, features = features, control = settings$control)
  class(path) <- c("path_shards", class(path))
  if (is_ridge_solve(settings)) {
    as_moments_path(path)
  } else {
    as_newton_path(path, result$replication$design_effect %||% 1)
  }
}

#' The problem that `ffi_compute_landmark_moments` takes, for the rows of an in-memory design
#' @param landmarks A path's; see `build_shard_path()`.
#' @noRd
build_shard_problem <- function(design, landmarks) {
  problem <- list(
    x = compute_kernel_coordinates(design$bound, design$inputs), null_basis = design$basis$basis,
    threads = get_thread_count(landmarks$control)
  )
  add_landmark_features(problem, design, landmarks$centers, landmarks$features)
}

#' Convert a vector theta to a solution for the stored fit
#' @param start A numeric vector: null-space coefficients that were subtracted before the solve.
#' @param features A list from `build_landmark_features()`.
#' @noRd
as_shard_solution <- function(theta, start, features) {
  is_null <- seq_along(theta) <= length(start)
  beta <- theta[is_null] + start
  list(beta = beta, trend = beta, expansion = drop(features$transform %*% theta[!is_null]))
}

# The fit's `data` are a few rows, which give methods the variables' types and ranges. Beside the
# fields of any landmark fit it has `shards`, a list of:
#   count, passes     the numbers of shards and of passes over them
#   sampled           the names of the settings that were chosen on a sample
#   rows, dropped     the counts of rows of positive weight, and of rows with a missing value
#   basis, features   the null-space basis's transform, and the landmark features
#   information       half the loss's Hessian in theta
#   scores            minus half its gradient, with a column for each response
#   sums, dispersion  the sums over all rows that methods need, and a smooth loss's dispersion
# An additive fit has no `features`, `information`, `scores` or `dispersion` there, and no `alpha`.
#' @export
new_rkhs_fit.path_shards <- function(path, result) { # nolint: object_name_linter.
  result$summary$features <- path$landmarks$features
  path$design$active <- NULL
  add_shard_summary(new_rkhs_fit.rkhs_path(path, result), path$sharded_design, result)
}

#' Give a fit on the sample design its `shards`, and keep only the rows that it stores
#' @param design A `design_shards`.
#' @param result A tuning result, with its `summary` and any `sampled_choices`.
#' @noRd
add_shard_summary <- function(fit, design, result) {
  force(fit) # which may take a pass
  sample_design <- design$sample_design
  coordinator <- design$coordinator
  summary <- c(result$summary, list(
    rows = sample_design$total_rows, dropped = sample_design$dropped_rows,
    count = length(coordinator$sources), passes = coordinator$pass_count,
    basis = sample_design$basis[c("transform", "aliased")]
  ))
  summary$sampled <- result$sampled_choices
  active <- sample_design$active %||% seq_along(sample_design$frame$rows)
  sampled <- sample_design$sample_indices
  stored <- c(take_evenly(sampled, max_stored_sample_rows), seq_along(active)[-sampled])
  fit$data <- take_frame_rows(sample_design$frame, active[stored])
  fit[c("fitted", "weights", "na.action")] <- NULL
  fit$data$na_action <- NULL
  fit$total_loss <- summary$sums$half_deviance %||% fit$total_loss
  fit$shards <- summary
  fit
}
