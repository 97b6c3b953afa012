# Symbolic derivatives of a two-sided kernel; see R/functional-kernel.R. A derivative is again a sum
# of products of base kernels, so the engine evaluates it as it does any kernel. `side` is 1 or 2:
# the argument of the kernel that is differentiated.

#' The derivative of a two-sided kernel, by the product rule
#' @noRd
differentiate_terms <- function(terms, side) {
  do.call(c, lapply(terms, function(term) {
    do.call(c, lapply(seq_along(term$base_kernels), function(k) {
      if (any(term$base_kernels[[k]]$directions[[side]] != 0)) {
        cofactor <- list(list(weight = term$weight, base_kernels = term$base_kernels[-k]))
        multiply_terms(cofactor, differentiate_base_kernel(term$base_kernels[[k]], side))
      }
    }))
  }))
}

#' The derivative of profile(metric) by the chain rule, as a list of terms
#' @noRd
differentiate_base_kernel <- function(base_kernel, side) {
  metric_derivative <- differentiate_metric(base_kernel, side)
  lapply(differentiate_profile(base_kernel), function(term) {
    factors <- lapply(term$base_kernels, function(x) replace(base_kernel, names(x), x))
    list(weight = term$weight, base_kernels = c(factors, list(metric_derivative)))
  })
}

#' The derivative of a base kernel's inner product, or half its squared distance, as a base kernel
#' @noRd
differentiate_metric <- function(base_kernel, side) {
  direction <- base_kernel$directions[[side]]
  other <- list(
    points = base_kernel$tangent_points[[3 - side]], direction = base_kernel$directions[[3 - side]]
  )
  if (base_kernel$inner_product) {
    return(new_inner_product_factor(side, list(points = direction), other))
  }
  # For the direction v at x, v'(x - z) is the inner product of (v'x, -v) and (1, z).
  own <- list(
    points = cbind(rowSums(direction * base_kernel$tangent_points[[side]]), -direction),
    direction = cbind(rowSums(direction^2), 0 * direction)
  )
  prepend_constant <- function(x, value) if (!is.null(x)) cbind(rep(value, nrow(x)), x)
  new_inner_product_factor(side, own, Map(prepend_constant, other, c(1, 0)))
}

#' The inner product of two sets of points, as a base kernel that can be differentiated again
#' @param own,other Lists of the `points` and any `direction`, on `side` and on the other side.
#' @noRd
new_inner_product_factor <- function(side, own, other) {
  sides <- list(own, other)[c(side, 3 - side)]
  points <- lapply(sides, `[[`, "points")
  c(new_polynomial_base_kernel(ncol(own$points)), list(
    points = points, tangent_points = points, directions = lapply(sides, `[[`, "direction")
  ))
}
