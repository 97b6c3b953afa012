#' Standardised residuals and Cook's distances
#'
#' With the hat values \eqn{h} and the dispersion \eqn{\phi}, `rstandard()` is
#' \eqn{r / \sqrt{\phi (1 - h)}}, and `cooks.distance()` is \eqn{r^2 h / (\phi \, df (1 - h)^2)} for
#' the Pearson residual \eqn{r}. At `lambda = Inf` they are those of [lm()] and [glm()].
#'
#' Cook's distance is the change in the fit when a row is left out, as a squared length under the
#' posterior precision, over `df`. It holds the kernel and `lambda` fixed. It is exact under squared
#' loss, and otherwise takes one Newton step.
#'
#' @param model An `rkhs_fit` under the squared loss, the two-class logistic loss or a family.
#' @param type A string: `"deviance"` or `"pearson"`.
#' @param ... Must be empty.
#' @return A vector with a value for each training row, or a matrix for several responses. A row of
#'   weight zero has 0, and one whose hat value is 1 has `NaN`.
#' @examples
#' fit <- fit_spline(dist ~ speed, cars)
#' plot(rstandard(fit), cooks.distance(fit))
#' @importFrom stats rstandard
#' @export
rstandard.rkhs_fit <- function(model, type = "deviance", ...) {
  check_no_dots(...)
  check_choice(type, "type", c("deviance", "pearson"))
  fit <- check_fit(model)
  parts <- compute_influence_parts(fit, type, "`rstandard()`")
  parts$residuals / sqrt(parts$complement)
}

#' @rdname rstandard.rkhs_fit
#' @importFrom stats cooks.distance
#' @export
cooks.distance.rkhs_fit <- function(model, ...) {
  check_no_dots(...)
  fit <- check_fit(model)
  parts <- compute_influence_parts(fit, "pearson", "`cooks.distance()`")
  df <- rep(unname(fit$df), each = NROW(parts$residuals))
  (parts$residuals / parts$complement)^2 * parts$leverage / df
}

#' The `residuals` over the root of the dispersion, each row's `leverage`, and its `complement`
#' @param type A string: the type of the residuals.
#' @param caller A string: the user's function, for error messages.
#' @noRd
compute_influence_parts <- function(fit, type, caller) {
  check_training_rows(fit, caller)
  if (!is.null(fit$autocorrelation)) {
    abort("unsupported", caller, " needs independent errors. Fit the model without `ar1()`.")
  }
  family <- get_family(fit$loss) %||% abort(
    "unsupported", caller, " needs the squared loss, the two-class logistic loss or a family, not ",
    "the ", fit$loss$name, " loss. Use `residuals()` and `hatvalues()`."
  )
  dispersion <- fit$loss$dispersion %||% if (has_unit_dispersion(family)) {
    1
  } else if (is_quadratic(fit$loss)) {
    sigma(fit)^2
  } else {
    sum(compute_typed_residuals(fit, "pearson")^2) / df.residual(fit)
  }
  values <- residuals(fit, type)
  leverage <- as.vector(hatvalues(fit))
  list(
    residuals = values / rep(sqrt(unname(dispersion)), each = NROW(values)), leverage = leverage,
    complement = replace(1 - leverage, which(leverage > 1 - 10 * .Machine$double.eps), NaN)
  )
}
