skip_on_cran()
skip_if_not_installed("parsnip")

use_representer <- function(spec, ...) parsnip::set_engine(spec, "representer", ...)

make_svm_specs <- function(mode) {
  list(
    parsnip::svm_rbf(mode, cost = 3, rbf_sigma = 0.4, margin = 0.25),
    parsnip::svm_poly(mode, cost = 0.5, degree = 3, scale_factor = 0.2, margin = 0.05),
    parsnip::svm_poly(mode, cost = 20, degree = 2, scale_factor = 1e-3),
    parsnip::svm_poly(mode, cost = 2),
    parsnip::svm_linear(mode, cost = 0.1, margin = 0.2)
  )
}

# The same specification under kernlab, which announces its default kernel parameters.
fit_kernlab <- function(spec, formula, data) {
  spec <- parsnip::set_engine(spec, "kernlab", tol = 1e-7)
  utils::capture.output(model <- parsnip::fit(spec, formula, data))
  model
}

test_that("support vector regression agrees with the kernlab engine", {
  skip_if_not_installed("kernlab")
  train <- transform(simulate_mixed_data(80), y = 40 * y + 7)
  test <- simulate_mixed_data(30, seed = 2)
  for (spec in make_svm_specs("regression")) {
    expect_close(
      predict(parsnip::fit(use_representer(spec), y ~ u + v + w, train), test)$.pred,
      predict(fit_kernlab(spec, y ~ u + v + w, train), test)$.pred, 1e-4
    )
  }
})

test_that("classification agrees with the kernlab engine", {
  skip_if_not_installed("kernlab")
  train <- simulate_two_classes(90)
  test <- simulate_two_classes(40, seed = 2)
  for (spec in make_svm_specs("classification")) {
    model <- parsnip::fit(use_representer(spec), class ~ u + v, train)
    peer <- fit_kernlab(spec, class ~ u + v, train)
    expect_equal(predict(model, test), predict(peer, test))
    expect_close(
      predict(model, test, "raw", opts = list(type = "link")),
      kernlab::predict(peer$fit, test, type = "decision"), 1e-4
    )
  }
  spec <- make_svm_specs("classification")[[1]]
  expect_equal(
    predict(parsnip::fit(use_representer(spec), Species ~ ., iris), iris),
    predict(fit_kernlab(spec, Species ~ ., iris), iris)
  )
})

test_that("what is left unset is tuned as the package tunes it", {
  data <- simulate_two_classes(50)
  model <- parsnip::fit(use_representer(parsnip::svm_rbf("regression")), y ~ u + group, data)
  fit <- fit_svr(y ~ u + group, data)
  expect_close(predict(model, data)$.pred, predict(fit, data))
  expect_close(
    as.matrix(predict(model, data, "pred_int", level = 0.8)),
    predict(fit, data, interval = "prediction", level = 0.8)[, -1]
  )
  model <- parsnip::fit_xy(
    use_representer(parsnip::svm_linear("classification")), data[1:3], data$class
  )
  fit <- fit_svm(data[1:3], data$class, kernel_linear())
  probabilities <- predict(model, data, "prob")
  expect_named(probabilities, c(".pred_low", ".pred_high"))
  expect_close(as.matrix(probabilities), predict(fit, data, type = "prob"))
  model <- parsnip::fit(kernel_ridge(), y ~ u + group, data)
  expect_close(predict(model, data)$.pred, fitted(fit_ridge(y ~ u + group, data)))
})

test_that("probabilities cover every level, and their curves are found with the model", {
  spec <- parsnip::svm_rbf("classification", cost = 1, rbf_sigma = 0.5)
  fit_with <- function(...) {
    parsnip::fit(use_representer(spec, ...), Species ~ ., iris[seq(51, 150, 4), ])
  }
  probabilities <- predict(fit_with(), iris, "prob")
  expect_equal(probabilities$.pred_setosa, rep(0, 150))
  expect_false(is.null(fit_with()$fit$calibration))
  expect_equal(predict(fit_with(criterion = "loocv"), iris, "prob"), probabilities)
})

test_that("case weights multiply the loss, and a zero deletes the row", {
  data <- simulate_two_classes(60)
  data$w[1:10] <- 0
  weights <- parsnip::importance_weights(data$w)
  spec <- use_representer(parsnip::svm_rbf("regression", cost = 2, rbf_sigma = 0.5))
  unit <- sd(data$y[-(1:10)])
  fit <- fit_svr(
    y ~ u + v, data[-(1:10), ], kernel_gaussian(1), lambda = 0.25 / unit, epsilon = 0.1 * unit,
    weights = w
  )
  model <- parsnip::fit(spec, y ~ u + v, data, case_weights = weights)
  expect_close(predict(model, data)$.pred, predict(fit, data), 1e-6)
  counts <- rep(1:3, 20)
  model <- parsnip::fit_xy(
    use_representer(parsnip::svm_linear("classification", cost = 2), scale = FALSE),
    as.matrix(data[1:2]),
    data$class, case_weights = parsnip::frequency_weights(counts)
  )
  repeated <- data[rep(1:60, counts), ]
  fit <- fit_svm(class ~ u + v, repeated, kernel_linear(), lambda = 0.25, scale = FALSE)
  expect_close(predict(model$fit, data, "link"), predict(fit, data, "link"), 1e-5)
})

test_that("kernel_ridge() solves its stated problem, with intervals", {
  data <- simulate_mixed_data(40)
  spec <- use_representer(kernel_ridge(penalty = 0.3, rbf_sigma = 0.7), null_space = ~0)
  model <- parsnip::fit(spec, y ~ u + v, data, case_weights = parsnip::importance_weights(data$w))
  gram <- exp(-0.7 * as.matrix(dist(scale(data[1:2])))^2)
  expect_close(predict(model, data)$.pred, gram %*% solve(gram + diag(0.3 / data$w), data$y))
  new <- transform(data[1:3, ], u = c(0.2, NA, 0.9))
  found <- predict(model$fit, new, se.fit = TRUE, interval = "confidence", level = 0.8)
  band <- predict(model, new, "conf_int", level = 0.8, std_error = TRUE)
  expect_named(band, c(".pred_lower", ".pred_upper", ".std_error"))
  expect_equal(as.matrix(band), cbind(found$fit[, -1], found$se.fit), ignore_attr = TRUE)
  expect_silent(band <- predict(model, new[1, ], "pred_int"))
  expect_close(unlist(band), predict(model$fit, new[1, ], interval = "pred", weights = 1)[-1])
  both <- parsnip::fit(kernel_ridge(rbf_sigma = 0.5), cbind(y, w) ~ u + v, data)
  separate <- parsnip::fit(kernel_ridge(rbf_sigma = 0.5), w ~ u + v, data)
  expect_equal(predict(both, new)$.pred_w, predict(separate, new)$.pred)
  expect_equal(
    predict(both, new, "conf_int")$.pred_upper_w, predict(separate, new, "conf_int")$.pred_upper
  )
})

test_that("the specification prints, updates and translates", {
  spec <- kernel_ridge(penalty = 2)
  expect_output(print(spec), "Kernel Ridge Regression Model Specification.*penalty = 2")
  expect_output(print(parsnip::translate(spec)), "parsnip_ridge_fit.*lambda = 2")
  get_settings <- function(spec) lapply(spec$args, rlang::eval_tidy)
  expect_equal(get_settings(update(spec, rbf_sigma = 3)), list(penalty = 2, rbf_sigma = 3))
  expect_equal(get_settings(update(spec, list(penalty = 5))), list(penalty = 5, rbf_sigma = NULL))
  expect_null(get_settings(update(spec, rbf_sigma = 3, fresh = TRUE))$penalty)
  expect_setequal(parsnip::required_pkgs(spec), c("parsnip", "representer"))
  matern <- parsnip::fit(use_representer(spec, kernel = kernel_matern(1)), dist ~ speed, cars)
  direct <- fit_ridge(dist ~ speed, cars, kernel_matern(1), lambda = 2)
  expect_close(predict(matern, cars)$.pred, fitted(direct))
})

test_that("bad settings are rejected under parsnip's names for them", {
  expect_spec_error <- function(spec, pattern) {
    expect_classed_error(parsnip::fit(spec, dist ~ speed, cars), "argument", pattern)
  }
  expect_spec_error(use_representer(parsnip::svm_rbf("regression", cost = 0)), "`cost`")
  expect_spec_error(use_representer(parsnip::svm_rbf("regression", rbf_sigma = -1)), "`rbf_sigma`")
  expect_spec_error(use_representer(parsnip::svm_poly("regression", degree = 1.5)), "`degree`")
  expect_spec_error(
    use_representer(parsnip::svm_poly("regression", scale_factor = 0)), "`scale_factor`"
  )
  expect_spec_error(use_representer(parsnip::svm_linear("regression", margin = -1)), "`margin`")
  expect_spec_error(use_representer(parsnip::svm_linear("regression"), lambda = 1), "`lambda`")
  expect_spec_error(kernel_ridge(penalty = -1), "`penalty`")
  expect_spec_error(use_representer(kernel_ridge(rbf_sigma = 1), kernel = "auto"), "not both")
  expect_classed_error(kernel_ridge("classification"), "argument", "`mode`")
})

test_that("tune_grid() scores weighted fits in a workflow", {
  for (package in c("tune", "recipes")) skip_if_not_installed(package)
  data <- transform(simulate_two_classes(60), weight = parsnip::importance_weights(w))
  set.seed(1)
  folds <- rsample::vfold_cv(data, 2)
  recipe <- recipes::step_log(recipes::recipe(data[c("y", "w", "group", "weight")], y ~ .), w)
  workflow <- workflows::add_case_weights(
    workflows::workflow(recipe, kernel_ridge(penalty = tune::tune(), rbf_sigma = tune::tune())),
    weight
  )
  ranges <- lapply(parsnip::extract_parameter_set_dials(workflow)$object, dials::range_get)
  expect_equal(unlist(ranges, use.names = FALSE), c(1e-4, 100, 1e-3, 10))
  tuned <- tune::tune_grid(workflow, folds, grid = 3)
  best <- tune::show_best(tuned, metric = "rmse")[1, ]
  compute_reference <- function(rows) {
    kernel <- kernel_gaussian(1 / sqrt(2 * best$rbf_sigma))
    fit_ridge(y ~ log(w) + group, rows, kernel, lambda = best$penalty, weights = w)
  }
  errors <- vapply(folds$splits, function(split) {
    held_out <- rsample::assessment(split)
    sqrt(mean((predict(compute_reference(rsample::analysis(split)), held_out) - held_out$y)^2))
  }, 1)
  expect_equal(best$mean, mean(errors))
  final <- parsnip::fit(tune::finalize_workflow(workflow, best), data)
  expect_close(predict(final, data)$.pred, fitted(compute_reference(data)))

  open <- tune::tune()
  specs <- list(
    parsnip::svm_rbf("classification", cost = !!open, rbf_sigma = !!open),
    parsnip::svm_poly("classification", cost = !!open, degree = !!open, scale_factor = !!open),
    parsnip::svm_linear("classification", cost = !!open)
  )
  for (spec in specs) {
    expect_equal(
      parsnip::extract_parameter_set_dials(use_representer(spec))$object,
      parsnip::extract_parameter_set_dials(parsnip::set_engine(spec, "kernlab"))$object
    )
    workflow <- workflows::workflow(class ~ u + v + group, use_representer(spec))
    tuned <- tune::tune_grid(workflows::add_case_weights(workflow, weight), folds, grid = 2)
    expect_equal(nrow(tune::collect_notes(tuned)), 0)
    expect_equal(unique(tune::collect_metrics(tuned)$n), 2)
  }
})

test_that("the engine is there in either order of loading, after a reload, and for a saved model", {
  file <- tempfile()
  on.exit(unlink(file))
  model <- parsnip::fit(
    use_representer(parsnip::svm_linear("regression", cost = 1)), dist ~ speed, cars
  )
  saveRDS(model, file)
  print_code <- "cat(format(predict(model, cars[1, ])$.pred, digits = 8), '')"
  expected <- format(predict(model, cars[1, ])$.pred, digits = 8)
  refit <- c(
    "spec <- parsnip::svm_linear('regression', 'representer', cost = 1)",
    "model <- parsnip::fit(spec, dist ~ speed, cars)", print_code
  )
  hooks <- "cat(length(getHook(packageEvent('parsnip', 'onLoad'))), '')"
  expect_equal(run_in_new_process(c(
    "library(parsnip)", paste0("model <- readRDS(", deparse(file), ")"), print_code
  )), paste(expected, ""))
  expect_equal(run_in_new_process(c(
    "library(representer)", refit, "unloadNamespace('representer')", hooks,
    "library(representer)", hooks, refit, "unloadNamespace('parsnip')", refit
  )), paste(expected, 0, 1, expected, expected, ""))
})

test_that("tune_grid() finds the engine in other processes", {
  for (package in c("tune", "future", "future.apply")) skip_if_not_installed(package)
  set.seed(1)
  folds <- rsample::vfold_cv(cars, 2)
  compute_scores <- function() {
    spec <- kernel_ridge(penalty = tune::tune(), rbf_sigma = 0.5)
    grid <- data.frame(penalty = c(0.1, 1))
    tune::collect_metrics(tune::tune_grid(spec, dist ~ speed, folds, grid = grid))
  }
  expected <- compute_scores()
  before <- future::plan("multisession", workers = 2)
  on.exit(future::plan(before))
  expect_equal(compute_scores(), expected)
})

test_that("a level that the training rows lack is 1 apart from the others", {
  data <- simulate_mixed_data(50)
  train <- data[data$group != "b", ]
  model <- parsnip::fit(kernel_ridge(penalty = 0.1, rbf_sigma = 0.5), y ~ u + group, train)
  compute_gram <- function(new) {
    levels_differ <- outer(as.character(new$group), as.character(train$group), "!=")
    compute_gaussian_gram(new$u, train$u, sd(train$u)) * exp(-levels_differ / 2)
  }
  dense <- fit_dense_reference(compute_gram(train), matrix(1, nrow(train)), train$y, 0.1)
  expect_close(predict(model, data)$.pred, compute_gram(data) %*% dense$alpha + dense$beta)
  data$group <- "undeclared"
  expect_classed_error(predict(model$fit, data), "new_level", "undeclared")
})

test_that("case weights stay with their rows, whatever is missing or is named `weights`", {
  data <- transform(airquality[1:60, c("Ozone", "Wind")], weights = 60:1, folds = 1:3)
  case_weights <- rep(1:3, 20)
  model <- parsnip::fit(
    kernel_ridge(penalty = 1, rbf_sigma = 0.5), Ozone ~ Wind, data,
    case_weights = parsnip::importance_weights(case_weights)
  )
  expected <- fit_ridge(data["Wind"], data$Ozone, kernel_gaussian(1), 1, weights = case_weights)
  expect_close(predict(model, data)$.pred, predict(expected, data))
})

test_that("removed variables and offsets are obeyed, in workflows and tune too", {
  for (package in c("tune", "workflows")) skip_if_not_installed(package)
  data <- transform(simulate_mixed_data(40)[c("u", "w", "y")], leak = replace(y, 1, NA))
  specs <- list(
    kernel_ridge(penalty = 0.5, rbf_sigma = 0.5),
    use_representer(parsnip::svm_rbf("regression", cost = 1, rbf_sigma = 0.5))
  )
  set.seed(1)
  folds <- rsample::vfold_cv(data, 2)
  for (spec in specs) {
    predict_from <- function(formula) predict(parsnip::fit(spec, formula, data), data)$.pred
    predict_workflow <- function(workflow) predict(parsnip::fit(workflow, data), data)$.pred
    expect_close(predict_from(y ~ . - leak), predict_from(y ~ u + w))
    expect_close(predict_workflow(workflows::workflow(y ~ . - leak, spec)), predict_from(y ~ u + w))
    expected <- predict_from(I(y - 3 * w) ~ u) + 3 * data$w
    expect_close(predict_from(y ~ u + offset(3 * w)), expected, 1e-6)
    workflow <- workflows::add_model(
      workflows::add_variables(workflows::workflow(), y, c(u, w, leak)), spec,
      formula = y ~ . - leak - w + offset(3 * w)
    )
    expect_close(predict_workflow(workflow), expected, 1e-6)
    errors <- vapply(folds$splits, function(split) {
      model <- parsnip::fit(spec, I(y - 3 * w) ~ u, rsample::analysis(split))
      held_out <- rsample::assessment(split)
      sqrt(mean((predict(model, held_out)$.pred + 3 * held_out$w - held_out$y)^2))
    }, 1)
    scores <- tune::collect_metrics(tune::fit_resamples(workflow, folds))
    expect_close(scores$mean[scores$.metric == "rmse"], mean(errors), 1e-6)
  }
})

test_that("a factor that a workflow's formula removes is not used", {
  for (package in c("tune", "workflows")) skip_if_not_installed(package)
  data <- transform(simulate_two_classes(40)[c("u", "group", "class")], leak = class)
  spec <- use_representer(parsnip::svm_rbf("classification", cost = 1, rbf_sigma = 0.5))
  set.seed(1)
  folds <- rsample::vfold_cv(data, 2)
  results <- lapply(c(class ~ . - leak, class ~ u + group), function(formula) {
    workflow <- workflows::workflow(formula, spec)
    list(
      predict(parsnip::fit(workflow, data), data, "prob"),
      tune::collect_metrics(tune::fit_resamples(workflow, folds))
    )
  })
  expect_equal(results[[1]], results[[2]])
})

test_that("the engine's functions also take x and y", {
  expect_equal(
    fitted(parsnip_svm_fit(cars[1], cars$dist, cost = 1, rbf_sigma = 1)),
    fitted(parsnip_svm_fit(formula = dist ~ speed, data = cars, cost = 1, rbf_sigma = 1))
  )
  expect_equal(fitted(parsnip_ridge_fit(cars[1], cars$dist)), fitted(fit_ridge(dist ~ speed, cars)))
})

test_that("a precomputed kernel matrix fits and predicts when parsnip splits it into columns", {
  data <- simulate_sine(30)
  gram <- exp(-abs(outer(data$x, data$x, "-")))
  colnames(gram) <- paste0("k", 1:30)
  # The closed form without an intercept: K (K + lambda I)^-1 y.
  expected <- drop(gram %*% solve(gram + diag(0.5, 30), data$y))[1:3]
  spec <- parsnip::set_engine(
    kernel_ridge(penalty = 0.5), "representer", kernel = kernel_precomputed(), null_space = ~0
  )
  expect_close(predict(parsnip::fit_xy(spec, gram, data$y), gram[1:3, ])$.pred, expected)
  columns <- data.frame(y = data$y, gram)
  for (formula in c(y ~ ., reformulate(colnames(gram), "y"))) {
    expect_close(predict(parsnip::fit(spec, formula, columns), columns[1:3, ])$.pred, expected)
  }
  nested <- data.frame(y = data$y, gram = I(gram))
  expect_close(predict(parsnip::fit(spec, y ~ gram, nested), nested[1:3, ])$.pred, expected)
})
