# Statistics of all the rows that every shard must share before the solve: the null-space basis and
# the loss's starting values.

#' Give the sample design and the encoding the null-space `basis` of all the rows, and the
#' `global_statistics` that `build_problem()` reads in place of a shard's own:
#' * `median`: of the response less its offset, or 0 if it is not needed.
#' * `sums`, `dispersion`: see `compute_start_sums()` and `compute_class_weight_dispersion()`.
#' * `constant`: without an intercept, the least-squares coefficients of a constant in the basis.
#' * `r_factor`: of the weighted null-space columns, if some are aliased.
#' @param design A `design_shards` from `set_encoding()`.
#' @param is_iterative A flag: whether the fit is more than one ridge solve.
#' @param totals The merged `compute_totals()` of the shards, or `NULL` to compute them in a pass.
#' @noRd
add_global_statistics <- function(design, is_iterative, totals = NULL) {
  encoding <- design$context$encoding
  sample_design <- design$sample_design
  null <- sample_design$null
  statistics <- list(median = 0)
  if (!is_well_conditioned(null) || has_start_sums(encoding$loss)) {
    count <- length(null$names)
    totals <- totals %||% reduce_chunks(
      set_identity_basis(design), compute_totals, merge_totals,
      description = "summing the rows"
    )
    sums <- totals$sums
    weighted <- totals$factors$weighted / sqrt(sums$weight / count_rows(design))
    basis <- build_null_basis(null, weighted, 1)
    frame <- get_active_frame(list(data = sample_design$frame, active = sample_design$active))
    design$sample_design$basis <- encode_design(frame, encoding, basis)$basis
    statistics <- list(sums = sums$start, dispersion = sums$weighted_dispersion / sums$weight)
    if (any(basis$aliased)) statistics$r_factor <- weighted
    if (!null$intercept) {
      augmented <- totals$factors$augmented
      columns <- augmented[, seq_len(count), drop = FALSE] %*% basis$transform
      statistics$constant <- qr.coef(qr(columns), augmented[, count + 1])
    }
  }
  design$context$encoding$basis <- design$sample_design$basis["transform"]
  if (is_iterative && null$intercept && encoding$loss$is_regression) {
    statistics$median <- compute_shard_median(design, range(sample_design$y))
  }
  design$context$encoding$global_statistics <- statistics
  design$sample_design$global_statistics <- statistics
  design
}

#' A `design_shards` whose shards are encoded as `compute_totals()` requires
#' @noRd
set_identity_basis <- function(design) {
  count <- length(design$sample_design$null$names)
  design$context$encoding$basis$transform <- diag(1, count, count)
  design$context$encoding$global_statistics <- list(constant = numeric(count))
  design
}

#' Whether `build_problem()` starts a loss from `compute_start_sums()` or discounts class weights
#' @noRd
has_start_sums <- function(loss) {
  loss$has_deviance && !loss$is_regression
}

#' The R factor of the unpivoted QR decomposition. Factors of row blocks merge by stacking (TSQR).
#' @noRd
compute_r_factor <- function(columns) {
  if (ncol(columns) == 0) columns[0, , drop = FALSE] else qr.R(qr(columns, tol = 0))
}

#' One shard's `sums`, and the R `factors` of its `weighted` null-space columns and of the
#' unweighted ones `augmented` with a constant
#' @param design An `rkhs_design` whose basis is the null space's own columns.
#' @noRd
compute_totals <- function(design) {
  columns <- design$basis$basis
  weight <- sum(design$weights)
  augmented <- if (design$null$intercept) matrix(0, 0, 0) else cbind(columns, 1)
  list(
    factors = list(
      weighted = compute_r_factor(columns * sqrt(design$weights)),
      augmented = compute_r_factor(augmented)
    ),
    sums = list(
      weight = weight,
      weighted_dispersion = weight * compute_class_weight_dispersion(design$outcome),
      start = if (has_start_sums(design$loss)) build_problem(design$loss, design)[[1]]$sums
    )
  )
}

merge_totals <- function(a, b) {
  factors <- lapply(Map(rbind, a$factors, b$factors), compute_r_factor)
  list(factors = factors, sums = add_recursively(a$sums, b$sums))
}

# Each pass narrows the interval that contains the median by up to this factor.
median_bin_count <- 2^14

#' The exact median of the response less its offset, by histogram refinement
#' @param design A `design_shards` from `set_encoding()`.
#' @param interval Two numbers: an initial estimate of the range, which need not contain the median.
#' @noRd
compute_shard_median <- function(design, interval) {
  fraction <- seq_len(median_bin_count) / median_bin_count
  repeat {
    breaks <- unique(sort(c(interval, (1 - fraction) * interval[1] + fraction * interval[2])))
    bins <- reduce_chunks(
      design, compute_response_histogram, merge_histograms, breaks,
      description = "finding the median"
    )
    total <- sum(bins$count)
    ranks <- c(ceiling(total / 2), floor(total / 2) + 1)
    middle <- findInterval(ranks - 1, cumsum(bins$count)) + 1
    if (middle[1] != middle[2]) {
      return(mean(c(bins$max[middle[1]], bins$min[middle[2]])))
    }
    interval <- c(bins$min[middle[1]], bins$max[middle[1]])
    if (interval[1] == interval[2]) {
      return(interval[1])
    }
  }
}

#' The `count`, `min` and `max` of a design's `y` in each bin, with an unbounded bin at each end
#' @noRd
compute_response_histogram <- function(design, breaks) {
  y <- sort(as.double(design$y))
  bin <- findInterval(y, breaks) + 1
  count <- length(breaks) + 1
  list(
    count = as.double(tabulate(bin, count)), min = replace(rep(Inf, count), rev(bin), rev(y)),
    max = replace(rep(-Inf, count), bin, y)
  )
}

merge_histograms <- function(a, b) {
  list(count = a$count + b$count, min = pmin(a$min, b$min), max = pmax(a$max, b$max))
}
