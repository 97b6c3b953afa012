# The block likelihood as a function of a kernel's free parameters and lambda, and its maximisation.

#' A kernel's free parameters, as a *point* of logarithms whose origin is their start. Its last
#' coordinate is the log signal-to-noise ratio: that of the model's `lambda` over the point's.
#'
#' The model has:
#'   kernel, groups   the kernel as given, and its parameter groups
#'   group_index      for each coordinate, its group, or 0 for the last
#'   is_lengthscale   for each coordinate
#'   shape_limits     for each coordinate; see `get_shape_limits()`
#'   start, bound     the kernel at the origin, and that kernel bound
#'   lambda           at which the start's signal has the variance of the noise
#'   map              from `build_gradient_map()`
#' @param design The `design` from `build_block_data()`.
#' @param groups A list like that of `list_parameter_groups()`.
#' @noRd
new_kernel_model <- function(kernel, design, groups = list_parameter_groups(kernel, design)) {
  group_index <- rep(seq_along(groups), vapply(groups, function(group) sum(group$free), 1L))
  is_lengthscale <- vapply(groups, function(group) identical(group$field, "lengthscale"), NA)
  start <- set_kernel_parameters(kernel, groups, 0 * group_index)$kernel
  model <- list(
    kernel = kernel, groups = groups, group_index = c(group_index, 0),
    is_lengthscale = c(is_lengthscale[group_index], FALSE), start = start,
    shape_limits = c(get_shape_limits(groups), Inf), bound = bind_kernel(start, design$layout),
    lambda = estimate_kernel_magnitude(start, design) * stats::median(design$weights)
  )
  c(model, list(map = build_gradient_map(model, design$layout)))
}

#' Each of the engine's scales and weights is proportional, or inversely so, to at most one value of
#' a group. The map has a row for each such pair: the indices `from` the engine's numbers and `to`
#' the point, and the `power`. Moving a group's coordinates by distinct amounts shows the pairs.
#' Shape groups have no rows.
#' @noRd
build_gradient_map <- function(model, layout) {
  get_logs <- function(bound) {
    weights <- vapply(bound$terms, `[[`, 1, "weight")
    log(abs(c(unlist(lapply(bound$base_kernels, `[[`, "scale")), weights)))
  }
  start <- get_logs(model$bound)
  count <- length(model$group_index)
  rows <- lapply(seq_along(model$groups), function(group) {
    point <- (model$group_index == group & model$shape_limits == Inf) * seq_len(count) / count
    kernel <- set_kernel_parameters(model$kernel, model$groups, point)$kernel
    changes <- round((get_logs(bind_kernel(kernel, layout)) - start) * count)
    from <- which(changes != 0)
    cbind(from = from, to = abs(changes[from]), power = sign(changes[from]))
  })
  weights <- length(start) + 1 - seq_along(model$bound$terms)
  rbind(do.call(rbind, rows), cbind(from = weights, to = count, power = 1))
}

#' A function from a point to what `evaluate_blocks()` returns. Its `value` and
#' `gradient` are those of minus twice the log posterior, scaled to count each distinct row once.
#' @param model A list from `new_kernel_model()`.
#' @param problem A list from `build_block_problem()`.
#' @noRd
build_block_objective <- function(model, problem, design) {
  start <- add_block_kernel(problem, design, model$bound)
  is_shape <- model$shape_limits < Inf
  bind_shape <- function(point) {
    if (!any(is_shape)) {
      return(start)
    }
    kernel <- set_kernel_parameters(model$kernel, model$groups, point * is_shape)$kernel
    add_block_kernel(problem, design, bind_kernel(kernel, design$layout))
  }
  row_count <- length(unique(problem$rows))
  origin <- c(numeric(start$width), rep(-log(model$lambda), length(model$bound$terms)))
  from <- model$map[, "from"]
  to <- model$map[, "to"]
  power <- model$map[, "power"]
  sum_by <- function(x, index, size) c(rowsum(c(numeric(size), x), c(seq_len(size), index), FALSE))
  last <- NULL
  function(point) {
    if (!identical(point, last$point)) {
      multipliers <- exp(origin + sum_by(power * point[to], from, length(origin)))
      result <- evaluate_blocks(bind_shape(point), multipliers)
      gradient <- sum_by(power * result$gradient[from], to, length(point))
      gradient[is_shape] <- differentiate_shapes(point, which(is_shape), function(point) {
        evaluate_blocks(bind_shape(point), multipliers, FALSE)$value
      })
      prior <- evaluate_prior(point, model)
      result$value <- row_count * result$value + prior$value
      result$gradient <- prior$gradient + row_count * gradient
      last <<- c(result, list(point = point, row_count = length(problem$rows)))
    }
    last
  }
}

#' The central differences of `compute_value` in the coordinates `index` of a `point`; 0 where the
#' value is infinite
#' @noRd
differentiate_shapes <- function(point, index, compute_value) {
  slopes <- vapply(index, function(j) {
    step <- shape_difference_step * (seq_along(point) == j)
    (compute_value(point + step) - compute_value(point - step)) / (2 * shape_difference_step)
  }, 1)
  replace(slopes, !is.finite(slopes), 0)
}

#' The objective at the local minimum that L-BFGS-B reaches, and whether it `converged`
#' @param start A numeric vector: a point.
#' @param objective A function from `build_block_objective()`.
#' @param data A list from `build_block_data()`.
#' @param max_gradient A number: the slope of the objective at which to stop.
#' @noRd
descend_objective <- function(start, objective, model, data, max_gradient) {
  signal <- if (is.null(data$lambda)) signal_bounds else rep(log(model$lambda / data$lambda), 2)
  signal <- pmin(pmax(signal, signal_bounds[1]), signal_bounds[2])
  is_signal <- model$group_index == 0
  lower <- ifelse(is_signal, signal[1], pmax(parameter_bounds[1], -model$shape_limits))
  upper <- ifelse(is_signal, signal[2], pmin(parameter_bounds[2], model$shape_limits))
  upper[model$is_lengthscale] <- max_log_lengthscale
  first <- objective(pmin(pmax(start, lower), upper))
  if (first$value == Inf) {
    return(c(first, converged = TRUE))
  }
  # L-BFGS-B needs finite values. Its first step is the scaled gradient, which must be short enough
  # to stay near the start.
  row_count <- first$row_count
  curvature <- max(min_curvature, abs(first$gradient) / max_first_step)
  compute_value <- function(point) {
    data$report("Tuning the kernel", paste("fitting blocks of", row_count, "rows in all"))
    min(objective(point)$value - first$value, max_objective_rise * row_count)
  }
  tolerance <- max_gradient / curvature
  result <- stats::optim(
    first$point, compute_value, function(point) objective(point)$gradient,
    method = "L-BFGS-B", lower = lower, upper = upper,
    control = list(
      fnscale = curvature, pgtol = tolerance, factr = 0,
      maxit = data$control$max_iterations, lmm = quasi_newton_memory
    )
  )
  c(objective(result$par), converged = result$convergence != 1)
}

#' The *estimate* of a kernel on some blocks: the `kernel`, its `parameters` by name, its `point`
#' and `lambda`, the `noise` variance, the `errors` of `compute_block_errors()`, the
#' `start_index` that led to it, and whether the search `converged`
#' @inheritParams build_block_objective
#' @inheritParams descend_objective
#' @param starts A list of points. The first of the best local minima is taken.
#' @noRd
estimate_kernel <- function(model, problem, data, starts = list(new_start(model))) {
  is_coarse <- anyDuplicated(model$group_index) || length(problem$blocks) > 1
  max_gradient <- max_gradients[[if (is_coarse) "coarse" else "fine"]]
  objective <- build_block_objective(model, problem, data$design)
  minima <- lapply(starts, descend_objective, objective, model, data, max_gradient)
  values <- vapply(minima, `[[`, 1, "value")
  start_index <- which.max(values <= min(values) + min_start_gain)
  best <- minima[[start_index]]
  variances <- colSums(best$residuals * problem$response) / problem$contrasts
  c(set_kernel_parameters(model$kernel, model$groups, best$point), list(
    point = best$point, lambda = model$lambda / exp(best$point[length(best$point)]),
    noise = exp(mean(log(pmax(variances, .Machine$double.xmin, na.rm = TRUE)))),
    errors = compute_block_errors(best), start_index = start_index, converged = best$converged
  ))
}

#' The weighted leave-one-out errors of the blocks' rows, with a column for each response. They are
#' 0 where the null space fits a row exactly, and `Inf` if a block's matrix is singular.
#' @param result A list from `evaluate_blocks()`.
#' @noRd
compute_block_errors <- function(result) {
  errors <- result$residuals / result$one_minus_leverage
  errors[which(result$one_minus_leverage < min_one_minus_leverage), ] <- 0
  replace(errors, result$value == Inf, Inf)
}
