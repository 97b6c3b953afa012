# The steps of estimating a loss's free parameters that depend on the source of the data. The loop
# is in R/fit-loss-parameters.R.

#' The tuning result under another loss: the same kernel and back end, with lambda selected again
#' @param plan An `rkhs_tuning_plan`.
#' @param result A list from `run_tuning()`, or from this function.
#' @param loss A resolved loss.
#' @noRd
retune_lambda <- function(plan, result, loss) {
  UseMethod("retune_lambda")
}

#' @export
retune_lambda.rkhs_tuning_plan <- function(plan, result, loss) { # nolint: object_name_linter.
  design <- result$path$design
  design$centers <- result$backend$centers
  settings <- plan$settings
  settings[c("loss", "kernel", "compare")] <- list(loss, result$kernel, FALSE)
  if (!is_exact(result$backend)) settings$solver <- result$backend$name
  settings$specs <- final_specs <- build_problem(loss, design)
  if (has_tuning_specs(settings)) settings$specs <- build_tuning_specs(design, settings)
  plan[c("design", "settings", "backend", "strategy", "final_specs")] <-
    list(design, settings, result$backend, "lambda", final_specs)
  retuned <- run_tuning(plan)
  result$search_info$held_out_lambda <- retuned$search_info$held_out_lambda
  fields <- c("backend", "results", "path")
  replace(result, fields, retuned[fields])
}

#' `summarise_parameter_score()` over all the rows of a path
#' @param solution A list from `solve_at()`.
#' @param loss A resolved loss, whose free parameters may differ from the path's.
#' @noRd
sum_parameter_scores <- function(path, solution, loss) {
  UseMethod("sum_parameter_scores")
}

#' @export
sum_parameter_scores.rkhs_path <- function(path, solution, loss) { # nolint: object_name_linter.
  link <- solution$solutions[[1]]$fitted + (path$design$outcome$offset %||% 0)
  summarise_parameter_score(loss, path$design, link)
}
