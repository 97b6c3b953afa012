# The data of the block likelihood: a squared-loss problem on sites, and blocks of its rows.

#' The `design` and `settings` of a squared-loss fit that stands for the fit to some rows
#' @param rows An integer vector.
#' @noRd
build_surrogate_problem <- function(design, settings, rows) {
  response <- build_surrogate(settings$loss, design)
  design$y <- response$y
  design$responses <- if (NCOL(design$y) > 1) as.character(seq_len(ncol(design$y)))
  tuning <- settings$tuning
  # REML that the user names keeps its formula, which has no prior and pools no sites.
  criterion <- if (!tuning$is_default && tuning$criterion == "reml") "reml"
  tuning <- resolve_criterion(new_tuning(NULL, NULL, criterion, NULL), loss_squared())
  tuning$pools_sites <- tuning$is_default && has_new_inputs(design)
  list(
    design = subset_rows(design, rows, response$weights[rows]),
    settings = list(
      kernel = settings$kernel, loss = loss_squared(), solver = "exact", compare = FALSE,
      control = settings$control, tuning = tuning, is_surrogate = TRUE
    )
  )
}

#' The surrogate problem with a row for each site, sorted by the response. It has:
#'   design        whose `y` is a matrix
#'   adjustment    from `new_criterion_adjustment()`
#'   block_size    the most rows in a block
#'   max_block_counts   the most samples and neighbourhoods
#'   lambda        the user's, if it applies to this problem; otherwise `NULL`
#'   can_hold_out  from `can_hold_out_sites()`
#'   cache         an environment for the `workspace` of `evaluate_blocks()`
#'   control, report   an `rkhs_control`, and a function from `new_progress_reporter()`
#' `search_fine_detail()` may add a `local_kernel`.
#' @noRd
build_block_data <- function(design, settings) {
  surrogate <- build_surrogate_problem(design, settings, design$shuffle)
  tuning <- surrogate$settings$tuning
  data <- if (tuning$pools_sites) {
    collapse_sites(surrogate$design, tuning)[c("design", "adjustment")]
  } else {
    adjustment <- settings$tuning$adjustment %||% new_criterion_adjustment(tuning)
    list(design = surrogate$design, adjustment = adjustment)
  }
  y <- as.matrix(data$design$y)
  responses <- take_evenly(seq_len(ncol(y)), max_block_responses)
  data$design$y <- take_columns(y, responses)
  data$adjustment$prior_rss <- rep_len(data$adjustment$prior_rss, ncol(y))[responses]
  lambda <- settings$tuning$lambda
  c(data, list(
    # The null space takes a contrast from every block for each of its columns.
    block_size = min(base_block_size + 2 * max(ncol(design$basis$basis) - 1, 0), max_block_size),
    lambda = if (is_ridge_solve(settings) && length(lambda) == 1) lambda,
    can_hold_out = can_hold_out_sites(design), max_block_counts = max_block_counts,
    cache = new.env(), control = settings$control,
    report = new_progress_reporter(settings$control)
  ))
}

#' Blocks of equal size, as a list of row indices. First come systematic samples, which between them
#' cover the rows unless those are many. Then come *neighbourhoods*, each the nearest neighbours of
#' one row, which show detail finer than a sample's spacing.
#' @param data A list from `build_block_data()`. If it has a `local_kernel`, that defines the
#'   neighbours, and no samples are taken.
#' @param kernel A kernel with numbers for its lengthscales, which define the neighbours.
#' @param rows An integer vector: the rows to draw from.
#' @param size A count: the most rows in a block.
#' @noRd
select_blocks <- function(data, kernel, rows = seq_along(data$design$weights),
                          size = data$block_size) {
  size <- min(size, length(rows))
  is_local <- !is.null(data$local_kernel)
  # Larger blocks are fewer, so that all take about the same memory.
  max_counts <- ceiling(data$max_block_counts * (base_block_size / data$block_size)^2)
  count <- length(rows) %/% (size * if (is_local) 1 else blocks_per_neighbourhood)
  count <- min(count, max_counts[["neighbourhoods"]])
  seeds <- rows[ceiling((seq_len(count) - 0.5) * length(rows) / count)]
  distances <- if (count > 0 && length(rows) >= 2 * size) {
    compute_scaled_distances(data$design, data$local_kernel %||% kernel, rows, seeds)
  }
  # Rounding error must not break the ties of a regular grid.
  neighbourhoods <- lapply(seq_len(count * !is.null(distances)), function(k) {
    rows[.Call(ffi_order, signif(distances[, k], 8))[seq_len(size)]]
  })
  if (is_local && length(neighbourhoods) > 0) {
    return(neighbourhoods)
  }
  count <- min(ceiling(length(rows) / size), max_counts[["samples"]])
  classes <- if (count * size < length(rows)) data$design$outcome$response
  ends <- cumsum(
    compute_sampling_weights(if (is.factor(classes)) classes[rows], length(rows), size)
  )
  samples <- lapply(seq_len(count), function(k) {
    rows[findInterval((seq_len(size) - (k - 0.5) / count) * ends[length(rows)] / size, ends) + 1]
  })
  c(samples, neighbourhoods)
}

#' Each row's relative probability of being in a sample of `size`. It is 1, or more for a class that
#' would otherwise have too few rows there; but no row can be drawn twice.
#' @param classes A factor, or `NULL`.
#' @param row_count,size Counts.
#' @noRd
compute_sampling_weights <- function(classes, row_count, size) {
  if (is.null(classes)) {
    return(rep(1, row_count))
  }
  counts <- tabulate(classes)
  min_count <- min_class_fraction * row_count / sum(counts > 0)
  pmax(pmin(min_count / counts, row_count / size), 1)[as.integer(classes)]
}

#' The distances between two sets of rows in lengthscales, summed over the base kernels that have
#' one; or `NULL` if none has
#' @param rows,other_rows Integer vectors.
#' @noRd
compute_scaled_distances <- function(design, kernel, rows, other_rows) {
  base_kernels <- bind_kernel(kernel, design$layout)$base_kernels
  base_kernels <- Filter(function(base_kernel) !is.null(base_kernel$spread), base_kernels)
  if (length(base_kernels) > 0) {
    bound <- list(
      base_kernels = lapply(base_kernels, utils::modifyList, new_distance_power(1)),
      terms = lapply(seq_along(base_kernels), function(k) list(weight = 1, base_kernels = k))
    )
    compute_kernel_matrix(bound, take_inputs(design, rows), take_inputs(design, other_rows))
  }
}

#' The list that `ffi_evaluate_block_likelihood` reads, less its kernel; with the blocks' `rows` end
#' to end, their `response`, any class `proportions`, and their count of `contrasts`. Each response
#' is divided by the `sizes` of its largest residual, and one that the null space fits exactly is
#' left out. `NULL` if that leaves none.
#' @inheritParams select_blocks
#' @param blocks A list from `select_blocks()`.
#' @noRd
build_block_problem <- function(data, blocks) {
  design <- data$design
  blocks <- lapply(blocks, function(rows) {
    roots <- sqrt(design$weights[rows])
    decomposition <- qr(roots * take_rows(design$basis$basis, rows))
    list(
      rows = rows, sqrt_weights = roots, weighted = roots * take_rows(design$y, rows),
      basis = qr.Q(decomposition)[, seq_len(decomposition$rank), drop = FALSE]
    )
  })
  residuals <- lapply(blocks, function(block) {
    block$weighted - block$basis %*% crossprod(block$basis, block$weighted)
  })
  get_sizes <- function(matrices) apply(abs(do.call(rbind, matrices)), 2, max)
  sizes <- get_sizes(residuals)
  is_kept <- sizes > min_relative_residual * get_sizes(lapply(blocks, `[[`, "weighted"))
  if (!any(is_kept)) {
    return(NULL)
  }
  residuals <- lapply(residuals, function(z) sweep(z, 2, sizes, "/")[, is_kept, drop = FALSE])
  adjustment <- data$adjustment
  adjustment$prior_rss <- (adjustment$prior_rss / sizes / sizes)[is_kept]
  rows <- unlist(lapply(blocks, `[[`, "rows"))
  list(
    blocks = Map(function(block, z) c(block, list(response = z)), blocks, residuals), rows = rows,
    adjustment = adjustment, threads = get_thread_count(data$control),
    proportions = if (is.factor(design$outcome$response)) design$y[rows, is_kept, drop = FALSE],
    sizes = sizes[is_kept], cache = data$cache, response = do.call(rbind, residuals),
    contrasts = length(rows) - sum(vapply(blocks, function(block) ncol(block$basis), 1))
  )
}

#' A problem from `build_block_problem()`, with a `kernel` and each block's `width` coordinates
#' @noRd
add_block_kernel <- function(problem, design, bound) {
  problem$blocks <- lapply(problem$blocks, function(block) {
    inputs <- take_inputs(design, block$rows)
    size <- length(block$rows)
    external <- lapply(build_kernel_callbacks(bound, inputs), function(callback) {
      rbind(matrix(callback(c(0, size, 0, size)), size), matrix(0, -size %% point_block_size, size))
    })
    c(block, list(x = compute_kernel_coordinates(bound, inputs), external = unlist(external)))
  })
  spec <- new_kernel_spec(bound, vector("list", count_external_kernels(bound)))
  c(problem, list(kernel = spec, width = ncol(problem$blocks[[1]]$x)))
}

#' The `value` of the block likelihood as a log variance, any `gradient` in the logarithms of the
#' `multipliers`, and the rows' `residuals` and `one_minus_leverage`. A problem from
#' `build_vecchia_problem()` gets the first two, of its own likelihood.
#' @param problem A list from `add_block_kernel()`.
#' @param multipliers A numeric vector: factors for the kernel's scales, and then for its weights.
#' @param needs_gradient A flag.
#' @noRd
evaluate_blocks <- function(problem, multipliers, needs_gradient = TRUE) {
  if (!is.null(problem$terms)) {
    return(.Call(ffi_evaluate_vecchia_likelihood, problem, multipliers, needs_gradient))
  }
  cache <- problem$cache
  result <- .Call(
    ffi_evaluate_block_likelihood, problem, multipliers, needs_gradient, cache$workspace
  )
  cache$workspace <- result$workspace
  result[names(result) != "workspace"]
}

# RK_POINT_BLOCK in src/simd/tile.h, to which the columns of an external kernel are padded.
point_block_size <- 16
