# Copies of rows, as in a bootstrap sample or after a join, look like noiseless signal, and the
# likelihood would interpolate them. If every repeated row is a copy, tuning counts each once.

#' `NULL`, or the `design` in which the copies of a row share one row's weight, with the
#' `replication` of `summarise_replication()`. The weights are multiplied by the design effect, so
#' that the tuned variances smooth the rows under their own weights as much.
#' @param sample A list from `sample_additive_rows()`.
#' @noRd
discount_copies <- function(design, sample) {
  if (isFALSE(sample$has_copies) || !is.null(design$outcome$time) || design$loss$is_survival) {
    return(NULL)
  }
  design$sites <- if (ncol(design$inputs$values) > 0) find_sites(design)
  design$sites <- split_sites(design)
  has_ties <- count_rows(design) >= min_design_effect * max(design$sites %||% Inf)
  if (!has_ties || !has_only_copies(design)) {
    return(NULL)
  }
  effects <- compute_design_effects(tabulate(design$sites), 1, 0)
  if (effects$effective_rows < min_fold_sites) {
    return(NULL)
  }
  design$weights <- design$weights * effects$design_effect / effects$by_site[design$sites]
  design$outcome$weights <- design$weights
  list(design = design, replication = effects[c("design_effect", "effective_rows")])
}

#' The model that tuning uses, given the result of `discount_copies()`
#' @param tuning A list from `resolve_criterion()`.
#' @noRd
apply_copy_discount <- function(model, copies, tuning) {
  if (is.null(copies)) {
    return(model)
  }
  model$design <- copies$design
  model$row_count <- round(copies$replication$effective_rows)
  model$contrasts <- model$row_count - model$null_rank
  model <- add_loss_problem(model, tuning)
  model$dispersion <- model$dispersion * copies$replication$design_effect
  model
}

#' A tuned state under the rows' own weights
#' @param model The `additive_model` of those rows.
#' @noRd
restore_copies <- function(state, model) {
  model <- set_additive_parameters(model, state$refinement$blocks, state$point)
  restored <- add_state_covariance(fit_on_basis(model, state, FALSE))
  restored$converged <- restored$converged && state$converged
  replace(state, names(restored), restored)
}
