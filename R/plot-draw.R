# Points and curves in the package's style. `options` is the user's list of graphical parameters,
# which override those in `defaults`.

plot_colours <- c(curve = "#0B5FA5", points = "grey35")
curve_style <- list(col = plot_colours[["curve"]], lwd = 2)

#' The Okabe-Ito palette, which is colour-blind safe, or an HCL palette for more than 8 groups
#' @noRd
get_group_colours <- function(count) {
  if (count > 8) {
    return(grDevices::hcl.colors(count, "Dark 3"))
  }
  unname(grDevices::palette.colors(9))[c(6, 7, 4, 8, 2, 3, 1, 9)][seq_len(count)]
}

#' The palest colours would look blank, and the darkest would hide contours
#' @noRd
get_surface_colours <- function() {
  grDevices::hcl.colors(100, "YlGnBu", rev = TRUE)[11:65]
}

#' `las` for a vertical axis of these values: horizontal labels, unless they would cover the title
#' @noRd
get_label_orientation <- function(values) {
  as.integer(max(nchar(format(pretty(values)))) <= 4)
}

#' Levels as labels. Graphics devices reject invalid encodings, so those are escaped as in
#' `print()`.
#' @noRd
format_levels <- function(levels) {
  labels <- as.character(levels)
  ifelse(validEnc(labels), labels, encodeString(labels))
}

#' Call the graphics function `fun` on the named list `data`, with `options` overriding `defaults`
#' @noRd
call_graphics <- function(fun, data, defaults, options) {
  # Passing names keeps plot() from deparsing the data to label its axes.
  arguments <- lapply(stats::setNames(nm = names(data)), as.name)
  settings <- c(options, defaults[!names(defaults) %in% names(options)])
  quoted <- lapply(settings, function(value) {
    if (is.language(value)) call("quote", value) else value
  })
  do.call(fun, c(arguments, quoted), envir = list2env(data))
}

#' The indices of the points to draw: all that are not missing, or above 10,000 points one for each
#' occupied grid cell
#' @noRd
select_visible_rows <- function(x, y) {
  if (anyNA(x) || anyNA(y)) {
    observed <- which(!is.na(x) & !is.na(y))
    return(observed[select_visible_rows(x[observed], y[observed])])
  }
  cells_per_axis <- 250
  if (length(x) <= 10000) {
    return(seq_along(x))
  }
  find_cell <- function(v) {
    as.integer((v - min(v)) * ((cells_per_axis - 1) / max(max(v) - min(v), 1e-300)))
  }
  last_row <- integer(cells_per_axis^2)
  last_row[find_cell(as.double(x)) * cells_per_axis + find_cell(as.double(y)) + 1] <- seq_along(x)
  last_row[last_row > 0]
}

#' The `options` that style the curve, as opposed to the points or axes
#' @noRd
get_curve_options <- function(options) {
  options[names(options) %in% c("col", "lwd", "lty") & lengths(options) == 1]
}

draw_curve <- function(fun, data, options, colour = plot_colours[["curve"]]) {
  call_graphics(fun, data, replace(curve_style, "col", colour), get_curve_options(options))
}

#' Start a scatter plot, with smaller and more transparent points as their count grows.
#' `defaults$col` may have a colour for each row.
#' @noRd
draw_points <- function(x, y, defaults, options) {
  rows <- select_visible_rows(x, y)
  point_scale <- min(1, (100 / length(rows))^0.25)
  colours <- defaults$col %||% plot_colours[["points"]]
  if (length(colours) > 1) colours <- colours[rows]
  defaults$col <- grDevices::adjustcolor(colours, 0.7 * point_scale)
  las <- get_label_orientation(c(y[rows], defaults$ylim))
  options[names(get_curve_options(options))] <- NULL
  by_row <- lengths(options) == length(x) & names(options) %in% c("col", "pch", "cex", "bg")
  options[by_row] <- lapply(options[by_row], `[`, rows)
  call_graphics(
    graphics::plot, list(x = x[rows], y = y[rows]),
    c(defaults, pch = 16, cex = point_scale, las = las, bty = "l"), options
  )
}

#' One plot, or a grid of `count` plots that share a title and a y label
#' @param label A string: the default y label.
#' @param panel A function of a panel's index, y label and options.
#' @noRd
draw_panels <- function(count, label, options, panel) {
  if (count == 1) {
    return(panel(1, label, options))
  }
  title <- options$main
  label <- options$ylab %||% label
  options$main <- options$ylab <- NULL
  old_par <- graphics::par(c("mfrow", "cex", "mex", "mar", "oma", "mgp", "tcl"))
  on.exit(graphics::par(old_par))
  column_count <- ceiling(sqrt(count))
  graphics::par(
    mfrow = c(ceiling(count / column_count), column_count), mar = c(3.2, 2.8, 0.6, 0.6),
    oma = c(0, 1.6, if (is.null(title)) 0.4 else 2.4, 0), mgp = c(1.8, 0.5, 0), tcl = -0.3
  )
  for (k in seq_len(count)) panel(k, "", options)
  graphics::mtext(label, side = 2, line = 0.2, outer = TRUE, cex = 0.9)
  graphics::title(main = title, outer = TRUE, cex.main = 1.5)
}

#' `draw_panels()` for panels that each have their own y label
#' @param panel A function of a panel's index and options.
#' @param max_count A count: the most panels on one page.
#' @noRd
draw_labelled_panels <- function(count, options, panel, max_count = 16) {
  if (count == 1) {
    return(panel(1, options))
  }
  title <- options$main
  options$main <- NULL
  old_par <- graphics::par(c("mfrow", "cex", "mex", "mar", "oma", "mgp", "tcl", "ask"))
  on.exit(graphics::par(old_par))
  page_count <- min(count, max_count)
  column_count <- ceiling(sqrt(page_count))
  graphics::par(
    mfrow = c(ceiling(page_count / column_count), column_count), mar = c(3.6, 3.8, 1.8, 0.8),
    oma = c(0, 0, if (is.null(title)) 0 else 2, 0), mgp = c(2.3, 0.5, 0), tcl = -0.3,
    ask = old_par$ask || (count > max_count && grDevices::dev.interactive())
  )
  for (k in seq_len(count)) {
    panel(k, options)
    if (k %% max_count == 0 || k == count) graphics::title(title, outer = TRUE, cex.main = 1.5)
  }
}
