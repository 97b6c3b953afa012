# The claims of vignettes/theorem.Rmd, on its data.

x <- c(1, 2.5, 4, 5.5, 8, 9)
y <- c(0.8, 1.5, 0.3, -0.9, 0.6, 1.1)
k <- kernel_gaussian(0.7)
gram <- compute_gaussian_gram(x, x, 0.7)
fit_without_null_space <- function(y, ...) fit_rkhs(x, y, k, ..., null_space = ~0, scale = FALSE)
fit <- fit_without_null_space(y, lambda = 0.1)
centers <- c(0.3, 1.8, 3.2, 4.9, 6.8, 8.6)
heights <- c(-0.6, 1.9, -0.7, -1, 1.4, 0.9)
f <- rkhs_function(k, centers, heights)
s <- rkhs_project(f, x)$span
h <- rkhs_project(f, x)$orthogonal

test_that("each step of the proof holds", {
  values <- drop(compute_gaussian_gram(x, centers, 0.7) %*% heights)
  expect_close(rkhs_inner(f, rkhs_function(k, 2.5)), values[2], 1e-14)
  grid <- seq(-1, 11, by = 0.1)
  expect_close(s(grid) + h(grid), f(grid), 1e-14)
  expect_close(c(rkhs_inner(s, h), h(x)), numeric(7), 1e-14, size = 1)
  expect_gt(max(abs(h(grid))), 1)
  total_norm_squared <- sum(heights * compute_gaussian_gram(centers, centers, 0.7) %*% heights)
  finite <- sum(values * solve(gram, values))
  expect_close(
    vapply(c(f, s, h), rkhs_norm, 1)^2, c(total_norm_squared, finite, total_norm_squared - finite),
    1e-13
  )
  expect_close(coef(s) %*% gram %*% coef(s), finite, 1e-13)
  loss <- sum((y - values)^2)
  expect_close(
    unlist(rkhs_objective(fit, f)),
    c(loss, 0.1 * total_norm_squared, loss + 0.1 * total_norm_squared), 1e-13
  )
  expect_close(unlist(rkhs_objective(fit, s)), c(loss, 0.1 * finite, loss + 0.1 * finite), 1e-13)
})

test_that("a projection gains lambda |h|^2 and never beats the fit, which optim() finds too", {
  set.seed(1)
  for (trial in 1:20) {
    incumbent_value <- as_rkhs_function(fit) + rkhs_function(k, runif(5, 0, 10), rnorm(5, sd = 0.2))
    parts <- rkhs_project(incumbent_value, x)
    projected <- rkhs_objective(fit, parts$span)$total
    expect_close(
      rkhs_objective(fit, incumbent_value)$total - projected, 0.1 * rkhs_norm(parts$orthogonal)^2
    )
    expect_gt(projected, fit$objective)
  }
  compute_objective <- function(alpha) {
    sum((y - gram %*% alpha)^2) + 0.1 * sum(alpha * gram %*% alpha)
  }
  found <- optim(numeric(6), compute_objective, method = "BFGS", control = list(reltol = 1e-14))
  expect_close(found$par, coef(fit), 1e-6)
})

test_that("a step along h costs something under the squared norm, and nothing inside a ball", {
  ball <- fit_without_null_space(y, penalty = penalty_ball(3))
  expect_close(coef(as_rkhs_function(ball)), solve(gram, y))
  max_step <- sqrt(9 - sum(y * solve(gram, y))) / rkhs_norm(h)
  compute_total <- function(fit, step) rkhs_objective(fit, as_rkhs_function(fit) + step * h)$total
  for (step in c(-1, -0.9, 0.01, 0.9, 1) * max_step) {
    expect_close(compute_total(fit, step) - fit$objective, 0.1 * step^2 * rkhs_norm(h)^2)
    expect_lt(compute_total(ball, step), 1e-20)
  }
  expect_equal(compute_total(ball, 1.01 * max_step), Inf)
})

test_that("the unpenalised logistic loss has no minimum, and a penalised one has", {
  expect_warning(
    logistic <- fit_without_null_space(y > 0.5, loss_logistic(), 0),
    class = "representer_warning_no_minimiser"
  )
  separating <- rkhs_function(k, x, solve(gram, ifelse(y > 0.5, 1, -1)))
  for (multiple in c(1, 10, 100)) {
    expect_close(rkhs_objective(logistic, multiple * separating)$total, 6 * log1p(exp(-multiple)))
  }
  expect_true(fit_without_null_space(y > 0.5, loss_logistic(), 1e-3)$converged)
})

test_that("the linear kernel's matrix has the rank of X, and two alphas give one function", {
  inputs <- cbind(c(1, 0, 1, 2, -1), c(0, 1, 1, -1, 3))
  expect_equal(check_kernel(kernel_linear(), inputs)$rank, 2)
  expect_equal(check_kernel(kernel_linear(), t(inputs))$rank, 2)
  one <- rkhs_function(kernel_linear(), inputs, c(1, 1, 0, 0, 0))
  two <- rkhs_function(kernel_linear(), inputs, c(0, 0, 1, 0, 0))
  new <- rbind(c(0.3, -2), c(10, 7))
  expect_equal(rkhs_norm(one - two), 0)
  expect_equal(cbind(one(new), two(new)), cbind(rowSums(new), rowSums(new)))
  parts <- rkhs_project(one, rbind(c(1, 0), c(2, 0)))
  expect_equal(cbind(parts$span(new), parts$orthogonal(new)), new)
})

test_that("the Gaussian matrix is definite, with the stated determinant, but for rounding", {
  expect_true(check_kernel(k, x)$positive_definite)
  check_uniform_grid <- function(n) check_kernel(k, seq(1, 9, length.out = n))
  j <- 1:14
  exact <- sum((15 - j) * log(-expm1(-j * (8 / 14 / 0.7)^2)))
  expect_close(sum(log(check_uniform_grid(15)$eigenvalues)), exact)
  dense_grid <- check_uniform_grid(60)
  expect_true(dense_grid$positive_semidefinite && !dense_grid$positive_definite)
  expect_lt(min(dense_grid$eigenvalues), 0)
  inputs <- seq(1, 9, length.out = 60)
  close <- rkhs_project(rkhs_function(k, c(3.3, 6.1), c(1, -1)), inputs)
  expect_lt(sum(coef(close$span) != 0), 45)
  expect_lt(max(abs(close$orthogonal(inputs))), 1e-10)
})
