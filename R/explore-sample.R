# Scaling and lengthscales for the samples of the exploratory functions; see R/rkhs-sample.R.

#' A bound sample, with its scaling estimated and its lengthscales resolved
#' @param centred A flag: whether the method subtracts the mean embedding.
#' @param masses A numeric vector of row weights, or `NULL` for equal weights.
#' @noRd
prepare_sample <- function(sample, scale, control, centred = FALSE, masses = NULL) {
  check_flag(scale, "scale")
  layout <- sample$space$layout
  fields <- c("scale", "mean", "sd", "constant")
  unlearned <- layout[!names(layout) %in% c(fields, "outliers")]
  learned <- learn_inputs(list(kernel = sample$points), unlearned, scale)$layout
  layout[fields] <- learned[fields]
  layout$outliers <- if (scale) learned$outliers
  if (centred && !scale && is_shift_invariant_when_centred(sample$space$kernel)) {
    layout[c("scale", "sd")] <- list(TRUE, rep(1, length(layout$sd)))
  }
  sample$space$layout <- layout
  bind_sample(resolve_median_lengthscales(sample, masses), check_control(control))
}

#' Whether a kernel has linear terms and its centred matrix is invariant to shifts of the columns.
#' Centring the columns then only reduces rounding error.
#' @noRd
is_shift_invariant_when_centred <- function(kernel) {
  leaves <- list_kernel_leaves(kernel)
  linear <- vapply(leaves, function(k) inherits(k, "kernel_linear") || isTRUE(k$degree == 1), NA)
  radial <- vapply(leaves, function(k) "lengthscale" %in% names(k), NA)
  is_invariant <- vapply(expand_kernel_terms(kernel), function(term) {
    length(term$base_kernels) == 1 || all(radial[term$base_kernels])
  }, NA)
  any(linear) && all(linear | radial) && all(is_invariant)
}

#' Warn that rounding error dominates the variation in kernel values, unless a sample is constant
#' @noRd
warn_rounding_error <- function(samples) {
  varies <- function(sample) max(group_equal_points(sample$points, sample$space$layout)) > 1
  if (all(vapply(samples, varies, NA))) {
    warn(
      "rounding", "The kernel's values differ by little more than rounding error, so the result ",
      "may miss what is in the data.\nUse `scale = TRUE`, or another lengthscale."
    )
  }
}
