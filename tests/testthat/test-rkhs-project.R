# The errors in h(x) = 0, in <s, h> = 0 and in Pythagoras, relative to f.
compute_projection_errors <- function(f, x, parts = rkhs_project(f, x)) {
  norms <- vapply(c(f, parts$span, parts$orthogonal), rkhs_norm, 1)^2
  c(
    max(abs(parts$orthogonal(x))) / max(abs(f(x))),
    abs(c(rkhs_inner(parts$span, parts$orthogonal), sum(norms * c(1, -1, -1)))) / norms[1]
  )
}

test_that("a projection matches the case worked by hand", {
  # Under the linear kernel f is the vector (1, 2, 3), and these inputs span the first two axes.
  f <- rkhs_function(kernel_linear(), rbind(1:3))
  parts <- rkhs_project(f, rbind(c(1, 0, 0), c(2, 0, 0), c(0, 0, 0), c(1, 1, 0), c(3, 1, 0)))
  expect_equal(parts$span(diag(3)), c(1, 2, 0))
  expect_equal(parts$orthogonal(diag(3)), c(0, 0, 3))
  expect_equal(sum(coef(parts$span) != 0), 2)
  expect_identical(rkhs_norm(rkhs_project(f, rbind(c(2, -1, 0)))$span), 0)
})

test_that("every kernel's projection is orthogonal and vanishes at the data, ties included", {
  set.seed(1)
  x <- sample_points(16)
  for (case in make_kernel_cases()) {
    centers <- sample_points(8)
    f <- rkhs_function(case$kernel, centers, sample_finite_norm_alpha(case, centers))
    expect_lt(
      max(compute_projection_errors(f, rbind(x, x[1:4, ]))), 1e-7, label = format(case$kernel)
    )
  }
})

test_that("the span's coefficients solve K alpha = f(x) when K is regular", {
  set.seed(2)
  x <- sample_points(200)
  f <- rkhs_function(kernel_laplace(1), sample_points(5), rnorm(5))
  span <- rkhs_project(f, x)$span
  expect_equal(span$centers, x)
  expect_lt(max(compute_projection_errors(f, x[c(1:200, 1:50), ])), 1e-11)
  expect_close(coef(span), solve(exp(-compute_distances(x, x)), f(x)))
  expect_lt(rkhs_norm(rkhs_project(span, x)$orthogonal), 1e-11 * rkhs_norm(span))
})

test_that("a matrix that rounding makes singular gives a good projection, or says how good", {
  x <- seq(0, 1, length.out = 3000)
  k <- kernel_gaussian(0.2)
  inside <- rkhs_function(k, c(0.123, 0.777), c(1, -2))
  expect_lt(max(expect_silent(compute_projection_errors(inside, x))), 1e-7)
  outside <- rkhs_function(k, 1.6)
  expect_warning(parts <- rkhs_project(outside, x), class = "representer_warning_rounding")
  expect_lt(max(compute_projection_errors(outside, x, parts)[-1]), 1e-6)
  expect_lt(max(abs(parts$orthogonal(x))), 1e-5 * rkhs_norm(parts$span))
})

test_that("under the cubic kernel, the span is the natural spline through the values", {
  f <- rkhs_function(kernel_spline(), c(0, 0.4, 0.8), c(1, -2, 1))
  x <- c(0.1, 0.3, 0.35, 0.9, 1.2)
  grid <- seq(-1, 2, by = 0.1)
  expect_close(rkhs_project(f, x)$span(grid), splinefun(x, f(x), "natural")(grid))
  expect_output(print(rkhs_project(f, x)$span), "plus a polynomial")
  expect_close(rkhs_project(f, 0:1)$span(grid), f(0) + (f(1) - f(0)) * grid)
  expect_close(rkhs_project(f, c(1, 1))$span(grid), rep(f(1), 31))
  set.seed(3)
  for (x in list(runif(2000, -1, 1), seq(-1, 1, length.out = 2e4))) {
    expect_lt(max(compute_projection_errors(f, x)), 1e-7)
  }
})

test_that("a projection rejects bad inputs and too little memory", {
  f <- rkhs_function(kernel_laplace(1), 0)
  expect_classed_error(rkhs_project(f, c(1, NA)), "missing_value")
  expect_classed_error(rkhs_project(f, numeric()), "no_rows")
  expect_classed_error(rkhs_project(f), "argument")
  expect_classed_error(rkhs_project(f, 1:500, rkhs_control(max_memory = 1e5)), "memory", "6 MB")
})
