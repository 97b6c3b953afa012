skip_if_not_installed("ggplot2")

# What one smooth layer computes. ggplot2 turns a failed fit into a warning.
build_smooth_layer <- function(data, ..., mapping = ggplot2::aes(x, y), extra = NULL) {
  plot <- ggplot2::ggplot(data, mapping) + ggplot2::geom_smooth(..., formula = y ~ x) + extra
  testthat::expect_silent(ggplot2::layer_data(plot))
}

expect_band <- function(layer, fit, level = 0.95, x = layer$x) {
  expected <- predict(fit, x, se.fit = TRUE, interval = "confidence", level = level)
  testthat::expect_equal(
    as.matrix(layer[c("y", "ymin", "ymax", "se")]), cbind(expected$fit, expected$se.fit),
    tolerance = 1e-7, ignore_attr = TRUE
  )
}

test_that("geom_smooth() draws the curve and band of predict()", {
  data <- simulate_sine(60)
  expect_band(build_smooth_layer(data, method = fit_spline), fit_spline(y ~ x, data))
  expect_band(
    build_smooth_layer(data, method = fit_ridge, level = 0.5), fit_ridge(y ~ x, data), 0.5
  )
  expect_band(build_smooth_layer(data, method = "fit_rkhs"), fit_rkhs(y ~ x, data))
  without_band <- build_smooth_layer(
    data, method = "fit_spline", se = FALSE, method.args = list(df = 5)
  )
  expect_close(without_band$y, predict(fit_spline(y ~ x, data, df = 5), without_band$x))
  expect_null(without_band$ymin)
})

test_that("each group of each panel has its own weighted fit", {
  data <- transform(simulate_mixed_data(120), x = u, side = v > 0)
  layer <- build_smooth_layer(
    data, method = fit_spline, mapping = ggplot2::aes(x, y, colour = group, weight = w),
    extra = ggplot2::facet_wrap(~side)
  )
  curves <- split(layer, layer[c("group", "PANEL")])
  expect_length(curves, 6)
  Map(function(curve, rows) {
    expect_band(curve, fit_spline(y ~ x, rows, weights = w))
  }, curves, split(data, data[c("group", "side")]))
})

test_that("likelihood losses are drawn on the scale of the response", {
  data <- simulate_sine(150)
  counts <- transform(data, y = rpois(150, exp(1 + y)))
  loss <- loss_family(poisson())
  layer <- build_smooth_layer(counts, method = fit_spline, method.args = list(loss = loss))
  expect_band(layer, fit_spline(y ~ x, counts, loss = loss))
  flags <- transform(data, y = rbinom(150, 1, plogis(2 * y)))
  layer <- build_smooth_layer(
    flags, method = fit_spline, method.args = list(loss = loss_logistic())
  )
  expect_band(layer, fit_spline(y ~ x, flags, loss = loss_logistic()))
  expect_true(all(layer$ymin > 0 & layer$ymax < 1))
  settings <- list(kernel = kernel_gaussian(1), lambda = 0.5)
  layer <- build_smooth_layer(flags, method = fit_svm, method.args = settings)
  svm <- fit_svm(y ~ x, flags, kernel_gaussian(1), lambda = 0.5)
  expect_close(layer$y, predict(svm, layer$x, type = "prob")[, "1"])
})

test_that("a loss with no standard errors draws its curve alone", {
  data <- simulate_sine(50)
  layer <- build_smooth_layer(data, method = fit_svr)
  expect_close(layer$y, predict(fit_svr(y ~ x, data), layer$x), 1e-6)
  expect_null(layer$ymin)
  loss <- loss_quantile(0.8)
  plot <- ggplot2::ggplot(data, ggplot2::aes(x, y)) +
    ggplot2::geom_smooth(method = fit_spline, formula = y ~ x, method.args = list(loss = loss))
  layer <- ggplot2::layer_data(plot)
  expect_close(layer$y, predict(fit_spline(y ~ x, data, loss = loss), layer$x), 1e-6)
  expect_silent(record_plot_calls(print(plot)))
})

test_that("several quantiles in one layer are rejected by name", {
  plot <- ggplot2::ggplot(simulate_sine(30), ggplot2::aes(x, y)) + ggplot2::geom_smooth(
    method = fit_spline, formula = y ~ x, method.args = list(loss = loss_quantile(1:2 / 3), df = 4)
  )
  expect_warning(ggplot2::layer_data(plot), "layer of its own")
})

test_that("dates, whole numbers, log scales and a flipped layer are smoothed as they are drawn", {
  data <- transform(simulate_sine(60), x = as.integer(400 * x) + 1L)
  expect_band(build_smooth_layer(data, method = fit_spline), fit_spline(y ~ x, data))
  dated <- transform(data, x = as.Date("2020-01-01") + x)
  layer <- build_smooth_layer(dated, method = fit_spline)
  expect_band(layer, fit_spline(y ~ x, dated), x = as.Date(layer$x, origin = "1970-01-01"))
  logged <- list(ggplot2::scale_x_log10(), ggplot2::scale_y_log10())
  layer <- build_smooth_layer(transform(data, y = 10^y), method = fit_spline, extra = logged)
  expect_band(layer, fit_spline(log10(data$x), data$y))
  layer <- build_smooth_layer(
    data, method = fit_spline, mapping = ggplot2::aes(y, x), orientation = "y"
  )
  expect_close(layer$xmax, predict(fit_spline(y ~ x, data), layer$y, interval = "confidence")[, 3])
})
