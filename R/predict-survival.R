# Standard errors and bands of survival curves. The log cumulative hazard at x and time t is
# f(x) + log H(t), where the baseline H depends on f. To first order its error is that of H at a
# known f, plus the independent error of f(x) - m(t), where m(t) is a weighted mean of f over the
# risk sets up to t (Tsiatis 1981).

# The most rows of each side of a cross covariance, and the most weights in a batch of means.
survival_chunk_sizes <- list(rows = 1024, weights = 2^19)

#' The result of `predict(type = "survival")` for a `request`, with an estimand for each time
#' @param rows A list from `read_prediction_rows()`.
#' @noRd
predict_survival_bands <- function(fit, rows, times, newdata, request) {
  if (request$deriv > 0 || request$interval == "prediction") {
    abort(
      "unsupported", "`type = \"survival\"` has no derivatives or prediction intervals. Use ",
      "`interval = \"confidence\"` or `\"simultaneous\"`."
    )
  }
  if (!is.null(fit$predictor$terms)) {
    abort(
      "unsupported", "Survival bands do not take `exclude`, since the baseline hazard depends on ",
      "every term. Give those variables a value in `newdata`, or a new level for a random effect."
    )
  }
  curves <- compute_survival_curves(fit, c(rows$link), times, newdata)
  times <- times %||% list_event_times(estimate_baseline_hazard(fit$data$outcome, fit$fitted))
  strata <- read_survival_strata(fit, newdata, nrow(curves))
  rows <- select_complete_rows(fit, rows, which(!is.na(curves[, 1])))
  strata <- strata[rows$indices]
  posteriors <- build_posteriors(fit, conditional = request$conditional)
  functional <- build_value_functional(fit, rows$frame)
  training <- build_value_functional(fit, get_active_frame(fit))
  hazards <- se <- matrix(0, length(strata), length(times))
  critical_values <- rep(stats::qnorm((1 + request$level) / 2), length(strata))
  for (stratum in unique(strata)) {
    own <- which(strata == stratum)
    baseline <- linearise_baseline(fit, stratum, times)
    if (length(baseline$hazard) == 0) next
    moments <- compute_hazard_moments(
      posteriors[[1]], subset_functional(functional, own),
      subset_functional(training, baseline$rows), baseline, request$interval == "simultaneous"
    )
    expand_times <- function(values) cbind(0, values)[, baseline$columns + 1]
    hazards[own, ] <- expand_times(outer(exp(rows$link[own] - baseline$origin), baseline$hazard))
    se[own, ] <- expand_times(sqrt(moments$variances))
    if (request$interval == "simultaneous") {
      critical_values[own] <- vapply(seq_along(own), function(i) {
        compute_critical_value(moments$correlations[i, ], request$level, Inf)
      }, 1)
    }
  }
  summaries <- lapply(seq_along(times), function(k) {
    log_hazard <- log(hazards[, k])
    cbind(
      fit = exp(-hazards[, k]),
      se = stats::dexp(hazards[, k]) * pmin(hazards[, k], 1e300) * se[, k],
      lwr = exp(-exp(log_hazard + critical_values * se[, k])),
      upr = exp(-exp(log_hazard - critical_values * se[, k]))
    )
  })
  format_predictions(stats::setNames(summaries, colnames(curves)), rows, request, posteriors)
}

#' Efron's cumulative baseline hazard in one `stratum`, at its distinct positive values over `times`
#' @return A list with that `hazard`, for a link of `origin`; its `variance` at a known f; the index
#'   of each time's value in `columns`, or 0; the stratum's `rows` among those of positive weight;
#'   and `compute_weights(indices, subset)`, the gradients of those log hazards in minus the link at
#'   a `subset` of `rows`, as the columns of a matrix.
#' @noRd
linearise_baseline <- function(fit, stratum, times) {
  outcome <- fit$data$outcome
  active <- seq_along(fit$fitted)[fit$active %||% TRUE]
  rows <- which((outcome$strata[active] %||% rep(1L, length(active))) == stratum)
  selected <- active[rows]
  sets <- index_risk_sets(list(response = outcome$response[selected, , drop = FALSE]))
  ends <- findInterval(times, sets$time)
  steps <- sort(unique(ends[ends > 0]))
  if (length(steps) == 0) {
    return(list())
  }
  weights <- outcome$weights[selected] %||% rep(1, length(rows))
  origin <- mean(fit$fitted[selected])
  risks <- weights * exp(fit$fitted[selected] - origin)
  time_count <- length(sets$time)
  sum_by_time <- function(values, indices) {
    unname(rowsum(c(values, numeric(time_count + 1)), c(indices, 0:time_count))[-1, 1])
  }
  at_risk <- rev(cumsum(rev(sum_by_time(risks, sets$last) - sum_by_time(risks, sets$first - 1L))))
  is_event <- sets$status != 0
  event_times <- sets$last[is_event]
  counts <- tabulate(event_times, time_count)
  # Efron's rule has a term for each tied event, which removes a fraction of their risk.
  terms <- rep(seq_len(time_count), counts)
  fractions <- (sequence(counts) - 1) / counts[terms]
  denominators <- at_risk[terms] - fractions * sum_by_time(risks[is_event], event_times)[terms]
  increments <- (sum_by_time(weights[is_event], event_times) / counts)[terms] / denominators
  hazard <- cumsum(sum_by_time(increments, terms))[steps]
  variances <- c(0, cumsum(sum_by_time(increments / denominators, terms)))
  tie_terms <- is_event *
    c(0, sum_by_time(fractions * increments / denominators, terms))[sets$last + 1]
  list(
    hazard = hazard, variance = variances[steps + 1], origin = origin, rows = rows,
    columns = match(ends, steps, 0),
    compute_weights = function(indices, subset = seq_along(rows)) {
      last <- sets$last[subset]
      matrix(vapply(indices, function(k) {
        exposure <- variances[pmin(last, steps[k]) + 1] -
          variances[pmin(sets$first[subset] - 1, steps[k]) + 1]
        risks[subset] * (exposure - tie_terms[subset] * (last <= steps[k])) / hazard[k]
      }, numeric(length(subset))), length(subset))
    }
  )
}

#' The `variances` of the log cumulative hazard, with a row for each of `functional` and a column
#' for each value of `baseline`; and if requested, the `correlations` of consecutive columns
#' @param training The point evaluations at the `rows` of `baseline`.
#' @param baseline A list from `linearise_baseline()`.
#' @noRd
compute_hazard_moments <- function(posterior, functional, training, baseline, with_correlations) {
  count <- length(baseline$hazard)
  row_count <- nrow(functional$null)
  compute_mean_variances <- function(count, compute_weights) {
    batches <- split_indices(count, ceiling(survival_chunk_sizes$weights / nrow(training$null)))
    posterior$scale * unlist(lapply(batches, function(batch) {
      weights <- compute_weights(batch)
      sums <- lapply(seq_along(batch), function(k) combine_functionals(training, weights[, k]))
      posterior$compute_sum_variances(posterior$summarise_sums(sums, as.list(seq_along(batch))))
    }))
  }
  cross <- matrix(0, row_count, count)
  for (subset in split_indices(nrow(training$null), survival_chunk_sizes$rows)) {
    weights <- baseline$compute_weights(seq_len(count), subset)
    for (chunk in split_indices(row_count, survival_chunk_sizes$rows)) {
      parts <- list(subset_functional(functional, chunk), subset_functional(training, subset))
      covariance <- posterior$compute_covariance(bind_functionals(parts))
      cross[chunk, ] <- cross[chunk, ] +
        covariance[seq_along(chunk), -seq_along(chunk), drop = FALSE] %*% weights
    }
  }
  noise <- 2 * posterior$scale * baseline$variance / baseline$hazard^2
  variances <- posterior$scale * (posterior$compute_variances(functional)$variances - 2 * cross) +
    rep(noise + compute_mean_variances(count, baseline$compute_weights), each = row_count)
  variances <- pmax(variances, 0)
  if (!with_correlations || count == 1) {
    return(list(variances = variances, correlations = matrix(0, row_count, 0)))
  }
  # The variance of the change between consecutive times does not depend on x.
  changes <- noise[-1] + noise[-count] * (1 - 2 * baseline$hazard[-count] / baseline$hazard[-1]) +
    compute_mean_variances(count - 1, function(indices) {
      baseline$compute_weights(indices + 1) - baseline$compute_weights(indices)
    })
  before <- variances[, -count, drop = FALSE]
  after <- variances[, -1, drop = FALSE]
  covariances <- (before + after - rep(changes, each = row_count)) / 2
  list(variances = variances, correlations = covariances / sqrt(before * after))
}
