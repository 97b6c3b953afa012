# A function's `state` is its `space` and a list of `parts` that sum to it. Each part has its own
# `space`, which includes the levels of its centres, `coefficients`, and one of these `form`s:
#   kernel       the sum of the coefficients times the kernel at the `centers`; at most one part
#   curve        such a sum, whose `representation` is its values and derivatives at the `knots`
#   features     such a sum, whose `representation` is the coefficients of the kernel's monomials
#   polynomial   the coefficients times the columns of a spline kernel's `null` space
# `error_bound` bounds the absolute error in any sum of the coefficients, even after cancellation.
# Saved functions contain these fields, so renaming one needs a migration in `upgrade_state()`.

#' @param ... The other fields of that `form`.
#' @param accuracy A number: the coefficients' relative error.
#' @noRd
new_part <- function(space, centers, coefficients, form = "kernel", ..., accuracy = 1e-13) {
  list(
    form = form, space = space, centers = centers, coefficients = coefficients,
    error_bound = accuracy * sum(abs(coefficients)), ...
  )
}

scale_part <- function(part, factor) {
  part$coefficients <- factor * part$coefficients
  part$error_bound <- abs(factor) * part$error_bound
  if (!is.null(part$representation)) part$representation <- factor * part$representation
  part
}

#' @param points Points of `space`, which may differ from the part's.
#' @noRd
evaluate_part <- function(part, points, space) {
  layout <- part$space$layout
  bound <- bind_kernel(part$space$kernel, layout)
  inputs <- encode_points(convert_points(points, space, part$space), layout)
  if (part$form == "kernel") part <- drop_zero_coefficients(part)
  form <- if (should_use_features(list(part), bound)) "features" else part$form
  if (form == "polynomial") {
    return(as.vector(build_null_matrix(part$null, inputs$values, NULL) %*% part$coefficients))
  }
  trend <- matrix(0, 0, 1)
  predictor <- switch(form,
    kernel = new_predictor(form, trend, part$coefficients, points = part$centers),
    features = new_predictor(form, trend, compute_feature_coefficients(part, part$space, bound)),
    curve = new_predictor(
      form, trend, part$representation, knots = part$knots, column = find_cubic_column(bound)
    )
  )
  functional <- list(inputs = inputs, null = matrix(0, nrow(inputs$values), 0), bound = bound)
  as.vector(evaluate_functional(list(predictor = predictor, layout = layout), functional))
}

evaluate_state <- function(state, points, space = state$space) {
  Reduce(`+`, lapply(state$parts, evaluate_part, points, space))
}

filter_parts <- function(parts, forms = c("kernel", "curve", "features")) {
  Filter(function(part) part$form %in% forms, parts)
}

drop_zero_coefficients <- function(part) {
  needed <- part$coefficients != 0
  if (!all(needed)) {
    part$centers <- lapply(part$centers, take_rows, needed)
    part$coefficients <- part$coefficients[needed]
  }
  part
}

#' Whether to use a polynomial kernel's monomials, which are better conditioned than its matrix
#' @noRd
should_use_features <- function(parts, bound) {
  if (length(filter_parts(parts, "features")) > 0) {
    return(TRUE)
  }
  base_kernel <- bound$base_kernels[[1]]
  centers <- sum(lengths(lapply(parts, `[[`, "coefficients")))
  length(bound$base_kernels) == 1 && base_kernel$profile == "polynomial" &&
    (base_kernel$degree == 1 || count_polynomial_features(base_kernel) <= min(200, 2^24 / centers))
}

#' A part's coefficient for each monomial of the polynomial kernel `bound`, in `space`
#' @noRd
compute_feature_coefficients <- function(part, space, bound) {
  get_ordering <- function(layout) list(layout$names, lapply(layout$types, `[[`, "levels"))
  same_order <- identical(get_ordering(space$layout), get_ordering(part$space$layout))
  if (part$form == "features" && same_order) {
    return(part$representation)
  }
  inputs <- encode_points(convert_points(part$centers, part$space, space), space$layout)
  points <- compute_kernel_coordinates(bound, inputs)
  features <- compute_polynomial_features(bound$base_kernels[[1]], points)
  if (part$form == "kernel") {
    return(bound$terms[[1]]$weight * drop(part$coefficients %*% features))
  }
  # The monomials come in another order, so find the minimum-norm solution with the same values.
  basis <- svd(features)
  significant <- basis$d > 100 * .Machine$double.eps * basis$d[1]
  coordinates <- drop(evaluate_part(part, part$centers, part$space) %*% basis$u) / basis$d
  drop(basis$v[, significant, drop = FALSE] %*% coordinates[significant])
}

#' The sum of the non-polynomial `parts` as one part of the kernel form
#' @param space A space that contains all of them, with all their levels.
#' @noRd
merge_parts <- function(parts, space) {
  parts <- filter_parts(parts)
  centers <- do.call(join_points, lapply(parts, function(part) {
    convert_points(part$centers, part$space, space)
  }))
  coefficients <- unlist(lapply(parts, `[[`, "coefficients"))
  if (length(parts) > 1) {
    groups <- group_equal_points(centers, space$layout)
    centers <- lapply(centers, take_rows, !duplicated(groups))
    coefficients <- as.vector(rowsum(coefficients, groups, reorder = FALSE))
  }
  merged <- new_part(space, centers, coefficients)
  merged$error_bound <- sum(vapply(parts, `[[`, 1, "error_bound"))
  merged
}

#' A group index for each point, shared only by equal points
#' @noRd
group_equal_points <- function(points, layout) {
  objects <- lapply(points[unique(layout$variable[layout$object])], function(variable) {
    plain <- is.atomic(variable) && is.null(dim(variable))
    if (plain) match(variable, variable) else seq_len(NROW(variable))
  })
  group_equal_rows(do.call(cbind, c(list(encode_points(points, layout)$values), unname(objects))))
}

#' The polynomials that a kernel leaves unpenalised, standardised on `inputs`; `NULL` if none
#' @noRd
build_kernel_null_space <- function(bound, inputs, layout) {
  summary <- .Call(ffi_summarise_columns, inputs$values)
  layout[c("mean", "sd")] <- list(summary$mean, summary$sd + (summary$sd == 0))
  polynomial <- build_polynomial_space(bound$base_kernels, layout, Inf)
  if (!is.null(polynomial)) {
    list(intercept = TRUE, polynomial = polynomial, names = name_monomials(polynomial))
  }
}
