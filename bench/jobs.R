# The benchmark jobs. Each has:
#   target    the ratio to reach, or NA for a job that is only reported
#   data      a function that makes the inputs
#   subject   the function of the inputs that calls this package
#   peer      likewise, with its name in `peer_name`
#   python    whether the peer needs scikit-learn; its memory is then not measured
#   compare   a function of the inputs and both answers, giving a `note` and whether all is `ok`

# log(price) on the other nine columns as standardised numbers, rows shuffled.
load_diamonds <- function(n) {
  set.seed(1)
  data <- as.data.frame(ggplot2::diamonds)
  data <- data[sample(nrow(data), n), ]
  x <- scale(data.matrix(data[names(data) != "price"]))
  list(x = matrix(x, n, dimnames = list(NULL, colnames(x))), y = log(data$price))
}

compute_wave <- function(x) sin(12 * (x + 0.2)) / (x + 0.2)

simulate_wave <- function(n) {
  set.seed(1)
  x <- runif(n)
  data.frame(x = x, y = compute_wave(x) + rnorm(n))
}

simulate_sites <- function(n) {
  set.seed(1)
  x <- cbind(east = runif(n), north = runif(n))
  list(x = x, y = sin(6 * x[, 1]) * cos(4 * x[, 2]) + rnorm(n, sd = 0.3))
}

# kernlab's sigma is 0.05, and KRLS's is 20.
make_diamond_kernel <- function() kernel_gaussian(sqrt(10))

load_peer <- function(job) {
  if (grepl("::", job$peer_name)) loadNamespace(sub("::.*", "", job$peer_name))
}

compare_values <- function(result, peer_result, tolerance) {
  gap <- max(abs(result - peer_result))
  list(ok = gap <= tolerance, note = sprintf("differ by %.0e", gap))
}

compare_errors <- function(what, result, peer_result, max_ratio = 1) {
  list(
    ok = result <= peer_result * max_ratio,
    note = sprintf("%s %.4g vs %.4g", what, result, peer_result)
  )
}

combine_checks <- function(first, second) {
  list(ok = first$ok && second$ok, note = paste0(first$note, "; ", second$note))
}

# At equal df the two fits are one curve. Their default criteria differ, so their own choices are
# judged against the truth, where on any one sample either may be a few percent ahead.
new_spline_job <- function(n, target, run) {
  list(
    target = target, peer_name = "smooth.spline", data = function() simulate_wave(n), subject = run,
    peer = function(d) smooth.spline(d$x, d$y),
    compare = function(d, result, peer_result) {
      curve <- predict(peer_result, d$x)$y
      compute_error <- function(values) sqrt(mean((values - compute_wave(d$x))^2))
      combine_checks(
        compare_values(fitted(fit_spline(d$x, d$y, df = peer_result$df)), curve, 5e-3),
        compare_errors(
          "RMSE", compute_error(fitted(result)), compute_error(curve), max_ratio = 1.05
        )
      )
    }
  )
}

fit_by_formula <- function(d) fit_spline(y ~ x, d)
fit_by_vectors <- function(d) fit_spline(d$x, d$y)

jobs <- list(
  "Kernel matrix, 5,000 rows" = list(
    target = 8, peer_name = "kernlab::kernelMatrix", data = function() load_diamonds(5000),
    subject = function(d) kernel_matrix(make_diamond_kernel(), d$x),
    peer = function(d) kernlab::kernelMatrix(kernlab::rbfdot(0.05), d$x),
    compare = function(d, result, peer_result) compare_values(result, peer_result@.Data, 1e-12)
  ),
  "Predict 10,000 from 6,000" = list(
    target = 15, peer_name = "kernlab::kernelMult",
    data = function() {
      d <- load_diamonds(16000)
      centers <- d$x[1:6000, ]
      fit <- fit_ridge(
        centers, d$y[1:6000], make_diamond_kernel(), 0.01, null_space = ~0, scale = FALSE
      )
      list(fit = fit, centers = centers, alpha = coef(fit), new = d$x[-(1:6000), ])
    },
    subject = function(d) predict(d$fit, d$new),
    peer = function(d) kernlab::kernelMult(kernlab::rbfdot(0.05), d$new, d$centers, d$alpha),
    compare = function(d, result, peer_result) compare_values(result, peer_result, 1e-9)
  ),
  "Ridge, lambda tuned, 2,000" = list(
    target = 15, peer_name = "KRLS::krls",
    data = function() {
      d <- load_diamonds(4000)
      x <- scale(d$x[1:2000, ])
      new <- scale(d$x[-(1:2000), ], attr(x, "scaled:center"), attr(x, "scaled:scale"))
      list(x = x[, ], y = d$y[1:2000], new = new[, ], new_y = d$y[-(1:2000)])
    },
    subject = function(d) fit_ridge(d$x, d$y, make_diamond_kernel()),
    peer = function(d) {
      KRLS::krls(
        d$x, d$y,
        sigma = 20, derivative = FALSE, vcov = FALSE, approx = "none", print.level = 0,
        cat_columns = character()
      )
    },
    compare = function(d, result, peer_result) {
      compute_error <- function(values) sqrt(mean((values - d$new_y)^2))
      same <- fit_ridge(
        d$x, d$y - mean(d$y), make_diamond_kernel(), peer_result$lambda, null_space = ~0
      )
      combine_checks(
        compare_values(fitted(same) + mean(d$y), peer_result$fitted, 1e-8),
        compare_errors(
          "test RMSE", compute_error(predict(result, d$new)),
          compute_error(predict(peer_result, d$new)$fit)
        )
      )
    }
  ),
  "Marginal effects, 2,000" = list(
    target = 10, peer_name = "KRLS::krls", data = function() load_diamonds(2000),
    subject = function(d) marginal_effects(fit_ridge(d$x, d$y, make_diamond_kernel())),
    peer = function(d) {
      KRLS::krls(d$x, d$y, sigma = 20, approx = "none", print.level = 0, cat_columns = character())
    },
    compare = function(d, result, peer_result) {
      same <- fit_ridge(
        d$x, d$y - mean(d$y), make_diamond_kernel(), peer_result$lambda, null_space = ~0
      )
      compare_values(marginal_effects(same)$estimate, peer_result$avgderivatives, 1e-8)
    }
  ),
  "Spline, 1,000,000, formula" = new_spline_job(1e6, 10, fit_by_formula),
  "Spline, 1,000,000, (x, y)" = new_spline_job(1e6, 10, fit_by_vectors),
  "Spline, 1,000, formula" = new_spline_job(1000, 2, fit_by_formula),
  "Spline, 1,000, (x, y)" = new_spline_job(1000, 2, fit_by_vectors),
  "Thin plate, tuned, 2,000" = list(
    target = 4, peer_name = "fields::Tps", data = function() simulate_sites(2000),
    subject = function(d) fit_spline(d$x, d$y, criterion = "gcv"),
    peer = function(d) fields::Tps(d$x, d$y, scale.type = "unscaled"),
    compare = function(d, result, peer_result) {
      compute_gcv <- function(residuals, df) mean(residuals^2) / (1 - df / length(residuals))^2
      combine_checks(
        compare_values(
          fitted(fit_spline(d$x, d$y, lambda = peer_result$lambda)), fitted(peer_result), 1e-8
        ),
        compare_errors(
          "GCV", compute_gcv(residuals(result), result$df),
          compute_gcv(residuals(peer_result), peer_result$eff.df)
        )
      )
    }
  ),
  "Spline by leave-one-out, 100,000" = list(
    target = NA, peer_name = "smooth.spline", data = function() simulate_wave(1e5),
    subject = function(d) fit_spline(y ~ x, d, criterion = "loocv"),
    peer = function(d) suppressWarnings(smooth.spline(d$x, d$y, cv = TRUE)),
    compare = function(d, result, peer_result) {
      compare_values(fitted(result), predict(peer_result, d$x)$y, 0.05)
    }
  ),
  "Spline, predict 1,000,000" = list(
    target = NA, peer_name = "smooth.spline",
    data = function() {
      d <- simulate_wave(1e6)
      peer_result <- smooth.spline(d$x, d$y)
      list(
        fit = fit_spline(d$x, d$y, df = peer_result$df), peer_fit = peer_result, new = runif(1e6)
      )
    },
    subject = function(d) predict(d$fit, d$new),
    peer = function(d) predict(d$peer_fit, d$new)$y,
    compare = function(d, result, peer_result) compare_values(result, peer_result, 5e-3)
  )
)

source("bench/jobs-losses.R")
source("bench/jobs-explore.R")
source("bench/python.R")
source("bench/jobs-tuning.R")
source("bench/jobs-scale.R")
source("bench/jobs-simulation.R")
jobs <- c(jobs, loss_jobs, explore_jobs, tuning_jobs, scale_jobs, simulation_jobs)
