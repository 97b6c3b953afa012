# Autocorrelated errors. Rows of one series that are t lags apart have the correlation rho^t, so
# subtracting from each row its regression on the previous one leaves independent errors, and a
# model matrix that is still sparse.

#' The order of a design's rows in time, or `NULL` if it has no `ar1()` term
#'
#' It has:
#'   previous   the index of each row's predecessor in its series, or its own if it is the first
#'   lags       the time since then in units of `lag`, which is `Inf` for a first row
#'   lag        the smallest gap if all are multiples of it, and otherwise the median gap
#' @noRd
find_series_order <- function(design) {
  outcome <- design$outcome
  if (is.null(outcome$time)) {
    return(NULL)
  }
  name <- deparse1(design$reader$auxiliary$time)
  series <- link_series_rows(outcome, name)
  previous <- series$previous
  gaps <- series$gaps
  if (all(gaps == Inf)) abort_unidentified("ar1()", "no series has more than one row")
  lags <- gaps / min(gaps)
  is_regular <- all(abs(lags - round(lags)) < 1e-6, na.rm = TRUE)
  lag <- if (is_regular) min(gaps) else stats::median(gaps[gaps < Inf])
  list(
    previous = previous, lags = if (is_regular) round(lags) else gaps / lag, lag = lag,
    is_regular = is_regular
  )
}

#' The index of each row's `previous` one in its series, and the `gaps` in time since then
#' @param outcome A list with the `time` and each `series_` variable.
#' @param name A string: the time's name in messages.
#' @noRd
link_series_rows <- function(outcome, name) {
  if (!(is_numberlike(outcome$time) || is.ordered(outcome$time)) || NCOL(outcome$time) > 1) {
    abort("column_type", "`ar1()` needs numbers, dates or times, but `", name, "` is none.")
  }
  time <- as.double(outcome$time)
  if (length(time) == 0) {
    return(list(previous = integer(), gaps = numeric()))
  }
  keys <- lapply(outcome[startsWith(names(outcome), "series_")], encode_site_key)
  series <- group_equal_rows(do.call(cbind, c(list(0 * time), keys)))
  rows <- order(series, time)
  is_first <- c(TRUE, diff(series[rows]) != 0)
  previous <- integer(length(rows))
  previous[rows] <- rows[seq_along(rows) - !is_first]
  gaps <- replace(time - time[previous], rows[is_first], Inf)
  if (any(gaps == 0)) {
    abort(
      "formula", "`ar1()` needs distinct times in each series, but `", name, "` repeats the value ",
      format(outcome$time[which.min(gaps)]), ".\nName the series, as in `ar1(time | g)`."
    )
  }
  list(previous = previous, gaps = gaps)
}

#' The multiples of each row, `own`, and of its predecessor, `previous`, in its whitened row
#' @param series A list from `find_series_order()`.
#' @param correlation A number: that at one lag.
#' @noRd
compute_whitening <- function(series, correlation, weights) {
  slopes <- replace(correlation^series$lags, series$lags == Inf, 0)
  scales <- 1 / sqrt(1 - slopes^2)
  list(
    own = scales * sqrt(weights), previous = -slopes * scales * sqrt(weights[series$previous]),
    log_determinant = -2 * sum(log(scales))
  )
}

#' A chunk under squared loss with whitened rows, and the `log_determinant` of the correlations
#' @param model An `additive_model`, with the `series` from `find_series_order()`.
#' @noRd
whiten_chunk <- function(chunk, model) {
  design <- chunk$design
  previous <- model$series$previous
  whitening <- compute_whitening(model$series, model$correlation, design$weights)
  lagged <- list(
    inputs = take_inputs(design, previous),
    basis = list(basis = design$basis$basis[previous, , drop = FALSE])
  )
  scale_summand <- function(summand, factors) {
    summand$multipliers <- factors * (summand$multipliers %||% 1)
    list(summand)
  }
  chunk$matrix$summands <- do.call(c, c(list(list()), Map(function(own, lagged) {
    c(scale_summand(own, whitening$own), scale_summand(lagged, whitening$previous))
  }, chunk$matrix$summands, build_design_matrix(lagged, model)$summands)))
  y <- chunk$response$residuals
  y <- whitening$own * y + whitening$previous * y[previous]
  chunk$response <- new_squared_response(y, rep(1, length(y)), TRUE)
  c(chunk, whitening["log_determinant"], list(whitening = whitening))
}

#' The inverse covariance of the errors times the residuals, from the whitened `residuals`
#' @noRd
unwhiten_residuals <- function(residuals, whitening, series) {
  successors <- which(series$lags < Inf)
  values <- whitening$own * residuals
  rows <- series$previous[successors]
  values[rows] <- values[rows] + (whitening$previous * residuals)[successors]
  values
}

#' Whether a block's cross-product stays banded under whitening: each series lies in one group
#' @noRd
is_banded_in_series <- function(block, design, series) {
  codes <- if (block$kind == "random") match_levels(block, design$inputs$values)
  !is.null(codes) && all(codes == codes[series$previous])
}
