skip_if_not_installed("emmeans")

expect_same_means <- function(fit, expected, ...) {
  get_values <- function(model) {
    table <- summary(emmeans::emmeans(model, ...), type = "response")
    cbind(table[[attr(table, "estName")]], table$SE)
  }
  expect_equal(get_values(fit), get_values(expected), tolerance = 1e-5)
}

test_that("emmeans matches lm() and glm() at lambda = Inf", {
  fit <- fit_spline(log(mpg) ~ wt, mtcars, null_space = ~ factor(cyl), lambda = Inf)
  expect_same_means(fit, lm(log(mpg) ~ wt + factor(cyl), mtcars), "cyl")
  data <- transform(mtcars, cyl = factor(cyl))
  fit <- fit_spline(
    carb ~ wt + offset(log(hp)), data,
    null_space = ~cyl, family = poisson, lambda = Inf
  )
  expected <- glm(carb ~ wt + cyl + offset(log(hp)), poisson, data)
  expect_same_means(fit, expected, "cyl", offset = 0)
  means <- summary(emmeans::emmeans(fit, "cyl", at = list(hp = 100), data = data))
  grid <- data.frame(cyl = levels(data$cyl), wt = mean(data$wt), hp = 100)
  expect_equal(means$emmean, unname(predict(expected, grid)), tolerance = 1e-6)
})

test_that("means, contrasts and trends include the kernel's variance", {
  fit <- fit_ridge(len ~ supp + dose, ToothGrowth)
  grid <- data.frame(supp = c("OJ", "VC"), dose = 1.2)
  means <- emmeans::emmeans(fit, "supp", at = list(dose = 1.2))
  expected <- predict(fit, grid, se.fit = TRUE)
  expect_equal(summary(means)$emmean, unname(expected$fit))
  expect_equal(summary(means)$SE, unname(expected$se.fit))
  expect_equal(summary(pairs(means))$estimate, -unname(diff(expected$fit)))
  trends <- summary(emmeans::emtrends(fit, "supp", "dose", at = list(dose = 1.2)))
  expected <- predict(fit, grid, deriv = 1, se.fit = TRUE)
  expect_equal(trends$dose.trend, unname(expected$fit), tolerance = 1e-2)
  expect_equal(trends$SE, unname(expected$se.fit), tolerance = 1e-2)
})

test_that("random effects are excluded", {
  fit <- fit_additive(weight ~ s(Time) + Diet + (1 | Chick), ChickWeight)
  means <- summary(emmeans::emmeans(fit, "Diet", at = list(Time = 10)))
  grid <- data.frame(Diet = factor(1:4), Time = 10)
  expected <- predict(fit, grid, se.fit = TRUE, exclude = "(1 | Chick)")
  expect_equal(means$emmean, unname(expected$fit))
  expect_equal(means$SE, unname(expected$se.fit))
})

test_that("an x/y fit with a numeric offset has means", {
  fit <- fit_ridge(ToothGrowth[-1], ToothGrowth$len, offset = rep(2, 60))
  means <- summary(emmeans::emmeans(fit, "supp", at = list(dose = 1)))
  expected <- predict(fit, data.frame(supp = c("OJ", "VC"), dose = 1), offset = c(2, 2))
  expect_equal(means$emmean, unname(expected))
})

test_that("emmeans takes `conditional`", {
  fit <- fit_spline(dist ~ speed, cars)
  means <- summary(emmeans::emmeans(fit, ~speed, at = list(speed = 10), conditional = TRUE))
  expect_equal(means$SE, unname(predict(fit, 10, se.fit = TRUE, conditional = TRUE)$se.fit))
})
