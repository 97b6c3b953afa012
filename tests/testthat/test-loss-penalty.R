test_that("the norm as a penalty matches one point worked by hand", {
  # (3 - g)^2 + lambda |g| is least at g = 3 - lambda / 2, or at 0.
  fit_case <- function(...) fit_ridge(0, 3, kernel_gaussian(1), null_space = ~0, ...)
  expect_equal(fitted(fit_case(lambda = 2, penalty = penalty_power(1))), 2)
  expect_equal(fit_case(lambda = 2, penalty = penalty_power(1))$objective, 5)
  expect_identical(rkhs_norm(fit_case(lambda = 7, penalty = penalty_power(1))), 0)
  expect_equal(fitted(fit_case(penalty = penalty_ball(1))), 1)
  expect_equal(fit_case(penalty = penalty_ball(1))$lambda, 2)
  expect_equal(fitted(fit_case(penalty = penalty_ball(5))), 3)
  expect_equal(fitted(fit_case(penalty = penalty_ball(0))), 0)
})

test_that("every penalty is stationary under every kind of loss and back end", {
  data <- simulate_mixed_data(50)
  cases <- make_loss_cases()[c("epsilon", "hinge", "huber", "multinomial", "cox")]
  slopes <- list(
    list(penalty_power(1), function(t) 0.5 / sqrt(t)),
    list(penalty_power(3), function(t) 1.5 * sqrt(t)),
    list(penalty_custom(function(t) t + sqrt(t)), function(t) 1 + 0.5 / sqrt(t))
  )
  for (name in names(cases)) {
    y <- cases[[name]]$draw(sin(8 * data$u))
    for (fitter in general_loss_fitters[c("spline", "matern")]) {
      fit_case <- function(...) fitter(data$u, y, loss = cases[[name]]$loss, ...)
      for (slope in slopes) {
        general <- fit_case(lambda = 0.02, penalty = slope[[1]])
        expect_close(
          general$multiplier, 0.02 * slope[[2]](rkhs_norm(general)^2), 1e-4, label = name
        )
        expect_equal(coef(general), coef(fit_case(lambda = general$multiplier)))
      }
      ball <- fit_case(penalty = penalty_ball(rkhs_norm(general)))
      expect_close(rkhs_norm(ball), rkhs_norm(general), 1e-7, label = name)
      expect_close(ball$objective, general$total_loss, 1e-7, label = name)
    }
  }
})

test_that("a penalty that is not convex gets the lowest of its minima", {
  data <- simulate_sine(40)
  data$y <- data$y + sin(40 * data$x)
  path <- lapply(
    c(Inf, 10^seq(2, -10, -0.02)), function(lambda) fit_spline(y ~ x, data, lambda = lambda)
  )
  loss <- vapply(path, function(fit) sum(residuals(fit)^2), 1)
  norms <- vapply(path, rkhs_norm, 1)^2
  count_steps <- function(t) (t > 100) + (t > 1e5)
  for (p in list(log1p, function(t) t^0.1, count_steps, function(t) if (t > 50) Inf else 0)) {
    for (lambda in c(0.3, 2, 8, 100)) {
      fit <- fit_spline(y ~ x, data, lambda = lambda, penalty = penalty_custom(p))
      expect_equal(fit$objective, sum(residuals(fit)^2) + lambda * p(rkhs_norm(fit)^2))
      expect_lte(fit$objective, min(loss + lambda * vapply(norms, p, 1)) * (1 + 1e-9))
    }
  }
})

test_that("tuning chooses the same function under a convex penalty", {
  data <- simulate_two_classes()
  plain <- fit_rkhs(class ~ u + v, data)
  power <- fit_rkhs(class ~ u + v, data, penalty = penalty_power(1))
  expect_equal(fitted(power), fitted(plain))
  repeated_result <- update(power, lambda = power$lambda, kernel = power$kernel)
  expect_close(fitted(repeated_result), fitted(power), 1e-7)
  grid <- update(repeated_result, lambda = power$lambda * c(30, 1, 1 / 30))
  expect_identical(grid$lambda, power$lambda)
  expect_close(rkhs_norm(fit_svr(y ~ u + v, data, penalty = penalty_ball(2))), 2, 1e-7)
})

test_that("a bad penalty is rejected", {
  fit_case <- function(...) fit_spline(dist ~ speed, cars, ...)
  expect_classed_error(fit_case(penalty = penalty_ball(1), lambda = 1), "argument", "takes no")
  expect_classed_error(
    fit_case(penalty = penalty_custom(function(t) -t), lambda = 1), "penalty", "decrease"
  )
  expect_classed_error(
    fit_case(penalty = penalty_custom(function(t) NA), lambda = 1), "penalty", "one number"
  )
  expect_classed_error(fit_case(penalty = sqrt), "argument", "penalty_power")
  expect_classed_error(penalty_power(0), "argument", "power")
})

test_that("a tuned penalty that is not convex returns the minimiser at its lambda", {
  for (seed in 1:4) {
    data <- simulate_two_classes(60, seed)
    fit <- fit_rkhs(class ~ u + v, data, kernel_gaussian(1), penalty = penalty_power(0.2))
    expect_close(update(fit, lambda = fit$lambda)$objective, fit$objective, 1e-7)
    expect_identical(fit$multiplier, fit$tuning$lambda[which.min(fit$tuning$score)])
  }
})
