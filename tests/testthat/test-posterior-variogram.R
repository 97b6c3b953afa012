test_that("the variogram's parameters give the fit's covariance in the columns' own units", {
  data <- transform(simulate_globe(50), lon = lon %% 360, lat = 10 * lat)
  x <- as.matrix(data[1:2])
  for (kernel in list(3 * kernel_laplace(1), kernel_laplace("anisotropic"))) {
    fit <- fit_ridge(z ~ lon + lat, data, kernel = kernel, lambda = 0.2, null_space = ~0)
    variogram <- summary(fit)$variogram
    expect_close(variogram$nugget, sigma(fit)^2)
    angle <- if (is.null(variogram$angle)) 0 else variogram$angle / 180
    rotated <- x %*% cbind(c(cospi(angle), sinpi(angle)), c(-sinpi(angle), cospi(angle)))
    signal <- variogram$sill * exp(-compute_distances(rotated, rotated, unname(variogram$range)))
    expected <- drop(signal %*% solve(signal + diag(variogram$nugget, 50), data$z))
    expect_close(unname(fitted(fit)), unname(expected))
    expect_match(capture_print(summary(fit)), "Variogram: range .*sill .*nugget")
  }
})

test_that("the range is in km on the sphere, and other models have no variogram", {
  data <- simulate_globe(30)
  fit <- fit_ridge(z ~ lon + lat, data, kernel = kernel_sphere(kernel_matern(800)))
  expect_match(capture_print(summary(fit)), "range 800 km;")
  expect_null(summary(update(fit, kernel = kernel_gaussian(1) + kernel_linear()))$variogram)
  expect_null(summary(fit_rkhs(z ~ lat, data, kernel_gaussian(1), loss_huber()))$variogram)
})
