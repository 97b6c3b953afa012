test_that("ridge matches a case worked by hand", {
  # K = [1 -1; -1 1] and y = (3, 0), so (K + 2 I) alpha = y gives alpha = (9, 3) / 8.
  fit <- fit_ridge(c(1, -1), c(3, 0), kernel_linear(), 2, null_space = ~0, scale = FALSE)
  expect_equal(unname(coef(fit)), c(9, 3) / 8)
  expect_equal(predict(fit, 2), 3 / 2)
  expect_equal(fit$df, 1 / 2)
  expect_equal(rkhs_norm(fit), 3 / 4)
  expect_equal(fit$objective, (9 / 4)^2 + (3 / 4)^2 + 2 * 9 / 16)
})

test_that("every kernel, null space and factorisation agrees with the bordered system", {
  set.seed(1)
  n <- 90
  x <- sample_points(n)
  x[1:10, ] <- x[11:20, ]
  data <- data.frame(
    x, s = rnorm(n), g = factor(rep(1:3, n / 3)), y = sin(3 * x[, 1]) + x[, 2] + rnorm(n)
  )
  new <- data.frame(1.5 * sample_points(6), s = rnorm(6), g = factor(c(1:3, 1:3)))
  new_x <- as.matrix(new[1:3])
  cases <- make_kernel_cases()
  # One lambda is solved by Cholesky, a grid by tridiagonalising, and leave-one-out by eigenvectors.
  settings <- list(list(0.05, "reml"), list(c(0.05, 0.05), "reml"), list(c(0.05, 0.05), "loocv"))
  for (name in names(cases)) {
    for (space in c(~0, ~1, ~ s + g)) {
      case <- cases[[name]]
      weights <- if (identical(space[[2]], 1)) rep(1, n) else runif(n, 0.1, 5)
      make_null_matrix <- function(d, x) {
        user <- model.matrix(space, d)
        if (is.null(case$own)) user else cbind(case$own(x), user[, -1, drop = FALSE])
      }
      exact <- fit_dense_reference(
        case$define(x, x), make_null_matrix(data, x), data$y, 0.05, weights
      )
      predicted <- case$define(new_x, x) %*% exact$alpha +
        make_null_matrix(new, new_x) %*% exact$beta
      for (setting in settings) {
        fit <- fit_rkhs(
          y ~ a + b + c, data, case$kernel,
          lambda = setting[[1]], criterion = setting[[2]], null_space = space, weights = weights,
          scale = FALSE
        )
        label <- paste(name, format(space), toString(setting))
        expect_close(coef(fit, "kernel"), exact$alpha, label = label)
        expect_close(coef(fit, "null"), exact$beta, size = max(abs(exact$beta), 1), label = label)
        expect_close(c(fitted(fit), predict(fit, new)), c(exact$fitted, predicted), label = label)
        expect_close(c(hatvalues(fit), fit$df / n), c(exact$hat, mean(exact$hat)), label = label)
        expect_close(rkhs_norm(fit)^2, exact$norm_squared, 1e-8, label = label)
        expect_close(fit$objective, exact$rss + 0.05 * exact$norm_squared, label = label)
      }
    }
  }
})

test_that("every instruction set gives the same dense and low-rank fits", {
  data <- simulate_sine(203)
  for_each_instruction_set(function(set) {
    for (l in c(0.02, 0.5)) {
      fit <- fit_ridge(y ~ x, data, kernel_gaussian(l), 0.01, scale = FALSE)
      gram <- compute_gaussian_gram(data$x, data$x, l)
      expect_close(
        fitted(fit), fit_dense_reference(gram, matrix(1, 203), data$y, 0.01)$fitted, 1e-10
      )
    }
  })
})

test_that("columns are standardised for the kernels that need it", {
  x <- as.matrix(mtcars[c("wt", "hp")])
  fit <- fit_ridge(x, mtcars$mpg, kernel_gaussian(2), 0.1, weights = mtcars$cyl)
  exact <- fit_dense_reference(
    compute_gaussian_gram(scale(x), scale(x), 2), matrix(1, 32), mtcars$mpg, 0.1, mtcars$cyl
  )
  expect_close(fitted(fit), exact$fitted)
  expect_equal(fit$scaling, list(center = colMeans(x), scale = apply(x, 2, sd)))
  expect_null(fit_spline(x, mtcars$mpg, lambda = 1)$scaling)
  for (columns in list(1, 1:2)) {
    scaled <- fit_spline(x[, columns], mtcars$mpg, lambda = 0.3, scale = TRUE)
    expect_close(fitted(scaled), fitted(fit_spline(scale(x[, columns]), mtcars$mpg, lambda = 0.3)))
  }
})

test_that("the linear kernel is ordinary ridge regression", {
  x <- scale(mtcars[-1])
  slopes <- solve(crossprod(x) + 3 * diag(10), crossprod(x, mtcars$mpg))
  fit <- fit_ridge(mpg ~ ., mtcars, 2 * kernel_linear(), 6)
  expect_close(predict(fit, mtcars), mean(mtcars$mpg) + x %*% slopes)
  wide <- fit_ridge(mpg ~ ., mtcars[1:6, ], kernel_linear(), 3, scale = FALSE)
  gram <- tcrossprod(as.matrix(mtcars[1:6, -1]))
  expect_close(fitted(wide), fit_dense_reference(gram, matrix(1, 6), mtcars$mpg[1:6], 3)$fitted)
})

test_that("the thin-plate spline agrees with fields", {
  skip_if_not_installed("fields")
  skip_if_not_installed("MASS")
  sites <- as.matrix(MASS::topo[c("x", "y")])
  expected <- fields::Tps(
    sites, MASS::topo$z, lambda = 0.01, scale.type = "unscaled", give.warnings = FALSE
  )
  actual <- fit_spline(z ~ x + y, MASS::topo, lambda = 0.01)
  expect_close(predict(actual, sites + 0.3), predict(expected, sites + 0.3))
  expect_close(actual$df, expected$eff.df)
})

test_that("each column of a matrix response is fitted as it would be alone", {
  data <- simulate_mixed_data()
  data$z <- 100 * data$u^2 + rnorm(60)
  for (fit in list(fit_spline, function(...) fit_ridge(..., kernel = kernel_matern(2)))) {
    both <- fit(cbind(y, z) ~ u, data, weights = w, null_space = ~v)
    separate <- fit(z ~ u, data, weights = w, null_space = ~v)
    expect_named(both$lambda, c("y", "z"))
    expect_close(both$lambda[["z"]], separate$lambda)
    expect_equal(coef(both)[, "z"], coef(separate))
    expect_equal(predict(both, data[1:3, ])[, "z"], predict(separate, data[1:3, ]))
    expect_equal(residuals(both)[, "z"], residuals(separate))
    expect_equal(hatvalues(both)[, "z"], hatvalues(separate))
    expect_equal(sigma(both)[["z"]], sigma(separate))
  }
})

test_that("every way of making the call gives the same fit", {
  data <- simulate_mixed_data()
  auto <- fitted(fit_rkhs(y ~ u + v, data))
  expect_identical(fitted(fit_rkhs(data[c("u", "v")], data$y, loss = loss_squared())), auto)
  expect_identical(fitted(fit_ridge(y ~ u + v, data, "auto")), auto)
  expect_identical(fitted(fit_ridge(data = data, kernel = "auto", formula = y ~ u + v)), auto)
  expected <- fitted(fit_rkhs(y ~ u + v, data, kernel_gaussian()))
  expect_identical(fitted(fit_ridge(y ~ u + v, data)), expected)
  expect_identical(fitted(fit_ridge(data = data, formula = y ~ u + v)), expected)
  expect_identical(fitted(do.call(fit_ridge, list(y ~ u + v, data))), expected)
  expect_identical(fitted(fit_ridge(y = data$y, x = cbind(data$u, data$v))), unname(expected))
  expect_identical(fitted(with(data, fit_ridge(y ~ u + v))), unname(expected))
})

test_that("arguments are checked, and other packages' are translated", {
  fit_case <- function(...) fit_ridge(dist ~ speed, cars, ...)
  expect_classed_error(fit_case(cost = 10), "argument", "lambda = 1 / \\(2 \\* cost\\)")
  expect_classed_error(fit_case(C = 10), "argument", "2 \\* C")
  expect_classed_error(fit_case(gamma = 1), "argument", "kernel_gaussian")
  expect_classed_error(fit_case(sigma = 1), "argument", "KRLS")
  invalid <- list(
    list(wieghts = 1), list(lambda = -1), list(lambda = NA), list(lambda = 1, df = 3),
    list(df = "3"),
    list(criterion = "aic"), list(solver = "fast"), list(scale = "yes"), list(null_space = y ~ x),
    list(kernel = "rbf"), list(control = list()), list(loss = loss_squared())
  )
  for (arguments in invalid) expect_classed_error(do.call(fit_case, arguments), "argument")
  expect_classed_error(
    fit_spline(dist ~ speed, cars, kernel = kernel_linear()), "argument", "fit_rkhs"
  )
  expect_classed_error(fit_rkhs(cars), "argument")
  expect_classed_error(rkhs_control(threads = 0), "argument", "threads")
  error <- tryCatch(fit_spline(1, 1), representer_error = identity)
  expect_identical(conditionCall(error), quote(fit_spline(1, 1)))
})

test_that("the same call gives the same fit and preserves the RNG state", {
  data <- simulate_sine(50)
  for (fit in fitters) {
    set.seed(7)
    before <- .Random.seed
    first <- fit(y ~ x, data)
    expect_identical(.Random.seed, before)
    expect_identical(fit(y ~ x, data), first)
  }
})
