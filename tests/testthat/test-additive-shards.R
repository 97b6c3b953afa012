skip_if_not_installed("future")

simulate_additive_shard_data <- function(n = 600, seed = 1) {
  set.seed(seed)
  data <- data.frame(
    x = runif(n), z = rnorm(n), hour = runif(n, 0, 48), id = sample(30, n, TRUE),
    arm = sample(c("b", "a", "c"), n, TRUE), weight = runif(n, 0.5, 2)
  )
  data$subject <- paste0("s", data$id)
  link <- sin(6 * data$x) + cos(data$hour * pi / 12) / 2 + (data$arm == "a") * data$x^2 +
    tanh(data$z) / 2 + rnorm(30, sd = 0.5)[data$id]
  data$y <- link + rnorm(n, sd = 0.4)
  data$class <- ifelse(runif(n) < plogis(link), "yes", "no")
  data$count <- rnbinom(n, size = 3, mu = data$weight * exp(link))
  data
}

# Fit the same call to shards and in memory, expect equal results, and return the sharded fit.
# `tolerance` is in standard errors for predictions, and relative for the other results.
compare_additive_fits <- function(formula, data, ..., sharded = split_shards(data),
                                  tolerance = 1e-4) {
  arguments <- as.list(match.call(expand.dots = FALSE)$...)
  call <- as.call(c(quote(fit_additive), formula, quote(source), arguments))
  fit <- eval(call, list(source = sharded), parent.frame())
  expected <- eval(call, list(source = data), parent.frame())
  newdata <- utils::head(stats::na.omit(data), 50)
  outputs <- lapply(list(fit, expected), predict, newdata, type = "link", se.fit = TRUE)
  expect_lt(max(abs(outputs[[1]]$fit - outputs[[2]]$fit) / outputs[[2]]$se.fit), tolerance)
  expect_equal(outputs[[1]]$se.fit, outputs[[2]]$se.fit, tolerance = tolerance)
  expect_equal(fit[c("df", "beta")], expected[c("df", "beta")], tolerance = tolerance)
  for (accessor in list(nobs, vcov, sigma, deviance, logLik)) {
    expect_equal(accessor(fit), accessor(expected), tolerance = tolerance)
  }
  invisible(fit)
}

test_that("each kind of term gives the in-memory fit", {
  data <- simulate_additive_shard_data()
  compare_additive_fits(y ~ s(x) + s(hour, period = 24) + arm + z + (1 | subject), data)
  compare_additive_fits(y ~ te(x, z) + (1 + x || id), data)
  compare_additive_fits(y ~ s(x, by = arm) + s(hour, by = z) + (1 | arm:id), data)
  compare_additive_fits(y ~ s(x, z) + factor(arm), data)
  compare_additive_fits(y ~ 0 + arm + s(x, kernel = kernel_gaussian(1)), data)
  compare_additive_fits(y ~ x + I(2 * x) + arm, data)
  compare_additive_fits(y ~ s(x), data, lambda = 0.01)
})

test_that("a kernel term's lengthscale is tuned on all the rows", {
  data <- simulate_additive_shard_data(150)
  compare_additive_fits(
    y ~ s(x, kernel = kernel_gaussian()), data,
    sharded = split_shards(data, data$x > 0.5), tolerance = 1e-3
  )
})

test_that("the fit does not depend on the partition, and its knots come from all the rows", {
  data <- simulate_additive_shard_data(5000)
  formula <- y ~ s(x) + s(z) + factor(arm) + (1 | subject)
  fit <- compare_additive_fits(formula, data, sharded = split_shards(data, data$x > 0.3))
  parts <- c(list(data[0, ], data[1, ]), split(data[-1, ], data$arm[-1]))
  other <- compare_additive_fits(formula, data, sharded = shards(unname(parts), identity))
  get_knots <- function(fit) lapply(fit$predictor$basis$blocks, function(x) x$margins[[1]]$knots)
  expect_identical(get_knots(other), get_knots(fit))
  expect_identical(get_knots(fit), get_knots(fit_additive(formula, data)))
  expect_lte(fit$shards$passes, 8)
  expect_lt(length(fit$data$rows), 1100)
})

test_that("weights, offsets, subset and missing values give the in-memory fit", {
  data <- simulate_additive_shard_data()
  data$weight[1:20] <- 0
  data$x[21:30] <- data$subject[31:35] <- NA
  fit <- compare_additive_fits(
    y ~ s(x) + offset(z / 3) + (1 | subject), data,
    weights = weight, subset = hour > 5, offset = hour / 100, na.action = na.omit
  )
  expect_equal(fit$shards$dropped, sum(data$hour[21:35] > 5))
})

test_that("random effects whose groups span shards agree with lmer()", {
  skip_if_not_installed("lme4")
  data <- lme4::sleepstudy
  formula <- Reaction ~ Days + (1 + Days || Subject)
  fit <- fit_additive(formula, split_shards(data, data$Days %/% 4))
  expected <- lme4::lmer(formula, data)
  expect_equal(fit$beta[, 1], lme4::fixef(expected), tolerance = 1e-6)
  expect_equal(predict(fit, data), fitted(expected), tolerance = 1e-4, ignore_attr = TRUE)
  expect_equal(vcov(fit), as.matrix(vcov(expected)), tolerance = 2e-3, ignore_attr = TRUE)
})

test_that("a random effect may have more text levels than a factor", {
  set.seed(1)
  count <- max_shard_levels + 1
  data <- data.frame(subject = paste0("s", rep(seq_len(count), 2)))
  data$y <- rnorm(count) + rnorm(2 * count)
  compare_additive_fits(y ~ (1 | subject), data, sharded = split_shards(data, 0:1))
})

test_that("likelihood losses give the in-memory fit", {
  data <- simulate_additive_shard_data()
  sharded <- split_shards(data, data$class)
  compare_additive_fits(class ~ s(x) + (1 | id), data, sharded = sharded, tolerance = 1e-3)
  compare_additive_fits(
    count ~ s(x) + offset(log(weight)), data,
    family = poisson, sharded = sharded, tolerance = 1e-3
  )
  compare_additive_fits(
    exp(y) ~ s(x) + arm, data,
    family = Gamma("log"), weights = weight, sharded = sharded, tolerance = 1e-3
  )
  compare_additive_fits(
    count ~ s(x), data,
    loss = loss_negative_binomial(), sharded = sharded, tolerance = 5e-3
  )
})

test_that("copies of rows in other shards count once in tuning", {
  data <- simulate_additive_shard_data(100)
  fit <- compare_additive_fits(
    y ~ s(x), rbind(data, data, data),
    sharded = shards(list(data, data, data), identity)
  )
  expect_equal(fit$replication$effective_rows, 100)
})

test_that("a saved fit from CSV files expands `.`, predicts and plots", {
  data <- simulate_additive_shard_data()[c("y", "x", "z", "arm", "subject")]
  paths <- replicate(3, tempfile())
  on.exit(unlink(paths))
  for (k in 1:2) write.csv(data[1:300 + 300 * (k - 1), ], paths[k], row.names = FALSE)
  formula <- y ~ s(x) + (1 | subject) + .
  fit <- compare_additive_fits(formula, data, sharded = shards(paths[1:2], read.csv))
  expect_equal(compute_r_squared(fit), compute_r_squared(fit_additive(formula, data)))
  saveRDS(fit, paths[3])
  expect_equal(predict(readRDS(paths[3]), data, se.fit = TRUE), predict(fit, data, se.fit = TRUE))
  expect_output(print(fit), "2 shards")
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off(), add = TRUE)
  expect_no_error(plot(fit))
  expect_identical(coef(fit), coef(fit, "null"))
  expect_error(coef(fit, "kernel"), class = "representer_error_unsupported")
  expect_error(residuals(fit), class = "representer_error_unsupported")
})

test_that("a worker's task has neither rows nor the caller's variables", {
  data <- simulate_additive_shard_data(1000)
  large_object <- numeric(1e6)
  sizes <- numeric()
  record_size <- function(task) sizes <<- c(sizes, length(serialize(task, NULL)))
  namespace <- asNamespace("representer")
  tracer <- as.call(list(record_size, quote(task)))
  suppressMessages(trace("create_future", tracer, print = FALSE, where = namespace))
  on.exit(suppressMessages(untrace("create_future", where = namespace)))
  fit <- fit_additive(count ~ s(x) + arm + (1 | id), split_shards(data, 0:1), poisson)
  expect_gte(length(sizes), fit$shards$passes)
  expect_lt(max(sizes), 5e5)
})

test_that("unsupported terms, losses and arguments are errors", {
  data <- simulate_additive_shard_data(100)
  expect_unsupported <- function(pattern, formula = y ~ s(x), ..., source = shards(1, stop)) {
    expect_error(
      fit_additive(formula, source, ...), pattern,
      class = "representer_error_unsupported"
    )
  }
  expect_unsupported("ar1", y ~ s(x) + ar1(hour))
  expect_unsupported("strata", y ~ s(x) + strata(arm))
  expect_unsupported("Cox", loss = loss_cox())
  expect_unsupported("Huber", loss = loss_huber())
  expect_unsupported("quantile", loss = loss_quantile(0.5))
  expect_unsupported("hinge", loss = loss_hinge())
  expect_unsupported("criterion", criterion = "gcv")
  expect_unsupported("folds", folds = 5)
  expect_unsupported("`df`", df = 5)
  expect_unsupported("grid", lambda = 1:2)
  expect_unsupported("lambda = 0", lambda = 0)
  expect_unsupported("penalty", penalty = penalty_power(1))
  sharded <- split_shards(data)
  expect_unsupported("loss", arm ~ s(x), source = sharded)
  expect_unsupported("one response", cbind(y, z) ~ s(x), source = sharded)
  expect_unsupported("so far below", lambda = 1e-12, source = sharded)
  expect_unsupported("poly", y ~ s(x) + poly(z, 2), source = sharded)
  expect_error(fit_additive(y ~ s(x) + x, sharded), class = "representer_error_unidentified")
})

test_that("nested fits on shards are compared as in memory", {
  data <- simulate_additive_shard_data()
  compare_fits <- function(source) {
    anova(fit_additive(y ~ x * arm, source), fit_additive(y ~ s(x, by = arm) + z, source))$statistic
  }
  expect_equal(compare_fits(split_shards(data)), compare_fits(data), tolerance = 1e-3)
})
