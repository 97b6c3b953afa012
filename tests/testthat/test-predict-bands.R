test_that("count limits are the quantiles of the integrated distribution", {
  cases <- list(
    list(loss_family(poisson), 1, function(k, link) ppois(k, 20 * exp(link))),
    list(loss_family(quasipoisson), 3, function(k, link) pnbinom(k, 10 * exp(link), 1 / 3)),
    list(loss_negative_binomial(2), 1, function(k, link) pnbinom(k, 40, mu = 20 * exp(link))),
    list(loss_family(binomial), 1, function(k, link) pbinom(k, 20, plogis(link)))
  )
  grid <- expand.grid(link = c(-5, -1, 2), se = c(0.01, 0.3, 1))
  nodes <- qnorm(ppoints(20000))
  for (case in cases) {
    family <- build_predictive_family(case[[1]], case[[2]])
    limits <- compute_count_limits(grid$link, grid$se, 20, family, 0.9)
    for (side in 1:2) {
      compute_cdf <- function(k, link, se) mean(case[[3]](k, link + se * nodes))
      counts <- round(20 * limits[[side]])
      probability <- c(0.05, 0.95)[side]
      expect_gte(min(mapply(compute_cdf, counts, grid$link, grid$se)), probability - 1e-4)
      expect_lt(max(mapply(compute_cdf, counts - 1, grid$link, grid$se)), probability + 1e-4)
    }
  }
})

test_that("count intervals use offsets and trials, and keep missing rows", {
  set.seed(1)
  data <- data.frame(x = runif(2000), time = 2)
  data$y <- rpois(2000, 6)
  data$successes <- rbinom(2000, 10, 0.3)
  fit <- fit_spline(y ~ x + offset(log(time)), data, family = poisson, lambda = Inf)
  new <- data.frame(x = c(0.5, NA, 0.5), time = c(1, 1, 2))
  result <- predict(fit, new, interval = "prediction")
  expect_equal(unname(result[, "upr"]), unname(qpois(0.975, result[, "fit"])))
  expect_error(
    predict(fit, new, type = "link", interval = "prediction"),
    class = "representer_error_unsupported"
  )
  fit <- fit_spline(cbind(successes, 10 - successes) ~ x, data, family = binomial, lambda = Inf)
  result <- predict(fit, new, interval = "prediction", weights = 10)
  expect_equal(unname(result[1, -1]), qbinom(c(0.025, 0.975), 10, result[1, "fit"] / 10))
  expect_equal(predict(fit, interval = "prediction")[1, "fit"], 10 * fitted(fit)[[1]])
  expect_error(
    predict(fit, new, interval = "prediction", weights = 2.5), class = "representer_error_argument"
  )
})

test_that("survival bands at lambda = Inf are those of survfit()", {
  skip_if_not_installed("survival")
  strata <- survival::strata
  data <- survival::heart
  data$w <- rep_len(1:3, nrow(data))
  formula <- survival::Surv(start, stop, event) ~ age + strata(surgery)
  fit <- fit_spline(formula, data, weights = w, lambda = Inf)
  reference <- survival::coxph(formula, data, weights = w, robust = FALSE, model = TRUE)
  new <- data.frame(age = c(-10, 5, NA), surgery = c(0, 1, 0))
  times <- c(0.5, 170, 400, 900)
  result <- predict(fit, new, "survival", TRUE, "confidence", times = times)
  for (i in 1:2) {
    curve <- survival::survfit(reference, new[i, ], conf.type = "log-log")
    expected <- summary(curve, times = times[-1])
    limits <- vapply(result$fit[-1], function(table) table[i, ], numeric(3))
    expect_equal(unname(result$se.fit[i, -1]), c(expected$std.err), tolerance = 1e-5)
    expected_limits <- rbind(expected$surv, expected$lower, expected$upper)
    expect_equal(c(limits), c(expected_limits), tolerance = 1e-5)
  }
  expect_equal(unname(result$fit[[1]][1, ]), c(1, 1, 1))
  expect_true(all(is.na(result$se.fit[3, ])))
  band <- predict(fit, new, "survival", interval = "simultaneous", times = times)
  expect_lt(band[[3]][1, "lwr"], result$fit[[3]][1, "lwr"])
})

test_that("a linear quantile's standard error is the asymptotic one", {
  set.seed(2)
  data <- data.frame(x = runif(4000))
  data$y <- data$x + rexp(4000)
  tau <- c(0.25, 0.75)
  fit <- fit_spline(y ~ x, data, loss = loss_quantile(tau), lambda = Inf)
  se <- predict(fit, data.frame(x = 0.5), se.fit = TRUE)$se.fit
  expect_equal(c(se) / sqrt(tau / (1 - tau) / 4000), c(1, 1), tolerance = 0.12)
})

test_that("quantile bands follow the scale of the noise", {
  set.seed(3)
  data <- data.frame(x = runif(300))
  data$y <- sin(6 * data$x) + exp(3 * data$x - 3) * rnorm(300)
  new <- data.frame(x = c(0.15, 0.85))
  for (fit_model in list(fit_spline, fit_rkhs)) {
    fit <- fit_model(y ~ x, data, loss = loss_quantile(c(0.3, 0.7)))
    se <- predict(fit, new, se.fit = TRUE)$se.fit
    expect_true(all(se[2, ] > 2 * se[1, ]))
    expect_true(all(is.finite(unlist(predict(fit, new, deriv = 1, interval = "simultaneous")))))
  }
})

test_that("a binomial count's interval is for its trials, whatever its case weight", {
  set.seed(1)
  data <- data.frame(x = runif(40), trials = sample(5:20, 40, TRUE), w = sample(4, 40, TRUE))
  data$y <- rbinom(40, data$trials, 0.5)
  fit <- fit_spline(cbind(y, trials - y) ~ x, data, family = binomial, weights = w)
  band <- predict(fit, interval = "prediction")
  expect_equal(band[, "fit"], data$trials * predict(fit, type = "response"))
})

test_that("a quantile fit to rounded responses has a band at lambda = Inf", {
  set.seed(2)
  data <- data.frame(x = sample(1:20, 100, TRUE))
  data$y <- round(data$x + rnorm(100, sd = 3))
  fit <- fit_spline(y ~ x, data, loss = loss_quantile(0.5))
  expect_identical(fit$lambda, Inf)
  band <- predict(fit, 10, interval = "confidence")
  expect_true(band[, "lwr"] < 10 && 10 < band[, "upr"] && band[, "upr"] < 12)
})

test_that("survival bands refuse `exclude`", {
  skip_if_not_installed("survival")
  fit <- fit_additive(survival::Surv(time, status) ~ s(age) + sex, survival::lung)
  expect_classed_error(
    predict(fit, data.frame(age = 60), "survival", TRUE, times = 365, exclude = "sex"),
    "unsupported", "exclude"
  )
})
