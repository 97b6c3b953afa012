# Parameters of a loss that are estimated together with the function. Such a loss names them in its
# `free_parameters`, and `resolve_defaults()` gives them starting values. A fitting loop alternates
# between a fit at fixed parameters and `estimate_parameters()` at that fit's link.

#' @param loss A loss, or `NULL`.
#' @noRd
has_free_parameters <- function(loss) {
  length(.subset2(loss, "free_parameters")) > 0
}

#' A numeric vector of the sums that `update_parameters()` needs, which add over chunks of rows
#' @param design An `rkhs_design`, or a list with its `outcome` and `weights`.
#' @param link A numeric vector: f at each of those rows, including any offset.
#' @noRd
summarise_parameter_score <- function(loss, design, link) {
  UseMethod("summarise_parameter_score")
}

#' One safeguarded Newton step for the free parameters, at a fixed link
#' @param sums A vector from `summarise_parameter_score()` under this `loss`, summed over all rows.
#' @param penalised_df A number: the fit's df less the rank of its null space.
#' @return A list of the updated `loss`, and the signed `change` in the log of the response's
#'   variance that the step makes.
#' @noRd
update_parameters <- function(loss, sums, penalised_df) {
  UseMethod("update_parameters")
}

# Steps are bounded, and this many cross the whole range of a parameter.
max_parameter_steps <- 50

#' Repeat `update_parameters()` to convergence at a fixed link
#' @param compute_sums A function of a loss that gives its `sums` over all rows, in one pass.
#' @param tolerance A number: the error to allow in `change`.
#' @return A list of the `loss` and the total `change`.
#' @inheritParams update_parameters
#' @noRd
estimate_parameters <- function(loss, compute_sums, penalised_df, tolerance) {
  change <- 0
  for (iteration in seq_len(max_parameter_steps)) {
    step <- update_parameters(loss, compute_sums(loss), penalised_df)
    loss <- step$loss
    change <- change + step$change
    if (step$change^2 < tolerance / 10) break # the convergence is quadratic
  }
  list(loss = loss, change = change)
}
