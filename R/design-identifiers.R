# Numeric columns that only number the rows.

# The names that `read.csv()`, readr and data.table give row names, and the usual names of a key.
row_name_columns <- c("X", "X.1", "...1", "V1")
key_pattern <- "(^|[._ ])(id|Id|ID)$|[a-z](Id|ID)$"

#' The names that are typical of a column of row numbers or keys
#' @param names A character vector.
#' @param others A character vector: the names of all the variables.
#' @noRd
find_identifier_names <- function(names, others) {
  names <- names[which(names %in% row_name_columns | endsWith(names, "d") | endsWith(names, "D"))]
  if (length(names) > 0) {
    names <- names[names %in% row_name_columns | grepl(key_pattern, names, useBytes = TRUE)]
    # If `Y` or `V2` is present too, such a column is a coordinate or a measurement.
    names[names %in% others & !names %in% c("X", "V1")[c("Y", "V2") %in% others]]
  }
}

#' Signal an error for a column of row numbers that the user did not name explicitly
#' @param variables A named list of variables.
#' @param implied A character vector: the names of those that the user did not write.
#' @noRd
check_no_identifiers <- function(variables, implied) {
  if (length(variables) == 1 || length(implied) == 0) {
    return(invisible())
  }
  for (name in find_identifier_names(implied, names(variables))) {
    x <- if (is.null(dim(variables[[name]]))) drop_missing_values(variables[[name]])
    counts <- is.numeric(x) && length(x) >= 10 && all(x == round(x))
    if (!counts || anyDuplicated(x)) next
    # A coordinate may be called X too, but row numbers leave few gaps.
    if (grepl(key_pattern, name, useBytes = TRUE) || (min(x) >= 0 && max(x) <= 10 * length(x))) {
      abort(
        "identifier", "Column `", name, "` has a different whole number in every row, so it looks ",
        "like row numbers or an identifier.\nLeave it out, as `y ~ . - ", name, "` does. If it is ",
        "a predictor, name it in a formula: `y ~ . + ", name, "`."
      )
    }
  }
}
