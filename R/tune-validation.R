# REML and GCV assume noise of one variance. Where that fails, as on counts that are mostly zero or
# along a heavy-tailed predictor, their lambda can be far too small. Held-out error checks it.

#' A tuning result; or the same with its lambda by held-out error, if that chose the kernel too,
#' halves the df or doubles the residual df. The criterion's `trials` stay in the result.
#' @param result A list like the one that `tune_kernel()` returns.
#' @noRd
validate_lambda <- function(result, design, settings) {
  kernel_lambda <- result$search_info$held_out_lambda
  if (is.null(kernel_lambda) && !needs_validation(result, design, settings)) {
    return(result)
  }
  design$bound <- bind_kernel(result$kernel, design$layout)
  lambda <- kernel_lambda %||% select_held_out_lambda(design, settings)
  result$search_info$held_out_lambda <- NULL
  settings$tuning[c("lambda", "searched")] <- list(lambda, FALSE)
  results <- if (!is.null(lambda)) tune_lambda(design, result$backend, settings, TRUE)
  if (is.null(results) || !is.null(results$failure)) {
    return(result)
  }
  if (is.null(kernel_lambda)) {
    df <- vapply(list(result$results, results), compute_max_df, 1, design, result$backend, settings)
    site_count <- max(design$sites %||% length(design$weights))
    if (!isTRUE(df[2] < df[1] / 2 || site_count - df[2] > 2 * max(site_count - df[1], 1))) {
      return(result)
    }
  }
  result$results <- prepend_trials(results, result$results)
  result$search_info$held_out_lambda <- lambda
  result
}

#' Each response's selection, with the trials of its `rejected` selection before its own
#' @param selections,rejected Lists from `select_lambda()`.
#' @noRd
prepend_trials <- function(selections, rejected) {
  Map(function(selection, other) {
    replace(selection, "trials", list(Map(c, other$trials, selection$trials)))
  }, selections, rejected)
}

#' Whether the default criterion estimated a dispersion, and either has a heavy-tailed predictor or
#' all but interpolates under an automatic kernel, which can be rough enough to pass noise off as
#' signal
#' @inheritParams validate_lambda
#' @noRd
needs_validation <- function(result, design, settings) {
  tuning <- settings$tuning
  spec <- settings$specs[[1]]
  is_estimated <- is_ridge_solve(settings) ||
    ((is.nan(spec$dispersion) || isTRUE(spec$has_counts)) && !tuning$cross_validated)
  is_default <- tuning$is_default && tuning$searched && is.null(settings$penalty)
  if (!is_estimated || !is_default || isTRUE(settings$is_surrogate)) {
    return(FALSE)
  }
  has_heavy_tailed_predictor(design) || (settings$compare && is_ridge_solve(settings) &&
    can_hold_out_sites(design) && compute_max_df(result$results, design, result$backend, settings) >
      max_unchecked_df_fraction * max(design$sites %||% length(design$weights)))
}

#' Whether a small design has one numeric predictor, with a few rows far from the rest. Those rows
#' have leverages near 1, which the average in GCV and REML hides.
#' @noRd
has_heavy_tailed_predictor <- function(design) {
  layout <- design$layout
  x <- design$inputs$values
  length(x) <= max_validation_sites && length(layout$sd) == 1 && !layout$object &&
    layout$levels == 0 && max(max(x) - layout$mean, layout$mean - min(x)) >
    min_heavy_tail_ratio * sqrt(2 * log(length(x))) * layout$sd
}

#' The largest df among the responses at their selected lambdas. An iterative search omits them.
#' @param results A list from `select_lambda()`.
#' @noRd
compute_max_df <- function(results, design, backend, settings) {
  statistics <- bind_statistics(results, design$responses)
  if (!is_ridge_solve(settings)) {
    path <- build_path(design, backend, settings)
    statistics <- solve_multipliers(path, statistics$best_lambda, needs_df = TRUE)
  }
  max(statistics$df)
}

#' Each response's largest lambda whose held-out error is near the least, or `NULL`. A ridge
#' fit leaves out one site at a time, and any other fit uses the default folds.
#' @noRd
select_held_out_lambda <- function(design, settings) {
  # The error at a held-out gross predictor value would decide the choice.
  if (!is.null(design$layout$outliers)) {
    design <- subset_rows(design, find_inlier_rows(design, seq_along(design$layout$sd)))
    design$shuffle <- NULL # these rows are in the user's order
  }
  if (is_ridge_solve(settings)) {
    if (settings$tuning$pools_sites && !is.null(design$sites)) {
      design <- collapse_sites(design, settings$tuning)$design
    }
    if (settings$compare && length(design$weights) > validation_sample_size) {
      design <- subset_rows(design, sample_rows(design, validation_sample_size))
    }
    path <- build_ridge_path(design, settings$control, "loocv")
  } else {
    settings$specs <- build_problem(settings$loss, design)
    settings$tuning$folds <- assign_folds(NULL, design)
    path <- build_path(
      design, build_backend(design, settings, select_factorisation(design)), settings
    )
  }
  results <- select_lambda(path, is_ranked = TRUE)
  if (is.null(results$failure)) {
    vapply(results, function(result) {
      values <- result$trials$value
      max(result$trials$lambda[which(values <= min(values, na.rm = TRUE) + held_out_tolerance)])
    }, 1)
  }
}
