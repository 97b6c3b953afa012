make_count_data <- function(n, theta, intercept = 1, seed = 1) {
  set.seed(seed)
  data <- data.frame(x = runif(n), z = rnorm(n), exposure = runif(n, 1, 3), w = rep_len(0:3, n))
  data$mean <- exp(intercept + sin(8 * data$x))
  data$y <- rnbinom(n, theta, mu = data$mean)
  data
}

fit_counts <- function(data, ..., theta = NULL) {
  fit_spline(y ~ x, data, loss = loss_negative_binomial(theta), ...)
}

fit_glm_nb <- function(...) {
  eval.parent(substitute(MASS::glm.nb(..., control = glm.control(1e-13, 100))))
}

expect_same_glm <- function(fit, expected) {
  expect_close(fit$loss$theta, expected$theta, 1e-6)
  expect_close(coef(fit, "null"), coef(expected), 1e-6)
  expect_close(vcov(fit), vcov(expected), 1e-6)
  expect_close(deviance(fit), deviance(expected), 1e-6)
  expect_close(c(logLik(fit), AIC(fit)), c(logLik(expected), AIC(expected)), 1e-8)
}

test_that("at lambda = Inf the fit is glm.nb's", {
  skip_if_not_installed("MASS")
  data <- make_count_data(200, 2)
  fit <- fit_counts(data, lambda = Inf, null_space = ~z)
  names <- names(coef(fit, "null"))
  expected <- fit_glm_nb(reformulate(names[-1], "y"), data)
  expect_same_glm(fit, expected)
  for (type in c("response", "deviance", "pearson")) {
    expect_close(residuals(fit, type), residuals(expected, type), 1e-6)
  }
  expect_close(hatvalues(fit), hatvalues(expected), 1e-6)
  expect_close(
    predict(fit, data[1:5, ], type = "response", se.fit = TRUE)$se.fit,
    predict(expected, data[1:5, ], type = "response", se.fit = TRUE)$se.fit, 1e-6
  )
})

test_that("weights and offsets are glm.nb's, in memory and on shards", {
  skip_if_not_installed("MASS")
  skip_if_not_installed("future")
  data <- make_count_data(600, 0.5)
  formula <- y ~ x + offset(log(exposure))
  expected <- fit_glm_nb(formula, data[data$w > 0, ], weights = w)
  for (source in list(data, shards(split(data, 1:3), identity))) {
    fit <- fit_spline(formula, source, family = loss_negative_binomial, weights = w, lambda = Inf)
    expect_same_glm(fit, expected)
  }
})

test_that("a given theta is not estimated or counted, and the fit is the family's", {
  skip_if_not_installed("MASS")
  data <- make_count_data(200, 2)
  fit <- fit_counts(data, theta = 5)
  expected <- fit_spline(y ~ x, data, family = MASS::negative.binomial(5))
  expect_identical(format(fit$loss), "negative binomial, theta = 5")
  expect_close(c(fitted(fit), AIC(fit)), c(fitted(expected), AIC(expected)), 1e-5)
})

test_that("a smooth's theta is near mgcv's, and lambda is tuned under it", {
  skip_if_not_installed("mgcv")
  for (theta in c(0.3, 3, 20)) {
    data <- make_count_data(300, theta, 3)
    fit <- fit_counts(data)
    expected <- mgcv::gam(y ~ s(x, k = 25), mgcv::nb(), data, method = "ML")
    expect_close(fit$loss$theta / expected$family$getTheta(TRUE), 1, 0.02)
    fixed <- fit_spline(y ~ x, data, loss = fit$loss)
    expect_identical(fixed[c("lambda", "fitted")], fit[c("lambda", "fitted")])
    expect_equal(AIC(fit), AIC(fixed) + 2)
  }
})

test_that("under a flexible fit, theta maximises Laplace's marginal likelihood", {
  data <- make_count_data(100, 3, 3)
  kernel <- kernel_gaussian(0.02)
  gram <- kernel_matrix(kernel, data$x)
  fit_at <- function(theta) {
    fit_rkhs(y ~ x, data, kernel, loss_negative_binomial(theta), 1, scale = FALSE)
  }
  compute_marginal_likelihood <- function(theta) {
    fit <- fit_at(theta)
    means <- fitted(fit)
    precision <- diag(100) + gram * means * theta / (means + theta) / 2
    sum(dnbinom(data$y, theta, mu = means, log = TRUE)) - fit$norm_squared -
      determinant(precision)$modulus / 2
  }
  expected <- optimize(compute_marginal_likelihood, c(1, 20), maximum = TRUE, tol = 0.01)$maximum
  fit <- fit_at(NULL)
  expect_gt(fit$df, 20)
  expect_close(fit$loss$theta / expected, 1, 0.03)
})

test_that("shards estimate theta from all rows, as a fit in memory does", {
  skip_if_not_installed("future")
  data <- make_count_data(900, 2)
  fit_to <- function(source) {
    centers <- data.frame(x = 0:14 / 14)
    fit_rkhs(y ~ x, source, kernel_gaussian(0.5), loss_negative_binomial(), landmarks = centers)
  }
  actual <- fit_to(shards(split(data, 1:2), identity))
  expected <- fit_to(data)
  expect_close(actual$loss$theta, expected$loss$theta, 1e-3)
  expect_close(predict(actual, data), predict(expected, data), 1e-2)
  expect_length(actual$shards$sampled, 0)
})

test_that("the automatic kernel is searched once, and can be passed back", {
  data <- make_count_data(150, 3, 2)
  search_count <- 0
  count_search <- function() search_count <<- search_count + 1
  namespace <- asNamespace("representer")
  tracer <- as.call(list(count_search))
  suppressMessages(trace("search_kernel", tracer, print = FALSE, where = namespace))
  on.exit(suppressMessages(untrace("search_kernel", where = namespace)))
  fit <- fit_rkhs(y ~ x + z, data, loss = loss_negative_binomial())
  expect_identical(search_count, 1)
  expect_close(fit$loss$theta / 3, 1, 0.3)
  refit <- fit_rkhs(y ~ x + z, data, fit$kernel, fit$loss, fit$lambda)
  expect_close(fitted(refit), fitted(fit), 1e-6)
  expect_output(print(fit), "theta = [0-9.]+ \\(estimated\\).*Chosen by kernel")
})

test_that("without overdispersion theta stops at its limit, and the fit is Poisson's", {
  data <- make_count_data(100, 1)
  for (size in c(10, 1e7)) {
    data$y <- rbinom(100, size, 0.7)
    fit <- expect_silent(fit_counts(data, lambda = Inf))
    expected <- glm(y ~ x, poisson, data)
    expect_close(fit$loss$theta / mean(data$y), 1e6, 1e-10)
    expect_close(c(coef(fit, "null"), logLik(fit)), c(coef(expected), logLik(expected)), 1e-6)
    expect_output(print(fit_counts(data)), "upper limit")
  }
})

test_that("zeros alone warn once, fractions are fitted, and other responses are errors", {
  data <- make_count_data(50, 1)
  expect_length(capture_warnings(fit_counts(transform(data, y = 0))), 1)
  expect_warning(fit_counts(transform(data, y = 0)), class = "representer_warning_no_minimiser")
  fit <- expect_silent(fit_counts(transform(data, y = y + 0.5)))
  expect_true(is.finite(AIC(fit)))
  expect_classed_error(fit_counts(transform(data, y = y - 1)), "response", "not negative")
  expect_classed_error(fit_counts(transform(data, y = factor(y > 1))), "response", "numeric")
  for (theta in list(0, -1, Inf, NA, 1:2, "1")) {
    expect_classed_error(loss_negative_binomial(theta), "argument", "theta")
  }
})

test_that("a saved fit gives the same intervals and likelihood", {
  data <- make_count_data(100, 2)
  fit <- fit_counts(data)
  reloaded <- unserialize(serialize(fit, NULL))
  predict_means <- function(fit) predict(fit, data, type = "response", interval = "confidence")
  expect_identical(predict_means(reloaded), predict_means(fit))
  expect_identical(logLik(reloaded), logLik(fit))
  expect_lt(length(serialize(fit$loss, NULL)), 5e4)
})
