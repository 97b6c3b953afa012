# Parses the formula, and evaluates the arguments that may refer to columns of `data`.

as_model_data <- function(data) {
  if (is.null(data) || is.list(data) || is.environment(data)) {
    return(data)
  }
  if (length(dim(data)) != 2) abort("argument", "`data` must be a data frame, list or matrix.")
  as.data.frame(as_table(data, "data"))
}

is_formula_text <- function(x) {
  is.character(x) && length(x) == 1 && grepl("~", x, fixed = TRUE, useBytes = TRUE)
}

refers_to_columns <- function(expression, data) {
  !is.null(expression) && any(extract_symbols(expression) %in% names(data))
}

#' The value of `weights` or `subset`: taken from the data if it names a column, as in `lm()`
#' @param expression The argument as the user wrote it.
#' @param value The argument itself, not yet evaluated.
#' @param env An environment: the formula's.
#' @param name A string: the argument's name.
#' @noRd
evaluate_data_argument <- function(expression, value, data, env, name) {
  if (is.null(expression)) {
    return(NULL)
  }
  calls <- list(expression)
  decode_column(with_data_context(
    if (refers_to_columns(expression, data)) {
      eval(expression, clean_data(calls, data, emptyenv())$data, env)
    } else {
      value
    },
    calls, data, env, paste0("`", name, "` could not be evaluated"), "argument"
  ))
}

#' The columns that `.` expands to, as from `find_dot_columns()`
#' @param null_terms A terms object or `NULL`.
#' @noRd
find_dot_candidates <- function(formula, data, null_terms) {
  response <- all.vars(formula[[2]])
  written <- all.vars(formula, unique = FALSE)
  used <- c(response, all.vars(null_terms))
  others <- find_dot_columns(data, used, written)
  has_values <- !is.null(others) &&
    !is.null(Find(Negate(is_empty_column), .subset(data, names(others))))
  if (has_values) others else find_dot_columns(data, response, written)
}

#' Parse a formula, given the names of the data's columns. Returns the expanded `formula`, the
#' `null` space, the `response` as a list of one call, a partial `reader`, and the columns that are
#' only `implied` by `.`, which excludes empty columns.
#' @param offset The `offset` argument: a call on the data's columns, numbers, or `NULL`.
#' @param strata A list from `find_strata_terms()`: terms that are not predictors.
#' @noRd
parse_formula <- function(formula, data, null_space, offset, strata = NULL) {
  if (length(formula) != 3) abort("formula", "The formula needs a response, as in `y ~ x`.")
  null_data <- data
  if (length(strata) > 0) {
    null_space <- drop_strata_terms(null_space, strata)
    null_data <- drop_strata_columns(data, null_space, strata)
    data <- drop_strata_columns(data, formula, strata)
  }
  null <- read_null_space(
    null_space, find_dot_columns(null_data, all.vars(formula[[2]]), all.vars(null_space))
  )
  written <- all.vars(formula, unique = FALSE)
  candidates <- if (any(written == ".")) find_dot_candidates(formula, data, null$terms)
  parts <- split_formula(formula, candidates)
  if (length(strata) > 0) {
    parts$kernel <- Filter(Negate(is_strata_call), parts$kernel)
    if (length(parts$kernel) == 0 && !is_additive_formula(formula)) {
      abort("no_predictors", "The formula has no predictors besides `strata()`.")
    }
  }
  reader <- list(
    kernel = parts$kernel,
    offsets = c(parts$offsets, if (is.language(offset)) list(offset = offset)),
    intercept = parts$intercept, response = names(parts$response),
    requires_offset = !is.null(offset) && !is.language(offset)
  )
  reader$auxiliary <- attr(formula, "auxiliary")
  implied <- names(candidates)
  if (!is.null(implied)) implied <- implied[!implied %in% c(written, all.vars(null_space))]
  list(
    formula = parts$formula, null = null, response = parts$response, reader = reader,
    implied = implied
  )
}

#' @param terms A terms object, or a call of `~`.
#' @noRd
as_plain_formula <- function(terms, env) {
  attributes(terms) <- list(class = "formula", .Environment = env)
  terms
}
