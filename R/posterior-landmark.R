# The posterior of a landmark fit: Bayesian linear regression on its Nystrom features. At single
# points, the component of g outside the landmarks' span keeps its prior variance (the deterministic
# training conditional), so intervals widen far from the landmarks. Averages over many rows omit
# that component (subset of regressors): the data constrain it, and it would take quadratic time.

#' @export
build_posterior.backend_landmark <- function(backend, model, design) { # nolint: object_name_linter.
  features <- model$features %||% build_landmark_features(model, model$centers, model$control)
  centers <- take_inputs(list(inputs = model$centers), features$kept)
  if (model$conditional) centers <- complete_unisolvent_centers(model, centers)
  method <- build_feature_method(model, build_landmark_model_matrix(model, features))
  projection <- build_center_projection(model, centers)
  to_features <- function(k) crossprod(features$transform, take_rows(k, seq_along(features$kept)))
  build_variant <- function(reduce, has_prior_term) {
    build_kernel_posterior(model, new_covariance_method(
      reduce, method$root, nrow(centers$values), list(inputs = centers), has_prior_term
    ))
  }
  within_span <- build_variant(function(k, null) method$reduce(to_features(k), null), FALSE)
  with_residual <- build_variant(has_prior_term = TRUE, function(k, null) {
    coordinates <- to_features(k)
    projected <- projection$project(k, null[seq_len(ncol(projection$a)), , drop = FALSE])
    explained <- if (model$conditional) to_features(projected$k) else coordinates
    c(method$reduce(coordinates, null), list(
      left = rbind(explained, projected$left),
      right = rbind(-explained / model$lambda, projected$right)
    ))
  })
  dispatch_on_functional(within_span, function(functional) {
    if (is.null(functional$centering)) with_residual else within_span
  })
}

#' @export
count_posterior_flops.backend_landmark <- function(backend, fit) { # nolint: object_name_linter.
  center_count <- NROW(fit$alpha)
  (if (is.null(fit$shards)) nobs(fit) else center_count) * center_count^2
}

#' `build_model_matrix()` for landmark features, which C computes in blocks of rows
#' @param features A list from `build_landmark_features()`.
#' @noRd
build_landmark_model_matrix <- function(model, features) {
  problem <- c(model$engine, list(null_basis = model$basis))
  problem <- add_landmark_features(problem, model, model$centers, features)
  list(
    column_count = ncol(model$basis) + ncol(features$transform),
    compute_crossprod = function(weights) {
      .Call(ffi_compute_landmark_moments, problem, weights, NULL)$cross
    },
    sum_rows = function(weights) {
      drop(.Call(ffi_compute_landmark_moments, problem, NULL, weights)$products)
    },
    as_dense = function() {
      check_covariance_memory(24 * nrow(model$basis) * length(features$kept), model)
      values <- .Call(
        ffi_compute_kernel_matrix, problem$kernel, problem$x, problem$landmarks$x, problem$threads
      )
      cbind(model$basis, values %*% features$transform)
    }
  )
}

#' The leading columns of the model's `basis`, a spline kernel's polynomials, at encoded `inputs`
#' @noRd
evaluate_polynomial_basis <- function(model, inputs) {
  polynomials <- evaluate_kernel_polynomials(model$null, inputs)
  index <- seq_len(ncol(polynomials))
  polynomials %*% model$transform[index, seq_len(sum(!model$aliased[index])), drop = FALSE]
}

#' Add training rows to the encoded `centers` until they determine a spline kernel's polynomials.
#' Otherwise, as for collinear centres, the variance is infinite. The added rows give no features.
#' @noRd
complete_unisolvent_centers <- function(model, centers) {
  basis <- evaluate_polynomial_basis(model, centers)
  decomposition <- svd(basis, nu = 0, nv = ncol(basis))
  rank <- sum(decomposition$d > 1e-6 * decomposition$d[1])
  if (rank == ncol(basis)) {
    return(centers)
  }
  undetermined <- evaluate_polynomial_basis(model, model$inputs) %*% decomposition$v
  undetermined <- undetermined[, -seq_len(rank), drop = FALSE]
  rows <- qr(t(undetermined), LAPACK = TRUE)$pivot[seq_len(ncol(undetermined))]
  added <- take_inputs(model, rows)
  points <- lapply(list(centers$variables, added$variables), as_points, model$layout)
  encode_points(do.call(join_points, points), model$layout)
}

#' `build_null_projection()` for a spline kernel's polynomials at the encoded `centers`
#' @noRd
build_center_projection <- function(model, centers) {
  basis <- matrix(0, nrow(centers$values), 0)
  if (model$conditional) basis <- evaluate_polynomial_basis(model, centers)
  build_null_projection(c(
    new_kernel_operator(model$bound, centers, model$control),
    list(basis = basis, conditional = model$conditional, lambda = model$lambda)
  ))
}
