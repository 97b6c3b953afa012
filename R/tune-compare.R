# Compares candidate kernels on sites that did not tune them. Each half of the sites tunes every
# candidate of several parameters, and is scored by the leave-one-out errors of the other half.

#' The estimate of the best candidate. Under `kernel = "auto"`, its `search_info` has the winning
#' `kernel` and all the `candidates`' errors.
#'
#' The untuned kernel is a candidate too, for the automatic kernel or if the likelihood shortened a
#' given one. It wins where the likelihood overfits, as on counts that are mostly zero. With few
#' sites the given kernel is the default.
#' @param search A list; see `maximise_block_likelihood()`.
#' @noRd
select_candidate <- function(search, settings) {
  given <- search$models$given
  shift <- min(mean(search$estimate$point[given$is_lengthscale]), 0, na.rm = TRUE)
  is_guarded <- settings$tuning$is_default && settings$tuning$searched &&
    !isTRUE(settings$is_surrogate) && search$data$can_hold_out && (settings$compare || shift < 0)
  if (!settings$compare && !is_guarded) {
    return(search$estimate)
  }
  candidates <- Filter(function(parts) all(parts %in% names(search$models)), auto_candidates)
  # One parameter cannot overfit these errors, but tuning it on half the sites can cost much.
  has_one_parameter <- length(given$group_index) == 2
  cross_fitted <- candidates[names(candidates) != "Gaussian" | !has_one_parameter]
  # A long lengthscale makes a fit nearly linear, and hides which columns have curved effects.
  starts <- lapply(search$models[unique(unlist(cross_fitted))], function(model) {
    model$detail_point %||% new_start(model, shift)
  })
  halves <- lapply(0:1, cross_fit_half, cross_fitted, starts, search)
  if (any(lengths(halves) == 0)) {
    return(search$estimate)
  }
  design <- search$data$design
  own <- if (has_one_parameter) sum_squared_errors(search$estimate$errors, search$problem, design)
  untuned <- if (is_guarded) estimate_untuned(search, settings)
  errors <- cbind(
    halves[[1]]$errors + halves[[2]]$errors, Gaussian = own, `Gaussian, untuned` = untuned$errors
  )
  if (length(design$weights) < min_cross_fit_sites) {
    errors <- errors[, order(colnames(errors) != "Gaussian"), drop = FALSE]
  }
  winner <- colnames(errors)[select_column(rowsum(errors, search$problem$rows))]
  estimates <- lapply(candidates[[winner]], function(name) {
    start <- (halves[[1]]$points[[name]] + halves[[2]]$points[[name]]) / 2
    if (name == "given") {
      return(search$estimate)
    }
    model <- search$models[[name]]
    estimate_kernel(model, search$problem, search$data, list(model$detail_point %||% start))
  })
  estimate <- if (length(estimates) > 0) average_estimates(estimates) else untuned
  if (settings$compare) {
    estimate$search_info$kernel <- winner
    estimate$search_info$candidates <- sqrt(colSums(errors) / sum(errors[, winner]))
  }
  estimate
}

#' The `points` of the models when tuned on one half of the sites, and each candidate's squared
#' `errors` at the other half, with 0 elsewhere. `NULL` if that half shows nothing.
#' @param half 0 or 1.
#' @param candidates,starts Named lists.
#' @inheritParams select_candidate
#' @noRd
cross_fit_half <- function(half, candidates, starts, search) {
  data <- search$data
  is_training <- assign_halves(length(data$design$weights)) == half
  rows <- which(is_training)
  blocks <- select_blocks(data, search$models$given$start, rows, ceiling(data$block_size / 2))
  training <- build_block_problem(data, blocks)
  if (is.null(training)) {
    return(NULL)
  }
  estimates <- Map(function(model, start) {
    estimate_kernel(model, training, data, list(start))
  }, search$models[names(starts)], starts)
  errors <- vapply(candidates, function(parts) {
    estimate <- average_estimates(estimates[parts])
    errors <- compute_squared_errors(estimate$kernel, estimate$lambda, search$problem, data$design)
    replace(errors, is_training[search$problem$rows], 0)
  }, numeric(length(search$problem$rows)))
  list(points = lapply(estimates, `[[`, "point"), errors = errors)
}

#' 0 or 1 for each of the sorted sites. Each successive pair is split, in an irregular order, so
#' that a systematic sample has both halves whatever its stride.
#' @noRd
assign_halves <- function(count) {
  index <- seq_len(count)
  (index + (compute_weyl_sequence(ceiling(index / 2)) < 0.5)) %% 2
}

#' The given kernel at its start, with its squared `errors` at the lambda that minimises them. A
#' ridge fit to one response keeps that as its `held_out_lambda`.
#' @inheritParams select_candidate
#' @noRd
estimate_untuned <- function(search, settings) {
  model <- search$models$given
  lambdas <- model$lambda / exp(untuned_signals)
  errors <- compute_squared_errors(model$start, lambdas, search$problem, search$data$design)
  best <- which.min(colSums(errors))
  has_one_lambda <- is_ridge_solve(settings) && NCOL(search$data$design$y) == 1
  c(set_kernel_parameters(model$kernel, model$groups, 0 * model$group_index), list(
    errors = errors[, best], converged = TRUE,
    search_info = list(is_untuned = TRUE, held_out_lambda = if (has_one_lambda) lambdas[best])
  ))
}

#' The squared leave-one-out error of each of the blocks' rows, summed over the responses
#' @param lambdas A numeric vector. The result has a column for each.
#' @param problem A list from `build_block_problem()`.
#' @noRd
compute_squared_errors <- function(kernel, lambdas, problem, design) {
  bound <- bind_kernel(kernel, design$layout)
  problem <- add_block_kernel(problem, design, bound)
  vapply(lambdas, function(lambda) {
    multipliers <- rep(c(1, 1 / lambda), c(problem$width, length(bound$terms)))
    errors <- compute_block_errors(evaluate_blocks(problem, multipliers, FALSE))
    sum_squared_errors(errors, problem, design)
  }, numeric(length(problem$rows)))
}

#' Each row's sum of squared `errors`. Predictions of class indicators are first kept from 0 to 1,
#' as a classifier's are: a smooth kernel would otherwise pay for overshooting a pure region.
#' @param errors A numeric matrix from `compute_block_errors()`.
#' @inheritParams compute_squared_errors
#' @noRd
sum_squared_errors <- function(errors, problem, design) {
  y <- problem$proportions
  if (!is.null(y) && all(is.finite(errors))) {
    units <- outer(sqrt(design$weights[problem$rows]), problem$sizes, "/")
    errors <- pmin(pmax(errors, (y - 1) * units), y * units)
  }
  rowSums(errors^2)
}

#' The index of the first column of finite errors, or of another whose total is lower by
#' `min_standard_errors` of their difference
#' @param errors A numeric matrix with a row for each site.
#' @noRd
select_column <- function(errors) {
  differences <- errors - errors[, which.max(is.finite(colSums(errors)))]
  standard_errors <- sqrt(nrow(errors)) * apply(differences, 2, stats::sd)
  c(which.min(colSums(differences) + min_standard_errors * standard_errors), 1)[1]
}
