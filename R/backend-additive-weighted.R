# The additive back end as a weighted solver, for a `path_iterative`. The ratios of the variances
# are fixed, and the path's lambda scales them together; see src/additive/weighted_additive.h.

# `settings` has a `predictor`, with the `basis` and the `log_variances` at its first `multiplier`.
#' @export
prepare_backend.backend_additive <- function(backend, design, # nolint: object_name_linter.
                                             settings) {
  basis <- settings$predictor$basis
  log_variances <- settings$predictor$log_variances + compute_log_multiplier(settings$multiplier)
  threads <- backend$problem$threads
  null_rank <- basis$null_rank
  model <- list(basis = basis, control = settings$control)
  backend$problem <- c(backend$problem, list(
    x = design$weights, # only its length is read
    matrix = list(
      rows = count_rows(design), cols = basis$size - null_rank, threads = threads,
      dense_size = basis$dense_size - null_rank, bandwidth = basis$bandwidth,
      summands = lapply(basis$blocks, build_penalised_summand, design, null_rank, threads)
    ),
    penalty = scale_penalty(basis, log_variances)[, basis$components > 0, drop = FALSE],
    log_determinant = basis$log_determinant - sum(log_variances[basis$components]),
    spectrum_bounds = estimate_spectrum_bounds(design, model, log_variances),
    progress = new_solver_reporter(settings$control)
  ))
  backend
}

#' The logarithm of the first `multiplier`, with a finite substitute for `Inf`
#' @noRd
compute_log_multiplier <- function(multiplier) {
  if (multiplier[[1]] == Inf) max_log_lambda_ratio else log(multiplier[[1]])
}

#' A block's summand in its own coefficients, in a model matrix without the null space's columns
#' @noRd
build_penalised_summand <- function(block, design, null_rank, threads) {
  summand <- list_block_summands(block, design["inputs"], NULL)[[1]]
  summand$offset <- block$offset - null_rank
  if (!is.null(block$transform)) {
    splines <- list(
      rows = count_rows(design), cols = nrow(block$transform), threads = threads,
      summands = list(list(offset = 0, level_count = 1, margins = summand$margins))
    )
    summand$dense <- .Call(ffi_apply_model_matrix, splines, block$transform)
    summand$margins <- NULL
  }
  summand
}

#' A quadratic model that has only the `information` X' diag(weights) X
#' @noRd
compute_weighted_information <- function(design, model, weights) {
  sums <- .Call(ffi_compute_model_moments, build_design_matrix(design, model), weights, weights)
  as_quadratic_model(c(sums, loss = 0), model)
}

#' Each variance component's df under a `quadratic` model, or `NULL` if the system is singular
#' @noRd
compute_component_df <- function(model, quadratic, log_variances) {
  penalty <- scale_penalty(model$basis, log_variances)
  threads <- get_thread_count(model$control)
  factor <- .Call(ffi_factorize_bordered, quadratic$information, penalty, threads)
  if (!is.null(factor)) {
    covariance <- .Call(ffi_invert_bordered, factor, quadratic$information, threads)
    sum_by_component(model$basis, covariance$df)
  }
}

#' The fields of `rk_spectrum_bounds`, under unit weights. The trace is the limit of lambda times
#' the df as lambda grows.
#' @noRd
estimate_spectrum_bounds <- function(design, model, log_variances) {
  if (length(log_variances) == 0) {
    return(numeric(3))
  }
  quadratic <- compute_weighted_information(design, model, rep(1, count_rows(design)))
  eigenvalue <- exp(max(log_variances - choose_initial_variances(model$basis, quadratic)))
  for (lambda in eigenvalue * 1e3^(1:10)) {
    df <- sum(compute_component_df(model, quadratic, log_variances - log(lambda)) %||% Inf)
    if (df < 0.5) break
  }
  if (df >= 0.5) check_solver_status(list(failure = "singular"))
  c(min_additive_lambda_ratio * eigenvalue, eigenvalue, lambda * df / (1 - df))
}
