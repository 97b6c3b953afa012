# The risk sets of the Cox loss, and the baseline hazard that is estimated from them.
#
# The response is a matrix of (time, status) or of (start, stop, status). A row is at risk at the
# event times of its stratum that lie in (start, stop].

#' Index the distinct event times, by stratum and then by time
#' @param outcome A list with the `response` and any `strata`.
#' @return A list. For each event time: its `time`, its `stratum`, and its `component`, which it
#'   shares with the times that overlapping risk sets connect it to. For each row: its `status`, and
#'   the indices of the `first` and `last` event times at which it is at risk; `first` is `last + 1`
#'   if there are none.
#' @noRd
index_risk_sets <- function(outcome) {
  y <- outcome$response
  rows <- seq_len(nrow(y))
  has_start <- ncol(y) == 3
  status <- y[, ncol(y)]
  row_strata <- outcome$strata %||% rep(1L, nrow(y))
  times <- c(y[, 1 + has_start], if (has_start) y[, 1])
  strata <- rep_len(row_strata, length(times))
  is_event <- c(status != 0, logical(length(times) - nrow(y)))
  sorted <- order(strata, times, !is_event, method = "radix")
  times <- times[sorted]
  strata <- strata[sorted]
  is_event_time <- is_event[sorted] & c(TRUE, diff(times) != 0 | diff(strata) != 0)
  counts <- integer(length(times))
  counts[sorted] <- cumsum(is_event_time)
  strata <- strata[is_event_time]
  last <- counts[rows]
  first <- 1L + if (has_start) counts[-rows] else findInterval(row_strata - 1L, strata)
  is_at_risk <- first <= last
  time_count <- length(strata)
  # The number of rows at risk at both an event time and the next.
  shared_counts <- cumsum(
    tabulate(first[is_at_risk], time_count) - tabulate(last[is_at_risk], time_count)
  )
  list(
    time = times[is_event_time], stratum = strata,
    component = cumsum(c(TRUE, shared_counts == 0))[seq_len(time_count)], status = status,
    first = first, last = last
  )
}

# The partial likelihood depends only on the differences of f within a component of the risk sets.
#' @export
find_unidentified_columns.loss_cox <- function(loss, outcome, columns) { # nolint
  if (ncol(columns) == 1 && is.null(outcome$strata)) {
    return(NULL)
  }
  risk_sets <- index_risk_sets(outcome)
  rows <- which(risk_sets$first <= risk_sets$last)
  if (length(rows) == 0) {
    return(NULL) # `build_problem()` reports that there are no events
  }
  components <- risk_sets$component[risk_sets$last[rows]]
  if (!is.null(outcome$strata) && !anyDuplicated(components)) {
    abort(
      "response", "Every risk set has only one row, so the partial likelihood is constant. Use ",
      "`strata()` with fewer distinct values."
    )
  }
  values <- columns[rows, -1, drop = FALSE]
  differences <- values - values[match(components, components), , drop = FALSE]
  spread <- colSums(abs(sweep(values, 2, values[1, ])))
  differences[, colSums(abs(differences)) <= alias_tolerance * spread] <- 0
  decomposition <- qr(differences, alias_tolerance)
  identified <- decomposition$pivot[seq_len(decomposition$rank)]
  if (length(identified) < ncol(values)) setdiff(seq_len(ncol(values)), identified) + 1L
}

#' Efron's estimate of the baseline hazard. Returns the result of `index_risk_sets()`, with the
#' `log_hazard` of a zero link at each event time, and each row's `expected_events`.
#' @param outcome A list with the `response`, and any `weights` and `strata`.
#' @param link A numeric vector, which includes the offset.
#' @noRd
estimate_baseline_hazard <- function(outcome, link) {
  risk_sets <- index_risk_sets(outcome)
  weights <- outcome$weights %||% rep(1, length(link))
  c(risk_sets, .Call(ffi_estimate_baseline_hazard, risk_sets, as.double(link), weights))
}

#' Observed less expected events
#' @inheritParams estimate_baseline_hazard
#' @noRd
compute_martingale_residuals <- function(outcome, link) {
  baseline <- estimate_baseline_hazard(outcome, link)
  baseline$status - baseline$expected_events
}

#' Survival probabilities, with a row for each `link` and a column for each of the user's `times`
#' @param newdata The user's data, which give the strata, or `NULL` for the training rows.
#' @noRd
compute_survival_curves <- function(fit, link, times, newdata) {
  outcome <- fit$data$outcome
  baseline <- estimate_baseline_hazard(outcome, fit$fitted)
  events <- which(baseline$log_hazard > -Inf) # the others have only events of weight zero
  times <- times %||% list_event_times(baseline)
  if (!is.numeric(times) || length(times) == 0 || anyNA(times)) {
    abort("argument", "`times` must be numbers, with none missing.")
  }
  fitted_strata <- list_fitted_strata(fit)
  strata <- read_survival_strata(fit, newdata, length(link))
  stratum_rows <- split(seq_along(link), factor(strata, fitted_strata))
  stratum_events <- split(events, factor(baseline$stratum[events], fitted_strata))
  curves <- matrix(NA_real_, length(link), length(times), dimnames = list(NULL, times))
  for (k in which(lengths(stratum_rows) > 0)) {
    log_hazard <- baseline$log_hazard[stratum_events[[k]]]
    origin <- max(log_hazard, -Inf)
    index <- findInterval(times, baseline$time[stratum_events[[k]]]) + 1
    log_cumulative <- origin + log(c(0, cumsum(exp(log_hazard - origin))))[index]
    curves[stratum_rows[[k]], ] <- exp(-exp(outer(link[stratum_rows[[k]]], log_cumulative, "+")))
  }
  curves
}

#' The distinct times of the events of positive weight
#' @param baseline A list from `estimate_baseline_hazard()`.
#' @noRd
list_event_times <- function(baseline) {
  sort(unique(baseline$time[baseline$log_hazard > -Inf]))
}

list_fitted_strata <- function(fit) {
  sort(unique(fit$data$outcome$strata[fit$active %||% TRUE] %||% 1L))
}

#' The stratum of each of the `row_count` rows of `newdata`, or of the training rows if it is `NULL`
#' @noRd
read_survival_strata <- function(fit, newdata, row_count) {
  strata <- fit$data$outcome$strata
  if (is.null(strata) || is.null(newdata)) {
    return(strata %||% rep(1L, row_count))
  }
  read_new_strata(fit$reader$strata, newdata, list_fitted_strata(fit), row_count)
}
