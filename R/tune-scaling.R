# A thin plate is isotropic, which suits coordinates in one unit and ruins columns in different
# ones. Where their spreads differ widely, the fit's criterion decides whether to standardise them.
# The choice is stored in the kernel, as the class `kernel_standardised`.

#' Whether a leaf is a thin plate in its columns' own units
#' @param leaf A leaf.
#' @noRd
is_unscaled_thin_plate <- function(leaf) {
  inherits(leaf, "kernel_thin_plate") && !inherits(leaf, "kernel_standardised")
}

#' @param node A kernel.
#' @noRd
has_written_weight <- function(node) {
  node <- unclass(node)
  !is.null(node$weight) || any(vapply(node$parts, has_written_weight, NA))
}

#' Whether a fit may standardise a thin plate. A given `lambda`, radius or kernel weight refers to
#' the columns' own units.
#' @param scale `TRUE`, `FALSE` or `NULL`: the user's argument.
#' @noRd
is_scaling_tunable <- function(settings, scale) {
  is.null(scale) && is.null(settings$tuning$lambda) && is.null(settings$penalty$radius) &&
    any(vapply(list_kernel_leaves(settings$kernel), is_unscaled_thin_plate, NA)) &&
    !has_written_weight(settings$kernel)
}

#' The leaf, standardised if it is a thin plate on numeric columns of widely different spreads
#' @param leaf A leaf.
#' @noRd
standardise_thin_plate <- function(leaf, layout) {
  if (!is_unscaled_thin_plate(leaf)) {
    return(leaf)
  }
  columns <- describe_leaf_columns(leaf, layout)
  sd <- columns$sd[columns$levels == 0 & !columns$constant]
  if (length(sd) > 1 && max(sd) > max_comparable_sd_ratio * min(sd)) {
    class(leaf) <- append(class(leaf), "kernel_standardised", 1)
  }
  leaf
}

#' `settings$kernel`, with its thin plates standardised if the criterion prefers that
#' @noRd
choose_kernel_scaling <- function(design, settings) {
  kernel <- settings$kernel
  if (length(design$layout$names) == 1 || !is_scaling_tunable(settings, design$layout$scale)) {
    return(kernel)
  }
  standardised <- map_leaves(kernel, function(leaf) standardise_thin_plate(leaf, design$layout))
  if (identical(standardised, kernel)) {
    return(kernel)
  }
  problem <- build_scaling_problem(design, settings)
  values <- vapply(list(kernel, standardised), compute_tuned_criterion, 1, problem)
  if (values[2] < values[1] - min_scaling_gain) standardised else kernel
}

#' The `design` and `settings` on which both scalings are scored, with the same rows, folds and loss
#' @inheritParams choose_kernel_scaling
#' @noRd
build_scaling_problem <- function(design, settings) {
  settings <- resolve_settings(settings, design)
  # Under a given `df`, a path is scored only on request.
  settings$is_ranked <- TRUE
  if (!is_ridge_solve(settings)) settings$specs <- build_tuning_specs(design, settings)
  if (isTRUE(settings$tuning$cross_validated) && is.null(settings$tuning$folds)) {
    count <- if (settings$tuning$criterion == "loocv") length(design$weights)
    settings$tuning$folds <- assign_folds(count, design)
  }
  if (length(design$weights) <= scaling_sample_size) {
    return(list(design = design, settings = settings))
  }
  design$shuffle <- design$shuffle %||% compute_row_order(design)
  design$centers <- NULL
  settings[c("solver", "landmarks")] <- list("auto", NULL)
  subset_problem(design, settings, sample_search_rows(design, scaling_sample_size))
}

#' The criterion after tuning one kernel, averaged over the responses; `Inf` if tuning fails. The
#' final fit raises the conditions that concern the chosen kernel.
#' @param problem A list from `build_scaling_problem()`.
#' @noRd
compute_tuned_criterion <- function(kernel, problem) {
  settings <- replace(problem$settings, "kernel", list(kernel))
  design <- problem$design
  design$bound <- bind_kernel(kernel, design$layout)
  results <- tryCatch(
    suppressWarnings(
      tune_on_inliers(new_tuning_plan(design, settings))$results,
      "representer_warning"
    ),
    representer_error = function(error) NULL
  )
  statistics <- if (!is.null(results)) bind_statistics(results, design$responses)
  values <- statistics$value[statistics$is_exact_null_fit == 0]
  if (length(values) == 0 || anyNA(values)) Inf else mean(values)
}

#' Whether a fit standardised a thin plate although the user gave no `scale`
#' @noRd
has_tuned_scaling <- function(fit) {
  is_tuned <- function(leaf) is_spline_kernel(leaf) && inherits(leaf, "kernel_standardised")
  is.null(fit$layout$scale) && any(vapply(list_kernel_leaves(fit$kernel), is_tuned, NA))
}
