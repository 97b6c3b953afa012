# Nearest neighbours in a kernel's own metric, and Gaussian conditionals on them. A matrix of
# `neighbors` has a column for each target, with indices that count from 0, and -1 for none.

#' Whether nearness in a bound kernel's coordinates implies correlation, as `new_metric_points()`
#' assumes: `NULL` if so, and otherwise a string that says why not
#' @noRd
check_neighbor_metric <- function(bound) {
  get_field <- function(name) lapply(bound$base_kernels, `[[`, name)
  if (count_external_kernels(bound) > 0) {
    "A custom or precomputed kernel has no metric in which to find neighbours."
  } else if (any(unlist(get_field("null_order")) > 0)) {
    "A spline kernel is not a covariance, so it has no conditionals on neighbours."
  } else if (length(unlist(get_field("spread"))) == 0) {
    "Neighbours need a kernel with a lengthscale, such as `kernel_matern()`."
  }
}

#' The indices of the encoded columns that some of a bound kernel's base kernels read
#' @noRd
list_kernel_columns <- function(bound) {
  unique(unlist(lapply(bound$base_kernels, function(x) x$columns$index)))
}

#' The least order `nu` of the Matern base kernels that read all of a kernel's columns, or `Inf`
#' @noRd
get_matern_order <- function(bound) {
  column_count <- length(list_kernel_columns(bound))
  min(Inf, unlist(lapply(bound$base_kernels, function(x) {
    if (length(x$columns$index) == column_count) {
      switch(x$profile, laplace = 0.5, matern_3_2 = 1.5, matern_5_2 = 2.5, matern = x$offset)
    }
  })))
}

#' The points that `as_metric_points()` reads in C. Their squared distance is, up to a factor, the
#' sum of the base kernels' own. Coordinates of an inner product only break its ties.
#' @param coordinates A matrix from `compute_kernel_coordinates()`.
#' @noRd
new_metric_points <- function(bound, coordinates) {
  collect <- function(get_values) {
    unlist(lapply(bound$base_kernels, function(x) rep_len(get_values(x), length(x$scale))))
  }
  is_distance <- collect(function(x) !x$inner_product)
  is_code <- collect(function(x) rev(seq_along(x$scale)) <= x$codes)
  scales <- abs(collect(function(x) x$scale)) * is_distance
  # Rounding error in a column's standard deviation must not break the ties of a regular grid.
  scales <- signif(scales / max(scales, .Machine$double.xmin), metric_digits)
  scales[!is_distance] <- inner_product_metric_scale
  x <- coordinates * rep(scales * (1 + is_code), each = nrow(coordinates))
  if (!all(is.finite(x))) {
    abort("not_finite", "The kernel's coordinates overflow on these data. Rescale the predictors.")
  }
  list(x = x, caps = ifelse(is_code, scales^2, Inf))
}

#' @param points A list from `new_metric_points()`.
#' @param rows An integer vector.
#' @noRd
take_metric_points <- function(points, rows) {
  replace(points, "x", list(take_rows(points$x, rows)))
}

#' The distinct points, or *sites*, in maximin order, which runs from coarse to fine: the `rows`
#' that represent them, and the `sites` of all rows. The order of the rows does not affect it.
#' @inheritParams take_metric_points
#' @noRd
order_sites <- function(points) {
  x <- points$x
  sorted <- do.call(order, c(lapply(seq_len(ncol(x)), function(j) x[, j]), method = "radix"))
  is_first <- c(TRUE, rowSums(take_rows(x, sorted[-1]) != take_rows(x, sorted[-nrow(x)])) > 0)
  rows <- sorted[is_first]
  ordering <- .Call(ffi_order_maximin, take_metric_points(points, rows))
  list(rows = rows[ordering], sites = order(ordering)[cumsum(is_first)][order(sorted)])
}

#' The `neighbors` of some `rows` among the points before them
#' @inheritParams take_metric_points
#' @param count A count: the most neighbours.
#' @noRd
find_predecessors <- function(points, count, threads, rows = seq_len(nrow(points$x))) {
  point_count <- nrow(points$x)
  searches <- list(
    counts = as.integer(max(min(count, point_count - 1), 1)), limits = point_count,
    query_limits = rows - 1L
  )
  .Call(ffi_find_neighbors, points, take_metric_points(points, rows), searches, threads)$neighbors
}

#' The `neighbors` of new points, and an `order` in which consecutive ones are near
#'
#' Beside a large gap, the nearest sites are one cluster on its edge. So each new point also gets a
#' few of the nearest in every coarser subset, which is a prefix of the maximin order.
#' @param points,queries Lists from `new_metric_points()`. The first is in maximin order.
#' @param count A count: the nearest neighbours. One less than all the points stands for all.
#' @noRd
find_multiscale_neighbors <- function(points, queries, count, threads) {
  point_count <- nrow(points$x)
  searches <- list(counts = point_count, limits = point_count)
  if (count < point_count - 1) {
    coarse_count <- ceiling(coarse_neighbor_fraction * count)
    ratio <- max((point_count / coarse_count)^(1 / (max_coarse_levels + 0.5)), min_level_ratio)
    level_count <- max(floor(log(point_count / coarse_count, ratio)), 0)
    searches <- list(
      counts = c(count, rep(coarse_count, level_count)),
      limits = ceiling(point_count / ratio^(0:level_count))
    )
  }
  .Call(ffi_find_neighbors, points, queries, lapply(searches, as.integer), threads)
}

#' The `weights` of each target's conditional mean, shaped as its `neighbors`, and its conditional
#' `variances`, under the kernel plus a `nugget`
#' @param coordinates,targets Matrices from `compute_kernel_coordinates()`.
#' @param cross `NULL`, or a matrix shaped as `neighbors`: covariances to use in place of the
#'   targets'. The variances are then meaningless.
#' @noRd
compute_conditionals <- function(bound, coordinates, targets, neighbors, nugget, threads,
                                 cross = NULL) {
  job <- list(
    kernel = new_kernel_spec(bound, list()), x = coordinates, targets = targets,
    neighbors = neighbors, nugget = nugget, threads = threads, cross = cross
  )
  c(list(neighbors = neighbors), .Call(ffi_compute_conditionals, job)[c("weights", "variances")])
}

#' Vecchia's approximation of a kernel at some points. It has the fields of `order_sites()`, and:
#'   precision       the `compute_conditionals()` of each site on its nearest predecessors, which
#'                   are a sparse Cholesky factor of the inverse kernel matrix
#'   mean_variance   the mean of the kernel's diagonal
#'   nugget          the variance added to that diagonal: the least that gives an accurate factor
#' @param count A count: the most neighbours.
#' @noRd
approximate_kernel <- function(bound, coordinates, count, threads) {
  points <- new_metric_points(bound, coordinates)
  ordering <- order_sites(points)
  coordinates <- take_rows(coordinates, ordering$rows)
  coarse <- take_rows(coordinates, seq_len(min(nrow(coordinates), magnitude_sample_size)))
  spec <- new_kernel_spec(bound, list())
  mean_variance <- mean(.Call(ffi_compute_kernel_diagonal, spec, coarse, coarse))
  neighbors <- find_predecessors(take_metric_points(points, ordering$rows), count, threads)
  is_stable <- get_matern_order(bound) <= max_rough_order || count >= nrow(coordinates) - 1
  for (nugget in pmax(relative_nuggets * mean_variance, .Machine$double.xmin)) {
    precision <- compute_conditionals(bound, coordinates, coordinates, neighbors, nugget, threads)
    if (is_stable || has_accurate_factor(precision, mean_variance)) break
  }
  c(ordering, list(precision = precision, mean_variance = mean_variance, nugget = nugget))
}

#' Whether a typical system in a `precision` converges quickly under its incomplete Cholesky factor.
#' A smooth kernel with too small a nugget has large conditional weights, which spoil that factor.
#' @param mean_variance A number, as in `approximate_kernel()`.
#' @noRd
has_accurate_factor <- function(precision, mean_variance) {
  ones <- rep(1, length(precision$variances))
  problem <- list(
    precision = precision, sites = seq_along(ones), mean_variance = mean_variance,
    max_steps = factor_probe[["max_steps"]], lambda_guess = 0, accepts_guess = FALSE
  )
  lambda <- factor_probe[["relative_lambda"]] * mean_variance
  is.null(.Call(ffi_factorize_sites, problem, ones, lambda, sin(seq_along(ones)))$failure)
}

#' R x, R'x or R^-1 x, for the sparse root R of the covariance R R' that has a given `precision`
#' @param x A numeric vector or matrix.
#' @param operation A string.
#' @noRd
apply_sparse_root <- function(precision, x, operation = "root") {
  code <- match(operation, c("root", "transpose", "inverse")) - 1
  .Call(ffi_apply_sparse_root, precision, x, code)
}

#' For each target of some `conditionals`, the weighted sum of its neighbours' rows of `x`
#' @noRd
gather_neighbors <- function(conditionals, x) {
  .Call(ffi_gather_neighbors, conditionals, x)
}

#' The transpose of `gather_neighbors()`: a matrix with a row for each of `point_count` points
#' @param x A numeric vector or matrix, with a row for each target.
#' @noRd
scatter_neighbors <- function(conditionals, x, point_count) {
  .Call(ffi_scatter_neighbors, conditionals, x, point_count)
}

#' The `conditionals` of some `targets`
#' @param targets An integer vector.
#' @noRd
take_conditionals <- function(conditionals, targets) {
  list(
    neighbors = conditionals$neighbors[, targets, drop = FALSE],
    weights = conditionals$weights[, targets, drop = FALSE],
    variances = conditionals$variances[targets]
  )
}

#' The increasing indices, from 1, of the points that are among some `neighbors`
#' @noRd
list_neighbors <- function(neighbors) {
  sort(unique(neighbors[neighbors >= 0])) + 1L
}

#' Some `conditionals` whose neighbours index `points`, an increasing vector that has them all
#' @noRd
reindex_neighbors <- function(conditionals, points) {
  conditionals$neighbors[] <- match(conditionals$neighbors, points - 1L, 0L) - 1L
  conditionals
}
