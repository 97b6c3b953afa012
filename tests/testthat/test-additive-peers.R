# fit_additive() beside the packages whose models it fits.

simulate_additive_data <- function(row_count, seed = 1) {
  set.seed(seed)
  data <- data.frame(
    a = runif(row_count), b = rnorm(row_count), phase = runif(row_count, 0, 12),
    g = factor(sample(3, row_count, TRUE))
  )
  data$link <- sin(5 * data$a) + 0.3 * data$b^2 - 0.5 + 0.3 * (data$g == 2)
  data$y <- data$link + rnorm(row_count, 0, 0.5)
  data
}

# The largest difference of the links in the peer's standard errors, and the ratios of those.
compare_with_gam <- function(fit, peer, data) {
  actual <- predict(fit, data, type = "link", se.fit = TRUE, conditional = TRUE)
  expected <- predict(peer, data, se.fit = TRUE)
  c(
    link = max(abs(actual$fit - expected$fit) / expected$se.fit),
    se = max(abs(actual$se.fit / expected$se.fit - 1)), df = abs(fit$df - sum(peer$edf))
  )
}

test_that("smooths, their df and the parametric table are mgcv's at a large k", {
  skip_if_not_installed("mgcv")
  data <- simulate_additive_data(300)
  fit <- fit_additive(y ~ s(a) + s(b) + g, data)
  peer <- mgcv::gam(y ~ s(a, k = 50) + s(b, k = 50) + g, data = data, method = "REML")
  expect_lt(max(compare_with_gam(fit, peer, data)), 0.05)
  expect_equal(coef(fit, "null"), coef(peer)[1:3], tolerance = 1e-3)
  expect_equal(unname(vcov(fit)), unname(vcov(peer)[1:3, 1:3]), tolerance = 1e-3)
})

test_that("by terms and periodic smooths are mgcv's", {
  skip_if_not_installed("mgcv")
  data <- simulate_additive_data(400)
  data$y <- data$y + as.integer(data$g) * cospi(data$phase / 6) + data$b * data$a^2
  fit <- fit_additive(y ~ g + s(phase, by = g, period = 12) + s(a) + s(a, by = b), data)
  peer <- mgcv::gam(
    y ~ g + s(phase, by = g, bs = "cc", k = 45) + s(a, k = 45) + s(a, by = b, k = 45),
    data = data, method = "REML", knots = list(phase = seq(0, 12, length.out = 45))
  )
  expect_lt(max(compare_with_gam(fit, peer, data)), 0.05)
  new <- data[c(1, 1, 1), ]
  new$phase <- new$phase + c(0, 12, -36)
  expect_equal(unname(diff(predict(fit, new))), c(0, 0))
})

test_that("the Laplace approximation of REML is mgcv's, with its change in the weights", {
  skip_if_not_installed("mgcv")
  data <- simulate_additive_data(300, 2)
  responses <- list(
    binomial = rbinom(300, 1, plogis(1.5 * data$link)), poisson = rpois(300, exp(data$link / 2))
  )
  for (family in names(responses)) {
    data$y <- responses[[family]]
    fit <- fit_additive(y ~ s(a) + s(b), data, family, criterion = "reml")
    peer <- mgcv::gam(y ~ s(a, k = 30) + s(b, k = 30), family, data, method = "REML")
    expect_lt(max(compare_with_gam(fit, peer, data)), 0.05)
  }
})

test_that("crossed random intercepts and slopes are lmer's", {
  skip_if_not_installed("lme4")
  set.seed(3)
  data <- data.frame(x = rnorm(500), g = sample(60, 500, TRUE), h = sample(letters[1:9], 500, TRUE))
  data$w <- runif(500, 0.5, 2)
  data$y <- data$x * (1 + rnorm(60, 0, 0.5)[data$g]) + rnorm(60)[data$g] +
    rnorm(9)[factor(data$h)] + rnorm(500) / sqrt(data$w)
  formula <- y ~ x + (1 | g) + (0 + x | g) + (1 | h)
  fit <- fit_additive(formula, data, weights = w)
  peer <- lme4::lmer(formula, data, weights = w)
  expect_equal(coef(fit, "null"), lme4::fixef(peer), tolerance = 1e-4)
  expect_equal(unname(vcov(fit)), unname(as.matrix(vcov(peer))), tolerance = 1e-3)
  expect_equal(fitted(fit), fitted(peer), tolerance = 1e-4)
  expect_equal(sigma(fit), sigma(peer), tolerance = 1e-4)
  same <- fit_additive(y ~ x + (x || g) + (1 | h), data, weights = w)
  expect_equal(fitted(same), fitted(fit))
})

test_that("nested groups are lmer's", {
  skip_if_not_installed("lme4")
  fit <- fit_additive(strength ~ (1 | batch / cask), lme4::Pastes)
  peer <- lme4::lmer(strength ~ (1 | batch / cask), lme4::Pastes)
  expect_equal(fitted(fit), fitted(peer), tolerance = 1e-5)
})

test_that("a binomial random intercept is mgcv's", {
  skip_if_not_installed("mgcv")
  skip_if_not_installed("lme4")
  data <- transform(lme4::cbpp, rest = size - incidence)
  fit <- fit_additive(cbind(incidence, rest) ~ period + (1 | herd), data, binomial)
  peer <- mgcv::gam(
    cbind(incidence, rest) ~ period + s(herd, bs = "re"), binomial, data,
    method = "REML"
  )
  expect_lt(max(compare_with_gam(fit, peer, data)), 0.01)
})

test_that("autocorrelated errors are those of gls and gamm", {
  skip_if_not_installed("mgcv")
  set.seed(4)
  data <- data.frame(time = rep(1:60, 4), g = gl(4, 60), x = runif(240))
  data$y <- sin(5 * data$x) + c(replicate(4, arima.sim(list(ar = 0.6), 60, sd = 0.3)))
  data <- data[sample(240, 200), ]
  correlation <- nlme::corAR1(form = ~ time | g)
  get_correlation <- function(model) unname(coef(model$modelStruct$corStruct, FALSE))

  fit <- fit_additive(y ~ x + ar1(time | g), data)
  peer <- nlme::gls(y ~ x, data[order(data$time), ], correlation)
  expect_equal(fit$autocorrelation[["correlation"]], get_correlation(peer), tolerance = 1e-3)
  expect_equal(coef(fit, "null"), coef(peer), tolerance = 1e-3)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-3)
  expect_equal(fit$df, 2)

  fit <- fit_additive(y ~ s(x) + ar1(time | g), data)
  peer <- mgcv::gamm(
    y ~ s(x, k = 40),
    data = data[order(data$time), ], correlation = correlation, method = "REML"
  )
  expect_equal(fit$autocorrelation[["correlation"]], get_correlation(peer$lme), tolerance = 1e-2)
  expect_lt(max(compare_with_gam(fit, peer$gam, data)), 0.05)
})

test_that("without smooths the fits are those of lm, glm.nb and coxph", {
  skip_if_not_installed("MASS")
  skip_if_not_installed("survival")
  formula <- mpg ~ wt * factor(cyl) + I(2 * wt)
  expect_equal(coef(fit_additive(formula, mtcars), "null"), coef(lm(formula, mtcars)))

  fit <- fit_additive(Days ~ Sex + Age, MASS::quine, loss = loss_negative_binomial())
  peer <- MASS::glm.nb(Days ~ Sex + Age, MASS::quine, control = glm.control(1e-12))
  expect_equal(fit$loss$theta, peer$theta, tolerance = 1e-6)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-4)

  strata <- survival::strata
  formula <- survival::Surv(start, stop, event) ~ age + transplant + strata(surgery)
  fit <- fit_additive(formula, survival::heart)
  peer <- survival::coxph(formula, survival::heart)
  expect_equal(coef(fit, "null"), coef(peer), tolerance = 1e-6)
  expect_equal(vcov(fit), vcov(peer), tolerance = 1e-4)
  expect_equal(fit$df, 2)
})

test_that("a Cox model's smooth is mgcv's", {
  skip_if_not_installed("mgcv")
  skip_if_not_installed("survival")
  data <- simulate_additive_data(250, 5)
  data$time <- rexp(250, exp(data$link))
  data$status <- rbinom(250, 1, 0.8)
  fit <- fit_additive(survival::Surv(time, status) ~ s(a) + s(b) + g, data)
  peer <- mgcv::gam(
    time ~ s(a, k = 25) + s(b, k = 25) + g, mgcv::cox.ph(), data,
    weights = status
  )
  expect_lt(sd(predict(fit, type = "link") - predict(peer)), 0.005)
  expect_equal(unname(vcov(fit)), unname(vcov(peer)[1:2, 1:2]), tolerance = 1e-2)
})
