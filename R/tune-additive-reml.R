# Maximises the restricted likelihood of an additive model over its variances, on a fixed basis.

#' The state of greatest restricted likelihood under a quadratic model, with whether it `converged`
#'
#' Each step is Newton's with the average information, after BFGS updates by the recent steps. The
#' diagonal that is added limits a step to about `max_reml_step`.
#' @param state A list from `solve_quadratic_model()`, to start from.
#' @noRd
maximise_quadratic_reml <- function(model, state) {
  state <- differentiate_reml(state, model)
  pairs <- list()
  for (iteration in seq_len(model$control$max_iterations)) {
    step <- choose_variance_step(state, model, pairs)
    if (is.null(step)) {
      return(replace(state, "converged", is_exact_fit(state, model)))
    }
    gain <- -sum(step * state$gradient) / 2
    if (all(abs(step) < model$tolerances) || gain < min_reml_gain) {
      return(replace(state, "converged", TRUE))
    }
    trial <- search_variance_step(state, step, function(log_variances) {
      solve_quadratic_model(model, state$quadratic, log_variances)
    })
    if (is.null(trial)) break
    trial <- differentiate_reml(trial, model)
    step <- trial$log_variances - state$log_variances
    pair <- list(step = step, change = trial$gradient - state$gradient)
    is_local <- sum(step^2 * pmin(state$df, 1)) < 1
    pairs <- if (is_local) c(utils::tail(pairs, 4), list(pair))
    state <- trial
  }
  # Near interpolation, rounding error in the objective hides any further gain.
  replace(state, "converged", gain < max_neglected_reml_gain || is_exact_fit(state, model))
}

#' The rounding error in an objective that is a difference from the `loss` of a quadratic model
#' @noRd
compute_min_objective <- function(quadratic) {
  max(1e-13 * abs(quadratic$loss), .Machine$double.xmin)
}

is_exact_fit <- function(state, model) {
  is.nan(model$dispersion) && state$objective < 1e4 * model$min_objective
}

#' The step in the log variances, or `NULL` if the derivatives are not finite
#' @param pairs A list: the recent `step`s, each with the `change` in the gradient.
#' @noRd
choose_variance_step <- function(state, model, pairs) {
  gradient <- state$gradient
  hessian <- state$information
  if (!all(is.finite(gradient), is.finite(hessian))) {
    return(NULL)
  }
  for (pair in pairs) {
    product <- drop(hessian %*% pair$step)
    curvatures <- c(sum(pair$step * pair$change), sum(pair$step * product))
    updated <- hessian + tcrossprod(pair$change) / curvatures[1] -
      tcrossprod(product) / curvatures[2]
    if (all(is.finite(updated)) && min(curvatures) > 0) hessian <- updated
  }
  is_free <- state$df > min_component_df^3 & gradient != 0 & ifelse(
    gradient > 0, state$df > min_component_df, state$log_variances < model$max_log_variances
  )
  step <- numeric(length(gradient))
  if (any(is_free)) {
    hessian <- hessian[is_free, is_free, drop = FALSE]
    diag(hessian) <- abs(diag(hessian)) + abs(gradient[is_free]) / max_reml_step
    scales <- sqrt(diag(hessian))
    spectrum <- eigen(hessian / tcrossprod(scales), symmetric = TRUE)
    projected <- crossprod(spectrum$vectors, gradient[is_free] / scales)
    step[is_free] <- -spectrum$vectors %*% (projected / pmax(abs(spectrum$values), 1e-8)) / scales
  }
  step / max(1, abs(step) / (2 * max_reml_step))
}

#' The first state along a shrinking `step` that has a lower value, or `NULL`
#' @param evaluate A function from log variances to a state or `NULL`.
#' @noRd
search_variance_step <- function(state, step, evaluate) {
  for (fraction in 3^-(0:5)) {
    trial <- evaluate(state$log_variances + fraction * step)
    if (isTRUE(trial$value < state$value)) {
      return(trial)
    }
  }
}

#' The state of greatest Laplace-approximate restricted likelihood
#'
#' Each iteration maximises that of the loss's quadratic model, with a first-order term for the
#' change in its Hessian, so both have the same gradient. That takes no pass over the rows.
#' @param state A list from `minimise_additive_loss()`, to start from.
#' @noRd
maximise_laplace_reml <- function(model, state) {
  for (iteration in seq_len(model$control$max_iterations)) {
    state <- add_covariance(state, model)
    surrogate <- state
    surrogate$quadratic$slope <- compute_determinant_slope(state, model)
    # The determinant was taken at the origin, one short Newton step from the coefficients.
    state$value <- surrogate$value <- state$value +
      sum(surrogate$quadratic$slope * (state$coefficients - state$quadratic$origin))
    proposal <- maximise_quadratic_reml(model, surrogate)
    step <- proposal$log_variances - state$log_variances
    gain <- state$value - proposal$value
    if (gain < min_laplace_gain) {
      proposal[c("iterations", "converged")] <- state[c("iterations", "converged")]
      return(proposal)
    }
    trial <- search_variance_step(state, step, function(log_variances) {
      start <- solve_quadratic_model(model, state$quadratic, log_variances)$coefficients
      if (!is.null(start)) minimise_additive_loss(model, log_variances, start, laplace_tolerance)
    })
    if (is.null(trial)) break
    state <- trial
  }
  # With Fisher's information for the Hessian, the gradient is not exactly that of the value.
  replace(state, "converged", state$converged && gain < max_neglected_reml_gain)
}

#' The state of a model at some variances, or at the best ones from there
#' @param start A list of `log_variances`, or `NULL` for the initial ones; and optionally the
#'   `basis` and `coefficients` of an earlier fit, and `alternative` log variances to start from if
#'   they are more likely.
#' @param is_tuned A flag.
#' @return The state, with its `model`.
#' @noRd
fit_on_basis <- function(model, start, is_tuned = TRUE) {
  is_projected <- !is_quadratic(model$loss) && !is.null(start$coefficients)
  quadratic <- if (is_projected) {
    project_quadratic_model(model, start)
  } else {
    compute_quadratic_model(model)
  }
  if (!is.finite(quadratic$loss)) abort_failed_solve(quadratic)
  initial <- choose_initial_variances(model$basis, quadratic)
  model$max_log_variances <- initial + max_log_variance_range
  model$min_objective <- model$min_objective %||% compute_min_objective(quadratic)
  state <- solve_quadratic_model(model, quadratic, start$log_variances %||% initial) %||%
    solve_quadratic_model(model, quadratic, initial) %||% abort_failed_solve(quadratic)
  alternative <- if (!is.null(start$alternative)) {
    solve_quadratic_model(model, quadratic, start$alternative)
  }
  if (isTRUE(alternative$value < state$value)) state <- alternative
  if (is.null(start$log_variances)) check_components(add_covariance(state, model), model)
  is_tuned <- is_tuned && length(initial) > 0
  if (is_quadratic(model$loss)) {
    state$converged <- TRUE
    if (is_tuned) state <- maximise_quadratic_reml(model, state)
  } else if (is_tuned && isTRUE(model$expands_at_null_fit)) {
    state <- maximise_reml_at_null_fit(model, state, initial)
  } else if (isTRUE(model$is_preliminary)) {
    tolerance <- preliminary_tolerance_per_column * model$basis$size
    state <- minimise_additive_loss(model, state$log_variances, state$coefficients, tolerance)
    if (is_tuned) state <- maximise_quadratic_reml(model, state)
  } else {
    if (is_tuned && is_projected) state <- maximise_quadratic_reml(model, state)
    state <- minimise_additive_loss(
      model, state$log_variances, state$coefficients, laplace_tolerance
    )
    if (is_tuned) state <- maximise_laplace_reml(model, state)
  }
  c(state, list(model = model, basis = model$basis))
}

#' Raise an error for a term that the null space absorbs, whose df are 0 at any variance
#' @noRd
check_components <- function(state, model) {
  for (block in model$basis$blocks) {
    df <- state$df[block$components]
    is_absorbed <- if (block$kind == "random") df < 1e-7 else sum(df) < 1e-7
    if (any(is_absorbed)) {
      abort_unidentified(
        model$labels[block$terms[is_absorbed][1]],
        "the intercept and the other unpenalised terms already span it"
      )
    }
  }
}

#' The fit's `lambda`, each component's kernel weight as `weights`, and the `log_variances` that
#' they give. The weight is 1 for the first component that has not vanished.
#' @param lambda The user's number, or `NULL` for the tuned one.
#' @noRd
normalise_variances <- function(state, lambda = NULL) {
  layout <- state$model$sample$layout
  # `scale = TRUE` standardises the column of a `kernel_spline()`.
  log_units <- numeric(length(state$df))
  for (block in if (isTRUE(layout$scale)) Filter(is_plain_spline, state$basis$blocks)) {
    log_units[block$components] <- 3 * log(layout$sd[block$columns])
  }
  log_weights <- state$log_variances + log_units
  reference <- log_weights[which.max(state$df >= min(max(state$df, 0), min_reference_df))]
  lambda <- lambda %||% if (length(reference) > 0) exp(-reference) else Inf
  log_ratio <- min(max(-log(lambda) - reference, -max_log_lambda_ratio), max_log_variance_range)
  list(
    lambda = lambda, weights = exp(log_weights - reference),
    log_variances = state$log_variances + log_ratio
  )
}

check_reml_convergence <- function(state) {
  if (!state$converged) {
    warn(
      "not_converged", "The search for the smoothing parameters did not converge, so their choice ",
      "may be poor.\nRaise `max_iterations` in `rkhs_control()`, or simplify the model."
    )
  }
  state$converged
}
