# Converts the user's columns before any call in a formula is evaluated on them.
#
# A "prototype" is a converted training column with no rows: `character()` for text or a factor,
# `I(character())` for verbatim text, or a vector of dates, times or units. Plain numbers have none.
# New data are converted to the prototypes. A reader saved by 0.6.1 or earlier has no `prototypes`,
# and its new data are not converted.

is_text <- function(column) {
  (is.character(column) || is.factor(column)) && is.null(dim(column))
}

#' A variable without the classes of Matrix, bit64, haven and units, as the values they stand for
#' @noRd
as_plain_variable <- function(variable) {
  if (!is.object(variable)) {
    return(variable)
  }
  variable <- decode_column(as_dense(variable))
  if (inherits(variable, c("units", "haven_labelled"))) drop_class(variable) else variable
}

#' @param values An atomic vector or array.
#' @param original An object whose names and dimensions `values` is to have.
#' @noRd
drop_class <- function(values, original = values) {
  kept <- attributes(original)
  `attributes<-`(values, kept[intersect(names(kept), c("names", "dim", "dimnames"))])
}

#' A column with 64-bit integers as doubles, and SPSS's user-defined missing values as `NA`
#' @noRd
decode_column <- function(column) {
  if (inherits(column, "integer64")) {
    require_package("bit64", "A column of class integer64")
    return(drop_class(as.double(column), column))
  }
  if (!inherits(column, "haven_labelled_spss")) {
    return(column)
  }
  values <- unclass(column)
  range <- attr(column, "na_range")
  values[values %in% attr(column, "na_values")] <- NA
  if (!is.null(range)) values[which(values >= range[1] & values <= range[2])] <- NA
  `oldClass<-`(values, oldClass(column))
}

#' Load the namespace that has a column's methods, which `readRDS()` does not do
#' @param package,subject Strings: the package, and what needs it.
#' @noRd
require_package <- function(package, subject) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort("column_type", subject, " needs the package ", package, ". Install it.")
  }
}

#' A training column, converted
#' @param verbatim A flag: whether text must stay as it is.
#' @noRd
clean_column <- function(column, verbatim = FALSE) {
  column <- decode_column(column)
  if (verbatim || !is_text(column)) {
    return(column)
  }
  convert_text(column, function(labels, original) {
    if (!is.ordered(column)) {
      parse_padded_text(labels, original) %||% parse_logical_text(labels) %||%
        if (!all(is.na(labels))) parse_iso_text(labels)
    }
  })
}

#' @param column A column from `clean_column()`.
#' @noRd
get_prototype <- function(column, verbatim) {
  if (is_text(column)) {
    if (verbatim) I(character()) else character()
  } else if (inherits(column, "POSIXlt")) {
    as.POSIXct(column[0])
  } else if (inherits(column, "units") || !is.null(get_time_class(column))) {
    unname(column[0])
  }
}

#' Convert the columns that some calls use. Returns the `data`, and the columns' `prototypes`.
#' @param env An environment: where variables that `data` lacks are found.
#' @param verbatim A character vector: the names of columns whose text must stay as it is.
#' @noRd
clean_data <- function(calls, data, env, verbatim = NULL) {
  names <- extract_symbols(as.call(c(list, calls)))
  index <- match(names, names(data))
  columns <- if (is.list(data)) .subset(data, index) else vector("list", length(names))
  outside <- is.na(index) | !is.list(data)
  if (any(outside)) {
    columns[outside] <- lapply(names[outside], get0, if (is.environment(data)) data else env)
  }
  selected <- logical(length(names))
  for (j in seq_along(names)) selected[j] <- is.object(columns[[j]]) || is.character(columns[[j]])
  if (!any(selected)) {
    return(list(data = data, prototypes = list()))
  }
  # A shorter variable outside `data` is a constant, such as a separator or a set of levels.
  row_counts <- vapply(columns, NROW, 1)
  selected <- selected & (!outside | row_counts == max(row_counts, 2))
  names <- names[selected]
  is_verbatim <- names %in% c(verbatim, find_text_tests(calls))
  columns <- stats::setNames(Map(clean_column, columns[selected], is_verbatim), names)
  converted <- as.list(data, all.names = TRUE)
  converted[names] <- columns
  list(
    data = if (is.environment(data)) list2env(converted, parent = parent.env(data)) else converted,
    prototypes = Filter(Negate(is.null), Map(get_prototype, columns, is_verbatim))
  )
}

#' The variables of calls that test for text that cleaning would change, such as `I(note == "")` and
#' `I(paid == "true")`
#' @noRd
find_text_tests <- function(calls) {
  pattern <- "\"\"|\\bnz?char\\(|\"(?!TRUE|FALSE)(?i:true|false)\""
  tests_text <- function(call) {
    is.call(call) && grepl(pattern, deparse1(call), perl = TRUE, useBytes = TRUE)
  }
  unlist(lapply(Filter(tests_text, calls), extract_symbols))
}

#' Convert new columns to the training columns' prototypes
#' @param columns A named list of columns.
#' @param prototypes A named list of prototypes, or `NULL` to convert nothing.
#' @noRd
convert_columns <- function(columns, prototypes) {
  for (j in seq_along(if (!is.null(prototypes)) columns)) {
    name <- names(columns)[j]
    prototype <- prototypes[[name]]
    if (!is.null(prototype) || is.object(columns[[j]]) || !is.numeric(columns[[j]])) {
      columns[[j]] <- convert_column(columns[[j]], prototype, name)
    }
  }
  columns
}

#' @param prototype A prototype, or `NULL`.
#' @param name A string: the column's name.
#' @noRd
convert_column <- function(column, prototype, name) {
  column <- decode_column(column)
  if (is.null(prototype) && is_blank(column)) storage.mode(column) <- "double" # as `cut()` requires
  is_time <- !is.null(get_time_class(prototype))
  if (is_text(column) && !identical(prototype, I(character()))) {
    column <- convert_text(column, function(labels, original) {
      if (is_time) {
        parse_new_dates(labels, prototype, name)
      } else if (!is.character(prototype)) {
        parse_padded_text(labels, original) %||% parse_logical_text(labels)
      }
    })
  }
  is_naive <- function(times) identical(attr(times, "tzone"), naive_time_zone)
  if (is_time && is_blank(column)) {
    prototype[rep(NA_integer_, length(column))]
  } else if (is_naive(prototype) && inherits(column, c("Date", "POSIXt")) && !is_naive(column)) {
    as_naive_times(column)
  } else if (inherits(prototype, "difftime") && inherits(column, "difftime")) {
    .difftime(drop_class(as.double(column, units = units(prototype)), column), units(prototype))
  } else if (inherits(prototype, "units") || inherits(column, "units")) {
    convert_units(column, prototype, name)
  } else {
    column
  }
}

#' A column in the training column's units. Plain numbers are taken to be in those units.
#' @noRd
convert_units <- function(column, prototype, name) {
  require_package("units", paste0("Column `", name, "`"))
  if (!inherits(prototype, "units")) {
    abort(
      "column_type", "Column `", name, "` is in ", as.character(units(column)), ", but it had no ",
      "units in the training data.\nConvert it to the training scale, and use ",
      "`units::drop_units()`."
    )
  }
  if (!is.numeric(column)) {
    return(column)
  }
  with_cause(
    units::set_units(column, units(prototype), mode = "standard"), "column_type",
    paste0("Column `", name, "` was in ", as.character(units(prototype)), " in the training data")
  )
}

#' Whether a column has no values, like the one that a trailing comma on each line of a file gives
#' @noRd
is_empty_column <- function(column) {
  is_empty <- function(x) all(is.na(if (is_text(x)) clean_labels(as.character(x)) else x))
  is.atomic(column) && is.null(dim(column)) && is_empty(column[1]) && is_empty(unique(column))
}

#' Whether a column has no values and so no type, as `read.csv()` gives it
#' @noRd
is_blank <- function(column) {
  is.logical(column) && all(is.na(column))
}
