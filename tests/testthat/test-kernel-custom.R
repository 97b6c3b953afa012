test_that("a custom kernel can see strings, lists and mixtures", {
  count_shared_letters <- function(x, z) {
    outer(seq_along(x), seq_along(z), Vectorize(function(i, j) length(intersect(x[[i]], z[[j]]))))
  }
  compute_string_gram <- function(x, z) count_shared_letters(strsplit(x, ""), strsplit(z, ""))
  words <- c("kernel", "ridge", "spline", "norm", "basis", "knot")
  y <- c(1, 3, 2, 5, 4, 0)
  exact <- fit_dense_reference(compute_string_gram(words, words), matrix(1, 6), y, 0.5)
  expected <- compute_string_gram(c("line", "grid"), words) %*% exact$alpha + exact$beta

  expect_close(
    predict(fit_ridge(words, y, kernel_custom(compute_string_gram), 0.5), c("line", "grid")),
    expected
  )
  as_lists <- fit_ridge(strsplit(words, ""), y, kernel_custom(count_shared_letters), 0.5)
  expect_close(predict(as_lists, strsplit(c("line", "grid"), "")), expected)
  on_frames <- kernel_custom(
    function(x, z) compute_string_gram(x$word, z$word) * outer(x$one, z$one)
  )
  mixture <- fit_ridge(y ~ ., data.frame(word = words, one = 1, y), on_frames, 0.5)
  expect_close(predict(mixture, data.frame(one = 1, word = c("line", "grid"))), expected)
})

test_that("a precomputed matrix gives the kernel's fit, whichever rows are dropped", {
  data <- simulate_sine(40)
  data$y[7] <- NA
  weights <- rep(c(1, 0, 2, 1), 10)
  k <- kernel_laplace(0.5)
  direct <- fit_ridge(data$x, data$y, k, weights = weights, subset = -(1:3), scale = FALSE)
  given <- fit_ridge(
    kernel_matrix(k, data$x), data$y, kernel_precomputed(), weights = weights, subset = -(1:3)
  )
  new <- c(0.1, 0.5, 2)
  expect_close(given$lambda, direct$lambda, 1e-6)
  expect_close(fitted(given), fitted(direct), 1e-6)
  expect_close(hatvalues(given), hatvalues(direct), 1e-6)
  expect_close(predict(given, kernel_matrix(k, new, data$x)), predict(direct, new), 1e-6)
  expect_classed_error(predict(given, matrix(0, 2, 39)), "missing_column")
  expect_classed_error(
    fit_ridge(matrix(1, 40, 3), data$y, kernel_precomputed()), "kernel", "square"
  )
})

test_that("a precomputed matrix combines with other kernels", {
  data <- simulate_mixed_data()
  inputs <- list(y = data$y, v = data$v, gram = compute_gaussian_gram(data$u, data$u, 0.3))
  fit <- fit_ridge(
    y ~ gram + v, inputs, 1 * kernel_precomputed() + 2 * kernel_linear(), 0.1, scale = FALSE
  )
  exact <- fit_dense_reference(inputs$gram + 2 * tcrossprod(data$v), matrix(1, 60), data$y, 0.1)
  expect_close(predict(fit, list(gram = inputs$gram[1:2, ], v = data$v[1:2])), exact$fitted[1:2])
})

test_that("an indefinite or asymmetric kernel is rejected, even when lambda would hide it", {
  data <- simulate_sine(30)
  indefinite <- kernel_custom(
    function(x, z) compute_gaussian_gram(x, z, 0.1) - 5 * tcrossprod(x, z)
  )
  for (lambda in list(NULL, 1000, c(1, 10))) {
    expect_classed_error(
      fit_ridge(y ~ x, data, indefinite, lambda), "indefinite", "negative eigenvalue"
    )
  }
  asymmetric <- kernel_custom(function(x, z) outer(x[, 1], z[, 1]^2))
  expect_classed_error(fit_ridge(y ~ x, data, asymmetric), "indefinite", "symmetric")
})

test_that("a matrix saved with seven digits is still a kernel", {
  data <- simulate_sine(80)
  gram <- compute_gaussian_gram(data$x, data$x, 0.3)
  rounded <- fit_ridge(signif(gram, 7), data$y, kernel_precomputed())
  expect_close(fitted(rounded), fitted(fit_ridge(gram, data$y, kernel_precomputed())), 1e-4)
})

test_that("a faulty function is named as the cause", {
  fit_case <- function(fun) fit_ridge(1:5, c(1, 3, 2, 5, 4), kernel_custom(fun))
  expect_classed_error(fit_case(function(x, z) sum(x * z)), "kernel", "5 x 5")
  expect_classed_error(fit_case(function(x, z) tcrossprod(x, z) / 0), "kernel", "Inf")
  expect_classed_error(fit_case(function(x, z) stop("no such table")), "kernel", "no such table")
})

test_that("a custom kernel sees a factor's labels when another kernel shares it", {
  group <- factor(c("b", "a", "a"))
  is_a <- kernel_custom(function(x, z) outer(x == "a", z == "a"))
  expect_equal(
    kernel_matrix(is_a + kernel_laplace(1), group),
    tcrossprod(c(0, 1, 1)) + kernel_matrix(kernel_laplace(1), group)
  )
})
