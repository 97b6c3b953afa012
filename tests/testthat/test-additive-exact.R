# The fit on a finite basis is the minimiser over the whole RKHS.

# The minimiser and its standard errors at the rows, from the bordered kernel system in plain R.
solve_dense_additive <- function(gram, null, y, lambda) {
  n <- length(y)
  system <- rbind(cbind(gram + lambda * diag(n), null), cbind(t(null), 0 * diag(ncol(null))))
  hat <- diag(n) - lambda * solve(system, diag(nrow(system))[, seq_len(n)], tol = 0)[seq_len(n), ]
  fitted <- drop(hat %*% y)
  variance <- sum((y - fitted)^2) / (n - sum(diag(hat)))
  list(fitted = fitted, se = sqrt(variance * diag(hat)), df = sum(diag(hat)))
}

expect_dense_minimiser <- function(fit, gram, null, y) {
  expected <- solve_dense_additive(gram, null, y, fit$lambda)
  expect_lt(max(abs(fitted(fit) - expected$fitted) / expected$se), 0.01)
  expect_equal(fit$df, expected$df, tolerance = 0.02)
}

get_weights <- function(fit) {
  vapply(fit$kernel$parts, `[[`, 1, "weight")
}

compute_cubic_gram <- function(x) {
  abs(outer(x, x, "-"))^3 / 12
}

set.seed(1)
data <- data.frame(
  a = runif(500), b = rlnorm(500), c = rnorm(500), g = gl(2, 250), id = sample(20, 500, TRUE)
)
noise <- rnorm(500, 0, 0.3)

test_that("a sum of cubic splines and random effects is the dense minimiser", {
  data$y <- with(data, sin(20 * a) + log(b) + c * rnorm(20)[id] + noise)
  fit <- fit_additive(y ~ s(a) + s(b) + c + (0 + c | id), data)
  grams <- with(data, list(
    compute_cubic_gram(a), compute_cubic_gram(b), outer(id, id, "==") * outer(c, c)
  ))
  gram <- Reduce(`+`, Map(`*`, grams, get_weights(fit)))
  expect_dense_minimiser(fit, gram, with(data, cbind(1, a, b, c)), data$y)
  expect_equal(unname(coef(fit, "kernel")), unname(residuals(fit)) / fit$lambda)
})

test_that("curves by level and varying coefficients are the dense minimiser", {
  data$y <- with(data, ifelse(g == 1, sin(9 * a), a^2) + c * sqrt(b) + noise)
  fit <- fit_additive(y ~ s(a, by = g) + s(b, by = c), data)
  first <- data$g == 1
  grams <- with(data, list(
    compute_cubic_gram(a) * outer(first, first), compute_cubic_gram(a) * outer(!first, !first),
    compute_cubic_gram(b) * outer(c, c)
  ))
  gram <- Reduce(`+`, Map(`*`, grams, get_weights(fit)))
  expect_dense_minimiser(fit, gram, model.matrix(~ g * a + c + c:b, data), data$y)
})

test_that("a periodic spline is the minimiser under the Fourier series of its kernel", {
  data$y <- with(data, abs(c %% 2 - 1) + noise)
  fit <- fit_additive(y ~ s(c, period = 2), data)
  frequencies <- pi * seq_len(500)
  angles <- outer(data$c, frequencies)
  features <- cbind(cos(angles), sin(angles)) / rep(frequencies^2, each = 500)
  expect_dense_minimiser(fit, tcrossprod(features), matrix(1, 500), data$y)
})

test_that("surfaces are the dense minimiser", {
  data$y <- with(data, sin(3 * a + c) + noise)
  null <- model.matrix(~ a * c, data)
  fits <- list(
    fit_additive(y ~ te(a, c), data), fit_additive(y ~ s(a, c) + a:c, data),
    fit_additive(y ~ s(a, c, kernel = kernel_matern()) + a * c, data)
  )
  for (fit in fits) {
    kernel <- fit$kernel
    # A fit's kernel sees standardised columns, and kernel_matrix() the given ones.
    inputs <- if (inherits(kernel, "kernel_matern")) scale(data[c("a", "c")]) else data[c("a", "c")]
    expect_dense_minimiser(fit, kernel_matrix(kernel, inputs), null, data$y)
  }
})

test_that("one smooth is fit_spline() under REML, even with a thousand df", {
  set.seed(2)
  series <- data.frame(time = 1:12000, y = sin(1:12000 / 6) + rnorm(12000))
  fit <- fit_additive(y ~ s(time), series)
  expected <- fit_spline(y ~ time, series, criterion = "reml")
  expect_gt(expected$df, 1000)
  expect_equal(fit$lambda, expected$lambda, tolerance = 0.02)
  expected <- predict(update(expected, lambda = fit$lambda), se.fit = TRUE)
  expect_lt(max(abs(fitted(fit) - expected$fit) / expected$se.fit), 0.01)
})

test_that("a Poisson fit with very uneven weights is the minimiser of the spline back end", {
  set.seed(3)
  counts <- data.frame(x = runif(2000))
  counts$y <- rpois(2000, exp(4 * sin(9 * counts$x)))
  fit <- fit_additive(y ~ s(x), counts, poisson)
  expected <- fit_spline(y ~ x, counts, family = poisson, lambda = fit$lambda)
  expected <- predict(expected, type = "link", se.fit = TRUE)
  expect_lt(max(abs(predict(fit, type = "link") - expected$fit) / expected$se.fit), 0.01)
})

test_that("the fit does not depend on row order, threads, instruction set or units", {
  data$y <- with(data, sin(9 * a) + a * c + rnorm(20)[id] + noise)
  formula <- y ~ s(a, by = g) + te(b, c) + (1 | id)
  data <- data[1:200 * 2, ]
  fit <- fit_additive(formula, data)
  expect_equal(fitted(fit_additive(formula, data[200:1, ]))[200:1], fitted(fit), tolerance = 1e-6)
  serial <- fit_additive(formula, data, control = rkhs_control(threads = 1))
  expect_identical(fitted(serial), fitted(fit))
  rescaled <- transform(data, a = 1e9 + 1e6 * a, b = b / 1e6, y = 1e5 * y)
  expect_equal(fitted(fit_additive(formula, rescaled)) / 1e5, fitted(fit), tolerance = 1e-4)
  for_each_instruction_set(function(set) {
    expect_equal(predict(fit, data), fitted(fit))
    expect_equal(fitted(fit_additive(y ~ s(a) + s(c), data, lambda = 1e-3)), fitted(
      fit_additive(y ~ s(a) + s(c), data[200:1, ], lambda = 1e-3)
    )[200:1], tolerance = 1e-6)
  })
})

test_that("copies of the rows change neither the fit nor its standard errors", {
  data$y <- sin(6 * data$a) + noise
  fit <- fit_additive(y ~ s(a) + s(c), data)
  copied <- fit_additive(y ~ s(a) + s(c), data[rep(1:500, 5), ])
  expect_equal(
    predict(copied, data, se.fit = TRUE)[1:2], predict(fit, data, se.fit = TRUE)[1:2],
    tolerance = 1e-3
  )
})

test_that("a basis that a limit stops says so", {
  data$y <- with(data, sin(9 * a * c) + noise / 10)
  control <- rkhs_control(max_memory = 3e6)
  expect_message(
    fit <- fit_additive(y ~ s(a, c), data, control = control), "s\\(a, c\\)",
    class = "representer_message_approximate"
  )
  expect_output(print(fit), "Approximate")
  expect_error(
    fit_additive(y ~ s(a, c), data, control = rkhs_control(max_memory = 1e3)),
    class = "representer_error_memory"
  )
})

test_that("noiseless, linear and constant responses are fitted without a warning", {
  fit <- expect_silent(fit_additive(sin(6 * a) ~ s(a), data))
  expect_equal(unname(fitted(fit)), sin(6 * data$a), tolerance = 1e-5)
  expect_equal(fit_additive(I(2 * a) ~ s(a) + s(b), data)$df, 3, tolerance = 1e-3)
  expect_equal(unname(fitted(fit_additive(I(0 * a + 3) ~ s(a), data))), rep(3, 500))
})

test_that("separable classes give a warning", {
  expect_warning(
    fit_additive(a > 0.5 ~ s(a), data, binomial),
    class = "representer_warning_no_minimiser"
  )
})

test_that("a very skewed predictor gets knots where it is dense", {
  set.seed(4)
  skewed <- data.frame(x = exp(3 * rnorm(1000)))
  skewed$y <- log(skewed$x) + rnorm(1000, 0, 0.3)
  fit <- expect_silent(fit_additive(y ~ s(x), skewed))
  expected <- predict(fit_spline(y ~ x, skewed, lambda = fit$lambda), se.fit = TRUE)
  expect_lt(max(abs(fitted(fit) - expected$fit) / expected$se.fit), 0.01)
})

test_that("the penalty's log determinant is that of its matrix", {
  margin <- new_margin(1L, c(0, 0.1, 0.5, 0.6, 2, 2.5, 4), NA)
  penalty <- apply(diag(9), 2, multiply_band, band = compute_spline_penalty(margin))
  expect_equal(compute_penalty_determinant(margin, c(3, 7)), log(det(penalty[-c(3, 7), -c(3, 7)])))
})
