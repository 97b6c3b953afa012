# The sizes straddle the bandwidth, the tiles and the panels of src/dense, and the null space's
# ranks straddle a block of reflectors.
simulate_dense_problem <- function(row_count, null_rank) {
  set.seed(row_count)
  x <- matrix(runif(3 * row_count), row_count)
  null <- matrix(rnorm(row_count * null_rank), row_count)
  data <- data.frame(y = sin(5 * x[, 1]) + rnorm(row_count, sd = 0.3))
  data[c("x", "null")] <- list(x, null)
  weights <- runif(row_count, 0.5, 2)
  list(
    y = data$y, null = null, weights = weights, gram = exp(-as.matrix(dist(x))),
    fit = function(...) {
      fit_rkhs(
        y ~ x, data, kernel_matern(1, nu = 0.5), ..., weights = weights, scale = FALSE,
        null_space = if (null_rank == 0) ~0 else ~ 0 + null
      )
    }
  )
}

test_that("the band and Cholesky factorisations match a dense solve on every instruction set", {
  shapes <- list(c(3, 1), c(24, 0), c(26, 1), c(49, 0), c(97, 24), c(193, 1), c(420, 51))
  for (shape in shapes) {
    problem <- simulate_dense_problem(shape[1], shape[2])
    solve_reference <- function(lambda) {
      fit_dense_reference(problem$gram, problem$null, problem$y, lambda, problem$weights)
    }
    lambdas <- c(10, 0.3, 0.01)
    references <- lapply(lambdas, solve_reference)
    df <- vapply(references, function(reference) sum(reference$hat), 1)
    gcv <- shape[1] * vapply(references, `[[`, 1, "rss") / (shape[1] - df)^2
    for_each_instruction_set(function(set) {
      path <- problem$fit(lambda = lambdas, criterion = "gcv")
      expect_close(path$tuning$df, df)
      expect_close(path$tuning$score, gcv)
      expect_close(fitted(path), references[[which.min(gcv)]]$fitted)
      single <- problem$fit(lambda = 0.3)
      expect_close(fitted(single), references[[2]]$fitted)
      expect_close(hatvalues(single), references[[2]]$hat)
    })
  }
})

test_that("a weighted solve matches a dense one with a null space of several blocks", {
  problem <- simulate_dense_problem(230, 30)
  reference <- fit_dense_reference(problem$gram, problem$null, problem$y, 0.3, problem$weights)
  fit <- problem$fit(loss = loss_family(gaussian), lambda = 0.15)
  expect_close(fitted(fit), reference$fitted)
  expect_close(fit$df, sum(reference$hat))
})

test_that("dense fits do not depend on the number of threads", {
  problem <- simulate_dense_problem(1100, 2)
  classes <- cut(problem$y, 3)
  fit_cases <- function(threads) {
    control <- rkhs_control(threads = threads)
    list(
      fitted(problem$fit(control = control)), problem$fit(lambda = 0.3, control = control)$df,
      fitted(fit_rkhs(problem$null, classes, kernel_matern(1), lambda = 1, control = control))
    )
  }
  expect_identical(fit_cases(1), fit_cases(2))
})
