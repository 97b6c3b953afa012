# The posterior of a cubic spline, in linear time. The Kalman smoother gives the covariance of the
# curve, including the first two columns of the null basis (its linear part). The other columns, the
# covariates, add a low-rank term: their residuals from the spline, weighted by the covariance of
# their coefficients.

#' @export
build_posterior.backend_spline <- function(backend, model, design) { # nolint: object_name_linter.
  if (model$is_coupled) {
    return(NextMethod())
  }
  query_curve <- build_curve_covariance(model)
  covariates <- build_covariate_posterior(model)
  list(
    compute_variances = function(functional, with_correlations) {
      curve <- query_curve(list(functional), with_correlations)
      compute_spline_variances(functional, with_correlations, model, curve, covariates)
    },
    compute_covariance = function(functional) {
      terms <- compute_spline_terms(functional, model, covariates)
      covariance <- compute_chain_covariance(query_curve(list(functional), as_chain = TRUE))
      if (nrow(terms$loadings) > 0) covariance <- covariance + crossprod(terms$loadings)
      if (is.null(terms$corrections)) {
        return(covariance)
      }
      covariance - outer(terms$corrections, terms$corrections, "+")
    },
    compute_entries = function(functional, pairs) {
      terms <- compute_spline_terms(functional, model, covariates)
      entries <- compute_chain_entries(query_curve(list(functional), as_chain = TRUE), pairs)
      add_spline_terms(entries, terms, pairs[, 1], pairs[, 2])
    },
    draw_deviations = function(functional, count) {
      loadings <- covariates$compute_loadings(functional)
      draw_chain(query_curve(list(functional), as_chain = TRUE), count) +
        crossprod(loadings, draw_normals(nrow(loadings), count))
    },
    # The summary of a sum is its variance.
    summarise_sums = function(functionals, sets) {
      loadings <- lapply(functionals, function(x) rowSums(covariates$compute_loadings(x)))
      t(vapply(sets, function(set) {
        query_curve(functionals[set], TRUE)$total + sum(Reduce(`+`, loadings[set])^2)
      }, 1))
    },
    compute_sum_variances = drop,
    compute_null_covariance = function(combinations) {
      crossprod(whiten(covariates$root, t(combinations[[1]][, -(1:2), drop = FALSE])))
    }
  )
}

#' `compute_variances()`: add the covariates' term and any centring to the curve's covariances
#' @param curve The result of `build_curve_covariance()`'s function for this `functional`.
#' @param covariates A list from `build_covariate_posterior()`.
#' @noRd
compute_spline_variances <- function(functional, with_correlations, model, curve, covariates) {
  terms <- compute_spline_terms(functional, model, covariates)
  rows <- seq_along(curve$variances)
  variances <- add_spline_terms(curve$variances, terms, rows, rows)
  if (!with_correlations) {
    return(list(variances = variances))
  }
  before <- utils::head(curve$order, -1)
  after <- curve$order[-1]
  covariances <- add_spline_terms(curve$adjacent[seq_along(after)], terms, before, after)
  correlations <- covariances / sqrt(variances[before] * variances[after])
  list(variances = variances, correlations = correlations, order = curve$order)
}

#' The `loadings` of a functional on the covariates' coefficients and, if it is centred, the
#' `corrections` from `compute_mean_covariances()`
#' @noRd
compute_spline_terms <- function(functional, model, covariates) {
  loadings <- covariates$compute_loadings(functional)
  if (is.null(functional$centering)) {
    return(list(loadings = loadings))
  }
  list(
    loadings = loadings - rowMeans(covariates$compute_loadings(functional$centering)),
    corrections = compute_mean_covariances(model, functional)
  )
}

#' Add `terms`, from `compute_spline_terms()`, to the curve's `covariances` between pairs of rows
#' @param first,second Integer vectors: the rows of each pair.
#' @noRd
add_spline_terms <- function(covariances, terms, first, second) {
  if (nrow(terms$loadings) > 0) {
    covariances <- covariances +
      colSums(take_columns(terms$loadings, first) * take_columns(terms$loadings, second))
  }
  corrections <- terms$corrections
  if (is.null(corrections)) covariances else covariances - corrections[first] - corrections[second]
}

#' A function that runs the Kalman smoother for all rows of a batch of functionals. It gives their
#' `variances` and their `order` along the curve and, if `with_covariances`, the covariances of
#' `adjacent` rows and the variance of their `total`. If `as_chain`, it gives their `chain`.
#' @noRd
build_curve_covariance <- function(model) {
  column <- find_cubic_column(model$bound)
  weights <- model$working_weights
  mean_weight <- mean(weights)
  observed <- list(x = model$knots, weight = 1)
  if (length(model$knots) != length(weights) || min(weights) < max(weights)) {
    x <- take_columns(model$inputs$values, column)
    sorted <- .Call(ffi_order, x)
    observed <- list(x = x[sorted], weight = weights[sorted] / mean_weight)
  }
  x_range <- observed$x[length(weights)] - observed$x[1]
  observed$per_unit <- 1 / x_range
  # The prior is an integrated Wiener process, with x scaled to a range of 1.
  process_noise <- compute_cubic_weight(model$bound) * x_range^3 * mean_weight / model$lambda
  observed$q <- min(process_noise, 1e90)
  get_slope_weight <- function(functional) {
    if (is.null(functional$tangent)) 0 else get_tangent_columns(functional, column)
  }
  function(functionals, with_covariances = FALSE, as_chain = FALSE) {
    concatenate <- function(get_values) {
      if (length(functionals) == 1) {
        return(get_values(functionals[[1]]))
      }
      unlist(lapply(functionals, function(x) rep_len(get_values(x), nrow(x$null))))
    }
    x <- concatenate(function(functional) take_columns(functional$inputs$values, column))
    # The smoother's weights have a mean of 1, so the functionals are rescaled to match.
    queries <- list(
      x = x, order = .Call(ffi_order, x),
      level = concatenate(function(functional) functional$value_weight %||% 1) / sqrt(mean_weight),
      lean = concatenate(get_slope_weight) / (x_range * sqrt(mean_weight))
    )
    if (as_chain) {
      return(build_spline_chain(observed, queries))
    }
    c(.Call(ffi_compute_spline_variances, observed, queries, with_covariances), queries["order"])
  }
}

#' The Cholesky `root` of the precision of the covariates' coefficients, and `compute_loadings()`,
#' which gives a matrix whose cross product is the covariates' term in a functional's covariance
#' @noRd
build_covariate_posterior <- function(model) {
  covariates <- model$basis[, -(1:2), drop = FALSE]
  if (ncol(covariates) == 0) {
    return(list(root = diag(0), compute_loadings = function(x) matrix(0, 0, nrow(x$null))))
  }
  smoothed <- smooth_with_spline(model, covariates)
  root <- factorize_precision(crossprod(covariates, model$lambda * smoothed$alpha))
  list(root = root, compute_loadings = function(functional) {
    whiten(root, t(functional$null[, -(1:2), drop = FALSE] - smoothed$evaluate(functional)))
  })
}

#' For each row of a functional of the curve, its covariance with the mean over the training rows,
#' minus half that mean's variance. The spline fitted to the response 1 / (n W) is that covariance.
#' @param functional A functional whose `centering` is the same functional at the training rows.
#' @noRd
compute_mean_covariances <- function(model, functional) {
  if (identical(functional$value_weight, 0)) {
    return(numeric(nrow(functional$null)))
  }
  weights <- get_spline_weights(model)
  smoothed <- smooth_with_spline(model, 1 / length(weights) / weights)
  drop(smoothed$evaluate(functional)) - mean(smoothed$evaluate(functional$centering)) / 2
}

#' Fit the spline, without covariates, to each of `columns`. Gives the `alpha`, and a function to
#' `evaluate` a functional of those fits.
#' @noRd
smooth_with_spline <- function(model, columns) {
  design <- c(model[c("bound", "inputs")], list(
    basis = list(basis = model$basis[, 1:2], transform = diag(2)),
    weights = get_spline_weights(model)
  ))
  smoothed <- smooth_columns(design, columns, model$lambda, model$control)
  list(alpha = smoothed$alpha, evaluate = function(functional) {
    functional$null <- functional$null[, 1:2, drop = FALSE]
    evaluate_functional(smoothed, functional)
  })
}

#' The working weights, raised to be positive as the smoother requires
#' @noRd
get_spline_weights <- function(model) {
  pmax(model$working_weights, 1e-12 * mean(model$working_weights))
}
