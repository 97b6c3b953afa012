#' Smoothers for ggplot2
#'
#' [fit_spline()], [fit_ridge()], [fit_svr()], [fit_svm()] and [fit_rkhs()] each serve as the
#' `method` of `ggplot2::geom_smooth()`, which fits and tunes a curve for each group and panel.
#' So does [fit_additive()], with `formula = y ~ s(x)`.
#' The `weight` aesthetic becomes `weights`, and `method.args` takes any other argument of the fit.
#'
#' The curve is `predict(type = "response")`, and the band is its `"confidence"` interval at the
#' layer's `level`: \eqn{f(x) \pm t \, se(x)}{f(x) +- t se(x)} on the scale of the link, and then
#' transformed. See [predict.rkhs_fit()]. A fit that has no standard errors, as under the quantile
#' and epsilon-insensitive losses, draws its curve alone. The hinge loss draws the probability of
#' the second class. A layer has one curve for each group, so give each quantile its own layer.
#'
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' \donttest{
#' library(ggplot2)
#' eruptions <- ggplot(faithful, aes(eruptions, waiting)) + geom_point()
#' eruptions + geom_smooth(method = fit_spline)
#' eruptions + geom_smooth(method = fit_spline, method.args = list(loss = loss_quantile(0.9)))
#' }
#' @name representer-ggplot2
NULL

#' What `geom_smooth()` draws. ggplot2's default method would fail on a fit with no standard errors.
#' @param model An `rkhs_fit` of `y` on `x`.
#' @param xseq A numeric vector: where to draw.
#' @param se A flag: whether to draw a confidence band.
#' @param level A number: its coverage.
#' @exportS3Method ggplot2::predictdf
#' @noRd
predictdf.rkhs_fit <- function(model, xseq, se, level) { # nolint: object_name_linter.
  if (!is.null(model$columns)) {
    abort(
      "unsupported", "`geom_smooth()` draws one curve for each group, but this fit has ",
      length(model$columns), ": ", format_list(model$columns), ".\nGive each a layer of its own."
    )
  }
  grid <- data.frame(x = xseq)
  if (model$loss$needs_calibration) {
    return(data.frame(grid, y = predict(model, grid, type = "prob")[, 2]))
  }
  if (!se || !is.null(explain_missing_posterior(model))) {
    return(data.frame(grid, y = predict(model, grid, type = "response")))
  }
  result <- predict(model, grid, "response", se.fit = TRUE, interval = "confidence", level = level)
  band <- result$fit
  data.frame(
    grid, y = band[, "fit"], ymin = band[, "lwr"], ymax = band[, "upr"], se = result$se.fit
  )
}
