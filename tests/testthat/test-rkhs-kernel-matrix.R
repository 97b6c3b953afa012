test_that("small matrices match values worked by hand", {
  expect_equal(kernel_matrix(kernel_gaussian(5), rbind(c(0, 0), c(3, 4)))[1, 2], exp(-1 / 2))
  expect_equal(kernel_matrix(kernel_polynomial(3, 2), 2, 3), matrix(512))
  expect_equal(kernel_matrix(kernel_periodic(4, 2), 0, c(1, 2, 4)), t(exp(-c(1 / 4, 1 / 2, 0))))
  expect_equal(kernel_matrix(kernel_spline(), 0, 2), matrix(8 / 12))
  expect_equal(
    kernel_matrix(kernel_thin_plate(3), cbind(0, 0), cbind(0, 2)), matrix(-16 * log(2) / (128 * pi))
  )
})

test_that("levels are 1 apart, ordered factors are ranks, and dates are days", {
  group <- c("a", "b", "c", "a")
  for_each_instruction_set(function(set) {
    expect_equal(
      kernel_matrix(kernel_laplace(2), factor(group)), exp(-outer(group, group, "!=") / 2)
    )
    mixed <- data.frame(group, u = c(0, 1, 2, 3))
    expect_equal(
      kernel_matrix(kernel_gaussian(c(0.5, 2)), mixed)[1, ], exp(-(c(0, 4, 4, 0) + (0:3)^2 / 4) / 2)
    )
  })
  inner <- kernel_matrix(kernel_linear(), group)
  expect_equal(outer(diag(inner), diag(inner), "+") - 2 * inner, 1 * outer(group, group, "!="))
  expect_equal(kernel_matrix(kernel_laplace(1), "a", c("a", "new")), t(exp(c(0, -1))))
  expect_equal(kernel_matrix(kernel_laplace(1), ordered(c(1, 3), 1:3))[1, 2], exp(-2))
  expect_equal(kernel_matrix(kernel_laplace(1), as.Date("2020-01-01") + c(0, 3))[1, 2], exp(-3))
})

test_that("columns and lengthscales are matched by name", {
  set.seed(1)
  x <- sample_points(9)
  expected <- compute_gaussian_gram(x[, c(1, 3)], x[, c(1, 3)], c(1, 2))
  expect_equal(kernel_matrix(kernel_gaussian(c(c = 2, a = 1), columns = c("a", "c")), x), expected)
  expect_equal(
    kernel_matrix(kernel_gaussian(2:1, columns = c(3, 1)), x, as.data.frame(x)[3:1]), expected
  )
  expect_classed_error(kernel_matrix(kernel_gaussian(1, columns = "z"), x), "missing_column", "`z`")
  expect_classed_error(kernel_matrix(kernel_gaussian(1:2), x), "kernel", "2 values")
  expect_classed_error(kernel_matrix(kernel_gaussian(c(p = 1, q = 1, r = 1)), x), "kernel", "names")
})

test_that("a fit's matrix has its scaling and tuned values", {
  fit <- fit_ridge(mpg ~ wt + hp, mtcars)
  x <- scale(mtcars[c("wt", "hp")])
  expected <- compute_gaussian_gram(x, x, fit$kernel$lengthscale)
  expect_close(kernel_matrix(fit), expected, 1e-13)
  new <- mtcars[1:3, ]
  new$wt[2] <- NA
  expect_equal(kernel_matrix(fit, new), unname(rbind(expected[1, ], NA, expected[3, ])))
})

test_that("bad input is rejected and empty input is not", {
  expect_identical(dim(kernel_matrix(kernel_gaussian(1), numeric(), 1:3)), c(0L, 3L))
  expect_classed_error(kernel_matrix(kernel_gaussian(), 1:3), "kernel", "lengthscale")
  expect_classed_error(kernel_matrix(kernel_gaussian, 1:3), "argument", "Call it")
  expect_classed_error(kernel_matrix(kernel_linear(), c(1, NA)), "missing_value")
  expect_classed_error(kernel_matrix(kernel_linear(), c(1, Inf)), "not_finite")
  expect_classed_error(kernel_matrix(kernel_linear(), diag(2), diag(3)), "missing_column")
  expect_classed_error(kernel_matrix(kernel_periodic(1, 1), factor(1:2)), "kernel", "factor")
  expect_classed_error(kernel_matrix(kernel_spline(), diag(2)), "kernel", "one numeric column")
  expect_classed_error(kernel_matrix(kernel_thin_plate(1), diag(2)), "kernel", "order")
})
