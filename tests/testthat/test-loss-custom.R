make_squared_loss <- function(gradient = function(y, f, w) 2 * w * (f - y),
                    hessian = function(y, f, w) 2 * w) {
  loss_custom(function(y, f, w) sum(w * (y - f)^2), gradient, hessian)
}

test_that("a custom loss reproduces the built-in one, tuned or not", {
  data <- simulate_mixed_data()
  for (fitter in general_loss_fitters) {
    for (lambda in list(0.1, NULL)) {
      actual <- fitter(y ~ u, data, loss = make_squared_loss(), lambda = lambda, weights = w)
      built_in <- fitter(y ~ u, data, lambda = lambda, weights = w, criterion = "cv")
      expect_equal(fitted(actual), fitted(built_in))
      expect_equal(actual$df, built_in$df)
    }
  }
})

test_that("a loss of differences alone converges although the intercept is free", {
  data <- simulate_mixed_data()
  subtract_mean <- function(r) r - mean(r)
  differences <- loss_custom(
    function(y, f, w) subtract_mean(y - f)^2, function(y, f, w) 2 * subtract_mean(f - y),
    function(y, f, w) 2 * (diag(length(y)) - 1 / length(y))
  )
  for (fitter in general_loss_fitters) {
    fit <- fitter(y ~ u, data, loss = differences, lambda = 0.1)
    expect_close(
      subtract_mean(fitted(fit)), subtract_mean(fitted(fitter(y ~ u, data, lambda = 0.1))), 1e-7
    )
  }
})

test_that("a mistake in a custom loss is named", {
  fit_case <- function(loss) fit_spline(dist ~ speed, cars, loss, 1)
  expect_classed_error(
    fit_case(make_squared_loss(gradient = function(y, f, w) w * (f - y))), "loss", "2 times"
  )
  expect_classed_error(
    fit_case(make_squared_loss(gradient = function(y, f, w) 1)), "loss", "50 numbers"
  )
  expect_classed_error(
    fit_case(make_squared_loss(gradient = function(y, f, w) stop("oops"))), "loss", "oops"
  )
  expect_classed_error(
    fit_case(make_squared_loss(hessian = function(y, f, w) -w)), "loss", "not convex"
  )
  expect_classed_error(
    fit_case(make_squared_loss(hessian = function(y, f, w) w * NA)), "loss", "NA"
  )
  expect_classed_error(loss_custom(sum, sum), "argument", "hessian")
})
