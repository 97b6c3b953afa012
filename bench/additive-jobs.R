# The jobs of bench/additive.R, under the BLAS of this process. A peer's time is its best on one or
# two threads. Errors are against the truth, or for diamonds on the rows held out.

source("bench/datasets.R")
library(representer)
options(representer.threads = 2, width = 200)

simulate_six_smooths <- function(row_count, is_logistic = FALSE) {
  set.seed(1)
  data <- as.data.frame(lapply(stats::setNames(rep(row_count, 6), paste0("x", 1:6)), stats::runif))
  data$truth <- 2 * sin(pi * data$x1) + exp(2 * data$x2) +
    0.2 * data$x3^11 * (10 * (1 - data$x3))^6 + 10 * (10 * data$x3)^3 * (1 - data$x3)^10 +
    sin(30 * data$x4) + abs(data$x5 - 0.4)
  if (is_logistic) data$truth <- (data$truth - 8) / 3
  data$y <- if (is_logistic) {
    stats::rbinom(row_count, 1, stats::plogis(data$truth))
  } else {
    data$truth + stats::rnorm(row_count, 0, 2)
  }
  list(train = data, test = data[seq_len(min(row_count, 20000)), ])
}

simulate_groups <- function(row_count, group_count) {
  set.seed(1)
  data <- data.frame(x = stats::runif(row_count), g = factor(sample(group_count, row_count, TRUE)))
  data$truth <- sin(2 * pi * data$x) + stats::rnorm(group_count)[data$g]
  data$y <- data$truth + stats::rnorm(row_count)
  list(train = data, test = data[seq_len(min(row_count, 20000)), ])
}

split_diamonds <- function() {
  data <- as.data.frame(ggplot2::diamonds)
  data$y <- data$truth <- log(data$price)
  split_rows(data, 1, 45000)
}

build_formula <- function(smooths, arguments = "", others = NULL) {
  stats::reformulate(c(sprintf("s(%s%s)", smooths, arguments), others), "y")
}

# `target` is the least ratio of the peer's time to ours.
new_mgcv_job <- function(split, smooths, peer, target, others = NULL, family = stats::gaussian) {
  formula <- build_formula(smooths, ", bs = 'cr', k = 40", others)
  fit_peer <- function(data, threads) {
    if (peer == "gam") {
      mgcv::gam(formula, family, data, method = "REML", control = list(nthreads = threads))
    } else {
      mgcv::bam(formula, family, data, discrete = TRUE, nthreads = threads)
    }
  }
  list(
    split = split, peer = peer, target = target, fit_peer = fit_peer,
    fit = function(data) fit_additive(build_formula(smooths, "", others), data, family)
  )
}

six <- paste0("x", 1:6)
jobs <- list(
  "Diamonds, 45,000" = new_mgcv_job(
    split_diamonds, c("carat", "depth", "table"), "bam", 2, c("cut", "color", "clarity")
  ),
  "Six smooths, 1,000" = new_mgcv_job(function() simulate_six_smooths(1000), six, "gam", 10),
  "Six smooths, 1e6" = new_mgcv_job(function() simulate_six_smooths(1e6), six, "bam", 5),
  "Logistic, 2e5" = new_mgcv_job(
    function() simulate_six_smooths(2e5, TRUE), six, "bam", 4,
    family = stats::binomial
  ),
  "1,000 groups, 20,000" = list(
    split = function() simulate_groups(20000, 1000), peer = "lmer", target = 2,
    fit = function(data) fit_additive(y ~ s(x) + (1 | g), data),
    fit_peer = function(data, threads) lme4::lmer(y ~ splines::ns(x, 8) + (1 | g), data)
  )
)

# The least `seconds` of some calls of `fit(index)`, and the last one's `model`.
time_fits <- function(fit, count) {
  model <- NULL
  seconds <- vapply(seq_len(count), function(index) {
    model <<- NULL
    system.time(model <<- fit(index))[["elapsed"]]
  }, 1)
  list(seconds = min(seconds), model = model)
}

measure_job <- function(job) {
  split <- job$split()
  count <- if (nrow(split$train) < 1e5) 4 else 2
  subject <- time_fits(function(index) job$fit(split$train), count)
  peer <- time_fits(function(index) job$fit_peer(split$train, 1 + index %% 2), count)
  compute_error <- function(model) {
    sqrt(mean((stats::predict(model, split$test, type = "link") - split$test$truth)^2))
  }
  data.frame(
    peer = job$peer, seconds = subject$seconds, peer_seconds = peer$seconds,
    ratio = peer$seconds / subject$seconds, target = job$target,
    error = compute_error(subject$model), peer_error = compute_error(peer$model)
  )
}

# The peak resident memory of this process, on Linux.
get_peak_megabytes <- function() {
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status")
  as.double(gsub("[^0-9]", "", grep("^VmHWM", status, value = TRUE))) * 1024 / 1e6
}

pattern <- c(commandArgs(trailingOnly = TRUE), "")[1]
if (grepl(pattern, "Memory")) {
  invisible(jobs[["Six smooths, 1e6"]]$fit(simulate_six_smooths(1e6)$train))
  cat("Peak MB of R, with a million rows and their fit:", round(get_peak_megabytes()), "\n")
}
print(do.call(rbind, lapply(jobs[grepl(pattern, names(jobs))], measure_job)), digits = 3)
if (grepl(pattern, "Sizes")) {
  sizes <- data.frame(rows = 10^c(4, 5, 6, 6), groups = 10^c(3, 4, 3, 5))
  sizes$seconds <- mapply(function(rows, groups) {
    data <- simulate_groups(rows, groups)$train
    time_fits(function(index) fit_additive(y ~ s(x) + (1 | g), data), 1)$seconds
  }, sizes$rows, sizes$groups)
  print(sizes, row.names = FALSE)
}
