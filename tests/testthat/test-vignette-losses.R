# The claims of vignettes/losses.Rmd, on its data.

set.seed(1)
x <- sort(runif(80, 0, 10))
y <- sin(x) + rnorm(80, sd = 0.25)
grid <- seq(0, 10, by = 0.02)
fit_epsilon_loss <- function(y, ...) {
  fit_svr(x, y, kernel_gaussian(1.5), lambda = 0.1, epsilon = 0.3, scale = FALSE, ...)
}

set.seed(2)
side <- rep(c(-1, 1), each = 60)
angle <- runif(120, 0, pi)
arcs <- data.frame(
  u = cos(angle) - side / 2 + rnorm(120, sd = 0.2),
  v = side * (sin(angle) - 0.25) + rnorm(120, sd = 0.2),
  class = factor(side, labels = c("lower", "upper"))
)
svm_fit <- fit_svm(class ~ u + v, arcs, kernel_gaussian(0.7), lambda = 0.1, scale = FALSE)

count_shared_kmers <- function(x, z, size = 4) {
  extract_kmers <- function(s) {
    ends <- seq_len(nchar(s))
    substring(s, ends - size + 1, ends)[ends >= size]
  }
  known <- unique(unlist(lapply(x, extract_kmers)))
  count_kmers <- function(s) tabulate(match(extract_kmers(s), known), length(known))
  crossprod(do.call(cbind, lapply(x, count_kmers)), do.call(cbind, lapply(z, count_kmers)))
}

test_that("the losses in the picture are those that the fits add up", {
  compute_objective <- function(response, loss, shape) {
    fit <- fit_rkhs(x, response, kernel_gaussian(1.5), loss, lambda = 2, scale = FALSE)
    penalty <- 2 * sum(
      coef(fit, "kernel") * compute_gaussian_gram(x, x, 1.5) %*% coef(fit, "kernel")
    )
    f <- predict(fit, type = "link")
    argument <- if (is.factor(response)) sign(y) * f else response - f
    expect_close(fit$objective, sum(shape(argument)) + penalty, 1e-7)
  }
  compute_objective(3 * y, loss_squared(), function(r) r^2)
  compute_objective(3 * y, loss_epsilon(0.5), function(r) pmax(abs(r) - 0.5, 0))
  compute_objective(3 * y, loss_huber(0.5), function(r) ifelse(abs(r) < 0.5, r^2, abs(r) - 0.25))
  compute_objective(3 * y, loss_quantile(0.9), function(r) r * (0.9 - (r < 0)))
  compute_objective(factor(y > 0), loss_hinge(), function(m) pmax(1 - m, 0))
  compute_objective(factor(y > 0), loss_logistic(), function(m) log(1 + exp(-m)))
})

test_that("dual variables are zero inside the tube, at a bound outside, and free on its edge", {
  fit <- fit_epsilon_loss(y)
  alpha <- unname(coef(fit, "kernel"))
  errors <- y - drop(compute_gaussian_gram(x, x, 1.5) %*% alpha) - coef(fit, "null")
  region <- sign(round(abs(errors) - 0.3, 5))
  dual_variable <- 2 * 0.1 * alpha * sign(errors)

  expect_setequal(region, -1:1)
  expect_true(all(dual_variable[region < 0] == 0))
  expect_true(all(dual_variable[region == 0] > 0 & dual_variable[region == 0] < 1))
  expect_close(dual_variable[region > 0], rep(1, sum(region > 0)))
  expect_close(sum(alpha), 0, size = 1)
  expect_identical(support_vectors(fit), which(region >= 0))
})

test_that("the tube ignores its inner rows, and how far out an outer one lies", {
  fit <- fit_epsilon_loss(y)
  with_outlier <- replace(y, which.max(residuals(fit)), 50)
  expect_close(
    predict(fit_epsilon_loss(y, subset = support_vectors(fit)), grid), predict(fit, grid), 1e-6
  )
  expect_close(predict(fit_epsilon_loss(with_outlier), grid), predict(fit, grid), 1e-6)

  predict_ridge <- function(y) {
    fitted(fit_ridge(x, y, kernel_gaussian(1.5), lambda = 0.1, scale = FALSE))
  }
  expect_gt(max(abs(predict_ridge(with_outlier) - predict_ridge(y))), 1)
})

test_that("the SVM's support vectors are the rows with a margin of at most 1", {
  alpha <- unname(coef(svm_fit, "kernel"))
  f <- drop(compute_gaussian_gram(arcs[1:2], arcs[1:2], 0.7) %*% alpha) + coef(svm_fit, "null")
  region <- unname(sign(round(side * f - 1, 5)))
  dual_variable <- 2 * 0.1 * alpha * side

  expect_close(predict(svm_fit, type = "link"), f)
  expect_setequal(region, -1:1)
  expect_identical(support_vectors(svm_fit), which(region <= 0))
  expect_close(dual_variable[region < 0], rep(1, sum(region < 0)))
  expect_true(all(dual_variable[region == 0] > 0 & dual_variable[region == 0] < 1))
  expect_close(sum(alpha), 0, size = 1)

  # If a line separated the arcs, logistic regression would take its deviance to zero.
  expect_gt(deviance(glm(class ~ u + v, binomial, arcs)), 10)
})

test_that("the stated cost and gamma give e1071 the same SVM", {
  skip_if_not_installed("e1071")
  peer <- e1071::svm(
    class ~ u + v, arcs, cost = 1 / (2 * 0.1), gamma = 1 / (2 * 0.7^2), scale = FALSE,
    tolerance = 1e-7
  )
  # Its decision values are positive for the class of the first row.
  values <- attr(predict(peer, arcs, decision.values = TRUE), "decision.values")
  expect_close(predict(svm_fit, type = "link"), -values, 1e-4)
  expect_setequal(support_vectors(svm_fit), peer$index)
})

test_that("the chart's curves split the children as their quantiles say, and do not cross", {
  skip_if_not_installed("MASS")
  children <- MASS::GAGurine
  tau <- c(0.05, 0.5, 0.95)
  chart <- fit_spline(GAG ~ Age, children, loss = loss_quantile(tau))
  gaps <- round(children$GAG - predict(chart, children), 5)
  expect_true(all(colMeans(gaps < 0) <= tau & tau <= colMeans(gaps <= 0)))
  expect_true(all(colMeans(gaps == 0) < 0.1))

  curves <- predict(chart, data.frame(Age = seq(0, 17, by = 0.1)))
  expect_true(all(diff(t(curves)) >= 0))
  expect_gt(curves[1, 3] - curves[1, 1], 2 * (curves[101, 3] - curves[101, 1]))
})

test_that("an expectile spline is the weighted spline of its own sides, and balances them", {
  wait <- faithful$waiting
  gram <- compute_cubic_gram(faithful$eruptions, faithful$eruptions)
  for (tau in c(0.9, 0.5, 0.1)) {
    compute_asymmetric_weights <- function(y, f) ifelse(y > f, tau, 1 - tau)
    expectile <- loss_custom(
      value = function(y, f, w) w * compute_asymmetric_weights(y, f) * (y - f)^2,
      gradient = function(y, f, w) 2 * w * compute_asymmetric_weights(y, f) * (f - y),
      hessian = function(y, f, w) 2 * w * compute_asymmetric_weights(y, f)
    )
    fit <- fit_spline(waiting ~ eruptions, faithful, loss = expectile)
    f <- fitted(fit)
    exact <- fit_dense_reference(
      gram, cbind(1, faithful$eruptions), wait, fit$lambda, compute_asymmetric_weights(wait, f)
    )
    expect_close(f, exact$fitted, 1e-7)
    expect_close(sum(pmax(f - wait, 0)) / sum(abs(wait - f)), tau, 1e-7)
  }
})

test_that("the spectrum kernel counts pairs of equal substrings", {
  # ban + 2 ana; ban + 2 ana; none; 1 ban + 4 ana + 1 nan; too short.
  others <- c("bandana", "cabana", "cherry", "banana", "an")
  triples <- kernel_custom(function(x, z) count_shared_kmers(x, z, size = 3))
  expect_close(kernel_matrix(triples, "banana", others), c(3, 3, 0, 6, 0))
})

test_that("an SVM on raw DNA strings is optimal, and finds held-out promoters", {
  skip_if_not_installed("kernlab")
  data("promotergene", package = "kernlab", envir = environment())
  dna <- data.frame(
    class = factor(promotergene$Class, c("-", "+"), c("no", "yes")),
    sequence = do.call(paste0, promotergene[-1])
  )
  expect_equal(mean(dna$class == "yes"), 0.5)
  third <- seq_len(nrow(dna)) %% 3
  right <- vapply(0:2, function(k) {
    train <- dna[third != k, ]
    fit <- fit_svm(class ~ sequence, train, kernel = kernel_custom(count_shared_kmers))
    expect_optimal(
      fit, make_loss_cases()$hinge, train$class, predict(fit, type = "link"),
      count_shared_kmers(train$sequence, train$sequence), matrix(1, nrow(train)),
      rep(1, nrow(train)),
      tolerance = 1e-6
    )
    sum(predict(fit, dna[third == k, ]) == dna$class[third == k])
  }, 1)
  expect_gt(sum(right) / nrow(dna), 0.85)
})
