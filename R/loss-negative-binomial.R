#' The negative binomial loss, for overdispersed counts
#'
#' Half the deviance of counts with mean \eqn{\mu = e^f}{mu = exp(f)} and variance
#' \eqn{\mu + \mu^2 / \theta}{mu + mu^2 / theta}. `lambda = Inf` gives the fit of `MASS::glm.nb()`
#' on the null space. The response must not be negative, and need not be whole. `weights` multiply
#' each row's log-likelihood.
#'
#' @section Estimating theta:
#' `theta` maximises an approximate marginal likelihood in which the penalised part of the function
#' is integrated out, so a flexible fit does not hide overdispersion. The estimate and the fit
#' alternate, with `lambda` tuned again each time, until the variance changes by less than 0.1%. The
#' kernel is tuned once. With [shards()], all the rows estimate `theta`.
#'
#' `fit$loss$theta` has the estimate, and [logLik()] counts it as one degree of freedom. Standard
#' errors take it as known, and use the expected information, as those of `glm.nb()` do. Passing
#' `fit$loss` to another fit holds `theta` fixed.
#'
#' If the counts vary no more than Poisson counts, `theta` stops at an upper limit of a million
#' times the mean count, and at least a million. The fit is then in effect that of
#' `family = poisson`, and `print()` says so.
#'
#' @param theta A positive number, or `NULL` to estimate it. Smaller values mean more
#'   overdispersion.
#' @return A list of class `rkhs_loss`, for the `loss` or `family` argument of [fit_rkhs()].
#' @seealso [loss_family()] for the Poisson and quasi-Poisson losses.
#' @examples
#' counts <- data.frame(year = c(time(discoveries)), count = c(discoveries))
#' fit <- fit_spline(count ~ year, counts, loss = loss_negative_binomial())
#' fit$loss$theta
#' AIC(fit, update(fit, family = poisson))
#' plot(fit)
#' @export
loss_negative_binomial <- function(theta = NULL) {
  if (!is.null(theta)) theta <- check_number(theta, "theta", open = TRUE)
  new_loss(
    "negative binomial", c("loss_negative_binomial", "loss_family"),
    theta = theta, family = new_negative_binomial_family(theta %||% 1),
    free_parameters = if (is.null(theta)) "theta" else character(), is_at_limit = FALSE,
    is_likelihood = TRUE, is_regression = FALSE, has_deviance = TRUE
  )
}

# The range of an estimated theta. The upper limit is a multiple of the mean count, so that the
# variance there is Poisson's at any scale.
min_theta <- 1e-8
max_relative_theta <- 1e6

# The largest change in the log variance that one step may make.
max_log_variance_step <- 1.5

#' The `family` object at one `theta`. A saved fit holds its functions, so they call only base R and
#' stats.
#' @noRd
new_negative_binomial_family <- function(theta) {
  force(theta)
  # log(a / b), given a - b without cancellation; see src/optimize/pointwise.c.
  compute_log_ratio <- function(a, b, difference) {
    sign(difference) * log1p(abs(difference) / pmin(a, b))
  }
  family <- c(stats::make.link("log")[c("linkfun", "linkinv", "mu.eta", "valideta")], list(
    family = "Negative Binomial", link = "log", dispersion = 1,
    variance = function(mu) mu + mu^2 / theta,
    dev.resids = function(y, mu, wt) {
      count_term <- y * compute_log_ratio(y * (mu + theta), mu * (y + theta), theta * (y - mu))
      count_term[y == 0] <- 0
      2 * wt * (count_term - theta * compute_log_ratio(y + theta, mu + theta, y - mu))
    },
    aic = function(y, n, mu, wt, dev) {
      normaliser <- lbeta(theta, y + 1) + log(y + theta)
      2 * sum(wt * (normaliser + theta * log1p(mu / theta) + y * log1p(theta / mu)))
    },
    initialize = expression({
      if (any(y < 0)) stop("the negative binomial loss needs counts that are not negative")
      mustart <- y + 0.1
    })
  ))
  structure(family, class = "family")
}

#' @param theta A positive number.
#' @param is_at_limit A flag: whether it is the upper limit of the estimate.
#' @noRd
set_theta <- function(loss, theta, is_at_limit = FALSE) {
  family <- new_negative_binomial_family(theta)
  replace(loss, c("theta", "family", "is_at_limit"), list(theta, family, is_at_limit))
}

#' @export
format.loss_negative_binomial <- function(x, ...) {
  paste0(NextMethod(), if (x$is_at_limit) {
    " (its upper limit: no overdispersion, so in effect Poisson)"
  } else if (has_free_parameters(x)) {
    if (is.null(x$theta)) ", theta to be estimated" else " (estimated)"
  })
}

# The start is the moment estimate about a constant rate. That takes the signal for overdispersion,
# so it is bounded below.
#' @export
resolve_defaults.loss_negative_binomial <- function(loss, design, # nolint: object_name_linter.
                                                    build_pilot) {
  if (!is.null(loss$theta)) {
    return(loss_negative_binomial(loss$theta))
  }
  y <- design$outcome$response
  weights <- design$weights
  offset <- design$outcome$offset %||% numeric(length(y))
  exposure <- exp(offset - max(offset))
  means <- exposure * sum(weights * y) / sum(weights * exposure)
  inverse_theta <- sum(weights * ((y - means)^2 - y)) / sum(weights * means^2)
  set_theta(loss, 1 / min(max(inverse_theta, 1 / max_relative_theta, na.rm = TRUE), 2))
}

#' A list of `value`, digamma(x) - log(x), and its `derivative`. An asymptotic series avoids the
#' cancellation at large `x`, a numeric vector.
#' @noRd
compute_digamma_remainder <- function(x) {
  u <- 1 / x
  value <- -u * (1 / 2 + u * (1 / 12 - u^2 * (1 / 120 - u^2 / 252)))
  derivative <- u^2 * (1 / 2 + u * (1 / 6 - u^2 * (1 / 30 - u^2 / 42)))
  small <- which(x < 100)
  value[small] <- digamma(x[small]) - log(x[small])
  derivative[small] <- trigamma(x[small]) - u[small]
  list(value = value, derivative = derivative)
}

# `score` and `hessian` are the log-likelihood's derivatives in theta. `excess` is the fraction of a
# row's variance that is beyond Poisson's, and the derivative of its log working weight in log
# theta. The other sums give its means, weighted by the information on theta and by a proxy for the
# leverage: the square root of the working weight.
#' @export
summarise_parameter_score.loss_negative_binomial <- function(loss, design, link) { # nolint
  theta <- loss$theta
  y <- design$outcome$response
  weights <- design$weights
  means <- loss$family$linkinv(as.vector(link))
  counts <- unique(y)
  index <- match(y, counts)
  remainders <- Map(
    function(at_counts, at_zero) (at_counts - at_zero)[index],
    compute_digamma_remainder(counts + theta), compute_digamma_remainder(theta)
  )
  residuals <- (y - means) / (means + theta)
  log_ratios <- sign(residuals) * log1p(abs(y - means) / (pmin(y, means) + theta))
  excess <- means / (means + theta)
  information <- weights * excess^2
  leverage <- sqrt(weights * excess)
  c(
    score = sum(weights * (remainders$value + (log_ratios - residuals))),
    hessian = sum(weights * (remainders$derivative + residuals^2 / (y + theta))),
    information = sum(information), information_excess = sum(information * excess),
    leverage = sum(leverage), leverage_excess = sum(leverage * excess),
    weight = sum(weights), response = sum(weights * y)
  )
}

# Laplace's approximation subtracts half a log determinant from the log-likelihood. Its derivative
# in log theta is the sum over rows of `excess` times the penalised part's leverage. The step is in
# the log of a typical row's variance, in which the likelihood is nearly quadratic both at small
# theta and at the Poisson limit.
#' @export
update_parameters.loss_negative_binomial <- function(loss, sums, penalised_df) { # nolint
  sums <- as.list(sums)
  theta <- loss$theta
  max_theta <- max_relative_theta * max(sums$response / sums$weight, 1)
  excess <- sums$information_excess / sums$information
  determinant_slope <- penalised_df * sums$leverage_excess / sums$leverage
  gradient <- (determinant_slope / 2 - theta * sums$score) / excess
  curvature <- -theta * ((2 - excess) * sums$score + theta * sums$hessian) / excess^2
  step <- gradient / max(curvature, abs(gradient) / max_log_variance_step)
  # Counts that are all zero say nothing about theta.
  inverse_theta <- if (sums$response > 0) (1 + expm1(step) / excess) / theta else 0
  is_at_limit <- inverse_theta <= 1 / max_theta
  updated <- if (is_at_limit) max_theta else max(1 / inverse_theta, min_theta)
  list(
    loss = set_theta(loss, updated, is_at_limit), change = log1p(excess * (theta / updated - 1))
  )
}
