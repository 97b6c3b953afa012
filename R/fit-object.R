# The stored form of a fit. Beside the public fields it holds:
#   columns               the names of its functions, if it has several
#   beta, alpha, fitted   matrices or vectors with a column for each function; `fitted` is the link.
#                         For pairs of classes, see R/loss-pairs.R; `fitted` is then not stored
#                         A landmark fit has an alpha for each centre, and its `support` rows
#   total_loss, norm_squared   one value for each response
#   tuned                 the kinds of parameter that the criterion chose
#   search_info           approximations in tuning; see `describe_search()`
#   predictor             what predictions are computed from; see `new_predictor()`
#   approximate_df        whether the loss has a Hessian that is not diagonal
#   balanced              whether `tune_balanced()` made the choice
#   replication           how tied rows widen the intervals; see `summarise_replication()`
#   has_row_folds         whether folds ignore sites, as they do in a fit of format 1 or 2
#   has_conditional_posterior   whether intervals take tuned values as known, as in those formats
#   reference             under the Cox loss, the link whose hazard ratio is 1
#   calibration           with `conformal_residuals`, from `cross_validate_solution()`
#   reader, layout, null  how data become the kernel's inputs and the null space's columns
#   data, active          the training frame, and its rows of positive weight
#   shards                of a fit from shards, what stands in for its rows; see R/shards-fit.R
#   control, leverage     the limits for later solves; the hat values, unless one solve gives them

#' The centre and scale of each column under the first kernel that standardises it, or `NULL`
#' @noRd
get_public_scaling <- function(design) {
  layout <- design$layout
  scaled <- logical(length(layout$names))
  center <- scale <- `names<-`(numeric(length(scaled)), layout$names)
  for (base_kernel in design$bound$base_kernels) {
    columns <- base_kernel$columns
    first_use <- columns$standardised & !scaled[columns$index]
    index <- columns$index[first_use]
    scaled[index] <- TRUE
    center[index] <- columns$center[first_use]
    scale[index] <- (columns$sd + columns$constant)[first_use]
  }
  if (any(scaled)) list(center = center[scaled], scale = scale[scaled])
}

#' The kernel as a fit stores it
#' @param base_kernels A list: `bind_kernel()`'s `base_kernels`.
#' @noRd
finalize_kernel <- function(kernel, base_kernels) {
  count <- 0
  map_leaves(kernel, function(leaf) {
    count <<- count + 1
    if (is_spline_kernel(leaf)) {
      resolve_spline_order(leaf, base_kernels[[count]])
    } else {
      trim_leaf_closure(leaf)
    }
  })
}

#' @param path The `rkhs_path` of the chosen kernel.
#' @param result A list from `minimise_objective()`.
#' @noRd
new_rkhs_fit <- function(path, result) {
  UseMethod("new_rkhs_fit")
}

#' @export
new_rkhs_fit.rkhs_path <- function(path, result) { # nolint: object_name_linter.
  design <- unclass(path$design) # `$` on a classed list searches for a method at every use
  settings <- path$settings
  loss <- settings$loss
  solutions <- result$solutions
  alpha <- if (is_pairwise(loss)) {
    pack_pair_alphas(solutions, path$spec$subproblems, loss, length(design$weights))
  } else {
    bind_results(solutions, "alpha")
  }
  design$frame[frame_groups] <- copy_columns(design$frame[frame_groups])
  outcome <- design$frame$outcome
  fit <- c(get_fit_statistics(result, design, settings), list(
    kernel = finalize_kernel(result$kernel, design$bound$base_kernels),
    scaling = get_public_scaling(design), loss = trim_closures(loss),
    penalty = trim_closures(settings$penalty %||% default_penalty),
    criterion = settings$tuning$criterion, solver = path$backend$name, converged = result$converged,
    tuning = build_tuning_table(result, design, settings$tuning), format = fit_format,
    columns = if (length(solutions) > 1) design$responses %||% name_class_functions(loss),
    beta = unscale_coefficients(design$null, design$basis, bind_results(solutions, "beta")),
    alpha = alpha, fitted = if (!is_pairwise(loss)) bind_results(solutions, "fitted"),
    tuned = list_tuned_parameters(result, settings), search_info = result$search_info,
    predictor = build_predictor(path$backend, design, solutions, alpha),
    calibration = result$calibration, conformal_residuals = result$conformal_residuals,
    reader = design$reader, layout = design$layout, null = design$null, data = design$frame,
    active = design$active, control = settings$control, leverage = result$leverage,
    approximate_df = result$approximate_df, balanced = result$balanced,
    replication = result$replication,
    na.action = design$frame$na_action, weights = outcome$case_weights %||% outcome$weights
  ))
  if (has_landmarks(fit)) fit <- add_landmarks(fit, design, path$backend$centers)
  fit <- complete_fit(fit, path$backend)
  class(fit) <- "rkhs_fit"
  fit
}

#' Store the centres and their alphas in place of the rows' alphas
#' @param centers A list from `encode_inputs()`.
#' @noRd
add_landmarks <- function(fit, design, centers) {
  if (is_piecewise_linear(fit$loss)) {
    support <- find_nonzero_rows(fit$alpha)
    fit$support <- design$active[support] %||% support
  }
  fit$alpha <- fit$predictor$coefficients
  fit$landmarks <- format_landmarks(centers, design)
  fit
}

#' The numbers that describe each response's minimum
#' @param tuning_result A list from `minimise_objective()`.
#' @noRd
get_fit_statistics <- function(tuning_result, design, settings) {
  statistics <- bind_statistics(tuning_result$results, design$responses)
  piecewise <- is_piecewise_linear(settings$loss)
  list(
    lambda = statistics$lambda, multiplier = statistics$multiplier %||% statistics$lambda,
    df = statistics$df,
    objective = statistics$loss +
      compute_penalty_term(settings$penalty, statistics$lambda, statistics$norm_squared),
    iterations = `storage.mode<-`(statistics$iterations %||% 1L, "integer"),
    gap = if (piecewise) statistics$optimality_residual,
    gradient_norm = if (!piecewise) statistics$optimality_residual,
    total_loss = statistics$loss, norm_squared = statistics$norm_squared
  )
}

#' @param tuning_result A list from `tune_kernel()`.
#' @noRd
list_tuned_parameters <- function(tuning_result, settings) {
  tuning <- settings$tuning
  fixed <- !is.null(tuning$df) || length(tuning$lambda) == 1 || !is.null(settings$penalty$radius)
  c(
    if (!fixed) "lambda",
    unique(sub("_.*", "", names(tuning_result$parameters)))
  )
}

#' Extend a fit from the rows of positive weight, as the solver saw them, to the user's data
#' @noRd
complete_fit <- function(fit, backend) {
  if (!fit$loss$has_intercept) fit <- drop_intercept(fit)
  if (has_sorted_link(fit$loss)) {
    fit$fitted <- sort_rows(fit$fitted)
  }
  if (!is.null(fit$active)) fit <- restore_inactive_rows(fit)
  if (!is.null(fit$data$outcome$offset)) fit$fitted <- fit$fitted + fit$data$outcome$offset
  if (isTRUE(fit$loss$floors_zeros) && !is.null(fit$fitted)) {
    fit$total_loss <- compute_half_deviance(fit)
  }
  if (any(fit$layout$gram)) drop_precomputed_matrix(fit, backend) else fit
}

#' The link at every training row
#' @noRd
training_link <- function(fit) {
  fit$fitted %||% evaluate_fit(fit, fit$data, strict = FALSE)
}

#' Spread values for the rows of positive weight over all rows, with 0 in the others
#' @param values A numeric vector or matrix.
#' @noRd
scatter_active_rows <- function(values, fit) {
  if (is.null(fit$active)) {
    return(values)
  }
  all <- matrix(0, length(fit$data$rows), NCOL(values))
  all[fit$active, ] <- values
  if (is.matrix(values)) all else all[, 1]
}

#' As in `lm()`, rows of weight zero have fitted values too
#' @noRd
restore_inactive_rows <- function(fit) {
  if (!has_landmarks(fit)) fit$alpha <- scatter_active_rows(fit$alpha, fit)
  if (is.null(fit$fitted)) {
    return(fit)
  }
  fit$fitted <- scatter_active_rows(fit$fitted, fit)
  inactive <- !seq_along(fit$data$rows) %in% fit$active
  fit$fitted[inactive] <- evaluate_fit(fit, take_frame_rows(fit$data, inactive), strict = FALSE)
  fit
}

#' A fit keeps no n x n matrix, so what needs a precomputed one is worked out now
#' @noRd
drop_precomputed_matrix <- function(fit, backend) {
  fit$leverage <- fit$leverage %||% solve_leverages(backend, fit$lambda)
  fit$fitted <- training_link(fit)
  for (j in fit$layout$variable[fit$layout$gram]) {
    fit$data$kernel[[j]] <- numeric(length(fit$data$rows))
  }
  fit
}
