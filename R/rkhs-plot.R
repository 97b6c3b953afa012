#' Plot a function in an RKHS
#'
#' A function of one numeric input is drawn as a curve, with its centres marked along the axis. One
#' of two is a surface with contours. Otherwise each numeric input gets a panel, with the others
#' held at the median, or the commonest level, of the centres. `lines()` adds a curve to the current
#' plot.
#'
#' @param x A function from [rkhs_function()].
#' @param from,to Numbers, or `NULL`: the ends of the first axis. By default the axes cover the
#'   centres and, unless the function belongs to a fit, three lengthscales more. If a formula
#'   transforms the inputs, they cover and mark the fit's training rows.
#' @param ... Graphical parameters, such as `main`, `col` or `xlim`.
#' @param add A flag: whether to draw on the current plot, as `lines()` does.
#' @param predictors A character vector: the inputs to show, with the others held. `NULL` shows the
#'   first 16 numeric ones. Unnamed inputs are `"x"`, or `"x1"`, `"x2"` and so on.
#' @return `x`, invisibly.
#' @examples
#' k <- kernel_matern(0.3, nu = 1.5)
#' f <- rkhs_function(k, c(0, 0.5, 1.5), c(1, -1, 2))
#' plot(f)
#' lines(rkhs_project(f, c(0, 1))$span, lty = 2)
#'
#' plot(mean_embedding(faithful, kernel_gaussian(c(0.3, 4))))
#' @export
plot.rkhs_function <- function(x, from = NULL, to = NULL, ..., add = FALSE, predictors = NULL) {
  if (isTRUE(add)) {
    return(lines(x, from, to, ..., predictors = predictors))
  }
  view <- new_function_view(get_function_state(x), predictors)
  options <- list(...)
  if (length(c(from, to)) > 0) {
    options$xlim <- override_limits(build_function_grid(view, view$shown[1], 2, NULL), from, to)
  }
  label <- if (is.symbol(substitute(x))) as.character(substitute(x)) else "f"
  if (length(view$shown) == 2) {
    grid <- Map(build_function_grid, list(view), view$shown, 100, list(options$xlim, options$ylim))
    draw_surface(view, grid, label, options)
  } else {
    plot_function_panels(view, label, options)
  }
  invisible(x)
}

#' @rdname plot.rkhs_function
#' @export
lines.rkhs_function <- function(x, from = NULL, to = NULL, ..., predictors = NULL) {
  view <- new_function_view(get_function_state(x), predictors)
  if (length(view$shown) != 1) {
    abort("plot", "`lines()` draws along one numeric input. Choose it with `predictors`.")
  }
  limits <- view$sources[[view$shown]] %||% graphics::grconvertX(0:1, "npc")
  limits <- override_limits(range(limits), from, to)
  curve <- compute_function_curve(view, view$shown, limits, graphics::par("xlog"))
  call_graphics(graphics::lines, curve, curve_style, list(...))
  invisible(x)
}

#' The default `limits` of an axis, with the user's `from` and `to` in their place if given
#' @noRd
override_limits <- function(limits, from, to) {
  unlist(lapply(list(from %||% limits[1], to %||% limits[2]), unclass))
}

#' The view of an `rkhs_function`; see `add_axes()`. Each axis has a `margin` beyond its values.
#' @noRd
new_function_view <- function(state, predictors) {
  space <- state$space
  layout <- space$layout
  if (any(layout$object)) abort("plot", "The function's inputs have no order to plot it along.")
  view <- list(response = 1, transform_link = as.matrix, sources = space$sources)
  if (is.null(space$sources)) {
    columns <- split_variables(collect_centers(state))
    view$values <- stats::setNames(columns, layout$names)[layout$used]
    view$margin <- compute_axis_margins(space)[layout$used]
    view$evaluate <- function(values) evaluate_state(state, assemble_points(values, space))
  } else {
    view$values <- space$sources
    view$evaluate <- function(values) evaluate_function(state, values)
  }
  numeric <- names(Filter(is_numberlike, view$values))
  if (length(numeric) == 0) abort("plot", "The function has no numeric input to plot it along.")
  shown <- predictors %||% utils::head(numeric, 16)
  view$shown <- unique(check_among(shown, "predictors", numeric, "missing_column"))
  view$fixed_values <- lapply(view$values, get_typical_value)
  view
}

#' How far each axis extends beyond the centres: one period, or three lengthscales. A kernel on
#' the sphere adds none, since latitudes end at the poles.
#' @noRd
compute_axis_margins <- function(space) {
  margins <- stats::setNames(numeric(length(space$layout$names)), space$layout$names)
  for (leaf in if (space$allows_new_levels) list_kernel_leaves(space$kernel)) {
    columns <- describe_leaf_columns(leaf, space$layout)
    margin <- leaf$period %||%
      if (!is.null(leaf$lengthscale)) 3 * get_column_lengthscales(leaf, columns)
    if (!is.null(margin) && !is_sphere_kernel(leaf)) {
      margins[columns$index] <- pmax(margins[columns$index], replace(margin, margin == Inf, 0))
    }
  }
  margins
}

#' `size` equally spaced values along the axis `name`, between `limits` if those are not `NULL`
#' @noRd
build_function_grid <- function(view, name, size, limits) {
  values <- view$values[[name]]
  limits <- limits %||% (range(as.double(values)) + c(-1, 1) * sum(view$margin[name]))
  if (!is_numberlike(limits) || length(limits) != 2 || !all(is.finite(limits))) {
    abort("plot", "The ends of an axis must be two finite numbers, dates or times.")
  }
  limits <- range(as.double(limits))
  if (limits[1] == limits[2]) limits <- limits + c(-1, 1) * max(abs(limits) / 2, 1)
  restore_time_class(seq(limits[1], limits[2], length.out = size), values)
}

#' The function along one axis. The grid includes up to 1,000 centres, so that cusps are drawn.
#' @param log A flag: whether the axis is logarithmic.
#' @noRd
compute_function_curve <- function(view, name, limits, log) {
  x <- as.double(build_function_grid(view, name, if (length(view$values) > 2) 100 else 600, limits))
  if (log && x[1] > 0) x <- exp(seq(log(x[1]), log(max(x)), length.out = length(x)))
  centers <- if (length(view$values) == 1) take_evenly(as.double(view$values[[name]]), 1000)
  x <- sort(c(x, centers[centers > x[1] & centers < max(x)]))
  x <- restore_time_class(x, view$values[[name]])
  list(x = x, y = evaluate_view(view, stats::setNames(list(x), name)))
}

plot_function_panels <- function(view, label, options) {
  log <- any(grepl("x", options$log, fixed = TRUE))
  curves <- lapply(view$shown, function(name) compute_function_curve(view, name, options$xlim, log))
  limits <- range(lapply(curves, `[[`, "y"))
  draw_panels(length(curves), label, options, function(k, label, options) {
    defaults <- list(xlab = view$shown[k], ylab = label, ylim = limits, type = "l", bty = "l")
    call_graphics(graphics::plot, curves[[k]], c(defaults, curve_style), options)
    rug_values <- take_evenly(sort(unique(as.double(view$values[[view$shown[k]]]))), 500)
    graphics::rug(rug_values, col = plot_colours[["points"]], quiet = TRUE)
  })
}
