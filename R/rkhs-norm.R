#' Inner products and norms
#'
#' For \eqn{f = \sum_i a_i k(\cdot, x_i)}{f = sum_i a_i k(., x_i)} and
#' \eqn{g = \sum_j b_j k(\cdot, z_j)}{g = sum_j b_j k(., z_j)}, the inner product is
#' \eqn{\sum_{ij} a_i b_j k(x_i, z_j)}{sum_ij a_i b_j k(x_i, z_j)}. The norm is not squared:
#' \eqn{\|f\| = \sqrt{a' K a}}{|f| = sqrt(a'K a)}. The matrix is never stored.
#'
#' Under a spline kernel this is a seminorm, which ignores the null space: for the cubic spline its
#' square is the integral of \eqn{f''(x)^2}. That is finite only if the coefficients are orthogonal
#' to the null space, as a fit's are; anything else is an error.
#'
#' Rounding error in a squared norm is about \eqn{10^{-16}} times that of the terms, so the norm of
#' a difference that should vanish may be \eqn{10^{-8}} times theirs.
#'
#' @param f,g Functions from [rkhs_function()] in the same space. A fit stands for its penalised
#'   part.
#' @return A number. The norm of a fit has one for each response or quantile; with several classes,
#'   its square is the sum over the fit's functions.
#' @examples
#' k <- kernel_laplace(1)
#' f <- rkhs_function(k, c(0, 2), c(3, -1))
#' c(rkhs_inner(f, rkhs_function(k, 0.7)), f(0.7)) # the reproducing property
#' rkhs_norm(f)
#'
#' fit <- fit_spline(dist ~ speed, cars, lambda = 10)
#' sum(residuals(fit)^2) + 10 * rkhs_norm(fit)^2
#' fit$objective
#' @export
rkhs_norm <- function(f) {
  if (!missing(f) && inherits(f, "rkhs_fit")) {
    return(sqrt(check_fit(f)$norm_squared))
  }
  sqrt(compute_squared_norm(get_function_state(f)))
}

#' @rdname rkhs_norm
#' @export
rkhs_inner <- function(f, g) {
  first <- get_function_state(f)
  second <- get_function_state(g, "g")
  space <- find_common_space(first$space, second$space)
  compute_inner_product(check_finite_norm(first, "f"), check_finite_norm(second, "g"), space)
}

compute_squared_norm <- function(state, argument = "f") {
  value <- compute_inner_product(check_finite_norm(state, argument), state, state$space)
  # Only some of the centres were checked, so a user's kernel may still be indefinite.
  for (part in if (value < 0) filter_parts(state$parts, "kernel")) {
    diagonal <- compute_kernel_diagonal(bind_centers(part))
    tolerance <- user_kernel_tolerance * sum(abs(part$coefficients) * sqrt(abs(diagonal)))^2
    if (value < -tolerance && !has_spline_kernel(state$space$kernel)) abort_indefinite_kernel()
  }
  max(value, 0)
}

#' The inner product of two states in their common `space`. By the reproducing property, <sum_j c_j
#' k(., z_j), g> = sum_j c_j g(z_j).
#' @noRd
compute_inner_product <- function(first, second, space) {
  bound <- bind_kernel(space$kernel, space$layout)
  if (should_use_features(c(first$parts, second$parts), bound)) {
    sum_features <- function(state) {
      Reduce(`+`, lapply(state$parts, compute_feature_coefficients, space, bound))
    }
    return(sum(sum_features(first) * sum_features(second)) / bound$terms[[1]]$weight)
  }
  reproduce <- function(state, others) {
    sum(vapply(lapply(filter_parts(state$parts, "kernel"), drop_zero_coefficients), function(part) {
      sum(part$coefficients * evaluate_state(list(parts = others), part$centers, part$space))
    }, 1))
  }
  curves <- lapply(list(first, second), function(state) filter_parts(state$parts, "curve"))
  product <- reproduce(first, filter_parts(second$parts)) + reproduce(second, curves[[1]])
  if (any(lengths(curves) == 0)) {
    return(product)
  }
  product + integrate_curvature_product(curves) / compute_cubic_weight(bound)
}

#' The integral of the product of two second derivatives. The kernel coefficients are not used: with
#' close knots and small lambda, rounding error dominates them.
#' @param curves A list of two lists of parts of the curve form; each list is summed.
#' @noRd
integrate_curvature_product <- function(curves) {
  knots <- unique(lapply(do.call(c, curves), `[[`, "knots"))
  breakpoints <- if (length(knots) == 1) knots[[1]] else sort(unique(unlist(knots)))
  widths <- diff(breakpoints)
  multiply_derivatives <- function(order) {
    sums <- lapply(curves, Reduce, init = 0, f = function(sum, curve) {
      sum + evaluate_curve(curve$knots, curve$representation, breakpoints[-1] - widths / 2, order)
    })
    sums[[1]] * sums[[2]]
  }
  sum(widths * multiply_derivatives(2) + widths^3 / 12 * multiply_derivatives(3))
}

#' Raise an error if the user's kernel is indefinite, or if a spline's coefficients are not
#' orthogonal to its null space
#' @noRd
check_finite_norm <- function(state, argument) {
  leaves <- list_kernel_leaves(state$space$kernel)
  needs_check <- vapply(leaves, function(leaf) is_spline_kernel(leaf) || !is.null(leaf$fun), NA)
  parts <- filter_parts(state$parts, "kernel")
  part <- if (any(needs_check) && length(parts) > 0) drop_zero_coefficients(parts[[1]])
  if (length(part$coefficients) == 0) {
    return(state)
  }
  sample <- check_user_kernels(bind_centers(part))
  null <- build_kernel_null_space(sample$bound, sample$inputs, part$space$layout)
  columns <- if (!is.null(null)) build_null_matrix(null, sample$inputs$values, NULL)
  # The user may have copied the coefficients from an iterative fit, or rounded them.
  tolerance <- part$error_bound + 1e-6 * sum(abs(part$coefficients))
  if (!is.null(null) && max(abs(part$coefficients %*% columns)) > tolerance) {
    abort(
      "infinite_norm", "`", argument, "` has an infinite norm. Under a spline kernel, the ",
      "coefficients must be orthogonal to ", format_list(null$names, "`"), " at the centres."
    )
  }
  state
}

bind_centers <- function(part) {
  bind_sample(list(space = part$space, points = part$centers))
}
