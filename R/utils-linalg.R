# Blocked matrix operations, and triangular factors of precision matrices.

#' The upper triangle of a symmetric `crossprod(x, y)`, in panels that bound the interrupt latency
#' @param x,y Numeric matrices of one shape.
#' @noRd
compute_upper_crossprod <- function(x, y) {
  upper <- matrix(0, ncol(x), ncol(x))
  panels <- split_indices(ncol(x), 256)
  for (a in seq_along(panels)) {
    own <- t(take_columns(x, panels[[a]]))
    for (cols in panels[a:length(panels)]) upper[panels[[a]], cols] <- own %*% take_columns(y, cols)
  }
  upper
}

#' The upper Cholesky factor of a posterior's precision
#' @param precision A numeric matrix, of which the upper triangle is read.
#' @noRd
factorize_precision <- function(precision) {
  if (length(precision) == 0) {
    return(precision)
  }
  tryCatch(chol(precision), error = function(error) abort_singular_posterior())
}

abort_singular_posterior <- function() {
  abort(
    "rounding",
    "The posterior precision matrix is singular to rounding error, so there are no standard ",
    "errors.\nUse a larger `lambda`, or remove collinear terms from `null_space`."
  )
}

#' U^-T x, for an upper triangle that may be empty
#' @param root,x Numeric matrices.
#' @noRd
whiten <- function(root, x) {
  if (length(x) == 0) x else backsolve(root, x, transpose = TRUE)
}

#' Columns of a matrix, without a copy if `index` selects all
#' @param values A matrix.
#' @param index An integer vector.
#' @noRd
take_columns <- function(values, index) {
  if (identical(index, seq_len(dim(values)[2]))) values else values[, index, drop = FALSE]
}

#' Split the indices 1 to `n` into consecutive blocks of at most `size`
#' @noRd
split_indices <- function(n, size) {
  lapply(seq_len(ceiling(n / size)), function(k) ((k - 1) * size + 1):min(k * size, n))
}

#' The elementwise sum of two numeric arrays, or of two nested lists of them
#' @noRd
add_recursively <- function(a, b) {
  if (is.list(a)) Map(add_recursively, a, b) else if (!is.null(a)) a + b
}

#' The product of two double matrices, at the same speed under any BLAS
#' @noRd
multiply_matrices <- function(a, b, threads = 1) {
  .Call(ffi_multiply_matrices, a, b, threads)
}

#' `crossprod(a, b)` for a product that is symmetric, at the same speed under any BLAS
#' @noRd
compute_symmetric_crossprod <- function(a, b, threads = 1) {
  .Call(ffi_compute_symmetric_crossprod, a, b, threads)
}

#' `rbind()` of a list of matrices and `NULL`s, without a copy if only one has rows
#' @noRd
stack_matrices <- function(matrices) {
  nonempty <- matrices[lengths(matrices) > 0]
  if (length(nonempty) == 1) nonempty[[1]] else do.call(rbind, matrices)
}
