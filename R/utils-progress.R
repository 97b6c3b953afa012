# Progress messages of a long fit.

#' A function that reports a `stage` and a `detail`, at most once a second, and only after
#' `delay` seconds
#' @param delay A number of seconds.
#' @noRd
new_progress_reporter <- function(control, delay = 3) {
  if (!is_progress_enabled(control)) {
    return(function(stage, detail) NULL)
  }
  start <- proc.time()[["elapsed"]]
  reported <- start - 1
  function(stage, detail) {
    now <- proc.time()[["elapsed"]]
    if (now - start >= delay && now - reported >= 1) {
      reported <<- now
      inform("progress", stage, ", ", round(now - start), " s: ", detail)
    }
  }
}

is_progress_enabled <- function(control) {
  control$progress %||% (interactive() && is.null(getOption("knitr.in.progress")))
}

#' The function that C calls with an `rk_stage` and its amount, or `NULL`
#' @noRd
new_solver_reporter <- function(control, delay = 3) {
  if (!is_progress_enabled(control)) {
    return(NULL)
  }
  report <- new_progress_reporter(control, delay)
  function(stage, amount) {
    report("Fitting", switch(stage + 1,
      paste0("summed over ", round(100 * amount), "% of the rows"),
      paste("factorised to rank", amount),
      paste("conjugate gradient step", amount),
      paste("solved at lambda =", format(amount, digits = 3))
    ))
  }
}
