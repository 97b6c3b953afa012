# A search for lambda is far shorter if it has a warm start from a sample of the rows. Warm starts
# have the fields of `rk_warm_start` in src/optimize/line_search.h, each with a value for every
# response or one for all.

#' The warm starts for all rows from a sample's best lambda, which more rows change little
#' @param statistics A list from `bind_statistics()`, for the sample.
#' @param sample_size,rows Counts of rows.
#' @param ... Passed to `new_warm_start()`.
#' @noRd
extrapolate_warm_start <- function(statistics, sample_size, rows, ...) {
  new_warm_start(rows, statistics$log_ratio + log(rows / sample_size), is_from_sample = TRUE, ...)
}

#' The warm starts from the same fit to a sample, or `NULL`. What fails on the sample is left for
#' all the rows to report.
#' @noRd
find_warm_start <- function(design, backend, settings) {
  n <- length(design$weights)
  sample_size <- get_warm_sample_size(n, backend, settings$tuning)
  if (is.null(sample_size)) {
    return(NULL)
  }
  design$shuffle <- design$shuffle %||% compute_row_order(design)
  rows <- sample_search_rows(design, sample_size)
  tryCatch(
    {
      sample <- subset_problem(design, settings, rows)
      backend <- select_backend(sample$design, sample$settings) %||%
        build_backend(sample$design, sample$settings, backend$name)
      results <- check_solver_status(tune_lambda(sample$design, backend, sample$settings, FALSE))
      statistics <- bind_statistics(results, design$responses)
      warm_start <- extrapolate_warm_start(statistics, length(rows), n)
      if (is.null(backend$column)) {
        warm_start$min_gain <- 2 * min_log_likelihood_gain / n
        warm_start$curvature <- statistics$curvature
      }
      warm_start
    },
    representer_error = function(error) NULL
  )
}

#' The rows of the sample that gives a warm start, or `NULL` if the search should scan all lambdas
#' @param row_count A count.
#' @noRd
get_warm_sample_size <- function(row_count, backend, tuning) {
  if (!tuning$searched || !is_exact(backend)) {
    NULL
  } else if (!is.null(backend$column)) {
    if (row_count >= min_warm_spline_rows) row_count / spline_thinning
  } else if (tuning$is_default && row_count >= min_warm_kernel_rows) {
    row_count / kernel_thinning
  }
}
