# The largest difference, relative to the largest expected value or to `size`.
expect_close <- function(actual, expected, tolerance = 1e-9, size = max(abs(expected), 1e-300),
                         label = deparse1(substitute(actual))) {
  same_length <- length(actual) == length(expected)
  gap <- if (same_length) max(abs(as.vector(actual) - as.vector(expected)), 0) / size else Inf
  testthat::expect(
    isTRUE(gap <= tolerance), sprintf("%s is off by %.3g, more than %.3g.", label, gap, tolerance)
  )
}

expect_classed_error <- function(code, cause, pattern = NULL) {
  testthat::expect_error(code, pattern, class = paste0("representer_error_", cause))
}

for_each_instruction_set <- function(check) {
  sets <- .Call(ffi_list_instruction_sets)
  before <- .Call(ffi_use_instruction_set, sets[1])
  on.exit(.Call(ffi_use_instruction_set, before))
  for (set in sets) {
    .Call(ffi_use_instruction_set, set)
    check(set)
  }
}

# Every solver for a fit of one predictor: the spline back end, and the direct one's dense
# conditional, dense definite, low-rank and explicit forms.
fitters <- list(
  spline = function(...) fit_spline(...),
  direct_spline = function(...) fit_spline(..., solver = "direct"),
  matern = function(...) fit_rkhs(..., kernel = kernel_matern()),
  gaussian = function(...) fit_ridge(...),
  linear = function(...) fit_ridge(..., kernel = kernel_linear())
)

simulate_sine <- function(n, seed = 1, sd = 0.3) {
  set.seed(seed)
  x <- runif(n)
  data.frame(x = x, y = sin(2 * pi * x) + rnorm(n, sd = sd))
}

simulate_mixed_data <- function(n = 60, seed = 1) {
  set.seed(seed)
  data <- data.frame(
    u = runif(n), v = rnorm(n), group = factor(sample(c("b", "a", "c"), n, TRUE)),
    w = runif(n, 0.2, 3)
  )
  data$y <- sin(4 * data$u) + data$v / 2 + (data$group == "b") + rnorm(n, sd = 0.2)
  data
}

# Run R code in a new process that has the package, and return what it prints.
run_in_new_process <- function(code) {
  script <- tempfile(fileext = ".R")
  on.exit(unlink(script))
  writeLines(c(paste0(".libPaths(", deparse1(.libPaths()), ")"), code), script)
  system2(file.path(R.home("bin"), "Rscript"), shQuote(script), stdout = TRUE, timeout = 120)
}

# Every weighted solver for a non-quadratic loss and one predictor: spline, dense with and without
# a further null space (the dual solver, for a piecewise-linear loss), and explicit features.
general_loss_fitters <- list(
  spline = function(...) fit_spline(...),
  direct_spline = function(...) fit_spline(..., solver = "direct"),
  matern = function(...) fit_rkhs(..., kernel = kernel_matern(0.7)),
  linear = function(...) fit_rkhs(..., kernel = kernel_linear())
)

# The solvers for many rows, as functions of a formula, a data frame and any other arguments.
large_solvers <- list(
  iterative = function(...) fit_rkhs(..., solver = "iterative"),
  landmark = function(..., landmarks = 12) fit_rkhs(..., landmarks = landmarks)
)
if (requireNamespace("future", quietly = TRUE)) {
  large_solvers$shards <- function(formula, data, ..., landmarks = 12) {
    halves <- lapply(0:1, function(k) data[seq_len(nrow(data)) %% 2 == k, ])
    fit_rkhs(formula, shards(halves, identity), ..., landmarks = landmarks)
  }
}

simulate_two_classes <- function(n = 80, seed = 1) {
  data <- simulate_mixed_data(n, seed)
  data$class <- factor(data$y + rnorm(n, sd = 0.5) > 0.7, labels = c("low", "high"))
  data
}

# The low-level calls that a plot made.
record_plot_calls <- function(code) {
  pdf(NULL)
  on.exit(dev.off())
  dev.control("enable")
  force(code)
  lapply(recordPlot()[[1]], `[[`, 2)
}

# The x and y of everything that a plot drew as points ("p") or lines ("l").
record_plot_xy <- function(code, type = "l") {
  steps <- record_plot_calls(code)
  xy_calls <- Filter(
    function(step) identical(step[[1]]$name, "C_plotXY") && identical(step[[3]], type), steps
  )
  lapply(xy_calls, function(step) step[[2]][c("x", "y")])
}

capture_print <- function(fit) paste(utils::capture.output(print(fit)), collapse = "\n")

# The same fit as if the user had given its tuned values, so that its posterior is conditional.
fix_tuned_values <- function(fit) {
  replace(fit, "tuned", list(NULL))
}

# A fit's derivatives along some `columns` of `new`, and their standard errors at the tuned values,
# against central differences.
expect_derivatives_match <- function(fit, new, columns) {
  actual <- predict(fit, new, deriv = 1, se.fit = TRUE, conditional = TRUE)
  for (column in columns) {
    step <- 1e-4 * sd(new[[column]])
    shifted <- rbind(new, new)
    shifted[[column]] <- shifted[[column]] + rep(c(step, -step), each = nrow(new))
    contrasts <- cbind(diag(nrow(new)), -diag(nrow(new))) / (2 * step)
    expected <- drop(contrasts %*% predict(fit, shifted))
    expect_close(unname(actual$fit[, column]), expected, 1e-5)
    covariance <- predict(fit, shifted, covariance = TRUE, conditional = TRUE)$covariance
    expected <- sqrt(rowSums(contrasts %*% covariance * contrasts))
    expect_close(unname(actual$se.fit[, column]), expected, 5e-3)
  }
}
