#' Gaussian, Laplace and Matern kernels
#'
#' Functions of the distance \eqn{r} between two rows, with lengthscale \eqn{l}. The Gaussian
#' kernel, \eqn{\exp(-r^2 / (2 l^2))}, gives infinitely smooth fits. The Laplace kernel,
#' \eqn{\exp(-r / l)}, gives continuous fits with corners. With \eqn{s = \sqrt{2 \nu} r / l}, the
#' Matern kernel is \eqn{2^{1 - \nu} s^\nu K_\nu(s) / \Gamma(\nu)}, for the Bessel function
#' \eqn{K_\nu}. That is \eqn{\exp(-s)} times 1, \eqn{1 + s} or \eqn{1 + s + s^2 / 3} for \eqn{\nu}
#' of 0.5, 1.5 or 2.5, which are the fastest to compute. It tends to the Gaussian kernel as
#' \eqn{\nu} grows.
#'
#' @param lengthscale A positive number, or one for each column (matched by name if it has names).
#'   A fit tunes one shared value for `NULL`, and a value for each column for `"per_column"`. A
#'   prior shrinks those towards a common value, and a long one nearly removes its column. In a
#'   fit a lengthscale is in standard deviations, unless `scale = FALSE`. `"anisotropic"` tunes a
#'   rotation and stretch too; see below.
#' @param nu A positive number, the smoothness; or `NULL` for a fit to tune it between 0.1 and 20.
#'   Derivatives have standard errors if it exceeds 1.
#' @param columns A vector of the names or positions of the predictors that this kernel sees, or
#'   `NULL` for all. A factor is one column.
#' @param ... Must be empty. For other packages' `sigma` or `gamma`, the error gives the conversion.
#' @section Anisotropy:
#' With `lengthscale = "anisotropic"`, a fit tunes a lengthscale \eqn{l} and a symmetric matrix
#' \eqn{S} with determinant 1, and rows are \eqn{|S^{-1} (x - z)| / l} apart. The fit's `kernel`
#' holds \eqn{S} as `anisotropy`, and can be passed to another fit. It prints the `ratio` of each
#' principal axis to the shortest and, for two columns, the `angle` of the longest, in degrees from
#' the first column towards the second. Like \eqn{l}, those refer to standardised columns unless
#' `scale = FALSE`; [summary.rkhs_fit()] gives them in the columns' own units. A prior shrinks
#' \eqn{S} towards the identity. It takes 2 to 10 numeric columns, and leaves factors unrotated.
#' @return A kernel; see [kernels].
#' @examples
#' kernel_matrix(kernel_gaussian(1), c(0, 1, 2))
#' kernel_matrix(kernel_laplace(1), c(0, 1, 2))
#' fit_ridge(dist ~ speed, cars, kernel = kernel_matern(nu = 1.5))
#' @export
kernel_gaussian <- function(lengthscale = NULL, columns = NULL, ...) {
  check_no_dots(...)
  new_radial_kernel("kernel_gaussian", lengthscale, columns)
}

#' @rdname kernel_gaussian
#' @export
kernel_laplace <- function(lengthscale = NULL, columns = NULL) {
  new_radial_kernel("kernel_laplace", lengthscale, columns)
}

#' @rdname kernel_gaussian
#' @export
kernel_matern <- function(lengthscale = NULL, nu = 2.5, columns = NULL) {
  if (!is.null(nu) && !(is_number(nu) && nu > 0 && is.finite(nu))) {
    abort(
      "argument", "`nu` must be a positive, finite number, or NULL to tune it. Its limit at ",
      "infinity is `kernel_gaussian()`."
    )
  }
  new_radial_kernel("kernel_matern", lengthscale, columns, nu = nu)
}

new_radial_kernel <- function(class, lengthscale, columns, ...) {
  lengthscale <- check_lengthscale(lengthscale, c("per_column", "anisotropic"))
  new_kernel(c(class, "kernel_standardised"), columns, lengthscale = lengthscale, ...)
}

is_radial_kernel <- function(leaf) {
  inherits(leaf, c("kernel_gaussian", "kernel_laplace", "kernel_matern"))
}

#' @export
build_base_kernel.kernel_gaussian <- function(kernel, columns) { # nolint: object_name_linter.
  new_radial_base_kernel("gaussian", kernel, columns)
}

#' @export
build_base_kernel.kernel_laplace <- function(kernel, columns) { # nolint: object_name_linter.
  new_radial_base_kernel("laplace", kernel, columns, nondifferentiable = TRUE)
}

#' @export
build_base_kernel.kernel_matern <- function(kernel, columns) { # nolint: object_name_linter.
  nu <- min(kernel$nu %||% smoothness_start, matern_table$max_order)
  if (nu <= 0) abort("kernel", "The kernel's `nu` must be positive, not ", nu, ".")
  profile <- new_matern_profile(nu)
  new_radial_base_kernel(
    profile$profile, kernel, columns, distance_scale = sqrt(2 * nu),
    offset = profile$offset, table = profile$table, nondifferentiable = nu <= 1
  )
}

#' @param distance_scale A number that multiplies the distance.
#' @param profile,... Passed to `new_base_kernel()`.
#' @noRd
new_radial_base_kernel <- function(profile, kernel, columns, distance_scale = 1, ...) {
  scale <- distance_scale / get_column_lengthscales(kernel, columns)
  if (is_sphere_kernel(kernel)) {
    return(new_sphere_base_kernel(profile, columns, scale, ...))
  }
  spread <- sqrt(2) * columns$sd * columns$multiplier
  is_factor <- columns$levels > 0
  spread[is_factor] <- columns$sd[is_factor] > 0
  transform <- get_transform(kernel)
  anisotropy <- match_anisotropy(kernel, columns)
  if (!is.null(anisotropy)) {
    new_anisotropic_base_kernel(profile, columns, scale, anisotropy, spread = spread, ...)
  } else if (is.null(transform)) {
    new_distance_base_kernel(profile, columns, scale * columns$multiplier, spread = spread, ...)
  } else {
    new_transformed_base_kernel(profile, columns, scale, transform, spread = spread, ...)
  }
}

#' @export
differentiate_profile.gaussian <- function(base_kernel) { # nolint: object_name_linter.
  list(new_derivative_term(-1, list(profile = "gaussian")))
}

#' @export
differentiate_profile.laplace <- function(base_kernel) { # nolint: object_name_linter.
  list(new_derivative_term(-1, list(profile = "laplace"), new_distance_power(-1)))
}

#' @export
differentiate_profile.matern_3_2 <- function(base_kernel) { # nolint: object_name_linter.
  list(new_derivative_term(-1, list(profile = "laplace")))
}

#' @export
differentiate_profile.matern_5_2 <- function(base_kernel) { # nolint: object_name_linter.
  list(new_derivative_term(-1 / 3, list(profile = "matern_3_2")))
}
