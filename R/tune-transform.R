# Learns a kernel's transformations from the distribution of its columns. The response plays no
# part in that.

#' The leaf with a `transform` of each numeric column that has over two values, or `NULL` if
#' there is none. A column's coordinates have the same total variance as the column.
#' @param leaf A radial leaf.
#' @param learn_column A function from a sorted sample of a column to a list
#'   of its coordinates' `shape`, `center` and `width`.
#' @noRd
add_transform <- function(leaf, design, learn_column) {
  columns <- describe_leaf_columns(leaf, design$layout)
  values <- take_rows(design$inputs$values, sample_rows(design, transform_sample_size))
  bounds <- design$layout$outliers
  parts <- lapply(which(columns$levels == 0 & !columns$constant), function(j) {
    index <- columns$index[j]
    x <- select_inliers(
      values[, index], bounds$lower[index] %||% -Inf, bounds$upper[index] %||% Inf
    )
    z <- (x[.Call(ffi_order, x)] - columns$center[j]) * columns$multiplier[j]
    z <- merge_close_values(z, min_value_gap * columns$sd[j] * columns$multiplier[j])
    if (sum(diff(z) > 0) < 2) {
      return(NULL)
    }
    part <- learn_column(z)
    coordinates <- apply_transform(part, z, rep(1L, length(part$width)))
    variance <- sum(colMeans(coordinates^2) - colMeans(coordinates)^2)
    amplitude <- columns$sd[j] * columns$multiplier[j] / sqrt(variance)
    c(part, lapply(list(column = j, amplitude = amplitude), rep, length(part$width)))
  })
  combine <- function(name) unlist(lapply(parts, `[[`, name), use.names = FALSE)
  if (length(combine("column")) > 0) {
    leaf$transform <- new_transform(
      columns$names, combine("column"), combine("shape"), combine("center"), combine("width"),
      combine("amplitude")
    )
    leaf
  }
}

#' Each value that is within `gap` of the one before takes the first value of its run
#' @param z A sorted numeric vector.
#' @noRd
merge_close_values <- function(z, gap) {
  is_first <- c(TRUE, diff(z) > gap)[seq_along(z)]
  z[is_first][cumsum(is_first)]
}

#' @param z A numeric vector.
#' @noRd
compute_skewness <- function(z) {
  z <- z - mean(z)
  z <- z / max(abs(z))
  squares <- z * z
  mean(squares * z) / mean(squares)^1.5
}

#' For a skewed column, the mildest asinh from the end of its short tail that makes it symmetric.
#' For any other, a sigmoid that bounds the effect of a far value.
#' @param z A sorted numeric vector.
#' @noRd
learn_compression <- function(z) {
  skewness <- compute_skewness(z)
  spread <- stats::sd(z)
  if (abs(skewness) <= min_transformed_skewness) {
    return(list(shape = "sigmoid", center = mean(z), width = sigmoid_width * spread))
  }
  center <- if (skewness > 0) z[1] else z[length(z)]
  for (width in asinh_widths * spread) {
    remaining_skewness <- sign(skewness) * compute_skewness(asinh((z - center) / width))
    if (remaining_skewness < max_remaining_skewness) break
  }
  list(shape = "asinh", center = center, width = width)
}

#' A smooth step across each of about `count` intervals between a column's quantiles. The squared
#' distance between two rows' steps is then nearly proportional to the difference of their ranks.
#' @param z A sorted numeric vector.
#' @noRd
learn_steps <- function(z, count) {
  knots <- unique(take_evenly(z, count + 1))
  # Ties can take most of the quantiles, as in a column that is mostly zero.
  if (length(knots) <= count / 2) knots <- sort(union(knots, take_evenly(unique(z), count / 2 + 1)))
  half_widths <- diff(knots) / 2
  # A narrower step would be a jump between close quantiles, or flat at the values of a discrete
  # column. Either distorts derivatives.
  min_width <- max(stats::median(half_widths), min(diff(unique(z))), min_step_width * stats::sd(z))
  list(
    shape = rep("sigmoid", length(half_widths)), center = knots[-1] - half_widths,
    width = pmax(half_widths, min_width)
  )
}
