# Properties of a kernel matrix that follow from the kernel alone.

#' The value of a name in the enum `rk_kernel_structure`, in src/ridge/ridge.h
#' @noRd
encode_kernel_structure <- function(structure) {
  match(structure, c("inner_product", "definite", "conditional", "unchecked")) - 1L
}

#' A name for `encode_kernel_structure()`
#' @param problem A list with `null_basis` and `max_memory`.
#' @param max_features The largest count of explicit features to use.
#' @noRd
classify_kernel_structure <- function(bound, problem, max_features) {
  profile <- vapply(bound$base_kernels, `[[`, "", "profile")
  is_polynomial <- identical(profile, "polynomial")
  if (is_polynomial && has_few_features(bound$base_kernels[[1]], problem, max_features)) {
    "inner_product"
  } else if ("external" %in% profile) {
    "unchecked"
  } else if (any(vapply(bound$base_kernels, `[[`, 1, "null_order") > 0)) {
    "conditional"
  } else {
    "definite"
  }
}

#' Whether to use a polynomial kernel's explicit features, whose condition number is the square root
#' of the kernel matrix's
#' @noRd
has_few_features <- function(base_kernel, problem, max_features) {
  n <- nrow(problem$null_basis)
  count <- count_polynomial_features(base_kernel)
  is_cheap <- count <= max(n / 3, 200) && 3 * 8 * n * count <= problem$max_memory
  count <= min(n - ncol(problem$null_basis), max_features) && (is_cheap || base_kernel$degree == 1)
}

#' A lower bound on the rank of the kernel matrix: a strictly positive definite term contributes its
#' count of distinct rows
#' @noRd
compute_min_rank <- function(bound, inputs) {
  ranks <- vapply(bound$terms, function(term) {
    base_kernels <- bound$base_kernels[term$base_kernels]
    if (any(vapply(base_kernels, function(base_kernel) is.null(base_kernel$row_keys), NA))) {
      return(0)
    }
    keys <- lapply(base_kernels, function(base_kernel) {
      coordinates <- base_kernel$features(inputs$values)
      base_kernel$row_keys(take_columns(coordinates, which(base_kernel$scale > 0)))
    })
    max(group_equal_rows(Reduce(cbind, keys)))
  }, 1)
  max(ranks)
}

#' The index of the column if the kernel is one univariate cubic spline; otherwise `NULL`
#' @noRd
find_cubic_column <- function(bound) {
  base_kernel <- bound$base_kernels[[1]]
  dimensions <- count_column_dimensions(base_kernel$columns)
  if (length(bound$base_kernels) == 1 && base_kernel$null_order == 2 && sum(dimensions) == 1) {
    base_kernel$columns$index[dimensions == 1]
  }
}

#' A cubic spline kernel, weight * (scale * r)^3, as a multiple of r^3 / 12
#' @noRd
compute_cubic_weight <- function(bound) {
  12 * bound$terms[[1]]$weight * max(bound$base_kernels[[1]]$scale)^3
}
