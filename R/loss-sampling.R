# Random responses from the distribution whose deviance a loss is.

#' A function that draws responses, or an error if the loss has no response distribution
#'
#' It takes vectors of valid `means` and of `weights`, and the `dispersion`. Binomial weights are
#' trials, and the draws count successes.
#' @noRd
get_response_sampler <- function(loss) {
  family <- get_family(loss)
  name <- family$family %||% ""
  sampler <- if (has_discrete_response(loss) && !is.null(loss$dispersion)) {
    NULL
  } else if (startsWith(name, "Negative Binomial")) {
    theta <- loss$theta %||% (1 / (family$variance(1) - 1))
    function(means, weights, dispersion) stats::rnbinom(length(means), theta, mu = means)
  } else {
    response_samplers[[name]]
  }
  sampler %||% abort(
    "unsupported", "The ", loss$name, " loss",
    if (!is.null(loss$dispersion)) paste(" with a dispersion of", format(loss$dispersion)),
    " has no distribution to draw responses from.\nUse `type = \"function\"`."
  )
}

has_discrete_response <- function(loss) {
  family <- get_family(loss)
  !is.null(family) && has_unit_dispersion(family)
}

response_samplers <- list(
  gaussian = function(means, weights, dispersion) {
    means + sqrt(dispersion / weights) * stats::rnorm(length(means))
  },
  binomial = function(means, weights, dispersion) stats::rbinom(length(means), weights, means),
  poisson = function(means, weights, dispersion) stats::rpois(length(means), means),
  Gamma = function(means, weights, dispersion) {
    stats::rgamma(length(means), weights / dispersion, scale = means * dispersion / weights)
  },
  # (y - mean)^2 / (y mean^2) is a multiple of a chi-squared variable. The equation has the roots
  # mean / ratio and mean * ratio, of which the second has the probability 1 / (1 + ratio).
  inverse.gaussian = function(means, weights, dispersion) {
    half <- means * dispersion / weights * stats::rnorm(length(means))^2 / 2
    ratios <- 1 + half + sqrt(half * (2 + half))
    means * ifelse(stats::runif(length(means)) * (1 + ratios) < 1, ratios, 1 / ratios)
  }
)

#' Whether each mean is outside the range of a loss's family, as it can be under some links
#' @noRd
is_invalid_mean <- function(loss, means) {
  name <- get_family(loss)$family
  !is.finite(means) | (name != "gaussian" & means < 0) | (name == "binomial" & means > 1)
}

#' The index of a random class for each row of a matrix of `probabilities`
#' @noRd
draw_classes <- function(probabilities) {
  remaining <- stats::runif(nrow(probabilities))
  indices <- rep(1L, nrow(probabilities))
  for (k in seq_len(ncol(probabilities) - 1)) {
    remaining <- remaining - probabilities[, k]
    indices <- indices + (remaining > 0)
  }
  indices
}
