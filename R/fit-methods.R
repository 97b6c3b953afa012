#' What a fit tells you
#'
#' @details
#' `coef()` gives \eqn{\beta}, in the predictors' original units, and then one \eqn{\alpha} for each
#' training row: minus the slope of its weighted loss over \eqn{2 \lambda}, which under squared loss
#' is \eqn{w_i (y_i - f(x_i)) / \lambda}. A landmark fit has one for each centre
#' instead. Use [predict()][predict.rkhs_fit] to
#' evaluate the function: summing \eqn{\alpha_j k(x, x_j)} yourself can lose digits.
#'
#' `fitted()` is `predict(type = "response")` at the training rows. `residuals()` is the response
#' less that, with classes coded 0 and 1. Under the hinge loss it is -1 or 1 less the decision
#' value, and under the Cox loss the martingale residual.
#'
#' `hatvalues()` is the diagonal of the hat matrix at the final working weights, and sums to `df`.
#' Under a piecewise-linear loss it is 1 for a row at a breakpoint of the loss, in each pair of
#' classes, and tied rows share that 1. Under squared loss it factorises the kernel matrix again, so
#' it takes about as long as a fit at a fixed `lambda`. Those of an iterative fit are estimates,
#' unless the loss is squared and the matrix fits in `max_memory`. Under `ar1()`, they and
#' `deviance()` are those of the whitened rows, whose errors are independent.
#'
#' `sigma()` is the square root of the weighted residual sum of squares, or of the deviance, over
#' \eqn{n - df}, and `nobs()` is that \eqn{n}, the number of rows of positive weight.
#' `df.residual()` is \eqn{n - df}. `deviance()` is the weighted residual sum of squares under
#' squared loss, as in [lm()], and that of [glm()] under a logistic loss or a family. It leaves out
#' the penalty. For the other losses it is an error.
#'
#' `update()` makes the call again with changed arguments, and tunes afresh whatever the call left
#' open. A new `lambda` replaces the call's `df`, a new `criterion` its `folds`, a new `family` its
#' `loss`, and the reverse.
#'
#' @param object,model,x An `rkhs_fit`.
#' @param part A string: `"all"`, `"null"` for \eqn{\beta} or `"kernel"` for \eqn{\alpha}. For
#'   [fit_additive()], `"random"` gives a list with each random term's effects, named by group.
#' @param type A string: `"response"`, or for a loss with a deviance also `"deviance"` or
#'   `"pearson"`, as in [residuals.glm()]. The Cox loss has `"martingale"` and `"deviance"`.
#' @param formula. A formula of changes, as in [update.formula()].
#' @param evaluate A flag: whether to fit, or only return the call.
#' @param ... For `update()`, named arguments to change, or to remove with `NULL`. Otherwise unused.
#' @return Results have a column for each response, quantile, class or pair of classes. Under
#'   [na.exclude()], results by row have `NA` in the rows that were dropped.
#' @examples
#' fit <- fit_spline(dist ~ speed, cars, df = 4)
#' coef(fit, "null")
#' sum(hatvalues(fit))
#' head(residuals(fit))
#' update(fit, lambda = 10)
#' @name rkhs_fit
NULL

#' Name values by training row and response, with `NA` where `na.exclude()` dropped a row
#' @param columns A vector of names, or `NULL` for a vector.
#' @noRd
label_training_rows <- function(values, fit, columns = fit$columns) {
  stats::naresid(fit$na.action, label_rows(values, fit$data$row_names, columns))
}

#' A named vector for one response, or a matrix for several
#' @param rows,responses Vectors of names, or `NULL`.
#' @noRd
label_rows <- function(values, rows, responses) {
  if (is.null(responses)) {
    dim(values) <- NULL
    names(values) <- rows
  } else {
    dimnames(values) <- list(rows, responses)
  }
  values
}

#' @rdname rkhs_fit
#' @export
coef.rkhs_fit <- function(object, part = "all", ...) {
  check_no_dots(...)
  check_choice(part, "part", c("all", "null", "kernel", "random"))
  object <- check_fit(object)
  if (part == "random") {
    return(get_random_effects(object))
  }
  beta <- object$beta
  if (part == "null" || (part == "all" && is.null(object$alpha))) {
    return(label_rows(beta, rownames(beta), object$columns))
  }
  values <- get_kernel_coefficients(object)
  labels <- if (has_landmarks(object)) seq_len(nrow(values)) else object$data$row_names
  labels <- paste0("alpha_", labels %||% object$data$rows)
  if (part == "all") {
    values <- rbind(unname(beta), values)
    labels <- c(rownames(beta), labels)
  }
  label_rows(values, labels, object$columns)
}

#' The alphas, with a column for each function
#' @noRd
get_kernel_coefficients <- function(fit) {
  if (is_additive(fit)) check_training_rows(fit, "An additive fit's `alpha`")
  is_packed <- is_pairwise(fit$loss) && !has_landmarks(fit)
  if (is_packed) unpack_pair_alphas(fit) else as.matrix(fit$alpha)
}

#' @rdname rkhs_fit
#' @export
residuals.rkhs_fit <- function(object, type = "response", ...) {
  check_no_dots(...)
  fit <- check_fit(object)
  check_training_rows(fit, "`residuals()`", "Use `predict()` on each shard.")
  check_choice(type, "type", list_residual_types(fit$loss))
  label_training_rows(compute_typed_residuals(fit, type), fit)
}

compute_training_residuals <- function(fit) {
  compute_residuals(fit, training_link(fit))
}

#' @rdname rkhs_fit
#' @export
hatvalues.rkhs_fit <- function(model, ...) {
  fit <- check_fit(model)
  check_training_rows(fit, "`hatvalues()`")
  leverage <- fit$leverage %||% compute_leverages(get_backend(fit$solver), fit, rebuild_design(fit))
  label_training_rows(scatter_active_rows(leverage, fit), fit, names(fit$lambda))
}

#' The `rkhs_design` of a fit's rows of positive weight
#' @noRd
rebuild_design <- function(fit) {
  centers <- if (has_landmarks(fit)) get_center_inputs(fit)
  basis <- fit$shards$basis %||% fit$predictor$null_basis
  encode_design(get_active_frame(fit), fit, basis, centers = centers)
}

#' @rdname rkhs_fit
#' @export
sigma.rkhs_fit <- function(object, ...) {
  fit <- check_fit(object)
  loss <- fit$loss
  squares <- if (loss$has_deviance) {
    deviance(fit)
  } else if (loss$is_regression) {
    fit$shards$sums$squares %||% sum_squared_residuals(fit)
  } else {
    abort("unsupported", "The ", loss$name, " loss has no residual standard deviation.")
  }
  residual_df <- df.residual(fit)
  sqrt(squares / replace(residual_df, residual_df <= 0, NaN))
}

#' @rdname rkhs_fit
#' @export
deviance.rkhs_fit <- function(object, ...) {
  fit <- check_fit(object)
  if (!fit$loss$has_deviance) {
    abort(
      "unsupported", "The ", fit$loss$name, " loss has no deviance. The squared, logistic and ",
      "family losses do.", if (fit$loss$is_survival) " Use `logLik()`."
    )
  }
  fit$total_loss * if (is_quadratic(fit$loss)) 1 else 2
}

#' @rdname rkhs_fit
#' @export
df.residual.rkhs_fit <- function(object, ...) {
  pmax(nobs(object) - object$df, 0)
}

#' The weighted sum of squared residuals of each response
#' @noRd
sum_squared_residuals <- function(fit) {
  errors <- as.matrix(compute_training_residuals(fit))
  colSums((fit$data$outcome$weights %||% 1) * errors^2, na.rm = TRUE)
}

#' @rdname rkhs_fit
#' @export
nobs.rkhs_fit <- function(object, ...) {
  as.integer(check_fit(object)$shards$rows %||% length(object$active %||% object$data$rows))
}

#' @rdname rkhs_fit
#' @export
formula.rkhs_fit <- function(x, ...) {
  check_fit(x)$reader$formula %||%
    abort("formula", "This fit was made from `x` and `y`, not a formula.")
}

#' @rdname vcov.rkhs_fit
#' @export
logLik.rkhs_fit <- function(object, ...) {
  check_no_dots(...)
  fit <- check_fit(object)
  loss <- fit$loss
  outcome <- get_active_frame(fit)$outcome
  new_log_lik <- function(value, scale_count = 0, count = nobs(fit)) {
    structure(unname(value), df = unname(fit$df) + scale_count, nobs = count, class = "logLik")
  }
  if (loss$is_survival) {
    return(new_log_lik(-fit$total_loss, count = sum(outcome$response[, ncol(outcome$response)])))
  }
  if (is_multinomial(loss)) {
    return(new_log_lik(-fit$total_loss))
  }
  family <- get_likelihood_family(loss)
  if (is.null(family) || !is.null(fit$columns)) {
    abort(
      "unsupported", "`logLik()` needs one response and a loss that is a likelihood, such as ",
      "`loss_squared()`, `loss_logistic()`, `loss_family()` or `loss_cox()`."
    )
  }
  deviance <- deviance(fit)
  sums <- fit$shards$sums
  value <- if (is.null(sums)) {
    compute_log_likelihood(fit, outcome, deviance)
  } else if (is_quadratic(loss)) {
    (sums$log_weights - nobs(fit) * (log(2 * pi * deviance / nobs(fit)) + 1)) / 2
  } else {
    sums$log_likelihood
  }
  log_determinant <- fit$autocorrelation[["log_determinant"]]
  new_log_lik(
    value - (log_determinant %||% 0) / 2,
    has_scale(family) + length(loss$free_parameters) + !is.null(log_determinant)
  )
}

#' R-squared of each response of a squared-loss fit
#' @noRd
compute_r_squared <- function(fit) {
  sums <- fit$shards$sums
  if (is.null(sums)) {
    design <- c(extract_outcome(get_active_frame(fit)), fit["null"])
    sums <- compute_response_sums(design, compute_response_mean(design))
  }
  # Under `ar1()`, the total loss is that of the whitened residuals.
  squares <- if (is.null(fit$autocorrelation)) fit$total_loss else sum_squared_residuals(fit)
  1 - squares / (sums$spread - fit$null$intercept * sums$shift^2 / sums$weight)
}

#' The weighted mean of each response less its offset, or zeros if there is no intercept
#' @noRd
compute_response_mean <- function(design) {
  colMeans(as.matrix(design$y) * design$weights) / mean(design$weights) * design$null$intercept
}

#' Sums over the rows: the `weight`, the `log_weights`, and for each response the weighted deviation
#' from `centre` (`shift`) and weighted squared deviation (`spread`)
#' @noRd
compute_response_sums <- function(design, centre) {
  weights <- design$weights
  y <- as.matrix(design$y) - rep(centre, each = length(weights))
  list(
    weight = sum(weights), log_weights = sum(log(weights)), shift = colSums(weights * y),
    spread = colSums(weights * y^2)
  )
}

#' A list with a result for each function, named by function; or its only element
#' @noRd
label_by_response <- function(fit, results) {
  if (is.null(fit$columns)) results[[1]] else stats::setNames(results, fit$columns)
}
