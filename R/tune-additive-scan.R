# A coarse basis cannot see a fast oscillation, so the likelihood on it has no maximum there. The
# spline back end therefore smooths each curve's partial residuals, with a knot in every bin of its
# histogram, and scans all lambdas in linear time.

#' The `df` that each smooth would have on a complete basis, and any `log_variances` to restart from
#' @param state A list from `tune_on_blocks()`, with its `df`.
#' @noRd
scan_partial_residuals <- function(state) {
  model <- state$model
  is_curve <- function(block) block$kind == "spline" && is.null(block$by)
  blocks <- Filter(is_curve, state$basis$blocks)
  # Under autocorrelation, fast variation is the noise.
  if (length(blocks) == 0 || !is.null(model$series)) {
    return(NULL)
  }
  bins <- lapply(blocks, function(block) get_bins(model, block$columns, block$period, 1))
  sums <- sum_over_rows(
    model, summarise_residual_bins, transform_rows(state$basis, state$coefficients), bins,
    merge = merge_residual_bins
  )
  scan <- list(df = numeric(length(state$basis$blocks)))
  for (k in seq_along(blocks)) {
    histogram <- list_occupied_bins(sums$tables[[k]])
    result <- scan_block_residuals(blocks[[k]], histogram, sums$rss, state)
    scan$df[blocks[[k]]$index] <- result$df %||% 0
    if (is.null(result$lambda)) next
    scan$log_variances <- replace(
      scan$log_variances %||% state$log_variances, blocks[[k]]$components, -log(result$lambda)
    )
  }
  scan
}

#' A chunk's `tables` of the working weights and scores, and the `rss` of its working residuals
#' @noRd
summarise_residual_bins <- function(chunk, raw, bins) {
  derivatives <- differentiate_chunk_loss(chunk, compute_chunk_link(chunk, raw))
  weights <- derivatives$working
  list(
    tables = lapply(bins, summarise_bins, design = chunk$design, weights, derivatives$score),
    rss = if (is.null(chunk$spec)) derivatives$loss else summarise_scores(derivatives)$pearson
  )
}

merge_residual_bins <- function(first, second) {
  list(tables = Map(merge_bins, first$tables, second$tables), rss = first$rss + second$rss)
}

#' The penalised `df` of a spline through the bins' mean partial residuals; and its `lambda`, if it
#' is clearly rougher and more likely than at the block's own. `NULL` if the block needs no more df.
#' @param histogram A list from `list_occupied_bins()`.
#' @param rss A number: the residuals' sum of squares. Its part within the bins shows the noise.
#' @noRd
scan_block_residuals <- function(block, histogram, rss, state) {
  x <- histogram$values
  if (length(x) < min_scan_bins) {
    return(NULL)
  }
  own <- state$coefficients[get_block_columns(block)]
  if (!is.null(block$transform)) own <- block$transform %*% own
  y <- histogram$sums / histogram$weights + drop(evaluate_margin(block$margins[[1]], x, own))
  problem <- list(
    backend = "spline", x = x, order = seq_along(x), kernel_weight = 1, threads = 1,
    null_basis = cbind(1, (x - mean(x)) / stats::sd(x)), weights = histogram$weights
  )
  row_count <- max(state$model$row_count, length(x))
  within_rss <- max(rss - sum(histogram$sums^2 / histogram$weights), 0)
  fit_spline_at <- function(lambda, df = NULL) {
    tuning <- resolve_criterion(new_tuning(lambda, df, NULL, NULL), loss_squared())
    tuning$adjustment <- new_criterion_adjustment(tuning, length(x) - row_count, within_rss)
    results <- .Call(ffi_fit_squared, problem, y, tuning)
    if (is.null(results$failure)) results[[1]]$statistics
  }
  best <- fit_spline_at(NULL)
  max_df <- max_probe_df_fraction * length(x)
  if (isTRUE(best[["df"]] > max_df)) best <- fit_spline_at(NULL, max_df)
  is_rougher <- isTRUE(best[["df"]] - 2 > state$df[block$components] && best[["lambda"]] > 0)
  current <- if (is_rougher) fit_spline_at(exp(-state$log_variances[block$components]))
  if (is.null(current)) {
    return(NULL)
  }
  if (best[["df"]] < min_scan_df_ratio * current[["df"]]) {
    return(list(df = best[["df"]] - 2))
  }
  gain <- (current[["value"]] - best[["value"]]) * row_count / 2
  if (isTRUE(gain > min_scan_likelihood_gain)) {
    list(df = best[["df"]] - 2, lambda = best[["lambda"]])
  }
}
