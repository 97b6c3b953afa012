# Definitions in plain R, which share no code with the package.

sum_over_columns <- function(x, z, f) {
  x <- as.matrix(x)
  z <- as.matrix(z)
  out <- matrix(0, nrow(x), nrow(z))
  for (d in seq_len(ncol(x))) out <- out + f(outer(x[, d], z[, d], "-"), d)
  out
}

compute_distances <- function(x, z, lengthscale = 1) {
  lengthscale <- rep_len(lengthscale, NCOL(x))
  sqrt(sum_over_columns(x, z, function(step, d) (step / lengthscale[d])^2))
}

compute_gaussian_gram <- function(x, z, l) exp(-compute_distances(x, z, l)^2 / 2)
compute_cubic_gram <- function(x, z) compute_distances(x, z)^3 / 12
compute_thin_plate_gram <- function(x, z) {
  r <- compute_distances(x, z)
  ifelse(r > 0, r^2 * log(r) / (8 * pi), 0)
}

# Kernels on three columns, each with its definition and the null space that it brings.
make_kernel_cases <- function() {
  new_case <- function(kernel, define, own = NULL) list(kernel = kernel, define = define, own = own)
  make_matern_gram <- function(nu, polynomial) {
    new_case(kernel_matern(1.3, nu), function(x, z) {
      s <- sqrt(2 * nu) * compute_distances(x, z, 1.3)
      polynomial(s) * exp(-s)
    })
  }
  compute_periodic_gram <- function(x, z) {
    exp(-2 * sum_over_columns(x, z, function(step, d) sin(pi * step / 1.7)^2) / 0.9^2)
  }
  compute_rational_gram <- function(x, z) 1 / (1 + compute_distances(x, z)^2)
  get_first_column <- function(x) x[, 1, drop = FALSE]
  list(
    gaussian = new_case(kernel_gaussian(0.8), function(x, z) compute_gaussian_gram(x, z, 0.8)),
    per_column = new_case(kernel_gaussian(c(0.5, 1, 2)), function(x, z) {
      compute_gaussian_gram(x, z, c(0.5, 1, 2))
    }),
    low_rank = new_case(kernel_gaussian(6, columns = 1), function(x, z) {
      compute_gaussian_gram(get_first_column(x), get_first_column(z), 6)
    }),
    laplace = new_case(kernel_laplace(2), function(x, z) exp(-compute_distances(x, z) / 2)),
    matern_1 = make_matern_gram(0.5, function(s) 1),
    matern_3 = make_matern_gram(1.5, function(s) 1 + s),
    matern_5 = make_matern_gram(2.5, function(s) 1 + s + s^2 / 3),
    matern_rough = make_matern_gram(0.8, function(s) exp(s) * compute_matern_profile(s, 0.8)),
    matern_smooth = make_matern_gram(3.2, function(s) exp(s) * compute_matern_profile(s, 3.2)),
    periodic = new_case(kernel_periodic(1.7, 0.9), compute_periodic_gram),
    linear = new_case(kernel_linear(), function(x, z) tcrossprod(x, z)),
    quadratic = new_case(kernel_polynomial(), function(x, z) (tcrossprod(x, z) + 1)^2),
    quintic = new_case(kernel_polynomial(5, 0.5), function(x, z) (tcrossprod(x, z) + 0.5)^5),
    broken_line = new_case(
      kernel_spline(1, columns = 1),
      function(x, z) -compute_distances(get_first_column(x), get_first_column(z)) / 2,
      function(x) matrix(1, nrow(x))
    ),
    cubic = new_case(
      kernel_spline(columns = 1),
      function(x, z) compute_cubic_gram(get_first_column(x), get_first_column(z)),
      function(x) cbind(1, x[, 1])
    ),
    order_3 = new_case(
      kernel_spline(3, columns = 1),
      function(x, z) -compute_distances(get_first_column(x), get_first_column(z))^5 / 240,
      function(x) cbind(1, x[, 1], x[, 1]^2)
    ),
    plate = new_case(
      kernel_thin_plate(columns = 1:2),
      function(x, z) compute_thin_plate_gram(x[, 1:2, drop = FALSE], z[, 1:2, drop = FALSE]),
      function(x) cbind(1, x[, 1:2, drop = FALSE])
    ),
    plate_3d = new_case(
      kernel_thin_plate(), function(x, z) -compute_distances(x, z) / (8 * pi),
      function(x) cbind(1, x)
    ),
    custom = new_case(kernel_custom(compute_rational_gram), compute_rational_gram),
    sum = new_case(
      2 * kernel_spline(columns = 1) + 0.5 * kernel_gaussian(0.8),
      function(x, z) {
        2 * compute_cubic_gram(get_first_column(x), get_first_column(z)) +
          0.5 * compute_gaussian_gram(x, z, 0.8)
      },
      function(x) cbind(1, x[, 1])
    ),
    product = new_case(
      (3 * kernel_linear() + 1 * kernel_custom(compute_rational_gram)) * kernel_periodic(1.7, 0.9),
      function(x, z) {
        (3 * tcrossprod(x, z) + compute_rational_gram(x, z)) * compute_periodic_gram(x, z)
      }
    )
  )
}

sample_points <- function(n, p = 3) {
  matrix(runif(n * p, -1, 1), n, p, dimnames = list(NULL, letters[seq_len(p)]))
}

# The bordered system (K + lambda / w) alpha + N beta = y, N'alpha = 0, solved densely.
fit_dense_reference <- function(gram, null, y, lambda, weights = rep(1, length(y))) {
  n <- length(y)
  q <- ncol(null)
  system <- rbind(cbind(gram + diag(lambda / weights, n), null), cbind(t(null), matrix(0, q, q)))
  inverse <- solve(system, tol = 0)[, seq_len(n), drop = FALSE]
  solution <- drop(inverse %*% y)
  alpha <- solution[seq_len(n)]
  residuals <- lambda * alpha / weights
  list(
    alpha = alpha, beta = solution[-seq_len(n)], fitted = y - residuals,
    hat = 1 - lambda * diag(inverse[seq_len(n), ]) / weights, rss = sum(weights * residuals^2),
    norm_squared = drop(alpha %*% gram %*% alpha)
  )
}

compute_dense_score <- function(criterion, gram, null, y, lambda, weights = rep(1, length(y))) {
  n <- length(y)
  fit <- fit_dense_reference(gram, null, y, lambda, weights)
  if (criterion == "loocv") {
    return(mean(weights * ((y - fit$fitted) / (1 - fit$hat))^2))
  }
  if (criterion != "reml") {
    left <- n - sum(fit$hat) * if (criterion == "gcv") 1 else 1.4
    return(if (left > 0) n * fit$rss / left^2 else Inf)
  }
  # Minus the log density of orthonormal contrasts of the weighted response, at the best variance.
  root <- sqrt(weights)
  contrasts <- qr.Q(qr(null * root), complete = TRUE)[, -seq_len(ncol(null))] * root
  m <- ncol(contrasts)
  covariance <- crossprod(contrasts, gram %*% contrasts) / lambda + diag(m)
  z <- crossprod(contrasts, y)
  variance <- sum(z * solve(covariance, z)) / m
  (m * (log(2 * pi * variance) + 1) + c(determinant(covariance)$modulus) - sum(log(weights))) / 2
}

# The kernel with every base kernel that names no columns restricted to `columns`.
restrict_kernel_columns <- function(kernel, columns) {
  map_leaves(kernel, function(leaf) {
    leaf$columns <- leaf$columns %||% columns
    leaf
  })
}

make_definite_cases <- function() Filter(function(case) is.null(case$own), make_kernel_cases())

double_center_gram <- function(gram) gram - outer(rowMeans(gram), colMeans(gram), "+") + mean(gram)

# Coefficients at which a case's function has a finite norm.
sample_finite_norm_alpha <- function(case, centers) {
  coefficients <- rnorm(nrow(centers))
  if (is.null(case$own)) coefficients else qr.resid(qr(case$own(centers)), coefficients)
}

# The posterior covariance, per unit of scale, of f at the rows of `new`: the prior's, less what the
# bordered system explains. `null` is a function of rows, and `hessian` is half the loss's.
compute_dense_covariance <- function(define, null, x, new, lambda, hessian) {
  if (!is.matrix(hessian)) hessian <- diag(hessian)
  basis <- null(x)
  system <- rbind(
    cbind(hessian %*% define(x, x) + diag(lambda, nrow(x)), hessian %*% basis),
    cbind(t(basis), matrix(0, ncol(basis), ncol(basis)))
  )
  across <- define(x, new)
  solved <- solve(system, rbind(hessian %*% across, t(null(new))), tol = 0)
  (define(new, new) - crossprod(rbind(across, t(null(new))), solved)) / lambda
}

# A case's null space with an intercept, and the column `d`.
make_case_null_space <- function(case) {
  own <- case$own %||% function(x) rep(1, nrow(x))
  function(x) cbind(own(x[, 1:3, drop = FALSE]), x[, 4])
}

make_case_kernel <- function(case) {
  function(x, z) case$define(x[, 1:3, drop = FALSE], z[, 1:3, drop = FALSE])
}

# The values at x of orthonormal functions that span a case's kernel at some centres.
compute_reference_features <- function(case, x, centers) {
  free <- diag(nrow(centers))
  if (!is.null(case$own)) {
    own <- case$own(centers)
    free <- qr.Q(qr(own), complete = TRUE)[, -seq_len(ncol(own)), drop = FALSE]
  }
  spectrum <- eigen(crossprod(free, case$define(centers, centers) %*% free), symmetric = TRUE)
  kept <- spectrum$values > 1e-14 * spectrum$values[1]
  case$define(x, centers) %*% free %*% sweep(
    spectrum$vectors[, kept, drop = FALSE], 2, sqrt(spectrum$values[kept]), "/"
  )
}

# Friedman's first function of ten uniform columns, five of which do nothing.
simulate_friedman <- function(n, seed = 1) {
  set.seed(seed)
  x <- matrix(runif(10 * n), n)
  truth <- 10 * sin(pi * x[, 1] * x[, 2]) + 20 * (x[, 3] - 0.5)^2 + 10 * x[, 4] + 5 * x[, 5]
  list(x = x, truth = truth, y = truth + rnorm(n))
}

compute_matern_profile <- function(r, nu) {
  ifelse(r == 0, 1, 2^(1 - nu) / gamma(nu) * r^nu * besselK(r, nu))
}

# Minus twice the restricted log likelihood with an intercept, less a constant, at the best multiple
# of `covariance`.
compute_reml_deviance <- function(covariance, y) {
  root <- chol(covariance)
  whitened <- backsolve(root, cbind(1, y), transpose = TRUE)
  residuals <- qr.resid(qr(whitened[, 1]), whitened[, 2])
  (length(y) - 1) * log(sum(residuals^2)) + 2 * sum(log(diag(root))) + log(sum(whitened[, 1]^2))
}

# Noisy values of a smooth function on the globe, at sites on both sides of the date line.
simulate_globe <- function(n = 80, seed = 1) {
  set.seed(seed)
  data <- data.frame(lon = runif(n, 140, 220), lat = runif(n, -30, 60))
  data$z <- sin(data$lon / 12) * cos(data$lat / 15) + rnorm(n, sd = 0.05)
  data$lon <- data$lon - 360 * (data$lon > 180)
  data
}
