# Data on which the restricted likelihood is greatest at or near interpolation or separation.

test_that("a fast, nearly noiseless cycle is found at uneven times", {
  set.seed(1)
  series <- data.frame(y = c(co2), time = c(time(co2)))
  rows <- sample(nrow(series), 312)
  actual <- predict(fit_additive(y ~ s(time), series[rows, ]), series[-rows, ])
  expected <- splinefun(series$time[rows], series$y[rows], "natural")(series$time[-rows])
  expect_lt(mean((actual - series$y[-rows])^2), 1.1 * mean((expected - series$y[-rows])^2))
})

test_that("a few noisy rows are not interpolated, but noiseless ones are", {
  cars <- mtcars[1:8, ]
  fit <- fit_additive(mpg ~ s(wt) + s(hp) + s(disp), cars)
  expect_gt(sigma(fit), sigma(lm(mpg ~ wt + hp + disp, cars)) / 2)
  exact <- data.frame(x = 1:15, y = sin(1:15 / 3))
  expect_equal(unname(fitted(fit_additive(y ~ s(x), exact))), exact$y, tolerance = 1e-4)
})

test_that("the prior on the noise fraction matches a dense computation", {
  x <- c(1, 2, 4, 5, 7, 8)
  y <- c(0, 1.4, 2.6, 2.4, 1.9, 2.3)
  contrasts <- qr.Q(qr(cbind(1, x)), complete = TRUE)[, -(1:2)]
  spectrum <- eigen(crossprod(contrasts, abs(outer(x, x, "-"))^3 %*% contrasts), symmetric = TRUE)
  z <- drop(crossprod(contrasts %*% spectrum$vectors, y))
  compute_criterion <- function(log_lambda) {
    fractions <- 1 / (1 + spectrum$values / exp(log_lambda))
    density <- 0.05 + 0.95 * prod(fractions)^(1 / 4)
    2 * log(sum(z^2 * fractions)) - sum(log(fractions)) / 2 - log(density)
  }
  lambda <- exp(optimize(compute_criterion, c(-5, 10))$minimum)
  expected <- 2 + sum(spectrum$values / (spectrum$values + lambda))
  expect_equal(fit_additive(y ~ s(x), data.frame(x, y))$df, expected, tolerance = 0.01)
})

test_that("curves do not separate classes that overlap under the linear model", {
  for (family in list(binomial(), binomial("probit"))) {
    fit <- expect_silent(fit_additive(am ~ s(wt) + s(hp), mtcars, family))
    linear <- suppressWarnings(glm(am ~ wt + hp, family, mtcars))
    expect_true(fit$converged)
    expect_lte(deviance(fit), deviance(linear) + 1e-6)
    expect_gt(deviance(fit), deviance(linear) / 2)
  }
})
