get_min_score <- function(fit) min(fit$tuning$score)

test_that("a tuned lengthscale beats every fixed one, under each criterion", {
  data <- simulate_mixed_data()
  for (criterion in c("reml", "gcv", "modified_gcv", "loocv")) {
    for (lambda in list(NULL, 0.1)) {
      fit_case <- function(l) {
        fit_ridge(y ~ u + v, data, kernel_matern(l), lambda, criterion = criterion)
      }
      tuned <- fit_case(NULL)
      alternatives <- c(2^(-2:5), tuned$kernel$lengthscale * c(0.99, 1.01))
      expect_lte(
        get_min_score(tuned),
        min(vapply(alternatives, function(l) get_min_score(fit_case(l)), 1)) + 1e-6
      )
      expect_equal(fitted(fit_case(tuned$kernel$lengthscale)), fitted(tuned))
    }
  }
})

test_that("per-column lengthscales switch off a column of noise", {
  set.seed(1)
  x <- sample_points(80, 2)
  y <- sin(4 * x[, "a"]) + rnorm(80, sd = 0.1)
  fit <- fit_ridge(cbind(x, fixed = 1), y, kernel_gaussian("per_column"))
  lengthscale <- fit$kernel$lengthscale
  expect_gt(lengthscale[["b"]], 10 * lengthscale[["a"]])
  expect_lt(get_min_score(fit), get_min_score(fit_ridge(x, y)) - 10)
  expect_equal(fitted(fit_ridge(cbind(x, fixed = 1), y, fit$kernel)), fitted(fit))
})

test_that("the weights of a sum are tuned unless they are written, whatever the units", {
  data <- simulate_mixed_data(80)
  u <- kernel_spline(columns = "u")
  v <- kernel_spline(columns = "v")
  data$y <- data$y + data$v^2
  tuned <- fit_ridge(y ~ u + v, data, u + v)
  weights <- vapply(tuned$kernel$parts, `[[`, 1, "weight")
  expect_identical(weights[1], 1)
  for (change in c(0.8, 1.25)) {
    expect_lt(
      get_min_score(tuned),
      get_min_score(fit_ridge(y ~ u + v, data, 1 * u + change * weights[2] * v))
    )
  }
  expect_identical(fit_ridge(y ~ u + v, data, u + 3 * v)$kernel$parts[[2]]$weight, 3)
  expect_close(
    fitted(fit_ridge(y ~ u + v, transform(data, v = 1000 * v), u + v)), fitted(tuned), 1e-6,
    sd(data$y)
  )
})

test_that("several lengthscales and weights are tuned together", {
  set.seed(1)
  x <- seq(0, 8, length.out = 120)
  compute_signal <- function(x) x / 2 + sin(2 * pi * x) + cos(4 * pi * x) / 2
  fit <- fit_ridge(
    x, compute_signal(x) + rnorm(120, sd = 0.1), kernel_gaussian() + kernel_periodic(1)
  )
  expect_named(fit$tuning, c("lengthscale_1", "lengthscale_2", "weight_2", "lambda", "df", "score"))
  forecast_x <- seq(8, 9, by = 0.05)
  expect_close(predict(fit, forecast_x), compute_signal(forecast_x), 0.15, size = 1)
})

test_that("responses share a kernel, whatever their units", {
  data <- transform(simulate_mixed_data(), z = cos(9 * u) + w / 10)
  fit <- fit_ridge(cbind(y, z) ~ u, data)
  expect_close(
    fit_ridge(cbind(y, 1e6 * z) ~ u, data)$kernel$lengthscale, fit$kernel$lengthscale, 1e-6
  )
  expect_setequal(fit$tuning$response, c("y", "z"))
})

test_that("a search that reaches its iteration limit warns", {
  expect_warning(
    fit <- fit_ridge(y ~ u + v, simulate_mixed_data(), control = rkhs_control(max_iterations = 1)),
    class = "representer_warning_not_converged"
  )
  expect_false(fit$converged)
})

test_that("at lambda = 0 the tuned kernel is one that can interpolate", {
  data <- simulate_sine(30)
  expect_silent(fit <- fit_ridge(y ~ x, data, lambda = 0))
  expect_close(predict(fit, data), data$y, 1e-6)
})

test_that("GCV does not pick a lengthscale that interpolates noise by luck", {
  for (seed in 1:10) expect_lt(fit_ridge(y ~ x, simulate_sine(120, seed), criterion = "gcv")$df, 40)
  x <- seq(0, 1, length.out = 40)
  expect_close(
    fitted(fit_ridge(x, sin(6 * x), kernel_laplace(), criterion = "gcv")), sin(6 * x), 1e-3
  )
})

test_that("a search that runs into the memory limit is an error, not truncated", {
  data <- simulate_sine(2000)
  control <- rkhs_control(max_memory = 2e6)
  fit_direct <- function(data) fit_ridge(y ~ x, data, solver = "direct", control = control)
  expect_close(fitted(fit_direct(data)), sin(2 * pi * data$x), 0.1)
  high_frequency <- transform(data, y = y + abs(sin(40 * x)) + 20 * abs(x - 0.5))
  expect_classed_error(fit_direct(high_frequency), "memory")
})
