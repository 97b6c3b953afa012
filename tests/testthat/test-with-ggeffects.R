skip_if_not_installed("ggeffects", "2.0.0")

test_that("ggeffects has the intervals of predict()", {
  fits <- list(
    fit_spline(carb ~ wt, mtcars, null_space = ~am, family = poisson, lambda = 0.1),
    fit_additive(mpg ~ s(wt) + am, mtcars), fit_ridge(mtcars[c("wt", "am")], mtcars$mpg)
  )
  for (fit in fits) {
    result <- ggeffects::predict_response(fit, "wt [2,3]", condition = c(am = 0))
    expected <- predict(fit, data.frame(wt = 2:3, am = 0), interval = "confidence")
    expect_equal(c(result$predicted, result$conf.low, result$conf.high), c(expected))
  }
})

predict_ggeffects_band <- function(fit, terms, ...) {
  result <- suppressMessages(ggeffects::predict_response(fit, terms, ...))
  c(result$predicted, result$conf.low, result$conf.high)
}

test_that("ggeffects inverts a transformed response, and takes `conditional`", {
  fit <- fit_spline(log(dist) ~ speed, cars)
  for (conditional in c(FALSE, TRUE)) {
    expected <- predict(fit, 10, interval = "confidence", conditional = conditional)
    actual <- predict_ggeffects_band(fit, "speed [10]", conditional = conditional)
    expect_equal(actual, exp(c(expected)))
  }
})

test_that("ggeffects takes the mean offset, unless `condition` gives it", {
  fit <- fit_spline(carb ~ wt + offset(log(hp)), mtcars, family = poisson)
  predict_at <- function(hp) c(predict(fit, data.frame(wt = 3, hp), interval = "confidence"))
  expect_equal(predict_ggeffects_band(fit, "wt [3]"), predict_at(exp(mean(log(mtcars$hp)))))
  expect_equal(predict_ggeffects_band(fit, "wt [3]", condition = c(hp = 1)), predict_at(1))
})

test_that("ggeffects takes a loss that has no family", {
  skip_if_not_installed("survival")
  fit <- fit_additive(survival::Surv(time, status) ~ s(age), survival::lung)
  expected <- predict(fit, data.frame(age = 70), "response", interval = "confidence")
  expect_equal(predict_ggeffects_band(fit, "age [70]"), c(expected))
})
