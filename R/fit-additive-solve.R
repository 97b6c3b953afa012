# From the tuned state of an additive model to the solution that `new_rkhs_fit()` stores.

# The result also has the `kernel` and the final `state`.
#' @export
solve_at.path_additive <- function(path, selections, history = NULL) { # nolint: object_name_linter.
  state <- selections
  model <- state$model
  converged <- check_reml_convergence(state)
  scales <- normalise_variances(state, path$settings$tuning$lambda)
  state <- add_covariance(solve_additive_model(model, state, scales$log_variances), model)
  rows <- summarise_additive_rows(state, model, scales$lambda)
  penalty <- sum(state$coefficients * multiply_band(state$penalty, state$coefficients))
  null_coefficients <- state$coefficients[seq_len(model$null_rank)] + model$start
  is_invariant <- ignores_constant(model$loss, model$spec)
  trials <- lapply(c(df = "df", value = "value"), function(x) vapply(selections$trials, `[[`, 1, x))
  list(
    results = list(list(
      statistics = c(
        lambda = scales$lambda, df = sum(state$covariance$df) - is_invariant, value = state$value,
        loss = rows$loss, norm_squared = penalty / scales$lambda, is_exact_null_fit = FALSE,
        iterations = state$iterations,
        optimality_residual = if (!is.null(state$iterations)) sqrt(2 * abs(state$decrement))
      ),
      trials = list(
        lambda = rep(scales$lambda, length(trials$df)), df = trials$df - is_invariant,
        score = trials$value
      )
    )),
    solutions = list(c(rows[c("alpha", "fitted")], list(
      beta = null_coefficients, trend = null_coefficients, expansion = state$coefficients
    ))),
    scale = rows[c("dispersion", "sums")], summary = rows$summary,
    kernel = build_additive_kernel(model, scales$weights),
    state = replace(state, "model", list(model)),
    converged = converged && check_additive_convergence(state, model, rows$max_step)
  )
}

#' The state at the minimiser under some variances, to the fit's own tolerance
#' @param start A state on the same basis.
#' @noRd
solve_additive_model <- function(model, start, log_variances) {
  if (!is_quadratic(model$loss)) {
    return(
      minimise_additive_loss(model, log_variances, start$coefficients, model$control$tolerance)
    )
  }
  if (isTRUE(all.equal(log_variances, start$log_variances, tolerance = 1e-12))) {
    return(start[setdiff(names(start), c("model", "basis"))])
  }
  state <- solve_quadratic_model(model, start$quadratic, log_variances)
  c(state %||% abort_failed_solve(start$quadratic), converged = TRUE)
}

#' The `loss` at a state, with the `dispersion` and `sums` of its scale, and the `max_step` from
#' `measure_last_step()`. A design in memory also gives each row's `alpha` and `fitted` link.
#' @noRd
summarise_additive_rows <- function(state, model, lambda) {
  UseMethod("summarise_additive_rows", model$design)
}

#' @export
summarise_additive_rows.rkhs_design <- function(state, model, # nolint: object_name_linter.
                                                lambda) {
  chunk <- model$chunk
  link <- drop(compute_chunk_link(chunk, transform_rows(model$basis, state$coefficients)))
  derivatives <- differentiate_chunk_loss(chunk, link)
  score <- derivatives$score
  design <- chunk$design
  if (!is.null(chunk$whitening)) {
    score <- unwhiten_residuals(score, chunk$whitening, model$series)
    link <- compute_model_link(design, c(state, model["basis"]), chunk$matrix$threads)
  }
  list(
    loss = derivatives$loss, alpha = score / lambda, dispersion = model$dispersion,
    sums = if (!is.null(chunk$spec)) summarise_scores(derivatives),
    max_step = measure_last_step(chunk, model$basis, state$coefficients - state$quadratic$origin),
    fitted = link + evaluate_start(design, model$start)
  )
}

#' The largest change in a chunk's link in the last step of Newton's method; 0 under squared loss
#' @param step A numeric vector: the change in the coefficients of `basis`.
#' @noRd
measure_last_step <- function(chunk, basis, step) {
  if (is.null(chunk$spec)) 0 else max(abs(compute_chunk_link(chunk, transform_rows(basis, step))))
}

#' Warn, and return `FALSE`, unless a state is the minimiser. Where none exists, the objective
#' converges while Newton's steps stay long.
#' @param max_step A number from `measure_last_step()`.
#' @noRd
check_additive_convergence <- function(state, model, max_step) {
  if (is_quadratic(model$loss)) {
    return(TRUE)
  }
  is_long <- max_step > 0.1 * model$spec$scale
  if (state$converged && is_long) {
    warn(
      "no_minimiser", "No minimiser exists: the loss keeps falling as the function grows, as it ",
      "does when the classes are separable or a level has only zero counts. The fit is the last ",
      "iterate.\nRemove the separating term, or make it a random effect. A smooth's slope is not ",
      "penalised."
    )
  } else if (!state$converged) {
    warn(
      "not_converged", "The fit did not converge in ", format_count(state$iterations, "iteration"),
      ".\nRaise `max_iterations` in `rkhs_control()`."
    )
  }
  state$converged && !is_long
}
