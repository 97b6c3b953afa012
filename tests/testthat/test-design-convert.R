# Each fits `y` to `x`, with `w` as a second predictor, weights or an offset.
column_fitters <- list(
  function(data) fit_spline(y ~ x, data, df = 4, weights = w),
  function(data) fit_spline(y ~ x + offset(w), data, df = 4),
  function(data) fit_spline(y ~ I(as.numeric(x) * 0.5), data, df = 4, null_space = ~ log(w)),
  function(data) fit_spline(y ~ poly(x, 1), data, df = 4),
  function(data) fit_spline(data["x"], data$y, df = 4, weights = data$w),
  function(data) fit_ridge(y ~ x + w, data, kernel_gaussian(1), 1, landmarks = data[4:6 * 5, ]),
  function(data) fit_ridge(y ~ x, split_shards(data), kernel_gaussian(1), 1, weights = w)
)
plain_data <- data.frame(x = cars$speed - 10, y = cars$dist - 30, w = rep(1:2, 25))

expect_same_fits <- function(data, expected_data, new = data) {
  for (fit_data in column_fitters) {
    expected <- predict(fit_data(expected_data), expected_data)
    expect_equal(predict(fit_data(data), new), expected)
  }
  fit <- column_fitters[[1]](data)
  expected <- column_fitters[[1]](expected_data)
  expect_equal(marginal_effects(fit, new), marginal_effects(expected, expected_data))
  expect_equal(record_plot_calls(plot(fit)), record_plot_calls(plot(expected)))
  skip_if_not_installed("broom")
  expect_equal(broom::augment(fit, data)$.resid, broom::augment(expected, expected_data)$.resid)
  expect_equal(
    broom::augment(fit, newdata = new)$.resid,
    broom::augment(expected, newdata = expected_data)$.resid
  )
}

test_that("integer64 columns are read as their numbers", {
  skip_if_not_installed("bit64")
  plain_data$x[3] <- NA
  data <- plain_data
  data[] <- lapply(data, bit64::as.integer64)
  expect_same_fits(data[-3, ], plain_data[-3, ])
  fit <- fit_spline(y ~ I(0.5 * x), data)
  expect_equal(predict(fit, data), predict(fit_spline(y ~ I(0.5 * x), plain_data), plain_data))
  expect_equal(
    fitted(fit_spline(data$x, data[c("y", "w")], offset = data$w)),
    fitted(fit_spline(plain_data$x, plain_data[c("y", "w")], offset = plain_data$w))
  )
})

test_that("SPSS's user-defined missing values are NA", {
  skip_if_not_installed("haven")
  data <- plain_data
  data$x <- haven::labelled_spss(replace(data$x, 1, 99), na_values = 99)
  data$y <- haven::labelled_spss(replace(data$y, 2, 999), na_range = c(900, Inf))
  data$w <- haven::labelled_spss(replace(data$w, 3, -9L), c(refused = -9L), na_values = -9L)
  plain_data[cbind(1:3, 1:3)] <- NA
  column_fitters[[4]] <- NULL # `poly()` takes no missing values
  environment(expect_same_fits) <- environment()
  expect_same_fits(data, plain_data)
  expect_equal(nobs(fit_spline(data$x, data$y, offset = data$w)), 47)
})

test_that("columns with units are converted to the training units", {
  skip_if_not_installed("units")
  with_units <- function(data, unit) {
    data[c("x", "y")] <- lapply(data[c("x", "y")], units::set_units, unit, mode = "standard")
    data
  }
  data <- with_units(plain_data, "km")
  metres <- with_units(data, "m")
  expect_same_fits(data, plain_data, metres)
  fit <- fit_spline(y ~ x, data)
  expect_equal(predict(fit, plain_data), fitted(fit))
  expect_classed_error(predict(fit, with_units(plain_data, "s")), "column_type", "`x` was in km")
  expect_classed_error(predict(fit_spline(y ~ x, plain_data), metres), "column_type", "no units")
  expect_classed_error(
    fit_ridge(y ~ x, shards(list(data, metres), identity)), "column_type", "in km"
  )
  fit <- fit_spline(data$x, data$y, offset = data$x)
  expect_equal(predict(fit, metres$x, offset = metres$x), fitted(fit))
  x <- units::set_units(as.matrix(plain_data[c("x", "y")]), "km")
  fit <- fit_ridge(x, data$w, kernel_gaussian(1), 1)
  expect_close(predict(fit, units::set_units(x, "m")), fitted(fit))
  expect_close(predict(fit, metres), fitted(fit))
  kernel <- kernel_gaussian(1)
  expect_equal(kernel_matrix(kernel, data$x, metres$x), kernel_matrix(kernel, plain_data$x))
})

test_that("a call sees a difftime in the training units", {
  data <- transform(plain_data, x = as.difftime(x, units = "hours"))
  fit <- fit_spline(y ~ as.numeric(x), data)
  units(data$x) <- "mins"
  expect_equal(predict(fit, data), fitted(fit))
})
