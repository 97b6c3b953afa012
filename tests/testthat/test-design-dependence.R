data <- local({
  set.seed(1)
  x <- runif(200, 1, 10)
  data.frame(x = x, z = rnorm(200), g = rep(c("a", "b"), 100), y = sin(x) + rnorm(200, sd = 0.1))
})

fit_term <- function(term, ...) {
  fit_ridge(eval(bquote(y ~ z + .(term))), data, kernel_gaussian(1), 1, ...)
}

test_that("a term that depends on the other rows is an error on new data, by name", {
  subtract_median <- function(values) values - median(values)
  terms <- expression(
    I(x - mean(x)), rank(x), cut(x, 3), cumsum(x), I(x / max(x)), I(scale(x)^2), ave(x, g),
    pmin(x, quantile(x, 0.995)), as.numeric(factor(g)), c(0, diff(x)), poly(rank(x), 2),
    cut(x, quantile(x), include.lowest = TRUE), I(x > median(x)), I(1e9 + x / sd(x)),
    ifelse(is.na(x), mean(x, na.rm = TRUE), x)
  )
  expect_term_error <- function(code, label) {
    expect_error(code, label, fixed = TRUE, class = "representer_error_row_dependent")
  }
  for (term in terms) {
    fit <- fit_term(term)
    expect_length(fitted(fit), 200)
    expect_term_error(predict(fit, data[1:3, ]), deparse1(term))
    fit <- fit_term(quote(x), null_space = eval(call("~", term)))
    expect_term_error(predict(fit, data[1:3, ]), deparse1(term))
  }
  expect_term_error(predict(fit_spline(y ~ subtract_median(x), data), data), "subtract_median(x)")
  expect_term_error(predict(fit_spline(y ~ g + x + cut(z, 3), data), data), "cut(z, 3)")
  expect_term_error(predict(fit_term(quote(offset(rank(x)))), data), "offset(rank(x))")
  expect_term_error(predict(fit_spline(y ~ x, data, offset = z - mean(z)), data), "z - mean(z)")
  expect_term_error(predict(fit_ridge(data[1:2], data$y, null_space = ~ rank(x)), data), "rank(x)")
  expect_term_error(marginal_effects(fit_term(quote(rank(x))), data), "rank(x)")
  expect_term_error(fit_term(quote(rank(x)), landmarks = data[1:5, ]), "`landmarks`")
})

test_that("terms that each row decides, or that store their constants, still predict", {
  terms <- expression(
    scale(x), poly(x, 20), poly(x, z, degree = 2), splines::ns(x, 3), splines::bs(x, 5), log(x),
    factor(g), relevel(factor(g), "b"), cut(x, c(0, 5, 10)), ifelse(x > 5, "high", "low"),
    interaction(g, z > 0), pmin(x, 5), ifelse(is.na(x), 0, x),
    factor(g, labels = c("first", "second"))
  )
  for (term in terms) {
    fit <- fit_term(term)
    expect_close(predict(fit, data[1:4, ]), fitted(fit)[1:4], 1e-6, label = deparse1(term))
  }
})

test_that("plots and effects on the training rows are those of the precomputed column", {
  data$centered <- data$x - mean(data$x)
  fit <- fit_spline(y ~ I(x - mean(x)), data, df = 6)
  expected <- fit_spline(y ~ centered, data, df = 6)
  expect_equal(marginal_effects(fit)[-1], marginal_effects(expected)[-1])
  expect_identical(marginal_effects(fit)$term, "I(x - mean(x))")
  expect_equal(build_axes(fit)$values[[1]], I(data$centered))
  expect_silent(record_plot_calls(plot(fit)))
  # A curve along `x` cannot hold another function of `x` constant.
  fit <- fit_spline(y ~ x, data, df = 6, null_space = ~ I((x - mean(x))^2))
  expect_classed_error(record_plot_calls(plot(fit)), "unsupported", "`x`")
  expect_classed_error(marginal_effects(fit), "unsupported", "`x`")
})

test_that("new rows have no residuals if the response depends on the other rows", {
  skip_if_not_installed("broom")
  fit <- fit_spline(scale(y) ~ x, data)
  expect_false(".resid" %in% names(broom::augment(fit, newdata = data[1:3, ])))
})
