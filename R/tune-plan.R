# Tuning in two steps: `plan_tuning()` decides what to do, and `run_tuning()` does it.

#' An `rkhs_tuning_plan`
#'
#' It has:
#'   design, settings   as tuning sees them, with every default resolved
#'   backend            from `select_backend()`; `NULL` if it depends on the kernel's parameters
#'   strategy           a name of `tuning_strategies`
#'   final_specs        the loss's problems for the final solve, which weights tied rows in full
#' @noRd
plan_tuning <- function(design, settings) {
  UseMethod("plan_tuning")
}

#' @export
plan_tuning.default <- function(design, settings) { # nolint: object_name_linter.
  if (is_additive(design)) {
    return(plan_additive_tuning(design, settings))
  }
  has_folds <- !is.null(settings$tuning$given_folds)
  # A piecewise-linear loss counts sites as its df.
  if (has_folds || is_piecewise_linear(design$loss) || is_tuned(settings, design)) {
    design$sites <- find_sites(design)
  }
  kernel <- choose_kernel_scaling(design, settings)
  if (!identical(kernel, settings$kernel)) design$bound <- bind_kernel(kernel, design$layout)
  settings$kernel <- kernel
  settings <- resolve_settings(settings, design)
  final_specs <- settings$specs
  if (has_tuning_specs(settings)) settings$specs <- build_tuning_specs(design, settings)
  new_tuning_plan(design, settings, final_specs)
}

#' Whether tuning uses `build_tuning_specs()` in place of the final solve's problems
#' @noRd
has_tuning_specs <- function(settings) {
  !is_ridge_solve(settings) && settings$tuning$is_default && !settings$tuning$cross_validated
}

tuning_strategies <- c(
  lambda = "select lambda for the given kernel",
  search = "select lambda, after the block likelihood estimates the kernel's parameters",
  compare = "select lambda, after the block likelihood estimates and compares several kernels"
)

#' The plan for settings that are resolved already
#' @param final_specs A list from `build_problem()`, or `NULL` for a ridge solve.
#' @noRd
new_tuning_plan <- function(design, settings, final_specs = settings$specs) {
  has_parameters <- length(list_parameter_groups(settings$kernel, design)) > 0
  plan <- list(
    design = design, settings = settings, backend = select_backend(design, settings),
    strategy = if (settings$compare) "compare" else if (has_parameters) "search" else "lambda",
    final_specs = final_specs
  )
  class(plan) <- "rkhs_tuning_plan"
  plan
}

#' @export
print.rkhs_tuning_plan <- function(x, ...) {
  criterion <- criteria[[x$settings$tuning$criterion]]
  writeLines(paste0("By ", criterion, ", ", tuning_strategies[[x$strategy]], "."))
  invisible(x)
}

#' Fill in the settings that depend on the data
#' @inheritParams plan_tuning
#' @noRd
resolve_settings <- function(settings, design) {
  loss <- settings$loss <- design$loss
  tuning <- resolve_criterion(settings$tuning, loss)
  tuning$pools_sites <- tuning$is_default && has_new_inputs(design) && is_tuned(settings, design)
  settings$tuning <- tuning
  if (is_quadratic(loss) && is.null(settings$penalty) && tuning$criterion != "cv") {
    return(settings)
  }
  settings$tuning <- resolve_folds(settings, design)
  settings$loss <- resolve_defaults(loss, design, function() new_pilot(design, settings))
  settings$specs <- build_problem(settings$loss, design)
  if (tuning$pools_sites && !is_piecewise_linear(loss)) {
    settings$tuning$site_correlation <- estimate_site_correlation(design, settings)
  }
  settings
}

#' The tuning result
#'
#' It has what `tune_kernel()` returns, and:
#'   path          the `rkhs_path` of the chosen kernel on all the data
#'   replication   from `summarise_replication()`
#'   balanced      `TRUE` if `tune_balanced()` made the choice
#' @param plan An `rkhs_tuning_plan`.
#' @noRd
run_tuning <- function(plan) {
  UseMethod("run_tuning")
}

#' @export
run_tuning.rkhs_tuning_plan <- function(plan) { # nolint: object_name_linter.
  result <- tune_on_inliers(plan)
  if (is_majority_vote(result, plan)) result <- tune_balanced(plan)
  settings <- plan$settings
  settings$specs <- plan$final_specs
  design <- plan$design
  if (plan$strategy != "lambda") design$bound <- bind_kernel(result$kernel, design$layout)
  result$path <- build_path(design, result$backend, settings)
  result$replication <- summarise_replication(plan$design, result$results, settings)
  result
}

#' Choose the kernel and lambda by the plan's strategy
#'
#' The result has:
#'   kernel, parameters   the chosen kernel, and its tuned values by name
#'   backend, results     its back end, and each response's selection from `select_lambda()`
#'   history              the trials of other lengthscales, or of counts of landmarks
#'   converged            whether the search over kernels did
#'   search_info          how the kernel was chosen; see `describe_search()`
#' @inheritParams run_tuning
#' @noRd
tune_kernel <- function(plan) {
  design <- plan$design
  settings <- plan$settings
  if (plan$strategy != "lambda" || is.null(plan$backend)) {
    design$shuffle <- design$shuffle %||% compute_row_order(design)
  }
  if (is.null(plan$backend)) check_sampled_kernel(design, settings)
  result <- list(kernel = settings$kernel, converged = TRUE)
  if (plan$strategy != "lambda") result <- search_kernel(design, plan$backend, settings)
  settings$kernel_estimate <- result
  settings$is_kernel_tuned <- plan$strategy != "lambda"
  kernel <- if (settings$is_kernel_tuned) result$kernel
  solved <- solve_kernel(design, plan$backend, settings, kernel, FALSE)
  result$results <- check_solver_status(solved$results, solved$backend)
  result$backend <- solved$backend
  counts <- lapply(solved$history, c, list(parameters = result$parameters))
  result$history <- c(result$history, counts)
  result$search_info$capped <- if (isTRUE(solved$capped)) TRUE
  validate_lambda(result, design, settings)
}

#' What `try_backends()` returns for one kernel
#' @param backend An `rkhs_backend`, or `NULL` if that depends on the kernel.
#' @param kernel A kernel with numbers for its parameters, or `NULL` for the design's own.
#' @inheritParams tune_lambda
#' @noRd
solve_kernel <- function(design, backend, settings, kernel, is_ranked) {
  if (!is.null(kernel)) design$bound <- bind_kernel(kernel, design$layout)
  if (is.null(backend)) {
    return(try_backends(design, settings, is_ranked))
  }
  if (!is.null(kernel)) backend <- build_backend(design, settings, backend$name)
  list(backend = backend, results = tune_lambda(design, backend, settings, is_ranked))
}

#' The `design` and `settings` of the same fit to some of the rows
#' @param rows An integer vector.
#' @noRd
subset_problem <- function(design, settings, rows) {
  sample <- subset_rows(design, rows)
  if (!is_ridge_solve(settings)) settings$specs <- build_tuning_specs(sample, settings)
  folds <- settings$tuning$folds[rows]
  if (!is.null(folds)) settings$tuning$folds <- match(folds, unique(folds))
  list(design = sample, settings = settings)
}

#' Only the direct solver detects an indefinite custom kernel, so it is run on a sample
#' @noRd
check_sampled_kernel <- function(design, settings) {
  if (count_external_kernels(design$bound) > 0) {
    sample <- subset_rows(design, sample_rows(design, definiteness_sample_size))
    control <- replace(settings$control, "max_memory", Inf)
    smooth_columns(sample, sample$weights, 1, control, name = "direct")
  }
}

#' The `backend` and `results` of the first of `rank_backends()` that succeeds for a design's
#' kernel, with what `tune_landmarks()` adds
#' @inheritParams tune_lambda
#' @noRd
try_backends <- function(design, settings, is_ranked) {
  names <- rank_backends(design, settings)
  settings$fallbacks <- if (settings$solver != "iterative") setdiff(names[-1], "iterative")
  for (backend in lapply(names, get_backend)) {
    report_fallback(backend, design, settings)
    solved <- tune_backend(backend, design, settings, is_ranked)
    if (!isTRUE(solved$results$failure %in% c("too_large", "stalled"))) break
  }
  solved
}

#' Build one back end for a design's kernel and select lambda: the `backend` and the `results`
#' @param backend An `rkhs_backend` from `get_backend()`.
#' @inheritParams tune_lambda
#' @noRd
tune_backend <- function(backend, design, settings, is_ranked) {
  UseMethod("tune_backend")
}

#' @export
tune_backend.rkhs_backend <- function(backend, design, settings, # nolint: object_name_linter.
                                      is_ranked) {
  backend <- build_backend(design, settings, backend$name)
  list(backend = backend, results = tune_lambda(design, backend, settings, is_ranked))
}

#' @export
tune_backend.backend_landmark <- function(backend, design, settings, # nolint: object_name_linter.
                                          is_ranked) {
  tune_landmarks(design, settings, is_ranked)
}

#' Give a tuning its `folds`, if it is `cross_validated` and there is something to score
#' @param settings A list from `fit_settings()`, with its criterion resolved.
#' @noRd
resolve_folds <- function(settings, design) {
  tuning <- settings$tuning
  tuning$cross_validated <- tuning$criterion %in% c("cv", "loocv")
  if (tuning$cross_validated && (!is.null(tuning$given_folds) || is_tuned(settings, design))) {
    count <- if (tuning$criterion == "loocv") length(design$weights) else tuning$given_folds
    tuning$folds <- assign_folds(count, design)
  }
  tuning
}

#' Whether the criterion has lambda or a kernel parameter to choose
#' @noRd
is_tuned <- function(settings, design) {
  tuning <- settings$tuning
  (tuning$searched && !inherits(settings$penalty, "penalty_ball")) || length(tuning$lambda) > 1 ||
    (!is_additive(design) && length(list_parameter_groups(settings$kernel, design)) > 0)
}
