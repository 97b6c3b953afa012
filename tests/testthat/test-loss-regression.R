test_that("support vector regression matches two points worked by hand", {
  # The flattest line within 0.5 of (0, 0) and (2, 3) is 0.5 + x. With lambda = 4 a slope b costs
  # 4 b^2 and saves 2 b, so b = 1/4, and the intercept is the middle of [0.5, 2].
  fit_line <- function(lambda) {
    fit_svr(c(0, 2), c(0, 3), kernel_linear(), lambda, epsilon = 0.5, scale = FALSE)
  }
  expect_equal(unname(coef(fit_line(0.1))), c(0.5, -0.5, 0.5))
  expect_equal(fit_line(0.1)$df, 2)
  expect_equal(unname(coef(fit_line(4))), c(1.25, -1 / 8, 1 / 8))
  expect_equal(fit_line(4)$objective, 1.75)
})

test_that("the epsilon and quantile fits solve the dual that quadprog solves", {
  skip_if_not_installed("quadprog")
  data <- simulate_mixed_data(40)
  gram <- exp(-compute_distances(data[1:2], data[1:2]))
  kernel <- kernel_laplace(1)
  make_box_constraints <- function(size) cbind(diag(size), -diag(size))
  alpha <- quadprog::solve.QP(
    gram, data$y, cbind(1, make_box_constraints(40)), c(0, -0.7 * data$w, -0.3 * data$w) / 0.2, 1
  )$solution
  fit <- fit_rkhs(y ~ u + v, data, kernel, loss_quantile(0.3), 0.1, weights = w, scale = FALSE)
  expect_close(coef(fit, "kernel"), alpha, 1e-6)
  # alpha = u - v. A multiple of u'v, which is zero at the minimum, makes the problem definite.
  off_diagonal <- diag(min(eigen(gram)$values), 40) - gram
  both <- quadprog::solve.QP(
    rbind(cbind(gram, off_diagonal), cbind(off_diagonal, gram)), c(data$y, -data$y) - 0.2,
    cbind(rep(c(1, -1), each = 40), make_box_constraints(80)),
    c(numeric(81), -data$w, -data$w) / 0.2, 1
  )$solution
  fit <- fit_svr(y ~ u + v, data, kernel, 0.1, epsilon = 0.2, weights = w, scale = FALSE)
  expect_close(coef(fit, "kernel"), both[1:40] - both[41:80], 1e-6)
})

test_that("the objective is never worse than e1071's or kernlab's", {
  skip_if_not_installed("e1071")
  skip_if_not_installed("kernlab")
  data <- simulate_two_classes(200)
  x <- scale(data[1:2])
  gram <- compute_gaussian_gram(x, x, 1)
  cases <- make_loss_cases()
  for (cost in c(0.1, 1, 100)) {
    for (name in c("epsilon", "hinge")) {
      y <- if (name == "hinge") factor(data$class, labels = c("no", "yes")) else data$y
      compute_objective <- function(rows, alpha, link) {
        min(vapply(c(-1, 1), function(sign) cases[[name]]$value(y, sign * link, 1), 1)) +
          sum(alpha * gram[rows, rows] %*% alpha) / (2 * cost)
      }
      actual <- fit_rkhs(x, y, kernel_gaussian(1), cases[[name]]$loss, 1 / (2 * cost))$objective
      libsvm <- e1071::svm(x, y, cost = cost, gamma = 0.5, epsilon = 0.2, scale = FALSE)
      ksvm <- kernlab::ksvm(x, y, C = cost, kpar = list(sigma = 0.5), epsilon = 0.2, scaled = FALSE)
      rows <- unlist(kernlab::alphaindex(ksvm))
      alpha <- unlist(kernlab::coef(ksvm))
      expected <- c(
        compute_objective(
          libsvm$index, libsvm$coefs, gram[, libsvm$index] %*% libsvm$coefs - libsvm$rho
        ),
        compute_objective(rows, alpha, gram[, rows] %*% alpha - kernlab::b(ksvm))
      )
      expect_lte(actual, min(expected) * (1 + 1e-12))
      expect_close(expected, rep(actual, 2), 1e-3)
    }
  }
})

test_that("support vectors are rows of the user's data, and predictions use no others", {
  data <- simulate_mixed_data(80)
  data$y[c(2, 30)] <- NA
  recorded_centers <- NULL
  recording_kernel <- kernel_custom(function(x, z) compute_gaussian_gram(x, z, 0.2))
  for (null_space in c(~1, ~v)) {
    fit <- fit_svr(
      y ~ u, data, recording_kernel, 0.05, epsilon = 0.8, subset = -(5:9), null_space = null_space
    )
    outside <- abs(data$y - predict(fit, data)) > 0.8 - 1e-8
    expect_identical(support_vectors(fit), setdiff(unname(which(outside)), 5:9))
    fit$kernel$fun <- function(x, z) compute_gaussian_gram(x, recorded_centers <<- z, 0.2)
    predict(fit, data[1, ])
    expect_identical(unname(recorded_centers[, 1]), data$u[support_vectors(fit)])
    expect_identical(sum(hatvalues(fit)), fit$df)
    expect_equal(fit$df, sum(abs(abs(residuals(fit)) - 0.8) < 1e-8))
  }
})

test_that("a tube wider than the data, or a constant response, gives the middle intercept", {
  data <- simulate_sine(30)
  for (fitter in general_loss_fitters) {
    for (lambda in list(NULL, 0.1, Inf)) {
      wide <- fitter(y ~ x, data, loss = loss_epsilon(10), lambda = lambda)
      expect_length(support_vectors(wide), 0)
      expect_close(sum(range(residuals(wide))), 0, 1e-9, 1)
      expect_lt(rkhs_norm(wide), 1e-9)
      for (loss in list(loss_epsilon(), loss_quantile(0.9), loss_huber())) {
        flat <- fitter(data$x, rep(7, 30), loss = loss, lambda = lambda)
        expect_close(predict(flat, c(-1, 0.5, 2)), rep(7, 3))
      }
    }
  }
  expect_equal(fitted(fit_svr(data$x, data$y, epsilon = 10)), rep(mean(range(data$y)), 30))
  expect_equal(
    fitted(fit_rkhs(1:4, c(1, 2, 6, 20), loss = loss_quantile(), lambda = Inf)), rep(4, 4)
  )
})

test_that("tuned robust curves do not depend on units or on a large mean", {
  data <- simulate_sine(70, 3)
  for (loss in list(loss_huber(), loss_epsilon(), loss_quantile(0.7))) {
    for (fitter in list(fit_spline, fit_rkhs)) {
      fit_curve <- function(x, y) fitted(fitter(x, y, loss = loss))
      plain <- fit_curve(data$x, data$y)
      expect_close(fit_curve(1000 * data$x, data$y), plain, 1e-6, sd(data$y))
      expect_close(fit_curve(data$x, 1e6 * data$y) / 1e6, plain, 1e-6, sd(data$y))
      expect_close(fit_curve(data$x, data$y + 1e9) - 1e9, plain, 1e-6, sd(data$y))
    }
  }
})

test_that("quantiles have their fraction of rows below them, and never cross", {
  data <- simulate_sine(400)
  tau <- c(0.9, 0.1, 0.45, 0.5)
  fit <- fit_spline(y ~ x, data, loss = loss_quantile(tau), lambda = 1e-5)
  far <- seq(-3, 4, 0.01)
  separate <- vapply(sort(tau), function(one) {
    single <- fit_spline(y ~ x, data, loss = loss_quantile(one), lambda = 1e-5)
    expect_lte(mean(residuals(single) < -1e-8), one)
    expect_gte(mean(residuals(single) < 1e-8), one)
    predict(single, far)
  }, far)
  expect_true(any(apply(separate, 1, is.unsorted)))
  expect_equal(predict(fit, far), t(apply(separate, 1, sort)), ignore_attr = TRUE)
  expect_equal(fitted(fit), predict(fit, data))
  expect_identical(colnames(fitted(fit)), c("10%", "45%", "50%", "90%"))
  expect_identical(is.na(predict(fit, c(0.5, NA))[, 1]), c(FALSE, TRUE))
})

test_that("an extreme quantile of heavy tails converges under weights of many sizes", {
  set.seed(2)
  x <- rnorm(3000)^3
  y <- sin(x) + rcauchy(3000)
  weights <- 10^runif(3000, -3, 3)
  fit <- expect_no_warning(fit_spline(x, y, loss_quantile(0.999), 1e-6, weights = weights))
  # With an intercept, the rows above the curve hold at most 1 - tau of the weight, and those on or
  # above it at least that.
  compute_weight_fraction <- function(rows) sum(weights[rows]) / sum(weights)
  expect_lte(compute_weight_fraction(residuals(fit) > 1e-6), 0.001)
  expect_gte(compute_weight_fraction(residuals(fit) > -1e-6), 0.001)
  expect_lt(fit$gap, 1e-6 * fit$objective)
})

test_that("a spline separates classes that a line does, on a skewed predictor", {
  set.seed(42)
  x <- rlnorm(500, sdlog = 2)
  fit <- expect_no_warning(fit_spline(x, factor(x > 1), loss_hinge(), 1))
  expect_lt(fit$objective, 1e-6)
})

test_that("the spline back end is optimal on many points with near ties", {
  data <- simulate_sine(20000)
  data$x[1:50] <- data$x[51:100] + 1e-13
  for (loss in list(loss_quantile(0.95), loss_epsilon(0.3), loss_huber(0.1))) {
    fit <- fit_spline(y ~ x, data, loss = loss, lambda = 1e-3)
    expect_true(fit$converged)
    # The third derivative jumps by alpha at each knot, so its double sum is the second derivative.
    sorted <- order(data$x)
    gaps <- diff(data$x[sorted])
    second <- c(0, cumsum(cumsum(coef(fit, "kernel")[sorted])[-20000] * gaps))
    slopes <- cumsum(gaps * (second[-1] + second[-20000]) / 2)
    at <- data$x[sorted][c(5001, 15001)]
    measured <- (predict(fit, at + 1e-6) - predict(fit, at - 1e-6)) / 2e-6
    expect_close(diff(measured), diff(slopes[c(5000, 15000)]), 1e-5, 1)
  }
})

test_that("Huber's default delta follows the noise, and its fit ignores gross outliers", {
  data <- simulate_sine(300, sd = 0.1)
  truth <- sin(2 * pi * data$x)
  data$y[1:15] <- 1000
  for (fitter in list(fit_spline, fit_rkhs)) {
    fit <- fitter(y ~ x, data, loss = loss_huber())
    expect_close(fit$loss$delta, 0.1345, 0.5)
    expect_lt(sqrt(mean((fitted(fit) - truth)^2)), 0.05)
  }
  wide <- fit_spline(y ~ x, data, loss = loss_huber(1e6), lambda = 0.01)
  expect_equal(
    wide[c("df", "objective")], fit_spline(y ~ x, data, lambda = 0.01)[c("df", "objective")]
  )
})

test_that("bad parameters and responses are rejected by name", {
  expect_classed_error(loss_quantile(1), "argument", "tau")
  expect_classed_error(loss_quantile(c(0.5, 0.5)), "argument", "tau")
  expect_classed_error(loss_huber(0), "argument", "delta")
  expect_classed_error(fit_svr(dist ~ speed, cars, epsilon = -1), "argument", "epsilon")
  expect_classed_error(fit_svr(dist ~ speed, cars, cost = 10), "argument", "1 / \\(2 \\* cost\\)")
  expect_classed_error(fit_svr(Species ~ ., iris), "response", "numeric")
  expect_classed_error(fit_svr(cbind(mpg, hp) ~ wt, mtcars), "response", "one numeric")
  expect_classed_error(fit_svr(dist ~ speed, cars, criterion = "reml"), "argument", "REML")
  expect_classed_error(predict(fit_svr(dist ~ speed, cars), type = "prob"), "argument", "type")
  expect_classed_error(support_vectors(cars), "argument")
})

test_that("how far out an outlier lies changes only the objective, unless the fit follows it", {
  data <- simulate_sine(100)
  cases <- make_loss_cases()[c("epsilon", "quantile", "huber")]
  for (name in names(cases)) {
    for (fitter in list(fit_spline, fit_rkhs)) {
      fit_case <- function(outliers) {
        fitter(data$x, c(outliers, data$y[-(1:2)]), loss = cases[[name]]$loss)
      }
      far <- fit_case(c(1e12, -1e9))
      expect_lt(sd(fitted(far) - sin(2 * pi * data$x)), 0.2)
      expect_close(fitted(fit_case(c(1e5, -1e7))), fitted(far), 1e-9, label = name)
      y <- c(1e12, -1e9, data$y[-(1:2)])
      expect_close(far$total_loss, cases[[name]]$value(y, fitted(far), 1), 1e-14, label = name)
    }
  }
  growth <- exp(25 * data$x)
  expect_close(fitted(fit_spline(data$x, growth, loss_quantile(), 1e-20)), growth, 1e-6)
})

test_that("a norm dominated by rounding error warns, and a large ball avoids that lambda", {
  data <- simulate_sine(30)
  own <- kernel_custom(function(x, z) (1 + tcrossprod(x, z))^2)
  fit_case <- function(kernel, ...) {
    fit_rkhs(y ~ x, data, kernel, loss_quantile(0.8), ..., scale = FALSE)
  }
  limit <- fit_case(kernel_polynomial(), 0)
  for (same in list(fit_case(own, 0), fit_case(own, penalty = penalty_ball(1e3)))) {
    expect_close(fitted(same), fitted(limit), 1e-6)
    expect_close(rkhs_norm(same), rkhs_norm(limit), 1e-2)
  }
  expect_warning(fit_case(own, 1e-8), "norm", class = "representer_warning_rounding")
})

test_that("a kernel that adds nothing still has alphas", {
  fit <- fit_rkhs(c(1, 1, 1), c(1, 2, 5), kernel_gaussian(1), loss_huber(0.2), 1)
  expect_equal(unname(coef(fit)), c(2, -0.2, 0, 0.2))
})

test_that("a response whose arithmetic would leave the range of doubles is rejected", {
  for (size in c(1e-160, 1e140)) {
    expect_classed_error(fit_svr(cars$speed, size * cars$dist), "response", "Rescale")
    expect_classed_error(
      fit_spline(cars$speed, size * cars$dist, loss_huber()), "response", "Rescale"
    )
  }
  expect_classed_error(fit_spline(cars$speed, rep(1e308, 50)), "response", "Rescale")
})

test_that("the dual solver is exact where most rows are free, however K is conditioned", {
  set.seed(1)
  x <- matrix(runif(1400 * 4), 1400)
  case <- make_loss_cases()$epsilon
  y <- case$draw(x[, 1]) * 3
  for (lengthscale in c(0.03, 0.15)) {
    fit <- fit_rkhs(x, y, kernel_gaussian(lengthscale), case$loss, 0.01, scale = FALSE)
    expect_gt(fit$df, 700)
    gram <- compute_gaussian_gram(x, x, lengthscale)
    expect_optimal(fit, case, y, predict(fit, x), gram, matrix(1, 1400), rep(1, 1400))
  }
})
