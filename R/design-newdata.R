# Reads new data with a fit's reader, into the variables that the kernel and the null space use.

#' New data as a frame, with the variables that it was computed from as its `sources`
#' @param fit An `rkhs_fit`, or any list with its `reader`, `layout` and `null`.
#' @param argument A string: the name of the user's argument, for error messages.
#' @noRd
read_newdata <- function(fit, newdata, argument = "newdata") {
  newdata <- as_dense(newdata)
  reader <- fit$reader
  if (!is.null(reader$geometry)) newdata <- add_geometry_column(newdata, reader)
  shape <- reader$shape
  by_formula <- is.null(shape)
  if (by_formula) shape <- list(names = reader$required_variables, named = TRUE, is_matrix = FALSE)
  takes_matrix <- by_formula && reader$is_single_matrix # as after `y ~ X`
  if (takes_matrix && is.matrix(newdata) && !reader$required_variables %in% colnames(newdata)) {
    newdata <- stats::setNames(list(newdata), reader$required_variables)
  }
  if (length(shape$names) == 0) {
    return(list(kernel = list(), null = list(), sources = list(), rows = seq_len(NROW(newdata))))
  }
  # With (x, y), the null space may use variables from outside x, which only names can identify.
  null_only <- if (!by_formula && !is.null(reader$null)) {
    setdiff(reader$required_variables, names(reader$kernel))
  }
  if (length(null_only) == 0) {
    return(build_source_frame(fit, match_columns(newdata, shape, argument), argument))
  }
  column_names <- if (is.matrix(newdata)) colnames(newdata) else names(newdata)
  if (!all(null_only %in% column_names)) {
    abort(
      "missing_column", "`newdata` lacks the column ",
      format_list(setdiff(null_only, column_names), "`"), ".",
      describe_columns(names = column_names)
    )
  }
  shape$named <- TRUE
  null_shape <- list(names = null_only, named = TRUE, is_matrix = FALSE)
  null_sources <- match_columns(newdata, null_shape, "newdata")
  build_source_frame(fit, c(match_columns(newdata, shape, "newdata"), null_sources))
}

#' Evaluate the reader's formula terms, and check the resulting frame against the training data
#' @param sources A named list of the variables that the terms use.
#' @inheritParams read_newdata
#' @noRd
build_source_frame <- function(fit, sources, argument = "newdata") {
  reader <- fit$reader
  layout <- fit$layout
  check_row_independent(c(reader$kernel, reader$null), reader, argument)
  sources <- convert_columns(sources, reader$prototypes)
  kernel <- if (is.null(reader$kernel)) {
    as_plain_variables(sources)
  } else {
    read_variables(reader$kernel, sources, reader$env)
  }
  if (!is.null(reader$geometry)) kernel <- convert_geometry(kernel, reader$geometry)
  kernel <- align_matrices(kernel, layout$types, layout$variable[layout$gram])
  kernel <- zero_unused_columns(kernel, layout)
  null <- list()
  if (length(reader$null) > 0) {
    null <- convert_geometry(read_null_variables(reader, sources), reader$geometry)
    null <- align_matrices(null, fit$null$types)
  }
  n <- count_variable_rows(c(sources, kernel))
  check_lengths(c(kernel, null), n, paste0("`", argument, "`"))
  labelled <- if (is.null(reader$shape)) kernel else rename_lone_variable(kernel, argument)
  check_finite(c(labelled, null))
  frame <- list(kernel = kernel, null = null, sources = sources, rows = seq_len(n))
  impute_frame(frame, reader$imputation)
}

#' A fit's reader without its null space and offsets
#' @param frame The fit's training frame.
#' @noRd
extract_kernel_reader <- function(full_reader, frame) {
  optional <- intersect(c("shape", "prototypes", "row_dependent", "geometry"), names(full_reader))
  reader <- full_reader[c("kernel", "env", "is_single_matrix", optional)]
  symbols <- extract_symbols(as.call(c(list, reader$kernel)))
  reader$required_variables <- intersect(full_reader$required_variables, symbols)
  reader$is_single_matrix <- reader$is_single_matrix ||
    (length(reader$required_variables) == 1 && is.matrix(frame$kernel[[reader$required_variables]]))
  if (!is.null(full_reader$imputation)) {
    reader$imputation <- replace(full_reader$imputation, "null", list(list()))
    reader$imputation$indicators$in_null[] <- FALSE
  }
  reader
}

#' A copy of the `variables` that a kernel uses. A missing or infinite value is an error.
#' @inheritParams read_newdata
#' @noRd
copy_complete_variables <- function(variables, layout, argument) {
  variables <- zero_unused_columns(variables, layout)
  check_finite(rename_lone_variable(variables, argument))
  incomplete <- vapply(variables, anyNA, NA)
  if (any(incomplete)) {
    abort(
      "missing_value", "`", argument, "` has missing values",
      if (length(variables) > 1) paste(" in", format_list(names(variables)[incomplete], "`")),
      ", first in row ",
      which.max(is_incomplete_row(variables)), ". Remove those rows, with `na.omit()` for example."
    )
  }
  copy_columns(variables)
}

#' Convert complete `variables` to one class for each type, so that `join_points()` can bind them
#' @noRd
as_points <- function(variables, layout) {
  Map(function(variable, type, name) {
    if (type$kind == "number") {
      numbers <- as_numbers(variable, type, name)
      return(if (type$width == 1) as.vector(numbers) else numbers)
    }
    if (is.null(type$original)) {
      return(if (is.factor(variable) || type$kind == "factor") as.character(variable) else variable)
    }
    restore_factor(variable, type$original)
  }, variables, layout$types, names(variables))
}

#' Bind the rows of several results of `as_points()`
#' @noRd
join_points <- function(...) {
  Map(function(...) if (length(dim(..1)) == 2) rbind(...) else c(...), ...)
}
