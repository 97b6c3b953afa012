test_that("sparse matrices, time series and tables give the fit of their numbers", {
  skip_if_not_installed("Matrix")
  data <- simulate_mixed_data()
  x <- pmax(as.matrix(data[c("u", "v")]), 0)
  y <- data$y
  fit_case <- function(...) fit_ridge(..., kernel = kernel_gaussian(1), lambda = 0.1)
  plain <- fit_case(x, y)
  as_sparse <- function(x) Matrix::Matrix(x, sparse = TRUE)
  for (container in list(as_sparse, Matrix::Matrix, ts, I, as.table)) {
    m <- container(x)
    data$m <- m
    cases <- list(
      list(fit_case(m, container(cbind(y))), m), list(fit_case(y ~ m), m),
      list(fit_case(y ~ m, data), data),
      list(fit_case(y ~ ., container(cbind(x, y))), m), list(fit_case(m, y, landmarks = m), x)
    )
    for (case in cases) {
      expect_close(predict(case[[1]], case[[2]]), fitted(plain), 1e-5)
      expect_close(marginal_effects(case[[1]])$estimate, marginal_effects(plain)$estimate, 1e-5)
    }
    expect_gt(length(record_plot_calls(plot(cases[[3]][[1]]))), 0)
    fit_null_coefficients <- function(space) coef(fit_case(y ~ w, data, null_space = space), "null")
    expect_close(fit_null_coefficients(~m), fit_null_coefficients(~x))
    expect_close(kernel_matrix(kernel_linear(), m), tcrossprod(x))
    expect_close(predict(kernel_pca(m), m), predict(kernel_pca(x), x))
  }
})

test_that("a time series is smoothed along its own times", {
  expected <- fitted(fit_spline(1871:1970, as.vector(Nile)))
  expect_close(fitted(fit_spline(time(Nile), Nile)), expected)
  fit <- fit_spline(Nile ~ time(Nile))
  expect_close(predict(fit, list(Nile = window(Nile, 1961))), expected[91:100])
  expect_equal(record_plot_xy(plot(fit), "p")[[1]]$x, 1871:1970)
})

test_that("the Ames houses and the credit data fit as they come", {
  skip_on_cran()
  skip_if_not_installed("modeldata")
  set.seed(1)
  houses <- modeldata::ames[sample(2930, 700), ]
  train <- houses[1:400, ]
  test <- houses[-(1:400), ]
  fit <- fit_rkhs(Sale_Price ~ ., train)
  expect_classed_error(predict(fit, test), "new_level")
  for (name in names(Filter(is.factor, test))) test <- test[test[[name]] %in% train[[name]], ]
  linear <- lm(Sale_Price ~ ., Filter(function(x) length(unique(x)) > 1, train))
  compute_mae <- function(model) mean(abs(suppressWarnings(predict(model, test)) - test$Sale_Price))
  expect_lt(compute_mae(fit), compute_mae(linear))
  expect_output(print(summary(fit)), "400 rows, 73 predictors")

  credit <- modeldata::credit_data[sample(4454), ]
  train <- credit[1:400, ]
  test <- credit[credit$Home %in% train$Home & credit$Marital %in% train$Marital, ][-(1:400), ]
  known <- complete.cases(test)
  compute_error_rate <- function(good) mean((good != (test$Status == "good"))[known])
  baseline <- compute_error_rate(predict(glm(Status ~ ., binomial, train), test) > 0)
  for (fit in list(fit_rkhs(Status ~ ., train), fit_svm(Status ~ ., train))) {
    classes <- predict(fit, test)
    expect_identical(unname(is.na(classes)), !known)
    expect_lt(compute_error_rate(classes == "good"), baseline + 0.02)
    expect_gt(length(record_plot_calls(plot(fit))), 0)
  }
})

test_that("changing a data.table by reference changes nothing that was made from it", {
  skip_if_not_installed("data.table")
  new <- simulate_mixed_data(40)
  table <- data.table::as.data.table(new)
  sites <- data.table::as.data.table(new[c("u", "v")])
  rbf_kernel <- kernel_gaussian(1)
  created <- list(
    fit_ridge(y ~ u + group, table, rbf_kernel, null_space = ~v, weights = w),
    fit_ridge(y ~ exp(u) + v, table, rbf_kernel),
    fit_ridge(sites, table$y, rbf_kernel, landmarks = sites),
    kernel_pca(sites), rkhs_function(rbf_kernel, sites, table$y),
    mercer_expansion(rbf_kernel, sites)
  )
  serialize_objects <- function() serialize(created, NULL)
  before <- serialize_objects()
  data.table::setorderv(table, "y")
  data.table::setorderv(sites, "v")
  data.table::set(table, 2L, "u", 5)
  data.table::setnames(sites, c("a", "b"))
  expect_identical(serialize_objects(), before)
})
