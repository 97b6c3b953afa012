# The posterior of a fit by conjugate gradients, with one solve for each functional.

# From n / 200 rows upward, one factorisation is faster than the solves, if it fits in memory.
#' @export
build_posterior.backend_iterative <- function(backend, model, # nolint: object_name_linter.
                                              design) {
  if (model$is_coupled) {
    return(NextMethod())
  }
  iterative <- build_kernel_posterior(model, build_iterative_method(model, design))
  direct <- NULL
  dispatch_on_functional(iterative, function(functional) {
    has_few_rows <- nrow(functional$null) < nrow(model$basis) / 200
    if (has_few_rows || !fits_kernel_matrix(design, model$control)) {
      return(iterative)
    }
    direct <<- direct %||% build_kernel_posterior(model)
    direct
  })
}

# A plot's band takes a few hundred solves, each of a few dozen passes over the kernel matrix.
#' @export
count_posterior_flops.backend_iterative <- function(backend, fit) { # nolint: object_name_linter.
  12500 * nobs(fit)^2
}

#' A `covariance_method` that solves the kriging equations for each functional
#'
#' With A = K + lambda W^-1, the kriging weights x satisfy A x + N mu = k and N' x = null. The
#' particular solution P null, with P = W N (N' W N)^-1, satisfies the constraint. Conjugate
#' gradients find the remainder, which is orthogonal to N.
#' @noRd
build_iterative_method <- function(model, design) {
  settings <- c(model[c("control", "lambda")], list(solver = "iterative", loss = loss_squared()))
  check_iterative_memory(design, settings)
  backend <- build_backend(design, settings)
  backend$problem$weights <- rep(1, length(design$weights))
  weights <- model$working_weights
  root <- factorize_precision(crossprod(sqrt(weights) * model$basis))
  dual_basis <- if (length(root) > 0) model$basis %*% chol2inv(root) else model$basis
  p <- weights * dual_basis
  a_p <- apply_kernel_operator(model, p) + model$lambda * dual_basis
  reduce <- function(k, null) {
    residual <- k - a_p %*% null
    solution <- .Call(ffi_solve_iteratively, backend$problem, weights, model$lambda, residual)
    cross_term <- crossprod(p, k) - crossprod(p, a_p) %*% null / 2
    list(
      coordinates = k[0, , drop = FALSE], left = rbind(residual, null, cross_term),
      right = -rbind(check_solver_status(solution, backend), cross_term, null) / model$lambda
    )
  }
  new_covariance_method(reduce, diag(0), nrow(p), list(inputs = model$inputs), chunk_size = 240)
}
