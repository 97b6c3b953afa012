# The sparse model matrix of an additive model, for values or derivatives, and the evaluation of its
# fits. R/backend-additive-basis.R describes a `basis` and its blocks.
#
# C works in "raw" coordinates, which have every B-spline of a block. A block's `transform` maps its
# coefficients to those.

#' The list that `as_model_matrix()` reads in C
#' @param functional A `linear_functional`. Its `null`, which may be `NULL`, is in the columns of
#'   the null-space basis.
#' @param blocks A list: the blocks to include.
#' @param terms An integer vector of the random terms to include, or `NULL` for all.
#' @noRd
new_sparse_matrix <- function(basis, functional, threads, blocks = basis$blocks, terms = NULL) {
  null <- functional$null
  summands <- c(
    list(),
    if (length(null) > 0) list(list(offset = 0, level_count = 1, dense = null)),
    do.call(c, lapply(blocks, list_block_summands, functional, terms))
  )
  list(
    rows = nrow(functional$inputs$values), cols = basis$raw_size, threads = threads,
    dense_size = basis$raw_dense_size, bandwidth = basis$bandwidth, summands = summands
  )
}

#' A block is a product of factors: its margins or dense columns, and a numeric `by`. The product
#' rule gives a summand for each way to distribute the functional's derivatives among them.
#' @noRd
list_block_summands <- function(block, functional, terms) {
  values <- functional$inputs$values
  codes <- match_levels(block, values)
  has_multiplier <- !is.null(block$by) && is.null(block$levels)
  factor_columns <- c(
    switch(block$kind,
      kernel = list(block$columns),
      random = list(block$slopes),
      as.list(block$columns)
    ),
    if (has_multiplier) list(block$by)
  )
  lapply(expand_product_rule(functional, factor_columns), function(product) {
    orders <- product$orders
    summand <- list(offset = block$raw_offset, level_count = block$level_count, codes = codes)
    summand[c("block_index", "orders")] <- list(block$index, orders)
    factors <- list(product$weight)
    get_tangent <- function(column) drop(get_tangent_columns(functional, column))
    if (has_multiplier) {
      order <- orders[length(orders)]
      factors <- c(factors, list(switch(order + 1, values[, block$by], get_tangent(block$by), 0)))
    }
    for (j in seq_along(block$margins)) {
      summand$margins[[j]] <- bind_margin(block$margins[[j]], values, orders[j])
      if (orders[j] > 0) factors <- c(factors, list(get_tangent(block$columns[j])^orders[j]))
    }
    summand$dense <- switch(block$kind,
      kernel = apply_landmark_map(block, functional, orders[1], block$landmark_map),
      random = build_random_columns(block, functional, orders[1], terms)
    )
    multipliers <- Reduce(`*`, factors)
    if (!identical(multipliers, 1)) summand$multipliers <- rep_len(multipliers, nrow(values))
    summand
  })
}

#' A list of products, each with a `weight` and the `orders` of its factors' derivatives
#' @param factor_columns A list: the encoded columns that each factor depends on.
#' @noRd
expand_product_rule <- function(functional, factor_columns) {
  value <- list(weight = functional$value_weight %||% 1, orders = numeric(length(factor_columns)))
  products <- if (!identical(value$weight, 0)) list(value)
  if (is.null(functional$tangent)) {
    return(products)
  }
  varying <- which(vapply(factor_columns, function(x) any(x %in% functional$tangent_columns), NA))
  derivatives <- list(value$orders)
  for (k in seq_len(1 + isTRUE(functional$is_second_order))) {
    derivatives <- do.call(c, lapply(derivatives, function(orders) {
      lapply(varying, function(j) replace(orders, j, orders[j] + 1))
    }))
  }
  c(products, lapply(derivatives, function(orders) list(weight = 1, orders = orders)))
}

#' The index of each row's group or `by` level in a block, or 0 for a new one; `NULL` if it has none
#' @param values A numeric matrix of encoded columns.
#' @noRd
match_levels <- function(block, values) {
  if (block$kind != "random") {
    return(if (!is.null(block$levels)) match(values[, block$by], block$levels, 0L))
  }
  # The groups are distinct and come first, so they keep their indices.
  known <- seq_len(block$level_count)
  codes <- group_equal_rows(rbind(block$groups, values[, block$columns, drop = FALSE]))[-known]
  codes * (codes <= block$level_count)
}

#' The kernel at a block's landmarks, or its derivative of some `order`, times `coefficients`
#' @noRd
apply_landmark_map <- function(block, functional, order, coefficients) {
  point <- build_point_functional(functional, order)
  bound <- bind_kernel(block$kernel, block$layout)
  apply_functional_gram(bound, list(point), list(list(inputs = block$centers)), coefficients)[[1]]
}

#' The value at a functional's inputs, or the derivative of some `order` along its tangent
#' @noRd
build_point_functional <- function(functional, order) {
  point <- functional["inputs"]
  if (order > 0) {
    point[c("tangent_columns", "tangent")] <- functional[c("tangent_columns", "tangent")]
    point[c("value_weight", "is_second_order")] <- list(0, order == 2)
  }
  point
}

#' A column for each random term of a block: 1 or its slope's variable, or their derivative
#' @noRd
build_random_columns <- function(block, functional, order, terms = NULL) {
  values <- functional$inputs$values
  columns <- matrix(as.double(order == 0), nrow(values), length(block$slopes))
  slopes <- block$slopes[block$slopes > 0]
  if (order == 0) columns[, block$slopes > 0] <- values[, slopes]
  if (order == 1) columns[, block$slopes > 0] <- get_tangent_columns(functional, slopes)
  if (!is.null(terms)) columns[, !block$terms %in% terms] <- 0
  columns
}

#' Map the rows of `x` from a basis's coefficients to raw ones; or, if `transpose`, sums over the
#' data the other way
#' @param x A numeric vector or matrix, with the rows of the dense part or of the whole basis.
#' @noRd
transform_rows <- function(basis, x, transpose = FALSE, threads = 1) {
  if (!basis$has_transforms) {
    return(x)
  }
  x <- as.matrix(x)
  pieces <- list()
  end <- 0
  for (block in Filter(function(block) !is.null(block$transform), basis$blocks)) {
    map <- if (transpose) t(block$transform) else block$transform
    offset <- if (transpose) block$raw_offset else block$offset
    rows <- offset + seq_len(ncol(map) * block$level_count)
    mapped <- multiply_matrices(map, matrix(x[rows, ], ncol(map)), threads)
    pieces <- c(
      pieces, list(x[end + seq_len(offset - end), , drop = FALSE], matrix(mapped, ncol = ncol(x)))
    )
    end <- max(rows)
  }
  do.call(rbind, c(pieces, list(x[-seq_len(end), , drop = FALSE])))
}

#' `transform_rows()` on both sides of a bordered matrix, whose band has no transform
#' @noRd
transform_bordered <- function(basis, matrix, transpose = FALSE, threads = 1) {
  if (basis$has_transforms) {
    dense <- seq_len(nrow(matrix$border))
    border <- transform_rows(basis, matrix$border, transpose, threads)
    matrix$border <- cbind(
      transform_rows(basis, t(border[, dense, drop = FALSE]), transpose, threads),
      border[, -dense, drop = FALSE]
    )
  }
  matrix
}

#' The blocks that have any of some `terms`, or all of them for `NULL`
#' @noRd
select_term_blocks <- function(basis, terms) {
  if (is.null(terms)) basis$blocks else Filter(function(x) any(x$terms %in% terms), basis$blocks)
}

#' Restrict a functional of an additive fit to its `terms`, or else to the predictor's
#'
#' `terms` has indices as in `get_null_column_terms()`. The stored smooths are not centred; the
#' reported ones are, and their means belong to the parametric terms. So the result has
#' `mean_weights`, a matrix with the multiple of each of the predictor's `means` to add to each row.
#' @param fit An `rkhs_fit`.
#' @noRd
restrict_functional <- function(functional, fit) {
  predictor <- fit$predictor
  terms <- functional$terms <- functional$terms %||% predictor$terms
  if (is.null(terms)) {
    return(functional)
  }
  is_kept <- get_null_column_terms(fit$null) %in% terms
  centring <- predictor$centring
  functional$mean_weights <- functional$null %*%
    (centring$loadings * outer(is_kept, centring$terms %in% terms, "-"))
  functional$null[, !is_kept] <- 0
  functional
}

#' `evaluate_functional()` for an additive fit
#' @noRd
evaluate_additive_functional <- function(functional, fit) {
  functional <- restrict_functional(functional, fit)
  predictor <- fit$predictor
  values <- functional$null %*% predictor$trend + apply_blocks(
    predictor$basis, functional, predictor$coefficients, get_thread_count(), functional$terms
  )
  if (is.null(functional$terms)) values else values + functional$mean_weights %*% predictor$means
}

#' The penalised part of some `terms` under a functional, as a matrix
#' @param coefficients A numeric vector or matrix, with a row for each column of the basis.
#' @noRd
apply_blocks <- function(basis, functional, coefficients, threads, terms = NULL,
                         blocks = select_term_blocks(basis, terms)) {
  functional$null <- NULL
  coefficients <- as.matrix(coefficients)
  is_kernel <- vapply(blocks, function(block) block$kind == "kernel", NA)
  matrix <- new_sparse_matrix(basis, functional, threads, blocks[!is_kernel], terms)
  values <- .Call(ffi_apply_model_matrix, matrix, transform_rows(basis, coefficients))
  for (block in blocks[is_kernel]) {
    own <- coefficients[get_block_columns(block), , drop = FALSE]
    values <- values + apply_kernel_block(block, functional, own)
  }
  values
}

#' The landmark map takes time quadratic in the landmarks, so it is applied to the `coefficients`
#' and not to each row. That gives a column for each level and function, of which a row has its own.
#' @noRd
apply_kernel_block <- function(block, functional, coefficients) {
  block$landmark_map <- multiply_matrices(block$landmark_map, matrix(coefficients, block$size))
  starts <- block$level_count * (seq_len(ncol(coefficients)) - 1)
  Reduce(`+`, init = 0, lapply(list_block_summands(block, functional, NULL), function(summand) {
    rows <- seq_len(nrow(summand$dense))
    codes <- summand$codes %||% rep(1L, length(rows))
    values <- summand$dense[cbind(rows, c(outer(pmax(codes, 1L), starts, "+")))]
    matrix(values * (codes > 0) * (summand$multipliers %||% 1), length(rows))
  }))
}

#' The indices of a block's coefficients
#' @noRd
get_block_columns <- function(block) {
  block$offset + seq_len(block$size * block$level_count)
}

#' A matrix with a column for each centred curve, whose product with the trend and the penalised
#' coefficients is that curve's mean over its rows
#' @param centring A list from `compute_centring()`.
#' @noRd
build_mean_functionals <- function(centring) {
  functionals <- matrix(0, length(centring$curves), length(centring$terms))
  index <- which(centring$curves > 0)
  curves <- centring$curves[index]
  functionals[cbind(index, curves)] <- centring$sums[index] / centring$row_counts[curves]
  functionals
}
