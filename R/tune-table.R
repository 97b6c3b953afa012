# The table of lambdas and kernels that a fit reports as `tuning`.

#' Warn if a choice among lambdas or kernels was made with no score to go by
#' @param tuning_result A list from `tune_kernel()`.
#' @noRd
check_criterion_defined <- function(tuning_result, tuning) {
  if (length(tuning$lambda) < 2 && length(tuning_result$history) == 0) {
    return(invisible())
  }
  is_undefined <- function(selection) {
    selection$statistics[["value"]] == Inf && !selection$statistics[["is_exact_null_fit"]]
  }
  if (any(vapply(tuning_result$results, is_undefined, NA), na.rm = TRUE)) {
    warn(
      "criterion", criteria[[tuning$criterion]],
      " is undefined for every candidate, so the choice ",
      "among them is arbitrary.\nAllow a smoother fit, or use another `criterion`."
    )
  }
}

#' A criterion as users know it, from the log variance that the searches compare
#' @param value A numeric vector.
#' @noRd
convert_to_score <- function(value, design, tuning) {
  if (tuning$criterion != "reml") {
    return(exp(value))
  }
  contrasts <- length(design$weights) - ncol(design$basis$basis)
  weights <- if (is.null(design$frame$outcome$weights)) 1 else design$weights
  if (isTRUE(tuning$pools_sites)) {
    contrasts <- contrasts - pool_response(design, tuning)$adjustment$redundant_rows
    weights <- rowsum(design$weights, design$sites)
  }
  compute_reml_score(value, contrasts, sum(log(weights)))
}

#' What was tried: the best lambda of each other kernel, then every lambda of the chosen one
#' @param tuning_result A list from `tune_kernel()`.
#' @noRd
build_tuning_table <- function(tuning_result, design, tuning) {
  rows <- function(trial, response, trials) {
    trials$score <- trials$score %||% convert_to_score(trials$value - trials$prior, design, tuning)
    trials$value <- trials$prior <- NULL
    labels <- c(
      Filter(length, list(response = response, kernel = tuning_result$search_info[["kernel"]])),
      trial$labels, trial$parameters
    )
    if (length(labels) == 0) trials else c(lapply(labels, rep_len, length(trials$df)), trials)
  }
  pieces <- list()
  for (trial in tuning_result$history) {
    best <- lapply(trial$statistics[names(tuning_result$results[[1]]$trials)], unname)
    pieces <- c(pieces, list(rows(trial, design$responses, best)))
  }
  for (j in seq_along(tuning_result$results)) {
    pieces <- c(
      pieces, list(rows(tuning_result, design$responses[j], tuning_result$results[[j]]$trials))
    )
  }
  new_data_frame(if (length(pieces) == 1) pieces[[1]] else bind_columns_by_name(pieces))
}

#' Join lists of columns end to end, with `NA` for a column that one lacks
#' @param pieces A list of named lists of vectors.
#' @noRd
bind_columns_by_name <- function(pieces) {
  all <- unique(unlist(lapply(pieces, names)))
  first <- intersect(c("response", "kernel", "rows", "landmarks", "lengthscale"), all)
  last <- c("lambda", "df", "score")
  all <- c(first, setdiff(all, c(first, last)), last)
  do.call(Map, c(c, lapply(pieces, function(piece) {
    piece[setdiff(all, names(piece))] <- list(rep(NA, length(piece$df)))
    piece[all]
  })))
}
