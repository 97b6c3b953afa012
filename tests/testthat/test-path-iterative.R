test_that("the cross-validation score is that of separate fits to the folds", {
  data <- simulate_mixed_data(48)
  data$fold <- rep(c("p", "q", "r"), 16)
  cases <- make_loss_cases()
  for (name in c("epsilon", "quantile", "hinge", "huber", "poisson", "multinomial")) {
    y <- cases[[name]]$draw(data$y - 0.7)
    for (fitter in general_loss_fitters) {
      fit_case <- function(...) {
        fitter(data$u, y, cases[[name]]$loss, weights = data$w, scale = FALSE, ...)
      }
      reference <- vapply(c(1, 0.01), function(lambda) {
        sum(vapply(split(1:48, data$fold), function(out) {
          link <- predict(fit_case(lambda = lambda, subset = -out), data$u[out], "link")
          cases[[name]]$value(y[out], link, data$w[out])
        }, 1)) / sum(data$w)
      }, 1)
      tuned <- fit_case(lambda = c(0.01, 1), folds = data$fold)
      expect_close(tuned$tuning$score, reference, 1e-4, label = name)
      expect_close(reference[match(tuned$lambda, c(1, 0.01))], min(reference), 1e-6, label = name)
    }
  }
})

test_that("as many folds as rows is leave-one-out", {
  data <- simulate_mixed_data(30)
  exact <- fit_spline(y ~ u, data, lambda = c(0.1, 0.001), criterion = "loocv")
  expect_close(
    fit_spline(y ~ u, data, lambda = c(0.1, 0.001), folds = 30)$tuning$score, exact$tuning$score
  )
  expect_identical(
    fit_svr(y ~ u, data, kernel_gaussian(1), criterion = "loocv")$tuning,
    fit_svr(y ~ u, data, kernel_gaussian(1), folds = 30)$tuning
  )
})

test_that("the search does as well as a fine grid", {
  data <- simulate_two_classes(150)
  grid <- 10^seq(3, -6, -0.1)
  for (fitter in general_loss_fitters[c("spline", "matern")]) {
    for (criterion in c("reml", "gcv", "cv")) {
      fit_case <- function(lambda) fitter(class ~ u, data, lambda = lambda, criterion = criterion)
      expect_lte(min(fit_case(NULL)$tuning$score), min(fit_case(grid)$tuning$score) * (1 + 1e-3))
    }
    fit_case <- function(lambda) fitter(y ~ u, data, loss = loss_quantile(), lambda = lambda)
    expect_lte(min(fit_case(NULL)$tuning$score), min(fit_case(grid)$tuning$score) * 1.01)
  }
})

test_that("tuning finds a fast signal, and each column's lengthscale", {
  set.seed(1)
  x <- runif(600)
  y <- sin(80 * x) + rnorm(600, sd = 0.2)
  expect_lt(sd(fitted(fit_svr(x, y)) - sin(80 * x)), 0.1)
  expect_lt(sd(fitted(fit_spline(x, y, loss_quantile())) - sin(80 * x)), 0.1)
  x <- sample_points(120, 2)
  scales <- fit_svr(x, sin(4 * x[, 1]), kernel_gaussian("per_column"))$kernel$lengthscale
  expect_gt(scales[2], 5 * scales[1])
})

test_that("folds are stratified, fixed, and preserve the RNG state", {
  data <- simulate_two_classes(60)
  set.seed(1)
  before <- .Random.seed
  expect_identical(fit_svm(class ~ u + v, data), fit_svm(class ~ u + v, data))
  expect_identical(.Random.seed, before)
  design <- rebuild_design(fit_svm(class ~ u + v, data))
  counts <- table(assign_folds(4, design), data$class)
  expect_lte(max(apply(counts, 2, function(count) diff(range(count)))), 1)
})

test_that("fold ids follow their rows, and bad folds are rejected", {
  data <- simulate_mixed_data(40)
  data$fold <- rep(1:4, each = 10)
  data$y[3] <- NA
  expect_identical(
    fit_svr(y ~ u, data, folds = fold, subset = v > -1)$tuning,
    fit_svr(y ~ u, subset(na.omit(data), v > -1), folds = fold)$tuning
  )
  expect_classed_error(fit_svr(y ~ u, data, folds = 1), "argument", "folds")
  expect_classed_error(fit_svr(y ~ u, data, folds = 50), "argument", "39 rows")
  expect_classed_error(fit_svr(y ~ u, data, folds = 1:7), "length", "folds")
  expect_classed_error(fit_svr(y ~ u, data, folds = rep(1, 40)), "argument", "two folds")
  expect_classed_error(fit_ridge(y ~ u, data, folds = 5, criterion = "gcv"), "argument", "folds")
})

test_that("a level that one fold holds alone does not stop cross-validation", {
  data <- simulate_mixed_data(50)
  data$group <- replace(as.character(data$group), 7, "rare")
  for (fitter in general_loss_fitters) {
    for (loss in list(loss_huber(), loss_quantile())) {
      fit <- fitter(y ~ u, data, loss = loss, null_space = ~group)
      expect_close(residuals(fit)[7], 0, 1e-7, 1)
      expect_lt(min(fit$tuning$score), 1)
    }
  }
})

test_that("a df target is met under other losses", {
  data <- simulate_two_classes(120)
  for (fitter in general_loss_fitters[1:3]) {
    expect_close(fitter(class ~ u, data, df = 4.5)$df, 4.5, 1e-6)
    expect_equal(fitter(y ~ u, data, loss = loss_quantile(), df = 8)$df, 8)
  }
  expect_classed_error(fit_spline(class ~ u, data, df = 1), "df", "between 2 and")
  expect_classed_error(fit_rkhs(class ~ u, data, kernel_linear(), df = 3), "df", "between 1 and 2")
})

test_that("folds within a class are not spread evenly along a predictor", {
  # Even folds would make a wiggly fit look good where the classes are pure noise.
  scores <- vapply(1:20, function(seed) {
    set.seed(seed)
    x <- runif(200)
    fit_spline(x, factor(runif(200) < 0.5), df = 12, folds = 5)$tuning$score
  }, 1)
  expect_gt(mean(scores), log(2) + 0.02)
})
