#' Your own smooth loss
#'
#' The fit minimises `sum(value(y, f, w))` \eqn{+ \lambda \|g\|^2}{+ lambda |g|^2}.
#'
#' Each function is called as `fun(y, f, w)` with the whole vectors of responses, fitted values
#' (offset included) and weights; in cross-validation, with the rows of one side. The loss must be
#' convex in `f`, with a continuous gradient, and finite at `f = 0`. Return `Inf` outside its
#' domain.
#'
#' The fit is tuned by cross-validation. `criterion = "reml"` is right only if the loss is minus a
#' log-likelihood.
#'
#' @param value A function that returns the weighted loss: one number, or one for each row.
#' @param gradient A function that returns the derivative in each element of `f`. A fit checks it
#'   against `value`.
#' @param hessian A function that returns the second derivatives: a vector for a loss that is a sum
#'   over the rows, or else a square matrix.
#' @return A list of class `rkhs_loss`, for the `loss` argument of [fit_rkhs()].
#' @examples
#' # The 90% expectile
#' side <- function(y, f) ifelse(y > f, 0.9, 0.1)
#' expectile <- loss_custom(
#'   value = function(y, f, w) w * side(y, f) * (y - f)^2,
#'   gradient = function(y, f, w) 2 * w * side(y, f) * (f - y),
#'   hessian = function(y, f, w) 2 * w * side(y, f)
#' )
#' plot(fit_spline(dist ~ speed, cars, loss = expectile))
#' @export
loss_custom <- function(value, gradient, hessian) {
  is_complete <- !(missing(value) || missing(gradient) || missing(hessian))
  if (!is_complete || !all(vapply(list(value, gradient, hessian), is.function, NA))) {
    abort("argument", "`value`, `gradient` and `hessian` must be functions of `(y, f, w)`.")
  }
  new_loss(
    "custom", "loss_custom",
    value = value, gradient = gradient, hessian = hessian, is_regression = FALSE,
    is_nonnegative = FALSE
  )
}

#' @export
resolve_defaults.loss_custom <- function(loss, design, build_pilot) { # nolint: object_name_linter.
  evaluate <- build_custom_evaluator(loss)
  initial <- evaluate(design$outcome$response, compute_start_offset(design), design$weights, TRUE)
  loss$hessian_structure <- if (is.matrix(initial$hessian)) "coupled" else "diagonal"
  loss
}

#' @export
read_response.loss_custom <- function(loss, y, name, n = NROW(y)) { # nolint: object_name_linter.
  if (is.character(y)) y <- read_class_response(loss, y, name, n)
  if (!is.atomic(y) || length(dim(y)) > 2) abort_response_type(loss, y, name, "a vector or matrix")
  if (is.factor(y) || NCOL(y) > 1) y else as.double(y)
}

#' The evaluator for `new_callback_spec()`, which validates the results of the user's functions
#' @noRd
build_custom_evaluator <- function(loss) {
  function(y, f, weights, derivatives) {
    n <- length(f)
    call_checked <- function(name, sizes) {
      context <- paste0("The custom loss's `", name, "`")
      result <- with_cause(loss[[name]](y, f, weights), "loss", paste(context, "failed"))
      if (isS4(result)) result <- as.matrix(result)
      if (!is.numeric(result) || !length(result) %in% sizes) {
        abort(
          "loss", context, " must return ", paste(unique(sizes), collapse = " or "),
          " numbers for ", format_count(n, "row"), ", but it returned a ", class(result)[1],
          " of length ", length(result), "."
        )
      }
      if (name != "value" && !all(is.finite(result))) {
        abort("loss", context, " returned NA, NaN or Inf where the loss is finite.")
      }
      result
    }
    value <- sum(call_checked("value", c(1, n)))
    if (!derivatives || !is.finite(value)) {
      return(list(value = value))
    }
    hessian <- call_checked("hessian", c(1, n, n^2))
    hessian <- if (length(hessian) > n) matrix(hessian, n) else rep_len(hessian, n)
    list(value = value, gradient = call_checked("gradient", n), hessian = hessian)
  }
}

#' Compare the directional derivative along the score with finite differences of the value
#' @param spec A list from `new_callback_spec()`.
#' @param initial A list: the result of `spec$evaluate()` at the start.
#' @noRd
check_gradient <- function(spec, initial, weights) {
  if (is.null(initial$score) || all(initial$score == 0)) {
    return(invisible())
  }
  direction <- initial$score / max(abs(initial$score)) * spec$scale
  expected <- -2 * sum(initial$score * direction)
  slopes <- vapply(10^-c(3, 5, 7), function(step) {
    (spec$evaluate(step * direction, weights, FALSE)$value - initial$value) / step
  }, 1)
  if (!any(abs(slopes - expected) <= 0.01 * abs(expected), na.rm = TRUE)) {
    abort(
      "loss",
      "The custom loss's `gradient` is not the derivative of its `value` in `f`: along the ",
      "gradient, the value changes ", signif(slopes[2] / expected, 3),
      " times as fast as it should."
    )
  }
}

#' Whether adding a constant to f leaves the loss unchanged, as under a ranking loss
#' @inheritParams check_gradient
#' @noRd
is_shift_invariant <- function(spec, initial) {
  abs(sum(initial$score)) <= 1e-10 * sum(abs(initial$score)) &&
    max(abs(spec$curve(rep(1, length(initial$score))))) <= 1e-10 * max(initial$working)
}

#' @export
build_problem.loss_custom <- function(loss, design) { # nolint: object_name_linter.
  y <- design$outcome$response
  scale <- if (is.numeric(y) && !is.matrix(y)) compute_robust_scale(y) else 1
  start <- build_constant_start(design, 0)
  spec <- new_callback_spec(build_custom_evaluator(loss), y, design, start, scale = scale)
  if (!is.null(design$global_statistics)) {
    return(list(spec)) # a shard: the checks ran on the sample of all shards
  }
  initial <- spec$evaluate(numeric(length(design$weights)), design$weights, TRUE)
  spec$coupled <- isTRUE(initial$coupled)
  spec$shift_invariant <- design$null$intercept && spec$coupled && is_shift_invariant(spec, initial)
  check_gradient(spec, initial, design$weights)
  list(spec)
}

# A vector `hessian` does not prove separability, so the halves of the rows must add up too.
#' @export
is_separable.loss_custom <- function(loss, design) { # nolint: object_name_linter.
  spec <- build_problem(loss, design)[[1]]
  n <- length(design$weights)
  compute_value <- function(mask) spec$evaluate(numeric(n), design$weights * mask, FALSE)$value
  first <- seq_len(n) <= n / 2
  halves <- if (n > 1) c(compute_value(first), compute_value(!first)) else compute_value(1)
  !spec$coupled && !isTRUE(abs(sum(halves) - compute_value(1)) > 1e-9 * sum(abs(halves)))
}
