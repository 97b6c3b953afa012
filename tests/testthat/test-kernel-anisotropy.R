# A Matern field whose lengthscales are 0.6 at 30 degrees and 0.15 across that.
simulate_rotated_field <- function(n = 150, seed = 1) {
  set.seed(seed)
  x <- matrix(runif(2 * n), n, dimnames = list(NULL, c("a", "b")))
  rotated <- x %*% cbind(c(cospi(1 / 6), sinpi(1 / 6)), c(-sinpi(1 / 6), cospi(1 / 6)))
  gram <- compute_matern_profile(sqrt(3) * compute_distances(rotated, rotated, c(0.6, 0.15)), 1.5)
  data.frame(x, y = drop(crossprod(chol(gram + diag(0.01, n)), rnorm(n))))
}

field <- simulate_rotated_field()
free_kernel <- kernel_matern("anisotropic", 1.5)
tuned <- fit_ridge(y ~ a + b, field, kernel = free_kernel, scale = FALSE)

test_that("the rotation and stretch of a simulated field are recovered", {
  axes <- eigen(tuned$kernel$anisotropy)
  expect_close(prod(axes$values), 1)
  expect_close(axes$values[1] / axes$values[2], 4, 0.25)
  expect_close(atan(axes$vectors[2, 1] / axes$vectors[1, 1]) * 180 / pi, 30, 0.15)
  expect_match(format(tuned$kernel), "anisotropy = axes\\(ratio = [0-9.]+, angle = [23][0-9.]+\\)")
})

test_that("the kernel is the isotropic one on mapped inputs, and gives the same fit again", {
  mapped <- as.matrix(field[1:2]) %*% solve(tuned$kernel$anisotropy)
  distances <- compute_distances(mapped, mapped, tuned$kernel$lengthscale)
  expect_close(unname(kernel_matrix(tuned)), compute_matern_profile(sqrt(3) * distances, 1.5))
  for (formula in c(y ~ a + b, y ~ b + a)) {
    fit <- fit_ridge(formula, field, kernel = tuned$kernel, lambda = tuned$lambda, scale = FALSE)
    expect_close(fitted(fit), fitted(tuned))
  }
})

test_that("rotating the inputs leaves the fit unchanged", {
  rotated <- transform(field, a = 0.6 * a - 0.8 * b, b = 0.8 * a + 0.6 * b)
  fit <- fit_ridge(y ~ a + b, rotated, kernel = free_kernel, scale = FALSE)
  expect_close(fitted(fit), fitted(tuned), 2e-3)
})

test_that("derivatives and their standard errors match differences, beside a factor too", {
  data <- transform(field[1:60, ], b = 50 * b, g = gl(2, 30), w = sin(1:60))
  expect_derivatives_match(tuned, field[1:3, 1:2] + 0.01, c("a", "b"))
  fit <- fit_ridge(y ~ a + g + b + w, data, kernel = kernel_gaussian("anisotropic"))
  expect_derivatives_match(fit, data[1:3, ], c("a", "b", "w"))
  expect_match(format(fit$kernel), "axes(ratio = c(", fixed = TRUE)
})

test_that("it is tuned on every back end, in a sum and in an additive term", {
  for (solver in c("iterative", "landmark")) {
    fit <- fit_ridge(y ~ a + b, field, kernel = free_kernel, scale = FALSE, solver = solver)
    expect_close(fit$kernel$anisotropy, tuned$kernel$anisotropy, 1e-6)
    expect_gt(cor(fitted(fit), fitted(tuned)), 0.99)
    expect_derivatives_match(fit, field[1:3, 1:2] + 0.01, c("a", "b"))
  }
  sum <- fit_ridge(y ~ a + b, field, kernel = free_kernel + kernel_linear(), scale = FALSE)
  expect_close(sum$kernel$parts[[1]]$anisotropy, tuned$kernel$anisotropy, 0.1)
  additive <- fit_additive(y ~ s(a, b, kernel = free_kernel), field[1:60, ], scale = FALSE)
  # An additive model maximises the same likelihood, but with no prior.
  dense <- fit_ridge(y ~ a + b, field[1:60, ], kernel = free_kernel, scale = FALSE)
  expect_close(additive$kernel$anisotropy, dense$kernel$anisotropy, 0.3)
  expect_derivatives_match(additive, field[81:83, ], c("a", "b"))
})

test_that("an anisotropy that does not suit the columns is an error", {
  expect_classed_error(fit_ridge(y ~ a, field, kernel = free_kernel), "kernel", "2 to 10")
  expect_classed_error(fit_ridge(a ~ y + b, field, kernel = tuned$kernel), "kernel", "`a`, `b`")
  expect_classed_error(kernel_periodic(1, "anisotropic"), "argument")
  expect_classed_error(kernel_pca(cars, kernel = free_kernel), "kernel", "Only a fit")
  damaged <- tuned$kernel
  damaged$anisotropy[1] <- -1
  expect_classed_error(kernel_matrix(damaged, field[1:2]), "kernel", "positive definite")
})
