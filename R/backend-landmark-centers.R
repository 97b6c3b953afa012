# The centres of a landmark fit, and the features that they give.

#' @param landmarks As in `fit_rkhs()`.
#' @noRd
is_landmark_count <- function(landmarks) {
  is.atomic(landmarks) && length(landmarks) == 1 && is.null(dim(landmarks))
}

#' The user's points as the kernel's inputs, with the points themselves as `given`
#' @param points As `landmarks` in `fit_rkhs()`.
#' @noRd
read_centers <- function(points, design) {
  layout <- design$layout
  if (any(layout$gram)) {
    abort("argument", "With a precomputed kernel, `landmarks` must be a count.")
  }
  space <- list(reader = extract_kernel_reader(design$reader, design$frame), layout = layout)
  variables <- read_newdata(space, points, "landmarks")$kernel
  if (count_variable_rows(variables) == 0) abort("no_rows", "`landmarks` has no rows.")
  centers <- encode_inputs(copy_complete_variables(variables, layout, "landmarks"), layout)
  if (inherits(points, "data.table")) points <- as.data.frame(points)
  c(centers, list(given = copy_columns(points)))
}

#' At most `count` of a design's rows as the kernel's inputs. They are pivots drawn from a sample,
#' and so fewer if fewer span the rest to rounding error, unless the count `is_fixed`.
#' @param count A number of centres.
#' @param is_fixed A flag.
#' @noRd
draw_centers <- function(count, design, settings, is_fixed) {
  sample <- sample_center_candidates(count, design, settings)
  n <- length(sample$weights)
  count <- min(count, n)
  engine <- c(
    new_kernel_operator(sample$bound, sample$inputs, settings$control)$engine,
    list(weights = sample$weights, shuffle = seq_len(n), basis = build_pivoting_basis(sample))
  )
  rows <- check_solver_status(
    .Call(ffi_draw_pivots, engine, count) %||% list(failure = "not_finite")
  )
  # A spline's centres lose a dimension to each of its polynomials.
  if (!is_fixed) count <- min(length(rows) + ncol(engine$basis) + (length(rows) == 0), count)
  if (length(rows) < count) {
    distinct <- if (any(design$layout$object)) {
      seq_len(n)
    } else {
      group_equal_rows(sample$inputs$values)
    }
    spare <- which(!duplicated(distinct) & !distinct %in% distinct[rows])
    rows <- c(rows, take_evenly(spare, count - length(rows)))
  }
  take_inputs(sample, rows)
}

#' A sample of a design to draw centres from. It is as large as is quick, and includes the rows that
#' a sample would miss at great cost: heavy ones, and one for each level of a factor.
#' @param count A number of centres.
#' @noRd
sample_center_candidates <- function(count, design, settings) {
  affordable_size <- settings$control$max_memory / (24 * (count + 128))
  size <- min(max(5 * count, min(2e10 / count^2, 2.5e7 / count, 1e5)), affordable_size)
  sampled <- sample_rows(design, max(size, count))
  shuffle <- design$shuffle %||% compute_row_order(design)
  expansion_factor <- length(shuffle) / length(sampled)
  heavy <- shuffle[design$weights[shuffle] > expansion_factor * stats::median(design$weights)]
  coded <- lapply(design$bound$base_kernels, function(base_kernel) {
    base_kernel$columns$index[base_kernel$columns$levels > 0]
  })
  firsts <- lapply(sort(unique(unlist(coded))), function(column) {
    shuffle[!duplicated(design$inputs$values[shuffle, column])]
  })
  certain <- unique(c(take_evenly(heavy, length(sampled) %/% 2), unlist(firsts)))
  rows <- union(sampled, certain)
  subset_rows(design, rows, design$weights[rows] * ifelse(rows %in% certain, 1, expansion_factor))
}

#' What a spline kernel needs projected out before it has a Cholesky factor: the null space, made
#' orthonormal under the weights. For any other kernel, no columns.
#' @noRd
build_pivoting_basis <- function(design) {
  basis <- design$basis$basis
  if (is.null(design$null$polynomial)) {
    return(basis[, 0, drop = FALSE])
  }
  t(whiten(factorize_precision(crossprod(sqrt(design$weights) * basis)), t(basis)))
}

#' The polynomials that a spline kernel leaves unpenalised, at some inputs
#' @param null A list: a design's null space.
#' @param inputs A list from `encode_inputs()`.
#' @noRd
evaluate_kernel_polynomials <- function(null, inputs) {
  build_null_matrix(list(intercept = TRUE, polynomial = null$polynomial), inputs$values, NULL)
}

#' The centres that are `kept`, and a `transform` T such that the features K(x, kept) T span the
#' same functions as all the centres and have the identity as their penalty. T is upper triangular,
#' but for a row on top for each of a spline kernel's polynomials.
#' @param design A list with the `bound` kernel and the `null` space.
#' @param centers A list from `encode_inputs()`.
#' @noRd
build_landmark_features <- function(design, centers, control) {
  gram <- check_kernel_values(compute_kernel_matrix(design$bound, centers))
  sizes <- diag(gram)
  side <- list(anchors = integer(), others = seq_along(sizes), weights = gram[0, , drop = FALSE])
  if (!is.null(design$null$polynomial)) {
    side <- solve_side_conditions(evaluate_kernel_polynomials(design$null, centers))
    sizes <- rep(max(abs(gram)), length(side$others))
    half <- side$weights
    half <- crossprod(half, gram[side$anchors, side$others, drop = FALSE] -
      gram[side$anchors, side$anchors, drop = FALSE] %*% half / 2)
    gram <- gram[side$others, side$others, drop = FALSE] - half - t(half)
  }
  threads <- get_thread_count(control)
  found <- compute_pivoted_cholesky(gram, sizes, threads)
  inverse <- .Call(ffi_invert_upper, t(found$factor[found$pivots, , drop = FALSE]), threads)
  list(
    kept = c(side$anchors, side$others[found$pivots]),
    transform = rbind(-side$weights[, found$pivots, drop = FALSE] %*% inverse, inverse)
  )
}

#' A spline's coefficients must be orthogonal to its polynomials. So a few `anchors` take up what
#' the `others` leave, by the `weights` with which they interpolate a polynomial at each other.
#' @param polynomials A matrix with a row for each centre.
#' @noRd
solve_side_conditions <- function(polynomials) {
  decomposition <- qr(t(polynomials), LAPACK = TRUE)
  upper <- qr.R(decomposition)
  first <- seq_len(sum(abs(diag(upper)) > 1e-9 * abs(upper[1])))
  list(
    anchors = decomposition$pivot[first], others = decomposition$pivot[-first],
    weights = backsolve(upper, upper[first, -first, drop = FALSE], length(first))
  )
}

#' Give a problem what `as_features()` reads in C
#' @param problem A list with the rows' coordinates, `x`.
#' @param design A list with the `bound` kernel and its `inputs`.
#' @param centers A list from `encode_inputs()`.
#' @param features A list from `build_landmark_features()`.
#' @noRd
add_landmark_features <- function(problem, design, centers, features) {
  kept <- take_inputs(list(inputs = centers), features$kept)
  problem$kernel <- new_kernel_spec(
    design$bound, build_kernel_callbacks(design$bound, design$inputs, kept)
  )
  problem$landmarks <- list(
    x = compute_kernel_coordinates(design$bound, kept), transform = features$transform
  )
  problem
}
