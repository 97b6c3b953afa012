simulate_shard_data <- function(n = 240, seed = 1) {
  data <- simulate_two_classes(n, seed)
  data$exposure <- runif(n, 0.5, 2)
  data$count <- rpois(n, data$exposure * exp(data$y / 2))
  data$kind <- as.character(cut(data$y + rnorm(n, sd = 0.5), c(-Inf, 0, 1, Inf), c("z", "m", "a")))
  data
}

# Shards that partition a data frame's rows by the values of `by`.
split_shards <- function(data, by = seq_len(nrow(data)) %% 3) {
  shards(unname(split(data, by)), identity)
}

# Expect a fit to shards and one to the same rows in memory to have equal fields and predictions.
expect_same_fit <- function(fit, expected, newdata, tolerance = 1e-8) {
  for (field in c("df", "objective", "scaling", "kernel", "loss", "converged")) {
    expect_equal(fit[[field]], expected[[field]], tolerance = tolerance, label = field)
  }
  expect_close(1 / (1 + log1p(fit$lambda)), 1 / (1 + log1p(expected$lambda)), tolerance)
  expect_equal(nobs(fit), nobs(expected))
  expect_equal(coef(fit, "null"), coef(expected, "null"), tolerance = 100 * tolerance)
  # Only a fit in memory can average over its lengthscale.
  outputs <- lapply(
    list(fit, expected), predict, newdata,
    type = "link", se.fit = TRUE, conditional = "lengthscale" %in% fit$tuned
  )
  for (field in c("fit", "se.fit", "residual.scale")) {
    expect_close(outputs[[1]][[field]], outputs[[2]][[field]], tolerance, label = field)
  }
}

# Fit the same call to shards and in memory, compare the two, and return them.
compare_fits <- function(formula, data, ..., sharded = split_shards(data), landmarks = data[1:15, ],
                     kernel = kernel_gaussian(1.5)) {
  rest <- as.list(match.call(expand.dots = FALSE)$...)
  call <- as.call(c(quote(fit_rkhs), formula, alist(source, kernel, landmarks = landmarks), rest))
  caller <- parent.frame()
  fit <- function(source) {
    eval(call, list(source = source, kernel = kernel, landmarks = landmarks), caller)
  }
  fits <- list(shards = fit(sharded), memory = fit(data))
  expect_same_fit(fits$shards, fits$memory, data[1:25, ])
  invisible(fits)
}
