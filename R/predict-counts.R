# Prediction intervals for counts: quantiles of the response's distribution, averaged over the
# Gaussian posterior of the link. A row's weight is its exposure or its number of trials.

# The trapezoid rule spans `radius` standard errors on each side. For a distribution function of
# width 1 / r standard errors, an interval of `step / sqrt(1 + r^2)` gives an error of about 1e-5.
count_quadrature <- list(radius = 5, step = 1.25, max_level = 7)

has_count_distribution <- function(loss) {
  name <- .subset2(loss, "family")$family
  !is.null(name) && grepl("^(binomial$|poisson$|quasipoisson$|Negative Binomial)", name)
}

#' A count's `compute_probability(counts, means, sizes)`, which is its distribution function,
#' `compute_variance(means, sizes)` and `compute_mean(link)`. The `means` are per unit of size.
#' @param dispersion A number. Above 1, a Poisson count becomes a negative binomial one whose
#'   variance is that multiple of its mean.
#' @noRd
build_predictive_family <- function(loss, dispersion) {
  family <- loss$family
  is_bounded <- family$family == "binomial"
  is_poisson <- endsWith(family$family, "poisson")
  inflation <- if (is_poisson && isTRUE(dispersion > 1 + 1e-8)) dispersion else 1
  compute_probability <- if (is_bounded) {
    function(counts, means, sizes) stats::pbinom(counts, round(sizes), means)
  } else if (!is_poisson) {
    theta <- loss$theta %||% (1 / (family$variance(1) - 1))
    function(counts, means, sizes) stats::pnbinom(counts, theta * sizes, mu = means * sizes)
  } else if (inflation > 1) {
    function(counts, means, sizes) {
      stats::pnbinom(counts, means * sizes / (inflation - 1), 1 / inflation)
    }
  } else {
    function(counts, means, sizes) stats::ppois(counts, means * sizes)
  }
  list(
    compute_probability = compute_probability, is_bounded = is_bounded,
    compute_variance = function(means, sizes) inflation * sizes * family$variance(means),
    compute_mean = function(link) {
      pmin(pmax(family$linkinv(link), 1e-100), if (is_bounded) 1 - 1e-16 else 1e100)
    }
  )
}

#' The lower and upper limits of a prediction interval, as counts over `sizes`
#' @param link,se,sizes Numeric vectors: the link's posterior mean and standard deviation, and the
#'   exposures or trials. A row is `NA` unless all are finite and its size is positive.
#' @param family A list from `build_predictive_family()`.
#' @noRd
compute_count_limits <- function(link, se, sizes, family, level) {
  sizes <- rep_len(if (family$is_bounded) round(sizes) else sizes, length(link))
  lapply(c(1 - level, 1 + level) / 2, function(probability) {
    limits <- rep(NA_real_, length(link))
    rows <- which(is.finite(link + se + sizes) & sizes > 0)
    if (length(rows) > 0) {
      limits[rows] <- compute_count_quantiles(
        link[rows], se[rows], sizes[rows], family, probability
      )
    }
    limits / sizes
  })
}

#' The smallest counts at which the predictive distribution function reaches `probability`
#' @inheritParams compute_count_limits
#' @noRd
compute_count_quantiles <- function(link, se, sizes, family, probability) {
  z <- stats::qnorm(probability)
  means <- family$compute_mean(link)
  shifted <- family$compute_mean(link + z * se)
  noise <- family$compute_variance(means, sizes)
  guesses <- sizes * means + sign(z) * sqrt(z^2 * noise + (sizes * (shifted - means))^2)
  spread <- sizes * abs(family$compute_mean(link + 2 * se) - family$compute_mean(link - 2 * se)) / 4
  ratios <- spread / sqrt(pmin(noise, family$compute_variance(shifted, sizes)) + 0.25)
  levels <- pmin(ceiling(log2(1 + ratios^2) / 2 - 0.1), count_quadrature$max_level)
  for (rows in split(seq_along(link), as.integer(levels))) {
    step <- count_quadrature$step / 2^levels[rows[1]]
    nodes <- seq(-count_quadrature$radius, count_quadrature$radius, by = step)
    weights <- stats::dnorm(nodes) / sum(stats::dnorm(nodes))
    guesses[rows] <- search_counts(guesses[rows], function(counts, indices) {
      active <- rows[indices]
      total <- 0
      for (k in seq_along(nodes)) {
        node_means <- family$compute_mean(link[active] + nodes[k] * se[active])
        total <- total + weights[k] * family$compute_probability(counts, node_means, sizes[active])
      }
      total >= probability
    })
  }
  guesses
}

#' For each of `guesses`, the smallest count that satisfies a monotone predicate, by exponential
#' search and then bisection; `Inf` if it exceeds 2^52
#' @param is_reached A function of some counts and their indices in `guesses`.
#' @noRd
search_counts <- function(guesses, is_reached) {
  max_count <- 2^52
  probes <- pmin(pmax(round(guesses), 0), max_count)
  lower <- rep(-1, length(probes))
  upper <- rep(Inf, length(probes))
  active <- seq_along(probes)
  step <- 1
  while (length(active) > 0) {
    is_upper <- is_reached(probes, active) %in% TRUE
    upper[active[is_upper]] <- probes[is_upper]
    lower[active[!is_upper]] <- probes[!is_upper]
    active <- active[upper[active] - lower[active] > 1 & lower[active] < max_count]
    below <- lower[active]
    above <- upper[active]
    probes <- pmax(floor((below + above) / 2), ifelse(below < 0, above - step, 0))
    probes[above == Inf] <- pmin(below[above == Inf] + step, max_count)
    step <- 2 * step
  }
  upper
}

#' Convert a `summary` from `summarise_estimand()` from rates or proportions to counts
#' @param sizes A numeric vector: the exposures or trials.
#' @noRd
scale_to_counts <- function(summary, sizes, loss) {
  if (loss$family$family == "binomial" && any(abs(sizes - round(sizes)) > 1e-8, na.rm = TRUE)) {
    abort("argument", "`weights` must be whole numbers of trials for a binomial interval.")
  }
  summary <- summary * sizes
  summary[, c("lwr", "upr")] <- round(summary[, c("lwr", "upr")])
  summary[which(sizes == 0), ] <- 0
  summary
}
