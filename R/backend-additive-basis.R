# The finite basis on which the additive back end represents each smooth.
#
# A block is a smooth from `bind_smooths()` at some `resolution`. It has `level_count` sets of
# `size` coefficients, one for each group or `by` level, and:
#   margins, transform     its B-splines; the map from its coefficients to theirs, or `NULL`
#   centers, landmark_map  its landmarks; the map from its coefficients to theirs
#   groups                 of a random block, a matrix with a row for each group
#   penalty                one level's penalty matrix in band form, or `NULL` for the identity
#   log_determinant        of that matrix
#   parts                  for each coefficient of a level, the index of its variance component
#   widest_bin             of a spline with no transform; see `list_occupied_bins()`
#   is_complete            whether a higher resolution would add nothing

#' A `basis`: the null-space basis, then the dense blocks, then the one that is eliminated as a band
#'
#' Its `blocks` also have their `index` among the smooths, their `offset` and `raw_offset`, and the
#' indices of their variance `components`, which do not depend on the resolution. It has:
#'   null_rank                        the number of columns of the null-space basis
#'   size, dense_size                 the numbers of coefficients: all, and those before the band
#'   raw_size, raw_dense_size         the same in raw coordinates; see R/functional-additive.R
#'   bandwidth, has_transforms        of the band; whether raw coordinates differ
#'   penalty, log_determinant         the penalty matrix at unit variances, in band form
#'   components                       each coefficient's variance component, or 0
#' @param blocks A list of blocks, in the order of the smooths.
#' @param is_eliminable A logical vector: whether each block's cross-product is banded.
#' @noRd
new_additive_basis <- function(blocks, null_rank, is_eliminable) {
  component_count <- 0
  for (k in seq_along(blocks)) {
    block <- blocks[[k]]
    count <- max(block$parts) * if (block$kind == "random") 1 else block$level_count
    blocks[[k]][c("index", "components")] <- list(k, component_count + seq_len(count))
    component_count <- component_count + count
  }
  sizes <- vapply(blocks, function(block) block$size * block$level_count, 1)
  eliminated <- which(is_eliminable)[which.max(sizes[is_eliminable])]
  blocks <- c(blocks[setdiff(seq_along(blocks), eliminated)], blocks[eliminated])
  ends <- c(null_rank, null_rank)
  for (k in seq_along(blocks)) {
    block <- blocks[[k]]
    blocks[[k]][c("offset", "raw_offset")] <- as.list(ends)
    ends <- ends + c(block$size, nrow(block$transform) %||% block$size) * block$level_count
  }
  band <- if (length(eliminated) > 0) blocks[[length(blocks)]]
  collect <- function(get_values) unlist(lapply(blocks, get_values), use.names = FALSE)
  list(
    blocks = blocks, null_rank = null_rank, size = ends[1], raw_size = ends[2],
    dense_size = band$offset %||% ends[1], raw_dense_size = band$raw_offset %||% ends[2],
    bandwidth = if (is.null(band)) 0 else if (is.null(band$margins)) band$size - 1 else 3,
    has_transforms = any(collect(function(block) !is.null(block$transform))),
    penalty = matrix(nrow = 4, c(numeric(4 * null_rank), collect(function(block) {
      rep(block$penalty %||% rep(c(1, 0, 0, 0), block$size), block$level_count)
    }))),
    log_determinant = sum(collect(function(block) block$log_determinant * block$level_count)),
    components = c(integer(null_rank), collect(list_coefficient_components))
  )
}

list_coefficient_components <- function(block) {
  level_step <- if (block$kind == "random") 0 else max(block$parts)
  starts <- level_step * (seq_len(block$level_count) - 1)
  block$components[block$parts + rep(starts, each = block$size)]
}

#' Whether a block's cross-product is banded, if the rows are independent
#' @noRd
is_banded <- function(block) {
  block$kind == "random" || (block$kind == "spline" && is.null(block$transform))
}

#' A smooth with the fields of a block
#' @param ... Those fields, with the defaults of an identity penalty and one component.
#' @noRd
new_block <- function(smooth, size, is_complete, ..., parts = rep(1L, size), log_determinant = 0,
                      level_count = max(length(smooth$levels), 1)) {
  fields <- list(
    size = size, is_complete = is_complete, parts = parts, log_determinant = log_determinant,
    level_count = level_count, ...
  )
  replace(smooth, names(fields), fields)
}

#' @param groups A numeric matrix: the distinct rows of the smooth's columns.
#' @noRd
new_random_block <- function(smooth, groups) {
  new_block(
    smooth, length(smooth$slopes), TRUE,
    groups = groups, parts = seq_along(smooth$slopes), level_count = nrow(groups)
  )
}

#' The block of a cubic spline. If the null space has its constant and its line, then any two
#' B-splines can be left out, which keeps the penalty banded and makes it positive definite.
#' @param knots A list from `choose_knots()`.
#' @noRd
new_spline_block <- function(smooth, knots) {
  margin <- new_margin(smooth$columns, knots$knots, smooth$period)
  if (!is.na(smooth$period) || (!is.null(smooth$levels) && !smooth$is_centred)) {
    transform <- build_curve_transform(margin, smooth$anchors[[1]])
    return(new_block(
      smooth, ncol(transform), knots$is_complete, margins = list(margin), transform = transform
    ))
  }
  size <- count_splines(margin)
  penalty <- compute_spline_penalty(margin)
  first_splines <- pmin(pmax(seq_len(size - 1) - 2, 0), size - 4)
  omitted <- choose_omitted_splines(size)
  for (j in omitted) {
    margin$pieces[outer(rep(1:4, 4), first_splines, "+") == j] <- 0
    penalty[-1, j] <- 0
    penalty[cbind(2:4, j - 1:3)[j > 1:3, , drop = FALSE]] <- 0
  }
  log_determinant <- compute_penalty_determinant(margin, omitted) + sum(log(penalty[1, omitted]))
  new_block(
    smooth, size, knots$is_complete,
    margins = list(margin), penalty = penalty, log_determinant = log_determinant,
    widest_bin = knots$widest_bin
  )
}

#' Those at the quartiles of the knots, so that no remote value is among them
#' @noRd
choose_omitted_splines <- function(size) {
  c(ceiling(size / 4), size + 1 - ceiling(size / 4))
}

#' The log determinant of a margin's penalty without two `omitted` B-splines
#'
#' That matrix is too ill conditioned to factorise. It is D'M D, where D takes two divided
#' differences to give the second derivatives at the knots, and M is the Gram matrix of the linear
#' B-splines.
#' @noRd
compute_penalty_determinant <- function(margin, omitted) {
  widths <- diff(margin$knots)
  spans <- c(widths, 0) + c(0, widths)
  zero <- list(border = matrix(0, 0, length(spans)), band = matrix(0, 3, length(spans)))
  gram <- .Call(ffi_factorize_bordered, zero, rbind(spans / 3, c(widths, 0) / 6), 1)
  gaps <- (c(spans, 0) + c(0, 0, widths)) / 3 # between the Greville points
  distance <- sum(gaps[omitted[1]:(omitted[2] - 1)])
  gram$log_determinant + 2 * (sum(log(2 / spans)) - sum(log(gaps)) + log(distance))
}

#' The B-spline coefficients of a basis for the space of `kernel_cubic`, orthonormal in its norm
#' @noRd
build_curve_transform <- function(margin, anchors) {
  size <- count_splines(margin)
  is_periodic <- !is.na(margin$period)
  identity <- diag(size)
  selection <- if (is_periodic) {
    outer((seq_len(size) - 1) %% (size - 3), seq_len(size - 4), "==") + 0
  } else {
    identity[, -choose_omitted_splines(size), drop = FALSE]
  }
  penalty <- apply(selection, 2, multiply_band, band = compute_spline_penalty(margin))
  root <- factorize_precision(multiply_matrices(t(selection), penalty))
  curves <- multiply_matrices(selection, .Call(ffi_invert_upper, root, 1))
  projection <- build_anchor_projection(compute_greville_points(margin), anchors, is_periodic)
  curves - multiply_matrices(projection, evaluate_margin(margin, anchors, curves))
}

#' The B-spline coefficients of the function x
#' @noRd
compute_greville_points <- function(margin) {
  knots <- margin$knots[c(1, 1, seq_along(margin$knots), rep(length(margin$knots), 2))]
  index <- seq_len(count_splines(margin))
  (knots[index] + knots[index + 1] + knots[index + 2]) / 3
}

#' The block of a tensor interaction. Each margin's curves are rotated to the eigenfunctions of its
#' kernel, and the `count` products of curves with the largest eigenvalues are kept.
#' @param knots A list of two results of `choose_knots()`.
#' @noRd
new_tensor_block <- function(smooth, knots, count) {
  margins <- Map(new_margin, smooth$columns, lapply(knots, `[[`, "knots"), smooth$period)
  spectra <- Map(function(margin, anchors) {
    curves <- build_curve_transform(margin, anchors)
    decomposition <- svd(evaluate_margin(margin, margin$knots, curves), 0, ncol(curves))
    list(
      curves = curves %*% decomposition$v,
      line = as.matrix(compute_greville_points(margin) - mean(anchors)),
      ranks = seq_len(ncol(curves))
    )
  }, margins, smooth$anchors)
  # The eigenvalues of a cubic spline's kernel fall as a power of their rank.
  ranks <- outer(spectra[[1]]$ranks + 0.5, spectra[[2]]$ranks + 0.5)
  is_kept <- ranks <= sort(ranks)[min(count, length(ranks))]
  pieces <- lapply(list_tensor_parts(smooth), function(is_curved) {
    factors <- Map(function(x, is_curved) if (is_curved) x$curves else x$line, spectra, is_curved)
    pairs <- which(
      if (all(is_curved)) is_kept else matrix(TRUE, ncol(factors[[1]]), ncol(factors[[2]])), TRUE
    )
    sizes <- vapply(factors, nrow, 1L)
    factors[[1]][rep(seq_len(sizes[1]), sizes[2]), pairs[, 1], drop = FALSE] *
      factors[[2]][rep(seq_len(sizes[2]), each = sizes[1]), pairs[, 2], drop = FALSE]
  })
  transform <- do.call(cbind, pieces)
  new_block(
    smooth, ncol(transform), all(is_kept, knots[[1]]$is_complete, knots[[2]]$is_complete),
    margins = margins, transform = transform,
    parts = rep(seq_along(pieces), vapply(pieces, ncol, 1L))
  )
}

#' The block of any kernel: its Nystroem features at some landmarks
#' @param candidates A list from `encode_inputs()`: the landmarks, before dependent ones are
#'   dropped.
#' @param is_complete A flag.
#' @noRd
new_kernel_block <- function(smooth, candidates, is_complete, layout, control) {
  space <- list(
    bound = bind_kernel(smooth$kernel, layout),
    null = list(polynomial = build_smooth_polynomials(smooth, layout, Inf))
  )
  features <- build_landmark_features(space, candidates, control)
  if (ncol(features$transform) == 0) {
    abort("too_few_values", "The term `", smooth$label, "` has too few distinct values.")
  }
  new_block(
    smooth, ncol(features$transform), is_complete,
    candidates = candidates, centers = take_inputs(list(inputs = candidates), features$kept),
    landmark_map = features$transform, layout = layout
  )
}
