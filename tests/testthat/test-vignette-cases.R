# The claims of vignettes/cases.Rmd, on its data.

test_that("the head's acceleration falls and then rises, with noise that varies", {
  skip_if_not_installed("MASS")
  crash <- MASS::mcycle
  crash$square <- residuals(fit_spline(accel ~ times, crash))^2
  variance <- fit_spline(square ~ times, crash, loss = loss_family(Gamma("log")), df = 5)
  expect_gt(predict(variance, 25) / predict(variance, 8), 10)
  fit <- fit_spline(accel ~ times, crash, weights = 1 / fitted(variance))
  times <- seq(3, 57, by = 0.25)
  jerk <- predict(fit, times, deriv = 1, interval = "simultaneous")
  expect_true(all(jerk[times >= 15 & times <= 18, "upr"] < 0))
  expect_true(all(jerk[times >= 25 & times <= 27, "lwr"] > 0))
})

test_that("mountains are wetter, and the map is most uncertain over the sea", {
  skip_if_not_installed("fields")
  data("NorthAmericanRainfall", package = "fields", envir = environment())
  stations <- with(NorthAmericanRainfall, data.frame(
    longitude, latitude, km = elevation / 1000, rain = precip / 10
  ))[c(TRUE, FALSE, FALSE), ]
  map <- fit_spline(rain ~ longitude + latitude, stations, null_space = ~km)
  expect_gt(confint(map, "km")[1], 0)
  locations <- data.frame(longitude = c(-95, -60), latitude = c(40, 25), km = 0.3)
  errors <- predict(map, locations, se.fit = TRUE)$se.fit
  expect_gt(errors[2], 5 * errors[1])
})

test_that("a trend and a cycle forecast seven years of carbon dioxide", {
  carbon <- data.frame(year = c(time(co2)), ppm = c(co2))
  future <- subset(carbon, year >= 1991)
  kernel <- kernel_matern(2, nu = 1.5) + kernel_periodic(period = 1) * kernel_gaussian()
  model <- fit_ridge(ppm ~ year, subset(carbon, year < 1991), kernel)
  forecast <- predict(model, future, interval = "prediction")
  expect_lt(sqrt(mean((forecast[, "fit"] - future$ppm)^2)), 2.5)
  expect_gt(mean(forecast[, "lwr"] < future$ppm & future$ppm < forecast[, "upr"]), 0.9)
})

test_that("a spline in the confounder finds the effect that a line gets wrong", {
  skip_if_not_installed("survival")
  set.seed(1)
  age <- runif(1000, 20, 80)
  frailty <- ((age - 50) / 20)^2 - 0.75
  trial <- data.frame(age, treated = rbinom(1000, 1, plogis(1.5 * frailty)))
  risk <- 1.5 * frailty - 0.5 * trial$treated
  trial$event <- runif(1000) < plogis(risk)
  lifetime <- rexp(1000, exp(risk))
  trial$outcome <- survival::Surv(pmin(lifetime, 2), lifetime < 2)
  binary <- fit_spline(event ~ age, trial, loss = loss_logistic(), null_space = ~treated)
  for (fit in list(binary, fit_spline(outcome ~ age, trial, null_space = ~treated))) {
    expect_equal(findInterval(-0.5, confint(fit, "treated")), 1)
  }
  expect_gt(coef(glm(event ~ age + treated, binomial, trial))[["treated"]], 0)
  expect_gt(coef(survival::coxph(outcome ~ age + treated, trial))[["treated"]], 0)
  effect <- subset(marginal_effects(binary), term == "treated")
  truth <- mean(plogis(1.5 * frailty - 0.5) - plogis(1.5 * frailty))
  expect_equal(findInterval(truth, c(effect$conf.low, effect$conf.high)), 1)
})

test_that("zinc falls with the distance to the river, and its range depends on the direction", {
  skip_if_not_installed("sp")
  data("meuse", package = "sp", envir = environment())
  soil <- fit_ridge(
    log(zinc) ~ x + y, meuse,
    kernel = kernel_matern("anisotropic", nu = 1.5), null_space = ~ sqrt(dist), scale = FALSE
  )
  expect_lt(confint(soil, "sqrt(dist)")[2], 0)
  variogram <- summary(soil)$variogram
  expect_close(variogram$range[1] / variogram$range[2], 2, 0.1)
  expect_lt(abs(variogram$angle - 67.5), 11.25)
})
