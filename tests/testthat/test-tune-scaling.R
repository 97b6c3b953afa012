simulate_mixed_units <- function(row_count = 120, seed = 1) {
  set.seed(seed)
  data <- data.frame(fraction = runif(row_count), height = runif(row_count, 0, 3000))
  data$mean <- sin(6 * data$fraction) + cos(data$height / 600)
  data$y <- data$mean + rnorm(row_count, sd = 0.05)
  data$count <- rpois(row_count, exp(2 + data$mean))
  data
}

test_that("a thin plate is standardised if its criterion prefers that", {
  data <- simulate_mixed_units()
  test_data <- simulate_mixed_units(seed = 2)
  fit <- fit_spline(y ~ fraction + height, data)
  predictors <- as.matrix(data[c("fraction", "height")])
  expect_close(fitted(fit), fitted(fit_spline(scale(predictors), data$y, scale = FALSE)), 1e-6)
  expect_equal(fit$scaling$scale, apply(predictors, 2, sd))
  expect_lt(sqrt(mean((predict(fit, test_data) - test_data$mean)^2)), 0.1)
  expect_match(capture_print(fit), "standardised")
  expect_equal(fitted(fit_spline(predictors, data$y)), fitted(fit), ignore_attr = TRUE)
})

test_that("an isotropic surface on an oblong region keeps its units", {
  set.seed(1)
  x <- cbind(runif(200, 0, 6), runif(200))
  y <- sin(3 * x[, 1]) * cos(3 * x[, 2]) + rnorm(200, sd = 0.1)
  fit <- fit_spline(x, y)
  expect_null(fit$scaling)
  expect_equal(fitted(fit), fitted(fit_spline(x, y, scale = FALSE)))
  expect_no_match(capture_print(fit), "standardised")
})

test_that("arguments that depend on the units keep the columns unscaled", {
  data <- simulate_mixed_units()
  formula <- y ~ fraction + height
  expect_null(fit_spline(formula, data, scale = FALSE)$scaling)
  expect_null(fit_spline(formula, data, lambda = 0.01)$scaling)
  expect_null(fit_spline(formula, data, lambda = c(1, 1000))$scaling)
  expect_null(fit_spline(formula, data, penalty = penalty_ball(0.01))$scaling)
  expect_null(fit_rkhs(formula, data, 2 * kernel_thin_plate())$scaling)
})

test_that("a standardised fit is reproducible from its kernel and lambda", {
  data <- simulate_mixed_units()
  fit <- fit_spline(y ~ fraction + height, data)
  repeated <- fit_rkhs(y ~ fraction + height, data, fit$kernel, lambda = fit$lambda)
  expect_close(fitted(repeated), fitted(fit))
  expect_close(fitted(update(fit, lambda = fit$lambda)), fitted(fit))
  expect_null(update(fit, lambda = 1, scale = FALSE)$scaling)
  expect_close(
    kernel_matrix(fit), kernel_matrix(kernel_thin_plate(), scale(data[c("fraction", "height")]))
  )
})

test_that("the scaling is chosen under every loss and back end", {
  skip_if_not_installed("future")
  data <- simulate_mixed_units(80)
  expect_standardised <- function(response, ..., source = data) {
    formula <- update(response, ~ fraction + height)
    fit <- fit_spline(formula, source, ...)
    expected <- fit_spline(formula, source, ..., scale = TRUE)
    expect_close(predict(fit, data), predict(expected, data))
  }
  expect_standardised(y ~ 1, df = 20)
  expect_standardised(cbind(y, count) ~ 1)
  expect_standardised(y ~ 1, loss = loss_huber())
  expect_standardised(y ~ 1, loss = loss_quantile(0.5), df = 20)
  expect_standardised(count ~ 1, loss = loss_family(poisson()))
  expect_standardised(count ~ 1, loss = loss_family(poisson()), df = 15)
  expect_standardised(y ~ 1, solver = "iterative")
  expect_standardised(y ~ 1, landmarks = 30)
  expect_standardised(y ~ 1, source = split_shards(data))
  expect_standardised(y ~ 1, source = split_shards(data), landmarks = data[1:30, ])
})

test_that("a large fit compares the scalings on a sample", {
  data <- simulate_mixed_units(scaling_sample_size + 100)
  fit <- fit_spline(y ~ fraction + height, data, landmarks = 60)
  expect_false(is.null(fit$scaling))
  expect_lt(sqrt(mean((fitted(fit) - data$mean)^2)), 0.05)
})
