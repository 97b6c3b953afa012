data <- make_term_data()
new <- make_term_rows()
cases <- list_term_cases()
fits <- lapply(cases, function(case) fit_additive(case[[1]], data, scale = FALSE))

predict_quietly <- function(...) suppressWarnings(predict(...), classes = "representer_warning")

expect_ratio_near_one <- function(actual, expected, label = NULL) {
  expect_lt(max(abs(c(actual) / c(expected) - 1)), 0.01, label = label)
}

test_that("covariances equal the dense posterior's, inside and beyond the data", {
  for (name in names(cases)) {
    fit <- fits[[name]]
    expected <- compute_dense_additive_posterior(fit, cases[[name]][[2]], data, new)$link
    errors <- sqrt(diag(expected))
    predicted <- predict_quietly(fit, new, se.fit = TRUE, conditional = TRUE)
    expect_ratio_near_one(predicted$se.fit, predicted$residual.scale * errors, name)
    # Many rows use the selected inverse, and few use solves.
    copies <- new[rep(seq_len(nrow(new)), 60), ]
    repeated <- predict_quietly(fit, copies, se.fit = TRUE, conditional = TRUE)$se.fit
    expect_ratio_near_one(repeated, rep(predicted$se.fit, 60), name)
    functional <- build_value_functional(fit, read_newdata(fit, new))
    actual <- compute_additive_covariance(new_additive_system(fit), functional)
    expect_lt(max(abs(actual - expected) / outer(errors, errors)), 0.01, label = name)
  }
})

test_that("derivatives and their means have the dense posterior's variance", {
  step <- 1e-3
  shifted <- rbind(transform(new, x = x + step), transform(new, x = x - step))
  difference <- cbind(diag(nrow(new)), -diag(nrow(new))) / (2 * step)
  for (name in setdiff(names(cases), "thin_plate")) {
    fit <- fits[[name]]
    dense <- compute_dense_additive_posterior(fit, cases[[name]][[2]], data, shifted)$link
    posterior <- build_posteriors(fit, conditional = TRUE)[[1]]
    expected <- posterior$scale * difference %*% dense %*% t(difference)
    errors <- predict_quietly(fit, new, deriv = 1, se.fit = TRUE, conditional = TRUE)$se.fit
    expect_ratio_near_one(as.matrix(errors)[, 1], sqrt(diag(expected)), name)
    effects <- suppressWarnings(
      marginal_effects(fix_tuned_values(fit), new), classes = "representer_warning"
    )
    expect_ratio_near_one(effects$std.error[effects$term == "x"], sqrt(mean(expected)), name)
  }
})

test_that("a spline with sparse knots has the standard errors of fit_spline()", {
  sparse <- data.frame(x = c(0, 1, 1.5, 4, 9, 10))[rep(1:6, 20), , drop = FALSE]
  sparse$y <- sin(sparse$x) + data$w / 10
  fit <- fit_additive(y ~ s(x), sparse)
  spline <- fit_spline(y ~ x, sparse, lambda = fit$lambda)
  grid <- data.frame(x = seq(-5, 15, 0.25))
  for (deriv in 0:1) {
    actual <- predict_quietly(fit, grid, deriv = deriv, se.fit = TRUE, conditional = TRUE)
    expected <- predict_quietly(spline, grid, deriv = deriv, se.fit = TRUE, conditional = TRUE)
    expect_ratio_near_one(
      actual$se.fit / actual$residual.scale, expected$se.fit / expected$residual.scale
    )
  }
  for (interval in c("confidence", "simultaneous", "prediction")) {
    widths <- lapply(list(fit, spline), function(model) {
      limits <- predict_quietly(model, grid, interval = interval, conditional = TRUE)
      (limits[, "upr"] - limits[, "lwr"]) / sigma(model)
    })
    expect_ratio_near_one(widths[[1]], widths[[2]], interval)
  }
})

test_that("a term's remainder belongs to that term alone", {
  fit <- fits$random
  functional <- build_value_functional(fit, read_newdata(fit, new[1, ]))
  posterior <- build_posteriors(fit, conditional = TRUE)[[1]]
  compute_variance <- function(terms) {
    posterior$compute_variances(c(functional, list(terms = terms)))$variances
  }
  weights <- vapply(fit$kernel$parts, `[[`, 1, "weight") / fit$lambda
  expect_equal(c(compute_variance(2), compute_variance(3)), weights[2:3] * c(1, new$w[1]^2))
})

test_that("the variance of a sum over many rows is estimated from a sample of them", {
  fit <- fits$random
  rows <- new[rep(seq_len(nrow(new)), each = 300), ]
  posterior <- build_posteriors(fit, conditional = TRUE)[[1]]
  functional <- build_value_functional(fit, read_newdata(fit, rows))
  variance <- posterior$compute_sum_variances(posterior$summarise_sums(list(functional), list(1)))
  expected <- 300^2 * sum(compute_dense_additive_posterior(fit, ~x, data, new)$link)
  expect_equal(sqrt(variance), sqrt(expected), tolerance = 0.05)
})

test_that("vcov() equals the dense posterior's", {
  fit <- fits$spline
  expected <- compute_dense_additive_posterior(fit, cases$spline[[2]], data, new)$null["w", "w"]
  expect_ratio_near_one(vcov(fit)["w", "w"], build_posteriors(fit)[[1]]$scale * expected)
})

test_that("a Cox model without smooths has the covariance of coxph()", {
  skip_if_not_installed("survival")
  formula <- survival::Surv(time, status) ~ age + sex
  fit <- fit_additive(formula, survival::lung)
  expected <- survival::coxph(formula, survival::lung)
  expect_equal(vcov(fit), vcov(expected), tolerance = 1e-5)
})

test_that("a Poisson model has the dense Laplace approximation's standard errors", {
  set.seed(2)
  counts <- transform(data, y = rpois(nrow(data), exp(1 + y / 3)))
  fit <- fit_additive(y ~ s(x) + (1 | g), counts, poisson())
  noise <- diag(2 / predict(fit, type = "response"))
  expected <- compute_dense_additive_posterior(fit, ~x, counts, new, noise)$link
  errors <- predict_quietly(fit, new, "link", se.fit = TRUE, conditional = TRUE)$se.fit
  expect_ratio_near_one(errors, sqrt(build_posteriors(fit)[[1]]$scale * diag(expected)))
})

test_that("a Cox model with a smooth has the standard errors of the dense back end", {
  skip_if_not_installed("survival")
  set.seed(2)
  times <- transform(data, time = rexp(nrow(data), exp(sin(6 * x))), status = z < 8)
  fit <- fit_additive(survival::Surv(time, status) ~ s(x) + w, times)
  dense <- fit_rkhs(
    survival::Surv(time, status) ~ x, times,
    kernel = fit$kernel, lambda = fit$lambda, null_space = ~w, solver = "direct"
  )
  errors <- lapply(list(fit, dense), function(model) {
    predict_quietly(model, new, "link", se.fit = TRUE, conditional = TRUE)$se.fit
  })
  expect_ratio_near_one(errors[[1]], errors[[2]])
  expect_ratio_near_one(vcov(fit)["w", "w"], vcov(dense)["w", "w"])
})

test_that("autocorrelated errors give the covariance of gls() and of the dense posterior", {
  skip_if_not_installed("nlme")
  series <- transform(data, time = seq_along(y))
  series$y <- sin(6 * series$x) + series$w + c(stats::arima.sim(list(ar = 0.6), nrow(series))) / 3
  fit <- fit_additive(y ~ w + x + ar1(time), series)
  expected <- nlme::gls(y ~ w + x, series, nlme::corAR1(form = ~time))
  expect_equal(vcov(fit), vcov(expected), tolerance = 1e-3)
  fit <- fit_additive(y ~ w + s(x) + ar1(time), series)
  noise <- fit$autocorrelation[["correlation"]]^abs(outer(series$time, series$time, "-"))
  dense <- compute_dense_additive_posterior(fit, ~ w + x, series, new, noise)$link
  predicted <- predict_quietly(fit, new, se.fit = TRUE, conditional = TRUE)
  expect_ratio_near_one(predicted$se.fit, predicted$residual.scale * sqrt(diag(dense)))
})
