# What the C solvers return: a result for each response, or a failure.

#' Turn a failure that C reported into an error; return anything else
#' @param result A list from C, or from `select_lambda()`.
#' @noRd
check_solver_status <- function(result, backend = NULL) {
  if (!is.list(result)) {
    return(result)
  }
  if (!is.null(result$error)) stop(result$error)
  problem <- backend$problem
  switch(result$failure %||% "none",
    none = result,
    too_large = abort_memory_limit(
      result$bytes + sum(backend$held_bytes), problem$max_memory + sum(backend$held_bytes),
      paste("An exact fit of", format_count(length(problem$weights), "row"), "with this kernel"),
      "use `solver = \"landmark\"`"
    ),
    stalled = abort(
      "not_converged", "Conjugate gradients do not converge within ",
      format_count(problem$max_steps, "iteration"), ".\nRaise `max_iterations` or `max_memory` in ",
      "`rkhs_control()`, or use a larger lambda, `solver = \"direct\"` or `solver = \"landmark\"`.",
      if (identical(backend$name, "vecchia")) "\nNeighbours suit a rougher kernel better."
    ),
    too_many_folds = abort(
      "memory", "The folds' fits need ", format_bytes(result$bytes), ", more than `max_memory`.\n",
      "Use fewer `folds`, or raise it with `control = rkhs_control(max_memory = )`."
    ),
    domain = abort_loss_domain(),
    out_of_range = abort(
      "df", "`df` must be between ", ncol(problem$null_basis), " and ",
      format(result$max_df, digits = 6), " for these data and this kernel."
    ),
    indefinite = abort(
      "indefinite", "The kernel is not positive semidefinite: its matrix on these data has a ",
      "negative eigenvalue, so the objective has no minimum."
    ),
    not_finite = abort(
      "not_finite", "The kernel's values overflow or underflow on these data. Rescale the ",
      "predictors, with `scale = TRUE` for example."
    ),
    singular = abort(
      "null_space", "The weighted `null_space` matrix is rank deficient at this `lambda`. Remove ",
      "collinear columns, or check for extreme `weights`."
    ),
    lapack = abort("lapack", "LAPACK's eigenvalue routine did not converge on this kernel matrix.")
  )
}

#' One field of every response's result, as a matrix or, for a single response, a vector
#' @param results A list: what `ffi_fit_squared` returns.
#' @param field A string.
#' @noRd
bind_results <- function(results, field) {
  if (length(results) == 1) results[[1]][[field]] else do.call(cbind, lapply(results, `[[`, field))
}

#' The statistics that C reports, each with a value for every response
#' @param results A list: what `ffi_fit_squared` returns.
#' @param responses A character vector of names, or `NULL` for a single response.
#' @noRd
bind_statistics <- function(results, responses) {
  if (is.null(responses)) {
    return(as.vector(results[[1]]$statistics, "list"))
  }
  lapply(asplit(bind_results(results, "statistics"), 1), function(x) {
    stats::setNames(as.vector(x), responses)
  })
}
