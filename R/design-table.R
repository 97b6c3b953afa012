# Tables of predictors, and the matching of new data's columns to the training columns.

#' Whether names can identify columns
#' @param names A character vector or `NULL`.
#' @noRd
are_unique_names <- function(names) {
  !is.null(names) && !anyNA(names) && all(nzchar(names)) && !anyDuplicated(names)
}

#' A matrix of the package Matrix, sparse or not, as an ordinary one. Anything else is left alone.
#' @noRd
as_dense <- function(x) {
  if (isS4(x) && inherits(x, "Matrix")) as.matrix(x) else x
}

#' Anything with rows and columns, as a data frame or a numeric matrix with no class but units
#' @param argument A string: its argument's name.
#' @noRd
as_table <- function(x, argument) {
  if (is.data.frame(x)) {
    return(x)
  }
  if (length(dim(x)) != 2) {
    abort("argument", "`", argument, "` must be a vector, matrix or data frame.")
  }
  if (inherits(x, "units")) {
    return(x)
  }
  if (is.object(x)) x <- as.matrix(decode_column(x))
  if (!is_numberlike(x)) {
    return(`names<-`(as.data.frame(x), colnames(x)))
  }
  if (is.object(x)) array(as.double(x), dim(x), dimnames(x)) else x
}

is_column <- function(x) {
  !is.data.frame(x) && length(dim(x)) < 2 && !is.null(x) && (is.atomic(x) || is.list(x))
}

#' A table's columns as a named list
#' @param table A data frame or matrix.
#' @param names A character vector.
#' @noRd
as_column_list <- function(table, names) {
  columns <- if (is.list(table)) {
    unclass(table)
  } else {
    lapply(seq_along(names), function(j) table[, j])
  }
  attributes(columns) <- list(names = names)
  columns
}

#' @param table A data frame or matrix.
#' @param indices An integer vector: the columns to drop.
#' @noRd
drop_columns <- function(table, indices) {
  if (is.list(table)) new_data_frame(.subset(table, -indices)) else table[, -indices, drop = FALSE]
}

#' New inputs without the columns that were empty in training, if they are matched by position
#' @param table A data frame or matrix.
#' @param shape A list from `read_predictors()`.
#' @noRd
drop_empty_columns <- function(table, shape) {
  count <- if (is.list(table)) length(table) else ncol(table)
  by_name <- shape$named && !is.null(colnames(table))
  has_empty <- !by_name && count == length(shape$names) + length(shape$empty)
  if (has_empty) drop_columns(table, shape$empty) else table
}

#' The index of each required column in a table: by name if both sides have names, else by position
#' @param given A character vector or `NULL`: the table's names.
#' @param count A count of its columns.
#' @param shape A list of the required `names`, and whether they are the user's (`named`).
#' @param argument A string: the table's argument name.
#' @noRd
find_columns <- function(given, count, shape, argument) {
  found <- match(shape$names, given)
  if (!anyNA(found) && (shape$named || count == length(found))) {
    # A name is duplicated if matching from the end gives another index.
    repeated <- found + match(shape$names, given[count + 1 - seq_len(count)]) != count + 1
    if (!any(repeated)) {
      return(found)
    }
    abort(
      "missing_column", "`", argument, "` has several columns named ",
      format_list(unique(shape$names[repeated]), "`"), "."
    )
  }
  if (shape$named && !is.null(given)) {
    abort(
      "missing_column", "`", argument, "` lacks the column ",
      format_list(shape$names[is.na(found)], "`"), ".",
      describe_columns(names = given, expected = shape$names)
    )
  }
  if (count != length(found)) {
    abort(
      "missing_column", "`", argument, "` has ", format_count(count, "column"), ", but it needs ",
      length(found), if (shape$named) paste0(": ", format_list(shape$names, "`")), "."
    )
  }
  seq_len(count)
}

#' New inputs as a named list of variables, in the training data's `shape`
#' @param shape A list from `read_predictors()`.
#' @param argument A string: the argument's name.
#' @noRd
match_columns <- function(new, shape, argument) {
  if (is_column(new)) {
    listed <- is.list(new) && !is.object(new) && (shape$named || all(shape$names %in% names(new)))
    if (!listed && length(shape$names) == 1 && !shape$is_matrix) {
      return(`names<-`(list(new), shape$names))
    }
    # A named list of columns, or one row that has lost its dimensions.
    new <- if (is.list(new)) `class<-`(new, "data.frame") else t(new)
  }
  table <- as_table(new, argument)
  if (!is.null(shape$empty)) table <- drop_empty_columns(table, shape)
  if (is.list(table)) {
    table <- .subset(table, find_columns(names(table), length(table), shape, argument))
    check_lengths(table[-1], count_variable_rows(table), paste0("`", names(table)[1], "`"))
  } else {
    table <- take_columns(table, find_columns(dimnames(table)[[2]], ncol(table), shape, argument))
  }
  if (!shape$is_matrix) {
    return(as_column_list(table, shape$names))
  }
  if (is.list(table)) {
    number <- list(kind = "number", width = 1)
    prototypes <- stats::setNames(rep(list(shape$prototype), length(table)), shape$names)
    table <- as_plain_variables(convert_columns(stats::setNames(table, shape$names), prototypes))
    table <- do.call(cbind, unname(Map(as_numbers, table, list(number), shape$names)))
  }
  names <- if (shape$named) shape$names
  if (!identical(dimnames(table)[[2]], names)) dimnames(table) <- list(NULL, names)
  list(x = table)
}

#' Name a lone vector or matrix after its argument, for messages
#' @param argument A string, or `NULL` to change nothing.
#' @noRd
rename_lone_variable <- function(variables, argument) {
  if (!is.null(argument) && identical(names(variables), "x")) names(variables) <- argument
  variables
}
