globe <- simulate_globe()
free_kernel <- kernel_sphere(kernel_matern(), c("lon", "lat"))
tuned <- fit_ridge(z ~ lon + lat, globe, kernel = free_kernel)

test_that("the distance is the chord that the haversine formula gives", {
  radians <- as.matrix(globe[1:2]) * pi / 180
  haversines <- sin(outer(radians[, 2], radians[, 2], "-") / 2)^2 +
    tcrossprod(cos(radians[, 2])) * sin(outer(radians[, 1], radians[, 1], "-") / 2)^2
  chords <- unname(2 * 6371.0088 * sqrt(haversines))
  kernel <- kernel_sphere(2 * kernel_laplace(900) + 1 * kernel_gaussian(3000), c("lon", "lat"))
  expected <- 2 * exp(-chords / 900) + exp(-(chords / 3000)^2 / 2)
  expect_close(unname(kernel_matrix(kernel, globe[3:1])), expected, 1e-12)
  fit <- fit_ridge(z ~ lat + lon, globe, kernel = kernel, lambda = 1, scale = TRUE)
  expect_close(unname(kernel_matrix(fit)), expected, 1e-12)
})

test_that("neither predictions nor tuning have a seam at the date line or the poles", {
  at <- data.frame(lon = c(180, -180, 0, 77, 10, -135), lat = c(5, 5, 90, 90, -90, -90))
  predicted <- unname(predict(tuned, at))
  expect_close(predicted[c(1, 3, 5)], predicted[c(2, 4, 6)], 1e-12)
  for (shift in c(0, 170)) {
    shifted <- transform(globe, lon = (lon + shift) %% 360)
    fit <- fit_ridge(z ~ lon + lat, shifted, kernel = free_kernel)
    expect_close(fit$kernel$lengthscale, tuned$kernel$lengthscale, 1e-6)
    expect_close(fitted(fit), fitted(tuned), 1e-6)
  }
})

test_that("derivatives are per degree, and the kernel prints and can be passed back", {
  expect_derivatives_match(tuned, globe[1:4, 1:2] + 0.5, c("lon", "lat"))
  expect_match(format(tuned$kernel), "^sphere\\(matern\\(lengthscale = [0-9]+, nu = 2.5, columns")
  again <- fit_ridge(z ~ lon + lat, globe, kernel = tuned$kernel, lambda = tuned$lambda)
  expect_close(fitted(again), fitted(tuned))
})

test_that("it runs on every back end and as an additive term", {
  for (solver in c("iterative", "landmark")) {
    fit <- fit_ridge(z ~ lon + lat, globe, kernel = free_kernel, solver = solver)
    expect_close(fitted(fit), fitted(tuned), 0.02)
    expect_derivatives_match(fit, globe[1:4, 1:2] + 0.5, c("lon", "lat"))
  }
  additive <- fit_additive(z ~ s(lon, lat, kernel = kernel_sphere()), globe)
  expect_close(fitted(additive), fitted(tuned), 0.02)
  expect_derivatives_match(additive, globe[1:4, 1:2] + 0.5, c("lon", "lat"))
  free_nu <- fit_ridge(z ~ lon + lat, globe, kernel = kernel_sphere(kernel_matern(nu = NULL)))
  expect_gt(free_nu$kernel$nu, 2)
})

test_that("the plot of a function near a pole stays on the sphere", {
  kernel <- kernel_sphere(kernel_gaussian(2000))
  f <- rkhs_function(kernel, cbind(lon = c(0, 40, 20), lat = c(80, 60, 70)), c(1, -1, 1))
  expect_no_error(record_plot_calls(plot(f)))
})

test_that("impossible latitudes and unsuitable kernels or columns are errors", {
  expect_classed_error(fit_ridge(z ~ lat + lon, globe, kernel = kernel_sphere()), "latitude", "lon")
  expect_classed_error(predict(tuned, data.frame(lon = 0, lat = 90.5)), "latitude", "90.5")
  expect_true(is.na(predict(tuned, data.frame(lon = 0, lat = NA))))
  for (kernel in list(kernel_linear(), kernel_gaussian(1:2), kernel_laplace("anisotropic"))) {
    expect_classed_error(kernel_sphere(kernel), "kernel", "one lengthscale")
  }
  expect_classed_error(kernel_sphere(columns = 1:3), "argument")
  expect_classed_error(fit_ridge(z ~ lon, globe, kernel = kernel_sphere()), "kernel", "two numeric")
})
