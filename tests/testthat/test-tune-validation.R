simulate_counts <- function(row_count, size) {
  data <- data.frame(matrix(rnorm(row_count * 3), row_count))
  data$mean <- exp(1 + data$X1 / 2)
  data$y <- rnbinom(row_count, size = size, mu = data$mean)
  data
}

test_that("overdispersed counts are smoothed, under the Poisson family too", {
  set.seed(1)
  train <- simulate_counts(300, 0.8)
  test <- simulate_counts(1000, 0.8)
  compute_error <- function(means) mean((log(means) - log(test$mean))^2)
  fits <- list(
    fit_rkhs(y ~ X1 + X2 + X3, train, loss = loss_family(poisson())),
    fit_spline(y ~ X1, train, loss = loss_family(poisson()))
  )
  for (fit in fits) {
    expect_lt(fit$df, 25)
    expect_lt(compute_error(predict(fit, test)), compute_error(mean(train$y)) / 2)
  }
  expect_gt(update(fits[[2]], criterion = "reml")$df, 2 * fits[[2]]$df)
})

test_that("overdispersed proportions are smoothed", {
  set.seed(2)
  data <- data.frame(x = runif(150))
  data$successes <- rbinom(150, 200, plogis(data$x + rnorm(150, sd = 0.7)))
  fit <- fit_spline(cbind(successes, 200 - successes) ~ x, data, loss = loss_family(binomial()))
  expect_lt(fit$df, 8)
  expect_gt(update(fit, criterion = "reml")$df, 40)
})

test_that("mostly-zero counts are not interpolated, whatever the form of the response", {
  skip_on_cran()
  for (seed in 1:6) {
    set.seed(seed)
    data <- data.frame(matrix(rnorm(500), 100))
    data$y <- rnbinom(100, mu = exp(data$X1 - 0.5), size = 0.3)
    expect_lt(max(fit_ridge(cbind(y, 2 * y) ~ ., data)$df), 80)
    expect_lt(fit_rkhs(y ~ ., data, loss = loss_family(gaussian()))$df, 80)
  }
})

test_that("noise that grows along a skewed predictor is not fitted", {
  df <- vapply(1:10, function(seed) {
    set.seed(seed)
    x <- rlnorm(300, sdlog = 1.3)
    y <- x * (1 + rnorm(300, sd = 0.1))
    c(fit_spline(x, y)$df, fit_spline(x, y, criterion = "modified_gcv")$df)
  }, numeric(2))
  expect_lt(median(df[1, ]), 12)
  expect_gt(median(df[2, ]), 24)
})

test_that("a remote predictor value is not taken for separable classes", {
  set.seed(1)
  data <- data.frame(x = runif(200))
  data$class <- factor(sin(5 * data$x) + rnorm(200, sd = 0.4) > 0.1)
  expected <- predict(fit_spline(class ~ x, data[-1, ]), data[-1, ], type = "prob")
  for (class in levels(data$class)) {
    data[1, ] <- list(999999, class)
    expect_no_warning(fit <- fit_spline(class ~ x, data))
    expect_lt(max(abs(predict(fit, data[-1, ], type = "prob") - expected)), 0.1)
  }
})
