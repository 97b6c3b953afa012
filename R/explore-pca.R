#' Kernel principal components
#'
#' The principal components of the inputs once the kernel has mapped them into its space. A score is
#' the coordinate of a centred input along a direction of norm 1. Under the linear kernel the scores
#' are those of [prcomp()], up to sign.
#'
#' Components whose variance is below about \eqn{10^{-13}} of the kernel's size cannot be told from
#' rounding error. They are left out, so there may be fewer than
#' `rank`. Each is signed so that its largest score is positive. Nothing is random.
#'
#' @section The median distance:
#' A lengthscale of `NULL` becomes the median distance between the rows; if that is zero, the median
#' among the pairs that differ. `"per_column"` takes each column's own median, times one factor that
#' makes the median of the scaled distances 1. Beyond 1,000 rows, or with unequal weights, the
#' medians are those of 1,000 rows spread through the sorted data in proportion to the weights.
#'
#' @inheritSection mercer_expansion Size
#' @inheritParams mercer_expansion
#' @param x A vector, matrix, data frame or, for a custom kernel, list, with an input in each row or
#'   element and no missing values. For the methods, the result.
#' @param kernel A kernel; see [kernels].
#' @param rank A count: the most components to find. `NULL` takes all.
#' @param scale A flag: whether to standardise numeric columns first, as those in different units
#'   usually need.
#' @param object The result of `kernel_pca()`.
#' @param components Two numbers: the components to plot.
#' @return A list of class `rkhs_pca`:
#' \describe{
#'   \item{`scores`}{A matrix with a row for each input and a column for each component.}
#'   \item{`values`}{The mean square of each column of scores: the eigenvalues of the centred kernel
#'     matrix over \eqn{n}.}
#'   \item{`total`}{The sum of the values of all components, found or not.}
#'   \item{`kernel`, `scaling`}{The kernel with its lengthscales filled in, and the `center` and
#'     `scale` of the standardised columns, or `NULL`.}
#'   \item{`converged`}{`FALSE` only after a warning.}
#' }
#' `predict()` returns the scores of new inputs, with `NA` where one has a missing value.
#' @examples
#' pca <- kernel_pca(iris[1:4], rank = 3)
#' pca
#' plot(pca, col = iris$Species)
#' predict(pca, iris[c(1, 51), ])
#' @export
kernel_pca <- function(x, kernel = kernel_gaussian(), rank = 10, scale = FALSE,
                       control = rkhs_control()) {
  sample <- check_rows(read_sample(x, kernel), 2, "x")
  check_no_spline_kernel(kernel, "principal components")
  sample <- prepare_sample(sample, scale, control, centred = TRUE)
  n <- count_variable_rows(sample$points)
  spectrum <- compute_operator_spectrum(sample, rep(1 / n, n), rank, centred = TRUE)
  labels <- list(get_row_labels(x, n), sprintf("PC%d", seq_along(spectrum$values)))
  lengths <- rep(sqrt(spectrum$values), each = n)
  uncentred <- spectrum$functions * lengths
  means <- colMeans(uncentred)
  coefficients <- `colnames<-`(spectrum$coefficients * lengths, labels[[2]])
  model <- list(layout = sample$space$layout, bound = sample$bound)
  structure(class = "rkhs_pca", list(
    scores = `dimnames<-`(uncentred - rep(means, each = n), labels), values = spectrum$values,
    total = spectrum$total, kernel = sample$space$kernel,
    scaling = if (scale) get_public_scaling(model), converged = spectrum$converged, means = means,
    expansion = new_kernel_expansion(sample, coefficients)
  ))
}

#' @rdname kernel_pca
#' @export
predict.rkhs_pca <- function(object, newdata = NULL, ...) {
  check_no_dots(...)
  if (is.null(newdata)) {
    return(object$scores)
  }
  values <- evaluate_expansion(object$expansion, newdata)
  values - rep(object$means, each = nrow(values))
}

#' @rdname kernel_pca
#' @export
plot.rkhs_pca <- function(x, components = 1:2, ...) {
  count <- length(x$values)
  if (length(components) != 2 || !is.numeric(components) || !all(components %in% seq_len(count))) {
    abort(
      "plot", "`components` must be two numbers, out of ", format_count(count, "component"), "."
    )
  }
  labels <- sprintf("PC%d (%.0f%%)", components, 100 * x$values[components] / x$total)
  options <- list(...)
  if (length(options[["col"]]) == 1) options$col <- rep(options$col, nrow(x$scores))
  draw_points(
    x$scores[, components[1]], x$scores[, components[2]], list(xlab = labels[1], ylab = labels[2]),
    options
  )
  invisible(x)
}

#' @export
print.rkhs_pca <- function(x, digits = 4, ...) {
  print_spectrum(x, format_count(length(x$values), "kernel principal component"), digits)
}
