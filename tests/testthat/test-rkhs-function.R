test_that("a function matches the case worked by hand", {
  # Under (x z + 1)^2, 2 k(., 1) - k(., 2) = 2 (x + 1)^2 - (2 x + 1)^2 = 1 - 2 x^2.
  f <- rkhs_function(kernel_polynomial(2), c(1, 2), c(2, -1))
  expect_equal(f(c(0, 1, 3)), c(1, -1, -17))
  # The features are (x^2, sqrt(2) x, 1), so the squared norm is 4 + 0 + 1.
  expect_equal(rkhs_norm(f), sqrt(5))
  expect_equal(rkhs_inner(f, rkhs_function(f, 3)), -17)
  expect_equal(f$centers, c(1, 2))
  expect_equal(coef(f), c(2, -1))
  expect_equal(f$kernel, kernel_polynomial(2))
  expect_output(print(f), "1 input, with 2 centres\nKernel: polynomial")
  expect_equal(integrate(f, 0, 1)$value, 1 / 3)
})

test_that("values, arithmetic and inner products match every kernel's definition", {
  set.seed(1)
  x <- sample_points(14)
  z <- rbind(sample_points(9), x[1:3, ])
  new <- sample_points(5)
  for (case in make_kernel_cases()) {
    a <- sample_finite_norm_alpha(case, x)
    b <- sample_finite_norm_alpha(case, z)
    f <- rkhs_function(case$kernel, x, a)
    g <- rkhs_function(case$kernel, z, b)
    values <- cbind(case$define(new, x) %*% a, case$define(new, z) %*% b)
    expect_close(f(new), values[, 1], 1e-11)
    expect_close((-(2 * f - g / 4) + f * 3)(new), values %*% c(1, 0.25), 1e-11)
    expect_close(rkhs_inner(f, g), a %*% case$define(x, z) %*% b, 1e-9)
    both <- rbind(x, z)
    expect_close(rkhs_norm(f - g)^2, c(a, -b) %*% case$define(both, both) %*% c(a, -b), 1e-9)
    expect_identical(rkhs_norm(f - f), 0)
    expect_equal(nrow((f + g)$centers), 23)
  }
})

test_that("a fit's function is K alpha and has the fit's norm, under every kernel", {
  set.seed(2)
  x <- sample_points(40)
  y <- sin(2 * x[, 1]) + x[, 2] + rnorm(40, sd = 0.1)
  weights <- rep(c(1, 2, 0, 0.5), 10)
  new <- rbind(sample_points(6), 3)
  for (case in make_kernel_cases()) {
    for (loss in list(loss_squared(), loss_epsilon(0.1), loss_huber(0.1))) {
      fit <- fit_rkhs(x, y, case$kernel, loss, 0.05, weights = weights, scale = FALSE)
      g <- as_rkhs_function(fit)
      alpha <- coef(fit, "kernel")
      expect_close(g(new), case$define(new, x) %*% alpha, 1e-7)
      expect_close(rkhs_norm(g), rkhs_norm(fit), 1e-7)
      reference <- rkhs_function(case$kernel, x, alpha)
      expect_close(rkhs_inner(reference, fit), rkhs_norm(fit)^2, 1e-7)
      expect_close((reference - g)(new), numeric(7), 1e-7, size = max(abs(g(new))))
    }
  }
})

test_that("a fit's function takes raw inputs, and needs no null-space or offset variable", {
  data <- simulate_mixed_data()
  fit <- fit_ridge(y ~ log(w) + poly(u, 2) + offset(v), data, lambda = 0.1, null_space = ~group)
  g <- as_rkhs_function(fit)
  null <- model.matrix(~group, data) %*% coef(fit, "null")
  expect_close(g(data[c("u", "w")]) + null + data$v, fitted(fit))
  expect_close(rkhs_inner(g, rkhs_function(fit, data[7, ])), g(data[7, ]))
  expect_classed_error(g + rkhs_function(fit$kernel, matrix(1, 1, 3)), "different_spaces")
  inputs <- list(y = data$y, both = cbind(data$u, data$v), w = data$w)
  fit <- fit_ridge(y ~ both, inputs, lambda = 0.1, null_space = ~ 0 + w)
  expect_close(as_rkhs_function(fit)(inputs$both) + coef(fit, "null") * data$w, fitted(fit))
})

test_that("a fit's function keeps its digits where summing the alphas would not", {
  set.seed(3)
  x <- sample_points(200)
  y <- drop(x %*% 1:3) + rnorm(200)
  fit <- fit_ridge(x, y, 4 * kernel_linear(), 1e-12, scale = FALSE)
  slopes <- coef(lm(y ~ x))[-1]
  expect_close(as_rkhs_function(fit)(x), x %*% slopes)
  expect_close(rkhs_inner(fit, fit), sum(slopes^2) / 4)
  data <- simulate_sine(50000)
  data$x <- 1.7e9 + 1e6 * data$x
  fit <- fit_spline(y ~ x, data)
  line <- coef(fit, "null")
  expect_close(as_rkhs_function(fit)(data$x) + line[1] + line[2] * data$x, fitted(fit))
  expect_close(rkhs_norm(2 * as_rkhs_function(fit)), 2 * rkhs_norm(fit), 1e-7)
})

test_that("splines with different knots have the inner product of their sums", {
  data <- simulate_sine(60)
  fits <- lapply(list(1:40, 25:60), function(rows) {
    fit_ridge(y ~ x, data[rows, ], 3 * kernel_spline(), 0.01)
  })
  gram <- 3 * compute_cubic_gram(data$x[1:40], data$x[25:60])
  exact <- coef(fits[[1]], "kernel") %*% gram %*% coef(fits[[2]], "kernel")
  expect_close(rkhs_inner(fits[[1]], fits[[2]]), exact)
  scaled <- fit_spline(y ~ x, data, scale = TRUE)
  expect_close(rkhs_inner(scaled, scaled), rkhs_norm(scaled)^2)
})

test_that("a fit with several functions gives a named list of them", {
  for (loss in list(loss_hinge(), loss_logistic())) {
    for (kernel in list(kernel_gaussian(2), kernel_linear())) {
      fit <- fit_rkhs(Species ~ ., iris, kernel, loss, 0.1)
      functions <- as_rkhs_function(fit)
      link <- predict(fit, iris, "link")
      expect_named(functions, colnames(link))
      values <- vapply(functions, function(g) g(iris), numeric(150))
      expect_close(values + rep(coef(fit, "null"), each = 150), link)
    }
  }
  expect_classed_error(rkhs_inner(fit, fit), "argument", "several functions")
})

test_that("kernels that differ only in their transforms have different spaces", {
  make_kernel <- function(lengthscale = 1, unit = 1, ...) {
    kernel <- kernel_gaussian(lengthscale)
    kernel$transform <- modifyList(list(...), x = new_transform(
      c("wt", "hp"), c(1L, 1L), c("asinh", "sigmoid"), unit * c(0, 1), unit * c(1, 2), c(1, 3)
    ))
    kernel
  }
  rows <- mtcars[1:3, c("wt", "hp")]
  f <- rkhs_function(make_kernel(), rows)
  others <- list(
    kernel_gaussian(1), make_kernel(column = 1:2), make_kernel(shape = c("asinh", "asinh")),
    make_kernel(center = c(0, 2)), make_kernel(width = c(1, 3)), make_kernel(amplitude = c(1, 2))
  )
  for (kernel in others) expect_classed_error(f + rkhs_function(kernel, rows), "different_spaces")

  # The fit's kernel in the columns' own units, and in the other order.
  g <- as_rkhs_function(fit_ridge(mpg ~ wt + hp, mtcars, make_kernel(), 0.1))
  own_units <- make_kernel(
    c(hp = sd(mtcars$hp), wt = 1), sd(mtcars$wt), center = mean(mtcars$wt) + sd(mtcars$wt) * 0:1
  )
  h <- rkhs_function(own_units, rows[2:1], 1:3)
  expect_close(rkhs_inner(g, h), sum(1:3 * g(rows)))
  expect_close((h + g)(mtcars), g(mtcars) + h(mtcars))
})

test_that("spaces are the same when their kernels are, however they were written", {
  fit <- fit_ridge(mpg ~ wt + hp, mtcars, kernel_matern(2), 0.1)
  g <- as_rkhs_function(fit)
  own_units <- kernel_matern(2 * c(sd(mtcars$hp), sd(mtcars$wt)))
  h <- rkhs_function(own_units, as.matrix(mtcars[1:3, c("hp", "wt")]), 1:3)
  expect_close((h + g)(mtcars), g(mtcars) + h(mtcars))
  expect_close(rkhs_inner(g, h), sum(1:3 * g(mtcars[1:3, ])))
  expect_close(rkhs_inner(h, g), sum(1:3 * g(mtcars[1:3, ])))
  unscaled <- rkhs_function(fit$kernel, mtcars[1:3, c("wt", "hp")])
  expect_classed_error(g + unscaled, "different_spaces", "on standardised columns and matern")
  expect_classed_error(g + rkhs_function(own_units, cars), "different_spaces", "`speed`")
  make_brownian_kernel <- function(start) {
    kernel_custom(function(x, z) start + outer(x[, 1], z[, 1], pmin))
  }
  kernels <- list(
    kernel_gaussian(1), kernel_gaussian(1 + 1e-9), 2 * kernel_gaussian(1), kernel_laplace(1),
    kernel_periodic(2, 1), kernel_periodic(3, 1), kernel_linear(), kernel_polynomial(1, 1),
    make_brownian_kernel(0), make_brownian_kernel(1), kernel_gaussian(1) + kernel_linear(),
    kernel_spline()
  )
  for (pair in asplit(combn(length(kernels), 2), 2)) {
    functions <- lapply(kernels[pair], rkhs_function, 1)
    expect_classed_error(functions[[1]] + functions[[2]], "different_spaces")
  }
  expect_equal(
    rkhs_inner(
      rkhs_function(make_brownian_kernel(1), 2), rkhs_function(make_brownian_kernel(1), 3)
    ), 3
  )
})

test_that("the order of terms, columns and levels does not matter, but the class of a time does", {
  k <- kernel_gaussian(1)
  line <- kernel_linear()
  compute_inner_product <- function(a, b) rkhs_inner(rkhs_function(a, 1), rkhs_function(b, 2))
  expect_equal(compute_inner_product(k + line * k, k * line + k), 3 * exp(-1 / 2))
  expect_equal(compute_inner_product(k + k, 2 * k), 2 * exp(-1 / 2))
  expect_classed_error(compute_inner_product(k * k * line, k * line * line), "different_spaces")
  a <- fit_ridge(mpg ~ log(wt) + hp, mtcars, k, 1)
  expect_close(rkhs_inner(a, update(a, . ~ hp + log(wt))), rkhs_norm(a)^2)
  expect_classed_error(rkhs_inner(a, update(a, subset = 1:20)), "different_spaces", "scale = FALSE")
  for (kernel in list(k, line)) {
    all <- fit_ridge(Sepal.Length ~ Species, iris, kernel, 1, scale = FALSE)
    subset_fit <- update(all, subset = 51:150)
    gram <- kernel_matrix(kernel, iris$Species, iris$Species[51:150])
    exact <- coef(all, "kernel") %*% gram %*% coef(subset_fit, "kernel")
    expect_close(c(rkhs_inner(all, subset_fit), rkhs_inner(subset_fit, all)), c(exact, exact))
    total <- as_rkhs_function(subset_fit) + as_rkhs_function(all)
    expect_close(total(iris), as_rkhs_function(all)(iris) + gram %*% coef(subset_fit, "kernel"))
  }
  day <- as.Date("2020-01-01")
  expect_classed_error(
    rkhs_function(k, day) + rkhs_function(k, as.POSIXct(day)), "different_spaces"
  )
})

test_that("polynomial kernels keep their digits far from the origin and near interpolation", {
  line <- kernel_linear()
  gap <- mean_embedding(1.7e9 + 1:10, line) - mean_embedding(1.7e9 + 6:15, line)
  expect_close(rkhs_norm(gap), 5, 1e-6)
  half <- fit_ridge(mpg ~ wt + hp, mtcars[1:16, ], line, 1e-12, scale = FALSE)
  slopes <- lapply(list(1:16, 1:32), function(rows) coef(lm(mpg ~ wt + hp, mtcars[rows, ]))[-1])
  for (formula in c(mpg ~ wt + hp, mpg ~ hp + wt)) {
    all <- fit_ridge(formula, mtcars, line, 1e-12, scale = FALSE)
    expect_close(rkhs_inner(half, all), sum(slopes[[1]] * slopes[[2]]))
    expect_close(rkhs_inner(all, half), sum(slopes[[1]] * slopes[[2]]))
  }
})

test_that("a function's parts can be read, and hold only what its kernel sees", {
  f <- rkhs_function(kernel_gaussian(1, columns = "wt"), mtcars[1:2, ], 3:4)
  expect_equal(f$centres, data.frame(wt = mtcars$wt[1:2]))
  expect_equal(c(f$coef, f[["coefficients"]]), c(3, 4, 3, 4))
  expect_equal(predict(f, mtcars), f(mtcars))
  expect_classed_error(f$alpha, "argument", "coefficients")
  nonsyntactic <- setNames(data.frame(1, 2), c("..1", "a b"))
  expect_equal(rkhs_function(kernel_linear(), nonsyntactic)(nonsyntactic), 5)
})

test_that("functions take factors, dates, strings, lists and missing values", {
  k <- kernel_gaussian(1)
  f <- rkhs_function(k, factor(c("a", "b")), 1:2) + rkhs_function(k, c("c", "a"), 3:4)
  cross_kernel <- exp(-1 / 2)
  expect_equal(f(c("a", NA, "new")), c(5 + 5 * cross_kernel, NA, 10 * cross_kernel))
  expect_equal(as.character(f$centers), c("a", "b", "c"))
  days <- as.Date("2020-01-01") + 0:1
  f <- rkhs_function(k, days) - rkhs_function(k, days[1])
  expect_equal(f(days), c(cross_kernel, 1))
  expect_equal(f$centers, days)
  expect_identical(f(days[0]), numeric())
  shared <- kernel_custom(function(x, z) {
    outer(x, z, Vectorize(function(a, b) length(intersect(a, b))))
  })
  f <- rkhs_function(shared, list(1:3, 3:4), c(1, 2)) + rkhs_function(shared, list(4:5))
  expect_equal(f(list(3, 4:5)), c(3, 4))
  expect_equal(rkhs_norm(f)^2, sum(c(1, 1, 3, 3, 1)^2))
  fit <- fit_ridge(y ~ u + group, simulate_mixed_data(), lambda = 1)
  expect_classed_error(as_rkhs_function(fit)(data.frame(u = 1, group = "z")), "new_level", "\"z\"")
})

test_that("a saved function works in a new process and captures no other data", {
  f <- local({
    large_vector <- runif(1e6)
    rkhs_function(kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin)), large_vector[1] + 1:2)
  })
  expect_lt(length(serialize(f, NULL)), 8e6 / 2)
  file <- tempfile()
  saveRDS(f, file)
  expect_equal(run_in_new_process(sprintf("cat(readRDS(%s)(0.5))", deparse(file))), "1")
})

test_that("a mean embedding takes means, and weights count as repeats", {
  set.seed(4)
  x <- sample_points(30)
  for (case in make_definite_cases()) {
    f <- rkhs_function(case$kernel, sample_points(4), rnorm(4))
    expect_close(rkhs_inner(f, mean_embedding(x, case$kernel)), mean(f(x)), 1e-11)
  }
  k <- kernel_laplace(1)
  expect_equal(rkhs_norm(mean_embedding(1:3, k, c(2, 0, 1)) - mean_embedding(c(1, 3, 1), k)), 0)
  first <- mean_embedding(x)
  expect_equal(first$kernel$lengthscale, median(dist(x)))
  expect_equal(mean_embedding(x[1:5, ], first)$kernel, first$kernel)
})

test_that("bad functions and bad arithmetic are rejected by cause", {
  k <- kernel_gaussian(1)
  f <- rkhs_function(k, 1:3)
  expect_classed_error(rkhs_function(kernel_gaussian(), 1), "kernel", "lengthscale")
  expect_classed_error(rkhs_function(k), "argument", "`centers` is missing")
  expect_classed_error(rkhs_function(k, 1:3, 1:2), "length", "`centers` has 3")
  expect_classed_error(rkhs_function(k, 1:2, c(1, NA)), "not_finite", "coefficients")
  expect_classed_error(rkhs_function(k, c(1, NA)), "missing_value", "row 2")
  expect_classed_error(rkhs_function(k, c(1, Inf)), "not_finite", "`centers`")
  expect_classed_error(rkhs_function(k, numeric()), "no_rows")
  expect_classed_error(rkhs_function(kernel_precomputed(), diag(2)), "kernel", "kernel_custom")
  expect_classed_error(f(cbind(1, 2)), "missing_column", "`x` has 2 columns")
  for (code in expression(f * f, f + 1, 1 / f, f / 0, f * 1:2, f * NA, f == f, !f)) {
    expect_classed_error(eval(code), "argument", "combine only")
  }
  expect_classed_error(rkhs_inner(f, sin), "argument", "`g`")
  expect_classed_error(as_rkhs_function(sin), "argument")
  expect_classed_error(mean_embedding(1:3, kernel_spline()), "kernel", "conditionally")
  expect_classed_error(mean_embedding(1:3, k, c(1, -1, 1)), "weights")
  expect_classed_error(
    rkhs_norm(rkhs_function(kernel_spline(), 1:2, c(1, -1))), "infinite_norm", "`x`"
  )
  padded <- rkhs_function(kernel_spline(), c(0, 1, 1e7), c(1, -1, 0))
  expect_classed_error(rkhs_norm(padded), "infinite_norm")
  expect_classed_error(f - fit_ridge(1:3, 1:3), "argument", "as_rkhs_function")
  near <- kernel_custom(function(x, z) abs(outer(x[, 1], z[, 1], "-")) < 1.5)
  hidden <- rkhs_function(near, c(1:3, 10 * 1:2000), c(1, -1.4, 1, rep(1e-4, 2000)))
  expect_classed_error(rkhs_norm(hidden), "indefinite")
  indefinite <- kernel_custom(function(x, z) abs(outer(x[, 1], z[, 1], "-")))
  expect_classed_error(rkhs_norm(rkhs_function(indefinite, 1:2)), "indefinite")
})
