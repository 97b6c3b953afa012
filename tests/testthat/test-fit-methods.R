test_that("coef() gives beta and then alpha, which is w (y - f) / lambda", {
  data <- simulate_mixed_data()
  for (fit in fitters) {
    model <- fit(y ~ u, data, weights = w, lambda = 0.2)
    expect_identical(coef(model), c(coef(model, "null"), coef(model, "kernel")))
    expect_close(coef(model, "kernel"), data$w * residuals(model) / 0.2)
    null <- cbind(1, data$u)[, seq_along(coef(model, "null"))]
    expect_close(cbind(null, kernel_matrix(model)) %*% coef(model), fitted(model))
  }
})

test_that("update() changes arguments and formulas, for every interface", {
  data <- simulate_mixed_data()
  expect_same_fitted <- function(a, b) expect_equal(fitted(a), fitted(b))
  fit <- fit_ridge(y ~ ., data, kernel_matern(), 0.5)
  expect_equal(formula(fit), y ~ u + v + group + w, ignore_attr = TRUE)
  expect_same_fitted(
    update(fit, . ~ . - w - v), fit_ridge(y ~ u + group, data, kernel_matern(), 0.5)
  )
  expect_same_fitted(
    update(fit, df = 9, data = data[1:40, ]),
    fit_ridge(y ~ ., data[1:40, ], kernel_matern(), df = 9)
  )
  expect_same_fitted(update(fit, lambda = NULL, kernel = NULL), fit_ridge(y ~ ., data))
  expect_same_fitted(
    update(fit_spline(data$u, data$y, lambda = 3), criterion = "reml"),
    fit_spline(data$u, data$y, lambda = 3)
  )
  expect_same_fitted(update(fit_rkhs(y ~ u, data), weights = w), fit_rkhs(y ~ u, data, weights = w))
  expect_classed_error(update(fit_spline(data$u, data$y), . ~ . + v), "formula")
})

test_that("print() and summary() say what was fitted and how", {
  fit <- fit_spline(Ozone ~ Temp, airquality)
  expect_output(print(fit), "Cubic smoothing spline of Ozone: 116 rows, 1 predictor, 39 knots")
  expect_output(print(fit), "Tuned by modified GCV: lambda\n37 rows with missing values left out")
  two_responses <- fit_ridge(cbind(mpg, qsec) ~ wt, mtcars)
  expect_output(print(two_responses), "REML: lambda\nKernel parameters by marginal likelihood")
  expect_output(print(update(two_responses, criterion = "gcv")), "GCV: lambda, lengthscale")
  expect_output(
    print(summary(fit_ridge(cbind(mpg, qsec) ~ wt, mtcars, null_space = ~0))), "R-squared"
  )
  expect_output(print(loss_squared()), "squared")
  line <- summary(fit_spline(mpg ~ wt, mtcars, weights = cyl, lambda = Inf))
  expect_equal(line$r.squared, summary(lm(mpg ~ wt, mtcars, weights = cyl))$r.squared)
  expect_output(print(line), "Weighted residuals")
})

test_that("update() works after wrappers, and says when do.call() left nothing to work from", {
  data <- simulate_mixed_data()
  expected <- fitted(fit_spline(y ~ u, data, df = 5))
  forward_dots <- function(...) fit_spline(...)
  forward_dots_in_lapply <- function(...) lapply(1, function(k) fit_spline(...))[[1]]
  fits <- list(
    forward_dots_in_lapply(y ~ u, data),
    lapply(list(y ~ u), fit_spline, data = data)[[1]], forward_dots(y ~ u, data),
    do.call(fit_spline, list(y ~ u, data)), data |> fit_spline(formula = y ~ u)
  )
  for (fit in fits) expect_equal(fitted(update(fit, df = 5)), expected)
  large <- do.call(fit_spline, list(y ~ u, simulate_mixed_data(2000)))
  expect_classed_error(update(large, df = 5), "argument", "not kept")
  expect_equal(fitted(update(large, df = 5, data = data)), expected)
  expect_classed_error(update(fits[[1]], data[1:20, ]), "argument", "formula")
})

test_that("every loss has rows that line up under na.exclude, and prints and plots", {
  data <- simulate_mixed_data(40)
  data$u[5] <- NA
  data$w[9] <- 0
  cases <- make_loss_cases()
  pdf(NULL)
  on.exit(dev.off())
  for (name in names(cases)) {
    y <- cases[[name]]$draw(data$y - 0.7)
    fit <- fit_rkhs(
      data[1:3], y, kernel_gaussian(1), cases[[name]]$loss, 0.5,
      weights = data$w, na.action = na.exclude
    )
    expect_equal(fitted(fit), predict(fit, data, "response"), label = name)
    expect_identical(unname(which(is.na(as.matrix(residuals(fit))[, 1]))), 5L)
    expect_close(sum(hatvalues(fit), na.rm = TRUE), fit$df, label = name)
    expect_identical(nobs(fit), 38L)
    expect_output(print(fit), fit$loss$name, fixed = TRUE)
    expect_output(print(summary(fit)), "duality gap|gradient norm")
    expect_silent(plot(fit))
    expect_silent(plot(fit, "residuals"))
  }
})

test_that("`digits = NULL` takes R's option", {
  fit <- fit_rkhs(mpg ~ wt, mtcars, kernel_gaussian(pi), loss_huber(pi), 1, null_space = ~am)
  for (x in list(fit, fit$kernel, fit$loss)) {
    expect_identical(
      capture.output(print(x, digits = NULL)),
      capture.output(print(x, digits = getOption("digits")))
    )
  }
  expect_output(print(summary(fit), digits = NULL), "3.141593")
})

test_that("confint() of no coefficients has no rows, as for lm()", {
  fit <- fit_ridge(mpg ~ wt, mtcars, null_space = ~am)
  for (parm in list(character(), integer(), 0)) {
    expect_identical(confint(fit, parm), confint(fit)[0, ])
  }
})

test_that("deviance() and df.residual() are those of lm() and glm()", {
  skip_if_not_installed("future")
  set.seed(1)
  data <- data.frame(x = rnorm(60), w = c(0, 0, runif(58, 0.5, 2)), count = rpois(60, 4) + 1)
  data <- transform(data, failures = rpois(60, 3), class = factor(count > 5), three = gl(3, 1, 60))
  expect_agreement <- function(expected, loss = NULL, rows = data) {
    actual <- fit_rkhs(formula(expected), rows, kernel_linear(), loss, 0, weights = w)
    expect_close(deviance(actual), deviance(expected), 1e-6)
    expect_close(df.residual(actual), df.residual(expected), 1e-6)
  }
  fit_glm <- function(formula, family) suppressWarnings(glm(formula, family, data, w))
  expect_agreement(lm(count ~ x, data, weights = w))
  expect_agreement(lm(count ~ x, data, weights = w), rows = shards(split(data, 1:2), identity))
  expect_agreement(fit_glm(class ~ x, binomial()))
  expect_agreement(fit_glm(cbind(count, failures) ~ x, binomial()), loss_family(binomial()))
  for (family in list(gaussian(), poisson(), Gamma("log"))) {
    expect_agreement(fit_glm(count ~ x, family), loss_family(family))
  }
  multinomial <- fit_rkhs(three ~ x, data, kernel_linear(), lambda = 1)
  probabilities <- predict(multinomial, data, type = "prob")[cbind(1:60, data$three)]
  expect_close(deviance(multinomial), -2 * sum(log(probabilities)))

  for (loss in list(loss_huber(), loss_epsilon(), loss_quantile())) {
    fit <- fit_spline(count ~ x, data, loss = loss, lambda = 1)
    expect_classed_error(deviance(fit), "unsupported", "no deviance")
    expect_equal(df.residual(fit), 60 - fit$df)
  }
})
