# The final solve of an iterative path, and the warnings if it falls short of the minimiser.

#' @export
solve_at.path_iterative <- function(path, selections, # nolint: object_name_linter.
                                    history = NULL) {
  fits <- Map(function(selection, spec) {
    path$spec <- spec
    complete_solution(path, solve_response(path, selection))
  }, selections, path$settings$specs)
  c(
    list(
      results = lapply(fits, `[[`, "selection"),
      solutions = do.call(c, lapply(fits, `[[`, "solutions")),
      converged = all(vapply(fits, check_convergence, NA, path$settings$loss)),
      leverage = bind_results(fits, "leverage"), approximate_df = isTRUE(path$spec$coupled)
    ),
    cross_validate_solution(path, fits[[1]]$point$lambda, selections[[1]]$fold_start)
  )
}

#' What `run_solver()` gives at one response's selected lambda, with
#'   point              its one path point
#'   selection          the selection, with that point's statistics
#'   drift              how far f still moved as lambda approached its minimum, over the scale of f
#'   ranking_converged  whether the fits that scored lambda converged
#' @param selection A list from `select_multiplier()`.
#' @noRd
solve_response <- function(path, selection) {
  tuning <- path$settings$tuning
  selection$statistics[["lambda"]] <- selection$statistics[["best_lambda"]]
  if (is.null(selection$lambda)) selection <- convert_to_penalty_lambda(selection, path)
  statistics <- selection$statistics
  multiplier <- statistics[["lambda"]]
  fit <- run_solver(path, new_solve_options(
    multiplier, path$settings$control, if (!tuning$cross_validated) tuning$criterion,
    needs_df = TRUE, is_final = TRUE, start = selection$start
  ))
  point <- fit$path_points
  # The search weighted tied rows differently, and only its scores are comparable.
  if (isTRUE(tuning$site_correlation > 0)) point$score <- statistics[["score"]]
  trials <- selection$trials
  if (!multiplier %in% trials$lambda) trials <- Map(c, trials, point[names(trials)])
  is_selected <- trials$lambda == multiplier
  trials$df[is_selected] <- point$df
  if (is.na(statistics[["score"]])) trials$score[is_selected] <- point$score
  fit$selection <- list(trials = trials, statistics = c(
    lambda = selection$lambda, multiplier = multiplier, statistics[c("value", "is_exact_null_fit")],
    unlist(point[c("df", "loss", "norm_squared", "optimality_residual", "iterations")])
  ))
  fit$drift <- fit$drift / path$spec$scale
  c(fit, list(point = point, ranking_converged = statistics[["converged"]] == 1))
}

#' Express a response's solution on all the design's rows, and add whether it `is_rank_deficient`
#' and whether its family `is_clamped` at a limit of the mean
#' @noRd
complete_solution <- function(path, fit) {
  spec <- path$spec
  fit$is_rank_deficient <- is_path_rank_deficient(fit$point, path)
  # A remote row's fitted value can be undetermined, which Newton's method takes for divergence. At
  # a positive lambda the objective diverges only along the null space.
  if (fit$point$unbounded == 1 && fit$point$lambda > 0 && !is.null(path$design$layout$outliers)) {
    fit$point$unbounded <- solve_multipliers(path, Inf)$unbounded
  }
  fit$is_clamped <- !is.null(spec$clamped) && spec$clamped(fit$solutions[[1]]$fitted)
  if (any(spec$start != 0)) {
    # The problem had this part of the null space's fit subtracted.
    start_values <- drop(path$design$basis$basis %*% spec$start)
    fit$solutions <- lapply(fit$solutions, function(solution) {
      solution$beta <- solution$beta + spec$start
      solution$trend <- solution$trend + spec$start
      solution$fitted <- solution$fitted + start_values
      solution
    })
  }
  fit$leverage <- sum_over_subproblems(fit$leverage, spec$subproblems, length(path$design$weights))
  fit
}

#' For each row, the sum of its values in the subproblems that have it
#' @param values,subproblems Lists with an element for each subproblem.
#' @param row_count A count.
#' @noRd
sum_over_subproblems <- function(values, subproblems, row_count) {
  if (length(subproblems) == 1) {
    return(values[[1]])
  }
  total <- numeric(row_count)
  for (k in seq_along(subproblems)) {
    rows <- subproblems[[k]]$rows
    total[rows] <- total[rows] + values[[k]]
  }
  total
}

#' Warn, and return `FALSE`, unless a fit is the minimiser
#' @noRd
check_convergence <- function(fit, loss) {
  point <- fit$point
  at_lambda <- paste("at lambda =", format(point$lambda, digits = 3))
  is_piecewise <- is_piecewise_linear(loss)
  may_diverge <- !is_piecewise && !loss$is_regression
  if (may_diverge && (point$unbounded == 1 || fit$drift > 0.5)) {
    warn(
      "no_minimiser", "No minimiser exists ", at_lambda, ": the loss keeps falling as the ",
      "function grows, as it does when the classes are separable. The fit is the last iterate.\n",
      if (fit$drift > 0.5) {
        "Use a larger lambda."
      } else {
        "Remove the separating term from `null_space`. A spline's linear terms are there too."
      }
    )
  } else if (point$converged == 0) {
    objective <- point$loss + compute_penalty_term(NULL, point$lambda, point$norm_squared)
    warn(
      "not_converged", "The fit ", at_lambda, " did not converge in ",
      format_count(point$iterations, "iteration"), ": its ",
      if (is_piecewise) "duality gap" else "gradient norm", " is ",
      format(point$optimality_residual, digits = 3), " at an objective of ",
      format(objective, digits = 6), ".\nRaise `max_iterations` in `rkhs_control()`",
      if (is_piecewise) " (or a small `max_memory`)",
      ", use a larger lambda, or scale the predictors."
    )
  } else if (fit$drift > 1e-6 || point$ill_conditioned == 1 || isTRUE(fit$is_rank_deficient)) {
    warn(
      "rounding", "Rounding error limits the ", if (point$ill_conditioned == 1) "norm of the ",
      "fit ", at_lambda, ".\nUse a larger lambda, a shorter lengthscale or a rougher kernel."
    )
  } else if (fit$is_clamped) {
    warn(
      "rounding", "The family rounds the fitted mean of a row to a limit that its response ",
      "contradicts, so the fit all but ignores that row.\nCheck it, or use another link."
    )
  } else if (!fit$ranking_converged) {
    warn(
      "not_converged", "The fits that scored lambda did not converge, so its choice may be poor.\n",
      "Raise `max_iterations` in `rkhs_control()`."
    )
  } else {
    return(TRUE)
  }
  FALSE
}
