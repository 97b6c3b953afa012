test_that("a covariance and a contrast match the case worked by hand", {
  # The slope is 7 / 6 and its precision 6, and the noise variance is 17 / 42.
  fit <- fit_ridge(c(1, 2), c(1, 3), kernel_linear(), 1, null_space = ~0, scale = FALSE)
  variance <- 17 / 42 / 6
  expect_equal(
    predict(fit, c(3, -1), covariance = TRUE),
    list(fit = 7 / 6 * c(3, -1), covariance = variance * matrix(c(9, -3, -3, 1), 2))
  )
  actual <- compute_contrasts(fit, 3, -1, level = 0.9)
  statistic <- 7 / 6 / sqrt(variance)
  half_width <- qt(0.95, 7 / 6) * 4 * sqrt(variance)
  expect_equal(actual, data.frame(
    estimate = 14 / 3, std.error = 4 * sqrt(variance), statistic = statistic,
    p.value = 2 * pt(-statistic, 7 / 6), conf.low = 14 / 3 - half_width,
    conf.high = 14 / 3 + half_width
  ))
})

test_that("covariances and contrasts match the dense formula under every kernel", {
  set.seed(1)
  x <- sample_points(130, 4)
  new <- rbind(sample_points(17, 4), x[1:2, ], 1.5)
  weights <- runif(130, 0.5, 2)
  signal <- sin(2 * x[, 1]) + x[, 4]
  responses <- list(signal + rnorm(130, sd = 0.3), rpois(130, exp(signal)))
  differences <- diag(20) - diag(20)[20:1, ]
  for (case in make_kernel_cases()) {
    for (k in 1:2) {
      loss <- if (k == 2) loss_family(poisson)
      fit <- fit_rkhs(
        x, responses[[k]], case$kernel, loss, 0.2, null_space = ~d, weights = weights, scale = FALSE
      )
      hessian <- if (k == 1) weights else weights * fitted(fit) / 2
      expected <- (if (k == 1) sigma(fit)^2 else 1 / 2) * compute_dense_covariance(
        make_case_kernel(case), make_case_null_space(case), x, new, 0.2, hessian
      )
      label <- format(case$kernel)
      expect_close(predict(fit, new, covariance = TRUE)$covariance, expected, 1e-8, label = label)
      expect_close(
        compute_contrasts(fit, new, new[20:1, ])$std.error^2,
        diag(differences %*% expected %*% t(differences)), 1e-8, label = label
      )
    }
  }
})

test_that("a spline's derivatives have the dense covariance", {
  data <- simulate_sine(40)
  fit <- fit_spline(y ~ x, data, lambda = 0.01, scale = FALSE)
  new <- c(0.9, -0.2, 0.3, data$x[1], 0.3, 1.4)
  # The derivatives of |x - z|^3 / 12 in z, and in both arguments.
  gaps <- outer(data$x, new, "-")
  cross <- rbind(-gaps * abs(gaps) / 4, 0, rep(1, 6))
  null <- cbind(1, data$x)
  gram <- abs(outer(data$x, data$x, "-"))^3 / 12 + diag(0.01, 40)
  system <- rbind(cbind(gram, null), cbind(t(null), diag(0, 2)))
  expected <- -abs(outer(new, new, "-")) / 2 - crossprod(cross, solve(system, cross))
  expected <- expected * sigma(fit)^2 / 0.01
  expect_close(predict(fit, new, deriv = 1, covariance = TRUE)$covariance, expected, 1e-8)
  expect_close(
    compute_contrasts(fit, new, 0.9, deriv = 1)$std.error^2,
    diag(expected) + expected[1] - 2 * expected[1, ], 1e-8
  )
})

test_that("on every back end and loss, covariances agree with standard errors and contrasts", {
  skip_if_not_installed("future")
  skip_if_not_installed("survival")
  new <- make_joint_rows()
  fits <- list_joint_fits()
  for (name in names(fits)) {
    for (deriv in 0:1) {
      fit <- fits[[name]]
      conditional <- deriv == 1
      label <- paste(name, deriv)
      actual <- predict(fit, new, deriv = deriv, covariance = TRUE, conditional = conditional)
      expected <- predict(fit, new, "link", TRUE, deriv = deriv, conditional = conditional)
      expect_identical(actual$fit, expected$fit, label = label)
      expect_close(diag(actual$covariance), c(expected$se.fit)^2, 1e-6, label = label)
      contrasts <- compute_contrasts(fit, new, new[2, ], deriv = deriv, conditional = conditional)
      differences <- diag(NCOL(actual$fit)) %x% (diag(5) - diag(5)[rep(2, 5), ])
      expect_close(contrasts$estimate, differences %*% c(actual$fit), 1e-9, label = label)
      expect_close(
        contrasts$std.error^2, diag(differences %*% actual$covariance %*% t(differences)), 1e-6,
        label = label
      )
    }
  }
})

test_that("an additive fit's contrasts match the dense posterior, with new groups or without any", {
  data <- make_term_data()
  new <- make_term_rows()
  case <- list_term_cases()$random
  fit <- fit_additive(case[[1]], data, scale = FALSE)
  expected <- compute_dense_additive_posterior(fit, case[[2]], data, new)$link * sigma(fit)^2
  reference <- transform(new[1, ], g = factor(g))
  actual <- suppressWarnings(compute_contrasts(fit, new, reference, conditional = TRUE))
  expect_close(actual$std.error^2, diag(expected) + expected[1] - 2 * expected[1, ], 0.01)
  # The effects of one group cancel.
  within_group <- data.frame(x = c(0.2, 0.6), w = 1, g = "a")
  expect_equal(
    compute_contrasts(fit, list(x = 0.2), list(x = 0.6), exclude = c("(1 | g)", "(0 + w | g)")),
    compute_contrasts(fit, within_group[1, ], within_group[2, ]), ignore_attr = TRUE
  )
})

test_that("the covariance is DiceKriging's", {
  skip_if_not_installed("DiceKriging")
  set.seed(1)
  x <- data.frame(a = runif(50), b = runif(50))
  y <- sin(4 * x$a) + x$b + rnorm(50, sd = 0.2)
  new <- data.frame(a = runif(8, -0.2, 1.2), b = runif(8))
  fit <- fit_ridge(x, y, kernel_gaussian(0.3), 0.1, scale = FALSE)
  variance <- sigma(fit)^2
  peer <- DiceKriging::km(
    ~1, x, y, "gauss", coef.cov = c(0.3, 0.3), coef.var = variance / 0.1,
    noise.var = rep(variance, 50)
  )
  expected <- DiceKriging::predict.km(peer, new, "UK", cov.compute = TRUE)
  actual <- predict(fit, new, covariance = TRUE)
  expect_close(actual$fit, expected$mean, 1e-8)
  expect_close(actual$covariance, expected$cov, 1e-8)
})

test_that("a simultaneous band for a contrast has its level under the posterior", {
  fit <- fit_spline(y ~ x, simulate_sine(100))
  new <- sample(0:100) / 100
  band <- compute_contrasts(fit, new, 0.5, "simultaneous")
  expect_identical(unlist(band[new == 0.5, ], use.names = FALSE), c(0, 0, NA, NA, 0, 0))
  draws <- as.matrix(simulate(fit, 4000, 1, new, "function"))
  errors <- draws - rep(draws[new == 0.5, ], each = 101) - band$estimate
  coverage <- mean(colSums(abs(errors) > band$conf.high - band$estimate + 1e-9) == 0)
  expect_gt(coverage, 0.945)
  expect_lt(coverage, 0.975)
})

test_that("a large spline's contrasts and covariance need no dense matrix of its rows", {
  data <- simulate_sine(30000)
  fit <- fit_spline(y ~ x, data, lambda = 0.1, control = rkhs_control(max_memory = 2e7))
  rows <- c(1, 77, 20000)
  covariance <- predict(fit, c(0.5, data$x[rows]), covariance = TRUE)$covariance
  expect_close(
    compute_contrasts(fit, NULL, 0.5)$std.error[rows]^2,
    (diag(covariance) + covariance[1] - 2 * covariance[1, ])[-1], 1e-8
  )
  expect_classed_error(predict(fit, covariance = TRUE), "memory", "30,000 predictions")
})

test_that("incomplete rows are NA, and results keep their labels", {
  data <- transform(simulate_sine(30), z = x^2 + y)
  new <- data.frame(x = c(0.2, NA, 0.7), row.names = c("a", "b", "c"))
  fit <- fit_spline(y ~ x, data)
  actual <- predict(fit, new, covariance = TRUE)$covariance
  expect_true(all(is.na(actual["b", ])) && all(is.na(actual[, "b"])))
  expect_equal(actual[-2, -2], predict(fit, new[-2, , drop = FALSE], covariance = TRUE)$covariance)
  contrasts <- compute_contrasts(fit, new, data.frame(x = c(0.1, 0.1, NA)), "simultaneous")
  expect_identical(rowSums(is.na(contrasts)), c(a = 0, b = 6, c = 6))
  expect_identical(dim(predict(fit, numeric(), covariance = TRUE)$covariance), c(0L, 0L))
  expect_identical(dim(compute_contrasts(fit, numeric(), 0.5)), c(0L, 6L))
  both <- fit_spline(cbind(y, z) ~ x, data)
  expect_identical(predict(both, new, covariance = TRUE)$covariance["y:a", "z:a"], 0)
  expect_identical(
    compute_contrasts(both, new, 0.5)[1:2],
    data.frame(response = rep(c("y", "z"), each = 3), row = rep(1:3, 2))
  )
  slopes <- compute_contrasts(fit_ridge(y ~ x + z, data), data[1, ], data[2, ], deriv = 1)
  expect_identical(slopes$term, c("x", "z"))
  data$x[3] <- NA
  padded <- predict(fit_spline(y ~ x, data, na.action = na.exclude), covariance = TRUE)
  expect_identical(unname(which(is.na(diag(padded$covariance)))), 3L)
})

test_that("invalid requests are classed errors", {
  fit <- fit_spline(dist ~ speed, cars, family = poisson)
  expect_classed_error(predict(fit, covariance = NA), "argument")
  expect_classed_error(predict(fit, covariance = TRUE, se.fit = TRUE), "argument")
  expect_classed_error(predict(fit, type = "response", covariance = TRUE), "unsupported")
  expect_classed_error(predict(fit, deriv = 2, covariance = TRUE), "unsupported")
  expect_classed_error(compute_contrasts(fit, cars), "argument", "required")
  expect_classed_error(compute_contrasts(fit, cars, cars[1:2, ]), "argument", "2 rows")
  expect_classed_error(compute_contrasts(fit, cars, cars["dist"]), "missing_column", "`reference`")
  expect_classed_error(compute_contrasts(fit, cars, 5, "prediction"), "argument")
  expect_classed_error(compute_contrasts(fit, cars, 5, exclude = "speed"), "unsupported")
})

test_that("with no penalised part, hazard ratios and class covariances are the peers'", {
  skip_if_not_installed("survival")
  skip_if_not_installed("nnet")
  data <- simulate_joint_data()
  cox <- fit_spline(survival::Surv(time) ~ x, data, loss = loss_cox(), lambda = Inf)
  peer <- survival::coxph(survival::Surv(time) ~ x, data)
  expect_close(unlist(compute_contrasts(cox, 1, 0)[1:2]), c(coef(peer), sqrt(vcov(peer))), 1e-7)
  fit <- fit_spline(class ~ x, data, loss = loss_logistic(), lambda = Inf)
  peer <- nnet::multinom(class ~ x, data, trace = FALSE, reltol = 1e-14, Hess = TRUE)
  # From the links at 0 and 1 to each class's intercept and slope against the first class.
  map <- cbind(-1, diag(2)) %x% rbind(c(1, 0), c(-1, 1))
  expect_close(map %*% predict(fit, 0:1, covariance = TRUE)$covariance %*% t(map), vcov(peer), 1e-5)
})

test_that("a centred functional has the covariance of differences from the mean", {
  data <- simulate_joint_data(40)
  centring <- diag(40) - 1 / 40
  for (fit in list(fit_spline(y ~ x, data, null_space = ~z), fit_ridge(y ~ x + z, data))) {
    posterior <- build_posteriors(fit)[[1]]
    functional <- build_value_functional(fit, fit$data)
    expected <- centring %*% posterior$compute_covariance(functional) %*% centring
    functional$centering <- functional
    expect_close(posterior$compute_covariance(functional), expected, 1e-8)
  }
})

test_that("the blocked solve and symmetric product match base R's", {
  set.seed(1)
  x <- matrix(rnorm(61 * 201), 61)
  lower <- t(chol(tcrossprod(x)))
  for_each_instruction_set(function(...) {
    expect_close(.Call(ffi_solve_lower, lower, x, 2), forwardsolve(lower, x), 1e-12)
    expect_close(compute_symmetric_crossprod(x, 1:61 * x, 2), crossprod(x, 1:61 * x), 1e-12)
  })
})
