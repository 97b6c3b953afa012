data <- simulate_mixed_data(50)
data[1:6, c("u", "v")] <- data[7:12, c("u", "v")]
new <- rbind(simulate_mixed_data(6, seed = 2), data[1:2, ])

fit_with <- function(solver, kernel = kernel_matern(1), lambda = 0.2, neighbors = 50) {
  fit_ridge(
    y ~ u + v, data, kernel, lambda, null_space = ~group, weights = data$w, scale = FALSE,
    solver = solver, control = rkhs_control(neighbors = neighbors)
  )
}

test_that("with every predecessor, the joint covariance is that of universal kriging", {
  fit <- fit_with("vecchia", kernel_laplace(1))
  all <- rbind(data, new)
  x <- as.matrix(all[c("u", "v")])
  gram <- exp(-compute_distances(x, x))
  null <- model.matrix(~group, all)
  training <- 1:50
  system <- rbind(
    cbind(gram[training, training] + diag(0.2 / data$w), null[training, ]),
    cbind(t(null[training, ]), matrix(0, 3, 3))
  )
  cross <- rbind(gram[training, -training], t(null[-training, ]))
  expected <- (gram[-training, -training] - crossprod(cross, solve(system, cross))) / 0.2
  actual <- predict(fit, new, covariance = TRUE)$covariance / sigma(fit)^2
  expect_close(unname(actual), unname(expected), 1e-8)
})

test_that("with every predecessor, derivatives, terms and averages match the direct solver's", {
  kernel <- 1 * kernel_matern(1) + 0.5 * kernel_matern(0.5, nu = 1.5, columns = "u")
  fits <- lapply(c("vecchia", "direct"), fit_with, kernel)
  outputs <- list(
    function(fit) predict(fit, new, deriv = 1, se.fit = TRUE),
    function(fit) predict(fit, new, type = "terms", se.fit = TRUE),
    function(fit) compute_contrasts(fit, new[1:4, ], new[5:8, ]),
    function(fit) marginal_effects(fit)[c("estimate", "std.error")],
    vcov
  )
  for (output in outputs) expect_equal(output(fits[[1]]), output(fits[[2]]), tolerance = 1e-7)
})

test_that("intervals allow for a tuned lambda as the direct solver's do", {
  widths <- lapply(c("vecchia", "direct"), function(solver) {
    band <- predict(fit_with(solver, lambda = NULL), new, interval = "simultaneous")
    band[, "upr"] - band[, "lwr"]
  })
  expect_close(widths[[1]], widths[[2]], 0.03)
})

test_that("with few neighbours, variances, covariances, derivatives and draws agree", {
  fit <- fit_with("vecchia", neighbors = 6)
  covariance <- predict(fit, new, covariance = TRUE)$covariance
  expect_close(sqrt(diag(covariance)), predict(fit, new, se.fit = TRUE)$se.fit, 1e-5)
  expect_derivatives_match(fit, new[1:6, ], c("u", "v"))
  draws <- as.matrix(simulate(fit, 4000, seed = 1, newdata = new, type = "function"))
  expect_close(cov(t(draws)), covariance, 0.08)
})

test_that("draws at many rows have the joint covariance", {
  fit <- fit_with("vecchia", kernel_laplace(1), neighbors = 20)
  grid <- expand.grid(u = 0:23 / 23, v = -12:11 / 5, group = "a")
  draws <- as.matrix(simulate(fit, 2000, seed = 1, newdata = grid, type = "function"))
  covariance <- predict(fit, grid, covariance = TRUE)$covariance
  expect_close(mean(apply(draws, 1, var) / diag(covariance)), 1, 0.03)
  expect_lt(sqrt(mean((cor(t(draws)) - cov2cor(covariance))^2)), 1.5 / sqrt(2000))
})

test_that("kriging without a nugget has intervals of the right width", {
  set.seed(1)
  x <- matrix(runif(1600), ncol = 2)
  y <- drop(crossprod(chol(exp(-compute_distances(x, x, 0.3))), rnorm(800)))
  fit <- fit_ridge(x[1:400, ], y[1:400], kernel_laplace(), solver = "vecchia")
  band <- expect_silent(predict(fit, x[-(1:400), ], interval = "prediction"))
  expect_close(mean(band[, "lwr"] < y[-(1:400)] & y[-(1:400)] < band[, "upr"]), 0.95, 0.03)
})

test_that("standard errors that allow for a tuned lengthscale are the joint covariance's", {
  fit <- fit_with("vecchia", kernel_laplace(), NULL, neighbors = 6)
  covariance <- predict(fit, new, covariance = TRUE)$covariance
  expect_close(predict(fit, new, se.fit = TRUE)$se.fit, sqrt(diag(covariance)), 1e-5)
})
