# Times default fits in a process of its own, which may have another version or BLAS.
# Usage, from default-peers.R: Rscript bench/default-worker.R <input> <output> <fitter> [library]

source("bench/datasets.R")
arguments <- commandArgs(trailingOnly = TRUE)
library(representer, lib.loc = c(arguments[-(1:3)], .libPaths()))
fit_default <- match.fun(arguments[3])
invisible(fit_default(dist ~ speed, cars)) # loads the code

results <- vapply(readRDS(arguments[1]), function(d) {
  seconds <- system.time(fit <- suppressMessages(fit_default(y ~ ., d$train)))[["elapsed"]]
  predicted <- predict(fit, d$test, type = if (is.factor(d$test$y)) "prob" else "response")
  c(seconds = seconds, error = compute_test_error(predicted, d$test$y))
}, c(seconds = 1, error = 1))
saveRDS(results, arguments[2])
