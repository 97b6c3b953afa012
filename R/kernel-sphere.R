#' A radial kernel on the Earth's surface
#'
#' Applies a Gaussian, Laplace or Matern kernel to the chordal distance in km between longitudes and
#' latitudes in degrees. That is the length of the straight line between two points on a sphere of
#' radius 6371.0088 km, and is within 0.11% of the great-circle distance up to 1,000 km. Every such
#' kernel is positive definite, and none has a seam at the date line or the poles.
#'
#' The lengthscale is in km, whatever a fit's `scale`. Longitudes may run from -180 or from 0.
#' Latitudes beyond 90 degrees are an error. Derivatives are per degree.
#'
#' @section Point geometry:
#' An sf geometry column of points is a predictor with two columns, `X` and `Y`; any Z or M is
#' ignored. Write `z ~ geometry` or `s(geometry)`, or give it as `x`. An empty point is a missing
#' value, and other types of geometry are an error, as is any geometry in [shards()].
#'
#' * Projected coordinates share one standard deviation, so that distances keep their proportions.
#' * With longitudes and latitudes, each Gaussian, Laplace or Matern kernel that sees them is put on
#'   the sphere, and multiplied by a copy of itself on any other columns. `kernel = "auto"` and a
#'   plain `s(geometry)` become a Matern kernel with `nu = 1.5`. Other kernels see degrees.
#'
#' New geometry is transformed to the training data's coordinate reference system. New data without
#' geometry may have columns `X` and `Y`, or `x` and `y`, which must be in that system already. So
#' `terra::interpolate(raster, fit)` works on a raster in that system.
#'
#' @param kernel A Gaussian, Laplace or Matern kernel with one lengthscale, which may be `NULL`; or
#'   a sum or product of those.
#' @param columns The names or positions of the longitude and then the latitude, or the name of a
#'   geometry column. `NULL` keeps those of `kernel`, which by default are all the predictors.
#' @return A kernel; see [kernels].
#' @examples
#' # The first two points are 2 degrees apart, across the date line.
#' sites <- cbind(longitude = c(179, -179, 170), latitude = 0)
#' kernel_matrix(kernel_sphere(kernel_laplace(500)), sites)
#'
#' kernel <- kernel_sphere(kernel_matern(nu = 1.5), c("long", "lat"))
#' fit_ridge(depth ~ long + lat, quakes[1:200, ], kernel = kernel)
#' @export
kernel_sphere <- function(kernel = kernel_matern(), columns = NULL) {
  map_leaves(check_kernel_argument(kernel), function(leaf) {
    if (!is_radial_kernel(leaf) || !has_one_lengthscale(leaf)) {
      abort(
        "kernel", "`kernel_sphere()` needs a Gaussian, Laplace or Matern kernel with one ",
        "lengthscale, not ", format(leaf), "."
      )
    }
    leaf["columns"] <- list(new_kernel("kernel_sphere", columns %||% leaf$columns)$columns)
    if (length(leaf$columns) > 2) {
      abort("argument", "`columns` must be two: the longitude and then the latitude.")
    }
    class(leaf) <- union("kernel_sphere", setdiff(class(leaf), "kernel_standardised"))
    leaf
  })
}

# The Earth's mean radius, in km.
earth_radius <- 6371.0088

is_sphere_kernel <- function(leaf) {
  inherits(leaf, "kernel_sphere")
}

#' Whether a radial leaf treats all directions alike
#' @noRd
has_one_lengthscale <- function(leaf) {
  length(leaf$lengthscale) <= 1 && !is.character(leaf$lengthscale) &&
    is.null(leaf$transform) && is.null(leaf$anisotropy)
}

#' A base kernel whose coordinates are those of the point in space, in km
#' @param scale A numeric vector whose first value multiplies the chordal distance.
#' @param profile,... Passed to `new_base_kernel()`.
#' @noRd
new_sphere_base_kernel <- function(profile, columns, scale, ...) {
  is_number <- vapply(columns$types[columns$variable], function(type) type$kind == "number", NA)
  if (length(is_number) != 2 || !all(is_number)) {
    abort(
      "kernel", "`kernel_sphere()` needs two numeric columns, the longitude and then the ",
      "latitude, but it sees ", format_list(columns$names, "`"), ". Choose its `columns`."
    )
  }
  # In half turns, `cospi()` is exactly 0 at the poles and exactly periodic.
  get_angles <- function(values) {
    check_latitudes(values[, columns$index[2]], columns$names[2])
    list(longitude = values[, columns$index[1]] / 180, latitude = values[, columns$index[2]] / 180)
  }
  features <- function(values) {
    angles <- get_angles(values)
    radii <- earth_radius * cospi(angles$latitude)
    cbind(
      radii * cospi(angles$longitude), radii * sinpi(angles$longitude),
      earth_radius * sinpi(angles$latitude)
    )
  }
  tangents <- function(values, rates) {
    angles <- get_angles(values)
    rates <- rates[, columns$index, drop = FALSE] * (earth_radius * pi / 180)
    eastward <- rates[, 1] * cospi(angles$latitude)
    outward <- -rates[, 2] * sinpi(angles$latitude)
    cbind(
      outward * cospi(angles$longitude) - eastward * sinpi(angles$longitude),
      outward * sinpi(angles$longitude) + eastward * cospi(angles$longitude),
      rates[, 2] * cospi(angles$latitude)
    )
  }
  # Decimal longitudes such as -0.1 and 359.9 are a turn apart only to rounding.
  new_base_kernel(
    profile, features, rep(scale[1], 3), spread = sqrt(2) * columns$sd * earth_radius * pi / 180,
    row_keys = function(points) round(points, 7), tangents = tangents, ...
  )
}

#' @param latitudes A numeric vector.
#' @param name A string: their column's name.
#' @noRd
check_latitudes <- function(latitudes, name) {
  invalid <- which(abs(latitudes) > 90)
  if (length(invalid) > 0) {
    abort(
      "latitude", "Column `", name, "` has the latitude ", latitudes[invalid[1]], ", which is not ",
      "between -90 and 90.\n`kernel_sphere()` takes the longitude and then the latitude, both in ",
      "degrees. Check the order of its `columns`."
    )
  }
}
