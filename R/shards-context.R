# The model specification that workers receive, and the check that its terms are row-wise.

#' The context of a pass: the user's arguments, in a form that can be evaluated on any shard
#'
#' * `formula`, `null_space`: formulas with any `.` expanded.
#' * `offset`, `weights`, `subset`: calls on the columns, or `NULL`.
#' * `columns`: the names of the columns that those need. `header` has all, if there was a `.`.
#' * `implied`: the columns that only a `.` included.
#' * `predictors`: the calls of the kernel's variables.
#' * `derived`: for each of `formula` and `null_space`, its calls that are not plain columns.
#' * `kernel`, `loss`, `solver`, `class_weights`, `na_action`: as in `fit_rkhs()`.
#'
#' `build_design()` adds the `prototype` and `imputation` of `compute_column_statistics()`, and
#' `set_encoding()` the `encoding`. A worker adds the shard's `label` and its rows' `hashes`.
#' @param header A character vector from `read_shard_header()`.
#' @inheritParams build_design
#' @noRd
new_shard_context <- function(formula, null_space, header, arguments, settings) {
  template <- build_header_template(header)
  row_calls <- Filter(function(call) refers_to_columns(call, template), arguments$expressions)
  for (name in setdiff(names(arguments$expressions), names(row_calls))) {
    if (!has_argument(arguments, name)) next
    abort_on_shards(
      paste0("`", name, "` as a vector"), "Write it in terms of their columns: ",
      format_list(header, "`"), "."
    )
  }
  parsed <- parse_formula(formula, template, null_space, row_calls$offset)
  calls <- list(
    formula = c(
      parsed$response, parsed$reader$kernel, parsed$reader$offsets,
      row_calls[names(row_calls) != "offset"]
    ),
    null_space = if (!is.null(parsed$null$terms)) get_variable_calls(parsed$null$terms)
  )
  for (call in do.call(c, calls)) {
    if (refers_to_columns(call, template)) next
    abort(
      "missing_column", "The shards have no column for `", deparse1(call), "`.",
      describe_columns(template)
    )
  }
  null <- parsed$null$terms %||% call("~", as.double(parsed$null$intercept))
  symbols <- extract_symbols(as.call(c(list, do.call(c, unname(calls)))))
  trimmed <- trim_shard_formula(parsed$formula, calls$formula, header, environment(formula))
  c(row_calls, list(
    formula = structure(trimmed, auxiliary = attr(formula, "auxiliary")),
    null_space = trim_shard_formula(null, calls$null_space, header, environment(null_space)),
    implied = parsed$implied, predictors = parsed$reader$kernel,
    columns = intersect(header, symbols), derived = lapply(calls, Filter, f = is.call),
    header = if ("." %in% c(all.vars(formula), all.vars(null_space))) header,
    kernel = map_leaves(settings$kernel, trim_leaf_closure), loss = trim_closures(settings$loss),
    solver = settings$solver, class_weights = arguments$class_weights,
    na_action = trim_closure(arguments$na_action %||% getOption("na.action", "na.omit"))
  ))
}

#' A list with a scalar for each column of a `header`, which is `NA` if the column is empty
#' @noRd
build_header_template <- function(header) {
  as.list(stats::setNames(ifelse(header %in% attr(header, "empty"), NA, 0), header))
}

#' Whether an argument of `fit_rkhs()` is not `NULL`. Evaluating it fails if it names a column.
#' @inheritParams build_design
#' @noRd
has_argument <- function(arguments, name) {
  !is.null(tryCatch(arguments$env[[name]], error = identity))
}

#' The column names of the first shard that has rows
#' @param find_empty A flag: whether to read shards until every column has had a value. The
#'   attribute `empty` then names the columns with no value in any shard.
#' @noRd
read_shard_header <- function(coordinator, find_empty = FALSE) {
  task <- list(map = list_column_names, context = list(), is_quiet = TRUE)
  header <- NULL
  for (index in seq_along(coordinator$sources)) {
    columns <- run_batches(coordinator, list(index), task, "finding the columns")[[1]]$total
    if (is.null(columns)) next
    empty <- setdiff(if (is.null(header)) columns$names else empty, columns$nonempty)
    header <- header %||% columns$names
    if (!find_empty || length(empty) == 0) {
      return(header)
    }
  }
  if (is.null(header)) abort("no_rows", "There are no rows to fit: every shard is empty.")
  structure(header, empty = empty)
}

list_column_names <- function(table, context) {
  if (nrow(table) > 0) {
    list(names = names(table), nonempty = names(table)[!vapply(table, is_empty_column, NA)])
  }
}

#' A formula whose environment has only the objects of `env` that `calls` need beside the columns
#' @param formula A formula, terms object or call.
#' @noRd
trim_shard_formula <- function(formula, calls, header, env) {
  combined_call <- as.call(c(list, calls))
  columns <- intersect(extract_symbols(combined_call), header)
  constants <- setdiff(extract_symbols(combined_call, functions = TRUE), columns)
  as_plain_formula(formula, trim_environment(env, constants))
}

#' Every function of the user's that a worker may call under a context
#' @noRd
list_context_functions <- function(context) {
  wrappers <- Map(function(calls, formula) {
    as.function(list(as.call(c(quote(list), calls))), environment(formula))
  }, context$derived, context[names(context$derived)])
  c(
    wrappers[lengths(context$derived) > 0], context$na_action, list_loss_functions(context$loss),
    lapply(list_kernel_leaves(context$kernel), `[[`, "fun")
  )
}

#' A numeric matrix with a row for each row of `table` and a column for each derived call: a
#' fingerprint of the call's value in that row
#' @param is_recheck A flag: the calls have succeeded on more rows, so a failure shows that one is
#'   not row-wise.
#' @noRd
compute_fingerprints <- function(table, context, is_recheck = FALSE) {
  fingerprints <- list()
  for (part in names(context$derived)) {
    for (call in context$derived[[part]]) {
      evaluate <- function() {
        suppressWarnings(evaluate_calls(list(call), table, environment(context[[part]])))[[1]]
      }
      value <- if (is_recheck) tryCatch(evaluate(), error = function(error) NULL) else evaluate()
      if (NROW(value) != nrow(table)) abort_not_row_wise(deparse1(call))
      fingerprints[[deparse1(call)]] <- if (is_numberlike(value)) {
        drop(matrix(as.double(value), nrow(table)) %*% sqrt(seq_len(NCOL(value))))
      } else {
        replace(hash_rows(list(value)), is_incomplete_row(list(value)), NA) # `NA` has any type
      }
    }
  }
  matrix(as.double(unlist(fingerprints)), nrow(table), dimnames = list(NULL, names(fingerprints)))
}

#' Reject a call whose value in a row depends on the other rows, as that of `scale(x)` does
#' @param table A data frame of rows taken from one or more shards.
#' @param expected A numeric matrix: those rows' fingerprints within their own shards.
#' @noRd
check_row_wise <- function(table, expected, context) {
  actual <- compute_fingerprints(table, context, is_recheck = TRUE)
  # The tolerance allows for workers whose arithmetic differs in the last digits.
  is_equal <- actual == expected | abs(actual - expected) <= 1e-12 * abs(expected)
  differs <- colSums(is.na(actual) != is.na(expected) | !is_equal & !is.na(is_equal)) > 0
  if (any(differs)) abort_not_row_wise(colnames(expected)[differs][1])
}

#' The indices of the rows that are likeliest to show that a call is not row-wise: the first and
#' last (a lag), each call's extremes (a threshold) and each column's first `NA` (an imputed mean)
#' @param columns A data frame of the columns that the derived calls use.
#' @noRd
find_boundary_rows <- function(columns, fingerprints) {
  extremes <- lapply(asplit(fingerprints, 2), function(x) c(which.min(x), which.max(x)))
  first_missing <- lapply(split_variables(columns), function(column) which.max(is.na(column)))
  unique(c(1, nrow(fingerprints), unlist(c(extremes, first_missing))))
}

abort_not_row_wise <- function(label) {
  abort_on_shards(
    paste0("`", label, "`"), "Write it so that its value in a row depends only on that row, as in ",
    "`poly(x, 2, raw = TRUE)` or `cut(x, c(0, 5, 10))`, or compute it in `read`."
  )
}
