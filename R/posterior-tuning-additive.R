# The `tuning_mixture` of an additive fit, from its stored information matrix. The variances
# are taken as independent. With the others fixed, the model in one component's coefficients is
# diagonalised, which gives that variance's posterior and the mean at any value of it. The single
# node gives each curve its posterior mean df.

# A component with fewer df than `min_df` is analysed at a variance that gives it about that many,
# which keeps its eigenvalues above rounding error. One with more than `max_df`, or a random effect
# with more than `max_groups`, is taken to have equal eigenvalues: a first-order correction.
# Beyond `max_rows_per_column`, a robust loss's stored information is close to its expected one.
additive_tuning_limits <- list(
  min_df = 1e-2, max_df = 30, max_groups = 100, max_rows_per_column = 100
)

#' @param system A list from `new_additive_system()`.
#' @param scale A list from `estimate_covariance_scale()`.
#' @param row_scores A numeric vector: each row's score, if the `system` has the information of a
#'   working model in place of the loss's own; otherwise `NULL`.
#' @noRd
build_additive_mixture <- function(system, scale, control, row_scores = NULL) {
  fit <- system$fit
  predictor <- fit$predictor
  if (!has_tuning_uncertainty(fit, scale$scale) || length(predictor$df) == 0) {
    return(NULL)
  }
  rebuild_system <- function(log_variances, information = working_information) {
    fit$predictor[c("log_variances", "information")] <- list(log_variances, information)
    new_additive_system(fit, control)
  }
  working_information <- predictor$information
  max_rows <- additive_tuning_limits$max_rows_per_column * system$basis$size
  can_reweight <- is.null(row_scores) && is.null(fit$shards) && has_expected_curvature(fit$loss)
  if (can_reweight && nobs(fit) < max_rows) {
    design <- encode_design(get_active_frame(fit), fit, predictor$null_basis)
    weights <- design$weights * predictor$scale$sums$working / sum(design$weights)
    model <- list(basis = system$basis, control = control)
    working_information <- compute_weighted_information(design, model, weights)$information
    system <- rebuild_system(predictor$log_variances)
  }
  average <- average_additive_variances(
    system, rebuild_system, drop(predictor$coefficients), predictor$df, scale, row_scores
  )
  node_system <- rebuild_system(average$log_variances, predictor$information)
  covariance <- build_additive_covariance(node_system)
  list(
    nodes = list(list(covariance = covariance, weight = 1, scale_ratio = 1)),
    compute_shifts = function(functional) evaluate_coefficients(system, functional, average$shifts)
  )
}

#' Under the multinomial loss, a list with each class's `tuning_mixture`, or `NULL`
#' @param information,joint Matrices over the coefficients of all the class contrasts: half the
#'   loss's Hessian, and the covariance at the tuned variances.
#' @inheritParams build_additive_mixture
#' @noRd
build_class_additive_mixtures <- function(system, information, joint, scale, control) {
  fit <- system$fit
  basis <- system$basis
  if (!has_tuning_uncertainty(fit, scale$scale) || !any(basis$components > 0)) {
    return(NULL)
  }
  contrasts <- build_class_contrasts(fit$loss)
  columns <- rep(seq_len(basis$size), ncol(contrasts))
  stacked <- replace(basis, c("size", "components", "penalty"), list(
    length(columns), basis$components[columns], basis$penalty[, columns]
  ))
  stack_system <- function(joint) {
    list(fit = fit, basis = stacked, solve = function(vectors) joint %*% vectors)
  }
  invert <- function(log_variances) invert_multinomial_precision(information, basis, log_variances)
  average <- average_additive_variances(
    stack_system(joint), function(log_variances) stack_system(invert(log_variances)),
    c(fit$predictor$coefficients %*% contrasts),
    sum_by_component(stacked, rowSums(joint * symmetrise_upper(information))), scale
  )
  node_joint <- invert(average$log_variances)
  node_system <- system
  node_system$fit$predictor$log_variances <- average$log_variances
  shifts <- lapply(split_indices(length(columns), basis$size), take_rows, variable = average$shifts)
  lapply(seq_len(nrow(contrasts)), function(k) {
    covariance <- build_class_covariance(node_system, node_joint, contrasts[k, ], control)
    list(
      nodes = list(list(covariance = covariance, weight = 1, scale_ratio = 1)),
      compute_shifts = function(functional) {
        blocks <- list_contrast_blocks(functional, contrasts[k, ])
        Reduce(`+`, Map(evaluate_coefficients, list(system), blocks, shifts))
      }
    )
  })
}

#' The node's `log_variances`, and `shifts`: a matrix of coefficients S such that S S' is the second
#' moment of their mean about the `fitted` ones, without the scale
#' @param system A list with the `fit`, its `basis`, and `solve()` at the tuned variances.
#' @param rebuild_system A function from log variances to such a list.
#' @param df A numeric vector: each component's.
#' @inheritParams build_additive_mixture
#' @noRd
average_additive_variances <- function(system, rebuild_system, fitted, df, scale,
                                       row_scores = NULL) {
  likelihood <- new_tuning_likelihood(system$fit, 1, scale$scale, scale$df, sum(df))
  tuned <- system$fit$predictor$log_variances
  raises <- pmax(log(additive_tuning_limits$min_df / replace(df, df <= 0, Inf)), 0)
  penalty <- scale_penalty(system$basis, tuned + raises)
  offset <- 0
  if (any(raises > 0)) {
    system <- rebuild_system(tuned + raises)
    score <- compute_null_model_score(system$fit, row_scores) %||%
      multiply_band(scale_penalty(system$basis, tuned), fitted)
    offset <- drop(system$solve(score - multiply_band(penalty, fitted)))
  }
  components <- lapply(seq_along(df), function(k) {
    spectrum <- diagonalise_component(system, k, penalty, fitted + offset, df[k] * exp(raises[k]))
    if (!is.null(spectrum)) {
      average_component(spectrum, likelihood, is_random_component(system$basis, k))
    }
  })
  collect <- function(field, default) lapply(components, function(x) x[[field]] %||% default)
  mean_shift <- Reduce(`+`, collect("mean", 0 * fitted), offset)
  list(
    log_variances = tuned + raises + unlist(collect("log_ratio", 0)),
    shifts = do.call(cbind, c(list(mean_shift), collect("deviations", NULL))) / sqrt(scale$scale)
  )
}

#' Minus half the loss's gradient in the coefficients, if lambda is `Inf`; otherwise `NULL`. At any
#' other lambda it equals half the penalty's gradient, which needs no rows.
#' @inheritParams build_additive_mixture
#' @noRd
compute_null_model_score <- function(fit, row_scores) {
  if (fit$multiplier < Inf || !is.null(fit$shards) || !is.null(fit$autocorrelation)) {
    return(NULL)
  }
  predictor <- fit$predictor
  design <- encode_design(get_active_frame(fit), fit, predictor$null_basis)
  score <- row_scores %||% compute_curvature(fit, design)$score %||%
    (design$weights * (design$y - get_active_link(fit, design)))
  matrix <- build_design_matrix(design, list(basis = predictor$basis, control = fit$control))
  products <- .Call(ffi_compute_model_moments, matrix, NULL, score)$products
  c(transform_rows(predictor$basis, products, TRUE))
}

#' Apply a functional to the functions that have the columns of a matrix as their `coefficients`
#' @noRd
evaluate_coefficients <- function(system, functional, coefficients) {
  raw_coefficients <- transform_rows(system$basis, coefficients)
  values <- matrix(0, nrow(functional$null), ncol(coefficients))
  chunks <- split_indices(nrow(values), compute_additive_chunk_size(system))
  for (chunk in chunks) {
    part <- if (length(chunks) == 1) functional else subset_functional(functional, chunk)
    rows <- as_sparse_rows(system, part)
    values[chunk, ] <- .Call(ffi_apply_model_matrix, rows$matrix, raw_coefficients) +
      rows$loadings %*% crossprod(rows$directions, coefficients)
  }
  values
}

is_random_component <- function(basis, k) {
  any(vapply(basis$blocks, function(x) x$kind == "random" && k %in% x$components, NA))
}

#' The model in component `k` as a `spectrum` for `scan_spectrum()`, in units of its variance in
#' `system`; or `NULL` if the data have no information on it
#'
#' With R'R its penalty and V the covariance of its coefficients, R V R' has the eigenvalues
#' 1 / (1 + d). `compute_changes()` maps changes of the mean in the eigenvectors to changes of all
#' the coefficients.
#' @param penalty,coefficients The system's penalty in band form, and its minimiser.
#' @param df A number: the component's.
#' @noRd
diagonalise_component <- function(system, k, penalty, coefficients, df) {
  basis <- system$basis
  columns <- which(basis$components == k)
  size <- length(columns)
  limits <- additive_tuning_limits
  if (df > limits$max_df || (is_random_component(basis, k) && size > limits$max_groups)) {
    shrinkage <- multiply_band(penalty, coefficients) * (basis$components == k)
    norm <- sqrt(sum(shrinkage * coefficients))
    value <- df / max(size - df, 1e-8 * size)
    direction <- system$solve(shrinkage) * (1 + value) / max(norm, .Machine$double.xmin)
    return(if (df > 0) list(
      values = value, multiplicity = size, scores = norm * (1 + value),
      compute_changes = function(changes) matrix(direction) %*% changes
    ))
  }
  # `chol()` reads only the upper triangle.
  dense <- matrix(0, size, size)
  pairs <- cbind(rep(seq_len(size), each = 4), rep(seq_len(size), each = 4) + 0:3)
  is_inside <- pairs[, 2] <= size
  is_inside[is_inside] <- diff(t(matrix(columns[pairs[is_inside, ]], ncol = 2))) ==
    pairs[is_inside, 2] - pairs[is_inside, 1]
  dense[pairs[is_inside, , drop = FALSE]] <- penalty[, columns][is_inside]
  root <- factorize_precision(dense)
  loadings <- matrix(0, basis$size, size)
  loadings[columns, ] <- t(root)
  solved <- system$solve(loadings)
  decomposition <- eigen(root %*% solved[columns, , drop = FALSE], symmetric = TRUE)
  values <- 1 / decomposition$values - 1
  is_kept <- decomposition$values > 1e-12 & values > 1e-10
  if (!any(is_kept)) {
    return(NULL)
  }
  values <- values[is_kept]
  vectors <- decomposition$vectors[, is_kept, drop = FALSE]
  list(
    values = values,
    scores = drop(crossprod(vectors, root %*% coefficients[columns])) * (1 + values),
    compute_changes = function(changes) solved %*% (vectors %*% ((1 + values) * changes))
  )
}

#' Summarise a component's posterior: the `log_ratio` of the node's variance to the spectrum's unit,
#' the `mean` change of the coefficients, and `deviations` whose cross product is its covariance
#' @param likelihood A `tuning_likelihood`.
#' @param is_random A flag. A population mean's variance grows with a random effect's, while the df
#'   saturate. As they do, the node moves from the mean df to the mean log determinant, which for J
#'   groups gives about the width of t on J - 1 degrees of freedom.
#' @noRd
average_component <- function(spectrum, likelihood, is_random) {
  means <- spectrum$scores / (1 + spectrum$values)
  spectrum$null_objective <- likelihood$objective + sum(means * spectrum$scores)
  leverages <- spectrum$values / (1 + spectrum$values)
  log_sd <- sqrt(2 / sum((spectrum$multiplicity %||% 1) * leverages^2))
  # The grid must extend beyond the tuned variance, which is 1, also where the df have saturated.
  grid <- if (log_sd < 0.25) {
    log_sd * (-12:12) / 1.5
  } else {
    build_variance_grid(c(spectrum$values, if (is_random) 1))
  }
  scan <- scan_spectrum(spectrum, likelihood$count, grid)
  weights <- exp(scan$log_weights - max(scan$log_weights))
  rule <- compute_node_means(spectrum, scan)
  changes <- spectrum$compute_changes(rule$means - means)
  mean <- drop(changes %*% rule$weights)
  find_node <- function(sizes) interpolate_at_df(sizes, grid, sum(weights * sizes) / sum(weights))
  log_determinants <- colSums(log1p(spectrum$values %o% exp(grid)))
  saturation <- is_random * mean(leverages)
  list(
    log_ratio = (1 - saturation) * find_node(scan$df) + saturation * find_node(log_determinants),
    mean = mean, deviations = (changes - mean) * rep(sqrt(rule$weights), each = length(mean))
  )
}
