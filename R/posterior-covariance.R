# Factorisations of the posterior covariance under any kernel. Notation: K is the kernel matrix, N
# the null basis and W the working weights. A functional enters as a column of `k`, its kernel
# values at the centres, and a column of `null`, its values on N.

#' A `covariance_method`
#'
#' The posterior covariance of some functionals is the sum of `prior / lambda`,
#' `crossprod(left, right)` and `t(coordinates) %*% solve(crossprod(root), coordinates)`.
#' @param reduce A function from `k` and `null` to a list of `coordinates`, `left` and `right`, with
#'   a column for each functional. Any of them may be absent.
#' @param root The upper Cholesky factor of the posterior precision of the explicit coefficients.
#' @param width The number of rows of `k`.
#' @param centers The point evaluations at which `k` is taken. If `NULL`, `k` holds the explicit
#'   features from `compute_features(bound, functional)`.
#' @param has_prior_term A flag: `FALSE` if g lies in the span of the features, which drops `prior`.
#' @param ... Optional fields: `compute_features`; `chunk_size`, the most columns that `k` may have;
#'   `join`, a function that reduces together the `deferred` results of `reduce()` for every block.
#' @noRd
new_covariance_method <- function(reduce, root, width, centers = NULL,
                                  has_prior_term = !is.null(centers), ...) {
  list(
    reduce = reduce, root = root, width = width, centers = centers,
    has_prior_term = has_prior_term, ...
  )
}

#' The cheapest exact `covariance_method`: explicit features if the fit has them, a pivoted Cholesky
#' factor if K has a low numerical rank, and otherwise a dense factorisation
#' @noRd
select_covariance_method <- function(model) {
  if (model$lambda == Inf || model$has_features) {
    return(build_polynomial_method(model))
  }
  n <- nrow(model$basis)
  dense_bytes <- 8 * n^2 * if (model$is_coupled) 5 else 1
  max_rank <- n / if (dense_bytes > model$control$max_memory || model$is_coupled) 6 else 20
  low_rank <- if (!model$conditional && !has_user_kernel(model)) {
    factorize_kernel_operator(model, max_rank)
  }
  if (!is.null(low_rank)) {
    pivots <- list(inputs = take_inputs(model, low_rank$pivots))
    method <- build_low_rank_method(model, low_rank, seq_along(low_rank$pivots))
    return(new_covariance_method(method$reduce, method$root, method$width, pivots))
  }
  check_covariance_memory(dense_bytes, model)
  build_dense_method(model)
}

check_covariance_memory <- function(bytes, model) {
  check_memory(
    bytes, model$control,
    paste("The covariance of a fit to", format_count(nrow(model$basis), "row")), "fit fewer rows"
  )
}

#' The model matrix X = (N, `features`), as its `column_count` and functions that give X' diag(w) X,
#' X' w and X itself. The landmark posterior has a version that does not store X.
#' @param features A matrix with a row for each training row.
#' @noRd
build_model_matrix <- function(model, features) {
  x <- cbind(model$basis, features)
  list(
    column_count = ncol(x),
    compute_crossprod = function(weights) {
      if (min(weights) >= 0) crossprod(sqrt(weights) * x) else crossprod(x, weights * x)
    },
    sum_rows = function(weights) drop(weights %*% x),
    as_dense = function() x
  )
}

#' Bayesian linear regression on features F with K = F F'. The coefficients' precision is X' H X,
#' plus `lambda` on the diagonal for those of F.
#' @noRd
build_feature_method <- function(model, model_matrix) {
  column_count <- model_matrix$column_count
  check_covariance_memory(24 * (model$block_count * column_count)^2, model)
  precision <- model$compute_information(model_matrix)
  is_penalised <- rep(seq_len(column_count) > ncol(model$basis), model$block_count)
  diag(precision)[is_penalised] <- diag(precision)[is_penalised] + model$lambda
  # A shift-invariant loss identifies only differences from the mean. Any prior on the intercept
  # makes the precision invertible and leaves those differences unchanged.
  weights <- model$centering_weights
  means <- if (!is.null(weights)) model_matrix$sum_rows(weights) / sum(weights)
  if (!is.null(means)) precision[1] <- precision[1] + sum(model$working_weights) * model$basis[1]^2
  reduce <- function(k, null) {
    coordinates <- rbind(null, k)
    if (!is.null(means)) coordinates <- coordinates - outer(means, null[1, ] / model$basis[1])
    list(coordinates = coordinates)
  }
  new_covariance_method(reduce, factorize_precision(precision), column_count - ncol(model$basis))
}

#' The feature method for a polynomial kernel's monomials, or for no features at `lambda` = Inf
#' @noRd
build_polynomial_method <- function(model) {
  compute_features <- function(bound, functional) {
    if (model$lambda == Inf) {
      return(functional$null[, 0, drop = FALSE])
    }
    sqrt(bound$terms[[1]]$weight) * compute_functional_features(bound, functional)
  }
  features <- compute_features(model$bound, list(inputs = model$inputs, null = model$basis))
  method <- build_feature_method(model, build_model_matrix(model, features))
  c(method, list(compute_features = compute_features))
}

#' The feature method for a pivoted Cholesky factor of K. The component of a functional outside the
#' features' span keeps its prior variance.
#' @param low_rank A list with the `factor` and its `pivots`.
#' @param pivot_rows An integer vector: the rows of `k` that belong to the pivots.
#' @noRd
build_low_rank_method <- function(model, low_rank, pivot_rows) {
  triangle <- t(low_rank$factor[low_rank$pivots, , drop = FALSE])
  method <- build_feature_method(model, build_model_matrix(model, low_rank$factor))
  reduce <- function(k, null) {
    features <- whiten(triangle, k[pivot_rows, , drop = FALSE])
    c(method$reduce(features, null), list(left = features, right = -features / model$lambda))
  }
  new_covariance_method(reduce, method$root, method$width)
}

#' Factorise the whole kernel matrix, after the null projection
#' @noRd
build_dense_method <- function(model) {
  projection <- build_null_projection(model)
  build_method <- if (model$is_coupled) build_coupled_method else build_cholesky_method
  method <- build_method(model, projection)
  reduce <- function(k, null) {
    projected <- projection$project(k, null)
    reduced <- method$reduce(projected$k, null)
    reduced$left <- stack_matrices(list(reduced$left, projected$left))
    reduced$right <- stack_matrices(list(reduced$right, projected$right))
    reduced
  }
  centers <- list(inputs = model$inputs)
  new_covariance_method(reduce, method$root, nrow(model$basis), centers, join = method$join)
}

#' Universal kriging, for a diagonal Hessian
#'
#' With L L' = W^1/2 K W^1/2 + lambda I, e = L^-1 W^1/2 k and B = L^-1 W^1/2 N, the variance is
#' (prior - e'e) / lambda + r' (lambda B'B)^-1 r, where r = null - B'e.
#' @noRd
build_cholesky_method <- function(model, projection) {
  root_weights <- sqrt(model$working_weights)
  lower <- .Call(ffi_factorize_shifted, model$engine, root_weights, projection, model$lambda) %||%
    abort_singular_posterior()
  solve_lower <- function(k) .Call(ffi_solve_lower, lower, root_weights * k, model$engine$threads)
  basis <- solve_lower(model$basis)
  reduce <- function(k, null) {
    e <- solve_lower(k)
    list(coordinates = null - crossprod(basis, e), left = e, right = e / -model$lambda)
  }
  new_covariance_method(reduce, factorize_precision(model$lambda * crossprod(basis)), nrow(basis))
}

#' For a Hessian that is not diagonal: features from a pivoted Cholesky factor of the projected K,
#' unless its rank makes `build_per_class_method()` cheaper
#' @noRd
build_coupled_method <- function(model, projection) {
  gram <- compute_kernel_matrix(model$bound, model$inputs) -
    tcrossprod(cbind(projection$a, projection$b), cbind(projection$b, projection$a))
  low_rank <- compute_pivoted_cholesky(gram)
  per_class <- if (is_per_class_cheaper(model, length(low_rank$pivots))) {
    build_per_class_method(model, projection)
  }
  per_class %||% build_low_rank_method(model, low_rank, low_rank$pivots)
}

#' Make a conditionally positive definite kernel a covariance
#'
#' Subtracting from g its least-squares fit on N leaves the posterior of f unchanged, because N has
#' a flat prior. With `a` an orthonormal basis of N, K becomes (I - a a') K (I - a a'), which is
#' K - a b' - b a'. `project(k, null)` gives the functionals' new `k`, and the `left` and `right`
#' whose cross product corrects their `prior / lambda`. For any other kernel it is the identity.
#' @noRd
build_null_projection <- function(model) {
  if (!model$conditional) {
    empty <- model$basis[, 0, drop = FALSE]
    return(list(a = empty, b = empty, project = function(k, null) list(k = k)))
  }
  root <- factorize_precision(crossprod(model$basis))
  a <- t(whiten(root, t(model$basis)))
  k_a <- apply_kernel_operator(model, a)
  a_k_a <- crossprod(a, k_a)
  b <- k_a - a %*% a_k_a / 2
  list(a = a, b = b, project = function(k, null) {
    u <- whiten(root, null)
    v <- crossprod(a, k) - a_k_a %*% u / 2
    list(k = k - a %*% v - b %*% u, left = rbind(u, v), right = -rbind(v, u) / model$lambda)
  })
}
