test_that("an infinite or huge lambda leaves the null-space fit", {
  data <- simulate_sine(50)
  for (name in names(fitters)) {
    model <- lm(if (grepl("spline", name)) y ~ x else y ~ 1, data)
    for (lambda in c(Inf, 1e300, 1e12)) {
      fit <- fitters[[name]](y ~ x, data, lambda = lambda)
      expect_close(predict(fit, data), fitted(model), 1e-9, size = 1)
      expect_close(hatvalues(fit), hatvalues(model), 1e-8)
      expect_close(c(fit$df, fit$objective), c(model$rank, deviance(model)))
    }
  }
})

test_that("a zero or tiny lambda interpolates, with ties averaged", {
  set.seed(1)
  x <- c(1:12, 3, 3, 8)
  y <- rnorm(15)
  weights <- runif(15, 0.5, 2)
  means <- as.vector(tapply(weights * y, x, sum) / tapply(weights, x, sum))
  grid <- seq(0, 13, by = 0.25)
  for (lambda in c(0, 1e-300)) {
    for (solver in c("auto", "direct")) {
      expect_silent(fit <- fit_spline(x, y, lambda = lambda, weights = weights, solver = solver))
      expect_close(predict(fit, grid), splinefun(1:12, means, method = "natural")(grid))
      expect_close(c(fit$df, sum(hatvalues(fit))), c(12, 12))
    }
    expect_silent(
      fit <- fit_ridge(
        x, y, kernel_laplace(3), lambda, weights = weights, null_space = ~0, scale = FALSE
      )
    )
    expect_close(
      predict(fit, grid),
      exp(-compute_distances(grid, 1:12) / 3) %*% solve(
        exp(-compute_distances(1:12, 1:12) / 3), means
      )
    )
  }
})

test_that("at lambda = 0 alpha is the shortest that gives the function", {
  skip_if_not_installed("MASS")
  set.seed(1)
  x <- sample_points(30)
  y <- rnorm(30)
  for (kernel in list(kernel_linear(), kernel_polynomial(2))) {
    expect_silent(fit <- fit_ridge(x, y, kernel, 0, null_space = ~0, scale = FALSE))
    expect_close(coef(fit), MASS::ginv(kernel_matrix(kernel, x)) %*% y)
  }
  x <- c(1:8, 2, 2)
  expect_close(
    coef(fit_spline(x, y[1:10], lambda = 0)),
    coef(fit_spline(x, y[1:10], lambda = 0, solver = "direct"))
  )
})

test_that("covariates stay determined at lambda = 0 when only some vary within ties", {
  set.seed(1)
  data <- data.frame(x = rep(1:10, 2), v = rnorm(20), y = rnorm(20))
  fit_case <- function(solver) {
    fit_spline(y ~ x, data, lambda = 0, null_space = ~ v + sin(x), solver = solver)
  }
  expect_close(coef(fit_case("auto"), "null"), coef(fit_case("direct"), "null"), 1e-8)
})

test_that("a fit warns when rounding prevents interpolation", {
  data <- simulate_sine(100)
  for (lambda in c(0, 1e-300)) {
    expect_warning(
      fit <- fit_ridge(y ~ x, data, kernel_gaussian(1), lambda),
      class = "representer_warning_rounding"
    )
    expect_false(fit$converged)
    expect_lt(sigma(fit), 0.4)
  }
  expect_silent(fit_ridge(sin(3 * x) ~ x, data, kernel_gaussian(1), 0))
})

test_that("a finite-rank kernel at lambda = 1e-12 predicts as lm() does", {
  set.seed(1)
  data <- data.frame(sample_points(200) %*% diag(c(1, 100, 1e4)), y = rnorm(200))
  new <- 2 * data[1:20, ]
  expected <- predict(lm(y ~ ., data), new)
  for (scale in c(TRUE, FALSE)) {
    expect_close(
      predict(fit_ridge(y ~ ., data, kernel_linear(), 1e-12, scale = scale), new), expected, 1e-8, 1
    )
  }
  custom <- kernel_custom(function(x, z) tcrossprod(x, z))
  expect_close(predict(fit_ridge(y ~ ., data, custom, 1e-12, scale = TRUE), new), expected, 1e-8, 1)
  quadratic <- predict(lm(y ~ poly(X1, X2, X3, degree = 2), data), new)
  expect_close(
    predict(fit_ridge(y ~ ., data, kernel_polynomial(2), 1e-12), new), quadratic, 1e-8, 1
  )
})

test_that("a low-rank factor does not change the function far from the data", {
  data <- simulate_sine(300)
  grid <- seq(-2, 3, by = 0.1)
  exact <- fit_dense_reference(
    compute_gaussian_gram(data$x, data$x, 0.4), matrix(1, 300), data$y, 1e-3
  )
  fit <- fit_ridge(y ~ x, data, kernel_gaussian(0.4), 1e-3, scale = FALSE)
  expect_close(
    predict(fit, grid), compute_gaussian_gram(grid, data$x, 0.4) %*% exact$alpha + exact$beta, 1e-8
  )
})

test_that("a degree-8 polynomial on unscaled data terminates, and reports rounding error", {
  expect_warning(
    fit <- fit_ridge(Sepal.Length ~ ., iris[1:4], kernel_polynomial(8), 1e-3, scale = FALSE),
    "misses the data by", class = "representer_warning_rounding"
  )
  expect_true(all(is.finite(predict(fit, iris))))
  expect_classed_error(
    fit_ridge(1e50 * 1:20, 1:20, kernel_polynomial(8), scale = FALSE), "not_finite"
  )
})

test_that("a dense problem beyond max_memory is rejected with its need and a remedy", {
  set.seed(1)
  x <- matrix(rnorm(5e5), ncol = 5)
  expect_classed_error(
    fit_ridge(x, x[, 1], kernel_gaussian(1), solver = "direct"), "memory", "80 GB.*max_memory"
  )
  expect_classed_error(fit_spline(x[, 1:2], x[, 3], solver = "direct"), "memory", "80 GB")
  failing_kernel <- kernel_custom(function(x, z) stop("evaluated"))
  expect_classed_error(fit_ridge(x, x[, 1], failing_kernel, solver = "direct"), "memory", "160 GB")
  small <- rkhs_control(max_memory = 8 * 100^2)
  fit_exact <- function(n) {
    fit_ridge(x[1:n, ], x[1:n, 1], kernel_matern(1), solver = "exact", control = small)
  }
  expect_s3_class(fit_exact(100), "rkhs_fit")
  expect_classed_error(fit_exact(101), "memory")
})

test_that("a low-rank problem needs no dense matrix", {
  data <- simulate_sine(30000)
  fit <- fit_ridge(y ~ x, data, kernel_gaussian(1), 0.1, control = rkhs_control(max_memory = 1e8))
  rows <- 1:50
  x <- data$x / sd(data$x)
  g <- compute_gaussian_gram(x[rows], x, 1) %*% residuals(fit) / 0.1
  expect_close(fitted(fit)[rows], g + coef(fit, "null"), 1e-7)
})

test_that("alpha and the norm stay right at lambda = 0 with tied or nearly tied x", {
  set.seed(1)
  data <- data.frame(x = c(0, 0, 1:6), z = rnorm(8), y = rnorm(8))
  fit_case <- function(data, ...) fit_spline(y ~ x, data, null_space = ~z, ...)
  direct <- fit_case(data, lambda = 0, solver = "direct")
  for (lambda in c(0, 1e-20)) expect_close(coef(fit_case(data, lambda = lambda)), coef(direct))
  data$x[2] <- 1e-9
  expect_close(rkhs_norm(fit_case(data, lambda = 0)), rkhs_norm(direct), 1e-5)
  # The roughness of sin(x) over one cycle is pi, and its ends are already natural.
  x <- c(0, runif(1e5, 0, 2 * pi), 2 * pi)
  expect_close(rkhs_norm(fit_spline(x, sin(x), lambda = 0))^2, pi, 1e-4)
})

test_that("a polynomial kernel on unscaled years keeps its curvature", {
  year <- 2000:2030
  y <- ((year - 2015) / 10)^2
  expect_close(fitted(fit_ridge(year, y, kernel_polynomial(2), 1e-12, scale = FALSE)), y, 1e-4)
})

test_that("nearly equal points are not taken for a tie", {
  x <- c(0, 1e-8, 1, 2, 3)
  y <- c(0, 1, 0, 1, 0)
  fit <- fit_ridge(x, y, kernel_gaussian(1), 1e-8, scale = FALSE, null_space = ~0)
  expect_close(
    predict(fit, -1),
    compute_gaussian_gram(-1, x, 1) %*% solve(compute_gaussian_gram(x, x, 1) + diag(1e-8, 5), y),
    1e-6
  )
})

test_that("a fit warns when one huge value dominates the rest of the matrix", {
  data <- simulate_sine(50)
  expect_rounding <- function(code) expect_warning(code, class = "representer_warning_rounding")
  expect_rounding(fit_ridge(y ~ x, data, kernel_laplace(), weights = c(1e16, rep(1, 49))))
  expect_rounding(
    fit_ridge(
      1.7e9 + 1:50, data$y, 1 * kernel_linear() + 1 * kernel_gaussian(5), 0.01, scale = FALSE
    )
  )
  expect_rounding(
    fit_ridge(c(0, 2.5e-7, 1, 2, 3), c(0, 1, 0, 1, 0), kernel_gaussian(1), 0, scale = FALSE)
  )
})

test_that("whole periods are ties, and an alpha that overflows does no harm", {
  set.seed(1)
  time <- 2020 + 0:29 / 10
  y <- 1e12 * rnorm(30)
  expect_silent(fit <- fit_ridge(time, y, kernel_periodic(1, 0.5), 1e-300))
  expect_close(predict(fit, time), ave(y, 0:29 %% 10))
})
