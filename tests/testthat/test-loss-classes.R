test_that("the second level is positive, whatever the order of the rows", {
  data <- simulate_two_classes(90)
  data$three <- cut(data$y, 3)
  for (formula in c(class ~ u + v, three ~ u + v)) {
    for (lambda in list(NULL, 0.05, 100)) {
      fit <- fit_svm(formula, data, lambda = lambda)
      reversed <- fit_svm(formula, data[90:1, ], lambda = lambda)
      expect_close(predict(reversed, data, "link"), predict(fit, type = "link"), 1e-6)
    }
  }
  for (fit in list(fit_svm(class ~ u + v, data), fit_rkhs(class ~ u + v, data))) {
    link <- predict(fit, type = "link")
    expect_gt(mean(link[data$class == "high"]), mean(link[data$class == "low"]))
    expect_identical(predict(fit) == "high", unname(link > 0))
  }
})

test_that("each pair of classes gets the SVM that its rows alone would", {
  x <- scale(iris[1:4])
  gram <- compute_gaussian_gram(x, x, 2)
  fitters <- list(
    function(rows) fit_svm(x, iris$Species, kernel_gaussian(2), 0.1, scale = FALSE, subset = rows),
    function(rows) fit_svm(gram, iris$Species, kernel_precomputed(), 0.1, subset = rows),
    function(rows) fit_svm(x, iris$Species, kernel_linear(), 0.1, scale = FALSE, subset = rows),
    function(rows) fit_spline(x[, 2], iris$Species, loss_hinge(), 0.1, subset = rows)
  )
  for (k in seq_along(fitters)) {
    new <- list(x, gram, x, x[, 2])[[k]]
    fit <- fitters[[k]](TRUE)
    pairs <- lapply(list(1:100, -(51:100), 51:150), fitters[[k]])
    expect_close(fit$objective, sum(vapply(pairs, `[[`, 1, "objective")), 1e-8)
    expect_equal(predict(fit, new, "link"), predict(fit, type = "link"), ignore_attr = TRUE)
    if (k == 4) next # its alphas are not unique
    expect_close(predict(fit, new, "link"), vapply(pairs, predict, numeric(150), new, "link"), 1e-6)
    expect_close(coef(fit, "kernel")[-(51:100), 2], coef(pairs[[2]], "kernel"), 1e-5)
    expect_setequal(support_vectors(fit), unlist(lapply(pairs, support_vectors)))
  }
  expect_identical(colnames(coef(fit))[3], "virginica vs versicolor")
})

test_that("default classifiers predict well, with probabilities that agree with them", {
  train <- seq(1, 150, 2)
  for (fitter in list(fit_svm, fit_rkhs)) {
    fit <- fitter(Species ~ ., iris[train, ])
    classes <- predict(fit, iris[-train, ])
    expect_gt(mean(classes == iris$Species[-train]), 0.9)
    probabilities <- predict(fit, iris[-train, ], "prob")
    expect_equal(unname(rowSums(probabilities)), rep(1, 75))
    expect_gt(mean(colnames(probabilities)[max.col(probabilities, "first")] == classes), 0.95)
    new <- iris[1:3, ]
    new$Sepal.Width[2] <- NA
    expect_identical(unname(is.na(predict(fit, new))), c(FALSE, TRUE, FALSE))
    expect_identical(unname(is.na(predict(fit, new, "prob")[, 1])), c(FALSE, TRUE, FALSE))
    expect_identical(dim(predict(fit, new[0, ], "prob")), c(0L, 3L))
    expect_identical(levels(predict(fit, new[0, ])), levels(iris$Species))
  }
})

test_that("hinge probabilities are calibrated, stored or not", {
  set.seed(1)
  x <- rnorm(3000)
  y <- factor(runif(3000) < plogis(2 * x - 1))
  fit <- fit_svm(x, y, kernel_linear(), 1, class_weights = "balanced")
  grid <- seq(-2, 2, 0.5)
  expect_close(predict(fit, grid, "prob")[, "TRUE"], plogis(2 * grid - 1), 0.04)
  expect_null(fit$calibration)
  stored <- update(fit, folds = 5)
  expect_identical(dim(stored$calibration), c(2L, 1L))
  expect_equal(predict(stored, grid, "prob"), predict(fit, grid, "prob"))
})

test_that("hinge probabilities stay finite and monotone on rare classes and narrow kernels", {
  set.seed(1)
  x <- matrix(rnorm(1000), 500)
  rare <- factor(seq_len(500) <= 3)
  for (fit in list(
    fit_svm(x, rare), fit_svm(x, rare, kernel_gaussian(1), 0.01),
    fit_svm(x, x[, 1] > 0, kernel_gaussian(1e-4), 0.01), fit_svm(x[1:9, ], 1:9 == 1)
  )) {
    probabilities <- predict(fit, x, "prob")[order(predict(fit, x, "link")), 2]
    expect_true(all(probabilities > 0 & probabilities <= 1))
    expect_gte(min(diff(probabilities)), -1e-15)
  }
})

test_that("class weights multiply the case weights", {
  data <- simulate_two_classes()
  totals <- tapply(data$w, data$class, sum)
  for (fitter in list(fit_svm, fit_rkhs)) {
    predict_link <- function(...) {
      predict(fitter(data[1:2], data$class, kernel_gaussian(1), lambda = 0.3, ...), type = "link")
    }
    expect_equal(
      predict_link(weights = data$w, class_weights = c(high = 3)),
      predict_link(weights = data$w * ifelse(data$class == "high", 3, 1))
    )
    expect_equal(
      predict_link(weights = data$w, class_weights = "balanced"),
      predict_link(weights = data$w * c(mean(totals) / totals)[data$class])
    )
  }
  expect_classed_error(fit_svm(class ~ u, data, class_weights = c(tall = 2)), "argument", "\"low\"")
  expect_classed_error(fit_svm(class ~ u, data, class_weights = c(1, 2)), "argument", "named")
  expect_classed_error(fit_svr(y ~ u, data, class_weights = "balanced"), "argument", "classes")
})

test_that("classes may be text, logical values or whole numbers, and levels may be unused", {
  data <- simulate_two_classes()
  high <- data$class == "high"
  for (loss in list(loss_hinge(), loss_logistic())) {
    fit_case <- function(y) fit_rkhs(data$u, y, kernel_gaussian(1), loss, 0.3)
    expected <- predict(fit_case(data$class), type = "link")
    unused <- factor(data$class, c("none", "low", "high"), ordered = TRUE)
    for (y in list(high, 0 + high, 2 * high - 1, ifelse(high, "é", "a"), unused)) {
      expect_equal(predict(fit_case(y), type = "link"), expected)
      expect_identical(
        as.character(predict(fit_case(y), type = "class")) == y[high][1], expected > 0
      )
    }
    expect_identical(predict(fit_case(unused))[0], unused[0])
    expect_classed_error(fit_case(data$y), "response", "classes")
    expect_classed_error(fit_case(factor(rep("a", 80), c("a", "b"))), "response", "only the class")
  }
  expect_classed_error(fit_rkhs(data$u, format(data$y)), "response", "looks like numbers")
  expect_classed_error(
    fit_svm(Species ~ Petal.Width + offset(Sepal.Width), iris), "argument", "offset"
  )
})

test_that("the multinomial fit sums to zero, and with a linear kernel is multinom's", {
  skip_if_not_installed("nnet")
  data <- simulate_mixed_data(150)
  expected <- nnet::multinom(group ~ y + v, data, weights = w, trace = FALSE, reltol = 1e-14)
  for (fit in list(
    fit_rkhs(group ~ y + v, data, kernel_linear(), lambda = 0, weights = w),
    fit_rkhs(group ~ u, data, lambda = Inf, null_space = ~ y + v, weights = w)
  )) {
    expect_close(predict(fit, type = "prob"), fitted(expected), 1e-5)
    expect_close(2 * fit$objective, deviance(expected), 1e-9)
    expect_close(rowSums(predict(fit, data, "link")), numeric(150), 1e-9, 1)
  }
  expect_equal(fit$df, 6)
})

test_that("a rare class is still ranked by the default SVM, and not overfitted when balanced", {
  for (seed in 1:4) {
    set.seed(seed)
    x <- matrix(rnorm(900), 300)
    y <- factor(runif(300) < plogis(-3 + x[, 1]))
    svm_fit <- fit_svm(x, y)
    expect_true(svm_fit$balanced)
    expect_gt(diff(range(predict(svm_fit, type = "link"))), 0)
    balanced <- fit_rkhs(x, y, class_weights = "balanced")
    expect_gt(cor(predict(balanced, type = "link"), x[, 1]), 0.7)
  }
})

test_that("the kind of response is judged on the rows that are kept", {
  y <- replace(rep(0:1, 30), 1, 9)
  expect_equal(
    predict(fit_spline(1:60, y, loss_logistic(), 1, subset = y != 9)),
    predict(fit_spline(2:60, y[-1], loss_logistic(), 1))
  )
  expect_classed_error(
    fit_svm(Species ~ ., iris, weights = rep(c(-1, 3, 3), each = 50), class_weights = "balanced"),
    "weights"
  )
})

test_that("the SVM converges when nearly every row is a free support vector", {
  for (seed in 1:20) {
    set.seed(seed)
    x <- matrix(rnorm(150), 50)
    expect_true(fit_svm(x, x[, 1] + rnorm(50) > 0, kernel_laplace(1), 0.01)$converged)
  }
})

test_that("a null space that separates the classes gives a modest function of zero hinge loss", {
  for (seed in 1:10) {
    x <- simulate_sine(20 * seed, seed)$x
    for (fitter in general_loss_fitters[1:2]) {
      fit <- fitter(x, x > 0.5, loss_hinge(), 1)
      expect_lt(fit$objective, 1e-9)
      expect_lt(max(abs(predict(fit, type = "link"))), 1e6)
    }
  }
})

test_that("tuning adds a prior on the size of g, so separable classes are not called certain", {
  x <- scale(iris[1:4])
  gram <- compute_gaussian_gram(x, x, 3)
  for (y in list(iris$Species, factor(iris$Species == "setosa"))) {
    fit <- fit_rkhs(x, y, kernel_gaussian(3), lambda = 10^seq(0, -8, by = -0.5))
    size <- sqrt(mean(diag(double_center_gram(gram))) / (2 * fit$tuning$lambda))
    penalized_score <- fit$tuning$score + (nlevels(y) - 1) * size / 10
    expect_identical(fit$lambda, fit$tuning$lambda[which.min(penalized_score)])
  }
  skip_if_not_installed("mlbench")
  glass <- get(utils::data("Glass", package = "mlbench", envir = environment()))
  held_out <- seq_len(nrow(glass)) %% 4 == 0
  p <- predict(fit_rkhs(Type ~ ., glass[!held_out, ]), glass[held_out, ], type = "prob")
  expect_lt(-mean(log(p[cbind(seq_len(nrow(p)), glass$Type[held_out])])), 1.2)
})
