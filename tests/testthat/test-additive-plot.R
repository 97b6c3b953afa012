record_plot_text <- function(code) {
  unlist(lapply(record_plot_calls(code), function(step) Filter(is.character, as.list(step))))
}

test_that("the default panels show the predicted terms and their partial residuals", {
  data <- na.omit(airquality)
  fit <- fit_additive(log(Ozone) ~ s(Wind) + poly(Temp, 2) + factor(Month), data)
  terms <- predict(fit, type = "terms")
  points <- record_plot_xy(plot(fit), "p")
  expect_length(points, 3)
  expect_equal(points[[2]]$x, data$Temp)
  for (k in 1:2) expect_equal(points[[k]]$y, unname(terms[, k] + residuals(fit)), tolerance = 1e-3)
  expect_equal(points[[3]]$y, unname(terms[, 3] + residuals(fit)))
  curve <- record_plot_xy(plot(fit, predictors = "s( Wind )"))[[1]]
  expected <- predict(fit, data.frame(Wind = curve$x, Temp = 70, Month = 5), "terms")
  expect_equal(curve$y, unname(expected[, 1]))
  expect_equal(record_plot_xy(plot(fit, predictors = "Wind")), list(curve))
  label <- paste0("s(Wind), df = ", round(fit$df - 7, 1))
  expect_true(all(c(label, "factor(Month), df = 4") %in% record_plot_text(plot(fit))))
  expect_classed_error(record_plot_xy(plot(fit, predictors = "Day")), "missing_column")
})

test_that("each level has a labelled curve over its own range", {
  data <- subset(ChickWeight, Diet != 2 | Time < 15)
  levels(data$Diet) <- c("low", "mid", "high", "top")
  fit <- fit_additive(weight ~ Diet + s(Time, by = Diet) + (1 | Chick), data)
  curves <- record_plot_xy(plot(fit, predictors = "Time"))
  expect_equal(vapply(curves, function(curve) max(curve$x), 1), c(21, 14, 21, 21))
  expect_true(all(levels(data$Diet) %in% record_plot_text(plot(fit, predictors = "Time"))))
  new <- data.frame(Time = curves[[2]]$x, Diet = "mid")
  expect_equal(curves[[2]]$y, unname(predict(fit, new, "terms", exclude = "(1|Chick)")[, 2]))
  population <- record_plot_xy(plot(fit, "fit"))[[2]]
  new <- data.frame(Time = population$x, Diet = "mid")
  expect_equal(population$y, unname(predict(fit, new, exclude = "(1|Chick)")))
  effects <- predict(fit, type = "terms")[!duplicated(data$Chick), 3]
  expect_equal(record_plot_xy(plot(fit, predictors = "Chick"), "p")[[1]]$y, sort(unname(effects)))
  for (which in c("se", "observed", "residuals", "qq", "diagnostics")) {
    expect_silent(record_plot_calls(plot(fit, which)))
  }
  expect_length(record_plot_xy(plot(fit, deriv = 1)), 1)
})

test_that("varying coefficients, periodic terms and surfaces are drawn as such", {
  set.seed(1)
  data <- data.frame(x = runif(200), w = rnorm(200), month = 1:200, u = runif(200))
  data$v <- data$u + runif(200, 0, 0.2)
  data$y <- with(data, w * sin(4 * x) + sin(month * pi / 6) + u * v + rnorm(200, sd = 0.2))
  fit <- fit_additive(y ~ s(x, by = w) + s(month, period = 12) + te(u, v), data)
  curves <- record_plot_xy(plot(fit))
  new <- data.frame(x = curves[[1]]$x, w = 1, month = 1, u = 0, v = 0)
  expect_equal(curves[[1]]$y, unname(predict(fit, new, "terms")[, 1]))
  expect_equal(range(curves[[2]]$x), c(0, 12))
  image <- Find(function(step) step[[1]]$name == "C_contour", record_plot_calls(plot(fit)))
  surface <- image[[4]]
  expect_true(is.na(surface[1, ncol(surface)]))
  new <- data.frame(x = 0, w = 0, month = 1, u = image[[2]], v = image[[3]])
  expect_equal(diag(surface), unname(predict(fit, new, "terms")[, 3]))
})

test_that("quantile residuals lie in their rows' intervals and leave the seed alone", {
  set.seed(1)
  data <- data.frame(x = runif(400), trials = 5)
  data$count <- rpois(400, exp(2 * data$x - 1))
  data$fraction <- rbinom(400, 5, data$x) / 5
  seed <- .Random.seed
  get_residuals <- function(fit) record_plot_xy(plot(fit, "diagnostics"), "p")[[2]]$y
  fit <- fit_spline(count ~ x, data, family = poisson)
  actual <- pnorm(get_residuals(fit))
  expect_true(all(actual > ppois(data$count - 1, fitted(fit))))
  expect_true(all(actual < ppois(data$count, fitted(fit))))
  expect_gt(ks.test(actual, "punif")$p.value, 0.05)
  fit <- fit_additive(fraction ~ s(x), data, family = binomial, weights = trials)
  actual <- pnorm(get_residuals(fit))
  expect_true(all(actual > pbinom(5 * data$fraction - 1, 5, fitted(fit))))
  expect_true(all(actual < pbinom(5 * data$fraction, 5, fitted(fit))))
  expect_identical(.Random.seed, seed)
  fit <- fit_spline(count ~ x, data, family = quasipoisson)
  expect_equal(get_residuals(fit), unname(residuals(fit, "deviance")))
})

test_that("the QQ plot is that of qqnorm(), and autocorrelated residuals are whitened", {
  fit <- fit_spline(dist ~ speed, cars)
  expected <- lapply(qqnorm(unname(residuals(fit)), plot.it = FALSE), sort)
  expect_equal(record_plot_xy(plot(fit, "qq"), "p"), list(expected))
  data <- data.frame(level = c(LakeHuron), year = 1875:1972)
  fit <- fit_additive(level ~ s(year) + ar1(year), data)
  correlations <- toeplitz(fit$autocorrelation[["correlation"]]^(0:97))
  expected <- forwardsolve(t(chol(correlations)), residuals(fit))
  expect_equal(record_plot_xy(plot(fit, "residuals"), "p")[[1]]$y, expected)
})

test_that("a fit with only parametric terms has panels, slopes and intervals", {
  fit <- fit_additive(mpg ~ wt + factor(cyl), mtcars)
  expected <- lm(mpg ~ wt + factor(cyl), mtcars)
  expect_equal(
    record_plot_xy(plot(fit), "p")[[1]]$y, unname(residuals(expected, "partial")[, "wt"])
  )
  expect_equal(marginal_effects(fit)$estimate[1], coef(expected)[["wt"]])
  empty <- fit_additive(mpg ~ 0, mtcars)
  expect_equal(
    predict(empty, mtcars, interval = "prediction"),
    predict(lm(mpg ~ 0, mtcars), mtcars, interval = "prediction")
  )
})
