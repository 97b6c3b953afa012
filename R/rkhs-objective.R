#' A fit's objective at another function
#'
#' Evaluates \eqn{\sum_i w_i L(y_i, f(x_i)) + \lambda p(\|g\|^2)}{sum_i w_i L(y_i, f(x_i)) + lambda
#' p(|g|^2)} with any \eqn{g} in place of the fit's own. The data, weights, offset, loss, penalty,
#' \eqn{\lambda} and the null space's coefficients stay as they are in the fit. No \eqn{g} gives a
#' lower total than the fit's own, unless that was held to landmarks.
#'
#' @param fit An `rkhs_fit`.
#' @param g A function in the fit's space (see [rkhs_function()]), or a list of them in the order of
#'   `as_rkhs_function(fit)` if the fit has several.
#' @return A data frame with the `loss`, the `penalty` (which includes \eqn{\lambda}) and their
#'   `total`, and a row for each response or quantile. Outside the radius of a [penalty_ball()], the
#'   penalty is infinite.
#' @examples
#' fit <- fit_ridge(dist ~ speed, cars, kernel_gaussian(1), lambda = 1)
#' g <- as_rkhs_function(fit)
#' rbind(
#'   minimiser = rkhs_objective(fit, g),
#'   shrunk = rkhs_objective(fit, 0.9 * g),
#'   bumped = rkhs_objective(fit, g + rkhs_function(fit, 30, 5))
#' )
#' @export
rkhs_objective <- function(fit, g = as_rkhs_function(fit)) {
  fit <- check_fit_argument(fit)
  check_training_rows(fit, "`rkhs_objective()`", "The fit's own is its `objective`.")
  if (is_additive(fit) && missing(g)) {
    return(data.frame(
      loss = fit$total_loss, penalty = fit$objective - fit$total_loss, total = fit$objective,
      row.names = names(fit$lambda)
    ))
  }
  fit_states <- lapply(extract_fit_functions(fit), get_function_state)
  states <- read_replacement_functions(g, fit_states)
  design <- rebuild_design(fit)
  space <- fit_states[[1]]$space
  points <- get_training_points(fit)
  link <- compute_unsorted_link(fit)
  for (k in seq_along(fit_states)) {
    fitted <- evaluate_state(fit_states[[k]], points, space)
    link[, k] <- link[, k] + (evaluate_state(states[[k]], points, space) - fitted)
  }
  specs <- build_problem(fit$loss, design)
  response <- rep_len(seq_along(specs), length(fit_states))
  loss <- vapply(seq_along(specs), function(k) {
    start <- drop(design$basis$basis %*% specs[[k]]$start)
    .Call(ffi_evaluate_loss, specs[[k]], link[, response == k] - start)
  }, 1)
  norms <- as.vector(rowsum(vapply(states, compute_squared_norm, 1, "g"), response))
  penalty <- unname(compute_penalty_term(fit$penalty, fit$lambda, norms))
  # A fit meets the radius only to its tolerance.
  penalty[sqrt(norms) > (1 + 1e-6) * (fit$penalty$radius %||% Inf)] <- Inf
  data.frame(loss = loss, penalty = penalty, total = loss + penalty, row.names = names(fit$lambda))
}

#' The states of the user's functions `g`, checked against the list `fit_states`
#' @noRd
read_replacement_functions <- function(g, fit_states) {
  if (inherits(g, "rkhs_fit")) g <- as_rkhs_function(g)
  if (!is.list(g) || is.object(g)) g <- list(g)
  if (length(g) != length(fit_states)) {
    abort(
      "argument", "The fit has ", format_count(length(fit_states), "function"),
      ", but `g` has ", length(g), "."
    )
  }
  labels <- names(fit_states)
  if (!is.null(labels) && setequal(names(g), labels)) g <- g[labels]
  states <- lapply(g, get_function_state, "g")
  for (state in states) find_common_space(fit_states[[1]]$space, state$space)
  states
}
