# How often 95% intervals cover the truth, in a seeded simulation with everything tuned.
# Usage, from the top of the repository: Rscript bench/coverage.R [replicates] [pattern] [seed]
# `pattern` selects studies by name. A fourth argument, `conditional`, makes the studies named
# "Tuned" take the tuned values as known.
# It exits with an error if a figure lies more than two Monte Carlo errors outside 91% to 98%, or
# below 90% for a simultaneous band. A cubic spline's prior allows a far rougher slope than these
# curves have, so its derivative's band is judged only by the lower bound.

source("tools/install.R")
install_representer()
library(representer)

arguments <- commandArgs(trailingOnly = TRUE)
arguments <- replace(c("400", "", "1", ""), seq_along(arguments), arguments)
replicates <- as.integer(arguments[1])
compute_curve <- function(x) sin(2 * pi * x) + x
compute_slope <- function(x) 2 * pi * cos(2 * pi * x) + 1
compute_surface <- function(d) sin(4 * d$x) * cos(3 * d$z) + d$z

# The fraction of rows, or with `all` whether every row, at which an interval holds the truth.
compute_coverage <- function(limits, truth, summarise = mean) {
  summarise(limits[, ncol(limits) - 1] <= truth & truth <= limits[, ncol(limits)])
}

simulate_data <- function(n, signal, noise = function(n) rnorm(n, sd = 0.3)) {
  d <- data.frame(x = runif(n), z = runif(n))
  d$truth <- signal(d)
  d$y <- d$truth + noise(n)
  d
}

compute_curve_signal <- function(d) compute_curve(d$x)

# The confounder x drives both the treatment and the outcome, and neither linearly.
simulate_confounded <- function(n) {
  d <- simulate_data(n, compute_curve_signal)
  d$treated <- rbinom(n, 1, plogis(1.5 * sin(2 * pi * d$x)))
  d
}

compute_band_coverage <- function(fit, new) {
  c(
    confidence = compute_coverage(predict(fit, new, interval = "confidence"), new$truth),
    prediction = compute_coverage(predict(fit, new, interval = "prediction"), new$y)
  )
}

studies <- list(
  "Spline, 200 rows" = function() {
    fit <- fit_spline(y ~ x, simulate_data(200, compute_curve_signal))
    new <- simulate_data(200, compute_curve_signal)
    c(
      compute_band_coverage(fit, new),
      simultaneous = compute_coverage(predict(fit, new, interval = "simultaneous"), new$truth, all),
      derivative = compute_coverage(
        predict(fit, new, deriv = 1, interval = "confidence"), compute_slope(new$x)
      )
    )
  },
  "Ridge, 200 rows, 2 predictors" = function() {
    compute_band_coverage(
      fit_ridge(y ~ x + z, simulate_data(200, compute_surface)), simulate_data(200, compute_surface)
    )
  },
  "Logistic, 400 rows" = function() {
    d <- simulate_data(400, compute_curve_signal)
    fit <- fit_rkhs(runif(400) < plogis(2 * truth - 1) ~ x, d, loss = loss_logistic())
    c(
      confidence = compute_coverage(
        predict(fit, d, interval = "confidence"), plogis(2 * d$truth - 1)
      )
    )
  },
  "SVR, 200 rows, heavy tails" = function() {
    sample_t_noise <- function(n) 0.2 * rt(n, 3)
    fit <- fit_svr(y ~ x, simulate_data(200, compute_curve_signal, sample_t_noise))
    new <- simulate_data(200, compute_curve_signal, sample_t_noise)
    c(prediction = compute_coverage(predict(fit, new, interval = "prediction"), new$y))
  },
  "Treatment effect, 200 rows" = function() {
    d <- transform(simulate_confounded(200), y = y + 0.5 * treated)
    c(
      ridge = compute_coverage(confint(fit_ridge(y ~ x, d, null_space = ~treated), "treated"), 0.5),
      spline = compute_coverage(
        confint(fit_spline(y ~ x, d, null_space = ~treated), "treated"), 0.5
      )
    )
  }
)

# The studies of bands that allow for tuning: each kind of fit, under weak,
# moderate and strong signals, at 30 to 1,000 rows. Noise has a standard deviation of 1.

signal_amplitudes <- c(weak = 0.3, moderate = 1, strong = 3)
row_counts <- c(30, 100, 1000)
compute_wave <- function(d) sin(4 * pi * d$x)

# Each model has the `signal` at an amplitude of 1, and a function to `fit` data with that `truth`.
tuned_models <- list(
  spline = list(signal = compute_wave, fit = function(d) fit_spline(y ~ x, d)),
  ridge = list(signal = compute_wave, fit = function(d) fit_ridge(y ~ x, d)),
  logistic = list(signal = compute_wave, fit = function(d) {
    fit_rkhs(runif(nrow(d)) < plogis(truth) ~ x, d, loss = loss_logistic())
  }),
  additive = list(
    signal = function(d) compute_wave(d) + exp(-20 * (d$z - 0.4)^2),
    fit = function(d) fit_additive(y ~ s(x) + s(z), d)
  )
)

# The bands are for the link, at 100 new rows.
build_tuning_study <- function(model, amplitude, row_count, conditional) {
  signal <- function(d) amplitude * model$signal(d)
  function() {
    fit <- model$fit(simulate_data(row_count, signal, rnorm))
    new <- simulate_data(100, signal)
    compute_band <- function(interval) {
      predict(fit, new, type = "link", interval = interval, conditional = conditional)
    }
    c(
      confidence = compute_coverage(compute_band("confidence"), new$truth),
      simultaneous = compute_coverage(compute_band("simultaneous"), new$truth, all)
    )
  }
}

list_tuning_studies <- function(conditional) {
  cases <- expand.grid(
    rows = row_counts, signal = names(signal_amplitudes), model = names(tuned_models),
    stringsAsFactors = FALSE
  )
  studies <- Map(
    build_tuning_study, tuned_models[cases$model], signal_amplitudes[cases$signal], cases$rows,
    conditional
  )
  setNames(studies, sprintf("Tuned %s, %s signal, %d rows", cases$model, cases$signal, cases$rows))
}

studies <- c(studies, list_tuning_studies(conditional = arguments[4] == "conditional"))
studies <- studies[grepl(arguments[2], names(studies))]

results <- do.call(rbind, Map(function(study, name) {
  set.seed(as.integer(arguments[3]))
  coverage <- do.call(rbind, replicate(replicates, study(), simplify = FALSE))
  data.frame(
    Study = name, Interval = colnames(coverage), Covered = 100 * colMeans(coverage),
    Error = 100 * apply(coverage, 2, sd) / sqrt(replicates)
  )
}, studies, names(studies)))
print(results, digits = 3, row.names = FALSE, right = FALSE)
is_simultaneous <- results$Interval == "simultaneous"
is_too_narrow <- results$Covered + 2 * results$Error < ifelse(is_simultaneous, 90, 91)
is_too_wide <- results$Covered - 2 * results$Error > 98 &
  !is_simultaneous & results$Interval != "derivative"
if (any(is_too_narrow | is_too_wide)) stop("An interval misses its level.")
