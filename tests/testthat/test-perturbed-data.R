# Default fits to real data, after perturbations of its rows.

load_dataset <- function(name, package, columns) {
  data <- get(utils::data(list = name, package = package, envir = environment()))
  stats::setNames(stats::na.omit(as.data.frame(data)[columns]), c("y", columns[-1]))
}

perturbations <- list(
  doubled = function(data) rbind(data, data),
  bootstrap = function(data) data[sample(nrow(data), replace = TRUE), ],
  outlier = function(data) replace(data, 2, list(replace(data[[2]], 1, 1e3 * max(abs(data[[2]]))))),
  rounded = function(data) {
    data[-1] <- lapply(data[-1], function(x) round(8 * x / sd(x)) * sd(x) / 8)
    data
  }
)

# The RMSE and the coverage of 95% prediction intervals, or for classes the root Brier score.
score_fit <- function(fit, test) {
  if (is.factor(test$y)) {
    indicators <- outer(test$y, levels(test$y), "==")
    return(
      c(error = sqrt(mean(rowSums((predict(fit, test, "prob") - indicators)^2))), coverage = 1)
    )
  }
  band <- predict(fit, test, interval = "prediction")
  c(
    error = sqrt(mean((band[, "fit"] - test$y)^2)),
    coverage = mean(band[, "lwr"] <= test$y & test$y <= band[, "upr"])
  )
}

# A bootstrap sample lacks a third of the rows, so it is compared with the fit to those that it has.
expect_stable_fits <- function(data, fit_names) {
  set.seed(1)
  rows <- sample(nrow(data), min(nrow(data) %/% 2, 200))
  train <- cbind(data[rows, ], row.names = NULL)
  for (fit_name in fit_names) {
    score_rows <- function(rows_to_fit) score_fit(get(fit_name)(y ~ ., rows_to_fit), data[-rows, ])
    clean <- score_rows(train)
    for (name in names(perturbations)) {
      perturbed <- perturbations[[name]](train)
      expected <- if (name == "bootstrap") score_rows(unique(perturbed)) else clean
      actual <- score_rows(perturbed)
      expect_lt(actual[["error"]], 1.15 * expected[["error"]], label = paste(fit_name, name))
      expect_gte(actual[["coverage"]], 0.85, label = paste(fit_name, name))
    }
  }
}

test_that("perturbed rows leave a regression's error and coverage near the clean fit's", {
  skip_on_cran()
  skip_if_not_installed("MASS")
  datasets <- list(
    load_dataset("mcycle", "MASS", c("accel", "times")),
    load_dataset("Boston", "MASS", c("medv", "lstat", "rm", "dis", "nox", "ptratio")),
    load_dataset("quakes", "datasets", c("stations", "mag", "depth")),
    load_dataset("airquality", "datasets", c("Ozone", "Temp", "Wind", "Solar.R"))
  )
  for (data in datasets) {
    expect_stable_fits(data, c("fit_rkhs", "fit_ridge", "fit_spline", "fit_svr"))
  }
})

test_that("perturbed rows leave a classifier's error near the clean fit's", {
  skip_on_cran()
  skip_if_not_installed("MASS")
  datasets <- list(
    load_dataset("Pima.te", "MASS", c("type", "glu", "bmi", "ped", "age")),
    load_dataset("synth.te", "MASS", c("yc", "xs", "ys")),
    load_dataset("fgl", "MASS", c("type", "Mg", "Al", "Na"))
  )
  datasets[[2]]$y <- factor(datasets[[2]]$y)
  datasets[[3]]$y <- factor(pmin(as.integer(datasets[[3]]$y), 3))
  for (data in datasets) expect_stable_fits(data, c("fit_rkhs", "fit_svm", "fit_spline"))
})
