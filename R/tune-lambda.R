# The choice of lambda under one kernel.

#' `select_lambda()` under one kernel
#' @param is_ranked A flag: whether the kernel will be compared with others.
#' @noRd
tune_lambda <- function(design, backend, settings, is_ranked) {
  if (!is_ridge_solve(settings) && is.null(settings$warm_starts)) {
    settings$warm_starts <- find_warm_start(design, backend, settings)
  }
  select_lambda(build_path(design, backend, settings), is_ranked || isTRUE(settings$is_ranked))
}
