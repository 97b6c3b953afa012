# A reader holds the calls that build a frame from data, for either interface:
#   kernel, null, offsets   named lists of calls, as from `makepredictcall()`
#   null_terms, intercept   the user's null space
#   null_factors            the names of the `null` calls that came from the main formula or `x`
#   required_variables      the names of the variables that new data must have
#   env, null_env           where everything else in the calls is found
#   is_single_matrix        whether those variables are one matrix
#   requires_offset         whether the offset was given as numbers, which predict() then needs
#   prototypes              the classes that new columns are converted to; see R/design-convert.R
#   offset_prototype        likewise for an offset that was given as numbers with units
#   row_dependent           the names of the calls whose values depend on the other rows
#   shape                   for (x, y): the column `names`, whether the user `named` them, whether
#                           x `is_matrix`, and the indices of its `empty` columns
#   excluded_variables      for (x, y): the null space's variables, which the kernel omits
#   strata                  under the Cox loss; see R/design-strata.R
#   auxiliary               the calls of the variables of `ar1()`, which `predict()` does not need
#   geometry                the reference system of each sf variable; see R/design-geometry.R
#   imputation              under `na.action = na.pass`; see R/design-impute.R

#' The calls that give a terms object's variables, named as in a model frame
#' @noRd
get_variable_calls <- function(terms) {
  name_calls(as.vector(attr(terms, "variables"), "list")[-1])
}

name_calls <- function(calls) {
  names <- character(length(calls))
  for (j in seq_along(calls)) {
    names[j] <- if (is.symbol(calls[[j]])) as.character(calls[[j]]) else deparse1(calls[[j]])
  }
  names(calls) <- names
  calls
}

evaluate_calls <- function(calls, data, env) {
  if (length(calls) == 0) {
    return(list())
  }
  context <- "The formula could not be evaluated"
  values <- with_data_context(eval(as.call(c(list, calls)), data, env), calls, data, env, context)
  for (j in seq_along(values)) {
    # A missing column called `time` or `dist` finds the function of that name.
    if (is.function(values[[j]])) {
      abort("formula", context, ": `", names(calls)[j], "` is a function.", describe_columns(data))
    }
  }
  as_plain_variables(values)
}

#' Like `with_cause()`, and the message lists the data's columns if a variable is missing
#' @param code An expression that evaluates `calls`.
#' @noRd
with_data_context <- function(code, calls, data, env, context, cause = "formula") {
  withCallingHandlers(code, error = function(error) {
    outside <- setdiff(extract_symbols(as.call(c(list, calls))), names(data))
    is_missing <- function(name) !exists(name, env) || exists(name, env, mode = "function")
    columns <- if (any(vapply(outside, is_missing, NA))) describe_columns(data)
    if (!inherits(error, "representer_error")) {
      abort(cause, context, ": ", conditionMessage(error), columns)
    }
  })
}

#' A line for an error message that lists the data's columns, or `NULL` if it has no names
#' @param names A character vector or `NULL`: the names of its columns.
#' @param expected A character vector: the required columns. A file that has one was read correctly.
#' @noRd
describe_columns <- function(data, names = if (is.list(data)) base::names(data), expected = NULL) {
  if (length(names) > 0) {
    paste0(
      "\nThe data's columns are: ", format_list(names, "`", 30), ".",
      if (length(names) == 1 && !names %in% expected) {
        " If they came from a file, check `sep` and `skip` in `read.csv()`."
      }
    )
  }
}

#' `evaluate_calls()` for calls from `name_calls()`. Symbols are looked up by one `match()`, since
#' `eval()` would take time quadratic in the columns.
#' @noRd
read_variables <- function(calls, data, env) {
  if (!is.list(data)) {
    return(evaluate_calls(calls, data, env))
  }
  found <- match(names(calls), names(data))
  if (!are_all_symbols(calls)) found[!vapply(calls, is.symbol, NA)] <- NA
  values <- as_plain_variables(.subset(data, found))
  if (anyNA(found)) {
    values[is.na(found)] <- evaluate_calls(calls[is.na(found)], data, env)
    names(values) <- names(calls)
  }
  values
}

as_plain_variables <- function(variables) {
  for (j in seq_along(variables)) {
    if (is.object(variables[[j]])) variables[[j]] <- as_plain_variable(variables[[j]])
  }
  variables
}

# A fit stores the null space's terms object, which is quadratic in size; see R/design-terms.R.
max_null_variables <- 10000

#' The `terms` of `null_space` (`NULL` if it has none but the intercept), and its `intercept`
#' @param candidates A list: the columns that `.` stands for.
#' @noRd
read_null_space <- function(null_space, candidates) {
  if (!inherits(null_space, "formula") || length(null_space) != 2) {
    abort("argument", "`null_space` must be a one-sided formula, such as `~ 1` or `~ treatment`.")
  }
  if (identical(null_space[[2]], 1)) {
    return(list(intercept = TRUE))
  }
  written <- all.vars(null_space, unique = FALSE)
  check_null_size(setdiff(c(written, if (any(written == ".")) names(candidates)), "."))
  terms <- with_cause(
    stats::terms(null_space, data = candidates, simplify = TRUE), "formula",
    "`null_space` is invalid"
  )
  if (!is.null(attr(terms, "offset"))) {
    abort("formula", "An offset belongs in the main formula, not in `null_space`.")
  }
  check_null_size(attr(terms, "term.labels"))
  check_no_additive_terms(get_variable_calls(terms), environment(null_space))
  # Again, without the variables that `-` removed. A dot that is left is a column's name.
  terms <- stats::terms(stats::formula(terms), allowDotAsName = TRUE)
  has_terms <- length(attr(terms, "term.labels")) > 0
  list(terms = if (has_terms) terms, intercept = attr(terms, "intercept") == 1)
}

#' @param entries A character vector: the null space's variables, or its terms.
#' @noRd
check_null_size <- function(entries) {
  if (length(entries) > max_null_variables) {
    limit <- format_count(max_null_variables, "variable")
    abort("null_space", "`null_space` may name at most ", limit, ", in as many terms.")
  }
}

#' The columns that `.` expands to, as from `new_header()`; `NULL` if there are none
#' @param without A character vector of names to leave out.
#' @param written A character vector: the columns that stay even if they are empty.
#' @noRd
find_dot_columns <- function(data, without, written = names(data)) {
  if (!is.list(data)) {
    return(NULL)
  }
  names <- names(data)
  kept <- !names %in% without
  empty <- kept & !names %in% written
  empty[empty] <- vapply(.subset(data, empty), is_empty_column, NA)
  names <- names[if (any(kept & !empty)) kept & !empty else kept]
  if (length(names) > 0) new_header(names)
}

#' A data frame with these column names and no data, which is all that `terms()` needs for `.`
#' @noRd
new_header <- function(names) {
  new_data_frame(`names<-`(rep(list(NA), length(names)), names), 1L)
}

#' The variables among `names` that have a value for each row, as a named list
#' @param names A character vector.
#' @param n A count of rows.
#' @noRd
find_row_variables <- function(names, data, env, n) {
  given <- names %in% names(data)
  values <- vector("list", length(names))
  columns <- names[given]
  values[given] <- if (is.list(data)) .subset(data, columns) else lapply(columns, get, data)
  values[!given] <- lapply(names[!given], get0, env)
  names(values) <- names
  values[vapply(values, function(value) NROW(value) == n && !is.function(value), NA)]
}

are_all_symbols <- function(calls) {
  for (call in calls) if (!is.symbol(call)) return(FALSE)
  TRUE
}

#' Apply `makepredictcall()`. Returns the `calls`, the `sources` that they need, their `env`,
#' whether all are `plain` symbols, and the names of those that remain `row_dependent`.
#' @param values A list: what they gave on the training data.
#' @noRd
make_prediction_calls <- function(calls, values, data, env) {
  if (are_all_symbols(calls)) {
    names(values) <- all.vars(as.expression(calls), unique = FALSE)
    return(list(calls = calls, sources = values, env = topenv(env), plain = TRUE))
  }
  written <- calls
  calls[] <- Map(stats::makepredictcall, values, calls)
  whole <- as.call(c(list, calls))
  sources <- find_row_variables(extract_symbols(whole), data, env, count_variable_rows(values))
  constants <- setdiff(extract_symbols(whole, functions = TRUE), names(sources))
  env <- trim_environment(env, constants)
  # With stored constants, `poly()` uses another algorithm, whose rounding errors differ.
  values[!mapply(identical, calls, written)] <- list(NULL)
  list(
    calls = calls, sources = sources, env = env, plain = FALSE,
    row_dependent = find_row_dependent(calls, values, sources, env)
  )
}

#' Finish a `reader` and its `frame`: add the null space, and fix the `sources` and constants that
#' the calls depend on
#' @param read A list of a `reader` and a `frame`, and the values of the formula's `offsets`.
#' @param env An environment: the main formula's.
#' @noRd
complete_reader <- function(read, null, data, env) {
  reader <- read$reader
  frame <- read$frame
  main <- make_prediction_calls(
    c(reader$kernel, reader$offsets), c(frame$kernel, read$offsets), data, env
  )
  reader$kernel <- main$calls[seq_along(reader$kernel)]
  reader$env <- main$env
  reader$row_dependent <- c(reader$row_dependent, main$row_dependent)
  sources <- main$sources
  plain <- main$plain
  if (!is.null(null$terms)) {
    calls <- get_variable_calls(null$terms)
    verbatim <- names(Filter(function(x) inherits(x, "AsIs"), reader$prototypes))
    cleaned <- clean_data(calls, data, environment(null$terms), verbatim)
    reader$prototypes[names(cleaned$prototypes)] <- cleaned$prototypes
    frame$null <- read_variables(calls, cleaned$data, environment(null$terms))
    extra <- make_prediction_calls(calls, frame$null, cleaned$data, environment(null$terms))
    reader$row_dependent <- c(reader$row_dependent, extra$row_dependent)
    reader$null <- extra$calls
    reader$null_env <- extra$env
    reader$null_terms <- `environment<-`(null$terms, extra$env)
    sources[names(extra$sources)] <- extra$sources
    plain <- plain && extra$plain
  }
  reader$required_variables <- names(sources)
  reader$is_single_matrix <- length(sources) == 1 && is.matrix(sources[[1]])
  reader$intercept <- null$intercept && reader$intercept
  if (!plain) frame$sources <- select_plot_sources(c(reader$kernel, reader$null), sources)
  list(reader = reader, frame = frame, sources = sources)
}

#' The vectors that transformed predictors were made from, if plots can use them as axes
#' @noRd
select_plot_sources <- function(calls, sources) {
  sources <- sources[names(sources) %in% extract_symbols(as.call(c(list, calls)))]
  usable <- vapply(sources, function(value) is.atomic(value) && is.null(dim(value)), NA)
  if (all(usable) && !are_all_symbols(calls)) as_plain_variables(sources) else list()
}

#' The null space's variables in new data. Those from the main formula use its environment.
#' @param sources A named list of the variables that the calls need.
#' @noRd
read_null_variables <- function(reader, sources) {
  moved <- names(reader$null) %in% reader$null_factors
  c(
    if (!all(moved)) read_variables(reader$null[!moved], sources, reader$null_env),
    if (any(moved)) read_variables(reader$null[moved], sources, reader$env)
  )
}
