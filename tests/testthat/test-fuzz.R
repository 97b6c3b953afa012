# A few seeds of each generator. tools/fuzz.R runs as many cases as you like.

expect_no_wrong <- function(outcomes, seeds = seq_along(outcomes)) {
  wrong <- startsWith(outcomes, "WRONG")
  expect_identical(sprintf("seed %d: %s", seeds[wrong], outcomes[wrong]), character())
}

test_that("random problems in any units are solved, and alike by two back ends", {
  skip_on_cran()
  seeds <- c(1:300, 7345, 22451, 81670)
  outcomes <- vapply(seeds, run_problem_trial, "")
  expect_no_wrong(outcomes, seeds)
  expect_gt(mean(outcomes == "right"), 0.9)
})

test_that("the optimality check of random problems detects a fit that is slightly off", {
  skip_on_cran()
  for (seed in 1:12) {
    problem <- sample_problem(seed)
    solution <- solve_problem(problem, "direct", 0.1)
    solution$link[1] <- solution$link[1] + 1e-3
    expect_gt(max(compute_problem_violations(problem, solution)), 1e-6)
  }
})

test_that("malformed arguments are rejected by class, or give a usable result", {
  skip_on_cran()
  objects <- make_call_objects()
  for (call in valid_calls) expect_identical(classify_outcome(eval(call, objects)), "accepted")
  expect_classed_error(kernel_matrix(x = 1:3), "argument", "`kernel`")
  expect_no_wrong(suppressMessages(vapply(1:1500, run_call_trial, "", objects)))
})

test_that("a fit with a wrong type or shape is a classed error, and no value crashes R", {
  skip_on_cran()
  skip_if_not_installed("survival")
  cases <- make_fixture_cases()
  outcomes <- vapply(1:500, run_mutation_trial, "", cases)
  expect_no_wrong(outcomes)
  expect_gt(mean(outcomes == "representer_error_format"), 0.5)
  expect_length(vapply(1:300, run_mutation_trial, "", cases, value_mutations), 300)
})

test_that("a damaged transform is a classed error, in a fit or in its kernel alone", {
  skip_on_cran()
  case <- readRDS(test_path("fixtures", "format-3-0.7.0.rds"))$auto
  outcomes <- vapply(1:200, run_transform_trial, "", case)
  expect_no_wrong(outcomes)
  expect_gt(mean(outcomes %in% c("representer_error_format", "representer_error_kernel")), 0.5)
})

test_that("a multinomial warns when the null space separates any one of its classes", {
  for (seed in c(68658, 84967)) {
    problem <- sample_problem(seed)
    expect_identical(problem$name, "multinomial")
    expect_warning(
      solve_problem(problem, "auto", problem$lambda),
      class = "representer_warning_no_minimiser"
    )
  }
})
