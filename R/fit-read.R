# Reads the data of the formula and (x, y) interfaces into a reader and a frame.

#' Read a formula and its data into a `reader` and a `frame`
#' @param kernel A kernel, or `NULL`.
#' @param loss A loss, or `NULL` for the response's default.
#' @noRd
read_formula <- function(formula, data, null_space, offset, kernel = NULL, loss = NULL) {
  env <- environment(formula)
  strata <- if (length(formula) == 3) {
    select_strata_terms(
      list(formula, null_space), loss,
      evaluate_calls(name_calls(list(formula[[2]])), data, env)[[1]]
    )
  }
  parsed <- parse_formula(formula, data, null_space, offset, strata)
  reader <- parsed$reader
  calls <- c(parsed$response, reader$kernel)
  table <- data
  cleaned <- clean_data(c(calls, reader$offsets), data, env, c(
    find_custom_variables(reader$kernel, kernel),
    if (is.symbol(calls[[1]]) && has_distinct_levels(read_variables(calls[1], data, env)[[1]])) {
      reader$response
    }
  ))
  data <- cleaned$data
  reader$prototypes <- cleaned$prototypes
  values <- read_variables(calls, data, env)
  frame <- new_frame(values[-1], values[[1]], table)
  if (is.call(calls[[1]]) && is.numeric(values[[1]]) && !inherits(values[[1]], "Surv")) {
    sources <- find_row_variables(extract_symbols(calls[[1]]), data, env, length(frame$rows))
    reader$row_dependent <- find_row_dependent(calls[1], values, sources, env)
  }
  if (length(reader$auxiliary) > 0) {
    auxiliary_data <- clean_data(reader$auxiliary, table, env)$data
    auxiliary <- evaluate_calls(reader$auxiliary, auxiliary_data, env)
    check_lengths(auxiliary, length(frame$rows), "the response")
    frame$outcome <- c(frame$outcome, auxiliary)
  }
  if (inherits(offset, "units")) reader$offset_prototype <- offset[0]
  offsets <- evaluate_calls(reader$offsets, data, env)
  given <- c(offsets, if (reader$requires_offset) list(offset = offset))
  if (length(given) > 0) frame$outcome$offset <- sum_offsets(given, length(frame$rows))
  read <- list(reader = reader, frame = frame, offsets = offsets)
  read <- complete_reader(read, parsed$null, data, env)
  read$implied <- parsed$implied
  read$reader$formula <- as_plain_formula(parsed$formula, read$reader$env)
  add_strata(read, strata, table)
}

#' `find_strata_terms()` for a survival loss. Under any other, `strata()` is an ordinary call.
#' @param formulas A list of formulas.
#' @param loss A loss, or `NULL` for the response's default.
#' @param y Any object: the response, which is evaluated only if a formula mentions `strata`.
#' @noRd
select_strata_terms <- function(formulas, loss, y) {
  if (!any(all.names(as.expression(formulas)) == "strata")) {
    return(NULL)
  }
  is_survival <- loss$is_survival %||% inherits(y, "Surv")
  if (is_survival) do.call(c, lapply(formulas, find_strata_terms))
}

#' Read `x` and `y` into a `reader` and a `frame`
#' @param x,y The user's predictors and response.
#' @param offset A numeric vector or `NULL`.
#' @param loss A loss, or `NULL` for the response's default.
#' @noRd
read_xy <- function(x, y, kernel, null_space, offset, loss = NULL) {
  strata <- select_strata_terms(list(null_space), loss, y)
  required <- if (inherits(null_space, "formula")) all.vars(null_space)
  separate <- if ("." %in% required) colnames(x) else required
  strata_variables <- NULL
  if (length(strata) > 0) {
    strata_variables <- find_strata_only_variables(null_space, strata)
    null_space <- drop_strata_terms(null_space, strata)
    required <- setdiff(required, strata_variables)
  }
  read <- read_predictors(x, kernel, separate, written = required, omitted = strata_variables)
  null <- read_null_space(null_space, find_dot_columns(read$variables, strata_variables))
  variables <- read$variables
  frame <- new_frame(variables, y, x)
  y <- frame$outcome$response
  if (is_text(y)) frame$outcome$response <- clean_column(y, has_distinct_levels(y))
  # As with `y ~ .`, a kernel leaves out the null space's variables, if there are others.
  excluded_variables <- c(all.vars(null$terms), strata_variables)
  if (all(names(variables) %in% excluded_variables)) excluded_variables <- NULL
  if (!is.null(offset)) {
    frame$outcome$offset <- sum_offsets(list(offset = offset), length(frame$rows))
  }
  reader <- list(
    kernel = read$calls, prototypes = read$prototypes,
    intercept = TRUE, response = "y", shape = read$shape, excluded_variables = excluded_variables,
    requires_offset = !is.null(offset)
  )
  if (inherits(offset, "units")) reader$offset_prototype <- offset[0]
  finished <- complete_reader(
    list(reader = reader, frame = frame), null, read$columns, environment(null_space)
  )
  if (length(strata) > 0) {
    finished <- add_strata(finished, strata, if (is_column(x)) list(x = x) else as_model_data(x))
  }
  for (leaf in list_kernel_leaves(kernel)) required <- c(required, .subset2(leaf, "columns"))
  c(finished, list(implied = names(variables)[!names(variables) %in% required]))
}

#' `x` as `variables`, with its `shape`, and its converted `columns` and their `prototypes`
#' @param required A character vector: names that, if `x` has them, must be variables of their own.
#' @param argument A string: the name of `x`.
#' @param written A character vector: the columns that stay even if they are empty.
#' @param omitted A character vector: columns to drop as if they were empty.
#' @noRd
read_predictors <- function(x, kernel, required = character(), argument = "x", written = required,
                            omitted = NULL) {
  read <- if (is_column(x)) {
    list(columns = list(x = x), shape = list(names = "x", named = FALSE, is_matrix = FALSE))
  } else {
    x <- as_table(x, argument)
    if (ncol(x) == 0) abort("no_predictors", "`", argument, "` has no columns.")
    split_predictors(x, kernel, required, written, omitted)
  }
  calls <- `names<-`(lapply(names(read$columns), as.name), names(read$columns))
  cleaned <- if (are_all_doubles(read$columns)) {
    list(data = read$columns, prototypes = list())
  } else {
    clean_data(calls, read$columns, emptyenv(), find_custom_variables(calls, kernel))
  }
  list(
    variables = as_plain_variables(cleaned$data), shape = read$shape, calls = calls,
    columns = cleaned$data, prototypes = cleaned$prototypes
  )
}

#' A table's nonempty `columns`, and its `shape`. A numeric matrix remains one variable.
#' @param x A data frame or matrix.
#' @noRd
split_predictors <- function(x, kernel, required, written, omitted) {
  gram <- inherits(kernel, "kernel_precomputed")
  if (gram) x <- as.matrix(x)
  given <- colnames(x)
  names <- complete_names(given, ncol(x), "x")
  empty <- if (!gram) find_empty_columns(x, names, kernel, written, omitted)
  if (length(empty) > 0) {
    x <- drop_columns(x, empty)
    given <- given[-empty]
    names <- complete_names(given, length(names) - length(empty), "x")
  }
  is_matrix <- is.matrix(x) && (gram || length(names) > 1) && !any(required %in% names)
  named <- !is.null(given) && isTRUE(all(given == names))
  shape <- list(names = names, named = named && !gram, is_matrix = is_matrix)
  shape$empty <- if (length(empty) > 0) empty
  if (inherits(x, "units")) shape$prototype <- x[0]
  if (is_matrix && !is.null(given) && !gram && !identical(given, names)) colnames(x) <- names
  list(columns = if (is_matrix) list(x = x) else as_column_list(x, names), shape = shape)
}

#' The indices of the empty or `omitted` columns, unless the call selects them or no other is left
#' @param names A character vector: the names of the columns of `x`.
#' @noRd
find_empty_columns <- function(x, names, kernel, written, omitted) {
  empty <- if (is.list(x)) {
    which(vapply(x, is_empty_column, NA, USE.NAMES = FALSE))
  } else if (nrow(x) > 0 && anyNA(x[1, ])) {
    which(unname(colSums(!is.na(x))) == 0)
  }
  if (length(omitted) > 0) empty <- sort(union(empty, which(names %in% omitted)))
  if (length(empty) == 0 || length(empty) == length(names)) {
    return(NULL)
  }
  selected <- lapply(list_kernel_leaves(kernel), .subset2, "columns")
  # Dropping a column before one that a kernel selects by index would change the selection.
  last_index <- max(0, abs(as.double(unlist(Filter(is.numeric, selected)))))
  empty[empty > last_index & !names[empty] %in% c(written, unlist(selected))]
}

#' The variables that only `kernel_custom()` sees. Their text is the input of the user's function.
#' @param calls A named list: the calls of the kernel's variables.
#' @param kernel A kernel or `NULL`.
#' @noRd
find_custom_variables <- function(calls, kernel) {
  leaves <- if (!is.null(kernel)) list_kernel_leaves(kernel)
  custom <- vapply(leaves, inherits, NA, "kernel_custom")
  get_variables <- function(leaf) {
    extract_symbols(as.call(c(list, calls[.subset2(leaf, "columns") %||% TRUE])))
  }
  if (any(custom)) {
    variables <- lapply(leaves, get_variables)
    setdiff(unlist(variables[custom]), unlist(variables[!custom]))
  }
}
