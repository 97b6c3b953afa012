# Linear functionals of f. Estimates, standard errors and marginal effects are all built on them.
#
# A `linear_functional` is a list that describes one functional for each of its rows:
#   L f = value_weight * f(x) + tangent' grad f(x).
# Only `inputs` and `null` are required. With only those it is the point evaluation f(x).
#   inputs            the encoded x
#   null              a matrix: L applied to each of the null space's columns
#   value_weight      a number, or one for each row; `NULL` stands for 1
#   tangent           a matrix: the direction of differentiation, in the `tangent_columns` of x
#   is_second_order   whether that derivative is taken twice; such a functional has no variance
#   bound             a summand of the bound kernel, if L applies only to that term of g
#   summand_index     the index of that summand
#   centering         a functional whose mean over its rows is subtracted from every row
#   blocks            under the multinomial loss, a summand of L for each class contrast
#   terms             in an additive model, the indices of the terms that L applies to
#   varying_columns   the columns of x that may differ between the functionals of a batch
# A batch is a list of functionals with the same row count, `is_second_order` and `bound`. Either
# all have tangents and the same `inputs`, or none has a tangent.

#' The point evaluations of f at the rows of `frame`, which has no missing values
#' @param strict A flag: whether an unknown factor level is an error.
#' @noRd
build_value_functional <- function(fit, frame, strict = FALSE) {
  rows <- if (length(frame$kernel) == 0) frame$rows
  inputs <- encode_inputs(frame$kernel, fit$layout, rows, strict)
  user_terms <- if (length(frame$null) > 0) build_terms_matrix(fit$null, frame$null, strict)
  list(inputs = inputs, null = build_null_matrix(fit$null, inputs$values, user_terms))
}

#' The bound kernel of one summand of `kernel`, which is its only one unless it is a sum
#' @noRd
bind_summand <- function(kernel, index, layout) {
  if (inherits(kernel, "kernel_sum")) kernel$parts <- kernel$parts[index]
  bind_kernel(kernel, layout)
}

is_point_evaluation <- function(functional) {
  is.null(functional$value_weight) && is.null(functional$tangent)
}

#' The functional `value_weight * value + slope_weight * derivative`
#' @param value,derivative Point evaluations and derivatives at the same rows.
#' @param value_weight,slope_weight Numeric vectors.
#' @noRd
combine_functionals <- function(value, value_weight, derivative = NULL, slope_weight = 0) {
  list(
    inputs = value$inputs, varying_columns = value$varying_columns, value_weight = value_weight,
    tangent_columns = derivative$tangent_columns,
    tangent = if (!is.null(derivative)) slope_weight * derivative$tangent,
    null = value_weight * value$null + slope_weight * (derivative$null %||% 0)
  )
}

#' A functional without blocks, times a number
#' @noRd
scale_functional <- function(functional, factor) {
  functional$value_weight <- factor * (functional$value_weight %||% 1)
  functional$null <- factor * functional$null
  if (!is.null(functional[["tangent"]])) functional$tangent <- factor * functional$tangent
  functional
}

#' An orthonormal basis, in columns, of the vectors over the classes that sum to zero
#' @noRd
build_class_contrasts <- function(loss) {
  contrasts <- unname(stats::contr.helmert(length(loss$classes)))
  sweep(contrasts, 2, sqrt(colSums(contrasts^2)), "/")
}

#' `combine_functionals()` for any fit. Under the multinomial loss the weights are matrices with a
#' column for each class, and the result is a sum over the classes' functions.
#' @noRd
combine_class_functionals <- function(fit, value, value_weight, derivative = NULL,
                                      slope_weight = 0 * value_weight) {
  if (!is.matrix(value_weight)) {
    return(combine_functionals(value, value_weight, derivative, slope_weight))
  }
  value$blocks <- lapply(asplit(build_class_contrasts(fit$loss), 2), function(contrast) {
    combine_functionals(
      value, drop(value_weight %*% contrast), derivative, drop(slope_weight %*% contrast)
    )
  })
  value
}

get_functional_blocks <- function(functional) {
  functional$blocks %||% list(functional)
}

#' A functional's `tangent` in the encoded `columns`, with zeros outside its `tangent_columns`
#' @noRd
get_tangent_columns <- function(functional, columns) {
  if (identical(as.integer(columns), functional$tangent_columns)) {
    return(functional$tangent)
  }
  padded <- cbind(functional$tangent, numeric(nrow(functional$tangent)))
  padded[, match(columns, functional$tangent_columns, ncol(padded)), drop = FALSE]
}

#' Some `rows` of a functional, whose blocks share one copy of the `inputs`
#' @noRd
subset_functional <- function(functional, rows, inputs = take_inputs(functional, rows)) {
  for (field in c(if (length(functional$value_weight) > 1) "value_weight", "tangent", "null")) {
    if (!is.null(functional[[field]])) functional[[field]] <- take_rows(functional[[field]], rows)
  }
  if (!is.null(functional$blocks)) {
    functional$blocks <- lapply(functional$blocks, subset_functional, rows, inputs)
  }
  replace(functional, "inputs", list(inputs))
}

#' One functional with the rows of all of some `functionals`, which have no `centering`
#' @param functionals A list. Either all have tangents, or none has; and likewise blocks.
#' @noRd
bind_functionals <- function(functionals,
                             inputs = bind_inputs(lapply(functionals, `[[`, "inputs"))) {
  stacked <- functionals[[1]]
  if (length(functionals) == 1) {
    return(replace(stacked, "inputs", list(inputs)))
  }
  collect <- function(field) lapply(functionals, `[[`, field)
  stacked$null <- do.call(rbind, collect("null"))
  weights <- lapply(collect("value_weight"), `%||%`, 1)
  if (any(lengths(weights) != 1) || length(unique(weights)) > 1) {
    stacked$value_weight <- unlist(Map(rep_len, weights, lapply(collect("null"), nrow)))
  }
  if (!is.null(stacked[["tangent"]])) {
    columns <- stacked$tangent_columns <- sort(unique(unlist(collect("tangent_columns"))))
    stacked$tangent <- do.call(rbind, lapply(functionals, get_tangent_columns, columns))
  }
  for (b in seq_along(stacked$blocks)) {
    stacked$blocks[[b]] <- bind_functionals(lapply(collect("blocks"), `[[`, b), inputs)
  }
  replace(stacked, "inputs", list(inputs))
}

#' Bind the rows of a list of encoded `inputs`
#' @noRd
bind_inputs <- function(inputs) {
  collect <- function(field) unname(lapply(inputs, `[[`, field))
  variables <- do.call(Map, c(list(list), collect("variables")))
  # `c()` of a factor and text would give the factor's codes.
  variables <- lapply(variables, function(parts) {
    if (!all(vapply(parts, is.factor, NA))) {
      parts <- lapply(parts, function(x) if (is.factor(x)) as.character(x) else x)
    }
    do.call(if (length(dim(parts[[1]])) == 2) rbind else c, parts)
  })
  list(
    values = do.call(rbind, collect("values")), variables = variables,
    rows = unlist(collect("rows"))
  )
}

#' The Gram matrix of two functionals: `x` applied to the kernel's first argument, and `z` to its
#' second
#' @noRd
compute_functional_gram <- function(bound, x, z) {
  job <- build_functional_kernel(bound, list(x), list(z))
  .Call(ffi_compute_kernel_matrix, job$spec, job$x, job$z, get_thread_count())
}

#' The diagonal of `compute_functional_gram()`
#' @noRd
compute_functional_diagonal <- function(bound, x, z) {
  job <- build_functional_kernel(bound, list(x), list(z))
  .Call(ffi_compute_kernel_diagonal, job$spec, job$x, job$z)
}

#' A list with the Gram matrix of `x[[k]]` and `z[[k]]` times `v`, for each k. No matrix is stored.
#' @param x,z Batches of functionals. One of length 1 is recycled.
#' @param v A numeric vector or matrix.
#' @noRd
apply_functional_gram <- function(bound, x, z, v) {
  count <- max(length(x), length(z))
  if (count == 1 && is_point_evaluation(x[[1]]) && is_point_evaluation(z[[1]])) {
    return(list(apply_kernel_matrix(bound, x[[1]]$inputs, z[[1]]$inputs, v)))
  }
  x <- rep_len(x, count)
  z <- rep_len(z, count)
  # Each stacked coordinate takes about 2 MB. A custom kernel has no metric for a batch to share.
  chunk_size <- ceiling(2^18 / max(nrow(x[[1]]$inputs$values), NROW(v), 1))
  if (count_external_kernels(bound) > 0) chunk_size <- 1
  do.call(c, lapply(split_indices(count, chunk_size), function(chunk) {
    job <- build_functional_kernel(bound, x[chunk], z[chunk])
    if (length(chunk) == 1) {
      return(list(.Call(ffi_apply_kernel, job$spec, job$x, job$z, v, get_thread_count())))
    }
    products <- .Call(ffi_apply_batch, job, job$shared, length(chunk), v, get_thread_count())
    lapply(split_indices(ncol(products), NCOL(v)), take_columns, values = products)
  }))
}

#' Apply a functional to each monomial of a polynomial kernel. Complex-step differentiation gives
#' the derivatives to machine precision.
#' @noRd
compute_functional_features <- function(bound, functional) {
  base_kernel <- bound$base_kernels[[1]]
  inputs <- functional$inputs
  compute_values <- function() {
    values <- compute_polynomial_features(base_kernel, compute_kernel_coordinates(bound, inputs))
    if (is.null(functional$value_weight)) values else functional$value_weight * values
  }
  if (length(functional$tangent_columns) == 0) {
    return(compute_values())
  }
  slopes <- compute_coordinate_tangents(
    base_kernel, inputs$values, functional$tangent_columns, functional$tangent
  )
  if (base_kernel$degree != 1 || base_kernel$offset != 0) {
    step <- 2^-200
    points <- compute_kernel_coordinates(bound, inputs) + 1i * step * slopes
    slopes <- Im(compute_polynomial_features(base_kernel, points)) / step
  }
  if (identical(functional$value_weight, 0)) slopes else slopes + compute_values()
}
