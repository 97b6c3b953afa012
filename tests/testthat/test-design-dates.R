test_that("ISO 8601 text is parsed to the values worked by hand", {
  expect_identical(parse_iso_text(c("1970-01-03", NA, "1970/1/4")), .Date(c(2, NA, 3)))
  zoned <- c("1970-01-01T01:00Z", "1970-01-01 02:30:00+01:30", "1969-12-31T23:00:00.5-02", NA)
  expect_equal(as.double(parse_iso_text(zoned)), c(3600, 3600, 3600.5, NA))
  expect_equal(as.double(parse_iso_text(c("1970-01-02", "1970-01-01 0:01", NA))), c(86400, 60, NA))
  expect_equal(as.double(parse_iso_text("1970-01-01 09:00", "Asia/Tokyo")), 0)
  expect_equal(parse_iso_text(c("01:00:30", NA)), as.difftime(c(3630, NA), units = "secs"))
  for (text in list("2023-02-30", "01/02/2024", "2023-01-01x", c(zoned, "1970-01-01 01:00"))) {
    expect_null(parse_iso_text(text))
  }
})

test_that("dates and times as text give the fit of the classed column, in either direction", {
  skip_if_not_installed("future")
  set.seed(1)
  y <- sin(1:30 / 4) + rnorm(30, sd = 0.1)
  times <- as.POSIXct("2023-01-01", "Asia/Tokyo") + 5000 * 0:29
  cases <- list(
    list(as.Date("2023-01-01") + 0:29, "%Y-%m-%d "), list(times, "%Y-%m-%d %H:%M:%S"),
    list(times, "%Y-%m-%dT%H:%M:%S%z")
  )
  fitters <- list(
    function(data) fit_spline(y ~ ., data, df = 5), function(data) fit_spline(data[1], y, df = 5),
    function(data) fit_spline(y ~ as.numeric(day), data, df = 5),
    function(data) fit_ridge(y ~ day, data, kernel_gaussian(1), 1, null_space = ~day),
    function(data) fit_ridge(y ~ day, data, kernel_gaussian(1), 1, landmarks = data[1:3 * 9, ]),
    function(data) fit_ridge(y ~ day, split_shards(data), kernel_gaussian(1), 1)
  )
  for (case in cases) {
    clean <- data.frame(day = case[[1]], y = y)
    text <- transform(clean, day = format(day, case[[2]]))
    tables <- list(clean, text, transform(text, day = factor(day)))
    for (fit_data in fitters) {
      expected <- predict(fit_data(clean), clean)
      for (fit in lapply(tables, fit_data)) {
        for (new in tables) expect_close(predict(fit, new), expected, 1e-6)
      }
    }
    fit <- fit_spline(y ~ day, text)
    expect_equal(marginal_effects(fit, text), marginal_effects(fit_spline(y ~ day, clean)))
    expect_silent(record_plot_calls(plot(fit)))
    for (day in list("", NA)) expect_true(is.na(predict(fit, data.frame(day = day))))
    expect_classed_error(
      predict(fit, data.frame(day = "01/02/2024")), "column_type", "01/02.*as.Date"
    )
  }
})

test_that("other forms of dates are an error that suggests as.Date()", {
  days <- rep(as.Date("2023-01-01") + 9 * 0:14, each = 3)
  data <- data.frame(y = sin(1:45))
  formats <- c("%d-%b-%y", "%d/%m/%Y", "%d.%m.%y", "%B %d, %Y", "%d%b%Y", "%a, %d %b %Y")
  for (text in c(lapply(formats, format, x = days), list(replace(format(days), 9, "2023-02-30")))) {
    for (day in list(text, factor(text))) {
      data$day <- day
      expect_classed_error(fit_ridge(y ~ day, data), "text_column", "`day`.*as.Date")
    }
    expect_length(fit_ridge(y ~ factor(day), data)$layout$types[[1]]$levels, length(unique(text)))
  }
  data$day <- rep(c("May", "March", "June"), 15)
  expect_equal(nobs(fit_ridge(y ~ day, data)), 45)
})
