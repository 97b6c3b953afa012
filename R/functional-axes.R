# The axes of a fit: the plain vectors along which it is differentiated and plotted.

#' A fit's `axes`, a list of:
#'   values        a named list with the training values of each axis, `NA` where they were imputed
#'   transformed   whether the axes are the variables before the formula's transformations
#'   frame         a function from such a list of values to a frame that the fit can evaluate
#'   read          its inverse: a function from a frame to a list of values
#' @noRd
build_axes <- function(fit) {
  build_source_axes(fit) %||% build_variable_axes(fit)
}

#' Axes in the variables that the formula transforms, such as x for `log(x)`. A variable that the
#' formula converts to a factor is a factor here. `NULL` if there are no such variables; if a row's
#' value depends on other rows, as in `rank(x)`; or if the formula is undefined within their range.
#' @noRd
build_source_axes <- function(fit) {
  sources <- fit$data$sources
  if (length(sources) == 0 || (is.null(fit$reader$imputation) && has_missing(sources))) {
    return(NULL)
  }
  apply_formula <- function(values) suppressWarnings(build_source_frame(fit, values))
  # The condition that evaluating the fit at `values` raises, or an empty list.
  catch_error <- function(values) {
    values <- lapply(values, rep, length.out = max(lengths(values)))
    tryCatch(
      build_value_functional(fit, apply_formula(values), TRUE)[0],
      representer_error = identity
    )
  }
  # A number is used as a factor if values between those of the data are unknown levels.
  first_row <- lapply(sources, `[`, (fit$active %||% 1)[1])
  levels <- Filter(length, Map(function(x, name) {
    x <- drop_missing_values(x)
    interior <- if (is.numeric(x) && length(x) > 0) min(x) + diff(range(x)) * sqrt(1:10 / 11)
    error <- if (!is.null(interior)) catch_error(replace(first_row, name, list(interior)))
    if (inherits(error, "representer_error_new_level")) sort(unique(x))
  }, sources, names(sources)))
  read_values <- function(frame) {
    values <- frame$sources[names(sources)]
    replace(values, names(levels), Map(factor, values[names(levels)], levels))
  }
  decode_factors <- function(values) {
    replace(values, names(levels), Map(`[`, levels, values[names(levels)]))
  }
  values <- read_values(fit$data)
  grid <- lapply(values, build_axis_grid, 8)
  if (length(grid) == 2) grid <- as.list(expand.grid(grid, stringsAsFactors = FALSE))
  if (is_formula_rowwise(fit, apply_formula) && length(catch_error(decode_factors(grid))) == 0) {
    build_frame <- function(values) apply_formula(decode_factors(values))
    list(values = values, transformed = TRUE, frame = build_frame, read = read_values)
  }
}

#' Whether `apply_formula()` on three training rows alone, in reverse, reproduces their variables
#' @noRd
is_formula_rowwise <- function(fit, apply_formula) {
  sources <- fit$data$sources
  rows <- take_evenly(rev(seq_len(count_variable_rows(sources))), 3)
  list_vectors <- function(frame) lapply(c(frame$kernel, frame$null), as.vector)
  recomputed <- tryCatch(
    apply_formula(lapply(sources, take_rows, rows)),
    representer_error = function(error) NULL
  )
  isTRUE(all.equal(list_vectors(recomputed), list_vectors(take_frame_rows(fit$data, rows))))
}

#' Axes in the columns that the kernel and the null space use
#' @noRd
build_variable_axes <- function(fit) {
  imputation <- fit$reader$imputation
  data <- restore_missing_values(fit$data, imputation)
  variables <- merge_predictor_groups(data)
  widths <- vapply(variables, NCOL, 1L)
  variable_index <- rep(seq_along(variables), widths)
  null_only <- seq_along(variables) > length(data$kernel)
  columns <- !is_indicator_column(fit$layout)
  names <- c(
    fit$layout$names[columns], make.unique(rep(names(variables)[null_only], widths[null_only]))
  )
  is_used <- c(fit$layout$used[columns], rep(TRUE, sum(widths[null_only]))) |
    names(variables)[variable_index] %in% names(data$null)
  read_values <- function(frame) {
    frame <- restore_missing_values(frame, imputation)
    stats::setNames(split_variables(merge_predictor_groups(frame)), names)[is_used]
  }
  build_frame <- function(values) {
    variables[] <- join_columns(values, is_used, variable_index)
    frame <- list(
      kernel = zero_unused_columns(variables[seq_along(data$kernel)], fit$layout),
      null = variables[names(data$null)], rows = seq_len(count_variable_rows(values))
    )
    impute_frame(frame, imputation)
  }
  list(values = read_values(fit$data), transformed = FALSE, frame = build_frame, read = read_values)
}

#' Whether every input is a number or a factor, rather than an object for a custom kernel
#' @noRd
has_ordered_inputs <- function(fit) {
  !any(fit$layout$object)
}

#' Whether an axis is numeric with more than two distinct `values`
#' @noRd
is_continuous <- function(values) {
  is_numberlike(values) && !is.logical(values) && length(find_first_distinct(values)) > 2
}

#' The distinct observed `values`, or at least three of them, without hashing all of a long vector
#' @noRd
find_first_distinct <- function(values) {
  first <- drop_missing_values(unique(utils::head(values, 100)))
  if (length(first) > 2) first else drop_missing_values(unique(values))
}

#' `size` equally spaced values of a continuous axis, or the distinct values of a discrete one
#' @param ends A vector of two limits, or `NULL` for the range of `values`.
#' @noRd
build_axis_grid <- function(values, size, ends = NULL) {
  if (!is_continuous(values)) {
    return(sort(unique(values)))
  }
  ends <- range(as.double(ends %||% values), na.rm = TRUE)
  restore_time_class(seq(ends[1], ends[2], length.out = size), values)
}

#' The median of a continuous axis, or the mode of a discrete one
#' @noRd
get_typical_value <- function(values) {
  values <- drop_missing_values(values)
  if (is_continuous(values)) {
    middle <- ceiling(length(values) / 2)
    return(restore_time_class(sort(as.double(values), partial = middle)[middle], values))
  }
  values[which.max(tabulate(match(values, values)))]
}

#' `numbers` as dates or times, if the vector `prototype` holds those
#' @noRd
restore_time_class <- function(numbers, prototype) {
  if (inherits(prototype, "POSIXlt")) prototype <- as.POSIXct(prototype)
  if (!is.null(get_time_class(prototype))) attributes(numbers) <- attributes(unname(prototype[1]))
  numbers
}
