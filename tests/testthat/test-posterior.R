test_that("a standard error matches the case worked by hand", {
  # The slope's precision is sum(x^2) + lambda = 6, the fit is 7 x / 6, and df = 5 / 6.
  fit <- fit_ridge(c(1, 2), c(1, 3), kernel_linear(), 1, null_space = ~0, scale = FALSE)
  variance <- (1 / 36 + 16 / 36) / (2 - 5 / 6)
  found <- predict(fit, 3, se.fit = TRUE)
  expect_equal(
    found,
    list(fit = 3.5, se.fit = 3 * sqrt(variance / 6), df = 7 / 6, residual.scale = sqrt(variance))
  )
})

test_that("standard errors and vcov() match the dense formula under every kernel", {
  set.seed(1)
  x <- sample_points(130, 4)
  x[2, 1:3] <- x[1, 1:3]
  new <- rbind(sample_points(6, 4), x[1:2, ], 1.5)
  weights <- replace(runif(130, 0.5, 2), 7, 0)
  kept <- weights > 0
  signal <- sin(2 * x[, 1]) + x[, 4]
  responses <- list(signal + rnorm(130, sd = 0.3), rpois(130, exp(signal)))
  for (case in make_kernel_cases()) {
    for (k in 1:2) {
      loss <- if (k == 2) loss_family(poisson)
      fit <- fit_rkhs(
        x, responses[[k]], case$kernel, loss, 0.2, null_space = ~d, weights = weights, scale = FALSE
      )
      hessian <- (if (k == 1) weights else weights * fitted(fit) / 2)[kept]
      scale <- if (k == 1) sigma(fit)^2 else 1 / 2
      exact <- scale * compute_dense_covariance(
        make_case_kernel(case), make_case_null_space(case), x[kept, ], new, 0.2, hessian
      )
      found <- predict(fit, new, "link", se.fit = TRUE)$se.fit
      expect_close(found / sqrt(diag(exact)), rep(1, 9), 1e-8, label = format(case$kernel))
      # Rows 7 and 8 differ only in `d`.
      contrast <- c(1, -1) / (new[7, 4] - new[8, 4])
      expect_close(vcov(fit)["d", "d"], contrast %*% exact[7:8, 7:8] %*% contrast, 1e-8)
    }
  }
})

test_that("every back end gives the variances, neighbours and totals of the dense covariance", {
  set.seed(2)
  x <- sample_points(600, 4)
  y <- sin(3 * x[, 1]) + x[, 4] + rnorm(600, sd = 0.3)
  new <- sample_points(40, 4) * 1.2
  new <- new[order(new[, 1]), ]
  level <- runif(40, -1, 2)
  for (case in make_kernel_cases()[c("gaussian", "low_rank", "quadratic", "cubic", "plate")]) {
    fit <- fit_ridge(x, y, case$kernel, 0.5, null_space = ~d, scale = FALSE)
    exact <- compute_dense_covariance(
      make_case_kernel(case), make_case_null_space(case), x, new, 0.5, rep(1, 600)
    )
    exact <- exact * tcrossprod(level)
    posterior <- build_posteriors(fit)[[1]]
    functional <- combine_functionals(build_value_functional(fit, read_newdata(fit, new)), level)
    found <- posterior$compute_variances(functional, TRUE)
    expect_close(found$variances, diag(exact), 1e-8)
    expect_close(found$correlations, cov2cor(exact)[cbind(1:39, 2:40)], 1e-8)
    functional$varying_columns <- 1:4
    sums <- posterior$summarise_sums(
      list(subset_functional(functional, 21:40), subset_functional(functional, 1:20)), list(1:2, 2)
    )
    expect_close(posterior$compute_sum_variances(sums), c(sum(exact), sum(exact[1:20, 1:20])), 1e-8)
  }
})

test_that("the spline's errors at its knots are its leverages, however close the knots", {
  data <- simulate_sine(50000)
  data$x <- 1.7e9 + 1e5 * data$x
  fit <- fit_spline(y ~ x, data)
  expect_close(
    predict(fit, se.fit = TRUE, conditional = TRUE)$se.fit^2 / hatvalues(fit),
    rep(sigma(fit)^2, 50000), 1e-8
  )
})

test_that("with no penalised part, everything is lm()'s", {
  data <- simulate_mixed_data()
  model <- lm(y ~ u + v + group, data, weights = w)
  new <- simulate_mixed_data(7, 2)
  new$v[3] <- NA
  fits <- list(
    fit_spline(y ~ u, data, lambda = Inf, null_space = ~ v + group, weights = w),
    fit_ridge(y ~ u, data, lambda = Inf, null_space = ~ u + v + group, weights = w)
  )
  for (fit in fits) {
    expect_equal(predict(fit, new, se.fit = TRUE), predict(model, new, se.fit = TRUE))
    expect_equal(
      predict(fit, new, interval = "conf", level = 0.9),
      predict(model, new, interval = "conf", level = 0.9)
    )
    expect_equal(
      predict(fit, new, interval = "prediction", weights = new$w),
      predict(model, new, interval = "prediction", weights = new$w)
    )
    expect_equal(vcov(fit), vcov(model))
    expect_equal(confint(fit, 2:3, 0.8), confint(model, 2:3, 0.8))
    expect_equal(summary(fit)$table, coef(summary(model)))
    expect_equal(c(AIC(fit), BIC(fit)), c(AIC(model), BIC(model)))
  }
  expect_warning(predict(fit, new, interval = "prediction"), class = "representer_warning_weights")
  ridge <- fit_ridge(y ~ u + v, data, kernel_linear(), 0, weights = w)
  line <- lm(y ~ u + v, data, weights = w)
  expect_equal(predict(ridge, new, se.fit = TRUE), predict(line, new, se.fit = TRUE))
})

test_that("with no penalised part, likelihoods give glm()'s and coxph()'s errors", {
  data <- simulate_two_classes()
  data$count <- rpois(80, exp(data$u + log(data$w)))
  data$size <- exp(data$y)
  models <- list(
    list(class ~ u + v, binomial()), list(class ~ u + v, binomial("probit")),
    list(cbind(count, 3) ~ u + v, binomial()), list(count ~ u + v + offset(log(w)), poisson()),
    list(count ~ u + v, quasipoisson()), list(size ~ u + v, Gamma("log"))
  )
  for (pair in models) {
    model <- glm(pair[[1]], pair[[2]], data, control = list(epsilon = 1e-15, maxit = 100))
    fit <- fit_rkhs(
      pair[[1]], data, loss = loss_family(pair[[2]]), lambda = Inf, null_space = ~ u + v
    )
    expect_equal(summary(fit)$table, coef(summary(model)), tolerance = 1e-6)
    actual <- predict(fit, data[1:5, ], "response", TRUE, "confidence")
    link <- predict(model, data[1:5, ], se.fit = TRUE)
    expect_close(actual$se.fit, predict(model, data[1:5, ], "response", TRUE)$se.fit, 1e-6)
    expect_close(
      actual$fit[, "upr"], pair[[2]]$linkinv(link$fit + qt(0.975, actual$df) * link$se.fit), 1e-6
    )
    expect_close(actual$residual.scale, link$residual.scale, 1e-6)
    expect_equal(AIC(fit), AIC(model))
  }
  skip_if_not_installed("survival")
  formula <- survival::Surv(time, status) ~ age + sex
  model <- survival::coxph(formula, survival::lung)
  fit <- fit_rkhs(formula, survival::lung, lambda = Inf, null_space = ~ age + sex)
  expect_equal(vcov(fit), vcov(model), tolerance = 1e-7)
  expect_close(
    predict(fit, type = "link", se.fit = TRUE)$se.fit, predict(model, se.fit = TRUE)$se.fit, 1e-7
  )
  expect_equal(BIC(fit), BIC(model))
})

test_that("a Cox fit's errors use the whole Hessian, on every back end", {
  set.seed(3)
  x <- sample_points(90, 4)
  case <- make_loss_cases()$cox
  y <- case$draw(x[, 1] + x[, 4])
  new <- sample_points(4, 4)
  for (kernel in make_kernel_cases()[c("gaussian", "low_rank", "linear", "cubic")]) {
    fit <- fit_rkhs(x, y, kernel$kernel, lambda = 0.5, null_space = ~d, scale = FALSE)
    link <- predict(fit, type = "link")
    # Efron's risk sets, one for each death.
    hessian <- 0
    for (time in unique(y[, 1][y[, 2] == 1])) {
      events <- y[, 1] == time & y[, 2] == 1
      for (fraction in (seq_len(sum(events)) - 1) / sum(events)) {
        probabilities <- proportions(exp(link) * ((y[, 1] >= time) - fraction * events))
        hessian <- hessian + (diag(probabilities) - tcrossprod(probabilities)) / 2
      }
    }
    # Curvature along the mean fixes the constant, and changes no difference from it.
    exact <- compute_dense_covariance(
      make_case_kernel(kernel), make_case_null_space(kernel), x, rbind(new, x), 0.5,
      hessian + 1 / 90
    )
    contrasts <- cbind(diag(4), matrix(-1 / 90, 4, 90))
    expect_close(
      predict(fit, new, "link", TRUE)$se.fit^2, diag(contrasts %*% exact %*% t(contrasts)) / 2, 1e-8
    )
  }
})

# The covariance of every class's function at the new rows, from the whole Hessian
compute_class_covariance <- function(case, x, new, lambda, probabilities, weights = 1) {
  count <- ncol(probabilities)
  spread <- do.call(
    rbind, lapply(seq_len(count), function(k) diag(sqrt(weights) * probabilities[, k]))
  )
  # Curvature along the sum of the functions fixes it, and changes no contrast.
  hessian <- (diag(c(weights * probabilities)) - tcrossprod(spread)) / 2 +
    kronecker(matrix(1, count, count), diag(nrow(x)))
  repeat_rows <- function(rows) rows[rep(seq_len(nrow(rows)), count), ]
  take_first_block <- function(rows) rows[seq_len(nrow(rows) / count), ]
  compute_dense_covariance(
    function(a, b) {
      kronecker(diag(count), make_case_kernel(case)(take_first_block(a), take_first_block(b)))
    },
    function(a) kronecker(diag(count), make_case_null_space(case)(take_first_block(a))),
    repeat_rows(x), repeat_rows(new), lambda,
    hessian
  ) / 2
}

test_that("many weighted classes have their errors in less memory than the whole Hessian's", {
  set.seed(8)
  x <- sample_points(40, 4)
  y <- cut(rank(x[, 1] + rnorm(40)), 6)
  weights <- runif(40, 0.2, 5)
  new <- sample_points(3, 4)
  control <- rkhs_control(max_memory = 8 * (5 * 40)^2)
  for (case in make_kernel_cases()[c("gaussian", "order_3")]) {
    fit <- fit_rkhs(
      x, y, case$kernel,
      lambda = 0.3, null_space = ~d, weights = weights, scale = FALSE, control = control
    )
    exact <- compute_class_covariance(case, x, new, 0.3, fitted(fit), weights)
    centred <- kronecker(diag(6) - 1 / 6, diag(3))
    expect_close(
      c(predict(fit, new, "link", TRUE)$se.fit), sqrt(diag(centred %*% exact %*% centred))
    )
  }
})

test_that("a multinomial fit's errors follow the delta method on the whole Hessian", {
  set.seed(5)
  x <- sample_points(45, 4)
  y <- make_loss_cases()$multinomial$draw(x[, 1])
  new <- sample_points(3, 4)
  step <- rep(c(1e-4, 0, 0, 0), each = 3)
  ends <- rbind(new, new + step, new - step)
  for (case in make_kernel_cases()[c("gaussian", "linear", "order_3")]) {
    fit <- fit_rkhs(x, y, case$kernel, lambda = 0.3, null_space = ~d, scale = FALSE)
    exact <- compute_class_covariance(case, x, ends, 0.3, fitted(fit))
    link <- predict(fit, ends, "link")
    compute_error <- function(value) {
      gradient <- c(
        make_complex_step_gradient(
          function(y, f, w) value(f, exp(f) / drop(exp(f) %*% rep(1, 3)))
        )(0, link)
      )
      sqrt(drop(gradient %*% exact %*% gradient))
    }
    expect_close(
      predict(fit, new, "link", TRUE)$se.fit[1, 2],
      compute_error(function(f, p) f[1, 2] - mean(f[1, ]))
    )
    found <- predict(fit, new, "response", TRUE, "confidence")
    expect_close(found$se.fit[2, 3], compute_error(function(f, p) p[2, 3]))
    expect_close(found$fit$c[, "fit"], predict(fit, new, "prob")[, "c"])
    slopes <- predict(fit, new, deriv = 1, se.fit = TRUE)$se.fit
    expect_close(slopes[1, "b:a"], compute_error(function(f, p) (p[4, 2] - p[7, 2]) / 2e-4), 1e-5)
    effects <- subset(marginal_effects(fit, new), response == "a" & term == "a")
    expect_close(
      effects$std.error, compute_error(function(f, p) mean(p[4:6, 1] - p[7:9, 1]) / 2e-4), 1e-5
    )
  }
  skip_if_not_installed("nnet")
  data <- data.frame(x, y)
  expected <- nnet::multinom(y ~ a, data, trace = FALSE, reltol = 1e-14, Hess = TRUE)
  actual <- fit_rkhs(y ~ a, data, lambda = Inf, null_space = ~a)
  # nnet's links are relative to the first class, and the fit's to the mean of the three.
  mix <- kronecker(t(c(-1, -1) / 3), diag(2))
  expect_close(vcov(actual)$a, mix %*% vcov(expected) %*% t(mix), 1e-5)
  expect_close(AIC(actual), AIC(expected), 1e-8)
})

test_that("Huber's and a custom loss's errors reduce to those of least squares", {
  data <- simulate_sine(60)
  squares <- loss_custom(
    function(y, f, w) w * (y - f)^2 / 8, function(y, f, w) w * (f - y) / 4, function(y, f, w) w / 4
  )
  for (fitter in general_loss_fitters) {
    exact <- predict(fitter(y ~ x, data, lambda = 0.08), c(0.2, 2), se.fit = TRUE)$se.fit
    huber <- fitter(y ~ x, data, loss = loss_huber(100), lambda = 0.08)
    expect_close(predict(huber, c(0.2, 2), se.fit = TRUE)$se.fit, exact, 1e-8)
    own <- fitter(y ~ x, data, loss = squares, lambda = 0.01)
    expect_close(predict(own, c(0.2, 2), se.fit = TRUE)$se.fit, exact, 1e-8)
  }
})

test_that("splines have the standard errors of mgcv and fields", {
  skip_if_not_installed("mgcv")
  skip_if_not_installed("fields")
  data <- transform(simulate_mixed_data(60), u = rep(u[1:30], 2))
  expected <- mgcv::gam(y ~ s(u, bs = "cr", k = 30) + group, data = data, sp = 300)
  actual <- fit_spline(y ~ u, data, df = sum(expected$edf), null_space = ~group)
  expect_close(predict(actual, se.fit = TRUE)$se.fit, predict(expected, se.fit = TRUE)$se.fit, 1e-6)
  expect_close(vcov(actual)[3:4, 3:4], vcov(expected)[2:3, 2:3], 1e-6)
  sites <- as.matrix(data[c("u", "v")])
  plate <- fields::Tps(sites, data$y, lambda = 0.01, scale.type = "unscaled")
  actual <- fit_spline(sites, data$y, lambda = 0.01)
  new <- sites[1:5, ] + 0.1
  expect_close(
    predict(actual, new, se.fit = TRUE)$se.fit / sigma(actual),
    fields::predictSE(plate, new) / sqrt(plate$best.model[[2]]), 1e-7
  )
})

test_that("a simultaneous band has its level under the posterior, and is not conservative", {
  data <- simulate_sine(100)
  grid <- seq(0, 1, length.out = 150)
  set.seed(4)
  cases <- list(
    list(kernel_spline(), compute_cubic_gram, function(x) cbind(1, x), 1e-3),
    list(
      kernel_gaussian(0.2), function(x, z) compute_gaussian_gram(x, z, 0.2), function(x) x * 0 + 1,
      0.1
    )
  )
  for (case in cases) {
    fit <- fit_ridge(y ~ x, data, case[[1]], case[[4]], scale = FALSE)
    band <- predict(fit, sample(grid), se.fit = TRUE, interval = "simultaneous")
    multiple <- (band$fit[, "upr"] - band$fit[, "fit"]) / band$se.fit
    expect_lt(diff(range(multiple)), 1e-10)
    exact <- compute_dense_covariance(
      case[[2]], case[[3]], cbind(data$x), cbind(grid), case[[4]], rep(1, 100)
    )
    parts <- eigen(cov2cor(exact), TRUE)
    draws <- parts$vectors %*% (sqrt(pmax(parts$values, 0)) * matrix(rnorm(150 * 20000), 150))
    covered <- mean(
      apply(abs(draws), 2, max) / sqrt(rchisq(20000, band$df) / band$df) < multiple[1]
    )
    expect_gt(covered, 0.945)
    expect_lt(covered, 0.965)
  }
  expect_equal(
    predict(fit, 0.5, interval = "simultaneous"), predict(fit, 0.5, interval = "confidence")
  )
  expect_equal(compute_critical_value(numeric(9), 0.95, 20), qt(1 - 0.025 / 10, 20))
})

test_that("a conformal interval is a quantile of the residuals held out", {
  data <- simulate_sine(59)
  folds <- rep_len(1:5, 59)[rank(data$y)]
  for (loss in list(loss_epsilon(0.1), loss_huber(0.2))) {
    for (kernel in list(kernel_gaussian(0.3), kernel_spline())) {
      fit <- fit_rkhs(y ~ x, data, kernel, loss, 0.01, scale = FALSE)
      violations <- unlist(lapply(1:5, function(k) {
        abs(data$y - predict(update(fit, data = data[folds != k, ]), data))[folds == k]
      }))
      found <- predict(fit, c(0.3, 0.6), interval = "prediction", level = 0.9, weights = c(1, 4))
      expect_close(found[, "upr"] - found[, "fit"], sort(violations)[54] * c(1, 0.5), 1e-3)
    }
  }
  expect_equal(unname(predict(fit, 0.3, interval = "prediction", level = 0.99)[, "lwr"]), -Inf)
})

test_that("intervals keep the shape of the data", {
  data <- simulate_mixed_data()
  data$u[4] <- NA
  fit <- fit_spline(cbind(y, w) ~ u, data, na.action = na.exclude)
  found <- predict(fit, se.fit = TRUE, interval = "confidence")
  single <- fit_spline(w ~ u, data, na.action = na.exclude)
  expect_equal(found$fit$w, predict(single, interval = "confidence"))
  expect_equal(found$df, unname(59 - fit$df))
  expect_equal(dimnames(found$se.fit), list(rownames(data), c("y", "w")))
  expect_equal(which(is.na(found$se.fit[, 1])), c(`4` = 4))
  for (fitter in fitters) {
    fit <- fitter(y ~ u, data)
    for (interval in c("confidence", "simultaneous", "prediction")) {
      expect_equal(dim(predict(fit, data[0, ], interval = interval)), c(0, 3))
      expect_true(all(is.na(predict(fit, data[4, ], interval = interval))))
    }
  }
  expect_output(
    print(summary(fit_spline(cbind(y, w) ~ u, data, null_space = ~v))), "coefficients of w"
  )
})

test_that("what a fit cannot support is an error that says so", {
  data <- simulate_two_classes()
  predict_with_se <- function(fit, ...) predict(fit, se.fit = TRUE, ...)
  expect_classed_error(
    predict_with_se(fit_svr(y ~ u, data, lambda = 1)), "unsupported", "no curvature"
  )
  expect_classed_error(
    predict_with_se(fit_spline(y ~ u, data, lambda = 0)), "unsupported", "lambda = 0"
  )
  expect_classed_error(
    vcov(fit_ridge(diag(80), data$y, kernel_precomputed(), 1)), "unsupported", "precomputed"
  )
  logistic <- fit_spline(class ~ u, data, lambda = 1)
  expect_classed_error(predict_with_se(logistic, type = "class"), "unsupported", "\"response\"")
  expect_classed_error(
    predict(logistic, interval = "prediction"), "unsupported", "prediction interval"
  )
  expect_classed_error(predict(logistic, interval = "wide"), "argument", "`interval`")
  expect_classed_error(predict_with_se(logistic, level = 95), "argument", "`level`")
  expect_classed_error(confint(logistic, "v"), "argument", "`parm`")
  expect_classed_error(logLik(fit_svr(y ~ u, data, lambda = 1)), "unsupported", "likelihood")
  expect_true(all(is.na(vcov(logistic))))
})

test_that("a symmetric product in panels has the upper triangle of the whole", {
  set.seed(1)
  x <- matrix(rnorm(7 * 600), 7)
  y <- runif(7) * x
  upper <- upper.tri(diag(600), diag = TRUE)
  expect_close(compute_upper_crossprod(x, y)[upper], crossprod(x, y)[upper], 1e-14)
})
