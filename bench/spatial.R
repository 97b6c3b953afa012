# Kriging by the Vecchia solver: the exponential kernel and a linear trend.
# Usage: Rscript bench/spatial.R satellite-temperatures.RData
#        Rscript bench/spatial.R 1e6
# The file has one data frame of `Lon`, `Lat`, `MaskTemp` and `TrueTemp`. The fit sees `MaskTemp`,
# and is scored on `TrueTemp` where that is masked. A number asks for that many simulated sites.

library(representer)
options(representer.threads = 1) # so that CPU seconds include no waiting

read_temperatures <- function(path) {
  data <- get(load(path)[1])
  data <- data[!is.na(data$TrueTemp), ]
  split(data.frame(u = data$Lon, v = data$Lat, y = data$TrueTemp), is.na(data$MaskTemp))
}

# Random Fourier features of the exponential kernel with range 0.05, plus noise of variance 0.1
simulate_sites <- function(count, test_count = 0.4 * count, feature_count = 200) {
  set.seed(1)
  data <- data.frame(u = runif(count + test_count), v = runif(count + test_count))
  data$y <- data$u + rnorm(nrow(data), sd = sqrt(0.1))
  for (k in seq_len(feature_count)) {
    frequency <- rnorm(2) / abs(rnorm(1)) / 0.05
    phases <- frequency[1] * data$u + frequency[2] * data$v + runif(1, 0, 2 * pi)
    data$y <- data$y + sqrt(2 / feature_count) * cos(phases)
  }
  split(data, seq_len(nrow(data)) > count)
}

measure_cpu_seconds <- function(code) sum(system.time(code)[c("user.self", "sys.self")])

argument <- commandArgs(TRUE)[1]
sets <- if (file.exists(argument)) {
  read_temperatures(argument)
} else {
  simulate_sites(as.numeric(argument))
}
training <- sets[[1]]
test <- sets[[2]]
invisible(gc(reset = TRUE))
fit_seconds <- measure_cpu_seconds(
  fit <- fit_ridge(y ~ u + v, training, kernel_laplace(), null_space = ~ u + v, scale = FALSE)
)
predict_seconds <- measure_cpu_seconds(band <- predict(fit, test, interval = "prediction"))
print(fit)
errors <- test$y - band[, "fit"]
print(round(digits = 3, c(
  fit_seconds = fit_seconds, predict_seconds = predict_seconds, rmse = sqrt(mean(errors^2)),
  mae = mean(abs(errors)), coverage = mean(band[, "lwr"] <= test$y & test$y <= band[, "upr"]),
  peak_megabytes = sum(gc()[, 6])
)))
