# A path is the set of minimisers under one kernel, as a function of lambda.

#' An `rkhs_path`, for all the responses
#'
#' It has the `design`, `backend` and `settings`. Its class is `path_ridge` where one solve gives a
#' minimiser, and otherwise `path_iterative`. A source of data, such as shards, may subclass either.
#' @noRd
build_path <- function(design, backend, settings) {
  path <- list(design = design, backend = backend, settings = settings, spec = settings$specs[[1]])
  class(path) <- c(if (is_ridge_solve(settings)) "path_ridge" else "path_iterative", "rkhs_path")
  path
}

#' One response's `path_points` at some lambdas: a list of columns with the `lambda`, `df` and the
#' criterion's `value`, which is a log variance, among others
#' @param path An `rkhs_path`.
#' @param lambdas A numeric vector, or `NULL` for those that a search visits.
#' @param ... Options of the method.
#' @noRd
evaluate_lambdas <- function(path, lambdas, ...) {
  UseMethod("evaluate_lambdas")
}

#' A list with a *selection* for each response, or the `failure` that another kernel might avoid
#'
#' A selection has:
#'   statistics   a named numeric vector with the `lambda`, `df` and `value` at the best lambda, and
#'                whether the null space `is_exact_null_fit`; each kind of path adds its own
#'   trials       a list of columns: `lambda`, `df` and `value` at every lambda that was tried
#' @inheritParams evaluate_lambdas
#' @param is_ranked A flag: whether a `value` is needed even if there is only one lambda.
#' @noRd
select_lambda <- function(path, is_ranked = FALSE) {
  UseMethod("select_lambda")
}

#' The minimiser at the selected lambdas, with a warning if it falls short
#'
#' The result has:
#'   results      the selections, whose `statistics` now have the `loss` and `norm_squared`
#'   solutions    for each function, its `alpha`, `fitted`, `beta`, `trend` and `expansion`
#'   converged    whether it gave no warning
#' and may have the fit's `leverage`, `approximate_df`, `calibration` and `conformal_residuals`.
#' @inheritParams evaluate_lambdas
#' @param selections A list from `select_lambda()`.
#' @param history A list: the trials of the other kernels in a search.
#' @noRd
solve_at <- function(path, selections, history = NULL) {
  UseMethod("solve_at")
}

#' Call the C solver of a path
#' @inheritParams evaluate_lambdas
#' @param options A list: the tuning of a ridge path, or one from `new_solve_options()`.
#' @noRd
run_solver <- function(path, options) {
  UseMethod("run_solver")
}
