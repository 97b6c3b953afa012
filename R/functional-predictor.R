# The stored form of a fitted function f = n(x)'beta + g(x), and its evaluation.

#' An `rkhs_predictor`: what f is evaluated from. Nothing dispatches on it, so it has no class.
#' @param form A string: the representation of g.
#'   * `"kernel"`: `coefficients` has a row for each centre. The centres are either the training
#'     rows with the indices `centers`, or the landmarks' variables `points`, with their `rows` in
#'     the training data if they came from it.
#'   * `"features"`: `coefficients` has a row for each monomial of a polynomial kernel.
#'   * `"curve"`: a cubic Hermite spline in the encoded `column`. `coefficients` has its values at
#'     the `knots`, then its slopes.
#'   * `"vecchia"`: `coefficients` has g at the distinct training rows `centers`, which are in
#'     maximin order. Elsewhere g is its conditional mean given `neighbor_count` nearest sites and
#'     some coarser ones, under the kernel plus a `nugget`.
#'   * `"additive"`: see R/fit-additive-object.R.
#'   * `"pairs"`: one-versus-one classifiers with the support vectors `centers`. `coefficients` is
#'     `NULL`, because the fit's `alpha` holds them in packed form.
#' @param trend A numeric matrix: the coefficients of the null space's columns, with a column for
#'   each function.
#' @param coefficients A numeric matrix with a column for each function, or a vector for one.
#' @param ... The other fields of that `form`.
#' @noRd
new_predictor <- function(form, trend, coefficients, ...) {
  list(form = form, trend = trend, coefficients = coefficients, ...)
}

#' Apply linear functionals to f. Values, derivatives, terms and averages all come from here.
#' @param fit An `rkhs_fit`, or a list with a `predictor` and the `kernel` and `layout` that its
#'   form needs.
#' @param functionals A batch; see R/functional.R.
#' @return A list with a matrix for each functional, which has a column for each function.
#' @noRd
evaluate_functionals <- function(fit, functionals) {
  if (fit$predictor$form == "additive") {
    return(lapply(functionals, evaluate_additive_functional, fit))
  }
  trend <- fit$predictor$trend
  uses_kernel <- logical(length(functionals))
  for (k in seq_along(functionals)) {
    uses_kernel[k] <- length(functionals[[k]]$tangent_columns) > 0 ||
      !identical(functionals[[k]]$value_weight, 0)
  }
  values <- rep(list(0), length(functionals))
  if (any(uses_kernel)) {
    values[uses_kernel] <- evaluate_penalised_part(fit, functionals[uses_kernel])
  }
  for (k in seq_along(functionals)) values[[k]] <- values[[k]] + functionals[[k]]$null %*% trend
  `names<-`(values, names(functionals))
}

#' `evaluate_functionals()` for a single functional
#' @noRd
evaluate_functional <- function(fit, functional) {
  evaluate_functionals(fit, list(functional))[[1]]
}

#' The contribution of g to `evaluate_functionals()`
#' @noRd
evaluate_penalised_part <- function(fit, functionals) {
  predictor <- fit$predictor
  if (predictor$form == "curve") {
    return(lapply(functionals, evaluate_curve_functional, predictor))
  }
  bound <- functionals[[1]]$bound
  if (is.null(bound)) bound <- bind_kernel(fit$kernel, fit$layout)
  switch(predictor$form,
    kernel = apply_functional_gram(
      bound, functionals, list(list(inputs = get_center_inputs(fit))), predictor$coefficients
    ),
    features = lapply(functionals, function(functional) {
      compute_functional_features(bound, functional) %*% predictor$coefficients
    }),
    pairs = evaluate_pairs(fit, functionals, bound),
    vecchia = evaluate_vecchia_functionals(fit, functionals)
  )
}

#' Apply a functional to the cubic Hermite splines of a `"curve"` predictor
#' @noRd
evaluate_curve_functional <- function(functional, predictor) {
  x <- take_columns(functional$inputs$values, predictor$column)
  knots <- predictor$knots
  coefficients <- predictor$coefficients
  values <- if (identical(functional$value_weight, 0)) {
    matrix(0, length(x), NCOL(coefficients))
  } else {
    evaluate_curve(knots, coefficients, x)
  }
  if (!is.null(functional$value_weight)) values <- functional$value_weight * values
  if (is.null(functional$tangent)) {
    return(values)
  }
  order <- 1 + isTRUE(functional$is_second_order)
  tangent <- drop(get_tangent_columns(functional, predictor$column))
  values + tangent^order * evaluate_curve(knots, coefficients, x, order)
}

#' Cubic Hermite splines, or their derivatives, at `x`
#' @param coefficients A numeric matrix: each spline's values at the `knots`, then its slopes.
#' @param order 0 to 3: the order of the derivative.
#' @noRd
evaluate_curve <- function(knots, coefficients, x, order = 0) {
  .Call(ffi_evaluate_hermite, knots, coefficients, x, order, get_thread_count())
}

#' Apply functionals to every one-versus-one classifier's g. The support vectors of one class enter
#' only that class's pairs, so each kernel value is computed once.
#' @noRd
evaluate_pairs <- function(fit, functionals, bound) {
  values <- lapply(functionals, function(x) matrix(0, nrow(x$null), length(fit$columns)))
  for (block in list_class_blocks(fit, fit$predictor$centers)) {
    centers <- list(inputs = get_training_inputs(fit, block$rows))
    alpha <- fit$alpha[block$rows, , drop = FALSE]
    products <- apply_functional_gram(bound, functionals, list(centers), alpha)
    for (k in seq_along(values)) {
      values[[k]][, block$columns] <- values[[k]][, block$columns] + products[[k]]
    }
  }
  values
}
