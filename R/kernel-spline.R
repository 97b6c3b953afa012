#' Smoothing-spline and thin-plate kernels
#'
#' With these kernels the penalty \eqn{\|g\|^2}{|g|^2} is the integral of the squared derivatives
#' of order \eqn{m}, in the columns' own units. In \eqn{d} dimensions the kernel is a multiple of
#' \eqn{r^{2m - d}} for odd \eqn{d}, and of \eqn{r^{2m - d} \log r} for even \eqn{d}. The cubic
#' spline has \eqn{r^3 / 12}, and the thin plate in the plane \eqn{r^2 \log(r) / (8 \pi)}.
#'
#' Second derivatives give no such kernel beyond three dimensions. There, order 2 is Duchon's
#' spline, with the kernel \eqn{r^3 / 12}: its null space stays linear in any dimension.
#'
#' Polynomials of degree below \eqn{m} have no such roughness, so they always join the null space,
#' even under `null_space = ~ 0`. These kernels may be added to others but not multiplied.
#'
#' @section Columns in a fit:
#' Without `columns`, the kernel takes the numeric predictors. Factors, ordered factors, text and
#' logical values join the null space, coded as in [lm()]; numbers that are all 0 or 1 stay numbers.
#' If `columns` names a factor, or no predictor is numeric, a factor counts as one dimension fewer
#' than its levels, and an ordered factor as its rank. A constant column is no dimension.
#'
#' If one column's standard deviation is over twice another's, a fit compares the thin plate in the
#' columns' own units with that on standardised columns, by its criterion on at most 1,500 rows.
#' `print()` says if it standardised them, and the fit's `kernel` keeps the choice. There is no
#' comparison if you give `scale`, or anything that depends on the units: `lambda`, a penalty's
#' radius or a kernel's weight.
#'
#' @param order A positive whole number, \eqn{m}, which must be 2 or exceed \eqn{d / 2}. `NULL`
#'   means 2.
#' @inheritParams kernel_gaussian
#' @return A kernel; see [kernels].
#' @examples
#' kernel_matrix(kernel_spline(), c(0, 1, 2))
#' kernel_matrix(kernel_thin_plate(), cbind(c(0, 1, 2), c(0, 0, 1)))
#' # An additive model with a cubic spline in each predictor
#' fit_ridge(mpg ~ wt + hp, mtcars,
#'   kernel = kernel_spline(columns = "wt") + kernel_spline(columns = "hp")
#' )
#' @export
kernel_spline <- function(order = 2, columns = NULL) {
  new_kernel("kernel_spline", columns, order = check_number(order, "order", 1, whole = TRUE))
}

#' @rdname kernel_spline
#' @export
kernel_thin_plate <- function(order = NULL, columns = NULL) {
  if (!is.null(order)) order <- check_number(order, "order", 1, whole = TRUE)
  new_kernel("kernel_thin_plate", columns, order = order)
}

is_spline_kernel <- function(kernel) {
  inherits(kernel, c("kernel_spline", "kernel_thin_plate"))
}

has_spline_kernel <- function(kernel) {
  any(vapply(list_kernel_leaves(kernel), is_spline_kernel, NA))
}

#' The dimensions that each of a leaf's columns spans; 0 if it is constant
#' @noRd
count_column_dimensions <- function(columns) {
  (!columns$constant) * count_level_dimensions(columns$levels)
}

#' A thin-plate leaf with its `order` set, and of class `kernel_spline` if it has one dimension
#' @noRd
resolve_spline_order <- function(kernel, base_kernel) {
  kernel$order <- base_kernel$null_order
  if (sum(count_column_dimensions(base_kernel$columns)) == 1) class(kernel)[1] <- "kernel_spline"
  kernel
}

#' @export
build_base_kernel.kernel_spline <- function(kernel, columns) { # nolint: object_name_linter.
  if (sum(count_column_dimensions(columns)) > 1) {
    abort(
      "kernel", "`kernel_spline()` takes one numeric column, but it was given ",
      format_list(columns$names, "`"), ". Choose one with `columns`, or use `kernel_thin_plate()`."
    )
  }
  build_base_kernel.kernel_thin_plate(kernel, columns)
}

#' @export
build_base_kernel.kernel_thin_plate <- function(kernel, columns) { # nolint: object_name_linter.
  d <- sum(count_column_dimensions(columns))
  if (d == 0) {
    abort(
      "too_few_values", "A spline needs at least 2 distinct values of ",
      format_list(columns$names, "`"), ", but there is 1."
    )
  }
  m <- kernel$order %||% 2
  scale <- columns$multiplier * !columns$constant
  if (m == 2 && d > 3) {
    # Duchon's spline: r^3 is conditionally positive definite of order 2 in every dimension.
    return(new_distance_base_kernel(
      "odd_power", columns, scale, degree = 1, constant = 1 / 12, null_order = 2
    ))
  }
  if (2 * m <= d) {
    abort(
      "kernel", "In ", d, " dimensions a thin-plate spline needs `order` above ", d / 2,
      ", or `order = 2`."
    )
  }
  # The fundamental solution of the m-th power of the Laplacian. The engine's log is of r^2.
  size <- exp(-m * log(4) - d / 2 * log(pi) - lgamma(m))
  even <- d %% 2 == 0
  constant <- if (even) (-1)^(d / 2 + 1 + m) / gamma(m - d / 2 + 1) else gamma(d / 2 - m)
  new_distance_base_kernel(
    if (even) "log_power" else "odd_power", columns, scale,
    degree = (2 * m - d) %/% 2, constant = size * constant, null_order = m,
    nondifferentiable = 2 * m - d <= 2
  )
}

#' A power of the distance, as a factor for `new_derivative_term()`
#' @param power An odd number, at least -1.
#' @noRd
new_distance_power <- function(power) {
  if (power < 0) list(profile = "reciprocal") else list(profile = "odd_power", degree = power %/% 2)
}

#' @export
differentiate_profile.reciprocal <- function(base_kernel) { # nolint: object_name_linter.
  reciprocal <- new_distance_power(-1)
  list(new_derivative_term(-1, reciprocal, reciprocal, reciprocal))
}

#' @export
differentiate_profile.odd_power <- function(base_kernel) { # nolint: object_name_linter.
  power <- 2 * base_kernel$degree + 1
  list(new_derivative_term(power, new_distance_power(power - 2)))
}

#' @export
differentiate_profile.log_power <- function(base_kernel) { # nolint: object_name_linter.
  degree <- base_kernel$degree
  if (degree == 0) {
    return(list(new_derivative_term(2, new_distance_power(-1), new_distance_power(-1))))
  }
  list(
    new_derivative_term(2 * degree, list(degree = degree - 1)),
    if (degree > 1) {
      new_derivative_term(2, new_distance_power(2 * degree - 3), new_distance_power(1))
    } else {
      new_derivative_term(2)
    }
  )
}
