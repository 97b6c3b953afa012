#' Differences of a fitted function between rows
#'
#' Estimates \eqn{f(\mathrm{newdata}) - f(\mathrm{reference})}{f(newdata) - f(reference)}, row by
#' row, with standard errors that allow for the correlation of the two predictions. Use it to
#' compare two groups' curves, or a curve with its value at a baseline. The time is linear in the
#' rows.
#'
#' The differences are on the link scale, so `exp()` of the estimate and limits gives odds ratios,
#' rate ratios or hazard ratios. They include offsets that are columns of the data; an `offset` that
#' was given as numbers is taken to be equal in both rows. The posterior is that of
#' [predict.rkhs_fit()].
#'
#' @param fit An `rkhs_fit`.
#' @param newdata A data frame, list or matrix, as in [predict.rkhs_fit()], or `NULL` for the
#'   training rows.
#' @param reference Likewise, with one row, which is recycled, or as many as `newdata`.
#' @param interval A string: `"confidence"` covers each row's difference, and `"simultaneous"`
#'   covers those of all rows at once, for each response. `p.value` is pointwise under both.
#' @param level A number: the intervals' coverage.
#' @param deriv 0, or 1 for differences of the derivative along each numeric predictor.
#' @param exclude A character vector, for a fit by [fit_additive()]: the labels of terms to set to
#'   zero, as in [predict.rkhs_fit()].
#' @param conditional A flag: whether to take the tuned values as known.
#' @return A data frame with a row for each row of `newdata`, and the columns `estimate`,
#'   `std.error`, `statistic`, `p.value`, `conf.low` and `conf.high`. They are `NA` where either row
#'   lacks a predictor. Where the two rows are the same, the difference and its standard error are
#'   0, and `statistic` and `p.value` are `NA`.
#'
#'   With several responses or classes, or derivatives along several predictors, the rows are
#'   repeated for each. The columns `response` or `term`, and `row`, then come first.
#' @seealso [simulate.rkhs_fit()] for quantities that are not linear in \eqn{f}, and
#'   [marginal_effects()] for averages over the rows.
#' @examples
#' # The stopping distance at each speed, beyond that at 10 mph
#' fit <- fit_spline(dist ~ speed, cars)
#' compute_contrasts(fit, data.frame(speed = c(15, 20, 25)), data.frame(speed = 10))
#'
#' # Diet 3 against diet 1, with a band that covers all the days at once
#' growth <- fit_additive(log(weight) ~ Diet + s(Time, by = Diet) + (1 | Chick), ChickWeight)
#' days <- seq(0, 21, by = 3)
#' compute_contrasts(
#'   growth, data.frame(Time = days, Diet = "3"), data.frame(Time = days, Diet = "1"),
#'   interval = "simultaneous", exclude = "(1 | Chick)"
#' )
#' @export
compute_contrasts <- function(fit, newdata, reference, interval = "confidence", level = 0.95,
                              deriv = 0, exclude = NULL, conditional = FALSE) {
  if (missing(fit) || missing(newdata) || missing(reference)) {
    abort("argument", "`fit`, `newdata` and `reference` are all required.")
  }
  fit <- check_fit(fit)
  choices <- c("confidence", "simultaneous")
  if (is.character(interval)) interval <- choices[pmatch(interval, choices)]
  check_choice(interval, "interval", choices)
  check_level(level)
  check_flag(conditional, "conditional")
  if (!is.null(exclude)) fit <- exclude_terms(fit, exclude)
  sides <- list(
    read_contrast_side(fit, newdata, deriv, "newdata"),
    read_contrast_side(fit, reference, deriv, "reference")
  )
  indices <- pair_contrast_rows(sides[[1]]$indices, sides[[2]]$indices)
  posteriors <- build_posteriors(fit, conditional = conditional)
  tables <- Map(function(x, z) {
    summarise_contrast(x, z, indices, posteriors[[x$column]], interval, level)
  }, sides[[1]]$estimands, sides[[2]]$estimands)
  format_contrasts(fit, tables, sides[[1]], deriv)
}

#' The `estimands` at the complete rows of `data`, and the `indices` of all its rows among those
#' @param argument A string: the name of the user's argument.
#' @noRd
read_contrast_side <- function(fit, data, deriv, argument) {
  if (!is.null(data)) fit$reader$requires_offset <- FALSE
  rows <- read_prediction_rows(fit, data, NULL, argument)
  if (is.null(data) && fit$reader$requires_offset) {
    if (length(fit$reader$offsets) > 0) {
      abort(
        "argument", "`", argument, "` must be a data frame, not `NULL`, for a fit that has both a ",
        "numeric `offset` and one in its formula."
      )
    }
    rows$link <- rows$link - rows$offset
  }
  rows <- select_complete_rows(fit, rows)
  list(
    estimands = build_link_estimands(fit, rows, deriv),
    indices = rows$restore(seq_along(rows$indices), NULL)
  )
}

#' A matrix whose rows pair the `indices` of `newdata` with the recycled `reference_indices`
#' @noRd
pair_contrast_rows <- function(indices, reference_indices) {
  if (!length(reference_indices) %in% c(1, length(indices))) {
    abort(
      "argument", "`reference` has ", format_count(length(reference_indices), "row"),
      ", but must have 1 or, like `newdata`, ", length(indices), "."
    )
  }
  unname(cbind(indices, rep_len(reference_indices, length(indices))))
}

#' A matrix with broom's columns for the differences of two estimands
#' @param x,z Estimands.
#' @param indices A matrix from `pair_contrast_rows()`.
#' @noRd
summarise_contrast <- function(x, z, indices, posterior, interval, level) {
  estimate <- collect_estimates(list(x))[indices[, 1]] - collect_estimates(list(z))[indices[, 2]]
  rows <- which(!is.na(estimate))
  se <- rep(NA_real_, length(estimate))
  quantile <- stats::qt((1 + level) / 2, posterior$df)
  if (length(rows) > 0) {
    functional <- bind_functionals(list(x$functional, z$functional))
    pairs <- cbind(indices[rows, 1], length(x$estimate) + indices[rows, 2])
    moments <- compute_difference_moments(posterior, functional, pairs, interval == "simultaneous")
    se[rows] <- sqrt(posterior$scale * moments$variances)
    if (interval == "simultaneous") {
      quantile <- compute_critical_value(moments$correlations, level, posterior$df)
    }
  }
  table <- build_coefficient_table(estimate, se, posterior$df, level)
  table[which(se == 0), c("statistic", "p.value")] <- NA
  table[, c("conf.low", "conf.high")] <- estimate + outer(se, c(-quantile, quantile))
  table
}

#' The `variances` of the differences between `pairs` of a functional's rows and, if requested, the
#' `correlations` of consecutive differences in some order, without those of variance 0
#' @param pairs An integer matrix of two columns.
#' @noRd
compute_difference_moments <- function(posterior, functional, pairs, with_correlations) {
  # A row for each of the four terms of a covariance, and a column for each of `first`.
  compute_terms <- function(first, second) {
    entries <- cbind(c(t(pairs[first, c(1, 2, 1, 2)])), c(t(pairs[second, c(1, 2, 2, 1)])))
    c(1, 1, -1, -1) * matrix(posterior$compute_entries(functional, entries), 4)
  }
  terms <- compute_terms(seq_len(nrow(pairs)), seq_len(nrow(pairs)))
  variances <- colSums(terms)
  variances[variances <= 4 * .Machine$double.eps * colSums(abs(terms))] <- 0
  rows <- which(variances > 0 & with_correlations)
  if (length(rows) < 2) {
    return(list(variances = variances, correlations = numeric()))
  }
  rows <- rows[order_functional_rows(
    subset_functional(functional, pairs[rows, 1]), subset_functional(functional, pairs[rows, 2])
  )]
  before <- rows[-length(rows)]
  after <- rows[-1]
  correlations <- colSums(compute_terms(before, after)) / sqrt(variances[before] * variances[after])
  list(variances = variances, correlations = correlations)
}

#' Stack the `tables` of `summarise_contrast()` in a data frame
#' @param side The list from `read_contrast_side()` for `newdata`.
#' @noRd
format_contrasts <- function(fit, tables, side, deriv) {
  result <- as.data.frame(`rownames<-`(do.call(rbind, tables), NULL))
  row_count <- length(side$indices)
  if (length(tables) == 1) {
    return(set_row_names(result, names(side$indices)))
  }
  responses <- fit$columns[vapply(side$estimands, `[[`, 1, "column")]
  # A derivative's name is its predictor, after any response and a colon.
  terms <- if (deriv > 0 && length(tables) > length(fit$columns)) {
    substring(names(tables), if (is.null(responses)) 1 else nchar(responses) + 2)
  }
  labels <- lapply(Filter(length, list(response = responses, term = terms)), rep, each = row_count)
  data.frame(labels, row = rep(seq_len(row_count), length(tables)), result)
}

#' Give a data frame the row names `labels`, if those are valid ones
#' @param labels A character vector, or `NULL`.
#' @noRd
set_row_names <- function(frame, labels) {
  if (!anyNA(labels) && !anyDuplicated(labels)) row.names(frame) <- labels
  frame
}
