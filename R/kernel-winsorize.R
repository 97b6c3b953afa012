# A spline kernel grows as a power of the distance. In exact arithmetic it absorbs a remote row at
# almost no cost to the fit elsewhere, but in floating point that row's kernel values leave all the
# others below rounding error. So gross outliers are winsorized before that happens.

# The largest kernel value at an outlier, relative to the largest among the inliers. The spline
# back end's filter forms no kernel matrix, and tolerates far more. The normal equations of
# landmarks square the condition number, and tolerate less.
max_kernel_growth <- c(matrix = 1e7, landmark = 1e3, filter = 1e27)

# About the range of a normal sample.
inlier_width_in_sds <- 5

#' The indices of the columns that spline kernels read
#' @noRd
get_spline_columns <- function(bound) {
  unique(unlist(lapply(bound$base_kernels, function(base_kernel) {
    if (base_kernel$null_order > 0) base_kernel$columns$index
  })))
}

#' `learned` with its `inputs` winsorized, and the `lower` and `upper` `limits` for each column in
#' its `layout`. It is unchanged unless a training value exceeds a limit.
#' @param learned A list from `learn_inputs()`.
#' @param solver A string, or `NULL`.
#' @noRd
winsorize_spline_inputs <- function(learned, bound, solver) {
  bounds <- learned$layout$outliers
  if (is.null(bounds)) {
    return(learned)
  }
  is_filtered <- any(solver %in% c("auto", "exact", "spline")) && !is.null(find_cubic_column(bound))
  method <- if (is_filtered) "filter" else if (any(solver == "landmark")) "landmark" else "matrix"
  growth <- max_kernel_growth[[method]]
  values <- learned$inputs$values
  limits <- list(lower = rep(-Inf, ncol(values)), upper = rep(Inf, ncol(values)))
  for (base_kernel in bound$base_kernels) {
    if (base_kernel$null_order == 0) next
    # The cross products of the null space grow as the square.
    power <- max(2 * base_kernel$degree + (base_kernel$profile == "odd_power"), 2)
    for (j in base_kernel$columns$index) {
      center <- learned$layout$mean[j]
      half_width <- growth^(1 / power) * inlier_width_in_sds * learned$layout$sd[j]
      if (is.finite(bounds$lower[j]) && min(values[, j]) < center - half_width) {
        limits$lower[j] <- max(limits$lower[j], min(center - half_width, bounds$lower[j]))
      }
      if (is.finite(bounds$upper[j]) && max(values[, j]) > center + half_width) {
        limits$upper[j] <- min(limits$upper[j], max(center + half_width, bounds$upper[j]))
      }
    }
  }
  if (any(is.finite(unlist(limits)))) {
    learned$layout$limits <- limits
    learned$inputs$values <- winsorize_columns(values, limits)
  }
  learned
}
