# A kernel is an expression tree. A sum or product holds `parts`, and any node may hold an explicit
# `weight`. Every prediction traverses it, so `.subset2()` avoids the S3 dispatch of `$`.

#' @rdname kernels
#' @export
Ops.rkhs_kernel <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter.
  if (!missing(e2) && operator %in% c("+", "*")) {
    if (is_kernel(e1) && is_kernel(e2)) {
      return(combine_kernels(if (operator == "+") "kernel_sum" else "kernel_product", e1, e2))
    }
    factor <- if (is_kernel(e1)) e2 else e1
    if (operator == "*" && is_number(factor) && factor > 0) {
      kernel <- if (is_kernel(e1)) e1 else e2
      kernel$weight <- as.double(factor) * (kernel$weight %||% 1)
      return(kernel)
    }
  }
  abort("kernel", "Kernels combine only as `k1 + k2`, `k1 * k2`, or a positive number times `k`.")
}

is_kernel <- function(x) {
  inherits(x, "rkhs_kernel") && length(class(x)) > 1
}

#' @param class A string: `"kernel_sum"` or `"kernel_product"`.
#' @noRd
combine_kernels <- function(class, first, second) {
  weight <- NULL
  if (class == "kernel_product") {
    if (has_spline_kernel(first) || has_spline_kernel(second)) {
      abort(
        "kernel", "A spline kernel cannot be a factor of a product, because it is only ",
        "conditionally positive definite. Use `kernel_matern()` there."
      )
    }
    # `2 * k1 * k2` sets the weight of the whole product.
    weight <- c(first$weight, second$weight)
    first$weight <- second$weight <- NULL
  }
  list_operands <- function(k) if (inherits(k, class) && is.null(k$weight)) k$parts else list(k)
  kernel <- list(parts = c(list_operands(first), list_operands(second)))
  if (!is.null(weight)) kernel$weight <- prod(weight)
  class(kernel) <- c(class, "rkhs_kernel")
  kernel
}

#' The leaves of a kernel, from left to right
#' @noRd
list_kernel_leaves <- function(kernel) {
  parts <- .subset2(kernel, "parts")
  if (is.null(parts)) list(kernel) else do.call(c, lapply(parts, list_kernel_leaves))
}

#' Replace every leaf of a kernel by `change(leaf)`
#' @noRd
map_leaves <- function(kernel, change) {
  if (is.null(.subset2(kernel, "parts"))) {
    return(change(kernel))
  }
  kernel$parts <- lapply(kernel$parts, map_leaves, change)
  kernel
}

#' Expand a kernel into a sum of terms, each a `weight` and the indices of its `base_kernels`
#' @param leaf_offset A count of the leaves to its left.
#' @noRd
expand_kernel_terms <- function(kernel, leaf_offset = 0L) {
  node <- unclass(kernel)
  terms <- if (is.null(node$parts)) list(list(weight = 1, base_kernels = leaf_offset + 1L))
  for (part in node$parts) {
    part_terms <- expand_kernel_terms(part, leaf_offset)
    leaf_offset <- leaf_offset + length(list_kernel_leaves(part))
    multiply <- inherits(kernel, "kernel_product") && !is.null(terms)
    terms <- if (multiply) multiply_terms(terms, part_terms) else c(terms, part_terms)
  }
  if (is.null(node$weight)) terms else multiply_terms(terms, list(list(weight = node$weight)))
}

#' The product of two sums of terms
#' @noRd
multiply_terms <- function(first, second) {
  Map(function(a, b) {
    list(weight = a$weight * b$weight, base_kernels = c(a$base_kernels, b$base_kernels))
  }, rep(first, each = length(second)), second)
}
