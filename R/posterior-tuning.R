# The posterior that allows for tuning. It averages `variance + (mean - fitted mean)^2` over the
# posterior of the tuned parameters, whose likelihood is the restricted one (REML) of the loss's
# quadratic model at the fit. The prior is flat in the standard deviations of signal and noise.
#
# A `tuning_mixture` is a quadrature rule for that average, with one rule for each summand:
#   nodes                        a list. Each has a back end's `covariance`, as from
#                                `build_posterior()`, at one value of the parameters; its `weight`;
#                                and the `scale_ratio` of its scale to the fit's
#   compute_shifts(functional)   a matrix S, with a row for each of the functional's, such that S S'
#                                is the second moment of the mean about the fit, without the scale
# The nodes are those of Gauss's rule in the degrees of freedom, which are proportional to the mean
# variance at the training rows. R/posterior-tuning-*.R build the mixtures.

# One node gives the variances if the posterior standard deviation of the penalised df is below this
# fraction of their mean.
max_single_node_spread <- 0.15

#' Whether a criterion chose a fit's lambda, and its covariance has a `scale` to work with
#' @noRd
has_tuning_uncertainty <- function(fit, scale) {
  "lambda" %in% fit$tuned && !isTRUE(fit$has_conditional_posterior) &&
    is.finite(scale) && scale > 0
}

#' The functions of `build_posterior()` for a `tuning_mixture`
#' @param mixture A `tuning_mixture`, or `NULL` to take the tuned values as known.
#' @param build_conditional A function that gives those at the tuned values. The covariance of the
#'   null space's coefficients stays conditional.
#' @noRd
mix_covariances <- function(mixture, build_conditional) {
  if (is.null(mixture)) {
    return(build_conditional())
  }
  nodes <- lapply(mixture$nodes, `[[`, "covariance")
  weights <- vapply(mixture$nodes, function(node) node$weight * node$scale_ratio, 1)
  average <- function(values) Reduce(`+`, Map(`*`, weights, values))
  list(
    compute_variances = function(functional, with_correlations) {
      parts <- lapply(nodes, function(node) node$compute_variances(functional, with_correlations))
      shifts <- mixture$compute_shifts(functional)
      variances <- average(lapply(parts, `[[`, "variances")) + rowSums(shifts^2)
      if (!with_correlations) {
        return(list(variances = variances))
      }
      order <- parts[[1]]$order
      before <- order[-length(order)]
      after <- order[-1]
      covariances <- average(lapply(parts, function(part) {
        products <- sqrt(part$variances[before] * part$variances[after])
        replace(part$correlations * products, products == 0, 0)
      })) + rowSums(take_rows(shifts, before) * take_rows(shifts, after))
      correlations <- covariances / sqrt(variances[before] * variances[after])
      list(variances = variances, correlations = correlations, order = order)
    },
    compute_covariance = function(functional) {
      average(lapply(nodes, function(node) node$compute_covariance(functional))) +
        tcrossprod(mixture$compute_shifts(functional))
    },
    compute_entries = function(functional, pairs) {
      shifts <- mixture$compute_shifts(functional)
      average(lapply(nodes, function(node) node$compute_entries(functional, pairs))) +
        rowSums(take_rows(shifts, pairs[, 1]) * take_rows(shifts, pairs[, 2]))
    },
    draw_deviations = function(functional, count) draw_from_mixture(mixture, functional, count),
    # A summary has the row count of each node's summary, the shifts' variance, and those summaries.
    summarise_sums = function(functionals, sets) {
      parts <- lapply(nodes, function(node) node$summarise_sums(functionals, sets))
      sums <- lapply(functionals, function(x) colSums(mixture$compute_shifts(x)))
      variances <- vapply(sets, function(set) sum(Reduce(`+`, sums[set])^2), 1)
      row_counts <- matrix(vapply(parts, nrow, 1L), length(nodes), length(sets))
      unname(do.call(rbind, c(list(row_counts, variances), parts)))
    },
    compute_sum_variances = function(summaries) {
      indices <- seq_along(nodes)
      owners <- c(0 * indices, 0, rep(indices, summaries[indices, 1]))
      summaries[length(nodes) + 1, ] + average(lapply(indices, function(k) {
        nodes[[k]]$compute_sum_variances(summaries[owners == k, , drop = FALSE])
      }))
    },
    compute_null_covariance = function(combinations) {
      build_conditional()$compute_null_covariance(combinations)
    }
  )
}

#' `draw_deviations()`: each draw is from a random node, plus Gaussian shifts of the mean
#' @noRd
draw_from_mixture <- function(mixture, functional, count) {
  shifts <- mixture$compute_shifts(functional)
  draws <- shifts %*% matrix(stats::rnorm(ncol(shifts) * count), ncol(shifts))
  weights <- vapply(mixture$nodes, `[[`, 1, "weight")
  indices <- sample.int(length(weights), count, replace = TRUE, prob = weights)
  for (k in unique(indices)) {
    node <- mixture$nodes[[k]]
    draws[, indices == k] <- draws[, indices == k] +
      sqrt(node$scale_ratio) * node$covariance$draw_deviations(functional, sum(indices == k))
  }
  draws
}

#' A `tuning_likelihood`: the scalar terms of the restricted likelihood at function `k` of a fit
#'
#' Minus twice the log posterior of lambda is the log determinant plus `count * log(objective)`,
#' where the objective is the minimum of the penalised quadratic model. It has:
#'   scale                the covariance's
#'   penalty, objective   their values at the fit
#'   count                the contrasts, less one for each of the two flat priors
#'   contrasts            the objective over this count estimates the scale
#' A known scale is the limit of many contrasts.
#' @param scale,residual_df Numbers from `estimate_covariance_scale()`.
#' @param penalised_df A number: the fit's df beyond the null space.
#' @noRd
new_tuning_likelihood <- function(fit, k, scale, residual_df, penalised_df) {
  residual_df <- min(residual_df, 1e8)
  multiplier <- fit$multiplier[[k]]
  penalty <- if (multiplier < Inf) multiplier * fit$norm_squared[[k]] else 0
  contrasts <- residual_df + penalised_df
  list(
    scale = scale, penalty = penalty, objective = scale * residual_df + penalty,
    contrasts = contrasts, count = max(contrasts - 2, contrasts / 2)
  )
}

#' The `nodes` and `weights` of Gauss's rule for a discrete distribution (Golub and Welsch 1969).
#' There are fewer than `count` if the distribution has fewer points.
#' @param values,weights Numeric vectors.
#' @noRd
compute_gauss_rule <- function(values, weights, count) {
  jacobi <- matrix(0, count, count)
  current <- sqrt(weights / sum(weights))
  previous <- norm <- 0
  for (k in seq_len(count)) {
    jacobi[k, k] <- sum(values * current^2)
    residual <- (values - jacobi[k, k]) * current - norm * previous
    norm <- sqrt(sum(residual^2))
    if (k == count || norm <= 1e-6 * abs(jacobi[1])) break
    jacobi[k + 1, k] <- norm
    previous <- current
    current <- residual / norm
  }
  spectrum <- eigen(jacobi[seq_len(k), seq_len(k), drop = FALSE], symmetric = TRUE)
  list(nodes = spectrum$values, weights = spectrum$vectors[1, ]^2)
}

#' The rule for the variances: Gauss's with two nodes, or one if the posterior is narrow
#' @param df,weights Numeric vectors: the posterior of the penalised df.
#' @noRd
compute_variance_rule <- function(df, weights) {
  mean <- sum(weights * df) / sum(weights)
  spread <- sqrt(sum(weights * (df - mean)^2) / sum(weights))
  if (spread > max_single_node_spread * mean) {
    return(compute_gauss_rule(df, weights, 2))
  }
  list(nodes = mean, weights = 1)
}

#' Interpolate `values` at some `nodes`, linearly in the logarithm of the increasing `df`
#' @noRd
interpolate_at_df <- function(df, values, nodes) {
  df <- cummax(log(pmax(df, .Machine$double.xmin)))
  nodes <- log(pmax(nodes, .Machine$double.xmin))
  left <- findInterval(nodes, df, all.inside = TRUE)
  fraction <- pmin(pmax((nodes - df[left]) / (df[left + 1] - df[left]), 0, na.rm = TRUE), 1)
  values[left] + fraction * (values[left + 1] - values[left])
}

#' The posterior of the prior variance v = 1 / lambda, on a grid, in a model that is diagonal
#'
#' With information d and score b in each direction, the mean is b v / (1 + d v), the objective is
#' `null_objective - sum(b^2 v / (1 + d v))`, and the log determinant is `sum(log(1 + d v))`.
#' @param spectrum A list with the `values` d, the `scores` b, the `null_objective` and optionally
#'   the `multiplicity` of each value.
#' @param count A number from `new_tuning_likelihood()`.
#' @param log_variances An increasing numeric vector, evenly spaced.
#' @return A list of vectors: `log_variances`, `df`, `objective` and `log_weights`.
#' @noRd
scan_spectrum <- function(spectrum, count, log_variances = build_variance_grid(spectrum$values)) {
  multiplicity <- spectrum$multiplicity %||% 1
  variances <- exp(log_variances)
  ratios <- tcrossprod(spectrum$values, variances)
  shrinkage <- 1 / (1 + ratios)
  explained <- variances * drop(spectrum$scores^2 %*% shrinkage) / spectrum$null_objective
  explained <- pmin(explained, 1 - 1e-12)
  # The signal's variance is that at the training rows, so the prior is comparable across kernels.
  log_prior <- log(variances * sum(spectrum$values))
  list(
    log_variances = log_variances, df = multiplicity * colSums(ratios * shrinkage),
    objective = spectrum$null_objective * (1 - explained),
    log_weights = (log_prior + multiplicity * colSums(log(shrinkage)) -
                     count * log1p(-explained)) / 2
  )
}

#' Log variances from a negligible signal to one at which no direction is shrunk
#' @param values A numeric vector of positive eigenvalues.
#' @noRd
build_variance_grid <- function(values, step = 0.3) {
  seq.int(-log(max(values)) - 9, -log(min(values)) + 6, by = step)
}

#' The means of a diagonal model at the three nodes of Gauss's rule, as a matrix with a column for
#' each; and the nodes' `weights`
#' @param scan A list from `scan_spectrum()`.
#' @noRd
compute_node_means <- function(spectrum, scan) {
  rule <- compute_gauss_rule(scan$df, exp(scan$log_weights - max(scan$log_weights)), 3)
  lambdas <- exp(-interpolate_at_df(scan$df, scan$log_variances, rule$nodes))
  list(means = spectrum$scores / outer(spectrum$values, lambdas, "+"), weights = rule$weights)
}

#' Apply `evaluate` to a functional, and subtract the mean of its `centering`
#' @param evaluate A function from a functional to a matrix, which ignores any `centering`.
#' @noRd
evaluate_centered <- function(functional, evaluate) {
  values <- evaluate(functional)
  if (is.null(functional$centering)) {
    return(values)
  }
  values - rep(colMeans(evaluate(functional$centering)), each = nrow(values))
}

#' Whether the quadratic model for tuning gives each row the loss's mean curvature. A robust loss
#' has a slope but no curvature at an outlier, where its own quadratic would have no minimum.
#' @noRd
has_expected_curvature <- function(loss) !is_quadratic(loss) && !loss$is_likelihood

#' A matrix with the link, without offsets, at the rows of positive weight
#' @noRd
get_active_link <- function(fit, design) {
  take_rows(as.matrix(fit$fitted), fit$active %||% TRUE) - (design$outcome$offset %||% 0)
}

#' The `tuning_mixture` of function `k` of a fit, or `NULL` if the tuned values count as known
#' @param model The `posterior_model` at the tuned values. This adds its `penalised_df` and
#'   `likelihood`, and the `link`, `score` and `tuning_weights` of its quadratic model.
#' @noRd
build_tuning_mixture <- function(fit, k, model, design) {
  if (!has_tuning_uncertainty(fit, model$scale[[k]])) {
    return(NULL)
  }
  null_df <- model$block_count * ncol(model$basis) - !is.null(model$centering_weights)
  model$penalised_df <- if (model$lambda == Inf) 0 else max(fit$df[[k]] - null_df, 0)
  model$likelihood <- new_tuning_likelihood(
    fit, k, model$scale[[k]], model$df[[k]], model$penalised_df
  )
  if (is.null(fit$shards)) {
    model$link <- get_active_link(fit, design)
    model$link <- if (is.null(model$classes)) {
      model$link[, k]
    } else {
      model$link %*% model$classes$contrasts
    }
    model$score <- model$score %||% (design$weights * (as.matrix(design$y)[, k] - model$link))
  }
  model$tuning_weights <- model$working_weights
  if (has_expected_curvature(fit$loss) && is.null(fit$shards)) {
    model$tuning_weights <- design$weights * sum(model$working_weights) / sum(design$weights)
  }
  if (fit$solver == "spline" && !model$is_coupled) {
    build_spline_mixture(model, design)
  } else {
    build_kernel_mixture(fit, k, model, design)
  }
}
