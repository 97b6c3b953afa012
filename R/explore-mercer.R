#' Mercer's expansion of a kernel under a measure
#'
#' Writes \eqn{k(x, z) = \sum_j \mu_j \phi_j(x) \phi_j(z)}{k(x, z) = sum_j mu_j phi_j(x) phi_j(z)},
#' where the \eqn{\phi_j} are orthonormal under a reference measure and
#' \eqn{\sum_i w_i k(x, x_i) \phi_j(x_i) = \mu_j \phi_j(x)}{sum_i w_i k(x, x_i) phi_j(x_i) = mu_j
#' phi_j(x)}. The measure puts the weight \eqn{w_i} on each input \eqn{x_i}: a sample stands for its
#' distribution, and a quadrature rule for a density. The expansion is exact for that measure.
#'
#' Eigenvalues that cannot be told from rounding error are left out, so there may be fewer than
#' `rank`. Each eigenfunction is signed so that its largest value, times the root of the weight, is
#' positive.
#'
#' @section Size:
#' A few eigenvalues take about ten passes over the kernel matrix, which is not stored if it is
#' large: \eqn{n^2} time, and about 200 bytes for each row and eigenvalue. More than an eighth of
#' them take \eqn{n^3} time and at least \eqn{16 n^2} bytes. A matrix whose rank to rounding error
#' is low, as the Gaussian's is in one dimension, takes linear time.
#' Past `max_memory` the call is refused.
#' A custom or precomputed kernel is checked for symmetry and negative eigenvalues on 500 of the
#' rows.
#'
#' @param kernel A kernel (see [kernels]), which sees the inputs in their own units. A lengthscale
#'   that is left open becomes the [median distance][kernel_pca].
#' @param x A vector, matrix, data frame or, for a custom kernel, list, with an input in each row or
#'   element and no missing values. For the methods, the expansion.
#' @param weights A numeric vector, which need not sum to 1, or `NULL` for \eqn{1 / n} each.
#' @param rank A count: the most eigenvalues to find. `NULL` takes all.
#' @param control A list from [rkhs_control()], for its `max_iterations`, `max_memory` and
#'   `threads`.
#' @param object An expansion.
#' @param newdata Inputs in the form of `x`, or `NULL` for those.
#' @param ... For `plot()`, graphical parameters. Otherwise it must be empty.
#' @return A list of class `rkhs_mercer` with the eigenvalues, `values`, largest first; the `total`
#'   of all, found or not; the `kernel`; and `converged`, which is `FALSE` only after a warning.
#'
#'   `predict()` returns a column for each eigenfunction, and [as_rkhs_function()] the functions
#'   themselves. `plot()` shows the eigenvalues.
#' @seealso [kernel_pca()]; `vignette("kernels", "representer")`.
#' @examples
#' # Brownian motion on [0, 1], by the midpoint rule
#' brownian <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin))
#' expansion <- mercer_expansion(brownian, (1:200 - 0.5) / 200, rank = 4)
#' rbind(expansion$values, 1 / ((1:4 - 0.5) * pi)^2)
#' grid <- seq(0, 1, by = 0.01)
#' matplot(grid, predict(expansion, grid), type = "l")
#' @export
mercer_expansion <- function(kernel, x, weights = NULL, rank = NULL, control = rkhs_control()) {
  sample <- check_rows(read_sample(x, if (!missing(kernel)) kernel), 1, "x")
  check_no_spline_kernel(kernel, "Mercer expansion")
  masses <- read_sample_weights(weights, count_variable_rows(sample$points))
  sample <- prepare_sample(sample, FALSE, control, masses = masses)
  spectrum <- compute_operator_spectrum(sample, masses, rank, centred = FALSE)
  labels <- list(get_row_labels(x, length(masses)), sprintf("phi%d", seq_along(spectrum$values)))
  structure(class = "rkhs_mercer", list(
    values = spectrum$values, total = spectrum$total, kernel = sample$space$kernel,
    converged = spectrum$converged, functions = `dimnames<-`(spectrum$functions, labels),
    expansion = new_kernel_expansion(sample, `colnames<-`(spectrum$coefficients, labels[[2]]))
  ))
}

#' @rdname mercer_expansion
#' @export
predict.rkhs_mercer <- function(object, newdata = NULL, ...) {
  check_no_dots(...)
  if (is.null(newdata)) object$functions else evaluate_expansion(object$expansion, newdata)
}

#' @rdname mercer_expansion
#' @export
plot.rkhs_mercer <- function(x, ...) {
  if (length(x$values) == 0) abort("plot", "There are no eigenvalues to plot.")
  defaults <- list(
    xlab = "Index", ylab = "Eigenvalue", log = "y", type = "o", pch = 16,
    col = plot_colours[["curve"]], bty = "l"
  )
  call_graphics(graphics::plot, list(x = seq_along(x$values), y = x$values), defaults, list(...))
  invisible(x)
}

#' @export
print.rkhs_mercer <- function(x, digits = 4, ...) {
  print_spectrum(x, paste("Mercer expansion with", format_count(length(x$values), "term")), digits)
}
