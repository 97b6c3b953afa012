#' Project a function onto the span of the data
#'
#' Splits \eqn{f = s + h}, where \eqn{s} lies in the span of the \eqn{k(\cdot, x_i)}{k(., x_i)} and
#' \eqn{h} is orthogonal to it. So \eqn{h} vanishes at every \eqn{x_i}, and \eqn{s} is the function
#' of least norm that agrees with \eqn{f} there. This is the step on which the Representer Theorem
#' rests.
#'
#' The kernel matrix may be singular: \eqn{s} is still unique, and the inputs that add nothing to
#' the span get the coefficient 0. Where the matrix is singular only to rounding error, as a
#' Gaussian one soon is, no coefficients can meet both conditions exactly. The projection balances
#' the two errors, and warns if they exceed a millionth of the norm.
#'
#' Under a spline kernel the span includes the null space, and \eqn{s} is the natural spline through
#' the values of \eqn{f}. Its centres and coefficients leave out its polynomial.
#'
#' With \eqn{n} inputs whose matrix has rank \eqn{r}, it takes \eqn{n r^2} time and \eqn{24 n r}
#' bytes. A cubic spline takes linear time.
#'
#' @param f A function from [rkhs_function()], or a fit for its penalised part.
#' @param x Inputs, in any form that `f` takes.
#' @param control A list from [rkhs_control()], for its `max_memory` and `threads`.
#' @return A list of two functions, `span` and `orthogonal`.
#' @examples
#' f <- rkhs_function(kernel_gaussian(0.4), c(0.3, 1.2, 2.6), c(1, -1, 1))
#' parts <- rkhs_project(f, 0:3)
#' parts$orthogonal(0:3)
#' c(rkhs_norm(f)^2, rkhs_norm(parts$span)^2 + rkhs_norm(parts$orthogonal)^2)
#' @export
rkhs_project <- function(f, x, control = rkhs_control()) {
  state <- get_function_state(f)
  sample <- check_rows(read_points(x, state$space, "x"), 1, "x")
  sample <- check_user_kernels(bind_sample(sample, check_control(control)))
  values <- evaluate_state(state, sample$points)
  check_kernel_values(values)
  null <- build_kernel_null_space(sample$bound, sample$inputs, sample$space$layout)
  parts <- if (is.null(null)) {
    list(new_part(sample$space, sample$points, compute_interpolant(sample, values)))
  } else {
    interpolate_spline(sample, null, values)
  }
  span <- new_rkhs_function(sample$space, parts)
  list(span = span, orthogonal = as_rkhs_function(f) - span)
}

#' The coefficients of the minimum-norm interpolant of `values` at a bound sample's points
#' @noRd
compute_interpolant <- function(sample, values) {
  diagonal <- compute_kernel_diagonal(sample)
  cholesky <- factorize_to_full_rank(sample)
  pivots <- cholesky$pivots
  coefficients <- numeric(length(values))
  if (all(values[pivots] == 0)) {
    return(coefficients)
  }
  # The factor's columns are orthonormal functions, and these are the projection's coordinates.
  triangle <- cholesky$factor[pivots, , drop = FALSE]
  coordinates <- forwardsolve(triangle, values[pivots])
  norm <- norm(as.matrix(coordinates), "F")
  best <- select_projection_rank(length(pivots), function(rank) {
    alpha <- forwardsolve(triangle, coordinates, rank, transpose = TRUE)
    residuals <- values - cholesky$factor %*% replace(coordinates, -seq_len(rank), 0)
    list(
      alpha = alpha, residual_error = max((abs(residuals) / sqrt(diagonal))[diagonal > 0]) / norm,
      rounding_error = .Machine$double.eps * sum((alpha / norm)^2 * diagonal[pivots[seq_len(rank)]])
    )
  })
  check_projection(max(best$residual_error, best$rounding_error))
  replace(coefficients, pivots[seq_along(best$alpha)], best$alpha)
}

#' Bisect for the rank that minimises the larger of two errors, and return its result. A higher rank
#' lowers the interpolation residual, but larger coefficients raise the rounding error.
#' @param evaluate_rank A function from a rank to a list with `residual_error` and `rounding_error`.
#' @noRd
select_projection_rank <- function(max_rank, evaluate_rank) {
  above <- evaluate_rank(max_rank)
  below <- list(residual_error = Inf)
  bracket <- c(0, max_rank)
  while (diff(bracket) > 1 && above$rounding_error > max(above$residual_error, 1e-12)) {
    rank <- sum(bracket) %/% 2
    middle <- evaluate_rank(rank)
    too_high <- middle$rounding_error > middle$residual_error
    bracket[1 + too_high] <- rank
    if (too_high) above <- middle else below <- middle
  }
  if (below$residual_error < max(above$residual_error, above$rounding_error)) below else above
}

#' @param error A number: a relative error.
#' @noRd
check_projection <- function(error) {
  if (error > 1e-6) {
    warn(
      "rounding", "Rounding error limits the projection to a relative accuracy of about ",
      format(error, digits = 1), ".\nUse fewer inputs, a shorter lengthscale or a rougher kernel."
    )
  }
}

#' The pivoted Cholesky factor at its numerical rank. The rank limit grows in stages to save memory.
#' @noRd
factorize_to_full_rank <- function(sample) {
  n <- count_variable_rows(sample$points)
  # The blocked factorization of a stored matrix is much faster at high rank.
  is_stored <- n <= 3000 && 32 * n^2 <= sample$control$max_memory
  for (rank in unique(pmin(c(128, 1024, n), n))) {
    if (is_stored && rank > 128) {
      return(compute_pivoted_cholesky(compute_kernel_matrix(sample$bound, sample$inputs)))
    }
    cholesky <- factorize_kernel_operator(sample, rank)
    if (!is.null(cholesky)) {
      return(cholesky)
    }
  }
  check_memory(24 * n * n, sample$control, paste("A projection onto", format_count(n, "input")))
}

#' The parts of the natural spline that interpolates `values`: a fit with lambda = 0
#' @param null The result of `build_kernel_null_space()`.
#' @noRd
interpolate_spline <- function(sample, null, values) {
  columns <- build_null_matrix(null, sample$inputs$values, NULL)
  design <- c(sample, list(null = null, weights = rep(1, length(values))))
  polynomial <- qr(columns)
  # Keep aliased polynomials, which a fit would drop: the orthogonality constraints still apply.
  null$polynomial$varies <- FALSE
  design$basis <- build_null_basis(null, columns, design$weights)
  solver <- if (polynomial$rank < ncol(columns)) "direct" else select_factorisation(design)
  smoothed <- smooth_columns(design, values, 0, sample$control, name = solver)
  kernel_part <- build_predictor_part(smoothed$predictor, 1, smoothed$alpha, sample)
  remainder <- values - evaluate_part(kernel_part, sample$points, sample$space)
  check_projection(max(abs(qr.resid(polynomial, remainder))) / max(abs(values), 1e-300))
  trend <- qr.coef(polynomial, remainder)
  list(
    kernel_part,
    new_part(sample$space, NULL, replace(trend, is.na(trend), 0), "polynomial", null = design$null)
  )
}
