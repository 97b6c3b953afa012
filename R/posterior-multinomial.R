# The posterior under the multinomial loss, with a block for each of `build_class_contrasts()`.

#' The multinomial `curvature`. Its `classes` has the `contrasts`, and `weights` with a column of
#' w p / 2 for each class.
#' @inheritParams new_curvature
#' @noRd
compute_multinomial_curvature <- function(fit, link, design, scale) {
  weights <- design$weights
  y <- encode_classes(design$outcome$response, fit$loss)
  probabilities <- compute_class_probabilities(fit, link)
  contrasts <- build_class_contrasts(fit$loss)
  blocks <- seq_len(ncol(contrasts))
  deviations <- lapply(blocks, function(b) {
    outer(-drop(probabilities %*% contrasts[, b]), contrasts[, b], "+")
  })
  compute_information <- function(model_matrix) {
    size <- model_matrix$column_count
    get_indices <- function(b) (b - 1) * size + seq_len(size)
    upper <- matrix(0, size * length(blocks), size * length(blocks))
    for (b in blocks) {
      for (a in seq_len(b)) {
        # The covariance of contrasts a and b under each row's class probabilities.
        covariances <- rowSums(probabilities * deviations[[a]] * deviations[[b]])
        block <- model_matrix$compute_crossprod(weights / 2 * covariances)
        upper[get_indices(a), get_indices(b)] <- block
      }
    }
    upper
  }
  new_curvature(
    compute_information, scale, is_coupled = TRUE, block_count = length(blocks),
    score = weights / 2 * (contrasts[y + 1, , drop = FALSE] - probabilities %*% contrasts),
    classes = list(contrasts = contrasts, weights = weights / 2 * probabilities)
  )
}

#' Whether `build_per_class_method()` takes fewer operations than the feature method
#' @param rank The rank of the kernel matrix.
#' @noRd
is_per_class_cheaper <- function(model, rank) {
  n <- nrow(model$basis)
  feature_count <- model$block_count * rank
  !is.null(model$classes) &&
    (model$block_count + 1) * n^3 < n * feature_count^2 + feature_count^3 / 3
}

#' A `covariance_method` with one Cholesky factor for each class, or `NULL` if a matrix is not
#' numerically positive definite
#'
#' A row's Hessian, diag(p) - p p', is the Schur complement left by diag(p) after eliminating a free
#' shift of all that row's links. So each class is kriged as in `build_cholesky_method()`, and the n
#' shifts join the null space's coefficients.
#' @noRd
build_per_class_method <- function(model, projection) {
  contrasts <- model$classes$contrasts
  classes <- seq_len(nrow(contrasts))
  check_covariance_memory(8 * nrow(model$basis)^2 * (length(classes) + 4), model)
  root_weights <- sqrt(model$classes$weights)
  lowers <- lapply(classes, function(k) {
    .Call(ffi_factorize_shifted, model$engine, root_weights[, k], projection, model$lambda)
  })
  if (any(lengths(lowers) == 0)) {
    return(NULL)
  }
  # Z' x, where Z maps the shifts and each block's null coefficients to the link of class k.
  apply_transpose <- function(k, x) rbind(x, kronecker(contrasts[k, ], crossprod(model$basis, x)))
  precision <- 0
  for (k in classes) {
    inverse <- chol2inv(t(lowers[[k]])) * tcrossprod(root_weights[, k])
    precision <- precision + apply_transpose(k, t(apply_transpose(k, inverse)))
  }
  root <- tryCatch(chol(model$lambda * precision), error = function(error) NULL)
  join <- function(blocks) {
    coordinates <- rbind(0 * blocks[[1]]$k, do.call(rbind, lapply(blocks, `[[`, "null")))
    whitened <- list()
    for (k in classes) {
      class_k <- Reduce(`+`, Map(function(block, weight) weight * block$k, blocks, contrasts[k, ]))
      whitened[[k]] <- forwardsolve(lowers[[k]], root_weights[, k] * class_k)
      solved <- root_weights[, k] * forwardsolve(lowers[[k]], whitened[[k]], transpose = TRUE)
      coordinates <- coordinates - apply_transpose(k, solved)
    }
    whitened <- do.call(rbind, whitened)
    list(coordinates = coordinates, left = whitened, right = -whitened / model$lambda)
  }
  defer <- function(k, null) list(deferred = list(k = k, null = null))
  if (!is.null(root)) new_covariance_method(defer, root, nrow(model$basis), join = join)
}
