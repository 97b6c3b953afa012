# Runs the code of vignettes/moving.Rmd itself, and bounds each gap that it prints.

peer_classes <- c("smooth.spline", "svm", "ksvm", "Tps", "krls", "gam", "lmerMod")

# The gaps, split by the class of the peer's fit.
compute_peer_differences <- function() {
  sources <- c(
    test_path("..", "..", "vignettes", "moving.Rmd"),
    system.file("doc", "moving.Rmd", package = "representer")
  )
  skip_if_not(any(file.exists(sources)), "The vignette is not installed.")
  lines <- readLines(sources[file.exists(sources)][1])
  fences <- startsWith(lines, "```")
  env <- new.env()
  gaps <- list()
  for (step in parse(text = lines[cumsum(fences) %% 2 == 1 & !fences])) {
    value <- eval(step, env)
    if (identical(step[[1]], quote(gap))) {
      peer <- intersect(class(env$theirs), peer_classes)
      gaps[[peer]] <- c(gaps[[peer]], value)
    }
  }
  gaps
}

test_that("each call in the vignette on moving over agrees with the one it replaces", {
  peers <- c("e1071", "fields", "kernlab", "KRLS", "lme4", "mgcv")
  for (peer in peers) skip_if_not_installed(peer)
  gaps <- compute_peer_differences()
  expect_identical(lengths(gaps), setNames(c(6L, 3L, 3L, 3L, 4L, 2L, 2L), peer_classes))
  # smooth.spline() takes 0.333 for a third.
  expect_lt(max(gaps$smooth.spline), 1e-4)
  # These keep the kernel in single precision.
  expect_lt(max(gaps$svm, gaps$ksvm), 1e-5)
  expect_lt(max(gaps$Tps[-1], gaps$krls[-4]), 1e-10)
  # Here the peer searches for lambda.
  expect_lt(max(gaps$Tps[1], gaps$krls[4], gaps$lmerMod), 1e-4)
  # gam() has a basis of lower rank.
  expect_lt(max(gaps$gam), 1e-2)
})

test_that("the conversions that the vignette only lists hold too", {
  for (peer in c("e1071", "fields", "kernlab")) skip_if_not_installed(peer)
  data <- simulate_mixed_data(60)
  x <- as.matrix(data[c("u", "v")])
  expected <- e1071::svm(x, data$y, kernel = "linear", cost = 2, scale = FALSE, tolerance = 1e-8)
  actual <- fit_svr(x, data$y, kernel_linear(), 1 / 4, epsilon = 0.1, scale = FALSE)
  expect_close(fitted(actual), fitted(expected), 1e-5)
  expected <- kernlab::ksvm(
    x, data$y,
    kernel = "polydot", kpar = list(degree = 2, scale = 0.5, offset = 2), scaled = FALSE, tol = 1e-8
  )
  actual <- fit_svr(x, data$y, 0.5^2 * kernel_polynomial(2, 4), 1 / 2, epsilon = 0.1, scale = FALSE)
  alpha <- kernlab::coef(expected)
  gram <- kernlab::kernelMatrix(kernlab::kernelf(expected), kernlab::xmatrix(expected))
  loss <- sum(pmax(abs(data$y - kernlab::predict(expected, x)) - 0.1, 0))
  expect_close(actual$objective, loss + sum(alpha * gram %*% alpha) / 2, 1e-5)
  gram <- compute_gaussian_gram(x, x, 1)
  expected <- kernlab::ksvm(kernlab::as.kernelMatrix(gram), 5 * data$y, tol = 1e-8)
  actual <- fit_svr(gram, 5 * data$y, kernel_precomputed(), 1 / 2, epsilon = 0.1)
  expect_close(fitted(actual), kernlab::fitted(expected), 1e-5)
  tied <- x[rep(1:30, 2), ]
  expected <- fields::Tps(
    tied, sin(4 * tied[, 1]) + data$w / 5,
    method = "GCV.one", scale.type = "unscaled", nstep.cv = 2000
  )
  actual <- fit_spline(tied, expected$y, criterion = "gcv", scale = FALSE)
  expect_close(fitted(actual), predict(expected), 1e-4)
  fit_fields_tps <- function(...) {
    fields::Tps(x, data$y, scale.type = "unscaled", give.warnings = FALSE, ...)
  }
  actual <- fit_rkhs(x, data$y, kernel_thin_plate(3), lambda = 0.1, weights = data$w)
  expect_close(fitted(actual), predict(fit_fields_tps(m = 3, lambda = 0.1, weights = data$w)))
  expect_close(
    fitted(fit_spline(x, data$y, df = 12, scale = FALSE)), predict(fit_fields_tps(df = 12)), 1e-4
  )
  actual <- fit_spline(x, data$y, criterion = "reml", scale = FALSE)
  expect_close(fitted(actual), predict(fit_fields_tps(method = "REML", nstep.cv = 2000)), 1e-4)
})
