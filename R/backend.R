# A back end provides the weighted ridge solve. Each has a row in the table of src/bridge/backend.c,
# and a file of methods for the generics below. R/backend-select.R chooses among them.

#' An `rkhs_backend`
#'
#' `get_backend()` gives only the `name`, which is enough to ask for its support, cost or
#' description. `build_backend()` adds:
#'   problem       the list that `as_ridge()` reads in C
#'   structure     a string from `classify_kernel_structure()`, if the problem has a kernel
#'   is_dense      whether it factorises the whole kernel matrix, and so has exact gradients
#'   held_bytes    memory that R holds for it, beyond the problem's `max_memory`
#' @param name A string.
#' @param problem A list, or `NULL`.
#' @noRd
get_backend <- function(name, problem = NULL) {
  backend <- list(name = name, problem = problem)
  class(backend) <- c(paste0("backend_", name), "rkhs_backend")
  backend
}

#' @param settings A list with the `loss` and `control`: the settings of a fit, or a stored fit.
#' @param name A string.
#' @noRd
build_backend <- function(design, settings, name = settings$solver) {
  control <- settings$control
  problem <- list(
    backend = name, null_basis = design$basis$basis, weights = design$weights,
    threads = get_thread_count(control), max_memory = control$max_memory
  )
  prepare_backend(get_backend(name, problem), design, settings)
}

#' Complete a back end's `problem`
#' @noRd
prepare_backend <- function(backend, design, settings) {
  UseMethod("prepare_backend")
}

#' `NULL` if the back end can make this fit, or else a string that says why it cannot
#' @noRd
check_support <- function(backend, design, settings) {
  UseMethod("check_support")
}

#' @export
check_support.rkhs_backend <- function(backend, design, settings) { # nolint: object_name_linter.
  NULL
}

#' Raise an error if the user chose this back end for a fit that neither it nor a fallback can make
#' @noRd
check_request <- function(backend, design, settings) {
  UseMethod("check_request")
}

#' @export
check_request.rkhs_backend <- function(backend, design, settings) { # nolint: object_name_linter.
  reason <- check_support(backend, design, settings)
  if (!is.null(reason)) abort("unsupported", reason)
}

#' Seconds for a fit with one kernel; `Inf` if `solver = "auto"` should not consider it. The
#' estimates are formulas for two ordinary cores, so that every machine chooses the same solver.
#' @noRd
estimate_cost <- function(backend, design, settings) {
  UseMethod("estimate_cost")
}

#' @export
estimate_cost.rkhs_backend <- function(backend, design, settings) { # nolint: object_name_linter.
  Inf
}

#' Whether the back end minimises over the whole RKHS
#' @noRd
is_exact <- function(backend) {
  UseMethod("is_exact")
}

#' @export
is_exact.rkhs_backend <- function(backend) { # nolint: object_name_linter.
  TRUE
}

#' The `rkhs_predictor` of some solutions. By default it is an expansion in the kernel at the rows.
#' @param solutions A list with the `trend` and `expansion` of each function.
#' @param alpha A numeric vector or matrix: the dual coefficients as the fit stores them.
#' @noRd
build_predictor <- function(backend, design, solutions, alpha) {
  UseMethod("build_predictor")
}

#' @export
build_predictor.rkhs_backend <- function(backend, design, solutions, # nolint: object_name_linter.
                                         alpha) {
  trend <- get_trend(design, solutions)
  is_dual <- length(solutions[[1]]$expansion) == 0 # the dual solver's only expansion is alpha
  coefficients <- as.matrix(if (is_dual) alpha else bind_results(solutions, "expansion"))
  support <- find_nonzero_rows(coefficients)
  centers <- design$active[support] %||% support
  if (is_dual && ncol(coefficients) < length(solutions)) {
    return(new_predictor("pairs", trend, NULL, centers = centers))
  }
  new_predictor("kernel", trend, coefficients[support, , drop = FALSE], centers = centers)
}

#' The coefficients of the null space's columns, with a column for each function
#' @inheritParams build_predictor
#' @noRd
get_trend <- function(design, solutions) {
  design$basis$transform %*% bind_results(solutions, "trend")
}

#' The hat values of a squared-loss fit at its rows of positive weight
#' @param design The fit's training design.
#' @noRd
compute_leverages <- function(backend, fit, design) {
  UseMethod("compute_leverages")
}

#' @export
compute_leverages.rkhs_backend <- function(backend, fit, design) { # nolint: object_name_linter.
  solve_leverages(build_backend(design, fit, backend$name), fit$lambda)
}

#' @param lambda A numeric vector. Several give a column each.
#' @noRd
solve_leverages <- function(backend, lambda) {
  # The fit has checked a user's kernel, and checking again would rule out the Cholesky solve.
  if (identical(backend$structure, "unchecked")) {
    backend$problem$structure <- encode_kernel_structure("conditional")
  }
  values <- lapply(lambda, function(one) {
    check_solver_status(.Call(ffi_compute_leverages, backend$problem, one), backend)[[1]]
  })
  if (length(values) == 1) values[[1]] else do.call(cbind, unname(values))
}

#' What `print()` says of a fit's solver, or `NULL`
#' @noRd
describe_backend <- function(backend, fit) {
  UseMethod("describe_backend")
}

#' @export
describe_backend.rkhs_backend <- function(backend, fit) { # nolint: object_name_linter.
  NULL
}

#' Add the kernel's `structure` and coordinates, which every back end but the spline's needs
#' @param max_features A count: the most explicit features of a polynomial kernel to work with.
#' @noRd
add_kernel_problem <- function(backend, design, settings, max_features = 0) {
  backend$structure <- classify_kernel_structure(design$bound, backend$problem, max_features)
  backend$problem <- c(backend$problem, list(
    structure = encode_kernel_structure(backend$structure),
    x = compute_kernel_coordinates(design$bound, design$inputs),
    tolerance = settings$control$tolerance, progress = new_solver_reporter(settings$control)
  ))
  backend
}

#' Whether a fit is one weighted ridge solve: squared loss under the default penalty, with a
#' criterion other than K-fold cross-validation. Any other has the loss's problems as its `specs`.
#' @noRd
is_ridge_solve <- function(settings) {
  is.null(settings$specs)
}
