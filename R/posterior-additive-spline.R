# The remainder of a cubic spline on some knots; see R/posterior-additive-remainder.R.
#
# Under the prior g'' is white noise, and g(x) is the integral of (x - u)_+ g''(u). The B-splines'
# second derivatives are the piecewise-linear functions on the knots, so the remainder is that of
# (x - u)_+ after its L2 projection on those. Let e_x be (x - u)_+ less its linear interpolant,
# which is 0 outside the interval of x. With m_x its inner products with the hat functions, and M
# their tridiagonal Gram matrix, the covariance is <e_x, e_z> - m_x' M^-1 m_z. No large terms
# cancel. Beyond the knots the remainder is an integrated Brownian motion.

#' The remainder's covariance on a `margin`, at unit variance
#' @param x,z Lists from `select_block_summands()`.
#' @param index The margin's index in those summands.
#' @noRd
compute_spline_remainder <- function(margin, x, z, index, is_diagonal) {
  locate <- function(side) {
    bound <- side$margins[[index]]
    locate_spline_rows(margin, as.matrix(bound$values)[, bound$column], side$orders[index])
  }
  left <- locate(x)
  right <- if (identical(x, z)) left else locate(z)
  gram <- build_hat_gram(margin)
  size <- ncol(gram$border)
  factor <- .Call(ffi_factorize_bordered, gram, matrix(0, 4, size), 1)
  # The hat functions at the ends of each interval. Beyond the knots their moments are 0.
  first <- c(1, seq_along(margin$knots[-1]), 1)
  second <- first %% size + 1
  if (is_diagonal) {
    inverse <- .Call(ffi_invert_bordered, factor, gram, 1)
    diagonal <- get_bordered_diagonal(inverse)
    adjacent <- c(inverse$border[2], inverse$band[3, -(size - 1)], inverse$border[size])[first]
    at <- left$interval
    return(
      left$lower[[1]] * right$upper[[1]] + left$lower[[2]] * right$upper[[2]] -
        left$first * (diagonal[first][at] * right$first + adjacent[at] * right$second) -
        left$second * (adjacent[at] * right$first + diagonal[second][at] * right$second)
    )
  }
  columns <- seq_along(right$interval)
  moments <- matrix(0, size, length(columns))
  moments[cbind(first[right$interval], columns)] <- right$first
  moments[cbind(second[right$interval], columns)] <- right$second
  solved <- .Call(ffi_solve_bordered, factor, moments, 1)
  covariance <- -left$first * solved[first[left$interval], , drop = FALSE] -
    left$second * solved[second[left$interval], , drop = FALSE]
  pairs <- which(outer(left$interval, right$interval, "=="), TRUE)
  i <- pairs[, 1]
  j <- pairs[, 2]
  covariance[pairs] <- covariance[pairs] + ifelse(
    left$position[i] <= right$position[j],
    left$lower[[1]][i] * right$upper[[1]][j] + left$lower[[2]][i] * right$upper[[2]][j],
    left$upper[[1]][i] * right$lower[[1]][j] + left$upper[[2]][i] * right$lower[[2]][j]
  )
  covariance
}

#' The factors of the remainder's covariance at each of `x`, or of their derivatives
#'
#' The result has these vectors:
#'   interval        1 before the knots, then each interval's index plus 1, then one more after them
#'   position        the fraction of that interval, or the distance beyond the knots
#'   lower, upper    two each. <e_x, e_z> is the inner product of `lower` at the smaller position
#'                   with `upper` at the larger.
#'   first, second   m_x at the two ends of the interval
#' @param order 0 or 1: the order of the derivative.
#' @noRd
locate_spline_rows <- function(margin, x, order) {
  knots <- margin$knots
  interval <- findInterval(x, knots, rightmost.closed = TRUE) + 1L
  width <- c(-1, diff(knots), 1)[interval]
  position <- (x - c(knots[1], knots)[interval]) / width
  outside <- which(interval == 1L | interval > length(knots))
  distance <- position[outside]
  square <- position * position
  if (order == 0) {
    cube <- square * position
    linear <- position
    complement <- 1 - position
    beyond <- list(distance^2, 3 * distance, 1)
  } else {
    cube <- 3 * square / width
    square <- 2 * position / width
    linear <- 1 / width
    complement <- -linear
    beyond <- list(2 * distance * linear[outside], 3 * linear[outside], 0)
  }
  cubic <- 2 * linear - 3 * square + cube
  unit <- width * width / 6
  size <- unit * abs(width)
  list(
    interval = interval, position = position,
    lower = list(size * replace(linear, outside, beyond[[1]]), -size * cube),
    upper = list(replace(cubic, outside, beyond[[2]]), replace(complement, outside, beyond[[3]])),
    first = replace(unit * cubic, outside, 0), second = replace(unit * (linear - cube), outside, 0)
  )
}

#' The Gram matrix of the hat functions on a margin's knots, as a bordered matrix. Its border is the
#' first knot, which on a periodic margin also ends the last interval.
#' @noRd
build_hat_gram <- function(margin) {
  after <- c(diff(margin$knots), if (is.na(margin$period)) 0) / 6
  size <- length(after)
  diagonal <- 2 * (after + c(after[size], after[-size]))
  border <- c(diagonal[1], after[1], numeric(size - 2))
  border[size] <- border[size] + after[size]
  inner <- after[-c(1, size)]
  list(border = t(border), band = rbind(c(0, inner), diagonal[-1], c(inner, 0)))
}
