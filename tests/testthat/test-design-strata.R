make_strata_data <- function() {
  set.seed(1)
  data <- simulate_intervals(120)
  data$site <- sample(c("north", "south"), 120, TRUE)
  data$y <- survival::Surv(data$start, data$stop, data$event)
  data[c("y", "x", "g", "site")]
}

test_that("every spelling of the strata gives one fit, without survival attached", {
  skip_if_not_installed("survival")
  data <- make_strata_data()
  expected <- fit_spline(y ~ x + strata(g, site), data, lambda = 1)
  fits <- list(
    fit_spline(y ~ strata(site) + x + survival::strata(g), data, lambda = 1),
    fit_spline(y ~ . + strata(g, site, sep = "/", shortlabel = TRUE), data, lambda = 1),
    fit_spline(y ~ . - g + strata(g) + strata(site), data, lambda = 1),
    fit_spline(y ~ . + strata(g), data, null_space = ~ strata(site), lambda = 1),
    fit_spline(y ~ ., data, null_space = ~ . + strata(paste(g, site)), lambda = 1),
    fit_spline(y ~ x + strata(data.frame(g, site)), data, lambda = 1),
    fit_spline(data[-1], data$y, null_space = ~ strata(g, site), lambda = 1),
    update(fit_spline(y ~ x + strata(g), data, lambda = 1), . ~ . + strata(site)),
    unserialize(serialize(expected, NULL))
  )
  for (fit in fits) {
    expect_close(predict(fit, data["x"]), fitted(expected), 1e-7)
    expect_close(predict(fit, data, "survival"), predict(expected, type = "survival"), 1e-7)
  }
  inputs <- as.matrix(data[c("g", "x")])
  fit <- fit_spline(inputs, data$y, null_space = ~ strata(g), lambda = 1)
  expected <- fit_spline(y ~ x + strata(g), data, lambda = 1)
  expect_close(predict(fit, inputs, "survival"), predict(expected, data, "survival"), 1e-7)
})

test_that("strata follow subset, na.action and weights of zero", {
  skip_if_not_installed("survival")
  data <- make_strata_data()
  is_kept <- data$g != 2
  formula <- y ~ x + strata(g)
  expected <- fit_spline(formula, data[is_kept, ])
  incomplete <- transform(data, g = replace(g, !is_kept, NA))
  fits <- list(
    fit_spline(formula, data, subset = g != 2), fit_spline(formula, data, weights = 1 * is_kept),
    fit_spline(formula, incomplete, na.action = na.exclude),
    fit_spline(formula, incomplete, na.action = na.pass)
  )
  new <- data[is_kept, ]
  for (fit in fits) {
    expect_close(predict(fit, new, "survival"), predict(expected, new, "survival"), 1e-6)
    expect_close(residuals(fit)[rownames(new)], residuals(expected), 1e-6)
    expect_classed_error(predict(fit, data, "survival"), "new_level", "g=2")
  }
  grouped <- fit_spline(y ~ x + strata(g, na.group = TRUE), incomplete)
  expect_close(
    predict(grouped, incomplete, "survival"), predict(fit_spline(formula, data), data, "survival")
  )
})

test_that("new data match a stratum by value, and need it only for survival curves", {
  skip_if_not_installed("survival")
  data <- transform(make_strata_data(), g = 100000L * g)
  fit <- fit_spline(y ~ x + strata(g, site), data, lambda = 1)
  new <- transform(data[1:5, ], g = as.double(g), site = factor(site, c("south", "east", "north")))
  new$g[2] <- NA
  expected <- predict(fit, type = "survival", times = 10)[1:5, ]
  expect_equal(predict(fit, new, "survival", times = 10)[, 1], replace(expected, 2, NA))
  expect_identical(dim(predict(fit, new[0, ], "survival", times = 1:2)), c(0L, 2L))
  expect_false(anyNA(predict(fit, new["x"], "link", interval = "confidence")))
  expect_classed_error(predict(fit, new[c("x", "g")], "survival"), "missing_column", "site")
  expect_classed_error(predict(fit, transform(new, site = "east"), "survival"), "new_level", "east")
  fit <- fit_spline(y ~ x + strata(g > mean(g)), data, lambda = 1)
  expect_classed_error(predict(fit, data, "survival"), "row_dependent")
})

test_that("invalid strata are classed errors, and other losses do not parse them", {
  skip_if_not_installed("survival")
  data <- make_strata_data()
  expect_classed_error(fit_rkhs(y ~ strata(g), data), "no_predictors", "strata")
  expect_classed_error(fit_rkhs(y ~ x + strata(), data), "formula", "variable")
  expect_classed_error(fit_rkhs(y ~ x + strata(absent), data), "formula", "absent")
  expect_classed_error(fit_rkhs(y ~ x + strata(1:120), data), "response", "only one row")
  expect_classed_error(fit_rkhs(y ~ x + strata(1:3), data), "length")
  expect_classed_error(fit_rkhs(y ~ x + strata(cbind(g, g)), data), "column_type")
  expect_classed_error(fit_rkhs(y ~ x, data, null_space = ~ x * strata(g)), "formula", "factor")
  expect_close(
    fitted(fit_rkhs(x ~ survival::strata(g), data, kernel_gaussian(1), lambda = 1)),
    fitted(fit_rkhs(x ~ factor(g), data, kernel_gaussian(1), lambda = 1))
  )
})

test_that("tuning carries the strata, whatever the order of the rows", {
  skip_if_not_installed("survival")
  set.seed(2)
  data <- data.frame(g = rep(1:4, 75), event = runif(300) < 0.85)
  data$x <- runif(300, 0, 2) + data$g / 3
  data$time <- rexp(300, exp(sin(2 * data$x) + 3 * data$g))
  formula <- survival::Surv(time, event) ~ x + strata(g)
  for (arguments in list(list(), list(folds = 4), list(kernel = kernel_matern(), landmarks = 30))) {
    fit <- do.call(fit_rkhs, c(list(formula, data), arguments))
    expect_lt(sd(predict(fit, type = "link") - sin(2 * data$x)), 0.25)
    reversed <- do.call(fit_rkhs, c(list(formula, data[300:1, ]), arguments))
    expect_close(predict(reversed, data), fitted(fit), 1e-4)
  }
})

test_that("augment() shows the strata, and gives each row the curve of its own", {
  skip_if_not_installed("survival")
  skip_if_not_installed("broom")
  data <- make_strata_data()
  fit <- fit_spline(y ~ x + strata(g, site), data, lambda = 1)
  expect_identical(broom::augment(fit)[["(strata)"]], paste0("g=", data$g, ", site=", data$site))
  curves <- broom::augment(fit, newdata = data, type.predict = "survival", times = 10)
  expect_close(curves$.fitted_10, predict(fit, type = "survival", times = 10))
})
