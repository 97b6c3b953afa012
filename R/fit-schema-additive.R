# How the fields of an additive fit must agree, beyond the types and shapes of R/fit-schema.R.

#' `find_inconsistent_field()` for the fields of an additive fit
#' @noRd
find_inconsistent_additive_field <- function(fit) {
  null <- fit$null
  predictor <- fit$predictor
  basis <- predictor$basis
  centring <- predictor$centring
  information <- predictor$information
  component_count <- length(predictor$log_variances)
  is_valid <- c(
    null = length(get_null_column_terms(null)) == length(null$names) &&
      length(null$labels) == max(0, unlist(lapply(null$smooths, `[[`, "terms"))) &&
      length(null$term_columns) == length(null$column_terms) &&
      length(null$polynomial$level_index) == length(null$polynomial$term),
    blocks = has_consistent_blocks(basis, null$smooths),
    coefficients = identical(nrow(predictor$coefficients), length(basis$components)),
    log_variances = component_count == max(basis$components, 0) && min(basis$components, 0) == 0,
    df = length(predictor$df) == component_count,
    penalty = identical(nrow(basis$penalty), 4L),
    null_basis = identical(ncol(predictor$null_basis$transform), as.integer(basis$null_rank)),
    information = identical(
      as.double(c(nrow(information$border), dim(information$band))),
      c(basis$dense_size, 2 * basis$bandwidth + 1, basis$size - basis$dense_size)
    ),
    centring = is.matrix(centring$loadings) && length(centring$curves) == length(centring$sums) &&
      length(centring$sums) == length(null$names) + basis$size - basis$null_rank &&
      length(centring$row_counts) == length(centring$terms) + 1,
    means = is.matrix(predictor$means) && is.matrix(predictor$trend),
    autocorrelation = is.null(fit$autocorrelation) ||
      all(c("correlation", "lag", "log_determinant") %in% names(fit$autocorrelation))
  )
  is_valid[is.na(is_valid)] <- FALSE
  if (!all(is_valid)) names(which.min(is_valid))
}

#' Whether the blocks of a `basis` are those of the `smooths`, and partition its coefficients
#' @noRd
has_consistent_blocks <- function(basis, smooths) {
  indices <- vapply(basis$blocks, `[[`, 1, "index")
  if (length(indices) != length(smooths) || !all(seq_along(smooths) %in% indices)) {
    return(FALSE)
  }
  ends <- rep(basis$null_rank, 2)
  has_transforms <- FALSE
  for (block in basis$blocks) {
    if (any(c(block$offset, block$raw_offset) != ends)) {
      return(FALSE)
    }
    components <- basis$components[block$offset + 1] + seq_along(block$components) - 1
    if (!isTRUE(all(block$components == components) && is_consistent_block(block, smooths))) {
      return(FALSE)
    }
    has_transforms <- has_transforms || !is.null(block$transform)
    ends <- ends + c(block$size, nrow(block$transform) %||% block$size) * block$level_count
  }
  all(
    c(basis$size, basis$raw_size) == ends, basis$size == length(basis$components),
    basis$size - basis$dense_size == basis$raw_size - basis$raw_dense_size,
    basis$has_transforms == has_transforms
  )
}

#' Whether a block's arrays have the shapes that its `size` and its entry in `smooths` imply
#' @noRd
is_consistent_block <- function(block, smooths) {
  smooth <- smooths[[block$index]]
  shared <- c("kind", "terms", "by", "levels", "period", "slopes")
  matches_smooth <- identical(unname(block[shared]), unname(smooth[shared])) &&
    length(block$columns) == length(smooth$columns) && all(smooth$columns %in% block$columns) &&
    is.null(c(dim(block$offset), dim(block$size), dim(block$level_count)))
  if (!matches_smooth) {
    return(FALSE)
  }
  if (block$kind == "random") {
    return(
      has_dimensions(block$groups, block$level_count, length(block$columns)) &&
        all(lengths(block[c("slopes", "terms", "parts", "components")]) == block$size)
    )
  }
  has_valid_counts <- block$level_count == max(length(block$levels), 1) &&
    length(block$parts) == block$size &&
    length(block$components) == max(block$parts, 0) * block$level_count
  if (block$kind == "kernel") {
    list_columns <- function(kernel) lapply(list_kernel_leaves(kernel), `[[`, "columns")
    return(
      has_valid_counts && identical(list_columns(block$kernel), list_columns(smooth$kernel)) &&
        has_dimensions(block$landmark_map, nrow(block$centers$values) %||% -1, block$size)
    )
  }
  has_valid_counts && has_consistent_margins(block)
}

#' Whether the B-splines of a spline or tensor block agree with its columns and coefficients
#' @noRd
has_consistent_margins <- function(block) {
  margins <- block$margins
  raw_size <- prod(vapply(margins, count_splines, 1))
  all(
    lengths(block[c("margins", "anchors")]) == length(block$columns),
    lengths(block$anchors) > 1, identical(vapply(margins, `[[`, 1, "period"), block$period),
    identical(vapply(margins, `[[`, 1L, "column"), block$columns),
    vapply(margins, function(margin) {
      has_dimensions(margin$pieces, 16, length(margin$knots) + 1) &&
        is.null(c(dim(margin$knots), dim(margin$period))) && isFALSE(is.unsorted(margin$knots))
    }, NA),
    if (is.null(block$transform)) {
      raw_size == block$size
    } else {
      has_dimensions(block$transform, raw_size, block$size)
    }
  )
}

#' @param ... Numbers: the expected extents of the array `x`.
#' @noRd
has_dimensions <- function(x, ...) {
  identical(as.double(dim(x)), as.double(c(...)))
}
