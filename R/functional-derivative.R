# Functionals for derivatives and differences along a fit's axes. The kernel is differentiated
# exactly. The formula's transformations and the null space's columns use central differences.

#' The `base_points` at which derivatives and differences are taken: the axes' `values` there, the
#' point evaluations as `functional`, and `direct_columns`. That gives the encoded column of each
#' axis that enters the fit only as that column, and so needs no finite differences.
#' @param values A named list with a vector for each axis.
#' @noRd
build_base_points <- function(fit, axes, values) {
  layout <- fit$layout
  columns <- stats::setNames(seq_along(layout$names), layout$names)
  has_units <- vapply(layout$types, function(type) !is.null(type$units), NA)
  indirect_names <- names(fit$data$null)
  if (axes$transformed) {
    calls <- c(Filter(Negate(is.symbol), fit$reader$kernel), fit$reader$null)
    indirect_names <- c(names(calls), extract_symbols(as.call(c(list, calls))))
  }
  is_direct <- layout$used & !layout$object & !columns %in% fit$null$polynomial$column &
    !(has_units | layout$variable_names %in% indirect_names)[layout$variable] &
    !layout$names %in% c(layout$names[duplicated(layout$names)], names(Filter(anyNA, values)))
  # A custom kernel reads the variables, not their encoded columns.
  if (count_external_kernels(bind_kernel(fit$kernel, layout)) > 0) is_direct <- FALSE
  list(
    values = values, functional = build_value_functional(fit, axes$frame(values)),
    direct_columns = as.list(columns[is_direct])
  )
}

#' The point evaluations at `base_points` with the axis `name` set to `x`
#' @param x A vector: a value for each row, or one for all.
#' @noRd
build_shifted_functional <- function(fit, axes, base_points, name, x) {
  column <- base_points$direct_columns[[name]]
  functional <- base_points$functional
  if (!is.null(column)) {
    type <- fit$layout$types[[fit$layout$variable[column]]]
    functional$inputs$values[, column] <- as_numbers(x, replace(type, "width", 1), name, FALSE)
    return(c(functional, list(varying_columns = column)))
  }
  values <- base_points$values
  values[[name]] <- rep(x, length.out = nrow(functional$null))
  shifted <- build_value_functional(fit, axes$frame(values))
  shifted$varying_columns <- find_nonzero_columns(shifted$inputs$values - functional$inputs$values)
  shifted
}

#' The indices of the columns of `x` with an entry that is nonzero or `NA`
#' @noRd
find_nonzero_columns <- function(x) {
  which(!colSums(x != 0) %in% 0)
}

#' A list of `order` functionals whose sum is the derivative of that order along the axis `name`.
#' For encoded columns u(x), the second derivative of g(u(x)) is u'^T (Hess g) u' + u''^T grad g.
#' @noRd
build_derivative_functionals <- function(fit, axes, base_points, name, order = 1) {
  value <- base_points$functional
  new_derivative <- function(columns, tangent, null) {
    list(
      inputs = value$inputs, value_weight = 0, tangent_columns = columns, tangent = tangent,
      null = null
    )
  }
  column <- base_points$direct_columns[[name]]
  if (order == 1 && !is.null(column)) {
    return(list(new_derivative(column, matrix(1, nrow(value$null), 1), 0 * value$null)))
  }
  is_encoded <- rep(c(TRUE, FALSE), c(ncol(value$inputs$values), ncol(value$null)))
  derivatives <- differentiate_columns(fit, axes, base_points$values, name, order)
  functionals <- lapply(unname(derivatives[seq_len(order)]), function(x) {
    columns <- find_nonzero_columns(x[, is_encoded, drop = FALSE])
    new_derivative(columns, x[, columns, drop = FALSE], x[, !is_encoded, drop = FALSE])
  })
  if (order == 2) functionals[[1]][c("null", "is_second_order")] <- list(0 * value$null, TRUE)
  functionals
}

#' The `first` and `second` derivatives along the axis `name` of the encoded columns, followed by
#' those of the null space's columns. They are zero in rows where the axis is missing.
#' @param values A named list with a vector for each axis.
#' @noRd
differentiate_columns <- function(fit, axes, values, name, order) {
  x <- as.double(values[[name]])
  if (anyNA(x)) {
    values[[name]] <- replace(x, is.na(x), as.double(get_typical_value(axes$values[[name]])))
    values[[name]] <- restore_time_class(values[[name]], axes$values[[name]])
    return(lapply(differentiate_columns(fit, axes, values, name, order), `*`, !is.na(x)))
  }
  evaluate_columns <- function(x, rows) {
    shifted <- lapply(values, take_rows, rows)
    shifted[[name]] <- restore_time_class(x, values[[name]])
    functional <- tryCatch(
      build_value_functional(fit, axes$frame(shifted)),
      representer_error = function(error) NULL
    )
    if (!is.null(functional)) cbind(functional$inputs$values, functional$null)
  }
  axis_range <- diff(range(as.double(axes$values[[name]]), na.rm = TRUE))
  step <- 2^round(log2(if (axis_range > 0) axis_range else 1))
  if (axes$transformed) {
    return(compute_adaptive_differences(evaluate_columns, x, step / 2^10, name))
  }
  # Each column is a polynomial in x. Up to degree 4 the stencil is exact, so a long step is best.
  degree <- max(fit$null$polynomial$exponents, 0)
  step <- step / if (degree > 4) 2^10 else 4
  compute_central_differences(evaluate_columns, x, seq_along(x), step, order == 1 && degree <= 2)
}

#' The `first` and `second` derivatives by the five-point stencil, or `NULL` if a point is undefined
#' @param evaluate_columns A function from `x` and its `rows` to a matrix, or to `NULL` where the
#'   formula is undefined.
#' @param two_point A flag: whether to give only `first`, by the two-point stencil.
#' @noRd
compute_central_differences <- function(evaluate_columns, x, rows, step, two_point = FALSE) {
  step <- (x + step) - x # exactly representable
  y <- lapply(if (two_point) c(-1, 1) else -2:2, function(k) evaluate_columns(x + k * step, rows))
  if (any(vapply(y, is.null, NA))) {
    return(NULL)
  }
  if (two_point) {
    return(list(first = (y[[2]] - y[[1]]) / (2 * step)))
  }
  y <- lapply(y, `-`, y[[3]])
  list(
    first = (8 * (y[[4]] - y[[2]]) - (y[[5]] - y[[1]])) / (12 * step),
    second = (16 * (y[[4]] + y[[2]]) - (y[[5]] + y[[1]])) / (12 * step^2)
  )
}

#' `compute_central_differences()`, dividing each row's `step` by 8 until its first derivative
#' converges. A row that does not converge is at a discontinuity, and gets the slope to its right.
#' @noRd
compute_adaptive_differences <- function(evaluate_columns, x, step, name) {
  result <- NULL
  rows <- seq_along(x)
  for (divisor in 8^(0:8)) {
    steps <- pmax(step / divisor, 2^-44 * abs(x[rows]))
    refined <- compute_central_differences(evaluate_columns, x[rows], rows, steps)
    if (is.null(result) || is.null(refined)) {
      result <- result %||% refined
      next
    }
    changes <- abs(refined$first - result$first[rows, , drop = FALSE])
    medians <- rep(apply(abs(result$first), 2, stats::median), each = length(rows))
    has_changed <- rowSums(changes > 1e-7 * (abs(refined$first) + medians), na.rm = TRUE) > 0
    rows <- rows[has_changed]
    if (length(rows) == 0) {
      return(result)
    }
    for (k in names(result)) result[[k]][rows, ] <- refined[[k]][has_changed, ]
  }
  right <- if (!is.null(result)) {
    compute_central_differences(evaluate_columns, x[rows] + 3 * step / 64, rows, step / 64)
  }
  if (is.null(right)) {
    abort("unsupported", "The formula is not defined on both sides of some value of `", name, "`.")
  }
  for (k in names(result)) result[[k]][rows, ] <- right[[k]]
  result
}
