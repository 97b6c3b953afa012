#' Plot a fit
#'
#' @details
#' `which = "fit"`, the default except for additive fits, shows the fitted function.
#' For one numeric predictor it is a curve through the
#' data, or a curve for each level if there is also one factor. For two it is a surface with
#' contours, blank beyond a tenth of the plot's width from the nearest row, or for a classifier the
#' region of each class. Otherwise each predictor gets a panel
#' with the others held at their medians (factors at their commonest level), and the points are that
#' curve plus the residuals. Predictors appear as they are in the data, so `y ~ log(x)` is drawn
#' against `x`. Any offset is taken off the response. Among very many points, one is drawn for each
#' cell of a fine grid. Under `na.action = na.pass`, a row is not drawn along a predictor that it
#' lacks.
#'
#' A curve has a pointwise confidence band, if the fit has one that is as quick to find as the table
#' of [summary()][summary.rkhs_fit]. Under the epsilon-insensitive loss the band is the tube
#' instead. A band of probabilities that spans nearly 0 to 1 is drawn only if you ask for it. A
#' message says why a confidence band is omitted, unless the loss has none. Of several quantiles,
#' the band is that of `response`. A prediction band for counts is per unit of weight.
#'
#' Under a link the plot shows means, or probabilities with the classes at 0 and 1. A support vector
#' machine shows decision values, with the classes at -1 and 1. A Cox fit shows the log hazard
#' ratio, and its points are that plus the martingale residuals. Along one predictor, every quantile
#' is drawn.
#'
#' `"se"` shows the standard error in the same way, as a map for two predictors. `"terms"` shows
#' each summand of the kernel and each term of the null space along each predictor that moves it.
#' `"tuning"` shows the criterion along `lambda`, and along each kernel parameter that was varied
#' alone.
#'
#' `"observed"` plots the response against the fitted values, and stands in for `"fit"` when the
#' inputs have no order, as with a precomputed kernel. `"residuals"` plots the weighted residuals
#' against them; under `ar1()` they are whitened. `"qq"` plots the residuals against normal
#' quantiles, with a pointwise band for normal ones. `"diagnostics"` shows four panels: the QQ plot,
#' its residuals against the fitted values, their histogram, and `"observed"`.
#'
#' For counts, classes and survival times those two displays use randomised quantile residuals,
#' which are standard normal if the model is right. The randomisation is a fixed sequence, so the
#' plot is reproducible and the random seed is untouched. Other families use deviance residuals.
#'
#' `lines()` adds the curve of a fit with one numeric predictor to the current plot.
#'
#' @section Additive fits:
#' For a fit by [fit_additive()] the default is `"terms"`: a panel for each term of the formula, on
#' the scale of the link, with its degrees of freedom, confidence band and partial residuals. The
#' terms are those of `predict(type = "terms")`, and share a vertical scale. Under a link the
#' residuals are the working ones, scaled to a common variance, and the most extreme 2% on each
#' side may lie beyond `ylim`.
#'
#' * A `by` factor gives a labelled curve for each level, over that level's range.
#' * A numeric `by` gives the varying coefficient, with a rug in place of residuals.
#' * A periodic term is drawn over one period, and `s(log(x))` along `log(x)`.
#' * Two variables give a surface with contours, blank far from the data. Any further variables are
#'   held at their medians.
#' * A random term gives a normal QQ plot of its effects, with intervals for up to 100 groups.
#'
#' `"fit"`, `"se"` and `lines()` set the random effects to zero. `"fit"` is the default with a
#' `deriv` or a prediction band; the points under such a band have their random effects subtracted.
#'
#' @param x An `rkhs_fit`.
#' @param which A string: `"fit"`, `"se"`, `"terms"`, `"tuning"`, `"observed"`, `"residuals"`,
#'   `"qq"` or `"diagnostics"`; or `NULL` for the default.
#' @param ... Graphical parameters, such as `main` or `xlim`. `lwd`, `lty` and a single `col`
#'   style the curve; a `col` for each row colours the points.
#' @param predictors A character vector: the predictors to show, with the others held. `NULL` shows
#'   all, or the 16 that move the fit most if there are more. For the terms of an additive fit, it
#'   has labels of terms, or variables, which select the terms that use them.
#' @param response A number or string: which response, quantile, class or pair of classes to show.
#'   `NULL` takes the first, or the middle quantile.
#' @param interval A string, as for [predict.rkhs_fit()], or `NULL` for the default band. A
#'   prediction band follows the weights of the rows drawn near each point of the curve, and covers
#'   about `level` of them. Surfaces have no band.
#' @param level A number: the band's coverage.
#' @param deriv 0, 1 or 2: the order of the derivative to show.
#' @return `x`, invisibly.
#' @examples
#' fit <- fit_spline(dist ~ speed, cars)
#' plot(fit)
#' lines(update(fit, df = 10), lty = 2)
#' plot(fit, deriv = 1, interval = "simultaneous")
#' plot(fit_svm(Species ~ Petal.Length + Petal.Width, iris))
#'
#' fit <- fit_ridge(Ozone ~ Solar.R + Wind + Temp, airquality)
#' plot(fit)
#' plot(fit, predictors = c("Wind", "Temp"))
#' plot(fit, "se", predictors = c("Wind", "Temp"))
#' plot(fit, "tuning")
#' plot(fit, "diagnostics")
#'
#' fit <- fit_additive(weight ~ Diet + s(Time, by = Diet) + (1 | Chick), ChickWeight)
#' plot(fit)
#' plot(fit, predictors = "s(Time, by = Diet)")
#' plot(fit, "fit")
#' @export
plot.rkhs_fit <- function(x, which = NULL, ..., predictors = NULL, response = NULL,
                          interval = NULL, level = 0.95, deriv = 0) {
  fit <- check_fit(x)
  shows_terms <- is_additive(fit) && isTRUE(deriv == 0) && !is_prediction_band(interval)
  which <- which %||% if (shows_terms) "terms" else "fit"
  check_choice(which, "which", c("fit", "se", "terms", "tuning", names(residual_displays)))
  view <- new_plot_view(fit, response)
  options <- list(...)
  if (which == "fit" && !has_ordered_inputs(fit)) which <- "observed"
  arguments <- list(which = which, interval = interval, level = level, deriv = deriv)
  if (which == "tuning") {
    plot_tuning(fit, view$response, options)
  } else if (which %in% names(residual_displays)) {
    plot_residuals(view, fit, residual_displays[[which]], check_level(level), options)
  } else if (which == "terms" && is_additive(fit)) {
    plot_additive_terms(view, fit, predictors, arguments, options)
  } else {
    view <- add_axes(view, fit, predictors, arguments)
    view$regions <- is.null(response) && !is.null(fit$loss$classes) && is.null(view$hides_points)
    (if (which == "terms") plot_terms else plot_function)(view, options)
  }
  if (!is.null(fit$shards) && which != "tuning") {
    shown <- paste("Showing", length(fit$data$rows), "of", format_count(nobs(fit), "row"))
    graphics::mtext(shown, side = 1, line = -1.2, outer = TRUE, adj = 0.99, cex = 0.7)
  }
  invisible(x)
}

#' @rdname plot.rkhs_fit
#' @export
lines.rkhs_fit <- function(x, ..., predictors = NULL, response = NULL, interval = "none",
                           level = 0.95, deriv = 0) {
  fit <- check_fit(x)
  view <- new_plot_view(fit, response)
  arguments <- list(which = "fit", interval = interval, level = level, deriv = deriv)
  if (has_ordered_inputs(fit)) view <- add_axes(view, fit, predictors, arguments)
  if (length(view$shown) != 1 || !is_continuous(view$values[[view$shown]])) {
    abort("plot", "`lines()` draws along one numeric predictor. Choose it with `predictors`.")
  }
  curve <- compute_curve(view, view$shown)
  report_omitted_bands(list(curve))
  draw_band(curve, list(...))
  call_graphics(graphics::lines, curve[c("x", "y")], curve_style, list(...))
  draw_other_quantiles(view, view$shown, list(...))
  invisible(x)
}

#' @param interval Any object: the user's argument, which `read_request()` checks.
#' @noRd
is_prediction_band <- function(interval) {
  is.character(interval) && identical(pmatch(interval, "prediction"), 1L)
}

#' A view: what is plotted of one function of a fit, on the rows of positive weight and without any
#' offset. It has the function's index, `response`, and those of the `other_quantiles`; the rows'
#' `y`, `fitted` and `weights`; `select_rows()`, which subsets a variable to those rows;
#' `transform_link()`, which maps links to the plotted scale; `df`; and the axis `label`.
#' @param response A number, a string or `NULL`.
#' @noRd
new_plot_view <- function(fit, response) {
  names <- fit$columns %||% fit$reader$response
  quantiles <- if (is.null(response)) seq_along(get_quantile_levels(fit$loss))
  response <- response %||% max(ceiling(length(quantiles) / 2), 1)
  if (is.character(response)) response <- match(response, names)
  if (!is_number(response) || !response %in% seq_along(names)) {
    abort("argument", "`response` must be the name or number of one of ", format_list(names), ".")
  }
  points <- compute_plot_points(fit, response)
  rows <- fit$active
  if (is_pairwise(fit$loss)) {
    rows <- intersect(which(!is.na(points$y)), rows %||% seq_along(points$y))
  }
  select_rows <- function(values) if (is.null(rows)) values else take_rows(values, rows)
  list(
    response = response, other_quantiles = setdiff(quantiles, response), select_rows = select_rows,
    y = select_rows(points$y), fitted = select_rows(points$fitted),
    transform_link = points$transform_link, weights = select_rows(fit$data$outcome$weights),
    df = max(fit$df), label = format_response_label(fit, response)
  )
}

#' The `fitted` values and response `y` of the function with index `response`, at offset 0, and
#' `transform_link()`, which maps links to their scale
#' @noRd
compute_plot_points <- function(fit, response) {
  is_survival <- fit$loss$is_survival
  transform_link <- function(link) {
    if (is_survival) link - fit$reference else compute_inverse_link(fit, link)
  }
  select_response <- function(values) if (is.matrix(values)) values[, response] else values
  offset <- fit$data$outcome$offset
  if (!is.null(fit$shards)) fit$fitted <- evaluate_fit(fit, fit$data) + (offset %||% 0)
  link <- training_link(fit)
  fitted <- select_response(transform_link(if (is.null(offset)) link else link - offset))
  y <- if (is.null(offset) && !is_survival) {
    select_response(encode_response(fit))
  } else {
    derivative <- if (!is_survival) get_inverse_link_derivative(fit)
    residual_scale <- if (is.null(derivative)) 1 else derivative(link - offset) / derivative(link)
    fitted + select_response(compute_training_residuals(fit)) * residual_scale
  }
  list(y = y, fitted = fitted, transform_link = transform_link)
}

format_response_label <- function(fit, response) {
  loss <- fit$loss
  name <- fit$reader$response
  label <- if (loss$is_survival) {
    "log hazard ratio"
  } else if (loss$needs_calibration) {
    paste("decision value,", fit$columns[response] %||% paste(rev(loss$classes), collapse = " vs "))
  } else if (is.factor(fit$data$outcome$response)) {
    paste0("P(", fit$columns[response] %||% loss$classes[2], ")")
  } else if (is.null(get_quantile_levels(loss))) {
    fit$columns[response] %||% name
  } else {
    name
  }
  suffix <- if (loss$is_regression) " - offset" else " at offset 0"
  paste0(format_levels(label), if (!is.null(fit$data$outcome$offset)) suffix)
}

#' Add to a view the axes' training `values`, the `fixed_values` at which they are held, and the
#' names of those `shown`
#' @param predictors A character vector or `NULL`.
#' @param arguments A list of the user's `which`, `interval`, `level` and `deriv`.
#' @noRd
add_axes <- function(view, fit, predictors, arguments) {
  is_row_dependent <- has_row_dependent_terms(fit$reader)
  axes <- if (is_row_dependent) build_effect_axes(fit) else build_ordered_axes(fit)
  if (is_additive(fit)) {
    fit <- exclude_random_terms(fit)
    axes <- keep_effect_axes(fit, axes)
    if (is_prediction_band(arguments$interval)) view <- subtract_random_effects(view, fit)
  }
  view <- c(add_evaluators(view, fit, axes, arguments), list(
    fit = fit, frame = axes$frame, all_values = axes$values, deriv = arguments$deriv,
    values = lapply(axes$values, view$select_rows)
  ))
  axis_names <- names(view$values)
  if (!is.null(predictors)) check_among(predictors, "predictors", axis_names, "missing_column")
  view$fixed_values <- lapply(view$values, function(x) {
    if (length(axis_names) == 1) x[1] else get_typical_value(x)
  })
  varying <- axis_names[vapply(view$values, function(x) length(find_first_distinct(x)) > 1, NA)]
  view$shown <- unique(predictors) %||% if (length(varying) > 0) varying else axis_names
  if (view$deriv > 0) view$shown <- view$shown[vapply(view$values[view$shown], is_continuous, NA)]
  if (length(view$shown) == 0) abort("plot", "A derivative needs a numeric predictor.")
  view$transformed <- length(fit$data$sources) > 0
  view$max_panels <- if (is.null(predictors)) 16 else Inf
  view
}
