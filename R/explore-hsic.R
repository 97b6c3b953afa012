# Chooses the fastest algorithm for the HSIC under many permutations, from the matrices' ranks.

#' A list of `statistic()`, which maps a matrix with a permutation of the second sample in each
#' column to their HSICs; and `variances`, the mean diagonal of each centred matrix
#' @param samples A list of two bound samples.
#' @noRd
select_hsic_method <- function(samples) {
  n <- count_variable_rows(samples[[1]]$points)
  control <- samples[[1]]$control
  factors <- lapply(samples, function(sample) {
    factor <- factorize_kernel_operator(sample, min(n, 300))$factor
    if (!is.null(factor)) factor - rep(colMeans(factor), each = n)
  })
  ranks <- vapply(factors, function(factor) ncol(factor) %||% Inf, 1)
  fits_in_memory <- 8 * n^2 <= control$max_memory
  if (all(ranks < Inf) && (prod(ranks) <= 3 * n || !fits_in_memory)) {
    return(list(
      statistic = function(orders) {
        threads <- get_thread_count(control)
        .Call(ffi_compute_low_rank_hsic, factors[[1]], factors[[2]], orders, threads)
      },
      variances = vapply(factors, function(factor) sum(factor^2) / n, 1)
    ))
  }
  if (min(ranks) == Inf) {
    check_memory(8 * n^2, control, paste("Testing", format_count(n, "row"), "with these kernels"))
  }
  means <- lapply(samples, function(sample) drop(apply_kernel_operator(sample, rep(1 / n, n))))
  variances <- vapply(1:2, function(k) mean(compute_kernel_diagonal(samples[[k]]) - means[[k]]), 1)
  list(variances = variances, statistic = function(orders) {
    if (fits_in_memory) {
      return(.Call(ffi_compute_hsic, samples[[1]]$engine, samples[[2]]$engine, means[[2]], orders))
    }
    low <- which.min(ranks)
    if (low == 1) orders <- apply(orders, 2, order)
    compute_hsic_matrix_free(samples[[3 - low]], factors[[low]], orders)
  })
}

#' tr(B'K B) / n^2 for each permutation of the rows of B, without storing K
#' @param factor A numeric matrix with centred columns: the other sample's Cholesky factor, B.
#' @param orders An integer matrix with a permutation in each column.
#' @noRd
compute_hsic_matrix_free <- function(sample, factor, orders) {
  n <- nrow(factor)
  batch_size <- ceiling(32 / max(ncol(factor), 1)) # columns per pass, to amortise K
  unlist(lapply(split_indices(ncol(orders), batch_size), function(block) {
    permuted <- matrix(factor[orders[, block], ], n)
    quadratic_forms <- colSums(permuted * apply_kernel_operator(sample, permuted))
    rowSums(matrix(quadratic_forms, length(block))) / n^2
  }))
}
