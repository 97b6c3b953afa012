# The design and settings of a default fit once `kernel = "auto"` has chosen `kernel`.
build_automatic_problem <- function(row_count, kernel, loss = NULL, solver = "auto") {
  data <- simulate_friedman(row_count)
  y <- if (is.null(loss)) data$y else data$y > median(data$y)
  tuning <- new_tuning(NULL, NULL, NULL, NULL)
  settings <- fit_settings(kernel, loss, NULL, tuning, solver, rkhs_control())
  design <- assemble_design(read_xy(data$x, y, kernel, ~1, NULL), settings, list(), NULL)
  settings <- resolve_settings(settings, design)
  settings[c("compare", "is_kernel_tuned")] <- TRUE
  list(design = design, settings = settings)
}

test_that("the estimated time of a default fit rises with the rows, through every solver", {
  skip_on_cran()
  estimate_first_solver <- function(row_count, ...) {
    problem <- build_automatic_problem(row_count, ...)
    design <- problem$design
    settings <- problem$settings
    name <- rank_backends(design, settings)[1]
    seconds <- if (name == "landmark") {
      estimate_landmark_seconds(design, settings, get_max_landmarks(design, settings))
    } else {
      estimate_cost(get_backend(name), design, settings)
    }
    stats::setNames(seconds, name)
  }
  row_counts <- c(4000, 8000, 9000, 9001, 15000, 20000, 30000, 45000, 1e5)
  for (kernel in list(kernel_gaussian(2), kernel_matern(2))) {
    for (loss in list(NULL, loss_logistic())) {
      seconds <- unlist(lapply(row_counts, estimate_first_solver, kernel, loss))
      expect_identical(names(seconds)[c(2, 9)], c("iterative", "landmark"))
      expect_gt(min(seconds / cummax(seconds)), 0.9)
      if (is.null(loss)) expect_lt(seconds[[8]], 12)
    }
  }
})

test_that("the short time limit binds only if both the kernel and the solver are automatic", {
  skip_on_cran()
  automatic <- build_automatic_problem(40000, kernel_matern(2))
  expect_identical(rank_backends(automatic$design, automatic$settings), "landmark")
  given <- replace(automatic$settings, "compare", FALSE)
  expect_identical(rank_backends(automatic$design, given), c("iterative", "landmark"))
  exact <- replace(automatic$settings, "solver", "exact")
  expect_identical(rank_backends(automatic$design, exact), "iterative")
})

test_that("conjugate gradients get fewer steps only if another solver can take over", {
  problem <- build_automatic_problem(10000, kernel_matern(2))
  get_max_steps <- function(fallbacks) {
    settings <- c(problem$settings, list(fallbacks = fallbacks))
    build_backend(problem$design, settings, "iterative")$problem$max_steps
  }
  # Twice the limit of 8 s, at 0.1 s for each product.
  expect_equal(get_max_steps("landmark"), 160)
  expect_equal(get_max_steps(character()), rkhs_control()$max_iterations)
})

test_that("a default fit on landmarks says so, and takes the count that its limits allow", {
  data <- simulate_friedman(1500)
  expect_message(
    fit <- fit_rkhs(data$x, data$y, control = rkhs_control(max_memory = 2e6)), "188 landmarks",
    class = "representer_message_landmarks"
  )
  expect_null(fit$tuning$landmarks)
  exact <- fit_rkhs(data$x, data$y, fit$kernel, lambda = fit$lambda)
  expect_lt(sd(fitted(fit) - fitted(exact)), 0.02 * sd(data$y))
})

test_that("the pivoted Cholesky factor and its inverse match LAPACK's, across panel boundaries", {
  set.seed(1)
  for (size in c(1, 63, 64, 65, 129, 500)) {
    gram <- crossprod(matrix(rnorm(2 * size^2), 2 * size))
    actual <- compute_pivoted_cholesky(gram, rep(1, size), threads = 2)
    expected <- chol(gram, pivot = TRUE)
    expect_identical(actual$pivots, attr(expected, "pivot"))
    upper <- t(actual$factor[actual$pivots, , drop = FALSE])
    expect_close(c(upper), c(expected), 1e-12)
    expect_close(.Call(ffi_invert_upper, upper, 2), backsolve(upper, diag(size)), 1e-12)
    expect_identical(compute_pivoted_cholesky(gram, rep(1, size), threads = 1), actual)
  }
})

test_that("the pivoted Cholesky factor stops at the matrix's rank", {
  set.seed(1)
  for (rank in c(0, 1, 64, 70)) {
    gram <- tcrossprod(matrix(rnorm(150 * rank), 150))
    actual <- compute_pivoted_cholesky(gram)
    expect_length(actual$pivots, rank)
    expect_equal(tcrossprod(actual$factor), gram)
  }
})
