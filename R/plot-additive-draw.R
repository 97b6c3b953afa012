# Draws the panels of an additive fit's terms; see R/plot-additive.R.

max_legend_levels <- 8 # more curves than this are labelled at their ends

#' @param panels A list of panels. Those with partial residuals share a vertical scale.
#' @inheritParams find_term_limits
#' @noRd
draw_term_panels <- function(panels, trim, options) {
  has_residuals <- vapply(panels, function(panel) !is.null(panel$points$y), NA)
  shared_limits <- if (any(has_residuals)) find_term_limits(panels[has_residuals], trim)
  draw_labelled_panels(length(panels), options, function(k, options) {
    panel <- panels[[k]]
    if (panel$kind == "surface") {
      return(draw_term_surface(panel, options))
    }
    if (panel$kind == "effects") {
      return(draw_random_effects(panel, options))
    }
    limits <- if (has_residuals[k]) shared_limits else find_term_limits(panels[k])
    defaults <- list(xlab = format_levels(panel$name), ylab = panel$label, ylim = limits)
    defaults$cex.lab <- fit_label_size(panel$label, 2)
    if (panel$kind == "curves") {
      return(draw_term_curves(panel, defaults, options))
    }
    draw_panel(panel$points$x, panel$points$y, panel$curves[[1]], defaults, options)
    draw_zero_line()
  })
}

#' The vertical limits for some panels. A band may extend them by a quarter of the points' range.
#' @param trim A number: the fraction of a panel's points that may lie beyond each limit.
#' @noRd
find_term_limits <- function(panels, trim = 0) {
  curves <- do.call(c, lapply(panels, `[[`, "curves"))
  points <- unlist(lapply(panels, function(panel) {
    y <- panel$points$y
    if (!is.null(y)) stats::quantile(y, c(trim, 1 - trim), na.rm = TRUE, names = FALSE)
  }))
  limits <- range(points, lapply(curves, `[[`, "y"), finite = TRUE)
  max_limits <- if (is.null(points)) c(-Inf, Inf) else limits + c(-0.25, 0.25) * diff(limits)
  bands <- as.double(unlist(lapply(curves, `[[`, "band")))
  range(limits, pmin(pmax(bands, max_limits[1]), max_limits[2]), finite = TRUE)
}

#' The character size, at most 1, at which `label` fits along a figure
#' @param side 1 for the figure's width, or 2 for its height.
#' @noRd
fit_label_size <- function(label, side) {
  min(1, 0.8 * graphics::par("fin")[side] / graphics::strwidth(label, "inches"))
}

draw_zero_line <- function() {
  graphics::abline(h = 0, lty = 3, col = plot_colours[["points"]])
}

draw_term_curves <- function(panel, defaults, options) {
  curves <- panel$curves
  points <- panel$points
  count <- length(curves)
  colours <- get_group_colours(count)
  ends <- range(lapply(curves, function(curve) as.double(curve$x)))
  has_end_labels <- count > max_legend_levels
  labels <- format_levels(panel$levels)
  label_space <- if (has_end_labels) min(0.06 + 0.025 * max(nchar(labels)), 0.4) else 0
  defaults$xlim <- ends + c(0, label_space) * diff(ends)
  if (count > 1) defaults$col <- colours[points$group]
  if (is.null(points$y)) {
    draw_points(curves[[1]]$x, curves[[1]]$y, c(defaults, type = "n"), options)
    x <- as.double(points$x)
    graphics::rug(x[select_visible_rows(x, 0 * x)], col = plot_colours[["points"]], quiet = TRUE)
  } else {
    draw_points(points$x, points$y, defaults, options)
  }
  draw_zero_line()
  if (count == 1) colours <- plot_colours[["curve"]] else options$col <- NULL
  for (k in seq_len(count)) draw_band(curves[[k]], options, colours[k])
  for (k in seq_len(count)) {
    draw_curve(graphics::lines, curves[[k]][c("x", "y")], options, colours[k])
  }
  if (has_end_labels) {
    draw_end_labels(curves, labels, colours)
  } else if (nzchar(panel$by)) {
    draw_level_legend(panel$by, labels, colours, is.null(options$main))
  }
}

#' Label each curve to the right of all of them, with a dotted line from its end. Isotonic
#' regression gives the nearest positions at which the labels do not overlap.
#' @noRd
draw_end_labels <- function(curves, labels, colours) {
  get_ends <- function(field) vapply(curves, function(x) as.double(utils::tail(x[[field]], 1)), 1)
  x <- get_ends("x")
  y <- get_ends("y")
  limits <- graphics::par("usr")
  line_height <- 1.3 * graphics::strheight("0")
  size <- min(0.75, diff(limits[3:4]) / (length(y) * line_height))
  offsets <- seq_along(y) * size * line_height
  lowest <- stats::isoreg(sort(y) - offsets)$yf
  positions <- pmin(pmax(lowest, limits[3]), limits[4] - max(offsets)) + offsets
  positions <- positions[rank(y, ties.method = "first")]
  start <- max(x) + 0.04 * diff(limits[1:2])
  graphics::segments(x, y, start, positions, col = colours, lty = 3)
  graphics::text(start, positions, labels, col = colours, adj = -0.1, cex = size, xpd = NA)
}

#' A legend in one row, which is shrunk to fit the plot's width
#' @param is_above A flag: whether it goes in the top margin, where it hides no data.
#' @noRd
draw_level_legend <- function(by, labels, colours, is_above) {
  draw <- function(size, plot) {
    graphics::legend(
      if (is_above) "bottom" else "top", c(paste0(by, ":"), labels), col = c(NA, colours), lwd = 2,
      seg.len = 1, x.intersp = 0.4, horiz = TRUE, bty = "n", inset = c(0, is_above), xpd = NA,
      text.width = graphics::strwidth(paste0(c(by, labels), "  "), cex = size),
      cex = size, plot = plot
    )
  }
  draw(0.9 * min(1, diff(graphics::par("usr")[1:2]) / draw(0.9, FALSE)$rect$w), TRUE)
}

draw_term_surface <- function(panel, options) {
  grid <- panel$grid
  defaults <- list(
    xlab = format_levels(names(grid)[1]), ylab = format_levels(names(grid)[2]), main = panel$label,
    col = get_surface_colours(),
    las = get_label_orientation(grid[[2]]), font.main = 1, cex.main = fit_label_size(panel$label, 1)
  )
  options[names(get_curve_options(options))] <- NULL
  call_graphics(graphics::image, list(x = grid[[1]], y = grid[[2]], z = panel$z), defaults, options)
  draw_surface_overlay(grid, panel$z, panel$rows)
}

#' A normal QQ plot of random effects, with a line through zero whose slope is their spread
#' @noRd
draw_random_effects <- function(panel, options) {
  x <- stats::qnorm(stats::ppoints(length(panel$y)))
  defaults <- list(
    xlab = "Normal quantile", ylab = panel$label, cex.lab = fit_label_size(panel$label, 2),
    ylim = range(panel$y, panel$band, finite = TRUE)
  )
  draw_points(x, panel$y, defaults, options)
  if (!is.null(panel$band)) {
    colour <- grDevices::adjustcolor(plot_colours[["points"]], 0.4)
    graphics::segments(x, panel$band[, 1], x, panel$band[, 2], col = colour)
  }
  draw_curve(graphics::abline, list(a = 0, b = sqrt(mean(panel$y^2))), options)
}
