# The jobs for losses other than squared; see jobs.R. Each peer's objective is computed here from
# the function that it returns, in our units.

load_letters <- function(n) {
  env <- new.env()
  utils::data("LetterRecognition", package = "mlbench", envir = env)
  x <- scale(as.matrix(env$LetterRecognition[-1]))
  y <- env$LetterRecognition$lettr
  list(x = x[1:n, ], y = y[1:n], new = x[16001:20000, ], new_y = y[16001:20000])
}

# gamma = 0.125.
make_letter_kernel <- function() kernel_gaussian(2)

compute_quantile_loss <- function(r, tau) sum(r * (tau - (r < 0)))

compute_norm_squared <- function(kernel, centers, alpha) {
  sum(alpha * kernel_matrix(kernel, centers) %*% alpha)
}

compare_objectives <- function(result, peer_result) {
  note <- sprintf("objective %.7g vs %.7g", sum(result), sum(peer_result))
  list(ok = all(result <= peer_result * (1 + 1e-9)), note = note)
}

# The sum over the pairs of classes. LIBSVM keeps a column of coefficients for each other class.
compute_libsvm_objective <- function(model, d) {
  owner <- rep(seq_along(model$nSV), model$nSV)
  class <- match(as.integer(d$y), model$labels)
  pairs <- utils::combn(length(model$nSV), 2)
  sum(vapply(seq_len(ncol(pairs)), function(k) {
    i <- pairs[1, k]
    j <- pairs[2, k]
    alpha <- c(model$coefs[owner == i, j - 1], model$coefs[owner == j, i])
    centers <- rbind(model$SV[owner == i, ], model$SV[owner == j, ])
    rows <- class %in% c(i, j)
    link <- kernel_matrix(make_letter_kernel(), d$x[rows, ], centers) %*% alpha - model$rho[k]
    sum(pmax(1 - ifelse(class[rows] == i, 1, -1) * link, 0)) +
      0.05 * compute_norm_squared(make_letter_kernel(), centers, alpha)
  }, 1))
}

# fastkqr minimises the mean loss plus lambda / 2 times the squared norm.
mean_lambdas <- 10^seq(-1, -5, length.out = 10)

new_quantile_path_job <- function(target, run, fits) {
  list(
    target = target, peer_name = "fastkqr::kqr", data = function() load_diamonds(1000),
    subject = run,
    peer = function(d) fastkqr::kqr(d$x, d$y, mean_lambdas, 0.9, sigma = 0.05),
    compare = function(d, result, peer_result) {
      gram <- kernel_matrix(make_diamond_kernel(), d$x)
      objectives <- vapply(fits(result), function(fit) {
        nearest <- which.min(abs(log(500 * peer_result$lambda / fit$lambda)))
        coefficients <- peer_result$alpha[, nearest]
        g <- gram %*% coefficients[-1]
        peer <- compute_quantile_loss(
          d$y - coefficients[1] - g, 0.9
        ) + fit$lambda * sum(coefficients[-1] * g)
        c(fit$objective, peer)
      }, c(1, 1))
      compare_objectives(objectives[1, ], objectives[2, ])
    }
  )
}

fit_diamond_quantile <- function(d, lambda) {
  fit_rkhs(d$x, d$y, make_diamond_kernel(), loss_quantile(0.9), lambda, scale = FALSE)
}

# At these sizes qsreg stops at its limit of 50 iterations, far from a minimum, whatever its lambda.
# So its objective is taken as its loss alone, with no penalty.
new_quantile_spline_job <- function(n, target) {
  list(
    target = target, peer_name = "fields::qsreg", data = function() simulate_wave(n),
    subject = function(d) fit_spline(y ~ x, d, loss_quantile(0.9), 1e-3),
    peer = function(d) fields::qsreg(d$x, d$y, lam = 2e-3, alpha = 0.9),
    compare = function(d, result, peer_result) {
      compare_objectives(result$objective, compute_quantile_loss(peer_result$residuals, 0.9))
    }
  )
}

# qsreg gives up at once on more points than that, so growth is measured against fitting them in
# pieces.
new_scaling_job <- function(n, pieces) {
  fit_quantile_spline <- function(d) fit_spline(y ~ x, d, loss_quantile(0.9), 1e-3)
  list(
    target = NA, peer_name = paste(pieces, "pieces of it"), data = function() simulate_wave(n),
    subject = fit_quantile_spline,
    peer = function(d) {
      sum(vapply(split(d, seq_len(pieces)), function(part) fit_quantile_spline(part)$gap, 1))
    },
    compare = function(d, result, peer_result) {
      list(
        ok = result$converged, note = sprintf("gap %.0e in %d steps", result$gap, result$iterations)
      )
    }
  )
}

loss_jobs <- list(
  "SVR, 20,000" = list(
    target = 6, peer_name = "e1071::svm", data = function() load_diamonds(20000),
    subject = function(d) {
      fit_svr(d$x, d$y, make_diamond_kernel(), 0.05, epsilon = 0.1, scale = FALSE)
    },
    peer = function(d) {
      e1071::svm(d$x, d$y, cost = 10, gamma = 0.05, scale = FALSE, cachesize = 2000, fitted = FALSE)
    },
    compare = function(d, result, peer_result) {
      peer <- sum(pmax(abs(d$y - predict(peer_result, d$x)) - 0.1, 0)) +
        0.05 * compute_norm_squared(make_diamond_kernel(), peer_result$SV, peer_result$coefs)
      compare_objectives(result$objective, peer)
    }
  ),
  "SVM, 26 classes, 16,000" = list(
    target = 5, peer_name = "e1071::svm", data = function() load_letters(16000),
    subject = function(d) fit_svm(d$x, d$y, make_letter_kernel(), 0.05, scale = FALSE),
    peer = function(d) {
      e1071::svm(d$x, d$y, cost = 10, gamma = 0.125, scale = FALSE, fitted = FALSE)
    },
    compare = function(d, result, peer_result) {
      compare_objectives(result$objective, compute_libsvm_objective(peer_result, d))
    }
  ),
  "SVM, predict 4,000" = list(
    target = NA, peer_name = "e1071::svm",
    data = function() {
      d <- load_letters(16000)
      list(fit = loss_jobs[[2]]$subject(d), peer_fit = loss_jobs[[2]]$peer(d), new = d$new)
    },
    subject = function(d) predict(d$fit, d$new), peer = function(d) predict(d$peer_fit, d$new),
    compare = function(d, result, peer_result) {
      list(
        ok = mean(result != peer_result) < 0.005,
        note = paste(sum(result != peer_result), "classes differ")
      )
    }
  ),
  # A Gaussian process with this kernel has lambda = 1 / 2 and no intercept.
  "Logistic, 2,000" = list(
    target = 30, peer_name = "kernlab::gausspr",
    data = function() {
      d <- load_letters(2000)
      is_second_half <- function(y) factor(as.integer(y) > 13)
      list(x = d$x, y = is_second_half(d$y), new = d$new, new_y = is_second_half(d$new_y))
    },
    subject = function(d) {
      fit_rkhs(d$x, d$y, make_letter_kernel(), lambda = 0.5, null_space = ~0, scale = FALSE)
    },
    peer = function(d) kernlab::gausspr(d$x, d$y, kpar = list(sigma = 0.125), scaled = FALSE),
    compare = function(d, result, peer_result) {
      probabilities <- kernlab::predict(peer_result, d$new, type = "probabilities")
      compute_error <- function(probability) mean((probability > 0.5) != (d$new_y == "TRUE"))
      compare_errors(
        "test error", compute_error(predict(result, d$new, "response")),
        compute_error(probabilities[, "TRUE"])
      )
    }
  ),
  "Quantile, 10 fits, 1,000" = new_quantile_path_job(
    10, function(d) lapply(500 * mean_lambdas, fit_diamond_quantile, d = d), identity
  ),
  "Quantile, 10 lambdas by 5 folds, 1,000" = new_quantile_path_job(
    10, function(d) fit_diamond_quantile(d, 500 * mean_lambdas), list
  ),
  "Quantile spline, 20,000" = new_quantile_spline_job(2e4, 5),
  "Quantile spline, 1,000,000" = new_scaling_job(1e6, 10)
)
