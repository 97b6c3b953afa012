test_that("a short lengthscale is found behind a plateau", {
  set.seed(1)
  x <- runif(400)
  truth <- sin(60 * pi * x)
  expect_lt(sd(fitted(fit_ridge(x, truth + rnorm(400, sd = 0.3))) - truth), 0.2)
})

test_that("the search finds detail far finer than the trend", {
  skip_on_cran()
  set.seed(1)
  x <- matrix(runif(4400), 1100)
  x[, 2:4] <- x[, 1] + 1e-3 * x[, 2:4]
  expected <- sin(6 * x[, 1]) + 0.3 * sin(700 * x[, 1])
  y <- expected + rnorm(1100, sd = 0.1)
  # The trend alone leaves an error of 0.21.
  expect_lt(sd(fitted(fit_ridge(x, y)) - expected), 0.08)
  expect_lt(sd(fitted(fit_ridge(x[, 1], y)) - expected), 0.08)
})

test_that("detail that every sample of the rows hides is found in neighbourhoods", {
  skip_on_cran()
  set.seed(1)
  data <- data.frame(u = runif(1000), group = gl(4, 1, 1000))
  truth <- 3 * data$u + as.integer(data$group) + 0.3 * sin(250 * data$u)
  expect_lt(sd(fitted(fit_rkhs(data, truth + rnorm(1000, sd = 0.05))) - truth), 0.05)
  # A block of 384 rows has two for each cycle.
  x <- runif(2500)
  truth <- sin(1200 * x)
  expect_lt(sd(fitted(fit_rkhs(x, truth + rnorm(2500, sd = 0.3))) - truth), 0.2)
})

test_that("one quickly varying column is found among many that do nothing", {
  for (seed in 1:4) {
    set.seed(seed)
    x <- matrix(runif(1600), 200)
    y <- sin(20 * x[, 1]) + rnorm(200, sd = 0.2)
    for (kernel in list(kernel_gaussian("per_column"), "auto")) {
      expect_lt(sd(fitted(fit_ridge(x, y, kernel)) - sin(20 * x[, 1])), 0.1)
    }
  }
})

test_that("distant clusters, which make the starting lengthscale far too long, are each fitted", {
  data <- rbind(simulate_sine(60), transform(simulate_sine(60), x = x + 3e4))
  expect_silent(fit <- fit_ridge(y ~ x, data))
  expect_lt(sd(fitted(fit) - sin(2 * pi * data$x)), 0.2)
})
