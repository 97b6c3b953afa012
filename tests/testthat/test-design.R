test_that("at lambda = Inf the null space is lm(), with its names, weights and offsets", {
  data <- transform(
    simulate_mixed_data(), rank = ordered(rep(1:3, 20)), flag = v > 0, text = rep(c("p", "q"), 30),
    same = 2 * v
  )
  for (space in c(~ v * group, ~ 0 + group + poly(v, 2), ~ rank + flag + text, ~ v + same + w)) {
    fit <- fit_ridge(
      y ~ u + offset(w / 2), data, lambda = Inf, null_space = space, weights = w, subset = u > 0.1
    )
    model <- lm(update(space, y ~ . + offset(w / 2)), data, weights = w, subset = u > 0.1)
    expect_equal(coef(fit, "null"), coef(model))
    expect_equal(residuals(fit), residuals(model))
    expect_equal(hatvalues(fit), hatvalues(model))
    expect_equal(sigma(fit), summary(model)$sigma)
    expect_equal(predict(fit, data[1:4, ]), suppressWarnings(predict(model, data[1:4, ])))
  }
})

test_that("`.` leaves out the null space's variables, and `- 1` the intercept", {
  data <- simulate_mixed_data()
  expected <- fitted(fit_ridge(y ~ u + group + w, data, null_space = ~v))
  expect_equal(fitted(fit_ridge(y ~ ., data, null_space = ~v)), expected)
  expect_equal(fitted(fit_ridge(data[1:4], data$y, null_space = ~v)), expected)
  expect_equal(coef(fit_ridge(y ~ u - 1, data)), coef(fit_ridge(y ~ u, data, null_space = ~0)))
  expect_named(coef(fit_spline(y ~ u, data, null_space = ~0), "null"), c("(Intercept)", "u"))
  expect_named(
    coef(fit_spline(y ~ u, data, null_space = ~ u + v), "null"), c("(Intercept)", "u", "v")
  )
})

test_that("an offset is taken off the response and put back in predictions", {
  data <- simulate_mixed_data()
  for (fit in fitters) {
    expected <- predict(fit(I(y - v) ~ u, data), data) + data$v
    expect_equal(fitted(fit(y ~ u + offset(v), data)), expected)
    expect_equal(predict(fit(y ~ u, data, offset = v), data), expected)
    by_vectors <- fit(data$u, data$y, offset = data$v)
    expect_equal(predict(by_vectors, data$u, offset = data$v), unname(expected))
    expect_classed_error(predict(by_vectors, data$u), "argument", "offset")
  }
})

test_that("rows of zero weight have no effect, but have fitted values", {
  data <- simulate_mixed_data()
  data$w[c(2, 30, 31)] <- 0
  data$u[2] <- 100
  for (fit in fitters) {
    with <- fit(y ~ u, data, weights = w, null_space = ~group)
    without <- fit(y ~ u, data[data$w > 0, ], weights = w, null_space = ~group)
    expect_equal(
      with[c("lambda", "df", "kernel", "scaling", "objective")],
      without[c("lambda", "df", "kernel", "scaling", "objective")]
    )
    expect_equal(fitted(with), predict(without, data))
    expect_equal(hatvalues(with)[data$w > 0], hatvalues(without))
    expect_identical(unname(coef(with, "kernel")[data$w == 0]), c(0, 0, 0))
    expect_identical(c(nobs(with), sigma(with)), c(57, sigma(without)))
  }
})

test_that("missing values follow na.action, and count only in variables that are used", {
  data <- transform(simulate_mixed_data(), unused = NA)
  data$u[3] <- data$y[5] <- data$w[8] <- NA
  for (fit in fitters) {
    expected <- fitted(fit(y ~ u, data[-c(3, 5, 8), ], weights = w))
    expect_equal(fitted(fit(y ~ . - v - group - w - unused, data, weights = w)), expected)
    padded <- fit(y ~ u, data, weights = w, na.action = na.exclude)
    expect_identical(unname(which(is.na(residuals(padded)))), c(3L, 5L, 8L))
    expect_named(hatvalues(padded), rownames(data))
    expect_classed_error(fit(y ~ u, data, na.action = na.fail), "missing_value", "`u`")
    expect_classed_error(fit(y ~ u, data, na.action = identity), "missing_value", "na.pass")
  }
  expect_identical(nobs(fit_ridge(y ~ ., data, kernel_gaussian(columns = "v"))), 59L)
})

test_that("neither the order of levels or rows nor a constant column matters", {
  data <- transform(simulate_mixed_data(), v = 1000 * v)
  for (kernel in list(
    kernel_gaussian(), kernel_polynomial(), kernel_linear(), kernel_thin_plate()
  )) {
    fit_case <- function(data, formula = y ~ u + v + group) {
      fitted(fit_rkhs(formula, data, kernel, scale = TRUE))
    }
    expected <- fit_case(data)
    expect_close(
      fit_case(transform(data, group = factor(group, c("c", "unseen", "a", "b")))), expected, 1e-7
    )
    expect_close(fit_case(transform(data, group = as.character(group))), expected, 1e-7)
    expect_close(rev(fit_case(data[60:1, ])), expected, 1e-7)
    expect_close(
      fit_case(transform(data, fixed = 0.1, one = "k"), y ~ fixed + u + one + v + group), expected,
      1e-7
    )
  }
})

test_that("dates, times, logicals, integers and nonsyntactic names work as their numbers do", {
  set.seed(1)
  numbers <- data.frame(
    day = 18000 + 1:40, second = 1.7e9 + runif(40, 0, 60), flag = rep(0:1, 20),
    count = rpois(40, 5) + 0
  )
  y <- sin(numbers$day / 5) + numbers$flag + rnorm(40, sd = 0.1)
  typed <- data.frame(
    .Date(numbers$day), .POSIXct(numbers$second, "UTC"), numbers$flag == 1,
    as.integer(numbers$count)
  )
  names(typed) <- c("the day", "dur\u00e9e", "stop('parsed')", "a+b")
  expect_close(
    predict(fit_ridge(y ~ ., cbind(typed, y)), typed[4:1]), fitted(fit_ridge(numbers, y))
  )
  expect_close(
    predict(fit_ridge(typed, y, null_space = ~`a+b`), typed),
    fitted(fit_ridge(numbers, y, null_space = ~count))
  )
  dotted <- stats::setNames(numbers[3:4], c("flag", "."))
  expect_close(
    predict(fit_ridge(y ~ flag, dotted, null_space = ~.), dotted),
    fitted(fit_ridge(y ~ flag, numbers, null_space = ~ flag + count))
  )
  for (j in 1:2) {
    shifted <- numbers[[j]] - min(numbers[[j]])
    expect_close(
      predict(fit_spline(typed[[j]], y), typed[[j]]), fitted(fit_spline(shifted, y)), 1e-7
    )
  }
  expect_classed_error(predict(fit_spline(typed[[1]], y), typed[[2]]), "column_type", "Date")
})

test_that("numbers that arrived as text, and identifiers, are rejected by name", {
  data <- simulate_sine(30)
  columns <- list(
    sub(".", ",", round(data$x, 1), fixed = TRUE), paste(rep(10:12, 10), "kg"),
    rep(c("$1,200", "$90"), 15),
    rep(c("1.5", "2", "n/a"), 10), rep(c("01/05/2020", "02/05/2020"), 15), paste0("id", 1:30),
    factor(paste0("id", 1:30)), factor(rep(c("0,5", "1", "2"), 10)),
    factor(rep(c("1", "2", "n/a"), 10))
  )
  for (column in columns) {
    data$odd <- column
    expect_classed_error(fit_ridge(y ~ ., data), "text_column", "`odd`")
    expect_classed_error(fit_spline(y ~ x, data, null_space = ~odd), "text_column", "`odd`")
  }
  for (column in list(
    factor(paste(rep(10:12, 10), "kg")), rep(c("1st", "2nd", "3rd"), 10),
    rep(c("18-24", "25-34"), 15), cut(data$x, 12), cut(data$x, 12, right = FALSE),
    factor(rep_len(c(1:12, "X", "Y"), 30)), factor(rep(c("Aa", "aa"), 15))
  )) {
    data$odd <- column
    expect_s3_class(fit_ridge(y ~ ., data), "rkhs_fit")
  }
})

test_that("bad data get an error that names the cause", {
  data <- simulate_sine(20)
  for (fit in fitters) {
    expect_classed_error(
      fit(y ~ x, transform(data, x = replace(x, 4, Inf))), "not_finite", "`x`.*Inf in row 4"
    )
    expect_classed_error(fit(y ~ x, transform(data, y = replace(y, 4, NaN))), "not_finite", "NaN")
    expect_classed_error(fit(y ~ x, data, weights = x - 0.5), "weights", "negative")
    expect_classed_error(fit(y ~ x, data, weights = 0 * x), "no_rows", "zero")
    expect_classed_error(fit(y ~ x, data, weights = 1:3), "length", "`weights` has 3 rows")
    expect_classed_error(fit(data$x, data$y[-1]), "length", "20 rows.*19")
    expect_classed_error(fit(y ~ x, data[0, ]), "no_rows")
    expect_classed_error(fit(y ~ x, transform(data, x = NA)), "no_rows", "`x`")
    expect_classed_error(fit(y ~ absent, data), "formula", "absent")
    expect_classed_error(fit(y ~ 1, data), "no_predictors")
    expect_classed_error(fit(~x, data), "formula", "response")
    expect_classed_error(fit(format(y) ~ x, data), "response", "text")
    expect_classed_error(fit(y ~ x, data, subset = 21), "argument", "subset")
  }
  expect_classed_error(fit_ridge(y ~ u * v, simulate_mixed_data()), "formula", "u:v")
  expect_classed_error(fit_ridge(as.list(1:5), 1:5), "column_type", "kernel_custom")
})

test_that("calls inside functions find their own weights and constants", {
  formula <- y ~ u
  data <- simulate_mixed_data()
  fit_in_function <- function(d, precision) fit_spline(formula, d, weights = precision)
  expect_equal(
    fitted(fit_in_function(data, data$w)), fitted(fit_spline(formula, data, weights = w))
  )
  fit_with_power <- function(power) {
    raise_to_power <- function(x) x^power
    fit_spline(y ~ raise_to_power(u), data)
  }
  expect_equal(predict(fit_with_power(2), data), fitted(fit_spline(y ~ I(u^2), data)))
})

test_that("each formula keeps its own constants, and `d$w` is the caller's", {
  d <- simulate_mixed_data()
  formula <- y ~ u
  power <- 5
  fit_with_power <- function(power) fit_spline(formula, d, null_space = ~ I(v^power))
  expect_equal(predict(fit_with_power(2), d), fitted(fit_spline(formula, d, null_space = ~ I(v^2))))
  fit_weighted <- function(d) fit_spline(formula, d, weights = d$w)
  expect_equal(fitted(fit_weighted(d[1:30, ])), fitted(fit_spline(formula, d[1:30, ], weights = w)))
  fit_with_offset <- function(by = NULL) fit_spline(formula, d, offset = by)
  expect_equal(fitted(fit_with_offset()), fitted(fit_spline(formula, d)))
  expect_equal(
    predict(fit_with_offset(d$v), d, offset = d$v), fitted(fit_spline(y ~ u + offset(v), d))
  )
})

test_that("`columns` counts the columns of x, whatever the null space takes", {
  data <- simulate_mixed_data()
  fit <- fit_ridge(data[1:3], data$y, kernel_gaussian(1, columns = 1:2), null_space = ~u)
  expect_equal(fitted(fit), fitted(fit_ridge(y ~ u + v, data, kernel_gaussian(1), null_space = ~u)))
})

test_that("a factor of subjects is not taken for an identifier", {
  expect_equal(
    coef(fit_ridge(extra ~ group, sleep[-1, ], lambda = Inf, null_space = ~ID), "null"),
    coef(lm(extra ~ ID, sleep[-1, ]))
  )
})

test_that("a wide sum has the terms that R gives it", {
  sum <- paste0("x", 1:150, collapse = " + ")
  for (template in c("%s", "%s + x1", "%s + y", "%s + 0", "+%s", "%s - x2", "%s + log(z)")) {
    formula <- as.formula(paste("log(y) ~", sprintf(template, sum)))
    expect_identical(is_wide_sum(formula), template == "%s")
    parts <- split_formula(formula, NULL)
    expect_identical(names(parts$kernel), labels(terms(formula)))
    expect_identical(parts$intercept, attr(terms(formula), "intercept") == 1)
  }
})

test_that("dropped rows are recorded as lm() records them, whatever their names", {
  data <- airquality[c(40:21, 100:120), ]
  for (labels in list(attr(data, "row.names"), NULL, paste0("day", 1:41))) {
    rownames(data) <- labels
    expect_identical(
      fit_spline(Ozone ~ Wind, data, na.action = na.exclude)$na.action,
      lm(Ozone ~ Wind, data, na.action = na.exclude)$na.action
    )
  }
  duplicated_rows <- c(5, 5, 1:30)
  expect_identical(
    fit_spline(Ozone ~ Wind, airquality, subset = duplicated_rows)$na.action,
    lm(Ozone ~ Wind, airquality, subset = duplicated_rows)$na.action
  )
})

test_that("the levels that occur are those of factor()", {
  text <- c("b", "B", "a", "10", "b")
  gapped <- factor(c("z", NA, "k"), c("z", "unused", "k"))
  for (x in list(text, c(NA, text), gapped, addNA(gapped), ordered(text)[-3], I(text))) {
    expect_identical(find_present_levels(x), levels(factor(x, exclude = NULL)))
  }
})

test_that("order and median agree with R's, on ties, both zeros and every scale", {
  set.seed(1)
  extremes <- c(0, -0, 5e-324, -5e-324, .Machine$double.xmax, -.Machine$double.xmax)
  for (n in c(1, 2, 24, 25, 300, 6001)) {
    cases <- list(
      runif(n), rnorm(n), round(rnorm(n)), as.double(n:1), rep(3, n), 1 + rpois(n, 3) * 2^-52,
      rnorm(n) * 10^runif(n, -300, 300), sample(c(extremes, rnorm(6)), n, TRUE)
    )
    for (x in cases) {
      expect_identical(.Call(ffi_order, x), order(x, method = "shell"))
    }
  }
})

test_that("a formula of 20,000 columns can be saved and read back", {
  skip_on_cran()
  set.seed(1)
  data <- data.frame(y = rnorm(8), matrix(rnorm(8 * 20000), 8))
  fit <- fit_ridge(y ~ ., data, kernel_gaussian(100), 1)
  opened <- unserialize(serialize(fit, NULL))
  expect_identical(all.vars(formula(opened)), names(data))
  expect_close(predict(opened, data), fitted(fit_ridge(data[-1], data$y, kernel_gaussian(100), 1)))
  narrower_fit <- fit_ridge(y ~ ., data[1:1201], kernel_gaussian(100), 1)
  narrower_fit <- update(narrower_fit, . ~ . - X1100)
  expect_identical(all.vars(formula(narrower_fit)), names(data)[c(1:1100, 1102:1201)])
  expect_classed_error(fit_ridge(y ~ X1, data, null_space = ~.), "null_space", "10,000 variables")
  expect_classed_error(fit_ridge(y ~ X1, data[1:151], null_space = ~ .^2), "null_space", "terms")
  written <- reformulate(names(data)[2:16001], "y")
  given <- do.call(fit_ridge, list(written, quote(data), kernel_gaussian(100), 1))
  expect_identical(fitted(unserialize(serialize(given, NULL))), fitted(given))
  changed <- fit_ridge(y ~ . - X1 - X7 + exp(X7), data, kernel_gaussian(100), 1)
  opened <- unserialize(serialize(changed, NULL))
  columns <- cbind(data[-c(1, 2, 8)], exp(data$X7))
  expect_close(predict(opened, data), fitted(fit_ridge(columns, data$y, kernel_gaussian(100), 1)))
})

test_that("a wide `.` has the terms that R gives it", {
  names <- c(paste0("x", 1:1100), "log(x3)", "two words")
  columns <- find_dot_columns(as.list(stats::setNames(names, names)), NULL)
  formulas <- list(
    y ~ . - x1, y ~ x500 + . - x501 - x503 + log(x3), y ~ 0 + . + offset(x9) - x9,
    y ~ z + (. - x1100) + x1100, y ~ . - . + x2 + x4
  )
  for (formula in formulas) {
    parts <- split_formula(formula, columns)
    expected <- terms(formula, data = columns)
    used <- rowSums(attr(expected, "factors")) > 0
    expect_identical(unname(parts$kernel), as.list(attr(expected, "variables"))[-1][used])
    repeated_result <- terms(as_plain_formula(parts$formula, globalenv()))
    expect_setequal(labels(repeated_result), labels(expected))
    expect_identical(attr(repeated_result, "intercept"), attr(expected, "intercept"))
    expect_length(attr(repeated_result, "offset"), length(attr(expected, "offset")))
  }
  expect_classed_error(split_formula(y ~ .^2, columns), "formula", "`x1:x2`")
})
