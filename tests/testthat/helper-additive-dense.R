# Data for every kind of additive term, and the dense Gaussian-process posterior in plain R.

make_term_data <- function(n = 120) {
  set.seed(1)
  data <- data.frame(
    x = runif(n), z = 10 * runif(n), w = rnorm(n), f = factor(sample(c("a", "b"), n, TRUE)),
    g = factor(sample(letters[1:8], n, TRUE))
  )
  effects <- rnorm(8)[data$g] + rnorm(8)[data$g] * data$w
  data$y <- sin(2 * pi * data$x) * (1 + (data$f == "a") + data$w / 2 + cos(data$z / 2)) +
    cos(data$z / 2) + effects / 2 + rnorm(n, 0, 0.3)
  data
}

# Each formula with the null space of the equivalent `fit_rkhs()`, as a plain-R formula.
list_term_cases <- function() {
  list(
    spline = list(y ~ s(x) + s(z) + w, ~ x + z + w),
    periodic = list(y ~ s(x, period = 1.5), ~1),
    by_factor = list(y ~ s(x, by = f), ~ f * x),
    by_number = list(y ~ s(x, by = w), ~ w + w:x),
    tensor = list(y ~ te(x, z), ~ x * z),
    gaussian = list(y ~ s(x, z, kernel = kernel_gaussian()), ~1),
    thin_plate = list(y ~ s(x, z), ~ x + z),
    random = list(y ~ s(x) + (1 | g) + (0 + w | g), ~x)
  )
}

# Rows inside the data, beyond them on both sides, and in known and new groups.
make_term_rows <- function() {
  data.frame(
    x = c(-0.5, -0.2, 0.31, 0.32, 0.7, 1.2, 1.25), z = c(5, -4, 3, 14, 6, 15, 2),
    w = c(1, -2, 0.5, 1, 2, -1, 1), f = c("a", "a", "b", "b", "a", "b", "b"),
    g = c("new", "a", "new", "b", "other", "c", "other")
  )
}

# The covariance of f at the rows of `new`, then of the null space's coefficients, at unit scale.
compute_dense_additive_posterior <- function(fit, null_space, data, new, noise = diag(nrow(data))) {
  rows <- rbind(data[names(new)], new)
  gram <- kernel_matrix(fit$kernel, rows[names(fit$data$kernel)]) / fit$lambda
  null <- model.matrix(null_space, rows)
  train <- seq_len(nrow(data))
  count <- ncol(null)
  system <- rbind(
    cbind(gram[train, train] + noise, null[train, ]), cbind(t(null[train, ]), diag(0, count))
  )
  cross <- rbind(gram[train, -train], t(null[-train, ]))
  list(
    link = unname(gram[-train, -train] - crossprod(cross, solve(system, cross))),
    null = `dimnames<-`(
      -solve(system)[-train, -train, drop = FALSE], list(colnames(null), colnames(null))
    )
  )
}
