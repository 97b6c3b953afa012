# The block objective as the search sees it, on unscaled columns. `blocks` index the sorted rows,
# whose indices in `x` are the result's `order`.
build_test_objective <- function(x, y, kernel, blocks, weights = NULL, threads = 2) {
  tuning <- new_tuning(NULL, NULL, "reml", NULL)
  settings <- fit_settings(kernel, NULL, NULL, tuning, "auto", rkhs_control(threads = threads))
  read <- read_xy(x, y, kernel, ~1, NULL)
  design <- assemble_design(read, settings, list(weights = weights), FALSE)
  design$shuffle <- compute_row_order(design)
  data <- build_block_data(design, resolve_settings(settings, design))
  model <- new_kernel_model(kernel, data$design)
  list(
    evaluate = build_block_objective(model, build_block_problem(data, blocks), data$design),
    model = model, order = design$shuffle
  )
}

# Minus twice the log likelihood of each block's orthonormal contrasts, at the best common variance,
# for each contrast and up to a constant.
compute_reference_value <- function(gram, null, y, lambda, weights, blocks) {
  parts <- vapply(blocks, function(rows) {
    roots <- sqrt(weights[rows])
    contrasts <- qr.Q(qr(null[rows, ] * roots), complete = TRUE)[, -seq_len(ncol(null))] * roots
    covariance <- crossprod(contrasts, gram[rows, rows] %*% contrasts) / lambda +
      diag(ncol(contrasts))
    z <- crossprod(contrasts, y[rows])
    c(sum(z * solve(covariance, z)), determinant(covariance)$modulus, ncol(contrasts))
  }, numeric(3))
  log(sum(parts[1, ])) + sum(parts[2, ]) / sum(parts[3, ])
}

# Compare the value and gradient with those of plain R, where `gram` takes the parameters.
expect_block_objective <- function(x, y, kernel, gram, null = matrix(1, NROW(y)),
                                   blocks = list(seq_len(NROW(y)))) {
  weights <- seq(0.5, 2, length.out = NROW(y))
  actual <- build_test_objective(x, y, kernel, blocks, weights)
  model <- actual$model
  blocks <- lapply(blocks, function(rows) actual$order[rows])
  compute_expected <- function(point) {
    parameters <- unname(set_kernel_parameters(kernel, model$groups, point)$parameters)
    lambda <- model$lambda / exp(point[length(point)])
    values <- apply(as.matrix(y), 2, function(response) {
      compute_reference_value(gram(parameters), null, response, lambda, weights, blocks)
    })
    deviations <- point - ave(point, model$group_index)
    length(unique(unlist(blocks))) * mean(values) - 2 * sum(log(dt(deviations / 0.5, 3)))
  }
  point <- sin(seq_along(model$group_index)) / 2 - 0.5
  gradient <- vapply(seq_along(point), function(k) {
    values <- sapply(-2:2 * 1e-3, function(h) compute_expected(replace(point, k, point[k] + h)))
    sum(values * c(1, -8, 0, 8, -1)) / 12e-3
  }, 1)
  for_each_instruction_set(function(set) {
    actual$evaluate(0 * point) # the last result is cached
    expect_close(actual$evaluate(point)$gradient, gradient, 1e-7, label = format(kernel))
  })
  expect_close(
    actual$evaluate(point)$value - actual$evaluate(0 * point)$value,
    compute_expected(point) - compute_expected(0 * point), 1e-9, size = NROW(y)
  )
}

test_that("the gradient in each lengthscale is that of plain R, with ties and a factor", {
  set.seed(1)
  x <- data.frame(sample_points(37, 2), group = factor(sample(letters[1:3], 37, TRUE)))
  x <- x[c(1, 1:37), c("a", "group", "b")]
  y <- sin(3 * x$a) + rnorm(38, sd = 0.3)
  numbers <- as.matrix(x[-2])
  compute_distance <- function(l) {
    l <- rep_len(l, 3)
    sqrt(compute_distances(numbers, numbers, l[-2])^2 + outer(x$group, x$group, "!=") / l[2]^2)
  }
  profiles <- list(
    list(kernel_gaussian, function(r) exp(-r^2 / 2)),
    list(kernel_laplace, function(r) exp(-r)),
    list(function(l) kernel_matern(l, 1.5), function(r) (1 + sqrt(3) * r) * exp(-sqrt(3) * r)),
    list(kernel_matern, function(r) (1 + sqrt(5) * r + 5 * r^2 / 3) * exp(-sqrt(5) * r))
  )
  for (profile in profiles) {
    for (lengthscale in list(NULL, "per_column")) {
      compute_gram <- function(l) profile[[2]](compute_distance(l))
      expect_block_objective(x, y, profile[[1]](lengthscale), compute_gram)
    }
  }
  expect_block_objective(numbers, y, kernel_periodic(1.7, "per_column"), function(l) {
    exp(-2 * sum_over_columns(numbers, numbers, function(step, d) sin(pi * step / 1.7)^2 / l[d]^2))
  })
})

test_that("the gradient is that of plain R with every kernel in a sum or a product", {
  set.seed(1)
  x <- sample_points(29)
  y <- sin(3 * x[, 1]) + x[, 2]^2 + rnorm(29, sd = 0.3)
  for (case in make_kernel_cases()) {
    null <- if (is.null(case$own)) matrix(1, 29) else case$own(x)
    given <- case$define(x, x)
    expect_block_objective(x, y, 1 * case$kernel + kernel_gaussian(), null = null, function(p) {
      given + p[2] * compute_gaussian_gram(x, x, p[1])
    })
    if (!is.null(case$own)) next
    expect_block_objective(x, y, case$kernel * kernel_gaussian("per_column"), function(l) {
      given * compute_gaussian_gram(x, x, l)
    })
  }
  spline <- compute_cubic_gram(x[, 1, drop = FALSE], x[, 1, drop = FALSE])
  kernel <- (kernel_linear() + kernel_gaussian(1)) * kernel_laplace() + kernel_spline(columns = 1)
  expect_block_objective(x, y, kernel, null = cbind(1, x[, 1]), function(p) {
    (tcrossprod(x) + p[1] * compute_gaussian_gram(x, x, 1)) * exp(-compute_distances(x, x, p[2])) +
      p[3] * spline
  })
})

test_that("overlapping blocks share each response's variance, across panels of the sweep", {
  set.seed(1)
  x <- sample_points(230)
  y <- cbind(sin(3 * x[, 1]), 100 * x[, 2]) + rnorm(460, sd = 0.3)
  compute_rational_gram <- function(x, z) 1 / (1 + compute_distances(x, z)^2)
  given <- compute_rational_gram(x, x)
  expect_block_objective(
    x, y, kernel_custom(compute_rational_gram) * kernel_gaussian("per_column"),
    function(l) given * compute_gaussian_gram(x, x, l), blocks = list(1:139, 92:230, 200:62)
  )
})

test_that("the block errors are those of leaving each row out", {
  set.seed(1)
  x <- sample_points(40)
  y <- sin(3 * x[, 1]) + rnorm(40, sd = 0.3)
  objective <- build_test_objective(x, y, kernel_gaussian(), list(1:40))
  gram <- compute_gaussian_gram(x, x, objective$model$start$lengthscale)
  fit <- fit_dense_reference(gram, matrix(1, 40), y, objective$model$lambda)
  expected <- (y - fit$fitted) / (1 - fit$hat) / max(abs(y - mean(y)))
  expect_close(drop(compute_block_errors(objective$evaluate(c(0, 0)))), expected[objective$order])
})

test_that("the objective is the same on any number of threads", {
  set.seed(1)
  x <- sample_points(600, 30)
  evaluate_on_threads <- function(threads) {
    objective <- build_test_objective(
      x, x[, 1]^2, kernel_matern("per_column"), split(1:600, 1:3), threads = threads
    )
    objective$evaluate(sin(1:31))[c("value", "gradient", "residuals")]
  }
  expect_identical(evaluate_on_threads(1), evaluate_on_threads(2))
})

test_that("the priors' gradients are those of their values", {
  logs <- c(1.2, 2.9, 3.4, 2.1)
  densities <- c(
    lapply(priors, function(prior) function(x) evaluate_group_prior(x, prior)),
    function(x) evaluate_long_prior(x, 0)
  )
  for (density in densities) {
    differences <- vapply(1:4, function(k) {
      density(logs + 1e-6 * (1:4 == k))$value - density(logs - 1e-6 * (1:4 == k))$value
    }, 1)
    expect_close(density(logs)$gradient, differences / 2e-6, 1e-7)
  }
  expect_equal(evaluate_long_prior(c(2.8, 2.8), 2)$value, (0.8 / 0.4)^2)
  expect_identical(evaluate_long_prior(c(1, 9), 2)$value, 0)
})

test_that("up to one block, per-column lengthscales minimise REML plus their prior", {
  set.seed(1)
  x <- sample_points(70)
  y <- sin(4 * x[, 1]) + x[, 2] + rnorm(70, sd = 0.2)
  for (setting in list(list(criterion = "reml"), list(lambda = 0.1))) {
    fit_case <- function(l) do.call(fit_ridge, c(list(x, y, kernel_matern(l)), setting))
    compute_penalized_score <- function(l) {
      min(fit_case(l)$tuning$score) - sum(log(dt((log(l) - mean(log(l))) / 0.5, 3)))
    }
    tuned <- fit_case("per_column")$kernel$lengthscale
    moves <- exp(rbind(diag(3), -diag(3)) / 5)
    expect_lt(
      compute_penalized_score(tuned),
      min(apply(moves, 1, function(move) compute_penalized_score(tuned * move)))
    )
  }
})

test_that("with more columns than rows, the prior keeps noise out and lets a signal in", {
  set.seed(1)
  x <- matrix(rnorm(560 * 80), 560)
  train <- 1:60
  compute_test_error <- function(truth, kernel) {
    fit <- fit_ridge(x[train, ], truth[train] + sin(train^2), kernel)
    sqrt(mean((predict(fit, x[-train, ]) - truth[-train])^2))
  }
  expect_lt(compute_test_error(numeric(560), kernel_gaussian("per_column")), 0.5)
  sparse <- 2 * x[, 1] + x[, 2]
  expect_lt(
    compute_test_error(sparse, kernel_gaussian("per_column")),
    compute_test_error(sparse, kernel_gaussian()) / 2
  )
})

test_that("blocks have one size, cover the rows, and are bounded in number", {
  set.seed(1)
  select_for <- function(row_count) {
    x <- runif(row_count)
    kernel <- kernel_gaussian(1)
    settings <- fit_settings(
      kernel, NULL, NULL, new_tuning(NULL, NULL, NULL, NULL), "auto", rkhs_control()
    )
    design <- assemble_design(read_xy(x, x, kernel, ~1, NULL), settings, list(), NULL)
    design$shuffle <- compute_row_order(design)
    select_blocks(build_block_data(design, resolve_settings(settings, design)), kernel)
  }
  for (row_count in c(3, 384, 385, 1000, 3072)) {
    blocks <- select_for(row_count)
    expect_setequal(unlist(blocks), seq_len(row_count))
    expect_setequal(lengths(lapply(blocks, unique)), min(row_count, 384))
  }
  blocks <- select_for(20000)
  expect_lte(length(blocks), sum(max_block_counts))
  # The rows are sorted by x here, so a neighbourhood is a run of them.
  expect_equal(diff(range(blocks[[length(blocks)]])), 383)
})

test_that("a rare class is oversampled, but no row is drawn twice", {
  classes <- factor(rep(1:3, c(49000, 950, 50)))
  expect_equal(unique(compute_sampling_weights(classes, 50000, 384)), c(1, 10000 / 3 / c(950, 50)))
  expect_equal(max(compute_sampling_weights(classes[1:49951], 49951, 384)), 49951 / 384)
})

test_that("the halves split each pair of sites, and every systematic sample", {
  halves <- assign_halves(6144)
  expect_setequal(colSums(matrix(halves, 2)), 1)
  for (stride in c(2, 16)) expect_close(mean(halves[seq(1, 6144, stride)]), 0.5, 0.1, size = 1)
})
