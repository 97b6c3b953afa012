# Squared loss on shards: one pass for the normal equations serves every lambda.

#' Add the `moments` of all the rows to a `path_shards`, and the null-space coefficients `start`
#' that were subtracted from the responses
#' @noRd
as_moments_path <- function(path) {
  sample_design <- path$design
  # Subtracting the sample's null-space fit avoids cancellation from a large mean or trend.
  roots <- sqrt(sample_design$weights)
  start <- qr.coef(qr(sample_design$basis$basis * roots), as.matrix(sample_design$y) * roots)
  path$start <- replace(start, is.na(start), 0)
  path$moments <- reduce_chunks(
    path$sharded_design, compute_shard_moments, add_recursively,
    path$landmarks, path$start, compute_response_mean(sample_design),
    description = "summing the moments"
  )
  class(path) <- c("path_moments", class(path))
  path
}

#' One shard's X'WX as `cross`, X'Wy as `products` and y'Wy as `total`, for the responses less their
#' `start`; and its `sums` about `centre`
#' @noRd
compute_shard_moments <- function(design, landmarks, start, centre) {
  weights <- design$weights
  y <- design$y - design$basis$basis %*% start
  problem <- build_shard_problem(design, landmarks)
  c(
    .Call(ffi_compute_landmark_moments, problem, weights, weights * y),
    list(total = colSums(weights * y^2), sums = compute_response_sums(design, centre))
  )
}

#' @export
run_solver.path_moments <- function(path, options) { # nolint: object_name_linter.
  moments <- path$moments
  magnitudes <- apply(abs(as.matrix(path$design$y)), 2, max)
  varies <- sqrt(moments$total / moments$sums$weight) > 8 * .Machine$double.eps * magnitudes
  lapply(seq_along(varies), function(j) {
    problem <- list(
      cross = moments$cross, products = moments$products[, j] * varies[j],
      total = moments$total[j] * varies[j], rows = count_rows(path$sharded_design),
      null_rank = ncol(path$design$basis$basis)
    )
    check_solver_status(.Call(ffi_fit_moments, problem, options), path$backend)[[1]]
  })
}

# The result also has a `summary` for the stored fit.
#' @export
solve_at.path_moments <- function(path, selections, history = NULL) { # nolint: object_name_linter.
  result <- NextMethod()
  result$solutions <- lapply(seq_along(selections), function(j) {
    theta <- c(selections[[j]]$beta, selections[[j]]$expansion)
    as_shard_solution(theta, path$start[, j], path$landmarks$features)
  })
  thetas <- do.call(cbind, lapply(selections, function(x) c(x$beta, x$expansion)))
  result$summary <- list(
    information = path$moments$cross, sums = path$moments$sums,
    scores = path$moments$products - path$moments$cross %*% thetas
  )
  tuning <- path$settings$tuning
  if (tuning$criterion != "reml") {
    return(result)
  }
  contrasts <- count_rows(path$sharded_design) - ncol(path$design$basis$basis) -
    tuning$adjustment$redundant_rows
  add_scores <- function(record, field) {
    values <- record[[field]]$value - record[[field]]$prior
    record[[field]]$score <- compute_reml_score(values, contrasts, path$moments$sums$log_weights)
    record
  }
  result$results <- lapply(selections, add_scores, "trials")
  result$history <- lapply(history, add_scores, "statistics")
  result
}
