# Turns a loss and a design into the optimisation problems that the C solvers read.

#' The loss with the parameters and properties that depend on the data filled in
#' @param build_pilot A function of no arguments. It returns the response `y` on a sample of rows,
#'   and a function `fit` of such a response that gives the `fitted` values and `df` of a tuned
#'   squared-loss fit.
#' @noRd
resolve_defaults <- function(loss, design, build_pilot) {
  UseMethod("resolve_defaults")
}

#' @export
resolve_defaults.rkhs_loss <- function(loss, design, build_pilot) {
  loss
}

#' The names of the parameters that `resolve_defaults()` has yet to estimate, without the free
#' parameters, which it only initialises
#' @noRd
list_unresolved_parameters <- function(loss) {
  setdiff(names(Filter(is.null, unclass(loss))), loss$free_parameters)
}

#' A list with a `new_loss_spec()` for each response or quantile, given a resolved loss
#' @noRd
build_problem <- function(loss, design) {
  UseMethod("build_problem")
}

#' The first spec of `build_problem()`. If the design is a sample with `global_statistics`, a known
#' dispersion is that of all the rows.
#' @noRd
build_global_spec <- function(loss, design) {
  spec <- build_problem(loss, design)[[1]]
  if (!is.null(design$global_statistics) && !is.nan(spec$dispersion)) {
    spec$dispersion <- (design$global_statistics$dispersion %||% 1) * (loss$dispersion %||% 1)
  }
  spec
}

# The row of the table in `src/optimize/pointwise.c` that has the name of the class without its
# prefix `loss_`. It receives the loss's first numeric parameter.
#' @export
build_problem.rkhs_loss <- function(loss, design) {
  kind <- sub("^loss_", "", class(loss)[1])
  build_pointwise_specs(design, kind, unlist(get_numeric_parameters(loss), use.names = FALSE)[1])
}

#' A spec for each response, under a compiled function of the residual
#' @param kind A string: a name in the table of `src/optimize/pointwise.c`.
#' @param parameter A number, or `NULL`.
#' @noRd
build_pointwise_specs <- function(design, kind, parameter) {
  lapply(asplit(as.matrix(design$y), 2), function(y) {
    centred <- centre_response(as.double(y), design)
    new_loss_spec(
      kind, design,
      y = centred$y, parameter = parameter, start = centred$start, scale = centred$scale,
      known_scale = FALSE
    )
  })
}

#' A loss spec: one problem, as `src/bridge/loss.c` reads it
#' @param kind A string: the name of the C loss.
#' @param ... The fields of that kind. Those in `src/optimize/pointwise.c` have `y`, and may have an
#'   `offset` and one `parameter`.
#' @param start A numeric vector: the initial coefficients of the null basis. The solver finds the
#'   difference from them, so `y` or `offset` must include their values.
#' @param scale A number: the typical magnitude of that difference in f.
#' @param known_scale A flag: the loss is a negative log-likelihood with no unknown dispersion.
#' @param amplitude_rate A number from `get_amplitude_rate()`; 0 for no prior.
#' @param subproblems A list of the subproblems that share lambda.
#' @noRd
new_loss_spec <- function(kind, design, ..., start = build_constant_start(design, 0), scale = 1,
                          known_scale = TRUE, amplitude_rate = 0,
                          subproblems = list(list(weights = design$weights))) {
  dispersion <- if (known_scale) compute_class_weight_dispersion(design$outcome) else NaN
  list(
    kind = kind, ..., start = start, scale = scale, dispersion = dispersion,
    amplitude_rate = amplitude_rate, subproblems = subproblems
  )
}

#' A spec for the piecewise-linear loss of `src/optimize/piecewise.h`
#' @param subproblems A list of subproblems, each with its `weights`, `target` and `lower` slopes.
#' @param ... Passed to `new_loss_spec()`.
#' @param epsilon,width Numbers: the half-width of the insensitive tube; the upper slope less the
#'   lower.
#' @noRd
new_piecewise_spec <- function(design, subproblems, ..., epsilon = 0, width = 1) {
  sites <- split_sites(design)
  for (k in seq_along(subproblems)[!is.null(sites)]) {
    subproblems[[k]]$sites <- subset_sites(sites, subproblems[[k]]$rows %||% TRUE)
  }
  new_loss_spec(
    "piecewise", design, ...,
    epsilon = epsilon, width = width, subproblems = subproblems,
    intercept = if (design$null$intercept) design$basis$basis[1] else 0
  )
}

#' A spec whose loss C evaluates by calling R, on the rows of positive weight only
#' @param evaluator A function of `(y, f, weights, derivatives)`. It returns a list of the `value`
#'   and, if `derivatives` is `TRUE` and the value is finite, the `gradient` and the `hessian` (a
#'   vector or a matrix) in `f`, which includes the offset.
#' @param y The response, from `read_response()`.
#' @param start,... Passed to `new_loss_spec()`.
#' @noRd
new_callback_spec <- function(evaluator, y, design, start, ...) {
  offset <- compute_start_offset(design, start)
  hessian <- rows <- NULL # of the last evaluation with derivatives
  scatter_rows <- function(values) {
    if (is.null(rows)) as.double(values) else replace(numeric(length(offset)), rows, values)
  }
  evaluate <- function(f, weights, derivatives) {
    active <- if (min(weights) == 0) which(weights > 0)
    take_active <- function(values) if (is.null(active)) values else take_rows(values, active)
    result <- evaluator(take_active(y), take_active(f + offset), take_active(weights), derivatives)
    if (is.null(result$gradient)) {
      return(result)
    }
    rows <<- active
    hessian <<- result$hessian
    diagonal <- if (is.matrix(hessian)) diag(hessian) else hessian
    if (!is.finite(sum(diagonal, result$gradient))) {
      return(list(value = Inf))
    }
    if (min(diagonal) < -1e-10 * max(diagonal, 0)) {
      abort("loss", "The loss is not convex: its `hessian` has a negative entry on the diagonal.")
    }
    list(
      value = result$value, score = scatter_rows(result$gradient / -2),
      working = scatter_rows(abs(diagonal) / 2), coupled = is.matrix(hessian)
    )
  }
  apply_hessian <- function(v) scatter_rows(hessian %*% (if (is.null(rows)) v else v[rows]) / 2)
  new_loss_spec(
    "called", design,
    evaluate = evaluate, curve = apply_hessian, shift_invariant = FALSE, start = start, ...
  )
}

#' The response `y` less its median, which avoids cancellation under a large mean, with the `start`
#' and `scale` for `new_loss_spec()`
#' @noRd
centre_response <- function(y, design) {
  centre <- 0
  if (design$null$intercept) centre <- design$global_statistics$median %||% stats::median(y)
  y <- y - centre
  scale <- compute_robust_scale(y)
  if (abs(log10(scale)) > 100) abort_response_size(scale) # its square must stay in range
  list(y = y, start = build_constant_start(design, centre), scale = scale)
}

#' The median absolute value of a numeric vector; if that is zero, the mean; if that is too, 1
#' @noRd
compute_robust_scale <- function(deviations) {
  sizes <- abs(deviations)
  size <- stats::median(sizes)
  if (size > 0) size else if (any(sizes > 0)) mean(sizes) else 1
}

#' The sums over rows that determine the initial intercept under a likelihood. The design of a shard
#' supplies those of all the rows, so that every shard has the same start.
#' @param means A numeric vector: the initial mean of each row.
#' @noRd
compute_start_sums <- function(means, design) {
  design$global_statistics$sums %||% list(
    rows = as.double(length(means)), weight = sum(design$weights),
    response = sum(design$weights * means), offset = sum(design$outcome$offset, 0),
    grouped_rows = sum(design$outcome$trials > 1, 0)
  )
}

#' The coefficients of the null basis that give the constant `value`; zeros without an intercept
#' @noRd
build_constant_start <- function(design, value) {
  start <- numeric(ncol(design$basis$basis))
  if (design$null$intercept) start[1] <- value / design$basis$basis[1]
  start
}

#' The offset plus the null-space function whose coefficients are `start`
#' @noRd
compute_start_offset <- function(design, start = build_constant_start(design, 0)) {
  drop(design$basis$basis %*% start) + (design$outcome$offset %||% 0)
}

#' Whether a loss is a sum over the rows of a design, so that shards can add their parts
#' @noRd
is_separable <- function(loss, design) {
  UseMethod("is_separable")
}

#' @export
is_separable.rkhs_loss <- function(loss, design) {
  loss$hessian_structure != "coupled" || is_multiclass(loss)
}

abort_loss_domain <- function() {
  abort(
    "loss", "The loss is not finite where the fit starts, at a constant plus the offset. Check ",
    "the response and the offset, keep the intercept, or use another link."
  )
}

#' The sums over rows that `estimate_covariance_scale()` needs, which add across shards
#' @param derivatives A list from `ffi_compute_loss_curvature`.
#' @noRd
summarise_scores <- function(derivatives) {
  squares <- derivatives$score^2
  weights <- derivatives$working
  list(
    pearson = sum((squares / weights)[weights > 0]), score_squares = sum(squares),
    working = sum(weights)
  )
}
