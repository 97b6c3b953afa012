# A loss is plain data: parameters, and the properties that other layers test in place of its class.
# Its behaviour is in S3 generics, whose defaults suit a smooth function of the residual:
#   loss-response.R     read_response(), prepare_response(), check_loss_terms()
#   loss-problem.R      resolve_defaults(), build_problem(), is_separable()
#   loss-parameters.R   summarise_parameter_score(), update_parameters()
#   loss-surrogate.R    build_surrogate()
#   loss-link.R         compute_inverse_link(), compute_residuals(), encode_response()
#   loss-regression.R   compute_tail_slopes(), get_tail_start()

#' An `rkhs_loss`: a list of a loss's name, parameters and properties. The defaults describe a
#' smooth function of the residual. `resolve_defaults()` adds `classes`, the labels of a class
#' response, and may change `hessian_structure`.
#' @param name A string: the name in printed output and messages.
#' @param class A character vector: the loss's own S3 class, then any whose methods it shares.
#' @param ... Named parameters. `format()` shows the numeric ones.
#' @param smoothness A string: `"quadratic"` (squared loss, one ridge solve), `"smooth"` (Newton's
#'   method) or `"piecewise_linear"` (interior point or dual solver).
#' @param hessian_structure A string: the Hessian in f is `"diagonal"`, `"coupled"` across rows or
#'   classes, or for a piecewise-linear loss `"none"`.
#' @param is_likelihood A flag: the loss is a multiple of a negative log-likelihood; REML applies.
#' @param has_intercept A flag: `FALSE` if adding a constant to f never changes the loss.
#' @param is_regression A flag: the loss is a function of the residual `y - f`.
#' @param is_robust A flag: the loss is linear in large residuals; see `compute_tail_slopes()`.
#' @param is_nonnegative A flag: zero is a lower bound on the loss.
#' @param needs_calibration A flag: f is a decision value, and probabilities need Platt scaling.
#' @param has_deviance A flag: the total loss is half the deviance, or all of it if quadratic.
#' @param has_support_vectors A flag: the loss is flat on an interval, so that many alphas are zero.
#' @param is_survival A flag: f is a log hazard, and `predict()` has `type = "survival"`.
#' @param prediction_interval A string: `"gaussian"`, `"conformal"` or `"none"`.
#' @param model_name A string: the heading of `print()`.
#' @noRd
new_loss <- function(name, class, ..., smoothness = "smooth", hessian_structure = "diagonal",
                     is_likelihood = FALSE, has_intercept = TRUE, is_regression = TRUE,
                     is_robust = FALSE, is_nonnegative = TRUE, needs_calibration = FALSE,
                     has_deviance = FALSE, has_support_vectors = FALSE, is_survival = FALSE,
                     prediction_interval = if (is_regression) "conformal" else "none",
                     model_name = "Kernel regression") {
  if (smoothness == "piecewise_linear") hessian_structure <- "none"
  loss <- list(
    name = name, ..., smoothness = smoothness, hessian_structure = hessian_structure,
    is_likelihood = is_likelihood, has_intercept = has_intercept, is_regression = is_regression,
    is_robust = is_robust, is_nonnegative = is_nonnegative, needs_calibration = needs_calibration,
    has_deviance = has_deviance, has_support_vectors = has_support_vectors,
    is_survival = is_survival, prediction_interval = prediction_interval, model_name = model_name
  )
  class(loss) <- c(class, "rkhs_loss")
  loss
}

#' Add the properties that a loss saved by version 0.6.1 or earlier lacks
#' @param is_coupled A flag: whether its Hessian was not diagonal on the data of its fit.
#' @noRd
upgrade_loss <- function(loss, is_coupled = FALSE) {
  template <- switch(class(loss)[1],
    loss_squared = loss_squared(),
    loss_huber = loss_huber(),
    loss_epsilon = loss_epsilon(),
    loss_quantile = loss_quantile(),
    loss_logistic = loss_logistic(),
    loss_hinge = loss_hinge(),
    loss_family = new_family_loss(loss$family),
    loss_cox = loss_cox(),
    loss_custom = loss_custom(identity, identity, identity),
    abort("format", "This object is damaged: it has an invalid loss.")
  )
  properties <- setdiff(names(template), names(loss))
  loss[properties] <- template[properties]
  if (is_coupled || is_multinomial(loss)) loss$hessian_structure <- "coupled"
  loss
}

#' @export
format.rkhs_loss <- function(x, digits = 4, ...) {
  parameters <- get_numeric_parameters(x)
  values <- vapply(parameters, function(value) toString(signif(value, check_digits(digits))), "")
  paste(c(x$name, sprintf("%s = %s", names(values), values)), collapse = ", ")
}

#' @export
print.rkhs_loss <- function(x, ...) {
  cat("Loss: ", format(x, ...), "\n", sep = "")
  invisible(x)
}

#' Validate the `loss` argument, which may be `NULL` or come from an earlier version
#' @noRd
check_loss <- function(loss) {
  if (!is.null(loss) && (!inherits(loss, "rkhs_loss") || length(class(loss)) == 1)) {
    abort(
      "argument", "`loss` must be a loss, such as `loss_squared()`.",
      if (inherits(loss, "family")) " Wrap a family in `loss_family()`."
    )
  }
  if (!is.null(loss) && is.null(loss$smoothness)) upgrade_loss(loss) else loss
}

get_numeric_parameters <- function(loss) {
  Filter(is.numeric, unclass(loss))
}

is_quadratic <- function(loss) {
  .subset2(loss, "smoothness") == "quadratic"
}

is_piecewise_linear <- function(loss) {
  .subset2(loss, "smoothness") == "piecewise_linear"
}

#' A loss, family or penalty with `trim_closure()` applied to each of its functions
#' @noRd
trim_closures <- function(x) {
  fields <- unclass(x) # `[[` would look for a method at every field
  for (k in seq_along(fields)) if (is.function(fields[[k]])) x[[k]] <- trim_closure(fields[[k]])
  x
}

#' A list that includes every user-supplied function that a loss calls
#' @noRd
list_loss_functions <- function(loss) {
  c(unclass(loss), unclass(loss$family))
}
