test_that("scores match their definitions, and the tuned lambda minimises them", {
  data <- simulate_mixed_data(80)
  data$u[1:6] <- data$u[7:12]
  problems <- list(
    list(kernel_spline(), compute_cubic_gram(data$u, data$u), cbind(1, data$u, data$v), "auto"),
    list(kernel_spline(), compute_cubic_gram(data$u, data$u), cbind(1, data$u, data$v), "direct"),
    list(kernel_laplace(1), exp(-compute_distances(data$u, data$u)), cbind(1, data$v), "auto"),
    list(kernel_polynomial(3), (tcrossprod(data$u) + 1)^3, cbind(1, data$v), "auto")
  )
  for (problem in problems) {
    for (criterion in c("reml", "gcv", "modified_gcv", "loocv")) {
      fit_case <- function(lambda) {
        fit_rkhs(
          y ~ u, data, problem[[1]],
          lambda = lambda, criterion = criterion, null_space = ~v, weights = w, scale = FALSE,
          solver = problem[[4]]
        )
      }
      compute_score <- function(lambda) {
        compute_dense_score(criterion, problem[[2]], problem[[3]], data$y, lambda, data$w)
      }
      grid <- 10^seq(-4, 3, by = 0.25)
      scores <- vapply(grid, compute_score, 1)
      label <- paste(format(problem[[1]]), problem[[4]], criterion)
      expect_equal(fit_case(grid)$tuning$score, scores, tolerance = 1e-8, label = label)
      expect_identical(fit_case(grid)$lambda, grid[which.min(scores)], label = label)
      expect_close(fit_case(0.3)$tuning$score, compute_score(0.3), label = label)
      # The dense scores are too noisy to locate a flat minimum, so the checked ones do.
      around <- log(grid[which.min(scores)]) + c(-1, 1)
      best <- optimize(function(t) fit_case(exp(t))$tuning$score, around, tol = 1e-7)
      expect_close(fit_case(NULL)$lambda, exp(best$minimum), 1e-4, label = label)
      expect_close(compute_score(fit_case(NULL)$lambda), best$objective, label = label)
    }
  }
})

test_that("the leave-one-out score is the error of refitting without each row", {
  data <- simulate_sine(15)
  errors <- vapply(
    1:15, function(i) data$y[i] - predict(fit_spline(y ~ x, data[-i, ], lambda = 0.01), data[i, ]),
    1
  )
  expect_close(
    fit_spline(y ~ x, data, lambda = 0.01, criterion = "loocv")$tuning$score, mean(errors^2)
  )
})

test_that("the lowest of several local minima is found", {
  for (seed in 1:20) {
    set.seed(seed)
    x <- runif(150)
    y <- sin(2 * pi * x) + 0.25 * sin(30 * pi * x) + rnorm(150, sd = 0.35)
    tuned <- fit_spline(x, y, criterion = "gcv")
    scanned <- fit_spline(x, y, lambda = 10^seq(-12, 2, by = 0.02), criterion = "gcv")
    expect_lte(min(tuned$tuning$score), min(scanned$tuning$score) * (1 + 1e-10))
  }
})

test_that("a target df is met, and an unattainable one gives the range", {
  data <- simulate_sine(1000)
  for (df in c(2, 2.0001, 3, 50, 999.5)) {
    fit <- fit_spline(y ~ x, data, df = df)
    expect_close(c(fit$df, sum(hatvalues(fit))), c(df, df), 1e-6, size = 1)
  }
  ten <- transform(data[1:50, ], x = rep(1:10, 5))
  for (solver in c("auto", "direct")) {
    expect_close(fit_spline(y ~ x, ten, df = 10, solver = solver)$df, 10, 1e-6, size = 1)
    expect_classed_error(fit_spline(y ~ x, ten, df = 20, solver = solver), "df", "between 2 and 10")
    expect_classed_error(fit_spline(y ~ x, ten, df = 1, solver = solver), "df", "between 2 and 10")
  }
  expect_close(fit_ridge(y ~ x, data[1:100, ], df = 30)$df, 30, 1e-6, size = 1)
  expect_classed_error(fit_ridge(y ~ x, ten, df = 20), "df", "between 1 and 10")
})

test_that("tuned curves do not depend on units", {
  data <- simulate_sine(120)
  for (name in names(fitters)) {
    for (criterion in c("reml", "gcv", "loocv")) {
      fit_curve <- function(x, y) fitted(fitters[[name]](x, y, criterion = criterion))
      expected <- fit_curve(data$x, data$y)
      changed <- cbind(
        fit_curve(1000 * data$x, data$y), fit_curve(data$x / 1000 + 50, data$y),
        fit_curve(data$x, data$y * 1e6) / 1e6, fit_curve(data$x, data$y + 1e9) - 1e9
      )
      expect_close(changed, rep(expected, 4), 1e-6, sd(data$y), paste(name, criterion))
    }
  }
  sites <- sample_points(120, 2)
  y <- sin(3 * sites[, 1]) + data$y
  expect_close(fitted(fit_spline(1000 * sites, y)), fitted(fit_spline(sites, y)), 1e-6, sd(y))
  expect_close(
    fitted(fit_spline(data$x, data$y * 1e-200)) * 1e200, fitted(fit_spline(data$x, data$y)), 1e-6
  )
})

test_that("a response that the null space fits gives the null-space model", {
  x <- simulate_sine(30)$x
  for (fit in fitters) {
    expect_silent(constant <- fit(x, rep(0.1, 30)))
    expect_identical(constant$lambda, Inf)
    expect_close(predict(constant, c(-5, 5)), c(0.1, 0.1), 1e-13)
  }
  for (lambda in list(NULL, 0, 1e-6, 1e6)) {
    expect_close(coef(fit_spline(x, 2 - 3 * x, lambda = lambda), "null"), c(2, -3))
  }
})

test_that("the search goes on below the spectrum while the residuals are tiny", {
  set.seed(1)
  x <- rep(1:5, each = 10)
  noise <- 1e-5 * rnorm(50)
  y <- c(0, 3, 1, 4, 0)[x] + noise
  for (solver in c("auto", "direct")) {
    expect_close(sigma(fit_spline(x, y, solver = solver)), sigma(lm(y ~ factor(x))), 1e-3)
  }
  expect_close(sigma(fit_ridge(x, 3 * x + noise, kernel_linear())), sigma(lm(noise ~ x)), 1e-3)
})

test_that("a covariate that absorbs a close pair does not mislead the search", {
  for (seed in 40:49) {
    set.seed(seed)
    data <- data.frame(x = c(0, 1e-9, 1:10), z = rnorm(12))
    data$y <- sin(data$x / 2) + data$z + 0.3 * rnorm(12)
    for (criterion in c("reml", "gcv")) {
      fit_case <- function(solver) {
        fit_spline(y ~ x, data, null_space = ~z, criterion = criterion, solver = solver)
      }
      expect_close(fitted(fit_case("auto")), fitted(fit_case("direct")), 1e-3)
    }
  }
})

test_that("a choice with no finite score warns", {
  expect_warning(
    fit_spline(y ~ x, simulate_sine(50), lambda = c(0, 1e-14)),
    class = "representer_warning_criterion"
  )
})
