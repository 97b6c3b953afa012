test_that("there is one output per row, NA only where a predictor is missing", {
  data <- simulate_mixed_data()
  for (fit in fitters) {
    model <- fit(y ~ u, data, null_space = ~group)
    new <- data[1:5, ]
    new$u[2] <- new$group[4] <- new$y[1] <- new$v[3] <- NA
    expect_equal(predict(model, new), replace(fitted(model)[1:5], c(2, 4), NA))
    expect_equal(predict(model, data.frame(u = NA, group = NA)), c("1" = NA_real_))
    expect_length(predict(model, data[0, ]), 0)
    expect_identical(predict(model), fitted(model))
  }
})

test_that("levels are matched by label, and a new one is named", {
  data <- simulate_mixed_data()
  fits <- list(
    fit_ridge(y ~ u + group, data), fit_spline(y ~ u, data, null_space = ~group),
    fit_ridge(y ~ u + group, transform(data, group = ordered(group)), kernel_polynomial())
  )
  for (fit in fits) {
    rows <- data$group != "a"
    expected <- fitted(fit)[rows]
    for (relabel in list(droplevels, as.character, function(g) factor(g, c("c", "z", "b")))) {
      expect_equal(predict(fit, transform(data[rows, ], group = relabel(group))), expected)
    }
    expect_classed_error(
      predict(fit, data.frame(u = 0, group = "d")), "new_level", "`group`.*\"d\""
    )
  }
})

test_that("columns are matched by name in every container", {
  skip_if_not_installed("tibble")
  skip_if_not_installed("data.table")
  data <- simulate_mixed_data()
  new <- data[c("w", "v", "u")]
  fits <- list(
    fit_ridge(y ~ u + v, tibble::as_tibble(data)),
    fit_spline(y ~ u + v, data.table::as.data.table(data)),
    fit_ridge(as.matrix(data[c("u", "v")]), data$y),
    fit_ridge(data.table::as.data.table(data[c("u", "v")]), data$y)
  )
  u <- data$u # a variable of the same name must not replace a missing column
  for (fit in fits) {
    for (container in list(
      identity, as.matrix, as.list, tibble::as_tibble, data.table::as.data.table
    )) {
      expect_close(predict(fit, container(new)), fitted(fit))
      expect_close(predict(fit, container(new[7, ])), fitted(fit)[7])
      expect_classed_error(predict(fit, container(new[1:2])), "missing_column", "`u`")
    }
    expect_close(predict(fit, cbind(data$u, data$v)), fitted(fit))
    expect_close(predict(fit, unlist(new[7, ])), fitted(fit)[7])
    expect_classed_error(predict(fit, matrix(0, 2, 3)), "missing_column", "3 columns")
    expect_classed_error(predict(fit, transform(new, u = format(u))), "column_type", "`u`")
    expect_classed_error(predict(fit, transform(new, u = Inf)), "not_finite", "`u`")
  }
})

test_that("transformations in the formula keep their training form", {
  data <- simulate_mixed_data()
  data$m <- cbind(data$u, data$v)
  for (formula in c(y ~ log(u), y ~ poly(u, 2), y ~ scale(v) + factor(u > 0.5), y ~ m + w)) {
    fit <- fit_ridge(formula, data)
    expect_equal(predict(fit, data[c(9, 2), ]), fitted(fit)[c(9, 2)])
  }
})

test_that("more than 2^31 kernel values are summed in bounded memory", {
  set.seed(1)
  x <- runif(1100)
  fit <- fit_ridge(x, sin(40 * x), kernel_laplace(0.1), 0.1, scale = FALSE)
  new <- runif(2e6)
  gc(reset = TRUE)
  before <- gc()["Vcells", "used"]
  predicted <- predict(fit, new)
  expect_lt(8 * (gc()["Vcells", "max used"] - before), 300e6)
  rows <- c(1, 1952258, 2e6, sample(2e6, 200))
  expected <- exp(-compute_distances(new[rows], x) / 0.1) %*% coef(fit, "kernel") +
    coef(fit, "null")
  expect_close(predicted[rows], expected, 1e-12)
})

test_that("wide null spaces are predicted block by block", {
  set.seed(1)
  data <- data.frame(x = runif(900), g = factor(rep(1:300, 3)), y = rnorm(900))
  fit <- fit_spline(y ~ x, data, lambda = 0.01, null_space = ~g)
  rows <- rep(1:900, 33)
  expect_close(predict(fit, data[rows, ]), fitted(fit)[rows])
})

test_that("what predict() cannot do is an error, not ignored", {
  fit <- fit_spline(dist ~ speed, cars)
  expect_classed_error(predict(fit, cars, intervals = TRUE), "argument", "intervals")
  expect_classed_error(predict(fit, data = cars), "argument", "data")
  expect_classed_error(predict(fit, cars, type = "class"), "argument", "type")
})

test_that("a matrix in the formula is matched by its column names", {
  data <- simulate_mixed_data()
  m <- as.matrix(data[c("u", "v")])
  y <- data$y
  fit <- fit_ridge(y ~ m)
  expect_equal(predict(fit, m[1:2, 2:1]), fitted(fit)[1:2])
  fit <- fit_spline(y ~ w, data, null_space = ~m)
  expect_close(predict(fit, list(w = data$w, m = m[, 2:1])), fitted(fit))
})

test_that("new data that could be read in two ways is rejected", {
  data <- simulate_mixed_data()
  outside <- data$v
  fit <- fit_spline(data$u, data$y, null_space = ~outside)
  expect_close(predict(fit, data.frame(outside, x = data$u)), fitted(fit))
  expect_classed_error(predict(fit, data$u), "missing_column", "`outside`")
  expect_classed_error(
    predict(fit_spline(data$u, data$y), cbind(data, x = 1)), "missing_column", "6 columns"
  )
  expect_classed_error(
    predict(fit_ridge(as.matrix(data[1:2]), data$y), list(u = 1:4, v = 1:2)), "length"
  )
})

test_that("a matrix with some names missing is matched by position", {
  u <- simulate_sine(30)$x
  fit <- fit_ridge(cbind(u, u^2), sin(4 * u), lambda = 0.1)
  expect_equal(predict(fit, cbind(u, u^2)), fitted(fit))
})
