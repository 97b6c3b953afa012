# The tuning plan of an additive model whose overall lambda is not chosen by its own REML. The
# ratios of the variances come from R/tune-additive-surrogate.R, and a `path_iterative` on that
# kernel selects lambda and finds the minimiser.

#' The name of the loss or argument that needs a `path_iterative`, or `NULL` if none does
#' @param settings A list from `fit_settings()`, with its criterion resolved.
#' @noRd
find_iterative_cause <- function(settings, design) {
  tuning <- settings$tuning
  loss <- design$loss
  is_cause <- c(
    loss$is_robust || loss$needs_calibration || count_systems(resolve_class_count(design)) > 1,
    !is.null(tuning$given_folds), tuning$criterion != "reml", !is.null(tuning$df),
    length(tuning$lambda) > 1, !is.null(settings$penalty)
  )
  causes <- c(
    paste("the", loss$name, "loss"), "`folds`", paste0("`criterion = \"", tuning$criterion, "\"`"),
    "`df`", "a grid of `lambda`", "`penalty`"
  )
  if (any(is_cause)) causes[which.max(is_cause)]
}

#' A design's loss, with its `classes` if it is binomial
#' @noRd
resolve_class_count <- function(design) {
  if (is_binomial(design$loss)) resolve_classes(design$loss, design) else design$loss
}

#' A `plan_additive_iterative`: a `plan_additive` whose `model` has the surrogate loss
#' @param cause A string from `find_iterative_cause()`.
#' @noRd
plan_iterative_additive_tuning <- function(design, settings, cause) {
  if (!is.null(design$outcome$time)) {
    abort(
      "unsupported", "`ar1()` does not support ", cause, ".\nIt needs squared loss, with REML or ",
      "one `lambda`."
    )
  }
  sample <- sample_additive_rows(design)
  loss <- design$loss
  if (!loss$is_robust) loss <- resolve_defaults(loss, design, NULL)
  surrogate <- design
  if (loss$needs_calibration || is_multiclass(loss)) {
    surrogate$outcome$response <- as.double(encode_classes(design$outcome$response, loss) == 1)
  }
  model <- new_additive_model(
    surrogate, sample, replace(settings, "loss", list(choose_surrogate_loss(loss)))
  )
  copies <- if (settings$tuning$is_default) discount_copies(design, sample)
  if (ncol(design$inputs$values) > 0) design$sites <- find_sites(design)
  settings$loss <- resolve_defaults(loss, design, function() {
    list(y = design$y, fit = function(y) {
      state <- tune_on_response(model, y)
      list(fitted = state$fitted, df = sum(state$covariance$df))
    })
  })
  settings$tuning <- resolve_folds(settings, design)
  settings$specs <- build_problem(settings$loss, design)
  plan <- list(
    design = design, settings = settings, model = model, final_specs = settings$specs,
    copies = copies
  )
  class(plan) <- c("plan_additive_iterative", "rkhs_tuning_plan")
  plan
}

#' The path whose variances at lambda = 1 are `exp(log_variances)`
#' @noRd
build_additive_path <- function(design, settings, basis, log_variances) {
  backend <- build_backend(design, list(
    control = settings$control, multiplier = 1,
    predictor = list(basis = basis, log_variances = log_variances)
  ), "additive")
  path <- build_path(design, backend, settings)
  class(path) <- c("path_additive_iterative", "path_additive", class(path))
  path
}

# The path also has the `model`, `kernel_weights`, `log_variances` at lambda = 1, and `curvature`.
# A lambda that gives a smooth more df than its surrogate had is selected again on a finer basis.
#' @export
run_tuning.plan_additive_iterative <- function(plan) { # nolint: object_name_linter.
  design <- plan$design
  state <- merge_surrogates(tune_surrogates(plan))
  scales <- normalise_variances(state)
  log_variances <- state$log_variances + log(scales$lambda)
  curvature <- state$curvature %||% estimate_mean_curvature(state)
  refinement <- state$refinement
  is_exact <- plan$model$precision < 1
  repeat {
    model <- set_additive_parameters(plan$model, refinement$blocks, state$point)
    path <- build_additive_path(design, plan$settings, model$basis, log_variances)
    path$settings$warm_starts <- find_surrogate_warm_start(path, scales$lambda * state$curvature)
    results <- select_lambda(path)
    df <- if (identical(results$failure, "out_of_range")) {
      pmin(refinement$resolutions, plan$settings$tuning$df)
    } else {
      statistics <- as.matrix(bind_results(check_solver_status(results), "statistics"))
      multiplier <- min(statistics["best_lambda", ])
      estimate_block_df(model, curvature, log_variances - compute_log_multiplier(multiplier))
    }
    if (is_exact) df <- exact_df_factor * df
    refinement$changes[df > max_df_growth * state$tuned_df] <- Inf
    is_finished <- is_resolved(refinement, df, replace(model, "precision", 1))
    refinement <- refine_blocks(refinement, df, which(!is_finished), model)
    if (length(refinement$indices) == 0) break
  }
  results <- check_solver_status(results)
  labels <- vapply(model$smooths, `[[`, "", "label")
  unfinished <- stats::setNames(refinement$changes, labels)[!is_finished]
  if (is.null(plan$is_retuned)) report_unfinished_smooths(unfinished)
  path[c("model", "kernel_weights", "log_variances", "curvature")] <-
    list(model, scales$weights, log_variances, curvature)
  list(
    path = path, results = results, converged = check_reml_convergence(state),
    replication = plan$copies$replication,
    search_info = if (length(unfinished) > 0) list(unfinished = unfinished)
  )
}

#' The warm start of a search on many rows, or `NULL`
#' @param lambda The multiplier that REML on pseudo-data gives; empty under other surrogates.
#' @noRd
find_surrogate_warm_start <- function(path, lambda) {
  row_count <- count_rows(path$design)
  if (path$settings$tuning$searched && isTRUE(lambda < Inf) && row_count >= min_warm_kernel_rows) {
    new_warm_start(row_count, log(get_lambda_range(path)$lambda_max / lambda))
  }
}

#' The working weight of a tuned state, for each unit of the rows' weights
#' @noRd
estimate_mean_curvature <- function(state) {
  chunk <- state$model$chunk
  link <- compute_chunk_link(chunk, transform_rows(state$basis, state$coefficients))
  sum(differentiate_chunk_loss(chunk, link)$working) / sum(chunk$design$weights)
}

#' `get_block_df()` under a loss of constant `curvature`. A system that is singular to rounding
#' error gives zeros, since a finer basis would be singular too.
#' @noRd
estimate_block_df <- function(model, curvature, log_variances) {
  quadratic <- compute_weighted_information(model$design, model, curvature * model$design$weights)
  df <- compute_component_df(model, quadratic, log_variances) %||% numeric(length(log_variances))
  get_block_df(list(basis = model$basis, df = df))
}

#' @export
retune_lambda.plan_additive_iterative <- function(plan, result, # nolint: object_name_linter.
                                                  loss) {
  plan$settings$loss <- plan$model$loss <- loss
  plan$settings$specs <- build_problem(loss, plan$design)
  plan$model <- add_loss_problem(plan$model, plan$settings$tuning)
  plan$is_retuned <- TRUE
  run_tuning(plan)
}

#' Whether a given `lambda` is so far below the tuned one that the basis must be checked again. A
#' cubic spline's df grow as the fourth root of 1 / lambda.
#' @param plan A `plan_additive`.
#' @noRd
needs_finer_basis <- function(plan, state) {
  lambda <- plan$settings$tuning$lambda
  !is.null(lambda) && !is.null(plan$design$inputs) && is.null(plan$model$series) &&
    !has_free_parameters(plan$settings$loss) &&
    !all(vapply(state$refinement$blocks, `[[`, NA, "is_complete")) &&
    lambda * max_df_growth^4 < normalise_variances(state)$lambda
}
