set.seed(1)
data <- data.frame(x = runif(120), z = runif(120), g = gl(4, 30), time = rep(1:30, 4))
data$y <- sin(5 * data$x) + as.integer(data$g) + rnorm(120, 0, 0.3)

expect_term_error <- function(formula, pattern, cause) {
  expect_error(
    fit_additive(formula, data), pattern,
    fixed = TRUE, class = paste0("representer_error_", cause)
  )
}

test_that("mgcv's and lme4's other spellings are errors that give ours", {
  expect_term_error(y ~ s(x, k = 20), "no basis size", "formula")
  expect_term_error(y ~ s(g, bs = "re"), "(1 | g)", "formula")
  expect_term_error(y ~ s(x, bs = "cc"), "period", "formula")
  expect_term_error(y ~ s(x, fx = TRUE), "`fx`", "formula")
  expect_term_error(y ~ ti(x, z), "te(x, z)", "formula")
  expect_term_error(y ~ s(x):g, "by = g", "formula")
  expect_term_error(y ~ (x | g), "(1 | g) + (0 + x | g)", "formula")
  expect_term_error(y ~ s(g), "s(g)", "column_type")
  expect_term_error(y ~ s(x, period = -1), "period", "formula")
  expect_term_error(y ~ te(x), "two variables", "formula")
  expect_term_error(y ~ s(), "s()", "formula")
  expect_term_error(y ~ s(x) + ar1(time), "ar1(time | g)", "formula")
})

test_that("a term that cannot be identified, or has too few values, is named", {
  expect_term_error(y ~ x + s(x), "`s(x)`", "unidentified")
  expect_term_error(y ~ s(x) + s(2 * x), "`s(2 * x)`", "unidentified")
  expect_term_error(y ~ z + s(x, by = z), "`s(x, by = z)`", "unidentified")
  expect_term_error(y ~ g + (1 | g), "`(1 | g)`", "unidentified")
  expect_term_error(y ~ (1 | x), "`(1 | x)`", "unidentified")
  expect_term_error(y ~ (1 | g) + (1 | as.integer(g)), "same groups", "unidentified")
  expect_term_error(y ~ s(round(x)), "`s(round(x))`", "too_few_values")
  expect_term_error(y ~ s(0 * x), "`s(0 * x)`", "too_few_values")
})

test_that("other fitting functions point to fit_additive()", {
  for (formula in list(y ~ s(x), y ~ te(x, z), y ~ x + (1 | g), y ~ x + (0 + z | g))) {
    expect_error(fit_rkhs(formula, data), "fit_additive", class = "representer_error_formula")
    expect_error(fit_spline(formula, data), "fit_additive", class = "representer_error_formula")
  }
  expect_error(fit_ridge(y ~ x, data, null_space = ~ s(z)), "fit_additive")
  s <- function(x) x^2
  expect_equal(fitted(fit_spline(y ~ s(x), data)), fitted(fit_spline(y ~ I(x^2), data)))
})

test_that("equivalent formulas give one fit", {
  expect_same_fit <- function(first, second, ...) {
    expect_equal(
      fitted(fit_additive(first, data, ...)), fitted(fit_additive(second, data)),
      tolerance = 1e-6
    )
  }
  expect_same_fit(y ~ s(x) + . - time, y ~ s(x) + z + g)
  expect_same_fit(y ~ s(x), y ~ s(x) + g, null_space = ~g)
  expect_same_fit(y ~ 0 + g + s(x), y ~ g + s(x))
  expect_same_fit(y ~ s(x, by = g), y ~ g + s(x, by = g))
  expect_same_fit(y ~ s(x, by = z > 0.5), y ~ s(x, by = factor(z > 0.5)))
  expect_same_fit(y ~ s(x, by = ordered(g)), y ~ s(x, by = paste0("level_", g)))
  expect_same_fit(y ~ te(x, z) + g, y ~ s(x) + s(z) + te(x, z) + g)
  expect_same_fit(y ~ s(x) + (1 | ordered(g)), y ~ s(x) + (1 | as.integer(g)))
  expect_same_fit(y ~ s(x, kernel = kernel_spline()), y ~ s(x))
  expect_same_fit(y ~ s(x) + offset(z), y ~ s(x) + offset(z), subset = TRUE)
})

test_that("without an intercept, a factor has the level means of the centred model", {
  contrasts <- coef(fit_additive(y ~ g + s(x), data), "null")
  expect_equal(
    unname(coef(fit_additive(y ~ 0 + g + s(x), data), "null")),
    unname(contrasts[1] + c(0, contrasts[-1]))
  )
})

test_that("column names stay text, and rows of weight zero have no effect", {
  names(data)[1:3] <- c("stop('x')", "a b", "s(g)")
  fit <- fit_additive(y ~ s(`stop('x')`) + `a b` + (1 | `s(g)`), data, weights = rep(0:1, 60))
  expected <- update(fit, weights = NULL, subset = rep(c(FALSE, TRUE), 60))
  expect_equal(fitted(fit), predict(expected, data))
})
