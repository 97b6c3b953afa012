# The median heuristic, which sets any lengthscale that the user did not specify.

max_median_rows <- 1000

#' @param masses A numeric vector of row weights, or `NULL` for equal weights.
#' @noRd
resolve_median_lengthscales <- function(sample, masses = NULL) {
  kernel <- sample$space$kernel
  layout <- sample$space$layout
  check_fixed_shape(kernel)
  if (!any(vapply(list_kernel_leaves(kernel), has_free_lengthscale, NA))) {
    return(sample)
  }
  inputs <- encode_points(sample$points, layout, select_representative_rows(sample, masses))
  sample$space$kernel <- map_leaves(kernel, function(leaf) {
    if (!has_free_lengthscale(leaf)) {
      return(leaf)
    }
    index <- find_leaf_columns(leaf, layout)
    distance <- function(columns, units) {
      compute_median_distance(leaf, columns, units, layout, inputs)
    }
    units <- if (is.null(leaf$lengthscale)) 1 else vapply(index, distance, 1, 1)
    leaf$lengthscale <- units * distance(index, units)
    if (length(units) > 1 && layout$named) names(leaf$lengthscale) <- layout$names[index]
    leaf
  })
  sample
}

#' At most `max_median_rows` row indices that represent a measure: all of positive mass if those are
#' few and equal, and otherwise a golden-ratio sequence of quantiles of the sorted rows, so that the
#' result does not depend on row order
#' @noRd
select_representative_rows <- function(sample, masses) {
  masses <- masses %||% rep(1, count_variable_rows(sample$points))
  rows <- which(masses > 0)
  if (length(rows) <= max_median_rows && all(masses[rows] == masses[rows[1]])) {
    return(rows)
  }
  values <- encode_points(sample$points, sample$space$layout, rows)$values
  rows <- rows[do.call(order, unname(asplit(values, 2)))]
  cumulative <- cumsum(masses[rows] / max(masses))
  quantiles <- (seq_len(max_median_rows) * (sqrt(5) - 1) / 2) %% 1
  rows[c(1, findInterval(quantiles[-(1:2)] * max(cumulative), cumulative) + 1, length(rows))]
}

#' The median distance between rows in a leaf's metric. If that is zero, the median among the pairs
#' that differ, or 1 if none do.
#' @param columns An integer vector of column indices.
#' @param units A numeric vector: their lengthscales.
#' @noRd
compute_median_distance <- function(leaf, columns, units, layout, inputs) {
  leaf[c("columns", "lengthscale", "nu", "weight")] <- list(columns, units, 0.5, 1)
  bound <- bind_kernel(leaf, layout)
  bound$base_kernels[[1]]$profile <- "odd_power"
  distances <- compute_kernel_matrix(bound, inputs)
  n <- nrow(distances)
  distances <- distances[sequence(n - seq_len(n), seq(2L, by = n + 1L, length.out = n))]
  median <- stats::median(distances)
  if (!isTRUE(median > 0)) median <- stats::median(distances[distances > 0])
  if (is.na(median)) 1 else check_kernel_values(median)
}
