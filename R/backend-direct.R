# The direct back end: a factorisation of the kernel matrix or of explicit features, or for a
# piecewise-linear loss the dual solver on the matrix's columns.

#' @export
prepare_backend.backend_direct <- function(backend, design, # nolint: object_name_linter.
                                           settings) {
  backend <- add_kernel_problem(backend, design, settings, get_max_features(settings$loss, design))
  problem <- backend$problem
  bound <- design$bound
  if (backend$structure == "inner_product") {
    problem$x <- compute_polynomial_features(bound$base_kernels[[1]], problem$x)
    bound$base_kernels <- list(new_polynomial_base_kernel(ncol(problem$x)))
  }
  problem$kernel <- new_kernel_spec(bound, build_kernel_callbacks(bound, design$inputs))
  problem$min_rank <- compute_min_rank(bound, design$inputs)
  backend$held_bytes <- 8 * length(design$weights)^2 * count_external_kernels(bound)
  problem$max_memory <- problem$max_memory - backend$held_bytes
  backend[c("problem", "is_dense")] <- list(problem, TRUE)
  backend
}

#' @export
estimate_cost.backend_direct <- function(backend, design, settings) { # nolint: object_name_linter.
  if (!fits_direct_memory(design, settings)) {
    return(Inf)
  }
  row_count <- length(design$weights)
  pass_seconds <- estimate_pass_seconds(design, row_count)
  if (uses_dual(design, settings)) {
    pair_count <- if (is_pairwise(settings$loss)) length(settings$loss$classes)^2 / 4 else 1
    # A search reaches small lambdas, at which the dual solver is slowest.
    passes <- (if (settings$tuning$searched) 0.5 else 0.1) / pair_count
    return(count_solves(settings) * passes * pass_seconds)
  }
  # Newton's method reuses a factorisation for several steps, and the interior point cannot.
  seconds_per_cube <- if (!is_ridge_solve(settings)) {
    if (is_piecewise_linear(settings$loss)) 5e-12 else 3e-12
  } else {
    if (length(settings$tuning$lambda) == 1) 1e-11 else 2e-11
  }
  count_solves(settings) * seconds_per_cube * row_count^3 + pass_seconds
}

#' @export
build_predictor.backend_direct <- function(backend, design, solutions, # nolint: object_name_linter.
                                           alpha) {
  if (backend$structure != "inner_product") {
    return(NextMethod())
  }
  coefficients <- as.matrix(bind_results(solutions, "expansion"))
  new_predictor("features", get_trend(design, solutions), coefficients)
}

#' Whether the dual solver applies: to a piecewise-linear loss with at most an intercept
#' @noRd
uses_dual <- function(design, settings) {
  is_piecewise_linear(settings$loss) &&
    ncol(design$basis$basis) <= design$null$intercept
}

#' The count of explicit features beyond which the dual solver is faster
#' @noRd
get_max_features <- function(loss, design) {
  if (!uses_dual(design, list(loss = loss))) {
    return(Inf)
  }
  if (length(loss$classes) > 4) 0 else max(50, length(design$weights) / 50)
}

#' Whether the kernel is polynomial, with few enough features for the direct solver to use them
#' @noRd
has_explicit_features <- function(design, settings) {
  problem <- list(null_basis = design$basis$basis, max_memory = settings$control$max_memory)
  max_features <- get_max_features(settings$loss, design)
  classify_kernel_structure(design$bound, problem, max_features) == "inner_product"
}

#' Whether `max_memory` holds the direct solver's n x n matrices
#' @noRd
fits_direct_memory <- function(design, settings) {
  external <- count_external_kernels(design$bound)
  matrix_count <- if (uses_dual(design, settings)) {
    external > 0
  } else if (is_ridge_solve(settings)) {
    1 + identical(settings$tuning$criterion, "loocv")
  } else {
    1 + count_systems(settings$loss)
  }
  8 * length(design$weights)^2 * (matrix_count + external) <= settings$control$max_memory
}

#' Whether `max_memory` holds the matrix of one ridge solve
#' @noRd
fits_kernel_matrix <- function(design, control) {
  fits_direct_memory(design, list(control = control, loss = loss_squared()))
}

#' Whether a sample of the kernel matrix has so low a rank that the direct solver takes linear time
#' @noRd
has_low_rank <- function(design, settings) {
  if (!is.null(design$null$polynomial) || count_external_kernels(design$bound) > 0) {
    return(FALSE)
  }
  n <- length(design$weights)
  inputs <- take_inputs(design, sample_rows(design, 3000))
  max_rank <- min(400, sqrt(5 * n), n / 8, settings$control$max_memory / (30 * n))
  !is.null(
    factorize_kernel_operator(new_kernel_operator(design$bound, inputs, settings$control), max_rank)
  )
}
