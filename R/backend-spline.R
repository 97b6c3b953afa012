# The spline back end: a Kalman smoother for one cubic spline term, in linear time.

#' @export
prepare_backend.backend_spline <- function(backend, design, # nolint: object_name_linter.
                                           settings) {
  backend$column <- find_cubic_column(design$bound)
  x <- take_columns(design$inputs$values, backend$column)
  backend$problem <- c(
    backend$problem,
    list(x = x, order = .Call(ffi_order, x), kernel_weight = compute_cubic_weight(design$bound))
  )
  backend
}

#' @export
check_support.backend_spline <- function(backend, design, settings) { # nolint: object_name_linter.
  if (is.null(find_cubic_column(design$bound))) "The spline solver takes one cubic spline term."
}

#' @export
build_predictor.backend_spline <- function(backend, design, solutions, # nolint: object_name_linter.
                                           alpha) {
  new_predictor(
    "curve", get_trend(design, solutions), bind_results(solutions, "expansion"),
    column = backend$column,
    knots = .Call(ffi_find_spline_knots, backend$problem$x, backend$problem$order)
  )
}
