# Where the search starts. The likelihood can have a local maximum at each scale on which the
# response varies, and a long lengthscale takes finer detail for noise.

#' A point with a signal-to-noise ratio of e
#' @param model A list from `new_kernel_model()`.
#' @param shift A number: the log ratio of its lengthscales to their starting values.
#' @noRd
new_start <- function(model, shift = 0) {
  shift * model$is_lengthscale + (model$group_index == 0)
}

#' The search, moved to a short lengthscale for all columns or for one if that is more likely. The
#' models that it concerns then have a `detail_point` to start from.
#' @param search A list; see `maximise_block_likelihood()`.
#' @noRd
try_short_lengthscales <- function(search) {
  given <- search$models$given
  start <- find_spacing_start(given, search$problem, search$data$design)
  detail <- search_fine_detail(start, search$estimate$point, given, search$data)
  search[names(detail)] <- detail
  for (name in if (!is.null(detail)) names(search$models)) {
    point <- detail$estimate$point
    start <- new_start(search$models[[name]], mean(point[given$is_lengthscale]))
    search$models[[name]]$detail_point <- replace(start, length(start), point[length(point)])
  }
  model <- search$models$per_column %||% given
  is_given <- is.null(search$models$per_column)
  start <- find_column_start(model, search$estimate$errors, search$problem, search$data$design)
  point <- if (is_given) search$estimate$point else new_start(model)
  detail <- search_fine_detail(start, point, model, search$data)
  if (!is.null(detail) && !is_given) {
    search$models$per_column$detail_point <- detail$estimate$point
    detail$estimate <- estimate_kernel(given, detail$problem, detail$data)
  }
  replace(search, names(detail), detail)
}

#' Search from a start with a short lengthscale, on neighbourhoods in its metric. If that beats the
#' search from `point`, the result has its `estimate` and `problem`, and the `data` with that
#' metric. Otherwise it is `NULL`.
#' @param start,point Numeric vectors: points of the `model`. With no `start`, nothing is done.
#' @param data A list from `build_block_data()`.
#' @noRd
search_fine_detail <- function(start, point, model, data) {
  if (is.null(start)) {
    return(NULL)
  }
  start[length(start)] <- short_start_signal
  data$local_kernel <- set_kernel_parameters(model$kernel, model$groups, start)$kernel
  problem <- build_block_problem(data, select_blocks(data, model$start))
  estimate <- if (!is.null(problem)) estimate_kernel(model, problem, data, list(point, start))
  if (isTRUE(estimate$start_index == 2)) list(estimate = estimate, problem = problem, data = data)
}

#' The start whose lengthscales are near the spacing of the rows, or `NULL` unless that is short
#' @inheritParams new_start
#' @param problem A list from `build_block_problem()`, whose last block has the closest rows.
#' @noRd
find_spacing_start <- function(model, problem, design) {
  if (!any(model$is_lengthscale)) {
    return(NULL)
  }
  rows <- problem$blocks[[length(problem$blocks)]]$rows
  queries <- take_evenly(rows, spacing_sample_size)
  distances <- compute_scaled_distances(design, model$start, rows, queries)
  spacing <- stats::median(apply(replace(distances, distances == 0, Inf), 2, min))
  shift <- log(min(short_start_spacings, max_short_start_fraction * length(rows)) * spacing)
  if (shift < max_short_shift) new_start(model, shift)
}

#' The start at which one column alone has a short lengthscale: that along which the errors of
#' successive rows are most correlated. `NULL` if that could be chance, or if the model has no
#' lengthscale for each column.
#' @param errors A numeric matrix from `compute_block_errors()`.
#' @inheritParams find_spacing_start
#' @noRd
find_column_start <- function(model, errors, problem, design) {
  k <- Position(function(group) length(group$columns) > 1, model$groups)
  if (is.na(k)) {
    return(NULL)
  }
  columns <- model$groups[[k]]$columns
  rows <- problem$blocks[[1]]$rows
  # The rows are sorted by their response, which must not order a column's ties.
  shuffle <- order(compute_weyl_sequence(seq_along(rows)))
  ranks <- rank(errors[shuffle, 1]) - (length(rows) + 1) / 2
  values <- design$inputs$values[rows[shuffle], columns, drop = FALSE]
  correlations <- apply(values, 2, function(x) {
    sorted <- ranks[.Call(ffi_order, x)]
    sum(sorted[-1] * sorted[-length(rows)]) / sum(ranks^2)
  })
  if (isTRUE(max(correlations) * sqrt(length(rows)) > min_serial_z_score)) {
    j <- which.max(correlations)
    spacing <- stats::median(diff(sort(unique(values[, j])))) / design$layout$sd[columns[j]]
    # A column's lengthscale starts at sqrt(2 p) standard deviations, for p columns.
    shift <- log(short_start_spacings * spacing / sqrt(2 * length(columns)))
    if (isTRUE(shift < max_short_shift)) {
      replace(new_start(model), which(model$group_index == k)[j], shift)
    }
  }
}
