# Finds the terms whose value in a row depends on the other rows, such as `rank(x)`. Evaluated on
# new data, they would be other functions of the inputs than the ones that were fitted.

# Calls of these base functions on columns need no test, which saves time in small fits.
elementwise_functions <- c(
  "(", "+", "-", "*", "/", "^", "I", "abs", "cbind", "exp", "log", "log10", "log1p", "offset",
  "sqrt"
)
dependence_sample_size <- 60
dependence_tolerance <- 1e-9 # relative to the largest magnitude, for rounding errors

#' The names of the calls that give other values on subsets of the training rows
#' @param calls A named list of calls, from `makepredictcall()`.
#' @param values A list: each call's value on all the rows, or `NULL` to evaluate it.
#' @param sources A named list of the variables that have a value for each row.
#' @param env An environment from `trim_environment()`.
#' @noRd
find_row_dependent <- function(calls, values, sources, env) {
  dependent <- logical(length(calls))
  for (j in seq_along(calls)) {
    if (is.symbol(calls[[j]])) next
    names <- extract_symbols(calls[[j]], functions = TRUE)
    used <- names(sources) %in% names
    is_elementwise <- identical(env, topenv(env)) &&
      all(names %in% c(elementwise_functions, names(sources)))
    if (any(used) && !is_elementwise) {
      dependent[j] <- is_row_dependent(calls[[j]], values[[j]], sources[used], env)
    }
  }
  names(calls)[dependent]
}

#' @param value A variable: the call's value on all the rows, or `NULL` to evaluate it.
#' @noRd
is_row_dependent <- function(call, value, sources, env) {
  evaluate_call <- function(data) {
    tryCatch(
      as_plain_variable(suppressMessages(suppressWarnings(eval(call, data, env)))),
      error = function(error) NULL
    )
  }
  value <- value %||% evaluate_call(sources)
  row_count <- count_variable_rows(sources)
  if (row_count < 2 || NROW(value) != row_count) {
    return(FALSE)
  }
  # `time(x)` reads the attributes of a time series, which only a range of its rows can keep.
  has_series <- any(vapply(sources, stats::is.ts, NA))
  take_subset <- function(source, rows) {
    if (!stats::is.ts(source)) {
      return(take_rows(source, rows))
    }
    stats::window(source, stats::time(source)[min(rows)], stats::time(source)[max(rows)])
  }
  # An error is no evidence: `relevel(factor(g), "b")` fails without a "b", and is otherwise right.
  matches_subset <- function(rows) {
    if (has_series) rows <- min(rows):max(rows)
    actual <- evaluate_call(lapply(sources, take_subset, rows))
    if (is.null(actual)) NA else has_same_values(actual, take_rows(value, rows))
  }
  sample <- take_evenly(seq_len(row_count), dependence_sample_size)
  # Each single row is repeated, since `poly(x, z)` takes a `z` of length 1 for the degree.
  subsets <- c(
    lapply(find_extreme_rows(c(sources, list(value))), rep, 2),
    list(rev(sample[-1]), sample[seq_len(max(2, length(sample) / 3))])
  )
  matches <- vapply(subsets, matches_subset, NA)
  if (all(is.na(matches))) matches <- matches_subset(c(row_count:1, 1))
  !all(matches, na.rm = TRUE) || (!has_series && imputes_from_rows(evaluate_call, sources))
}

#' Whether the value in a row of missing values changes with the row beside it, as an imputed mean
#' does. The training rows cannot show this if they are complete.
#' @param evaluate_call A function from a list like `sources` to a variable, or `NULL` on an error.
#' @noRd
imputes_from_rows <- function(evaluate_call, sources) {
  values <- lapply(find_extreme_rows(sources), function(row) {
    value <- evaluate_call(lapply(sources, take_rows, c(NA, row)))
    if (NROW(value) == 2) take_rows(value, 1)
  })
  values <- values[lengths(values) > 0]
  !all(vapply(values, function(value) has_same_values(value, values[[1]]), NA))
}

#' The rows that are most likely to change when evaluated alone: the first and last (a lag), and
#' each variable's extremes (a threshold) and first missing value (an imputed mean)
#' @noRd
find_extreme_rows <- function(variables) {
  row_count <- count_variable_rows(variables)
  indices <- lapply(Filter(is.atomic, variables), function(variable) {
    values <- unclass(variable)
    if (is.character(values)) values <- match(values, values, incomparables = NA)
    c(which.min(values), which.max(values), if (anyNA(values)) which.max(is.na(values)))
  })
  unique(c(1, row_count, (unlist(indices, use.names = FALSE) - 1) %% row_count + 1))
}

#' Whether two variables have equal labels, or equal numbers up to rounding
#' @noRd
has_same_values <- function(actual, expected) {
  if (NROW(actual) != NROW(expected) || NCOL(actual) != NCOL(expected)) {
    return(FALSE)
  }
  if (!is_numberlike(actual) || !is_numberlike(expected)) {
    return(identical(as.character(actual), as.character(expected)))
  }
  if (inherits(actual, "difftime") && inherits(expected, "difftime")) {
    units(actual) <- units(expected)
  }
  actual <- as.double(actual)
  expected <- as.double(expected)
  tolerance <- dependence_tolerance * max(abs(expected[is.finite(expected)]), 0)
  identical(is.na(actual), is.na(expected)) &&
    !any(abs(actual - expected) > tolerance, na.rm = TRUE)
}

#' Whether the kernel or the null space has a term that depends on the other rows
#' @noRd
has_row_dependent_terms <- function(reader) {
  any(reader$row_dependent %in% names(c(reader$kernel, reader$null)))
}

#' Signal an error if new data are to be read through a call that depends on the other rows
#' @param calls A named list of some of a reader's calls.
#' @param argument A string: the name of the new data's argument.
#' @noRd
check_row_independent <- function(calls, reader, argument) {
  if (length(reader$row_dependent) == 0) {
    return(invisible())
  }
  for (name in intersect(names(calls), reader$row_dependent)) {
    abort(
      "row_dependent", "The term `", if (name == "offset") deparse1(calls[[name]]) else name,
      "` depends on the other rows of the data, so it cannot be evaluated on `", argument,
      "`.\nCompute it as a column before fitting, or write it with constants, as in `I(x - 5)` or ",
      "`cut(x, c(0, 5, 10))`. `scale()`, `poly()` and `splines::ns()` store their constants."
    )
  }
}
