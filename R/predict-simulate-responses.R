# The noise of `simulate(type = "response")`.

#' A function from draws of the link, and the posteriors, to draws of the response. Both kinds of
#' draws are lists for `format_draws()`.
#' @param rows A list from `select_complete_rows()`.
#' @param newdata,weights The user's arguments.
#' @noRd
build_response_sampler <- function(fit, rows, newdata, weights) {
  loss <- fit$loss
  sampler <- if (!is_multinomial(loss)) get_response_sampler(loss)
  if (!is.null(loss$classes) && is.factor(fit$data$outcome$response)) {
    if (!is.null(weights)) abort("argument", "A draw is one class, so `weights` does not apply.")
    return(function(links, posteriors) draw_class_responses(fit, links))
  }
  weights <- check_simulation_weights(loss, resolve_prediction_weights(fit, rows, weights))
  series <- if (!is.null(fit$autocorrelation)) read_noise_series(fit, rows, newdata)
  function(links, posteriors) {
    draws <- Map(function(link, posterior) {
      if (is.null(series)) {
        return(draw_independent_responses(fit, link, weights, posterior$dispersion, sampler))
      }
      link + sqrt(posterior$dispersion / weights) * draw_series_noise(series, ncol(link))
    }, links, posteriors)
    if (!is_binomial(loss)) {
      return(draws)
    }
    if (has_count_matrix(fit)) {
      return(list(successes = draws[[1]], failures = weights - draws[[1]]))
    }
    list(draws[[1]] / replace(weights, weights == 0, NA))
  }
}

#' Whether a binomial fit's response was a matrix of successes and failures, whose totals became its
#' weights
#' @noRd
has_count_matrix <- function(fit) {
  outcome <- fit$data$outcome
  has_own_weights <- !is.null(fit$call$weights) || !is.null(outcome$case_weights)
  !is.null(outcome$trials) || (!is.null(outcome$weights) && !has_own_weights)
}

#' The `weights` that a loss's sampler takes, with `NA` in the rows that have no draw
#' @noRd
check_simulation_weights <- function(loss, weights) {
  if (!has_discrete_response(loss)) {
    return(replace(weights, weights == 0, NA))
  }
  if (!is_binomial(loss)) {
    if (any(weights != 1, na.rm = TRUE)) warn("weights", "Draws of counts ignore the `weights`.")
    return(rep(1, length(weights)))
  }
  if (any(abs(weights - round(weights)) > 1e-8, na.rm = TRUE)) {
    abort(
      "weights", "Binomial draws need whole numbers of trials, but some `weights` are fractions.",
      "\nGive the trials as `weights`, such as `weights = 1`."
    )
  }
  round(weights)
}

#' A response for each entry of the matrix `link`
#' @param sampler A function from `get_response_sampler()`.
#' @noRd
draw_independent_responses <- function(fit, link, weights, dispersion, sampler) {
  # Outside its domain an inverse link gives `NaN`, which the warning below counts.
  means <- suppressWarnings(compute_inverse_link(fit, link))
  is_invalid <- is_invalid_mean(fit$loss, means)
  if (any(is_invalid)) {
    warn(
      "not_finite", "The mean is outside the family's range in ",
      format_count(sum(is_invalid), "draw"), ", so those responses are NA. A log or logit link ",
      "avoids this."
    )
  }
  weights <- rep_len(weights, length(means))
  drawn <- which(!is_invalid & !is.na(weights))
  responses <- array(NA, dim(link))
  responses[drawn] <- sampler(means[drawn], weights[drawn], dispersion)
  responses
}

#' Draws of a factor response, for `format_draws()`
#' @param links A list with a matrix of draws for each of the fit's functions.
#' @noRd
draw_class_responses <- function(fit, links) {
  response <- fit$data$outcome$response
  probabilities <- compute_class_probabilities(fit, do.call(cbind, lapply(links, c)))
  codes <- match(fit$loss$classes, levels(response))[draw_classes(probabilities)]
  structure(
    list(array(codes, dim(links[[1]]))), levels = levels(response), factor_class = class(response)
  )
}

#' For the complete `rows` under `ar1()`: the index of each one's `previous` row in its series, and
#' the `slopes` of its noise on that row's. A slope is 0 in a first row, and `NA` without a time.
#' @noRd
read_noise_series <- function(fit, rows, newdata) {
  calls <- fit$reader$auxiliary
  variables <- if (rows$is_training) {
    fit$data$outcome[names(calls)]
  } else {
    shape <- list(names = all.vars(as.expression(calls)), named = TRUE, is_matrix = FALSE)
    sources <- convert_columns(match_columns(newdata, shape, "newdata"), fit$reader$prototypes)
    stats::setNames(evaluate_calls(calls, sources, fit$reader$env), names(calls))
  }
  variables <- lapply(variables, take_rows, rows$indices)
  known <- which(!is_incomplete_row(variables))
  previous <- seq_along(rows$indices)
  slopes <- rep(NA_real_, length(previous))
  series <- link_series_rows(lapply(variables, take_rows, known), deparse1(calls$time))
  lags <- series$gaps / fit$autocorrelation[["lag"]]
  correlation <- fit$autocorrelation[["correlation"]]
  if (correlation < 0 && any(abs(lags - round(lags)) > 1e-6, na.rm = TRUE)) {
    abort(
      "argument", "Under a negative `ar1()` correlation, the times in a series must differ by ",
      "multiples of ", format(fit$autocorrelation[["lag"]]), "."
    )
  }
  previous[known] <- known[series$previous]
  slopes[known] <- replace(correlation^(if (correlation < 0) round(lags) else lags), lags == Inf, 0)
  list(previous = previous, slopes = slopes)
}

#' A matrix with `count` draws of autoregressive noise of variance 1. Each pass doubles the number
#' of earlier innovations that a row has accumulated.
#' @param series A list from `read_noise_series()`.
#' @noRd
draw_series_noise <- function(series, count) {
  slopes <- series$slopes
  previous <- series$previous
  noise <- sqrt(1 - slopes^2) * draw_normals(length(slopes), count)
  while (any(abs(slopes) > .Machine$double.eps, na.rm = TRUE)) {
    noise <- noise + slopes * take_rows(noise, previous)
    slopes <- slopes * slopes[previous]
    previous <- previous[previous]
  }
  noise
}
