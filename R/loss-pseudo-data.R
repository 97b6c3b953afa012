# Pseudo-data (Oh, Nychka and Lee 2007): the response on which a squared-loss fit matches the fit
# under a loss with linear tails, to first order.

#' The `residuals` of the pseudo-data, and the `curvature` that multiplies their squared loss
#'
#' The loss is differenced over a bandwidth, so that a piecewise-linear one has a curvature.
#' @param residuals,weights Numeric vectors.
#' @param index The index of the quantile, or 1.
#' @param min_scale A number: a lower bound on the residuals' scale. If the fit passes through most
#'   rows, as it can when responses are tied, their own scale is the solver's error.
#' @noRd
compute_pseudo_residuals <- function(loss, residuals, weights, index, min_scale) {
  bandwidth <- 3 * max(compute_robust_scale(residuals), min_scale) * length(residuals)^-0.2
  # With no row near a breakpoint, the curvature would be 0.
  bandwidth <- max(bandwidth, 2 * min(abs(abs(residuals) - get_tail_start(loss))))
  limit <- get_tail_start(loss) + bandwidth
  residuals <- pmin(pmax(residuals, -limit), limit)
  values <- lapply(-1:1, function(k) evaluate_residual_loss(loss, residuals + k * bandwidth, index))
  differences <- values[[1]] - 2 * values[[2]] + values[[3]]
  curvature <- stats::weighted.mean(differences, weights) / (2 * bandwidth^2)
  list(residuals = (values[[3]] - values[[1]]) / (4 * bandwidth * curvature), curvature = curvature)
}

#' Each row's Huber, epsilon-insensitive or check loss at unit weight
#' @inheritParams compute_pseudo_residuals
#' @noRd
evaluate_residual_loss <- function(loss, residuals, index) {
  start <- get_tail_start(loss)
  tails <- compute_tail_slopes(loss, residuals)[, index] * sign(residuals) *
    pmax(abs(residuals) - start, 0)
  if (is_piecewise_linear(loss)) tails else tails + pmin(abs(residuals), start)^2
}
