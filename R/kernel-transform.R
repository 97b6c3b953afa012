# Transformations of a radial kernel's columns. They are monotone and infinitely differentiable, so
# the kernel stays positive definite and keeps its derivatives.

# The order matches `transform_shape` in src/bridge/transform.c.
transform_shapes <- c("asinh", "sigmoid")

#' A leaf's `transform`. Each coordinate is `amplitude * f((z - center) / width)` for one of the
#' leaf's inputs z. An input that has no coordinate passes unchanged.
#' @param names A character vector: the names of all the leaf's columns.
#' @param column An integer vector: for each coordinate, an index into `names`.
#' @param shape A character vector: f(t) is `asinh(t)`, or `t / sqrt(1 + t^2)` for `"sigmoid"`.
#' @param center,width,amplitude Numeric vectors with a value for each coordinate.
#' @noRd
new_transform <- function(names, column, shape, center, width, amplitude) {
  list(
    names = names, column = column, shape = shape, center = center, width = width,
    amplitude = amplitude
  )
}

#' A leaf's `transform`, or `NULL`. No constructor validates it, and users can edit a fit's kernel.
#' @noRd
get_transform <- function(leaf) {
  transform <- .subset2(leaf, "transform")
  if (!is.null(transform) && !is_valid_transform(transform)) {
    abort(
      "kernel", "The kernel's `transform` is damaged.\nUse `kernel = \"auto\"` to learn it again."
    )
  }
  transform
}

#' Whether a value has the types, lengths and ranges that `new_transform()` documents
#' @noRd
is_valid_transform <- function(transform) {
  types <- c(
    names = "character", column = "integer", shape = "character", center = "double",
    width = "double", amplitude = "double"
  )
  is.list(transform) && identical(vapply(transform, typeof, ""), types) &&
    all(vapply(transform, is.vector, NA), lengths(transform)[-1] == length(transform$column)) &&
    all(
      length(transform$column) > 0, transform$column %in% seq_along(transform$names),
      transform$shape %in% transform_shapes, transform$width > 0,
      is.finite(c(transform$center, transform$width, transform$amplitude))
    )
}

#' The coordinates of a transform at unit amplitude, or their derivatives
#' @param values A numeric matrix.
#' @param index An integer vector: the column of `values` for each coordinate, and then any further
#'   columns to append unchanged.
#' @param is_derivative A flag.
#' @noRd
apply_transform <- function(transform, values, index, is_derivative = FALSE) {
  shape <- match(transform$shape, transform_shapes)
  .Call(ffi_transform_columns, values, index, transform, shape, is_derivative)
}

#' The index among a leaf's columns of each coordinate's input, by name if the columns have names
#' @noRd
match_transform_columns <- function(transform, columns) {
  index <- transform$column
  if (columns$named && !identical(columns$names, transform$names)) {
    index <- match(transform$names[index], columns$names)
  }
  if (length(columns$names) != length(transform$names) ||
      !isTRUE(all(columns$levels[index] == 0))) {
    abort(
      "kernel", "The kernel's transformations were learned for ",
      format_list(transform$names, "`"), ", but it sees ", format_list(columns$names, "`"),
      ", or a column has another type.\nUse `kernel = \"auto\"` to learn them again."
    )
  }
  index
}

#' The same transform as a function of the encoded columns. A constant one has a multiplier of 0.
#' @param index An integer vector from `match_transform_columns()`.
#' @noRd
unstandardise_transform <- function(transform, columns, index) {
  multiplier <- columns$multiplier[index]
  transform$width <- transform$width / multiplier
  transform$center <- columns$center[index] +
    ifelse(multiplier == 0, 0, transform$center / multiplier)
  transform
}

#' As `new_distance_base_kernel()`, with the transform's coordinates before the other columns
#' @param scale A numeric vector: for each column, the multiplier of differences in the leaf's
#'   input.
#' @param profile,... Passed to `new_base_kernel()`.
#' @noRd
new_transformed_base_kernel <- function(profile, columns, scale, transform, ...) {
  own <- match_transform_columns(transform, columns)
  is_factor <- columns$levels > 0
  others <- c(setdiff(which(!is_factor), own), which(is_factor))
  transform <- unstandardise_transform(transform, columns, own)
  index <- columns$index[c(own, others)]
  scale <- c(scale[own] * transform$amplitude, (scale * columns$multiplier)[others])
  features <- function(values) apply_transform(transform, values, index)
  tangents <- function(values, rates) {
    apply_transform(transform, values, index, TRUE) * rates[, index, drop = FALSE]
  }
  new_base_kernel(
    profile, features, scale, sum(is_factor),
    row_keys = identity, tangents = tangents, ...
  )
}

#' The names of the transformed columns, by kind: `"asinh"`, `"sigmoid"`, or `"steps"` for several
#' sigmoids of one column
#' @noRd
list_transformed_columns <- function(transform) {
  column <- transform$column
  kinds <- replace(transform$shape, column %in% column[duplicated(column)], "steps")
  split(transform$names[unique(column)], kinds[!duplicated(column)])
}

#' A transform as an argument in a printed kernel, such as `asinh(income, area)`
#' @noRd
format_transform <- function(transform) {
  columns <- vapply(list_transformed_columns(transform), format_list, "", "", 4)
  paste0(names(columns), "(", columns, ")", collapse = " & ")
}
