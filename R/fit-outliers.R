# Under a loss with linear tails, a remote response adds only a constant to the objective, but that
# constant can dominate every relative tolerance. Winsorizing it changes no fit that stays short of
# the limit.

#' What `minimise_objective()` would give, computed with remote responses winsorized. `NULL` if
#' there are none, or if the fit comes half way to the limit.
#' @param plan An `rkhs_tuning_plan`.
#' @noRd
minimise_winsorized <- function(plan) {
  loss <- plan$settings$loss
  if (!loss$is_robust || !plan$settings$tuning$cross_validated) {
    return(NULL)
  }
  y <- plan$design$y
  half_width <- winsorizing_limit * plan$final_specs[[1]]$scale + 4 * get_tail_start(loss)
  if (max(y) - min(y) <= half_width) {
    return(NULL)
  }
  center <- stats::median(y)
  plan$design$y <- pmin(pmax(y, center - half_width), center + half_width)
  excess <- y - plan$design$y
  rows <- which(excess != 0)
  if (length(rows) == 0) {
    return(NULL)
  }
  plan$settings$specs <- plan$final_specs <- build_problem(loss, plan$design)
  solved <- defer_warnings(minimise_objective(plan))
  result <- solved$value
  if (max(abs(bind_results(result$solutions, "fitted") - center)) > half_width / 2) {
    return(NULL)
  }
  for (condition in solved$warnings) warning(condition)
  weights <- plan$design$weights
  constants <- colSums(weights[rows] * excess[rows] * compute_tail_slopes(loss, excess[rows]))
  result$conformal_residuals <- NULL
  add_to_loss(result, constants, sum(weights))
}

#' @param result A list from `minimise_objective()`.
#' @param constants A numeric vector: what to add to each response's loss.
#' @param total_weight A number: what cross-validation scores are divided by.
#' @noRd
add_to_loss <- function(result, constants, total_weight) {
  result$results <- Map(function(selection, constant) {
    selection$statistics[["loss"]] <- selection$statistics[["loss"]] + constant
    selection$trials$score <- selection$trials$score + constant / total_weight
    selection
  }, result$results, constants)
  result$history <- lapply(result$history, function(trial) {
    trial$statistics$score <- trial$statistics$score + constants / total_weight
    trial
  })
  result
}
