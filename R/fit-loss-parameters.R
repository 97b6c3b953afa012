# Alternates between the fit and the estimate of its loss's free parameters. The result is always
# the fit at the parameters that it reports, with lambda selected under them.

# The change in the log variance at which the alternation stops. The search for lambda is no more
# accurate than this. A fit of the null space alone goes on to the solver's tolerance.
loss_parameter_tolerance <- 1e-3
max_loss_parameter_rounds <- 50

#' What `minimise_objective()` gives, for a loss that `has_free_parameters()`
#' @param plan An `rkhs_tuning_plan`.
#' @noRd
minimise_with_free_parameters <- function(plan) {
  control <- plan$settings$control
  is_null_fit <- identical(plan$settings$tuning$lambda, Inf) ||
    length(list_kernel_leaves(plan$settings$kernel)) == 0
  tolerance <- if (is_null_fit) control$tolerance else loss_parameter_tolerance
  result <- run_tuning(plan)
  changes <- numeric()
  repeat {
    solved <- defer_warnings(solve_tuning_result(result))
    estimate <- estimate_at_solution(solved$value, tolerance)
    changes <- c(estimate$change, changes)
    # The starting values are never final, so that an estimate at its limit is reported as such.
    converged <- length(changes) > 1 && (abs(changes[1]) <= tolerance || is_cycling(changes))
    if (converged || length(changes) >= max_loss_parameter_rounds) break
    result <- retune_lambda(plan, result, estimate$loss)
  }
  for (condition in solved$warnings) warning(condition)
  if (!converged) {
    warn(
      "not_converged", "The estimate of ", format_list(estimate$loss$free_parameters, "`"),
      " did not converge in ", format_count(length(changes), "round"), ". The fit is exact for ",
      "the last value.\nGive the loss a fixed value, or use a larger lambda."
    )
    solved$value$converged <- FALSE
  }
  solved$value
}

#' `estimate_parameters()` at the link of a list from `solve_tuning_result()`
#' @noRd
estimate_at_solution <- function(solution, tolerance) {
  path <- solution$path
  penalised_df <- max(solution$results[[1]]$statistics[["df"]] - ncol(path$design$basis$basis), 0)
  compute_sums <- function(loss) sum_parameter_scores(path, solution, loss)
  estimate_parameters(path$settings$loss, compute_sums, penalised_df, tolerance)
}

#' Whether the last change all but undoes the one before, after the first rounds. The selected
#' lambda can jump, as on a grid, and the alternation then has no fixed point.
#' @param changes A numeric vector, with the latest first.
#' @noRd
is_cycling <- function(changes) {
  length(changes) > 3 && changes[1] / changes[2] < -0.9
}
