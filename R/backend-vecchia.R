# The nearest-neighbour (Vecchia) back end: the exact minimiser for a sparse approximation of the
# inverse kernel matrix. It also has the `site_rows` and `nugget` of `approximate_kernel()`, and the
# `neighbor_count`.

#' @export
prepare_backend.backend_vecchia <- function(backend, design, # nolint: object_name_linter.
                                            settings) {
  control <- settings$control
  backend$neighbor_count <- get_neighbor_count(control)
  x <- compute_kernel_coordinates(design$bound, design$inputs)
  approximation <- approximate_kernel(
    design$bound, x, backend$neighbor_count, backend$problem$threads
  )
  backend[c("site_rows", "nugget")] <- approximation[c("rows", "nugget")]
  backend$problem <- c(
    backend$problem, approximation[c("precision", "sites", "mean_variance")],
    list(x = x, max_steps = control$max_iterations, lambda_guess = 0, accepts_guess = FALSE)
  )
  backend
}

#' @param control An `rkhs_control`, which lacks `neighbors` if an earlier release saved it.
#' @noRd
get_neighbor_count <- function(control) {
  control$neighbors %||% formals(rkhs_control)$neighbors
}

#' @export
check_support.backend_vecchia <- function(backend, design, settings) { # nolint: object_name_linter.
  loss <- settings$loss
  if (is_piecewise_linear(loss) || loss$hessian_structure != "diagonal") {
    paste0(
      "The Vecchia solver needs a smooth loss with a term for each row, unlike the ", loss$name,
      " loss. Use `solver = \"landmark\"`."
    )
  } else if (any(settings$tuning$lambda == 0)) {
    "The Vecchia solver needs a positive `lambda`."
  } else {
    check_neighbor_metric(design$bound) %||% check_loocv_support(settings)
  }
}

#' @export
check_request.backend_vecchia <- function(backend, design, settings) { # nolint: object_name_linter.
  NextMethod()
  check_memory(
    estimate_vecchia_bytes(design, settings), settings$control,
    paste("A Vecchia fit of", format_count(length(design$weights), "row")),
    "lower `neighbors` there"
  )
}

#' Whether `solver = "auto"` should prefer neighbours to landmarks, which span few sites exactly
#' @noRd
suits_vecchia <- function(design, settings) {
  max_order <- max_vecchia_orders[length(list_kernel_columns(design$bound))]
  max(design$sites %||% length(design$weights)) > max_direct_rows &&
    isTRUE(get_matern_order(design$bound) <= max_order) &&
    is.null(check_support(get_backend("vecchia"), design, settings)) &&
    estimate_vecchia_bytes(design, settings) <= settings$control$max_memory
}

#' The neighbours' indices, three sparse factors, the null space's solutions, and the workspace of
#' each thread
#' @noRd
estimate_vecchia_bytes <- function(design, settings) {
  row_count <- length(design$weights)
  count <- min(get_neighbor_count(settings$control), row_count)
  row_count * (28 * count + 32 * ncol(design$basis$basis) + 200) +
    160 * count^2 * settings$control$threads
}

#' @export
is_exact.backend_vecchia <- function(backend) { # nolint: object_name_linter.
  FALSE
}

#' @export
build_predictor.backend_vecchia <- function(backend, design, # nolint: object_name_linter.
                                            solutions, alpha) {
  new_predictor(
    "vecchia", get_trend(design, solutions), as.matrix(bind_results(solutions, "expansion")),
    centers = design$active[backend$site_rows] %||% backend$site_rows,
    neighbor_count = backend$neighbor_count, nugget = backend$nugget
  )
}

#' @export
describe_backend.backend_vecchia <- function(backend, fit) { # nolint: object_name_linter.
  site_count <- length(fit$predictor$centers)
  paste0(
    "Approximate (Vecchia): each of ", format_count(site_count, "site"), " is conditioned on ",
    format_count(min(fit$predictor$neighbor_count, site_count - 1), "neighbour")
  )
}
