test_that("under every loss, per-column lengthscales find the column that matters", {
  set.seed(1)
  x <- sample_points(150)
  for (case in make_loss_cases()[names(make_loss_cases()) != "coupled"]) {
    y <- case$draw(1.5 * sin(4 * x[, "b"]))
    fit <- fit_rkhs(x, y, kernel_gaussian("per_column"), case$loss)
    lengthscale <- fit$kernel$lengthscale
    expect_gt(min(lengthscale[c("a", "c")]), 2 * lengthscale[["b"]])
    expect_match(capture_print(fit), "by marginal likelihood, on 1 subset of 150 distinct rows")
  }
})

test_that("a far quantile keeps a column that changes only the spread", {
  set.seed(1)
  x <- sample_points(300)
  y <- rnorm(300, sd = exp(1.5 * x[, "c"]^2))
  fit <- fit_rkhs(x, y, kernel_gaussian("per_column"), loss_quantile(0.9))
  expect_named(which.min(fit$kernel$lengthscale), "c")
})

test_that("a surrogate supports a target df, a grid, cross-validation and a small memory", {
  data <- simulate_mixed_data(80)
  kernel <- kernel_gaussian("per_column")
  fit_case <- function(...) fit_ridge(y ~ u + v + w, data, kernel, ...)
  expect_equal(fit_case(df = 9)$df, 9, tolerance = 1e-6)
  expect_true(fit_case(lambda = c(0.01, 1))$lambda %in% c(0.01, 1))
  expect_named(which.max(fit_case(criterion = "cv")$kernel$lengthscale), "w")
  data <- transform(simulate_sine(2000), z = rep(0:1, 1000))
  small <- fit_ridge(y ~ x + z, data, kernel, control = rkhs_control(max_memory = 4e6))
  expect_close(fitted(small), sin(2 * pi * data$x), 0.15)
})

test_that("the surrogate is robust to exposures, and to outliers beside a trend", {
  per_column <- kernel_gaussian("per_column")
  set.seed(1)
  x <- matrix(runif(600), 200)
  exposure <- rnorm(200, 3, 1.5)
  counts <- rpois(200, exp(sin(8 * x[, 1]) + exposure))
  fit <- fit_rkhs(x, counts, per_column, loss_family(poisson), offset = exposure)
  expect_lt(sd(predict(fit, type = "link") - exposure - sin(8 * x[, 1])), 0.05)
  truth <- 50 * x[, 2] + sin(10 * x[, 1])
  y <- truth + rnorm(200, sd = 0.1) + 50 * (runif(200) < 0.08)
  expect_lt(sd(fitted(fit_rkhs(x, y, per_column, loss_quantile())) - truth), 0.1)
  additive <- kernel_gaussian(columns = 1) + kernel_gaussian(columns = 2)
  expect_silent(
    fit_rkhs(x, 3 * x[, 2] + sin(20 * x[, 1]) + rnorm(200, sd = 0.2), additive, df = 12)
  )
})
