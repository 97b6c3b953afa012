#' Linear and polynomial kernels
#'
#' The linear kernel is \eqn{x'z}; with it, kernel ridge is ordinary ridge regression. The
#' polynomial kernel is \eqn{(x'z + c)^d} for degree \eqn{d} and offset \eqn{c}. A factor adds 1/2
#' to \eqn{x'z} when two rows share its level, which puts any two levels 1 apart. So does an
#' ordered factor: as in [lm()], each of its levels has its own effect.
#'
#' A fit centres and scales numeric columns first. Set `scale = FALSE` to use them as they are, as a
#' regression through the origin needs.
#'
#' @param degree A positive whole number.
#' @param offset A number, at least 0.
#' @inheritParams kernel_gaussian
#' @return A kernel; see [kernels].
#' @examples
#' kernel_matrix(kernel_polynomial(degree = 2), c(1, 2, 3))
#' fit_ridge(mpg ~ ., mtcars, kernel = kernel_linear())
#' @export
kernel_linear <- function(columns = NULL) {
  new_kernel(c("kernel_linear", "kernel_standardised"), columns)
}

#' @rdname kernel_linear
#' @export
kernel_polynomial <- function(degree = 2, offset = 1, columns = NULL) {
  new_kernel(
    c("kernel_polynomial", "kernel_standardised"), columns,
    degree = check_number(degree, "degree", 1, whole = TRUE),
    offset = check_number(offset, "offset")
  )
}

#' @export
build_base_kernel.kernel_linear <- function(kernel, columns) { # nolint: object_name_linter.
  build_base_kernel(kernel_polynomial(1, 0), columns)
}

#' @export
build_base_kernel.kernel_polynomial <- function(kernel, columns) { # nolint: object_name_linter.
  # A factor with one level is a constant column, which standardising removes.
  levels <- ifelse(columns$multiplier == 0, 0, columns$levels)
  features <- function(values, center = columns$center) {
    x <- standardise_columns(values, replace(columns, "center", list(center)))
    indicators <- lapply(which(levels > 0), function(j) {
      outer(x[, j], seq_len(levels[j]), "==") * sqrt(0.5)
    })
    do.call(cbind, c(list(take_columns(x, which(levels == 0))), indicators))
  }
  new_polynomial_base_kernel(
    sum(pmax(levels, 1)), features, kernel$degree,
    offset = kernel$offset, tangents = function(values, rates) features(rates, 0 * columns$center)
  )
}

#' @param width A count of coordinates.
#' @param features,degree,... Passed to `new_base_kernel()`.
#' @noRd
new_polynomial_base_kernel <- function(width, features = NULL, degree = 1, ...) {
  new_base_kernel("polynomial", features, rep(1, width), degree = degree, inner_product = TRUE, ...)
}

#' @export
differentiate_profile.polynomial <- function(base_kernel) { # nolint: object_name_linter.
  degree <- base_kernel$degree
  if (degree == 1) {
    return(list(new_derivative_term(1)))
  }
  list(new_derivative_term(degree, list(degree = degree - 1)))
}

count_polynomial_features <- function(base_kernel) {
  variable_count <- length(base_kernel$scale) + (base_kernel$offset > 0)
  choose(variable_count + base_kernel$degree - 1, base_kernel$degree)
}

#' The monomials whose inner product is a polynomial kernel, by the multinomial theorem
#' @param x A numeric matrix of coordinates.
#' @noRd
compute_polynomial_features <- function(base_kernel, x) {
  if (base_kernel$offset > 0) x <- cbind(x, rep(sqrt(base_kernel$offset), nrow(x)))
  if (base_kernel$degree == 1) {
    return(x)
  }
  exponents <- list_monomials(ncol(x), base_kernel$degree)
  sizes <- exp((lfactorial(base_kernel$degree) - rowSums(lfactorial(exponents))) / 2)
  features <- matrix(rep(sizes, each = nrow(x)), nrow(x), length(sizes))
  for (j in seq_len(ncol(x))) {
    for (k in which(exponents[, j] > 0)) features[, k] <- features[, k] * x[, j]^exponents[k, j]
  }
  features
}
