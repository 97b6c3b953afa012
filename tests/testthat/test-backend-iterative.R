test_that("conjugate gradients solve the bordered system under every kernel", {
  set.seed(1)
  x <- cbind(sample_points(260), d = rnorm(260))
  x[1:5, ] <- x[6:10, ]
  new <- cbind(sample_points(4), d = 1:4)
  weights <- runif(260, 0.3, 3)
  y <- sin(3 * x[, 1]) + x[, 4] + rnorm(260, sd = 0.3)
  # `max_memory` limits the preconditioner to 50 columns.
  control <- rkhs_control(max_memory = 1e6)
  for (case in make_kernel_cases()) {
    fit <- fit_ridge(
      x, y, restrict_kernel_columns(case$kernel, letters[1:3]), 0.05,
      null_space = ~d, weights = weights, scale = FALSE, solver = "iterative", control = control
    )
    expected <- fit_dense_reference(
      make_case_kernel(case)(x, x), make_case_null_space(case)(x), y, 0.05, weights
    )
    expect_close(predict(fit, x), expected$fitted, 1e-7)
    expect_close(coef(fit, "kernel"), expected$alpha, 1e-6)
    expect_close(fit$objective, expected$rss + 0.05 * expected$norm_squared, 1e-9)
    expect_close(fit$df, sum(expected$hat), 0.05)
    covariance <- compute_dense_covariance(
      make_case_kernel(case), make_case_null_space(case), x, new, 0.05, weights
    )
    expect_close(predict(fit, new, se.fit = TRUE)$se.fit / sigma(fit), sqrt(diag(covariance)), 1e-6)
  }
  expect_match(capture_print(fit), "df and the criterion are estimates")
})

test_that("every smooth loss meets its optimality conditions by conjugate gradients", {
  set.seed(1)
  x <- sample_points(150)
  z <- rnorm(150)
  weights <- runif(150, 0.3, 3)
  signal <- sin(3 * x[, 1]) + x[, 2] * x[, 3] + z / 3
  kernels <- make_kernel_cases()
  cases <- Filter(function(case) is.null(case$slopes), make_loss_cases())
  for (k in seq_along(cases)) {
    y <- cases[[k]]$draw(signal)
    for (kernel in kernels[seq(k %% 3 + 1, length(kernels), 3)]) {
      fit <- fit_rkhs(
        data.frame(x, z), y, restrict_kernel_columns(kernel$kernel, colnames(x)), cases[[k]]$loss,
        0.05,
        null_space = ~z, weights = weights, scale = FALSE, solver = "iterative",
        control = rkhs_control(max_memory = 7e5)
      )
      expect_true(fit$converged)
      link <- predict(fit, data.frame(x, z), "link")
      null <- make_case_null_space(kernel)(cbind(x, z))
      expect_optimal(
        fit, cases[[k]], y, link, kernel$define(x, x), null, weights, label = names(cases)[k]
      )
    }
  }
})

test_that("estimated criteria choose nearly the lambda that exact ones do", {
  skip_on_cran()
  data <- simulate_friedman(1700)
  class <- factor(data$y > 14)
  for (kernel in list(kernel_gaussian(5), kernel_matern(8, 1.5))) {
    for (criterion in c("reml", "gcv")) {
      fit <- fit_ridge(data$x, data$y, kernel, criterion = criterion, solver = "iterative")
      fit_exact <- function(lambda) fit_ridge(data$x, data$y, kernel, lambda, criterion = criterion)
      same <- fit_exact(fit$lambda * c(1, 1e9))
      expect_close(fitted(fit), fitted(same), 1e-7)
      expect_close(fit$df, same$df, 0.02)
      # As variances: the estimate is within 2% of the criterion, and costs it less than 0.5%.
      get_fit_value <- function(fit) {
        score <- min(fit$tuning$score, na.rm = TRUE)
        if (criterion == "reml") 2 * score / 1700 else log(score)
      }
      expect_lt(abs(get_fit_value(fit) - get_fit_value(same)), 0.02)
      expect_lt(get_fit_value(same) - get_fit_value(fit_exact(NULL)), 0.005)
    }
  }
  target_df_fit <- fit_ridge(data$x, data$y, kernel, df = 300, solver = "iterative")
  expect_close(fit_ridge(data$x, data$y, kernel, target_df_fit$lambda)$df, 300, 0.02)
  grid <- 10^-(0:4)
  expect_identical(
    fit_ridge(data$x, data$y, kernel, grid, solver = "iterative")$lambda,
    fit_ridge(data$x, data$y, kernel, grid)$lambda
  )
  rows <- 1:700
  tuned <- lapply(c("iterative", "direct"), function(solver) {
    fit_rkhs(data$x[rows, ], class[rows], kernel_gaussian(5), solver = solver)
  })
  expect_close(tuned[[1]]$lambda, tuned[[2]]$lambda, 0.1)
})

test_that("the search finds a local minimum and a df beyond the preconditioner's rank", {
  skip_on_cran()
  set.seed(1)
  x <- matrix(runif(2400), 1200)
  y <- sin(6 * x[, 1]) + cos(50 * x[, 1]) * cos(50 * x[, 2]) / 2 + rnorm(1200, sd = 0.1)
  # `max_memory` allows 150 columns; the best fit has over 600 df.
  control <- rkhs_control(max_memory = 6e6, max_iterations = 1000)
  fit_case <- function(...) fit_spline(x, y, ..., criterion = "gcv")
  fit_iteratively <- function(...) fit_case(..., solver = "iterative", control = control)
  expect_close(fit_iteratively()$df, fit_case()$df, 0.1)
  grid <- 10^(0:-6)
  expect_identical(fit_iteratively(lambda = grid)$lambda, fit_case(lambda = grid)$lambda)
  expect_close(fit_case(lambda = fit_iteratively(df = 500)$lambda)$df, 500, 0.02)
})

test_that("hat values are exact while the matrix fits, and then close", {
  skip_on_cran()
  data <- simulate_friedman(1700)
  fit_case <- function(...) fit_ridge(data$x, data$y, kernel_gaussian(5), 0.01, ...)
  exact <- fit_case()
  iterated <- fit_case(solver = "iterative")
  expect_close(hatvalues(iterated), hatvalues(exact))
  low_memory <- fit_case(control = rkhs_control(max_memory = 2.2e7))
  expect_message(estimates <- hatvalues(low_memory), "estimates")
  expect_close(sum(estimates), low_memory$df)
  expect_close(estimates, hatvalues(exact), 0.05)
  for (rows in list(1:3, 1:30)) {
    compute_standard_errors <- function(fit) {
      predict(fit, data$x[rows, ], se.fit = TRUE)$se.fit / sigma(fit)
    }
    expect_close(compute_standard_errors(iterated), compute_standard_errors(exact), 1e-6)
  }
})

test_that("an iterative fit depends on neither threads, row order nor the RNG state", {
  skip_on_cran()
  data <- simulate_friedman(1700)
  y <- cbind(a = data$y, b = data$x[, 1] + rnorm(1700))
  fit_case <- function(rows, ...) {
    fit_ridge(data$x[rows, ], y[rows, ], kernel_matern(6), solver = "iterative", ...)
  }
  before <- .Random.seed
  first <- fit_case(1:1700)
  expect_identical(.Random.seed, before)
  expect_identical(fit_case(1:1700, control = rkhs_control(threads = 1))$fitted, first$fitted)
  expect_close(predict(fit_case(1700:1), data$x), fitted(first), 1e-6)
  for_each_instruction_set(function(set) {
    expect_close(fitted(fit_case(1:1700)), fitted(first), 1e-6, label = set)
  })
})

test_that("what conjugate gradients cannot do is rejected", {
  data <- simulate_friedman(400)
  fit_case <- function(...) fit_rkhs(data$x, data$y, kernel_laplace(3), ..., solver = "iterative")
  expect_classed_error(fit_case(criterion = "loocv"), "unsupported", "gcv")
  expect_classed_error(
    fit_case(control = rkhs_control(max_memory = 1e6)), "memory", "iterative fit of 400"
  )
})

test_that("where conjugate gradients fail, the direct solver makes the fit with a message", {
  data <- simulate_friedman(400)
  expect_fallback <- function(cause, ...) {
    fit_case <- function(...) fit_rkhs(data$x, data$y, kernel_laplace(3), ...)
    expect_message(
      actual <- fit_case(..., solver = "iterative"), cause, class = "representer_message_solver"
    )
    expect_identical(actual$solver, "direct")
    expect_close(fitted(actual), fitted(fit_case(...)), 1e-6)
  }
  expect_fallback("quantile", loss_quantile(), lambda = 1)
  expect_fallback("positive", lambda = 0)
  expect_fallback("too small", lambda = 1e-300)
  expect_fallback("`max_iterations` = 3", lambda = 1e-4, control = rkhs_control(max_iterations = 3))

  data <- simulate_friedman(1000)
  expect_warning(
    approximate <- fit_ridge(
      data$x, data$y, kernel_laplace(3), 0,
      solver = "iterative", control = rkhs_control(max_memory = 4e6)
    ),
    "max_memory", class = "representer_warning_solver"
  )
  expect_identical(approximate$solver, "landmark")
})

test_that("the iterative solver reaches the limits of a vanishing lambda", {
  set.seed(1)
  fit_case <- function(...) suppressMessages(fit_rkhs(..., solver = "iterative"))
  x <- matrix(rnorm(600), 200)
  y <- drop(x %*% 1:3) + rnorm(200)
  counts <- rpois(200, exp(x[, 1] / 2))
  tied <- rep(1:10, 20)
  for (lambda in c(1e-8, 1e-12, 1e-300, 0)) {
    expect_close(
      predict(fit_case(x, y, kernel_linear(), lambda = lambda), x), fitted(lm(y ~ x)), 1e-8
    )
    poisson_fit <- fit_case(x, counts, kernel_linear(), loss_family(poisson()), lambda)
    expect_close(fitted(poisson_fit), fitted(glm(counts ~ x, family = poisson())), 1e-7)
    expect_close(fitted(fit_case(tied, y, kernel_laplace(1), lambda = lambda)), ave(y, tied), 1e-6)
  }
  expect_warning(
    fit_case(x, factor(x[, 1] > 0), kernel_linear(), lambda = 0),
    class = "representer_warning_no_minimiser"
  )
  expect_warning(
    fit_case(Sepal.Length ~ ., iris[1:4], kernel_polynomial(8), lambda = 1, scale = FALSE),
    class = "representer_warning_rounding"
  )
})

test_that("a wide kernel's stored matrix gives the direct solver's fit", {
  set.seed(1)
  x <- matrix(rnorm(1250 * 30), 1250)
  y <- sin(x[, 1]) + rnorm(1250)
  fit_case <- function(rows, ...) fit_ridge(x[rows, ], y[rows], kernel_gaussian(6), 0.5, ...)
  for (rows in list(1:1250, rep_len(1:1250, 1600))) { # an even and an odd number of blocks
    expect_close(fitted(fit_case(rows, solver = "iterative")), fitted(fit_case(rows)), 1e-7)
  }
})
