# Times each solver on some rows and on ten times as many, to show how its time and memory grow.
# Every run has a fresh process.
# Usage, from the top of the repository: Rscript bench/scale.R [pattern of case names]

source("bench/jobs.R")
source("bench/peak.R")

# A case has its counts of `rows`, and a function that makes the data for one and returns the fit.
new_scale_case <- function(rows, data, ...) {
  prepare_fit <- function(n) {
    d <- data(n)
    function() fit_rkhs(d$x, d$y, ...)
  }
  list(rows = c(1, 10) * rows, prepare = prepare_fit)
}

prepare_shard_fit <- function(n) {
  files <- vapply(seq_len(n / 50000), function(seed) {
    file <- tempfile()
    saveRDS(as.data.frame(simulate_friedman(50000, seed)), file, compress = FALSE)
    file
  }, "")
  function() fit_ridge(y ~ ., shards(files, readRDS), kernel_gaussian(5), landmarks = 500)
}

binarize_response <- function(data) {
  function(n) within(data(n), y <- factor(y > median(y)))
}

scale_cases <- list(
  "Spline, tuned" = new_scale_case(1e6, simulate_wave, kernel_spline()),
  "Spline, logistic, tuned" = new_scale_case(
    1e5, binarize_response(simulate_wave), kernel_spline()
  ),
  "Spline, quantile" = new_scale_case(
    1e5, simulate_wave, kernel_spline(), loss_quantile(0.9), 1e-3
  ),
  "Linear kernel, tuned" = new_scale_case(2e5, simulate_friedman, kernel_linear()),
  "Low rank, tuned" = new_scale_case(1e5, simulate_wave, kernel_gaussian(0.5)),
  "Direct" = new_scale_case(
    800, load_diamonds, make_diamond_kernel(), lambda = 0.01, solver = "direct"
  ),
  "Direct, tuned" = new_scale_case(400, load_diamonds, make_diamond_kernel()),
  "Direct, logistic" = new_scale_case(
    400, binarize_response(load_diamonds), make_diamond_kernel(), lambda = 0.01
  ),
  "Dual, SVR" = new_scale_case(5394, load_diamonds, make_diamond_kernel(), loss_epsilon(0.1), 0.05),
  "Iterative" = new_scale_case(5394, load_diamonds, make_diamond_kernel(), lambda = 0.01),
  "Landmarks" = new_scale_case(
    5e5, simulate_friedman, kernel_gaussian(5), lambda = 0.01, landmarks = 1000
  ),
  "Landmarks, tuned" = new_scale_case(1e5, simulate_friedman, kernel_gaussian(5), landmarks = 1000),
  "Shards, tuned" = list(rows = c(2e5, 2e6), prepare = prepare_shard_fit)
)

arguments <- commandArgs(trailingOnly = TRUE)
if (identical(arguments[1], "--one")) {
  library(representer)
  run <- scale_cases[[arguments[2]]]$prepare(as.numeric(arguments[3]))
  megabytes <- measure_peak_megabytes(
    seconds <- system.time(fit <- suppressMessages(run()))[["elapsed"]]
  )
  cat(sprintf(
    "%-24s %8s rows %7.2f s %5.0f MB  %s\n", arguments[2], arguments[3], seconds, megabytes,
    fit$solver
  ))
} else {
  source("tools/install.R")
  install_missing(c("e1071", "future", "ggplot2"))
  install_representer()
  for (name in grep(c(arguments, "")[1], names(scale_cases), value = TRUE)) {
    for (n in scale_cases[[name]]$rows) run_r("Rscript", c("bench/scale.R", "--one", name, n))
  }
}
