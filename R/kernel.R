#' Kernels
#'
#' A kernel is plain data: it can be printed, saved and combined. With \eqn{r} the distance
#' between two rows, and lengthscale \eqn{l}:
#'
#' | Kernel | Formula | Sees, by default |
#' |---|---|---|
#' | [kernel_gaussian()] | \eqn{\exp(-r^2 / (2 l^2))} | standardised columns |
#' | [kernel_laplace()] | \eqn{\exp(-r / l)} | standardised columns |
#' | [kernel_matern()] | Between those two in smoothness | standardised columns |
#' | [kernel_sphere()] | One of those three on the Earth | longitude and latitude |
#' | [kernel_linear()] | \eqn{x'z} | standardised columns |
#' | [kernel_polynomial()] | \eqn{(x'z + c)^d} | standardised columns |
#' | [kernel_periodic()] | Repeats with a given period | original units |
#' | [kernel_spline()], [kernel_thin_plate()] | Penalise a derivative | original units, or tuned |
#' | [kernel_custom()], [kernel_precomputed()] | Your function or matrix | original units |
#'
#' Any two levels of an unordered factor are 1 apart. An ordered factor counts as its rank, except
#' under the linear and polynomial kernels, which treat it as unordered. Logical values, dates and
#' times count as numbers. [Spline kernels][kernel_spline] leave factors and logical values to the
#' null space.
#'
#' @section Sums and products:
#' `k1 + k2`, `k1 * k2` and `2 * k` are kernels. In a fit, each term of a sum gets a tuned weight
#' unless one is written, so `1 * k1 + 1 * k2` is the plain sum. When no weight is written the first
#' is 1, since `lambda` sets the overall size. [kernel_matrix()] takes an unwritten weight as 1.
#'
#' @section Learned transformations:
#' A kernel from `kernel = "auto"` in [fit_rkhs()] may have a `transform`, which maps each
#' standardised numeric column \eqn{z} to coordinates \eqn{a f((z - c) / w)} before distances are
#' taken. It prints as `asinh()` for \eqn{f(t) = asinh(t)}, as `sigmoid()` for
#' \eqn{f(t) = t / \sqrt{1 + t^2}}, and as `steps()` for several sigmoids of one column. Its fields
#' `column`, `shape`, `center`, `width` and `amplitude` have a value for each coordinate. Such a
#' kernel serves any data with the same columns.
#'
#' @param e1,e2 Kernels, or for `*` a kernel and a positive number.
#' @return A kernel: a list of class `rkhs_kernel`.
#' @examples
#' trend <- kernel_gaussian(columns = "year")
#' season <- kernel_periodic(period = 1, columns = "year")
#' trend + 0.5 * trend * season
#' @name kernels
NULL

#' A leaf of a kernel's expression tree
#' @param class A character vector: the leaf's own classes.
#' @param columns `NULL`, or a vector of column names or indices.
#' @param ... The leaf's named parameters.
#' @noRd
new_kernel <- function(class, columns, ...) {
  positions <- is.numeric(columns) && all(is.finite(columns) & columns == pmax(round(columns), 1))
  valid <- (positions || is.character(columns)) && length(columns) > 0 && !anyNA(columns)
  if (!is.null(columns) && (!valid || anyDuplicated(columns))) {
    abort("argument", "`columns` must be distinct column names or positions.")
  }
  kernel <- list(..., columns = columns)
  class(kernel) <- c(class, "rkhs_kernel")
  kernel
}

#' @param keywords A character vector: the strings that ask for tuning.
#' @noRd
check_lengthscale <- function(lengthscale, keywords = "per_column") {
  if (is.null(lengthscale) || any(vapply(keywords, identical, NA, lengthscale))) {
    return(lengthscale)
  }
  if (!is.numeric(lengthscale) || length(lengthscale) == 0 || !isTRUE(all(lengthscale > 0))) {
    abort(
      "argument", "`lengthscale` must be positive numbers, NULL or ",
      paste0("\"", keywords, "\"", collapse = " or "), "."
    )
  }
  c(lengthscale + 0)
}

#' A lengthscale for each of a leaf's columns; 1 if it is still to be tuned
#' @noRd
get_column_lengthscales <- function(kernel, columns) {
  lengthscale <- .subset2(kernel, "lengthscale")
  if (!is.numeric(lengthscale)) lengthscale <- 1
  count <- length(columns$names)
  if (length(lengthscale) == 1) {
    return(rep_len(lengthscale, count))
  }
  if (length(lengthscale) != count) {
    abort(
      "kernel", "`lengthscale` has ", length(lengthscale), " values, but the kernel sees ",
      format_count(count, "column"), ": ", format_list(columns$names, "`"), "."
    )
  }
  if (is.null(names(lengthscale)) || !columns$named) {
    return(unname(lengthscale))
  }
  if (!setequal(names(lengthscale), columns$names)) {
    abort("kernel", "The names of `lengthscale` must be ", format_list(columns$names, "`"), ".")
  }
  unname(lengthscale[columns$names])
}

#' Describe a leaf to the engine. Each class of kernel has a method that calls `new_base_kernel()`.
#' @param columns The result of `describe_leaf_columns()`.
#' @noRd
build_base_kernel <- function(kernel, columns) {
  UseMethod("build_base_kernel")
}

#' A base kernel: a scalar profile of the distance or inner product between coordinates
#' @param profile A string: a name in src/simd/profile_body.h.
#' @param features A function from the encoded columns to the coordinates. A coordinate is `NA`
#'   where a column that it depends on is.
#' @param scale A numeric vector: the multiplier of each coordinate's difference.
#' @param codes A count: how many of the last coordinates are factor codes.
#' @param degree,offset A count and a number: parameters of the profile.
#' @param table For the profile `"matern"`, a numeric vector from `build_matern_table()`.
#' @param inner_product A flag: whether the metric is the inner product, not the distance.
#' @param constant A number that multiplies the profile.
#' @param spread A numeric vector: each column's typical difference, if there is a lengthscale.
#' @param null_order A count: polynomials of a lower degree are unpenalised.
#' @param nondifferentiable A flag: whether derivatives have infinite variance under the prior.
#' @param row_keys If the kernel is strictly positive definite, a function from the coordinates to a
#'   matrix whose rows are equal only for inputs that the kernel treats as equal.
#' @param tangents A function from the encoded columns and their derivatives to the coordinates'
#'   derivatives; `NULL` for an external kernel.
#' @param source For an external kernel, which R evaluates: a function of two sets of inputs that
#'   returns a function of row and column indices.
#' @noRd
new_base_kernel <- function(profile, features, scale = numeric(), codes = 0, degree = 0, offset = 0,
                            inner_product = FALSE, constant = 1, spread = NULL, null_order = 0,
                            nondifferentiable = FALSE, row_keys = NULL, tangents = NULL,
                            source = NULL, table = NULL) {
  list(
    profile = profile, features = features, scale = scale, codes = codes, degree = degree,
    offset = offset, inner_product = inner_product, constant = constant, spread = spread,
    null_order = null_order, nondifferentiable = nondifferentiable, row_keys = row_keys,
    tangents = tangents, source = source, table = table
  )
}

#' A base kernel of the distance between rows, whose coordinates are its `source_columns`
#' @param scale A numeric vector: the multiplier of each column's difference.
#' @param profile,... Passed to `new_base_kernel()`.
#' @noRd
new_distance_base_kernel <- function(profile, columns, scale, ...) {
  is_factor <- columns$levels > 0
  order <- if (any(is_factor)) c(which(!is_factor), which(is_factor)) else seq_along(is_factor)
  features <- function(values) take_columns(values, columns$index[order])
  base_kernel <- new_base_kernel(
    profile, features, scale[order], sum(is_factor),
    row_keys = identity, tangents = function(values, rates) features(rates), ...
  )
  c(base_kernel, list(source_columns = columns$index[order]))
}

#' The derivative of a profile in the inner product, or in half the squared distance, as a list of
#' terms from `new_derivative_term()`. Each profile has a method.
#' @noRd
differentiate_profile <- function(base_kernel) {
  UseMethod("differentiate_profile", structure(list(), class = base_kernel$profile))
}

#' `weight` times a product of profiles of the same metric
#' @param ... For each factor, a list of the fields that differ from the differentiated base
#'   kernel's: `profile`, `degree`, `offset` or `table`.
#' @noRd
new_derivative_term <- function(weight, ...) {
  list(weight = weight, base_kernels = list(...))
}

#' Whether a derivative functional has infinite variance under the kernel
#' @noRd
is_nondifferentiable_along <- function(bound, functional) {
  any(vapply(bound$base_kernels, function(base_kernel) {
    base_kernel$nondifferentiable && any(functional$tangent_columns %in% base_kernel$columns$index)
  }, NA))
}

has_free_lengthscale <- function(leaf) {
  "lengthscale" %in% names(leaf) && !is.numeric(leaf$lengthscale)
}

has_free_smoothness <- function(leaf) {
  inherits(leaf, "kernel_matern") && is.null(.subset2(leaf, "nu"))
}

has_free_leaf_parameters <- function(leaf) {
  has_free_lengthscale(leaf) || has_free_smoothness(leaf)
}

#' Abort if a kernel has a free parameter that only a likelihood can determine
#' @noRd
check_fixed_shape <- function(kernel) {
  for (leaf in list_kernel_leaves(kernel)) {
    free <- c(
      if (has_free_smoothness(leaf)) "`nu = NULL`",
      if (has_free_anisotropy(leaf)) "`lengthscale = \"anisotropic\"`"
    )
    if (length(free) > 0) {
      abort("kernel", "Only a fit tunes ", free[1], ". Give a number, or use a fit's `kernel`.")
    }
  }
}

#' @param caller A string: the name of the function that needs numeric lengthscales.
#' @noRd
check_fixed_lengthscales <- function(kernel, caller) {
  if (any(vapply(list_kernel_leaves(kernel), has_free_lengthscale, NA))) {
    abort("kernel", "`", caller, "()` needs a number for `lengthscale`; only a fit tunes it.")
  }
  check_fixed_shape(kernel)
}
