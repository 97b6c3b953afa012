skip_if_not_installed("broom")

# With lambda = Inf a fit is its null space's linear model, for which broom has its own methods.
fit_linear <- function(formula, data, ...) {
  fit_rkhs(formula, data, kernel_gaussian(1), lambda = Inf, null_space = formula[-2], ...)
}

expect_columns <- function(actual, expected, columns = names(actual), tolerance = 1e-7) {
  testthat::expect_s3_class(actual, "tbl_df")
  get_values <- function(table) lapply(table[columns], unname)
  testthat::expect_equal(get_values(actual), get_values(expected), tolerance = tolerance)
}

test_that("the three tables agree with broom's for lm()", {
  fit <- fit_linear(mpg ~ wt + hp, mtcars, weights = gear)
  model <- lm(mpg ~ wt + hp, mtcars, weights = gear)
  expect_equal(broom::tidy(fit), broom::tidy(model))
  expect_equal(broom::tidy(fit, TRUE, 0.8), broom::tidy(model, TRUE, 0.8))
  expect_columns(broom::glance(fit), broom::glance(model), c(
    "r.squared", "sigma", "logLik", "AIC", "BIC", "deviance", "df.residual", "nobs"
  ))
  expect_columns(
    broom::augment(fit, se_fit = TRUE, interval = "confidence"),
    broom::augment(model, se_fit = TRUE, interval = "confidence")
  )
  new <- transform(mtcars[1:4, ], wt = c(NA, 2:4))
  expect_equal(
    broom::augment(fit_linear(log(mpg) ~ wt, mtcars), newdata = new, interval = "prediction"),
    broom::augment(lm(log(mpg) ~ wt, mtcars), newdata = new, interval = "prediction"),
    ignore_attr = "names"
  )
})

test_that("they agree with broom's for glm() and coxph()", {
  fit <- fit_linear(case ~ age + spontaneous, infert, loss = loss_logistic())
  model <- glm(case ~ age + spontaneous, binomial, infert, epsilon = 1e-14)
  expect_columns(broom::tidy(fit, exponentiate = TRUE), broom::tidy(model, exponentiate = TRUE))
  expect_close(broom::tidy(fit, TRUE, exponentiate = TRUE)$conf.low, exp(confint(fit)[, 1]))
  expect_columns(broom::glance(fit), broom::glance(model), c("logLik", "AIC", "BIC", "deviance"))
  expect_columns(
    broom::augment(fit, type.predict = "link", type.residuals = "deviance", se_fit = TRUE),
    broom::augment(model, se_fit = TRUE)
  )
  skip_if_not_installed("survival")
  formula <- survival::Surv(time, status) ~ age + sex
  fit <- fit_linear(formula, survival::lung)
  model <- survival::coxph(formula, survival::lung)
  expect_columns(broom::tidy(fit, TRUE), broom::tidy(model, conf.int = TRUE), tolerance = 1e-6)
  expect_columns(broom::glance(fit), broom::glance(model), c("logLik", "AIC", "BIC"))
  expect_close(broom::augment(fit)$.resid, residuals(model), 1e-6)
  curves <- broom::augment(fit, survival::lung, type.predict = "survival", times = c(90, 180))
  expect_close(curves$.fitted_180, predict(fit, type = "survival", times = 180))
})

test_that("tidy() gives summary()'s table, or the marginal effects", {
  fit <- fit_spline(mpg ~ wt, mtcars, null_space = ~am)
  expect_equal(as.matrix(broom::tidy(fit)[-1]), summary(fit)$table, ignore_attr = TRUE)
  expect_equal(
    as.data.frame(broom::tidy(fit, TRUE, 0.9, type = "marginal", newdata = mtcars[1:9, ])),
    marginal_effects(fit, mtcars[1:9, ], level = 0.9), ignore_attr = "row.names"
  )
  none <- broom::tidy(fit_ridge(mpg ~ wt, mtcars, null_space = ~0), conf.int = TRUE)
  expect_equal(none, broom::tidy(fit, conf.int = TRUE)[0, ])
  expect_classed_error(broom::tidy(fit, type = "marginal", exponentiate = TRUE), "argument")
  expect_classed_error(broom::tidy(fit, conf.level = 95), "argument")
})

test_that("every kind of fit has the three tables", {
  data <- simulate_shard_data(90)
  fit_to <- function(formula, ..., rows = data) {
    fit_rkhs(formula, rows, kernel_gaussian(1), lambda = 0.3, null_space = ~w, ...)
  }
  own <- loss_custom(
    function(y, f, w) sum(w * (y - f)^2), function(y, f, w) 2 * w * (f - y), function(y, f, w) 2 * w
  )
  fits <- list(
    fit_to(y ~ u + v), fit_to(y ~ u, loss = loss_huber(1)), fit_to(y ~ u, loss = loss_epsilon()),
    fit_to(y ~ u + group, landmarks = 10), fit_to(y ~ u + v, solver = "iterative"),
    fit_to(count ~ u + offset(log(exposure)), loss = loss_family(quasipoisson())),
    fit_to(cbind(count, 3) ~ u, loss = loss_logistic()), fit_to(y ~ poly(u, 2), loss = own),
    fit_to(class ~ u), fit_to(class ~ u, loss = loss_hinge()), fit_to(kind ~ u),
    fit_to(kind ~ u, loss = loss_hinge()), fit_to(cbind(y, v) ~ u),
    fit_to(y ~ u, loss = loss_quantile(c(0.2, 0.7))),
    fit_to(y ~ u, rows = split_shards(data), landmarks = 8),
    fit_to(kind ~ u, rows = split_shards(data), landmarks = 8)
  )
  get_fitted_columns <- function(table) unlist(table[startsWith(names(table), ".fitted")])
  for (fit in fits) {
    expect_equal(broom::tidy(fit)$estimate, as.vector(coef(fit, "null")))
    expect_equal(broom::glance(fit)$df, unname(fit$df))
    expected <- as.vector(predict(fit, data))
    expect_equal(as.vector(get_fitted_columns(broom::augment(fit, newdata = data))), expected)
    if (!is.null(fit$shards)) {
      expect_error(broom::augment(fit), "newdata", class = "representer_error")
      next
    }
    for (table in list(broom::augment(fit), broom::augment(fit, data))) {
      expect_equal(as.vector(get_fitted_columns(table)), expected, tolerance = 1e-6)
      errors <- unlist(table[startsWith(names(table), ".resid")], use.names = FALSE)
      expect_equal(errors, as.vector(residuals(fit)))
    }
  }
})

test_that("several functions are distinguished", {
  data <- simulate_shard_data(60)
  both <- fit_spline(cbind(y, v) ~ u, data, null_space = ~w)
  second <- fit_spline(v ~ u, data, null_space = ~w)
  table <- broom::tidy(both, TRUE)
  expect_equal(table[table$response == "v", -1], broom::tidy(second, TRUE))
  expect_columns(broom::glance(both)[2, ], broom::glance(second), c("sigma", "df", "r.squared"))
  for (new in list(data[1, ], data)) {
    wide <- broom::augment(both, newdata = new, se_fit = TRUE, interval = "prediction")
    single <- broom::augment(second, newdata = new, se_fit = TRUE, interval = "prediction")
    added <- c(".fitted", ".lower", ".upper", ".se.fit", ".resid")
    expect_equal(wide[paste0(added, "_v")], single[added], ignore_attr = "names")
  }
  quantiles <- fit_spline(y ~ u, data, loss = loss_quantile(c(0.2, 0.7)), lambda = 0.01)
  expect_equal(broom::tidy(quantiles)$tau, c(0.2, 0.2, 0.7, 0.7))
  expect_true(all(is.na(broom::tidy(quantiles)$std.error)))
  expect_equal(broom::glance(quantiles)$tau, c(0.2, 0.7))
  classes <- fit_rkhs(kind ~ u, data, kernel_gaussian(1), lambda = 1)
  expect_equal(broom::tidy(classes)$y.level, c("a", "m", "z"))
  probabilities <- broom::augment(classes, type.predict = "prob")
  expect_close(probabilities$.fitted_m, predict(classes, type = "prob")[, "m"])
})

test_that("augment() keeps results beside their own rows", {
  data <- transform(simulate_mixed_data(40), id = 1:40)
  data$u[c(3, 20)] <- NA
  data$y[7] <- NA
  data$w[c(5, 30)] <- 0
  complete <- setdiff(1:40, c(3, 7, 20))
  check_case <- function(fit, ids, given = data) {
    table <- broom::augment(fit, given)
    expect_equal(table$id, ids)
    expected <- replace(unname(predict(fit, data)), 7, NA)[ids]
    expect_equal(table$.fitted, expected)
    expect_equal(table$.resid, data$y[ids] - expected)
    stored <- broom::augment(fit)
    expect_equal(stored$.fitted, unname(predict(fit, stored)))
  }
  omitted <- fit_spline(y ~ u, data, weights = w)
  check_case(omitted, complete)
  check_case(omitted, complete, data[complete, ])
  check_case(omitted, complete, tibble::as_tibble(data))
  excluded <- update(omitted, na.action = na.exclude)
  check_case(excluded, 1:40)
  check_case(excluded, complete, data[complete, ])
  check_case(update(omitted, subset = id > 10), complete[complete > 10])
  check_case(update(excluded, subset = id > 10), 11:40)
  check_case(update(excluded, subset = 40:1), 40:1)
  check_case(update(omitted, subset = c(9, 9, 1, 2, 4, 8)), c(9, 9, 1, 2, 4, 8))
  expect_equal(broom::augment(excluded)$.rownames, as.character(complete))
  expect_classed_error(
    broom::augment(omitted, simulate_mixed_data(50, seed = 2)), "argument", "newdata"
  )
  expect_classed_error(broom::augment(omitted, data[1:10, ]), "argument", "newdata")
  expect_classed_error(broom::augment(omitted, new_data = data), "argument", "new_data")
})

test_that("augment() takes whatever a fit and predict() take", {
  x <- as.matrix(trees[1:2])
  fit <- fit_ridge(x, trees$Volume, kernel_gaussian(1, columns = "Girth"), lambda = 1)
  expect_named(broom::augment(fit), c("y", "Girth", ".fitted", ".resid"))
  expect_named(broom::augment(fit, x), c("Girth", "Height", ".fitted", ".resid"))
  expect_equal(
    broom::augment(fit, newdata = unname(x[2, ]))$.fitted, predict(fit, x[2, ]), ignore_attr = TRUE
  )
  gram <- fit_ridge(tcrossprod(scale(x)), trees$Volume, kernel_precomputed(), lambda = 1)
  expect_named(broom::augment(gram), c("y", ".fitted", ".resid"))
  spline <- fit_spline(dist ~ log(speed), cars)
  expect_equal(broom::augment(spline)$speed, cars$speed)
  slopes <- broom::augment(spline, newdata = c(5, 10), deriv = 1)
  expect_equal(slopes$speed, c(5, 10))
  expect_equal(slopes$.fitted, predict(spline, c(5, 10), deriv = 1))
  expect_equal(nrow(broom::augment(spline, newdata = cars[0, ], interval = "confidence")), 0)
  repeated_result <- broom::augment(spline, newdata = broom::augment(spline, cars))
  expect_equal(repeated_result, broom::augment(spline, cars))
})

test_that("linear kernel PCA has the tables of prcomp()", {
  pca <- kernel_pca(USArrests, kernel_linear(), scale = TRUE)
  model <- prcomp(USArrests, scale. = TRUE)
  signs <- sign(colSums(pca$scores * model$x))
  model$x <- model$x * rep(signs, each = 50)
  model$rotation <- model$rotation * rep(signs, each = 4)
  expect_columns(broom::tidy(pca), broom::tidy(model))
  # summary.prcomp() rounds its proportions to five decimal places.
  expect_columns(broom::tidy(pca, "eigenvalues"), broom::tidy(model, "pcs"), tolerance = 1e-4)
  expect_columns(broom::augment(pca), broom::augment(model))
  expect_columns(broom::augment(pca, USArrests), broom::augment(model, USArrests))
  new <- USArrests[3:1, ]
  expect_columns(broom::augment(pca, newdata = new), broom::augment(model, newdata = new))
  expect_classed_error(broom::augment(pca, new), "length")
})

test_that("the methods are registered once broom loads, and not before", {
  skip_on_cran()
  expect_equal(run_in_new_process(c(
    "fit <- representer::fit_spline(dist ~ speed, cars)",
    "pca <- representer::kernel_pca(cars, rank = 2)",
    "cat(any(c('generics', 'tibble', 'ggplot2', 'parsnip', 'caret') %in% loadedNamespaces()), '')",
    "tables <- list(broom::tidy(fit), broom::glance(fit), broom::augment(fit))",
    "cat(sapply(c(tables, list(broom::tidy(pca), broom::augment(pca))), nrow))"
  )), "FALSE 2 1 50 100 50")
})

test_that("augment() follows a subset that reorders the rows, and names its own arguments", {
  fit <- fit_spline(cars$speed, cars$dist, subset = 50:1)
  table <- broom::augment(fit, cars)
  expect_close(table$.fitted, predict(fit, table$speed))
  expect_classed_error(broom::augment(fit, level = 0.9), "argument", "conf.level")
})
