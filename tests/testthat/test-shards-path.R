skip_if_not_installed("future")

data <- simulate_shard_data()
# Shards with one class each, one of them a single row.
sorted <- split_shards(data[order(data$class, data$y), ], rep(1:3, c(1, 109, 130)))

test_that("the logistic loss matches the fit in memory", {
  fits <- compare_fits(
    class ~ u + v + offset(exposure / 2), data, weights = w, null_space = ~group, sharded = sorted
  )
  expect_equal(fits$shards$tuning$score, fits$memory$tuning$score, tolerance = 1e-7)
  expect_identical(predict(fits$shards, data), predict(fits$memory, data))
  expect_equal(summary(fits$shards)$confusion, summary(fits$memory)$confusion)
  expect_equal(logLik(fits$shards), logLik(fits$memory))
})

test_that("every form of a binomial response, and class weights, match the fit in memory", {
  compare_fits(class ~ u + v, data, class_weights = "balanced", weights = w, lambda = c(0.1, 1))
  compare_fits(kind ~ u + v, data, class_weights = c(m = 0, a = 2), lambda = 0.5)
  logistic <- loss_logistic()
  for (response in expression(y > 0.5, cbind(count, round(w / 2)), 1 + (y > 0.5), pmin(w, 1))) {
    formula <- eval(bquote(.(response) ~ u + v))
    compare_fits(formula, data, loss = logistic, lambda = 0.5, sharded = sorted)
  }
})

test_that("the multinomial loss matches the fit in memory", {
  by_class <- split_shards(data, data$kind)
  fits <- compare_fits(kind ~ u + v, data, weights = w, null_space = ~exposure, sharded = by_class)
  expect_equal(predict(fits$shards, data, "prob"), predict(fits$memory, data, "prob"))
  expect_equal(vcov(fits$shards), vcov(fits$memory), tolerance = 1e-7)
})

test_that("families match the fit in memory", {
  counts <- loss_family(poisson)
  fits <- compare_fits(
    count ~ u + v + offset(log(exposure)), data,
    loss = counts, kernel = kernel_thin_plate(), sharded = sorted
  )
  expect_equal(logLik(fits$shards), logLik(fits$memory))
  sizes <- loss_family(Gamma("log"))
  fits <- compare_fits(exp(y) ~ u + v, data, loss = sizes, weights = w, null_space = ~ 0 + group)
  expect_equal(logLik(fits$shards), logLik(fits$memory))
  expect_equal(sigma(fits$shards), sigma(fits$memory))
  # The first steps leave this link's domain.
  compare_fits(exp(y) ~ u + v, data, loss = loss_family(Gamma), lambda = 1)
  expect_classed_error(
    fit_rkhs(y ~ u, sorted, loss = counts, landmarks = 5), "response", "negative"
  )
})

test_that("the Huber loss matches the fit in memory, and is tuned by GCV", {
  data$y[c(31, 77)] <- c(40, -25)
  fits <- compare_fits(y ~ u + v + group, data, loss = loss_huber(), criterion = "gcv", weights = w)
  expect_equal(sigma(fits$shards), sigma(fits$memory))
  fit <- fit_spline(y ~ u, split_shards(data), loss = loss_huber(0.3), lambda = 1:2, landmarks = 6)
  expect_identical(fit$criterion, "gcv")
})

test_that("the median of shards is exact", {
  set.seed(1)
  for (y in list(rnorm(101), c(1e9 + runif(99) / 1e4, 1e300), rep(1:2, 50), rep(3, 7))) {
    table <- data.frame(x = seq_along(y), y = y)
    settings <- fit_settings(
      kernel_linear(), loss_huber(1), NULL, new_tuning(1, NULL, NULL, NULL), "auto", rkhs_control()
    )
    design <- build_design(split_shards(table), y ~ x, ~1, list(), settings, NULL)
    design <- set_encoding(design, settings$kernel, settings$loss)
    expect_equal(count_rows(design), length(y))
    expect_equal(reduce_chunks(design, count_rows, `+`), length(y))
    expect_identical(compute_shard_median(design, c(0, 1)), as.double(median(y)))
  }
})

test_that("a custom loss matches the fit in memory if it is a sum over the rows", {
  side <- function(y, f) ifelse(y > f, 0.8, 0.2)
  expectile <- function(size = function(y) 1, shape = identity) {
    loss_custom(
      function(y, f, w) w * side(y, f) * (y - f)^2 / size(y),
      function(y, f, w) 2 * w * side(y, f) * (f - y) / size(y),
      function(y, f, w) shape(2 * w * side(y, f) / size(y))
    )
  }
  compare_fits(y ~ u + v, data, loss = expectile(), criterion = "gcv", weights = w)
  for (loss in list(expectile(size = length), expectile(shape = diag))) {
    expect_classed_error(
      fit_rkhs(y ~ u, sorted, loss = loss), "unsupported", "not a sum over the rows"
    )
  }
})

test_that("rounding error in nearly dependent centres does not cost passes", {
  smooth <- kernel_gaussian(3)
  fits <- lapply(list(sorted, data), function(source) {
    fit_rkhs(class ~ u + v, source, smooth, lambda = 1e-8, landmarks = data[1:30, ])
  })
  expect_true(fits[[1]]$converged)
  expect_lt(fits[[1]]$shards$passes, 25)
  expect_close(fits[[1]]$objective, fits[[2]]$objective, 1e-6)
})

test_that("a fit with no minimiser, or too few steps, warns", {
  fit <- function(formula, ...) {
    fit_rkhs(formula, sorted, kernel_linear(), landmarks = data[1:5, ], ...)
  }
  expect_warning(fit(factor(u > 0.5) ~ u, lambda = 0), class = "representer_warning_no_minimiser")
  expect_warning(
    fit(class ~ u, lambda = 1, null_space = ~ I(y > 2)), class = "representer_warning_no_minimiser"
  )
  expect_warning(
    short <- fit(class ~ u, lambda = 1, control = rkhs_control(max_iterations = 1)),
    class = "representer_warning_not_converged"
  )
  expect_false(short$converged)
  expect_close(
    predict(fit(class ~ u + v, lambda = 0), data, "link"),
    predict(glm(class ~ u + v, binomial, data, epsilon = 1e-14))
  )
})
