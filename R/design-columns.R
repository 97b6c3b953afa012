# Encodes the kernel's variables as a numeric matrix, whose columns `new_layout()` describes.

#' Fill in blank names and make all distinct
#' @param names A character vector or `NULL`.
#' @param prefix A string, numbered to make the missing names.
#' @noRd
complete_names <- function(names, count, prefix) {
  if (is.null(names)) names <- character(count)
  blank <- is.na(names) | names == ""
  if (any(blank)) names[blank] <- paste0(prefix, which(blank))
  make.unique(names)
}

#' The names of a variable's columns. Those of a matrix without names are numbered.
#' @param name A string: the variable's name.
#' @noRd
name_columns <- function(variable, name) {
  if (NCOL(variable) == 1) {
    return(name)
  }
  names <- complete_names(colnames(variable), ncol(variable), "")
  if (anyNA(match(names, seq_along(names)))) names else paste0(name, names)
}

#' Replace the columns that no kernel uses by zeros, so that their values have no effect
#' @noRd
zero_unused_columns <- function(variables, layout) {
  if (all(layout$used)) {
    return(variables)
  }
  for (j in unique(layout$variable[!layout$used])) {
    used <- layout$used[layout$variable == j]
    if (length(used) == 1) {
      variables[[j]] <- numeric(NROW(variables[[j]]))
    } else if (NCOL(variables[[j]]) == length(used)) {
      variables[[j]][, !used] <- 0
    }
  }
  variables
}

#' A list with a vector for each column of each variable
#' @noRd
split_variables <- function(variables) {
  do.call(c, lapply(unname(variables), function(variable) {
    if (is.matrix(variable)) as_column_list(variable, character(ncol(variable))) else list(variable)
  }))
}

#' A list of variables from some of their columns, with zeros in the others
#' @param columns A list of vectors.
#' @param given A logical vector: which of all the columns those are.
#' @param owner An integer vector: the variable of each of all the columns.
#' @noRd
join_columns <- function(columns, given, owner) {
  all <- rep(list(numeric(count_variable_rows(columns))), length(given))
  all[given] <- columns
  lapply(split(all, owner), function(x) if (length(x) == 1) x[[1]] else do.call(cbind, x))
}

#' Put the columns of new matrix variables in their training order, where both have names
#' @param types A list of lists from `infer_type()`.
#' @param skipped An integer vector: variables to leave alone.
#' @noRd
align_matrices <- function(variables, types, skipped = NULL) {
  for (j in seq_along(variables)) {
    required <- types[[j]]$columns
    given <- if (!is.null(required)) colnames(variables[[j]])
    if (is.null(given) || identical(given, required) || j %in% skipped) next
    shape <- list(names = required, named = TRUE)
    index <- find_columns(given, length(given), shape, names(variables)[j])
    variables[[j]] <- take_columns(variables[[j]], index)
  }
  variables
}

#' Add each variable's type to a layout
#' @param types A list of lists from `infer_type()`.
#' @noRd
add_types <- function(layout, types) {
  levels <- object <- integer(length(types))
  for (j in seq_along(types)) {
    if (types[[j]]$kind == "factor") levels[j] <- length(types[[j]]$levels)
    object[j] <- types[[j]]$kind == "object"
  }
  layout$types <- types
  layout$levels <- levels[layout$variable]
  layout$object <- object[layout$variable] > 0 | layout$gram
  layout
}

#' The type of each training variable
#' @param is_custom_only A logical vector: whether only `kernel_custom()` uses each.
#' @param n A count: the total rows, which exceed theirs in a sample of shards.
#' @param is_group A logical vector or `NULL`: whether each only labels random effects. Such labels
#'   may be identifiers, and new ones are no error.
#' @noRd
infer_types <- function(variables, is_custom_only, n, is_group = NULL) {
  lapply(seq_along(variables), function(j) {
    type <- infer_type(variables[[j]], names(variables)[j], is_custom_only[j])
    if (isTRUE(is_group[j])) {
      type$is_group <- TRUE
      if (!is.null(type$levels)) check_spelling(variables[[j]], names(variables)[j], type$levels)
    } else if (!is.null(type$levels)) {
      check_categories(variables[[j]], names(variables)[j], type$levels, n)
    }
    type
  })
}

#' The variables as a kernel reads them: `values`, a numeric matrix, beside the `variables`
#' themselves and their original `rows`
#' @param variables A named list of variables with no missing values.
#' @param rows An integer vector: the rows' numbers in the original data.
#' @param strict A flag: whether the variables are new and must match the training data.
#' @noRd
encode_inputs <- function(variables, layout, rows = NULL, strict = TRUE) {
  columns <- vector("list", length(variables))
  grams <- layout$variable[layout$gram]
  for (j in seq_along(variables)) {
    type <- layout$types[[j]]
    if (any(grams == j)) {
      if (strict) check_number_type(variables[[j]], type, names(variables)[j])
      type$kind <- "object"
    }
    columns[[j]] <- as_numbers(variables[[j]], type, names(variables)[j], strict)
  }
  values <- if (length(columns) == 1) columns[[1]] else unlist(columns, use.names = FALSE)
  if (length(columns) == 0) values <- matrix(0, length(rows), 0)
  if (!is.matrix(values)) dim(values) <- c(NROW(columns[[1]]), length(layout$variable))
  if (!is.null(layout$limits)) values <- winsorize_columns(values, layout$limits)
  if (is.null(rows)) rows <- seq_len(dim(values)[1])
  list(values = values, variables = variables, rows = rows)
}

#' `encode_inputs()` for some rows of stored variables, which need no validation
#' @param rows An integer vector, or `NULL` for all.
#' @param numbers An integer vector: those rows' numbers in the original data.
#' @noRd
encode_points <- function(points, layout, rows = NULL, numbers = rows) {
  if (!is.null(rows) && !identical(rows, seq_len(count_variable_rows(points)))) {
    for (j in seq_along(points)) points[[j]] <- take_rows(points[[j]], rows)
  }
  encode_inputs(points, layout, numbers, strict = FALSE)
}

#' Some rows of inputs that are encoded already
#' @param holder A list with `inputs` from `encode_inputs()`, such as a design or a functional.
#' @param rows An index vector.
#' @noRd
take_inputs <- function(holder, rows) {
  inputs <- holder$inputs
  list(
    values = take_rows(inputs$values, rows), variables = lapply(inputs$variables, take_rows, rows),
    rows = inputs$rows[rows]
  )
}
