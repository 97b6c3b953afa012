# The additive back end: sums over the rows of the sparse model matrix X, and the bordered band
# system that they give; see src/additive/bordered.h. Nothing else in an additive fit grows with the
# rows.
#
# An `additive_model` has the `design`, `loss` and `control`, the `basis`, and:
#   start         the null-space coefficients that the loss's problem has subtracted
#   correlation   of the errors under `ar1()`, or `NULL`; see R/backend-additive-ar1.R
#   chunk         `prepare_chunk()` of a design in memory

#' A model with its `basis`, ready for `sum_over_rows()`
#' @noRd
set_basis <- function(model, basis) {
  model$basis <- basis
  model$chunk <- if (!is.null(model$design$inputs)) prepare_chunk(model$design, model)
  model
}

#' A design in memory as a `chunk`: the `design`, its sparse `matrix`, and either the loss's `spec`
#' or, under squared loss, its `response` from `center_response()`
#' @noRd
prepare_chunk <- function(design, model) {
  chunk <- list(design = design, matrix = build_design_matrix(design, model))
  if (!is_quadratic(model$loss)) {
    return(c(chunk, list(spec = model$spec %||% build_problem(model$loss, design)[[1]])))
  }
  chunk$response <- model$response %||% center_response(design, model$start)
  if (is.null(model$correlation)) chunk else whiten_chunk(chunk, model)
}

#' The response of squared loss less the fit of `start`, as from `new_squared_response()`
#' @noRd
center_response <- function(design, start) {
  y <- design$y - evaluate_start(design, start)
  new_squared_response(y, design$weights, is.null(design$outcome$weights))
}

#' The null-space function whose coefficients are `start`; one number if it is constant
#' @noRd
evaluate_start <- function(design, start) {
  basis <- design$basis$basis
  is_constant <- all(start[seq_along(start) > design$null$intercept] == 0)
  if (is_constant) sum(basis[1, ] * start) else drop(basis %*% start)
}

#' What `differentiate_chunk_loss()` gives under squared loss, with the `residuals`
#' @param has_unit_weights A flag.
#' @noRd
new_squared_response <- function(residuals, weights, has_unit_weights) {
  score <- if (has_unit_weights) residuals else weights * residuals
  list(
    loss = sum(score * residuals), score = score, working = weights,
    residuals = residuals, has_unit_weights = has_unit_weights
  )
}

#' @param ... Passed to `new_sparse_matrix()`.
#' @noRd
build_design_matrix <- function(design, model, ...) {
  rows <- list(inputs = design$inputs, null = design$basis$basis)
  new_sparse_matrix(model$basis, rows, get_thread_count(model$control), ...)
}

#' Merge `map(chunk, ...)` over the chunks of a model's design
#' @param map,merge Top-level functions, since a closure would be serialised with its environment.
#'   `merge` is an associative function of two results of `map`.
#' @noRd
sum_over_rows <- function(model, map, ..., merge = add_recursively) {
  if (!is.null(model$chunk)) {
    return(map(model$chunk, ...))
  }
  portable <- c(model[c("basis", "control", "start")], list(loss = trim_closures(model$loss)))
  reduce_chunks(model$design, map_additive_chunk, merge, portable, map, list(...))
}

map_additive_chunk <- function(design, model, map, arguments) {
  do.call(map, c(list(prepare_chunk(design, model)), arguments))
}

#' The loss's quadratic model at some `coefficients`
#'
#' It has those as `origin`, the `loss` there, X'H X / 2 as the bordered matrix `information`, and
#' minus half the gradient as `score`. Outside the loss's domain it has only an infinite `loss`.
#' @param coefficients A numeric vector, or `NULL` for zeros.
#' @noRd
compute_quadratic_model <- function(model, coefficients = NULL) {
  basis <- model$basis
  raw <- if (!is.null(coefficients)) transform_rows(basis, coefficients)
  sums <- sum_over_rows(model, compute_chunk_moments, raw, merge = merge_derivatives)
  as_quadratic_model(sums, model, coefficients)
}

#' The total loss is infinite if any chunk is outside the loss's domain
#' @noRd
merge_derivatives <- function(a, b) {
  if (is.finite(a$loss + b$loss)) add_recursively(a, b) else list(loss = Inf)
}

#' @param sums A list from `compute_chunk_moments()`.
#' @noRd
as_quadratic_model <- function(sums, model, origin = NULL) {
  if (!is.finite(sums$loss)) {
    return(list(loss = Inf))
  }
  basis <- model$basis
  threads <- get_thread_count(model$control)
  list(
    origin = origin %||% numeric(basis$size), loss = sums$loss,
    information = transform_bordered(basis, sums[c("border", "band")], TRUE, threads),
    score = drop(transform_rows(basis, sums$products, TRUE)),
    log_determinant = sums$log_determinant %||% 0
  )
}

#' X times raw coefficients, which are zeros if they are `NULL`
#' @noRd
compute_chunk_link <- function(chunk, raw) {
  if (is.null(raw)) numeric(chunk$matrix$rows) else .Call(ffi_apply_model_matrix, chunk$matrix, raw)
}

#' A chunk's `loss` at some `link` and, if that is finite, each row's `score` and `working` weight,
#' and whether the Hessian is `coupled`
#' @noRd
differentiate_chunk_loss <- function(chunk, link) {
  if (is.null(chunk$spec)) {
    response <- chunk$response
    residuals <- response$residuals - link
    return(new_squared_response(residuals, response$working, response$has_unit_weights))
  }
  .Call(ffi_compute_loss_curvature, chunk$spec, link, matrix(0, length(link), 0))
}

compute_chunk_moments <- function(chunk, raw) {
  derivatives <- if (is.null(raw)) chunk$response
  if (is.null(derivatives)) {
    link <- compute_chunk_link(chunk, raw)
    derivatives <- differentiate_chunk_loss(chunk, link)
  }
  if (!is.finite(derivatives$loss)) {
    return(list(loss = Inf))
  }
  is_coupled <- isTRUE(derivatives$coupled)
  weights <- if (!is_coupled) derivatives$working
  sums <- .Call(ffi_compute_model_moments, chunk$matrix, weights, derivatives$score)
  if (is_coupled) sums$border <- compute_coupled_information(chunk, link, derivatives)
  c(sums, list(loss = derivatives$loss, log_determinant = chunk$log_determinant %||% 0))
}

#' X'H X / 2 for a Hessian that is not diagonal, from its products with panels of X
#' @noRd
compute_coupled_information <- function(chunk, link, derivatives) {
  size <- chunk$matrix$cols
  panel_size <- ceiling(max_encoded_values / 8 / length(link))
  information <- do.call(cbind, lapply(split_indices(size, panel_size), function(columns) {
    units <- matrix(0, size, length(columns))
    units[cbind(columns, seq_along(columns))] <- 1
    curvature <- .Call(
      ffi_compute_loss_curvature, chunk$spec, link, compute_chunk_link(chunk, units)
    )
    .Call(ffi_compute_model_moments, chunk$matrix, NULL, curvature$hessian_products)$products
  }))
  if (ignores_constant(chunk$design$loss, chunk$spec)) {
    # Any prior on the intercept makes this invertible, and changes no difference of f.
    information[1] <- information[1] + sum(derivatives$working) * chunk$design$basis$basis[1]^2
  }
  (information + t(information)) / 2
}

#' Whether adding a constant to f leaves a loss unchanged
#' @param spec A list from `new_loss_spec()`, or `NULL`.
#' @noRd
ignores_constant <- function(loss, spec) {
  !loss$has_intercept || isTRUE(spec$shift_invariant)
}

#' The quadratic model of the working response at a fit on another basis
#' @param previous A list with that `basis` and its `coefficients`.
#' @noRd
project_quadratic_model <- function(model, previous) {
  previous <- previous[c("basis", "coefficients")]
  as_quadratic_model(sum_over_rows(model, project_chunk_moments, previous), model)
}

project_chunk_moments <- function(chunk, previous) {
  link <- compute_model_link(chunk$design, previous, chunk$matrix$threads)
  derivatives <- differentiate_chunk_loss(chunk, link)
  products <- derivatives$score + derivatives$working * link
  sums <- .Call(ffi_compute_model_moments, chunk$matrix, derivatives$working, products)
  c(sums, list(loss = derivatives$loss + sum(link * (products + derivatives$score))))
}

#' The link at a design's rows, without its offset and start
#' @param fit A list with a `basis` and its `coefficients`.
#' @noRd
compute_model_link <- function(design, fit, threads) {
  null_coefficients <- as.matrix(fit$coefficients)[seq_len(fit$basis$null_rank), , drop = FALSE]
  drop(
    multiply_matrices(design$basis$basis, null_coefficients, threads) +
      apply_blocks(fit$basis, design["inputs"], fit$coefficients, threads)
  )
}

#' The penalty matrix of a basis in band form
#' @param log_variances A numeric vector: minus the logarithm of each variance component's lambda.
#' @noRd
scale_penalty <- function(basis, log_variances) {
  basis$penalty * rep(c(0, exp(-log_variances))[basis$components + 1], each = 4)
}

#' The sum of `values` over the coefficients of each variance component
#' @noRd
sum_by_component <- function(basis, values) {
  is_penalised <- basis$components > 0
  as.vector(rowsum(values[is_penalised], basis$components[is_penalised]))
}

#' A bordered matrix times a numeric vector `x`
#' @noRd
multiply_bordered <- function(matrix, x) {
  is_dense <- seq_along(x) <= nrow(matrix$border)
  lower <- matrix$band[seq_len(nrow(matrix$band)) > nrow(matrix$band) / 2, , drop = FALSE]
  c(
    multiply_matrices(matrix$border, as.matrix(x)),
    multiply_matrices(t(x[is_dense]), matrix$border)[!is_dense] + multiply_band(lower, x[!is_dense])
  )
}

get_bordered_diagonal <- function(matrix) {
  index <- seq_len(nrow(matrix$border))
  c(matrix$border[cbind(index, index)], matrix$band[(nrow(matrix$band) + 1) / 2, ])
}

#' The diagonal of X V X'
#' @param covariance A bordered matrix V, in the coefficients of `basis`.
#' @param matrix A list from `new_sparse_matrix()`.
#' @noRd
compute_row_variances <- function(matrix, basis, covariance) {
  raw <- transform_bordered(basis, covariance, FALSE, matrix$threads)
  .Call(ffi_compute_row_variances, matrix, raw)
}

#' Variances that shrink a typical coefficient of each component by half. That is on the rough side
#' of any optimum that the basis can represent, where the likelihood is not flat.
#' @param quadratic A list from `compute_quadratic_model()`.
#' @noRd
choose_initial_variances <- function(basis, quadratic) {
  ratios <- log(basis$penalty[1, ] / pmax(get_bordered_diagonal(quadratic$information), 0))
  is_observed <- basis$components > 0 & is.finite(ratios)
  components <- factor(basis$components[is_observed], seq_len(max(basis$components, 0)))
  initial <- vapply(split(ratios[is_observed], components), function(own) {
    # A basis function that vanishes at the data has only rounding error as its information.
    stats::median(own[own < min(own, Inf) + max_log_variance_range])
  }, 1, USE.NAMES = FALSE)
  replace(initial, is.na(initial), 0)
}
