skip_if_not_installed("future")

data <- simulate_shard_data()
sharded <- split_shards(data)
centres <- data[1:15, ]
fit_fixed_kernel <- function(formula = y ~ u + v, data = sharded, ...) {
  fit_rkhs(formula, data, kernel = kernel_gaussian(1.5), landmarks = centres, ...)
}

test_that("shards() checks its arguments, prints, and reads nothing", {
  expect_classed_error(shards(character(), readRDS), "argument", "`sources`")
  expect_classed_error(shards(data, identity), "argument", "`sources`")
  expect_classed_error(shards("a.rds"), "argument", "`read`")
  expect_classed_error(shards("a.rds", "readRDS"), "argument", "`read`")
  text <- capture_print(shards(paste0(letters, ".rds"), stop))
  expect_match(text, "26 shards\n  shard 1 (\"a.rds\")", fixed = TRUE)
  expect_no_match(text, "f.rds", fixed = TRUE)
})

test_that("a sharded fit solves the normal equations of its centres", {
  fit <- fit_ridge(
    y ~ u + v + offset(exposure), sharded,
    kernel = kernel_laplace(2), landmarks = centres, lambda = 0.3, weights = w, null_space = ~group
  )
  x <- scale(data[c("u", "v")])
  k <- exp(-as.matrix(dist(x))[, 1:15] / 2)
  columns <- cbind(model.matrix(~group, data), k)
  penalty <- matrix(0, 18, 18)
  penalty[4:18, 4:18] <- 0.3 * k[1:15, ]
  information <- crossprod(columns, data$w * columns)
  best <- solve(information + penalty, crossprod(columns, data$w * (data$y - data$exposure)))
  expect_close(coef(fit), best)
  expect_close(predict(fit, data), columns %*% best + data$exposure)
  expect_close(fit$df, sum(diag(solve(information + penalty, information))))
  residuals <- data$y - data$exposure - columns %*% best
  expect_close(sigma(fit)^2, sum(data$w * residuals^2) / (240 - fit$df))
})

test_that("squared loss matches the fit in memory however the rows are divided", {
  sorted <- data[order(data$group, data$y), ]
  partitions <- list(
    shards(list(data), identity), split_shards(sorted, rep(1:5, c(1, 2, 100, 136, 1))),
    split_shards(data, seq_len(240) %% 40)
  )
  for (partition in partitions) {
    fits <- compare_fits(
      y ~ u + v + group + offset(exposure), data,
      weights = w, null_space = ~ class * count, sharded = partition
    )
    expect_equal(fits$shards$tuning, fits$memory$tuning, tolerance = 1e-6)
  }
})

test_that("every way of setting lambda matches the fit in memory", {
  for (formula in c(y ~ u + v, class ~ u + v)) {
    compare_fits(formula, data, lambda = 0.2)
    compare_fits(formula, data, lambda = Inf)
    compare_fits(formula, data, lambda = c(0.01, 0.3, 10), criterion = "gcv")
    expect_close(compare_fits(formula, data, df = 6)$shards$df, 6, 1e-7)
    expect_classed_error(fit_fixed_kernel(formula, df = 30), "df", "between 1 and 16")
  }
  compare_fits(y ~ u + v, data, penalty = penalty_power(1), lambda = 2)
})

test_that("a spline, a sum, a custom kernel and several responses match the fit in memory", {
  compare_fits(y ~ u + v, data, kernel = kernel_thin_plate(), null_space = ~group)
  compare_fits(y ~ u, data, kernel = kernel_spline(), criterion = "modified_gcv")
  compare_fits(y ~ u + v, data, kernel = 1 * kernel_matern(1, columns = "u") + 2 * kernel_linear())
  compare_fits(cbind(y, w) ~ u + v, data, null_space = ~0)
  compare_fits(y ~ u + v, data, kernel = kernel_custom(function(x, z) (1 + tcrossprod(x, z))^5))
  indefinite <- kernel_custom(function(x, z) -tcrossprod(x, z))
  expect_classed_error(fit_rkhs(y ~ u, sharded, indefinite, landmarks = 5), "indefinite")
})

test_that("a large mean in the response or a predictor costs no digits", {
  shifted <- transform(data, y = y + 1e6, u = u + 1.7e6)
  points <- shifted[1:15, ]
  fit <- fit_rkhs(y ~ u + v, split_shards(shifted), kernel_gaussian(1.5), landmarks = points)
  expect_close(predict(fit, shifted) - 1e6, predict(fit_fixed_kernel(), data), 1e-7)
  line <- fit_fixed_kernel(I(3 + 0.1 * u) ~ v, null_space = ~u)
  expect_identical(line$lambda, Inf)
  expect_close(coef(line, "null"), c(3, 0.1))
})

test_that("centres and a free kernel are chosen as in memory, however the rows are divided", {
  memory <- fit_ridge(y ~ u + v, data, solver = "landmark", landmarks = 12)
  for (by in list(seq_len(240) %% 2, cut(data$y, 4))) {
    fit <- fit_ridge(y ~ u + v, split_shards(data, by), landmarks = 12)
    expect_same_fit(fit, memory, data, 1e-6)
  }
  expect_no_match(capture_print(fit), "sample")
})

test_that("what was chosen on a sample is said to be", {
  large_data <- simulate_sine(20100)
  fit <- fit_ridge(y ~ x, split_shards(large_data), landmarks = 8)
  expect_match(capture_print(fit), "20,100 rows")
  expect_match(capture_print(fit), "on a sample of the rows: kernel, landmarks")
  expect_match(capture_print(fit), "Kernel parameters by marginal likelihood")
  expect_lt(length(serialize(fit, NULL)), 1e5)
  expect_close(predict(fit, data.frame(x = c(0.25, 0.75))), c(1, -1), 0.03)
})

test_that("a lambda by held-out error is that of the fit in memory, beside the criterion's curve", {
  skip_if_not_installed("AER")
  data <- get(utils::data("RecreationDemand", package = "AER", envir = environment()))
  fit <- fit_ridge(trips ~ ., split_shards(data))
  expect_match(capture_print(fit), "Held-out error chose lambda")
  expect_close(fit$lambda, fit_ridge(trips ~ ., data)$lambda)
  expect_length(record_plot_xy(plot(fit, "tuning"), "o"), 1)
})

test_that("methods describe all the rows", {
  gaps <- transform(data, v = replace(v, 30:33, NA), w = replace(w, 40:41, 0))
  fits <- compare_fits(y ~ u + v, gaps, weights = w, null_space = ~group)
  new <- data[1:9, ]
  outputs <- lapply(fits, function(fit) {
    list(
      sigma(fit), vcov(fit), confint(fit), logLik(fit), rkhs_norm(fit), coef(fit),
      summary(fit)[c("table", "r.squared", "sigma", "weighted")], marginal_effects(fit, new),
      predict(fit, new, interval = "prediction", weights = 2), predict(fit, new, deriv = 1),
      predict(fit, new, interval = "simultaneous"), as_rkhs_function(fit)(new)
    )
  })
  expect_equal(outputs$shards, outputs$memory, tolerance = 1e-7)
  fit <- fits$shards
  expect_match(capture_print(fit), "234 rows.*3 shards in 3 passes.*4 rows with missing values")
  expect_match(capture_print(summary(fit)), "R-squared")
  expect_null(weights(fit))
  expect_warning(predict(fit, new, interval = "prediction"), class = "representer_warning_weights")
})

test_that("standard errors survive a machine that pivots the centres in another order", {
  fit <- fit_rkhs(kind ~ u + v, sharded, kernel_thin_plate(), lambda = 0.1, landmarks = centres)
  moved <- check_fit(fit)
  order <- rev(seq_len(ncol(fit$shards$features$transform)))
  moved$shards$features$transform <- fit$shards$features$transform[, order]
  order <- c(1:3, 3 + order, 15 + c(1:3, 3 + order))
  moved$shards$information <- fit$shards$information[order, order]
  errors <- lapply(list(moved, fit), function(x) predict(x, data, se.fit = TRUE)$se.fit)
  expect_close(errors[[1]], errors[[2]])
})

test_that("a fit can be saved, updated and plotted", {
  fit <- fit_spline(y ~ u, sharded, landmarks = centres)
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(fit, file)
  expect_identical(predict(readRDS(file), data, se.fit = TRUE), predict(fit, data, se.fit = TRUE))
  expect_close(update(fit, df = 5)$df, 5, 1e-7)
  curve <- record_plot_xy(plot(fit))[[1]]
  expect_equal(range(curve$x), range(data$u))
  expect_close(curve$y, predict(fit, curve$x))
  labels <- unlist(lapply(record_plot_calls(plot(fit)), Filter, f = is.character))
  shown <- length(record_plot_xy(plot(fit), "p")[[1]]$x)
  expect_match(labels, paste("Showing", shown, "of 240 rows"), all = FALSE)
  expect_false(anyDuplicated(fit$data$kernel$u) > 0)
})

test_that("settings that need all the rows are rejected before any is read", {
  unread <- shards(1:2, function(source) stop("read"))
  expect_unsupported <- function(code, pattern) expect_classed_error(code, "unsupported", pattern)
  expect_unsupported(fit_svm(class ~ u, unread), "hinge loss")
  expect_unsupported(fit_svr(y ~ u, unread), "epsilon-insensitive loss")
  expect_unsupported(fit_rkhs(y ~ u, unread, loss = loss_quantile()), "quantile loss")
  expect_unsupported(fit_rkhs(y ~ u, unread, loss = loss_cox()), "Cox loss")
  expect_unsupported(fit_rkhs(y ~ u, unread, solver = "exact"), "solver = \"exact\"")
  expect_unsupported(fit_rkhs(y ~ u, unread, criterion = "cv"), "\"cv\"")
  expect_unsupported(fit_rkhs(y ~ u, unread, criterion = "loocv"), "\"loocv\"")
  expect_unsupported(fit_rkhs(y ~ u, unread, folds = group), "`folds`")
  expect_unsupported(fit_rkhs(y ~ u, unread, kernel = kernel_precomputed()), "kernel_precomputed")
  expect_classed_error(fit_ridge(unread, data$y), "argument", "formula")
})

test_that("terms and arguments that need all the rows are rejected by name", {
  expect_unsupported <- function(code, pattern) {
    expect_error(code, pattern, fixed = TRUE, class = "representer_error_unsupported")
  }
  terms <- expression(poly(u, 2), scale(u), I(u / max(u)), rank(u), cut(u, 3), splines::ns(u, 3))
  for (term in terms) {
    expect_unsupported(fit_fixed_kernel(eval(bquote(y ~ v + .(term)))), deparse1(term))
  }
  expect_unsupported(fit_fixed_kernel(null_space = ~ poly(u, 2)), "poly(u, 2)")
  expect_unsupported(fit_fixed_kernel(I(y - mean(y)) ~ u + v), "I(y - mean(y))")
  expect_unsupported(fit_ridge(y ~ u, sharded, weights = w / sum(w)), "w/sum(w)")
  expect_unsupported(fit_ridge(y ~ u, sharded, subset = which(u > 0.2)), "which(u > 0.2)")
  expect_unsupported(fit_ridge(y ~ u, sharded, subset = count), "`subset` as numbers")
  expect_unsupported(fit_ridge(y ~ u, sharded, weights = data$w), "`weights` as a vector")
  expect_unsupported(fit_ridge(y ~ u, sharded, offset = data$w), "`offset` as a vector")
  expect_unsupported(
    fit_fixed_kernel(cbind(y, w) ~ u + v, penalty = penalty_power(1)), "one response"
  )
  outside <- runif(80) # as long as each shard
  expect_classed_error(fit_ridge(y ~ u + outside, sharded), "missing_column", "`outside`")
  expect_unsupported(fit_ridge(y ~ I(u + outside), sharded), "I(u + outside)")
  # Each shard on its own gives no sign that the codes depend on its levels.
  by_group <- shards(lapply(split(data, data$group), droplevels), identity)
  expect_unsupported(fit_ridge(y ~ u + as.integer(group), by_group), "as.integer(group)")
  skip_if_not_installed("survival")
  expect_unsupported(fit_fixed_kernel(survival::Surv(w, count > 0) ~ u + v), "Cox loss")
})

test_that("methods that need all the rows are rejected by name", {
  fit <- fit_fixed_kernel()
  expect_unsupported <- function(code, pattern) expect_classed_error(code, "unsupported", pattern)
  expect_unsupported(fitted(fit), "`fitted")
  expect_unsupported(residuals(fit), "`residuals")
  expect_unsupported(hatvalues(fit), "`hatvalues")
  expect_unsupported(predict(fit), "`newdata`")
  expect_unsupported(marginal_effects(fit), "`newdata`")
  expect_unsupported(predict(fit, data, type = "terms"), "term")
  expect_unsupported(plot(fit, "terms"), "term")
  expect_unsupported(rkhs_objective(fit), "`rkhs_objective")
  expect_unsupported(support_vectors(fit), "`support_vectors")
  expect_unsupported(kernel_matrix(fit), "`kernel_matrix")
  robust <- fit_fixed_kernel(loss = loss_huber(0.5), lambda = 1)
  expect_unsupported(predict(robust, data, interval = "prediction"), "prediction interval")
})
