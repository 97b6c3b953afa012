# The sampling error of each standardised moment is at most sqrt(2 / draws). Five of those pass.
expect_moments <- function(draws, means, covariance, label = NULL) {
  deviations <- (draws - c(means)) / sqrt(diag(covariance))
  errors <- c(rowMeans(deviations), tcrossprod(deviations) / ncol(draws) - cov2cor(covariance))
  expect_lt(max(abs(errors)), 5 * sqrt(2 / ncol(draws)), label = label)
}

stack_draws <- function(draws) matrix(unlist(draws, use.names = FALSE), ncol = length(draws))

test_that("draws have the posterior's mean and covariance on every back end", {
  skip_if_not_installed("future")
  skip_if_not_installed("survival")
  new <- make_joint_rows()
  fits <- list_joint_fits()
  for (name in names(fits)) {
    for (deriv in 0:1) {
      expected <- predict(fits[[name]], new, deriv = deriv, covariance = TRUE)
      draws <- stack_draws(simulate(fits[[name]], 3000, 1, new, "function", deriv = deriv))
      is_random <- diag(expected$covariance) > 0
      expect_moments(
        draws[is_random, ], expected$fit[is_random], expected$covariance[is_random, is_random],
        paste(name, deriv)
      )
    }
  }
})

test_that("a spline's draws are a linear map with exactly its covariance, with ties too", {
  fit <- fit_spline(y ~ x, simulate_sine(50), lambda = 0.05)
  new <- c(0.5, 0.5 + 1e-9, -1, fit$data$kernel$x[1:20], 0.5, 2)
  design <- rebuild_design(fit)
  operator <- new_kernel_operator(design$bound, design$inputs, fit$control)
  curvature <- compute_curvature(fit, design)
  model <- new_posterior_model(fit, design, operator, curvature, fit$multiplier)
  functional <- build_value_functional(fit, read_newdata(fit, new))
  chain <- build_curve_covariance(model)(list(functional), as_chain = TRUE)
  map <- .Call(ffi_draw_spline_chain, chain, diag(50))[chain$ranks, ]
  expected <- predict(fit, new, covariance = TRUE)$covariance
  expect_close(sigma(fit)^2 * tcrossprod(map), expected, 1e-8)
})

test_that("draws at many rows keep the covariance, without its matrix", {
  data <- simulate_joint_data(300)
  control <- rkhs_control(max_memory = 8e6)
  fits <- list(
    spline = fit_spline(y ~ x, data, control = control),
    low_rank = fit_ridge(y ~ x, data, kernel_gaussian(3), 0.01, control = control),
    direct = fit_ridge(y ~ x, data, kernel_matern(0.5), 0.1, control = control),
    landmark = fit_ridge(y ~ x, data, kernel_matern(0.5), 0.1, landmarks = 6, control = control),
    additive = fit_additive(y ~ s(x) + (1 | g), data, control = control)
  )
  new <- data.frame(x = seq(-0.5, 1.5, length.out = 600), g = c("a", "new", "other"))
  rows <- c(1, 2, 50, 199:202, 300, 401, 599, 600)
  for (name in names(fits)) {
    suppressWarnings(classes = "representer_warning", {
      expected <- predict(fits[[name]], new[rows, ], covariance = TRUE)
      draws <- stack_draws(simulate(fits[[name]], 1200, 1, new, "function"))
    })
    expect_moments(draws[rows, ], expected$fit, expected$covariance, name)
  }
})

test_that("the result and the seed are as from stats::simulate()", {
  fit <- fit_spline(mpg ~ wt, mtcars)
  set.seed(3)
  state <- .Random.seed
  actual <- simulate(fit, 2, seed = 7)
  expect_identical(.Random.seed, state)
  expect_mapequal(attributes(actual), attributes(simulate(lm(mpg ~ wt, mtcars), 2, seed = 7)))
  expect_identical(attr(simulate(fit), "seed"), state)
  expect_false(identical(.Random.seed, state))
  set.seed(7)
  expect_equal(simulate(fit, 2), actual, ignore_attr = TRUE)
  rm(".Random.seed", envir = globalenv())
  expect_identical(simulate(fit, 2, seed = 7), actual)
  expect_identical(is.na(simulate(fit, newdata = c(2, NA))$sim_1), c(FALSE, TRUE))
  expect_identical(dim(simulate(fit, 3, newdata = numeric())), c(0L, 3L))
})

test_that("responses have their family's mean and variance", {
  set.seed(1)
  data <- data.frame(x = runif(4000))
  data$y <- rnbinom(4000, 3, mu = exp(1 + data$x)) + 1
  new <- data.frame(x = rep(0.5, 200))
  losses <- list(
    loss_squared(), loss_family(poisson), loss_family(Gamma("log")), loss_negative_binomial(4),
    loss_family(inverse.gaussian("log")), loss_family(gaussian("log"))
  )
  for (loss in losses) {
    fit <- fit_spline(y ~ x, data, loss = loss, lambda = Inf)
    weight <- if (has_discrete_response(loss)) 1 else 2
    draws <- unlist(simulate(fit, 200, 1, new, weights = weight))
    expected <- predict(fit, 0.5, se.fit = TRUE)
    variance <- get_family(fit$loss)$variance(expected$fit) * expected$residual.scale^2 / weight
    expect_close(mean(draws), expected$fit, 0.015, label = loss$name)
    expect_close(var(draws), variance, 0.05, label = loss$name)
  }
})

test_that("classes are factors, and binomial draws have their trials", {
  data <- simulate_joint_data()
  data$class <- factor(data$class, c("low", "unused", "mid", "high"), ordered = TRUE)
  fit <- fit_rkhs(class ~ x, data, kernel_linear(), loss_logistic(), 1)
  draws <- simulate(fit, 100, 1, rep(0.3, 100))
  expect_identical(attributes(draws$sim_1), attributes(data$class))
  expect_close(table(unlist(draws))[-2] / 1e4, predict(fit, 0.3, "prob"), 0.05)
  data$trials <- rep(1:9, 10)
  data$count <- rbinom(90, data$trials, data$x)
  counts <- fit_spline(cbind(count, trials - count) ~ x, data, family = binomial)
  expect_equal(rowSums(simulate(counts, seed = 1)$sim_1), data$trials)
  expect_equal(rowSums(simulate(counts, 1, 1, c(0.1, 0.9), weights = 5:6)$sim_1), 5:6)
  proportions <- fit_spline(count / trials ~ x, data, family = binomial, weights = trials)
  expect_equal(
    simulate(proportions, seed = 1)$sim_1 * data$trials, simulate(counts, seed = 1)$sim_1[, 1]
  )
  expect_classed_error(simulate(proportions, weights = 0.5), "weights", "whole")
})

test_that("noise under ar1() has the fitted correlation within each series", {
  set.seed(1)
  data <- data.frame(time = 1:100, g = rep(c("a", "b"), each = 100), x = runif(200))
  data$y <- sin(6 * data$x) + c(arima.sim(list(ar = 0.7), 200))
  fit <- fit_additive(y ~ s(x) + ar1(time | g), data)
  new <- data.frame(time = c(4, 1, 2, 2, 7, 3), g = c("c", "c", "d", "c", "c", "c"), x = 1:6 / 7)
  expected <- predict(fit, new, covariance = TRUE)
  correlations <- fit$autocorrelation[["correlation"]]^abs(outer(new$time, new$time, "-"))
  covariance <- expected$covariance + sigma(fit)^2 * correlations * outer(new$g, new$g, "==")
  expect_moments(stack_draws(simulate(fit, 5000, 1, new)), expected$fit, covariance)
  expect_false(anyNA(simulate(fit, 2, 1)))
  expect_classed_error(simulate(fit, newdata = new["x"]), "missing_column")
})

test_that("what cannot be drawn is a classed error", {
  fit <- fit_spline(dist ~ speed, cars)
  for (loss in list(loss_huber(), loss_family(quasipoisson), loss_quantile())) {
    expect_classed_error(simulate(update(fit, loss = loss)), "unsupported", "no distribution")
  }
  quartiles <- update(fit, loss = loss_quantile(c(0.25, 0.75)))
  expect_classed_error(simulate(quartiles, type = "function"), "unsupported", "one `tau`")
  expect_classed_error(simulate(fit, 0), "argument", "nsim")
  expect_classed_error(simulate(fit, 1e9), "memory")
  expect_classed_error(simulate(fit, seed = "a"), "argument", "seed")
  expect_classed_error(simulate(fit, type = "link"), "argument", "type")
  expect_classed_error(simulate(fit, type = "response", deriv = 1), "unsupported")
  expect_classed_error(simulate(fit, type = "function", weights = 2), "argument")
  expect_classed_error(simulate(fit, deriv = "a"), "argument", "deriv")
})

test_that("a fit from shards draws responses at new rows", {
  skip_if_not_installed("future")
  data <- simulate_joint_data()
  new <- make_joint_rows()
  fit <- large_solvers$shards(y ~ x, data)
  expected <- predict(fit, new, covariance = TRUE)
  draws <- stack_draws(simulate(fit, 2000, 1, new))
  expect_moments(draws, expected$fit, expected$covariance + diag(sigma(fit)^2, 5))
  expect_classed_error(simulate(fit), "unsupported", "newdata")
  classes <- large_solvers$shards(class ~ x, data, loss = loss_logistic(), lambda = 1)
  expect_identical(levels(simulate(classes, 1, 1, new)$sim_1), levels(data$class))
})
