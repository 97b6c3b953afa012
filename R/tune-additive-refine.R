# Refines the basis of an additive model until the fit is that of the whole RKHS. Each smooth's
# resolution (its knots, landmarks or tensor products) doubles until that no longer moves it.

#' The state of greatest restricted likelihood on a sufficient basis
#'
#' It also has the `refinement` (the `blocks`, their `resolutions`, and how far each one's last
#' doubling moved it as `changes`); the `trials`, a list with the `df` and `value` on each basis;
#' and as `unfinished`, the `changes` of any smooths that a limit stopped, named by term.
#' @param model An `additive_model` without a basis, which has the `smooths` and their `sample`.
#' @param start A result of this function under another loss, or `NULL`.
#' @noRd
tune_with_refinement <- function(model, start = NULL) {
  refinement <- start$refinement %||% start_refinement(model)
  # The first basis only shows how many knots are needed, so its iterations may stop early.
  is_preliminary <- is.null(start) && !is_quadratic(model$loss) &&
    length(model$parameters$start) == 0
  state <- add_state_covariance(
    tune_on_blocks(c(model, is_preliminary = is_preliminary), refinement$blocks, start)
  )
  model$min_objective <- state$model$min_objective
  trials <- list(summarise_trial(state))
  scan <- if (is.null(start)) scan_partial_residuals(state)
  repeat {
    df <- pmax(get_block_df(state), scan$df %||% 0)
    refinement <- focus_coarse_bins(refinement, state)
    is_finished <- is_resolved(refinement, df, model)
    refinement <- refine_blocks(refinement, df, which(!is_finished), model)
    if (length(refinement$indices) == 0 && is.null(scan$log_variances) && !is_preliminary) break
    previous <- state
    state$alternative <- scan$log_variances
    state <- add_state_covariance(tune_on_blocks(model, refinement$blocks, state))
    scan <- NULL
    is_preliminary <- FALSE
    is_finished <- is_resolved(refinement, get_block_df(state), model)
    tested <- setdiff(refinement$indices, which(is_finished))
    refinement$changes[tested] <- measure_changes(state, previous, tested)
    trials <- c(trials, list(summarise_trial(state)))
  }
  changes <- stats::setNames(refinement$changes, vapply(model$smooths, `[[`, "", "label"))
  c(state, list(refinement = refinement, trials = trials, unfinished = changes[!is_finished]))
}

start_refinement <- function(model) {
  resolutions <- choose_initial_resolutions(model)
  blocks <- Map(build_block, model$smooths, resolutions, list(model))
  check_memory(
    estimate_basis_costs(blocks, model)$bytes, model$control, "This additive model",
    "use fewer terms, or fewer levels in all but the largest grouping factor"
  )
  list(
    blocks = blocks, resolutions = resolutions, changes = rep(Inf, length(blocks)),
    foci = vector("list", length(blocks)), has_coarse_bins = logical(length(blocks)),
    is_unresolvable = logical(length(blocks))
  )
}

add_state_covariance <- function(state) {
  add_covariance(state, state$model)
}

summarise_trial <- function(state) {
  list(df = sum(state$covariance$df), value = state$value)
}

#' Few enough that all the curves together cannot come near to interpolating the rows
#' @noRd
choose_initial_resolutions <- function(model) {
  curve_counts <- vapply(model$smooths, function(smooth) {
    if (smooth$kind == "random") 0 else max(length(smooth$levels), 1)
  }, 1)
  size <- min(max(model$row_count %/% (2 * sum(curve_counts)), min_resolution), initial_resolution)
  vapply(model$smooths, function(smooth) {
    if (smooth$kind != "kernel") size else model$landmarks %||% (size + length(smooth$columns))
  }, 1)
}

#' For each smooth, the largest penalised df among its levels
#' @noRd
get_block_df <- function(state) {
  df <- numeric(length(state$basis$blocks))
  for (block in state$basis$blocks) {
    df[block$index] <- max(colSums(matrix(state$df[block$components], max(block$parts))))
  }
  df
}

#' Whether each block is complete, has a wide margin over its df, or has stopped changing
#' @param df A numeric vector from `get_block_df()`.
#' @noRd
is_resolved <- function(refinement, df, model) {
  blocks <- refinement$blocks
  resolutions <- refinement$resolutions
  kinds <- vapply(blocks, `[[`, "", "kind")
  is_ample <- resolutions >= ample_resolution_per_df[kinds] * (df + (kinds == "spline"))
  has_converged <- refinement$changes < model$precision * max_refinement_change[kinds] &
    resolutions >= resolution_per_df * df
  is_fixed <- vapply(blocks, `[[`, NA, "is_complete") |
    (kinds == "kernel" & !is.null(model$landmarks))
  (is_fixed | (is_ample & model$precision == 1) | has_converged) & !refinement$has_coarse_bins
}

#' Mark the splines whose curve could bend within one bin of their histogram, as it can where a very
#' skewed column is densest. Each gets a new first element of its `foci`: the `center` and `scale`
#' of bins that are narrow enough there. If that cannot help, the spline `is_unresolvable`.
#' @noRd
focus_coarse_bins <- function(refinement, state) {
  diagonal <- get_bordered_diagonal(state$quadratic$information)
  for (block in Filter(function(block) !is.null(block$widest_bin), state$basis$blocks)) {
    bin <- block$widest_bin
    # The squares of the B-splines add up to about a half.
    weight <- bin$fraction * 2 * sum(diagonal[get_block_columns(block)])
    max_width <- (max_bin_df * exp(-max(state$log_variances[block$components])) / weight)^(1 / 3)
    foci <- refinement$foci[[block$index]]
    # Bins far from the centre are wide, so a light bin does not take it from a heavy one.
    can_focus <- length(foci) == 0 || bin$fraction > foci[[1]]$fraction / 10
    is_coarse <- bin$width > max_width * (2 - can_focus) && !is_exact_fit(state, state$model)
    refinement$has_coarse_bins[block$index] <- is_coarse
    if (is_coarse) {
      scale <- max_width / 4 * 2^min_bin_bits
      focus <- list(center = bin$start, scale = scale, fraction = bin$fraction)
      refinement$foci[[block$index]] <- c(list(focus), foci)
      refinement$is_unresolvable[block$index] <- !can_focus || length(foci) >= max_bin_foci
    }
  }
  refinement
}

#' A smooth's block at some resolution
#' @param focus A list from `focus_coarse_bins()`, or `NULL`.
#' @noRd
build_block <- function(smooth, resolution, model, focus = NULL) {
  choose_margin_knots <- function(j, count) {
    choose_knots(get_histogram(model, smooth$columns[j], smooth$period[j], count, focus), count)
  }
  switch(smooth$kind,
    random = new_random_block(smooth, smooth$groups),
    spline = new_spline_block(smooth, choose_margin_knots(1, resolution)),
    tensor = {
      # A margin with few values leaves more of the products to the other.
      counts <- rep(ceiling(tensor_knots_per_root * sqrt(resolution)), 2)
      counts <- ceiling(counts^2 / pmin(counts, rev(smooth$value_counts) + 2))
      new_tensor_block(smooth, Map(choose_margin_knots, 1:2, counts), resolution)
    },
    kernel = build_kernel_block(smooth, resolution, model)
  )
}

#' The landmarks are pivots among the sample's distinct inputs. They are drawn under the kernel's
#' starting values at a short lengthscale, and serve every point of the search.
#' @noRd
build_kernel_block <- function(smooth, count, model) {
  sample <- model$sample
  layout <- sample$layout
  groups <- smooth$groups
  free_count <- sum(unlist(lapply(smooth$parameter_groups, `[[`, "free")))
  point <- rep(log(min(parameter_start_factors)), free_count)
  smooth$kernel <- set_kernel_parameters(smooth$kernel, smooth$parameter_groups, point)$kernel
  sample$bound <- bind_kernel(smooth$kernel, layout)
  sample$null <- list(polynomial = build_smooth_polynomials(smooth, layout, Inf))
  sample$basis$basis <- evaluate_kernel_polynomials(sample$null, sample$inputs)
  rows <- utils::head(which(!duplicated(groups)), max(5 * count, check_sample_size))
  sample <- subset_rows(sample, rows, rowsum(sample$weights, groups)[seq_along(rows)])
  is_complete <- count >= max(groups)
  centers <- if (is_complete) sample$inputs else draw_centers(count, sample, model, TRUE)
  new_kernel_block(smooth, centers, is_complete && model$is_sample_complete, layout, model$control)
}

#' Each block's next resolution. A spline that is small even with a wide margin over its df gets
#' that at once, which saves a pass over the rows.
#' @param df A numeric vector from `get_block_df()`.
#' @noRd
choose_resolutions <- function(refinement, df, row_count) {
  is_spline <- vapply(refinement$blocks, `[[`, "", "kind") == "spline"
  ample <- ceiling((ample_resolution_per_df[["spline"]] + 1) * (df + 1))
  tested <- pmax(2 * refinement$resolutions, ceiling(next_resolution_per_df * df))
  is_small <- ample <= max(max_untested_resolution, sqrt(row_count / 2))
  ifelse(is_spline & is_small, pmax(ample, tested %/% 2), tested)
}

#' Refine as many of some blocks as the limits on time and memory allow, smallest first. The result
#' has their `indices`.
#' @param df A numeric vector from `get_block_df()`.
#' @param candidates An integer vector of block indices.
#' @noRd
refine_blocks <- function(refinement, df, candidates, model) {
  targets <- choose_resolutions(refinement, df, model$row_count)
  refinement$indices <- integer()
  for (k in candidates[order(targets[candidates])]) {
    blocks <- refinement$blocks
    block <- blocks[[k]]
    blocks[[k]]$size <- if (block$kind == "tensor") targets[k] else min(targets[k], model$row_count)
    costs <- estimate_basis_costs(blocks, model)
    focus <- refinement$foci[[k]][[1]]
    is_exhausted <- refinement$is_unresolvable[k] ||
      (block$kind == "kernel" && refinement$resolutions[k] >= max(block$groups))
    if (costs$flops > model$max_flops || costs$bytes > model$control$max_memory || is_exhausted) {
      next
    }
    refinement$blocks[[k]] <- build_block(model$smooths[[k]], targets[k], model, focus)
    refinement$resolutions[k] <- targets[k]
    refinement$changes[k] <- Inf
    refinement$indices <- c(refinement$indices, k)
  }
  refinement
}

#' The `flops` of one pass and of the search on a basis, and the `bytes` that a search holds
#' @noRd
estimate_basis_costs <- function(blocks, model) {
  kinds <- vapply(blocks, `[[`, "", "kind")
  sizes <- vapply(blocks, function(block) block$size * block$level_count, 1)
  is_eliminable <- !model$is_coupled & vapply(blocks, is_banded, NA) &
    (is.null(model$series) | kinds == "random")
  band_size <- max(sizes[is_eliminable], 0)
  dense_size <- model$null_rank + sum(sizes) - band_size
  raw_size <- dense_size + (tensor_knots_per_root^2 - 1) * sum(sizes[kinds == "tensor"])
  landmark_count <- sum(vapply(blocks[kinds == "kernel"], `[[`, 1, "size"))
  # A tensor's transform multiplies both sides of the information, and of its inverse.
  evaluation_flops <- dense_size * (3 * raw_size^2 - 2 * dense_size^2 + 3 * dense_size * band_size)
  list(
    flops = typical_evaluation_count * evaluation_flops + 2 * model$row_count * landmark_count^2,
    bytes = 8 * (8 * raw_size * (raw_size + band_size) + 2 * model$max_chunk_rows * landmark_count)
  )
}

#' How far each of some smooths moved between two states: the largest change at the sample's rows,
#' in standard errors of the fit without its random effects
#' @param indices An integer vector: the smooths.
#' @noRd
measure_changes <- function(state, previous, indices) {
  if (length(indices) == 0) {
    return(numeric())
  }
  model <- state$model
  sample <- model$check_sample
  threads <- get_thread_count(model$control)
  smooth_blocks <- Filter(function(block) block$kind != "random", state$basis$blocks)
  matrix <- build_design_matrix(sample, model, smooth_blocks)
  variances <- state$scale * compute_row_variances(matrix, state$basis, state$covariance)
  errors <- sqrt(pmax(variances, 0) + model$min_objective)
  null <- qr(sample$basis$basis / errors)
  vapply(indices, function(k) {
    values <- lapply(list(state, previous), function(x) {
      blocks <- Filter(function(block) block$index == k, x$basis$blocks)
      apply_blocks(x$basis, sample["inputs"], x$coefficients, threads, blocks = blocks)
    })
    # The null space offsets any change in its own span, such as that of the omitted B-splines.
    max(abs(qr.resid(null, (values[[1]] - values[[2]]) / errors)))
  }, 1)
}
