make_accessor_data <- function(row_count = 120) {
  set.seed(1)
  data <- data.frame(
    x = runif(row_count), z = rnorm(row_count, 1, 3), time = seq_len(row_count),
    g = factor(sample(letters[1:8], row_count, TRUE), letters[9:1]),
    id = sample(c(2, 10, 33, 1e5, 7.5), row_count, TRUE), weight = runif(row_count, 0.5, 2)
  )
  effects <- rnorm(9)[data$g] + rnorm(9, sd = 0.3)[data$g] * data$z + rnorm(5)[factor(data$id)]
  data$y <- sin(5 * data$x) + effects + rnorm(row_count, sd = 0.5)
  data$count <- rpois(row_count, exp(1 + data$y / 4))
  data
}

data <- make_accessor_data()

test_that("variance components equal lme4's, in the formula's order", {
  skip_if_not_installed("lme4")
  formula <- y ~ x + (1 | g) + (1 | id) + (0 + z | g)
  components <- get_variance_components(fit_additive(formula, data, weights = weight))
  expected <- as.data.frame(lme4::VarCorr(lme4::lmer(formula, data, weights = weight)))
  expect_identical(components$term, c("(1 | g)", "(1 | id)", "(0 + z | g)", "Residual"))
  rows <- match(
    c("g (Intercept)", "id (Intercept)", "g z", "Residual NA"),
    paste(sub("[.]1$", "", expected$grp), expected$var1)
  )
  expect_equal(components$sd, expected$sdcor[rows], tolerance = 1e-4)

  counts <- get_variance_components(fit_additive(count ~ 0 + x + (1 | g), data, poisson))
  expected <- lme4::glmer(count ~ 0 + x + (1 | g), data, poisson)
  expect_equal(counts$sd, c(unname(lme4::getME(expected, "theta")), 1), tolerance = 0.02)
})

test_that("variance components are NA where the loss has no scale", {
  skip_if_not_installed("survival")
  cox <- fit_additive(survival::Surv(exp(y), count > 0) ~ x + (1 | g), data)
  expect_identical(is.na(get_variance_components(cox)$sd), c(FALSE, TRUE))
  hinge <- fit_additive(factor(y > 0) ~ x + (1 | g), data, loss = loss_hinge(), lambda = 1)
  expect_identical(get_variance_components(hinge)$sd, c(NA_real_, NA_real_))
  expect_equal(
    get_variance_components(fit_additive(y ~ x, data)),
    data.frame(term = "Residual", sd = sigma(lm(y ~ x, data)))
  )
  expect_error(
    get_variance_components(fit_spline(y ~ x, data)), class = "representer_error_unsupported"
  )
})

test_that("each quantile's variance component is the variance that a new group adds", {
  fit <- fit_additive(y ~ x + (1 | id), data, loss = loss_quantile(c(0.3, 0.7)), lambda = 0.5)
  components <- get_variance_components(fit)
  expect_identical(components$tau, c(0.3, 0.3, 0.7, 0.7))
  se <- function(...) c(predict(fit, data.frame(x = 0.5, id = -1), se.fit = TRUE, ...)$se.fit)
  expect_equal(components$sd[c(1, 3)]^2, se()^2 - se(exclude = "(1 | id)")^2)
  expect_identical(components$sd[c(2, 4)], c(NA_real_, NA_real_))
})

test_that("a tuned quantile fit has standard errors that allow for tuning", {
  data$noise <- rnorm(nrow(data))
  for (formula in list(y ~ s(x) + (1 | id), noise ~ s(x))) {
    fit <- fit_additive(formula, data, loss = loss_quantile(c(0.3, 0.7)))
    compute_se <- function(...) predict(fit, data, se.fit = TRUE, ...)$se.fit
    ratios <- compute_se() / compute_se(conditional = TRUE)
    expect_true(all(ratios > 0.7 & ratios < 3))
  }
})

test_that("the accessors of a parametric model equal those of lm() and glm()", {
  fit <- fit_additive(y ~ x + g, data, weights = weight)
  expected <- lm(y ~ x + g, data, weights = weight)
  for (method in list(hatvalues, residuals, sigma, AIC, BIC)) {
    expect_equal(method(fit), method(expected))
  }
  expect_equal(compute_r_squared(fit), summary(expected)$r.squared)
  fit <- fit_additive(count ~ x + g + offset(z / 9), data, poisson)
  expected <- glm(count ~ x + g + offset(z / 9), poisson, data, epsilon = 1e-14)
  for (method in list(hatvalues, AIC)) expect_equal(method(fit), method(expected), tolerance = 1e-6)
})

test_that("hat values equal those of the mixed model equations", {
  fit <- fit_additive(y ~ x + (1 | id), data)
  sds <- get_variance_components(fit)$sd
  columns <- cbind(1, data$x, model.matrix(~ 0 + factor(id), data))
  precision <- crossprod(columns) + diag(rep(c(0, (sds[2] / sds[1])^2), c(2, 5)))
  expect_equal(hatvalues(fit), diag(columns %*% solve(precision, t(columns))))
})

test_that("hat values sum to df", {
  skip_if_not_installed("survival")
  data$weight[1:2] <- 0
  fits <- list(
    fit_additive(y ~ 1, data),
    fit_additive(y ~ te(x, z) + (1 | g), data, weights = weight),
    fit_additive(y ~ s(x) + (1 | g) + ar1(time | g), data, weights = weight),
    fit_additive(y ~ s(x) + (1 | g), data, df = 10),
    fit_additive(count ~ s(x) + (1 | g), data, poisson, weights = weight),
    fit_additive(survival::Surv(exp(y), count > 0) ~ s(x, period = 1) + (1 | g), data)
  )
  for (fit in fits) expect_equal(sum(hatvalues(fit)), fit$df, tolerance = 1e-5)
})

test_that("the accessors under ar1() equal those of gls()", {
  skip_if_not_installed("nlme")
  data$y <- data$x + c(arima.sim(list(ar = 0.7), nrow(data))) / sqrt(data$weight)
  fit <- fit_additive(y ~ x + ar1(time), data, weights = weight)
  fit_gls <- function(method) {
    correlation <- nlme::corAR1(fit$autocorrelation[["correlation"]], ~time, fixed = TRUE)
    nlme::gls(y ~ x, data, correlation, ~ I(1 / weight), method = method)
  }
  expected <- fit_gls("ML")
  errors <- c(residuals(expected))
  expect_equal(c(logLik(fit)), c(logLik(expected)))
  expect_equal(attr(logLik(fit), "df"), 4)
  expect_equal(residuals(fit), errors)
  expect_equal(sigma(fit), sigma(fit_gls("REML")))
  expect_equal(get_variance_components(fit)$sd, sigma(fit))
  spread <- deviance(lm(y ~ 1, data, weights = weight))
  expect_equal(compute_r_squared(fit), 1 - sum(data$weight * errors^2) / spread)
})

test_that("random effects equal lme4's, with their labels", {
  skip_if_not_installed("lme4")
  formula <- y ~ x + (1 | g) + (1 | id) + (0 + z | g)
  effects <- coef(fit_additive(formula, data), "random")
  expected <- lapply(lme4::ranef(lme4::lmer(formula, data)), as.matrix)
  expected <- list(
    `(1 | g)` = expected$g[, "(Intercept)"], `(1 | id)` = expected$id[, 1],
    `(0 + z | g)` = expected$g[, "z"]
  )
  expect_equal(effects, expected, tolerance = 1e-3)
})

test_that("each random effect is labelled with its group, for every type of variable", {
  data$day <- as.Date("2020-01-01") + as.integer(data$g)
  data$is_high <- data$z > 1
  fit <- fit_additive(y ~ s(x) + (1 | day) + (1 | is_high) + (1 | id:is_high), data)
  effects <- coef(fit, "random")
  labels <- with(data, list(day, is_high, paste(id, is_high, sep = ":")))
  terms <- predict(fit, type = "terms")
  for (k in 1:3) {
    by_row <- effects[[k]][as.character(labels[[k]])]
    expect_equal(unname(by_row), unname(terms[, names(effects)[k]]))
  }
  expect_length(coef(fit_additive(y ~ s(x), data), "random"), 0)
  expect_error(coef(fit_spline(y ~ x, data), "random"), class = "representer_error_unsupported")
})

test_that("a multinomial fit has effects and a covariance matrix for each class", {
  data$class <- cut(data$y + rnorm(nrow(data), sd = 2), 3, c("low", "middle", "high"))
  fit <- fit_additive(class ~ x + (1 | id), data)
  expect_identical(colnames(coef(fit, "random")[[1]]), levels(data$class))
  expect_named(vcov(fit), levels(data$class))
  expect_identical(dimnames(vcov(fit)$low), rep(list(c("(Intercept)", "x")), 2))
})

test_that("glance() and augment() describe an additive fit", {
  skip_if_not_installed("generics")
  fit <- fit_additive(y ~ s(x) + z + (1 | id) + ar1(time), data)
  expect_equal(generics::glance(fit)$AIC, AIC(fit))
  table <- generics::augment(fit, se_fit = TRUE)
  expect_equal(as.list(table[c("y", "x", "z", "id")]), as.list(data[c("y", "x", "z", "id")]))
  expect_equal(table$.fitted + table$.resid, data$y)
  expect_equal(generics::augment(fit, newdata = data)$.resid, table$.resid)
})

test_that("update() adds and removes every kind of term", {
  expect_same_fit <- function(fit, ...) expect_equal(fitted(fit), fitted(fit_additive(...)))
  fit <- fit_additive(y ~ s(x) + (1 | g) + ar1(time | g), data)
  expect_same_fit(update(fit, . ~ . - s(x)), y ~ (1 | g) + ar1(time | g), data)
  fit <- update(fit, . ~ . - ar1(time | g))
  expect_same_fit(update(fit, . ~ . - (1 | g)), y ~ s(x), data)
  expect_same_fit(update(fit, . ~ . - (1 | g) - s(x)), y ~ 1, data)
  expect_same_fit(update(fit, . ~ . + (z || id)), y ~ s(x) + (1 | g) + (z || id), data)
  fit <- fit_additive(count ~ . + s(x) + (1 | g), data[c("count", "x", "z", "g")])
  expect_same_fit(update(fit, . ~ . - s(x)), count ~ z + (1 | g), data)
  expect_same_fit(update(fit, family = poisson), count ~ z + s(x) + (1 | g), data, poisson)
})
