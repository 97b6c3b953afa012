simulate_sine_data <- function(row_count, noise = 0.3) {
  x <- runif(row_count)
  data.frame(x = x, y = sin(6 * x) + rnorm(row_count, 0, noise))
}

# Each subject has one age, a random effect and four visits.
simulate_visit_data <- function(subject_count = 40) {
  age <- runif(subject_count, 20, 70)
  data <- data.frame(age = age, visit = gl(4, subject_count))
  data$link <- sin(data$age / 10) + rnorm(subject_count, 0, 0.5) + as.integer(data$visit) / 10
  data$y <- data$link + rnorm(nrow(data), 0, 0.1)
  data$count <- rpois(nrow(data), exp(2 + data$link))
  data
}

rebuild_with_sites <- function(fit) {
  design <- rebuild_design(fit)
  design$sites <- find_sites(design)
  design
}

test_that("sites are the rows with equal kernel inputs, whatever their null-space variables", {
  data <- data.frame(x = c(0.3, 1, 0.1 + 0.2, 1, 0, -0), g = c("a", "a", "a", "b", "b", "b"))
  data$y <- 1:6
  get_sites <- function(...) find_sites(rebuild_design(fit_ridge(y ~ x, data, ..., lambda = 1)))
  expect_identical(get_sites(kernel_gaussian(1)), c(1L, 2L, 1L, 2L, 3L, 3L))
  expect_identical(get_sites(kernel_gaussian(1), null_space = ~g), c(1L, 2L, 1L, 2L, 3L, 3L))
  design <- rebuild_with_sites(fit_spline(y ~ x + g, data, lambda = 1))
  expect_identical(design$sites, c(1L, 2L, 1L, 2L, 3L, 3L))
  expect_identical(split_sites(design), c(1L, 2L, 1L, 3L, 4L, 4L))
  expect_null(find_sites(rebuild_design(fit_spline(1:6, data$y))))

  set.seed(1)
  x <- matrix(sample(3, 3000, TRUE), ncol = 5)
  keys <- apply(x, 1, paste, collapse = " ")
  expect_identical(group_equal_rows(x), match(keys, unique(keys)))
})

test_that("the default criterion is that of the site means, with the pure error", {
  set.seed(1)
  x <- rep(runif(25), sample(4, 25, TRUE))
  weights <- runif(length(x), 0.5, 2)
  y <- sin(6 * x) + rnorm(length(x), 0, 0.3)
  site <- match(x, unique(x))
  totals <- drop(rowsum(weights, site))
  means <- drop(rowsum(weights * y, site)) / totals
  prior_rss <- 4 * sum(weights * (y - means[site])^2) / (length(x) - 25)

  fit <- fit_spline(x, y, weights = weights)
  pooled <- fit_spline(unique(x), means, weights = totals, lambda = fit$lambda)
  expected <- 29 * (pooled$total_loss + prior_rss) / (29 - 1.4 * pooled$df)^2
  expect_equal(min(fit$tuning$score), expected)

  fit <- fit_ridge(x, y, kernel_gaussian(1), weights = weights, null_space = ~0)
  covariance <- kernel_matrix(kernel_gaussian(sd(x)), unique(x)) / fit$lambda + diag(1 / totals)
  rss <- sum(means * solve(covariance, means)) + prior_rss
  expected <- (29 * (log(2 * pi * rss / 29) + 1) + c(determinant(covariance)$modulus)) / 2
  expect_equal(fit$tuning$score[fit$tuning$lambda == fit$lambda], expected)
})

test_that("a fit tuned on sites is the exact minimiser for all its rows", {
  set.seed(1)
  data <- simulate_sine_data(40)[sample(40, 120, TRUE), ]
  data$y <- cbind(a = data$y + rnorm(120, 0, 0.1), b = data$y)
  for (solver in c("auto", "iterative", "landmark")) {
    for (kernel in list(kernel_gaussian(0.8), kernel_spline())) {
      actual <- fit_ridge(y ~ x, data, kernel, solver = solver, weights = 1 + seq_len(120) %% 3)
      expected <- update(actual, y[, "a"] ~ ., lambda = actual$lambda[["a"]])
      expect_equal(fitted(actual)[, "a"], fitted(expected), tolerance = 1e-5)
      expect_equal(actual$objective[["a"]], expected$objective, tolerance = 1e-6)
      if (solver != "landmark") expect_equal(coef(actual)[, "a"], coef(expected), tolerance = 1e-4)
    }
  }
})

test_that("a named criterion keeps its formula on tied rows", {
  fit <- fit_spline(dist ~ speed, cars, criterion = "gcv")
  expect_equal(min(fit$tuning$score), 50 * sum(residuals(fit)^2) / (50 - fit$df)^2)
})

test_that("copying every row leaves a likelihood's curve and its intervals alone", {
  skip_if_not_installed("survival")
  set.seed(1)
  data <- simulate_sine_data(150)
  data$count <- rpois(150, exp(data$y))
  data$class <- cut(data$y + rnorm(150, 0, 0.5), 3)
  data$time <- survival::Surv(rexp(150, exp(data$y)), rep(1, 150))
  grid <- data.frame(x = seq(0.1, 0.9, 0.1))
  cases <- list(
    list(y ~ x, loss_squared()), list(count ~ x, loss_family(poisson)),
    list(exp(y) ~ x, loss_family(Gamma("log"))), list(count > 1 ~ x, loss_logistic()),
    list(class ~ x, loss_logistic()), list(time ~ x, loss_cox())
  )
  for (case in cases) {
    for (kernel in list(kernel_gaussian(), kernel_spline())) {
      results <- lapply(list(data, data[rep(1:150, 3), ]), function(rows) {
        predict(fit_rkhs(case[[1]], rows, kernel, case[[2]]), grid, "link", se.fit = TRUE)
      })
      differences <- scale(results[[2]]$fit - results[[1]]$fit, scale = FALSE)
      expect_lt(max(abs(differences / results[[1]]$se.fit)), 0.3)
      expect_equal(results[[2]]$se.fit, results[[1]]$se.fit, tolerance = 0.05)
    }
  }
})

test_that("copies do not shorten the lengthscale under any method of the search", {
  set.seed(1)
  x <- matrix(rnorm(3600), ncol = 4)
  y <- sin(2 * x[, 1]) + x[, 2] + rnorm(900, 0, 0.5)
  compute_error <- function(rows, ...) {
    sqrt(mean((predict(fit_ridge(x[rows, ], y[rows], ...), x[601:900, ]) - y[601:900])^2))
  }
  settings <- list(
    list(kernel = "auto"), list(kernel = kernel_matern("per_column")), list(landmarks = 100),
    list(criterion = "cv"), list(df = 30), list(penalty = penalty_power(2))
  )
  for (arguments in settings) {
    errors <- vapply(list(1:150, c(1:150, 1:150, 1:20)), function(rows) {
      do.call(compute_error, c(list(rows), arguments))
    }, 1)
    expect_lt(errors[2], 1.1 * errors[1])
  }
  expect_lt(compute_error(rep(1:600, 2)), 1.02 * compute_error(1:600))
})

test_that("copies in shards are discounted too", {
  skip_if_not_installed("future")
  set.seed(1)
  data <- transform(simulate_sine_data(150), class = runif(150) < plogis(3 * sin(6 * x)))
  copies <- shards(list(data, data, data), identity)
  for (case in list(list(y ~ x, loss_squared()), list(class ~ x, loss_logistic()))) {
    for (kernel in list(kernel_gaussian(), kernel_spline())) {
      predict_from <- function(source) {
        fit <- fit_rkhs(case[[1]], source, kernel, case[[2]])
        predict(fit, data, "link", TRUE, conditional = TRUE)
      }
      expected <- predict_from(data)
      actual <- predict_from(copies)
      expect_lt(max(abs(actual$fit - expected$fit) / expected$se.fit), 0.3)
      expect_equal(actual$se.fit, expected$se.fit, tolerance = 0.05)
    }
  }
})

test_that("a site falls in one fold, whatever the order of the rows", {
  set.seed(1)
  data <- simulate_sine_data(60)[sample(60, 200, TRUE), ]
  data$y <- data$y + rnorm(200, 0, 0.1)
  get_folds <- function(rows) {
    fit <- fit_svr(y ~ x, data[rows, ], kernel_gaussian(1), 1)
    rebuild_path(fit)$settings$tuning$folds
  }
  folds <- get_folds(1:200)
  expect_true(all(tapply(folds, data$x, var) == 0, na.rm = TRUE))
  expect_lte(diff(range(table(folds[!duplicated(data$x)]))), 1)
  expect_identical(get_folds(200:1), rev(folds))
})

test_that("upsampling a rare class acts as class weights do", {
  set.seed(1)
  data <- data.frame(matrix(rnorm(9000), ncol = 3))
  data$y <- factor(runif(3000) < plogis(data$X1 + data$X2 - 2.5))
  train <- data[1:300, ]
  rare <- which(train$y == TRUE)
  upsampled <- train[c(1:300, sample(rare, 300 - 2 * length(rare), TRUE)), ]
  compute_accuracy <- function(fit) mean(tapply(predict(fit, data) == data$y, data$y, mean))
  for (fitter in c(fit_svm, fit_rkhs)) {
    expected <- compute_accuracy(fitter(y ~ ., train, class_weights = "balanced"))
    expect_gt(compute_accuracy(fitter(y ~ ., upsampled)), expected - 0.04)
  }
})

test_that("rows that are alike within a site get a smooth curve and a band near the data", {
  skip_if_not_installed("ggplot2")
  cars <- ggplot2::mpg
  grid <- data.frame(displ = seq(1.6, 7, 0.02))
  for (fitter in c(fit_spline, fit_ridge)) {
    fit <- fitter(hwy ~ displ, cars)
    band <- range(predict(fit, grid, interval = "confidence", conditional = TRUE))
    expect_true(band[1] > 10 && band[2] < 42)
    band <- range(predict(fit, grid, interval = "confidence"))
    expect_true(band[1] > 8 && band[2] < 42)
    expect_lt(fit$df, 7)
    expect_lt(fitter(hwy ~ displ, cars, null_space = ~drv)$df, 9)
  }
  expect_lt(fit_rkhs(hwy ~ displ, cars, loss = loss_family(Gamma("log")))$df, 7)
  expect_lt(fit_spline(hwy ~ displ, cars, loss_huber())$df, 7)
  fit <- fit_spline(price ~ carat, ggplot2::diamonds)
  band <- range(predict(fit, seq(0.2, 5, 0.01), interval = "confidence"))
  expect_true(band[1] > -1000 && band[2] < 25000)
})

test_that("replicates of a few inputs keep their means", {
  set.seed(1)
  means <- c(0, 3, -1, 2, 0)
  dose <- rep(1:5, 40)
  y <- means[dose] + rnorm(200)
  class <- factor(runif(200) < plogis(means[dose]))
  for (x in list(dose, factor(dose))) {
    expect_lt(max(abs(fitted(fit_ridge(x, y)) - ave(y, dose))), 0.1)
    expect_lt(max(abs(fitted(fit_rkhs(x, y)) - ave(y, dose))), 0.1)
    expect_lt(max(abs(fitted(fit_svr(x, y)) - means[dose])), 0.5)
    expect_lt(max(abs(fitted(fit_rkhs(x, class)) - plogis(means[dose]))), 0.15)
  }
  expect_equal(unname(fitted(fit_ridge(factor(dose), means[dose]))), means[dose], tolerance = 1e-6)
  expect_lt(max(abs(fitted(fit_spline(dose, y)) - ave(y, dose))), 0.2)
})

test_that("small noisy samples are not interpolated, but noiseless ones are", {
  set.seed(1)
  df <- replicate(60, {
    x <- matrix(rnorm(100), 20)
    fit_ridge(x, x[, 1] / 2 + rnorm(20))$df
  })
  expect_lt(max(df), 19)
  x <- seq(0, 6, length.out = 20)
  for (kernel in list(kernel_gaussian(), kernel_matern(), kernel_spline())) {
    for (rows in list(1:20, c(1:20, 1:20, 3))) {
      expect_lt(max(abs(residuals(fit_ridge(x[rows], sin(x[rows]), kernel)))), 1e-5)
    }
  }
})

test_that("counts that are mostly zero get a smooth fit that beats the mean", {
  skip_if_not_installed("AER")
  data <- get(utils::data("RecreationDemand", package = "AER", envir = environment()))
  set.seed(1)
  rows <- sample(659, 461)
  fit <- fit_ridge(trips ~ ., data[rows, ])
  expect_output(print(fit), "Held-out error chose lambda")
  expect_lt(fit$df, 60)
  expect_true(fit$converged)
  expect_gt(length(unique(fit$tuning$lambda)), 10)
  band <- predict(fit, data[-rows, ], interval = "simultaneous")
  expect_true(all(is.finite(band)))
  y <- data$trips[-rows]
  expect_lt(mean((band[, "fit"] - y)^2), 0.8 * mean((mean(data$trips[rows]) - y)^2))
  expect_equal(fitted(update(fit, kernel = fit$kernel, lambda = fit$lambda)), fitted(fit))
})

test_that("under a piecewise-linear loss, df counts the sites on a breakpoint", {
  for (kernel in list(kernel_spline(), kernel_gaussian(0.5))) {
    fit <- fit_rkhs(weight ~ Time, ChickWeight, kernel, loss_quantile(0.5))
    on_curve <- abs(residuals(fit)) < 1e-6
    expect_equal(fit$df, length(unique(ChickWeight$Time[on_curve])))
    expect_equal(sum(hatvalues(fit)), fit$df)
    expect_lte(max(fit$tuning$df), 12)
  }
  expect_equal(fit_spline(weight ~ Time, ChickWeight, loss_quantile(0.5), df = 5)$df, 5)
})

test_that("copies in a table of binary predictors are not taken for replicates", {
  set.seed(2)
  cells <- expand.grid(rep(list(0:1), 7))
  cells$y <- cells$Var1 + cells$Var2 * cells$Var3 + rnorm(128)
  train <- cells[sample(128, 70), ]
  expected <- fit_ridge(y ~ ., train)
  expect_equal(predict(fit_ridge(y ~ ., train[c(1:70, 1:70), ]), cells), predict(expected, cells),
    tolerance = 0.01
  )
  expect_lt(fit_ridge(y ~ ., train[c(1:70, 1:10), ])$df, 35)
  expect_lt(fit_rkhs(y > 0.7 ~ ., train[c(1:70, 1:70), ])$df, 35)
  folds <- assign_folds(5, rebuild_with_sites(fit_ridge(y ~ ., train[c(1:70, 1:70), ], lambda = 1)))
  expect_identical(folds[1:70], folds[71:140])
})

test_that("a deterministic response on a complete, replicated table is reproduced", {
  cells <- expand.grid(a = 0:1, b = 0:1)[rep(1:4, 10), ]
  cells$y <- factor(xor(cells$a, cells$b))
  expect_equal(unname(predict(fit_svm(y ~ ., cells), cells)), cells$y)
})

test_that("many copies of a few noisy rows give the fit to the distinct rows", {
  set.seed(1)
  data <- simulate_sine_data(12)
  for (fitter in c(fit_ridge, fit_spline)) {
    expect_equal(
      predict(fitter(y ~ x, data[rep(1:12, 15), ]), data, interval = "prediction"),
      predict(fitter(y ~ x, data), data, interval = "prediction"),
      tolerance = 0.01
    )
  }
})

test_that("one heavily repeated row does not shrink prediction intervals", {
  set.seed(1)
  data <- simulate_sine_data(150)
  widths <- lapply(list(1:150, c(1:150, rep(1, 500))), function(rows) {
    band <- predict(fit_spline(y ~ x, data[rows, ]), data, interval = "prediction")
    band[, "upr"] - band[, "lwr"]
  })
  expect_equal(widths[[2]], widths[[1]], tolerance = 0.1)
})

test_that("a grid of lambdas that includes 0 is tuned on sites", {
  set.seed(1)
  data <- simulate_sine_data(50)[c(1:50, 1:15), ]
  for (kernel in list(kernel_matern(1), kernel_spline())) {
    expected <- fit_ridge(y ~ x, data, kernel, lambda = 10^(-3:2))
    expect_equal(fit_ridge(y ~ x, data, kernel, lambda = c(0, 10^(-3:2)))$lambda, expected$lambda)
  }

  data <- data.frame(x = c(1:12, 1:12), y = sin(1:12) + rep(c(-0.01, 0.01), each = 12))
  noiseless <- fit_ridge(sin(x / 4) ~ x, data, kernel_matern(1), lambda = c(0, 1))
  expect_equal(noiseless$lambda, 0)
  expect_equal(unname(fitted(noiseless)), sin(data$x / 4))
  actual <- fit_ridge(y ~ x, data, kernel_matern(1), lambda = c(0, 0))
  expected <- update(actual, lambda = 0)
  expect_equal(unname(fitted(actual)), sin(data$x))
  expect_equal(actual$total_loss, 24 * 0.01^2)
  expect_equal(coef(actual), coef(expected))
})

test_that("null-space terms that vary within sites keep the fit and REML of a dense solve", {
  set.seed(1)
  data <- simulate_visit_data(25)[sample(100, 70), ]
  data$dose <- rnorm(70)
  data$group <- data$age > 40
  weights <- runif(70, 0.5, 2)
  null_space <- ~ visit + dose + group
  null <- model.matrix(null_space, data)
  gram <- kernel_matrix(kernel_gaussian(sd(data$age)), data$age)
  fit <- fit_ridge(
    cbind(y, count) ~ age, data, kernel_gaussian(1), weights = weights, null_space = null_space
  )
  for (response in c("y", "count")) {
    expected <- fit_dense_reference(gram, null, data[[response]], fit$lambda[[response]], weights)
    expect_equal(fitted(fit)[, response], expected$fitted, ignore_attr = TRUE)
    expect_equal(predict(fit, data)[, response], expected$fitted, ignore_attr = TRUE)
    expect_equal(coef(fit)[, response], c(expected$beta, expected$alpha), ignore_attr = TRUE)
    expect_equal(fit$total_loss[[response]], expected$rss)
  }

  # REML of the response less its pure error, up to a constant.
  lambdas <- c(0.1, 1, 10)
  within <- lm(y ~ factor(age) + visit + dose, data, weights = weights)
  contrasts <- within$rank - ncol(null) + 4
  expected <- vapply(lambdas, function(lambda) {
    covariance <- gram / lambda + diag(1 / weights)
    pooled <- fit_dense_reference(gram, null, fitted(within), lambda, weights)
    rss <- pooled$rss + lambda * pooled$norm_squared + 4 * sigma(within)^2
    information <- crossprod(null, solve(covariance, null))
    (contrasts * log(rss) + determinant(covariance)$modulus + determinant(information)$modulus) / 2
  }, 1)
  trials <- update(fit, y ~ ., lambda = lambdas)$tuning
  expect_equal(diff(trials$score[match(lambdas, trials$lambda)]), diff(expected))
})

test_that("a null-space factor that varies within sites leaves the curve smooth", {
  set.seed(1)
  data <- simulate_visit_data()
  cases <- list(
    list(y ~ age, loss_squared()), list(y ~ age, loss_huber()),
    list(count ~ age, loss_family(poisson)), list(link > 0 ~ age, loss_logistic())
  )
  for (kernel in list(kernel_spline(), kernel_gaussian())) {
    for (case in cases) {
      expected <- fit_rkhs(case[[1]], data, kernel, case[[2]])
      expect_equal(update(expected, null_space = ~visit)$df - 3, expected$df, tolerance = 0.15)
    }
    fit <- fit_rkhs(y ~ age, data, kernel, loss_quantile(0.5), null_space = ~visit)
    expect_lt(fit$df, 12)
    expect_equal(fit$df, sum(abs(residuals(fit)) < 1e-6))
  }
  folds <- rebuild_path(fit)$settings$tuning$folds
  expect_identical(folds, rep(folds[1:40], 4))
})

test_that("a null-space factor that varies within sites leaves the curve smooth in shards", {
  skip_if_not_installed("future")
  set.seed(1)
  data <- simulate_visit_data()
  source <- shards(split(data, rep(1:2, 80)), identity)
  expect_lt(fit_spline(y ~ age + visit, source)$df, 10)
  expect_lt(fit_spline(count ~ age + visit, source, loss_family(poisson))$df, 10)
})

test_that("a null-space factor may have more levels than there are sites", {
  set.seed(1)
  data <- expand.grid(x = 1:10, subject = factor(1:40))
  data$y <- sin(data$x / 2) + rnorm(10, 0, 0.2) + rnorm(40)[data$subject] + rnorm(400, 0, 0.1)
  for (loss in list(loss_squared(), loss_huber())) {
    fit <- expect_no_warning(fit_spline(y ~ x + subject, data, loss))
    expect_equal(fit$df - 39, fit_spline(y ~ x, transform(data, y = y - ave(y, subject)), loss)$df,
      tolerance = 0.15
    )
    expect_true(all(is.finite(predict(fit, data[1:10, ], interval = "confidence"))))
  }
})

test_that("copies are not pure error when the null space fits the rest of a site exactly", {
  set.seed(1)
  data <- transform(simulate_sine_data(40), group = gl(2, 1, 40))
  data$x[2] <- data$x[1]
  expected <- fit_ridge(y ~ x, data, null_space = ~group)
  expect_equal(fitted(update(expected, data = data[c(1:40, 1:40), ]))[1:40], fitted(expected),
    tolerance = 0.01
  )
})

test_that("contrasts within sites have the standard errors of a fixed effect for each site", {
  set.seed(1)
  data <- simulate_visit_data()
  data$group <- data$age %in% data$age[1:20]
  weights <- rep(runif(40, 0.5, 2), 4)
  terms <- paste0("visit", 2:4)
  expected <- vcov(lm(y ~ factor(age) + visit, data, weights = weights))[terms, terms]
  for (kernel in list(kernel_spline(), kernel_gaussian())) {
    for (rows in list(1:160, c(1:160, 1:160))) {
      fit <- fit_ridge(
        y ~ age, data[rows, ], kernel, weights = weights[rows], null_space = ~ visit + group
      )
      expect_equal(vcov(fit)[terms, terms], expected)
      between <- fit_ridge(y ~ age, data, kernel, weights = weights, null_space = ~group)
      expect_equal(vcov(fit)["groupTRUE", "groupTRUE"] / vcov(between)["groupTRUE", "groupTRUE"], 1,
        tolerance = 0.05
      )
    }
  }
})
