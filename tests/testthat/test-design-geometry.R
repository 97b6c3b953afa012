as_globe_points <- function(data = simulate_globe(50)) {
  skip_if_not_installed("sf")
  sf::st_as_sf(data, coords = c("lon", "lat"), crs = 4326)
}

test_that("projected points keep their proportions, in either interface", {
  points <- as_survey_points()
  survey <- simulate_survey()
  kernel <- kernel_matern(0.7)
  fit <- fit_ridge(z ~ geometry, points, kernel = kernel, lambda = 0.1)
  range <- 0.7 * sqrt((var(survey$x) + var(survey$y)) / 2)
  plain <- fit_ridge(z ~ x + y, survey, kernel = kernel_matern(range), lambda = 0.1, scale = FALSE)
  expected <- unname(predict(plain, survey[1:5, ]))
  expect_close(summary(fit)$variogram$range, range)
  fits <- list(
    fit, fit_ridge(z ~ ., points["z"], kernel = kernel, lambda = 0.1),
    fit_ridge(points$geometry, points$z, kernel = kernel, lambda = 0.1),
    fit_ridge(points[0], points$z, kernel = kernel, lambda = 0.1)
  )
  renamed <- sf::st_sf(geom = points$geometry[1:5])
  inputs <- list(points[1:5, ], points$geometry[1:5], renamed, survey[1:5, ])
  for (fit in fits) {
    for (new in c(inputs, list(sf::st_coordinates(renamed)))) {
      expect_close(unname(predict(fit, new)), expected)
    }
  }
})

test_that("geometry can be a trend in the null space", {
  points <- as_survey_points()
  fit_with <- function(...) fit_ridge(..., kernel = kernel_laplace(900), lambda = 1, scale = FALSE)
  fit <- fit_with(z ~ geometry, points, null_space = ~ geometry + w)
  plain <- fit_with(z ~ x + y, simulate_survey(), null_space = ~ x + y + w)
  expect_close(predict(fit, sf::st_transform(points, 4326)), fitted(plain), 1e-7)
})

test_that("new geometry is transformed to the training system, which both sides must have", {
  points <- as_survey_points()
  fit <- fit_ridge(z ~ geometry, points, kernel = kernel_matern())
  expect_close(predict(fit, sf::st_transform(points, 3857)), fitted(fit), 1e-7)
  undeclared <- sf::st_set_crs(points, NA)
  expect_classed_error(predict(fit, undeclared), "crs", "here it is none")
  plain <- fit_ridge(z ~ geometry, undeclared, kernel = kernel_matern())
  expect_close(predict(plain, undeclared), fitted(fit))
  expect_classed_error(predict(plain, points), "crs", "was none")
})

test_that("an empty point is missing, and other geometry is an error but for a custom kernel", {
  points <- as_survey_points()
  fit <- fit_ridge(z ~ geometry, points, kernel = kernel_matern())
  discs <- sf::st_buffer(points[1:8, ], 100 * 1:8)
  expect_classed_error(fit_ridge(z ~ geometry, discs), "geometry", "POLYGON")
  expect_classed_error(predict(fit, discs), "geometry", "POLYGON")
  halves <- shards(list(1:25, 26:50), function(rows) points[rows, ])
  expect_classed_error(fit_ridge(z ~ geometry, halves), "unsupported", "sf geometry")
  compare_areas <- function(a, b) tcrossprod(c(unclass(sf::st_area(a))), c(unclass(sf::st_area(b))))
  custom <- fit_ridge(z ~ geometry, discs, kernel = kernel_custom(compare_areas))
  expect_close(predict(custom, discs), fitted(custom), 1e-6)
  points$geometry[2] <- sf::st_point()
  expect_identical(unname(is.na(predict(fit, points[1:3, ]))), c(FALSE, TRUE, FALSE))
  expect_equal(nobs(fit_ridge(z ~ geometry, points, kernel_matern(), na.action = na.omit)), 49)
})

test_that("longitudes and latitudes get the sphere on every back end", {
  globe <- simulate_globe(50)
  points <- as_globe_points(globe)
  sphere <- kernel_sphere(kernel_matern(nu = 1.5))
  expected <- fit_ridge(z ~ lon + lat, globe, kernel = sphere)
  for (solver in c("auto", "iterative", "landmark")) {
    fit <- fit_ridge(z ~ geometry, points, kernel = kernel_matern(nu = 1.5), solver = solver)
    expect_close(fit$kernel$lengthscale, expected$kernel$lengthscale)
    expect_close(predict(fit, points), fitted(expected), 0.01)
  }
  automatic <- fit_rkhs(z ~ geometry, points)
  expect_close(fitted(automatic), fitted(expected))
  again <- fit_ridge(z ~ geometry, points, kernel = automatic$kernel, lambda = automatic$lambda)
  expect_close(fitted(again), fitted(expected))
  additive <- fit_additive(z ~ s(geometry), points)
  expect_s3_class(additive$kernel, "kernel_sphere")
  expect_close(predict(additive, points), fitted(expected), 0.02)
})

test_that("beside other columns, the sphere is a factor of a product", {
  globe <- transform(simulate_globe(50), w = sin(1:50))
  points <- as_globe_points(globe)
  fit <- fit_ridge(z ~ geometry + w, points, kernel = kernel_gaussian())
  kernel <- kernel_sphere(kernel_gaussian(), c("lon", "lat")) * kernel_gaussian(columns = "w")
  expect_close(fitted(fit), fitted(fit_ridge(z ~ lon + lat + w, globe, kernel = kernel)))
  for (kernel in list(kernel_gaussian(2), kernel_matern("anisotropic"))) {
    expect_classed_error(fit_ridge(z ~ geometry + w, points, kernel = kernel), "kernel", "in km")
  }
})
