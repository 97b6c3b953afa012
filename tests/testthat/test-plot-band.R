# For each band that a plot drew along a numeric axis, whether it contains each point of its panel.
compute_band_coverage <- function(code) {
  coverage <- list()
  for (step in record_plot_calls(code)) {
    if (identical(step[[1]]$name, "C_plotXY") && identical(step[[3]], "p")) points <- step[[2]]
    if (!identical(step[[1]]$name, "C_polygon")) next
    lower <- seq_len(length(step[[2]]) / 2)
    interpolate_edge <- function(rows) {
      approx(step[[2]][rows], step[[3]][rows], points$x, rule = 2)$y
    }
    covered <- points$y >= interpolate_edge(lower) & points$y <= interpolate_edge(-lower)
    coverage <- c(coverage, list(covered))
  }
  coverage
}

test_that("a prediction band follows the rows' weights, and covers 95% of the points", {
  set.seed(1)
  n <- 600
  data <- data.frame(x = runif(n), u = runif(n), v = runif(n), group = gl(2, 1, n))
  data$w <- exp(-6 * data$x)
  data$y <- sin(6 * data$x) + rnorm(n, sd = 0.1 / sqrt(data$w))
  expect_nominal <- function(covered) expect_lt(abs(mean(covered) - 0.95), 0.035)
  compute_coverage <- function(fit) compute_band_coverage(plot(fit, interval = "prediction"))
  for (loss in list(loss_squared(), loss_huber())) {
    covered <- compute_coverage(fit_spline(y ~ x, data, weights = w, loss = loss))[[1]]
    expect_nominal(covered[data$x < 0.5])
    expect_nominal(covered[data$x >= 0.5])
  }
  panels <- compute_coverage(fit_ridge(y ~ x + u + v, data, kernel_gaussian(3), weights = w))
  expect_length(panels, 3)
  for (covered in panels) expect_nominal(covered)

  data$w <- c(1, 100)[data$group]
  data$y <- sin(6 * data$x) + rnorm(n, sd = 1 / sqrt(data$w))
  groups <- compute_coverage(fit_ridge(y ~ x + group, data, kernel_gaussian(1), weights = w))
  for (k in 1:2) expect_nominal(groups[[k]][data$group == k])
})

test_that("pooled weights give the interval that covers the mixture", {
  expect_close(pool_weights(rep(4, 3), 0.9), 4)
  # Half the rows have no noise, so the others must be covered 90% of the time.
  expect_close(pool_weights(c(1, 1e12), 0.95), (qnorm(0.975) / qnorm(0.95))^2)
})

test_that("summary() and plot() say why they omit standard errors, and how to get them", {
  data <- simulate_friedman(2100)
  fit <- fit_ridge(data$x, data$y, kernel_laplace(3), 1, solver = "direct")
  expect_null(summary(fit)$table)
  expect_match(capture_print(summary(fit)), "Standard errors are omitted.*2,100 rows.*confint")
  expect_true(all(is.finite(confint(fit))))
  for (which in c("fit", "terms")) {
    messages <- capture_messages(record_plot_calls(plot(fit, which)))
    expect_length(messages, 1)
    expect_match(messages, "band is omitted.*interval = \"confidence\"")
  }
  expect_match(capture_print(summary(fit_svr(dist ~ speed, cars, lambda = 1))), "no curvature")
})

test_that("a fit with no residual degrees of freedom gives classed conditions", {
  set.seed(1)
  data <- data.frame(x = 1:20, y = rnorm(20))
  expect_df_warning <- function(code) {
    expect_warning(code, class = "representer_warning_residual_df")
  }
  for (lambda in c(1e-4, 1e-12)) {
    fit <- fit_ridge(y ~ x, data, kernel_laplace(0.1), lambda)
    expect_df_warning(predict(fit, data, interval = "simultaneous"))
    expect_df_warning(confint(fit))
    expect_df_warning(broom::augment(fit, interval = "simultaneous"))
    expect_df_warning(record_plot_calls(plot(fit, interval = "simultaneous")))
    expect_message(
      record_plot_calls(plot(fit)), "residual degrees", class = "representer_message_band"
    )
    expect_match(capture_print(summary(fit)), "residual degrees")
  }
  saturated <- fit_spline(1:2, c(1, 3))
  expect_classed_error(
    suppressWarnings(record_plot_calls(plot(saturated, "se"))), "plot", "residual degrees"
  )
})

test_that("the message names the panels or groups whose band is omitted, unless all are", {
  expect_bands <- function(code, count, pattern) {
    messages <- capture_messages(steps <- record_plot_calls(code))
    expect_length(messages, 1)
    expect_match(messages, pattern)
    expect_length(Filter(function(step) identical(step[[1]]$name, "C_polygon"), steps), count)
  }
  data <- simulate_mixed_data(60)
  kernel <- kernel_laplace(1, "u") + 1 * kernel_gaussian(1, "v")
  fit <- fit_ridge(y ~ u + v, data, kernel, lambda = 1)
  expect_bands(plot(fit, deriv = 1), 1, "omitted for `u`[.] ")
  expect_bands(plot(update(fit, kernel = kernel_laplace(1)), deriv = 1), 0, "omitted[.] ")

  # Group "a" has 200 rows of mixed classes; group "b" has three rows.
  set.seed(1)
  data <- data.frame(x = c(runif(200), 0.1, 0.5, 0.9), group = rep(c("a", "b"), c(200, 3)))
  data$y <- factor(rep_len(0:1, 203))
  fit <- fit_rkhs(y ~ x + group, data, kernel_gaussian(0.3), lambda = 0.02)
  expect_bands(plot(fit), 1, "omitted for `group` = b[.] It spans")
})
