compute_reference_mmd <- function(gram, members) {
  diag(gram) <- NA
  compute_block_mean <- function(rows) mean(gram[rows, rows], na.rm = TRUE)
  compute_block_mean(members) + compute_block_mean(-members) - 2 * mean(gram[members, -members])
}

compute_reference_hsic <- function(first, second, order) {
  mean(double_center_gram(first) * second[order, order])
}

test_that("both statistics match cases worked by hand", {
  # Under the linear kernel the means of the pairs are 0 * 2, 3 * 5 and, across, 1 * 4.
  test <- mmd_test(c(0, 2), c(3, 5), kernel_linear(), 9)
  expect_s3_class(test, "htest")
  expect_equal(unname(c(test$statistic, test$estimate)), c(0 + 15 - 2 * 4, 3))
  expect_output(print(test), "data:  c\\(0, 2\\) and c\\(3, 5\\)\nMMD\\^2 = 7, permutations = 9")
  # And the HSIC is the squared covariance, with n as its divisor.
  expect_equal(unname(hsic_test(1:3, c(0, 0, 6), kernel_linear())$statistic), 2^2)
})

test_that("every permuted statistic matches plain R, under every kernel", {
  set.seed(1)
  x <- sample_points(70)
  y <- x^2 + sample_points(70)
  for (case in make_definite_cases()) {
    gram <- case$define(x, x)
    set.seed(2)
    test <- mmd_test(x[1:45, ], x[46:70, ], case$kernel, 20)
    other <- hsic_test(x, y, case$kernel, permutations = 20)
    set.seed(2)
    exact <- c(
      compute_reference_mmd(gram, 1:45),
      replicate(20, compute_reference_mmd(gram, sample.int(70, 25)))
    )
    expect_close(c(test$statistic, test$permuted), exact, 1e-12, size = max(gram))
    expect_equal(test$p.value, mean(exact >= exact[1]))
    means <- mean_embedding(x[1:45, ], case$kernel) - mean_embedding(x[46:70, ], case$kernel)
    expect_close(test$estimate, rkhs_norm(means))
    orders <- c(list(1:70), replicate(20, sample.int(70), FALSE))
    exact <- vapply(orders, compute_reference_hsic, 1, first = gram, second = case$define(y, y))
    expect_close(c(other$statistic, other$permuted), exact, 1e-12, size = max(gram)^2)
    expect_equal(other$p.value, mean(exact >= exact[1]))
  }
})

test_that("several blocks and batches, on each instruction set and thread count, give the same", {
  set.seed(3)
  x <- sample_points(1111)
  gram <- compute_gaussian_gram(x, x, 1)
  run_on_threads <- function(threads) {
    set.seed(4)
    control <- rkhs_control(threads = threads)
    mmd_test(x[1:500, ], x[-(1:500), ], kernel_gaussian(1), 1030, control = control)$permuted
  }
  set.seed(4)
  checked <- c(1, 1023, 1024, 1030)
  exact <- apply(
    replicate(1030, sample.int(1111, 500))[, checked], 2, compute_reference_mmd, gram = gram
  )
  for_each_instruction_set(
    function(set) expect_close(run_on_threads(2)[checked], exact, 1e-13, size = 1)
  )
  expect_identical(run_on_threads(1), run_on_threads(2))
  for (kernel in list(kernel_gaussian(1, columns = 1), kernel_laplace(1))) {
    results <- lapply(1:2, function(threads) {
      set.seed(5)
      hsic_test(x, x[, 3:1], kernel, permutations = 30, control = rkhs_control(threads = threads))
    })
    expect_identical(results[[1]], results[[2]])
    exact <- compute_reference_hsic(
      kernel_matrix(kernel, x), kernel_matrix(kernel, x[, 3:1]), 1:1111
    )
    expect_close(results[[1]]$statistic, exact, 1e-13, size = 1)
  }
})

test_that("both tests hold their level, on continuous and on tied data", {
  set.seed(6)
  # With 19 permutations the level is exactly 0.05 and 0.5; the bounds are 3.3 standard errors.
  expect_level <- function(p, exact) {
    for (level in c(0.05, 0.5)) {
      margin <- 3.3 * sqrt(level * (1 - level) / length(p))
      expect_lte(mean(p <= level), level + margin)
      if (exact) expect_gte(mean(p <= level), level - margin)
    }
  }
  for (tied in c(FALSE, TRUE)) {
    draw_sample <- function(n) if (tied) rbinom(n, 2, 0.3) / 10 else rexp(n)
    expect_level(
      replicate(600, mmd_test(draw_sample(8), draw_sample(15), permutations = 19)$p.value), !tied
    )
    expect_level(
      replicate(600, hsic_test(draw_sample(15), draw_sample(15), permutations = 19)$p.value), !tied
    )
  }
})

test_that("ties count, whatever rounding does to them", {
  # Every split of these has one of two statistics, and this split has the lower.
  set.seed(7)
  expect_equal(mmd_test(c(0.1, rep(0.7, 40)), c(0.1, rep(0.7, 40)))$p.value, 1)
  large_sample <- rep(c(0.1, 0.7, 1.3), c(1000, 300, 7))
  expect_equal(mmd_test(large_sample, rev(large_sample))$p.value, 1)
  expect_equal(mmd_test(rep(0.3, 700), rep(0.3, 50))$p.value, 1)
  expect_equal(hsic_test(rnorm(50), rep(0.3, 50))$p.value, 1)
  expect_equal(hsic_test(rep(c(0.1, 0.7), 30), rep(c(0.1, 0.7), each = 30))$p.value, 1)
})

test_that("an offset in the data does not hide the evidence, or the test says that it does", {
  set.seed(9)
  days <- as.Date("2024-01-01") + sample(0:30, 400, TRUE)
  expect_equal(hsic_test(days, days, kernel_linear() + kernel_laplace())$p.value, 1 / 1000)
  distant_sample <- rnorm(400, 1e4)
  for (kernel in list(kernel_polynomial(2), kernel_polynomial(2) + kernel_laplace())) {
    expect_equal(
      hsic_test(distant_sample, distant_sample, kernel, permutations = 99)$p.value, 1 / 100
    )
  }
  expect_equal(mmd_test(1.7e9 + 1:60, 1.7e9 + 61:120, kernel_polynomial(1))$p.value, 1 / 1000)
  flat <- kernel_gaussian(1e9)
  expect_warning(
    mmd_test(distant_sample, distant_sample + 1, flat), class = "representer_warning_rounding"
  )
})

test_that("without memory for a kernel matrix, one low rank on either side is enough", {
  set.seed(10)
  samples <- list(sample_points(400), gl(3, 1, 400))
  for (sides in list(1:2, 2:1)) {
    results <- lapply(c(2e9, 1e6), function(bytes) {
      set.seed(11)
      test <- hsic_test(
        samples[[sides[1]]], samples[[sides[2]]], kernel_laplace(1),
        permutations = 30, control = rkhs_control(max_memory = bytes)
      )
      c(test$statistic, test$permuted)
    })
    expect_close(results[[2]], results[[1]], 1e-11)
  }
})

test_that("clear differences get the minimum p-value, never 0", {
  set.seed(8)
  expect_equal(mmd_test(rnorm(30), rnorm(30, 100), permutations = 199)$p.value, 1 / 200)
  expect_equal(mmd_test(rnorm(300), rnorm(300, sd = 2))$p.value, 1 / 1000)
  expect_equal(mmd_test(1.7e9 + rnorm(50), 1.7e9 + rnorm(50, 2), kernel_linear())$p.value, 1 / 1000)
  x <- runif(200, -1, 1)
  expect_equal(hsic_test(x, x^2 + rnorm(200, sd = 0.1))$p.value, 1 / 1000)
  expect_equal(hsic_test(iris[1:4], iris$Species)$p.value, 1 / 1000)
})

test_that("samples are matched by column name and level", {
  data <- simulate_mixed_data()[c("u", "v", "group")]
  first <- droplevels(data[data$group != "a", ][1:20, ])
  second <- data[41:60, ]
  reordered <- transform(second, group = as.character(group))[3:1]
  gram <- kernel_matrix(kernel_gaussian(1), rbind(first, second))
  expect_close(
    mmd_test(first, reordered, kernel_gaussian(1), 1)$statistic, compute_reference_mmd(gram, 1:20)
  )
  pooled <- scale(rbind(first, second)[1:2])
  expect_equal(
    mmd_test(first[1:2], second[2:1], permutations = 1, scale = TRUE)$statistic,
    mmd_test(pooled[1:20, ], pooled[21:40, ], permutations = 1)$statistic
  )
  given <- hsic_test(gram, pooled, kernel_precomputed(), kernel_linear(), permutations = 1)
  expect_close(given$statistic, compute_reference_hsic(gram, tcrossprod(pooled), 1:40))
})

test_that("the tests reject bad input by cause", {
  expect_classed_error(mmd_test(1:5), "argument", "`y` is missing")
  expect_classed_error(mmd_test(1:5, 1), "no_rows", "`y` has 1 row")
  expect_classed_error(mmd_test(1:5, c(1, Inf)), "not_finite", "`y`")
  expect_classed_error(mmd_test(cars, iris), "missing_column", "same columns")
  expect_classed_error(mmd_test(iris[1:2], iris), "missing_column", "`y` has .*`Species`")
  expect_classed_error(mmd_test(1:4, letters[1:4]), "column_type")
  days <- data.frame(t = .Date(1:4))
  expect_classed_error(mmd_test(days, data.frame(t = 1:4)), "column_type", "`t`")
  expect_classed_error(hsic_test(1:5, 1:5, kernel_linear(), 99), "argument", "`kernel_y`")
  expect_classed_error(mmd_test(1:5, 1:5, permutations = 0), "argument", "`permutations`")
  expect_classed_error(mmd_test(1:5, 1:5, sigma = 1), "argument", "kernel_gaussian")
  expect_classed_error(mmd_test(1:5, 1:5, kernel_spline()), "kernel", "conditionally")
  expect_classed_error(mmd_test(diag(3), diag(3), kernel_precomputed()), "kernel", "precomputed")
  expect_classed_error(hsic_test(1:5, 1:4), "length", "`y` has 4 rows")
  expect_classed_error(hsic_test(1:3, c(1, NA, 3)), "missing_value", "`y`")
  expect_classed_error(hsic_test(1:20000, 1:20000, kernel_laplace(1)), "memory", "3.2 GB")
})
