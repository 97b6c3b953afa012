# The mean of variance + (mean - fitted)^2 over a dense grid of prior variances, for the Gaussian
# model y ~ N(null beta + g, scale / weights). The prior is flat in the standard deviations. `grams`
# has, for each kernel, its matrix over the training rows and then the new ones, and `priors` its
# weight. A `scale` of `NULL` is estimated.
reference_tuning_variances <- function(grams, null, y, fitted, weights = 1 + 0 * y, scale = NULL,
                                       priors = 1) {
  train <- seq_along(y)
  root <- sqrt(weights)
  decomposition <- qr(root * null[train, , drop = FALSE])
  contrasts <- root * qr.Q(decomposition, TRUE)[, -seq_len(ncol(null))]
  least_squares <- null[-train, , drop = FALSE] %*% qr.coef(decomposition, diag(root))
  errors <- cbind(-least_squares, diag(nrow(least_squares)))
  count <- ncol(contrasts)
  points <- do.call(cbind, Map(function(gram, prior) {
    spectrum <- eigen(crossprod(contrasts, gram[train, train] %*% contrasts), symmetric = TRUE)
    d <- pmax(spectrum$values, 0)
    vectors <- contrasts %*% spectrum$vectors
    z <- drop(crossprod(vectors, y))
    sapply(exp(seq(-14, 20, 0.1)) / d[1], function(v) {
      objective <- sum(z^2 / (1 + v * d))
      cross <- v * errors %*% gram[, train] %*% vectors -
        least_squares %*% (vectors / weights)
      variances <- v * rowSums(errors %*% gram * errors) + least_squares^2 %*% (1 / weights) -
        cross^2 %*% (1 / (1 + v * d))
      mean <- least_squares %*% y + cross %*% (z / (1 + v * d))
      deviance <- if (is.null(scale)) (count - 2) * log(objective) else objective / scale
      c(
        log(prior) + (log(v * sum(d)) - sum(log1p(v * d)) - deviance) / 2,
        (scale %||% (objective / count)) * variances + (mean - fitted)^2
      )
    })
  }, grams, priors))
  posterior <- exp(points[1, ] - max(points[1, ]))
  drop(points[-1, ] %*% posterior) / sum(posterior)
}

make_wave_data <- function(amplitude, seed, row_count = 80) {
  set.seed(seed)
  d <- data.frame(x = runif(row_count), z = runif(row_count))
  d$y <- amplitude * sin(2 * pi * d$x) + rnorm(row_count)
  d$event <- runif(row_count) < plogis(amplitude * sin(2 * pi * d$x))
  d
}

new_rows <- data.frame(x = seq(0.05, 0.95, 0.1), z = 0.5)
get_link_se <- function(fit, ...) {
  unname(predict(fit, new_rows, type = "link", se.fit = TRUE, ...)$se.fit)
}

# The integrated Wiener process, whose posterior mean is the cubic spline.
build_wiener_gram <- function(x) {
  outer(x, x, function(s, t) pmin(s, t)^2 * (3 * pmax(s, t) - pmin(s, t)) / 6)
}
build_gaussian_gram <- function(x, lengthscale) exp(-outer(x, x, "-")^2 / 2 / lengthscale^2)

# The tolerance is that of a rule with one or two nodes.
expect_tuning_se <- function(fit, variances, tolerance = 0.05) {
  expect_lt(max(abs(get_link_se(fit) / sqrt(variances) - 1)), tolerance)
}

test_that("a spline's standard errors match a dense quadrature, also at lambda = Inf", {
  lambdas <- numeric()
  for (amplitude in c(0, 0.5, 3)) {
    d <- make_wave_data(amplitude, 1)
    x <- c(d$x, new_rows$x)
    fits <- list(
      fit_spline(y ~ x, d), fit_additive(y ~ s(x), d), fit_additive(y ~ s(x), d, criterion = "gcv")
    )
    for (fit in fits) {
      expect_tuning_se(fit, reference_tuning_variances(
        list(build_wiener_gram(x)), cbind(1, x), d$y, predict(fit, new_rows)
      ), if (inherits(fit, "rkhs_additive")) 0.08 else 0.05)
      lambdas <- c(lambdas, fit$lambda)
    }
  }
  expect_true(Inf %in% lambdas)
})

test_that("a spline's covariates and weights enter the quadrature", {
  d <- make_wave_data(0.7, 2)
  weights <- rep(c(1, 3), 40)
  fit <- fit_spline(y ~ x, d, null_space = ~z, weights = weights)
  x <- c(d$x, new_rows$x)
  expect_tuning_se(fit, reference_tuning_variances(
    list(build_wiener_gram(x)), cbind(1, x, c(d$z, new_rows$z)), d$y, predict(fit, new_rows),
    weights
  ))
})

test_that("binning a spline's rows leaves its standard errors unchanged", {
  for (amplitude in c(0, 1)) {
    d <- make_wave_data(amplitude, 1, 4000)
    d$x <- d$x^3
    # An irrelevant covariate prevents the binning.
    expected <- get_link_se(fit_spline(y ~ x, d, null_space = ~z))
    expect_tuning_se(fit_spline(y ~ x, d), expected^2, 0.01)
  }
})

test_that("every kernel back end matches a dense quadrature", {
  skip_if_not_installed("future")
  kernel <- kernel_gaussian(0.2)
  for (amplitude in c(0, 2)) {
    d <- make_wave_data(amplitude, 3)
    gram <- build_gaussian_gram(c(d$x, new_rows$x), 0.2)
    fit_with <- function(data, ...) fit_ridge(y ~ x, data, kernel = kernel, scale = FALSE, ...)
    fits <- list(
      fit_with(d, solver = "direct"), fit_with(d, solver = "iterative"),
      fit_with(d, landmarks = 30), fit_with(shards(split(d, 1:2), identity), landmarks = 30)
    )
    for (fit in fits) {
      expect_tuning_se(fit, reference_tuning_variances(
        list(gram), matrix(1, 90), d$y, predict(fit, new_rows)
      ))
    }
  }
})

test_that("a logistic fit matches the dense quadrature of its working model", {
  skip_if_not_installed("future")
  for (amplitude in c(0, 2)) {
    d <- make_wave_data(amplitude, 4)
    x <- c(d$x, new_rows$x)
    compute_reference <- function(fit, gram, null) {
      link <- predict(fit, d, type = "link")
      weights <- dlogis(link)
      reference_tuning_variances(
        list(gram), null, link + (d$event - plogis(link)) / weights,
        predict(fit, new_rows, type = "link"), weights, 1
      )
    }
    fit <- fit_spline(event ~ x, d, loss = loss_logistic())
    expect_tuning_se(fit, compute_reference(fit, build_wiener_gram(x), cbind(1, x)), 0.07)
    for (data in list(d, shards(split(d, 1:2), identity))) {
      fit <- fit_rkhs(
        event ~ x, data, kernel = kernel_gaussian(0.2), loss = loss_logistic(), scale = FALSE
      )
      expect_tuning_se(fit, compute_reference(fit, build_gaussian_gram(x, 0.2), matrix(1, 90)))
    }
  }
})

test_that("a tuned lengthscale is averaged over", {
  for (amplitude in c(0, 1)) {
    d <- make_wave_data(amplitude, 3)
    fit <- fit_ridge(y ~ x, d, scale = FALSE)
    grams <- lapply(exp(seq(-3.3, 2, 0.25)), build_gaussian_gram, x = c(d$x, new_rows$x))
    priors <- vapply(grams, function(gram) min(1 - mean(gram), 0.4), 1)
    expect_tuning_se(fit, tolerance = 0.12, reference_tuning_variances(
      grams, matrix(1, 90), d$y, predict(fit, new_rows), priors = priors
    ))
  }
})

test_that("a random effect whose variance vanished matches a dense quadrature", {
  for (group_count in c(8, 110)) {
    set.seed(5)
    d <- data.frame(g = factor(rep(seq_len(group_count), 2)), y = rnorm(2 * group_count))
    d$y <- d$y - 0.5 * ave(d$y, d$g)
    fit <- fit_additive(y ~ (1 | g), d)
    new <- d[1:5, ]
    g <- c(d$g, new$g)
    expected <- reference_tuning_variances(
      list(outer(g, g, "==") + 0), matrix(1, length(g)), d$y, predict(fit, new)
    )
    expect_lt(max(abs(predict(fit, new, se.fit = TRUE)$se.fit / sqrt(expected) - 1)), 0.05)
  }
})

test_that("a lambda or df that the user fixes is known", {
  d <- make_wave_data(0.3, 1)
  fits <- list(
    fit_spline(y ~ x, d, df = 4), fit_ridge(y ~ x, d, lambda = 1),
    fit_spline(y ~ x, d, lambda = Inf), fit_additive(y ~ s(x), d, lambda = 1)
  )
  for (fit in fits) expect_identical(get_link_se(fit), get_link_se(fit, conditional = TRUE))
  expect_error(get_link_se(fits[[1]], conditional = NA), class = "representer_error_argument")
})

test_that("terms, derivatives, effects and augment() allow for tuning", {
  skip_if_not_installed("broom")
  d <- make_wave_data(0, 3)
  for (fit in list(fit_spline(y ~ x, d), fit_ridge(y ~ x, d), fit_additive(y ~ s(x), d))) {
    for (arguments in list(list(type = "terms"), list(deriv = 1))) {
      compute_se <- function(...) {
        do.call(predict, c(list(fit, new_rows, se.fit = TRUE, ...), arguments))$se.fit
      }
      expect_true(all(compute_se() > 1.05 * compute_se(conditional = TRUE)))
    }
    slope <- predict(fit, new_rows[3, ], deriv = 1, se.fit = TRUE)
    expect_equal(marginal_effects(fit, new_rows[3, ])$std.error, unname(slope$se.fit))
    augmented <- broom::augment(fit, newdata = new_rows, se_fit = TRUE)
    expect_equal(unname(augmented$.se.fit), get_link_se(fit))
  }
})

test_that("the multinomial and Cox losses allow for tuning", {
  skip_if_not_installed("survival")
  d <- make_wave_data(2, 6, 300)
  kernel <- kernel_gaussian(0.6)
  # Under a strong signal the correction is small, which an error in the score would not be.
  fits <- list(
    fit_rkhs(cut(y, c(-Inf, -1, 1, Inf)) ~ x, d, kernel = kernel, loss = loss_logistic()),
    fit_rkhs(survival::Surv(exp(y)) ~ x, d, kernel = kernel, loss = loss_cox())
  )
  for (fit in fits) {
    ratios <- get_link_se(fit) / get_link_se(fit, conditional = TRUE)
    expect_gt(mean(ratios), 1)
    expect_lt(max(ratios), 1.2)
  }
})

test_that("an additive multinomial fit matches the spline with the same basis", {
  for (amplitude in c(0, 2)) {
    d <- make_wave_data(amplitude, 6, 200)
    d$class <- cut(d$y, c(-Inf, -0.7, 0.7, Inf))
    expected <- get_link_se(fit_spline(class ~ x, d, loss = loss_logistic()))
    expect_tuning_se(fit_additive(class ~ s(x), d, loss_logistic()), expected^2, 0.08)
  }
})

test_that("the mixture's covariance, band and draws agree with its standard errors", {
  d <- make_wave_data(0.3, 1)
  for (fit in list(fit_spline(y ~ x, d), fit_ridge(y ~ x, d), fit_additive(y ~ s(x) + s(z), d))) {
    covariance <- unname(predict(fit, new_rows, covariance = TRUE)$covariance)
    se <- get_link_se(fit)
    expect_equal(sqrt(diag(covariance)), se)
    band <- predict(fit, new_rows, interval = "simultaneous")
    correlations <- cov2cor(covariance)[cbind(1:9, 2:10)]
    critical_value <- compute_critical_value(correlations, 0.95, df.residual(fit))
    expect_equal(unname(band[, "upr"] - band[, "fit"]), critical_value * se)
    draws <- simulate(fit, 4000, 1, new_rows, type = "function")
    expect_lt(max(abs(cov(t(draws)) - covariance) / tcrossprod(se)), 0.1)
  }
})

test_that("a robust loss's outliers do not inflate the correction", {
  d <- make_wave_data(2, 1)
  d$y <- d$y + rt(80, 2)
  fits <- list(
    fit_spline(y ~ x, d, loss = loss_huber()), fit_rkhs(y ~ x, d, kernel_gaussian(), loss_huber()),
    fit_additive(y ~ s(x), d, loss_huber())
  )
  for (fit in fits) {
    ratios <- get_link_se(fit) / get_link_se(fit, conditional = TRUE)
    expect_true(all(ratios > 0.8 & ratios < 1.6))
  }
})

test_that("the mean of a few groups has about the interval of a t test on their means", {
  set.seed(1)
  data <- data.frame(g = gl(6, 8))
  data$y <- rnorm(6)[data$g] + rnorm(48, sd = 0.3)
  fit <- fit_additive(y ~ (1 | g), data)
  band <- predict(fit, data[1, ], exclude = "(1 | g)", interval = "confidence")
  expected <- diff(t.test(tapply(data$y, data$g, mean))$conf.int)
  expect_equal(diff(band[2:3]), expected, tolerance = 0.06)
})
