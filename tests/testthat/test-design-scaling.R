simulate_rows <- function(row_count, column_count = 3, seed = 1) {
  set.seed(seed)
  data <- data.frame(matrix(rnorm(row_count * column_count), row_count, column_count))
  names(data) <- paste0("x", seq_len(column_count))
  data$y <- 2 * sin(1.5 * data$x1) + rowSums(data[-1]) + rnorm(row_count, sd = 0.5)
  data
}

insert_codes <- function(data, codes, column = "x1") {
  data[[column]][seq_along(codes)] <- codes
  data
}

compute_test_rmse <- function(fit, test) sqrt(mean((predict(fit, test) - test$y)^2))

get_column_scaling <- function(x) {
  unname(unlist(fit_ridge(x, seq_along(x), kernel_gaussian(1), lambda = 1)$scaling))
}

# The rule in src/bridge/outliers.h, by trying every interval of the sorted values.
find_reference_inliers <- function(x) {
  sorted <- c(-Inf, sort(x), Inf)
  n <- length(x)
  trims <- expand.grid(below = 0:(n %/% 10), above = 0:(n %/% 10))
  trims <- trims[rowSums(trims) <= n / 10, ]
  lower <- sorted[trims$below + 2]
  upper <- sorted[n + 1 - trims$above]
  gap <- pmin(lower - sorted[trims$below + 1], sorted[n + 2 - trims$above] - upper)
  best <- which.min(ifelse(gap > 5 * (upper - lower), upper - lower, Inf))
  x[x >= lower[best] & x <= upper[best]]
}

test_that("ordinary columns are standardised by their mean and sd", {
  set.seed(1)
  columns <- list(
    normal = rnorm(300), binary = rbinom(300, 1, 0.5), rare = c(1, numeric(299)),
    sparse = c(rlnorm(12), numeric(288)), sparse_codes = c(0.01, 50, 60, 70, numeric(296)),
    count = rpois(300, 0.1), overdispersed = rnbinom(300, mu = 5, size = 0.2),
    lognormal = rlnorm(300, sdlog = 1.5), bimodal = c(rnorm(250), rnorm(50, 1000)),
    rounding = c(rep(c(0.3, 0.1 + 0.2), 145), rep(1, 10)), short = c(1, 2, 3, 1000)
  )
  for (name in names(columns)) {
    x <- columns[[name]]
    expect_equal(get_column_scaling(x), c(mean(x), sd(x)), tolerance = 1e-13, label = name)
  }
})

test_that("missing-value codes do not enter the centre and scale, in any row order or units", {
  set.seed(2)
  columns <- list(rnorm(200), rbinom(200, 1, 0.5), c(rep(1, 5), numeric(195)), rlnorm(200))
  for (x in columns) {
    for (codes in list(9999, rep(-999, 10), c(9999, 9999, -999, 1e9), 1e300)) {
      expected <- c(mean(x), sd(x))
      expect_equal(get_column_scaling(c(codes, x)), expected, tolerance = 1e-13)
      expect_equal(get_column_scaling(sample(c(codes, x)) + 1e6), expected + c(1e6, 0))
    }
  }
})

test_that("the histogram finds the same inliers as a search of the sorted values", {
  set.seed(3)
  for (trial in 1:200) {
    n <- sample(10:120, 1)
    count <- rbinom(1, n, 0.07)
    x <- sample(c(runif(n - count), sample(c(-1, 1), count, TRUE) * exp(runif(count, 1, 8))))
    expect_equal(compute_inlier_sd(x), sd(find_reference_inliers(x)))
  }
  # Every value that the first centre is estimated from is an outlier.
  x <- replace(runif(600), seq(1, 600, by = 40), 9999)
  expect_equal(compute_inlier_sd(x), sd(x[x < 9999]))
})

test_that("gross predictor values leave held-out error and coverage near the clean fit's", {
  fit_with <- function(fitter, ...) function(data) fitter(y ~ ., data, ...)
  cases <- list(
    ridge = list(3, fit_with(fit_ridge)), unscaled = list(3, fit_with(fit_ridge, scale = FALSE)),
    per_column = list(3, fit_with(fit_ridge, kernel = kernel_gaussian("per_column"))),
    auto = list(2, fit_with(fit_ridge, kernel = "auto")), svr = list(2, fit_with(fit_svr)),
    landmarks = list(2, fit_with(fit_ridge, landmarks = 60)),
    cubic = list(1, fit_with(fit_spline)), plate = list(2, fit_with(fit_spline)),
    direct = list(1, fit_with(fit_spline, solver = "direct")),
    loocv = list(1, fit_with(fit_spline, criterion = "loocv")),
    cubic_huber = list(1, fit_with(fit_spline, loss = loss_huber())),
    plate_huber = list(2, fit_with(fit_spline, loss = loss_huber())),
    additive = list(2, fit_with(
      fit_ridge,
      kernel = kernel_spline(columns = "x1") + kernel_spline(columns = "x2")
    ))
  )
  for (name in names(cases)) {
    train <- simulate_rows(150, cases[[name]][[1]])
    test <- simulate_rows(400, cases[[name]][[1]], seed = 2)
    expected <- compute_test_rmse(cases[[name]][[2]](train), test)
    for (codes in list(9999, c(-999, -999, 1e9, 1e30))) {
      fit <- cases[[name]][[2]](insert_codes(train, codes))
      interval <- predict(fit, test, interval = "prediction")
      expect_lt(compute_test_rmse(fit, test), 1.15 * expected, label = name)
      expect_gt(mean(test$y >= interval[, "lwr"] & test$y <= interval[, "upr"]), 0.85, label = name)
    }
  }
})

test_that("a classifier keeps a predictor that has a gross value", {
  train <- transform(simulate_rows(200, 2), y = factor(y > 0))
  test <- transform(simulate_rows(400, 2, seed = 2), y = factor(y > 0))
  for (loss in list(loss_hinge(), loss_logistic())) {
    errors <- vapply(list(train, insert_codes(train, 9999)), function(data) {
      mean(predict(fit_rkhs(y ~ ., data, loss = loss), test, type = "class") != test$y)
    }, 1)
    expect_lt(errors[2], errors[1] + 0.03)
  }
})

test_that("a winsorized spline predicts its fitted values, and is exact below the limit", {
  train <- insert_codes(simulate_rows(80, 2), 1e9)
  fit <- fit_spline(y ~ ., train)
  expect_equal(predict(fit, train), fitted(fit), tolerance = 1e-6)
  expect_null(fit_spline(y ~ ., insert_codes(train, 999))$layout$limits)
})

test_that("a linear kernel is standardised by all rows, and stays least squares", {
  train <- insert_codes(simulate_rows(80), 1e9)
  fit <- fit_ridge(y ~ ., train, kernel = kernel_linear(), lambda = 0)
  expect_equal(fit$scaling$scale, vapply(train[1:3], sd, 1))
  expect_equal(fitted(fit), fitted(lm(y ~ ., train)))
})

test_that("the default epsilon ignores gross responses", {
  train <- simulate_rows(150, 2)
  test <- simulate_rows(400, 2, seed = 2)
  expect_identical(fit_svr(y ~ ., train)$loss$epsilon, 0.1 * sd(train$y))
  fit <- fit_svr(y ~ ., insert_codes(train, c(9999, -999, 1e9), "y"))
  expect_identical(fit$loss$epsilon, 0.1 * sd(train$y[-(1:3)]))
  expect_lt(compute_test_rmse(fit, test), 0.75)
})

test_that("shards find the same outliers as a fit in memory", {
  skip_if_not_installed("future")
  data <- simulate_rows(600)
  data$x3 <- rep(c(1, 0), c(6, 594))
  data$x1[101:130] <- c(rep(9999, 28), -999, 1e9)
  data$x3[200] <- 9999
  # One shard has only outliers.
  for (by in list(seq_len(600) %% 3, data$x1 > 100)) {
    fits <- compare_fits(y ~ x1 + x2 + x3, data, sharded = split_shards(data, by), lambda = 1)
    expected <- c(x1 = sd(data$x1[-(101:130)]), x2 = sd(data$x2), x3 = sd(data$x3[-200]))
    expect_equal(fits$shards$scaling$scale, expected)
  }
})

test_that("a spline on shards tolerates a gross predictor value under a smooth loss", {
  skip_if_not_installed("future")
  train <- insert_codes(simulate_rows(150, 2), 1e9)
  fit <- fit_spline(y ~ ., split_shards(train), loss = loss_huber())
  expect_lt(compute_test_rmse(fit, simulate_rows(400, 2, seed = 2)), 0.7)
})

test_that("the exploratory functions keep a column that has a gross value", {
  x <- as.matrix(simulate_rows(100, 2)[1:2])
  contaminated <- rbind(x, c(9999, 0))
  scores <- lapply(list(x, contaminated), function(data) {
    predict(kernel_pca(data, scale = TRUE), x)[, 1:2]
  })
  expect_gt(min(cancor(scores[[1]], scores[[2]])$cor), 0.99)
  shifted <- x + rep(c(1.5, 0), each = 100)
  expect_lt(mmd_test(contaminated, shifted, scale = TRUE)$p.value, 0.01)
  expect_lt(hsic_test(contaminated, c(x[, 1]^2, 0), scale = TRUE)$p.value, 0.01)
})
