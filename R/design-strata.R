# Reads `strata()` terms into a frame's `outcome$strata`: an integer index for each row.
#
# The terms are parsed and never called, so survival need not be attached, and a stratum is matched
# in new data by the values of its variables. A reader's `strata` has:
#   terms    a list with the `calls` of each term's variables and its `na_group` flag, and their
#            `env`, `required_variables`, `prototypes` and `row_dependent`, as in a reader
#   levels   a named list with a character vector for each variable: its label in each stratum

is_strata_call <- function(call) {
  is.call(call) && deparse1(call[[1]]) %in% c("strata", "survival::strata", "survival:::strata")
}

read_unexpanded_terms <- function(formula) {
  with_cause(stats::terms(formula, allowDotAsName = TRUE), "formula", "The formula is invalid")
}

#' The `strata()` terms of a formula: for each, a list of its `call`, the `calls` of its variables,
#' its `na_group` flag and its `env`
#' @param formula Any object. Only a formula has terms.
#' @noRd
find_strata_terms <- function(formula) {
  if (!inherits(formula, "formula") || !"strata" %in% all.names(formula)) {
    return(NULL)
  }
  terms <- read_unexpanded_terms(formula)
  if (length(attr(terms, "order")) == 0) {
    return(NULL)
  }
  calls <- get_variable_calls(terms)
  has_variable <- attr(terms, "factors") > 0
  is_strata <- vapply(calls, is_strata_call, NA) & rowSums(has_variable) > 0
  is_interaction <- attr(terms, "order") > 1 & colSums(has_variable & is_strata) > 0
  if (any(is_interaction)) {
    abort(
      "formula", "The Cox loss does not support `strata()` in the interaction ",
      format_list(attr(terms, "term.labels")[is_interaction], "`"),
      ".\nFor an effect in each stratum, use `null_space = ~ x:factor(g) + strata(g)`."
    )
  }
  lapply(unname(calls[is_strata]), parse_strata_call, environment(formula))
}

#' @param env An environment: the formula's.
#' @noRd
parse_strata_call <- function(call, env) {
  arguments <- as.list(call)[-1]
  variables <- arguments
  variables[c("na.group", "shortlabel", "sep")] <- NULL
  if (length(variables) == 0) abort("formula", "`strata()` needs at least one variable.")
  na_group <- with_cause(eval(arguments[["na.group"]], env), "formula", "`na.group` is invalid")
  list(
    call = call, calls = name_calls(variables),
    na_group = check_flag(na_group %||% FALSE, "na.group"), env = env
  )
}

#' The data without the columns of the strata, so that `.` leaves them out. A column that the
#' formula adds or removes by name stays, since `terms()` warns of `. - g` if the data lack `g`.
#' @param formula Any object: the formula that may have a `.`.
#' @param terms A list from `find_strata_terms()`.
#' @noRd
drop_strata_columns <- function(data, formula, terms) {
  if (!is.list(data) || !inherits(formula, "formula") || !"." %in% all.vars(formula)) {
    return(data)
  }
  variables <- unlist(lapply(terms, function(term) extract_symbols(term$call)))
  written <- names(get_variable_calls(read_unexpanded_terms(formula)))
  .subset(data, !names(data) %in% setdiff(variables, written))
}

#' The variables of a formula that occur only in its `strata()` terms
#' @param terms A list from `find_strata_terms()`.
#' @noRd
find_strata_only_variables <- function(formula, terms) {
  written <- all.vars(formula, unique = FALSE)
  inside <- all.vars(as.expression(lapply(terms, `[[`, "call")), unique = FALSE)
  Filter(function(name) sum(written == name) == sum(inside == name), unique(inside))
}

#' @param terms A list from `find_strata_terms()`.
#' @noRd
drop_strata_terms <- function(null_space, terms) {
  if (inherits(null_space, "formula") && length(null_space) == 2) {
    for (term in terms) null_space[[2]] <- call("-", null_space[[2]], term$call)
  }
  null_space
}

#' Add the strata to a `reader` and its `frame`
#' @param read A list from `complete_reader()`.
#' @param terms A list from `find_strata_terms()`.
#' @noRd
add_strata <- function(read, terms, data) {
  if (length(terms) == 0) {
    return(read)
  }
  row_count <- length(read$frame$rows)
  labels <- vector("list", length(terms))
  for (j in seq_along(terms)) {
    term <- terms[[j]]
    cleaned <- clean_data(term$calls, data, term$env)
    values <- read_variables(term$calls, cleaned$data, term$env)
    check_lengths(values, row_count, paste0("the response `", read$reader$response, "`"))
    labels[[j]] <- label_strata_variables(values)
    stored <- make_prediction_calls(term$calls, values, cleaned$data, term$env)
    terms[[j]] <- list(
      calls = stored$calls, na_group = term$na_group, env = stored$env,
      required_variables = as.character(names(stored$sources)), prototypes = cleaned$prototypes,
      row_dependent = stored$row_dependent
    )
  }
  is_missing <- is_missing_stratum(labels, terms)
  labels <- do.call(c, labels)
  groups <- group_equal_labels(labels)
  # Sorting the levels makes the indices invariant to the order of the rows.
  first_rows <- which(!duplicated(groups) & !is_missing)
  keys <- unname(lapply(labels, function(label) enc2utf8(label[first_rows])))
  first_rows <- first_rows[do.call(order, c(keys, method = "radix"))]
  read$reader$strata <- list(terms = terms, levels = lapply(labels, `[`, first_rows))
  read$frame$outcome$strata <- match(groups, groups[first_rows])
  read
}

#' A character vector for each variable, and for each column of a data frame
#' @param variables A named list: the values of one term's variables.
#' @noRd
label_strata_variables <- function(variables) {
  if (length(variables) == 1 && is.data.frame(variables[[1]])) {
    variables <- as_plain_variables(as.list(variables[[1]]))
  }
  Map(function(variable, name) {
    if (!is.atomic(variable) || NCOL(variable) != 1) {
      abort("column_type", "`", name, "` in `strata()` must be a vector or a factor.")
    }
    # An integer and an equal double, or one instant in two time zones, must share a label.
    if (is.numeric(variable) || inherits(variable, "POSIXct")) variable <- as.double(variable)
    distinct <- unique(variable)
    as.character(distinct)[match(variable, distinct)]
  }, variables, names(variables))
}

#' Whether each row has a missing value in a term without `na.group = TRUE`
#' @param labels A list with a result of `label_strata_variables()` for each of the `terms`.
#' @noRd
is_missing_stratum <- function(labels, terms) {
  Reduce(`|`, Map(function(label, term) is_incomplete_row(label) & !term$na_group, labels, terms))
}

#' `group_equal_rows()` for a list of character vectors
#' @noRd
group_equal_labels <- function(labels) {
  group_equal_rows(do.call(cbind, lapply(unname(labels), function(label) match(label, label))))
}

#' The stratum index of each row of `newdata`, or `NA` if one of its variables is missing
#' @param strata A reader's `strata`.
#' @param fitted_strata An integer vector: the indices of the strata that have training rows.
#' @param row_count A count: the rows of `newdata`.
#' @noRd
read_new_strata <- function(strata, newdata, fitted_strata, row_count) {
  columns <- if (is.matrix(newdata)) as_model_data(newdata) else as.list(newdata)
  labels <- lapply(strata$terms, function(term) {
    absent <- setdiff(term$required_variables, names(columns))
    if (length(absent) > 0) {
      abort(
        "missing_column", "`newdata` lacks the column ", format_list(absent, "`"),
        ". Survival curves need each row's stratum.", describe_columns(names = names(columns))
      )
    }
    check_row_independent(term$calls, term, "newdata")
    sources <- convert_columns(.subset(columns, term$required_variables), term$prototypes)
    values <- read_variables(term$calls, sources, term$env)
    check_lengths(values, row_count, "`newdata`")
    label_strata_variables(values)
  })
  is_missing <- is_missing_stratum(labels, strata$terms)
  labels <- do.call(c, labels)
  levels <- lapply(strata$levels, `[`, fitted_strata)
  groups <- group_equal_labels(Map(c, levels, labels))
  is_level <- seq_along(groups) <= length(fitted_strata)
  indices <- fitted_strata[match(groups[!is_level], groups[is_level])]
  unknown_rows <- which(is.na(indices) & !is_missing)
  if (length(unknown_rows) > 0) {
    abort(
      "new_level", "Row ", unknown_rows[1], " of `newdata` is in the stratum ",
      format_list(format_strata(lapply(labels, `[`, unknown_rows[1]))),
      ", which the training data lacked, so it has no baseline hazard.\nKnown strata: ",
      format_list(format_strata(levels)), "."
    )
  }
  indices
}

#' A string for each stratum, such as "sex=1, site=a"
#' @param levels A named list of character vectors.
#' @noRd
format_strata <- function(levels) {
  do.call(paste, c(unname(Map(paste0, names(levels), "=", levels)), sep = ", "))
}
