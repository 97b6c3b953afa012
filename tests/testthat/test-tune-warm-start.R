test_that("a search ends at the grid's minimum from a near, far or invalid warm start", {
  data <- simulate_two_classes(150)
  for (criterion in c("reml", "gcv", "cv")) {
    fit_case <- function(lambda) {
      fit_spline(class ~ u, data, lambda = lambda, criterion = criterion)
    }
    grid <- fit_case(10^seq(2, -5, -0.05))
    design <- replace(rebuild_design(grid), "loss", list(grid$loss))
    settings <- grid[c("loss", "control", "solver")]
    settings$tuning <- resolve_criterion(new_tuning(NULL, NULL, criterion, NULL), grid$loss)
    settings$tuning$cross_validated <- criterion == "cv"
    if (criterion == "cv") settings$tuning$folds <- assign_folds(NULL, design)
    settings$specs <- build_problem(grid$loss, design)
    path <- build_path(design, build_backend(design, grid), settings)
    scanned <- select_multiplier(path, TRUE)
    for (shift in c(-20, -2, 0, 2, 100)) {
      warm_start <- new_warm_start(
        150, log(get_lambda_range(path)$lambda_max / grid$lambda) + shift, is_from_sample = TRUE
      )
      warm_started <- select_multiplier(path, TRUE, warm_start)
      expect_lte(
        fit_case(c(warm_started$statistics[["best_lambda"]], Inf))$tuning$score[2],
        min(grid$tuning$score) * 1.001
      )
      if (shift == 0) expect_lt(length(warm_started$trials$lambda), length(scanned$trials$lambda))
    }
  }
})

test_that("a tuned kernel and lambda are as good as a grid's, and the fit is exact for them", {
  data <- simulate_mixed_data(120)
  for (case in make_loss_cases()[c("poisson", "cox")]) {
    y <- case$draw(2 * sin(6 * data$u))
    tuned <- fit_rkhs(data$u, y, kernel_gaussian(), case$loss, criterion = "reml")
    repeated_result <- fit_rkhs(data$u, y, tuned$kernel, case$loss, tuned$lambda)
    expect_close(tuned$fitted, repeated_result$fitted)
    own <- tuned$tuning$lambda == tuned$lambda &
      tuned$tuning$lengthscale == tuned$kernel$lengthscale
    expect_close(tuned$tuning$score[own], repeated_result$tuning$score)
    scores <- vapply(tuned$kernel$lengthscale * exp(-4:4 / 8), function(lengthscale) {
      lambdas <- tuned$lambda * exp(-15:15 / 5)
      min(fit_rkhs(data$u, y, kernel_gaussian(lengthscale), case$loss, lambdas)$tuning$score)
    }, 1)
    expect_lt(repeated_result$tuning$score, min(scores) + 0.05)
  }
})

test_that("a spline on many rows is warm-started from a sample, in any row order", {
  set.seed(1)
  x <- runif(min_warm_spline_rows)
  y <- rpois(length(x), exp(sin(8 * x)))
  fit_case <- function(x, y, ...) fit_spline(x, y, loss_family(poisson), ...)
  tuned <- fit_case(x, y)
  expect_lt(nrow(tuned$tuning), 9)
  around <- fit_case(x, y, lambda = tuned$lambda * exp(-3:3 / 5))
  expect_lt(min(tuned$tuning$score), min(around$tuning$score) + 0.01)
  expect_close(fit_case(rev(x), rev(y))$lambda, tuned$lambda)
})

test_that("a high-frequency signal too weak for the sample is found on all the rows", {
  set.seed(1)
  x <- runif(min_warm_spline_rows)
  y <- rpois(length(x), exp(sin(4 * x) + 0.08 * sin(110 * x)))
  fit_case <- function(...) fit_spline(x, y, loss_family(poisson), ...)
  tuned <- fit_case()
  expect_lt(
    min(tuned$tuning$score), min(fit_case(lambda = 10^seq(1, -4, -0.5))$tuning$score) + 0.01
  )
  expect_gt(tuned$df, 30)
})

test_that("a sample that cannot be fitted gives no warm start", {
  set.seed(1)
  x <- runif(min_warm_spline_rows)
  status <- replace(0 * x, 1:6, 1) # too few events for the sample to have one
  tuned <- fit_spline(x, new_survival_response(rexp(length(x)), status))
  expect_true(tuned$converged)
})

test_that("a fold's function that diverges on its held-out rows is not a warm start", {
  for (seed in c(51, 91, 114)) {
    set.seed(seed)
    x <- rexp(40)
    means <- exp(1.5 * sin(3 * x))
    sizes <- rgamma(40, 5, 5 / means)
    y <- if (seed == 91) sizes else rpois(40, 2 * means) + 1
    loss <- loss_family(if (seed == 91) Gamma() else poisson("identity"))
    tuned <- expect_silent(fit_spline(x, y, loss, criterion = "cv"))
    expect_close(fitted(tuned), fitted(fit_spline(x, y, loss, tuned$lambda)), 1e-6)
  }
})

test_that("a steep rise below the best lambda does not hide a local minimum before it", {
  set.seed(1)
  x <- c(30, runif(99))
  y <- c(5, rpois(99, exp(1 + 2 * sin(8 * x[-1]))))
  compute_score <- function(...) {
    min(fit_spline(x, y, loss_family(poisson), folds = rep(1:5, 20), ...)$tuning$score)
  }
  expect_lt(compute_score(), compute_score(lambda = 3^(0:6)))
})

test_that("a kernel fit's warm start ends near the scan's minimum, in any row order", {
  set.seed(1)
  row_count <- min_warm_kernel_rows + 100
  x <- matrix(runif(3 * row_count), row_count)
  signal <- 3 * sin(5 * x[, 1]) + 4 * (x[, 2] - 0.5)
  responses <- list(
    factor(signal + rlogis(row_count) > 0), cut(signal + rlogis(row_count), c(-Inf, -1, 1, Inf))
  )
  for (y in responses) {
    fit_case <- function(rows, ...) fit_rkhs(x[rows, ], y[rows], kernel_matern(3, nu = 1.5), ...)
    tuned <- fit_case(seq_len(row_count))
    scanned <- fit_case(seq_len(row_count), criterion = "reml")
    expect_lt(nrow(tuned$tuning), nrow(scanned$tuning))
    expect_lt(abs(log(tuned$lambda / scanned$lambda)), 0.2)
    expect_close(fit_case(sample(row_count))$lambda, tuned$lambda)
    expect_close(tuned$fitted, fit_case(seq_len(row_count), lambda = tuned$lambda)$fitted)
  }
})

test_that("a kernel fit finds a second minimum that its sample lacks", {
  set.seed(1)
  x <- runif(1200)
  y <- rpois(length(x), exp(1 + sin(4 * x) + 0.15 * sin(45 * x)))
  fit_case <- function(...) fit_rkhs(x, y, kernel_gaussian(0.45), loss_family(poisson), ...)
  expect_lt(min(fit_case()$tuning$score), min(fit_case(criterion = "reml")$tuning$score) + 0.2)
})

test_that("conformal residuals from the search's fold states are those of a cold start", {
  set.seed(1)
  x <- matrix(runif(3 * 600), 600)
  y <- sin(5 * x[, 1]) + rnorm(600, sd = 0.2)
  tuned <- fit_svr(x, y, kernel = kernel_gaussian(1))
  fixed <- fit_svr(x, y, kernel = kernel_gaussian(1), lambda = tuned$lambda)
  expect_close(
    predict(tuned, x[1:3, ], interval = "prediction"),
    predict(fixed, x[1:3, ], interval = "prediction"), 1e-5
  )
})
