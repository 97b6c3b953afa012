test_that("terra::interpolate() predicts a raster, with its layers and standard errors", {
  skip_if_not_installed("terra")
  points <- as_survey_points()
  raster <- terra::rast(terra::ext(5e5, 509000, 56e5, 5602000), nrows = 3, ncols = 4, names = "w")
  terra::values(raster) <- c(1:11, NA) / 10
  cells <- terra::as.data.frame(raster, xy = TRUE, na.rm = FALSE)
  fits <- list(
    fit_ridge(z ~ x + y, simulate_survey(), kernel = kernel_matern(), null_space = ~w),
    fit_ridge(z ~ geometry, points, kernel = kernel_matern(), null_space = ~w),
    fit_additive(z ~ w + s(geometry, kernel = kernel_matern(1)), points)
  )
  predict_with_errors <- function(...) as.data.frame(predict(..., se.fit = TRUE)[1:2])
  for (fit in fits) {
    expected <- predict(fit, cells, se.fit = TRUE)
    expect_equal(c(terra::values(terra::interpolate(raster, fit))), unname(expected$fit))
    layers <- terra::interpolate(raster, fit, fun = predict_with_errors)
    expect_equal(terra::values(layers)[, 2], unname(expected$se.fit))
  }
})
