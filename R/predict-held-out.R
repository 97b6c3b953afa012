# What predictions need from held-out rows: Platt scaling and conformal intervals. A fit stores
# these if tuning computed them; otherwise its folds are refitted.

#' The intercepts and slopes that map a fit's decision values to log odds
#' @param fit An `rkhs_fit` with the hinge loss.
#' @noRd
get_calibration <- function(fit) {
  if (!is.null(fit$calibration)) {
    return(fit$calibration)
  }
  path <- rebuild_path(fit)
  calibrate_decision_values(path, fit$multiplier, path$settings$tuning$folds)
}

#' The `rkhs_path` that a fit lies on, with the default folds
#' @noRd
rebuild_path <- function(fit) {
  design <- rebuild_design(fit)
  if (!isTRUE(fit$has_row_folds)) design$sites <- find_sites(design)
  settings <- c(fit[c("loss", "control")], list(
    specs = build_problem(fit$loss, design), tuning = list(folds = assign_folds(NULL, design))
  ))
  build_path(design, build_backend(design, fit), settings)
}

#' The conformal quantile, at the coverage `level`, of the absolute weighted held-out residuals
#' @noRd
compute_conformal_half_width <- function(fit, level) {
  check_training_rows(fit, "A conformal prediction interval")
  residuals <- fit$conformal_residuals
  if (is.null(residuals)) {
    if (any(fit$layout$gram)) {
      abort("unsupported", "This interval refits the folds, but a fit keeps no precomputed matrix.")
    }
    path <- rebuild_path(fit)
    residuals <- compute_conformal_residuals(path, fit$multiplier, path$settings$tuning$folds)
  }
  c(residuals, Inf)[ceiling(level * (length(residuals) + 1) - 1e-9)]
}
