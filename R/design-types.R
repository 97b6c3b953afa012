# Infers each variable's type, and encodes new values of that type as numbers.

#' Whether a variable counts as numbers
#' @noRd
is_numberlike <- function(variable) {
  is.numeric(variable) || is.logical(variable) || !is.null(get_time_class(variable))
}

#' `"Date"`, `"POSIXt"`, `"difftime"` or `NULL`
#' @noRd
get_time_class <- function(variable) {
  if (is.object(variable)) Find(function(x) inherits(variable, x), c("Date", "POSIXt", "difftime"))
}

#' A variable's `kind`, with the `width`, `levels` or units that encode new values
#' @param is_custom_only A flag: whether only `kernel_custom()` uses it.
#' @noRd
infer_type <- function(variable, name, is_custom_only = FALSE) {
  if (is_numberlike(variable) && length(dim(variable)) <= 2) {
    time <- get_time_class(variable)
    units <- if (identical(time, "difftime")) units(variable)
    width <- NCOL(variable)
    columns <- if (width > 1) colnames(variable)
    if (width > 1 && !are_unique_names(columns)) columns <- NULL
    return(list(kind = "number", width = width, columns = columns, time = time, units = units))
  }
  original <- if (is.factor(variable)) variable[0]
  if (is_custom_only) {
    return(list(kind = "object", original = original))
  }
  if (is.ordered(variable)) {
    return(list(kind = "ordered", levels = levels(variable), original = original))
  }
  if (!(is.factor(variable) || is.character(variable)) || NCOL(variable) > 1) {
    abort(
      "column_type", "Column `", name, "` is a ", class(variable)[1], ", which only ",
      "`kernel_custom()` can use. Other kernels take numbers, dates, factors and text."
    )
  }
  list(kind = "factor", levels = find_present_levels(variable), original = original)
}

#' The levels that occur, in the order that `factor()` gives them
#' @param variable A factor or character vector.
#' @noRd
find_present_levels <- function(variable) {
  if (!is.factor(variable)) {
    values <- unique(as.vector(variable))
    return(values[order(values)])
  }
  levels <- levels(variable)
  present <- levels[tabulate(variable, length(levels)) > 0]
  if (anyNA(variable) && !anyNA(present)) c(present, NA) else present
}

#' A variable as numbers: its values, or the positions of its levels
#' @param type A list from `infer_type()`.
#' @param strict A flag: whether an unknown level is an error. Otherwise it is numbered 0.
#' @noRd
as_numbers <- function(variable, type, name, strict = TRUE) {
  if (type$kind == "object") {
    return(numeric(NROW(variable)))
  }
  if (type$kind != "number") {
    return(as.double(encode_levels(variable, type, name, strict)))
  }
  width <- if (is.null(attributes(variable))) 1 else if (is.matrix(variable)) dim(variable)[2]
  if (is.double(variable) && !is.object(variable) && !is.null(width) && width == type$width) {
    return(variable)
  }
  check_number_type(variable, type, name)
  if (!is.null(type$units) && inherits(variable, "difftime")) units(variable) <- type$units
  numbers <- as.double(variable)
  if (type$width > 1) dim(numbers) <- dim(variable)
  numbers
}

#' @param type A list from `infer_type()`, of kind `"number"`.
#' @noRd
check_number_type <- function(variable, type, name) {
  time <- get_time_class(variable)
  if (!is_numberlike(variable) || (!is.null(time) && !identical(time, type$time))) {
    abort(
      "column_type", "Column `", name, "` was ", type$time %||% "numeric", " in the training ",
      "data, but here it is ", class(variable)[1], "."
    )
  }
  if (NCOL(variable) != type$width) {
    abort(
      "missing_column", "`", name, "` had ", format_count(type$width, "column"), " in the ",
      "training data, but here it has ", NCOL(variable), "."
    )
  }
}

#' @param variable A vector or factor.
#' @param type A list with the `levels`, and any that are `declared` and so are never an error.
#' @param strict A flag: whether an unknown level is an error. Otherwise it is numbered 0.
#' @noRd
encode_levels <- function(variable, type, name, strict) {
  levels <- type$levels
  if (!is.atomic(variable) || NCOL(variable) > 1) {
    abort("column_type", "Column `", name, "` must be a factor or text, as in the training data.")
  }
  codes <- if (is.factor(variable)) {
    match(levels(variable), levels, 0L)[variable]
  } else {
    match(as.character(variable), levels, 0L)
  }
  unknown <- if (strict && is.null(type$is_group) && any(codes == 0)) {
    setdiff(as.character(variable[codes == 0]), type$declared)
  }
  if (length(unknown) > 0) {
    abort(
      "new_level", "Column `", name, "` has the level ", format_list(unknown),
      ", which the training data lacked.\nKnown levels: ", format_list(levels), ".\n",
      "Recode it, or make it NA to leave those rows unpredicted."
    )
  }
  codes
}

#' Values as a factor like the original one, with any further levels last
#' @param original A factor.
#' @noRd
restore_factor <- function(values, original) {
  levels <- union(levels(original), as.character(unique(values)))
  factor(values, levels, exclude = NULL, ordered = is.ordered(original))
}

#' Whether every variable is a double vector or matrix with no class, and so needs no conversion
#' @noRd
are_all_doubles <- function(variables) {
  for (variable in variables) if (!is.double(variable) || is.object(variable)) return(FALSE)
  TRUE
}
