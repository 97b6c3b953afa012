# Plots of the fitted function: the choice of plot, panels, and curves by group. `view` comes from
# `add_axes()`, and `name` is the name of one of its axes.

#' The grid size for a curve, which grows with the fit's degrees of freedom
#' @noRd
count_curve_points <- function(view) {
  if (length(view$values) > 2) 100 else min(400 + 8 * ceiling(view$df), 20000)
}

#' A curve: the fit along one axis, as `x` and `y`, with a `band` or the
#' `omission_reason` for it
#' @noRd
compute_curve <- function(view, name) {
  x <- build_axis_grid(view$values[[name]], count_curve_points(view), view$xlim)
  varying <- stats::setNames(list(x), name)
  band <- if (!is.null(view$band)) {
    view$band(build_axis_values(view, varying), compute_band_weights(view, name, x))
  }
  list(
    x = x, y = evaluate_view(view, varying), band = if (is.matrix(band)) band,
    omission_reason = if (is.character(band)) band
  )
}

#' The partial residuals: the curve at the axis's training values `x`, plus the residuals
#' @noRd
compute_partial_residuals <- function(view, curve, x) {
  if (isTRUE(view$hides_points)) {
    return(NULL)
  }
  if (length(view$values) == 1) {
    return(view$y)
  }
  on_curve <- if (is_continuous(x)) {
    stats::approx(as.double(curve$x), curve$y, as.double(x), rule = 2, ties = "ordered")$y
  } else {
    curve$y[match(x, curve$x)]
  }
  on_curve + view$y - view$fitted
}

#' Draw a curve over the points `x` and `y`; `y = NULL` draws no points
#' @noRd
draw_panel <- function(x, y, curve, defaults, options) {
  continuous <- is_continuous(x)
  if (is.null(y)) {
    x <- curve$x
    y <- curve$y
    defaults$type <- "n"
  }
  if (continuous) {
    draw_points(restore_time_class(as.double(x), x), y, defaults, options)
    draw_band(curve, options)
    draw_curve(graphics::lines, curve[c("x", "y")], options)
    return(invisible())
  }
  positions <- seq_along(curve$x)
  # Deterministic jitter: multiples of the golden ratio modulo 1 have low discrepancy.
  jitter <- ((seq_along(x) * (sqrt(5) - 1) / 2) %% 1 - 0.5) * 0.4
  defaults <- c(defaults, list(xaxt = "n", xlim = range(positions) + c(-0.5, 0.5)))
  draw_points(match(x, curve$x) + jitter, y, defaults, options)
  labels <- if (is.numeric(x)) format(curve$x, digits = 3) else format_levels(curve$x)
  size <- min(1, max(0.6, 0.9 / max(graphics::strwidth(labels)))) # axis() drops labels that overlap
  graphics::axis(1, positions, labels, cex.axis = size, gap.axis = 0.1)
  draw_band(curve, options, positions = positions)
  segments <- list(x0 = positions - 0.3, y0 = curve$y, x1 = positions + 0.3)
  draw_curve(graphics::segments, segments, options)
}

#' Draw the other quantiles along a numeric axis in thinner lines; `...` goes to `draw_curve()`
#' @noRd
draw_other_quantiles <- function(view, name, options, ...) {
  options$lwd <- (options$lwd %||% 2)[1] / 2
  for (response in if (is_continuous(view$values[[name]])) view$other_quantiles) {
    view$response <- response
    draw_curve(graphics::lines, compute_curve(view, name)[c("x", "y")], options, ...)
  }
}

#' The range of the fit along each of the axes `names`, from one batched evaluation
#' @noRd
compute_effect_ranges <- function(view, names) {
  grids <- lapply(view$values[names], build_axis_grid, 3)
  axis_index <- rep(seq_along(grids), lengths(grids))
  varying <- Map(function(fixed_value, grid, k) {
    replace(rep(fixed_value, length(axis_index)), axis_index == k, grid)
  }, view$fixed_values[names], grids, seq_along(grids))
  tapply(evaluate_view(view, varying), axis_index, function(values) diff(range(values)))
}

#' A panel for each axis, on one vertical scale
#' @noRd
plot_panels <- function(view, options) {
  names <- view$shown
  if (length(names) > view$max_panels) {
    batch_size <- if (view$deriv > 0) 1 else 500
    batches <- split_indices(length(names), batch_size)
    ranges <- unlist(lapply(batches, function(k) compute_effect_ranges(view, names[k])))
    names <- names[rank(-ranges, ties.method = "first") <= view$max_panels]
  }
  curves <- lapply(names, compute_curve, view = view)
  report_omitted_bands(curves, paste0("`", names, "`"))
  points <- Map(compute_partial_residuals, list(view), curves, view$values[names])
  compute_panel_range <- function(k) {
    drawn <- range(points[[k]], curves[[k]]$y, na.rm = TRUE)
    # Clip the band to the range of the points, extended by a quarter on each side.
    max_range <- if (is.null(points[[k]])) c(-Inf, Inf) else drawn + c(-0.25, 0.25) * diff(drawn)
    band <- pmin(pmax(curves[[k]]$band, max_range[1]), max_range[2])
    if (any(grepl("y", options$log, fixed = TRUE))) band <- band[band > 0]
    others <- lapply(view$other_quantiles[isTRUE(view$hides_points)], function(response) {
      compute_curve(replace(view, "response", response), names[k])$y
    })
    range(drawn, band, others, finite = TRUE)
  }
  limits <- vapply(seq_along(names), compute_panel_range, c(1, 1))
  if (view$deriv == 0) limits[] <- range(limits) # derivatives each have their own units
  draw_panels(length(names), view$label, options, function(k, label, options) {
    defaults <- list(xlab = names[k], ylab = label, ylim = limits[, k])
    draw_panel(view$values[[names[k]]], points[[k]], curves[[k]], defaults, options)
    if (view$deriv > 0) graphics::abline(h = 0, lty = 3, col = plot_colours[["points"]])
    draw_other_quantiles(view, names[k], options)
  })
}

has_few_levels <- function(view, name) {
  length(view$values) == 2 && length(drop_missing_values(unique(view$values[[name]]))) <= 8
}

#' A curve along the numeric axis `along` for each level of the axis `by`
#' @noRd
plot_groups <- function(view, along, by, options) {
  x <- view$values[[along]]
  levels <- build_axis_grid(view$values[[by]])
  group <- match(view$values[[by]], levels)
  colours <- get_group_colours(length(levels))
  ylim <- range(view$y) + c(0, 0.15 * ceiling(length(levels) / 4)) * diff(range(view$y))
  defaults <- list(xlab = along, ylab = view$label, col = colours[group], ylim = ylim)
  draw_points(restore_time_class(as.double(x), x), view$y, defaults, options)
  curves <- vector("list", length(levels))
  for (k in seq_along(levels)) {
    part <- view
    part$fixed_values[[by]] <- levels[k]
    rows <- which(group == k & !is.na(x))
    if (length(rows) == 0) next
    part$values[[along]] <- x[rows]
    part["weights"] <- list(view$weights[rows])
    curves[[k]] <- curve <- compute_curve(part, along)
    draw_band(curve, options, colours[k])
    draw_curve(graphics::lines, curve[c("x", "y")], options, colours[k])
    draw_other_quantiles(part, along, options, colours[k])
  }
  labels <- format_levels(levels)
  report_omitted_bands(curves, paste0("`", by, "` = ", labels))
  graphics::legend(
    "top", if (length(levels) > 3 && !is.numeric(levels)) labels else paste(by, "=", labels),
    col = colours, lwd = 2, bty = "n", ncol = min(length(levels), 4), cex = 0.85
  )
}

plot_function <- function(view, options) {
  # A curve extends to a wider `xlim`, unless a transformation might be undefined there.
  if (length(view$shown) == 1 && !view$transformed) view$xlim <- options$xlim
  continuous <- vapply(view$values[view$shown], is_continuous, NA)
  pair <- length(continuous) == 2 && view$deriv == 0
  grouped <- pair && sum(continuous) == 1 && !isTRUE(view$hides_points)
  if (pair && all(continuous)) {
    (if (view$regions) plot_regions else plot_surface)(view, options)
  } else if (grouped && has_few_levels(view, view$shown[!continuous])) {
    plot_groups(view, view$shown[continuous], view$shown[!continuous], options)
  } else {
    plot_panels(view, options)
  }
}

#' The plotted quantity, with the axes not in `varying` at their `fixed_values`
#' @param varying A named list of vectors of equal length.
#' @noRd
evaluate_view <- function(view, varying) {
  view$transform_link(view$evaluate(build_axis_values(view, varying)))[, view$response]
}

#' The values of all axes, with those not in `varying` fixed. The attribute `along` names the first
#' that varies.
#' @noRd
build_axis_values <- function(view, varying) {
  values <- lapply(view$fixed_values, rep, length.out = count_variable_rows(varying))
  values[names(varying)] <- varying
  structure(values, along = names(varying)[1])
}
