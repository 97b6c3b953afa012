# The time of default fits beside CatBoost's and version 0.6.1's, and its growth with the rows.
# Usage, from the top of the repository: Rscript bench/default.R [pattern of job names]
# PYTHON names a Python that has catboost and pandas.

source("bench/default-peers.R")
install_missing(dataset_packages)
install_representer()
release_library <- install_release()

# Friedman's function of ten uniform columns. A numeric test response has no noise. Classes are
# intervals of the noisy response, of about equal probability.
simulate_friedman <- function(row_count, class_count = 0) {
  draw <- function(count, seed, is_noisy) {
    set.seed(seed)
    x <- matrix(stats::runif(count * 10), count)
    y <- 10 * sin(pi * x[, 1] * x[, 2]) + 20 * (x[, 3] - 0.5)^2 + 10 * x[, 4] + 5 * x[, 5] +
      is_noisy * stats::rnorm(count)
    breaks <- if (class_count == 2) 14.4 else c(10.9, 14.4, 17.9)
    data.frame(y = if (class_count > 0) cut(y, c(-Inf, breaks, Inf)) else y, x)
  }
  list(train = draw(row_count, 1, TRUE), test = draw(2000, 2, class_count > 0))
}

split_diamonds <- function() {
  data <- as.data.frame(ggplot2::diamonds)
  names(data)[names(data) == "y"] <- "width"
  split_rows(cbind(y = log(data$price), data[names(data) != "price"]), 1, 45000)
}

# `target` is the least ratio of the peer's time to ours.
new_job <- function(split, peer, target, fitter = "fit_rkhs") {
  list(split = split, peer = peer, target = target, fitter = fitter)
}

jobs <- list(
  "Friedman, 2,000" = new_job(simulate_friedman(2000), "0.6.1", 6),
  "Friedman, 4,000" = new_job(simulate_friedman(4000), "CatBoost", 1),
  "Diamonds, 45,000, error" = new_job(split_diamonds(), "CatBoost", NA),
  "Diamonds, 45,000, time" = new_job(split_diamonds(), "0.6.1", 2),
  "Logistic, 4,000" = new_job(simulate_friedman(4000, 2), "0.6.1", 8),
  "Four classes, 4,000" = new_job(simulate_friedman(4000, 4), "0.6.1", 8),
  "SVR, 4,000" = new_job(simulate_friedman(4000), "0.6.1", 8, "fit_svr")
)

# Version 0.6.1 is stopped soon after it has lost by the target, which leaves a lower bound.
measure_job <- function(job, blas) {
  splits <- list(job$split)
  subject <- measure_representer(splits, blas, job$fitter)[, 1]
  timeout <- ceiling(max(1.1 * job$target * subject[["seconds"]] + 2, 10))
  peer <- if (job$peer == "CatBoost") {
    measure_catboost(splits)[, 1]
  } else {
    measure_representer(splits, blas, job$fitter, release_library, timeout)[, 1]
  }
  peer_seconds <- if (is.na(peer[["seconds"]])) timeout - 1 else peer[["seconds"]]
  data.frame(
    peer = job$peer, seconds = subject[["seconds"]], peer_seconds = peer_seconds,
    stopped = is.na(peer[["seconds"]]), ratio = peer_seconds / subject[["seconds"]],
    target = job$target, error = subject[["error"]], peer_error = peer[["error"]]
  )
}

options(width = 200)
pattern <- c(commandArgs(trailingOnly = TRUE), "")[1]
for (build in names(builds)) {
  cat("\n", build, ", two threads\n", sep = "")
  selected <- jobs[grepl(pattern, names(jobs))]
  print(do.call(rbind, lapply(selected, measure_job, builds[[build]])), digits = 3)
  if (grepl(pattern, "Sizes")) {
    row_counts <- c(50, 100, 200, 400, 800, 1500, 3000, 4000, 4001, 6000, 12000, 25000, 5e4, 1e5)
    results <- measure_representer(lapply(row_counts, simulate_friedman), builds[[build]])
    print(data.frame(rows = row_counts, t(results)), digits = 3, row.names = FALSE)
  }
}
