# Entries of a joint covariance, and Gaussian draws, from a function `compute_covariance()` that
# gives the covariance matrix of any functional's rows.

#' Some entries of the covariance of a functional's rows, in time linear in their number
#' @param pairs An integer matrix of two columns. Pairs that share rows should be adjacent.
#' @noRd
compute_entries_in_chunks <- function(compute_covariance, functional, pairs) {
  as.double(unlist(lapply(split_indices(nrow(pairs), covariance_chunk_pairs), function(chunk) {
    rows <- unique(c(pairs[chunk, ]))
    covariance <- compute_covariance(subset_functional(functional, rows))
    covariance[matrix(match(pairs[chunk, ], rows), ncol = 2)]
  })))
}

#' A matrix of standard normal draws
#' @noRd
draw_normals <- function(row_count, count) {
  `dim<-`(stats::rnorm(row_count * count), c(row_count, count))
}

#' The `factor` and `pivots` of a covariance matrix that may be singular
#' @param sizes A numeric vector: the variances to which its rounding errors are proportional.
#' @noRd
factorize_covariance <- function(covariance, control, sizes = diag(covariance)) {
  # One size serves all rows whose variance is within rounding error of zero.
  sizes <- pmax(sizes, min_relative_pivot_size * max(sizes, 0))
  compute_pivoted_cholesky(covariance, sizes, get_thread_count(control))
}

#' A matrix with `count` draws, in columns, of mean zero and a given `covariance`
#' @noRd
draw_gaussian <- function(covariance, count, control, sizes = diag(covariance)) {
  threads <- get_thread_count(control)
  normals <- draw_normals(nrow(covariance), count)
  draws <- .Call(ffi_apply_cholesky, covariance, draw_jitter, normals, threads)
  if (!is.null(draws)) {
    return(draws)
  }
  # Pivoting takes several times as long, but allows for zero variances and more rounding error.
  factor <- factorize_covariance(covariance, control, sizes)$factor
  multiply_matrices(factor, take_rows(normals, seq_len(ncol(factor))), threads)
}

#' Whether a functional has few enough rows to factorise their whole covariance matrix
#' @param max_rows A number: the limit that time sets.
#' @noRd
can_factorize_rows <- function(functional, control, max_rows = max_exact_draw_rows) {
  row_count <- nrow(functional$null)
  row_count <= max_rows && estimate_covariance_bytes(row_count) <= control$max_memory
}

#' The memory for a covariance matrix and the temporary copies that computing it takes
#' @noRd
estimate_covariance_bytes <- function(row_count) {
  32 * row_count^2
}

#' Draws of the remainder, the part of f outside its explicit basis, in time linear in the rows
#'
#' This is a full-scale approximation. The remainder is drawn at some
#' anchor rows, and then in blocks of adjacent rows, each conditional on the anchors. The covariance
#' within a block is exact. So is that between blocks, if the anchors determine the remainder.
#' @param compute_covariance A function: the remainder's covariance.
#' @param fractions A numeric vector: the remainder's fraction of each row's variance.
#' @noRd
draw_remainder <- function(compute_covariance, functional, fractions, count, control) {
  draws <- matrix(0, length(fractions), count)
  rows <- which(fractions > max_omitted_variance)
  if (length(rows) == 0) {
    return(draws)
  }
  functional <- subset_functional(functional, rows)
  if (can_factorize_rows(functional, control)) {
    draws[rows, ] <- draw_gaussian(compute_covariance(functional), count, control)
    return(draws)
  }
  ordering <- order_functional_rows(functional)
  anchors <- ordering[unique(round(seq(1, length(rows), length.out = remainder_block_rows)))]
  covariance <- compute_covariance(subset_functional(functional, anchors))
  cholesky <- factorize_covariance(covariance, control, diag(covariance) / min_anchor_precision)
  anchors <- anchors[cholesky$pivots]
  root <- t(cholesky$factor[cholesky$pivots, , drop = FALSE])
  normals <- draw_normals(length(anchors), count)
  for (block in split_indices(length(rows), remainder_block_rows)) {
    own <- seq_along(block)
    covariance <- compute_covariance(subset_functional(functional, c(ordering[block], anchors)))
    loadings <- whiten(root, covariance[-own, own, drop = FALSE])
    conditional <- covariance[own, own, drop = FALSE] -
      compute_symmetric_crossprod(loadings, loadings)
    draws[rows[ordering[block]], ] <- multiply_matrices(t(loadings), normals) +
      draw_gaussian(conditional, count, control, diag(covariance)[own] / min_anchor_precision)
  }
  draws
}

#' The lexicographic order of a functional's rows. The columns with the fewest distinct values come
#' first, so that each curve's rows are adjacent.
#' @param ... Functionals of one row count, whose columns are all keys.
#' @noRd
order_functional_rows <- function(...) {
  values <- do.call(cbind, lapply(list(...), function(x) cbind(x$inputs$values, x$null)))
  keys <- lapply(seq_len(ncol(values)), function(j) values[, j])
  keys <- keys[order(lengths(lapply(keys, unique)))]
  do.call(order, c(keys, list(seq_len(nrow(values)))))
}
