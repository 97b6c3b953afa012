test_that("the Cox fit and its curves are coxph's, with ties, weights and an offset", {
  skip_if_not_installed("survival")
  data <- na.omit(survival::lung[c("time", "status", "age", "sex", "wt.loss")])
  data$time <- ceiling(data$time / 30)
  data$w <- rep_len(c(1, 2.5, 0.5), nrow(data))
  formula <- survival::Surv(time, status) ~ age + sex + offset(wt.loss / 100)
  expected <- survival::coxph(formula, data, weights = w, robust = FALSE, eps = 1e-11)
  null <- fit_rkhs(formula, data, lambda = Inf, null_space = ~ age + sex, weights = w)
  expect_equal(coef(null, "null"), coef(expected))
  expect_equal(null$df, 2)
  new <- data[1:4, ]
  times <- c(0, 3, 10.5, 20)
  curves <- t(summary(survival::survfit(expected, new), times)$surv)
  centre <- weighted.mean(as.matrix(data[c("age", "sex")]) %*% coef(expected), data$w)
  risk <- exp(drop(as.matrix(new[c("age", "sex")]) %*% coef(expected)) - centre)
  for (fit in list(null, fit_rkhs(formula, data, kernel_linear(), lambda = 0, weights = w))) {
    expect_close(fit$objective, -expected$loglik[2])
    expect_close(predict(fit, new, "survival", times = times), curves, 1e-7)
    expect_close(residuals(fit), residuals(expected), 1e-7)
    expect_equal(predict(fit, transform(new, wt.loss = 0)), risk)
  }
  expect_identical(
    ncol(predict(null, type = "survival")), length(unique(data$time[data$status == 2]))
  )
})

test_that("a tuned Cox spline finds a curved hazard, by REML or cross-validation", {
  set.seed(1)
  x <- runif(600)
  times <- rexp(600, exp(sin(2 * pi * x)))
  y <- new_survival_response(pmin(times, 2), times < 2)
  for (fit in list(fit_spline(x, y), fit_spline(x, y, criterion = "cv"), fit_rkhs(x, y))) {
    expect_lt(sd(predict(fit, type = "link") - sin(2 * pi * x)), 0.15)
  }
})

test_that("what the Cox loss cannot model is rejected", {
  skip_if_not_installed("survival")
  lung <- survival::lung
  surv <- survival::Surv
  expect_classed_error(fit_rkhs(surv(time, status, type = "left") ~ age, lung), "response", "left")
  expect_classed_error(
    fit_rkhs(surv(time / 2, time, factor(status + sex)) ~ age, lung), "response", "mcounting"
  )
  expect_classed_error(fit_rkhs(surv(time, status > 5) ~ age, lung), "response", "no events")
  expect_classed_error(fit_rkhs(time ~ age, lung, loss = loss_cox()), "response", "Surv")
  fit <- fit_spline(surv(time, status) ~ age, lung, lambda = 1)
  expect_classed_error(predict(fit, times = 3), "argument", "survival")
  expect_classed_error(sigma(fit), "unsupported")
})

test_that("times that differ by rounding are tied as in coxph, in curves and residuals too", {
  skip_if_not_installed("survival")
  lung <- survival::lung
  exact <- ceiling(lung$time / 100) / 10
  noise <- (lung$age + 0.1 + exact) - (lung$age + 0.1) - exact
  chain <- 1e-8 * (seq_along(exact) %% 4)
  formula <- survival::Surv(time, status) ~ age + sex
  for (times in list(exact + noise, exact + chain, 1e9 * (exact + noise), exact + 100 * chain)) {
    # The first time would dominate the relative tolerance if `subset` were applied later.
    data <- transform(lung, time = replace(times, 1, 1e20))
    expected <- survival::coxph(formula, data[-1, ], eps = 1e-11, model = TRUE)
    grid <- max(times) * c(0.15, 0.42, 0.77)
    curves <- survival::survfit(expected, data[2:4, ])
    fits <- list(
      fit_rkhs(formula, data, kernel_linear(), lambda = 0, subset = -1),
      fit_rkhs(formula, data, kernel_linear(), lambda = 0, weights = pmin(seq_along(times) - 1, 1))
    )
    for (fit in fits) {
      expect_close(logLik(fit), logLik(expected))
      expect_close(utils::tail(residuals(fit), 227), residuals(expected), 1e-6)
      expect_close(
        predict(fit, data[2:4, ], "survival", times = grid), t(summary(curves, grid)$surv), 1e-6
      )
      expect_identical(ncol(predict(fit, data[2, ], "survival")), sum(curves$n.event > 0))
    }
  }
})

test_that("every penalised or special term of coxph is rejected, under any name", {
  skip_if_not_installed("survival")
  data <- transform(survival::lung, cluster = sex, strata = sex)
  data$stored <- survival::ridge(data$sex, theta = 1)
  shrink <- survival::ridge
  terms <- alist(
    survival::ridge(sex, theta = 100), survival::pspline(age), survival::frailty(sex),
    survival::frailty.gaussian(sex), shrink(sex), stored, survival::cluster(cluster),
    I(survival::strata(strata))
  )
  for (term in terms) {
    formula <- eval(bquote(survival::Surv(time, status) ~ age + .(term)))
    expect_classed_error(fit_rkhs(formula, data), "formula", "does not support")
    expect_classed_error(
      fit_rkhs(survival::Surv(time, status) ~ age, data, null_space = eval(bquote(~ .(term)))),
      "formula", "does not support"
    )
  }
  fit <- fit_rkhs(survival::Surv(time, status) ~ log(strata), data, kernel_linear(), lambda = 1)
  expect_true(fit$converged)
})
