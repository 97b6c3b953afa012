test_that("residuals and influence match lm() and glm() at lambda = Inf", {
  for (family in list(gaussian(), poisson(), quasipoisson(), Gamma("log"))) {
    fit <- fit_spline(carb ~ wt, mtcars, weights = gear, family = family, lambda = Inf)
    expected <- glm(carb ~ wt, family, mtcars, weights = gear, epsilon = 1e-14)
    for (type in c("deviance", "pearson")) {
      expect_equal(residuals(fit, type), residuals(expected, type), tolerance = 1e-5)
      expect_equal(rstandard(fit, type), rstandard(expected, type = type), tolerance = 1e-5)
    }
    expect_equal(cooks.distance(fit), cooks.distance(expected), tolerance = 1e-5)
    expect_equal(family(fit)$link, family$link)
  }
  fit <- fit_spline(Ozone ~ Temp, airquality, na.action = na.exclude, lambda = Inf)
  expected <- lm(Ozone ~ Temp, airquality, na.action = na.exclude)
  expect_equal(cooks.distance(fit), cooks.distance(expected))
  fit <- fit_additive(mpg ~ wt + am, mtcars)
  expect_equal(rstandard(fit), rstandard(lm(mpg ~ wt + am, mtcars)))
})

test_that("Cook's distance matches leave-one-out refits", {
  x <- mtcars$wt
  fit_rows <- function(rows) {
    fit_ridge(x[rows], mtcars$mpg[rows], kernel = kernel_gaussian(1), lambda = 0.5, scale = FALSE)
  }
  fit <- fit_rows(1:32)
  gram <- kernel_matrix(kernel_gaussian(1), x)
  expected <- vapply(1:5, function(i) {
    refit <- fit_rows(-i)
    alpha_change <- coef(fit, "kernel") - append(coef(refit, "kernel"), 0, i - 1)
    sum((fitted(fit) - predict(refit, x))^2) + 0.5 * sum(alpha_change * gram %*% alpha_change)
  }, 1)
  expect_equal(unname(cooks.distance(fit)[1:5]), expected / unname(fit$df * sigma(fit)^2))
})

test_that("Cox deviance residuals match coxph()", {
  skip_if_not_installed("survival")
  formula <- survival::Surv(time, status) ~ age
  fit <- fit_spline(formula, survival::lung, lambda = Inf)
  expected <- survival::coxph(formula, survival::lung)
  expect_equal(residuals(fit, "deviance"), residuals(expected, "deviance"), tolerance = 1e-6)
  expect_s3_class(model.response(model.frame(fit)), "Surv")
  expect_error(rstandard(fit), class = "representer_error_unsupported")
})

test_that("the model frame has the variables of the kernel and the null space", {
  expected <- model.frame(lm(log(mpg) ~ log(wt) + am, mtcars, weights = gear))
  fit <- fit_spline(log(mpg) ~ log(wt), mtcars, null_space = ~am, weights = gear)
  expect_equal(c(model.frame(fit)), c(expected))
  expect_equal(labels(terms(fit)), c("log(wt)", "am"))
  expect_named(model.frame(fit_additive(mpg ~ s(wt) + am, mtcars)), c("mpg", "wt", "am"))
  expect_named(model.frame(fit_ridge(mtcars[c("wt", "hp")], mtcars$mpg)), c("y", "wt", "hp"))
})

test_that("car tests the null space's coefficients", {
  skip_if_not_installed("car")
  fit <- fit_spline(mpg ~ wt, mtcars, null_space = ~ am + vs, lambda = Inf)
  expect_equal(
    car::linearHypothesis(fit, c("am = 1", "vs"), test = "F")$F,
    car::linearHypothesis(lm(mpg ~ wt + am + vs, mtcars), c("am = 1", "vs"))$F
  )
  fit <- update(fit, lambda = 1)
  expect_equal(rownames(vcov(fit, complete = FALSE)), c("am", "vs"))
  expect_equal(car::linearHypothesis(fit, "am")$Chisq[2], summary(fit)$table["am", 3]^2)
})
