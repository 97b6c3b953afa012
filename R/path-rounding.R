# Detects fits that rounding error, rather than lambda, has determined.

#' Warn, and return `FALSE`, if rounding error kept a ridge fit from the data
#' @inheritParams solve_at
#' @noRd
check_rounding <- function(path, selections, history) {
  is_searched <- path$settings$tuning$searched
  if (!is_exact(path$backend)) {
    return(is_searched || check_conditioning(selections, path$backend))
  }
  # A search over kernels has `lambda_min` as one of its bounds.
  is_bounded <- is_searched && length(history) > 0
  is_deficient <- is_searched && is_rank_deficient(path$backend, selections, history)
  for (j in seq_along(selections)) {
    lambda <- selections[[j]]$statistics[["lambda"]]
    is_at_minimum <- lambda <= 2 * selections[[j]]$statistics[["lambda_min"]] && !is_bounded
    if (!is_at_minimum && !is_deficient) next
    error <- compute_interpolation_error(path$design, path$backend, selections, j, is_at_minimum)
    if (error > if (is_searched) 1e-3 else 1e-6) {
      warn(
        "rounding", "Rounding error limits the fit at lambda = ", format(lambda, digits = 3),
        ", which misses the data by up to ", signif(error, 2), " of their range.\nUse ",
        if (!is_searched) "a larger lambda, ", "a shorter lengthscale or a rougher kernel, and ",
        "look for extreme predictors or weights."
      )
      return(FALSE)
    }
  }
  TRUE
}

#' The same for an approximate fit, which cannot interpolate
#' @inheritParams solve_at
#' @noRd
check_conditioning <- function(selections, backend) {
  failed <- Find(function(selection) selection$statistics[["ill_conditioned"]] == 1, selections)
  if (!is.null(failed)) {
    warn(
      "rounding", "Rounding error limits the fit at lambda = ",
      format(failed$statistics[["lambda"]], digits = 3),
      ".\nUse a larger lambda, ", if (backend$name == "landmark") "fewer `landmarks` ",
      "or a shorter lengthscale."
    )
  }
  is.null(failed)
}

#' The largest df at any lambda that was tried
#' @inheritParams solve_at
#' @noRd
get_max_df <- function(selections) {
  max(vapply(selections, function(selection) max(selection$trials$df, 0, na.rm = TRUE), 1))
}

#' Whether the df stayed far below the kernel matrix's rank in exact arithmetic at every lambda, as
#' when one huge entry leaves the others below rounding error
#' @inheritParams solve_at
#' @noRd
is_rank_deficient <- function(backend, selections, history) {
  if (!isTRUE(backend$is_dense)) {
    return(FALSE)
  }
  null_rank <- ncol(backend$problem$null_basis)
  max_df <- max(get_max_df(selections), unlist(lapply(history, `[[`, "max_df")))
  max_df - null_rank < min(3, (backend$problem$min_rank - null_rank) / 2)
}

#' Whether an iterative path gave the null space's fit only because all that its kernel adds to that
#' space is below rounding error
#' @param point A list: the final path point.
#' @noRd
is_path_rank_deficient <- function(point, path) {
  is_searched <- path$settings$tuning$searched
  is_null_fit <- point$norm_squared == 0 && (is_searched || point$lambda < Inf)
  if (!is_null_fit || !isTRUE(path$backend$is_dense) || !exceeds_null_space(path$backend$problem)) {
    return(FALSE)
  }
  range <- get_lambda_range(path)
  range$lambda_max <= range$lambda_min && (is_searched || point$lambda <= range$lambda_min)
}

#' Whether the kernel is known to distinguish rows that the null space cannot
#' @param problem A list: that of the direct back end.
#' @noRd
exceeds_null_space <- function(problem) {
  rank <- problem$min_rank
  if (rank == 0 || rank > ncol(problem$null_basis)) {
    return(rank > 0)
  }
  groups <- group_equal_rows(problem$x)
  max(groups) == rank &&
    max(abs(qr.resid(qr(problem$null_basis), diag(rank)[groups, , drop = FALSE]))) > 1e-6
}

#' The largest distance of a ridge fit from the mean response at a distinct input, as a fraction of
#' the response's range, less what exact arithmetic would leave
#' @inheritParams solve_at
#' @param response An index.
#' @param is_at_minimum A flag: whether lambda is as small as rounding error.
#' @noRd
compute_interpolation_error <- function(design, backend, selections, response, is_at_minimum) {
  y <- as.matrix(design$y)[, response]
  selection <- selections[[response]]
  statistics <- as.list(selection$statistics)
  is_external <- identical(backend$structure, "unchecked")
  groups <- if (is_external) seq_along(y) else group_equal_rows(backend$problem$x)
  residuals <- design$weights * (y - selection$fitted)
  is_full_rank <- statistics$df > max(groups) - 0.5
  if (is_at_minimum && (!statistics$ill_conditioned || is_full_rank)) {
    # No direction was lost. Lambda explains part of the residuals; at 0, the kernel's rank does.
    is_zero <- statistics$lambda <= .Machine$double.eps^2 * statistics$lambda_min
    if (is_zero && !is_full_rank) {
      return(0)
    }
    if (!is_zero) residuals <- residuals - statistics$lambda * selection$alpha
  }
  means <- rowsum(residuals, groups) / rowsum(design$weights, groups)
  size <- max(diff(range(y)), sqrt(.Machine$double.eps) * max(abs(y)), .Machine$double.xmin)
  max(abs(means)) / size
}

#' For each response, what a kernel search adds to the criterion of a fit near rounding error
#' @param trial A list with the kernel's `backend` and `results`.
#' @param statistics A list from `bind_statistics()`.
#' @noRd
compute_rounding_penalty <- function(design, trial, statistics, tuning) {
  row_count <- length(design$weights)
  if (tuning$searched) {
    # Cross-validation often drifts towards an infinite lengthscale and a zero lambda for a
    # negligible gain. This deviance starts where the fit has nine digits left.
    digits_lost <- pmax(log(1e4 * statistics$lambda_min / statistics$lambda), 0)
    return(if (tuning$criterion == "reml") 0 else digits_lost^3 / (4 * row_count))
  }
  # A lambda below `lambda_min` asks for interpolation. A kernel that achieves it beats any that
  # does not, and among those the one with the most df leads the search towards one that does.
  vapply(seq_along(trial$results), function(j) {
    has_failed <- statistics$lambda[j] < statistics$lambda_min[j] &&
      compute_interpolation_error(design, trial$backend, trial$results, j, TRUE) > 1e-7
    if (has_failed) failed_kernel_value + row_count - statistics$df[[j]] else 0
  }, 1)
}
