# Degenerate data under the solvers for many rows. The other solvers meet them in test-design.R,
# test-fit-spline.R and test-path-solve.R.

# Call `check` with each solver and loss: with a function that fits them, and data for that loss.
for_each_large_fit <- function(check, kernel = kernel_matern(1.5)) {
  data <- simulate_shard_data(60)
  responses <- list(
    list(loss_squared(), "y"), list(loss_huber(0.3), "y"), list(loss_logistic(), "class"),
    list(loss_logistic(), "kind"), list(loss_family(poisson()), "count"),
    list(loss_quantile(0.3), "y"), list(loss_hinge(), "kind")
  )
  for (name in names(large_solvers)) {
    for (response in responses) {
      loss <- response[[1]]
      if (is_piecewise_linear(loss) && name != "landmark") next
      data$target <- data[[response[[2]]]]
      check(function(...) large_solvers[[name]](..., kernel, loss, lambda = 0.1), data)
    }
  }
}

predict_link <- function(fit, data) as.matrix(predict(fit, data, type = "link"))

test_that("rows and columns that are uninformative have no effect, nor has the order of the rows", {
  skip_on_cran()
  for_each_large_fit(function(fit, data) {
    data$v <- 1000 * data$v
    expected <- predict_link(fit(target ~ u + v, data[-(1:4), ], weights = w), data)
    messy <- transform(data, fixed = 7.1, w = replace(w, 1:2, 0), u = replace(u, 2:3, c(100, NA)))
    messy$target[4] <- NA
    model <- fit(target ~ u + fixed + v, messy[60:1, ], weights = w, na.action = na.exclude)
    expect_close(predict_link(model, cbind(data, fixed = 7.1)), expected, 1e-6)
    if (is.null(model$shards)) {
      expect_named(which(is.na(predict_link(model, NULL)[, 1])), c("4", "3"))
    }
  })
})

test_that("dates, nonsyntactic names and transformations work, and new data are matched by name", {
  skip_on_cran()
  for_each_large_fit(function(fit, data) {
    data$days <- 18000 + round(300 * data$u)
    data$`the day` <- .Date(data$days)
    data$logged <- log(data$w)
    expected <- predict_link(fit(target ~ days + logged + group, data), data)
    model <- fit(target ~ `the day` + log(w) + group, data)
    new <- rev(data[1:5, ])
    new$group <- as.character(new$group)
    new$w[2] <- new$target[1] <- NA
    expect_close(predict_link(model, new)[-2, ], expected[c(1, 3:5), ], 1e-6)
    expect_true(all(is.na(predict_link(model, new)[2, ])))
    expect_equal(nrow(predict_link(model, new[0, ])), 0)
    expect_classed_error(
      predict_link(model, replace(new, "group", "d")), "new_level", "`group`.*\"d\""
    )
    expect_classed_error(predict_link(model, new[names(new) != "w"]), "missing_column", "`w`")
    expect_gt(length(record_plot_calls(plot(model))), 0)
  })
})

test_that("splines take few distinct values, and collinear or constant coordinates", {
  data <- simulate_mixed_data()
  for (solver in large_solvers) {
    fit_thin_plate <- function(data, ..., formula = y ~ u) {
      solver(formula, data, kernel_thin_plate(), ...)
    }
    for (values in list(c(rep(0, 50), 1:10), rep(c(1, 2, 4), 20), rep(1:2, 30))) {
      tied <- transform(data, u = values)
      expected <- fitted(fit_spline(y ~ u, tied, lambda = 0.1))
      expect_close(predict_link(fit_thin_plate(tied, lambda = 0.1), tied), expected, 1e-6)
    }
    expect_classed_error(fit_thin_plate(transform(data, u = 1)), "too_few_values", "there is 1")
    expect_classed_error(
      fit_thin_plate(transform(data, u = rep(1:10, 6)), df = 20), "df", "between 2 and.* 10"
    )
    expect_close(fit_thin_plate(data, df = 3)$df, 3, 1e-6)
    expect_close(
      predict_link(fit_thin_plate(data, lambda = 1e12), data), fitted(lm(y ~ u, data)), 1e-6
    )
    for (flat in list(transform(data, v = 2 * u + 1), transform(data, v = 3))) {
      fit <- fit_thin_plate(flat, lambda = 0.01, formula = y ~ u + v)
      expect_identical(is.na(coef(fit, "null")), is.na(coef(lm(y ~ u + v, flat))))
      expect_true(all(predict(fit, flat, se.fit = TRUE)$se.fit > 0))
    }
  }
})

test_that("units do not change the tuned fit, which preserves the RNG state", {
  skip_on_cran()
  data <- simulate_sine(60)
  for (solver in large_solvers) {
    before <- .Random.seed
    predict_tuned_link <- function(data) {
      predict_link(solver(y ~ x, data, kernel_thin_plate()), data)
    }
    expected <- predict_tuned_link(data)
    expect_identical(.Random.seed, before)
    expect_close(
      predict_tuned_link(transform(data, x = 1000 * x, y = 1e6 * y)) / 1e6, expected, 1e-6
    )
    expect_close(predict_tuned_link(transform(data, y = y + 1e9)) - 1e9, expected, 1e-6)
  }
})

test_that("a vanishing lambda gives least squares under every solver", {
  data <- transform(simulate_mixed_data(), v = 1000 + 100 * v)
  for (name in names(large_solvers)) {
    for (lambda in c(1e-12, 0)) {
      fit_case <- function() {
        large_solvers[[name]](y ~ u + v, data, kernel_linear(), lambda = lambda)
      }
      expect_close(predict_link(suppressMessages(fit_case()), data), fitted(lm(y ~ u + v, data)))
    }
  }
})

test_that("bad data get an error that names the cause", {
  data <- simulate_mixed_data()
  indefinite <- kernel_custom(function(x, z) tanh(2 * outer(x, z) - 1))
  for (solver in large_solvers) {
    expect_classed_error(
      solver(y ~ u, transform(data, u = replace(u, 4, Inf))), "not_finite", "`u`"
    )
    expect_classed_error(solver(y ~ u, data, weights = w - 1), "weights", "negative")
    expect_classed_error(solver(y ~ u, data[0, ]), "no_rows")
    expect_classed_error(solver(y ~ ., cbind(data, id = paste0("p", 1:60))), "text_column", "`id`")
    expect_classed_error(solver(y ~ v, data, indefinite, lambda = 1), "indefinite")
  }
})
