compute_engine_product <- function(kernel, x, z, v) {
  layout <- read_sample(x, kernel)$space$layout
  encode_rows <- function(points) encode_inputs(list(x = points), layout)
  apply_kernel_matrix(bind_kernel(kernel, layout), encode_rows(x), encode_rows(z), v)
}

test_that("every instruction set matches every definition on ragged sizes", {
  set.seed(1)
  cases <- make_kernel_cases()
  sizes <- list(c(1, 1), c(2, 7), c(15, 3), c(16, 4), c(17, 21), c(33, 1), c(131, 70), c(3, 135))
  for_each_instruction_set(function(set) {
    for (size in sizes) {
      x <- sample_points(size[1])
      z <- sample_points(size[2])
      v <- matrix(rnorm(2 * size[2]), ncol = 2)
      for (name in names(cases)) {
        kernel <- cases[[name]]$kernel
        expected <- cases[[name]]$define(x, z)
        label <- paste(set, name, toString(size))
        expect_close(kernel_matrix(kernel, x, z), expected, 1e-13, label = label)
        size_of_sum <- max(abs(expected) %*% abs(v))
        expect_close(
          compute_engine_product(kernel, x, z, v), expected %*% v, 1e-13, size_of_sum, label
        )
      }
    }
  })
})

test_that("the widest instruction set is chosen at load time", {
  sets <- .Call(ffi_list_instruction_sets)
  expect_identical(.Call(ffi_use_instruction_set, sets[length(sets)]), sets[length(sets)])
  skip_if_not(file.exists("/proc/cpuinfo") && R.version$arch == "x86_64")
  flags <- strsplit(grep("^flags", readLines("/proc/cpuinfo"), value = TRUE)[1], " ")[[1]]
  expect_identical(c("AVX2", "AVX-512") %in% sets, c("avx2", "avx512f") %in% flags)
})

test_that("the vector exp is within 2 ulp, and the vector log within a few", {
  set.seed(1)
  r <- c(0, runif(20000, 0, 3), runif(20000, 0, 707))
  count_ulps <- function(actual, expected) {
    max(abs(actual - expected) / 2^(floor(log2(abs(expected))) - 52))
  }
  s <- exp(runif(20000, -150, 150))
  for_each_instruction_set(function(set) {
    expect_lte(count_ulps(kernel_matrix(kernel_laplace(1), r, 0), exp(-r)), 2)
    expect_lte(
      count_ulps(
        kernel_matrix(kernel_thin_plate(), cbind(s, 0), cbind(0, 0)), s^2 * log(s^2) / (16 * pi)
      ), 8
    )
  })
})

test_that("far-apart points give zero, not NaN", {
  for_each_instruction_set(function(set) {
    for (kernel in list(
      kernel_gaussian(1), kernel_laplace(1), kernel_matern(1), kernel_matern(1, 1.5)
    )) {
      expect_identical(kernel_matrix(kernel, c(-1e300, 0, 1e4)), diag(3))
    }
  })
})

test_that("a square matrix is exactly symmetric, with few columns or many", {
  set.seed(1)
  for (p in c(2, 24, 150)) {
    x <- matrix(rnorm(301 * p), 301)
    gram <- kernel_matrix(kernel_gaussian(sqrt(p)), x)
    expect_identical(gram, t(gram))
    expect_close(gram, compute_gaussian_gram(x, x, sqrt(p)), 1e-13)
  }
})

test_that("jobs of several slabs and blocks are put together correctly", {
  set.seed(1)
  x <- sample_points(1100, 2)
  z <- sample_points(1300, 2)
  v <- matrix(rnorm(1300))
  kernel <- kernel_custom(function(x, z) tcrossprod(x, z)) * kernel_gaussian(1)
  expected <- tcrossprod(x, z) * compute_gaussian_gram(x, z, 1)
  expect_close(kernel_matrix(kernel, x, z), expected, 1e-13)
  expect_close(compute_engine_product(kernel, x, z, v), expected %*% v, 1e-13)
})

test_that("results do not depend on the number of threads", {
  set.seed(1)
  x <- sample_points(900)
  data <- simulate_sine(20000)
  with_threads <- function(threads) {
    old <- options(representer.threads = threads)
    on.exit(options(old))
    ridge <- fit_ridge(x[1:400, ], x[1:400, 1]^2, kernel_matern(1), 0.01)
    spline <- fit_spline(y ~ x, data, criterion = "loocv")
    list(
      kernel_matrix(kernel_matern(1), x), predict(ridge, x), spline$tuning, predict(spline, data)
    )
  }
  expect_identical(with_threads(1), with_threads(2))
})

test_that("a large common shift does not change the matrix", {
  set.seed(1)
  for (shift in c(5e6, 1.7e9)) {
    shifted <- sample_points(40) + shift
    for (kernel in list(
      kernel_gaussian(0.3), kernel_matern(0.3), kernel_periodic(0.7, 1), kernel_thin_plate()
    )) {
      expect_close(kernel_matrix(kernel, shifted), kernel_matrix(kernel, shifted - shift), 1e-12)
    }
  }
})
