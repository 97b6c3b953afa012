# Tests of the terms of an additive fit, from its stored information matrix.
#
# A penalised term is absent if its variances and its unpenalised coefficients are zero. The test
# adds the restricted likelihood ratio of the first to the Wald statistic of the second. Variances
# are on the boundary under the null hypothesis, so the sum has a chi-bar-square distribution.

# A smooth's kernel matrix has one dominant eigenvalue, so its variance is estimated as positive
# about this often when it is zero (Crainiceanu and Ruppert 2004).
positive_smooth_probability <- 0.35

#' A term's degrees of freedom: those of its variance components and its unpenalised columns
#' @param term An index, as in `get_null_column_terms()`.
#' @param level The index of one level of its `by` factor, or `NULL` for all.
#' @param response The index of one of the fit's functions.
#' @noRd
compute_term_df <- function(fit, term, level = NULL, response = 1) {
  df <- as.matrix(fit$predictor$df)
  is_own <- get_null_column_terms(fit$null) == term & !fit$predictor$null_basis$aliased
  if (!is.null(level)) {
    is_own <- fit$null$polynomial$level_index[which(is_own) - fit$null$intercept] == level
  }
  sum(df[list_term_components(fit, term, level), min(response, ncol(df))], is_own)
}

#' The indices of a term's variance components
#' @inheritParams compute_term_df
#' @noRd
list_term_components <- function(fit, term, level = NULL) {
  unlist(lapply(select_term_blocks(fit$predictor$basis, term), function(block) {
    if (block$kind == "random") {
      return(block$components[block$terms == term])
    }
    matrix(block$components, ncol = block$level_count)[, level %||% TRUE]
  }))
}

#' The Gaussian model that approximates a fit: its `model`, `quadratic` model and most likely
#' `state`, as in R/path-additive.R, and the residual `df`
#' @noRd
new_test_model <- function(fit) {
  predictor <- fit$predictor
  basis <- predictor$basis
  scale <- estimate_covariance_scale(fit, predictor$scale$dispersion, predictor$scale$sums)
  coefficients <- predictor$coefficients[, 1]
  shrinkage <- multiply_band(scale_penalty(basis, predictor$log_variances), coefficients)
  contrasts <- scale$df + sum(predictor$df)
  loss <- if (scale$df %in% Inf || is_quadratic(fit$loss)) {
    fit$total_loss
  } else {
    contrasts * scale$scale - sum(coefficients * shrinkage)
  }
  # At the origin 0, the huge penalty of a removed term causes no cancellation.
  score <- multiply_bordered(predictor$information, coefficients) + shrinkage
  quadratic <- list(
    origin = 0 * coefficients, loss = loss + sum(coefficients * (score + shrinkage)),
    information = predictor$information, score = score, log_determinant = 0
  )
  initial <- choose_initial_variances(basis, quadratic)
  model <- list(
    basis = basis, control = fit$control, contrasts = contrasts, allows_overdispersion = FALSE,
    dispersion = if (scale$df %in% Inf) 2 * scale$scale else NaN,
    min_objective = compute_min_objective(quadratic), tolerances = test_variance_tolerance,
    max_log_variances = initial + max_log_variance_range, initial = initial
  )
  test_model <- list(model = model, quadratic = quadratic, df = scale$df, scale = scale$scale)
  # A given lambda may have left every variance too small to move from.
  start <- pmax(predictor$log_variances, initial - 2 * max_log_variance_range)
  c(test_model, list(state = maximise_test_model(test_model, start)))
}

maximise_test_model <- function(test_model, log_variances) {
  state <- solve_quadratic_model(test_model$model, test_model$quadratic, log_variances) %||%
    abort_singular_posterior()
  if (length(log_variances) > 0) maximise_quadratic_reml(test_model$model, state) else state
}

#' The `statistic` and `p.value` for the hypothesis that some variances and coefficients are zero
#' @param components An integer vector: the variance components.
#' @param constraints A matrix whose columns are linear combinations of the null-space coefficients.
#' @noRd
test_additive_hypothesis <- function(fit, test_model, components, constraints) {
  full <- reduced <- test_model$state
  if (length(components) > 0) {
    removed <- test_model$model$initial[components] - max_log_lambda_ratio
    reduced <- maximise_test_model(test_model, replace(full$log_variances, components, removed))
  }
  count <- ncol(constraints)
  statistic <- max(2 * (reduced$value - full$value), 0)
  if (count > 0) {
    log_p <- test_null_constraints(fit, test_model, reduced, constraints)[["log_p"]]
    statistic <- statistic + stats::qchisq(log_p, count, lower.tail = FALSE, log.p = TRUE)
  }
  weights <- 1
  for (probability in list_positive_probabilities(fit, components)) {
    weights <- c(weights * (1 - probability), 0) + c(0, weights * probability)
  }
  tails <- stats::pchisq(statistic, count + seq_along(weights) - 1, lower.tail = FALSE)
  c(statistic = statistic, p.value = if (statistic < 1e-3) 1 else sum(weights * tails))
}

#' The Wald `statistic` of some `constraints` at a state, and the `log_p` of its F test
#' @noRd
test_null_constraints <- function(fit, test_model, state, constraints) {
  coordinates <- matrix(0, length(state$coefficients), ncol(constraints))
  coordinates[seq_len(fit$predictor$basis$null_rank), ] <-
    crossprod(fit$predictor$null_basis$transform, constraints)
  change <- state$coefficients - fit$predictor$coefficients[, 1]
  estimate <- drop(fit$predictor$trend[, 1] %*% constraints + change %*% coordinates)
  solved <- .Call(ffi_solve_bordered, state$factor, coordinates, get_thread_count(fit$control))
  compute_wald_test(estimate, state$scale * crossprod(coordinates, solved), test_model$df)
}

#' The `statistic` (F, or chi-square if `df` is `Inf`) and the `log_p` of a Wald test
#' @noRd
compute_wald_test <- function(estimate, covariance, df) {
  count <- length(estimate)
  scales <- sqrt(diag(covariance))
  if (!isTRUE(all(scales > 0))) {
    return(c(statistic = NaN, log_p = NaN))
  }
  z <- estimate / scales
  statistic <- sum(z * qr.coef(qr(covariance / tcrossprod(scales), 1e-14), z), na.rm = TRUE)
  c(
    statistic = if (df %in% Inf) statistic else statistic / count,
    log_p = stats::pf(statistic / count, count, df, lower.tail = FALSE, log.p = TRUE)
  )
}

#' For each of some variance components, the probability of a positive estimate if it is zero. A
#' kernel's tuned lengthscale counts as one more component.
#' @noRd
list_positive_probabilities <- function(fit, components) {
  unlist(lapply(fit$predictor$basis$blocks, function(block) {
    count <- sum(block$components %in% components)
    if (block$kind == "random") {
      df <- max(block$level_count - 1, 1)
      return(rep(stats::pchisq(df, df, lower.tail = FALSE), count))
    }
    leaves <- if (block$kind == "kernel") list_kernel_leaves(fit$null$smooths[[block$index]]$kernel)
    is_tuned <- count > 0 && any(vapply(leaves, has_free_leaf_parameters, NA))
    rep(positive_smooth_probability, count + is_tuned)
  }))
}

#' A sentence that says why a fit's terms have no tests, or `NULL` if they have
#' @noRd
explain_missing_tests <- function(fit) {
  if (is_piecewise_linear(fit$loss)) {
    paste("The", fit$loss$name, "loss has no likelihood, so its terms have no tests.")
  } else if (!is.null(fit$columns)) {
    "A fit of several functions has no tests of its terms."
  } else if (!isTRUE(df.residual(fit) > 0)) {
    "The fit has no residual degrees of freedom, so its terms have no tests."
  }
}

#' A data frame with each term's `df`, `statistic` and `p.value`, and its label as row name. The
#' parametric terms come first.
#' @param has_tests A flag: `FALSE` for `NA` in place of the tests.
#' @noRd
build_term_table <- function(fit, has_tests = TRUE) {
  null <- fit$null
  labels <- get_term_labels(null)
  is_penalised <- seq_along(labels) <= length(null$labels)
  tests <- matrix(NA_real_, length(labels), 2)
  if (has_tests) {
    posterior <- build_posteriors(fit, conditional = TRUE)[[1]]
    covariance <- compute_parametric_covariance(posterior, fit)
    test_model <- if (any(is_penalised)) new_test_model(fit)
    column_terms <- get_null_column_terms(null)
    beta_terms <- column_terms[match(rownames(fit$beta), null$names)]
    for (term in seq_along(labels)) {
      own <- which(beta_terms == term & !is.na(fit$beta))
      if (is_penalised[term]) {
        columns <- which(column_terms == term & !fit$predictor$null_basis$aliased)
        tests[term, ] <- test_additive_hypothesis(
          fit, test_model, list_term_components(fit, term),
          outer(seq_along(column_terms), columns, "==") + 0
        )
      } else if (length(own) > 0) {
        test <- compute_wald_test(fit$beta[own], covariance[own, own, drop = FALSE], posterior$df)
        tests[term, ] <- c(test[["statistic"]], exp(test[["log_p"]]))
      }
    }
  }
  df <- vapply(seq_along(labels), compute_term_df, 1, fit = fit)
  table <- data.frame(df, statistic = tests[, 1], p.value = tests[, 2], row.names = labels)
  table[order(is_penalised), , drop = FALSE]
}
