# Geometric anisotropy. A radial leaf's `anisotropy` is a symmetric positive definite matrix S with
# determinant 1. Its numeric inputs z and w are then |S^-1 (z - w)| / lengthscale apart, so the
# eigenvectors of S are the principal axes, and its eigenvalues their relative lengthscales.

has_free_anisotropy <- function(leaf) {
  identical(.subset2(leaf, "lengthscale"), "anisotropic")
}

#' The `anisotropy` whose logarithm has some coordinates in an orthogonal basis of the symmetric
#' matrices with trace 0. Their norm does not change when the inputs are rotated.
#' @param coordinates A numeric vector of length p (p + 1) / 2 - 1.
#' @param names A character vector: the names of the p columns.
#' @noRd
new_anisotropy <- function(coordinates, names) {
  count <- length(names)
  contrasts <- stats::contr.helmert(count)
  diagonal <- seq_len(count - 1)
  logarithm <- matrix(0, count, count)
  logarithm[lower.tri(logarithm)] <- coordinates[-diagonal]
  logarithm <- logarithm + t(logarithm)
  diag(logarithm) <- contrasts %*% (coordinates[diagonal] * sqrt(2 / colSums(contrasts^2)))
  axes <- eigen(logarithm, symmetric = TRUE)
  anisotropy <- tcrossprod(axes$vectors * rep(exp(axes$values / 2), each = count))
  `dimnames<-`(anisotropy, list(names, names))
}

#' A leaf's `anisotropy`, or `NULL`. No constructor validates it, and users can edit a fit's kernel.
#' @noRd
get_anisotropy <- function(leaf) {
  anisotropy <- .subset2(leaf, "anisotropy")
  if (!is.null(anisotropy) && !is_valid_anisotropy(anisotropy)) {
    abort(
      "kernel", "The kernel's `anisotropy` must be a symmetric positive definite matrix.\nUse ",
      "`lengthscale = \"anisotropic\"` to tune it again."
    )
  }
  anisotropy
}

is_valid_anisotropy <- function(x) {
  if (!is.matrix(x) || !is.numeric(x) || nrow(x) != ncol(x) || nrow(x) < 2) {
    return(FALSE)
  }
  all(is.finite(x)) && max(abs(x - t(x))) <= 1e-12 * max(abs(x)) &&
    min(eigen(x, symmetric = TRUE, only.values = TRUE)$values) > 1e-12 * max(abs(x))
}

#' A leaf's `anisotropy` in the order of its numeric `columns`, by name if both have names
#' @noRd
match_anisotropy <- function(leaf, columns) {
  anisotropy <- get_anisotropy(leaf)
  if (is.null(anisotropy)) {
    return(NULL)
  }
  names <- columns$names[columns$levels == 0]
  tuned_names <- colnames(anisotropy)
  is_renamed <- columns$named && !is.null(tuned_names) && !identical(names, tuned_names)
  index <- if (is_renamed) match(names, tuned_names) else seq_along(names)
  if (length(index) != ncol(anisotropy) || anyNA(index)) {
    abort(
      "kernel", "The kernel's `anisotropy` is for the numeric columns ",
      format_list(tuned_names %||% seq_len(ncol(anisotropy)), "`"), ", but it sees ",
      format_list(names, "`"), ".\nUse `lengthscale = \"anisotropic\"` to tune it again."
    )
  }
  unname(anisotropy[index, index])
}

#' As `new_distance_base_kernel()`, with the numeric inputs multiplied by the inverse `anisotropy`
#' @param scale A numeric vector: for each column, the multiplier of its coordinate's differences.
#' @param profile,... Passed to `new_base_kernel()`.
#' @noRd
new_anisotropic_base_kernel <- function(profile, columns, scale, anisotropy, ...) {
  is_factor <- columns$levels > 0
  index <- columns$index[!is_factor]
  map <- columns$multiplier[!is_factor] * solve(anisotropy)
  # BLAS may round equal rows differently, and a rough profile would amplify that distance.
  map_columns <- function(values, center) {
    terms <- lapply(seq_along(index), function(j) outer(values[, index[j]] - center[j], map[j, ]))
    cbind(Reduce(`+`, terms), values[, columns$index[is_factor], drop = FALSE])
  }
  new_base_kernel(
    profile, function(values) map_columns(values, columns$center[!is_factor]),
    c(scale[!is_factor], (scale * columns$multiplier)[is_factor]), sum(is_factor),
    row_keys = identity, tangents = function(values, rates) map_columns(rates, 0 * index), ...
  )
}

#' The principal axes of the ellipsoid `shape` u, for |u| = 1: their decreasing `lengths` and their
#' `directions`. In two dimensions, the `angle` of the longest is in degrees from the first
#' coordinate towards the second.
#' @param shape A square numeric matrix.
#' @noRd
find_principal_axes <- function(shape) {
  axes <- svd(shape, nv = 0)
  angle <- if (nrow(shape) == 2) (atan2(axes$u[2, 1], axes$u[1, 1]) * 180 / pi) %% 180
  list(lengths = axes$d, directions = axes$u, angle = angle)
}

#' An anisotropy as an argument in a printed kernel, such as `axes(ratio = 3, angle = 30)`
#' @noRd
format_anisotropy <- function(anisotropy, digits) {
  axes <- find_principal_axes(anisotropy)
  count <- length(axes$lengths)
  ratios <- vapply(axes$lengths[-count] / axes$lengths[count], format, "", digits = digits)
  if (count > 2) {
    return(paste0("axes(ratio = c(", paste(ratios, collapse = ", "), "))"))
  }
  paste0("axes(ratio = ", ratios, ", angle = ", format(axes$angle, digits = digits), ")")
}
