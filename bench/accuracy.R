# The default fit's test error and time on real data, beside those of CatBoost and version 0.6.1.
# Usage, from the top of the repository: Rscript bench/accuracy.R [development | held_out]
# PYTHON names a Python that has catboost and pandas. It exits with an error if a target is missed.

source("bench/default-peers.R")
install_missing(dataset_packages)
install_representer()
release_library <- install_release()
is_held_out <- identical(commandArgs(trailingOnly = TRUE), "held_out")
datasets <- if (is_held_out) held_out_datasets else development_datasets
splits <- do.call(c, lapply(datasets, function(load) lapply(1:3, split_rows, data = load())))

results <- c(
  lapply(builds, measure_representer, splits = splits),
  list(
    CatBoost = measure_catboost(splits),
    `0.6.1` = measure_representer(splits, builds[[length(builds)]], library = release_library)
  )
)
subject <- names(builds)[length(builds)]
dataset <- factor(rep(names(datasets), each = 3), names(datasets))
errors <- sapply(results, function(result) tapply(result["error", ], dataset, mean))
seconds <- sapply(results, function(result) tapply(result["seconds", ], dataset, sum))
ratios <- errors[, subject] / errors[, c("CatBoost", "0.6.1")]

# Each ratio counts as at least 0.7, so that no one set decides the mean.
average_ratios <- function(ratios) exp(mean(log(pmax(ratios, 0.7))))

options(width = 200)
print(data.frame(
  error = formatC(errors[, c(subject, "CatBoost", "0.6.1")], 4, format = "fg"),
  over = round(ratios, 2), seconds = round(seconds, 1), check.names = FALSE
))
speedups <- sum(seconds[, "CatBoost"]) / colSums(seconds[, names(builds), drop = FALSE])
checks <- data.frame(
  figure = c(
    "Mean error over CatBoost's", "Worst error over CatBoost's", "Worst error over 0.6.1's",
    paste("Time over CatBoost's,", names(builds))
  ),
  value = c(average_ratios(ratios[, 1]), apply(ratios, 2, max), 1 / speedups),
  limit = c(0.95, 1.2, 1.15, ifelse(names(builds) == "OpenBLAS", 1 / 4, 1 / 2))
)
print(checks, digits = 3, row.names = FALSE)
cat("0.6.1's mean error over CatBoost's:", average_ratios(errors[, "0.6.1"] / errors[, "CatBoost"]))
cat("\n")
if (any(checks$value > checks$limit)) stop("A target is missed.")
