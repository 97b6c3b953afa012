# The claims of vignettes/kernels.Rmd, on its data. The closed forms of Mercer's expansion are in
# test-explore-spectrum.R.

k <- kernel_gaussian(0.5)
brownian <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin))

test_that("being within 1 is not a kernel, but a product of kernels is", {
  inputs <- seq(0, 3, by = 0.25)
  within_one <- kernel_custom(function(x, z) abs(outer(x[, 1], z[, 1], "-")) <= 1)
  expect_false(check_kernel(within_one, inputs)$positive_semidefinite)
  expect_true(check_kernel(kernel_laplace(1), inputs)$positive_definite)
  expect_true(check_kernel(kernel_periodic(1, 1) * kernel_gaussian(1.2), inputs)$positive_definite)
})

test_that("sections give the kernel back, and the norm bounds every value", {
  expect_close(rkhs_inner(rkhs_function(k, 1), rkhs_function(k, 1.3)), exp(-0.3^2 / 0.5), 1e-14)
  f <- rkhs_function(k, c(0, 0.8, 2), c(1, -2, 1.5))
  expect_lt(max(abs(f(seq(-2, 4, by = 0.01)))), rkhs_norm(f))
})

test_that("the Brownian norm is the integral of the squared slope", {
  compute_squared_norm <- function(n, curve) {
    x <- seq_len(n) / n
    found <- rkhs_norm(fit_ridge(x, curve(x), brownian, lambda = 0, null_space = ~0))^2
    expect_close(found, n * sum(diff(curve(c(0, x)))^2))
    found
  }
  expect_close(compute_squared_norm(256, function(x) sin(pi * x)), pi^2 / 2, 2e-5)
  # For the root, the integral from 1 / n on is log(n) / 4.
  expect_close(diff(vapply(c(64, 256), compute_squared_norm, 1, sqrt)), log(4) / 4, 1e-4)
})

test_that("the quadratic kernel is ridge on six features", {
  x <- scale(mtcars[c("wt", "hp")])
  design <- cbind(1, sqrt(2) * x, x^2, sqrt(2) * x[, 1] * x[, 2])
  expect_close(kernel_matrix(kernel_polynomial(2), x), tcrossprod(design), 1e-14)
  slopes <- solve(crossprod(design) + 2 * diag(6), crossprod(design, mtcars$mpg))
  fit <- fit_ridge(x, mtcars$mpg, kernel_polynomial(2), 2, null_space = ~0, scale = FALSE)
  expect_close(fitted(fit), design %*% slopes)
  expect_close(rkhs_norm(fit), sqrt(sum(slopes^2)))
})

test_that("partial sums converge to the kernel, and later eigenfunctions cost more", {
  unit <- (1:500 - 0.5) / 500
  expansion <- mercer_expansion(brownian, unit, rank = 20)
  violations <- vapply(c(2, 20), function(terms) {
    at <- (expansion$values * predict(expansion, 0.4))[1:terms]
    max(abs(predict(expansion)[, 1:terms] %*% at - pmin(unit, 0.4)))
  }, 1)
  # The terms left out add up to at most 2 / (pi^2 terms).
  expect_true(all(violations < 2 / (pi^2 * c(2, 20))) && violations[2] < violations[1] / 5)
  expect_close(vapply(as_rkhs_function(expansion), rkhs_norm, 1)^2, 1 / expansion$values)
})

test_that("the spectrum follows the measure, and vanishes for the kernel of equality", {
  grid <- seq(-16, 16, by = 0.05)
  for (sd in c(0.5, 2)) {
    values <- mercer_expansion(kernel_gaussian(1), grid, 0.05 * dnorm(grid, sd = sd), 8)$values
    c <- 1 / (2 * sd^2)
    expect_close(values[-1] / values[-8], rep(1 + c - sqrt(c^2 + 2 * c), 7))
  }
  equal <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], "=="))
  for (n in c(10, 100)) expect_close(mercer_expansion(equal, 1:n / n, rank = 1)$values, 1 / n)
})

test_that("the first kernel component separates two rings", {
  set.seed(1)
  ring <- rep(1:2, each = 150)
  angle <- runif(300, 0, 2 * pi)
  rings <- (c(1, 3)[ring] + rnorm(300, sd = 0.15)) * cbind(cos(angle), sin(angle))
  scores <- kernel_pca(rings, kernel_gaussian(1), rank = 2)$scores[, 1]
  expect_gt(min(scores[ring == 1]), max(scores[ring == 2]))
})

test_that("the witness attains the MMD, which the linear kernel misses and the Gaussian finds", {
  set.seed(2)
  one <- rnorm(150)
  two <- sample(c(-1, 1), 150, replace = TRUE) * 0.95 + rnorm(150, sd = sqrt(1 - 0.95^2))
  difference <- mean_embedding(one, k) - mean_embedding(two, k)
  compute_discrepancy <- function(f) (mean(f(one)) - mean(f(two))) / rkhs_norm(f)
  signs <- rep(c(1, -1), each = 150) / 150
  mmd <- sqrt(sum(signs * compute_gaussian_gram(c(one, two), c(one, two), 0.5) %*% signs))
  expect_close(c(rkhs_norm(difference), compute_discrepancy(difference)), c(mmd, mmd))
  expect_lt(mmd_test(one, two, k)$p.value, 0.01)
  linear <- mmd_test(one, two, kernel_linear())
  expect_close(linear$estimate, abs(mean(one) - mean(two)))
  expect_gt(linear$p.value, 0.05)
  u <- runif(100, -1, 1)
  v <- u^2 + rnorm(100, sd = 0.1)
  expect_gt(cor.test(u, v)$p.value, 0.05)
  expect_lt(hsic_test(u, v)$p.value, 0.01)
  alternatives <- replicate(
    20, compute_discrepancy(difference + rkhs_function(k, rnorm(3), rnorm(3, sd = 0.05)))
  )
  expect_lt(max(alternatives), mmd)
})

test_that("a fit's lowest derivative to jump is the kernel's", {
  x <- c(0.5, 1.5, 2.2, 3.5, 5, 6, 7.6, 9)
  y <- c(1, 2.6, 2.9, 1.2, 0.4, 1.5, 3.4, 3.1)
  # The jumps at x = 5 in the odd derivatives, from a polynomial through each side, over alpha.
  compute_jumps <- function(kernel) {
    fit <- fit_ridge(x, y, kernel, lambda = 10, scale = FALSE)
    steps <- (1 - cospi(0:10 / 10)) / 2
    evaluate_side <- function(offset) {
      powers <- solve(outer(steps, 0:10, "^"), predict(fit, 5 + offset * steps))
      (powers * factorial(0:10) / offset^(0:10))[c(2, 4, 6)]
    }
    (evaluate_side(0.6) - evaluate_side(-0.6)) / coef(fit, "kernel")[[5]]
  }
  expect_close(compute_jumps(kernel_laplace(1))[1], -2, 1e-7)
  expect_close(compute_jumps(kernel_spline())[1:2], c(0, 1), 1e-5)
  expect_close(compute_jumps(kernel_matern(1, 1.5))[1:2], c(0, 4 * sqrt(3)^3), 1e-5)
  expect_close(compute_jumps(kernel_matern(1, 2.5)), c(0, 0, -16 / 3 * sqrt(5)^5), 1e-3)
  expect_close(compute_jumps(kernel_gaussian(1)), numeric(3), 1e-3, size = 16 / 3 * sqrt(5)^5)
})
