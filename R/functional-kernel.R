# The kernel between two batches of functionals, x and z, in the form that the C engine evaluates.
#
# A two-sided kernel is a list of terms, each a `weight` times the product of its `base_kernels`.
# Each base kernel has these lists, with one matrix for each side:
#   points           the coordinates that the engine reads
#   tangent_points   the coordinates that have a tangent; for a distance, scaled and shifted to a
#                    common origin
#   directions       the tangents in those coordinates, or `NULL` for a side without derivatives
# The functionals of the two batches are paired in order, and the matrices stack their rows.
# Coordinates common to a whole batch are left out of `points`. Their metric (squared distance or
# inner product) is computed once, and the base kernel `resumes` its sum from there.

#' The engine job for the Gram matrices of paired functionals. For more than one pair, it has a
#' `shared` job for the common metrics.
#' @param x,z Batches of functionals, of equal length.
#' @noRd
build_functional_kernel <- function(bound, x, z) {
  sides <- list(x, z)
  row_counts <- vapply(sides, function(side) nrow(side[[1]]$inputs$values), 1)
  two_sided <- build_two_sided_kernel(bound, sides)
  terms <- two_sided$terms
  for (side in 1:2) {
    derivatives <- differentiate_terms(terms, side)
    if (isTRUE(sides[[side]][[1]]$is_second_order)) {
      derivatives <- differentiate_terms(derivatives, side)
    }
    multiplier <- build_value_weight_term(sides[[side]], side, row_counts)
    terms <- c(if (multiplier$weight != 0) multiply_terms(terms, list(multiplier)), derivatives)
  }
  job <- new_engine_job(terms, row_counts * length(x))
  if (length(x) > 1) job$shared <- new_engine_job(two_sided$shared, row_counts)
  job
}

#' The `value_weight` of one side's `functionals` as a term: a constant, or else an inner product
#' with ones on the other side
#' @noRd
build_value_weight_term <- function(functionals, side, row_counts) {
  weights <- lapply(functionals, function(functional) functional$value_weight %||% 1)
  if (all(lengths(weights) == 1) && all(unlist(weights) == weights[[1]])) {
    return(list(weight = weights[[1]]))
  }
  weights <- as.matrix(unlist(lapply(weights, rep_len, row_counts[side]), use.names = FALSE))
  ones <- matrix(1, row_counts[3 - side] * length(functionals))
  product <- new_inner_product_factor(side, list(points = weights), list(points = ones))
  list(weight = 1, base_kernels = list(product))
}

#' The `terms` of the two-sided kernel, and the `shared` terms that give the common metrics
#' @param sides A list of two batches of equal length.
#' @noRd
build_two_sided_kernel <- function(bound, sides) {
  callbacks <- build_kernel_callbacks(bound, sides[[1]][[1]]$inputs, sides[[2]][[1]]$inputs)
  callback_indices <- cumsum(vapply(bound$base_kernels, function(x) !is.null(x$source), NA))
  base_kernels <- Map(function(base_kernel, callback_index, index) {
    base_kernel$points <- lapply(sides, function(x) base_kernel$features(x[[1]]$inputs$values))
    if (!is.null(base_kernel$source)) base_kernel$source <- callbacks[[callback_index]]
    base_kernel <- add_tangents(base_kernel, sides)
    if (length(sides[[1]]) > 1) split_shared_coordinates(base_kernel, sides, index) else base_kernel
  }, bound$base_kernels, callback_indices, seq_along(callback_indices))
  list(
    terms = lapply(bound$terms, function(term) {
      replace(term, "base_kernels", list(base_kernels[term$base_kernels]))
    }),
    shared = lapply(base_kernels, function(x) list(weight = 1, base_kernels = list(x$shared)))
  )
}

#' A logical matrix: whether each coordinate of a base kernel, in the columns, is computed from each
#' of those encoded `columns` that it sees, in the rows
#' @noRd
find_dependent_coordinates <- function(base_kernel, columns) {
  columns <- intersect(as.integer(columns), base_kernel$columns$index)
  marked <- matrix(0, length(columns), max(base_kernel$columns$index))
  marked[cbind(seq_along(columns), columns)] <- NA
  is.na(base_kernel$features(marked))
}

#' Map a `tangent` in some encoded `columns` to a base kernel's coordinates
#' @param values A numeric matrix: all the encoded columns.
#' @param tangent A number, or a matrix with a column for each of `columns`.
#' @noRd
compute_coordinate_tangents <- function(base_kernel, values, columns, tangent = 1) {
  full_tangent <- array(0, dim(values))
  full_tangent[, columns] <- tangent
  base_kernel$tangents(values, full_tangent)
}

#' Add `tangent_points` and `directions` to a base kernel that has the `points` of each side's first
#' functional. Each pair of functionals contributes only the coordinates that it differentiates.
#' @noRd
add_tangents <- function(base_kernel, sides) {
  pair_columns <- Map(function(x, z) {
    c(x$tangent_columns, z$tangent_columns)
  }, sides[[1]], sides[[2]])
  columns <- intersect(unlist(pair_columns), base_kernel$columns$index)
  if (length(columns) == 0) {
    return(base_kernel)
  }
  if (is.null(base_kernel$tangents)) {
    abort("unsupported", "A custom or precomputed kernel has no derivative.")
  }
  is_dependent <- find_dependent_coordinates(base_kernel, columns)
  coordinates <- lapply(pair_columns, function(own) {
    which(colSums(is_dependent[columns %in% own, , drop = FALSE]) > 0)
  })
  width <- max(lengths(coordinates))
  # A pair with fewer than `width` coordinates is padded with coordinate 1 and a zero tangent.
  index <- matrix(unlist(lapply(coordinates, `[`, seq_len(width))), ncol = width, byrow = TRUE)
  # One pass gives the Jacobian in any columns that have no coordinate in common.
  passes <- if (any(colSums(is_dependent) > 1)) seq_along(columns) else list(seq_along(columns))
  passes <- lapply(passes, function(own) {
    sources <- drop(columns[own] %*% is_dependent[own, , drop = FALSE])
    list(columns = columns[own], sources = array(sources[c(index)], dim(index)))
  })
  index[is.na(index)] <- 1L
  has_tangent <- vapply(sides, function(side) !is.null(side[[1]]$tangent), NA)
  scale <- 1
  origin <- 0
  if (!base_kernel$inner_product) {
    scale <- base_kernel$scale[c(index)]
    reference <- base_kernel$points[[if (has_tangent[1]) 2 else 1]]
    if (nrow(reference) > 0) origin <- reference[1, c(index)]
  }
  stack_pairs <- function(x, origin) {
    n <- nrow(x)
    x <- (x[, c(index), drop = FALSE] - rep(origin, each = n)) * rep(scale, each = n)
    `dim<-`(x, c(n * length(coordinates), width))
  }
  base_kernel$tangent_points <- lapply(base_kernel$points, stack_pairs, origin)
  compute_directions <- function(pass, side) {
    tangents <- lapply(seq_along(side), function(k) {
      get_tangent_columns(side[[k]], pass$sources[k, ])
    })
    jacobian <- compute_coordinate_tangents(base_kernel, side[[1]]$inputs$values, pass$columns)
    stack_pairs(jacobian, 0) * do.call(rbind, tangents)
  }
  base_kernel$directions <- Map(function(side, has_tangent) {
    if (has_tangent) Reduce(`+`, lapply(passes, compute_directions, side))
  }, sides, has_tangent)
  base_kernel
}

#' Restrict a base kernel's `points` to the coordinates that vary within a batch. The others go to
#' its `shared` base kernel, which gives their squared distance or inner product.
#' @param index The base kernel's index in the bound kernel.
#' @noRd
split_shared_coordinates <- function(base_kernel, sides, index) {
  varying_columns <- unlist(lapply(do.call(c, sides), `[[`, "varying_columns"))
  is_varying <- colSums(find_dependent_coordinates(base_kernel, varying_columns)) > 0
  is_factor_code <- rev(seq_along(is_varying)) <= base_kernel$codes
  restrict_kernel <- function(is_kept, points, ...) {
    changes <- list(
      scale = base_kernel$scale[is_kept], codes = sum(is_factor_code[is_kept]), points = points, ...
    )
    replace(base_kernel, names(changes), changes)
  }
  metric <- list(profile = "polynomial", degree = 1, offset = 0)
  if (!base_kernel$inner_product) metric <- new_distance_power(1)
  shared_points <- lapply(base_kernel$points, take_columns, which(!is_varying))
  shared <- replace(restrict_kernel(!is_varying, shared_points), names(metric), metric)
  points <- Map(function(side, first_points) {
    if (!any(is_varying)) {
      return(matrix(0, nrow(first_points) * length(side), 0))
    }
    do.call(rbind, lapply(side, function(functional) {
      values <- functional$inputs$values
      if (!is.null(base_kernel$source_columns)) {
        return(values[, base_kernel$source_columns[is_varying], drop = FALSE])
      }
      equals_first <- is.null(c(functional$varying_columns, side[[1]]$varying_columns))
      (if (equals_first) first_points else base_kernel$features(values))[, is_varying, drop = FALSE]
    }))
  }, sides, base_kernel$points)
  restrict_kernel(is_varying, points, shared = shared, resumes = index)
}

#' An engine job: the kernel `spec`, the coordinates `x` and `z`, and for each base kernel the index
#' of the shared metric that it `resumes`, or 0
#' @param terms A two-sided kernel.
#' @param row_counts A numeric vector: the number of points on each side.
#' @noRd
new_engine_job <- function(terms, row_counts) {
  factors <- lapply(terms, `[[`, "base_kernels")
  base_kernels <- do.call(c, c(list(list()), factors))
  terms <- Map(function(term, count, end) {
    list(weight = term$weight, base_kernels = end - count + seq_len(count))
  }, terms, lengths(factors), cumsum(lengths(factors)))
  if (length(terms) == 0) terms <- list(list(weight = 0, base_kernels = integer()))
  bind_points <- function(side) {
    parts <- lapply(base_kernels, function(base_kernel) base_kernel$points[[side]])
    if (length(parts) == 1) {
      return(parts[[1]])
    }
    do.call(cbind, c(list(matrix(0, row_counts[side], 0)), parts))
  }
  callbacks <- Filter(is.function, lapply(base_kernels, `[[`, "source"))
  list(
    spec = new_kernel_spec(list(base_kernels = base_kernels, terms = terms), callbacks),
    x = bind_points(1), z = bind_points(2),
    resumes = vapply(base_kernels, function(base_kernel) base_kernel$resumes %||% 0, 1)
  )
}
