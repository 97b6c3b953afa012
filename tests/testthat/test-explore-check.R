test_that("a check matches the case worked by hand", {
  # K = [1 2; 2 4] has the eigenvalues 5 and 0.
  check <- check_kernel(kernel_linear(), 1:2)
  expect_equal(check$eigenvalues, c(5, 0))
  expect_equal(check$tolerance / .Machine$double.eps, 50)
  expect_output(print(check), "Positive semidefinite on these inputs\nRank 1 of 2")
})

test_that("every kernel passes, with the eigenvalues of its definition", {
  set.seed(1)
  x <- sample_points(45)
  for (case in make_kernel_cases()) {
    gram <- case$define(x, x)
    if (!is.null(case$own)) {
      null <- case$own(x)
      contrasts <- qr.Q(qr(null), complete = TRUE)[, -seq_len(ncol(null))]
      gram <- crossprod(contrasts, gram %*% contrasts)
    }
    check <- check_kernel(case$kernel, x)
    expect_close(check$eigenvalues, eigen(gram, TRUE, only.values = TRUE)$values, 1e-12)
    expect_true(check$positive_semidefinite)
    expect_equal(check$conditional, !is.null(case$own))
  }
  expect_equal(check_kernel(kernel_polynomial(), x)$rank, choose(3 + 2, 2))
  expect_true(check_kernel(kernel_laplace(), x)$positive_definite)
  expect_false(check_kernel(kernel_laplace(), x[c(1, 1:9), ])$positive_definite)
  expect_output(print(check_kernel(kernel_spline(), 1:2)), "Conditionally positive")
})

test_that("a kernel that was computed with few digits is still a kernel", {
  gram <- signif(compute_gaussian_gram(1:40, 1:40, 8), 8)
  check <- check_kernel(kernel_precomputed(), gram)
  expect_true(check$positive_semidefinite && min(check$eigenvalues) < -1e-9)
  expect_lt(check$rank, 20)
})

test_that("what is not a kernel is reported, not rejected", {
  distance <- check_kernel(kernel_precomputed(), as.matrix(dist(1:6)))
  expect_false(distance$positive_semidefinite)
  expect_output(print(distance), "Not a kernel: 5 negative eigenvalues")
  asymmetric <- check_kernel(kernel_custom(function(x, z) outer(x[, 1], z[, 1], ">=")), 1:4)
  expect_false(asymmetric$symmetric || asymmetric$positive_semidefinite)
  expect_output(print(asymmetric), "not symmetric")
  expect_classed_error(check_kernel(kernel_linear(), 1:20000), "memory", "16 GB")
  expect_classed_error(check_kernel(1:3, kernel_linear()), "argument", "`kernel`")
})
