# What the panels of an additive fit's terms show. R/plot-additive-draw.R draws them.
#
# A `panel` has its `kind`, the term's `label` with its df, and:
#   "curves"    the axis's `name`; `curves` with `x`, `y` and `band`, for the `levels` of `by`
#   "levels"    the axis's `name`; one such curve, whose `x` is a factor
#   "surface"   the `grid` of two axes; `z`, a matrix that is `NA` far from the data; the `rows`
#   "effects"   the sorted random effects `y`, and their `band` if they are few
# The first two also have `points`: the rows' `x`, `group` and partial residual `y`. A varying
# coefficient has no partial residuals, so its `y` is `NULL`.

#' A panel for each term of an additive fit
#' @param view A list from `new_plot_view()`.
#' @param predictors A character vector of labels or variables, or `NULL` for all terms.
#' @param arguments A list of the user's `interval`, `level` and `deriv`.
#' @noRd
plot_additive_terms <- function(view, fit, predictors, arguments, options) {
  interval <- arguments$interval %||% "confidence"
  view$request <- read_request(FALSE, interval, arguments$level, arguments$deriv, NULL)
  check_terms_request(fit, view$request)
  terms <- select_plotted_terms(fit, predictors)
  if (length(terms) == 0) abort("plot", "The fit has no terms. Use `which = \"diagnostics\"`.")
  if (view$request$interval != "none") {
    get_posteriors <- if (is.null(arguments$interval)) get_band_posteriors else build_posteriors
    view$posterior <- get_posteriors(fit)[[view$response]]
  }
  view$fit <- fit
  view$active_rows <- view$select_rows(seq_along(fit$data$rows))
  view$residuals <- view$select_rows(compute_working_residuals(fit, view$response))
  view$axes <- build_variable_axes(fit)
  panels <- do.call(c, unname(Map(build_term_panels, terms, names(terms), list(view))))
  if (length(panels) == 0) abort("plot", "No term of this fit varies along an ordered axis.")
  # Under a link a few working residuals are so large that they would flatten every curve.
  draw_term_panels(panels, if (is.null(get_inverse_link_derivative(fit))) 0 else 0.02, options)
}

#' The terms that `predictors` names: by label, or else by a variable or column that they use
#' @noRd
select_plotted_terms <- function(fit, predictors) {
  terms <- list_kept_terms(fit)
  if (is.null(predictors)) {
    return(terms)
  }
  calls <- c(fit$reader$kernel, fit$reader$null)
  variables <- lapply(terms, function(term) {
    names <- get_term_variables(fit, term)
    c(names, all.vars(as.expression(calls[names])))
  })
  matches <- lapply(if (is.character(predictors)) predictors, function(name) {
    uses_variable <- vapply(variables, function(names) name %in% names, NA)
    which(uses_variable | normalise_labels(names(terms)) %in% normalise_labels(name))
  })
  if (length(matches) == 0 || any(lengths(matches) == 0)) {
    choices <- unique(c(names(terms), unlist(variables)))
    abort("missing_column", "`predictors` must be among ", format_list(choices, "\"", Inf), ".")
  }
  terms[unique(unlist(matches))]
}

#' The values `y` of a centred term under the point evaluations `functional`, and their `band`
#' @noRd
summarise_term <- function(view, term, functional, with_band = TRUE) {
  fit <- view$fit
  functional <- select_centred_term(term, functional, fit)
  y <- evaluate_functional(fit, functional)[, view$response]
  if (!with_band || is.null(view$posterior)) {
    return(list(y = y))
  }
  estimand <- list(estimate = y, functional = functional, column = view$response)
  if (is_multinomial(fit$loss)) {
    link <- matrix(0, length(y), length(fit$columns))
    estimand <- build_class_estimand(fit, estimand, link, "link")
  }
  list(y = y, band = summarise_estimand(estimand, view$posterior, view$request)[, -1, drop = FALSE])
}

#' A list of a term's panels: one, or for a surface one for each level
#' @noRd
build_term_panels <- function(term, label, view) {
  fit <- view$fit
  format_label <- function(label, level = NULL) {
    df <- compute_term_df(view$fit, term, level, view$response)
    paste0(format_levels(label), ", df = ", format(round(df, df < 100), big.mark = ","))
  }
  blocks <- select_term_blocks(fit$predictor$basis, term)
  block <- if (length(blocks) > 0) blocks[[which.max(lengths(lapply(blocks, `[[`, "columns")))]]
  if (identical(block$kind, "random")) {
    return(list(c(build_effects_panel(view, term, block), label = format_label(label))))
  }
  axes <- build_term_axes(view, term, block)
  continuous <- axes$continuous
  if (length(continuous) + length(axes$discrete) == 0 || any(fit$layout$object[block$columns])) {
    return(list())
  }
  groups <- split_by_levels(axes$values[axes$discrete], axes$complete_rows)
  by <- paste(format_levels(axes$discrete), collapse = ":")
  evaluate <- function(rows, varying, ...) {
    values <- lapply(axes$values, function(x) rep(x[rows], length.out = length(varying[[1]])))
    for (name in names(axes$fixed_values)) values[[name]][] <- axes$fixed_values[[name]]
    frame <- axes$frame(replace(values, names(varying), varying))
    summarise_term(view, term, build_value_functional(fit, frame), ...)
  }
  if (length(continuous) > 1) {
    return(unname(Map(function(rows, level) {
      index <- if (level %in% names(block$levels)) match(level, names(block$levels))
      title <- format_label(if (nzchar(by)) paste0(label, ": ", level) else label, index)
      c(build_surface_panel(axes, rows, evaluate), label = title)
    }, groups, names(groups))))
  }
  panel <- if (length(continuous) == 1) {
    build_curves_panel(axes, groups, evaluate)
  } else {
    build_levels_panel(axes, groups, evaluate)
  }
  # In the order of the rows, the points match a `col` for each row, and no level covers the others.
  index <- rep(NA_integer_, length(view$residuals))
  index[unlist(groups, use.names = FALSE)] <- seq_along(panel$points$x)
  panel$points <- lapply(panel$points, `[`, index)
  panel$points["y"] <- list(if (!axes$is_coefficient) panel$points$y + view$residuals)
  name <- c(continuous, by)[1]
  list(c(panel, list(label = format_label(label), name = name, by = by, levels = names(groups))))
}

#' A copy of an additive fit whose random effects are zero
#' @noRd
exclude_random_terms <- function(fit) {
  random <- unlist(lapply(fit$null$smooths, function(x) if (x$kind == "random") x$terms))
  terms <- list_kept_terms(fit)
  exclude_terms(fit, as.character(names(terms)[terms %in% random]))
}

#' The `axes` of `list_effect_axes()`. The others are fixed at one training row.
#' @noRd
keep_effect_axes <- function(fit, axes) {
  names <- list_effect_axes(fit, axes)
  if (length(names) == 0) {
    abort("plot", "The fit has no predictor besides its random effects. Use `which = \"terms\"`.")
  }
  template <- lapply(axes$values, `[`, (fit$active %||% 1)[1])
  build_frame <- axes$frame
  axes$values <- axes$values[names]
  axes$frame <- function(values) {
    filled <- lapply(template, rep, length.out = count_variable_rows(values))
    build_frame(replace(filled, names(values), values))
  }
  axes
}

#' A view whose points are those that the rows would have without their random effects
#' @param fit A fit from `exclude_random_terms()`.
#' @noRd
subtract_random_effects <- function(view, fit) {
  link <- evaluate_fit(fit, fit$data, strict = FALSE)
  fitted <- view$select_rows(view$transform_link(link)[, view$response])
  replace(view, c("y", "fitted"), list(view$y - view$fitted + fitted, fitted))
}
