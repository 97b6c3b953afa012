simulate_incomplete_data <- function(n = 90) {
  data <- simulate_shard_data(n)
  data$u[seq(2, n, 7)] <- NA
  data$group[seq(3, n, 11)] <- NA
  data
}

compute_lower_median <- function(values) sort(values)[ceiling(sum(!is.na(values)) / 2)]

# The reference: `data` with `u`, `v` and `group` imputed from `training`, and indicator columns.
impute_reference <- function(data, training = data) {
  data$u_missing <- factor(is.na(data$u), c(FALSE, TRUE))
  data$group_missing <- factor(is.na(data$group), c(FALSE, TRUE))
  data$u[is.na(data$u)] <- compute_lower_median(training$u)
  data$v[is.na(data$v)] <- compute_lower_median(training$v)
  data$group[is.na(data$group)] <- names(which.max(table(training$group)))
  data
}

fit_imputed <- function(formula, data, kernel = kernel_gaussian(2), ..., lambda = 0.1) {
  fit_rkhs(formula, data, kernel, ..., lambda = lambda, na.action = na.pass)
}

incomplete <- simulate_incomplete_data()
new_rows <- data.frame(
  u = c(NA, 0.3, 0.5, NA), v = c(0, NA, 1, NA), group = c("a", "b", NA, NA), row.names = 11:14
)

test_that("a Gaussian fit matches a dense solve on the imputed column and its indicator", {
  x <- c(1, NA, 4, 2, NA, 7)
  y <- c(1, 5, 2, 0, 4, 3)
  compute_gram <- function(a, b) {
    impute <- function(values) ifelse(is.na(values), 2, values)
    exp(-(outer(impute(a), impute(b), "-")^2 + outer(is.na(a), is.na(b), "!=")) / 2)
  }
  alpha <- solve(compute_gram(x, x) + 0.1 * diag(6), y)
  fit <- fit_imputed(x, y, kernel_gaussian(1), null_space = ~0, scale = FALSE)
  expect_close(coef(fit), alpha)
  expect_close(predict(fit, c(NA, 2, 3)), compute_gram(c(NA, 2, 3), x) %*% alpha)
  expect_close(kernel_matrix(fit, c(NA, 2)), compute_gram(c(NA, 2), x))
})

test_that("every loss and solver gives the fit to the imputed columns and their indicators", {
  reference <- impute_reference(incomplete)
  cases <- list(
    list(quote(y)), list(quote(cbind(y, w))), list(quote(y), loss = loss_huber()),
    list(quote(y), loss = loss_epsilon()), list(quote(y), loss = loss_quantile(c(0.3, 0.7))),
    list(quote(class)), list(quote(kind)), list(quote(kind), loss = loss_hinge()),
    list(quote(count), loss = loss_family(poisson())), list(quote(y), solver = "iterative"),
    list(quote(y), landmarks = 20), list(quote(survival::Surv(exposure, count > 0)))
  )
  for (case in cases) {
    fit_terms <- function(terms, data, ...) {
      formula <- as.formula(call("~", case[[1]], terms))
      do.call(fit_rkhs, c(list(formula, data, kernel_gaussian(2), lambda = 0.5, ...), case[-1]))
    }
    fit <- fit_terms(quote(u + v + group), incomplete, na.action = na.pass)
    expected <- fit_terms(quote(u + v + group + u_missing + group_missing), reference)
    expect_equal(fitted(fit), fitted(expected))
    expect_equal(
      predict(fit, new_rows, "link"),
      predict(expected, impute_reference(new_rows, incomplete), "link")
    )
  }
})

test_that("intervals, terms and residuals are those of the imputed columns, after saving too", {
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(fit_imputed(y ~ u + v + group, incomplete), file)
  fit <- readRDS(file)
  reference <- impute_reference(incomplete)
  expected <- fit_imputed(y ~ u + v + group + u_missing + group_missing, reference)
  new_reference <- impute_reference(new_rows, incomplete)
  for (arguments in list(list(interval = "prediction"), list(type = "terms", se.fit = TRUE))) {
    actual <- do.call(predict, c(list(fit, new_rows), arguments))
    expect_true(all(is.finite(unlist(actual))))
    expect_equal(unname(unlist(actual)), unname(unlist(do.call(
      predict, c(list(expected, new_reference), arguments)
    ))))
  }
  expect_equal(residuals(fit), residuals(expected))
  expect_equal(predict(fit, incomplete), fitted(fit))
  untyped <- data.frame(u = NA, v = NA_character_, group = NA)
  expect_equal(predict(fit, untyped)[[1]], predict(fit, new_rows)[[4]])
  expect_length(predict(fit, new_rows[0, ]), 0)
  expect_match(capture_print(fit), "90 rows, 3 predictors.*imputed.* in `u`, `group`")
  default_fit <- fit_ridge(y ~ u + v + group, incomplete, kernel_gaussian(2), 0.1)
  expect_true(all(is.na(predict(default_fit, new_rows))))
})

test_that("the interfaces agree, for matrices too", {
  data <- transform(incomplete, w = replace(w, 1:4, NA))
  x <- as.matrix(data[c("u", "v", "w")])
  expected <- fitted(fit_imputed(y ~ u + v + w, data))
  expect_close(fitted(fit_imputed(data[colnames(x)], data$y)), expected)
  expect_close(predict(fit_imputed(x, data$y), x[, 3:1]), expected)
  expect_close(predict(fit_imputed(unname(x), data$y), unname(x)), expected)
  expect_close(predict(fit_imputed(y ~ x, list(y = data$y, x = x)), x), expected)
  expect_close(predict(fit_imputed(y ~ cbind(u, v, w), data), data), expected)
  fit <- fit_ridge(x, data$y, kernel_gaussian(2), 0.1, na.action = "na.pass")
  expect_close(fitted(fit), expected)
  previous <- options(na.action = "na.pass")
  on.exit(options(previous))
  expect_close(fitted(fit_ridge(x, data$y, kernel_gaussian(2), 0.1)), expected)
  fit <- fit_imputed(y ~ x, list(y = data$y, x = x))
  expect_classed_error(predict(fit, unname(x[, -3])), "missing_column")
})

test_that("each type is imputed by its lower median or mode, whatever the order of the rows", {
  codes <- c(3L, 1L, NA, 4L, 4L, 2L, NA, 1L)
  columns <- list(
    list(codes, 2L), list(codes > 1, TRUE),
    list(as.Date("2024-01-01") + codes, as.Date("2024-01-03")),
    list(.POSIXct(codes, "UTC"), .POSIXct(2, "UTC")),
    list(.difftime(codes, "days"), .difftime(48, "hours")),
    list(ordered(letters[codes]), "b"), list(letters[codes], "a"),
    list(factor(letters[codes], letters[4:1]), "a")
  )
  for (column in columns) {
    for (rows in list(1:8, 8:1)) {
      data <- data.frame(x = column[[1]], z = 1:8, y = sin(1:8))[rows, ]
      # Without missing training values, a missing value predicts as the imputed one.
      fit <- fit_imputed(y ~ x + z, na.omit(data))
      expected <- predict(fit, data.frame(x = column[[2]], z = 3))
      expect_equal(predict(fit, data.frame(x = NA, z = 3)), expected)
      expect_close(predict(fit, data)[["3"]], expected)
      fit <- fit_imputed(y ~ x + z, data)
      expect_equal(predict(fit, data), fitted(fit))
      expect_true(all(is.finite(marginal_effects(fit)$estimate)))
    }
  }
})

test_that("rows of weight zero and rows outside `subset` do not affect the imputation", {
  data <- transform(incomplete, v = replace(v, 1:3, NA), w = replace(w, 1:30, 0))
  expected <- predict(fit_ridge(y ~ u + v, data[-(1:30), ], weights = w, na.action = na.pass), data)
  expect_equal(fitted(fit_ridge(y ~ u + v, data, weights = w, na.action = na.pass)), expected)
  fit <- fit_ridge(y ~ u + v, data, weights = w, subset = w > 0, na.action = na.pass)
  expect_equal(predict(fit, data), expected)
})

test_that("rows without a response, weight or offset are excluded, and padded in the results", {
  data <- incomplete
  data$y[1] <- data$w[4] <- data$exposure[5] <- NA
  fit <- fit_ridge(y ~ u + offset(exposure), data, weights = w, na.action = na.pass)
  expect_identical(unname(which(is.na(residuals(fit)))), c(1L, 4L, 5L))
  expect_equal(fitted(fit)[-c(1, 4, 5)], fitted(update(fit, data = data[-c(1, 4, 5), ])))
  expect_identical(unname(which(is.na(predict(fit, data)))), 5L)
  expect_match(capture_print(fit), "3 rows with missing values left out")
  skip_if_not_installed("broom")
  expect_identical(broom::augment(fit, data)$.fitted, unname(fitted(fit)))
  expect_identical(broom::augment(fit)$u, data$u[-c(1, 4, 5)])
})

test_that("null-space variables and splines have their indicators in the null space", {
  reference <- impute_reference(incomplete)
  expected <- coef(lm(y ~ u + group + u_missing + group_missing, reference))
  fit <- fit_imputed(y ~ v, incomplete, null_space = ~ u + group, lambda = Inf)
  expect_close(coef(fit, "null"), expected)
  fit <- fit_spline(y ~ u + group, incomplete, lambda = Inf, na.action = na.pass)
  expect_close(coef(fit, "null"), expected)
  fit <- fit_spline(incomplete[c("u", "group")], incomplete$y, lambda = Inf, na.action = na.pass)
  expect_close(coef(fit, "null"), expected)
  expect_close(predict(fit, incomplete), fitted(fit))

  brownian <- kernel_custom(function(x, z) outer(drop(x), drop(z), pmin))
  kernels <- list(kernel_spline(), kernel_spline(columns = "u"), kernel_periodic(2, 1), brownian)
  for (kernel in kernels) {
    fit <- fit_imputed(y ~ u, incomplete, kernel)
    expected <- fit_imputed(y ~ u, reference, kernel, null_space = ~u_missing)
    expect_identical(fit$solver, expected$solver)
    expect_identical(tail(names(coef(fit, "null")), 1), "u_missing")
    actual <- predict(fit, incomplete, se.fit = TRUE)
    expect_equal(actual, predict(expected, reference, se.fit = TRUE))
  }
})

test_that("a kernel sees the indicators of its `columns`, and can be passed back", {
  reference <- impute_reference(incomplete)
  kernel <- kernel_gaussian(1, "u") + 1 * kernel_linear("v")
  fit <- fit_imputed(y ~ u + v + group, incomplete, kernel)
  kernel <- kernel_gaussian(1, c("u", "u_missing")) + 1 * kernel_linear("v")
  expect_equal(fitted(fit), fitted(fit_imputed(y ~ u + v + u_missing, reference, kernel)))
  expect_equal(fitted(fit), fitted(fit_imputed(y ~ u + v, incomplete, kernel)))
  expect_classed_error(fit_imputed(y ~ u, incomplete, kernel), "missing_column", "`v`")

  kernels <- list(kernel_gaussian("per_column"), kernel_matern("per_column", columns = 1:2), "auto")
  for (kernel in kernels) {
    fit <- fit_rkhs(y ~ u + v + group, incomplete, kernel, na.action = na.pass)
    expect_close(fitted(update(fit, kernel = fit$kernel, lambda = fit$lambda)), fitted(fit), 1e-7)
  }
  # A lengthscale for each predictor alone leaves the indicator to the null space.
  fit <- fit_imputed(y ~ u + v, incomplete, kernel_gaussian(1:2))
  expected <- fit_imputed(y ~ u + v, reference, kernel_gaussian(1:2), null_space = ~u_missing)
  expect_equal(fitted(fit), fitted(expected))
})

test_that("indicators have unique names, and one serves all the columns of a basis", {
  fit <- fit_imputed(y ~ u + u_missing, transform(incomplete, u_missing = v))
  expect_equal(fitted(fit), fitted(fit_imputed(y ~ u + v, incomplete)))
  expect_identical(fit$layout$names, c("u", "u_missing", "u_missing.1"))
  fit <- fit_imputed(y ~ splines::ns(u, 3), incomplete)
  expect_length(fit$layout$names, 4)
  expect_equal(predict(fit, incomplete), fitted(fit))
})

test_that("slopes and effects match differences of predictions where the predictor is observed", {
  formulas <- c(y ~ u + v + group, y ~ log(u) + v + group)
  for (formula in formulas) {
    for (kernel in list(kernel_gaussian(2), kernel_thin_plate(), kernel_laplace(2))) {
      fit <- fit_imputed(formula, incomplete, kernel)
      predict_with <- function(...) predict(fit, transform(incomplete, ...))
      slopes <- (predict_with(u = u + 1e-8) - predict_with(u = u - 1e-8)) / 2e-8
      is_observed <- !is.na(incomplete$u)
      actual <- predict(fit, incomplete, deriv = 1)
      expect_identical(unname(!is.na(actual)), unname(cbind(is_observed, TRUE)))
      expect_close(actual[is_observed, "u"], slopes[is_observed], 1e-4)
      effects <- marginal_effects(fit)
      expect_identical(effects$term, c("u", "v", "group", "group"))
      contrast <- mean(predict_with(group = "b") - predict_with(group = "a"))
      expect_close(effects$estimate[c(1, 3)], c(mean(slopes[is_observed]), contrast), 1e-4)
      observed_effect <- marginal_effects(fit, incomplete[is_observed, ])[1, ]
      expect_equal(effects[1, ], observed_effect, tolerance = 1e-6)
      expect_identical(marginal_effects(fit, new_rows[1, ])$estimate[1], NA_real_)
    }
  }
})

test_that("plots show the observed values of the predictors, and no indicators", {
  fit <- fit_spline(y ~ u, incomplete, weights = w, na.action = na.pass)
  expect_equal(record_plot_xy(plot(fit), "p")[[1]]$x, incomplete$u[!is.na(incomplete$u)])
  curve <- record_plot_xy(plot(fit, interval = "prediction"))[[1]]
  expect_close(curve$y, predict(fit, curve$x))
  formulas <- c(y ~ log(u), y ~ u + v, y ~ u + group, y ~ log(u) + v + group, class ~ u + v)
  for (formula in formulas) {
    fit <- fit_imputed(formula, incomplete)
    for (which in c("fit", "se", "terms", "residuals")) {
      expect_silent(record_plot_calls(plot(fit, which)))
    }
    expect_silent(record_plot_calls(plot(fit, deriv = 1)))
  }
})

test_that("landmarks with missing values can be passed back", {
  for (kernel in list(kernel_gaussian(2), kernel_thin_plate())) {
    fit <- fit_imputed(y ~ log(u) + v + group, incomplete, kernel, landmarks = 30)
    expect_true(anyNA(fit$landmarks))
    expected <- predict(fit, new_rows, se.fit = TRUE)
    fit <- fit_imputed(y ~ log(u) + v + group, incomplete, kernel, landmarks = fit$landmarks)
    expect_equal(predict(fit, new_rows, se.fit = TRUE), expected)
  }
})

test_that("a term that needs numbers takes a new column with no values", {
  formula <- y ~ poly(v, 2) + cut(u, 0:2 / 2)
  fit <- fit_imputed(formula, incomplete)
  expect_equal(predict(fit, data.frame(u = NA, v = NA))[[1]], predict(fit, new_rows)[[4]])
  expect_true(is.na(predict(fit_ridge(formula, incomplete), data.frame(u = NA, v = 0))))
})

test_that("a fit's function imputes its inputs, and its centres have their missing values", {
  fit <- fit_imputed(y ~ u + v, incomplete, null_space = ~0, scale = FALSE)
  f <- as_rkhs_function(fit)
  expect_close(f(new_rows), predict(fit, new_rows))
  expect_close(rkhs_function(f, f$centers, coef(f))(new_rows), f(new_rows))
  other <- as_rkhs_function(fit_imputed(y ~ u + v, incomplete[1:30, ], scale = FALSE))
  expect_classed_error(f + other, "different_spaces", "imputed values")
})

test_that("shards give the fit in memory, even if a column has no values in one", {
  skip_if_not_installed("future")
  data <- simulate_incomplete_data(240)
  data$group <- as.character(data$group)
  data$y[7] <- NA
  compare_fits(y ~ u + v + group, data, lambda = 1, na.action = na.pass)
  compare_fits(class ~ log(u) + v, data, lambda = 1, null_space = ~group, na.action = na.pass)
  compare_fits(y ~ u + group, data, kernel = kernel_thin_plate(), df = 9, na.action = na.pass)
  parts <- split(data, ifelse(is.na(data$group), 1, 2 + is.na(data$u)))
  parts[[1]]$group <- parts[[3]]$u <- NA
  sharded <- shards(parts, identity)
  compare_fits(y ~ u + v + group, data, sharded = sharded, lambda = 1, na.action = na.pass)
})

test_that("what cannot be imputed is an error that names the column", {
  expect_classed_error(fit_imputed(y ~ u + z, cbind(incomplete, z = NA)), "no_rows", "`z`")
  expect_classed_error(fit_imputed(y ~ u + z, cbind(incomplete, z = NaN)), "not_finite", "`z`")
  gram <- replace(diag(3), 2, NA)
  expect_classed_error(fit_imputed(gram, 1:3, kernel_precomputed()), "missing_value", "`x`")
  data <- cbind(incomplete[c("y", "u")], id = c(NA, 2:90))
  expect_classed_error(fit_imputed(y ~ ., data), "identifier", "`id`")
  fit <- fit_imputed(y ~ u + group, incomplete)
  expect_classed_error(predict(fit, data.frame(u = c("a", NA), group = "a")), "column_type", "`u`")
  expect_classed_error(predict(fit, data.frame(u = 1, group = c("z", NA))), "new_level", "`group`")
})

test_that("a fit that drops over half of its rows by default says so", {
  data <- transform(simulate_mixed_data(), unused = NA)
  data$u[1:30] <- data$v[29:31] <- NA
  fit_data <- function(data, ...) {
    fit_ridge(y ~ v + u + unused, data, kernel_gaussian(1, c("u", "v")), 1, ...)
  }
  pattern <- "Dropped 31 of 60 rows.* `u` \\(30\\), `v` \\(3\\)\\.\n.*na.action = na.pass"
  expect_message(fit_data(data), pattern, class = "representer_message_dropped_rows")
  expect_message(fit_ridge(as.matrix(data[c("v", "u")]), data$y), pattern)
  expect_silent(fit_data(data[-(1:2), ]))
  expect_silent(fit_data(data, subset = 20:60))
  expect_silent(fit_data(data, na.action = na.omit))
  expect_silent(fit_data(data, na.action = na.pass))
  data$v[31:60] <- NA
  expect_classed_error(fit_ridge(y ~ u + v, data), "no_rows", "na.pass")
  skip_if_not_installed("future")
  data$v[32:60] <- 1:29
  expect_message(fit_data(split_shards(data, seq_len(60) > 20), landmarks = 5), pattern)
})
