# What an additive model learns from the rows before it has a basis: a sample of them, each column's
# histogram, and each grouping's distinct groups.

#' The `sample` and `check_sample` of a model, and whether it `is_sample_complete`: it has every
#' distinct row. It `has_copies` unless that is `FALSE`. Rows are taken in order of their hash,
#' which does not depend on their positions.
#' @noRd
sample_additive_rows <- function(design) {
  size <- choose_additive_sample_size(design)
  row_count <- count_rows(design)
  if (row_count <= size && size == check_sample_size) {
    return(list(sample = design, check_sample = design, is_sample_complete = TRUE))
  }
  hashes <- hash_atomic_variables(list_model_variables(design))
  rows <- which(hashes < 2 * size / row_count)
  has_copies <- NULL
  if (!any(design$layout$object)) {
    if (length(unique(hashes[rows])) < size) rows <- seq_len(row_count)
    is_copy <- duplicated(hashes[rows])
    has_copies <- mean(is_copy) > min_redundant_fraction
    rows <- rows[!is_copy]
  }
  c(take_additive_samples(design, rows[order(hashes[rows])]), list(has_copies = has_copies))
}

#' Only kernel terms need more rows than the `check_sample` has
#' @noRd
choose_additive_sample_size <- function(design) {
  has_landmarks <- any(vapply(design$null$smooths, `[[`, "", "kind") == "kernel")
  if (has_landmarks) max_landmark_candidates else check_sample_size
}

list_model_variables <- function(design) {
  c(design$inputs$variables, design$null_variables, design$outcome["response"])
}

hash_atomic_variables <- function(variables) {
  .Call(ffi_hash_rows, lapply(split_variables(Filter(is.atomic, variables)), function(x) {
    if (is.character(x)) x else as.double(unclass(x))
  }))
}

#' The `sample`, `check_sample` and `is_sample_complete` of `sample_additive_rows()`
#' @param rows An integer vector: the candidate rows of `design`, in order of their hash.
#' @noRd
take_additive_samples <- function(design, rows) {
  size <- choose_additive_sample_size(design)
  take_design_rows <- function(rows) {
    sample <- design
    sample$basis$basis <- design$basis$basis[, 0] # so that it is not orthogonalised again
    replace(
      subset_rows(sample, rows), "basis",
      list(list(basis = design$basis$basis[rows, , drop = FALSE]))
    )
  }
  check_sample <- take_design_rows(utils::head(rows, check_sample_size))
  sample <- if (size > check_sample_size) take_design_rows(utils::head(rows, size))
  list(
    sample = sample %||% check_sample, check_sample = check_sample,
    is_sample_complete = length(rows) <= size
  )
}

#' @inheritParams new_bins
#' @noRd
get_bins <- function(model, column, period, knot_count) {
  new_bins(column, period, model$ranges[, column], model$sample$layout, knot_count)
}

#' The occupied bins of a column over all the rows
#' @inheritParams new_bins
#' @param focus A list of another `center` and `scale` for the bins, or `NULL`.
#' @noRd
get_histogram <- function(model, column, period, knot_count, focus = NULL) {
  bins <- replace(get_bins(model, column, period, knot_count), names(focus), focus)
  list_occupied_bins(get_summary(model, new_histogram_request(bins)))
}

#' The cached result of `reduce_chunks()` for a `request`: a list of the `map`, its `argument`, the
#' `merge`, and a `key` that identifies them
#' @noRd
get_summary <- function(model, request) {
  model$summaries[[request$key]] %||% assign(
    request$key, reduce_chunks(model$design, request$map, request$merge, request$argument),
    model$summaries
  )
}

#' @param bins A list from `new_bins()`.
#' @noRd
new_histogram_request <- function(bins) {
  key <- paste("bins", bins$column, bins$period, bins$bits, bins$center, bins$scale)
  list(key = key, map = summarise_bins, merge = merge_bins, argument = bins)
}

#' @param columns An integer vector: the encoded columns that define the groups.
#' @noRd
new_groups_request <- function(columns) {
  key <- paste("groups", toString(columns))
  list(key = key, map = find_distinct_groups, merge = merge_distinct_groups, argument = columns)
}

find_distinct_groups <- function(design, columns) {
  find_distinct_rows(design$inputs$values[, columns, drop = FALSE])
}

merge_distinct_groups <- function(first, second) {
  find_distinct_rows(rbind(first, second))
}

#' The distinct rows of a numeric matrix, in increasing order
#' @noRd
find_distinct_rows <- function(x) {
  x <- x[!duplicated(group_equal_rows(x)), , drop = FALSE]
  x[do.call(order, unname(asplit(x, 2))), , drop = FALSE]
}
