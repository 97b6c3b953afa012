# The Matern profile of any order, as a table that src/simd/matern_body.h interpolates.
#
# With s = r^2, the profile of order mu is r^mu K_mu(r). For mu > 0 it is divided by its value at 0.
# Derivatives lower the order, so they need mu <= 0, where the profile is unbounded at 0.

# The first three must agree with src/simd/matern.h.
#   min_exponent        the table starts at s = 2^min_exponent
#   interval_count      polynomials for each power of 2 in s
#   coefficient_count   of each polynomial
#   node_count          Bessel functions evaluated for each power of 2
#   min_debye_order     from this order, `debye_term_count` terms of Debye's expansion are exact to
#                       rounding error
#   max_order           beyond this the kernel is the Gaussian to rounding error
matern_table <- list(
  min_exponent = -64, interval_count = 16, coefficient_count = 8, node_count = 24,
  min_debye_order = 25, debye_term_count = 13, max_order = 2^64
)

#' The fields of a base kernel that define the Matern profile of an `order`
#' @noRd
new_matern_profile <- function(order) {
  closed_form <- c("laplace", "matern_3_2", "matern_5_2")[match(order, c(0.5, 1.5, 2.5))]
  if (!is.na(closed_form)) {
    return(list(profile = closed_form, offset = 0, table = NULL))
  }
  list(profile = "matern", offset = order, table = build_matern_table(order))
}

#' @export
differentiate_profile.matern <- function(base_kernel) { # nolint: object_name_linter.
  order <- base_kernel$offset
  list(new_derivative_term(get_matern_derivative_weight(order), new_matern_profile(order - 1)))
}

#' The profile's derivative in s / 2, as a multiple of the profile of `order - 1`
#' @noRd
get_matern_derivative_weight <- function(order) {
  if (order > 1) -0.5 / (order - 1) else -1 / get_matern_divisor(order)
}

get_matern_divisor <- function(order) {
  if (order > 0) 2^(order - 1) * gamma(order + 1) / order else 1
}

#' The table that src/simd/matern.h describes. Minus the log profile is analytic but for s <= 0, so
#' polynomials converge equally fast on every interval from one power of 2 to the next.
#' @noRd
build_matern_table <- function(order) {
  # The profile underflows before this s, whether it decays as exp(-r) or as exp(-s / (4 order)).
  max_exponent <- ceiling(log2(1e6 + 1e4 * max(order, 0)))
  starts <- 2^seq(matern_table$min_exponent, max_exponent - 1)
  nodes <- compute_chebyshev_nodes(matern_table$node_count)
  logs <- matrix(compute_log_matern(c(outer((3 + nodes) / 2, starts)), order), length(nodes))
  local_nodes <- compute_chebyshev_nodes(matern_table$coefficient_count)
  count <- matern_table$interval_count
  targets <- c(outer(local_nodes, 2 * seq_len(count) - 1, "+")) / count - 1
  values <- matrix(interpolate_chebyshev(-logs, targets), length(local_nodes))
  coefficients <- solve(outer(local_nodes, seq_along(local_nodes) - 1, "^"), values)
  slope <- starts[1] / 2 * get_matern_derivative_weight(order) *
    exp(compute_log_matern(starts[1], order - 1))
  c(exp(compute_log_matern(starts[1], order)), slope, coefficients)
}

compute_chebyshev_nodes <- function(count) {
  cospi((seq_len(count) - 0.5) / count)
}

#' Barycentric interpolation
#' @param values A numeric matrix with a row for each of `compute_chebyshev_nodes()`.
#' @param targets A numeric vector in (-1, 1), none of them a node.
#' @noRd
interpolate_chebyshev <- function(values, targets) {
  index <- seq_len(nrow(values))
  weights <- (-1)^index * sinpi((index - 0.5) / length(index)) /
    outer(compute_chebyshev_nodes(length(index)), targets, "-")
  crossprod(weights, values) / colSums(weights)
}

#' The log profile at `s > 0`. `besselK()` overflows at high orders, which follow from two low ones
#' by a recurrence whose terms are positive.
#' @noRd
compute_log_matern <- function(s, order) {
  if (order >= matern_table$min_debye_order) {
    return(compute_log_matern_debye(s, order))
  }
  r <- sqrt(s)
  compute_scaled <- function(mu) r^mu * besselK(r, abs(mu), TRUE) / get_matern_divisor(mu)
  step_count <- max(ceiling(order) - 2, 0)
  mu <- order - step_count
  current <- compute_scaled(mu)
  previous <- if (step_count > 0) compute_scaled(mu - 1)
  for (mu in mu + seq_len(step_count) - 1) {
    following <- current + s / (4 * mu * (mu - 1)) * previous
    previous <- current
    current <- following
  }
  log(current) - r
}

#' The log profile by Debye's uniform expansion of the Bessel function for a large `order`
#' @noRd
compute_log_matern_debye <- function(s, order) {
  # The coefficients of u_k(p) and of the sum of u_k(p) / (-order)^k, by increasing power of p.
  term <- series <- 1
  for (k in seq_len(matern_table$debye_term_count)) {
    powers <- seq_along(term) - 1
    term <- c(0, term * (powers / 2 + 1 / (8 * (powers + 1))), 0, 0) -
      c(0, 0, 0, term * (powers / 2 + 5 / (8 * (powers + 3))))
    series <- c(series, 0, 0, 0) + term / (-order)^k
  }
  evaluate_series <- function(p) Reduce(function(a, sum) a + p * sum, series, right = TRUE)
  excess <- s / order^2 / (1 + sqrt(1 + s / order^2))
  order * (log1p(excess / 2) - excess) - log1p(excess) / 2 +
    log(evaluate_series(1 / (1 + excess)) / evaluate_series(1))
}
