complete <- rkhs_control(neighbors = 100)

simulate_sites <- function(n = 60) {
  data <- simulate_mixed_data(n)
  data[seq_len(n %/% 6), c("u", "v")] <- data[n + 1 - seq_len(n %/% 6), c("u", "v")]
  data
}

simulate_field <- function(n) {
  set.seed(1)
  data <- data.frame(u = runif(n), v = runif(n))
  data$y <- sin(6 * data$u + 9 * data$v^2) + rnorm(n, sd = 0.3)
  data
}

test_that("with every predecessor as a neighbour, the fit is the dense solve", {
  data <- simulate_sites()
  x <- as.matrix(data[c("u", "v")])
  new <- simulate_mixed_data(9, seed = 2)
  compute_gram <- function(a, b) exp(-compute_distances(a, b, 0.7))
  expected <- fit_dense_reference(
    compute_gram(x, x), model.matrix(~group, data), data$y, 0.2, data$w
  )
  fit <- fit_ridge(
    y ~ u + v, data, kernel_laplace(0.7), 0.2, null_space = ~group, weights = w, scale = FALSE,
    solver = "vecchia", control = complete
  )
  expect_close(unname(fitted(fit)), expected$fitted, 1e-8)
  expect_close(unname(coef(fit)), unname(c(expected$beta, expected$alpha)), 1e-8)
  expect_close(unname(hatvalues(fit)), expected$hat, 1e-8)
  expect_close(fit$df, sum(expected$hat), 1e-8)
  expect_close(fit$objective, expected$rss + 0.2 * expected$norm_squared, 1e-8)
  predictions <- compute_gram(as.matrix(new[c("u", "v")]), x) %*% expected$alpha +
    model.matrix(~group, new) %*% expected$beta
  expect_close(unname(predict(fit, new)), c(predictions), 1e-8)
})

test_that("with every predecessor, each smooth loss and criterion matches the direct solver", {
  data <- simulate_sites()
  data$w[3] <- 0
  data$count <- rpois(60, exp(data$y / 2))
  cases <- list(
    list(y ~ u + v, loss = loss_huber(0.2)), list(I(y > 0.7) ~ u + v, loss = loss_logistic()),
    list(count ~ u + v + offset(u), loss = loss_family(poisson())),
    list(cbind(y, count) ~ u + v + group), list(y ~ u + v, criterion = "gcv")
  )
  for (case in cases) {
    fits <- lapply(c("vecchia", "direct"), function(solver) {
      do.call(fit_rkhs, c(case, list(
        data = data, kernel = kernel_matern(1, nu = 1.5), lambda = 0.3, weights = data$w,
        solver = solver, control = complete
      )))
    })
    expect_close(fitted(fits[[1]]), fitted(fits[[2]]), 1e-8)
    expect_close(fits[[1]]$df, fits[[2]]$df, 1e-8)
    expect_equal(fits[[1]]$tuning$score, fits[[2]]$tuning$score, tolerance = 1e-8)
    predictions <- lapply(fits, predict, data[1:5, ], se.fit = TRUE)
    expect_equal(predictions[[1]], predictions[[2]], tolerance = 1e-8)
  }
})

test_that("30 neighbours are close to the exact fit, inside a gap too", {
  data <- simulate_field(1000)
  in_gap <- (data$u - 0.5)^2 + (data$v - 0.5)^2 < 0.06
  is_new <- in_gap | seq_len(1000) <= 50
  new <- data[is_new, ]
  fits <- lapply(c("vecchia", "direct"), function(solver) {
    fit_ridge(y ~ u + v, data[!is_new, ], kernel_laplace(2), 0.3, solver = solver)
  })
  actual <- predict(fits[[1]], new, se.fit = TRUE)
  expected <- predict(fits[[2]], new, se.fit = TRUE)
  expect_lt(sqrt(mean(((actual$fit - expected$fit) / expected$se.fit)^2)), 0.15)
  expect_close(actual$se.fit / expected$se.fit, rep(1, nrow(new)), 0.02)
  expect_close(fits[[1]]$df, fits[[2]]$df, 0.005)
})

test_that("the Gaussian kernel gets a nugget, with a warning if that matters", {
  data <- simulate_field(700)
  fit_with <- function(solver, lambda) {
    fit_ridge(y ~ u + v, data, kernel_gaussian(0.5), lambda, solver = solver)
  }
  expected <- predict(fit_with("direct", 0.1), data, se.fit = TRUE)
  errors <- (fitted(expect_silent(fit_with("vecchia", 0.1))) - expected$fit) / expected$se.fit
  expect_lt(sqrt(mean(errors^2)), 0.2)
  expect_warning(fit_with("vecchia", 1e-6), class = "representer_warning_solver")
})

test_that("a prediction depends only on its row, and a fit not on the rows' order or threads", {
  data <- simulate_field(900)
  data[c("u", "v")] <- round(data[c("u", "v")] * 40)
  fit_rows <- function(rows, threads) {
    control <- rkhs_control(neighbors = 10, threads = threads)
    fit_ridge(y ~ u + v, data[rows, ], kernel_laplace(), solver = "vecchia", control = control)
  }
  fit <- fit_rows(1:900, 1)
  expect_close(predict(fit, data), fitted(fit), 1e-12)
  new <- data[1:40, ] + 0.5
  together <- predict(fit, new, interval = "confidence")
  expect_close(predict(fit, new[c(17, 3), ], interval = "confidence"), together[c(17, 3), ], 1e-12)
  expect_identical(fitted(fit_rows(1:900, 2)), fitted(fit))
  expect_close(predict(fit_rows(sample(900), 2), new), together[, "fit"], 1e-8)
  expect_match(capture_print(fit), "Approximate (Vecchia)", fixed = TRUE)
})

test_that("one site, a constant response and an infinite lambda give the null space's fit", {
  fit_with <- function(x, y, ...) fit_ridge(x, y, kernel_laplace(1), ..., solver = "vecchia")
  expect_close(predict(fit_with(rep(2, 4), 1:4 + 0, 1), c(2, 5)), c(2.5, 2.5))
  expect_close(predict(fit_with(1:9, rep(3, 9)), 0.5), 3)
  expect_close(predict(fit_with(1:9, 1:9 + 0, Inf), 0.5), 5)
  expect_length(predict(fit_with(1:9, sqrt(1:9), 1), numeric(), se.fit = TRUE)$se.fit, 0)
})

test_that("what the solver cannot do is refused by class", {
  data <- simulate_mixed_data()
  fit_with <- function(kernel = kernel_laplace(1), ..., formula = y ~ u + v) {
    fit_rkhs(formula, data, kernel, ..., solver = "vecchia")
  }
  expect_classed_error(fit_with(kernel_thin_plate()), "unsupported", "spline")
  expect_classed_error(fit_with(kernel_linear()), "unsupported", "lengthscale")
  expect_classed_error(fit_with(kernel_custom(tcrossprod)), "unsupported", "custom")
  expect_classed_error(fit_with(loss = loss_quantile()), "unsupported", "smooth loss")
  expect_classed_error(fit_with(formula = group ~ u), "unsupported", "smooth loss")
  expect_classed_error(fit_with(lambda = 0), "unsupported", "positive")
  expect_classed_error(fit_with(criterion = "loocv"), "unsupported", "leave-one-out")
  expect_classed_error(fit_with(control = rkhs_control(max_memory = 1e4)), "memory", "neighbors")
  expect_classed_error(rkhs_control(neighbors = 0), "argument")
  few_steps <- rkhs_control(max_iterations = 1, neighbors = 3)
  expect_classed_error(fit_with(lambda = 1, control = few_steps), "not_converged")
  expect_warning(fit_with(lambda = 1e-14), class = "representer_warning_rounding")
  fit <- fit_with(lambda = 1)
  expect_classed_error(as_rkhs_function(fit), "unsupported", "Vecchia")
  for (field in c("centers", "nugget", "neighbor_count")) {
    damaged <- fit
    damaged$predictor[[field]] <- fit$predictor[[field]][-1]
    expect_error(predict(damaged, data), class = "representer_error")
  }
})

test_that("the automatic solver takes neighbours only for rough kernels of few columns", {
  set.seed(1)
  x <- matrix(runif(4e5), ncol = 4)
  rank_solvers <- function(kernel, columns, rows = 1e5, solver = "auto") {
    design <- rebuild_design(fit_ridge(x[seq_len(rows), columns], x[seq_len(rows), 4], kernel, Inf))
    tuning <- resolve_criterion(new_tuning(1, NULL, NULL, NULL), loss_squared())
    settings <- fit_settings(kernel, loss_squared(), NULL, tuning, solver, rkhs_control())
    rank_backends(design, settings)
  }
  expect_identical(rank_solvers(kernel_laplace(1), 1:2), c("vecchia", "landmark"))
  expect_identical(rank_solvers(kernel_matern(1, nu = 1.5), 1:3)[1], "vecchia")
  expect_identical(rank_solvers(kernel_laplace(1), 1:2, 12000)[1], "vecchia")
  expect_true(rank_solvers(kernel_laplace(1), 1:2, 3000)[1] %in% c("direct", "iterative"))
  expect_false("vecchia" %in% rank_solvers(kernel_laplace(1), 1:4))
  expect_false("vecchia" %in% rank_solvers(kernel_gaussian(1), 1:2))
  expect_false("vecchia" %in% rank_solvers(kernel_laplace(1), 1:2, solver = "exact"))
})
