make_loss_data <- function(n = 150) {
  set.seed(1)
  data <- data.frame(a = runif(n), b = runif(n), g = factor(sample(6, n, TRUE)))
  data$y <- sin(6 * data$a) + 4 * (data$b - 0.5)^2 + 0.3 * stats::rt(n, 4)
  data$two <- factor(data$y + rnorm(n, sd = 0.5) > 0.3)
  data$three <- cut(data$y + rnorm(n, sd = 0.5), c(-Inf, -0.2, 0.8, Inf))
  data$count <- rpois(n, exp(1 + sin(6 * data$a)))
  data
}

expect_dense_objective <- function(response, ...) {
  data <- make_loss_data()
  data$response <- data[[response]]
  fit <- fit_additive(response ~ s(a) + s(b), data, ..., solver = "exact")
  dense <- fit_rkhs(
    response ~ a + b, data, fit$kernel, fit$loss, fit$lambda, penalty = fit$penalty
  )
  expect_true(fit$converged)
  expect_equal(fit$objective, dense$objective, tolerance = 1e-4)
  expect_equal(predict(fit, data), predict(fit), tolerance = 1e-6)
  expect_output(print(fit))
  fit
}

test_that("each loss reaches the dense solver's objective", {
  expect_dense_objective("y", loss = loss_quantile(0.8))
  expect_dense_objective("y", loss = loss_huber())
  expect_dense_objective("y", loss = loss_epsilon())
  expect_dense_objective("two", loss = loss_hinge())
  expect_dense_objective("three", loss = loss_hinge())
  expect_dense_objective("three")
  expect_dense_objective("y", loss = loss_custom(
    function(y, f, w) w * log(cosh(y - f)), function(y, f, w) -w * tanh(y - f),
    function(y, f, w) w / cosh(y - f)^2
  ))
})

test_that("`criterion`, `folds`, `df`, a grid and `penalty` select lambda", {
  expect_identical(expect_dense_objective("y", criterion = "gcv")$criterion, "gcv")
  expect_identical(expect_dense_objective("count", family = poisson, folds = 4)$criterion, "cv")
  expect_equal(expect_dense_objective("y", df = 30)$df, 30, tolerance = 1e-6)
  expect_identical(expect_dense_objective("y", lambda = c(1e-3, 1e3))$lambda, 1e-3)
  fit <- fit_additive(y ~ s(a) + s(b), make_loss_data(), penalty = penalty_ball(5))
  expect_equal(fit$norm_squared, 25, tolerance = 1e-6)
})

test_that("predictions have sorted quantiles, probabilities and intervals", {
  data <- make_loss_data()
  formula <- y ~ s(a) + s(b, period = 1) + (1 | g)
  quantiles <- predict(fit_additive(formula, data, loss = loss_quantile(c(0.2, 0.8))), data)
  expect_equal(unname(colMeans(data$y < quantiles)), c(0.2, 0.8), tolerance = 0.1)
  huber <- fit_additive(formula, data, loss = loss_huber(), lambda = 0.01)
  expect_true(all(predict(huber, data, se.fit = TRUE)$se.fit > 0))
  limits <- predict(huber, data, interval = "prediction", level = 0.8)
  expect_gt(mean(data$y > limits[, "lwr"] & data$y < limits[, "upr"]), 0.75)
  expect_equal(sum(hatvalues(huber)), huber$df)
  hinge <- fit_additive(two ~ s(a) + s(b), data, loss = loss_hinge(), lambda = 0.01)
  expect_equal(unname(rowSums(predict(hinge, data, type = "prob"))), rep(1, nrow(data)))
  expect_lt(length(support_vectors(hinge)), nrow(data))
})

test_that("lambda = Inf is the linear fit, and a remote response is a constant", {
  data <- make_loss_data()
  loss <- loss_quantile(0.3)
  linear <- fit_rkhs(y ~ a + b, data, loss = loss, lambda = Inf, null_space = ~ a + b)
  fit <- fit_additive(y ~ s(a) + s(b), data, loss = loss, lambda = Inf)
  expect_equal(fit$objective, linear$objective)
  expect_equal(fit_additive(y ~ a + b, data, loss = loss)$objective, linear$objective)
  fits <- lapply(c(1e2, 1e12), function(value) {
    data$y[1] <- value
    fitted(fit_additive(y ~ s(a) + s(b), data, loss = loss, lambda = 0.01))
  })
  expect_equal(fits[[1]], fits[[2]], tolerance = 1e-2)
})

test_that("unsupported combinations are classed errors", {
  data <- make_loss_data()
  data$time <- seq_len(nrow(data))
  class <- "representer_error_unsupported"
  expect_error(fit_additive(y ~ s(a) + ar1(time), data, folds = 5), "`folds`", class = class)
  expect_error(fit_additive(y ~ s(a), data, lambda = 0), "lambda = 0", class = class)
  expect_error(
    fit_additive(count ~ s(a) + strata(g), data, poisson), "loss_cox", class = class
  )
  expect_error(fit_additive(y ~ s(a) + strata(g), data), "loss_cox", class = class)
  expect_error(fit_rkhs(y ~ a, data, solver = "additive"), class = "representer_error_argument")
})

test_that("multinomial standard errors are those of the dense posterior", {
  data <- make_loss_data()
  fit <- fit_additive(three ~ s(a) + s(b), data, solver = "exact")
  dense <- fit_rkhs(three ~ a + b, data, fit$kernel, fit$loss, fit$lambda)
  for (type in c("link", "response")) {
    expect_equal(
      predict(fit, data, type = type, se.fit = TRUE, conditional = TRUE)$se.fit,
      predict(dense, data, type = type, se.fit = TRUE)$se.fit, tolerance = 1e-3
    )
  }
})

test_that("the basis is refined for a small given lambda", {
  data <- make_loss_data(300)
  expect_equal(
    fit_additive(y ~ s(a), data, lambda = 1e-8)$df, fit_spline(y ~ a, data, lambda = 1e-8)$df,
    tolerance = 1e-3
  )
})

test_that("quantiles are tuned when the fit passes through most rows", {
  set.seed(1)
  data <- data.frame(a = runif(60), b = runif(60), zero = 0)
  data$y <- pmax(rnorm(60) + 2 * sin(6 * data$a) - 2, 0)
  residuals <- replace(data$y, data$y == 0, 1e-12)
  pseudo <- compute_pseudo_residuals(loss_quantile(0.5), residuals, rep(1, 60), 1, 0.1)
  expect_lt(pseudo$curvature, 10)
  loss <- loss_quantile(c(0.1, 0.9))
  expect_lt(max(abs(fitted(fit_additive(zero ~ s(a) + s(b), data, loss = loss)))), 1e-6)
  fit <- fit_additive(y ~ s(a) + s(b), data, loss = loss)
  expect_true(all(is.finite(fit$predictor$df)))
  expect_lte(mean(data$y > fitted(fit)[, 2] + 1e-6), 0.1)
})
