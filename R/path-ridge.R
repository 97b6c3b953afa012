# The path of a single ridge solve. C scans the lambdas of every response and solves at the best in
# one call, so a selection already holds its solution.

# The cost of a degree of freedom in modified GCV, as in src/optimize/criterion.h.
modified_gcv_gamma <- 1.4

#' @param response An index.
#' @export
#' @noRd
evaluate_lambdas.path_ridge <- function(path, lambdas, response = 1, # nolint: object_name_linter.
                                        ...) {
  path$design$y <- as.matrix(path$design$y)[, response]
  tuning <- path$settings$tuning
  tuning[c("lambda", "df")] <- list(lambdas, NULL)
  list(path_points = check_solver_status(run_solver(path, tuning), path$backend)[[1]]$trials)
}

#' @export
select_lambda.path_ridge <- function(path, is_ranked = FALSE) { # nolint: object_name_linter.
  run_solver(path, path$settings$tuning)
}

#' @export
solve_at.path_ridge <- function(path, selections, history = NULL) { # nolint: object_name_linter.
  converged <- check_rounding(path, selections, history)
  list(results = selections, solutions = selections, converged = converged)
}

# The deviations from the pooled response are orthogonal to every function of the model, so they
# change only the alphas and the loss.
#' @export
run_solver.path_ridge <- function(path, options) { # nolint: object_name_linter.
  design <- path$design
  pooled <- pool_response(design, options)
  options$adjustment <- pooled$adjustment
  results <- .Call(ffi_fit_squared, path$backend$problem, pooled$y, options)
  for (j in if (is.null(results$failure)) which(pooled$within > 0)) {
    deviations <- (if (is.matrix(design$y)) design$y[, j] else design$y) - pooled$y[, j]
    statistics <- results[[j]]$statistics
    lambda <- statistics[["lambda"]]
    # At lambda = 0 alpha is the minimum-norm solution, which has no part in the deviations.
    if (lambda > 0) results[[j]]$alpha <- results[[j]]$alpha + design$weights * deviations / lambda
    results[[j]]$statistics[["loss"]] <- statistics[["loss"]] + pooled$within[j]
  }
  results
}

#' The exact ridge path of a design, whatever its number of rows
#' @param criterion A string.
#' @param name A string: the back end's.
#' @noRd
build_ridge_path <- function(design, control, criterion = "reml",
                             name = select_factorisation(design)) {
  loss <- loss_squared()
  tuning <- resolve_criterion(new_tuning(NULL, NULL, criterion, NULL), loss)
  settings <- list(loss = loss, control = control, tuning = tuning)
  build_path(design, build_backend(design, settings, name), settings)
}

#' The `alpha` and the `predictor` of ridge fits to some columns at one lambda
#' @param y A numeric vector or matrix.
#' @param lambda A number.
#' @param ... Passed to `build_ridge_path()`.
#' @noRd
smooth_columns <- function(design, y, lambda, control, ...) {
  design$y <- y
  path <- build_ridge_path(design, control, ...)
  path$settings$tuning$lambda <- as.double(lambda)
  results <- check_solver_status(select_lambda(path), path$backend)
  alpha <- bind_results(results, "alpha")
  list(alpha = alpha, predictor = build_predictor(path$backend, design, results, alpha))
}

#' The response that a squared-loss criterion sees, `y`, and its `adjustment`
#'
#' If the tuning `pools_sites`, `y` is the response less its pure error: each row's site mean, plus
#' the least-squares fit within sites of any null-space terms that vary there. The result then has:
#'   within          each response's sum of squares of pure error
#'   within_rank     the rank of those terms within sites
#'   pure_error_df   the degrees of freedom that the pure error adds to the criterion
#' @noRd
pool_response <- function(design, tuning) {
  sites <- design$sites
  if (is.null(sites) || !isTRUE(tuning$pools_sites)) {
    return(list(y = design$y, adjustment = tuning$adjustment %||% new_criterion_adjustment(tuning)))
  }
  site_count <- max(sites)
  pooled <- .Call(ffi_pool_sites, design$y, design$weights, sites, site_count)
  decomposition <- decompose_null_basis(design)
  within_rank <- decomposition$rank %||% 0
  if (within_rank > 0) pooled <- add_within_fit(pooled, decomposition, design)
  df <- min(max(pooled$replicate_df), max_pure_error_df)
  prior_rss <- df * pooled$within / pmax(pooled$replicate_df, 1)
  # Each within-site coefficient brings a row that offsets its cost in the criterion. Otherwise a
  # factor with many levels would leave modified GCV with no residual df.
  coefficient_cost <- if (tuning$criterion == "modified_gcv") modified_gcv_gamma else 1
  redundant_rows <- length(sites) - site_count - coefficient_cost * within_rank - df
  list(
    y = pooled$means, within = pooled$within, within_rank = within_rank, pure_error_df = df,
    adjustment = new_criterion_adjustment(tuning, redundant_rows, prior_rss)
  )
}

#' Move the null space's fit within sites from the pure error to the `means`
#' @param pooled A list from `ffi_pool_sites`.
#' @param decomposition A list from `decompose_null_basis()`.
#' @noRd
add_within_fit <- function(pooled, decomposition, design) {
  deviations <- as.matrix(design$y) - pooled$means
  coefficients <- regress_within_sites(decomposition, deviations, design$weights)
  fitted <- decomposition$deviations %*% coefficients
  within <- unname(colSums(design$weights * (deviations - fitted)^2))
  # Like copies, rows that the null space fits exactly say nothing about the noise level.
  has_pure_error <- within > .Machine$double.eps * pooled$within
  list(
    means = pooled$means + fitted, within = within * has_pure_error,
    replicate_df = pmax(pooled$replicate_df - decomposition$rank, 0) * has_pure_error
  )
}
