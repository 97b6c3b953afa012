# The derivative of a function of data along one column, by a fourth-order central difference.
differentiate_numerically <- function(f, data, name, step = 1e-3) {
  evaluate_at <- function(k) {
    data[, name] <- data[, name] + k * step
    f(data)
  }
  (evaluate_at(-2) - 8 * evaluate_at(-1) + 8 * evaluate_at(1) - evaluate_at(2)) / (12 * step)
}

test_that("a derivative matches the case worked by hand", {
  # With one point and lambda = 1, f(x) = exp(-x^2 / 2), and f' has the variance 1 - k'(x)^2 / 2.
  fit <- fit_ridge(0, 2, kernel_gaussian(1), 1, null_space = ~0, scale = FALSE)
  expect_warning(
    found <- predict(fit, c(0, 1), deriv = 1, se.fit = TRUE),
    class = "representer_warning_residual_df"
  )
  expect_equal(found$fit, c(0, -exp(-1 / 2)))
  expect_equal(found$se.fit, sigma(fit) * sqrt(1 - c(0, exp(-1)) / 2))
})

test_that("derivatives and their errors match differences under every kernel", {
  set.seed(1)
  x <- sample_points(70, 4)
  y <- sin(2 * x[, 1]) + x[, 2] * x[, 3] + x[, 4] + rnorm(70, sd = 0.2)
  new <- rbind(sample_points(3, 4), 1.3)
  cases <- make_kernel_cases()
  cases$times <- list(
    kernel = kernel_matern(2) * kernel_polynomial() * kernel_periodic(3, 2, columns = 1),
    define = function(x, z) {
      kernel_matrix(
        kernel_matern(2) * kernel_polynomial() * kernel_periodic(3, 2, columns = 1), x, z
      )
    }
  )
  cases$plate_3 <- list(
    kernel = kernel_thin_plate(3, columns = 1:2),
    define = function(x, z) kernel_matrix(kernel_thin_plate(3), x[, 1:2], z[, 1:2]),
    own = function(x) cbind(1, x[, 1:2], x[, 1:2]^2, x[, 1] * x[, 2])
  )
  nonsmooth <- c("laplace", "matern_1", "matern_rough", "broken_line", "plate", "plate_3d")
  for (name in setdiff(names(cases), c("custom", "product"))) {
    case <- cases[[name]]
    fit <- fit_ridge(x, y, case$kernel, 0.1, null_space = ~d, scale = FALSE)
    found <- predict(fit, new, deriv = 1)
    for (column in colnames(found)) {
      exact <- differentiate_numerically(function(data) predict(fit, data), new, column, 2e-4)
      expect_close(found[, column], exact, 1e-7, label = paste(name, column))
    }
    if (name %in% nonsmooth) {
      expect_classed_error(predict(fit, new, deriv = 1, se.fit = TRUE), "unsupported", "too rough")
      next
    }
    # Differences across two widths, extrapolated as a slope that is a Brownian motion needs.
    compute_variance <- function(step) {
      ends <- rbind(new + rep(c(step, 0, 0, 0), each = 4), new - rep(c(step, 0, 0, 0), each = 4))
      exact <- compute_dense_covariance(
        make_case_kernel(case), make_case_null_space(case), x, ends, 0.1, rep(1, 70)
      )
      contrasts <- cbind(diag(4), -diag(4)) / (2 * step)
      sigma(fit)^2 * diag(contrasts %*% exact %*% t(contrasts))
    }
    errors <- predict(fit, new, deriv = 1, se.fit = TRUE)$se.fit[, "a"]
    expect_close(errors^2, 2 * compute_variance(2e-4) - compute_variance(4e-4), 2e-5, label = name)
  }
})

test_that("the linear-time spline and the dense one agree on derivatives and their bands", {
  data <- simulate_mixed_data(80)
  new <- transform(
    simulate_mixed_data(30, 2), u = seq(-0.1, 1.1, length.out = 30), v = 0, group = "a"
  )
  for (loss in list(loss_squared(), loss_family(gaussian("log")))) {
    fits <- lapply(c("auto", "direct"), function(solver) {
      fit_spline(y + 5 ~ u, data, loss, 0.01, null_space = ~ group + v:u, solver = solver)
    })
    found <- lapply(fits, predict, new, deriv = 1, se.fit = TRUE, interval = "simultaneous")
    expect_equal(found[[1]], found[[2]], tolerance = 1e-8)
    expect_equal(marginal_effects(fits[[1]]), marginal_effects(fits[[2]]), tolerance = 1e-8)
    second_derivatives <- lapply(fits, predict, new, "link", deriv = 2)
    expect_close(second_derivatives[[1]], second_derivatives[[2]], 1e-7)
  }
})

test_that("a cubic spline's derivatives are those of the natural spline through it", {
  data <- simulate_sine(40)
  fit <- fit_spline(y ~ x, data)
  natural <- splinefun(data$x, fitted(fit), "natural")
  grid <- c(seq(-0.5, 1.5, by = 0.01), data$x)
  for (order in 1:2) expect_close(predict(fit, grid, deriv = order), natural(grid, order), 1e-8)
  large_fit <- fit_spline(y ~ x, simulate_sine(2e5), df = 8)
  expect_lt(max(abs(predict(large_fit, deriv = 2))), 1.2 * (2 * pi)^2)
})

test_that("derivatives are in the data's own variables and units", {
  data <- transform(
    simulate_mixed_data(), day = as.Date("2020-01-01") + round(300 * u), flag = v > 0
  )
  new <- data[1:5, ]
  fit <- fit_ridge(y ~ log(w) + poly(v, 2) + day + flag + group, data, null_space = ~ I(v^3))
  found <- predict(fit, new, deriv = 1)
  expect_setequal(colnames(found), c("w", "v", "day"))
  for (name in colnames(found)) {
    expect_close(
      found[, name], differentiate_numerically(function(d) predict(fit, d), new, name, 2^-9), 1e-7
    )
  }
  expect_equal(predict(fit, deriv = 1)[1:5, ], found)
  for (fit in list(fit_spline(y ~ log(w), data), fit_spline(y ~ u + v, data, df = 10))) {
    name <- all.vars(formula(fit))[2]
    predict_first_derivative <- function(d) as.matrix(predict(fit, d, deriv = 1))[, 1]
    shifted <- transform(new, u = u + 0.01, w = w + 0.01)
    expect_close(
      as.matrix(predict(fit, shifted, deriv = 2))[, 1],
      differentiate_numerically(predict_first_derivative, shifted, name, 1e-5), 1e-6
    )
  }
  coded <- fit_ridge(mpg ~ wt + factor(am), mtcars)
  expect_named(predict(coded, mtcars[1:2, ], deriv = 1), rownames(mtcars)[1:2])
})

test_that("factors, steps and sharp transformations in the formula keep the other slopes right", {
  estimate_slope <- function(fit, data, name, step) {
    differentiate_numerically(function(d) predict(fit, d), data, name, step)
  }
  fit <- fit_spline(mpg ~ wt, mtcars, null_space = ~ log(wt) + hp + I(hp^2) + factor(cyl))
  effects <- marginal_effects(fit)
  expect_equal(effects$contrast, c("slope", "slope", "6 - 4", "8 - 4"))
  exact <- c(
    mean(estimate_slope(fit, mtcars, "wt", 1e-5)), mean(estimate_slope(fit, mtcars, "hp", 1e-2))
  )
  expect_close(effects$estimate, c(exact, coef(fit, "null")[6:7]), 1e-7)
  set.seed(3)
  data <- data.frame(profit = rnorm(200) * exp(rnorm(200, 3, 3)), age = rep(20:69, 4))
  data$count <- c(0, round(exp(runif(199, 0, 9))))
  data$y <- asinh(data$profit) + log1p(data$count) + 5 * (data$age >= 65) + rnorm(200, sd = 0.1)
  fit <- fit_spline(y ~ asinh(profit), data, null_space = ~ log1p(count) + I(age >= 65))
  new <- data.frame(profit = c(0, 10), count = c(0, 50), age = 64:65)
  exact <- cbind(
    estimate_slope(fit, new, "profit", 1e-4), estimate_slope(fit, new, "count", 1e-4), 0
  )
  expect_close(predict(fit, new, deriv = 1), exact, 1e-6)
  effect <- subset(marginal_effects(fix_tuned_values(fit)), term == "age")
  expect_equal(effect$contrast, "65 - 20")
  expect_close(c(effect$estimate, effect$std.error^2), c(coef(fit, "null")[4], vcov(fit)[4, 4]))
  ranked <- fit_ridge(mpg ~ rank(wt) + hp, mtcars, lambda = 1, null_space = ~ I(hp^2))
  expect_classed_error(marginal_effects(ranked), "unsupported", "`hp`")
  expect_equal(colnames(predict(fit_spline(mpg ~ rank(wt), mtcars), deriv = 1)), "rank(wt)")
  expect_true(is.na(marginal_effects(fit_ridge(mpg ~ wt, mtcars, lambda = Inf))$std.error))
})

test_that("derivatives follow links, classes and sorted quantiles", {
  data <- simulate_two_classes()
  new <- simulate_two_classes(30, 2)
  k <- kernel_gaussian(1)
  fits <- list(
    fit_rkhs(class ~ u + v, data, k, lambda = 0.1), fit_rkhs(group ~ u + v, data, k, lambda = 0.1),
    fit_rkhs(w ~ u + v + offset(y), data, k, loss_family(Gamma("log")), 0.1),
    fit_rkhs(y ~ u + v, data, k, loss_quantile(c(0.45, 0.5, 0.55)), 0.03),
    fit_rkhs(new_survival_response(w, v > -1) ~ u + v, data, k, lambda = 0.3),
    fit_svm(group ~ u + v, data, k, 0.1)
  )
  for (fit in fits) {
    type <- if (inherits(fit$loss, "loss_hinge")) "link" else "response"
    exact <- as.matrix(differentiate_numerically(function(d) predict(fit, d, type), new, "v", 1e-5))
    found <- predict(fit, new, deriv = 1)
    expect_close(found[, ncol(exact) + seq_len(ncol(exact))], exact, 1e-7)
  }
  expect_equal(colnames(found)[c(1, 6)], c("b vs a:u", "c vs b:v"))
})

test_that("derivatives that do not exist are rejected", {
  data <- simulate_mixed_data()
  own <- kernel_custom(function(x, z) compute_gaussian_gram(x, z, 1))
  expect_classed_error(predict(fit_ridge(y ~ u, data, own), deriv = 1), "unsupported", "custom")
  expect_classed_error(predict(fit_ridge(y ~ group, data), deriv = 1), "unsupported", "no numeric")
  expect_classed_error(predict(fit_ridge(y ~ u, data), deriv = 2), "unsupported", "spline")
  spline <- fit_spline(y ~ u, data)
  expect_classed_error(predict(spline, deriv = 2, se.fit = TRUE), "unsupported", "white noise")
  expect_classed_error(predict(spline, deriv = 1, interval = "prediction"), "unsupported")
  expect_classed_error(predict(spline, deriv = 3), "argument", "`deriv`")
  expect_classed_error(
    predict(fit_spline(y ~ sqrt(u), data), 0, deriv = 1), "unsupported", "both sides"
  )
})

test_that("marginal effects of a linear model are its coefficients", {
  data <- transform(simulate_mixed_data(), treated = as.double(w > 1))
  model <- lm(y ~ u + group + treated, data)
  fit <- fit_ridge(y ~ u, data, lambda = Inf, null_space = ~ u + group + treated)
  effects <- marginal_effects(fit)
  expect_equal(effects$term, c("u", "group", "group", "treated"))
  expect_equal(effects$contrast, c("slope", "b - a", "c - a", "1 - 0"))
  expect_equal(
    as.matrix(effects[3:8]), cbind(coef(summary(model)), confint(model))[-1, ], ignore_attr = TRUE
  )
})

test_that("marginal effects of a logistic fit follow the delta method on the dense covariance", {
  set.seed(2)
  x <- cbind(sample_points(50), d = rep(0:1, 25))
  y <- runif(50) < plogis(2 * x[, 1] + x[, 4])
  for (case in make_kernel_cases()[c("gaussian", "matern_5", "quadratic", "low_rank")]) {
    fit <- fit_rkhs(x, y, case$kernel, loss_logistic(), 0.3, null_space = ~d, scale = FALSE)
    effects <- marginal_effects(fit, x[1:20, ])
    moves <- list(a = list(x[1:20, 1] + 1e-4, x[1:20, 1] - 1e-4, 2e-4), d = list(1, 0, 1))
    for (name in names(moves)) {
      ends <- x[c(1:20, 1:20), ]
      ends[1:20, name] <- moves[[name]][[1]]
      ends[21:40, name] <- moves[[name]][[2]]
      signs <- rep(c(1, -1), each = 20) / 20 / moves[[name]][[3]]
      link <- predict(fit, ends, "link")
      hessian <- dlogis(predict(fit, type = "link")) / 2
      exact <- compute_dense_covariance(
        make_case_kernel(case), make_case_null_space(case), x, ends, 0.3, hessian
      ) / 2
      row <- effects[effects$term == name, ]
      expect_close(row$estimate, sum(signs * plogis(link)), 1e-6)
      expect_close(
        row$std.error^2, (signs * dlogis(link)) %*% exact %*% (signs * dlogis(link)), 1e-5
      )
    }
  }
})

test_that("marginal effects cover nonsmooth kernels, several functions and losses without errors", {
  data <- simulate_mixed_data(200)
  x <- cbind(as.matrix(data[c("u", "v")]), 0, data$w)
  for (case in make_kernel_cases()[c("laplace", "plate")]) {
    fit <- fit_ridge(y ~ u + v, data, case$kernel, 0.1, null_space = ~w, scale = FALSE)
    effects <- marginal_effects(fit)
    expect_equal(effects$estimate, unname(colMeans(predict(fit, deriv = 1))))
    step <- rep(c(sd(data$u) / 20, 0, 0, 0), each = 200)
    ends <- rbind(x + step, x - step)
    exact <- compute_dense_covariance(
      make_case_kernel(case), make_case_null_space(case), x, ends, 0.1, rep(1, 200)
    )
    signs <- rep(c(1, -1), each = 200) / 400 / step[1]
    expect_close(effects$std.error[1]^2, sigma(fit)^2 * signs %*% exact %*% signs, 1e-8)
  }
  classes <- marginal_effects(fit_rkhs(group ~ u + y, data, kernel_gaussian(1), lambda = 1))
  expect_equal(classes$response, rep(c("a", "b", "c"), each = 2))
  expect_close(tapply(classes$estimate, classes$term, sum), c(0, 0), 1e-12, size = 1)
  expect_true(all(is.na(marginal_effects(fit_svr(y ~ u, data, lambda = 1))$std.error)))
  expect_classed_error(marginal_effects(fit, data[0, ]), "no_rows")
  expect_classed_error(marginal_effects(lm(y ~ u, data)), "argument")
})

test_that("batches of effects match the dense covariance, whichever columns each kernel sees", {
  data <- simulate_mixed_data(270)
  data <- transform(
    data, site = factor(rep(1:15, 18)), grade = ordered(rep(1:3, each = 90)), flag = w > 1, w = NULL
  )
  new <- data[seq(1, 270, 4), ]
  same <- kernel_custom(function(x, z) outer(x, z, "==") + 0, columns = "group")
  kernels <- list(
    kernel_matern(3, 1.5),
    2 * kernel_gaussian(2) * kernel_polynomial(columns = c("v", "site")) +
      1 * kernel_periodic(3, 1, c("u", "grade")),
    1 * kernel_gaussian(2) + 1 * same
  )
  for (kernel in kernels) {
    fit <- fit_ridge(y ~ ., data, kernel, 0.1, scale = FALSE)
    compute_gram <- function(x, z) kernel_matrix(kernel, x[names(x) != "y"], z[names(z) != "y"])
    check_case <- function(effect, first, second, width, tolerance) {
      ends <- rbind(new, new)
      ends[[effect$term]][] <- c(rep(first, length.out = 68), rep(second, length.out = 68))
      signs <- rep(c(-1, 1), each = 68) / 68 / width
      exact <- compute_dense_covariance(
        compute_gram, function(x) matrix(1, nrow(x)), data, ends, 0.1, diag(270)
      )
      expect_close(effect$estimate, sum(signs * predict(fit, ends)), tolerance)
      expect_close(effect$std.error^2, sigma(fit)^2 * signs %*% exact %*% signs, tolerance)
    }
    effects <- marginal_effects(fit, new)
    expect_equal(nrow(effects), 21)
    for (k in 1:2) check_case(effects[k, ], new[[k]] - 1e-4, new[[k]] + 1e-4, 2e-4, 1e-3)
    check_case(effects[4, ], "a", "c", 1, 1e-8)
    for (k in c(5, 18)) check_case(effects[k, ], 1, k - 3, 1, 1e-8)
    check_case(effects[20, ], 1, 3, 1, 1e-8)
    check_case(effects[21, ], FALSE, TRUE, 1, 1e-8)
    for_each_instruction_set(function(set) expect_equal(marginal_effects(fit, new), effects))
  }
})

test_that("marginal effects do not depend on the count of threads", {
  data <- transform(simulate_mixed_data(600), site = factor(rep(1:10, 60)))
  fit <- fit_ridge(y ~ ., data, kernel_gaussian(2), 0.1)
  before <- options(representer.threads = 1)
  on.exit(options(before))
  separate <- marginal_effects(fit)
  options(representer.threads = 2)
  expect_identical(marginal_effects(fit), separate)
})
