# The axes of one term of an additive fit, and each kind of `panel`; see R/plot-additive.R.

term_curve_size <- 150
term_surface_size <- 80
max_banded_effects <- 100

#' The axes of one term, as in `build_axes()` but with the `values` of the view's rows. It also has:
#'   continuous, discrete   the names of those that the panels show
#'   fixed_values           1 for a numeric `by`, and the median of each continuous axis after two
#'   is_coefficient         whether the term has a numeric `by`
#'   periods                the named periods of the periodic axes
#'   curve_size             the points of a curve, which grow with its degrees of freedom
#'   complete_rows          the indices of the rows that have all of them
#' @param block The term's block with the most columns, or `NULL` if it is parametric.
#' @noRd
build_term_axes <- function(view, term, block) {
  fit <- view$fit
  variables <- get_term_variables(fit, term)
  # A basis such as `poly(x, 2)` is drawn along `x`.
  is_basis <- is.null(block) && any(vapply(fit$data$null[variables], is.matrix, NA))
  axes <- (if (is_basis) build_source_axes(fit)) %||% view$axes
  axes$values <- lapply(axes$values, view$select_rows)
  multiplier <- if (is.null(block$levels)) fit$layout$names[block$by]
  names <- setdiff(find_variable_axes(fit, axes, variables), multiplier)
  is_numeric <- vapply(axes$values[names], is_continuous, NA)
  arguments <- fit$layout$names[block$columns]
  periods <- stats::setNames(as.double(block$period)[seq_along(arguments)], arguments)
  continuous <- intersect(c(arguments, names), names[is_numeric])
  curve_df <- compute_term_df(view$fit, term, NULL, view$response) / (block$level_count %||% 1)
  c(axes, list(
    continuous = utils::head(continuous, 2), discrete = names[!is_numeric],
    fixed_values = c(
      lapply(axes$values[continuous[-(1:2)]], get_typical_value),
      stats::setNames(rep(list(1), length(multiplier)), multiplier)
    ),
    is_coefficient = length(multiplier) > 0, periods = periods[!is.na(periods)],
    curve_size = term_curve_size + 8 * ceiling(curve_df),
    complete_rows = which(!is_incomplete_row(axes$values[names]))
  ))
}

#' The `rows` in each combination of the discrete axes' `values`, as a list named by level
#' @noRd
split_by_levels <- function(values, rows) {
  if (length(values) == 0) {
    return(list(all = rows))
  }
  split(rows, lapply(unname(values), `[`, rows), drop = TRUE, sep = ":", lex.order = TRUE)
}

#' The axis `name` at some `rows`, as `x`, and a `grid` of `size` points over their range. A
#' periodic axis is wrapped into one period, which the grid covers.
#' @noRd
build_term_grid <- function(axes, name, rows, size) {
  prototype <- axes$values[[name]]
  x <- as.double(prototype[rows])
  ends <- range(x)
  if (name %in% names(axes$periods)) {
    period <- axes$periods[[name]]
    limits <- range(as.double(prototype), na.rm = TRUE)
    # The period starts at a multiple of itself, unless that would split data that span only one.
    start <- floor(limits[1] / period) * period
    is_split <- limits[2] > start + period && diff(limits) <= period
    if (is_split || !is.null(get_time_class(prototype))) start <- limits[1]
    ends <- start + c(0, period)
    x <- ifelse(x > ends[2], start + (x - start) %% period, x)
  }
  list(x = x, grid = restore_time_class(seq(ends[1], ends[2], length.out = size), prototype))
}

#' @param groups A list from `split_by_levels()`.
#' @param evaluate A function of the rows to copy and a named list of the axes that vary, which
#'   gives the result of `summarise_term()`.
#' @noRd
build_curves_panel <- function(axes, groups, evaluate) {
  name <- axes$continuous
  parts <- lapply(unname(groups), function(rows) {
    axis <- build_term_grid(axes, name, rows, axes$curve_size)
    curve <- c(list(x = axis$grid), evaluate(rows[1], stats::setNames(list(axis$grid), name)))
    y <- if (all(axis$grid == axis$grid[1])) {
      rep(curve$y[1], length(rows))
    } else {
      stats::approx(as.double(axis$grid), curve$y, axis$x, rule = 2, ties = "ordered")$y
    }
    list(curve = curve, x = axis$x, y = y)
  })
  collect <- function(field) unlist(lapply(parts, `[[`, field))
  points <- list(
    x = restore_time_class(collect("x"), axes$values[[name]]), y = collect("y"),
    group = rep(seq_along(groups), lengths(groups))
  )
  list(kind = "curves", curves = lapply(parts, `[[`, "curve"), points = points)
}

#' @inheritParams build_curves_panel
#' @noRd
build_levels_panel <- function(axes, groups, evaluate) {
  rows <- vapply(groups, `[`, 1L, 1, USE.NAMES = FALSE)
  labels <- make.unique(names(groups))
  curve <- evaluate(rows, lapply(axes$values[axes$discrete], `[`, rows))
  curve$x <- factor(labels, labels)
  group <- rep(seq_along(groups), lengths(groups))
  list(kind = "levels", curves = list(curve), points = list(x = curve$x[group], y = curve$y[group]))
}

#' @param rows An integer vector: the rows of one level.
#' @inheritParams build_curves_panel
#' @noRd
build_surface_panel <- function(axes, rows, evaluate) {
  size <- term_surface_size
  margins <- sapply(axes$continuous, function(name) {
    # Every level has the same grid, so that its surface can be compared with the others.
    grid <- build_term_grid(axes, name, axes$complete_rows, size)$grid
    list(grid = grid, x = build_term_grid(axes, name, rows, size)$x)
  }, simplify = FALSE)
  grid <- lapply(margins, `[[`, "grid")
  varying <- expand_surface_grid(list(shown = names(grid)), grid)
  z <- matrix(evaluate(rows[1], varying, with_band = FALSE)$y, size)
  z[!find_cells_near_data(margins)] <- NA
  list(kind = "surface", grid = grid, z = z, rows = lapply(margins, `[[`, "x"))
}

#' @param block The random term's block.
#' @noRd
build_effects_panel <- function(view, term, block) {
  fit <- view$fit
  coefficients <- fit$predictor$coefficients[get_block_columns(block), view$response]
  effects <- matrix(coefficients, block$size)[block$terms == term, ]
  groups <- order(effects)
  if (length(groups) > max_banded_effects) {
    return(list(kind = "effects", y = effects[groups]))
  }
  frame <- take_frame_rows(fit$data, rep(view$active_rows[1], length(groups)))
  functional <- build_value_functional(fit, frame)
  functional$inputs$values[, block$slopes[block$terms == term]] <- 1
  functional$inputs$values[, block$columns] <- block$groups[groups, ]
  list(kind = "effects", y = effects[groups], band = summarise_term(view, term, functional)$band)
}
