test_that("a fit holds no n x n matrix and none of its caller's other data", {
  make_fit <- function() {
    large_vector <- runif(1e6)
    data <- simulate_mixed_data(300)
    power <- 2
    own <- kernel_custom(function(x, z) (1 + tcrossprod(x, z))^power)
    list(
      fit_ridge(y ~ I(u^power) + v, data, kernel_matern(1), null_space = ~group),
      fit_ridge(data[1:2], data$y, own),
      fit_spline(ceiling(exp(y)) ~ u, data, loss_family(poisson(link = "log"))),
      do.call(
        fit_spline, list(y ~ u, data, lambda = 1, penalty = penalty_custom(function(t) t^power))
      ),
      do.call(fit_spline, list(y ~ u, data, null_space = ~v)),
      fit_ridge(compute_gaussian_gram(data$u, data$u, 0.2), data$y, kernel_precomputed())
    )
  }
  # Source references, which tests keep and users' scripts do not, hold this whole file.
  for (fit in removeSource(make_fit)()) expect_lt(length(serialize(fit, NULL)), 8 * 300^2 / 8)
})

test_that("fits saved by every release load and predict", {
  files <- list_fixture_files()
  formats <- as.integer(sub("^format-([0-9]+).*", "\\1", basename(files)))
  expect_setequal(formats, seq_len(fit_format))
  for (k in seq_along(files)) {
    for (case in readRDS(files[k])) {
      expect_identical(case$fit$format, formats[k])
      # An output is `NULL` if that release did not support it, which a later one may.
      saved <- Filter(Negate(is.null), case[setdiff(names(case), c("fit", "new", "type"))])
      actual <- compute_fixture_outputs(case$fit, case$new)
      # Under a piecewise-linear loss, probabilities and conformal intervals are recomputed by
      # cross-validation. It stops at a duality gap of 1e-6, which bounds the squared error in f.
      recomputed <- if (inherits(case$fit$loss, "loss_piecewise")) {
        intersect(c(if (!is.null(case$fit$loss$classes)) "typed", "interval"), names(saved))
      }
      exact <- setdiff(names(saved), recomputed)
      expect_equal(actual[exact], saved[exact])
      expect_equal(actual[recomputed], saved[recomputed], tolerance = sqrt(1e-6))
      tuned_label <- if (is_additive(case$fit)) "smoothing parameters" else "lambda"
      expect_output(print(summary(case$fit)), tuned_label)
      expect_output(print(case$fit), tuned_label)
    }
  }
})

test_that("every kind of fit has a fixture, and answers identically in a new process", {
  skip_on_cran()
  skip_if_not_installed("survival")
  cases <- make_fixture_cases()
  expect_setequal(
    unlist(lapply(list_fixture_files(), function(file) names(readRDS(file)))), names(cases)
  )
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(cases, file)
  run_in_new_process(c(
    sprintf("library(representer); source(%s)", deparse(test_path("helper-saved.R"))),
    sprintf("file <- %s", deparse(file)),
    "compute_outputs <- function(case) compute_fixture_outputs(case$fit, case$new)",
    "saveRDS(lapply(readRDS(file), compute_outputs), file)"
  ))
  expect_identical(readRDS(file), lapply(cases, function(case) case[-(1:2)]))
})

test_that("a fit's size is that of its data plus a few numbers for each row and function", {
  skip_on_cran()
  skip_if_not_installed("survival")
  count_bytes <- function(x) length(serialize(x, NULL))
  measure_size <- function(n) {
    data <- make_fixture_data(n)
    fits <- make_fixture_fits(data)
    fits$additive <- NULL # its tensor basis grows with the rows
    c(data = count_bytes(data), vapply(fits, count_bytes, 1))
  }
  per_row <- (measure_size(160) - measure_size(80)) / 80 / 8
  # No fit has all of the data's columns, or over three functions.
  expect_lt(max(per_row[-1]), 2 * per_row[["data"]])
})

test_that("a fit in format 1 answers as the same fit made now", {
  old <- readRDS(test_path("fixtures", "format-1-0.1.0.rds"))$thin_plate$fit
  new <- fit_spline(mtcars[c("wt", "qsec")], cbind(mpg = mtcars$mpg, hp = mtcars$hp))
  for (method in list(fitted, residuals, sigma, rkhs_norm, function(fit) summary(fit)$r.squared)) {
    expect_equal(method(old), method(new), tolerance = 1e-6)
  }
})

test_that("a damaged or newer fit is an error that names the field, and update() refits it", {
  fit <- fit_ridge(dist ~ speed, cars)
  expect_classed_error(
    predict(modifyList(fit, list(format = fit_format + 1L)), cars), "format", "later version"
  )
  changes <- list(
    lengthscale = list(kernel = list(lengthscale = "a")), fitted = list(fitted = 1:3 / 2),
    centers = list(predictor = list(centers = 51L)), sd = list(layout = list(sd = NULL)),
    solver = list(solver = "landmark"), criterion = list(criterion = "REML"),
    beta = list(beta = matrix(0, 0, 1)), columns = list(columns = "dist"),
    form = list(predictor = list(form = "unknown")), calibration = list(calibration = 1),
    conformal_residuals = list(conformal_residuals = numeric())
  )
  for (name in names(changes)) {
    damaged <- modifyList(fit, changes[[name]])
    expect_classed_error(predict(damaged, cars), "format", paste0("`", name, "`"))
  }
  expect_classed_error(fitted(modifyList(fit, list(fitted = NULL))), "format", "`fitted`")
  expect_classed_error(plot(modifyList(fit, list(tuning = NULL)), "tuning"), "format", "`tuning`")
  expect_equal(coef(update(damaged, lambda = 2)), coef(fit_ridge(dist ~ speed, cars, lambda = 2)))
})

test_that("C rejects a predictor whose coefficients do not match its knots", {
  fit <- fit_spline(dist ~ speed, cars)
  fit$predictor$knots <- c(1, 2, 3)
  expect_classed_error(predict(fit, cars), "format", "damaged")
})

test_that("a fit works as text, in another encoding, with a new field, without call or tuning", {
  data <- simulate_mixed_data(40)
  levels(data$group) <- iconv(c("caf\u00e9", "\u00fcber", "plain"), "UTF-8", "latin1")
  fit <- fit_ridge(y ~ u + group, data)
  expected <- predict(fit, data)
  fit <- unserialize(serialize(fit, NULL, ascii = TRUE))
  fit[] <- rapply(unclass(fit), enc2utf8, "character", how = "replace")
  fit$note <- "mine"
  fit[c("call", "tuning")] <- NULL
  expect_equal(predict(fit, data), expected)
  expect_output(print(summary(fit)), "lambda")
  expect_classed_error(update(fit), "format", "call")
})

test_that("functions and expansions saved by 0.6.1 give the same values", {
  saved <- readRDS(test_path("fixtures", "spaces-0.6.1.rds"))
  expect_equal(saved$f(saved$new), saved$values$f)
  expect_equal((2 * saved$f)(saved$new), 2 * saved$values$f)
  expect_equal(rkhs_norm(saved$f), saved$values$norm)
  expect_equal(predict(saved$pca, saved$new), saved$values$pca)
  expect_equal(predict(saved$mercer, saved$new), saved$values$mercer)
  for (name in c("f", "pca", "mercer")) expect_output(print(saved[[name]]), "gaussian")
})

test_that("a fit does not change with the workspace, and works in a new process", {
  skip_on_cran()
  file <- deparse(tempfile())
  created <- run_in_new_process(c(
    "library(representer); power <- 2; width <- 9; gram <- diag(500)",
    "own <- kernel_custom(function(x, z) {",
    "  gram <- outer(x[, 1], z[, 1], '-'); exp(-gram^2 / width)",
    "})",
    "fits <- list(fit_spline(dist ~ I(speed^power), cars), fit_ridge(dist ~ speed, cars, own))",
    paste0("power <- 3; width <- 1; saveRDS(fits, ", file, ", compress = FALSE)"),
    "cat(sapply(fits, function(fit) all.equal(predict(fit, cars), fitted(fit))))"
  ))
  expect_identical(created, "TRUE TRUE")
  expect_lt(file.size(eval(str2lang(file))), 1e5)
  for (fit in readRDS(eval(str2lang(file)))) expect_equal(predict(fit, cars), fitted(fit))
})
