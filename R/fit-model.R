# From a design and its settings to a fit: the steps that every interface and source of data shares.

#' @noRd
fit_model <- function(design, settings) {
  if (!is.null(design$geographic_kernel)) {
    settings[c("kernel", "compare")] <- list(design$geographic_kernel, FALSE)
  }
  plan <- plan_tuning(design, settings)
  result <- minimise_winsorized(plan) %||% minimise_objective(plan)
  check_criterion_defined(result, plan$settings$tuning)
  fit <- new_rkhs_fit(result$path, result)
  if (has_landmarks(fit)) check_landmark_residuals(fit, plan$settings$tuning)
  fit
}

#' The tuning result, with the fields of `solve_at()` at the lambdas that it selected
#' @param plan An `rkhs_tuning_plan`.
#' @noRd
minimise_objective <- function(plan) {
  if (has_free_parameters(plan$settings$loss)) {
    return(minimise_with_free_parameters(plan))
  }
  solve_tuning_result(run_tuning(plan))
}

#' @param result A list from `run_tuning()`.
#' @noRd
solve_tuning_result <- function(result) {
  solution <- solve_at(result$path, result$results, result$history)
  solution$converged <- solution$converged && result$converged
  replace(result, names(solution), solution)
}

#' The checked arguments that do not concern the data
#' @param kernel,loss,penalty,solver,control,landmarks As in `fit_rkhs()`.
#' @noRd
fit_settings <- function(kernel, loss, penalty, tuning, solver, control, landmarks = NULL) {
  compare <- is.character(kernel)
  if (compare && !identical(kernel, "auto")) {
    abort("argument", "`kernel` must be \"auto\" or a kernel, such as `kernel_gaussian()`.")
  }
  list(
    kernel = if (compare) kernel_gaussian() else check_kernel_argument(kernel), compare = compare,
    loss = check_loss(loss),
    penalty = check_penalty(penalty, tuning), tuning = tuning,
    solver = resolve_solver(solver, landmarks), control = check_control(control),
    landmarks = if (is_landmark_count(landmarks)) landmarks,
    points = if (!is_landmark_count(landmarks)) landmarks
  )
}
