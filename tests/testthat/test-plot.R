test_that("the curve is the prediction, against the variable as it is in the data", {
  data <- transform(simulate_sine(60), day = as.Date("2020-01-01") + round(300 * x))
  for (formula in c(y ~ x, y ~ log(x), y ~ poly(x, 2), y ~ day)) {
    for (fit in list(fit_spline(formula, data), fit_ridge(formula, data))) {
      curves <- record_plot_xy({
        plot(fit, main = "Title", col = 2)
        lines(fit, lty = 2)
      })
      expect_length(curves, 2)
      expect_identical(curves[[1]], curves[[2]])
      expect_equal(range(curves[[1]]$x), range(as.double(data[[all.vars(formula)[2]]])))
      expect_close(curves[[1]]$y, predict(fit, curves[[1]]$x))
    }
  }
})

test_that("a transformation that depends on other rows is drawn on its own scale", {
  expect_equal(
    range(record_plot_xy(plot(fit_spline(y ~ rank(x), simulate_sine(30))))[[1]]$x), c(1, 30)
  )
})

test_that("many predictors get a panel each, and the layout is restored", {
  data <- simulate_mixed_data(61)
  fit <- fit_ridge(y ~ ., data)
  curves <- record_plot_xy({
    before <- par("mfrow", "mar", "oma", "cex")
    plot(fit, main = "Effects")
    expect_identical(par("mfrow", "mar", "oma", "cex"), before)
  })
  expect_length(curves, 3)
  modal_level <- names(which.max(table(data$group)))
  fixed_inputs <- data.frame(
    u = curves[[1]]$x, v = median(data$v), w = median(data$w), group = modal_level
  )
  expect_close(curves[[1]]$y, predict(fit, fixed_inputs))
  expect_length(record_plot_xy(plot(fit, predictors = "v")), 1)
  expect_length(record_plot_xy(plot(fit_ridge(matrix(rnorm(61 * 30), 61), data$y))), 16)
  expect_classed_error(record_plot_xy(lines(fit)), "plot", "predictors")
  expect_classed_error(record_plot_xy(plot(fit, predictors = "z")), "missing_column")
})

test_that("groups, surfaces, residuals and several responses are drawn", {
  data <- simulate_mixed_data()
  expect_length(record_plot_xy(plot(fit_spline(y ~ u, data, null_space = ~group))), 3)
  expect_equal(
    record_plot_xy(plot(fit_spline(y ~ u + v, data)), "p"), list(list(x = data$u, y = data$v))
  )
  fit <- fit_spline(cbind(y, v) ~ u, data, weights = w)
  points <- record_plot_xy(plot(fit, "residuals", response = "v"), "p")[[1]]
  expect_close(points$y, residuals(fit)[, "v"] * sqrt(data$w))
  given <- fit_ridge(compute_gaussian_gram(data$u, data$u, 0.3), data$y, kernel_precomputed())
  expect_equal(record_plot_xy(plot(given), "p"), list(list(x = fitted(given), y = data$y)))
})

test_that("a large plot thins crowded points but keeps an outlier", {
  data <- simulate_sine(2e5)
  data$y[77] <- 9
  points <- record_plot_xy(plot(fit_spline(y ~ x, data)), "p")[[1]]
  expect_lt(length(points$y), 30000)
  expect_identical(max(points$y), 9)
})

test_that("factors made in the formula, unused columns, dates and map coordinates are drawn", {
  expect_length(record_plot_xy(plot(fit_ridge(mpg ~ factor(cyl) + wt, mtcars))), 3)
  data <- transform(simulate_mixed_data(), day = .Date(18000 + round(400 * u)), north = 5e6 + v)
  expect_length(record_plot_xy(plot(fit_ridge(y ~ day + north, data)), "p"), 1)
  above <- transform(data, top = u + w / 10) # the logarithm is undefined on half the plane
  expect_length(record_plot_xy(plot(fit_spline(y ~ log(top - u), above))), 1)
  fit <- fit_ridge(y ~ u + group, data, kernel_gaussian(columns = "u"), null_space = ~group)
  curve <- record_plot_xy(plot(fit))[[2]]
  expect_close(curve$y, predict(fit, data.frame(u = curve$x, group = "b")))
  expect_equal(
    range(record_plot_xy(plot(fit_spline(y ~ u, data), xlim = c(-1, 2)))[[1]]$x), c(-1, 2)
  )
})

test_that("a curve is on its loss's own scale, and every quantile is drawn", {
  data <- simulate_two_classes()
  make_curve_data <- function(curve) data.frame(u = curve$x, w = 1)
  quantiles <- fit_spline(y ~ u, data, loss_quantile(c(0.1, 0.5, 0.9)))
  curves <- record_plot_xy(plot(quantiles))
  expect_close(
    sapply(curves, `[[`, "y")[, c(2, 1, 3)], predict(quantiles, make_curve_data(curves[[1]]))
  )
  counts <- fit_spline(ceiling(exp(y)) ~ u + offset(log(w)), data, loss_family(poisson))
  expect_close(record_plot_xy(plot(counts), "p")[[1]]$y, ceiling(exp(data$y)) / data$w)
  for (fit in list(counts, fit_spline(class ~ u, data), fit_svm(class ~ u, data))) {
    curve <- record_plot_xy(plot(fit))[[1]]
    type <- if (is.null(fit$gap)) "response" else "link"
    expect_close(curve$y, predict(fit, make_curve_data(curve), type))
  }
  pairs <- fit_svm(Species ~ Petal.Length, iris)
  expect_identical(record_plot_xy(plot(pairs, response = 3), "p")[[1]]$y, rep(c(-1, 1), each = 50))
})

# The x and y of each polygon that a plot drew.
record_bands <- function(code) {
  steps <- Filter(function(step) identical(step[[1]]$name, "C_polygon"), record_plot_calls(code))
  lapply(steps, function(step) list(x = step[[2]], y = step[[3]]))
}

test_that("a band is the interval that predict() gives, or the tube", {
  data <- simulate_sine(60)
  get_band_limits <- function(band) {
    cbind(head(band$y, length(band$y) / 2), rev(tail(band$y, length(band$y) / 2)))
  }
  get_band_x <- function(band) head(band$x, length(band$x) / 2)
  for (fit in list(fit_spline(y ~ x, data), fit_ridge(y ~ log(x), data))) {
    for (arguments in list(list(), list(interval = "prediction", level = 0.8), list(deriv = 1))) {
      band <- record_bands(do.call(plot, c(list(fit, ylim = c(-1e4, 1e4)), arguments)))[[1]]
      arguments$interval <- arguments$interval %||% "confidence"
      expect_close(
        get_band_limits(band),
        do.call(predict, c(list(fit, get_band_x(band)), arguments))[, -1]
      )
    }
    expect_length(record_bands(plot(fit, interval = "none")), 0)
    errors <- record_plot_xy(plot(fit, "se"))[[1]]
    expect_close(errors$y, predict(fit, errors$x, se.fit = TRUE)$se.fit)
  }
  expect_length(
    record_bands(
      plot(
        fit_spline(
          GAG ~ Age, data.frame(Age = 1:9, GAG = c(9, 3, 5, 1, 2, 0.2, 1, 0.3, 0.9)), df = 3
        ),
        log = "y"
      )
    ),
    1
  )
  expect_classed_error(plot(fit, "terms", deriv = 1), "unsupported")
  svr <- fit_svr(y ~ x, data, lambda = 0.1, epsilon = 0.2)
  tube <- record_bands(plot(svr))[[1]]
  expect_close(get_band_limits(tube), outer(predict(svr, get_band_x(tube)), c(-0.2, 0.2), "+"))
  median <- fit_spline(y ~ x, data, loss_quantile(), 1e-3)
  band <- record_bands(plot(median))[[1]]
  expected <- predict(median, get_band_x(band), interval = "confidence")
  expect_close(get_band_limits(band), expected[, c("lwr", "upr")])
  nonsmooth <- fit_ridge(y ~ x, data, kernel_laplace())
  expect_length(record_bands(plot(nonsmooth, deriv = 1)), 0)
  expect_classed_error(record_plot_xy(plot(nonsmooth, "se", deriv = 1)), "unsupported", "too rough")
})

test_that("regions, terms and the tuning curve show the fit's own numbers", {
  fit <- fit_svm(Species ~ Petal.Length + Petal.Width, iris, kernel_gaussian(1), 0.1)
  image <- Find(function(step) identical(step[[1]]$name, "C_image"), record_plot_calls(plot(fit)))
  midpoints <- lapply(image[2:3], function(edges) edges[-1] - diff(edges) / 2)
  cells <- expand.grid(Petal.Length = midpoints[[1]], Petal.Width = midpoints[[2]])
  expect_equal(c(image[[4]]) + 1, as.integer(predict(fit, cells)))
  data <- simulate_mixed_data()
  additive <- fit_ridge(y ~ u + v, data, kernel_spline(columns = "u") + kernel_linear("v"))
  curves <- record_plot_xy(plot(additive, "terms"))
  expect_length(record_bands(plot(additive, "terms")), 2)
  expect_close(curves[[1]]$y, predict(additive, data.frame(u = curves[[1]]$x, v = 9), "terms")[, 1])
  fit <- fit_ridge(y ~ u, data, criterion = "reml")
  curves <- record_plot_xy(plot(fit, "tuning"), "o")
  best <- vapply(curves, function(curve) curve$x[which.min(curve$y)], 1)
  expect_close(best / c(fit$lambda, fit$kernel$lengthscale), c(1, 1), 1e-3)
  x <- sample_points(400, 4)
  # The block likelihood is not the fit's criterion, so only lambda has a curve.
  auto <- fit_rkhs(x, sin(2 * x[, 1]) + rnorm(400))
  curves <- record_plot_xy(plot(auto, "tuning"), "o")
  expect_length(curves, 1)
  expect_close(curves[[1]]$x[which.min(curves[[1]]$y)], auto$lambda, 1e-3)
  expect_length(record_bands(plot(fit_rkhs(Species ~ ., iris, kernel_gaussian(1.4)))), 0)
  expect_classed_error(plot(fit_spline(y ~ u, data, lambda = 1), "tuning"), "plot", "Nothing")
})

test_that("a surface is blank far from the data", {
  set.seed(1)
  data <- data.frame(u = runif(300), v = runif(300))
  data <- transform(data[data$u + data$v < 1, ], y = u * v)
  fit <- fit_ridge(y ~ u + v, data, kernel = kernel_matern(1), lambda = 0.1)
  for (which in c("fit", "se")) {
    steps <- record_plot_calls(plot(fit, which))
    contour <- Find(function(step) identical(step[[1]]$name, "C_contour"), steps)
    cells <- as.matrix(expand.grid(contour[[2]], contour[[3]]))
    ranges <- c(diff(range(data$u)), diff(range(data$v)))
    distances <- apply(compute_distances(cells, as.matrix(data[1:2]), ranges), 1, min)
    expect_true(all(is.na(contour[[4]][distances > 0.12])))
    expect_false(anyNA(contour[[4]][distances < 0.08]))
  }
})
