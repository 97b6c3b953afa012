# Plots of a fit along two numeric axes: a surface, or decision regions.

max_surface_distance <- 0.1 # from the nearest row, with each axis scaled to [0, 1]

#' All combinations of the two vectors in the list `grid`
#' @noRd
expand_surface_grid <- function(view, grid) {
  size <- length(grid[[1]])
  stats::setNames(list(rep(grid[[1]], size), rep(grid[[2]], each = size)), view$shown)
}

#' Standard errors are costlier and smoother than fitted values, so they use a coarser grid.
#' @noRd
plot_surface <- function(view, options) {
  se_fit <- view$request$se_fit
  grid <- lapply(view$values[view$shown], build_axis_grid, if (se_fit) 60 else 100)
  title <- if (se_fit) sub("^s", "S", view$label) else paste("Fitted", view$label)
  points <- lapply(view$values[view$shown], as.double)
  margins <- Map(list, grid = grid, x = points)
  draw_surface(view, grid, title, options, find_cells_near_data(margins))
}

#' @param is_shown A logical matrix with a value for each cell of the grid, or `TRUE` for all.
#' @noRd
draw_surface <- function(view, grid, title, options, is_shown = TRUE) {
  points <- view$values[view$shown]
  surface <- matrix(evaluate_view(view, expand_surface_grid(view, grid)), length(grid[[1]]))
  surface[!is_shown] <- NA
  defaults <- list(
    xlab = view$shown[1], ylab = view$shown[2], main = title, col = get_surface_colours()
  )
  call_graphics(graphics::image, list(x = grid[[1]], y = grid[[2]], z = surface), defaults, options)
  draw_surface_overlay(grid, surface, points)
}

#' A logical matrix: whether each cell of a square grid is within `max_surface_distance` of a cell
#' that has a row
#' @param margins A list with the `grid` and the rows' `x` for each of two axes.
#' @noRd
find_cells_near_data <- function(margins) {
  size <- length(margins[[1]]$grid)
  cells <- lapply(margins, function(margin) {
    ends <- range(as.double(margin$grid))
    round((margin$x - ends[1]) / diff(ends) * (size - 1)) + 1
  })
  is_occupied <- matrix(0, size, size)
  is_occupied[do.call(cbind, cells)] <- 1
  distances <- abs(outer(seq_len(size), seq_len(size), "-"))
  radius <- max_surface_distance * (size - 1)
  # A disc is a union of rectangles, and dilation by a rectangle is a product of band matrices.
  Reduce(`|`, lapply(0:floor(radius), function(step) {
    (distances <= step) %*% is_occupied %*% (distances <= sqrt(radius^2 - step^2)) > 0
  }))
}

#' Add the rows and the contours to the image of a `surface`
#' @param points A list of the rows' two coordinates.
#' @noRd
draw_surface_overlay <- function(grid, surface, points) {
  rows <- select_visible_rows(points[[1]], points[[2]])
  graphics::points(
    points[[1]][rows], points[[2]][rows],
    pch = 16, cex = 0.5, col = grDevices::gray(0, min(0.5, 8 / sqrt(length(rows))))
  )
  if (diff(range(surface, na.rm = TRUE)) > 1e-10 * max(abs(surface), na.rm = TRUE)) {
    draw_contours(grid, surface, col = "grey15", labcex = 0.75)
  }
  graphics::box()
}

draw_contours <- function(grid, surface, ...) {
  graphics::contour(
    as.double(grid[[1]]), as.double(grid[[2]]), surface, add = TRUE, vfont = NULL, ...
  )
}

#' The decision regions, under the training rows coloured by observed class
#' @noRd
plot_regions <- function(view, options) {
  fit <- view$fit
  size <- 200
  points <- lapply(view$all_values[view$shown], take_rows, fit$active %||% TRUE)
  grid <- Map(function(x, limits) {
    limits <- limits %||% grDevices::extendrange(as.double(x))
    build_axis_grid(x, size, if (!view$transformed) limits)
  }, points, list(options$xlim, options$ylim))
  link <- view$evaluate(build_axis_values(view, expand_surface_grid(view, grid)))
  classes <- fit$loss$classes
  predicted <- matrix(match(predict_classes(fit, link), classes), size)
  colours <- get_group_colours(length(classes))
  fill_colours <- grDevices::adjustcolor(
    colours, transform = diag(c(0.2, 0.2, 0.2, 1)), offset = c(0.8, 0.8, 0.8, 0)
  )
  defaults <- list(
    xlab = view$shown[1], ylab = view$shown[2], col = fill_colours,
    zlim = c(0.5, length(classes) + 0.5)
  )
  regions <- list(x = grid[[1]], y = grid[[2]], z = predicted)
  call_graphics(graphics::image, regions, defaults, options)
  if (is_multiclass(fit$loss)) {
    for (k in if (any(predicted != predicted[1])) unique(c(predicted))) {
      draw_contours(grid, 0 + (predicted == k), levels = 0.5, drawlabels = FALSE, col = "grey30")
    }
  } else if (any(link != link[1])) {
    levels <- if (fit$loss$needs_calibration) -1:1 else c(0.1, 0.5, 0.9)
    surface <- matrix(compute_inverse_link(fit, link), size)
    draw_contours(grid, surface, levels = levels, lty = c(2, 1, 2), col = "grey30", labcex = 0.75)
  }
  rows <- select_visible_rows(points[[1]], points[[2]])
  observed <- round(encode_classes(get_active_frame(fit)$outcome$response[rows], fit$loss)) + 1
  shapes <- rep_len(c(16, 17, 15, 18), length(classes))
  graphics::points(
    points[[1]][rows], points[[2]][rows],
    pch = shapes[observed], cex = min(0.9, (200 / length(rows))^0.25),
    col = grDevices::adjustcolor(colours, min(1, (1000 / length(rows))^0.35))[observed]
  )
  graphics::box()
  if (length(classes) <= 8 && is.null(options$main)) {
    graphics::legend(
      "bottom", format_levels(classes),
      col = colours, pch = shapes, bty = "n", ncol = min(length(classes), 4), inset = c(0, 1),
      xpd = NA
    )
  }
}
