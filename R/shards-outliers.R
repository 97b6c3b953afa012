# Gross outliers in sharded columns, by the rule in src/bridge/outliers.h. The reservoir shows which
# columns may have any. Only those cost further passes: one for their histograms, and one for the
# mean and sd of the inliers.

#' Update column statistics to the `mean`, `sd` and `outliers` of `summarise_columns()` on all rows
#' @param statistics A list; see `compute_column_statistics()`.
#' @noRd
exclude_shard_outliers <- function(coordinator, context, statistics, sample_size) {
  table <- extract_reservoir_rows(statistics$reservoir, sample_size)$table
  values <- extract_numeric_columns(build_shard_frames(table, context)$active)
  centers <- apply(values, 2, stats::quantile, 0.5, names = FALSE, type = 1)
  candidates <- Filter(function(j) {
    histogram <- .Call(ffi_count_exponents, values[, j], centers[j])
    any(is.finite(.Call(ffi_find_inlier_bounds, histogram, TRUE)[c("lower", "upper")]))
  }, seq_along(centers))
  if (length(candidates) == 0) {
    return(statistics)
  }
  bounds <- find_shard_bounds(coordinator, context, candidates, centers[candidates])
  contaminated <- is.finite(bounds["lower", ]) | is.finite(bounds["upper", ])
  columns <- candidates[contaminated]
  if (length(columns) == 0) {
    return(statistics)
  }
  lower <- bounds["lower", contaminated]
  upper <- bounds["upper", contaminated]
  unbounded <- rep(Inf, length(centers))
  statistics$outliers <- list(
    mean = statistics$mean, sd = statistics$sd, lower = replace(-unbounded, columns, lower),
    upper = replace(unbounded, columns, upper)
  )
  context[c("map", "map_arguments")] <- list(compute_inlier_moments, list(lower, upper))
  context$column_indices <- columns
  moments <- reduce_shards(
    coordinator, "scaling the columns", map_numeric_columns, context, merge_column_moments
  )
  statistics$mean[columns] <- vapply(moments, `[[`, 1, "mean")
  statistics$sd[columns] <- vapply(moments, `[[`, 1, "sd")
  statistics
}

#' A matrix with the result of `ffi_find_inlier_bounds` in a column for each candidate
#' @param columns An integer vector: the candidates' indices among the kernel's columns.
#' @param centers A numeric vector: initial estimates of their medians.
#' @noRd
find_shard_bounds <- function(coordinator, context, columns, centers) {
  context[c("map", "column_indices")] <- list(compute_exponent_histogram, columns)
  repeat {
    context$map_arguments <- list(centers)
    histograms <- reduce_shards(
      coordinator, "finding outliers", map_numeric_columns, context, merge_column_histograms
    )
    bounds <- vapply(histograms, function(x) .Call(ffi_find_inlier_bounds, x, FALSE), numeric(3))
    is_off_center <- is.finite(bounds["center", ])
    if (!any(is_off_center)) {
      return(bounds)
    }
    centers[is_off_center] <- bounds["center", is_off_center]
  }
}

#' Apply a function to some of a shard's kernel columns; `NULL` if the shard has no active rows
#' @param context A context with the `column_indices`, the function `map`, and its further
#'   `map_arguments`: vectors with an element for each of those columns.
#' @noRd
map_numeric_columns <- function(table, context) {
  frame <- build_shard_frames(table, context)$active
  if (!is.null(frame)) {
    values <- extract_numeric_columns(frame)
    columns <- lapply(context$column_indices, function(j) values[, j])
    .mapply(context$map, c(list(columns), context$map_arguments), NULL)
  }
}

compute_exponent_histogram <- function(values, center) {
  .Call(ffi_count_exponents, values, center)
}

merge_column_histograms <- function(a, b) {
  Map(merge_histograms, a, b)
}

#' The count of `rows`, `mean` and `sd` of a column's inliers; `NULL` if there are none
#' @noRd
compute_inlier_moments <- function(values, lower, upper) {
  inliers <- select_inliers(values, lower, upper)
  if (length(inliers) > 0) {
    c(list(rows = as.double(length(inliers))), .Call(ffi_summarise_columns, matrix(inliers)))
  }
}

merge_column_moments <- function(a, b) {
  Map(merge_optional, a, b, list(merge_moments))
}
