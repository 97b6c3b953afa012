# A step in a skewed column, a factor's effect and a column that does nothing.
simulate_step_data <- function(row_count = 300, seed = 1) {
  set.seed(seed)
  data <- data.frame(
    income = rlnorm(row_count, 0, 1.5), age = runif(row_count), idle = rnorm(row_count),
    group = gl(3, 1, row_count)
  )
  data$y <- log(data$income) + 2 * (data$age > 0.6) + (data$group == 2) + rnorm(row_count, 0, 0.3)
  data
}

test_that("auto picks the kernel that suits the data", {
  set.seed(1)
  x <- sample_points(150, 2)
  select_kernel_for <- function(truth) fit_rkhs(x, truth + rnorm(150, sd = 0.02))$tuning$kernel[1]
  radius <- sqrt(rowSums(x^2))
  expect_match(select_kernel_for(cos(4 * radius)), "^Gaussian")
  expect_match(select_kernel_for(abs(radius - 0.6)), "^Matern")
  expect_identical(select_kernel_for(sin(5 * x[, 1])), "Gaussian, per column")
  expect_match(select_kernel_for(sign(x[, 1])), "^Matern")
})

test_that("auto is the default of fit_rkhs() alone, and beats the Gaussian kernel on rough data", {
  train <- simulate_step_data()
  test <- simulate_step_data(1000, 2)
  compute_error <- function(fit) sqrt(mean((predict(fit, test) - test$y)^2))
  gaussian <- fit_ridge(y ~ ., train)
  fit <- fit_rkhs(y ~ ., train)
  expect_lt(compute_error(fit), 0.7 * compute_error(gaussian))
  expect_identical(fit_ridge(y ~ ., train, "auto")$kernel, fit$kernel)
  expect_identical(fit_ridge(data = train, kernel = "auto", formula = y ~ .)$kernel, fit$kernel)
  expect_identical(fit_rkhs(y ~ ., train, kernel_gaussian())$kernel, gaussian$kernel)
  expect_s3_class(fit_svr(y ~ ., train[1:50, ])$kernel, "kernel_gaussian")
  expect_s3_class(fit_svm(group ~ age, data = train[1:50, ])$kernel, "kernel_gaussian")
})

test_that("print and summary say which kernel won and which columns matter", {
  fit <- fit_rkhs(y ~ ., simulate_step_data())
  text <- gsub("\\s+", " ", capture_print(fit))
  expect_match(text, "a Matern kernel on transformed columns, plus a Gaussian kernel on smooth")
  expect_match(text, "asinh(income)", fixed = TRUE)
  expect_match(text, "importance of the columns: income \\d+%, age \\d+%, group \\d+%")
  expect_match(text, "Little or no effect: idle")
  summary <- summary(fit)
  # The three effects have variances of 2.25, 0.96 and 2 / 9.
  expect_close(summary$importance, c(2.25, 0.96, 2 / 9, 0) / 3.43, 0.08, size = 1)
  expect_identical(summary$candidates[["Matern plus steps"]], 1)
  expect_gt(summary$candidates[["Gaussian"]], 1.3)
  expect_match(capture_print(summary), "Held-out error of each kernel")
})

test_that("a strong linear effect counts as important, though its lengthscale is long", {
  set.seed(1)
  x <- sample_points(200)
  fit <- fit_rkhs(x, 5 * x[, "a"] + sin(5 * x[, "b"]) + rnorm(200, sd = 0.1))
  expect_named(summary(fit)$importance, c("a", "b", "c"))
  data <- data.frame(x, y = fitted(fit))
  for (formula in c(y ~ a + b + c, y ~ b + c)) {
    importance <- summary(fit_rkhs(formula, data, null_space = ~a))$importance
    expect_close(importance[c("a", "b", "c")], summary(fit)$importance, 0.03)
  }
})

test_that("a learned kernel has intervals, derivatives, effects, plots and landmarks", {
  train <- simulate_step_data()
  test <- simulate_step_data(1000, 2)
  fit <- fit_rkhs(y ~ ., train)
  gram <- kernel_matrix(fit)
  expected <- fit_dense_reference(gram, matrix(1, 300), train$y, fit$lambda)
  expect_close(unname(fitted(fit)), expected$fitted, 1e-8)
  expect_close(fitted(update(fit, kernel = fit$kernel, lambda = fit$lambda)), fitted(fit))
  interval <- predict(fit, test, interval = "prediction")
  expect_close(mean(interval[, "lwr"] < test$y & test$y < interval[, "upr"]), 0.95, 0.04)
  shift_income <- function(factor) predict(fit, transform(train, income = income + factor * 1e-6))
  slopes <- (shift_income(1) - shift_income(-1)) / 2e-6
  expect_close(predict(fit, train, deriv = 1)[, "income"], slopes, 1e-5)
  effects <- marginal_effects(fit)
  expect_close(effects$estimate[effects$term == "income"], mean(slopes), 1e-5)
  expect_true(all(effects$std.error > 0 & is.finite(effects$std.error)))
  expect_gte(length(record_plot_xy(plot(fit))), 3)
  approximate <- update(fit, landmarks = 100)
  expect_lt(sd(predict(approximate, test) - test$y), 1.2 * sd(interval[, 1] - test$y))
})

test_that("a learned kernel serves shards", {
  skip_if_not_installed("future")
  train <- simulate_step_data()
  test <- simulate_step_data(1000, 2)
  fit <- fit_rkhs(y ~ ., shards(split(train, 1:2), identity))
  expect_identical(fit$tuning$kernel[1], "Matern plus steps")
  expect_close(predict(fit, test), predict(fit_rkhs(y ~ ., train), test), 0.05)
})

test_that("candidates are scored only on sites that did not tune them", {
  set.seed(1)
  x <- sample_points(120, 40)
  # In-sample errors would favour the kernels with hundreds of parameters on this pure noise.
  candidates <- summary(fit_rkhs(x, rnorm(120)))$candidates
  expect_gt(candidates[["Matern plus steps"]], 0.98 * candidates[["Gaussian"]])
})

test_that("the default candidate gives way only to one that is better by a standard error", {
  errors <- cbind(1, c(0, 1.8, 0, 1.8), c(0.9, 0.8, 0.9, 0.8))
  expect_equal(select_column(errors[, 1:2]), 1)
  expect_equal(select_column(errors), 3)
  expect_equal(select_column(cbind(Inf, errors[, 1:2])), 2)
})

test_that("a prediction beyond a class indicator's range costs nothing", {
  problem <- list(proportions = cbind(c(1, 1, 0, 0.5)), rows = 1:4, sizes = 0.5)
  design <- list(weights = c(1, 1, 1, 4))
  # The predictions are 1.2, 0.7, -0.4 and 1.5.
  errors <- cbind(c(-0.4, 0.6, 0.8, -4))
  expect_equal(sum_squared_errors(errors, problem, design), c(0, 0.36, 0, 4))
})

test_that("auto does not interpolate counts that are mostly zero", {
  skip_on_cran()
  for (seed in 1:4) {
    set.seed(seed)
    data <- data.frame(matrix(round(rnorm(1000), 1), 200))
    data$y <- rnbinom(200, mu = exp(2 * data$X1 - 1), size = 1)
    fit <- fit_rkhs(y ~ ., data)
    expect_lt(fit$df, 190)
    expect_true(all(is.finite(predict(fit, data[1:3, ], interval = "prediction"))))
  }
})

test_that("auto ignores row order, units and the random stream, and gives an exact fit", {
  data <- simulate_mixed_data()
  seed <- .Random.seed
  fit <- fit_ridge(y ~ ., data, "auto")
  expect_identical(.Random.seed, seed)
  expect_close(fitted(update(fit, kernel = fit$kernel, lambda = fit$lambda)), fitted(fit))
  expect_close(rev(fitted(fit_ridge(y ~ ., data[60:1, ], "auto"))), fitted(fit), 1e-6)
  rescaled <- transform(data, y = 1e6 * y, u = 1000 * u)
  expect_close(fitted(fit_ridge(y ~ ., rescaled, "auto")) / 1e6, fitted(fit), 1e-6)
})

test_that("auto keeps one lengthscale when more would only fit noise", {
  set.seed(1)
  x <- sample_points(60, 30)
  expect_length(fit_ridge(x, rowSums(x) + rnorm(60), "auto")$kernel$lengthscale, 1)
})

test_that("auto runs with every loss, several responses and data that leave nothing to tune", {
  set.seed(1)
  x <- sample_points(50, 2)
  for (case in make_loss_cases()) {
    expect_true(fit_rkhs(x, case$draw(sin(3 * x[, 1])), "auto", case$loss)$converged)
  }
  y <- sin(3 * x[, 1]) + rnorm(50, sd = 0.2)
  expect_length(fit_ridge(x, cbind(y, flat = 1, other = x[, 2]^2 - y), "auto")$lambda, 3)
  expect_length(fit_rkhs(x, y, "auto", loss_quantile(c(0.1, 0.9)))$lambda, 2)
  expect_false("Gaussian, per column" %in% names(summary(fit_rkhs(x[, 1], y))$candidates))
  expect_close(fitted(fit_ridge(x, rep(2, 50), "auto")), rep(2, 50))
  expect_close(fitted(fit_ridge(0 * x, y, "auto")), rep(mean(y), 50))
  expect_close(fitted(fit_ridge(x, y, "auto", lambda = Inf)), rep(mean(y), 50))
  expect_close(fitted(fit_ridge(x, y, "auto", lambda = 0)), y, 1e-6)
  for (n in 1:3) expect_length(fitted(fit_ridge(x[seq_len(n), , drop = FALSE], y[1:n], "auto")), n)
  expect_close(
    fitted(fit_ridge(cbind(x, 7), c(y[-1], 99), "auto", weights = c(rep(1, 49), 0)))[-50],
    fitted(fit_ridge(x[-50, ], y[-1], "auto")), 1e-6
  )
  expect_silent(fit_ridge(x, sin(3 * x[, 1]), "auto"))
  low_memory <- rkhs_control(max_memory = 1e4)
  expect_classed_error(fit_ridge(x, y, "auto", solver = "exact", control = low_memory), "memory")
  expect_classed_error(fit_ridge(x, y, "rbf"), "argument", "must be \"auto\" or a kernel")
})

test_that("each response keeps its own lambda when the untuned kernel wins", {
  set.seed(1)
  x <- matrix(rnorm(300), 100)
  y <- cbind(rpois(100, exp(1.5 * x[, 1] - 1)), rnorm(100))
  expect_lt(fit_rkhs(x, y)$df[2], 4)
})

test_that("a few precise points keep their smooth curve", {
  for (rows in list(2:16, 1:15)) {
    fit <- fit_rkhs(pressure ~ temperature, pressure[rows, ])
    expect_lt(sd(residuals(fit)), 0.2)
  }
})

test_that("a learned kernel and its lambda repeat a fit whose loss has a default from the data", {
  fit <- fit_rkhs(y ~ ., simulate_step_data(100), loss = loss_huber())
  repeated <- update(fit, kernel = fit$kernel, lambda = fit$lambda)
  expect_close(repeated$loss$delta, fit$loss$delta)
  expect_close(fitted(repeated), fitted(fit), 1e-6)
})
