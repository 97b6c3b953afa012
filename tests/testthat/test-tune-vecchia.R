build_likelihood <- function(kernel, data, neighbors) {
  control <- rkhs_control(neighbors = neighbors)
  fit <- fit_ridge(
    cbind(y, sin(9 * u)) ~ u + v + group, data, kernel, Inf, null_space = ~v, weights = data$w
  )
  design <- rebuild_design(fit)
  design$shuffle <- seq_len(nrow(data))
  tuning <- resolve_criterion(new_tuning(NULL, NULL, "reml", NULL), loss_squared())
  settings <- list(kernel = kernel, loss = loss_squared(), tuning = tuning, control = control)
  block_data <- build_block_data(design, settings)
  problem <- build_vecchia_problem(block_data, kernel)
  c(add_block_kernel(problem, block_data$design, design$bound), list(design = block_data$design))
}

composite_kernel <- 1 * kernel_matern(c(1, 2, 3), nu = 1.5) * kernel_gaussian(2, columns = "u") +
  0.3 * kernel_laplace(0.5, columns = "v") + 0.1 * kernel_linear(columns = "u")

test_that("the likelihood is the product of the conditionals, and exact with all predecessors", {
  data <- simulate_mixed_data(50)
  for (count in c(4, 49)) {
    problem <- build_likelihood(composite_kernel, data, count)
    block <- problem$blocks[[1]]
    gram <- compute_kernel_matrix(problem$design$bound, take_inputs(problem$design, block$rows))
    covariance <- gram * tcrossprod(block$sqrt_weights) + diag(50)
    root <- t(vapply(1:50, function(i) {
      set <- c(setdiff(problem$terms$neighbors[, i] + 1, 0), i)
      column <- solve(covariance[set, set])[, length(set)]
      replace(numeric(50), set, column / sqrt(column[length(set)]))
    }, numeric(50)))
    if (count == 49) expect_close(crossprod(root), solve(covariance))
    decomposition <- qr(root %*% block$basis)
    log_determinant <- 2 * sum(log(abs(diag(qr.R(decomposition))))) - 2 * sum(log(diag(root)))
    rss <- colSums(qr.resid(decomposition, root %*% block$response)^2)
    actual <- evaluate_blocks(problem, rep(1, problem$width + 3), FALSE)$value
    expect_close(actual, mean(log(rss / 48)) + log_determinant / 48)
  }
})

test_that("the gradient matches central differences, also for a sample of terms with a prior", {
  problem <- build_likelihood(composite_kernel, simulate_mixed_data(70), 5)
  problem$terms$multiplicities <- rep_len(1:3 + 0, 70)
  problem$adjustment[c("has_noise_prior", "prior_rss")] <- list(TRUE, c(0.1, 0.2))
  logs <- sin(seq_len(problem$width + 3))
  for_each_instruction_set(function(set) {
    expected <- vapply(seq_along(logs), function(j) {
      step <- 1e-5 * (seq_along(logs) == j)
      values <- lapply(c(1, -1), function(sign) evaluate_blocks(problem, exp(logs + sign * step)))
      (values[[1]]$value - values[[2]]$value) / 2e-5
    }, 1)
    expect_close(evaluate_blocks(problem, exp(logs))$gradient, expected, 1e-7)
  })
})

test_that("a sample of the terms stands for all the rows", {
  expect_identical(sample_likelihood_terms(100), list(rows = 1:100, multiplicities = rep(1, 100)))
  terms <- sample_likelihood_terms(1e5)
  expect_equal(sum(terms$multiplicities), 1e5)
  expect_close(length(terms$rows), complete_likelihood_rows * (1 + log(40)), 1e-3)
})

test_that("tuning with every predecessor finds the dense fit's parameters", {
  data <- simulate_mixed_data(60)
  fit_with <- function(solver, ...) {
    fit_ridge(
      y ~ u + v, data, kernel_matern(nu = 1.5), solver = solver, ...,
      control = rkhs_control(neighbors = 59)
    )
  }
  actual <- fit_with("vecchia")
  expected <- fit_with("direct")
  expect_close(actual$kernel$lengthscale, expected$kernel$lengthscale, 0.02)
  expect_close(actual$df, expected$df, 0.02)
  expect_match(capture_print(actual), "Vecchia's approximation of the marginal likelihood")
  expect_close(fit_with("vecchia", df = 9)$df, 9, 1e-2)
  expect_close(
    fitted(fit_with("vecchia", criterion = "gcv")), fitted(fit_with("direct", criterion = "gcv")),
    0.02
  )
})

test_that("a long series gives back the range, sill and nugget that simulated it", {
  set.seed(1)
  n <- 25000
  signal <- stats::filter(rnorm(n, sd = sqrt(1 - exp(-2 / 20))), exp(-1 / 20), "recursive")
  y <- c(signal) + rnorm(n, sd = 0.5)
  expect_message(
    fit <- fit_ridge(seq_len(n), y, kernel_laplace(), scale = FALSE),
    class = "representer_message_vecchia"
  )
  expect_close(fit$kernel$lengthscale, 20, 0.15)
  expect_close(fit$lambda, 0.25, 0.15)
  expect_close(sigma(fit), 0.5, 0.03)
})
