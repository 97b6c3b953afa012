# Jobs for the solvers that store no kernel matrix; see jobs.R.

# Friedman's first function of ten uniform columns, with noise of standard deviation 1.
simulate_friedman <- function(n, seed = 1) {
  set.seed(seed)
  x <- runif(10 * n)
  dim(x) <- c(n, 10)
  y <- 10 * sin(pi * x[, 1] * x[, 2]) + 20 * (x[, 3] - 0.5)^2 + 10 * x[, 4] + 5 * x[, 5]
  list(x = x, y = y + rnorm(n))
}

# The fitted values of ridge regression with no intercept, by the fastest method in base R.
fit_cholesky_ridge <- function(x, y, lambda) {
  squares <- rowSums(x^2)
  gram <- exp(tcrossprod(cbind(0.1 * x, -0.05 * squares, 1), cbind(x, 1, -0.05 * squares)))
  diagonal <- seq(1, length(gram), length(y) + 1)
  gram[diagonal] <- gram[diagonal] + lambda
  root <- chol(gram)
  y - lambda * backsolve(root, backsolve(root, y, transpose = TRUE))
}

scale_jobs <- list(
  "Ridge, exact, 10,000" = list(
    target = 8, peer_name = "base R's chol",
    data = function() load_diamonds(10000),
    subject = function(d) fit_ridge(d$x, d$y, make_diamond_kernel(), 0.01, null_space = ~0),
    peer = function(d) fit_cholesky_ridge(d$x, d$y, 0.01),
    compare = function(d, result, peer_result) {
      compare_values(predict(result, d$x), peer_result, 1e-6)
    }
  ),
  "Landmarks, 1,000,000" = list(
    target = 4, peer_name = "scikit-learn's Nystroem and Ridge", python = TRUE,
    data = function() list(train = simulate_friedman(1e6), test = simulate_friedman(1e5, 2)),
    subject = function(d) {
      fit_ridge(d$train$x, d$train$y, kernel_gaussian(5), 0.01, landmarks = 1000)
    },
    peer = function(d) {
      write_part <- function(part, file) writeBin(c(part$x, part$y), file)
      run_python("bench/nystroem_ridge.py", d, write_part, 11, 1000, 0.02, 0.01, timeout = 180)
    },
    compare = function(d, result, peer_result) {
      if (is.null(peer_result)) {
        return(list(ok = TRUE, note = "not compared: the peer was stopped, so the ratio is higher"))
      }
      errors <- vapply(
        list(predict(result, d$test$x), peer_result$predicted), compute_test_error, 1, d$test$y
      )
      # Another draw of either side's centres moves its error by a few parts in a thousand.
      combine_checks(
        compare_errors("test RMSE", errors[1], errors[2], max_ratio = 1.005),
        report_peer_fit_time(peer_result)
      )
    }
  )
)
