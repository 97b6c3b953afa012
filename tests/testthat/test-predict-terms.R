test_that("the terms of a linear model are lm()'s", {
  data <- simulate_mixed_data()
  fit <- fit_spline(y ~ u, data, lambda = Inf, null_space = ~ poly(v, 2) + group)
  exact <- predict(lm(y ~ u + poly(v, 2) + group, data), data[1:5, ], type = "terms")
  colnames(exact)[1] <- "spline(u)"
  expect_equal(predict(fit, data[1:5, ], "terms"), exact)
  errors <- predict(
    lm(y ~ u + poly(v, 2) + group, data), data[1:5, ], type = "terms", se.fit = TRUE
  )
  expect_close(predict(fit, data[1:5, ], "terms", TRUE)$se.fit, errors$se.fit)
})

test_that("each summand's term is its own kernel times alpha, with its polynomial", {
  data <- simulate_mixed_data()
  kernel <- 2 * kernel_spline(columns = "u") + 1 * kernel_gaussian(0.7, "v") * kernel_linear("w")
  for (loss in list(loss_squared(), loss_epsilon(0.1))) {
    fit <- fit_rkhs(
      y ~ u + v + w + offset(w), data, kernel, loss, 0.1, null_space = ~group, scale = FALSE
    )
    terms <- predict(fit, type = "terms")
    expect_equal(colnames(terms), c("spline(u)", "gaussian(v) * linear(w)", "group"))
    alpha <- coef(fit, "kernel")
    exact <- cbind(
      2 * compute_cubic_gram(data$u, data$u) %*% alpha + coef(fit)[["u"]] * data$u,
      (compute_gaussian_gram(data$v, data$v, 0.7) * tcrossprod(data$w)) %*% alpha
    )
    expect_close(terms[, 1:2], scale(exact, scale = FALSE), 1e-7)
    expect_close(rowSums(terms) + attr(terms, "constant") + data$w, fitted(fit))
  }
})

test_that("terms add up to the link on every back end, and keep missing rows", {
  data <- simulate_mixed_data(300)
  new <- transform(data[1:4, ], u = c(NA, 0.1, 0.5, 2))
  additive <- 1 * kernel_gaussian(3, "u") + 1 * kernel_polynomial(columns = "v")
  for (kernel in list(additive, kernel_linear(), kernel_spline(columns = "u"))) {
    fit <- fit_ridge(y ~ u + v, data, kernel, 0.1)
    terms <- predict(fit, new, "terms")
    expect_equal(rowSums(terms) + attr(terms, "constant"), predict(fit, new))
  }
  alpha <- coef(fit <- fit_ridge(y ~ u + v, data, additive, 0.1), "kernel")
  own <- compute_gaussian_gram(data$u, data$u, 3 * sd(data$u)) %*% alpha
  expect_close(predict(fit, type = "terms")[, 1], own - mean(own), 1e-6)
  pairs <- fit_svm(group ~ u + v, data, additive, 1)
  terms <- predict(pairs, data, "terms")
  expect_named(terms, c("b vs a", "c vs a", "c vs b"))
  expect_close(
    rowSums(terms[[2]]) + attr(terms[[2]], "constant"), predict(pairs, type = "link")[, 2]
  )
})

test_that("the errors of terms are those of the joint posterior of the summands", {
  data <- simulate_mixed_data(50)
  weights <- data$w
  grams <- list(
    compute_gaussian_gram(data$u, data$u, 0.3), 2 * exp(-compute_distances(data$v, data$v))
  )
  fit <- fit_ridge(
    y ~ u + v, data, 1 * kernel_gaussian(0.3, "u") + 2 * kernel_laplace(1, "v"), 0.2,
    weights = w, scale = FALSE
  )
  inverse <- solve(rbind(cbind(grams[[1]] + grams[[2]] + diag(0.2 / weights), 1), c(rep(1, 50), 0)))
  exact <- sapply(grams, function(gram) {
    diag(double_center_gram(gram - gram %*% inverse[1:50, 1:50] %*% gram)) * sigma(fit)^2 / 0.2
  })
  expect_close(predict(fit, type = "terms", se.fit = TRUE)$se.fit^2, exact)
  found <- lapply(c("auto", "direct"), function(solver) {
    fit <- fit_spline(y ~ u, data, df = 7, null_space = ~ v + group, weights = w, solver = solver)
    predict(fit, simulate_mixed_data(9, 2), "terms", TRUE, "simultaneous")
  })
  expect_close(found[[1]]$se.fit, found[[2]]$se.fit, 1e-7)
  expect_close(found[[1]]$fit[[1]], found[[2]]$fit[[1]], 1e-7)
})
