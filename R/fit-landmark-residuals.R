# Detects a tuned landmark fit that misses signal which an exact fit would capture. A rank
# correlation between neighbouring residuals screens every fit cheaply; an exact fit to the
# residuals of a sample then separates the approximation's error from that of the kernel itself.

residual_check_limits <- list(
  # On fewer rows, noise alone can pass both tests.
  min_rows = 50,
  # The sample, and the part of it that an exact fit takes unless its cost is linear.
  max_rows = 4000, max_dense_rows = 1000,
  # The residuals' standard deviation over the response's, below which a fit counts as exact. On
  # noiseless data other losses leave smooth residuals even in an exact fit, classes most of all.
  min_relative_error = c(squared = 1e-3, other = 0.02, classes = 0.5),
  # The rows whose neighbours are found. Noise alone gives them a correlation of 0.1 or so.
  query_count = 100, min_correlation = 0.3,
  # The fraction of the residual variance that an exact fit must remove.
  min_explained = 0.5
)

#' Warn if the landmarks, and not the noise or the kernel, account for most of a fit's error
#' @param fit An `rkhs_fit` from the landmark solver.
#' @noRd
check_landmark_residuals <- function(fit, tuning) {
  has_residuals <- fit$loss$has_deviance || fit$loss$is_regression
  if (!tuning$searched || !has_residuals || any(fit$layout$object)) {
    return(invisible())
  }
  sample <- sample_residuals(fit)
  explained <- if (!is.null(sample)) compute_explained_fraction(sample, fit$control)
  if (isTRUE(explained > residual_check_limits$min_explained)) {
    count <- NROW(fit$alpha)
    warn(
      "landmarks", "The fit on ", format_count(count, "landmark"), " misses signal: in a sample ",
      "of rows, an exact fit removes ", floor(100 * explained), "% of its residual variance.\n",
      if (count < nobs(fit)) "The landmarks are too few, or rounding" else "Rounding",
      " error in their basis limits lambda. ",
      if (count < nobs(fit)) "Raise `landmarks`, or use" else "Use",
      " `solver = \"exact\"`", if (!is.null(fit$shards)) " on data in memory", "."
    )
  }
}

#' A design on a sample of rows with distinct inputs, whose `y` has the columns of residuals that
#' are correlated between neighbours; or `NULL` if there are none
#' @inheritParams check_landmark_residuals
#' @noRd
sample_residuals <- function(fit) {
  limits <- residual_check_limits
  rows <- take_evenly(fit$active %||% seq_along(fit$data$rows), limits$max_rows)
  fit$data <- take_frame_rows(fit$data, rows)
  fit["active"] <- list(NULL)
  fit$fitted <- if (is.null(fit$shards)) {
    take_rows(fit$fitted, rows)
  } else {
    drop(evaluate_fit(fit, fit$data, strict = FALSE)) + (fit$data$outcome$offset %||% 0)
  }
  design <- rebuild_design(fit)
  points <- compute_kernel_coordinates(design$bound, design$inputs)
  distinct <- which(!duplicated(group_equal_rows(points)))
  if (length(distinct) < limits$min_rows || count_external_kernels(design$bound) > 0) {
    return(NULL)
  }
  errors <- take_rows(as.matrix(compute_training_residuals(fit)), distinct)
  kind <- if (is_quadratic(fit$loss)) "squared" else "other"
  if (!is.null(fit$loss$classes)) kind <- "classes"
  response_sd <- apply(as.matrix(encode_response(fit)), 2, stats::sd)
  tolerance <- limits$min_relative_error[[kind]] * response_sd +
    (get_tube_width(fit$loss) %||% 0)
  inexact <- apply(errors, 2, stats::sd) > tolerance & response_sd > 0
  # A quantile's residuals follow the spread of the response, but their signs do not.
  if (!is.null(get_quantile_levels(fit$loss))) errors <- sign(errors)
  correlations <- correlate_neighbours(take_rows(points, distinct), errors)
  columns <- which(inexact & correlations > limits$min_correlation)
  if (length(columns) > 0) {
    replace(subset_rows(design, distinct), "y", list(errors[, columns, drop = FALSE]))
  }
}

#' For each column of `values`, the rank correlation between some rows and their nearest neighbours
#' @param points,values Numeric matrices with the same rows.
#' @noRd
correlate_neighbours <- function(points, values) {
  points <- scale(points)
  points[!is.finite(points)] <- 0
  queries <- take_evenly(seq_len(nrow(points)), residual_check_limits$query_count)
  proximity <- tcrossprod(cbind(take_rows(points, queries), -0.5), cbind(points, rowSums(points^2)))
  proximity[cbind(seq_along(queries), queries)] <- -Inf
  ranks <- scale(apply(values, 2, rank))
  colMeans(take_rows(ranks, queries) * take_rows(ranks, max.col(proximity, "first")))
}

#' The largest fraction of a column's variance that an exact ridge fit predicts, by modified GCV;
#' or `NA` if that fit fails
#' @param sample A list from `sample_residuals()`.
#' @noRd
compute_explained_fraction <- function(sample, control) {
  if (is.null(find_cubic_column(sample$bound))) {
    rows <- take_evenly(seq_along(sample$weights), residual_check_limits$max_dense_rows)
    sample <- subset_rows(sample, rows)
  }
  score_lambda <- function(path, lambda) {
    path$settings$tuning$lambda <- lambda
    results <- select_lambda(path)
    if (is.null(results$failure)) vapply(results, function(x) x$statistics[["value"]], 1) else NA
  }
  path <- build_ridge_path(sample, control, "modified_gcv")
  max(1 - exp(score_lambda(path, NULL) - score_lambda(path, Inf)))
}
