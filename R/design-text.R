# Cleans text and factors that were read from a file: stray spaces, empty cells, and logical values
# in any case.
# Ambiguous text would silently give another model, so it is an error that names the column.

# Digits with separators, perhaps with a sign or currency before them and a unit after. Not an
# interval from `cut()`.
number_pattern <- paste0(
  "^(?!\\[.*,.*[])]$|\\(.*,.*]$)",
  "[^[:alnum:]]{0,3}[0-9][0-9.,' ]*([eE][-+]?[0-9]+)?(?!(st|nd|rd|th)\\b)[^0-9]{0,8}$"
)

# One cell like these turns a column of numbers into a factor: a decimal comma, or a missing code.
invalid_token_pattern <- "^[-+]?[0-9.]*[0-9],[0-9]+$|^[-.?*]+$|^#[A-Z]|^(?i:n/?a|null)$"

# Dates in any order, with the month as a number or a name; a year and month; or a time of day.
date_pattern <- local({
  month <- "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.]?"
  paste0(
    "(?i)^([a-z]+,? )?(",
    "[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}|",
    "[0-9]{1,4}(st|nd|rd|th)?[-/. ]*", month, "([-/, ]*[0-9]{2}|$)|",
    "[0-9]{1,2}[-/. ]+[^-/ 0-9]{3,12}[-/ ][0-9]{2}([0-9]{2})?$|",
    month, "[-/ ]+[0-9]{1,4}(st|nd|rd|th)?\\b)|",
    "^(19|20)[0-9]{2}[-/](0[1-9]|1[0-2])$|^[0-9]{8}T[0-9]{4}|",
    "^[0-9]{1,2}:[0-9]{2}(:[0-9.]+)?( ?[ap]m)?$"
  )
})

#' Labels without outer spaces and with single inner ones; `NA` for those that are then empty, or
#' that only spaces kept `read.csv()` from reading as missing
#' @param labels A character vector.
#' @noRd
clean_labels <- function(labels) {
  # In other locales and in invalid strings, `\h` would match one byte of an accented letter.
  unicode <- validEnc(labels) & l10n_info()[["UTF-8"]]
  cleaned <- labels
  cleaned[unicode] <- trimws(gsub("[\\h\\v]+", " ", labels[unicode], perl = TRUE))
  cleaned[!unicode] <- gsub("^ +| +$", "", labels[!unicode], useBytes = TRUE)
  if (!all(unicode)) Encoding(cleaned)[!unicode] <- Encoding(labels)[!unicode]
  replace(cleaned, cleaned %in% "" | (cleaned %in% "NA" & !labels %in% "NA"), NA)
}

#' Text or a factor with clean labels, or as the values that those stand for
#' @param column A factor or character vector.
#' @param parse_labels A function of the clean and the original labels. It returns a value for each,
#'   or `NULL` if they are to stay text.
#' @noRd
convert_text <- function(column, parse_labels) {
  if (!is.factor(column)) column <- drop_class(column)
  original <- if (is.factor(column)) levels(column) else unique(column)
  labels <- clean_labels(original)
  values <- parse_labels(labels, original)
  if (is.null(values) && identical(labels, original)) {
    return(column)
  }
  codes <- if (is.factor(column)) as.integer(column) else match(column, original)
  if (!is.null(values) || !is.factor(column)) {
    return(stats::setNames((values %||% labels)[codes], names(column)))
  }
  levels <- unique(labels[!is.na(labels) | is.na(original)])
  # Levels in the default order get the order that the clean labels would have had.
  if (!is.ordered(column) && identical(order(original), seq_along(original))) {
    levels <- levels[order(levels)]
  }
  structure(
    match(labels, levels)[codes],
    names = names(column), levels = levels, class = oldClass(column),
    contrasts = if (identical(levels, labels)) attr(column, "contrasts")
  )
}

#' The numbers or logical values that only spaces kept `read.csv()` from reading; otherwise `NULL`
#' @param labels,original Character vectors: the result of `clean_labels()`, and its argument.
#' @noRd
parse_padded_text <- function(labels, original) {
  if (identical(labels, original) || !all(validEnc(original))) {
    return(NULL)
  }
  values <- utils::type.convert(labels, as.is = TRUE)
  was_text <- is.character(utils::type.convert(original, as.is = TRUE))
  if (!is.character(values) && (was_text || all(is.na(values)))) values
}

#' The logical values that only their case kept `read.csv()` from reading; otherwise `NULL`
#' @param labels A character vector from `clean_labels()`.
#' @noRd
parse_logical_text <- function(labels) {
  has_pattern <- function(pattern) grepl(pattern, labels, ignore.case = TRUE, useBytes = TRUE)
  is_true <- has_pattern("^t(rue)?$")
  is_logical <- all(is_true | has_pattern("^f(alse)?$") | is.na(labels))
  if (is_logical && any(is_logical_variant(labels))) replace(is_true, is.na(labels), NA)
}

#' Whether each string spells `TRUE` or `FALSE` in another case
#' @noRd
is_logical_variant <- function(strings) {
  grepl("^(true|false)$", strings, ignore.case = TRUE, useBytes = TRUE) &
    !strings %in% c("TRUE", "FALSE")
}

#' Whether a response is a factor whose levels stay distinct when cleaned. Predicted classes must be
#' comparable with it, so it keeps its labels.
#' @noRd
has_distinct_levels <- function(response) {
  if (!is.factor(response)) {
    return(FALSE)
  }
  labels <- clean_labels(levels(response))
  !anyDuplicated(c(NA, parse_logical_text(labels) %||% labels))
}

#' Signal an error for levels that are dates, numbers, identifiers or inconsistent spellings
#' @param variable A factor or character vector.
#' @param levels A character vector: its distinct values.
#' @param n A count: the total rows, or 0 if each may have a level of its own.
#' @noRd
check_categories <- function(variable, name, levels, n = 0) {
  if (is.ordered(variable)) {
    levels <- find_present_levels(variable) # an order shows that these are meant as categories
  } else if (!is_binned(levels)) {
    check_not_dates(variable, name, levels)
    check_not_numbers(variable, name, levels)
    check_not_identifier(variable, name, levels, n)
  }
  check_spelling(variable, name, levels)
}

#' Whether labels are bins, such as "<25", "25-29" and "30+": ranges, with at least one open end
#' @param levels A character vector.
#' @noRd
is_binned <- function(levels) {
  is_range <- grepl("^[0-9.,]+ ?- ?[0-9.,]+[^0-9]*$", levels, useBytes = TRUE)
  is_open <- grepl("^[<>]=? ?[0-9]|^[0-9.,]+ ?[+]", levels, useBytes = TRUE)
  any(is_range) && any(is_open) && all(is_range | is_open | is.na(levels))
}

check_not_identifier <- function(variable, name, levels, n) {
  count <- length(levels)
  if (n > 4 && count > n * (if (is.character(variable) && count >= 10) 0.5 else 0.9)) {
    abort(
      "text_column", "Column `", name, "` has ", count, " distinct values in ", n, " rows, so it ",
      "looks like an identifier.\nLeave it out of the predictors",
      if (count <= 0.9 * n) ", or convert it with `factor()` if these are categories", "."
    )
  }
}

check_not_dates <- function(variable, name, levels) {
  is_date <- grepl(date_pattern, levels, perl = TRUE, useBytes = TRUE)
  # A factor is categorical if it has few levels, or if a call such as `factor(day)` made it.
  is_categorical <- is.factor(variable) && (length(levels) < 10 || is_call_label(name))
  if (length(levels) < 2 || mean(is_date) < 0.5 || is_categorical) {
    return(invisible())
  }
  invalid <- Find(function(level) is.null(parse_iso_text(level)), levels)
  abort(
    "text_column", "Column `", name, "` holds dates or times as text, such as ",
    format_list(utils::head(unique(c(invalid, levels[is_date])), 3)), ".",
    if (is.null(invalid)) " It may have other text in an incomplete row, such as a row of totals.",
    "\nConvert it with `as.Date()` or `as.POSIXct()`, giving the `format`, as in ",
    "`as.Date(x, format = \"%d/%m/%Y\")`. If these are categories, use `factor()` in the formula."
  )
}

#' @param name A string: a variable's name in a frame.
#' @noRd
is_call_label <- function(name) {
  grepl("^[[:alnum:]._:]+\\(.*\\)$", name, useBytes = TRUE)
}

check_not_numbers <- function(variable, name, levels) {
  numbers <- grepl(number_pattern, levels, perl = TRUE, useBytes = TRUE)
  if (length(levels) < 2 || mean(numbers) < 0.5) {
    return(invisible())
  }
  readable <- grepl("^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$", levels, useBytes = TRUE)
  invalid <- grepl(invalid_token_pattern, levels, perl = TRUE, useBytes = TRUE)
  # A factor is categorical, unless it has an invalid token or many levels that are not numbers.
  text <- is.character(variable)
  if (text || any(invalid) || (length(levels) >= 10 && mean(readable) <= 0.5)) {
    shown <- c(utils::head(levels[!readable | invalid], 2), levels[numbers])
    abort(
      "text_column", "Column `", name, "` holds numbers as text, such as ",
      format_list(utils::head(unique(shown), 3)), ".\nConvert it to numbers (`read.csv()` ",
      "takes `dec` and `na.strings`). If these are categories, ",
      if (text) "use `factor()`." else "rename that level, or use `ordered()`."
    )
  }
}

#' Reject levels that spell one category in two ways. Only the result of a call, such as
#' `data$site`, can still have empty strings or stray spaces.
#' @noRd
check_spelling <- function(variable, name, levels) {
  levels <- levels[!is.na(levels)]
  keys <- clean_labels(levels)
  if (anyDuplicated(c(NA, keys))) {
    abort(
      "text_column", "`", name, "` has empty strings or stray spaces, as in ",
      format_list(c(levels[is.na(keys)], find_duplicate_levels(levels, keys))),
      ".\nMake it a column of `data` and name that in the formula, or use `trimws()`."
    )
  }
  valid <- validEnc(keys)
  keys[valid] <- tolower(keys[valid])
  duplicates <- if (is.character(variable)) find_duplicate_levels(levels, keys)
  if (length(duplicates) > 0) {
    abort(
      "text_column", "Column `", name, "` has values that differ only in case, such as ",
      format_list(duplicates),
      ".\nMake them one with `tolower()`, or keep them apart with `factor()`."
    )
  }
}

#' The first two levels that share a key, or `NULL`
#' @param levels,keys Character vectors of one length.
#' @noRd
find_duplicate_levels <- function(levels, keys) {
  second <- anyDuplicated(keys)
  if (second > 0) levels[c(match(keys[second], keys), second)]
}
