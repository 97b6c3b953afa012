test_that("the objective matches every loss in plain R, and no other function lowers it", {
  set.seed(1)
  x <- sample_points(36)
  weights <- replace(runif(36, 0.5, 2), 5, 0)
  kept <- weights > 0
  z <- sample_points(6)
  for (case in make_loss_cases()) {
    y <- case$draw(sin(2 * x[, 1]))
    offset <- if (nlevels(y) < 3) x[, 2] / 4
    for (kernel in make_kernel_cases()[c("gaussian", "linear", "cubic")]) {
      fit <- fit_rkhs(
        x, y, kernel$kernel, case$loss, 0.3, weights = weights, offset = offset, scale = FALSE
      )
      expect_close(rkhs_objective(fit)$total, fit$objective, 1e-7)
      alpha <- as.matrix(coef(fit, "kernel"))
      b <- replicate(ncol(alpha), sample_finite_norm_alpha(kernel, z) / 5)
      own <- c(as_rkhs_function(fit))
      shifted <- lapply(seq_along(own), function(k) own[[k]] + rkhs_function(fit, z, b[, k]))
      link <- drop((predict(fit, type = "link") + kernel$define(x, z) %*% b)[kept, ])
      both <- rbind(alpha, b)
      found <- rkhs_objective(fit, shifted)
      expect_close(found$loss, case$value(take_rows(y, kept), link, weights[kept]), 1e-9)
      gram <- kernel$define(rbind(x, z), rbind(x, z))
      expect_close(found$penalty, 0.3 * sum(both * gram %*% both), 1e-7)
      expect_gt(found$total, fit$objective)
    }
  }
})

test_that("several responses, quantiles, pairs and far outliers have the fit's objective", {
  data <- simulate_mixed_data()
  fits <- list(
    fit_ridge(cbind(y, w) ~ u + v, data),
    fit_spline(y ~ u, data, loss_quantile(c(0.45, 0.5, 0.55)), 1e-4, null_space = ~group),
    fit_svm(Species ~ ., iris, kernel_gaussian(1), 0.1, class_weights = c(setosa = 3)),
    fit_svr(replace(y, 1, 1e7) ~ u, data, kernel_gaussian(1), 0.1, epsilon = 0.1),
    fit_ridge(y ~ u, data, lambda = Inf),
    fit_ridge(y ~ u, data, kernel_laplace(1), 2, penalty = penalty_power(1))
  )
  for (fit in fits) expect_close(rkhs_objective(fit)$total, fit$objective, 1e-7)
  expect_equal(rownames(rkhs_objective(fits[[1]])), c("y", "w"))
  reversed <- rev(as_rkhs_function(fits[[1]]))
  expect_equal(rkhs_objective(fits[[1]], reversed), rkhs_objective(fits[[1]]))
  expect_equal(rkhs_objective(fits[[5]], rkhs_function(fits[[5]], 0.5))$total, Inf)
  expect_classed_error(rkhs_objective(fits[[1]], fits[[5]]), "argument", "2 functions")
  expect_classed_error(rkhs_objective(fits[[5]], fits[[6]]), "different_spaces")
  expect_classed_error(rkhs_objective(lm(y ~ u, data)), "argument")
})

test_that("a ball costs nothing inside and everything outside", {
  fit <- fit_ridge(y ~ x, simulate_sine(30), kernel_gaussian(1), penalty = penalty_ball(1))
  g <- as_rkhs_function(fit)
  expect_equal(rkhs_objective(fit, g)$penalty, 0)
  expect_equal(rkhs_objective(fit, 1.001 * g)$penalty, Inf)
})

test_that("fits saved in every format give their functions and objectives", {
  for (file in list_fixture_files()) {
    cases <- readRDS(file)
    for (case in cases[!grepl("precomputed|shards|vecchia", names(cases))]) {
      expect_close(rkhs_objective(case$fit)$total, case$fit$objective, 1e-6)
    }
    expect_classed_error(as_rkhs_function(cases$precomputed$fit), "kernel", "precomputed")
    if (!is.null(cases$vecchia)) {
      expect_classed_error(rkhs_objective(cases$vecchia$fit), "unsupported", "Vecchia")
    }
  }
})
