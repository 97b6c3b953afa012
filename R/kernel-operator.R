# The kernel matrix of one set of inputs as a linear operator, which is never stored.

#' A kernel operator: its arguments, and `engine`, the kernel, coordinates and thread count for C
#' @noRd
new_kernel_operator <- function(bound, inputs, control) {
  engine <- list(
    kernel = new_kernel_spec(bound, build_kernel_callbacks(bound, inputs, inputs)),
    x = compute_kernel_coordinates(bound, inputs), threads = get_thread_count(control)
  )
  list(bound = bound, inputs = inputs, control = control, engine = engine)
}

compute_kernel_diagonal <- function(operator) {
  engine <- operator$engine
  check_kernel_values(.Call(ffi_compute_kernel_diagonal, engine$kernel, engine$x, engine$x))
}

has_user_kernel <- function(operator) {
  length(operator$engine$kernel$sources) > 0
}

#' K v, for a numeric vector or matrix `v`
#' @noRd
apply_kernel_operator <- function(operator, v) {
  engine <- operator$engine
  .Call(ffi_apply_kernel, engine$kernel, engine$x, engine$x, v, engine$threads)
}

#' The pivoted Cholesky `factor` of K and its `pivots`, or `NULL` if the numerical rank exceeds
#' `rank` or the factor would exceed `max_memory`
#' @noRd
factorize_kernel_operator <- function(operator, rank) {
  max_affordable_rank <- operator$control$max_memory / (24 * nrow(operator$engine$x))
  .Call(ffi_factorize_kernel, operator$engine, min(rank, max_affordable_rank))
}

#' The pivoted Cholesky `factor` and `pivots` of a stored matrix
#' @param gram A positive semidefinite matrix.
#' @param sizes A numeric vector: the magnitude to which each row's rounding error is proportional.
#' @param threads A count.
#' @noRd
compute_pivoted_cholesky <- function(gram, sizes = diag(gram), threads = 1) {
  roots <- sqrt(pmax(sizes, 0) + (sizes <= 0))
  rounding <- (64 + length(sizes)) * .Machine$double.eps
  cholesky <- .Call(ffi_factorize_semidefinite, gram / tcrossprod(roots), rounding, threads)
  list(factor = cholesky$factor * roots, pivots = cholesky$pivots)
}

#' @param values A numeric vector that the kernel gave.
#' @noRd
check_kernel_values <- function(values) {
  if (!all(is.finite(values))) {
    abort("not_finite", "The kernel's values overflow on these data. Rescale them.")
  }
  values
}
