# How often 95% quantile bands, count intervals and survival bands cover, with everything tuned.
# Usage, from the repository's root: Rscript bench/coverage-bands.R [replicates] [pattern] [seed]
# `pattern` selects studies by name. Each figure is followed by its Monte Carlo standard error.

source("tools/install.R")
install_representer()
library(representer)

arguments <- commandArgs(trailingOnly = TRUE)
arguments <- replace(c("200", "", "1"), seq_along(arguments), arguments)
grid <- data.frame(x = seq(0.03, 0.97, length.out = 25))
compute_curve <- function(x, signal) signal * sin(2 * pi * x)
is_covered <- function(band, truth) band[, "lwr"] <= truth & truth <= band[, "upr"]

# A study maps a row count and a signal to one replicate's pointwise and simultaneous coverage.
new_quantile_study <- function(tau, compute_noise, fit_model = fit_spline, formula = y ~ x) {
  function(row_count, signal) {
    compute_quantile <- function(x, p) compute_curve(x, signal) + compute_noise(x, p)
    data <- data.frame(x = runif(row_count))
    data$y <- compute_quantile(data$x, runif(row_count))
    fit <- fit_model(formula, data, loss = loss_quantile(tau))
    truth <- compute_quantile(grid$x, tau)
    c(
      mean(is_covered(predict(fit, grid, interval = "confidence"), truth)),
      all(is_covered(predict(fit, grid, interval = "simultaneous"), truth))
    )
  }
}

new_count_study <- function(family, draw_counts, trials = 1) {
  function(row_count, signal) {
    data <- data.frame(x = runif(row_count), size = trials)
    data$y <- draw_counts(compute_curve(data$x, signal)) / trials
    fit <- fit_spline(y ~ x, data, family = family, weights = data$size)
    band <- predict(fit, grid, interval = "prediction", weights = trials)
    c(mean(replicate(20, is_covered(band, draw_counts(compute_curve(grid$x, signal))))), NA)
  }
}

run_survival_study <- function(row_count, signal) {
  data <- data.frame(x = runif(row_count))
  event_times <- rexp(row_count, exp(compute_curve(data$x, signal / 2)))
  data$time <- pmin(event_times, rexp(row_count, 0.3))
  data$status <- data$time == event_times
  fit <- fit_spline(survival::Surv(time, status) ~ x, data)
  times <- c(0.2, 0.4, 0.7, 1, 1.5)
  new <- grid[c(3, 8, 13, 18, 23), , drop = FALSE]
  truth <- asplit(exp(-outer(exp(compute_curve(new$x, signal / 2)), times)), 2)
  check_band <- function(interval) {
    mapply(is_covered, predict(fit, new, "survival", interval = interval, times = times), truth)
  }
  c(mean(check_band("confidence")), mean(apply(check_band("simultaneous"), 1, all)))
}

compute_normal_noise <- function(x, p) (0.2 + 1.3 * x) * qnorm(p)
compute_skewed_noise <- function(x, p) exp(0.5 - 1.5 * x) * qgamma(p, 2) / 1.5
studies <- list(
  quantile_median = new_quantile_study(0.5, compute_normal_noise),
  quantile_skewed = new_quantile_study(0.8, compute_skewed_noise),
  kernel_quantile = new_quantile_study(0.25, compute_skewed_noise, fit_rkhs),
  additive_quantile = new_quantile_study(0.75, compute_normal_noise, fit_additive, y ~ s(x)),
  count_poisson = new_count_study(poisson, function(f) rpois(length(f), exp(3 + f))),
  count_quasi = new_count_study(
    quasipoisson, function(f) rnbinom(length(f), exp(3 + f) / 2, 1 / 3)
  ),
  count_negative_binomial = new_count_study(
    loss_negative_binomial(), function(f) rnbinom(length(f), 3, mu = exp(3 + f))
  ),
  count_binomial = new_count_study(binomial, function(f) rbinom(length(f), 30, plogis(f)), 30),
  survival = run_survival_study
)

cat(sprintf("%-24s %5s %6s %14s %14s\n", "study", "rows", "signal", "pointwise", "simultaneous"))
for (name in grep(arguments[2], names(studies), value = TRUE)) {
  for (row_count in c(80, 400)) {
    for (signal in c(0.3, 2)) {
      set.seed(as.integer(arguments[3]) + row_count + 10 * signal)
      results <- 100 * replicate(as.integer(arguments[1]), studies[[name]](row_count, signal))
      errors <- apply(results, 1, sd) / sqrt(ncol(results))
      figures <- sprintf("%5.1f (%.1f)", rowMeans(results), errors)
      cat(sprintf("%-24s %5d %6.1f %14s %14s\n", name, row_count, signal, figures[1], figures[2]))
    }
  }
}
