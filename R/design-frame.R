# The frame: the user's variables, row by row, before they are encoded.

#' The row names of a data frame or matrix, or `NULL` unless it has `n` of them
#' @param n A count: the rows there should be.
#' @noRd
get_row_labels <- function(data, n) {
  labels <- if (is.data.frame(data)) attr(data, "row.names") else dimnames(data)[[1]]
  if (length(labels) == n) labels
}

#' Construct a frame
#'
#' Its named lists of variables are `kernel`, `null`, `outcome` (the `response`, and any `weights`,
#' `case_weights`, `offset` and `strata`) and `sources` (the inputs of transformed variables).
#' `rows` has the row indices in the user's data, `row_names` their names, and `na_action` the
#' result of `na.action`. A frame that samples shards has the statistics of all rows as
#' `global_statistics`; see `summarise_global_columns()`. For `unimputed`, see R/design-impute.R.
#' @param variables A named list: the kernel's variables.
#' @param y Any object: the response.
#' @param data Any object: where the row names come from.
#' @noRd
new_frame <- function(variables, y, data) {
  if (is.data.frame(y)) {
    y <- if (length(y) == 1) y[[1]] else as.matrix(as_plain_variables(as.data.frame(y)))
  }
  y <- as_plain_variable(y)
  n <- NROW(y)
  list(
    kernel = variables, null = list(), outcome = list(response = y), sources = list(),
    rows = seq_len(n), row_names = get_row_labels(data, n)
  )
}

#' One number for each row, from an argument such as `weights`
#' @param n A count of rows.
#' @param reference A string: the object that has `n` rows, for the message.
#' @noRd
as_row_values <- function(value, name, n, reference = "the data") {
  value <- as_plain_variable(value)
  if (!(is.numeric(value) || is.logical(value)) || NCOL(value) != 1) {
    abort("argument", "`", name, "` must be a numeric vector.")
  }
  check_lengths(stats::setNames(list(value), name), n, reference)
  as.double(value)
}

#' `as_row_values()` with no missing or infinite values
#' @noRd
as_finite_row_values <- function(value, name, n, reference) {
  value <- as_row_values(value, name, n, reference)
  if (!all(is.finite(value))) abort("not_finite", "`", name, "` must be finite, with none missing.")
  value
}

#' The sum of some offsets
#' @param offsets A named list of numeric vectors.
#' @param n A count of rows.
#' @noRd
sum_offsets <- function(offsets, n) {
  Reduce(`+`, Map(as_row_values, offsets, names(offsets), n))
}

#' The row count of a frame, or of the sharded data that it samples
#' @noRd
count_total_rows <- function(frame) {
  frame$global_statistics$rows %||% length(frame$rows)
}

#' A frame's `outcome`, its `weights` (1 by default), and the numeric response less any offset, `y`
#' @noRd
extract_outcome <- function(frame) {
  outcome <- frame$outcome
  y <- if (is.object(outcome$response)) unclass(outcome$response) else outcome$response
  list(
    outcome = outcome, weights = outcome$weights %||% rep(1, length(frame$rows)),
    y = if (is.null(outcome$offset)) y else y - outcome$offset
  )
}
