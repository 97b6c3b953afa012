# Evaluates a stored fit at the rows of a frame, and reads its training rows.

# The most encoded values, 64 MB of them, that one evaluation holds at a time.
max_encoded_values <- 2^23

#' The link, without offsets, at the rows of `frame`: a matrix with a column for each function, and
#' `NA` in rows with a missing value
#' @param strict A flag: whether an unknown factor level is an error. Otherwise its row is `NA`.
#' @noRd
evaluate_fit <- function(fit, frame, strict = TRUE) {
  row_count <- length(frame$rows)
  variables <- c(frame$kernel, frame$null)
  complete <- seq_len(row_count)
  if (has_missing(variables)) complete <- which(!is_incomplete_row(variables))
  chunk_size <- if (row_count > 1) compute_chunk_size(fit) else 1
  if (length(complete) == row_count && row_count > 0 && row_count <= chunk_size) {
    functional <- build_value_functional(fit, frame, strict)
    return(finalize_link(fit, functional$inputs, evaluate_functional(fit, functional), strict))
  }
  link <- matrix(NA_real_, row_count, ncol(fit$predictor$trend))
  for (chunk in split_indices(length(complete), chunk_size)) {
    link[complete[chunk], ] <- evaluate_fit(fit, take_frame_rows(frame, complete[chunk]), strict)
  }
  link
}

#' The number of rows whose inputs, null columns, features and links fill `max_encoded_values`
#' @noRd
compute_chunk_size <- function(fit) {
  layout <- fit$layout
  # The levels of a grouping factor are never expanded into indicator columns.
  levels <- layout$levels * !(layout$is_group[layout$variable] %||% FALSE)
  column_count <- sum(levels + 1) + length(fit$null$names) + length(fit$columns) +
    if (fit$predictor$form == "features") nrow(fit$predictor$coefficients) else 0
  ceiling(max_encoded_values / max(column_count, 1))
}

#' Sort each row's quantiles so that they do not cross, and set rows with unknown levels to `NA`
#' @param link A numeric matrix: the fit's functions at the encoded `inputs`.
#' @param strict A flag: whether `inputs` is known to have no unknown level.
#' @noRd
finalize_link <- function(fit, inputs, link, strict) {
  if (dim(link)[2] > 1 && has_sorted_link(fit$loss)) link <- sort_rows(link)
  if (!strict) {
    layout <- fit$layout
    is_closed <- layout$levels > 0 & !(layout$is_group[layout$variable] %||% FALSE)
    link[rowSums(inputs$values[, is_closed, drop = FALSE] == 0) > 0, ] <- NA
  }
  link
}

#' The link, without offsets, at the rows of positive weight, before quantiles are sorted
#' @noRd
compute_unsorted_link <- function(fit) {
  fit$loss$tau <- NULL
  evaluate_fit(fit, get_active_frame(fit), strict = FALSE)
}

#' Raise an error if the fit was made from shards, and so does not store its training rows
#' @inheritParams abort_on_shards
#' @noRd
check_training_rows <- function(fit, what, ...) {
  if (!is.null(fit$shards)) abort_on_shards(what, ...)
}

#' The training frame's rows of positive weight
#' @noRd
get_active_frame <- function(fit) {
  if (is.null(fit$active)) fit$data else take_frame_rows(fit$data, fit$active)
}

#' The encoded inputs of training rows
#' @param rows An increasing integer vector, or `NULL` for all.
#' @noRd
get_training_inputs <- function(fit, rows = NULL) {
  check_training_rows(fit, "The kernel at the training rows, as in `kernel_matrix()`,")
  data <- fit$data
  encode_points(data$kernel, fit$layout, rows, data$rows[rows %||% TRUE])
}

#' The encoded inputs of the predictor's centres
#' @noRd
get_center_inputs <- function(fit) {
  predictor <- fit$predictor
  if (is.null(predictor$points)) {
    return(get_training_inputs(fit, predictor$centers))
  }
  encode_points(predictor$points, fit$layout, numbers = predictor$rows)
}

#' Whether a fit's kernel coefficients belong to landmarks, rather than to its training rows
#' @noRd
has_landmarks <- function(fit) {
  !is.null(fit$predictor$points)
}
