# A fit's penalised part as an `rkhs_function`, in the numerically stable form of its predictor.

#' A list of a fit's penalised parts
#' @noRd
extract_fit_functions <- function(fit) {
  if (is_additive(fit)) {
    abort(
      "unsupported", "A fit from `fit_additive()` is stored on a finite basis, not as a kernel ",
      "expansion.\nUse `predict(type = \"terms\")` for its terms, or pass its `kernel` and ",
      "`lambda` to `fit_rkhs()`; see `?fit_additive`."
    )
  }
  if (fit$solver == "vecchia") {
    abort(
      "unsupported", "A Vecchia fit is stored as its values at the sites, not as a kernel ",
      "expansion.\nUse `predict()`, or fit again with `solver = \"exact\"` or `\"landmark\"`."
    )
  }
  space <- get_fit_space(fit)
  alpha <- get_kernel_coefficients(fit)
  predictor <- fit$predictor
  landmark <- has_landmarks(fit)
  rows <- (if (!landmark) fit$active) %||% seq_len(nrow(alpha))
  points <- if (landmark) as_points(predictor$points, space$layout) else get_training_points(fit)
  predictor$centers <- if (landmark) rows else match(predictor$centers, rows)
  functions <- lapply(seq_len(ncol(alpha)), function(k) {
    part <- build_predictor_part(predictor, k, alpha[rows, k], list(space = space, points = points))
    new_rkhs_function(space, list(part))
  })
  stats::setNames(functions, fit$columns)
}

#' The rows of positive weight, as points of a fit's space
#' @noRd
get_training_points <- function(fit) {
  as_points(get_training_inputs(fit, fit$active)$variables, fit$layout)
}

#' The part for one `column` of a predictor, without the null space
#' @param predictor An `rkhs_predictor` whose `centers` index the sample's points.
#' @param alpha A numeric vector: that function's kernel coefficients.
#' @noRd
build_predictor_part <- function(predictor, column, alpha, sample) {
  # An iterative fit's coefficients are orthogonal to the null space only to its tolerance.
  build_part <- function(...) new_part(sample$space, sample$points, ..., accuracy = 1e-6)
  if (predictor$form == "pairs") {
    return(build_part(alpha))
  }
  coefficients <- as.matrix(predictor$coefficients)[, column]
  switch(predictor$form,
    kernel = build_part(replace(numeric(length(alpha)), predictor$centers, coefficients)),
    features = build_part(alpha, "features", representation = coefficients),
    curve = build_part(
      alpha, "curve", knots = predictor$knots,
      representation = remove_linear_part(predictor$knots, coefficients)
    )
  )
}

#' A natural cubic spline less its null-space component. The remainder is a sum of |x - knot|^3,
#' whose two linear extrapolations are each other's negatives.
#' @param hermite A numeric vector: the values at the `knots`, then the derivatives.
#' @noRd
remove_linear_part <- function(knots, hermite) {
  n <- length(knots)
  extrapolate <- function(k) hermite[k] + hermite[n + k] * (knots - knots[k])
  hermite - c(extrapolate(1) + extrapolate(n), rep(hermite[n + 1] + hermite[2 * n], n)) / 2
}
