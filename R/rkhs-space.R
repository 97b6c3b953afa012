# A `space` is a kernel and the encoding of its inputs. Saved functions contain these fields:
#   kernel, reader, layout   as in a fit, without the null space; only a fit's reader has calls
#   allows_new_levels        a flag: whether inputs may have new factor levels
#   time_prototypes          a prototype of each date or time variable
#   sources                  the untransformed training variables, for plots
# `points` are a space's variables, with no missing values, as `as_points()` returns them.
# `argument` is the name of the user's argument, for error messages.

#' The user's inputs `x` as a sample, in a new space that does not scale them
#' @noRd
read_sample <- function(x, kernel, argument = "x") {
  if (missing(x)) abort("argument", "`", argument, "` is missing.")
  check_kernel_argument(kernel)
  if (inherits(x, "dist")) {
    abort("argument", "`", argument, "` holds distances, but a kernel needs the inputs themselves.")
  }
  read <- read_predictors(x, kernel, argument = argument)
  layout <- new_layout(read$variables, kernel, read$shape$named)
  variables <- copy_complete_variables(read$variables, layout, argument)
  types <- Map(infer_type, unname(variables), names(variables), layout$is_custom_only)
  layout <- add_types(layout, types)
  count <- length(layout$names)
  layout[c("scale", "mean", "sd", "constant")] <-
    list(FALSE, numeric(count), rep(1, count), logical(count))
  space <- list(
    kernel = map_leaves(kernel, trim_leaf_closure), layout = layout,
    reader = list(shape = read$shape, is_single_matrix = FALSE, prototypes = read$prototypes),
    allows_new_levels = TRUE, time_prototypes = get_time_prototypes(variables)
  )
  list(space = space, points = as_points(variables, layout))
}

get_time_prototypes <- function(variables) {
  lapply(variables, function(variable) if (!is.null(get_time_class(variable))) variable[1])
}

#' The user's inputs `x` as a sample in an existing space, extended by any new levels
#' @noRd
read_points <- function(x, space, argument) {
  if (missing(x)) abort("argument", "`", argument, "` is missing.")
  variables <- read_newdata(space, x, argument)$kernel
  encode_new_points(copy_complete_variables(variables, space$layout, argument), space)
}

#' A sample from a named list of variables with no missing values
#' @noRd
encode_new_points <- function(variables, space) {
  if (space$allows_new_levels) space <- extend_levels(space, variables)
  encode_inputs(variables, space$layout) # for its checks
  list(space = space, points = as_points(variables, space$layout))
}

#' Add factor levels to a space, unless it has a spline kernel, whose dimension they would change
#' @param variables A list with the values, or the levels, of each of its variables.
#' @noRd
extend_levels <- function(space, variables) {
  types <- space$layout$types
  factors <- vapply(types, `[[`, "", "kind") == "factor"
  if (!any(factors) || has_spline_kernel(space$kernel)) {
    return(space)
  }
  for (j in which(factors)) {
    types[[j]]$levels <- union(types[[j]]$levels, as.character(unique(variables[[j]])))
  }
  space$layout <- add_types(space$layout, types)
  space
}

#' The space of a fit's penalised part
#' @noRd
get_fit_space <- function(fit) {
  reader <- extract_kernel_reader(fit$reader, fit$data)
  space <- list(
    kernel = check_no_precomputed_kernel(fit$kernel), reader = reader, layout = fit$layout,
    allows_new_levels = FALSE, time_prototypes = get_time_prototypes(fit$data$kernel)
  )
  if (is_transformed(space)) {
    sources <- build_source_axes(fit)$values[reader$required_variables]
    space$sources <- if (!is.null(sources)) lapply(sources, drop_missing_values)
  }
  space
}

#' Whether a formula transforms a space's inputs
#' @noRd
is_transformed <- function(space) {
  !all(vapply(space$reader$kernel, is.symbol, NA))
}

#' A matrix with a row for each of the user's inputs `x`, which is `NA` where one has a missing
#' value
#' @param evaluate A function from points to a vector or matrix.
#' @noRd
evaluate_at_inputs <- function(x, space, argument, evaluate) {
  variables <- read_newdata(space, x, argument)$kernel
  n <- count_variable_rows(variables)
  complete <- which(!is_incomplete_row(variables))
  if (length(complete) < n) variables <- lapply(variables, take_rows, complete)
  values <- as.matrix(evaluate(encode_new_points(variables, space)$points))
  pad_incomplete_rows(values, complete, n)
}

#' The matrix with `n` rows that has `values` at the indices `complete`, and `NA` elsewhere
#' @noRd
pad_incomplete_rows <- function(values, complete, n) {
  if (length(complete) == n) values else values[match(seq_len(n), complete), , drop = FALSE]
}
