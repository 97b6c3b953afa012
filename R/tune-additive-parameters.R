# The parameters of an additive model that change its model matrix: the correlation of `ar1()`, and
# the lengthscales and weights of the users' kernels. They maximise the restricted likelihood with
# the variances profiled out.

#' The `start`, `lower` and `upper` of the parameters, and for each the index of its `smooth`, which
#' is 0 for the correlation. That is searched as its inverse hyperbolic tangent, and a kernel's
#' parameters as in `set_kernel_parameters()`; `is_shape` marks those of shape groups.
#' @param smooths A list of smooths, with their `parameter_groups`.
#' @noRd
list_additive_parameters <- function(smooths, series) {
  counts <- vapply(smooths, function(smooth) {
    sum(unlist(lapply(smooth$parameter_groups, `[[`, "free")))
  }, 1)
  smooth <- c(if (!is.null(series)) 0, rep(seq_along(smooths), counts))
  groups <- do.call(c, lapply(smooths, `[[`, "parameter_groups"))
  limits <- c(if (!is.null(series)) Inf, get_shape_limits(groups))
  upper <- ifelse(smooth == 0, atanh(max_correlation), pmin(max_log_parameter, limits))
  lower <- -upper
  # A negative correlation has no fractional powers.
  if (isFALSE(series$is_regular)) lower[1] <- 0
  list(
    start = numeric(length(smooth)), lower = lower, upper = upper, smooth = smooth,
    is_shape = limits < Inf
  )
}

#' The model of some blocks at a `point` of the parameters
#' @param model An `additive_model`, with its `parameters`.
#' @noRd
set_additive_parameters <- function(model, blocks, point) {
  owners <- model$parameters$smooth
  if (!is.null(model$series)) model$correlation <- tanh(point[1])
  for (k in setdiff(owners, 0)) {
    block <- blocks[[k]]
    block$kernel <- set_kernel_parameters(
      block$kernel, block$parameter_groups, point[owners == k]
    )$kernel
    blocks[[k]] <- new_kernel_block(
      block, block$candidates, block$is_complete, block$layout, model$control
    )
  }
  is_eliminable <- !model$is_coupled & vapply(blocks, function(block) {
    if (is.null(model$series)) is_banded(block) else is_banded_in_series(
      block, model$design, model$series
    )
  }, NA)
  set_basis(model, new_additive_basis(blocks, model$null_rank, is_eliminable))
}

#' The state of greatest restricted likelihood on some blocks, with its `point`
#' @param start A state on other blocks, or `NULL`.
#' @noRd
tune_on_blocks <- function(model, blocks, start) {
  parameters <- model$parameters
  evaluate <- function(point, start, is_tuned = TRUE) {
    state <- fit_on_basis(set_additive_parameters(model, blocks, point), start, is_tuned)
    c(state, list(point = point))
  }
  if (length(parameters$start) == 0) {
    return(evaluate(numeric(), start))
  }
  best <- if (is.null(start)) {
    scan_additive_parameters(parameters, evaluate)
  } else {
    evaluate(start$point, start)
  }
  last <- best
  get_state <- function(point) {
    if (!identical(point, last$point)) last <<- evaluate(point, best)
    if (last$value < best$value) best <<- last
    last
  }
  # At the best variances, the gradient of the profile is that at fixed variances.
  compute_gradient <- function(point) {
    state <- get_state(point)
    vapply(seq_along(point), function(j) {
      step <- parameter_difference_step * (seq_along(point) == j)
      upper <- evaluate(point + step, state, FALSE)$value
      lower <- pmax(point - step, parameters$lower)
      (upper - evaluate(lower, state, FALSE)$value) / (point[j] + step[j] - lower[j])
    }, 1)
  }
  origin <- best$value
  tolerance <- parameter_gains[[if (all(parameters$smooth == 0)) "correlation" else "kernel"]]
  # With values near 1, the optimiser's relative tolerance is an absolute one.
  stats::nlminb(
    best$point, function(point) get_state(point)$value - origin - 1, compute_gradient,
    lower = parameters$lower, upper = parameters$upper,
    control = list(rel.tol = tolerance, x.tol = 1e-4, iter.max = model$control$max_iterations)
  )
  best
}

#' The best of a few starts for each smooth's parameters in turn, and for the correlation. The
#' likelihood often has a second maximum, at which noise and signal change roles.
#' @param evaluate A function from a point and a start to a state.
#' @noRd
scan_additive_parameters <- function(parameters, evaluate) {
  best <- evaluate(parameters$start, NULL)
  for (owner in unique(parameters$smooth[!parameters$is_shape])) {
    point <- best$point
    is_scanned <- parameters$smooth == owner & !parameters$is_shape
    for (value in if (owner == 0) atanh(correlation_starts) else log(parameter_start_factors)) {
      state <- evaluate(replace(point, is_scanned, value), NULL)
      if (state$value < best$value) best <- state
    }
  }
  best
}
