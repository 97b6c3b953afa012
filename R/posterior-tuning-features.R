# A fit's quadratic model in a few Nystrom features, diagonalised so that its likelihood and its
# mean have a closed form in lambda. See R/posterior-tuning-kernel.R.

#' At most `count` of the landmarks or rows, evenly spaced in the order of their inputs
#' @noRd
select_spectrum_centers <- function(model, count) {
  inputs <- model$centers %||% model$inputs
  rows <- take_evenly(seq_len(nrow(inputs$values)), 50 * count)
  keys <- lapply(seq_len(ncol(inputs$values)), function(j) inputs$values[rows, j])
  rows <- rows[do.call(order, keys)]
  # Repeated inputs would take the place of distinct ones. Objects have no encoded values.
  values <- take_rows(inputs$values, rows)
  is_distinct <- c(TRUE, rowSums(take_rows(values, -1) != take_rows(values, -length(rows))) > 0)
  if (!any(model$layout$object)) rows <- rows[is_distinct]
  take_inputs(list(inputs = inputs), take_evenly(rows, count))
}

#' The `moments` of the quadratic model in X = [null basis, features], with a block for each class
#' contrast. With H half the Hessian, s the score and f the fit's link, they are:
#'   information   X'H X
#'   products      X'(H f + s)
#'   excess        f'H f + 2 s'f, by which the loss at 0 exceeds that at f
#'   means         if the loss is shift invariant, the weighted means of the columns of X
#'   centers, transform   the features are K(x, centers) transform
#' @noRd
compute_working_moments <- function(model, centers) {
  features <- build_landmark_features(model, centers, model$control)
  blocks <- seq_len(model$block_count)
  model$basis <- cbind(model$link, model$basis)
  model$centers <- centers
  model_matrix <- build_landmark_model_matrix(model, features)
  # A small matrix is stored, so that the kernel is evaluated once.
  if (nrow(model$basis) * model_matrix$column_count < 2^18 && !has_user_kernel(model)) {
    model_matrix <- build_model_matrix(list(), model_matrix$as_dense())
  }
  information <- symmetrise_upper(if (model$is_coupled) {
    model$compute_information(model_matrix)
  } else {
    model_matrix$compute_crossprod(model$tuning_weights)
  })
  score <- as.matrix(model$score)
  scores <- unlist(lapply(blocks, function(b) model_matrix$sum_rows(score[, b])))
  is_link <- rep(seq_len(model_matrix$column_count) %in% blocks, length(blocks))
  own_links <- (blocks - 1) * model_matrix$column_count + blocks
  products <- rowSums(information[, own_links, drop = FALSE]) + scores
  weights <- model$centering_weights
  list(
    information = information[!is_link, !is_link, drop = FALSE], products = products[!is_link],
    excess = sum((products + scores)[own_links]),
    means = if (!is.null(weights)) model_matrix$sum_rows(weights)[-blocks] / sum(weights),
    centers = take_inputs(list(inputs = centers), features$kept), transform = features$transform
  )
}

symmetrise_upper <- function(upper) {
  is_lower <- lower.tri(upper)
  replace(upper, is_lower, t(upper)[is_lower])
}

#' The `moments` of a fit from shards in its first `count` features, which are the leading pivots
#' @noRd
get_stored_moments <- function(fit, k, model, count) {
  features <- model$features
  size <- ncol(features$transform)
  null_rank <- ncol(model$basis)
  anchor_count <- length(features$kept) - size
  expansion <- take_rows(fit$predictor$coefficients, features$kept[anchor_count + seq_len(size)])
  loadings <- if (model$block_count > 1) build_class_contrasts(fit$loss)
  expansion <- if (is.null(loadings)) expansion[, k, drop = FALSE] else expansion %*% loadings
  triangle <- take_rows(features$transform, anchor_count + seq_len(size))
  theta <- c(rbind(
    matrix(0, null_rank, model$block_count), if (size > 0) backsolve(triangle, expansion)
  ))
  # The score balances the penalty's gradient. At lambda = Inf that is 0 times Inf, so it is stored.
  scores <- if (model$lambda < Inf) model$lambda * theta else fit$shards$scores[, k] %||% theta
  sums <- fit$shards$sums
  information <- if (has_expected_curvature(fit$loss)) {
    sums$cross * sums$working / sums$weight
  } else {
    fit$shards$information
  }
  products <- drop(information %*% theta) + scores
  used <- seq_len(min(count, size))
  rows <- seq_len(anchor_count + length(used))
  is_used <- rep(seq_len(null_rank + size) <= null_rank + length(used), model$block_count)
  list(
    information = symmetrise_upper(information[is_used, is_used, drop = FALSE]),
    products = products[is_used], excess = sum(theta * (products + scores)),
    centers = take_inputs(list(inputs = model$centers), features$kept[rows]),
    transform = features$transform[rows, used, drop = FALSE]
  )
}

#' A `spectrum` for `scan_spectrum()`: the `moments` after the null space is profiled out; or `NULL`
#' if it spans the features. `build_evaluator(means)` gives `build_feature_evaluator()` of the
#' functions that have the columns of `means` as coordinates in the eigenvectors.
#' @noRd
diagonalise_moments <- function(moments, model) {
  information <- moments$information
  size <- nrow(information) / model$block_count
  null_rank <- ncol(model$basis)
  is_null <- rep(seq_len(size) <= null_rank, model$block_count)
  if (all(is_null)) {
    return(NULL)
  }
  # As in `build_feature_method()`, any prior on the intercept leaves differences unchanged.
  if (!is.null(moments$means)) {
    information[1] <- information[1] + sum(model$working_weights) * model$basis[1]^2
  }
  root <- factorize_precision(information[is_null, is_null, drop = FALSE])
  cross <- whiten(root, information[is_null, !is_null, drop = FALSE])
  null_scores <- whiten(root, as.matrix(moments$products[is_null]))
  own <- information[!is_null, !is_null, drop = FALSE]
  decomposition <- eigen(own - crossprod(cross), symmetric = TRUE)
  is_kept <- decomposition$values > 1e-13 * max(diag(own))
  if (!any(is_kept)) {
    return(NULL)
  }
  vectors <- decomposition$vectors[, is_kept, drop = FALSE]
  loss <- model$likelihood$objective - model$likelihood$penalty
  list(
    values = decomposition$values[is_kept],
    scores = drop(crossprod(vectors, moments$products[!is_null] - crossprod(cross, null_scores))),
    null_objective = loss + moments$excess - sum(null_scores^2),
    build_evaluator = function(means) {
      theta <- matrix(0, length(is_null), ncol(means))
      theta[!is_null, ] <- vectors %*% means
      if (null_rank > 0) {
        residuals <- drop(null_scores) - cross %*% take_rows(theta, !is_null)
        theta[is_null, ] <- backsolve(root, residuals)
      }
      if (!is.null(moments$means)) {
        theta[1, ] <- theta[1, ] - drop(moments$means %*% theta) / model$basis[1]
      }
      build_feature_evaluator(theta, moments, model)
    }
  )
}

#' A function of a functional and a `bound` kernel, or `NULL` for the model's. It applies the
#' functional to the functions that have the columns of `theta` as coefficients of the `moments`' X.
#' @noRd
build_feature_evaluator <- function(theta, moments, model) {
  size <- nrow(theta) / model$block_count
  is_null <- seq_len(size) <= ncol(model$basis)
  coefficients <- lapply(split_indices(nrow(theta), size), function(rows) {
    list(
      trend = theta[rows[is_null], , drop = FALSE],
      expansion = moments$transform %*% theta[rows[!is_null], , drop = FALSE]
    )
  })
  centers <- list(list(inputs = moments$centers))
  function(functional, bound) {
    Reduce(`+`, Map(function(block, own) {
      values <- block$null %*% own$trend
      if (identical(block$value_weight, 0) && length(block$tangent_columns) == 0) {
        return(values)
      }
      values +
        apply_functional_gram(bound %||% model$bound, list(block), centers, own$expansion)[[1]]
    }, get_functional_blocks(functional), coefficients))
  }
}
