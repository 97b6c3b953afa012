test_that("three points match the spline worked by hand", {
  # With unit gaps, roughness is 1.5 (f1 - 2 f2 + f3)^2, so the second difference shrinks by
  # 1 + 9 lambda. Here it falls from -6 to -3 and the mean stays at 1.
  fit <- fit_spline(0:2, c(0, 3, 0), lambda = 1 / 9)
  expect_equal(fitted(fit), c(0.5, 2, 0.5))
  expect_equal(fit$df, 2.5)
  expect_equal(rkhs_norm(fit)^2, 1.5 * 9)
  expect_equal(predict(fit, c(-1, 0.5, 4)), c(0.5 - 2.25, 1.53125, 0.5 - 4.5))
})

test_that("every instruction set matches values computed in 80 digits on 100,000 knots", {
  set.seed(1)
  x <- head(unique(runif(100100)), 1e5)
  y <- sin(12 * (x + 0.2)) / (x + 0.2) + rnorm(1e5)
  ranks <- order(x)[c(1, 1:4 * 25000)]
  reference <- read.csv(test_path("fixtures", "spline-exact.csv"))
  for_each_instruction_set(function(set) {
    for (k in seq_len(nrow(reference))) {
      fit <- fit_spline(x, y, lambda = reference$lambda[k], criterion = "gcv")
      expect_close(fit$df, reference$df[k], 1e-9)
      expect_close(sum(residuals(fit)^2), reference$rss[k], 1e-9)
      expect_close(fit$tuning$score, 1e5 * reference$rss[k] / (1e5 - reference$df[k])^2, 1e-9)
      expect_close(fitted(fit)[ranks], unlist(reference[k, 4:8]), 1e-9, size = 1)
    }
  })
})

test_that("the two back ends agree, with ties, weights and covariates, on every instruction set", {
  for_each_instruction_set(function(set) {
    for (n in c(9, 128, 129, 300)) {
      data <- simulate_mixed_data(n, seed = n)
      data$u[1:4] <- data$u[5]
      new <- transform(data[1:5, ], u = c(-1, 0.1, 0.5, 0.9, 3))
      for (space in c(~1, ~ v + I(u^2))) {
        fit_case <- function(solver) {
          fit_spline(
            y ~ u, data, lambda = 10^(-4:0), criterion = "loocv", null_space = space, weights = w,
            solver = solver
          )
        }
        spline <- fit_case("auto")
        direct <- fit_case("direct")
        expect_identical(c(spline$solver, direct$solver), c("spline", "direct"))
        expect_close(spline$tuning$score, direct$tuning$score)
        expect_close(coef(spline), coef(direct))
        expect_close(hatvalues(spline), hatvalues(direct))
        expect_close(predict(spline, new), predict(direct, new))
        expect_close(spline$objective, direct$objective)
      }
    }
  })
})

test_that("the fit is the natural cubic spline through its own fitted values", {
  data <- simulate_sine(70)
  fit <- fit_spline(y ~ x, data)
  natural <- splinefun(data$x, fitted(fit), method = "natural")
  grid <- seq(-1, 2, length.out = 5000)
  expect_close(predict(fit, grid), natural(grid))
  knots <- sort(data$x)
  curvature <- natural(knots, deriv = 2)
  roughness <- sum(
    diff(knots) * (curvature[-1]^2 + curvature[-1] * curvature[-70] + curvature[-70]^2) / 3
  )
  expect_close(rkhs_norm(fit)^2, roughness, 1e-7)
})

test_that("lambda converts to that of smooth.spline, which is itself off in the fifth digit", {
  weights <- rep(1:2, 25)
  expected <- smooth.spline(
    cars$speed, cars$dist, weights, lambda = 20 / (21^3 * 1.5), all.knots = TRUE
  )
  actual <- fit_spline(dist ~ speed, cars, weights = weights, lambda = 20)
  expect_close(predict(actual, expected$x), expected$y, 1e-4)
})

test_that("ties are pooled exactly", {
  set.seed(1)
  x <- c(numeric(80), 1:20)
  y <- sqrt(x) + rnorm(100)
  fit <- fit_spline(x, y)
  pooled <- fit_spline(
    0:20, c(mean(y[1:80]), y[81:100]), weights = c(80, rep(1, 20)), lambda = fit$lambda
  )
  expect_close(predict(fit, 0:20), fitted(pooled), 1e-12)
  expect_close(
    fitted(fit), fit_dense_reference(compute_cubic_gram(x, x), cbind(1, x), y, fit$lambda)$fitted
  )
})

test_that("x that differ only by rounding act as ties, at the ends too", {
  set.seed(1)
  x <- c(0.3, 0.3, 4:20 / 10, 2)
  y <- sin(3 * x) + rnorm(20, sd = 0.2)
  perturbed <- replace(x, c(2, 20), c(0.1 + 0.2, 2 + 2^-51))
  for (criterion in c("reml", "modified_gcv")) {
    expect_close(
      fitted(fit_spline(perturbed, y, criterion = criterion)),
      fitted(fit_spline(x, y, criterion = criterion)), 1e-7
    )
  }
})

test_that("three distinct x give a spline, two the line, and one an error with the count", {
  y <- c(1, 2, 6, 7, 2, 4)
  for (solver in c("auto", "direct")) {
    x <- rep(1:3, each = 2)
    expect_close(
      fitted(fit_spline(x, y, lambda = 0.1, solver = solver)),
      fit_dense_reference(compute_cubic_gram(x, x), cbind(1, x), y, 0.1)$fitted
    )
    expect_gt(fit_spline(x, y, solver = solver)$df, 2.5)
    x <- rep(1:2, each = 3)
    for (lambda in list(NULL, 0, 1)) {
      expect_close(
        predict(fit_spline(x, y, lambda = lambda, solver = solver), c(0, 5)),
        coef(lm(y ~ x)) %*% rbind(1, c(0, 5))
      )
    }
    expect_equal(predict(fit_spline(1:2, c(3, 5), solver = solver), 4), 9)
    expect_classed_error(fit_spline(rep(3, 6), y, solver = solver), "too_few_values", "there is 1")
  }
})

test_that("the default rarely overfits a small sample", {
  x <- seq(0, 1, length.out = 30)
  df <- vapply(1:200, function(seed) {
    set.seed(seed)
    fit_spline(x, sin(2 * pi * x) + rnorm(30, sd = 0.3))$df
  }, 1)
  expect_lte(sum(df > 15), 2)
  expect_gt(median(df), 4)
})

test_that("a hundred noiseless cycles are followed", {
  x <- seq(0, 1, length.out = 3000)
  y <- cos(200 * pi * x)
  expect_lt(sqrt(mean(residuals(fit_spline(x, y))^2)), 1e-3)
  expect_gt(fit_spline(x, y, criterion = "gcv")$df, 2999)
})

test_that("a thin plate takes collinear or repeated sites and constant coordinates", {
  data <- transform(simulate_sine(40), twice = 2 * x + 1, fixed = 5)
  collinear <- fit_spline(y ~ x + twice, data, lambda = 0.01)
  sites <- data[c("x", "twice")]
  expect_close(
    fitted(collinear),
    fit_dense_reference(
      compute_thin_plate_gram(sites, sites), cbind(1, data$x), data$y, 0.01
    )$fitted
  )
  expect_identical(is.na(coef(collinear, "null")), is.na(coef(lm(y ~ x + twice, data))))

  constant <- fit_spline(y ~ fixed + x, data)
  expect_identical(is.na(coef(constant, "null")), is.na(coef(lm(y ~ fixed + x, data))))
  expect_close(predict(constant, data), fitted(fit_spline(y ~ x, data)))

  sites <- sample_points(20, 2)[c(1:20, 1:20), ]
  repeated <- fit_spline(sites, data$y, lambda = 0.01)
  expect_close(
    fitted(repeated),
    fit_dense_reference(compute_thin_plate_gram(sites, sites), cbind(1, sites), data$y, 0.01)$fitted
  )
})

test_that("a thin plate's polynomials are reproduced, in original units", {
  set.seed(1)
  data <- data.frame(a = runif(40, 10, 20), b = runif(40, -300, 100))
  data$y <- with(data, 3 - a + 0.5 * b + 0.1 * a^2 - 0.02 * a * b + 0.001 * b^2)
  fit <- fit_rkhs(y ~ a + b, data, kernel_thin_plate(3), lambda = 5)
  expect_equal(
    coef(fit, "null"),
    c("(Intercept)" = 3, a = -1, b = 0.5, "a^2" = 0.1, "a:b" = -0.02, "b^2" = 0.001)
  )
  expect_classed_error(fit_rkhs(mpg ~ ., mtcars, kernel_thin_plate(6)), "null_space", "fit_ridge")
  expect_classed_error(fit_spline(mpg ~ ., mtcars[1:8, ]), "null_space", "fit_ridge")
})

test_that("a factor among a thin plate's `columns` has its levels on a simplex", {
  data <- simulate_mixed_data()
  corners <- rbind(c(0, 0), c(1, 0), c(0.5, sqrt(0.75)))[data$group, ]
  kernel <- kernel_thin_plate(columns = c("u", "group"))
  expect_close(
    fitted(fit_rkhs(y ~ u + group, data, kernel, criterion = "modified_gcv")),
    fitted(fit_spline(cbind(data$u, corners), data$y, scale = FALSE)), 1e-7
  )
})

test_that("beyond three dimensions the default is r^3 / 12 with a linear null space", {
  set.seed(1)
  for (dimension in c(4, 5, 8)) {
    x <- matrix(runif(60 * dimension), 60)
    y <- sin(4 * x[, 1]) + x[, 2] * x[, 3] + rnorm(60, sd = 0.1)
    gram <- unname(as.matrix(dist(x)))^3 / 12
    expected <- fit_dense_reference(gram, cbind(1, x), y, 0.01)
    fit <- fit_spline(x, y, lambda = 0.01)
    expect_close(kernel_matrix(fit), gram)
    expect_close(fitted(fit), expected$fitted)
    expect_close(coef(fit, "null"), expected$beta)
    expect_close(fitted(fit_rkhs(x, y, fit$kernel, lambda = fit$lambda)), expected$fitted)
    for (settings in list(list(solver = "iterative"), list(landmarks = x))) {
      other <- do.call(fit_spline, c(list(x, y, lambda = 0.01), settings))
      expect_close(fitted(other), expected$fitted, 1e-5)
    }
    new_x <- matrix(0.5, 1, dimension)
    step <- 1e-5 * (seq_len(dimension) == 1)
    slope <- (predict(fit, new_x + step) - predict(fit, new_x - step)) / 2e-5
    expect_close(predict(fit, new_x, deriv = 1, se.fit = TRUE)$fit[, 1], slope, 1e-6)
  }
})

test_that("an order above half the dimension is the thin plate of that order", {
  x <- rbind(numeric(5), c(2, 0, 0, 0, 0))
  # The fundamental solution of the cubed Laplacian in five dimensions is -r / (64 pi^2).
  expect_close(kernel_matrix(kernel_thin_plate(3), x)[1, 2], -2 / (64 * pi^2))
  expect_classed_error(kernel_matrix(kernel_thin_plate(1), x), "kernel", "`order = 2`")
})

test_that("predictions find their interval among skewed knots, for few points or many", {
  set.seed(1)
  x <- exp(rnorm(500, sd = 3))
  fit <- fit_spline(x, log(x) + rnorm(500), df = 30)
  new <- c(x, exp(rnorm(3000, sd = 3)), -1, 2 * max(x))
  all_at_once <- predict(fit, new)
  expect_close(all_at_once[1:500], fitted(fit), 1e-12)
  expect_close(all_at_once, splinefun(x, fitted(fit), method = "natural")(new), 1e-7)
  expect_close(predict(fit, new[3490:3502]), all_at_once[3490:3502], 1e-14)
})
