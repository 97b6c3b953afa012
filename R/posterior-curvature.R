# The quadratic that replaces the loss in the Laplace approximation, and the covariance's scale.

#' A `curvature`: half the Hessian of the total loss in the link, at the fit
#' @param compute_information A function from a `build_model_matrix()` X to X' H X, where H is half
#'   the Hessian. Only its upper triangle is read.
#' @param scale A list with the `scale` and `df`, from `estimate_covariance_scale()`.
#' @param working_weights A numeric vector: the diagonal of H.
#' @param is_coupled A flag: whether H has entries off its diagonal.
#' @param block_count The number of functions that H couples: one for each class contrast.
#' @param ... Optional fields: `centering_weights`, if the loss is invariant to adding a constant to
#'   f, so that only differences from that weighted mean are identified; the multinomial's
#'   `classes`; the stored landmark `features` of a fit from shards; and beyond squared loss the
#'   `score`, which is minus half the gradient.
#' @noRd
new_curvature <- function(compute_information, scale, working_weights = NULL, is_coupled = FALSE,
                          block_count = 1, ...) {
  c(scale, list(
    compute_information = compute_information, working_weights = working_weights,
    is_coupled = is_coupled, block_count = block_count, ...
  ))
}

#' The `curvature` of a fit that stores its training rows
#' @noRd
compute_curvature <- function(fit, design) {
  new_diagonal_curvature <- function(weights, scale, ...) {
    new_curvature(function(x) x$compute_crossprod(weights), scale, weights, ...)
  }
  if (is_quadratic(fit$loss)) {
    return(new_diagonal_curvature(design$weights, estimate_covariance_scale(fit)))
  }
  spec <- build_problem(fit$loss, design)[[1]]
  link <- take_rows(fit$fitted, fit$active %||% TRUE) - compute_start_offset(design, spec$start)
  if (is_multiclass(fit$loss)) {
    scale <- estimate_covariance_scale(fit, spec$dispersion)
    return(compute_multinomial_curvature(fit, link, design, scale))
  }
  # The `score` and `working` weights of each row, and H v as `hessian_products`.
  differentiate_loss <- function(v) .Call(ffi_compute_loss_curvature, spec, link, v)
  derivatives <- differentiate_loss(matrix(0, length(design$weights), 0))
  if (!is.finite(derivatives$loss)) abort_invalid_object("fit")
  scale <- estimate_covariance_scale(fit, spec$dispersion, summarise_scores(derivatives))
  if (!derivatives$coupled) {
    return(new_diagonal_curvature(derivatives$working, scale, score = derivatives$score))
  }
  compute_information <- function(model_matrix) {
    x <- model_matrix$as_dense()
    compute_upper_crossprod(x, differentiate_loss(x)$hessian_products)
  }
  new_curvature(
    compute_information, scale, derivatives$working, is_coupled = TRUE, score = derivatives$score,
    centering_weights = if (!fit$loss$has_intercept || spec$shift_invariant) design$weights
  )
}

#' The `curvature` of a fit from shards, which stores its information matrix; otherwise `NULL`
#' @noRd
get_stored_curvature <- function(fit) {
  stored <- fit$shards
  if (is.null(stored)) {
    return(NULL)
  }
  block_count <- max(length(fit$loss$classes) - 1, 1)
  compute_information <- function(model_matrix) {
    # At lambda = Inf, the model matrix has only the null space's columns.
    is_used <- seq_len(nrow(stored$information) / block_count) <= model_matrix$column_count
    is_used <- rep(is_used, block_count)
    stored$information[is_used, is_used, drop = FALSE]
  }
  new_curvature(
    compute_information, estimate_covariance_scale(fit, stored$dispersion, stored$sums),
    is_coupled = block_count > 1, block_count = block_count, features = stored$features
  )
}

#' The `scale` and `df` of a fit's covariance
#'
#' Under squared loss the scale is the residual variance. A likelihood's is its known `dispersion`,
#' or Pearson's estimate as in `glm()`. Any other loss is an M-estimator's, whose scale is the
#' variance of the score over the mean curvature.
#' @param dispersion A number from `build_problem()`; `NaN` if it is unknown.
#' @param sums A list from `summarise_scores()`.
#' @noRd
estimate_covariance_scale <- function(fit, dispersion = NULL, sums = NULL) {
  df <- (fit$replication$effective_rows %||% nobs(fit)) - fit$df
  df[df <= 0] <- NaN
  if (has_profiled_scale(fit)) {
    df[] <- nobs(fit) - nrow(fit$predictor$trend) + length(fit$null$unidentified)
    list(scale = fit$objective / df, df = df)
  } else if (is_quadratic(fit$loss)) {
    list(scale = fit$total_loss / df, df = df)
  } else if (fit$loss$is_likelihood && !is.nan(dispersion)) {
    list(scale = dispersion * (fit$replication$design_effect %||% 1) / 2, df = Inf)
  } else if (fit$loss$is_likelihood) {
    list(scale = sums$pearson / df, df = df)
  } else {
    list(scale = sums$score_squares / sums$working * nobs(fit) / df, df = df)
  }
}

#' Whether the scale is REML's own estimate, the objective over the count of contrasts. At an
#' interior optimum that equals the residual variance. Kriging without a nugget leaves no residual
#' df, but still determines the scale of the prior.
#' @noRd
has_profiled_scale <- function(fit) {
  identical(fit$solver, "vecchia") && is_quadratic(fit$loss) && fit$criterion == "reml" &&
    "lambda" %in% fit$tuned && identical(fit$penalty, default_penalty) &&
    length(fit$predictor$centers) == nobs(fit)
}
