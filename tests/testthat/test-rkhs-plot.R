test_that("a function's curve shows its values, its corners and its tails", {
  f <- rkhs_function(kernel_laplace(0.5), c(0.1234, 2), c(1, -1))
  curves <- record_plot_xy({
    plot(f, main = "Title", col = 2)
    lines(2 * f, lty = 2)
  })
  expect_equal(range(curves[[1]]$x), c(0.1234 - 1.5, 2 + 1.5))
  expect_true(0.1234 %in% curves[[1]]$x)
  expect_close(curves[[1]]$y, f(curves[[1]]$x))
  expect_close(curves[[2]]$y, 2 * f(curves[[2]]$x))
  expect_equal(range(record_plot_xy(plot(f, xlim = c(5, 6)))[[1]]$x), c(5, 6))
  curves <- record_plot_xy({
    plot(f, 0.01, 100, log = "x")
    plot(f, to = 1, add = TRUE)
  })
  expect_equal(c(range(curves[[1]]$x), max(curves[[2]]$x)), c(0.01, 100, 1))
  expect_lt(max(diff(log(curves[[1]]$x)), diff(log(curves[[2]]$x))), 0.02)
  expect_classed_error(plot(f, xlim = c(NA, 3)), "plot", "finite")
  expect_equal(range(record_plot_xy(plot(rkhs_function(kernel_linear(), 1)))[[1]]$x), c(0, 2))
})

test_that("a fit's function is drawn against the raw variable", {
  data <- transform(simulate_sine(40), day = as.Date("2020-01-01") + round(300 * x))
  for (formula in c(y ~ x, y ~ log(x), y ~ day)) {
    for (fit in list(fit_spline(formula, data), fit_ridge(formula, data))) {
      g <- as_rkhs_function(fit)
      curve <- record_plot_xy(plot(g))[[1]]
      expect_equal(range(curve$x), range(as.double(data[[all.vars(formula)[2]]])))
      expect_close(curve$y, g(curve$x))
    }
  }
})

test_that("more inputs give a surface or panels, and unordered inputs an error", {
  f <- mean_embedding(iris, kernel_gaussian(1))
  panels <- record_plot_xy(plot(f))
  expect_length(panels, 4)
  fixed_inputs <- data.frame(
    lapply(iris[1:4], function(x) sort(x)[75]), Species = "setosa"
  )[rep(1, 100), ]
  expect_close(panels[[2]]$y, f(transform(fixed_inputs, Sepal.Width = panels[[2]]$x)))
  sites <- record_plot_xy(plot(f, predictors = c("Petal.Length", "Petal.Width")), "p")[[1]]
  expect_equal(sites$x, iris$Petal.Length)
  expect_classed_error(plot(f, predictors = "Species"), "missing_column")
  expect_classed_error(lines(f), "plot", "one numeric input")
  words <- rkhs_function(kernel_custom(function(x, z) outer(x, z, "==")), c("a", "b"))
  expect_classed_error(plot(words), "plot", "no order")
})

test_that("expansions plot their scores and eigenvalues", {
  pca <- kernel_pca(iris[1:4], rank = 3)
  points <- record_plot_xy(plot(pca, c(3, 1), col = iris$Species), "p")[[1]]
  expect_equal(cbind(points$x, points$y), unname(pca$scores[, c(3, 1)]))
  expect_classed_error(plot(pca, 3:4), "plot", "3 components")
  expansion <- mercer_expansion(kernel_laplace(1), 1:20)
  expect_equal(record_plot_xy(plot(expansion), "o")[[1]]$y, expansion$values)
})
