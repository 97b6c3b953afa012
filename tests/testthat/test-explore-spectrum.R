test_that("the Brownian kernel has its known eigenvalues and sine eigenfunctions", {
  brownian <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin))
  n <- 1000
  expansion <- mercer_expansion(brownian, (seq_len(n) - 0.5) / n, rank = 5)
  frequency <- (1:5 - 0.5) * pi
  # The midpoint rule is off by frequency^2 / (12 n^2); its own eigenvalues are known too.
  expect_close(expansion$values * frequency^2, rep(1, 5), 2e-5)
  expect_close(expansion$values, 1 / (2 * n * sin(frequency / (2 * n)))^2, 1e-12)
  grid <- seq(0, 1, by = 0.05)
  expect_close(abs(predict(expansion, grid)), abs(sqrt(2) * sin(outer(grid, frequency))), 1e-4)
  expect_equal(expansion$total, 1 / 2)
})

test_that("the Gaussian kernel under a Gaussian measure has a geometric spectrum", {
  # With a = 1 / (4 sd^2), b = 1 / (2 l^2) and A = a + b + sqrt(a^2 + 2 a b), the eigenvalues are
  # sqrt(2 a / A) (b / A)^j, and the first eigenfunction is a multiple of exp(-(A - 2 a - b) x^2).
  a <- 1 / (4 * 1.5^2)
  b <- 1 / (2 * 0.8^2)
  total <- a + b + sqrt(a^2 + 2 * a * b)
  x <- seq(-20, 20, by = 0.05)
  for (rank in list(12, NULL)) {
    expansion <- mercer_expansion(kernel_gaussian(0.8), x, 0.05 * dnorm(x, sd = 1.5), rank)
    expect_close(expansion$values[1:12] / (sqrt(2 * a / total) * (b / total)^(0:11)), rep(1, 12))
    first <- predict(expansion)[, 1]
    expect_close(first / max(first), exp(-(total - 2 * a - b) * x^2))
  }
})

test_that("eigenpairs match a dense decomposition under every kernel, method and instruction set", {
  set.seed(1)
  x <- sample_points(150)
  weights <- replace(runif(150), 1:5, 0)
  streamed <- rkhs_control(max_memory = 3.5e5)
  for_each_instruction_set(function(set) {
    for (case in make_definite_cases()) {
      gram <- case$define(x, x)
      exact <- eigen(gram * sqrt(outer(weights, weights)), TRUE, only.values = TRUE)$values
      for (job in list(list(rank = 4), list(rank = 4, control = streamed), list(rank = 40))) {
        found <- do.call(mercer_expansion, c(list(case$kernel, x, weights), job))
        components <- seq_len(job$rank)
        expect_close(c(found$values, numeric(40))[components], exact[components], 1e-12)
        is_significant <- found$values > 1e-6 * found$values[1]
        phi <- predict(found)[, is_significant, drop = FALSE]
        expect_close(crossprod(phi, weights * phi), diag(sum(is_significant)), 1e-8)
        expect_close(
          gram %*% (weights * phi), phi * rep(found$values[is_significant], each = 150), 1e-8
        )
      }
    }
  })
})

test_that("a whole expansion rebuilds the kernel, and its functions are orthogonal in the RKHS", {
  set.seed(2)
  x <- sample_points(30)
  expansion <- mercer_expansion(kernel_laplace(1), x)
  new <- sample_points(4)
  rebuilt <- predict(expansion, new) %*% (expansion$values * t(predict(expansion)))
  expect_close(rebuilt, exp(-compute_distances(new, x)))
  phi <- as_rkhs_function(expansion)
  expect_close(phi$phi3(new), predict(expansion, new)[, 3])
  expect_close(rkhs_norm(phi$phi2)^2, 1 / expansion$values[2])
  expect_close(rkhs_inner(phi$phi1, phi$phi2), 0, size = 1)
  expect_output(print(expansion), "30 terms from 30 rows.*phi10.*and 20 more")
})

test_that("repeated eigenvalues are all found, and close ones do not stall the search", {
  groups <- factor(rep(1:40, each = 10))
  found <- kernel_pca(groups, kernel_gaussian(1), 15)$values
  expect_close(found, rep((1 - exp(-1 / 2)) / 40, 15))
  expect_close(kernel_pca(1:300, kernel_gaussian(0.01), 5)$values, rep(1 / 300, 5))
  exact <- eigen(compute_gaussian_gram(1:400, 1:400, 1) / 400, TRUE, only.values = TRUE)$values[1:2]
  find_eigenpairs <- function(...) {
    mercer_expansion(kernel_gaussian(1), 1:400, rank = 2, control = rkhs_control(...))
  }
  expect_close(find_eigenpairs(max_iterations = 5)$values, exact, 1e-13)
  expect_close(find_eigenpairs(max_iterations = 5000, max_memory = 1e6)$values, exact, 1e-13)
  expect_warning(
    stalled <- find_eigenpairs(max_iterations = 5, max_memory = 1e6),
    class = "representer_warning_not_converged"
  )
  expect_output(print(stalled), "did not converge")
})

test_that("a low rank gives the same pairs in linear time", {
  set.seed(6)
  x <- rnorm(1000)
  gram <- compute_gaussian_gram(x, x, 1)
  exact <- eigen(double_center_gram(gram) / 1000, TRUE)
  pca <- kernel_pca(x, kernel_gaussian(1), 8)
  expect_close(c(pca$values, pca$total), c(exact$values[1:8], sum(exact$values)), 1e-12)
  expect_close(abs(pca$scores), abs(exact$vectors[, 1:8]) %*% diag(sqrt(1000 * pca$values)))
  expect_close(predict(pca, x), pca$scores)
  # No search over this matrix would fit in the memory allowed.
  large_sample <- qnorm(ppoints(1e5))
  found <- mercer_expansion(
    kernel_gaussian(1), large_sample, control = rkhs_control(max_memory = 1e8)
  )
  expect_close(found$values[1:3], ((sqrt(5) - 1) / 2)^c(1, 3, 5), 1e-5)
})

test_that("small components are kept, and an ill-conditioned kernel is reported", {
  set.seed(7)
  x <- cbind(rnorm(2000, sd = 1e6), rnorm(2000, sd = 0.5))
  expect_close(kernel_pca(x, kernel_linear())$values[2], prcomp(x)$sdev[2]^2 * 0.9995, 1e-3)
  both <- kernel_linear() + kernel_gaussian(50)
  expect_close(kernel_pca(1.7e9 + 1:300, both, 3)$values, kernel_pca(1:300, both, 3)$values)
  expect_warning(kernel_pca(1:50, kernel_gaussian(1e9)), class = "representer_warning_rounding")
})

test_that("linear kernel PCA is prcomp(), however far the data are from the origin", {
  for (scale in c(FALSE, TRUE)) {
    exact <- prcomp(iris[1:4], scale. = scale)
    pca <- kernel_pca(iris[1:4] + 1e5, kernel_linear(), scale = scale)
    expect_close(abs(pca$scores), abs(exact$x))
    expect_close(pca$values / pca$total, exact$sdev^2 / sum(exact$sdev^2))
  }
  expect_equal(pca$scaling$scale, exact$scale)
})

test_that("kernel PCA matches the centred matrix under every kernel, and kernlab", {
  set.seed(3)
  x <- sample_points(120)
  new <- sample_points(5)
  for (case in make_definite_cases()) {
    gram <- case$define(x, x)
    exact <- eigen(double_center_gram(gram), TRUE)
    across <- sweep(case$define(new, x), 2, colMeans(gram))
    for (rank in c(2, 60)) {
      pca <- kernel_pca(x, case$kernel, rank)
      directions <- exact$vectors[, 1:2] / rep(sqrt(exact$values[1:2]), each = 120)
      expect_close(pca$values[1:2], exact$values[1:2] / 120)
      expect_close(pca$total, sum(exact$values) / 120)
      expect_close(abs(predict(pca, new)[, 1:2]), abs(across %*% directions), 1e-8)
      expect_close(predict(pca, x), pca$scores)
    }
  }
  skip_if_not_installed("kernlab")
  expected <- kernlab::kpca(x, kpar = list(sigma = 0.5), features = 5)
  pca <- kernel_pca(x, kernel_gaussian(1), 5)
  expect_close(pca$values, kernlab::eig(expected))
  expect_close(abs(pca$scores), abs(kernlab::rotated(expected)) / sqrt(120))
})

test_that("kernel PCA stops at the rank, fixes its signs and preserves the RNG state", {
  set.seed(4)
  x <- sample_points(500)
  stream <- .Random.seed
  for (rank in list(5, 100, 1e6, NULL)) {
    pca <- kernel_pca(x[, 1:2], kernel_polynomial(2, 0), rank)
    expect_equal(colnames(pca$scores), c("PC1", "PC2", "PC3"))
    expect_true(all(is.finite(pca$scores)))
  }
  pca <- kernel_pca(x)
  expect_identical(.Random.seed, stream)
  expect_identical(kernel_pca(x, control = rkhs_control(threads = 1))$scores, pca$scores)
  expect_true(all(apply(pca$scores, 2, function(s) s[which.max(abs(s))] > 0)))
  expect_close(kernel_pca(x[500:1, ])$scores[500:1, ], pca$scores, 1e-8)
  constant <- kernel_pca(rep(1, 200))
  expect_equal(dim(predict(constant, 1:3)), c(3, 0))
  expect_output(print(constant), "0 kernel principal components")
  expect_length(kernel_pca(x * 1e100, kernel_linear())$values, 3)
})

test_that("new rows are matched by name, keep their order, and may be precomputed", {
  pca <- kernel_pca(iris, rank = 3)
  new <- iris[c(1, 51, 101), 5:1]
  new$Sepal.Width[2] <- NA
  expected <- pca$scores[c(1, 51, 101), ]
  expected[2, ] <- NA
  expect_equal(predict(pca, new), expected)
  expect_classed_error(predict(pca, transform(new, Species = "rose")), "new_level", "rose")
  expect_classed_error(predict(pca, new[-2]), "missing_column", "Petal.Width")
  gram <- kernel_matrix(pca$kernel, iris)
  precomputed <- kernel_pca(gram, kernel_precomputed(), 3)
  expect_close(predict(precomputed, gram[1:4, ]), pca$scores[1:4, ], 1e-8)
  expect_lt(object.size(precomputed), object.size(gram) / 2)
})

test_that("an unspecified lengthscale is the median distance", {
  set.seed(5)
  x <- sample_points(50) * rep(c(1, 10, 100), each = 50)
  select_lengthscale <- function(x, kernel, ...) kernel_pca(x, kernel, 1, ...)$kernel$lengthscale
  expect_equal(select_lengthscale(x, 3 * kernel_matern()), median(dist(x)))
  expect_equal(select_lengthscale(x, kernel_laplace(columns = "b")), median(dist(x[, 2])))
  expect_equal(select_lengthscale(x, kernel_gaussian(), scale = TRUE), median(dist(scale(x))))
  own <- select_lengthscale(x, kernel_gaussian("per_column"))
  expect_equal(median(dist(t(t(x) / own))), 1)
  ratios <- own / apply(x, 2, function(column) median(dist(column)))
  expect_equal(ratios, ratios[c(1, 1, 1)], ignore_attr = TRUE)
  expect_equal(select_lengthscale(c(rep(0, 20), 3), kernel_gaussian()), 3)
  large_sample <- rnorm(1500)
  expect_identical(
    select_lengthscale(large_sample, kernel_gaussian()),
    select_lengthscale(rev(large_sample), kernel_gaussian())
  )
  expect_close(
    select_lengthscale(large_sample, kernel_gaussian()), median(dist(large_sample)), 0.01
  )
  design <- expand.grid(t = 1:10 * 100, site = 1:999 / 999)[2:1]
  expect_close(select_lengthscale(design, kernel_gaussian()), 300, 0.01)
  grid <- seq(-20, 20, by = 0.02)
  weighted <- mean_embedding(grid, weights = dnorm(grid))$kernel$lengthscale
  expect_close(weighted, sqrt(2) * qnorm(0.75), 0.02)
})

test_that("expansions reject bad input by cause", {
  k <- kernel_gaussian(1)
  expect_classed_error(mercer_expansion(kernel_spline(), 1:5), "kernel", "conditionally")
  expect_classed_error(
    kernel_pca(1:5, kernel_linear() + kernel_spline()), "kernel", "conditionally"
  )
  expect_classed_error(mercer_expansion(k, 1:3, c(1, -1, 1)), "weights")
  expect_classed_error(mercer_expansion(k, 1:3, 1:2), "length")
  expect_classed_error(mercer_expansion(k, 1:3, numeric(3)), "no_rows")
  expect_classed_error(kernel_pca(1:5, rank = 0), "argument", "`rank`")
  expect_classed_error(kernel_pca(1), "no_rows")
  expect_classed_error(kernel_pca(dist(1:9)), "argument", "distances")
  hidden <- diag(1000)
  hidden[2, 4] <- hidden[4, 2] <- 2000
  expect_classed_error(kernel_pca(hidden, kernel_precomputed(), 1), "indefinite")
  expect_classed_error(kernel_pca(airquality), "missing_value", "`Ozone`, `Solar.R`")
  expect_classed_error(kernel_pca(data.frame(mass = paste(1:20, "kg"))), "text_column", "`mass`")
  expect_classed_error(kernel_pca(1:5 * 1e200, kernel_polynomial()), "not_finite")
  expect_classed_error(
    kernel_pca(1:5, kernel_custom(function(x, z) -tcrossprod(x, z))), "indefinite"
  )
  expect_classed_error(mercer_expansion(kernel_laplace(1), 1:20000), "memory", "lower `rank`")
})
