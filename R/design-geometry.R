# sf point geometry as a predictor. Once the formula's calls have been evaluated, each such variable
# becomes a matrix with the columns X and Y. The reader's `geometry` has, by variable, its
# coordinate reference system: the `wkt` text and the `label`, both `NA` if it has none, and whether
# it `is_geographic`, with longitudes and latitudes.

is_geometry <- function(variable) {
  inherits(variable, "sfc")
}

#' `read` with its geometry as coordinates
#' @param read A list with a `reader` and a `frame`.
#' @param skipped A character vector: variables that stay as they are.
#' @noRd
read_geometry <- function(read, skipped = NULL) {
  for (group in c("kernel", "null")) {
    variables <- read$frame[[group]]
    for (name in setdiff(names(variables)[vapply(variables, is_geometry, NA)], skipped)) {
      read$reader$geometry[[name]] <- describe_crs(variables[[name]], name)
      read$frame[[group]][[name]] <- extract_coordinates(variables[[name]], name)
    }
  }
  read
}

describe_crs <- function(geometry, name) {
  require_package("sf", paste0("Column `", name, "`"))
  crs <- sf::st_crs(geometry)
  list(wkt = crs$wkt, label = crs$input, is_geographic = isTRUE(sf::st_is_longlat(crs)))
}

#' A matrix with the columns X and Y, which are `NA` for an empty point
#' @param geometry An `sfc`.
#' @param name A string: its variable's name.
#' @noRd
extract_coordinates <- function(geometry, name) {
  if (!inherits(geometry, "sfc_POINT")) {
    types <- as.character(sf::st_geometry_type(geometry))
    types <- setdiff(types[!sf::st_is_empty(geometry)], "POINT")
    if (length(types) > 0) {
      abort(
        "geometry", "Column `", name, "` has geometry of the type ", format_list(types),
        ", but only points can be predictors.\nUse `sf::st_centroid()` or `sf::st_cast()` first."
      )
    }
  }
  coordinates <- vapply(unclass(geometry), function(point) {
    if (is.numeric(point)) as.double(point)[1:2] else c(NA_real_, NA_real_)
  }, numeric(2), USE.NAMES = FALSE)
  coordinates[is.nan(coordinates)] <- NA
  `colnames<-`(t(coordinates), c("X", "Y"))
}

#' New `variables` with their geometry as coordinates in the training data's reference system
#' @param geometry A reader's `geometry`, or `NULL`.
#' @noRd
convert_geometry <- function(variables, geometry) {
  for (name in intersect(names(geometry), names(variables))) {
    if (is_geometry(variables[[name]])) {
      points <- transform_geometry(variables[[name]], geometry[[name]], name)
      variables[[name]] <- extract_coordinates(points, name)
    }
  }
  variables
}

#' @param crs A list from `describe_crs()`, for the training data.
#' @noRd
transform_geometry <- function(points, crs, name) {
  given <- describe_crs(points, name)
  if (identical(given$wkt, crs$wkt)) {
    return(points)
  }
  get_label <- function(x) if (is.na(x$wkt)) "none" else x$label
  context <- paste0(
    "The coordinate reference system of `", name, "` was ", get_label(crs), " in the training ",
    "data, but here it is ", get_label(given)
  )
  if (is.na(given$wkt) || is.na(crs$wkt)) {
    abort("crs", context, ".\nDeclare the missing one with `sf::st_set_crs()`.")
  }
  with_cause(sf::st_transform(points, sf::st_crs(crs$wkt)), "crs", context)
}

#' New data that lack a fit's only geometry column, with it. It is their own geometry, whatever its
#' name, or else their columns X and Y, or x and y, as `terra::interpolate()` names them.
#' @noRd
add_geometry_column <- function(newdata, reader) {
  name <- intersect(names(reader$geometry), reader$required_variables)
  if (length(name) != 1 || length(dim(newdata)) != 2) {
    return(newdata)
  }
  columns <- as.list(as.data.frame(newdata))
  if (is_geometry(columns[[name]]) || is.matrix(columns[[name]])) {
    return(newdata)
  }
  pair <- Find(function(pair) all(pair %in% names(columns)), list(c("X", "Y"), c("x", "y")))
  if (inherits(newdata, "sf")) {
    columns[[name]] <- columns[[attr(newdata, "sf_column")]]
  } else if (!is.null(pair)) {
    columns[[name]] <- cbind(X = columns[[pair[1]]], Y = columns[[pair[2]]])
  } else {
    return(newdata)
  }
  # A lone `x` is matched by position, so it must be the only column.
  new_data_frame(if (isFALSE(reader$shape$named)) columns[name] else columns)
}

#' A layout in which the two coordinates of each geometry have one `sd`, so that standardising them
#' does not distort the map
#' @param geometry A reader's `geometry`, or `NULL`.
#' @noRd
pool_geometry_scales <- function(layout, geometry) {
  for (variable in which(layout$variable_names %in% names(geometry))) {
    index <- which(layout$variable == variable & !layout$constant)
    layout$sd[index] <- sqrt(mean(layout$sd[index]^2))
  }
  layout
}
