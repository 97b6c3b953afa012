# The tuning plan of an additive model. It replaces the search over kernels and lambdas by one over
# the variance of each component; R/tune-additive-refine.R drives that.

#' A `plan_additive`: the `design`, the `settings`, and the `model` that `tune_additive_model()`
#' takes
#' @noRd
plan_additive_tuning <- function(design, settings) {
  settings$tuning <- resolve_criterion(settings$tuning, design$loss)
  check_additive_lambda(settings$tuning)
  cause <- find_iterative_cause(settings, design)
  if (!is.null(cause)) {
    return(plan_iterative_additive_tuning(design, settings, cause))
  }
  sample <- sample_additive_rows(design)
  settings$loss <- resolve_defaults(design$loss, design, NULL)
  plan <- list(design = design, settings = settings)
  plan$model <- new_additive_model(design, sample, settings)
  if (settings$tuning$is_default) plan$copies <- discount_copies(design, sample)
  class(plan) <- c("plan_additive", "rkhs_tuning_plan")
  plan
}

check_additive_lambda <- function(tuning) {
  if (any(tuning$lambda == 0)) {
    abort(
      "unsupported", "`fit_additive()` does not support `lambda = 0`, at which its terms are not ",
      "identified.\nUse a positive `lambda`, or `fit_spline()` to interpolate."
    )
  }
}

# The result has the tuned `state`, which `solve_at()` receives as its selections.
#' @export
run_tuning.plan_additive <- function(plan) { # nolint: object_name_linter.
  model <- apply_copy_discount(plan$model, plan$copies, plan$settings$tuning)
  state <- tune_additive_model(model, plan$start)
  if (needs_finer_basis(plan, state)) {
    return(run_tuning(plan_iterative_additive_tuning(plan$design, plan$settings, "`lambda`")))
  }
  if (!is.null(plan$copies)) state <- restore_copies(state, plan$model)
  if (is.null(plan$start)) report_unfinished_smooths(state$unfinished)
  path <- list(
    design = plan$design, settings = plan$settings, backend = get_backend("additive")
  )
  class(path) <- c("path_additive", "rkhs_path")
  list(
    path = path, results = state, converged = TRUE, replication = plan$copies$replication,
    search_info = if (length(state$unfinished) > 0) state["unfinished"]
  )
}

#' @export
retune_lambda.plan_additive <- function(plan, result, loss) { # nolint: object_name_linter.
  plan$settings$loss <- plan$model$loss <- loss
  plan$model <- add_loss_problem(plan$model, plan$settings$tuning)
  plan$start <- result$results
  run_tuning(plan)
}

#' @param changes A named numeric vector from `tune_additive_model()`.
#' @noRd
report_unfinished_smooths <- function(changes) {
  if (length(changes) > 0) {
    inform(
      "approximate", describe_unfinished_smooths(changes), "\nUse `solver = \"exact\"` to lift ",
      "the limit on time, and `max_memory` in `rkhs_control()` to raise that on memory."
    )
  }
}

describe_unfinished_smooths <- function(changes) {
  paste0(
    "Approximate: the basis of ", format_list(unique(names(changes)), "`"), " reached its limit",
    if (max(changes) < Inf) {
      sprintf("; its last doubling moved the fit by %.2g standard errors", max(changes))
    }, "."
  )
}
