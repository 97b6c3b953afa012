# Row selection. A variable is a vector, factor, matrix or list with an observation in each row.

#' @param variable A variable, data frame or `NULL`.
#' @param rows An index vector.
#' @noRd
take_rows <- function(variable, rows) {
  if (length(dim(variable)) == 2) variable[rows, , drop = FALSE] else variable[rows]
}

count_variable_rows <- function(variables) {
  first <- variables[[1]]
  if (is.null(dim(first))) length(first) else dim(first)[1]
}

#' A deep copy to store, since data.table can modify the user's columns by reference
#' @param x A variable, or a list of them at any depth.
#' @noRd
copy_columns <- function(x) {
  .Call(ffi_copy_columns, x)
}

#' At most `count` elements of a vector, evenly spaced, with both ends
#' @noRd
take_evenly <- function(values, count) {
  if (length(values) <= count) values else values[round(seq(1, length(values), length.out = count))]
}

#' A data frame without the checks and conversions of `data.frame()`
#' @param labels A vector of distinct row names.
#' @noRd
new_data_frame <- function(variables, labels = .set_row_names(count_variable_rows(variables))) {
  attributes(variables) <- list(names = names(variables), class = "data.frame", row.names = labels)
  variables
}

#' @param n A count: the rows that each must have.
#' @param reference A string: the object that has `n` rows, for the message.
#' @noRd
check_lengths <- function(variables, n, reference) {
  for (j in seq_along(variables)) {
    if (NROW(variables[[j]]) != n) {
      abort(
        "length", "`", names(variables)[j], "` has ", format_count(NROW(variables[[j]]), "row"),
        ", but ", reference, " has ", n, "."
      )
    }
  }
}

#' Signal an error for `NaN` and infinite values, which unlike `NA` indicate a mistake
#' @param rows An integer vector: the rows' numbers in the user's data.
#' @noRd
check_finite <- function(variables, rows = seq_len(count_variable_rows(variables))) {
  for (j in seq_along(variables)[.Call(ffi_has_non_finite, variables)]) {
    values <- unclass(variables[[j]])
    bad <- which(is.nan(values) | is.infinite(values))[1]
    if (!is.na(bad)) {
      column <- colnames(values)[(bad - 1) %/% NROW(values) + 1]
      abort(
        "not_finite", "`", names(variables)[j], "` has the value ", values[bad], " in row ",
        rows[(bad - 1) %% NROW(values) + 1],
        if (!is.null(column)) paste0(" of column `", column, "`"),
        ". Values must be finite, or NA if they are missing."
      )
    }
  }
}

has_missing <- function(variables) {
  for (variable in variables) if (anyNA(variable)) return(TRUE)
  FALSE
}

#' Whether each row has a missing value
#' @noRd
is_incomplete_row <- function(variables) {
  missing <- logical(count_variable_rows(variables))
  for (variable in variables) {
    if (!anyNA(variable)) next
    gaps <- is.na(variable)
    missing <- missing | if (is.null(dim(gaps))) gaps else rowSums(as.matrix(gaps)) > 0
  }
  missing
}

# The lists of variables in a frame.
frame_groups <- c("kernel", "null", "outcome", "sources")

#' Take the same rows of everything in a frame
#' @param rows An index vector.
#' @noRd
take_frame_rows <- function(frame, rows) {
  for (group in frame_groups) {
    frame[group] <- list(lapply(frame[[group]], take_rows, rows))
  }
  if (!is.null(frame$unimputed)) frame$unimputed <- lapply(frame$unimputed, take_rows, rows)
  frame$rows <- frame$rows[rows]
  frame$row_names <- frame$row_names[rows]
  frame
}

#' The row numbers that `subset` selects. As in `subset()`, `NA` selects nothing.
#' @param subset A logical, numeric or character vector.
#' @noRd
resolve_subset <- function(subset, frame) {
  n <- length(frame$rows)
  subset <- as_plain_variable(subset)
  if (is.logical(subset)) {
    if (length(subset) != 1) check_lengths(list(subset = subset), n, "the data")
    return(which(rep_len(subset, n)))
  }
  if (is.character(subset)) subset <- match(subset, frame$row_names)
  rows <- if (is.numeric(subset)) with_cause(seq_len(n)[subset], "argument", "`subset` is invalid")
  if (is.null(rows) || anyNA(rows)) {
    abort("argument", "`subset` must be a logical vector, or numbers or names of rows of the data.")
  }
  rows
}

#' Apply `na.action` to a frame that has missing values
#' @param variables A named list: those of its variables that must be complete.
#' @param na_action A function, its name, or `NULL` for R's option.
#' @noRd
drop_missing <- function(frame, variables, na_action) {
  context <- paste("There are missing values in", format_list(names(Filter(anyNA, variables)), "`"))
  labels <- frame$row_names %||% frame$rows
  distinct <- is.integer(labels) && !anyDuplicated(labels)
  marks <- new_data_frame(
    list(row = replace(seq_along(labels), is_incomplete_row(variables), NA)),
    if (distinct) labels else make.unique(as.character(labels))
  )
  kept <- with_cause(
    match.fun(na_action %||% getOption("na.action", "na.omit"))(marks), "missing_value", context
  )
  if (anyNA(kept$row)) {
    abort(
      "missing_value", context, ", and `na.action` kept them. Use `na.omit` or `na.exclude` to ",
      "drop their rows, or `na.pass` to impute predictors."
    )
  }
  if (nrow(kept) == 0) {
    empty <- names(Filter(function(variable) all(is.na(variable)), variables))
    if (length(empty) > 0) context <- paste("There are no values in", format_list(empty, "`"))
    can_impute <- length(empty) == 0 && !all(is_incomplete_row(frame$outcome))
    abort(
      "no_rows", context, ", so no row is complete.",
      if (can_impute) "\nUse `na.action = na.pass` to impute missing predictors."
    )
  }
  frame <- take_frame_rows(frame, kept$row)
  frame$na_action <- attr(kept, "na.action")
  frame
}

#' Apply `subset` and `na.action`, and check what is left. `na.pass` keeps the rows with missing
#' predictors, and treats those with a missing response, weight or offset as `na.exclude` does.
#' @param subset A vector or `NULL`.
#' @param na_action A function, its name or `NULL`.
#' @noRd
select_rows <- function(frame, subset, na_action) {
  if (!is.null(subset)) frame <- take_frame_rows(frame, resolve_subset(subset, frame))
  if (length(frame$rows) == 0) abort("no_rows", "There are no rows to fit.")
  variables <- c(frame$kernel, frame$null, frame$outcome)
  check_finite(variables, frame$rows)
  if (!has_missing(variables)) {
    return(frame)
  }
  if (!is_na_pass(na_action)) {
    return(drop_missing(frame, variables, na_action))
  }
  if (has_missing(frame$outcome)) drop_missing(frame, frame$outcome, stats::na.exclude) else frame
}

#' @param weights A numeric vector.
#' @noRd
check_weights <- function(weights) {
  if (min(weights) < 0) {
    abort("weights", "`weights` must not be negative, but one is ", min(weights), ".")
  }
}

#' The rows of positive weight, or `NULL` if that is all of them
#' @param weights A numeric vector or `NULL`.
#' @noRd
find_active_rows <- function(weights) {
  if (min(weights, 1) > 0) {
    return(NULL)
  }
  if (max(weights) == 0) abort("no_rows", "All `weights` are zero, so there are no rows to fit.")
  which(weights > 0)
}

#' @param values A numeric vector or matrix.
#' @noRd
find_nonzero_rows <- function(values) {
  which(.rowSums(values != 0, NROW(values), NCOL(values)) > 0)
}
