# The `rkhs_design` type: the encoded training data that losses, back ends and tuning work on.

#' Construct a design of n rows, all of positive weight
#'
#' Fields with a value for each row, which `subset_rows()` subsets:
#' @param y A numeric vector or matrix: the encoded response, less any offset.
#' @param weights A double vector.
#' @param outcome A list of the `response` and any `weights`, `case_weights`, `offset` and
#'   `strata`.
#' @param inputs A list from `encode_inputs()`: the n x p matrix `values`, the kernel's `variables`,
#'   and the indices of the `rows` in the user's data.
#' @param null_variables A named list: the variables of `null_space`.
#' @param basis A list from `build_null_basis()`: the n x q null-space `basis`, its `transform`
#'   from the null space's columns, and which of those are `aliased`.
#' @param sites An integer vector from `find_sites()`, or `NULL` if all rows are distinct.
#' @param folds An integer vector of fold indices, or `NULL`.
#' @param shuffle A permutation from `compute_row_order()`, or `NULL` until it is needed.
#'
#' Fields that describe the model:
#' @param layout A layout; see `new_layout()`.
#' @param loss An `rkhs_loss`, or `NULL`.
#' @param responses A character vector naming the responses that have separate lambdas, or `NULL`.
#' @param centers Landmarks in the form of `inputs`, or `NULL`.
#'
#' Fields that describe the user's data. They are never subset, and are `NULL` in a design that is
#' rebuilt from a fit:
#' @param reader A reader; see R/design-reader.R.
#' @param frame The frame after `subset` and `na.action`, with its rows of weight zero.
#' @param active An integer vector: the frame's rows of positive weight, or `NULL` for all.
#' @param sources A named list: the variables that new data must have, at all the user's rows.
#' @param given_rows The row count before `subset` and `na.action`.
#' @param given_folds The value of the `folds` argument: a count, a vector of ids or `NULL`.
#' @param geographic_kernel `NULL`, or the result of `build_geographic_kernel()`, which replaces
#'   the user's kernel.
#'
#' @param ... The named fields of a subclass.
#' @param class A character vector: the subclass, or `NULL`.
#' @noRd
new_rkhs_design <- function(y, weights, outcome, inputs, null_variables, basis, layout, null, bound,
                            ..., sites = NULL, folds = NULL, shuffle = NULL, loss = NULL,
                            responses = NULL, centers = NULL, reader = NULL, frame = NULL,
                            active = NULL, sources = NULL, given_rows = NULL, given_folds = NULL,
                            geographic_kernel = NULL, class = NULL) {
  row_count <- length(weights)
  auxiliary_lengths <- c(length(sites), length(folds), length(shuffle))
  is_valid <- is.double(weights) && is.atomic(y) && NROW(y) == row_count &&
    identical(dim(inputs$values), c(row_count, length(layout$variable))) &&
    identical(dim(basis$basis)[1], row_count) &&
    all(auxiliary_lengths == 0 | auxiliary_lengths == row_count)
  if (!is_valid) abort_invalid_object("design, whose fields differ in their row counts")
  design <- list(
    y = y, weights = weights, outcome = outcome, inputs = inputs, null_variables = null_variables,
    basis = basis, sites = sites, folds = folds, shuffle = shuffle, layout = layout, null = null,
    bound = bound, loss = loss, responses = responses, centers = centers, reader = reader,
    frame = frame, active = active, sources = sources, given_rows = given_rows,
    given_folds = given_folds, geographic_kernel = geographic_kernel, ...
  )
  class(design) <- c(class, "rkhs_design")
  design
}

#' The number of rows of positive weight
#' @noRd
count_rows <- function(design) {
  UseMethod("count_rows")
}

#' @export
count_rows.rkhs_design <- function(design) {
  length(design$weights)
}

#' The design of some rows, in the order given, which becomes its row order. Sites are renumbered,
#' fold indices are kept, and the null-space basis is conditioned again.
#' @param rows An integer vector of row indices.
#' @param ... Passed to the method.
#' @noRd
subset_rows <- function(design, rows, ...) {
  UseMethod("subset_rows")
}

#' @param weights A double vector: the weights of the selected rows.
#' @noRd
#' @export
subset_rows.rkhs_design <- function(design, rows, weights = design$weights[rows], ...) {
  subset <- list(
    y = take_rows(design$y, rows), weights = weights,
    outcome = lapply(design$outcome, take_rows, rows), inputs = take_inputs(design, rows),
    null_variables = lapply(design$null_variables, take_rows, rows),
    basis = orthogonalize_basis(design$basis$basis[rows, , drop = FALSE], weights),
    sites = subset_sites(design$sites, rows), folds = design$folds[rows], shuffle = seq_along(rows)
  )
  design[names(subset)] <- subset
  design
}

#' Map a function over a design's chunks and merge the results. A design in memory is one chunk.
#' @param map A function of an in-memory `rkhs_design` and `...`.
#' @param merge An associative function of two results of `map`.
#' @param ... Passed to `map`.
#' @noRd
reduce_chunks <- function(design, map, merge, ...) {
  UseMethod("reduce_chunks")
}

#' @export
reduce_chunks.rkhs_design <- function(design, map, merge, ...) {
  map(design, ...)
}

#' An in-memory design that has a design's layout, null space, levels and column extremes
#' @noRd
get_sample_design <- function(design) {
  .subset2(design, "sample_design") %||% design
}
