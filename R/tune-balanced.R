# If one class is rare, always predicting the other has a hinge loss that is hard to beat, yet it
# ranks nothing and gives every row one probability. Tuning is then repeated with balanced classes.

#' Whether a support vector machine gains less than one row's loss over the null space's fit
#' @param result A list from `tune_kernel()`.
#' @noRd
is_majority_vote <- function(result, plan) {
  plan$settings$loss$needs_calibration &&
    isTRUE(result$results[[1]]$statistics[["gain"]] < 1 / length(plan$design$weights))
}

#' What `tune_kernel()` returns when every class has the same total weight
#' @noRd
tune_balanced <- function(plan) {
  design <- plan$design
  plan$design$weights <- design$weights * compute_balanced_weights(
    design$outcome$response, design$weights
  )
  plan$settings$specs <- build_problem(plan$settings$loss, plan$design)
  c(tune_on_inliers(plan), list(balanced = TRUE))
}
