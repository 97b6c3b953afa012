# Plots of a fit's residuals, and the kinds of residual that they use.

# The panels of each display.
residual_displays <- list(
  observed = "observed", residuals = "residuals", qq = "qq",
  diagnostics = c("qq", "normal_residuals", "histogram", "observed")
)

#' @param view A list from `new_plot_view()`.
#' @param panels An element of `residual_displays`.
#' @param level A number: the coverage of the QQ plot's band.
#' @noRd
plot_residuals <- function(view, fit, panels, level, options) {
  fitted_label <- paste("Fitted", view$label)
  normal <- if ("qq" %in% panels) compute_normal_residuals(view, fit)
  draw_against_fitted <- function(y, label, slope, options) {
    draw_points(view$fitted, y, list(xlab = fitted_label, ylab = label), options)
    draw_curve(graphics::abline, list(a = 0, b = slope), options)
  }
  draw_labelled_panels(length(panels), options, function(k, options) {
    residuals <- if (panels[k] == "residuals") compute_weighted_residuals(view, fit) else normal
    switch(panels[k],
      observed = draw_against_fitted(view$y, view$label, 1, options),
      qq = draw_residual_quantiles(residuals, level, options),
      histogram = draw_residual_histogram(residuals),
      draw_against_fitted(residuals$values, residuals$label, 0, options)
    )
  })
}

#' The residuals' `values` at a view's rows, scaled by weight and whitened, and their `label`
#' @noRd
compute_weighted_residuals <- function(view, fit) {
  values <- view$y - view$fitted
  weights <- view$weights %||% rep(1, length(values))
  if (is.null(fit$autocorrelation)) {
    label <- if (is.null(view$weights)) "Residual" else "Weighted residual"
    return(list(values = values * sqrt(weights), label = label))
  }
  series <- find_series_order(list(outcome = get_active_frame(fit)$outcome, reader = fit$reader))
  series$lags <- series$lags * (series$lag / fit$autocorrelation[["lag"]])
  if (series$is_regular) series$lags <- round(series$lags)
  whitening <- compute_whitening(series, fit$autocorrelation[["correlation"]], weights)
  list(
    values = whitening$own * values + whitening$previous * values[series$previous],
    label = "Whitened residual"
  )
}

#' The `link` of a fit's stored rows, with offsets, and their `y` and `means` on the response's
#' scale: matrices with a column for each function
#' @noRd
compute_row_means <- function(fit) {
  link <- if (is.null(fit$shards)) {
    training_link(fit)
  } else {
    evaluate_fit(fit, fit$data) + (fit$data$outcome$offset %||% 0)
  }
  link <- as.matrix(link)
  if (fit$loss$is_survival) {
    response <- fit$data$outcome$response
    y <- as.matrix(unclass(response)[, ncol(response)])
    return(list(link = link, y = y, means = y - compute_residuals(fit, link)))
  }
  y <- matrix(encode_response(fit), nrow(link), ncol(link))
  list(link = link, y = y, means = as.matrix(compute_inverse_link(fit, link)))
}

#' The residuals of the function with index `response` on the scale of the link, for partial
#' residuals. Each working residual is scaled by the root of its relative working weight, since it
#' is otherwise unbounded where the inverse link is flat. The Cox loss has martingale residuals.
#' @noRd
compute_working_residuals <- function(fit, response) {
  rows <- lapply(compute_row_means(fit), function(values) values[, response])
  residuals <- rows$y - rows$means
  family <- if (is_multinomial(fit$loss)) stats::binomial() else get_family(fit$loss)
  if (is.null(family) || is_quadratic(fit$loss)) {
    return(residuals)
  }
  deviations <- sqrt(pmax(family$variance(rows$means), .Machine$double.xmin))
  slopes <- if (is_multinomial(fit$loss)) deviations^2 else family$mu.eta(rows$link)
  sign(slopes) * residuals / deviations / mean((abs(slopes) / deviations)[fit$active %||% TRUE])
}

#' Residuals that are normal if the model is right: their `values` at a view's rows, their `label`,
#' and `is_standard` if they are then standard normal
#' @noRd
compute_normal_residuals <- function(view, fit) {
  family <- if (is_multinomial(fit$loss)) stats::binomial() else get_family(fit$loss)
  if (is_quadratic(fit$loss) || (is.null(family) && !fit$loss$is_survival)) {
    return(compute_weighted_residuals(view, fit))
  }
  rows <- lapply(compute_row_means(fit), function(x) view$select_rows(x[, view$response]))
  weights <- view$weights %||% rep(1, length(rows$y))
  distribution <- if (fit$loss$is_survival) {
    build_hazard_distribution(rows$y, rows$means)
  } else {
    build_count_distribution(family$family, rows$y, rows$means, weights, fit$loss$theta)
  }
  if (is.null(distribution)) {
    deviances <- pmax(family$dev.resids(rows$y, rows$means, weights), 0)
    return(list(values = sign(rows$y - rows$means) * sqrt(deviances), label = "Deviance residual"))
  }
  values <- compute_quantile_residuals(distribution, length(rows$y))
  list(values = values, label = "Quantile residual", is_standard = TRUE)
}

#' The distribution function of each row's count, or `NULL` if the family has none or the response
#' is not a count. It takes `is_inclusive`, for P(Y <= y) in place of P(Y < y), and `lower.tail`.
#' @param name A string: the family's.
#' @param theta A number for a negative binomial family, or `NULL`.
#' @noRd
build_count_distribution <- function(name, y, means, weights, theta) {
  is_whole <- function(x) all(abs(x - round(x)) < 1e-8)
  # Weights are trials or exposures if the response is a proportion or a rate.
  sizes <- if (is_whole(y)) 1 else weights
  counts <- round(y * sizes)
  if (!is_whole(y * sizes)) {
    return(NULL)
  }
  if (name == "binomial" && is_whole(sizes)) {
    function(is_inclusive, ...) stats::pbinom(counts - !is_inclusive, round(sizes), means, ...)
  } else if (name == "poisson") {
    function(is_inclusive, ...) stats::ppois(counts - !is_inclusive, means * sizes, ...)
  } else if (!is.null(theta)) {
    function(is_inclusive, ...) {
      stats::pnbinom(counts - !is_inclusive, theta * sizes, mu = means * sizes, ...)
    }
  }
}

#' `build_count_distribution()` for survival times. The cumulative hazard at an event is a unit
#' exponential, and a censored row's is anywhere above its own.
#' @noRd
build_hazard_distribution <- function(events, hazards) {
  function(is_inclusive, ...) {
    stats::pexp(if (is_inclusive) ifelse(events == 1, hazards, Inf) else hazards, ...)
  }
}

#' Randomised quantile residuals (Dunn and Smyth 1996), with the multiples of the golden ratio in
#' place of uniform draws. Each is computed from its nearer tail, so that outliers keep their size.
#' @param distribution A function from `build_count_distribution()`.
#' @noRd
compute_quantile_residuals <- function(distribution, row_count) {
  fractions <- (seq_len(row_count) * (sqrt(5) - 1) / 2) %% 1
  compute_tail <- function(...) {
    fractions * distribution(TRUE, ...) + (1 - fractions) * distribution(FALSE, ...)
  }
  lower <- compute_tail(lower.tail = TRUE)
  upper <- compute_tail(lower.tail = FALSE)
  sign(upper - lower) * stats::qnorm(pmax(pmin(lower, upper), .Machine$double.xmin))
}

#' The `center` and `scale` of the normal distribution that residuals are compared with: the
#' standard one, or that with their quartiles
#' @param residuals A list from `compute_normal_residuals()`.
#' @noRd
get_reference_normal <- function(residuals) {
  if (isTRUE(residuals$is_standard)) {
    return(list(center = 0, scale = 1))
  }
  quartiles <- stats::quantile(residuals$values, c(0.25, 0.75), na.rm = TRUE, names = FALSE)
  list(center = mean(quartiles), scale = diff(quartiles) / (2 * stats::qnorm(0.75)))
}

#' A normal QQ plot. Its band is from the beta distribution of each uniform order statistic.
#' @noRd
draw_residual_quantiles <- function(residuals, level, options) {
  y <- sort(unname(residuals$values))
  count <- length(y)
  x <- stats::qnorm(stats::ppoints(count))
  reference <- get_reference_normal(residuals)
  # The tails matter most and are sparse, so the points keep their size, and the line is thin.
  style <- list(cex = 0.8, lwd = 1)
  options <- c(options, style[setdiff(names(style), names(options))])
  draw_points(x, y, list(xlab = "Normal quantile", ylab = residuals$label), options)
  ranks <- unique(pmax(findInterval(seq(x[1], x[count], length.out = 200), x), 1))
  limits <- outer(ranks, (1 + c(-1, 1) * level) / 2, function(rank, probability) {
    stats::qnorm(stats::qbeta(probability, rank, count + 1 - rank))
  })
  draw_band(list(x = x[ranks], band = reference$center + reference$scale * limits), options)
  draw_curve(graphics::abline, list(a = reference$center, b = reference$scale), options)
}

draw_residual_histogram <- function(residuals) {
  values <- drop_missing_values(residuals$values)
  bins <- graphics::hist(values, min(ceiling(2 * length(values)^(1 / 3)), 60), plot = FALSE)
  reference <- get_reference_normal(residuals)
  x <- seq(min(bins$breaks), max(bins$breaks), length.out = 200)
  y <- stats::dnorm(x, reference$center, reference$scale)
  graphics::plot(
    bins, freq = FALSE, main = NULL, xlab = residuals$label, col = "grey80", border = "white",
    ylim = c(0, min(max(bins$density, y), 2 * max(bins$density))),
    las = get_label_orientation(bins$density)
  )
  draw_curve(graphics::lines, list(x = x, y = y), list())
}
