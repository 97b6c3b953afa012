test_that("one landmark gives the fit worked by hand", {
  # g = a k(., 0) with k = (1, 1/2) at the data and y = (3, 1): a = 3.5 / (1.25 + lambda).
  fit <- fit_ridge(
    c(0, log(2)), c(3, 1), kernel_laplace(1), 0.5,
    null_space = ~0, scale = FALSE, landmarks = matrix(0)
  )
  expect_equal(coef(fit), c(alpha_1 = 2))
  expect_equal(unname(fitted(fit)), c(2, 1))
  expect_equal(fit$df, 1.25 / 1.75)
  expect_equal(fit$objective, 1 + 0.5 * 4)
  expect_match(capture_print(fit), "Approximate: g is built from 1 landmark")
})

test_that("every loss, kernel and null space finds the best function on its centres", {
  set.seed(1)
  n <- 90
  x <- sample_points(n)
  centers <- rbind(sample_points(11), x[1:3, ], x[1, ])
  z <- rnorm(n)
  weights <- runif(n, 0.3, 3)
  signal <- sin(3 * x[, 1]) + x[, 2] * x[, 3] + z / 3
  kernels <- make_kernel_cases()
  case_index <- 0
  for (name in names(make_loss_cases())) {
    case <- make_loss_cases()[[name]]
    y <- case$draw(signal)
    for (kind in names(kernels)) {
      case_index <- case_index + 1
      if (case_index %% 2 == 0 && !identical(Sys.getenv("NOT_CRAN"), "true")) next
      kernel <- kernels[[kind]]
      null <- c("0", "1", "z")[case_index %% 3 + 1]
      fit <- fit_rkhs(
        data.frame(x, z), y, restrict_kernel_columns(kernel$kernel, colnames(x)), case$loss, 0.1,
        null_space = reformulate(null), weights = weights, scale = FALSE,
        landmarks = data.frame(centers, z = 0)
      )
      features <- compute_reference_features(kernel, x, centers)
      own <- if (!is.null(kernel$own)) kernel$own(x)
      linear <- fit_rkhs(
        y ~ features, NULL, kernel_linear(), case$loss, 0.1,
        null_space = reformulate(c(null, if (!is.null(own)) "own")), weights = weights,
        scale = FALSE
      )
      label <- paste(name, kind, null)
      expect_true(fit$converged, label = label)
      expect_close(fit$objective, linear$objective, 1e-7, label = label)
      link <- predict(fit, data.frame(x, z), "link")
      alpha <- as.matrix(coef(fit, "kernel"))
      penalty <- 0.1 * sum(alpha * kernel$define(centers, centers) %*% alpha)
      expect_close(case$value(y, link, weights) + penalty, linear$objective, 1e-6, label = label)
      if (is.null(case$slopes)) expect_close(fit$df, linear$df, 1e-6, label = label)
    }
  }
})

test_that("squared loss on landmarks has the df, hat values and criteria of plain R", {
  set.seed(2)
  x <- sample_points(120)
  centers <- sample_points(25)
  weights <- runif(120, 0.5, 2)
  y <- sin(3 * x[, 1]) + rnorm(120, sd = 0.3)
  for (case in make_kernel_cases()) {
    gram <- tcrossprod(compute_reference_features(case, x, centers))
    null <- (case$own %||% function(x) matrix(1, nrow(x)))(x)
    for (criterion in c("reml", "gcv")) {
      fit <- fit_ridge(
        x, y, case$kernel,
        criterion = criterion, weights = weights, scale = FALSE, landmarks = centers
      )
      if (fit$lambda == Inf) next
      compute_score <- function(lambda) {
        compute_dense_score(criterion, gram, null, y, lambda, weights)
      }
      expect_close(min(fit$tuning$score), compute_score(fit$lambda), 1e-6)
      expect_lte(
        compute_score(fit$lambda),
        min(compute_score(fit$lambda * 1.2), compute_score(fit$lambda / 1.2)) + 1e-7
      )
    }
    fit <- fit_ridge(x, y, case$kernel, 0.05, weights = weights, scale = FALSE, landmarks = centers)
    expected <- fit_dense_reference(gram, null, y, 0.05, weights)
    expect_close(fitted(fit), expected$fitted, 1e-7)
    expect_close(hatvalues(fit), expected$hat, 1e-7)
    expect_close(fit$df, sum(expected$hat), 1e-7)
  }
})

test_that("with a centre at every row, landmarks give the exact fit and its standard errors", {
  data <- simulate_two_classes(70)
  data$three <- cut(rank(data$y + rnorm(70, sd = 2)), 3)
  data$time <- new_survival_response(rexp(70, exp(data$y)), rep_len(c(1, 1, 0), 70))
  new <- transform(data[1:6, ], u = u + 0.1)
  for (kernel in list(kernel_matern(1), kernel_thin_plate(3))) {
    for (response in c("y", "class", "three", "time")) {
      fit_case <- function(...) {
        fit_rkhs(
          reformulate(c("u", "v"), response), data, kernel,
          lambda = 0.2, null_space = ~group, weights = w, ...
        )
      }
      exact <- fit_case()
      marked <- fit_case(landmarks = data)
      for (deriv in 0:1) {
        expected <- predict(exact, new, "link", se.fit = TRUE, deriv = deriv)
        actual <- predict(marked, new, "link", se.fit = TRUE, deriv = deriv)
        expect_close(unlist(actual$fit), unlist(expected$fit), 1e-6)
        expect_close(unlist(actual$se.fit), unlist(expected$se.fit), 1e-6)
      }
      expect_equal(vcov(marked), vcov(exact), tolerance = 1e-6)
      expect_close(rkhs_norm(marked), rkhs_norm(exact), 1e-6)
    }
  }
})

test_that("a landmark's variance is its features' plus the prior's that they leave", {
  set.seed(3)
  x <- sample_points(80)
  y <- x[, 1]^2 + rnorm(80, sd = 0.2)
  centers <- sample_points(10)
  new <- 2 * sample_points(5)
  case <- make_kernel_cases()$gaussian
  fit <- fit_ridge(x, y, case$kernel, 0.3, scale = FALSE, landmarks = centers)
  at <- cbind(1, compute_reference_features(case, new, centers))
  precision <- crossprod(cbind(1, compute_reference_features(case, x, centers))) +
    diag(c(0, rep(0.3, 10)))
  variances <- rowSums(at * t(solve(precision, t(at)))) + (1 - rowSums(at[, -1]^2)) / 0.3
  expect_close(predict(fit, new, se.fit = TRUE)$se.fit, sigma(fit) * sqrt(variances))
  # An average over the training rows is the features' alone.
  compute_features <- function(x) cbind(0, compute_reference_features(case, x, centers))
  step <- rep(c(1e-5, 0, 0), each = 80)
  mean_slope <- colMeans(compute_features(x + step) - compute_features(x - step)) / 2e-5
  expect_close(
    marginal_effects(fit)$std.error[1],
    sigma(fit) * sqrt(sum(mean_slope * solve(precision, mean_slope))), 1e-6
  )
})

test_that("chosen centres depend on neither row order, units, threads nor the RNG state", {
  data <- simulate_mixed_data(400)
  fit_case <- function(data, ...) fit_ridge(y ~ u + v + group, data, landmarks = 30, ...)
  set.seed(5)
  before <- .Random.seed
  first <- fit_case(data)
  expect_identical(.Random.seed, before)
  expect_identical(dim(first$landmarks), c(30L, 3L))
  expect_identical(fitted(fit_case(data, control = rkhs_control(threads = 1))), fitted(first))
  expect_close(predict(fit_case(data[400:1, ]), data), fitted(first), 1e-7)
  shifted <- transform(data, u = 1000 * u + 5e6, y = 1e6 * y + 1e9)
  expect_close((fitted(fit_case(shifted)) - 1e9) / 1e6, fitted(first), 1e-6)
  repeated_result <- fit_ridge(y ~ u + v + group, data, first$kernel, landmarks = first$landmarks)
  expect_close(fitted(repeated_result), fitted(first), 1e-7)
})

test_that("nearly dependent centres and a small lambda do not magnify the order of the rows", {
  data <- simulate_mixed_data(2000)
  fit_case <- function(rows) {
    fit_ridge(y ~ u + v, data[rows, ], kernel_gaussian(2), 1e-3, landmarks = data[1:200, ])
  }
  expect_close(predict(fit_case(2000:1), data), fitted(fit_case(1:2000)), 1e-8)
})

test_that("rare levels and heavy rows get centres, though a sample would miss them", {
  set.seed(1)
  data <- data.frame(x = runif(20000), level = factor(c(1:20, rep(21:22, length.out = 19980))))
  data$y <- data$x + rnorm(22, sd = 5)[data$level] + rnorm(20000, sd = 0.1)
  low_memory <- rkhs_control(max_memory = 4e6)
  expect_silent(
    fit <- fit_ridge(y ~ ., data, kernel_linear(), 1e-9, landmarks = 40, control = low_memory)
  )
  expect_close(fitted(fit), fitted(lm(y ~ ., data)), 1e-7)

  x <- c(3 + 1:10 / 5, data$x[-(1:10)])
  weights <- rep(c(1e4, 1), c(10, 19990))
  fit <- fit_ridge(
    x, sin(5 * x), kernel_gaussian(0.2), 1e-4,
    weights = weights, scale = FALSE, landmarks = 40, control = low_memory
  )
  expect_close(fitted(fit), sin(5 * x), 1e-3)
})

test_that("a count is met, up to the distinct rows", {
  data <- simulate_sine(300)
  expect_length(coef(fit_ridge(y ~ x, data, kernel_gaussian(1), landmarks = 50), "kernel"), 50)
  tied <- transform(data, x = round(x, 1))
  fit <- fit_spline(y ~ x, tied, lambda = 0.01, landmarks = 1000)
  expect_length(coef(fit, "kernel"), 11)
  expect_close(fitted(fit), fitted(fit_spline(y ~ x, tied, lambda = 0.01)), 1e-7)
})

test_that("given no count, centres are added until the score stops improving", {
  skip_on_cran()
  set.seed(1)
  x <- sample_points(1500, 2)
  smooth <- x[, 1] + x[, 2]^2
  # The first 250 centres see none of this.
  high_frequency <- smooth + sin(25 * x[, 1]) * cos(25 * x[, 2]) / 2
  fits <- lapply(list(smooth, high_frequency), function(truth) {
    y <- truth + rnorm(1500, sd = 0.1)
    fit <- fit_spline(x, y, criterion = "gcv", solver = "landmark")
    expect_lt(
      sd(fitted(fit) - truth), 1.05 * sd(fitted(fit_spline(x, y, criterion = "gcv")) - truth)
    )
    fit
  })
  expect_lte(nrow(fits[[1]]$landmarks), 500)
  expect_gte(nrow(fits[[2]]$landmarks), 1000)
  expect_equal(c(stats::na.omit(fits[[2]]$tuning$landmarks)), c(125, 250, 500, 1000, 1500))

  low_memory <- rkhs_control(max_memory = 2e6)
  capped <- fit_spline(x, smooth, solver = "landmark", control = low_memory)
  expect_match(capture_print(capped), "More landmarks would still help")
})

test_that("a sample's moments precondition one lambda to the answer of the whole sums", {
  skip_on_cran()
  data <- simulate_friedman(4e5)
  fit_case <- function(lambda, ...) {
    fit_ridge(data$x, data$y, kernel_gaussian(4), lambda, landmarks = data$x[1:500, ], ...)
  }
  sampled <- fit_case(0.01)
  summed <- fit_case(c(0.01, 1e9))
  expect_gt(sampled$iterations, 3)
  expect_match(capture_print(sampled), "df is estimated")
  expect_close(fitted(sampled), fitted(summed), 1e-8)
  expect_close(sampled$objective, summed$objective, 1e-12)
  expect_close(sampled$df, summed$df, 0.005)

  # A few rows hold nearly all the weight, and the sample has few of them.
  weights <- replace(rep(1, 4e5), 1:600, 1e6)
  skewed <- fit_case(0.01, weights = weights)
  expect_identical(skewed$iterations, 1L)
  expect_no_match(capture_print(skewed), "df is estimated")
})

test_that("a fit's landmarks can be reused, under any transformation in the formula", {
  data <- simulate_mixed_data()
  data$m <- cbind(a = data$u, b = data$v)
  for (formula in c(y ~ log(u) + m, y ~ exp(m), y ~ m[, 1] + group, y ~ poly(u, 2, raw = TRUE))) {
    for (solver in large_solvers[names(large_solvers) != "iterative"]) {
      fit_case <- function(at) solver(formula, data, kernel_matern(1), lambda = 0.1, landmarks = at)
      first <- fit_case(8)
      expect_named(first$landmarks, all.vars(formula[[3]]))
      expect_close(predict(fit_case(first$landmarks), data), predict(first, data))
    }
  }
})

test_that("collinear centres of a thin plate have standard errors", {
  data <- simulate_mixed_data()
  line <- data.frame(u = 1:6 / 7, v = seq(-1, 1, length.out = 6))
  fit_case <- function(centers) fit_spline(y ~ u + v, data, lambda = 0.01, landmarks = centers)
  compute_standard_errors <- function(centers) {
    predict(fit_case(centers), data, se.fit = TRUE)$se.fit
  }
  # One centre off the line adds no function, and the errors are as if the farthest row were one.
  farthest <- which.max(abs(data$v - predict(lm(v ~ u, line), data)))
  expect_close(
    compute_standard_errors(line), compute_standard_errors(rbind(line, data[farthest, names(line)]))
  )
  # At a centre nothing is left over, so two centres give the errors of the plane.
  plane <- predict(lm(y ~ u + v, data), line[1:2, ], se.fit = TRUE)
  expect_close(
    predict(fit_case(line[1:2, ]), line[1:2, ], se.fit = TRUE)$se.fit, plane$se.fit, 1e-6
  )
})

test_that("a landmark fit has the methods of any other", {
  data <- simulate_two_classes(150)
  data$w[1:3] <- 0
  data$u[5] <- NA
  fit <- fit_ridge(
    y ~ log(u + 1) + v, data, kernel_matern(1), 0.1,
    weights = w, landmarks = 20, na.action = na.exclude
  )
  expect_named(fit$landmarks, c("u", "v"))
  expect_equal(fitted(fit), predict(fit, data))
  expect_close(sum(hatvalues(fit), na.rm = TRUE), fit$df)
  g <- as_rkhs_function(fit)
  expect_close(g(data[6:9, ]) + coef(fit, "null"), fitted(fit)[6:9])
  expect_close(rkhs_objective(fit)$total, fit$objective)
  expect_gt(rkhs_objective(fit, 0.9 * g)$total, fit$objective)
  file <- tempfile()
  saveRDS(fit, file)
  expect_identical(predict(readRDS(file), data, se.fit = TRUE), predict(fit, data, se.fit = TRUE))
  expect_gt(length(record_plot_xy(plot(fit_spline(y ~ v, data, landmarks = 12)))), 0)

  svm <- fit_svm(Species ~ ., iris, kernel_gaussian(2), 0.1, landmarks = 150)
  exact <- fit_svm(Species ~ ., iris, kernel_gaussian(2), 0.1)
  expect_identical(support_vectors(svm), support_vectors(exact))
  expect_close(predict(svm, iris, "prob"), predict(exact, iris, "prob"), 1e-3)
  svr <- fit_svr(y ~ v, data, kernel_gaussian(1), 0.1, landmarks = 15)
  expect_identical(dim(predict(svr, data[1:2, ], interval = "prediction")), c(2L, 3L))

  gram <- kernel_matrix(kernel_laplace(2), data$v)
  precomputed <- fit_ridge(gram, data$y, kernel_precomputed(), 0.1, landmarks = 20)
  expect_close(predict(precomputed, gram[1:9, ]), fitted(precomputed)[1:9])
})

test_that("landmarks reach the limits of lambda", {
  data <- simulate_sine(100)
  centers <- c(0.1, 0.4, 0.6, 0.9)
  fit_case <- function(...) fit_ridge(y ~ x, data, kernel_laplace(0.3), scale = FALSE, ...)
  columns <- exp(-abs(outer(data$x, centers, "-")) / 0.3)
  expect_close(fitted(fit_case(0, landmarks = centers)), fitted(lm(data$y ~ columns)))
  expect_close(fitted(fit_case(Inf, landmarks = centers)), rep(mean(data$y), 100))
  expect_close(fit_case(df = 3.5, landmarks = centers)$df, 3.5, 1e-6)
  expect_classed_error(fit_case(df = 9, landmarks = centers), "df", "between 1 and 5")
  expect_warning(
    fit_ridge(y ~ x, data, kernel_gaussian(1), 0, landmarks = seq(-1, 2, 0.05)),
    class = "representer_warning_rounding"
  )
})

test_that("bad landmarks are rejected by name", {
  data <- simulate_mixed_data()
  fit_case <- function(...) fit_ridge(y ~ u + group, data, kernel_gaussian(1), 1, ...)
  for (count in list(0, 2.5, NA, "ten")) {
    expect_classed_error(fit_case(landmarks = count), "argument", "landmarks")
  }
  expect_classed_error(fit_case(landmarks = 5, solver = "exact"), "argument", "landmarks")
  expect_classed_error(fit_case(landmarks = data["u"]), "missing_column", "group")
  expect_classed_error(fit_case(landmarks = data[0, ]), "no_rows", "landmarks")
  expect_classed_error(fit_case(landmarks = data.frame(u = NA_real_, group = "a")), "missing_value")
  expect_classed_error(fit_case(landmarks = data.frame(u = 1, group = "new")), "new_level")
  expect_classed_error(fit_case(landmarks = 5, criterion = "loocv"), "unsupported", "gcv")
  expect_classed_error(
    fit_case(landmarks = 50, control = rkhs_control(max_memory = 1e4)), "memory", "50 landmarks"
  )
  flipped <- kernel_custom(function(x, z) abs(outer(x[, 1], z[, 1], "-")))
  expect_classed_error(fit_ridge(y ~ u, data, flipped, landmarks = 5), "indefinite")
})

test_that("the moments of features match plain R under every instruction set", {
  set.seed(4)
  x <- sample_points(1601)
  centers <- sample_points(301)
  transform <- matrix(rnorm(301 * 299), 301)
  transform[row(transform) > col(transform) + 2] <- 0
  weights <- rnorm(1601)
  vectors <- cbind(rnorm(1601), 1)
  columns <- cbind(x[, 1:2], compute_gaussian_gram(x, centers, 0.5) %*% transform)
  problem <- list(
    x = x, null_basis = x[, 1:2], threads = 2, landmarks = list(x = centers, transform = transform),
    kernel = list(
      base_kernels = list(new_base_kernel("gaussian", NULL, rep(2, 3))), sources = list(),
      terms = list(list(weight = 1, base_kernels = 1L))
    )
  )
  cross <- crossprod(columns, weights * columns)
  for_each_instruction_set(function(set) {
    moments <- .Call(ffi_compute_landmark_moments, problem, weights, vectors)
    expect_close(moments$cross, cross, 1e-12, label = set)
    expect_close(moments$products, crossprod(columns, vectors), 1e-12, label = set)
    separate <- .Call(
      ffi_compute_landmark_moments, replace(problem, "threads", 1), weights, vectors
    )
    expect_identical(separate, moments)
  })
})
