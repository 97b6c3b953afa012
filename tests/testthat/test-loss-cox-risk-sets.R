build_cox_spec <- function(data) {
  outcome <- list(response = cbind(data$start, data$stop, data$event) + 0, strata = data$g)
  design <- list(
    outcome = outcome, weights = data$w, null = list(intercept = TRUE),
    basis = list(basis = matrix(1, nrow(data)))
  )
  build_problem(loss_cox(), design)[[1]]
}

test_that("the loss and its derivatives match a dense partial likelihood", {
  set.seed(1)
  for (resolution in c(3, 30, 3000)) {
    data <- simulate_intervals(90, if (resolution > 30) 1 else 3, resolution)
    data$w[1:5] <- 0
    spec <- build_cox_spec(data)
    link <- rnorm(90)
    identity <- diag(90)
    actual <- .Call(ffi_compute_loss_curvature, spec, link, identity)
    expect_close(.Call(ffi_evaluate_loss, spec, link), reference_cox_loss(link, data), 1e-12)
    differentiate <- function(evaluate, v) {
      (evaluate(link + 1e-5 * v) - evaluate(link - 1e-5 * v)) / 2e-5
    }
    for (v in asplit(matrix(rnorm(90 * 3), 90), 2)) {
      expected <- differentiate(function(f) reference_cox_loss(f, data), as.vector(v))
      expect_close(-2 * sum(actual$score * v), expected, 1e-7)
    }
    compute_score <- function(f) .Call(ffi_compute_loss_curvature, spec, f, identity[, 0])$score
    hessian <- apply(identity, 2, function(v) -differentiate(compute_score, v))
    expect_close(actual$hessian_products, hessian, 1e-8)
    expect_close(actual$working, diag(hessian), 1e-8)
  }
})

test_that("risks that span many orders of magnitude lose no accuracy under late entry", {
  set.seed(2)
  data <- data.frame(start = runif(400, 0, 100), event = 1, w = 1, g = rep(1:2, 200))
  data$stop <- data$start + rexp(400, 1 / 4)
  spec <- build_cox_spec(data)
  for (slope in c(-3, 3)) {
    link <- slope * data$start + 2000 * data$g + rnorm(400)
    expect_close(.Call(ffi_evaluate_loss, spec, link), reference_cox_loss(link, data), 1e-11)
    # Without ties, each event has a multinomial distribution over its risk set.
    probabilities <- sapply(1:400, function(i) {
      at_risk <- data$g == data$g[i] & data$start < data$stop[i] & data$stop[i] <= data$stop
      replace(numeric(400), at_risk, proportions(exp(link[at_risk] - max(link[at_risk]))))
    })
    actual <- .Call(ffi_compute_loss_curvature, spec, link, diag(400))
    expected_events <- rowSums(probabilities)
    expect_close(2 * actual$score, 1 - expected_events, 1e-11)
    expect_close(
      2 * actual$hessian_products, diag(expected_events) - tcrossprod(probabilities), 1e-11
    )
  }
})

test_that("strata and start-stop data give the results of coxph() and survfit()", {
  skip_if_not_installed("survival")
  lung <- na.omit(survival::lung[c("time", "status", "age", "wt.loss", "sex", "ph.ecog")])
  cases <- list(
    list(Surv(start, stop, event) ~ age, ~ age + transplant, survival::heart),
    list(Surv(start, stop, event) ~ age + strata(surgery), ~ age + transplant, survival::heart),
    list(Surv(tstart, tstop, status) ~ age + strata(hos.cat), ~ age + treat, survival::cgd),
    list(Surv(time, status) ~ age + strata(sex, ph.ecog), ~ age + wt.loss, lung),
    list(Surv(time, status) ~ karno + strata(trt), ~ karno + strata(celltype), survival::veteran)
  )
  for (case in cases) {
    data <- transform(case[[3]], w = rep_len(c(1, 2.5, 0.5), nrow(case[[3]])))
    formula <- with_survival(case[[1]])
    formula[[3]] <- call("+", formula[[3]], case[[2]][[2]])
    expected <- survival::coxph(
      formula, data,
      weights = w, robust = FALSE, eps = 1e-11, model = TRUE
    )
    for (fit_function in list(fit_rkhs, fit_spline)) {
      fit <- fit_function(
        with_survival(case[[1]]), data,
        null_space = case[[2]], lambda = Inf, weights = w
      )
      expect_close(coef(fit, "null"), coef(expected), 1e-7)
      expect_close(vcov(fit), vcov(expected), 1e-6)
      expect_close(BIC(fit), BIC(expected))
      expect_close(residuals(fit), residuals(expected), 1e-6)
      for (row in c(1, 40, 100)) {
        curve <- survival::survfit(expected, data[row, ])
        actual <- predict(fit, data[row, ], "survival", times = curve$time)
        expect_close(actual, curve$surv, 1e-6)
        expect_close(predict(fit, type = "survival", times = curve$time)[row, ], actual)
      }
    }
  }
})

test_that("a penalised fit satisfies the optimality conditions on every back end", {
  skip_if_not_installed("survival")
  set.seed(3)
  data <- simulate_intervals(80)
  formula <- survival::Surv(start, stop, event) ~ x + strata(g)
  fit_solver <- function(solver, ...) {
    fit_rkhs(
      formula, data, kernel_gaussian(1),
      lambda = 0.5, null_space = ~z, weights = w, scale = FALSE, solver = solver, ...
    )
  }
  fit <- fit_solver("direct")
  link <- predict(fit, type = "link")
  gradient <- apply(1e-5 * diag(80), 2, function(step) {
    (reference_cox_loss(link + step, data) - reference_cox_loss(link - step, data)) / 2e-5
  })
  expect_close(coef(fit, "kernel"), -gradient / (2 * 0.5), 1e-6)
  expect_lt(abs(sum(gradient * data$z)), 1e-6)
  expect_close(predict(fit_solver("iterative"), type = "link"), link, 1e-5)
  expect_close(predict(fit_solver("landmark", landmarks = 80), type = "link"), link, 1e-4)
  fit_cubic <- function(...) {
    fit_spline(formula, data, lambda = 0.5, null_space = ~z, weights = w, ...)
  }
  expect_close(fitted(fit_cubic()), fitted(fit_cubic(solver = "direct")), 1e-6)
})

test_that("splitting intervals changes nothing, and one stratum equals none", {
  skip_if_not_installed("survival")
  for (seed in 1:6) {
    set.seed(seed)
    data <- transform(simulate_intervals(70, resolution = 5^(seed %% 3 + 1)), one = "a")
    cuts <- data$start + ceiling((data$stop - data$start) * runif(70)) - 1
    cuts <- ifelse(cuts > data$start, cuts, data$start + 0.5)
    split_data <- rbind(transform(data, start = cuts), transform(data, stop = cuts, event = 0))
    fit_data <- function(formula, data) {
      fit_spline(with_survival(formula), data, lambda = 0.3, null_space = ~z, weights = w)
    }
    expect_same_fit <- function(actual, expected) {
      expect_close(as.vector(logLik(actual)), as.vector(logLik(expected)), 1e-7)
      expect_close(confint(actual, "z"), confint(expected, "z"), 1e-6)
      expect_close(predict(actual, data, "survival"), predict(expected, data, "survival"), 1e-6)
      subjects <- rep_len(1:70, nobs(actual))
      expect_close(rowsum(residuals(actual), subjects), residuals(expected), 1e-6)
    }
    formula <- Surv(start, stop, event) ~ x + strata(g)
    expect_same_fit(fit_data(formula, split_data), fit_data(formula, data))
    unstratified <- fit_data(Surv(stop, event) ~ x, data)
    expect_same_fit(fit_data(Surv(stop, event) ~ x + strata(one), data), unstratified)
    expect_same_fit(fit_data(Surv(0 * stop, stop, event) ~ x, data), unstratified)
  }
})

test_that("start times that differ by rounding are tied as in coxph()", {
  skip_if_not_installed("survival")
  set.seed(4)
  data <- transform(simulate_intervals(100), start = start - 1e-9 * runif(100))
  formula <- survival::Surv(start, stop, event) ~ z
  fit <- fit_spline(formula, data, lambda = Inf)
  expect_close(logLik(fit), logLik(survival::coxph(formula, data)))
  data$stop[1] <- data$start[1] + 1e-10
  expect_classed_error(fit_spline(formula, data), "response", "length is zero")
})

test_that("columns that are constant within risk sets are aliased, as in coxph()", {
  skip_if_not_installed("survival")
  set.seed(5)
  data <- simulate_intervals(150, 4)
  data$event[data$g == 4] <- 0
  data$g[1:2] <- 5:6
  data <- transform(data, size = sqrt(g), shifted = z + g / 3, unused = (g == 4) * x)
  formula <- survival::Surv(start, stop, event) ~ x + strata(g)
  null_space <- ~ size + z + shifted + unused + factor(g == 2)
  for (fit_function in list(fit_rkhs, fit_spline)) {
    fit <- fit_function(formula, data, null_space = null_space, lambda = 1)
    expected <- fit_function(formula, data, null_space = ~z, lambda = 1)
    aliased <- c("size", "shifted", "unused", "factor(g == 2)TRUE")
    expect_identical(names(which(is.na(coef(fit, "null")))), aliased)
    expect_close(confint(fit, "z"), confint(expected, "z"), 1e-6)
    expect_close(fit$df, expected$df, 1e-6)
    expect_equal(predict(fit, data, se.fit = TRUE), predict(expected, data, se.fit = TRUE))
    expect_true(all(predict(fit, data[data$g == 4, ], "survival") == 1))
  }
  expect_classed_error(
    fit_spline(survival::Surv(stop, event) ~ x + size + strata(g), data), "null_space", "`size`"
  )
  periods <- survival::survSplit(
    with_survival(Surv(time, status) ~ .), survival::veteran,
    cut = 90, episode = "period"
  )
  fit <- fit_spline(
    survival::Surv(tstart, time, status) ~ karno, periods,
    null_space = ~period, lambda = Inf
  )
  expected <- survival::coxph(survival::Surv(tstart, time, status) ~ karno + period, periods)
  expect_equal(coef(fit, "null"), coef(expected), tolerance = 1e-7)
})

test_that("matched pairs give conditional logistic regression, and tune", {
  skip_if_not_installed("survival")
  set.seed(6)
  data <- data.frame(pair = rep(1:2000, each = 2), x = runif(4000, 0, 3), z = rnorm(4000))
  times <- rexp(4000, exp(sin(2 * data$x) + data$z / 2))
  data$case <- times == ave(times, data$pair, FUN = min)
  formula <- survival::Surv(rep(1, 4000), case) ~ x + strata(pair)
  fit <- fit_spline(formula, data, null_space = ~z, lambda = Inf)
  differences <- as.matrix(data[data$case, c("x", "z")] - data[!data$case, c("x", "z")])
  expected <- glm(rep(1, 2000) ~ 0 + differences, binomial, epsilon = 1e-12)
  expect_close(coef(fit, "null"), coef(expected), 1e-7)
  expect_close(vcov(fit), vcov(expected), 1e-6)
  for (criterion in c("reml", "cv")) {
    fit <- fit_spline(formula, data, null_space = ~z, criterion = criterion)
    expect_lt(sd(predict(fit, type = "link") - sin(2 * data$x) - data$z / 2), 0.15)
  }
})

test_that("tuning does not take a subject's intervals for replicates, but does so for copies", {
  skip_if_not_installed("survival")
  set.seed(1)
  data <- data.frame(x = runif(200, 0, 3), z = rnorm(200), event = 1)
  data$time <- rexp(200, exp(sin(2 * data$x) + data$z / 2))
  expected <- fit_spline(survival::Surv(time, event) ~ x, data, null_space = ~z)
  intervals <- survival::survSplit(with_survival(Surv(time, event) ~ .), data, cut = 1:20 / 5)
  formula <- survival::Surv(tstart, time, event) ~ x
  fit <- fit_spline(formula, intervals, null_space = ~z)
  expect_close(predict(fit, data, "link"), predict(expected, data, "link"), 1e-3)
  expect_close(confint(fit, "z"), confint(expected, "z"), 1e-3)
  doubled <- fit_spline(formula, rbind(intervals, intervals), null_space = ~z)
  expect_close(confint(doubled, "z"), confint(expected, "z"), 0.02)
})
