test_that("a tuned fit warns when its landmarks cannot resolve the signal", {
  skip_if_not_installed("future")
  data <- data.frame(x = seq(0, 1, length.out = 600))
  data$y <- cos(60 * pi * data$x)
  expect_landmark_warning <- function(code) {
    expect_warning(code, "Raise `landmarks`", class = "representer_warning_landmarks")
  }
  expect_landmark_warning(fit_spline(y ~ x, data, landmarks = 20))
  expect_landmark_warning(fit_spline(y ~ x, data, landmarks = 100))
  expect_landmark_warning(fit_ridge(y ~ x, data, kernel_gaussian(0.05), landmarks = 20))
  expect_landmark_warning(fit_spline(y ~ x, data, loss = loss_huber(1), landmarks = 20))
  expect_landmark_warning(fit_spline(y ~ x, shards(split(data, 1:3), identity), landmarks = 20))
})

test_that("noise, repeated rows, a given lambda and a misspecified kernel give no such warning", {
  set.seed(1)
  x <- runif(300)
  y <- sin(9 * x) + rnorm(300, sd = 0.1)
  expect_silent(fit_spline(x, y, landmarks = 30))
  expect_silent(fit_spline(rep(x, 2), rep(y, 2), landmarks = 30))
  expect_silent(fit_spline(x, y, lambda = 100, landmarks = 30))
  expect_silent(fit_ridge(x, y, kernel_linear(), solver = "landmark"))
  expect_silent(fit_svr(x, sin(9 * x), kernel_gaussian(1), landmarks = 30))
  expect_silent(fit_rkhs(x, factor(x > 0.5), kernel_gaussian(1), landmarks = 30))
})
