# Confidence and prediction bands, standard errors and derivatives in plots.

#' Add two functions of the axes' values to a view. `evaluate()` gives the plotted quantity.
#' `band()`, if present, gives a matrix of lower and upper limits for responses of some `weights`;
#' or a string, the reason for omitting them; or `NULL` if the fit has no band.
#' @param arguments A list of the user's `which`, `interval`, `level` and `deriv`.
#' @noRd
add_evaluators <- function(view, fit, axes, arguments) {
  view$evaluate <- function(values) evaluate_fit(fit, axes$frame(values), strict = FALSE)
  interval <- arguments$interval %||% "confidence"
  request <- read_request(arguments$which == "se", interval, arguments$level, arguments$deriv, NULL)
  view$request <- request
  view$is_default_band <- is_default_band <- is.null(arguments$interval) && !request$se_fit
  summarise_values <- new_estimate_summariser(fit, axes, request, is_default_band)
  if (request$se_fit || request$deriv > 0) {
    view$hides_points <- TRUE
    view$transform_link <- identity
    view$label <- paste0(
      if (request$se_fit) "standard error of ",
      c("", "slope of ", "curvature of ")[request$deriv + 1],
      view$label
    )
    view$evaluate <- function(values) {
      extract_curves(summarise_values(values), request, view$response)
    }
  }
  if (is_default_band && !is.null(get_tube_width(fit$loss)) && request$deriv == 0) {
    view$band <- function(values, weights) {
      outer(view$evaluate(values)[, 1], c(-1, 1) * get_tube_width(fit$loss), "+")
    }
  } else if (!request$se_fit && request$interval != "none") {
    view$band <- function(values, weights) {
      tables <- summarise_values(values, TRUE, weights)
      if (!is.list(tables)) {
        return(tables)
      }
      band <- tables[[view$response]][, c("lwr", "upr"), drop = FALSE]
      # Where classes are nearly separable, a band of probabilities would fill the plot.
      may_omit <- is_default_band && !is.null(fit$loss$classes) && request$deriv == 0
      too_wide <- may_omit && isTRUE(stats::median(band[, 2] - band[, 1]) > 0.8)
      if (too_wide) paste("It spans nearly 0 to 1.", band_remedy) else band
    }
  }
  view
}

#' The standard errors or derivatives to plot, with a column for each function
#' @param results A list of matrices from `summarise_estimand()`.
#' @param response The index of the function that is drawn.
#' @noRd
extract_curves <- function(results, request, response) {
  curves <- do.call(cbind, lapply(results, function(x) x[, if (request$se_fit) "se" else "fit"]))
  if (request$se_fit && all(is.nan(curves[, response]))) {
    abort("plot", "The fit has no residual degrees of freedom, so no standard errors to plot.")
  }
  curves
}

#' A function from the axes' values to a list with a matrix from `summarise_estimand()` for each of
#' the fit's functions. The values' attribute `along` names the axis of a derivative. If a band is
#' requested and unavailable, it returns the reason as a string, or `NULL`.
#' @param is_default_band A flag: whether to omit a band that is undefined or expensive.
#' @noRd
new_estimate_summariser <- function(fit, axes, request, is_default_band) {
  type <- if (fit$loss$is_survival) "link" else "response"
  shift <- if (request$deriv == 0) fit$reference %||% 0 else 0
  posteriors <- conformal_width <- NULL
  delayedAssign(
    "posteriors",
    if (is_default_band) get_band_posteriors(fit) else build_requested_posteriors(fit, request)
  )
  delayedAssign(
    "conformal_width",
    if (is_conformal(fit, request)) compute_conformal_half_width(fit, request$level)
  )
  function(values, needs_band = FALSE, weights = 1) {
    frame <- axes$frame(values)
    rows <- list(frame = frame, link = evaluate_fit(fit, frame, strict = FALSE) - shift)
    needs_posterior <- (needs_band || request$se_fit) && !is.null(posteriors)
    estimands <- if (request$deriv == 0) {
      build_value_estimands(fit, rows, type)
    } else {
      at <- build_base_points(fit, axes, values)
      axis <- attr(values, "along")
      functionals <- build_derivative_functionals(fit, axes, at, axis, request$deriv)
      reason <- explain_infinite_variance(fit, functionals[[1]])
      if (needs_posterior && !is.null(reason)) {
        return(if (is_default_band) reason else abort("unsupported", reason))
      }
      build_slope_estimands(fit, rows$link, at$functional, type, list(functionals))[[1]]
    }
    half_width <- if (needs_band && !is.null(conformal_width)) conformal_width / sqrt(weights)
    if (needs_band && is.null(posteriors %||% half_width)) {
      return(NULL)
    }
    lapply(estimands, function(estimand) {
      posterior <- if (needs_posterior) posteriors[[estimand$column]]
      summarise_estimand(estimand, posterior, request, weights, half_width)
    })
  }
}

band_remedy <- "Use `interval = \"confidence\"` to draw it."

#' Say why default bands are omitted, with one message for each reason
#' @param curves A list of the plot's curves from `compute_curve()`.
#' @param labels A character vector: the panel or group of each curve.
#' @noRd
report_omitted_bands <- function(curves, labels = NULL) {
  reasons <- vapply(curves, function(curve) curve$omission_reason %||% "", "")
  for (reason in setdiff(reasons, "")) {
    scope <- if (any(reasons != reason)) paste(" for", toString(labels[reasons == reason]))
    inform("band", "The confidence band is omitted", scope, ". ", reason)
  }
}

#' The posteriors for a default band, or `NULL` with a message. A loss without curvature never has a
#' confidence band, so it gets no message.
#' @noRd
get_band_posteriors <- function(fit) {
  if (lacks_curvature(fit$loss)) {
    return(NULL)
  }
  result <- try_posteriors(fit, band_remedy)
  report_omitted_bands(list(list(omission_reason = result$reason)))
  result$posteriors
}

#' @param positions A numeric vector: the x coordinates of a discrete axis's levels, or `NULL`.
#' @noRd
draw_band <- function(curve, options, colour = plot_colours[["curve"]], positions = NULL) {
  if (is.null(curve$band)) {
    return(invisible())
  }
  colour <- grDevices::adjustcolor(get_curve_options(options)[["col"]] %||% colour, 0.2)
  edges <- range(graphics::grconvertY(0:1, "npc"))
  band <- pmin(pmax(curve$band, edges[1]), edges[2])
  if (is.null(positions)) {
    x <- as.double(curve$x)
    graphics::polygon(c(x, rev(x)), c(band[, 1], rev(band[, 2])), col = colour, border = NA)
  } else {
    graphics::rect(
      positions - 0.3, band[, 1], positions + 0.3, band[, 2], col = colour, border = NA
    )
  }
}

#' The weight of a new response at each point of `grid`, such that a prediction band covers the rows
#' drawn near that point. The rows are binned along the axis `name`, with ties in one bin.
#' @noRd
compute_band_weights <- function(view, name, grid) {
  if (is.null(view$weights) || view$request$interval != "prediction") {
    return(1)
  }
  is_observed <- !is.na(view$values[[name]])
  x <- view$values[[name]][is_observed]
  row_weights <- view$weights[is_observed]
  pool_bins <- function(bins) {
    vapply(split(row_weights, bins), pool_weights, 1, view$request$level, USE.NAMES = FALSE)
  }
  if (!is_continuous(x)) {
    return(pool_bins(match(x, grid)))
  }
  x <- as.double(x)
  bin_count <- min(max(sqrt(length(x)), 3), 25)
  bins <- as.integer((rank(x, ties.method = "min") - 1) / length(x) * bin_count)
  weights <- pool_bins(bins)
  if (length(weights) == 1) {
    return(weights)
  }
  exp(stats::approx(tapply(x, bins, mean), log(weights), as.double(grid), rule = 2)$y)
}

#' The one weight whose normal interval covers a fraction `level` of rows with these `weights`
#' @noRd
pool_weights <- function(weights, level) {
  weights <- take_evenly(sort(weights), 1000)
  quantile <- stats::qnorm((1 - level) / 2)
  compute_coverage_error <- function(log_weight) {
    2 * mean(stats::pnorm(quantile * sqrt(weights / exp(log_weight)))) - (1 - level)
  }
  exp(stats::uniroot(compute_coverage_error, log(range(weights)) + c(-1, 1), tol = 1e-10)$root)
}
