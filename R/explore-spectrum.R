# The leading eigenpairs of a kernel under a measure, which Mercer expansions and kernel PCA share.

#' The positive eigenvalues, `values`, of the kernel's integral operator; the `coefficients` of its
#' eigenfunctions, and those `functions` at the sample's points, both uncentred; and the trace,
#' `total`
#' @param masses A numeric vector: the measure. It is uniform if `centred`.
#' @param centred A flag: whether to subtract the mean embedding.
#' @noRd
compute_operator_spectrum <- function(sample, masses, rank, centred) {
  n <- length(masses)
  trace <- check_kernel_values(sum(masses * compute_kernel_diagonal(check_user_kernels(sample))))
  # With a trace of 1, no square overflows and rounding error has a known size.
  unit <- if (trace > 0) trace else 1
  job <- c(sample$control[c("max_iterations", "max_memory")], list(
    count = min(if (!is.null(rank)) check_number(rank, "rank", 1, whole = TRUE), sum(masses > 0)),
    roots = sqrt(masses) / sqrt(unit), centred = centred,
    noise = .Machine$double.eps * max(sqrt(n) / 2, 16)
  ))
  pairs <- compute_low_rank_eigenpairs(sample, job) %||% compute_leading_eigenpairs(sample, job)
  total <- trace / unit - pairs$removed
  if (sum(pairs$values) > total + user_kernel_tolerance * sqrt(n)) abort_indefinite_kernel()
  if (centred && total < 1e4 * job$noise) warn_rounding_error(list(sample))
  kept <- which(pairs$values > 10 * job$noise)
  signs <- vapply(kept, function(k) get_leading_sign(pairs$vectors[, k]), 1)
  multipliers <- rep(signs / pairs$values[kept] / sqrt(unit), each = n)
  list(
    values = unit * pairs$values[kept], total = unit * max(total, 0), converged = pairs$converged,
    coefficients = job$roots * pairs$vectors[, kept, drop = FALSE] * multipliers,
    functions = pairs$images[, kept, drop = FALSE] * multipliers
  )
}

#' The fields of `rk_eigenpairs`, in src/explore/spectrum.h
#' @noRd
compute_leading_eigenpairs <- function(sample, job) {
  n <- length(job$roots)
  check_memory(
    .Call(ffi_estimate_eigenpair_bytes, n, job$count), sample$control,
    paste("Finding", format_count(job$count, "eigenvalue"), "of", format_count(n, "row")),
    "lower `rank`"
  )
  pairs <- check_lapack(.Call(ffi_find_leading_eigenpairs, sample$engine, job))
  if (!pairs$converged) {
    warn(
      "not_converged", "The eigenvalues did not converge in ",
      format_count(pairs$passes, "iteration"), ", because they lie close together.\n",
      "Use a longer lengthscale, or raise `max_iterations` or `max_memory` in `rkhs_control()`."
    )
  }
  pairs
}

#' The same fields in linear time, or `NULL` unless pivoted Cholesky finds K = F F' at a low rank
#' @noRd
compute_low_rank_eigenpairs <- function(sample, job) {
  n <- length(job$roots)
  max_rank <- min(n / if (job$count > 30) 8 else 40, 300)
  factor <- if (!has_user_kernel(sample)) factorize_kernel_operator(sample, max_rank)$factor
  if (length(factor) == 0) {
    return(NULL)
  }
  scaled <- factor * job$roots
  means <- job$centred * colMeans(scaled)
  scaled <- scaled - rep(means, each = n)
  decomposition <- eigen(crossprod(scaled), symmetric = TRUE)
  kept <- seq_len(min(job$count, sum(decomposition$values > job$noise)))
  values <- decomposition$values[kept]
  directions <- decomposition$vectors[, kept, drop = FALSE]
  vectors <- scaled %*% sweep(directions, 2, sqrt(values), "/")
  # For small eigenvalues the residual K - F F' matters: scores must equal their predictions.
  images <- if (job$centred && any(values < 1e-8)) {
    apply_kernel_operator(sample, job$roots * vectors)
  } else {
    factor %*% sweep(directions, 2, sqrt(values), "*")
  }
  list(
    values = values, vectors = vectors, images = images, removed = n * sum(means^2),
    converged = TRUE
  )
}

#' The sign of a vector's largest entry in magnitude; ties go to the first
#' @noRd
get_leading_sign <- function(vector) {
  sign(vector[which.max(abs(vector) >= (1 - 1e-6) * max(abs(vector)))])
}

#' @param result The value of a C routine, which is `NULL` if LAPACK failed.
#' @noRd
check_lapack <- function(result) {
  result %||% check_solver_status(list(failure = "lapack"), NULL)
}

#' The `space`, `centers` and `coefficients` that evaluate an expansion, without any precomputed
#' matrix
#' @param coefficients A numeric matrix with a row for each point.
#' @noRd
new_kernel_expansion <- function(sample, coefficients) {
  space <- sample$space
  grams <- space$layout$variable[space$layout$gram]
  sample$points[grams] <- list(numeric(nrow(coefficients)))
  list(space = space, centers = sample$points, coefficients = coefficients)
}

evaluate_expansion <- function(expansion, newdata) {
  space <- upgrade_encoding(expansion$space)
  space$allows_new_levels <- FALSE
  values <- evaluate_at_inputs(newdata, space, "newdata", function(points) {
    apply_kernel_matrix(
      bind_kernel(space$kernel, space$layout), encode_points(points, space$layout),
      encode_points(expansion$centers, space$layout), expansion$coefficients
    )
  })
  dimnames(values) <- list(get_row_labels(newdata, nrow(values)), colnames(expansion$coefficients))
  values
}

#' Print the leading eigenvalues with their fractions of the total
#' @param x An `rkhs_mercer` or `rkhs_pca`.
#' @noRd
print_spectrum <- function(x, heading, digits) {
  writeLines(c(
    paste(heading, "from", format_count(nrow(x$expansion$coefficients), "row")),
    strwrap(paste("Kernel:", format_space(upgrade_encoding(x$expansion$space), digits)), exdent = 2)
  ))
  shown <- seq_len(min(length(x$values), 10))
  if (length(shown) > 0) {
    values <- x$values[shown]
    print(digits = digits, data.frame(
      eigenvalue = values, share = values / x$total, cumulative = cumsum(values) / x$total,
      row.names = colnames(x$expansion$coefficients)[shown]
    ))
  }
  more <- length(x$values) - length(shown)
  writeLines(as.character(c(
    if (more > 0) paste("and", more, "more"), if (!x$converged) "The eigenvalues did not converge."
  )))
  invisible(x)
}
