test_that("forked workers fit after the parent has used threads", {
  skip_on_cran()
  skip_on_os("windows")
  output <- run_in_new_process(c(
    "library(representer)",
    "set.seed(1); x <- runif(50000); y <- sin(9 * x) + rnorm(50000)",
    "work <- function(k) c(fit_spline(x, y)$df, sum(kernel_matrix(kernel_gaussian(1), x[1:2000])))",
    "parent <- work(0)",
    "cat(identical(parallel::mclapply(1:2, work, mc.cores = 2), list(parent, parent)))"
  ))
  expect_identical(output, "TRUE")
})

test_that("an interrupt stops a long job and leaves R usable", {
  skip_on_cran()
  skip_on_os("windows")
  # Uninterrupted, the prediction would far outlast the new process's time limit.
  output <- run_in_new_process(c(
    "library(representer)",
    "set.seed(1); x <- runif(2e5); fit <- fit_ridge(x, sin(9 * x), kernel_gaussian(1), 1)",
    "new <- runif(4e6); wide <- matrix(rnorm(6e4), ncol = 5)",
    "stopped <- function(code) tryCatch({",
    "  system(paste('(sleep 1; kill -INT', Sys.getpid(), ')'), wait = FALSE); code; FALSE",
    "}, interrupt = function(condition) TRUE)",
    "cat(stopped(predict(fit, new)), stopped(fit_ridge(wide, wide[, 1])), '')",
    "cat(stopped(fit_svr(wide, wide[, 1] + rnorm(12000), kernel_gaussian(1), 1e-6)), '')",
    "cat(stopped(fit_rkhs(wide[1:6000, ], factor(wide[1:6000, 1] > 0))), '')",
    "cat(stopped(fit_spline(new, new + rnorm(4e6), loss_quantile(), 1)), '')",
    "tall <- matrix(rnorm(5e5), ncol = 5); bump <- rkhs_function(kernel_laplace(1), wide)",
    "cat(stopped(kernel_pca(tall)), stopped(mmd_test(tall, tall)), '')",
    "cat(stopped(hsic_test(wide, wide)), stopped(rkhs_project(bump, wide[1:9000, ])), '')",
    "cat(stopped(fit_ridge(tall, tall[, 1], kernel_laplace(1), 1, solver = 'iterative')), '')",
    "cat(stopped(fit_ridge(tall, tall[, 1], kernel_laplace(1), landmarks = 5000)), '')",
    "many <- rkhs_control(neighbors = 300); series <- new[1:1e5]",
    "cat(stopped(fit_ridge(series, sin(series), kernel_laplace(1), 1, control = many)), '')",
    "cat(nobs(fit_spline(1:9, sqrt(1:9))))"
  ))
  expect_identical(output, paste0(strrep("TRUE ", 12), 9))
})

test_that("an error or interrupt in the user's own function leaks nothing and leaves R usable", {
  skip_on_cran()
  data <- simulate_sine(400)
  calls <- 0
  # Fails on the given call, which is well inside the C code.
  make_failing_callback <- function(fun, call, signal) {
    force(fun)
    function(...) if ((calls <<- calls + 1) == call) stop(signal) else fun(...)
  }
  compute_gram <- function(x, z) exp(-outer(x[, 1], z[, 1], "-")^2)
  fit_with <- function(part, call, signal, solver) {
    calls <<- 0
    wrap_callback <- function(name, fun) {
      if (part == name) make_failing_callback(fun, call, signal) else fun
    }
    loss <- loss_custom(
      function(y, f, w) w * cosh(y - f), wrap_callback("loss", function(y, f, w) w * sinh(f - y)),
      function(y, f, w) w * cosh(y - f)
    )
    fit_rkhs(
      y ~ x, data, kernel_custom(wrap_callback("kernel", compute_gram)), loss, 0.1, solver = solver
    )
  }
  signals <- list(simpleError("Mine."), structure(list(), class = c("interrupt", "condition")))
  cases <- expand.grid(
    part = c("kernel", "loss"), signal = 1:2, solver = c("direct", "iterative", "landmark"),
    stringsAsFactors = FALSE
  )
  run_failing_cases <- function() {
    for (case in split(cases, seq_len(nrow(cases)))) {
      signal <- signals[[case$signal]]
      fit_with(case$part, Inf, signal, case$solver)
      last <- calls
      caught <- tryCatch(fit_with(case$part, last, signal, case$solver), condition = identity)
      expect_s3_class(caught, c("error", "interrupt")[case$signal])
    }
    gc()["Vcells", "used"] * 8
  }
  expected <- fit_with("none", 0, NULL, "direct")
  before <- run_failing_cases()
  expect_lt(run_failing_cases() - before, 8 * 400^2 / 4)
  expect_identical(coef(fit_with("none", 0, NULL, "direct")), coef(expected))
})

test_that("under a cap on memory, a problem that is too large is rejected by class", {
  skip_on_cran()
  output <- run_in_new_process(c(
    "library(representer); invisible(mem.maxVSize(200))",
    "set.seed(1); x <- matrix(rnorm(6e4), ncol = 6); y <- x[, 1] + rnorm(1e4)",
    "k <- kernel_laplace(1)",
    "kind <- function(code) cat(class(tryCatch(code, error = identity))[1], '')",
    "kind(fit_ridge(x, y, k, 1, solver = 'direct')); kind(kernel_matrix(k, x))",
    "kind(fit_rkhs(x, factor(y > 0), k, lambda = 1, solver = 'direct'))",
    "kind(check_kernel(k, x)); kind(hsic_test(x, x, k, k))",
    "kind(fit_ridge(x, y, k, 1, landmarks = 6000))",
    "kind(fit_ridge(x, y, k, 1, solver = 'direct', control = rkhs_control(max_memory = 2e9)))",
    "cat(nobs(fit_spline(x[, 1], y)))"
  ))
  expect_identical(output, paste0(strrep("representer_error_memory ", 7), 10000))
})

test_that("the OpenMP variables lower the default thread count, but not the user's", {
  names <- c("OMP_NUM_THREADS", "OMP_THREAD_LIMIT")
  previous <- Sys.getenv(names, NA)
  previous_options <- options(representer.threads = NULL)
  on.exit({
    options(previous_options)
    Sys.unsetenv(names)
    for (name in names[!is.na(previous)]) do.call(Sys.setenv, as.list(previous[name]))
  })
  Sys.unsetenv(names)
  saved_control <- rkhs_control()
  count_threads <- function(num_threads, thread_limit = "") {
    Sys.setenv(OMP_NUM_THREADS = num_threads, OMP_THREAD_LIMIT = thread_limit)
    c(rkhs_control()$threads, get_thread_count(), get_thread_count(saved_control))
  }
  for (value in c("", "8", "2,1", "0", "many")) expect_equal(count_threads(value), c(2, 2, 2))
  expect_equal(count_threads("4", "1"), c(1, 1, 1))
  for (value in c("1", " 1 ", "1,4")) expect_equal(count_threads(value), c(1, 1, 1))
  expect_equal(get_thread_count(rkhs_control(threads = 2)), 2)
  options(representer.threads = 3)
  expect_equal(c(get_thread_count(), get_thread_count(rkhs_control())), c(3, 3))
})
