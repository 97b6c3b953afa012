bind_to_frame <- function(kernel, data) {
  data$y <- seq_len(nrow(data))
  fit <- fit_ridge(y ~ ., data, kernel, lambda = Inf, scale = FALSE)
  design <- rebuild_design(fit)
  list(bound = design$bound, x = compute_kernel_coordinates(design$bound, design$inputs))
}

test_that("sites run from coarse to fine, and their neighbours are the nearest predecessors", {
  set.seed(1)
  data <- data.frame(u = runif(300), v = runif(300), g = factor(sample(letters[1:3], 300, TRUE)))
  data <- data[c(1:300, 1:40), ]
  kernel <- bind_to_frame(kernel_laplace(c(1, 4, 8)), data)
  points <- new_metric_points(kernel$bound, kernel$x)
  ordering <- order_sites(points)
  expect_length(ordering$rows, 300)
  expect_identical(data$u[ordering$rows][ordering$sites], data$u)

  sites <- data[ordering$rows, ]
  distances <- sqrt(
    outer(sites$u, sites$u, "-")^2 + outer(sites$v, sites$v, "-")^2 / 16 +
      outer(sites$g, sites$g, "!=") / 64
  )
  ratios <- vapply(2:300, function(i) {
    gaps <- apply(distances[i:300, seq_len(i - 1), drop = FALSE], 1, min)
    gaps[1] / max(gaps)
  }, 1)
  expect_gt(min(ratios), 0.995)
  expected <- vapply(1:300, function(i) order(distances[i, seq_len(i - 1)])[1:7] - 1L, integer(7))
  actual <- find_predecessors(take_metric_points(points, ordering$rows), 7, 2)
  expect_identical(actual, replace(expected, is.na(expected), -1L))
})

test_that("a new point gets its nearest sites, and others from each prefix of the order", {
  set.seed(2)
  points <- list(x = matrix(runif(1400), ncol = 2), caps = c(Inf, Inf))
  queries <- list(x = matrix(runif(60, -1, 2), ncol = 2), caps = c(Inf, Inf))
  expected <- apply(compute_distances(queries$x, points$x), 1, function(distances) {
    chosen <- order(distances)[1:9]
    for (limit in c(175, 44, 11)) {
      chosen <- c(chosen, setdiff(order(distances[1:limit]), chosen)[1:3])
    }
    chosen - 1L
  })
  expect_identical(find_multiscale_neighbors(points, queries, 9, 1)$neighbors, expected)
})

test_that("the approximation of a grid depends on neither the rows' order nor the threads", {
  grid <- expand.grid(u = 1:70 / 7, v = 1:60 / 7)
  set.seed(3)
  kernel <- bind_to_frame(kernel_matern(2, nu = 1.5), grid)
  approximate <- function(rows, threads) {
    approximate_kernel(kernel$bound, kernel$x[rows, ], 12, threads)$precision
  }
  expect_identical(approximate(sample(4200), 2), approximate(1:4200, 1))
})

test_that("conditionals match dense solves under every instruction set", {
  set.seed(4)
  data <- data.frame(u = runif(45), v = runif(45), g = factor(sample(letters[1:3], 45, TRUE)))
  kernels <- list(
    kernel_laplace(0.5), kernel_matern(0.3, nu = 0.8),
    2 * kernel_matern(0.2) * kernel_periodic(1, 2, columns = "u") + 0.5 * kernel_linear()
  )
  for (kernel in kernels) {
    bound <- bind_to_frame(kernel, data)
    for_each_instruction_set(function(set) {
      approximation <- approximate_kernel(bound$bound, bound$x, 6, 1)
      x <- bound$x[approximation$rows, ]
      gram <- .Call(ffi_compute_kernel_matrix, new_kernel_spec(bound$bound, list()), x, NULL, 1)
      precision <- approximation$precision
      expected <- vapply(2:45, function(i) {
        set <- setdiff(precision$neighbors[, i] + 1, 0)
        weights <- solve(gram[set, set], gram[set, i])
        c(weights, numeric(6 - length(set)), gram[i, i] - sum(weights * gram[set, i]))
      }, numeric(7))
      expect_close(rbind(precision$weights, precision$variances)[, -1], expected, 1e-8)
    })
  }
})
