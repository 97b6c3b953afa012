test_that("every loss, kernel, null space and back end meets the optimality conditions", {
  set.seed(1)
  n <- 96
  x <- sample_points(n)
  x[1:6, ] <- x[7:12, ]
  new <- sample_points(5)
  z <- rnorm(n)
  weights <- runif(n, 0.3, 3)
  signal <- sin(3 * x[, 1]) + x[, 2] * x[, 3] + z / 3
  nulls <- list(
    none = list(formula = ~0, columns = function(z) matrix(0, length(z), 0)),
    intercept = list(formula = ~1, columns = function(z) matrix(1, length(z))),
    covariate = list(formula = ~z, columns = function(z) cbind(1, z))
  )
  kernels <- make_kernel_cases()
  kernels$direct_cubic <- c(kernels$cubic, solver = "direct")
  table <- expand.grid(null = names(nulls), kernel = names(kernels), stringsAsFactors = FALSE)
  if (!identical(Sys.getenv("NOT_CRAN"), "true")) table <- table[seq(1, nrow(table), 4), ]
  cases <- make_loss_cases()
  for (name in names(cases)) {
    case <- cases[[name]]
    y <- case$draw(signal)
    for (k in seq_len(nrow(table))) {
      kernel <- kernels[[table$kernel[k]]]
      make_null_matrix <- function(x, z) {
        user <- nulls[[table$null[k]]]$columns(z)
        if (is.null(kernel$own)) user else cbind(kernel$own(x), user[, -1, drop = FALSE])
      }
      label <- paste(name, table$kernel[k], table$null[k])
      offset <- if (k %% 2 == 0 && name != "multinomial") x[, 3] / 2
      fit <- fit_rkhs(
        data.frame(x, z), y, restrict_kernel_columns(kernel$kernel, colnames(x)), case$loss,
        lambda = c(0.02, 0.5)[1 + k %% 4 %/% 2], null_space = nulls[[table$null[k]]]$formula,
        weights = weights, offset = offset, scale = FALSE, solver = kernel$solver %||% "auto"
      )
      link <- predict(fit, data.frame(x, z), "link", offset = offset)
      null <- make_null_matrix(x, z)
      expect_true(fit$converged, label = label)
      expect_optimal(
        fit, case, y, link, kernel$define(x, x), null, weights, offset %||% 0, label = label
      )
      expect_close(predict(fit, type = "link"), link, 1e-8, label = label)

      beta <- as.matrix(coef(fit, "null"))
      null <- make_null_matrix(new, new[, 1])
      if (name == "cox" && ncol(null) > 0) null <- null[, -1, drop = FALSE]
      expect_close(
        predict(
          fit, data.frame(new, z = new[, 1]), "link", offset = if (!is.null(offset)) numeric(5)
        ),
        kernel$define(new, x) %*% coef(fit, "kernel") + null %*% beta, 1e-7,
        label = paste(label, "at new points")
      )
    }
  }
})

test_that("the solvers agree on every instruction set and any number of threads", {
  data <- simulate_mixed_data(700)
  data$class <- cut(data$y, 3)
  fit_on_threads <- function(threads) {
    control <- rkhs_control(threads = threads)
    list(
      fit_svr(y ~ u + v, data, kernel_laplace(2), control = control),
      fit_svm(class ~ u + v, data, kernel_laplace(2), 0.1, control = control),
      fit_spline(y ~ u, data, loss = loss_quantile(0.3), lambda = 1e-3, control = control)
    )
  }
  reference <- fit_on_threads(2)
  expect_identical(lapply(fit_on_threads(1), coef), lapply(reference, coef))
  for_each_instruction_set(function(set) {
    Map(function(fit, other) {
      expect_close(predict(fit, type = "link"), predict(other, type = "link"), 1e-7, label = set)
    }, fit_on_threads(2), reference)
  })
})

test_that("whole weights repeat rows, and zero weights delete them", {
  data <- simulate_mixed_data(50)
  counts <- rep(c(1, 0, 2, 1, 3), 10)
  cases <- make_loss_cases()
  for (name in setdiff(names(cases), c("cox", "coupled"))) {
    y <- cases[[name]]$draw(data$y - 0.7)
    rows <- rep(1:50, counts)
    for (fitter in general_loss_fitters) {
      weighted <- fitter(
        data$u, y, cases[[name]]$loss, lambda = 0.03, weights = counts, scale = FALSE
      )
      repeated <- fitter(data$u[rows], y[rows], cases[[name]]$loss, lambda = 0.03, scale = FALSE)
      expect_close(weighted$objective, repeated$objective, 1e-8, label = name)
      if (is.null(cases[[name]]$slopes)) {
        expect_close(predict(weighted, type = "link"), predict(repeated, data$u, "link"), 1e-7)
      }
    }
  }
})

test_that("zero weights leave tuning as it is without those rows", {
  data <- simulate_two_classes(60)
  data$w[c(3, 20, 41)] <- 0
  kept <- data[data$w > 0, ]
  for (call in expression(
    fit_svr(y ~ u + v, data, weights = w), fit_svm(class ~ u + v, data, weights = w),
    fit_rkhs(class ~ u + v, data, weights = w), fit_spline(y ~ u, data, loss_huber(), weights = w)
  )) {
    expect_equal(
      predict(eval(call), type = "link"), predict(eval(call, list(data = kept)), data, "link")
    )
  }
})

test_that("lambda = 0 and 1e-300 give the minimum norm among the fits of minimum loss", {
  data <- simulate_sine(12)
  data$x <- seq(0, 1, length.out = 12)
  between <- seq(0, 1, 0.03)
  for (fitter in general_loss_fitters[1:3]) {
    interpolant <- predict(fitter(y ~ x, data, lambda = 0), between)
    for (loss in list(loss_huber(0.1), loss_quantile(0.3), loss_epsilon(0))) {
      for (lambda in c(0, 1e-300)) {
        expect_close(
          predict(fitter(y ~ x, data, loss = loss, lambda = lambda), between), interpolant, 1e-6
        )
      }
    }
  }
  # The hard margin between 1 and 3 is x - 2.
  margin <- fit_svm(c(0, 1, 3, 7), c(0, 0, 1, 1), kernel_linear(), 0, scale = FALSE)
  expect_close(predict(margin, type = "link"), c(-2, -1, 1, 5), 1e-7)
  expect_identical(support_vectors(margin), 2:3)
})

test_that("separable classes have no logistic minimiser at lambda = 0, or in the null space", {
  x <- c(1:10, 15:24)
  class <- factor(x > 12)
  for (fitter in general_loss_fitters) {
    expect_warning(
      fit <- fitter(x, class, lambda = 0),
      class = "representer_warning_no_minimiser"
    )
    expect_false(fit$converged)
    expect_identical(predict(fit), class)
  }
  expect_warning(fit_rkhs(Species ~ ., iris, kernel_gaussian(1), lambda = 0), "No minimiser")
  data <- simulate_two_classes()
  data$class[data$group == "a"] <- "high"
  expect_warning(
    fit_rkhs(class ~ u, data, kernel_gaussian(1), lambda = 1, null_space = ~group), "null_space"
  )
  expect_true(fit_rkhs(x, class, kernel_gaussian(1), lambda = 1e-6)$converged)
})

test_that("an unconverged fit warns with its gap or gradient", {
  data <- simulate_two_classes(300)
  short <- rkhs_control(max_iterations = 1)
  for (fitter in general_loss_fitters) {
    expect_warning(
      fit <- fitter(y ~ u, data, loss = loss_epsilon(), lambda = 1e-3, control = short),
      "duality gap",
      class = "representer_warning_not_converged"
    )
    expect_false(fit$converged)
    best <- fitter(y ~ u, data, loss = loss_epsilon(), lambda = 1e-3)
    expect_gte(fit$gap, fit$objective - best$objective)
    expect_lt(best$gap, 1e-8 * best$objective)
    expect_warning(
      fit <- fitter(class ~ u, data, lambda = 1e-3, control = short), "gradient norm",
      class = "representer_warning_not_converged"
    )
    expect_gt(fit$gradient_norm, 1e3 * fitter(class ~ u, data, lambda = 1e-3)$gradient_norm)
  }
})

test_that("a degree-8 polynomial on unscaled data terminates, and warns unless it converged", {
  warned <- FALSE
  fit <- withCallingHandlers(
    fit_svm(Species ~ ., iris, kernel_polynomial(8), 0.5, scale = FALSE),
    representer_warning = function(warning) {
      warned <<- TRUE
      invokeRestart("muffleWarning")
    }
  )
  expect_identical(warned, !fit$converged)
  expect_true(is.finite(fit$gap))
  expect_gt(mean(predict(fit) == iris$Species), 0.95)
})

test_that("a small max_memory shrinks the dual solver's cache and working set, not its answer", {
  set.seed(1)
  x <- matrix(rnorm(600 * 40), 600)
  y <- x[, 1] + rnorm(600)
  unconstrained <- fit_svr(x, y, kernel_gaussian(5), 0.2)
  for (bytes in c(1e6, 5e4)) {
    low_memory <- fit_svr(x, y, kernel_gaussian(5), 0.2, control = rkhs_control(max_memory = bytes))
    expect_close(fitted(low_memory), fitted(unconstrained), 1e-7)
  }
  low_memory <- rkhs_control(max_memory = 1e6)
  expect_classed_error(
    fit_rkhs(
      x, y > 0, kernel_gaussian(5), loss_logistic(), 1, solver = "exact", control = low_memory
    ),
    "memory"
  )
  expect_classed_error(
    fit_svr(x, y, kernel_gaussian(5), folds = 600, control = low_memory), "memory", "folds"
  )
})

test_that("the column cache stays within max_memory", {
  skip_on_cran()
  set.seed(1)
  x <- matrix(rnorm(4000 * 32), 4000)
  y <- x[, 1] > 0
  measure_peak_memory <- function(bytes) {
    before <- gc(reset = TRUE)["Vcells", "used"]
    fit_svm(x, y, kernel_gaussian(8), 5, control = rkhs_control(max_memory = bytes))
    8 * (gc()["Vcells", "max used"] - before)
  }
  expect_lt(measure_peak_memory(2e7), 2e7 + 10 * 8 * length(x))
  expect_gt(measure_peak_memory(2e9), 8 * 4000^2)
})

test_that("an indefinite kernel is rejected under every method", {
  data <- simulate_two_classes(40)
  indefinite <- kernel_custom(function(x, z) cos(outer(x[, 1], z[, 1], "+") * 5))
  expect_classed_error(fit_svm(class ~ u, data, indefinite, 1), "indefinite")
  expect_classed_error(fit_svm(class ~ u, data, indefinite, 1, null_space = ~v), "indefinite")
  expect_classed_error(fit_rkhs(class ~ u, data, indefinite, lambda = 1), "indefinite")
})

test_that("a numerically rank-deficient kernel does not silently give the null space's fit", {
  x <- c(0, 1e-8, 1, 1)
  fit_case <- function(...) {
    fit_rkhs(x, c(2, 9, 1, 3), kernel_spline(), loss_family(poisson), ..., solver = "direct")
  }
  expect_warning(fit_case(lambda = 1e-30), class = "representer_warning_rounding")
  expect_warning(fit_case(), class = "representer_warning_rounding")
  expect_close(fitted(expect_silent(fit_case(lambda = 1))), c(5.5, 5.5, 2, 2), 1e-6)
})
