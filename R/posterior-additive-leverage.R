# The hat values of an additive fit. With V the inverse of its posterior precision and H half the
# Hessian of its loss, they are the diagonal of X V X'H. Under `ar1()`, X has the whitened rows.

#' @export
compute_leverages.backend_additive <- function(backend, fit, design) { # nolint: object_name_linter.
  system <- new_additive_system(fit)
  chunk <- prepare_chunk(design, list(
    basis = system$basis, loss = fit$loss, control = fit$control, start = 0,
    series = find_series_order(design), correlation = fit$autocorrelation[["correlation"]]
  ))
  derivatives <- chunk$response
  if (is.null(derivatives)) {
    link <- take_rows(fit$fitted, fit$active %||% TRUE) -
      compute_start_offset(design, chunk$spec$start)
    derivatives <- differentiate_chunk_loss(chunk, link)
  }
  if (isTRUE(derivatives$coupled)) {
    return(compute_coupled_leverages(system, chunk, link))
  }
  derivatives$working * compute_row_variances(chunk$matrix, system$basis, system$get_covariance())
}

#' The hat values under a Hessian that is not diagonal, from its products with panels of X
#' @param system A list from `new_additive_system()`.
#' @noRd
compute_coupled_leverages <- function(system, chunk, link) {
  size <- system$basis$size
  apply_model_matrix <- function(x) compute_chunk_link(chunk, transform_rows(system$basis, x))
  leverages <- 0
  for (columns in split_indices(size, ceiling(max_encoded_values / 8 / length(link)))) {
    units <- outer(seq_len(size), columns, "==") + 0
    curvature <- .Call(ffi_compute_loss_curvature, chunk$spec, link, apply_model_matrix(units))
    leverages <- leverages +
      rowSums(apply_model_matrix(system$solve(units)) * curvature$hessian_products)
  }
  leverages
}
