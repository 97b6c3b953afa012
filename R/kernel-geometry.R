# The kernel of a model that has longitude and latitude geometry; see R/design-geometry.R.

#' The names of a reader's variables that are longitudes and latitudes
#' @noRd
list_geographic_variables <- function(reader) {
  names <- names(Filter(function(crs) crs$is_geographic, reader$geometry))
  intersect(names, names(reader$kernel))
}

#' The kernel with its radial leaves on the sphere, or `NULL` if there is no such geometry
#' @param read A list from `read_geometry()`.
#' @param settings A list with the `kernel`, and whether to `compare` the automatic ones.
#' @noRd
build_geographic_kernel <- function(read, settings) {
  geographic <- list_geographic_variables(read$reader)
  if (length(geographic) == 0) {
    return(NULL)
  }
  kernel <- settings$kernel
  layout <- new_layout(
    read$frame$kernel, kernel, excluded_variables = read$reader$excluded_variables,
    is_partial = TRUE
  )
  convert <- function(kernel) {
    map_leaves(kernel, function(leaf) split_geographic_leaf(leaf, layout, geographic))
  }
  if (!is_additive_kernel(kernel)) {
    return(convert(if (isTRUE(settings$compare)) kernel_matern("per_column", 1.5) else kernel))
  }
  new_additive_kernel(lapply(kernel$terms, function(term) {
    if (term$kind == "smooth" && any(term$variables %in% geographic)) {
      term$kernel <- convert(term$kernel %||% kernel_matern("per_column", 1.5, term$variables))
    }
    term
  }))
}

#' A radial leaf as a product of its copies: one on the sphere for each `geographic` variable that
#' it sees, and one on its other columns. Any other leaf is unchanged.
#' @noRd
split_geographic_leaf <- function(leaf, layout, geographic) {
  index <- find_selected_columns(leaf, layout)
  variables <- layout$variable_names[layout$variable[index]]
  spheres <- intersect(geographic, variables[duplicated(variables)])
  if (!is_radial_kernel(leaf) || is_sphere_kernel(leaf) || length(spheres) == 0) {
    return(leaf)
  }
  factor <- leaf
  factor$weight <- NULL
  spherical <- factor
  if (identical(leaf$lengthscale, "per_column")) spherical["lengthscale"] <- list(NULL)
  others <- layout$names[index[!variables %in% spheres]]
  if (!has_one_lengthscale(spherical) || (length(others) > 0 && is.numeric(leaf$lengthscale))) {
    abort(
      "kernel", "`", spheres[1], "` has longitudes and latitudes, which need a lengthscale of ",
      "their own, in km, but the kernel is ", format(leaf), ".\nMultiply `kernel_sphere(columns = ",
      "\"", spheres[1], "\")` by a kernel of any other columns, or project the points with ",
      "`sf::st_transform()`."
    )
  }
  parts <- lapply(spheres, kernel_sphere, kernel = spherical)
  if (length(others) > 0) parts <- c(parts, list(replace(factor, "columns", list(others))))
  product <- new_kernel_node("kernel_product", parts)
  product$weight <- leaf$weight
  product
}
