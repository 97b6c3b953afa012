# Joint covariances and draws under any kernel, from a `covariance_method`. A covariance is that of
# the explicit coefficients, plus that of a remainder which is independent of them.

#' `compute_covariance()`
#' @param with_coefficients A flag: `FALSE` gives only the remainder's covariance.
#' @noRd
compute_kernel_covariance <- function(functional, model, method, with_coefficients = TRUE) {
  bound <- functional$bound %||% model$bound
  row_count <- nrow(functional$null)
  if (row_count == 0) {
    return(diag(0))
  }
  factors <- factor_functional(functional, model, method)
  if (!with_coefficients) {
    factors <- lapply(factors, function(x) take_rows(x, seq_len(nrow(x)) > nrow(method$root)))
  }
  threads <- get_thread_count(model$control)
  covariance <- compute_symmetric_crossprod(factors$left, factors$right, threads)
  if (!method$has_prior_term) {
    return(covariance)
  }
  for (block in get_functional_blocks(functional)) {
    covariance <- covariance + compute_prior_covariance(bound, block) / model$lambda
  }
  covariance
}

#' `factor_covariance()` for the rows of a functional
#' @noRd
factor_functional <- function(functional, model, method) {
  bound <- functional$bound %||% model$bound
  blocks <- lapply(get_functional_blocks(functional), compute_cross_covariances, method, bound)
  factor_covariance(method, blocks)
}

#' The prior covariance matrix of a functional's rows, after any centring
#' @noRd
compute_prior_covariance <- function(bound, functional) {
  covariance <- compute_functional_gram(bound, functional, functional)
  centering <- functional$centering
  if (is.null(centering)) {
    return(covariance)
  }
  weights <- rep(1 / nrow(centering$null), nrow(centering$null))
  average_kernel <- function(x) {
    drop(apply_functional_gram(bound, list(x), list(centering), weights)[[1]])
  }
  means <- average_kernel(functional) - mean(average_kernel(centering)) / 2
  covariance - outer(means, means, "+")
}

#' `draw_deviations()`. For many rows it draws the explicit coefficients, and then the remainder.
#' @noRd
draw_kernel_deviations <- function(functional, count, model, method) {
  control <- model$control
  if (can_factorize_rows(functional, control, max(max_exact_draw_rows, method$width))) {
    return(draw_gaussian(compute_kernel_covariance(functional, model, method), count, control))
  }
  row_count <- nrow(functional$null)
  normals <- draw_normals(nrow(method$root), count)
  draws <- matrix(0, row_count, count)
  fractions <- numeric(row_count)
  width <- method$width * length(get_functional_blocks(functional)) + 1
  for (rows in split_indices(row_count, method$chunk_size %||% max(2^21 %/% width, 16))) {
    part <- subset_functional(functional, rows)
    factors <- factor_functional(part, model, method)
    loadings <- take_rows(factors$left, seq_len(nrow(normals)))
    draws[rows, ] <- multiply_matrices(t(loadings), normals, get_thread_count(control))
    if (!method$has_prior_term) next
    priors <- lapply(get_functional_blocks(part), function(block) {
      compute_prior_covariances(part$bound %||% model$bound, block, block)
    })
    variances <- Reduce(`+`, priors) / model$lambda + colSums(factors$left * factors$right)
    fractions[rows] <- 1 - colSums(loadings^2) / variances
  }
  compute_remainder <- function(x) compute_kernel_covariance(x, model, method, FALSE)
  draws + draw_remainder(compute_remainder, functional, fractions, count, control)
}
