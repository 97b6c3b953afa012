# The claims of vignettes/splines.Rmd, on its data.

x <- c(0.5, 1.5, 2.2, 3.5, 5, 6, 7.6, 9)
y <- c(1, 2.6, 2.9, 1.2, 0.4, 1.5, 3.4, 3.1)
grid <- seq(-2, 12, by = 0.02)
smooth <- fit_spline(x, y, lambda = 0.1)
alpha <- unname(coef(smooth, "kernel"))

# The integral of the square of a function that is linear between these values at the knots.
integrate_square <- function(knots, values) {
  left <- values[-length(values)]
  right <- values[-1]
  sum(diff(knots) * (left^2 + left * right + right^2) / 3)
}

test_that("kernel ridge is the closed form's sum of bumps, with df from the eigenvalues", {
  gram <- compute_gaussian_gram(x, x, 1)
  heights <- solve(gram + 0.1 * diag(8), y)
  ridge <- fit_ridge(x, y, kernel_gaussian(1), lambda = 0.1, null_space = ~0, scale = FALSE)
  expect_close(coef(ridge), heights)
  expect_close(predict(ridge, grid), compute_gaussian_gram(grid, x, 1) %*% heights)
  d <- eigen(gram, symmetric = TRUE)$values
  expect_close(ridge$df, sum(d / (d + 0.1)))
})

test_that("X'alpha is the vector of ridge slopes, and the norm is its length", {
  columns <- scale(mtcars[c("wt", "hp", "disp")])
  linear <- fit_ridge(mpg ~ wt + hp + disp, mtcars, kernel = kernel_linear(), lambda = 5)
  slopes <- solve(crossprod(columns) + 5 * diag(3), crossprod(columns, mtcars$mpg))
  expect_close(crossprod(columns, coef(linear, "kernel")), slopes)
  expect_close(coef(linear, "null"), mean(mtcars$mpg))
  expect_close(rkhs_norm(linear)^2, sum(slopes^2))
})

test_that("the spline solves the bordered system, although K is indefinite", {
  gram <- compute_cubic_gram(x, x)
  expect_lt(min(eigen(kernel_matrix(smooth), symmetric = TRUE)$values), -1)
  exact <- fit_dense_reference(gram, cbind(1, x), y, 0.1)
  expect_close(coef(smooth), c(exact$beta, exact$alpha))
  expect_close(predict(smooth, grid), cbind(1, grid, compute_cubic_gram(grid, x)) %*% coef(smooth))
})

test_that("alpha'K alpha is the roughness, and another curve through the fit has more", {
  natural <- splinefun(x, fitted(smooth), method = "natural")
  roughness <- integrate_square(x, natural(x, deriv = 2))
  expect_close(sum(alpha * compute_cubic_gram(x, x) %*% alpha), roughness)
  expect_close(rkhs_norm(smooth)^2, roughness)

  # A cubic spline with other end conditions: the excess is the roughness of the difference.
  other <- splinefun(x, fitted(smooth), method = "fmm")(x, deriv = 2)
  excess <- integrate_square(x, other - compute_distances(x, x) %*% alpha / 2)
  expect_gt(excess, 0.1)
  expect_close(integrate_square(x, other), rkhs_norm(smooth)^2 + excess)
})

test_that("a spline returns a line at any lambda, and Gaussian ridge does not", {
  for (lambda in c(1e-3, 1, 1e6)) {
    expect_close(predict(fit_spline(x, 2 + 3 * x, lambda = lambda), grid), 2 + 3 * grid)
    ridge <- fit_ridge(x, 2 + 3 * x, kernel_gaussian(1), lambda = lambda)
    expect_lt(coef(lm(fitted(ridge) ~ x))[[2]], 3 - 1e-4)
    expect_gt(abs(predict(ridge, 12) - 38), 1)
  }
})

test_that("the ends of the path are the interpolant and the least-squares line", {
  expect_close(
    predict(fit_spline(x, y, lambda = 0), grid), splinefun(x, y, method = "natural")(grid)
  )
  least_squares <- predict(lm(y ~ x), data.frame(x = grid))
  expect_close(predict(fit_spline(x, y, lambda = Inf), grid), least_squares)
  expect_close(predict(fit_spline(x, y, lambda = 1e9), grid), least_squares, 1e-6)
})

test_that("the pieces are cubics that join as a natural spline's do", {
  # Fit a cubic to ten predictions on each piece, the two outer ones included.
  ends <- c(-2, x, 12)
  pieces <- vapply(1:9, function(j) {
    at <- seq(ends[j], ends[j + 1], length.out = 10)
    powers <- qr(outer(at - ends[j], 0:3, "^"))
    expect_close(qr.fitted(powers, predict(smooth, at)), predict(smooth, at))
    qr.coef(powers, predict(smooth, at))
  }, numeric(4))
  third <- 6 * pieces[4, ]
  second_at_start <- 2 * pieces[3, ]
  second_at_end <- second_at_start + third * diff(ends)

  expect_close(pieces[3:4, c(1, 9)], numeric(4), size = 1)
  expect_close(second_at_end[1:8], second_at_start[2:9])
  expect_close(second_at_start[2:9], compute_distances(x, x) %*% alpha / 2)
  expect_close(diff(third), alpha)
  expect_close(diff(third), residuals(smooth) / 0.1)
  expect_close(predict(smooth, grid), splinefun(x, fitted(smooth), method = "natural")(grid))
})

test_that("smooth.spline agrees on the crash data, at the converted lambda and under GCV", {
  skip_if_not_installed("MASS")
  crash <- MASS::mcycle
  actual <- fit_spline(accel ~ times, crash)
  fit_smooth_spline <- function(...) smooth.spline(crash$times, crash$accel, all.knots = TRUE, ...)
  expected <- fit_smooth_spline(lambda = actual$lambda / diff(range(crash$times))^3)
  # smooth.spline is good to about four digits.
  expect_close(predict(actual, expected$x), expected$y, 1e-4)
  expect_close(actual$df, expected$df, 2e-4)

  by_gcv <- update(actual, criterion = "gcv")
  expect_close(by_gcv$df, fit_smooth_spline()$df, 2e-3)
  expect_lt(actual$df, by_gcv$df - 0.5)
})
