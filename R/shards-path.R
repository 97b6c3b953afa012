# The lambda path of a smooth loss on shards. C's lambda search is the one used in memory; it calls
# back to Newton's method in R for each lambda.

#' Add to a `path_shards` the loss's `spec`, the `objective`, its `minimiser`, and the `method` that
#' `ffi_evaluate_callback_path` takes
#' @param design_effect A number from `compute_design_effects()`.
#' @noRd
as_newton_path <- function(path, design_effect) {
  loss <- path$settings$loss
  row_count <- count_rows(path$sharded_design)
  spec <- build_global_spec(loss, path$design)
  path$spec <- spec
  path$settings$specs <- list(spec)
  path$settings$warm_starts <- new_warm_start(row_count)
  path$objective <- new_shard_objective(path$sharded_design, path$landmarks, spec)
  path$minimiser <- new_warm_start_minimiser(path$objective)
  tuning <- path$settings$tuning
  adjustment <- new_criterion_adjustment(tuning, tuning$adjustment$redundant_rows, spec = spec)
  path$method <- c(path$objective[c("gram", "null_rank", "curvature")], list(
    dispersion = spec$dispersion * design_effect, amplitude_rate = spec$amplitude_rate,
    rows = row_count, adjustment = adjustment,
    value_count = length(path$objective$predict_sample(path$objective$initial_iterate$theta))
  ))
  class(path) <- c("path_newton", class(path))
  path
}

# The result also has the last `iterate` of Newton's method.
#' @export
run_solver.path_newton <- function(path, options) { # nolint: object_name_linter.
  minimum <- NULL
  method <- c(path$method, minimise = function(lambda) {
    minimum <<- path$minimiser(lambda, options, options$is_final)
    values <- path$objective$predict_sample(minimum$iterate$theta)
    c(minimum$report, list(values = as.vector(values)))
  })
  options["lambda"] <- list(unique(options$lambda))
  result <- .Call(ffi_evaluate_callback_path, method, options)
  c(result, list(iterate = minimum$iterate))
}

# The result also has a `summary` for the stored fit, and the coefficients `theta`.
#' @export
solve_at.path_newton <- function(path, selections, history = NULL) { # nolint: object_name_linter.
  loss <- path$settings$loss
  fit <- solve_response(path, selections[[1]])
  theta <- fit$iterate$theta
  totals <- new_fit_totals(path$design, loss, 2 * fit$point$loss)
  sums <- reduce_chunks(
    path$sharded_design, compute_fit_sums, add_recursively, path$landmarks, theta, totals,
    description = "summarising the fit"
  )
  coefficients <- asplit(expand_class_coefficients(theta, loss), 2)
  list(
    results = list(fit$selection),
    solutions = lapply(coefficients, as_shard_solution, path$spec$start, path$landmarks$features),
    converged = check_convergence(c(fit, is_clamped = sums$clamped > 0), loss),
    approximate_df = is_multiclass(loss), theta = theta,
    summary = list(
      information = fit$iterate$information, scores = matrix(fit$iterate$score), sums = sums,
      dispersion = path$spec$dispersion
    )
  )
}

#' @export
sum_parameter_scores.path_newton <- function(path, solution, loss) { # nolint: object_name_linter.
  reduce_chunks(
    path$sharded_design, compute_shard_parameter_score, `+`, path$landmarks, solution$theta,
    path$spec$start, loss,
    description = "estimating the loss's parameters"
  )
}

#' The objective that `minimise_by_newton()` takes
#' @param design A `design_shards` from `add_global_statistics()`.
#' @param spec A list from `new_loss_spec()`, for the sample design.
#' @return A list of:
#' * `evaluate(theta)`: an iterate from `new_iterate()`, at the cost of one pass.
#' * `predict_sample(theta)`: X theta on the rows of the sample design.
#' * `initial_iterate`, `initial_loss`: the iterate at theta = 0, and its absolute loss.
#' * `null_rank`, `gram`: the number of null-space columns, and X'X.
#' * `curvature`, `scale`: as in `rk_method` and `rk_loss`.
#' @noRd
new_shard_objective <- function(design, landmarks, spec) {
  loss <- design$context$encoding$loss
  row_count <- count_rows(design)
  problem <- build_shard_problem(design$sample_design, landmarks)
  null_rank <- ncol(problem$null_basis)
  transform <- landmarks$features$transform
  sum_derivatives <- function(theta, needs_gram = FALSE) {
    reduce_chunks(
      design, compute_shard_derivatives, merge_derivatives, landmarks, theta, needs_gram,
      description = "taking a Newton step"
    )
  }
  theta <- matrix(0, null_rank + ncol(transform), max(length(loss$classes) - 1, 1))
  sums <- sum_derivatives(theta, TRUE)
  if (!is.finite(sums$loss)) check_solver_status(list(failure = "domain"))
  if (!all(is.finite(sums$gram))) check_solver_status(list(failure = "not_finite"))
  iterate <- new_iterate(sums, theta, loss)
  function_count <- ncol(expand_class_coefficients(theta, loss))
  curvatures <- c(
    iterate$coupling * sums$trace / row_count / function_count,
    sqrt(sums$score_squares / row_count) / spec$scale, mean(design$sample_design$weights)
  )
  kernel_bound <- max(abs(compute_kernel_matrix(design$sample_design$bound, landmarks$centers)))
  evaluate <- function(theta) {
    sums <- sum_derivatives(theta)
    f_bound <- kernel_bound * sum(abs(transform %*% theta[row(theta)[, 1] > null_rank, ]))
    rounding_error <- 4 * .Machine$double.eps * f_bound * sqrt(sum(sums$score_squares))
    new_iterate(sums, theta, loss, rounding_error)
  }
  list(
    evaluate = evaluate, predict_sample = function(theta) apply_landmark_features(problem, theta),
    initial_iterate = iterate, initial_loss = abs(sums$loss), null_rank = null_rank,
    gram = sums$gram, curvature = curvatures[curvatures > 0][1], scale = spec$scale
  )
}

#' `minimise_by_newton()` as a function of `lambda`, `control` and `is_final`, warm-started from the
#' earlier solution that is nearest in log lambda
#' @noRd
new_warm_start_minimiser <- function(objective) {
  last <- list(lambda = Inf, iterate = objective$initial_iterate)
  lambdas <- numeric()
  thetas <- list()
  choose_start <- function(lambda) {
    distance <- abs(log(c(last$lambda, lambdas) / lambda))
    distance[is.nan(distance)] <- 0
    nearest <- which.min(distance) - 1
    if (lambda == Inf && distance[nearest + 1] > 0) {
      objective$initial_iterate
    } else if (nearest == 0) {
      last$iterate
    } else {
      objective$evaluate(thetas[[nearest]])
    }
  }
  function(lambda, control, is_final) {
    minimum <- minimise_by_newton(objective, choose_start(lambda), lambda, control, is_final)
    last <<- c(minimum, lambda = lambda)
    lambdas <<- c(lambdas, lambda)
    thetas <<- c(thetas, list(minimum$iterate$theta))
    minimum
  }
}
