# The CPU time of standard errors that allow for tuning, beside that of conditional ones.
# Usage, from the top of the repository: Rscript bench/tuning-cost.R [pattern]

source("tools/install.R")
install_representer()
library(representer)

simulate_data <- function(row_count, amplitude = 1) {
  d <- data.frame(x = runif(row_count), z = runif(row_count))
  d$group <- factor(sample(ceiling(row_count / 20), row_count, replace = TRUE))
  d$y <- amplitude * sin(4 * pi * d$x) * (1 + d$z) + rnorm(row_count)
  d
}

measure_milliseconds <- function(run) {
  run()
  start <- proc.time()
  count <- 0
  repeat {
    run()
    count <- count + 1
    seconds <- sum((proc.time() - start)[1:2])
    if (seconds > 0.2) break
  }
  1000 * seconds / count
}

fit_shards <- function(d) fit_ridge(y ~ x + z, shards(split(d, 1:2), identity), landmarks = 200)

# Each case has a function to fit, and a small and a large row count.
cases <- list(
  spline = list(function(d) fit_spline(y ~ x, d), c(100, 1e6)),
  direct = list(function(d) fit_ridge(y ~ x, d, solver = "direct"), c(100, 2000)),
  "direct, 2 predictors" = list(function(d) fit_ridge(y ~ x + z, d), c(100, 1500)),
  iterative = list(function(d) fit_ridge(y ~ x + z, d, solver = "iterative"), c(100, 1500)),
  landmark = list(function(d) fit_ridge(y ~ x + z, d, landmarks = 300), c(400, 2e4)),
  shards = list(fit_shards, c(400, 2e4)),
  additive = list(function(d) fit_additive(y ~ s(x) + s(z) + (1 | group), d), c(100, 1e5))
)

set.seed(1)
for (name in grep(c(commandArgs(trailingOnly = TRUE), "")[1], names(cases), value = TRUE)) {
  for (row_count in cases[[name]][[2]]) {
    d <- simulate_data(row_count)
    fit <- cases[[name]][[1]](d)
    times <- vapply(c(TRUE, FALSE), function(conditional) {
      measure_milliseconds(function() {
        predict(fit, d[1:100, ], se.fit = TRUE, conditional = conditional)
      })
    }, 1)
    cat(sprintf(
      "%-22s %8d rows, df %6.1f: %7.1f ms conditional, %7.1f ms, ratio %.1f\n",
      name, row_count, fit$df, times[1], times[2], times[2] / times[1]
    ))
  }
}
