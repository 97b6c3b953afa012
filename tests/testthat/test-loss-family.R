test_that("every family is glm's at lambda = Inf, and with a linear kernel and a tiny lambda", {
  data <- simulate_mixed_data(120)
  data$trials <- rpois(120, 4)
  data$wins <- rbinom(120, data$trials, plogis(data$v))
  data$count <- rpois(120, 3 * data$w * exp(data$u))
  data$size <- rgamma(120, 20, 20 / (2 + data$u))
  models <- list(
    list(cbind(wins, trials - wins) ~ u + v, binomial()),
    list(cbind(wins, trials - wins) ~ u + v + offset(w / 4), binomial("cloglog")),
    list(factor(y > 1) ~ u + v, quasibinomial()),
    list(count ~ u + v + offset(log(w)), poisson()), list(count ~ u + v, poisson("sqrt")),
    list(count ~ u + v, quasipoisson()), list(count ~ u + v, MASS::negative.binomial(3)),
    list(size ~ u + v, Gamma()), list(size ~ u + v, inverse.gaussian()),
    list(size ~ u + v, gaussian("log")), list(y ~ u + v, gaussian()),
    list(size ~ u + v, quasi("log", "mu^2"))
  )
  for (model in models) {
    loss <- loss_family(model[[2]])
    expected <- suppressWarnings(glm(model[[1]], model[[2]], data, weights = w, epsilon = 1e-14))
    null <- fit_rkhs(model[[1]], data, loss = loss, lambda = Inf, null_space = ~ u + v, weights = w)
    expect_close(coef(null, "null"), coef(expected), 1e-6, label = loss$name)
    for (fit in list(null, fit_rkhs(model[[1]], data, kernel_linear(), loss, 1e-12, weights = w))) {
      expect_true(fit$converged)
      expect_close(predict(fit, data, "response"), fitted(expected), 1e-6, label = loss$name)
      expect_close(2 * fit$objective, deviance(expected), 1e-9, label = loss$name)
      expect_close(hatvalues(fit)[names(hatvalues(expected))], hatvalues(expected), 1e-5)
      expect_close(residuals(fit, "deviance"), residuals(expected, "deviance"), 1e-6)
      expect_close(residuals(fit, "pearson"), residuals(expected, "pearson"), 1e-6)
      expect_close(sigma(fit), sqrt(deviance(expected) / df.residual(expected)), 1e-6)
    }
  }
})

test_that("df and REML are those of the dense Laplace approximation", {
  data <- simulate_two_classes(70)
  data$u[1:5] <- data$u[6:10]
  null <- cbind(1, data$u, data$v)
  compute_laplace_score <- function(fit) {
    weights <- data$w * fitted(fit) * (1 - fitted(fit)) / 2
    system <- rbind(
      cbind(kernel_matrix(fit) / fit$lambda + diag(1 / weights), null), cbind(t(null), diag(0, 3))
    )
    hat <- fit_dense_reference(kernel_matrix(fit), null, data$y, fit$lambda, weights)$hat
    expect_close(hatvalues(fit), hat, 1e-7)
    fit$objective + c(determinant(system)$modulus + sum(log(weights))) / 2
  }
  for (fitter in general_loss_fitters) {
    fits <- lapply(c(1e-3, 0.1), function(lambda) {
      fitter(class ~ u, data, lambda = lambda, null_space = ~ u + v, weights = w)
    })
    scores <- vapply(fits, function(fit) fit$tuning$score, 1)
    expect_close(diff(scores), diff(vapply(fits, compute_laplace_score, 1)), 1e-7, 1)
  }
})

test_that("tuned likelihood splines are mgcv's at full rank", {
  skip_if_not_installed("mgcv")
  set.seed(1)
  data <- data.frame(x = rep(1:25, 4))
  data$count <- rpois(100, exp(1 + sin(data$x / 4)))
  expected <- mgcv::gam(count ~ s(x, bs = "cr", k = 25), poisson, data, method = "REML")
  fit <- fit_spline(count ~ x, data, loss_family("poisson"))
  expect_close(fitted(fit), fitted(expected), 2e-3)
  expect_close(fit$df, sum(expected$edf), 5e-3)
  normal <- fit_spline(count ~ x, data, loss_family(gaussian))
  expect_close(fitted(normal), fitted(fit_spline(count ~ x, data, criterion = "reml")), 2e-3)
})

test_that("a response that does not suit the family is rejected", {
  expect_classed_error(
    fit_spline(1:5, c(1, -1, 2, 0, 3), loss_family(poisson)), "response", "negative"
  )
  expect_classed_error(fit_spline(1:3, cbind(1:3, -1), loss_logistic()), "response", "negative")
  expect_classed_error(
    fit_rkhs(Species ~ ., iris, loss = loss_family(binomial)), "response", "two classes"
  )
  expect_classed_error(fit_rkhs(dist ~ speed, cars, loss = poisson()), "argument", "loss_family")
  expect_classed_error(loss_family("no such"), "argument", "family")
  expect_classed_error(
    fit_rkhs(dist ~ speed, cars, loss = loss_family(Gamma), null_space = ~0), "loss", "not finite"
  )
})

test_that("a row that the family's rounding hides is warned of", {
  set.seed(1)
  x <- sort(rnorm(3000))
  y <- replace(rbinom(3000, 1, 1 - exp(-exp(3 * x))), 3000, 0)
  expect_warning(
    fit_rkhs(x, y, kernel_linear(), loss_family(binomial("cloglog")), 0.1), "contradicts",
    class = "representer_warning_rounding"
  )
})

test_that("mgcv's extended families are rejected, and its ordinary ones are glm's", {
  skip_if_not_installed("mgcv")
  extended <- list(
    mgcv::nb, mgcv::nb(2), mgcv::scat(), mgcv::tw(), mgcv::betar(), mgcv::ziP(), mgcv::ocat(R = 3),
    mgcv::cox.ph(), mgcv::gaulss(), mgcv::multinom(2)
  )
  for (family in extended) {
    expect_classed_error(loss_family(family), "argument", "extended.*loss_negative_binomial")
  }
  for (family in list(mgcv::negbin(2), mgcv::Tweedie(1.5))) {
    fit <- fit_rkhs(dist ~ speed, cars, kernel_linear(), loss_family(family), 0)
    expect_close(AIC(fit), AIC(glm(dist ~ speed, family, cars, epsilon = 1e-14)), 1e-8)
  }
})

# Fits of the same generalised linear model, in memory and from three shards.
fit_linear_models <- function(formula, data, family) {
  lapply(list(data, split_shards(data)), function(source) {
    fit_rkhs(
      formula, source, kernel_gaussian(1), loss_family(family), Inf, null_space = ~u,
      landmarks = if (!is.data.frame(source)) 5, weights = w # nolint: object_usage_linter.
    )
  })
}

test_that("logLik() is glm's for weighted trials and for every scale, on shards too", {
  skip_if_not_installed("future")
  skip_if_not_installed("mgcv")
  data <- simulate_mixed_data(90)
  data$size <- rgamma(90, 20, 20 / (2 + data$u))
  data$trials <- ifelse(seq_len(90) %% 3 == 0, 1, 2 + rpois(90, 3)) # one shard has single trials
  data$successes <- rbinom(90, data$trials, plogis(data$u))
  models <- list(
    list(cbind(successes, trials - successes) ~ u, binomial()),
    list(cbind(successes, trials - successes) ~ u, binomial("probit")),
    list(cbind(successes > 1, successes <= 1) + 0 ~ u, binomial()),
    list(size ~ u, Gamma("log")), list(size ~ u, gaussian("log")),
    list(size ~ u, mgcv::Tweedie(1.5))
  )
  for (model in models) {
    expected <- suppressWarnings(glm(model[[1]], model[[2]], data, weights = w, epsilon = 1e-14))
    for (fit in fit_linear_models(model[[1]], data, model[[2]])) {
      expect_close(c(logLik(fit), AIC(fit)), c(logLik(expected), AIC(expected)), 1e-8)
    }
  }
})

test_that("a family's fixed dispersion sets the covariance, the likelihood's df and REML", {
  skip_if_not_installed("future")
  data <- simulate_mixed_data(90)
  data$count <- rpois(90, 5 * exp(sin(5 * data$u)))
  models <- list(
    list(count ~ u, poisson()), list(count + 1 ~ u, Gamma("log")), list(y ~ u, gaussian()),
    list(count > 5 ~ u, quasibinomial())
  )
  for (model in models) {
    family <- model[[2]]
    family$dispersion <- 2.5
    expected <- glm(model[[1]], family, data, weights = w, epsilon = 1e-14)
    for (fit in fit_linear_models(model[[1]], data, family)) {
      expect_close(vcov(fit), vcov(expected, dispersion = 2.5), 1e-6)
      expect_equal(attr(logLik(fit), "df"), 2)
      expect_equal(AIC(fit), expected$aic)
    }
  }
  # A dispersion of 4 is the likelihood with weights of 1 / 4.
  family <- poisson()
  family$dispersion <- 4
  expect_close(
    fitted(fit_spline(count ~ u, data, loss_family(family))),
    fitted(fit_spline(count ~ u, data, loss_family(poisson), weights = rep(0.25, 90))), 1e-3
  )
  family$dispersion <- -1
  expect_classed_error(loss_family(family), "argument", "dispersion")
})

test_that("zeros under the variance mu^2 give glm's fit, and a tuned fit finds the curve", {
  skip_if_not_installed("future")
  data <- simulate_mixed_data(300)
  family <- quasi("log", "mu^2")
  for (unit in c(0.01, 1, 100)) {
    data$amount <- unit * rbinom(300, 1, 0.7) * rgamma(300, 4, 4) * exp(sin(6 * data$u))
    expected <- glm(amount ~ u, family, data, weights = w, epsilon = 1e-15, maxit = 100)
    for (fit in fit_linear_models(amount ~ u, data, family)) {
      expect_true(fit$converged)
      # glm() may stop early, as its deviance is not what it minimises, so check the score too.
      relative_residuals <- data$amount / predict(fit, data) - 1
      expect_close(crossprod(cbind(1, data$u), data$w * relative_residuals), c(0, 0), 1e-4, 1)
      expect_close(coef(fit, "null"), coef(expected), 1e-5)
      expect_close(vcov(fit), vcov(expected), 1e-5)
      expect_close(sigma(fit), sqrt(deviance(expected) / df.residual(expected)), 1e-5)
    }
    tuned <- fit_spline(amount ~ u, data, loss_family(family))
    expect_lt(sd(predict(tuned, type = "link") - sin(6 * data$u)), 0.2)
  }
  sharded <- fit_spline(amount ~ u, split_shards(data), loss_family(family), landmarks = 10)
  expect_true(sharded$converged)
})

test_that("tiny weights under a probit link are not taken for separable classes", {
  expected <- coef(glm(am ~ wt, binomial("probit"), mtcars, epsilon = 1e-14))
  fit <- expect_silent(
    fit_spline(am ~ wt, mtcars, family = binomial("probit"), weights = rep(1e-12, 32), lambda = Inf)
  )
  expect_close(coef(fit, "null"), expected, 1e-6)
})
