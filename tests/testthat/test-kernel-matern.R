simulate_matern_field <- function(n, nu, seed = 1, sd = 0.05) {
  set.seed(seed)
  x <- matrix(runif(2 * n), n, dimnames = list(NULL, c("a", "b")))
  gram <- compute_matern_profile(sqrt(2 * nu) * compute_distances(x, x, 0.3), nu)
  data.frame(x, y = drop(crossprod(chol(gram + diag(sd^2, n)), rnorm(n))))
}

test_that("the tabulated profile equals besselK() on every instruction set", {
  r <- c(0, 10^seq(-14, 2.7, length.out = 1500), 2^seq(-33, 9, 0.5))
  for_each_instruction_set(function(set) {
    for (nu in c(0.01, 0.3, 1 - 1e-9, 1, 1 + 1e-9, 2, 3.5, 7.7, 24.9, 25, 40)) {
      expected <- suppressWarnings(compute_matern_profile(r, nu))
      actual <- drop(kernel_matrix(kernel_matern(sqrt(2 * nu), nu), r, 0))
      is_known <- is.finite(expected) & (r == 0 | r^nu > 1e-290)
      errors <- abs(actual / expected - 1) / (1 + abs(log(expected)))
      expect_lt(max(errors[is_known]), 2e-14)
      expect_true(all(actual >= 0 & actual <= 1 + 1e-14))
    }
  })
})

test_that("the profile is 0 at any long distance, and tends to the Gaussian as nu grows", {
  for (nu in c(0.2, 3, 1000)) {
    expect_identical(c(kernel_matrix(kernel_matern(1, nu), c(2e3, 1e10, 1e200), 0)), c(0, 0, 0))
  }
  r <- seq(0, 6, 0.01)
  # The error of this expansion in 1 / nu is below 1 / nu^2.
  for (nu in c(1e7, 1e300)) {
    expected <- exp(-r^2 / 2) * (1 + (r^4 / 8 - r^2 / 2) / nu)
    expect_close(drop(kernel_matrix(kernel_matern(1, nu), r, 0)), expected, 1e-13)
  }
})

test_that("derivatives match differences, and have standard errors only if nu exceeds 1", {
  data <- simulate_sine(40)
  at <- data.frame(x = c(0.213, 0.577, data$x[1]))
  for (nu in c(0.7, 1, 1.2, 2, 3.5, 30)) {
    fit <- fit_ridge(y ~ x, data, kernel = kernel_matern(1, nu), lambda = 0.1)
    expected <- (predict(fit, at + 1e-6) - predict(fit, at - 1e-6)) / 2e-6
    expect_close(unname(predict(fit, at, deriv = 1)), unname(expected), 1e-6)
    if (nu <= 1) {
      expect_error(predict(fit, at, deriv = 1, se.fit = TRUE), "too rough")
      next
    }
    # The prior variance of the slope, which no row informs so far away, is nu / (nu - 1).
    far <- predict(fit, data.frame(x = 1e3), deriv = 1, se.fit = TRUE)
    expect_close(unname(far$se.fit), sigma(fit) * sqrt(nu / (nu - 1) / 0.1) / sd(data$x), 1e-9)
  }
})

test_that("a tuned nu maximises the restricted likelihood, and gives the same fit again", {
  for (nu in c(0.4, 1.3)) {
    data <- simulate_matern_field(120, nu)
    fit_with <- function(kernel) {
      fit_ridge(y ~ a + b, data, kernel = kernel, criterion = "reml", scale = FALSE)
    }
    fit <- fit_with(kernel_matern(nu = NULL))
    compute_deviance <- function(logs) {
      nu <- exp(logs[1])
      distances <- compute_distances(as.matrix(data[1:2]), as.matrix(data[1:2]), exp(logs[2]))
      gram <- compute_matern_profile(sqrt(2 * nu) * distances, nu)
      compute_reml_deviance(gram + diag(exp(logs[3]), nrow(data)), data$y)
    }
    logs <- log(c(fit$kernel$nu, fit$kernel$lengthscale, fit$lambda))
    best <- optim(logs, compute_deviance, control = list(maxit = 60))
    expect_lt(compute_deviance(logs) - best$value, 0.05)
    expect_close(fitted(fit_with(fit$kernel)), fitted(fit), 1e-4)
    expect_true("nu" %in% names(fit$tuning))
  }
})

test_that("nu is tuned alone, in a sum, on every back end and in an additive term", {
  data <- simulate_matern_field(90, 0.6)
  kernel <- kernel_matern(nu = NULL)
  dense <- fit_ridge(y ~ a + b, data, kernel = kernel)
  for (solver in c("iterative", "landmark")) {
    fit <- fit_ridge(y ~ a + b, data, kernel = kernel, solver = solver)
    expect_close(fit$kernel$nu, dense$kernel$nu, 1e-6)
    expect_gt(cor(fitted(fit), fitted(dense)), 0.99)
  }
  additive <- fit_additive(y ~ s(a, b, kernel = kernel), data)
  expect_close(additive$kernel$nu, dense$kernel$nu, 0.3)
  alone <- fit_ridge(y ~ a + b, data, kernel = kernel_matern(dense$kernel$lengthscale, NULL))
  expect_close(alone$kernel$nu, dense$kernel$nu, 0.02)
  sum <- fit_ridge(y ~ a + b, data, kernel = kernel + kernel_linear())
  expect_true("nu_1" %in% names(sum$tuning))
})

test_that("an invalid nu, or a free one outside a fit, is an error", {
  for (nu in list(0, -1, Inf, NA, "a", 1:2)) {
    expect_classed_error(kernel_matern(nu = nu), "argument", "`nu`")
  }
  expect_identical(kernel_matern()$nu, 2.5)
  expect_classed_error(kernel_matrix(kernel_matern(1, NULL), 1:3), "kernel", "`nu = NULL`")
  expect_classed_error(kernel_pca(cars, kernel = kernel_matern(nu = NULL)), "kernel", "`nu = NULL`")
})
