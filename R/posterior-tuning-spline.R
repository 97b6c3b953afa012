# The `tuning_mixture` of a cubic spline, in linear time: the Kalman filter gives the restricted
# likelihood on a grid of lambdas, and the smoother gives the mean and the variance at each node.

# The grid is uniform in lambda^(-1/8), which is proportional to the square root of the df. That
# root has a posterior standard deviation of about `step` at any df. The grid grows in batches until
# the weight at each end is below `tail_weight` times the greatest.
spline_grid <- list(step = 0.22, batch_size = 16, max_batches = 12, tail_weight = 2e-3)

# The breaks between bins are quantiles and evenly spaced points; these counts are of each kind.
spline_bins <- list(min_count = 256, count_per_df = 20, min_mean_size = 3)

#' @param model A `posterior_model` with the fields that `build_tuning_mixture()` adds.
#' @noRd
build_spline_mixture <- function(model, design) {
  likelihood <- model$likelihood
  rows <- bin_spline_rows(model)
  weights <- rows$weights
  residuals <- rows$score / weights
  working_design <- list(
    bound = model$bound, inputs = rows$inputs, weights = weights, y = rows$link + residuals,
    basis = list(basis = rows$basis, transform = diag(ncol(rows$basis)))
  )
  path <- build_ridge_path(working_design, model$control, name = "spline")
  # The criterion's own count and objective become those of the `likelihood`.
  path$settings$tuning$adjustment <- list(
    redundant_rows = length(weights) - ncol(model$basis) - likelihood$count,
    prior_rss = likelihood$objective - likelihood$penalty - sum(rows$score * residuals),
    has_noise_prior = FALSE, allows_overdispersion = FALSE
  )
  scan <- scan_spline_lambdas(path, model)
  if (is.null(scan)) {
    return(NULL)
  }
  locate_nodes <- function(rule) exp(interpolate_at_df(scan$df, log(scan$lambda), rule$nodes))
  rule <- compute_gauss_rule(scan$df, scan$weights, 2)
  path$design$y <- residuals
  shifts <- compute_spline_shifts(path, model, locate_nodes(rule))
  scale_ratios <- shifts$objectives / likelihood$contrasts / likelihood$scale
  variance_rule <- compute_variance_rule(scan$df, scan$weights)
  if (length(variance_rule$nodes) == 1) scale_ratios <- sum(rule$weights * scale_ratios)
  multipliers <- shifts$multipliers * sqrt(rule$weights / likelihood$scale)
  list(
    nodes = Map(function(lambda, weight, scale_ratio) {
      model$lambda <- lambda
      covariance <- build_posterior(path$backend, model, design)
      list(covariance = covariance, weight = weight, scale_ratio = scale_ratio)
    }, locate_nodes(variance_rule), variance_rule$weights, scale_ratios),
    compute_shifts = function(functional) {
      values <- evaluate_centered(functional, function(x) evaluate_functional(shifts, x))
      values * rep(multipliers, each = nrow(values))
    }
  )
}

#' The working model's `inputs`, `basis`, `link`, `weights` and `score`
#'
#' Many rows are pooled into bins of x, so that the scan and the means take constant time. No bin is
#' large in either its width or its count of knots. Covariates vary within bins, so they prevent it.
#' @noRd
bin_spline_rows <- function(model) {
  weights <- pmax(model$tuning_weights, 1e-6 * mean(model$tuning_weights))
  count <- max(spline_bins$min_count, spline_bins$count_per_df * ceiling(model$penalised_df))
  if (ncol(model$basis) > 2 || length(weights) < spline_bins$min_mean_size * 2 * count) {
    return(c(model[c("inputs", "basis", "link", "score")], list(weights = weights)))
  }
  knots <- model$knots
  breaks <- c(take_evenly(knots, count), seq(knots[1], knots[length(knots)], length.out = count))
  column <- find_cubic_column(model$bound)
  x <- drop(take_columns(model$inputs$values, column))
  sums <- unname(rowsum(
    cbind(weights, model$score, weights * cbind(model$link, x - knots[1], model$basis)),
    findInterval(x, sort(breaks))
  ))
  means <- sums / sums[, 1]
  values <- matrix(0, nrow(sums), ncol(model$inputs$values))
  values[, column] <- knots[1] + means[, 4]
  list(
    inputs = list(values = values), basis = means[, 5:6], link = means[, 3], weights = sums[, 1],
    score = sums[, 2]
  )
}

#' The posterior of lambda on a grid: the decreasing `lambda`, with its penalised `df` and
#' `weights`; or `NULL` if rounding error dominates the likelihood, as for a noiseless response
#' @param path A `path_ridge` whose criterion is the model's restricted likelihood.
#' @noRd
scan_spline_lambdas <- function(path, model) {
  # With t for lambda^(-1/8), the df of the curve are about 1 + (t / unit)^2.
  unit <- if (model$penalised_df > 0.5) {
    model$lambda^(-1 / 8) / sqrt(model$penalised_df + 1)
  } else {
    range <- model$knots[length(model$knots)] - model$knots[1]
    (sum(path$design$weights) * compute_cubic_weight(model$bound) * range^3 / 64)^(-1 / 8)
  }
  step <- spline_grid$step * unit
  size <- spline_grid$batch_size
  indices <- max(round(model$lambda^(-1 / 8) / step - size / 2), 1) + seq_len(size)
  grid <- NULL
  for (batch in seq_len(spline_grid$max_batches)) {
    points <- evaluate_lambdas(path, (indices * step)^-8)$path_points
    grid <- rbind(grid, cbind(indices, points$lambda, points$df, points$value))
    if (batch > 1) grid <- grid[order(grid[, 1]), ]
    if (!all(is.finite(grid[, 4]))) {
      return(NULL)
    }
    log_weights <- 3 * log(grid[, 1]) - model$likelihood$count / 2 * (grid[, 4] - min(grid[, 4]))
    weights <- exp(log_weights - max(log_weights))
    last <- nrow(grid)
    indices <- if (weights[last] > spline_grid$tail_weight) {
      grid[last, 1] + seq_len(size)
    } else if (weights[1] > spline_grid$tail_weight && grid[1, 1] > 2) {
      max(grid[1, 1] - size, 2):(grid[1, 1] - 1)
    }
    if (is.null(indices)) break
  }
  list(lambda = grid[, 2], df = pmax(grid[, 3] - ncol(model$basis), 0), weights = weights)
}

#' How the mean at some `lambdas` differs from the fit, which has lambda_0
#'
#' The difference is the spline through the working residuals, times 1 - lambda / lambda_0. The
#' result has the `predictor` of those splines, those `multipliers`, and the `objectives`.
#' @param path A `path_ridge` for the working residuals.
#' @noRd
compute_spline_shifts <- function(path, model, lambdas) {
  path$settings$tuning$adjustment <- NULL
  results <- lapply(lambdas, function(lambda) {
    path$settings$tuning$lambda <- lambda
    check_solver_status(select_lambda(path), path$backend)[[1]]
  })
  multipliers <- 1 - lambdas / model$lambda
  products <- drop(crossprod(path$design$weights * path$design$y, bind_results(results, "fitted")))
  likelihood <- model$likelihood
  objectives <- likelihood$objective - multipliers * (likelihood$penalty + multipliers * products)
  list(
    predictor = build_predictor(path$backend, path$design, results),
    multipliers = multipliers, objectives = pmax(objectives, 0)
  )
}
