# The posterior of an additive fit under the multinomial loss. Its precision is dense, with a block
# for each of `build_class_contrasts()`, and is computed from the training rows.

#' `build_posteriors()` for such a fit. Each class has the `system` of its own function.
#' @noRd
build_class_additive_posteriors <- function(fit, control, conditional) {
  scale <- estimate_covariance_scale(fit, fit$predictor$scale$dispersion)
  system <- new_additive_system(fit, control)
  information <- compute_multinomial_information(fit, scale, control)
  joint <- invert_multinomial_precision(information, system$basis, fit$predictor$log_variances)
  mixtures <- if (!conditional) {
    build_class_additive_mixtures(system, information, joint, scale, control)
  }
  contrasts <- build_class_contrasts(fit$loss)
  dense <- seq_len(system$basis$dense_size)
  lapply(seq_len(nrow(contrasts)), function(k) {
    covariance <- mix_covariances(mixtures[[k]], function() {
      build_class_covariance(system, joint, contrasts[k, ], control)
    })
    marginal <- compute_class_marginal(joint, contrasts[k, ])
    system$solve <- function(vectors) marginal %*% vectors
    system$get_covariance <- function() {
      band <- fit$predictor$information$band
      index <- index_band_entries(band, length(dense))
      band[index$is_inside] <- marginal[index$entries]
      list(border = marginal[dense, , drop = FALSE], band = band)
    }
    posterior <- new_posterior(covariance, fit, NULL, fit$multiplier, scale$scale, scale$df)
    c(posterior, list(system = system))
  })
}

#' The functions that `build_posterior()` returns, for one class
#' @param joint A matrix: the covariance of all the blocks' coefficients.
#' @param loadings A numeric vector: the class's row of `build_class_contrasts()`.
#' @noRd
build_class_covariance <- function(system, joint, loadings, control) {
  stack_blocks <- function(functional, get_coordinates) {
    do.call(rbind, lapply(get_functional_blocks(functional), get_coordinates))
  }
  sum_rows <- function(block) sum_sparse_rows(system, as_sparse_rows(system, block))
  marginal <- compute_class_marginal(joint, loadings)
  # A functional without blocks is one of this class's function.
  multiply <- function(x) (if (nrow(x) == nrow(joint)) joint else marginal) %*% x
  compute_covariance <- function(functional) {
    coordinates <- stack_blocks(functional, function(block) compute_coordinates(system, block))
    covariance <- compute_symmetric_crossprod(coordinates, multiply(coordinates))
    # The blocks' remainders are independent.
    blocks <- list_contrast_blocks(functional, loadings)
    Reduce(`+`, init = covariance, lapply(blocks, function(block) {
      rows <- as_sparse_rows(system, block)
      compute_remainder_covariance(system, rows, rows)
    }))
  }
  list(
    compute_variances = function(functional, with_correlations) {
      summarise_joint_variances(functional, with_correlations, compute_covariance)
    },
    compute_covariance = compute_covariance,
    compute_entries = function(functional, pairs) {
      compute_entries_in_chunks(compute_covariance, functional, pairs)
    },
    draw_deviations = function(functional, count) {
      coefficients <- draw_gaussian(joint, count, control)
      Reduce(`+`, Map(function(block, rows) {
        draw_additive_deviations(system, block, count, take_rows(coefficients, rows))
      }, list_contrast_blocks(functional, loadings), split_indices(nrow(joint), system$basis$size)))
    },
    summarise_sums = function(functionals, sets) {
      sums <- lapply(functionals, stack_blocks, sum_rows)
      do.call(cbind, lapply(sets, function(set) Reduce(`+`, sums[set])))
    },
    compute_sum_variances = function(summaries) colSums(summaries * multiply(summaries))
  )
}

#' The covariance of the coefficients of one class's function
#' @inheritParams build_class_covariance
#' @noRd
compute_class_marginal <- function(joint, loadings) {
  loadings <- kronecker(loadings, diag(nrow(joint) / length(loadings)))
  crossprod(loadings, joint %*% loadings)
}

#' A functional's summand for each class contrast
#' @inheritParams build_class_covariance
#' @noRd
list_contrast_blocks <- function(functional, loadings) {
  functional$blocks %||% lapply(loadings, scale_functional, functional = functional)
}

#' Whether each entry of a `band` `is_inside` its bordered matrix, and those `entries` as indices
#' @noRd
index_band_entries <- function(band, dense_size) {
  rows <- row(band) - (nrow(band) + 1) / 2 + col(band)
  is_inside <- rows >= 1 & rows <= ncol(band)
  list(is_inside = is_inside, entries = dense_size + cbind(rows[is_inside], col(band)[is_inside]))
}

#' The upper triangle of half the loss's Hessian in all the blocks' coefficients
#' @noRd
compute_multinomial_information <- function(fit, scale, control) {
  basis <- fit$predictor$basis
  block_count <- length(fit$loss$classes) - 1
  check_memory(
    32 * (block_count * basis$size)^2, control, "The covariance of this multinomial fit",
    "use fewer terms or levels"
  )
  design <- encode_design(get_active_frame(fit), fit, fit$predictor$null_basis)
  model <- list(basis = basis, control = control)
  compute_crossprod <- function(weights) {
    information <- compute_weighted_information(design, model, weights)$information
    index <- index_band_entries(information$band, basis$dense_size)
    product <- matrix(0, basis$size, basis$size)
    product[index$entries] <- information$band[index$is_inside]
    product[seq_len(basis$dense_size), ] <- information$border
    product[, seq_len(basis$dense_size)] <- t(information$border)
    product
  }
  link <- take_rows(fit$fitted, fit$active %||% TRUE)
  compute_multinomial_curvature(fit, link, design, scale)$
    compute_information(list(column_count = basis$size, compute_crossprod = compute_crossprod))
}

#' The covariance of all the blocks' coefficients, without the scale
#' @noRd
invert_multinomial_precision <- function(information, basis, log_variances) {
  band <- scale_penalty(basis, log_variances)
  penalty <- apply(diag(basis$size), 2, multiply_band, band = band)
  precision <- information + kronecker(diag(nrow(information) / basis$size), penalty)
  chol2inv(tryCatch(chol(precision), error = function(error) abort_singular_posterior()))
}

#' `compute_variances()` from small covariance matrices, in chunks that overlap by one row
#' @noRd
summarise_joint_variances <- function(functional, with_correlations, compute_covariance) {
  row_count <- nrow(functional$null)
  rows <- do.call(order, unname(asplit(cbind(functional$inputs$values, functional$null), 2)))
  variances <- covariances <- numeric(row_count)
  for (chunk in split_indices(row_count, 128)) {
    own <- rows[union(chunk, min(max(chunk) + 1, row_count))]
    covariance <- compute_covariance(subset_functional(functional, own))
    variances[own] <- pmax(diag(covariance), 0)
    first <- seq_len(length(own) - 1)
    covariances[chunk[first]] <- covariance[cbind(first, first + 1)]
  }
  products <- variances[rows[-1]] * variances[rows[-row_count]]
  list(
    variances = variances, order = rows,
    correlations = if (with_correlations) covariances[-row_count] / sqrt(products)
  )
}
