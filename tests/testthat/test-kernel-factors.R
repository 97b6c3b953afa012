simulate_factor_data <- function(row_count = 90) {
  data <- simulate_two_classes(row_count)
  data$grade <- ordered(sample(c("low", "mid", "top"), row_count, TRUE))
  data$`site name` <- sample(c("north", "south"), row_count, TRUE)
  data$treated <- runif(row_count) > 0.5
  data$batch <- sample(3, row_count, TRUE)
  data$y <- data$y + (data$grade == "mid")
  data
}

test_that("a spline's factors, text and logical values are coded as in lm()", {
  data <- simulate_factor_data()
  formula <- y ~ u + group + grade + `site name` + treated + factor(batch)
  expect_equal(coef(fit_spline(formula, data, lambda = Inf), "null"), coef(lm(formula, data)))
  fit <- fit_spline(formula, data, lambda = 0.01)
  gram <- abs(outer(data$u, data$u, "-"))^3 / 12
  expected <- fit_dense_reference(gram, model.matrix(formula, data), data$y, 0.01)
  expect_identical(fit$solver, "spline")
  expect_close(coef(fit, "null"), expected$beta, 1e-7)
  expect_close(predict(fit, data[5:1, ]), expected$fitted[5:1], 1e-7)
  expect_close(kernel_matrix(fit, data), gram)
  expect_close(fitted(fit_rkhs(formula, data, fit$kernel, lambda = 0.01)), fitted(fit))
  expect_classed_error(predict(fit, replace(data, "group", "z")), "new_level", "`group`")
})

test_that("factors among the predictors give the fit with those factors in `null_space`", {
  data <- simulate_factor_data()
  fit <- fit_spline(y ~ group + u + treated, data)
  expected <- fit_spline(y ~ u, data, null_space = ~ group + treated)
  for (get_result in list(
    function(fit) summary(fit)$table, function(fit) predict(fit, data, type = "terms"),
    function(fit) predict(fit, data, interval = "prediction"), marginal_effects,
    function(fit) predict(fit, data, deriv = 1), function(fit) record_plot_xy(plot(fit)),
    function(fit) as_rkhs_function(fit)(c(0.2, 0.7))
  )) {
    expect_equal(get_result(fit), get_result(expected))
  }
  by_columns <- fit_spline(data[c("group", "u", "treated")], data$y)
  expect_equal(predict(by_columns, data), predict(expected, data))
  expect_equal(
    fitted(update(fit, . ~ . - treated)), fitted(update(expected, null_space = ~group))
  )
})

test_that("factors join the null space under every loss and back end", {
  skip_if_not_installed("future")
  data <- simulate_factor_data()
  expect_same_link <- function(response, ..., source = data) {
    actual <- fit_spline(update(response, ~ u + group + v + grade), source, lambda = 0.1, ...)
    expected <- fit_spline(
      update(response, ~ u + v), data, null_space = ~ group + grade, lambda = 0.1, ...
    )
    expect_close(predict(actual, data, "link"), predict(expected, data, "link"), 1e-7)
  }
  expect_same_link(y ~ 1, loss = loss_quantile(0.3))
  expect_same_link(class ~ 1)
  expect_same_link(survival::Surv(w) ~ 1)
  expect_same_link(y ~ 1, solver = "iterative")
  centers <- data[1:20, c("u", "v")]
  expect_same_link(y ~ 1, landmarks = centers)
  expect_same_link(y ~ 1, landmarks = centers, source = split_shards(data, data$group))
})

test_that("factors merge with the user's null space, and keep the main formula's environment", {
  data <- simulate_factor_data()
  formula <- local({
    threshold <- 1
    y ~ u + group + I(w > threshold)
  })
  threshold <- 0
  fit <- fit_spline(formula, data, null_space = ~ group + I(v > threshold), lambda = Inf)
  expect_close(predict(fit, data), fitted(lm(y ~ u + group + I(w > 1) + I(v > 0), data)))
  expect_false(anyNA(coef(fit, "null")))
})

test_that("the other base kernels of a sum still see a spline's factors", {
  data <- simulate_factor_data()
  kernel <- 1 * kernel_spline() + 1 * kernel_gaussian(1)
  fit <- fit_rkhs(y ~ group + u, data, kernel, lambda = 0.1, scale = FALSE)
  distance <- abs(outer(data$u, data$u, "-"))
  gram <- distance^3 / 12 + exp(-(distance^2 + outer(data$group, data$group, "!=")) / 2)
  expected <- fit_dense_reference(gram, model.matrix(~ group + u, data), data$y, 0.1)
  expect_close(predict(fit, data), expected$fitted)
})

test_that("a factor with one level is aliased, and factors alone are smoothed", {
  data <- simulate_factor_data()
  fit <- fit_spline(y ~ u + group, data, subset = group == "a")
  expect_close(fitted(fit), fitted(fit_spline(y ~ u, data, subset = group == "a")), 1e-6)
  expect_true(is.na(coef(fit, "null")[["group"]]))
  expect_close(fitted(fit_spline(y ~ group, data)), ave(data$y, data$group))
  formula <- y ~ group + `site name` + factor(batch)
  expect_close(fitted(fit_spline(formula, data, lambda = Inf)), fitted(lm(formula, data)))
})

test_that("an ordered factor is unordered under linear and polynomial kernels only", {
  skip_if_not_installed("future")
  data <- simulate_factor_data()
  unordered <- transform(data, grade = factor(grade, ordered = FALSE))
  ranked <- transform(data, grade = as.integer(grade))
  fit <- fit_rkhs(y ~ u + grade, data, kernel_linear(), lambda = 1e-10)
  expect_close(predict(fit, data), fitted(lm(y ~ u + grade, data)), 1e-8)
  expect_close(
    kernel_matrix(kernel_linear(), data["grade"]), outer(data$grade, data$grade, "==") / 2
  )
  for (kernel in list(kernel_linear(), kernel_polynomial(3))) {
    predict_link <- function(source, new_data, ...) {
      predict(fit_rkhs(class ~ u + grade, source, kernel, lambda = 1, ...), new_data, "link")
    }
    expected <- predict_link(unordered, unordered)
    expect_close(predict_link(data, data), expected)
    expect_close(
      predict_link(split_shards(data, data$grade), data, landmarks = data), expected, 1e-5
    )
  }
  kernel <- 1 * kernel_linear() + 1 * kernel_gaussian(1)
  expect_close(
    kernel_matrix(kernel, data["grade"]),
    outer(data$grade, data$grade, "==") / 2 + exp(-outer(ranked$grade, ranked$grade, "-")^2 / 2)
  )
})
