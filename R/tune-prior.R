# The priors on a kernel's parameters. Each function gives minus twice the log density, as its
# `value` and `gradient`.

#' The prior at a point
#' @param point A numeric vector.
#' @param model A list from `new_kernel_model()`.
#' @noRd
evaluate_prior <- function(point, model) {
  total <- list(value = 0, gradient = 0 * point)
  for (k in seq_along(model$groups)) {
    group <- model$groups[[k]]
    own <- which(model$group_index == k)
    terms <- list(
      if (!is.null(group$prior)) evaluate_group_prior(point[own], group$prior),
      if (any(model$is_lengthscale[own])) evaluate_long_prior(point[own], group$long_start)
    )
    for (term in Filter(length, terms)) {
      total$value <- total$value + term$value
      total$gradient[own] <- total$gradient[own] + term$gradient
    }
  }
  total
}

#' Student's t. Its peak shrinks the columns that look useful only by chance, and its tails let an
#' irrelevant column have a long lengthscale. If it `is_multivariate`, it depends only on their
#' norm.
#' @param logs A numeric vector: a group's coordinates.
#' @param prior An element of `priors`.
#' @noRd
evaluate_group_prior <- function(logs, prior) {
  center <- function(x) x - prior$is_centered * sum(x) / length(x)
  deviations <- center(logs)
  spread <- prior$df * prior$scale^2
  squares <- if (isTRUE(prior$is_multivariate)) sum(deviations^2) else deviations^2
  power <- prior$df + length(logs) / length(squares)
  list(
    value = power * sum(log1p(squares / spread)),
    gradient = power * center(2 * deviations / (spread + squares))
  )
}

#' The half-normal prior on how far a group's overall lengthscale, which gives the same mean squared
#' distance between rows, exceeds `start`
#' @inheritParams evaluate_group_prior
#' @param start A number: a value of `long_lengthscale_starts`.
#' @noRd
evaluate_long_prior <- function(logs, start) {
  squares <- exp(-2 * logs)
  excess <- max(-log(sum(squares) / length(logs)) / 2 - start, 0) / long_lengthscale_scale
  list(value = excess^2, gradient = 2 * excess / long_lengthscale_scale * squares / sum(squares))
}
