# An additive model's minimiser at given variances, and its restricted likelihood (REML).
#
# With S the penalty matrix and A = X'H X / 2 + S, minus the log restricted likelihood is
#   F(loss + theta'S theta) + (log det A - log det S) / 2,
# where F is linear if the scale is known, and a logarithm if it is profiled out. Beyond squared
# loss this is Laplace's approximation. Its parameters are the components' log variances.

#' The `value` of F at a penalised loss, the `scale` that its derivative implies, and the `count` of
#' contrasts that estimate that scale, which is `Inf` if it is known
#' @param model An `additive_model`, with its `dispersion` (`NaN` if it is unknown), its count of
#'   `contrasts`, whether it `allows_overdispersion`, and the `min_objective` of rounding error.
#' @noRd
profile_scale <- function(model, objective) {
  count <- model$contrasts
  if (is.nan(model$dispersion)) {
    scale <- max(objective, model$min_objective) / count
    return(list(value = count / 2 * (log(2 * pi * scale) + 1), scale = scale, count = count))
  }
  # As in `compute_overdispersion_gain()` of src/optimize/path.c.
  count <- max_mean_deviance * count
  ratio <- 2 * objective / model$dispersion / count
  if (model$allows_overdispersion && ratio > 1) {
    return(list(value = count / 2 * (log(ratio) + 1), scale = objective / count, count = count))
  }
  list(value = objective / model$dispersion, scale = model$dispersion / 2, count = Inf)
}

#' A `state`: the minimiser of a quadratic model plus the penalty, or `NULL` if that is singular
#'
#' It has the `quadratic` model, `log_variances`, `penalty`, `factor` and `coefficients`; the
#' `decrement` of the objective from the model's origin; the `objective`; and the REML `value`, with
#' the rest of `profile_scale()`.
#' @param quadratic A list from `compute_quadratic_model()`. It may have a `slope`: the gradient in
#'   the coefficients of log det A / 2, which the value then includes to first order.
#' @noRd
solve_quadratic_model <- function(model, quadratic, log_variances) {
  basis <- model$basis
  threads <- get_thread_count(model$control)
  penalty <- scale_penalty(basis, log_variances)
  factor <- .Call(ffi_factorize_bordered, quadratic$information, penalty, threads)
  if (is.null(factor)) {
    return(NULL)
  }
  origin <- quadratic$origin
  shrinkage <- if (any(origin != 0)) multiply_band(penalty, origin) else 0
  residual <- quadratic$score - shrinkage
  step <- drop(.Call(ffi_solve_bordered, factor, residual, threads))
  decrement <- sum(step * residual)
  objective <- quadratic$loss + sum(origin * shrinkage) - decrement
  state <- profile_scale(model, objective)
  log_ratio <- factor$log_determinant - basis$log_determinant + sum(log_variances[basis$components])
  prior <- evaluate_noise_prior(model, quadratic, log_ratio)
  state$value <- state$value + (log_ratio + quadratic$log_determinant) / 2 +
    sum(quadratic$slope * step) + prior$value
  state$prior_derivative <- prior$derivative
  c(state, list(
    quadratic = quadratic, log_variances = log_variances, penalty = penalty, factor = factor,
    coefficients = origin + step, decrement = decrement, objective = objective
  ))
}

#' Minus the log prior of the noise fraction as `value`, and its `derivative` in log det A, as in
#' `rk_evaluate_noise_prior()`. Both are 0 unless the model `has_noise_prior`.
#' @param log_ratio A number: log det A - log det S.
#' @noRd
evaluate_noise_prior <- function(model, quadratic, log_ratio) {
  if (!isTRUE(model$has_noise_prior)) {
    return(list(value = 0, derivative = 0))
  }
  null <- seq_len(model$null_rank)
  pivots <- if (length(null) > 0) diag(chol(quadratic$information$border[null, null])) else 1
  log_fraction <- (2 * sum(log(pivots)) - log_ratio) / model$contrasts
  uniform <- (1 - min_noise_density) * exp(log_fraction)
  density <- uniform + min_noise_density
  list(value = -log(density), derivative = uniform / density / model$contrasts)
}

#' Add to a state the selected inverse of A as `covariance`, and each component's `df`
#' @noRd
add_covariance <- function(state, model) {
  if (is.null(state$covariance)) {
    state$covariance <- .Call(
      ffi_invert_bordered, state$factor, state$quadratic$information,
      get_thread_count(model$control)
    )
    state$df <- sum_by_component(model$basis, state$covariance$df)
  }
  state
}

#' Add to a state the `gradient` of its value in the log variances, the average `information` that
#' approximates its Hessian (Gilmour, Thompson and Cullis 1995), and the coefficients' `derivatives`
#' @noRd
differentiate_reml <- function(state, model) {
  basis <- model$basis
  state <- add_covariance(state, model)
  shrinkage <- multiply_band(state$penalty, state$coefficients)
  count <- length(state$log_variances)
  penalised <- which(basis$components > 0)
  shrinkages <- matrix(0, basis$size, count)
  shrinkages[cbind(penalised, basis$components[penalised])] <- shrinkage[penalised]
  derivatives <- .Call(
    ffi_solve_bordered, state$factor, shrinkages, get_thread_count(model$control)
  )
  norms <- colSums(state$coefficients * shrinkages) / state$scale
  slopes <- if (is.null(state$quadratic$slope)) 0 else colSums(state$quadratic$slope * derivatives)
  products <- multiply_matrices(t(shrinkages), derivatives) / state$scale
  state[c("gradient", "information", "derivatives", "shrinkages")] <- list(
    (state$df - norms) / 2 + slopes + state$prior_derivative * state$df,
    (diag(norms, count) - products - tcrossprod(norms) / state$count) / 2, derivatives, shrinkages
  )
  state
}

#' The state at the minimiser of the penalised loss, by Newton's method with step halving. It also
#' has the count of `iterations` and whether they `converged`.
#' @param coefficients A numeric vector to start from.
#' @param tolerance A number: the decrement, in units of log-likelihood, at which to stop.
#' @noRd
minimise_additive_loss <- function(model, log_variances, coefficients, tolerance) {
  penalty <- scale_penalty(model$basis, log_variances)
  state <- NULL
  for (iteration in seq_len(model$control$max_iterations)) {
    quadratic <- compute_quadratic_model(model, coefficients)
    objective <- quadratic$loss + sum(coefficients * multiply_band(penalty, coefficients))
    bound <- if (is.null(state)) Inf else state$objective + state$decrement
    rounding_error <- 1e-11 * abs(objective)
    trial <- if (objective < bound + rounding_error) {
      solve_quadratic_model(model, quadratic, log_variances)
    }
    if (is.null(trial)) {
      if (is.null(state) && all(coefficients == 0)) abort_failed_solve(quadratic)
      coefficients <- if (is.null(state)) {
        0 * coefficients
      } else {
        (coefficients + state$quadratic$origin) / 2
      }
      next
    }
    has_stalled <- trial$decrement < rounding_error && isTRUE(trial$decrement > state$decrement / 2)
    state <- trial
    coefficients <- state$coefficients
    if (state$decrement <= tolerance * state$scale || has_stalled) {
      return(c(state, list(iterations = iteration, converged = TRUE)))
    }
  }
  c(state %||% abort_failed_solve(quadratic), list(iterations = iteration, converged = FALSE))
}

abort_failed_solve <- function(quadratic) {
  check_solver_status(list(failure = if (is.finite(quadratic$loss)) "singular" else "domain"))
}

#' The gradient in the coefficients of log det A / 2, through the loss's Hessian
#' @param state A state from `minimise_additive_loss()`, with its `covariance`.
#' @noRd
compute_determinant_slope <- function(state, model) {
  basis <- model$basis
  if (model$is_coupled) {
    return(compute_coupled_slope(differentiate_reml(state, model), model))
  }
  threads <- get_thread_count(model$control)
  covariance <- transform_bordered(basis, state$covariance, FALSE, threads)
  products <- sum_over_rows(
    model, compute_chunk_slope, transform_rows(basis, state$quadratic$origin),
    covariance[c("border", "band")], 1e-6 * model$spec$scale
  )
  drop(transform_rows(basis, products, TRUE)) / 2
}

#' One chunk's term in twice that gradient, in raw coefficients
#' @param step A number: the finite difference in the link.
#' @noRd
compute_chunk_slope <- function(chunk, raw, covariance, step) {
  link <- compute_chunk_link(chunk, raw)
  weights <- lapply(c(0, step), function(shift) differentiate_chunk_loss(chunk, link + shift))
  slopes <- (weights[[2]]$working - weights[[1]]$working) / step
  if (!is.finite(weights[[2]]$loss)) slopes <- 0
  variances <- .Call(ffi_compute_row_variances, chunk$matrix, covariance)
  .Call(ffi_compute_model_moments, chunk$matrix, NULL, slopes * variances)$products
}

#' For a Hessian that is not diagonal: the shortest gradient, in the metric of A^-1, that has the
#' right derivative along the change in the coefficients with each log variance
#' @noRd
compute_coupled_slope <- function(state, model) {
  gram <- crossprod(state$shrinkages, state$derivatives)
  lengths <- sqrt(pmax(diag(gram), .Machine$double.xmin))
  step <- 1e-5
  slopes <- vapply(seq_along(lengths), function(k) {
    if (state$df[k] < min_component_df) {
      return(0)
    }
    origin <- state$quadratic$origin + step * state$derivatives[, k] / lengths[k]
    change <- compute_quadratic_model(model, origin)$information$border -
      state$quadratic$information$border
    sum(state$covariance$border * change) / step / 2
  }, 1)
  correlations <- gram / tcrossprod(lengths) + diag(1e-8, length(lengths))
  drop(state$shrinkages %*% (solve(correlations, slopes) / lengths))
}
