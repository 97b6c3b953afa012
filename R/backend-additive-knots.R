# The knots of the additive back end, from a histogram of each column. It merges across chunks of
# rows, and does not depend on their order.

#' The list that `ffi_summarise_bins` reads, with the `period` of a column whose phases are binned
#' @param range A numeric vector: the column's smallest and largest value.
#' @param knot_count The number of knots that the bins must resolve.
#' @noRd
new_bins <- function(column, period, range, layout, knot_count) {
  bins <- list(
    column = column, period = period, center = layout$mean[column], scale = layout$sd[column],
    range = range, bits = max(min_bin_bits, ceiling(log2(knot_count)) + 2)
  )
  if (is.na(period)) {
    return(bins)
  }
  scale <- min(period / 4, bins$scale)
  replace(bins, c("center", "scale", "range"), list(range[1] %% period, scale, c(0, period)))
}

#' One chunk's table of bins, with the rows `min`, `max`, `weight` and `sum`
#' @param weights,vector Numeric vectors to sum over each bin.
#' @noRd
summarise_bins <- function(design, bins, weights = design$weights, vector = NULL) {
  values <- design$inputs$values
  if (!is.na(bins$period)) {
    values <- values[, bins$column] %% bins$period
    bins$column <- 1L
  }
  .Call(ffi_summarise_bins, values, bins, weights, vector)
}

merge_bins <- function(first, second) {
  rbind(pmin(first[1, ], second[1, ]), pmax(first[2, ], second[2, ]), first[3:4, ] + second[3:4, ])
}

#' The occupied bins of a table: their `values`, `weights` and `sums`; and the `widest_bin`, in
#' which a spline could bend most, with its `start`, `width` and `fraction` of the weight
#' @noRd
list_occupied_bins <- function(table) {
  table <- table[, table[3, ] > 0, drop = FALSE]
  count <- ncol(table)
  widths <- table[2, ] - table[1, ]
  widest <- which.max(table[3, ]^(1 / 3) * widths)
  list(
    values = c(table[1, -count], table[2, count]), weights = table[3, ], sums = table[4, ],
    widest_bin = list(
      start = table[1, widest], width = widths[widest],
      fraction = table[3, widest] / sum(table[3, ])
    )
  )
}

#' About `count` of a histogram's values as `knots`, and whether that `is_complete`
#'
#' A smoothing spline's local bandwidth is proportional to the density of the data to the power
#' -1/4 (Silverman 1984), so the knots are spaced likewise, but with at most one at each value.
#' @param histogram A list from `list_occupied_bins()`.
#' @noRd
choose_knots <- function(histogram, count) {
  values <- histogram$values
  last <- length(values)
  if (count >= last) {
    return(list(knots = values, is_complete = TRUE, widest_bin = histogram$widest_bin))
  }
  measures <- diff(values)^0.75 * (histogram$weights[-1] + histogram$weights[-last])^0.25
  measures <- measures * (count - 1) / sum(measures)
  while (sum(pmin(measures, 1)) < 0.99 * (count - 1)) {
    measures <- measures * (count - 1) / sum(pmin(measures, 1))
  }
  positions <- round(cumsum(c(0, pmin(measures, 1))))
  # Each knot is the value nearest to a whole position.
  distances <- abs(cumsum(c(0, pmin(measures, 1))) - positions)
  distances[last] <- -1
  distances[1] <- -1
  nearest <- order(positions, distances)
  knots <- values[nearest[!duplicated(positions[nearest])]]
  list(knots = knots, is_complete = FALSE, widest_bin = histogram$widest_bin)
}

#' The quantiles that define the side conditions of `kernel_cubic`
#' @inheritParams choose_knots
#' @noRd
choose_anchors <- function(histogram) {
  fractions <- cumsum(histogram$weights) / sum(histogram$weights)
  # An irrational offset avoids ties with the fractions, which rounding error would decide.
  probabilities <- (seq_len(anchor_count) - 0.5 + 1e-4 * pi) / anchor_count
  anchors <- histogram$values[findInterval(probabilities, fractions) + 1]
  if (anchors[1] < anchors[anchor_count]) anchors else c(anchors, range(histogram$values))
}
