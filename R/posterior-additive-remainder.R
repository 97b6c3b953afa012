# The remainder of an additive model: the part of each term's Gaussian process that is orthogonal to
# its finite basis. It is negligible at the training rows, so its posterior is its prior, and it is
# independent of the coefficients. For the same reason centring, which subtracts a mean over the
# training rows, leaves it unchanged.
#
# Every covariance here is between two sets of rows, `x` and `z`. It is a matrix; or, if
# `is_diagonal`, both have the same inputs and it is the diagonal of that matrix.

#' The covariance of the remainder between two functionals, without the posterior's scale
#' @param system A list from `new_additive_system()`.
#' @param x,z Lists from `as_sparse_rows()`.
#' @param is_diagonal A flag.
#' @noRd
compute_remainder_covariance <- function(system, x, z, is_diagonal = FALSE) {
  total <- if (is_diagonal) numeric(x$matrix$rows) else matrix(0, x$matrix$rows, z$matrix$rows)
  for (block in system$basis$blocks) {
    variances <- exp(system$fit$predictor$log_variances[block$components])
    for (left in select_block_summands(x, block, system$fit$layout)) {
      for (right in select_block_summands(z, block, system$fit$layout)) {
        total <- total + compute_summand_remainder(block, variances, left, right, is_diagonal)
      }
    }
  }
  total
}

#' A block's summands from `list_block_summands()`, each with its `functional` and the `layout`
#' @noRd
select_block_summands <- function(rows, block, layout) {
  summands <- Filter(function(x) identical(x$block_index, block$index), rows$matrix$summands)
  lapply(summands, c, list(functional = rows$functional, layout = layout))
}

#' @param variances A numeric vector: the prior variance of each of the block's components.
#' @param x,z Lists from `select_block_summands()`.
#' @noRd
compute_summand_remainder <- function(block, variances, x, z, is_diagonal) {
  if (block$kind == "random") {
    return(compute_new_group_covariance(block, variances, x, z, is_diagonal))
  }
  parts <- switch(block$kind,
    spline = list(compute_spline_remainder(block$margins[[1]], x, z, 1, is_diagonal)),
    tensor = compute_tensor_remainders(block, x, z, is_diagonal),
    kernel = list(compute_landmark_remainder(block, x, z, is_diagonal))
  )
  # A column for each `by` level, after one for a level that has no curve.
  variances <- cbind(0, matrix(variances, length(parts)))
  covariance <- Reduce(`+`, lapply(seq_along(parts), function(k) {
    variances[k, (x$codes %||% 1) + 1] * parts[[k]]
  }))
  if (!is.null(x$codes)) covariance <- covariance * pair_values(x$codes, z$codes, is_diagonal, `==`)
  if (is.null(x$multipliers) && is.null(z$multipliers)) {
    return(covariance)
  }
  get_multipliers <- function(side) side$multipliers %||% rep(1, nrow(side$functional$null))
  covariance * pair_values(get_multipliers(x), get_multipliers(z), is_diagonal)
}

#' `outer()` of two vectors, or its diagonal
#' @noRd
pair_values <- function(x, z, is_diagonal, operator = `*`) {
  if (is_diagonal) operator(x, z) else outer(x, z, operator)
}

#' `tcrossprod()` of two matrices, or its diagonal
#' @noRd
pair_rows <- function(x, z, is_diagonal) {
  if (is_diagonal) rowSums(x * z) else tcrossprod(x, z)
}

#' The covariance of the random effects of groups that the training data lack
#' @noRd
compute_new_group_covariance <- function(block, variances, x, z, is_diagonal) {
  if (all(x$codes > 0) || all(z$codes > 0)) {
    return(0)
  }
  weight_columns <- function(side) side$dense * (side$multipliers %||% 1) * (side$codes == 0)
  covariance <- pair_rows(
    weight_columns(x) * rep(variances, each = length(x$codes)), weight_columns(z), is_diagonal
  )
  if (is_diagonal) {
    return(covariance)
  }
  groups <- identify_groups(block, list(x$functional$inputs, z$functional$inputs), x$layout)
  covariance * outer(groups[seq_along(x$codes)], groups[-seq_along(x$codes)], "==")
}

#' An index for the group, known or new, of each row in a list of encoded `inputs`
#' @noRd
identify_groups <- function(block, inputs, layout) {
  group_equal_rows(do.call(cbind, lapply(block$columns, function(column) {
    codes <- unlist(lapply(inputs, function(inputs) inputs$values[, column]))
    # Every new level of a factor has the code 0, so only its label identifies it.
    labels <- unlist(lapply(inputs, function(inputs) {
      as.character(inputs$variables[[layout$variable[column]]])[seq_len(nrow(inputs$values))]
    }))
    cbind(codes, (codes == 0 & layout$levels[column] > 0) * match(labels, labels))
  })))
}

#' A list with the remainder of each variance component of a tensor interaction, at unit variance
#' @noRd
compute_tensor_remainders <- function(block, x, z, is_diagonal) {
  pair_splines <- function(...) pair_spline_values(x, z, ..., is_diagonal = is_diagonal)
  margins <- lapply(1:2, function(j) {
    margin <- block$margins[[j]]
    anchors <- block$anchors[[j]]
    remainder <- compute_spline_remainder(margin, x, z, j, is_diagonal)
    list(
      remainder = remainder,
      curve = remainder + pair_splines(j, build_curve_transform(margin, anchors)),
      line = pair_splines(j, as.matrix(compute_greville_points(margin) - mean(anchors)))
    )
  })
  lapply(list_tensor_parts(block), function(is_curved) {
    if (!all(is_curved)) {
      return(margins[is_curved][[1]]$remainder * margins[!is_curved][[1]]$line)
    }
    margins[[1]]$curve * margins[[2]]$curve -
      pair_splines(1:2, block$transform[, block$parts == 1, drop = FALSE])
  })
}

#' `pair_rows()` of the values of some splines under two summands
#' @param indices An integer vector: the margins whose B-splines are multiplied.
#' @param coefficients A numeric matrix with a column for each spline.
#' @noRd
pair_spline_values <- function(x, z, indices, coefficients, is_diagonal) {
  build_matrix <- function(side) {
    list(
      rows = nrow(side$functional$null), cols = nrow(coefficients), threads = get_thread_count(),
      summands = list(list(offset = 0, level_count = 1, margins = side$margins[indices]))
    )
  }
  if (is_diagonal && identical(x, z) && nrow(x$functional$null) > nrow(coefficients)) {
    gram <- list(border = multiply_matrices(coefficients, t(coefficients)), band = matrix(0, 1, 0))
    return(.Call(ffi_compute_row_variances, build_matrix(x), gram))
  }
  evaluate <- function(side) .Call(ffi_apply_model_matrix, build_matrix(side), coefficients)
  pair_rows(evaluate(x), evaluate(z), is_diagonal)
}

#' A kernel less the inner product of its landmark features. For a thin-plate spline, each
#' functional first has its polynomial interpolant at a few landmarks, the `anchors`, subtracted.
#' @noRd
compute_landmark_remainder <- function(block, x, z, is_diagonal) {
  bound <- bind_kernel(block$kernel, block$layout)
  points <- lapply(list(x, z), function(x) build_point_functional(x$functional, x$orders[1]))
  compute_prior <- if (is_diagonal) compute_functional_diagonal else compute_functional_gram
  covariance <- compute_prior(bound, points[[1]], points[[2]]) -
    pair_rows(x$dense, z$dense, is_diagonal)
  space <- build_smooth_polynomials(block, block$layout, Inf)
  if (is.null(space)) {
    return(covariance)
  }
  polynomials <- evaluate_kernel_polynomials(list(polynomial = space), block$centers)
  indices <- solve_side_conditions(polynomials)$anchors
  anchors <- list(inputs = take_inputs(list(inputs = block$centers), indices))
  features <- apply_landmark_map(block, anchors, 0, block$landmark_map)
  interpolation <- qr.solve(polynomials[indices, , drop = FALSE], diag(length(indices)), 1e-12)
  weights <- lapply(points, function(point) {
    apply_polynomial_functional(point, space, block$layout$sd) %*% interpolation
  })
  at_anchors <- compute_functional_gram(bound, anchors, anchors) - tcrossprod(features)
  cross <- Map(function(point, side, weights) {
    compute_functional_gram(bound, point, anchors) - tcrossprod(side$dense, features) -
      weights %*% at_anchors / 2
  }, points, list(x, z), weights)
  covariance - pair_rows(weights[[1]], cross[[2]], is_diagonal) -
    pair_rows(cross[[1]], weights[[2]], is_diagonal)
}

#' The monomials of a polynomial `space` under a functional from `build_point_functional()`
#' @param sd A numeric vector: the standard deviation of each encoded column.
#' @noRd
apply_polynomial_functional <- function(point, space, sd) {
  evaluate <- function(shift) {
    columns <- point$tangent_columns
    point$inputs$values[, columns] <- point$inputs$values[, columns] + shift
    evaluate_kernel_polynomials(list(polynomial = space), point$inputs)
  }
  if (is.null(point$tangent)) {
    return(evaluate(0))
  }
  # A central difference, which is exact up to degree 2, over 1e-4 standard deviations.
  rates <- drop(abs(point$tangent) %*% (1 / (sd + (sd == 0))[point$tangent_columns]))
  step <- 1e-4 / (rates + (rates == 0))
  (evaluate(step * point$tangent) - evaluate(-step * point$tangent)) / (2 * step)
}

#' The remainder's variance in the sum of all the rows of some `functionals`
#'
#' The pairs of distinct rows take quadratic time, so beyond `max_remainder_rows` their mean
#' covariance is estimated from that many rows.
#' @param functionals A batch of functionals.
#' @noRd
compute_remainder_sum_variance <- function(system, functionals) {
  row_count <- nrow(functionals[[1]]$null)
  # Quadratic residues sample the rows without a period, and leave the random seed unchanged.
  sampled <- if (row_count <= max_remainder_rows) {
    seq_len(row_count)
  } else {
    unique(floor((seq_len(max_remainder_rows)^2 * (sqrt(5) - 1) / 2) %% 1 * row_count) + 1)
  }
  count <- length(sampled)
  sides <- lapply(functionals, function(functional) {
    functional$centering <- NULL
    as_sparse_rows(system, subset_functional(functional, sampled))
  })
  covariance <- 0
  for (x in sides) {
    for (z in sides) covariance <- covariance + compute_remainder_covariance(system, x, z)
  }
  own <- sum(diag(covariance))
  pair_ratio <- (row_count - 1) / max(count - 1, 1)
  max((own + (sum(covariance) - own) * pair_ratio) * row_count / max(count, 1), 0)
}
