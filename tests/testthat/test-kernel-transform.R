# A Matern kernel of 2 asinh((a - 0.1) / 0.5), two steps of `c`, and `b` as it is.
make_transformed_kernel <- function() {
  kernel <- kernel_matern(c(a = 1, b = 2, c = 3), 1.5)
  kernel$transform <- new_transform(
    c("a", "b", "c"), c(1L, 3L, 3L), c("asinh", "sigmoid", "sigmoid"), c(0.1, -0.3, 0.4),
    c(0.5, 0.2, 0.3), c(2, 1, 3)
  )
  kernel
}

compute_transformed_gram <- function(x, z) {
  compute_sigmoid <- function(t) t / sqrt(1 + t^2)
  map_points <- function(x) {
    cbind(
      2 * asinh((x[, "a"] - 0.1) / 0.5), x[, "b"] / 2, compute_sigmoid((x[, "c"] + 0.3) / 0.2) / 3,
      compute_sigmoid((x[, "c"] - 0.4) / 0.3)
    )
  }
  s <- sqrt(3) * compute_distances(map_points(x), map_points(z))
  (1 + s) * exp(-s)
}

test_that("a transformed kernel has the values of its formula, with columns matched by name", {
  set.seed(1)
  x <- sample_points(20)
  kernel <- make_transformed_kernel()
  expect_close(kernel_matrix(kernel, x), compute_transformed_gram(x, x))
  expect_close(kernel_matrix(kernel, x[, 3:1]), compute_transformed_gram(x, x))
  remote <- cbind(a = 0, b = 0, c = c(1e9, 1e300))
  expect_close(kernel_matrix(kernel, remote), matrix(1, 2, 2))
  expect_match(format(kernel), "transform = asinh(a) & steps(c)", fixed = TRUE)
})

test_that("a fit transforms the standardised columns, and has their derivatives", {
  set.seed(1)
  x <- 10 * sample_points(40) + 5
  y <- sin(x[, "a"] / 3) + x[, "c"] / 10 + rnorm(40, sd = 0.1)
  fit <- fit_ridge(x, y, make_transformed_kernel(), lambda = 0.1)
  gram <- compute_transformed_gram(scale(x), scale(x))
  expect_close(unname(fitted(fit)), fit_dense_reference(gram, matrix(1, 40), y, 0.1)$fitted)
  new <- x[1:5, ] + 0.3
  for (name in colnames(x)) {
    step <- outer(rep(1e-4, 5), colnames(x) == name)
    expected <- (predict(fit, new + step) - predict(fit, new - step)) / 2e-4
    expect_close(predict(fit, new, deriv = 1)[, name], expected, 1e-6)
  }
})

test_that("a transform is refused on other columns", {
  kernel <- make_transformed_kernel()
  kernel$lengthscale <- 1
  data <- data.frame(a = 1:9, b = 9:1, c = sqrt(1:9), d = 0, y = sin(1:9))
  expect_classed_error(fit_ridge(y ~ a + b, data, kernel), "kernel", "learned for")
  expect_classed_error(fit_ridge(y ~ a + b + d, data, kernel), "kernel", "learned for")
  data$c <- gl(3, 3)
  expect_classed_error(fit_ridge(y ~ a + b + c, data, kernel), "kernel", "another type")
})

test_that("a skewed column is made symmetric, and another is compressed only far out", {
  z <- qlnorm(ppoints(500))
  for (column in list(z, -rev(z))) {
    part <- learn_compression(column)
    expect_identical(part$shape, "asinh")
    expect_lt(abs(compute_skewness(asinh((column - part$center) / part$width))), 0.5)
  }
  expect_equal(compute_skewness(c(0, 0, 3)), 2 / 2^1.5)
  expect_equal(learn_compression(-1:1), list(shape = "sigmoid", center = 0, width = 2))
})

test_that("steps lie between quantiles, and resolve a column that is mostly zero", {
  expect_equal(learn_steps(0:8, 4)[-1], list(center = c(1, 3, 5, 7), width = rep(1, 4)))
  expect_length(learn_steps(c(numeric(95), 1:5), 8)$center, 4)
})

test_that("steps are no narrower than a column's resolution, or its rounding error", {
  expect_equal(learn_steps(rep(1:4, each = 10), 8)$width, rep(1, 3))
  set.seed(1)
  k <- sample(4, 200, TRUE)
  data <- data.frame(a = ifelse(runif(200) < 0.5, k * 0.1, k / 10), b = runif(200))
  data$y <- 10 * data$a + 2 * (data$b > 0.5) + rnorm(200, sd = 0.3)
  fit <- fit_rkhs(y ~ ., data)
  expect_identical(fit$tuning$kernel[1], "Matern plus steps")
  expect_close(marginal_effects(fit)$estimate[1], 10, 0.2)
})
