# Derivatives of a fit along its numeric predictors.

#' An estimand for the derivative of each of the fit's functions along each numeric predictor
#' @param rows A list from `select_complete_rows()`.
#' @param order 1 or 2.
#' @param needs_variance A flag: whether a derivative of infinite variance is an error.
#' @noRd
build_derivative_estimands <- function(fit, rows, type, order, needs_variance) {
  axes <- build_effect_axes(fit)
  is_numeric <- function(x) is_numberlike(x) && !is.logical(x)
  numeric_axes <- names(Filter(is_numeric, axes$values[list_effect_axes(fit, axes)]))
  if (length(numeric_axes) == 0) abort("unsupported", "The fit has no numeric predictor.")
  base_points <- build_base_points(fit, axes, axes$read(rows$frame))
  derivatives <- lapply(stats::setNames(nm = numeric_axes), function(name) {
    functionals <- build_derivative_functionals(fit, axes, base_points, name, order)
    reason <- if (needs_variance) explain_infinite_variance(fit, functionals[[1]])
    if (!is.null(reason)) abort("unsupported", reason)
    functionals
  })
  by_axis <- build_slope_estimands(fit, rows$link, base_points$functional, type, derivatives)
  for (name in names(Filter(anyNA, base_points$values[numeric_axes]))) {
    missing_rows <- which(is.na(base_points$values[[name]]))
    by_axis[[name]] <- lapply(by_axis[[name]], c, list(undefined_rows = missing_rows))
  }
  # A lone axis is named only if it is a transformed term, rather than a variable of the data.
  are_variables <- axes$transformed ||
    all(vapply(c(fit$reader$kernel, fit$reader$null), is.symbol, NA))
  is_labelled <- c(!is.null(fit$columns), length(by_axis) > 1 || !are_variables)
  labels <- expand.grid(fit$columns %||% "", names(by_axis))[is_labelled]
  stats::setNames(
    do.call(c, unname(by_axis)), if (any(is_labelled)) do.call(paste, c(labels, sep = ":"))
  )
}

#' `build_axes()`, or an error if there are no inputs or they are objects for a custom kernel
#' @noRd
build_ordered_axes <- function(fit) {
  if (!has_ordered_inputs(fit)) {
    abort("unsupported", "The fit's inputs are not numbers or factors, so they have no order.")
  }
  if (length(fit$data$kernel) + length(fit$data$null) == 0) {
    abort("unsupported", "The fit has no predictors.")
  }
  build_axes(fit)
}

#' `build_ordered_axes()`, or an error if one axis cannot vary while the others are fixed
#' @noRd
build_effect_axes <- function(fit) {
  axes <- build_ordered_axes(fit)
  calls <- unique(c(fit$reader$kernel, fit$reader$null))
  used <- unlist(lapply(calls, function(call) if (!"$" %in% all.names(call)) all.vars(call)))
  shared <- intersect(used[duplicated(used)], fit$reader$required_variables)
  if (!axes$transformed && length(shared) > 0) {
    abort(
      "unsupported", "Several terms use `", shared[1], "`, and the formula cannot be evaluated ",
      "row by row, so its effect is undefined. Put the other transformed terms in the data as ",
      "columns."
    )
  }
  axes
}

#' A sentence that says why a derivative's variance is infinite, or `NULL` if it is finite
#' @noRd
explain_infinite_variance <- function(fit, functional) {
  if (isTRUE(functional$is_second_order)) {
    "A second derivative has no standard error: under a cubic spline's prior, it is white noise."
  } else if (is_nondifferentiable_along(bind_kernel(fit$kernel, fit$layout), functional)) {
    paste(
      "This kernel is too rough for a derivative to have a finite standard error. Use",
      "`kernel_matern()` with `nu` above 1, or a spline of a higher `order`."
    )
  }
}

check_second_derivative <- function(fit, type) {
  kernels <- list(fit$kernel)
  if (is_additive(fit)) {
    blocks <- select_term_blocks(fit$predictor$basis, fit$predictor$terms)
    kernels <- Filter(length, lapply(blocks, `[[`, "kernel"))
  }
  if (!all(vapply(do.call(c, lapply(kernels, list_kernel_leaves)), is_spline_kernel, NA))) {
    abort("unsupported", "`deriv = 2` needs a spline kernel.")
  }
  if (type == "link") {
    return(invisible())
  }
  if (is_multiclass(fit$loss) || !is.null(differentiate_inverse_link(fit, 1))) {
    abort("unsupported", "`deriv = 2` applies only to the link. Use `type = \"link\"`.")
  }
}

#' For each axis, a list with an estimand for the derivative of each of the fit's functions
#' @param link A numeric matrix with a column for each function.
#' @param value The point evaluations at the same rows.
#' @param derivatives A list with the result of `build_derivative_functionals()` for each axis.
#' @noRd
build_slope_estimands <- function(fit, link, value, type, derivatives) {
  get_batch <- function(k) lapply(derivatives, `[[`, k)
  is_second_order <- isTRUE(derivatives[[1]][[1]]$is_second_order)
  if (is_second_order) check_second_derivative(fit, type)
  slopes <- evaluate_functionals(fit, get_batch(1))
  if (is_second_order) slopes <- Map(`+`, slopes, evaluate_functionals(fit, get_batch(2)))
  if (has_sorted_link(fit$loss)) {
    # The slopes take the permutation that sorts each row's quantiles.
    permutation <- order(row(link), evaluate_functional(fit, value))
    slopes <- lapply(slopes, function(x) matrix(x[permutation], nrow(x), ncol(x), byrow = TRUE))
  }
  Map(function(slopes, derivative) {
    lapply(seq_len(ncol(slopes)), function(k) {
      weights <- apply_chain_rule(fit, link, slopes, k, type)
      if (is.null(weights)) {
        return(list(estimate = slopes[, k], functional = derivative, column = k))
      }
      list(
        estimate = rowSums(weights$slope * slopes), column = k,
        functional = combine_class_functionals(fit, value, weights$value, derivative, weights$slope)
      )
    })
  }, slopes, get_batch(1))
}

#' Linearise the derivative of the response h_k(f), which is the sum of grad h_k times the `slopes`.
#' Gives its gradients in the links (`value`) and in their slopes (`slope`), or `NULL` if h_k(f) is
#' f_k and the fit's functions are independent.
#' @param link,slopes Numeric matrices with a column for each function.
#' @noRd
apply_chain_rule <- function(fit, link, slopes, k, type) {
  if (!is_multinomial(fit$loss)) {
    h <- if (type == "response") differentiate_inverse_link(fit, link[, k])
    return(if (!is.null(h)) list(slope = h$first, value = h$second * slopes[, k]))
  }
  if (type == "link") {
    return(list(slope = (col(link) == k) + 0, value = 0 * slopes))
  }
  gradient <- compute_response_gradient(fit, link, k)
  p <- compute_class_probabilities(fit, link)
  centred <- slopes - rowSums(p * slopes)
  list(slope = gradient, value = gradient * centred[, k] - p[, k] * p * centred)
}

#' The gradient of function k's response in the link: a number for each row or, under the
#' multinomial loss, a column for each class
#' @noRd
compute_response_gradient <- function(fit, link, k) {
  if (!is_multinomial(fit$loss)) {
    return(differentiate_inverse_link(fit, link[, k])$first %||% 1)
  }
  probabilities <- compute_class_probabilities(fit, link)
  probabilities[, k] * ((col(link) == k) - probabilities)
}
