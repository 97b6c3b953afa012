# Squared-loss fits from which another loss takes its defaults.

#' The list that `resolve_defaults()` gets from its `build_pilot`. The pilot has the fit's kernel,
#' so that passing that back gives the same defaults, and a criterion that does not interpolate
#' outliers.
#' @noRd
new_pilot <- function(design, settings) {
  if (length(list_parameter_groups(settings$kernel, design)) > 0) {
    design$shuffle <- design$shuffle %||% compute_row_order(design)
    settings$kernel <- maximise_block_likelihood(design, settings)$kernel
    design$bound <- bind_kernel(settings$kernel, design$layout)
  }
  settings$loss <- loss_squared()
  settings$penalty <- NULL
  settings[c("compare", "is_surrogate")] <- list(FALSE, TRUE)
  settings$tuning <- resolve_criterion(new_tuning(NULL, NULL, "modified_gcv", NULL), settings$loss)
  design$sites <- find_sites(design)
  settings$tuning$pools_sites <- has_new_inputs(design)
  if (length(design$weights) > max_pilot_rows && is.null(find_cubic_column(design$bound))) {
    design <- subset_rows(design, sample_rows(design, max_pilot_rows))
  }
  list(y = design$y, fit = function(y) {
    plan <- new_tuning_plan(replace(design, "y", list(y)), settings)
    result <- suppressMessages(suppressWarnings(tune_kernel(plan)))$results[[1]]
    list(fitted = result$fitted, df = result$statistics[["df"]])
  })
}
