counts <- data.frame(year = c(time(discoveries)), count = c(discoveries))

test_that("`family` takes what glm() takes, in every interface", {
  expected <- fitted(fit_spline(count ~ year, counts, loss = loss_family(poisson)))
  local_family <- function() poisson()
  kernel <- kernel_thin_plate()
  for (family in list(poisson, poisson(), "poisson", "local_family", loss_family(poisson))) {
    expect_equal(fitted(fit_spline(count ~ year, counts, family = family)), expected)
    expect_equal(fitted(fit_rkhs(count ~ year, counts, kernel, family = family)), expected)
    actual <- fitted(fit_rkhs(counts$year, counts$count, kernel, family = family))
    expect_equal(unname(actual), unname(expected))
  }
  fit <- fit_spline(count ~ year, counts, family = poisson("sqrt"), lambda = Inf)
  expect_close(AIC(fit), AIC(glm(count ~ year, poisson("sqrt"), counts)), 1e-7)
  expect_identical(fit$call$family, quote(poisson("sqrt")))
})

test_that("`family` applies to shards", {
  skip_if_not_installed("future")
  data <- shards(split(counts, 1:2), identity)
  fit <- fit_rkhs(count ~ year, data, kernel_gaussian(1), lambda = Inf, family = "poisson")
  expect_close(AIC(fit), AIC(glm(count ~ 1, poisson, counts)), 1e-7)
})

test_that("`family = gaussian` is squared loss, unless its link or dispersion differs", {
  fit <- fit_spline(dist ~ speed, cars, family = gaussian)
  fields <- c("loss", "criterion", "lambda", "fitted")
  expect_identical(fit[fields], fit_spline(dist ~ speed, cars)[fields])
  expect_s3_class(update(fit, family = gaussian("log"))$loss, "loss_family")
  fixed <- replace(gaussian(), "dispersion", 200)
  expect_identical(update(fit, family = fixed)$loss$dispersion, 200)
})

test_that("update() replaces `loss` by `family`, and the reverse", {
  fit <- update(fit_spline(count ~ year, counts, loss = loss_huber()), family = poisson)
  expect_identical(fit$loss$name, "poisson (log)")
  expect_s3_class(update(fit, loss = loss_huber())$loss, "loss_huber")
  expect_s3_class(update(fit, family = NULL)$loss, "loss_squared")
  for (family in list(poisson, poisson())) {
    inlined <- do.call(fit_spline, list(count ~ year, counts, family = family))
    expect_equal(fitted(update(inlined)), fitted(fit))
  }
})

test_that("a conflicting or invalid `family` is a classed error", {
  expect_classed_error(
    fit_spline(count ~ year, counts, loss = loss_huber(), family = poisson), "argument", "not both"
  )
  expect_classed_error(fit_rkhs(count ~ year, counts, family = "poison"), "argument", "\"poison\"")
  for (family in list(1, NA, NA_character_, "", c("poisson", "binomial"), list(), mean)) {
    expect_classed_error(fit_spline(count ~ year, counts, family = family), "argument", "`family`")
  }
  for (fitter in list(fit_ridge, fit_svr, fit_svm)) {
    expect_classed_error(fitter(count ~ year, counts, family = poisson), "argument", "no `family`")
  }
})
