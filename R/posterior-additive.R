# The posterior of an additive fit: Bayesian linear regression on its basis. The fit stores the
# information matrix, so nothing here depends on the number of training rows.
#
# A functional's row in the model matrix is sparse, plus a combination of a few dense `directions`,
# which centre it. Variances need only the selected inverse and a solve for each direction.
# Each covariance adds that of what the basis omits; see R/posterior-additive-remainder.R.

#' `build_posteriors()` for an additive fit. Its `system` is that at the tuned variances.
#' @noRd
build_additive_posteriors <- function(fit, control, conditional = FALSE) {
  if (is_multiclass(fit$loss)) {
    return(build_class_additive_posteriors(fit, control, conditional))
  }
  scale <- estimate_covariance_scale(fit, fit$predictor$scale$dispersion, fit$predictor$scale$sums)
  check_residual_df(scale$df)
  system <- new_additive_system(fit, control)
  mixture <- if (!conditional) build_additive_mixture(system, scale, control)
  covariance <- mix_covariances(mixture, function() build_additive_covariance(system))
  posterior <- new_posterior(covariance, fit, NULL, fit$multiplier, scale$scale, scale$df)
  list(c(posterior, list(system = system)))
}

#' The functions that `build_posterior()` returns, for a list from `new_additive_system()`
#' @noRd
build_additive_covariance <- function(system) {
  compute_covariance <- function(functional) {
    covariance <- compute_additive_covariance(system, functional)
    (covariance + t(covariance)) / 2
  }
  summarise_sum <- function(functionals) {
    coordinates <- Reduce(`+`, lapply(functionals, function(functional) {
      sum_sparse_rows(system, as_sparse_rows(system, functional))
    }))
    rbind(compute_remainder_sum_variance(system, functionals), coordinates)
  }
  list(
    compute_variances = function(functional, with_correlations) {
      compute_additive_variances(system, functional, with_correlations)
    },
    compute_covariance = compute_covariance,
    compute_entries = function(functional, pairs) {
      compute_entries_in_chunks(compute_covariance, functional, pairs)
    },
    draw_deviations = function(functional, count) {
      draw_additive_deviations(system, functional, count)
    },
    summarise_sums = function(functionals, sets) {
      do.call(cbind, lapply(sets, function(set) summarise_sum(functionals[set])))
    },
    compute_sum_variances = function(summaries) {
      coordinates <- summaries[-1, , drop = FALSE]
      summaries[1, ] + colSums(coordinates * system$solve(coordinates))
    }
  )
}

#' The factorised posterior precision of an additive `fit`, without its scale
#'
#' It has the `basis`, the `factor`, and:
#'   solve(vectors)     the covariance of the coefficients times a matrix
#'   get_covariance()   its selected entries, as a bordered matrix
#'   directions         a matrix with a column for the mean of each centred curve, and under a
#'                      shift-invariant loss one more for the mean of f
#' @noRd
new_additive_system <- function(fit, control = fit$control) {
  predictor <- fit$predictor
  basis <- predictor$basis
  threads <- get_thread_count(control)
  penalty <- scale_penalty(basis, predictor$log_variances)
  factor <- .Call(ffi_factorize_bordered, predictor$information, penalty, threads) %||%
    abort_singular_posterior()
  covariance <- NULL
  centring <- predictor$centring
  means <- cbind(
    build_mean_functionals(centring),
    if (predictor$is_shift_invariant) centring$sums / utils::tail(centring$row_counts, 1)
  )
  is_null <- seq_len(nrow(means)) <= nrow(predictor$trend)
  list(
    fit = fit, basis = basis, factor = factor, threads = threads,
    solve = function(vectors) .Call(ffi_solve_bordered, factor, vectors, threads),
    get_covariance = function() {
      covariance <<- covariance %||%
        .Call(ffi_invert_bordered, factor, predictor$information, threads)
    },
    directions = rbind(
      crossprod(predictor$null_basis$transform, means[is_null, , drop = FALSE]),
      means[!is_null, , drop = FALSE]
    )
  )
}

#' A functional's rows: their sparse `matrix`, their `loadings` on some `directions`, and the
#' restricted `functional`
#' @noRd
as_sparse_rows <- function(system, functional) {
  fit <- system$fit
  centering <- functional$centering
  functional <- restrict_functional(functional, fit)
  row_count <- nrow(functional$null)
  directions <- system$directions
  loadings <- functional$mean_weights %||%
    matrix(0, row_count, length(fit$predictor$centring$terms))
  if (fit$predictor$is_shift_invariant) {
    loadings <- cbind(loadings, -functional$null[, 1])
  }
  if (!is.null(centering)) {
    mean <- sum_sparse_rows(system, as_sparse_rows(system, centering)) / nrow(centering$null)
    directions <- cbind(directions, mean)
    loadings <- cbind(loadings, rep(-1, row_count))
  }
  functional$null <- multiply_matrices(functional$null, fit$predictor$null_basis$transform)
  blocks <- select_term_blocks(system$basis, functional$terms)
  is_used <- colSums(loadings != 0) > 0
  list(
    matrix = new_sparse_matrix(system$basis, functional, system$threads, blocks, functional$terms),
    loadings = loadings[, is_used, drop = FALSE], directions = directions[, is_used, drop = FALSE],
    functional = functional
  )
}

#' Weighted sums of some rows, as a matrix with a column for each column of `weights`
#' @param rows A list from `as_sparse_rows()`.
#' @noRd
sum_sparse_rows <- function(system, rows, weights = matrix(1, rows$matrix$rows, 1)) {
  products <- .Call(ffi_compute_model_moments, rows$matrix, NULL, weights)$products
  transform_rows(system$basis, products, TRUE) +
    rows$directions %*% crossprod(rows$loadings, weights)
}

#' A dense matrix with a column for each row of a functional: its coordinates in the basis
#' @noRd
compute_coordinates <- function(system, functional) {
  sum_sparse_rows(system, as_sparse_rows(system, functional), diag(1, nrow(functional$null)))
}

#' The covariance matrix between the rows of the functionals `x` and `z`, without the scale
#' @noRd
compute_additive_covariance <- function(system, x, z = x) {
  left <- as_sparse_rows(system, x)
  right <- if (missing(z)) left else as_sparse_rows(system, z)
  solved <- system$solve(sum_sparse_rows(system, right, diag(1, right$matrix$rows)))
  .Call(ffi_apply_model_matrix, left$matrix, transform_rows(system$basis, solved)) +
    left$loadings %*% crossprod(left$directions, solved) +
    compute_remainder_covariance(system, left, right)
}

#' The `variances` of a functional's rows and, if requested, the `correlations` of consecutive ones
#' @noRd
compute_additive_variances <- function(system, functional, with_correlations) {
  row_count <- nrow(functional$null)
  chunks <- split_indices(row_count, compute_additive_chunk_size(system))
  variances <- as.double(unlist(lapply(chunks, function(chunk) {
    part <- if (length(chunks) == 1) functional else subset_functional(functional, chunk)
    if (row_count * min_columns_per_solve <= system$basis$dense_size) {
      return(pmax(diag(compute_additive_covariance(system, part)), 0))
    }
    compute_sparse_variances(system, as_sparse_rows(system, part))
  })))
  if (!with_correlations) {
    return(list(variances = variances))
  }
  rows <- do.call(order, unname(asplit(cbind(functional$inputs$values, functional$null), 2)))
  correlations <- compute_additive_correlations(system, functional, variances, rows)
  list(variances = variances, correlations = correlations, order = rows)
}

#' The most rows of a functional to evaluate at once. Kernel and tensor blocks are dense matrices.
#' @noRd
compute_additive_chunk_size <- function(system) {
  widths <- vapply(system$basis$blocks, function(block) {
    if (block$kind %in% c("kernel", "tensor")) block$size else 1
  }, 1)
  min(compute_chunk_size(system$fit), ceiling(max_encoded_values / sum(widths)))
}

#' @inheritParams sum_sparse_rows
#' @noRd
compute_sparse_variances <- function(system, rows) {
  variances <- compute_row_variances(rows$matrix, system$basis, system$get_covariance())
  if (ncol(rows$loadings) > 0) {
    solved <- system$solve(rows$directions)
    cross <- .Call(ffi_apply_model_matrix, rows$matrix, transform_rows(system$basis, solved))
    own <- rows$loadings %*% crossprod(rows$directions, solved)
    variances <- variances + rowSums(rows$loadings * (2 * cross + own))
  }
  pmax(variances + compute_remainder_covariance(system, rows, rows, TRUE), 0)
}

#' The correlations of consecutive `rows`, an integer vector that orders the functional's
#' @noRd
compute_additive_correlations <- function(system, functional, variances, rows) {
  unlist(lapply(split_indices(length(rows) - 1, 128), function(chunk) {
    own <- rows[c(chunk, max(chunk) + 1)]
    covariance <- compute_additive_covariance(system, subset_functional(functional, own))
    covariances <- covariance[cbind(seq_along(chunk), seq_along(chunk) + 1)]
    covariances / sqrt(variances[own[-1]] * variances[own[-length(own)]])
  })) %||% numeric()
}

#' The covariance of an additive fit's parametric coefficients; `NA` where they are aliased
#' @noRd
compute_parametric_covariance <- function(posterior, fit) {
  system <- posterior$system
  predictor <- fit$predictor
  columns <- match(rownames(fit$beta), fit$null$names)
  loadings <- predictor$centring$loadings[columns, , drop = FALSE]
  coordinates <- system$directions[, seq_len(ncol(loadings)), drop = FALSE] %*% t(loadings)
  null <- seq_len(system$basis$null_rank)
  coordinates[null, ] <- coordinates[null, ] +
    t(predictor$null_basis$transform[columns, , drop = FALSE])
  covariance <- posterior$scale * crossprod(coordinates, system$solve(coordinates))
  is_aliased <- is.na(fit$beta[, 1])
  covariance[is_aliased, ] <- covariance[, is_aliased] <- NA
  `dimnames<-`(covariance, dimnames(fit$beta)[c(1, 1)])
}
