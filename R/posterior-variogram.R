# A squared-loss fit with one radial kernel is kriging. These are its variogram's parameters.

#' The `variogram` of `summary.rkhs_fit()`, or `NULL` if the fit has none
#' @noRd
summarise_variogram <- function(fit) {
  kernel <- fit$kernel
  if (!is_quadratic(fit$loss) || !is_radial_kernel(kernel) || !is.null(kernel$transform)) {
    return(NULL)
  }
  nugget <- sigma(fit)^2
  sill <- nugget * (kernel$weight %||% 1) / fit$lambda
  ranges <- compute_kernel_ranges(kernel, fit$layout)
  if (all(is.finite(sill)) && length(ranges$range) > 0) {
    c(ranges, list(sill = sill, nugget = nugget))
  }
}

#' A radial leaf's lengthscales in its columns' own units, as `range`: one number if they agree, and
#' else one for each numeric column. With an anisotropy they are along its principal axes.
#' @noRd
compute_kernel_ranges <- function(leaf, layout) {
  columns <- describe_leaf_columns(leaf, layout)
  is_number <- columns$levels == 0
  ranges <- (get_column_lengthscales(leaf, columns) / columns$multiplier)[is_number]
  names(ranges) <- columns$names[is_number]
  anisotropy <- match_anisotropy(leaf, columns)
  if (is.null(anisotropy)) {
    return(list(range = if (length(unique(ranges)) == 1) ranges[[1]] else ranges))
  }
  if (all(is.finite(ranges))) {
    axes <- find_principal_axes(ranges * anisotropy)
    rownames(axes$directions) <- names(ranges)
    list(range = axes$lengths, axes = axes$directions, angle = axes$angle)
  }
}

#' Lines of a printed summary
#' @param variogram A list from `summarise_variogram()`.
#' @noRd
format_variogram <- function(variogram, kernel, digits) {
  format_values <- function(values) {
    text <- vapply(values, format, "", digits = digits)
    if (!is.null(names(values))) text <- paste0(text, " (", names(values), ")")
    format_list(text, "")
  }
  range <- paste(c(
    format_values(variogram$range), if (is_sphere_kernel(kernel)) "km",
    if (!is.null(variogram$axes)) "along the principal axes",
    if (!is.null(variogram$angle)) paste0("(", format_values(variogram$angle), " degrees)")
  ), collapse = " ")
  strwrap(exdent = 2, paste0(
    "Variogram: range ", range, "; partial sill ", format_values(variogram$sill), "; nugget ",
    format_values(variogram$nugget), "."
  ))
}
