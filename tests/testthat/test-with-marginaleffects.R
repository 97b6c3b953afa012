test_that("marginaleffects matches predict() and marginal_effects()", {
  skip_if_not_installed("marginaleffects")
  # marginaleffects 1.0.0 calls `%||%` without importing it, and base R has it only from 4.4.
  operators <- list(`%||%` = function(x, y) if (is.null(x)) y else x)
  attach(operators, name = "null_default", warn.conflicts = FALSE)
  on.exit(detach("null_default"))
  data <- transform(mtcars[1:16, ], am = factor(am))
  fits <- list(
    fit_ridge(mpg ~ wt + am, data, lambda = 0.3),
    fit_spline(carb ~ wt, data, null_space = ~am, family = poisson, lambda = 0.1)
  )
  grid <- data.frame(wt = c(2.5, 7), am = factor(0:1))
  for (fit in fits) {
    result <- call_marginaleffects(fit, marginaleffects::predictions, newdata = grid)
    expected <- predict(fit, grid, se.fit = TRUE)
    expect_equal(result$estimate, unname(expected$fit))
    expect_equal(result$std.error, unname(expected$se.fit), tolerance = 1e-3)
    expected <- marginal_effects(fit)
    result <- call_marginaleffects(fit, marginaleffects::avg_slopes, variables = "wt")
    expect_equal(result$estimate, expected$estimate[expected$term == "wt"], tolerance = 1e-3)
    expect_equal(result$std.error, expected$std.error[expected$term == "wt"], tolerance = 1e-3)
    result <- call_marginaleffects(fit, marginaleffects::avg_comparisons, variables = "am")
    expect_equal(result$std.error, expected$std.error[expected$term == "am"], tolerance = 1e-3)
  }
  expect_error(marginaleffects::avg_slopes(fit), "not supported")
})
