# Draws from the posterior of an additive fit: its coefficients through the bordered factor, the
# effects of new groups from their prior, and the smooths' remainder.

#' `draw_deviations()` for an additive fit
#' @param system A list from `new_additive_system()`.
#' @param coefficients A matrix with `count` draws of the coefficients, or `NULL` to draw them.
#' @noRd
draw_additive_deviations <- function(system, functional, count, coefficients = NULL) {
  coefficients <- coefficients %||%
    system$solve(draw_bordered(system$factor, count, system$threads))
  raw_coefficients <- transform_rows(system$basis, coefficients)
  smooths <- system
  smooths$basis$blocks <- Filter(function(block) block$kind != "random", system$basis$blocks)
  row_count <- nrow(functional$null)
  draws <- matrix(0, row_count, count)
  fractions <- numeric(row_count)
  for (chunk in split_indices(row_count, compute_additive_chunk_size(system))) {
    rows <- as_sparse_rows(system, subset_functional(functional, chunk))
    draws[chunk, ] <- .Call(ffi_apply_model_matrix, rows$matrix, raw_coefficients) +
      rows$loadings %*% crossprod(rows$directions, coefficients)
    fractions[chunk] <- compute_remainder_covariance(smooths, rows, rows, TRUE) /
      compute_sparse_variances(system, rows)
  }
  compute_remainder <- function(part) {
    rows <- as_sparse_rows(system, part)
    compute_remainder_covariance(smooths, rows, rows)
  }
  draws + draw_new_groups(system, functional, count) +
    draw_remainder(compute_remainder, functional, fractions, count, system$fit$control)
}

#' Draws, in columns, whose covariance is the bordered matrix that has a given `factor`
#'
#' With the blocks M, U and L of `rk_bordered_factor()`, that matrix is G G' for G = [M U; 0 L].
#' @noRd
draw_bordered <- function(factor, count, threads) {
  border <- factor$border
  border[row(border) < col(border) & col(border) <= nrow(border)] <- 0
  normals <- draw_normals(ncol(border), count)
  size <- ncol(factor$band)
  bandwidth <- nrow(factor$band) %/% 2
  banded <- matrix(0, size, count)
  for (k in seq_len(min(bandwidth + 1, size)) - 1) {
    columns <- seq_len(size - k)
    banded[columns + k, ] <- banded[columns + k, ] +
      factor$band[bandwidth + 1 + k, columns] * normals[nrow(border) + columns, ]
  }
  rbind(multiply_matrices(border, normals, threads), banded)
}

#' Draws of the random effects of the groups that the training data lack, at a functional's rows
#' @noRd
draw_new_groups <- function(system, functional, count) {
  fit <- system$fit
  terms <- functional$terms %||% fit$predictor$terms
  draws <- 0
  for (block in select_term_blocks(system$basis, terms)) {
    if (block$kind != "random" || all(match_levels(block, functional$inputs$values) > 0)) next
    groups <- identify_groups(block, list(functional$inputs), fit$layout)
    deviations <- exp(fit$predictor$log_variances[block$components] / 2)
    effects <- lapply(deviations, function(sd) sd * draw_normals(max(groups), count))
    for (summand in list_block_summands(block, functional, terms)) {
      weights <- summand$dense * (summand$multipliers %||% 1) * (summand$codes == 0)
      for (j in seq_along(effects)) draws <- draws + weights[, j] * take_rows(effects[[j]], groups)
    }
  }
  draws
}
