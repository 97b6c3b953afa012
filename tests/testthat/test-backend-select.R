get_first_solver <- function(n, loss = NULL, ..., columns = 10, solver = "auto", null_space = ~1,
                         control = rkhs_control()) {
  set.seed(1)
  x <- as.data.frame(matrix(runif(n * columns), n))
  y <- if (inherits(loss, "loss_logistic")) x$V1 > runif(n) else x$V1 + rnorm(n)
  tuning <- new_tuning(list(...)$lambda, NULL, list(...)$criterion, NULL)
  settings <- fit_settings(kernel_gaussian(1), loss, NULL, tuning, solver, control)
  design <- assemble_design(
    read_xy(x, y, settings$kernel, null_space, NULL), settings, list(), NULL
  )
  settings <- resolve_settings(settings, design)
  select_backend(design, settings)$name %||% rank_backends(design, settings)[1]
}

test_that("the solver stays exact while that is practical", {
  expect_identical(get_first_solver(4000), "direct")
  expect_identical(get_first_solver(4001), "direct")
  expect_identical(get_first_solver(5000), "iterative")
  expect_identical(get_first_solver(2200, loss_logistic()), "direct")
  expect_identical(get_first_solver(4000, loss_logistic()), "iterative")
  expect_identical(get_first_solver(60000), "iterative")
  expect_identical(get_first_solver(2e5), "landmark")
  expect_identical(get_first_solver(2e5, solver = "exact"), "iterative")
  expect_identical(get_first_solver(2e5, columns = 1), "direct")
  expect_identical(get_first_solver(8000, loss_logistic()), "iterative")
  expect_identical(get_first_solver(1e5, loss_logistic()), "landmark")
  expect_identical(get_first_solver(50000, loss_epsilon(), lambda = 1), "direct")
  expect_identical(get_first_solver(50000, loss_epsilon(), null_space = ~V2), "landmark")
  expect_identical(get_first_solver(6000, criterion = "loocv"), "direct")
  expect_identical(get_first_solver(6000, lambda = 0), "direct")
})

test_that("less memory leads to another solver, and an approximation is announced", {
  data <- simulate_friedman(1500)
  fit_case <- function(bytes, ...) {
    fit_ridge(
      data$x, data$y, kernel_gaussian(5), 0.01, ..., control = rkhs_control(max_memory = bytes)
    )
  }
  exact <- fit_case(Inf)
  expect_silent(iterated <- fit_case(1e7))
  expect_identical(iterated$solver, "iterative")
  expect_close(fitted(iterated), fitted(exact), 1e-7)
  expect_message(marked <- fit_case(2e6), "188 landmarks", class = "representer_message_landmarks")
  expect_match(capture_print(marked), "Approximate")
  expect_silent(fit_case(2e6, solver = "landmark"))
  expect_classed_error(fit_case(2e6, solver = "exact"), "memory", "landmark")
})

test_that("where conjugate gradients stall, the direct solver takes over", {
  skip_on_cran()
  data <- simulate_friedman(4001)
  fit <- fit_ridge(
    data$x, data$y, kernel_laplace(3), 1e-6, control = rkhs_control(max_iterations = 5)
  )
  expect_identical(fit$solver, "direct")
  expect_close(fitted(fit), data$y - 1e-6 * coef(fit, "kernel"))
})

test_that("a kernel for many rows is chosen on blocks, and fitted on all", {
  skip_on_cran()
  set.seed(1)
  x <- sample_points(12000, 2)
  truth <- sin(4 * x[, 1]) * x[, 2]
  y <- truth + rnorm(12000, sd = 0.3)
  fit <- fit_ridge(x, y)
  expect_match(capture_print(fit), "marginal likelihood, on [0-9]+ subsets of 384 distinct rows")
  expect_identical(unique(fit$tuning$lengthscale), fit$kernel$lengthscale)
  expect_close(fitted(fit), fitted(fit_ridge(x, y, fit$kernel, solver = "direct")), 2e-3)
  expect_lt(sd(fitted(fit) - truth), 0.025)
})

test_that("a sample may lack a level of the null space, and memory may be scarce", {
  skip_on_cran()
  data <- simulate_mixed_data(4200)
  data$rare <- factor(c(1:6, rep(7:8, length.out = 4194)))
  fit <- fit_ridge(y ~ u + v, data, kernel_gaussian("per_column"), null_space = ~rare)
  expect_close(residuals(fit)[1:6], numeric(6), 1e-6, size = 1)
  low_memory <- rkhs_control(max_memory = 1e6)
  expect_identical(
    fit_ridge(y ~ u + v, data, solver = "landmark", control = low_memory)$solver, "landmark"
  )
})

test_that("a sample keeps every class", {
  set.seed(1)
  x <- sample_points(2600, 2)
  y <- factor(replace(ifelse(x[, 1] > 0, "a", "c"), 7, "b"))
  design <- list(y = as.integer(y), outcome = list(response = y), shuffle = order(y))
  expect_setequal(y[sample_search_rows(design, 50)], levels(y))
})

test_that("progress is reported on request, or in a console that is not knitting", {
  progress_control <- rkhs_control(progress = TRUE)
  expect_message(
    new_progress_reporter(progress_control, delay = 0)("Tuning", "tried this"), "Tuning, 0 s: tried"
  )
  expect_silent(new_progress_reporter(progress_control)("Tuning", "too soon"))
  expect_silent(new_progress_reporter(rkhs_control(progress = FALSE), delay = 0)("Tuning", "this"))
  expect_identical(is_progress_enabled(rkhs_control()), interactive())

  data <- simulate_friedman(900)
  settings <- fit_settings(
    kernel_gaussian(5), NULL, NULL, new_tuning(0.01, NULL, NULL, NULL), "iterative",
    progress_control
  )
  design <- assemble_design(
    read_xy(data$x, data$y, settings$kernel, ~1, NULL), settings, list(), NULL
  )
  settings <- resolve_settings(settings, design)
  backend <- build_backend(design, settings)
  backend$problem$progress <- new_solver_reporter(progress_control, delay = 0)
  expect_message(tune_lambda(design, backend, settings, FALSE), "Fitting, 0 s: factorised to rank")
})

test_that("progress is off while knitting, even in a console", {
  skip_on_cran()
  skip_on_os("windows")
  script <- c(
    paste0(".libPaths(", deparse1(.libPaths()), ")"),
    "is_enabled <- function() representer:::is_progress_enabled(representer::rkhs_control())",
    "first <- is_enabled(); options(knitr.in.progress = TRUE)",
    "cat('\\nenabled:', first, is_enabled(), '\\n')"
  )
  output <- system2(
    file.path(R.home("bin"), "R"), c("--interactive", "--vanilla", "--quiet"),
    input = script, stdout = TRUE
  )
  expect_true("enabled: TRUE FALSE " %in% output)
})
