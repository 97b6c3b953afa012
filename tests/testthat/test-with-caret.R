skip_on_cran()
# Loading it asks for the time zone, which warns on a machine without systemd.
suppressWarnings(skip_if_not_installed("caret"))

make_two_fold_control <- function(n, ...) {
  caret::trainControl("cv", index = split(seq_len(n), c("a", "b")), ...)
}

test_that("train() scores each setting by weighted fits to its folds", {
  data <- simulate_mixed_data(60)
  x <- data[c("u", "v", "group")]
  trained <- caret::train(
    x, data$y, caret_rkhs, weights = data$w, trControl = make_two_fold_control(60)
  )
  compute_reference <- function(setting, rows) {
    fit_ridge(
      x, data$y, kernel_gaussian(setting$lengthscale), lambda = setting$lambda, weights = data$w,
      subset = rows
    )
  }
  expect_equal(nrow(trained$results), 9)
  for (k in 1:9) {
    errors <- vapply(trained$control$index, function(rows) {
      sqrt(
        mean((predict(compute_reference(trained$results[k, ], rows), x[-rows, ]) - data$y[-rows])^2)
      )
    }, 1)
    expect_equal(trained$results$RMSE[k], mean(errors))
  }
  expect_close(predict(trained, x), predict(compute_reference(trained$bestTune, 1:60), x))
  expect_output(print(summary(trained$finalModel)), "Kernel ridge regression")
  expect_classed_error(update(trained$finalModel, lambda = 1), "argument")
})

test_that("train() classifies, with probabilities, under either loss", {
  control <- make_two_fold_control(150, classProbs = TRUE, summaryFunction = caret::mnLogLoss)
  for (loss in list(NULL, loss_hinge())) {
    trained <- caret::train(
      Species ~ ., iris, method = caret_rkhs, loss = loss, tuneLength = 2, trControl = control,
      metric = "logLoss"
    )
    best <- trained$bestTune
    fit <- fit_rkhs(Species ~ ., iris, kernel_gaussian(best$lengthscale), loss, best$lambda)
    expect_equal(predict(trained, iris), unname(predict(fit, iris)))
    probabilities <- predict(trained, iris, type = "prob")
    expect_named(probabilities, levels(iris$Species))
    expect_close(as.matrix(probabilities), predict(fit, iris, type = "prob"), 1e-6)
  }
})

test_that("a class that a resample lacks has probability zero there", {
  control <- caret::trainControl(
    "cv", index = list(a = 51:150), classProbs = TRUE, savePredictions = TRUE
  )
  trained <- suppressWarnings( # one resample has no standard deviation, and one class no kappa
    caret::train(iris[1:4], iris$Species, caret_rkhs, tuneLength = 1, trControl = control)
  )
  expect_equal(trained$pred$setosa, rep(0, 50))
  expect_equal(trained$pred$versicolor + trained$pred$virginica, rep(1, 50))
})

test_that("the grid and the random search cover the documented ranges, simplest first", {
  expect_equal(
    caret_rkhs$grid(iris[1:4], iris$Species, 2),
    data.frame(lambda = 10^c(-2.75, -0.25), lengthscale = c(1, 1, 4, 4))
  )
  set.seed(1)
  drawn <- caret_rkhs$grid(iris[1:4], iris$Species, 500, "random")
  expect_gt(ks.test(log10(drawn$lambda), "punif", -4, 1)$p.value, 0.01)
  expect_gt(ks.test(log2(drawn$lengthscale), "punif", -1, 3)$p.value, 0.01)
  trained <- caret::train(
    cars[1], cars$dist, caret_rkhs, tuneLength = 4,
    trControl = make_two_fold_control(50, search = "random")
  )
  expect_equal(nrow(trained$results), 4)
  sorted <- caret_rkhs$sort(caret_rkhs$grid(cars[1], cars$dist, 2))
  df <- Map(function(lambda, lengthscale) {
    fit_ridge(dist ~ speed, cars, kernel_gaussian(lengthscale), lambda = lambda)$df
  }, sorted$lambda, sorted$lengthscale)
  expect_equal(c(which.min(df), which.max(df)), c(1, 4))
})

test_that("a fold that lacks a level of a predictor is still scored", {
  data <- simulate_mixed_data(40)
  control <- caret::trainControl("cv", index = list(lacking = which(data$group != "b")))
  trained <- caret::train(data[1:3], data$y, caret_rkhs, trControl = control, tuneLength = 1)
  expect_true(is.finite(trained$results$RMSE))
})

test_that("a variable that the formula removes is not used, and an offset is rejected", {
  data <- transform(simulate_mixed_data(40)[c("u", "w", "y")], leak = y)
  train_formula <- function(formula) {
    caret::train(
      formula, data, method = caret_rkhs, trControl = make_two_fold_control(40), tuneLength = 1
    )
  }
  expect_equal(predict(train_formula(y ~ . - leak), data), predict(train_formula(y ~ u + w), data))
  expect_classed_error(train_formula(y ~ u + offset(w)), "formula", "offset")
  expect_classed_error(train_formula(y ~ . - w + offset(log(w))), "formula", "offset")
})

test_that("the closures in a caret or parsnip model saved by 0.6.1 still find their functions", {
  # Each call is as those closures make it, in the package's namespace.
  evaluate_saved <- function(code) eval(substitute(code), asNamespace("representer"))
  expect_equal(nrow(evaluate_saved(caret_grid(2, 3, "grid"))), 9)
  fit <- evaluate_saved(caret_fit(
    datasets::cars[1], datasets::cars$dist,
    weights = NULL, setting = list(lambda = 2, lengthscale = 1)
  ))
  expect_equal(fit$lambda, 2)
  expect_equal(
    evaluate_saved(level_probabilities(cbind(a = 0.25, c = 0.75), c("a", "b", "c"))),
    data.frame(a = 0.25, b = 0, c = 0.75)
  )
  bands <- evaluate_saved(prediction_columns(
    cbind(fit = 1:2, lwr = 0:1, upr = 2:3), c(lwr = ".pred_lower"), FALSE, interval = TRUE
  ))
  expect_equal(bands, list(.pred_lower = 0:1))
})
