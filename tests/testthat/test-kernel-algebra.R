test_that("sums, products and scalars act on the matrices", {
  set.seed(1)
  x <- sample_points(7)
  a <- kernel_gaussian(1)
  b <- kernel_linear(columns = 2)
  compute_gram <- function(kernel) kernel_matrix(kernel, x)
  expect_equal(
    compute_gram((a + b) * (b + 2 * a) * 3 + a),
    3 * (compute_gram(a) + compute_gram(b)) * (compute_gram(b) + 2 * compute_gram(a)) +
      compute_gram(a)
  )
  expect_equal(compute_gram(2 * (3 * a) * (5 * b)), 30 * compute_gram(a) * compute_gram(b))
  expect_equal(compute_gram(2 * (a + b) + b), 2 * compute_gram(a) + 3 * compute_gram(b))
})

test_that("kernels print as they were written", {
  kernel <- 2 * (kernel_matern(1:2) + kernel_linear("a")) * kernel_periodic(12) + kernel_spline()
  expect_identical(format(kernel), paste(
    "2 * (matern(lengthscale = c(1, 2), nu = 2.5) + linear(columns = \"a\")) *",
    "periodic(period = 12) + spline(order = 2)"
  ))
  expect_output(print(kernel_gaussian()), "Kernel: gaussian()", fixed = TRUE)
})

test_that("what would not be a kernel is rejected", {
  k <- kernel_gaussian()
  for (code in expression(k - k, -k, -1 * k, 0 * k, k + 1, k * c(1, 2), k / 2)) {
    expect_classed_error(eval(code), "kernel", "combine")
  }
  expect_classed_error(k * (k + kernel_spline()), "kernel", "conditionally")
  invalid <- expression(
    kernel_gaussian(0), kernel_gaussian(NA), kernel_gaussian("auto"), kernel_matern(nu = 0),
    kernel_periodic(), kernel_periodic(-1), kernel_polynomial(1.5), kernel_polynomial(2, -1),
    kernel_spline(0), kernel_linear(columns = 0), kernel_linear(c(1, 1)), kernel_custom("f")
  )
  for (code in invalid) expect_classed_error(eval(code), "argument")
})
