# A spline extrapolates without bound. Its error at one held-out gross predictor value would decide
# a cross-validation, and that value would start the search for lambda many decades too high.

#' What `tune_kernel()` returns, tuned on the rows that have no gross outlier in a spline's columns.
#' The `backend`, and any fit among the `results`, have all rows.
#' @noRd
tune_on_inliers <- function(plan) {
  design <- plan$design
  settings <- plan$settings
  rows <- find_tuning_rows(design, settings)
  if (is.null(rows)) {
    return(tune_kernel(plan))
  }
  inliers <- subset_problem(design, settings, rows)
  inliers$design$shuffle <- NULL # these rows are in the user's order
  result <- tune_kernel(new_tuning_plan(inliers$design, inliers$settings))
  design$bound <- bind_kernel(result$kernel, design$layout)
  center_count <- nrow(result$backend$centers$values)
  if (!is.null(center_count) && is.null(design$centers)) {
    design$centers <- draw_centers(center_count, design, settings, TRUE)
  }
  result$backend <- build_backend(design, settings, result$backend$name)
  result$results <- if (is_ridge_solve(settings)) {
    refit_squared(design, result, settings)
  } else {
    lapply(result$results, replace, "start", list(NULL))
  }
  result
}

#' Each response's squared-loss fit to all rows at its tuned lambda, with the tuning's `trials`
#' @param tuning_result A list from `tune_kernel()`, with the `backend` of all rows.
#' @noRd
refit_squared <- function(design, tuning_result, settings) {
  Map(function(tuned, y) {
    settings$tuning[c("lambda", "searched")] <- list(tuned$statistics[["lambda"]], FALSE)
    design$y <- as.double(y)
    results <- tune_lambda(design, tuning_result$backend, settings, FALSE)
    result <- check_solver_status(results, tuning_result$backend)[[1]]
    result$statistics[["value"]] <- tuned$statistics[["value"]]
    replace(result, "trials", list(tuned$trials))
  }, tuning_result$results, asplit(as.matrix(design$y), 2))
}

#' The indices of those rows, or `NULL` to tune on all. A `df` or a `penalty` ties lambda to all
#' rows, and every class and at least two folds must remain. Under squared loss only leave-one-out
#' error is affected: the other criteria hold no row out, and their search scans every lambda.
#' @noRd
find_tuning_rows <- function(design, settings) {
  tuning <- settings$tuning
  is_tunable <- length(tuning$lambda) != 1 && is.null(tuning$df) && is.null(settings$penalty)
  is_affected <- !is_ridge_solve(settings) || tuning$criterion == "loocv"
  if (is.null(design$layout$outliers) || !is_tunable || !is_affected) {
    return(NULL)
  }
  rows <- find_inlier_rows(design, get_spline_columns(design$bound))
  has_classes <- !is.factor(design$outcome$response) || all(design$y %in% design$y[rows])
  has_folds <- length(unique(tuning$folds[rows])) != 1
  if (length(rows) < length(design$weights) && has_classes && has_folds) rows
}
