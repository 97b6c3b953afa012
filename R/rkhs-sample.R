# A sample is a list of a `space` and its `points`; see R/rkhs-space.R.

#' A bound sample: one that also has the fields of `new_kernel_operator()`
#' @noRd
bind_sample <- function(sample, control = rkhs_control()) {
  bound <- bind_kernel(sample$space$kernel, sample$space$layout)
  inputs <- encode_points(sample$points, sample$space$layout)
  c(sample, new_kernel_operator(bound, inputs, control))
}

#' The user's `weights` for `n` rows, validated; `NULL` gives 1 / n each
#' @noRd
read_sample_weights <- function(weights, n) {
  if (is.null(weights)) {
    return(rep(1 / n, n))
  }
  weights <- as_finite_row_values(weights, "weights", n, "`x`")
  check_weights(weights)
  if (max(weights) == 0) abort("no_rows", "All `weights` are zero.")
  weights
}

max_checked_rows <- 500

#' Raise an error if a custom or precomputed kernel is asymmetric or indefinite on a subset of rows
#' @noRd
check_user_kernels <- function(sample) {
  rows <- take_evenly(seq_len(count_variable_rows(sample$points)), max_checked_rows)
  n <- length(rows)
  inputs <- encode_points(sample$points, sample$space$layout, rows)
  for (source in build_kernel_callbacks(sample$bound, inputs)) {
    gram <- matrix(source(c(0, n, 0, n)), n)
    jitter <- user_kernel_tolerance * sqrt(n) * max(abs(gram), 1e-300)
    tryCatch(chol(gram + diag(jitter, n)), error = function(error) abort_indefinite_kernel())
  }
  sample
}

abort_indefinite_kernel <- function() {
  abort(
    "indefinite", "The kernel is not positive semidefinite: its matrix on these data has a ",
    "negative eigenvalue. See `check_kernel()`."
  )
}

#' @param what A string: what a spline kernel lacks.
#' @noRd
check_no_spline_kernel <- function(kernel, what) {
  if (has_spline_kernel(kernel)) {
    abort(
      "kernel", "A spline kernel has no ", what, ", because it is only conditionally positive ",
      "definite. Use `kernel_matern()` there."
    )
  }
}

#' @param what A string: the purpose of the kernel.
#' @noRd
check_no_precomputed_kernel <- function(kernel, what = "a function") {
  if (any(vapply(list_kernel_leaves(kernel), inherits, NA, "kernel_precomputed"))) {
    abort(
      "kernel", "A precomputed kernel cannot serve for ", what, ". Use row numbers as the inputs, ",
      "with `kernel_custom(function(x, z) gram[x, z])`."
    )
  }
  kernel
}

check_rows <- function(sample, min_rows, argument) {
  n <- count_variable_rows(sample$points)
  if (n < min_rows) {
    abort(
      "no_rows", "`", argument, "` has ", format_count(n, "row"),
      ", but it needs at least ", min_rows, "."
    )
  }
  sample
}
