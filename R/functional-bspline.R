# Cubic B-splines as piecewise polynomials, and the integral of their squared second derivative.

#' A `margin`: the B-splines on some knots, in the form of `rk_spline_basis` in src/simd/runs.h
#'
#' It has the encoded `column`, its `period` or `NA`, the `knots`, and the `pieces` as a matrix of
#' 16 rows. There are two more B-splines than knots, and they are linear beyond the knots. A
#' periodic margin ends with its first knot plus the period, and its last three B-splines repeat its
#' first three.
#' @param knots An increasing numeric vector.
#' @noRd
new_margin <- function(column, knots, period) {
  count <- length(knots)
  if (is.na(period)) {
    extended <- c(rep(knots[1], 3), knots, rep(knots[count], 3))
  } else {
    extended <- c(knots[count - 2:0] - period, knots, c(knots, knots + period)[1:4] + period)
    knots <- c(knots, knots[1] + period)
  }
  pieces <- compute_spline_pieces(extended)
  width <- diff(knots)[length(knots) - 1]
  last <- matrix(pieces[, ncol(pieces)], 4)
  line <- c(last %*% width^(0:3), last[, -1] %*% (1:3 * width^(0:2)))
  list(
    column = column, period = period, knots = knots,
    pieces = cbind(c(pieces[1:8, 1], numeric(8)), pieces, c(line, numeric(8)))
  )
}

#' The polynomial coefficients of the four B-splines on each interval, by de Boor's recurrence
#' @param knots A numeric vector with three more knots at each end.
#' @noRd
compute_spline_pieces <- function(knots) {
  index <- seq_len(length(knots) - 7) + 3
  splines <- list(matrix(rep(c(1, 0, 0, 0), each = length(index)), ncol = 4))
  for (degree in 1:3) {
    carried <- 0
    for (k in seq_len(degree)) {
      left <- knots[index + k - degree] - knots[index]
      right <- knots[index + k] - knots[index]
      scaled <- splines[[k]] / (right - left)
      raised <- cbind(0, scaled[, -4, drop = FALSE])
      splines[[k]] <- carried + right * scaled - raised
      carried <- raised - left * scaled
    }
    splines[[degree + 1]] <- carried
  }
  t(do.call(cbind, splines))[c(matrix(1:16, 4, byrow = TRUE)), , drop = FALSE]
}

#' The `pieces` of a margin's derivatives of some `order`
#' @noRd
differentiate_pieces <- function(pieces, order) {
  for (k in seq_len(order)) pieces <- rbind(pieces[-(1:4), ] * rep(1:3, each = 4), 0, 0, 0, 0)
  pieces
}

count_splines <- function(margin) {
  length(margin$knots) + 2
}

#' The penalty matrix S of a margin in band form: S[j + k, j] is in row k + 1 of column j
#' @noRd
compute_spline_penalty <- function(margin) {
  widths <- diff(margin$knots)
  index <- seq_along(widths)
  left <- 2 * t(margin$pieces[9:12, index + 1, drop = FALSE])
  right <- left + 6 * widths * t(margin$pieces[13:16, index + 1, drop = FALSE])
  # The second derivatives are linear on each interval, so Simpson's rule is exact.
  middle <- left + right
  band <- matrix(0, count_splines(margin), 4)
  for (j in 1:4) {
    products <- left[, j] * left[, j:4] + middle[, j] * middle[, j:4] + right[, j] * right[, j:4]
    band[index + j - 1, 1:(5 - j)] <- band[index + j - 1, 1:(5 - j)] + widths / 6 * products
  }
  t(band)
}

#' S x, for a symmetric S in the band form of `compute_spline_penalty()`
#' @param x A numeric vector.
#' @noRd
multiply_band <- function(band, x) {
  product <- band[1, ] * x
  for (k in seq_len(max(min(nrow(band), length(x)) - 1, 0))) {
    index <- seq_len(length(x) - k)
    entries <- band[k + 1, index]
    product <- product + c(entries * x[index + k], numeric(k)) + c(numeric(k), entries * x[index])
  }
  product
}

#' A margin at some rows, as C reads it
#' @param values A numeric matrix of encoded columns.
#' @param order The order of the derivative.
#' @noRd
bind_margin <- function(margin, values, order = 0) {
  margin$pieces <- differentiate_pieces(margin$pieces, order)
  if (is.na(margin$period)) {
    return(c(margin, list(values = values)))
  }
  origin <- margin$knots[1]
  margin$values <- (values[, margin$column] - origin) %% margin$period + origin
  replace(margin, "column", 1L)
}

#' Splines on a margin at `x`, as a matrix
#' @param coefficients A numeric vector, or a matrix with a column for each spline.
#' @noRd
evaluate_margin <- function(margin, x, coefficients) {
  margins <- list(bind_margin(replace(margin, "column", 1L), as.matrix(x)))
  summand <- list(offset = 0, level_count = 1, margins = margins)
  matrix <- list(
    rows = length(x), cols = count_splines(margin), threads = 1, summands = list(summand)
  )
  .Call(ffi_apply_model_matrix, matrix, coefficients)
}
