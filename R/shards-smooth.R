# Each shard's terms in the Newton system of a smooth loss, and in the sums of the finished fit.

#' X theta on the rows of a problem from `build_shard_problem()`
#' @param theta A numeric matrix with a column for each function.
#' @noRd
apply_landmark_features <- function(problem, theta) {
  is_null <- seq_len(nrow(theta)) <= ncol(problem$null_basis)
  values <- problem$null_basis %*% theta[is_null, , drop = FALSE]
  if (all(theta[!is_null, ] == 0)) {
    return(values)
  }
  alpha <- problem$landmarks$transform %*% theta[!is_null, , drop = FALSE]
  values +
    .Call(ffi_apply_kernel, problem$kernel, problem$x, problem$landmarks$x, alpha, problem$threads)
}

#' Convert a multinomial's theta from a column for each class contrast to one for each class
#' @noRd
expand_class_coefficients <- function(theta, loss) {
  if (is_multiclass(loss)) tcrossprod(theta, build_class_contrasts(loss)) else theta
}

#' The loss's `value` at `f`, and if that is finite the fields of `ffi_compute_loss_curvature`
#' @param spec A list from `new_loss_spec()`.
#' @noRd
compute_loss_derivatives <- function(spec, f, weights) {
  if (spec$kind == "called") {
    return(spec$evaluate(as.vector(f), weights, TRUE))
  }
  blocks <- diag(1, ncol(f))[as.vector(col(f)), , drop = FALSE]
  derivatives <- .Call(ffi_compute_loss_curvature, spec, f, blocks)
  c(list(value = derivatives$loss), derivatives)
}

#' One shard's terms in the sums that `new_iterate()` takes
#' @param needs_gram A flag: whether to return X'X as `gram`.
#' @noRd
compute_shard_derivatives <- function(design, landmarks, theta, needs_gram) {
  problem <- build_shard_problem(design, landmarks)
  f <- apply_landmark_features(problem, expand_class_coefficients(theta, design$loss))
  spec <- build_problem(design$loss, design)[[1]]
  derivatives <- compute_loss_derivatives(spec, f, design$weights)
  if (!is.finite(derivatives$value)) {
    return(list(loss = Inf))
  }
  n <- nrow(f)
  compute_moments <- function(weights, vectors = NULL) {
    .Call(ffi_compute_landmark_moments, problem, weights, vectors)
  }
  curvatures <- diagonals <- list(derivatives$working)
  block_squares <- NULL
  if (ncol(f) > 1) {
    # A multinomial's Hessian is a sum over class pairs, weighted by minus its off-diagonal entries.
    get_block <- function(k, l) derivatives$hessian_products[(k - 1) * n + seq_len(n), l]
    pairs <- list_class_pairs(design$loss)
    curvatures <- lapply(Map(get_block, pairs[1, ], pairs[2, ]), `-`)
    diagonals <- lapply(seq_len(ncol(f)), function(k) get_block(k, k))
    sum_squares <- function(blocks) sum(unlist(blocks)^2 / design$weights)
    block_squares <- c(sum_squares(diagonals), 2 * sum_squares(curvatures))
  }
  first <- compute_moments(curvatures[[1]], matrix(derivatives$score, n))
  list(
    loss = derivatives$value, score = first$products,
    crosses = c(list(first$cross), lapply(curvatures[-1], function(x) compute_moments(x)$cross)),
    linear_rows = as.double(sum(derivatives$working == 0 & derivatives$score != 0)),
    block_squares = block_squares, trace = sum(unlist(diagonals)),
    score_squares = sum(derivatives$score^2),
    gram = if (needs_gram) compute_moments(rep(1, n))$cross
  )
}

#' An iterate of Newton's method
#' @param sums A list from `compute_shard_derivatives()`, summed over the shards.
#' @param theta A numeric matrix: one column, or one for each of `build_class_contrasts()`.
#' @param rounding_error A number: a bound on the error in the loss from summing over landmarks.
#' @return A list of `theta`, `rounding_error` and:
#' * `loss`, `score`, `information`: the loss, minus half its gradient, and half its Hessian.
#' * `linear_rows`: the number of rows where the loss has a slope but no curvature.
#' * `class_information`: a multinomial's diagonal Hessian block for each class, or `NULL`.
#' * `coupling`: the squared norm of the Hessian in f over that of its diagonal blocks.
#' @noRd
new_iterate <- function(sums, theta, loss, rounding_error = 0) {
  iterate <- list(
    theta = theta, loss = sums$loss, score = sums$score, information = sums$crosses[[1]],
    linear_rows = sums$linear_rows, coupling = 1, rounding_error = rounding_error
  )
  if (!is_multiclass(loss) || !is.finite(sums$loss)) {
    return(iterate)
  }
  contrasts <- build_class_contrasts(loss)
  pairs <- list_class_pairs(loss)
  iterate$score <- sums$score %*% contrasts
  iterate$information <- 0
  for (k in seq_len(ncol(pairs))) {
    difference <- contrasts[pairs[1, k], ] - contrasts[pairs[2, k], ]
    iterate$information <- iterate$information + tcrossprod(difference) %x% sums$crosses[[k]]
  }
  iterate$class_information <- lapply(seq_along(loss$classes), function(class) {
    Reduce(`+`, sums$crosses[colSums(pairs == class) > 0])
  })
  squares <- sums$block_squares
  iterate$coupling <- if (squares[1] > 0) 1 + squares[2] / squares[1] else 2
  iterate
}

#' One shard's terms in the `sums` of a finished fit. If `has_expected_curvature()`, they include
#' the total `weight`, and X'W X at the rows' own weights as `cross`.
#' @param totals A list from `new_fit_totals()`.
#' @noRd
compute_fit_sums <- function(design, landmarks, theta, totals) {
  problem <- build_shard_problem(design, landmarks)
  f <- apply_landmark_features(problem, expand_class_coefficients(theta, design$loss))
  spec <- build_problem(design$loss, design)[[1]]
  sums <- summarise_shard_fit(design, design$loss, spec, f, totals)
  if (has_expected_curvature(design$loss)) {
    sums$cross <- .Call(ffi_compute_landmark_moments, problem, design$weights, NULL)$cross
    sums$weight <- sum(design$weights)
  }
  sums
}

#' What each shard needs to know of all the shards: the response's `centre`, whether it
#' `has_classes`, the `deviance`, the total `weight` and the number of `rows`
#' @noRd
new_fit_totals <- function(sample_design, loss, deviance) {
  list(
    centre = if (is.numeric(sample_design$y)) compute_response_mean(sample_design),
    has_classes = !is.null(loss$classes) &&
      !is.null(as_classes(sample_design$outcome$response, loss)),
    deviance = deviance, weight = sample_design$global_statistics$sums$weight,
    rows = sample_design$total_rows
  )
}

#' `compute_fit_sums()` at given values of the functions
#' @param spec A list from `new_loss_spec()`, for the shard.
#' @param f A numeric matrix: the link without its offset and start, with a column per function.
#' @noRd
summarise_shard_fit <- function(design, loss, spec, f, totals) {
  fit <- list(loss = loss, data = design["outcome"])
  fit$fitted <- f + compute_start_offset(design, spec$start)
  sums <- if (!is_multiclass(loss)) {
    summarise_scores(compute_loss_derivatives(spec, f, design$weights))
  }
  sums$clamped <- !is.null(spec$clamped) && spec$clamped(as.vector(f))
  if (totals$has_classes) sums$confusion <- summarise_residuals(fit, TRUE)$confusion + 0
  if (loss$is_regression) {
    sums <- c(sums, compute_response_sums(design, totals$centre))
    return(c(sums, list(squares = sum_squared_residuals(fit))))
  }
  if (isTRUE(loss$floors_zeros)) sums$half_deviance <- compute_half_deviance(fit)
  family <- get_likelihood_family(loss)
  if (!is.null(family)) {
    # A family's `aic()` estimates the dispersion as the deviance per row or per unit of weight.
    is_per_row <- family$family == "gaussian"
    fraction <- if (is_per_row) nrow(f) / totals$rows else sum(design$weights) / totals$weight
    is_grouped <- isTRUE(design$global_statistics$sums$grouped_rows > 0)
    sums$log_likelihood <-
      compute_log_likelihood(fit, design$outcome, totals$deviance, fraction, is_grouped)
  }
  sums
}

#' One shard's `summarise_parameter_score()`
#' @param start A numeric vector: the null-space coefficients that `theta` excludes.
#' @noRd
compute_shard_parameter_score <- function(design, landmarks, theta, start, loss) {
  f <- apply_landmark_features(build_shard_problem(design, landmarks), theta)
  summarise_parameter_score(loss, design, f + compute_start_offset(design, start))
}
