# Constructs the `additive_model` that tuning takes, and checks that its terms are identified.

#' An `additive_model` (see R/backend-additive.R) with no basis yet, and what tuning needs:
#'   smooths, labels          the smooths, with their `label` and what they learn from the data
#'   sample, check_sample     designs of the rows that give landmarks, and that measure changes
#'   row_count, null_rank     of the design; see `profile_scale()` for the other counts
#'   ranges, summaries        each column's extremes; an environment that caches `get_summary()`
#'   series, parameters       from `find_series_order()` and `list_additive_parameters()`
#'   tolerances, precision    of each log variance; the multiplier of `max_refinement_change`
#' @param sample A list from `sample_additive_rows()`.
#' @param summaries A list of the summaries that are already known, named by their `key`.
#' @param max_chunk_rows A count: the rows of the design's largest chunk.
#' @noRd
new_additive_model <- function(design, sample, settings, summaries = list(),
                               max_chunk_rows = count_rows(design)) {
  loss <- settings$loss
  sample_design <- get_sample_design(design)
  null_rank <- ncol(sample_design$basis$basis)
  row_count <- count_rows(design)
  check_additive_design(design)
  is_exact <- settings$precision == "exact"
  model <- c(sample, list(
    design = design, loss = loss, control = settings$control, labels = sample_design$null$labels,
    row_count = row_count, max_chunk_rows = max_chunk_rows, null_rank = null_rank,
    contrasts = row_count - null_rank, landmarks = settings$landmarks,
    ranges = .Call(ffi_find_column_ranges, sample_design$inputs$values),
    summaries = list2env(summaries, parent = emptyenv()),
    series = find_series_order(design), precision = if (is_exact) exact_refinement_factor else 1,
    max_flops = if (is_exact) Inf else max(max_additive_flops, row_count * max_flops_per_row)
  ))
  model <- add_loss_problem(model, settings$tuning)
  model$smooths <- lapply(sample_design$null$smooths, prepare_smooth, model)
  check_groupings(model)
  model$parameters <- list_additive_parameters(model$smooths, model$series)
  model$tolerances <- unlist(lapply(model$smooths, function(smooth) {
    part_count <- if (smooth$kind == "tensor") length(list_tensor_parts(smooth)) else 1
    count <- part_count * length(smooth$terms) * max(length(smooth$levels), 1)
    rep(variance_tolerances[[if (smooth$kind == "random" || is_exact) "fine" else "coarse"]], count)
  }))
  model
}

#' Add to a model its `start`, `spec`, `dispersion`, and whether it `is_coupled` and
#' `allows_overdispersion`. Random effects are the user's own account of any overdispersion.
#' @noRd
add_loss_problem <- function(model, tuning) {
  design <- get_sample_design(model$design)
  if (is_quadratic(model$loss)) {
    start <- choose_squared_start(design, model$check_sample)
    model$response <- center_response(design, start)
    return(replace(model, c("start", "dispersion", "is_coupled"), list(start, NaN, FALSE)))
  }
  if (!is.null(model$series)) {
    abort("unsupported", "`ar1()` needs squared loss, not the ", model$loss$name, " loss.")
  }
  spec <- build_global_spec(model$loss, design)
  has_random_effects <- any(vapply(design$null$smooths, `[[`, "", "kind") == "random")
  model[c("spec", "start", "dispersion", "is_coupled", "allows_overdispersion")] <- list(
    spec, spec$start, spec$dispersion, !is_separable(model$loss, design),
    new_criterion_adjustment(tuning, spec = spec)$allows_overdispersion && !has_random_effects
  )
  model
}

#' The null-space coefficients to subtract from the response under squared loss. The objective is a
#' difference from the response's sum of squares, so a dominant null-space fit would cancel.
#' @param sample A design with some of the rows of `design`.
#' @noRd
choose_squared_start <- function(design, sample) {
  center <- if (design$null$intercept) mean(sample$y) else 0
  start <- build_constant_start(design, center)
  y <- sample$y - center
  decomposition <- qr(sample$basis$basis)
  if (!isTRUE(sum(qr.resid(decomposition, y)^2) < null_fit_fraction * sum(y^2))) {
    return(start)
  }
  coefficients <- qr.coef(decomposition, y)
  start + (1 - null_fit_fraction) * replace(coefficients, is.na(coefficients), 0)
}

#' Add to a smooth its `label`, and by kind: each margin's `anchors` and `value_counts`; the
#' distinct `groups`; or a kernel's `parameter_groups`, and the `groups` of the sample's equal
#' inputs
#' @noRd
prepare_smooth <- function(smooth, model) {
  smooth$label <- model$labels[smooth$terms[1]]
  sample <- model$sample
  if (smooth$kind == "random") {
    smooth$groups <- get_summary(model, new_groups_request(smooth$columns))
  } else if (smooth$kind == "kernel") {
    smooth$columns <- sort(unique(unlist(
      lapply(list_kernel_leaves(smooth$kernel), find_leaf_columns, sample$layout)
    )))
    smooth$parameter_groups <- list_parameter_groups(smooth$kernel, sample)
    smooth$groups <- if (any(sample$layout$object[smooth$columns])) {
      find_sites(sample) %||% seq_along(sample$weights)
    } else {
      group_equal_rows(sample$inputs$values[, smooth$columns, drop = FALSE])
    }
  } else {
    histograms <- Map(get_histogram, list(model), smooth$columns, smooth$period, 1)
    smooth$value_counts <- lengths(lapply(histograms, `[[`, "values"))
    fewest <- which.min(smooth$value_counts)
    if (smooth$value_counts[fewest] < 3) {
      name <- sample$layout$names[smooth$columns[fewest]]
      abort_too_few_values(smooth$label, name, smooth$value_counts[fewest])
    }
    smooth$anchors <- lapply(histograms, choose_anchors)
  }
  smooth
}

#' Raise an error if the rows are too few, or if a smooth's unpenalised part is collinear with other
#' terms. Parametric columns that are aliased among themselves get `NA`, as in `lm()`.
#' @noRd
check_additive_design <- function(design) {
  row_count <- count_rows(design)
  design <- get_sample_design(design)
  null <- design$null
  if (!is.null(design$responses) && is_quadratic(design$loss)) {
    abort("unsupported", "`fit_additive()` takes one response. Fit each column on its own.")
  }
  if (row_count <= length(null$names) && length(null$smooths) > 0) {
    abort(
      "too_few_values", "The model has ",
      format_count(length(null$names), "unpenalised coefficient"),
      ", which needs more than its ", format_count(row_count, "row"), "."
    )
  }
  if (!any(design$basis$aliased) || is.null(null$polynomial)) {
    return(invisible())
  }
  columns <- order(!is_parametric_column(null))
  decomposition <- qr((design$global_statistics$r_factor %||% design$basis$columns)[, columns])
  aliased <- columns[decomposition$pivot[-seq_len(decomposition$rank)]]
  terms <- get_null_column_terms(null)[aliased[!is_parametric_column(null)[aliased]]]
  if (length(terms) > 0) {
    abort_unidentified(null$labels[terms[1]], paste(
      "its linear part is collinear with other terms.\nA smooth includes its own slope, and with a",
      "numeric `by` that variable's too; each level of a `by` factor needs 2 distinct values"
    ))
  }
}

#' Raise an error for a random intercept that is the noise, the intercept or another such term
#' @noRd
check_groupings <- function(model) {
  smooths <- Filter(function(smooth) any(smooth$slopes == 0), model$smooths)
  counts <- vapply(smooths, function(smooth) nrow(smooth$groups), 1L)
  for (k in seq_along(smooths)) {
    label <- model$labels[smooths[[k]]$terms[smooths[[k]]$slopes == 0]]
    if (counts[k] == 1) abort_unidentified(label, "it has only one group")
    if (counts[k] == model$row_count && is.nan(model$dispersion)) {
      abort_unidentified(label, "each group has one row, so its effects are the residuals")
    }
    for (other in smooths[seq_along(smooths) < k & counts == counts[k]]) {
      columns <- c(other$columns, smooths[[k]]$columns)
      joint <- prepare_smooth(replace(other, "columns", list(columns)), model)$groups
      if (nrow(joint) == counts[k]) {
        abort_unidentified(label, paste0("`", other$label, "` has the same groups"))
      }
    }
  }
}
