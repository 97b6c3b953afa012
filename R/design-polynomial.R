# The polynomials that spline kernels leave unpenalised. They are built in centred and scaled
# variables, and their coefficients are converted at the end.

#' The exponents of all monomials in `count` variables with exactly this degree, one in each row
#' @noRd
list_monomials <- function(count, degree) {
  # Stars and bars: each choice of positions for the bars splits the degree among the variables.
  bars <- if (count > 1) utils::combn(count + degree - 1, count - 1)
  t(diff(rbind(0, bars, count + degree)) - 1)[rev(seq_len(ncol(bars) %||% 1)), , drop = FALSE]
}

#' The variables of the kernels' polynomials: numeric columns, and a factor's levels after its first
#' @param index An integer vector of column numbers.
#' @noRd
list_polynomial_variables <- function(index, layout) {
  column <- rep(index, count_level_dimensions(layout$levels[index]))
  level <- (seq_along(column) - match(column, column) + 2) * (layout$levels[column] > 0)
  names <- layout$names[column]
  for (j in seq_along(level)[level > 0]) {
    names[j] <- paste0(names[j], layout$types[[layout$variable[column[j]]]]$levels[level[j]])
  }
  varies <- !layout$constant[column]
  scaled <- level == 0 & varies
  list(
    column = column, level = level, names = names, varies = varies,
    center = layout$mean[column] * (level == 0), unit = layout$sd[column] * scaled + !scaled
  )
}

#' The monomials that one spline kernel leaves unpenalised, beyond the constant
#' @param base_kernel A list from `bind_kernel()`'s `base_kernels`.
#' @param n A count of rows.
#' @noRd
list_null_exponents <- function(base_kernel, variables, n) {
  own <- variables$column %in% base_kernel$columns$index
  exponents <- diag(1, length(own), length(own))[own & base_kernel$null_order > 1, , drop = FALSE]
  own <- own & variables$varies
  # A line or plane through too few rows has aliased columns, as in `lm()`.
  if (base_kernel$null_order <= 2 && sum(own) <= 3) {
    return(exponents)
  }
  size <- choose(sum(own) + base_kernel$null_order - 1, sum(own))
  if (size > n) {
    abort(
      "null_space", "A spline of order ", base_kernel$null_order, " in ",
      format_count(sum(own), "dimension"), " has ", format_count(size, "unpenalised term"),
      ", more than the ", n, " rows.\nUse fewer predictors, or use `fit_ridge()`."
    )
  }
  for (degree in seq_len(base_kernel$null_order - 1)[-1]) {
    powers <- list_monomials(sum(own), degree)
    more <- matrix(0, nrow(powers), length(own))
    more[, own] <- powers
    exponents <- rbind(exponents, more)
  }
  exponents
}

#' The union of the kernel's own null spaces, constant first; `NULL` if it has none
#' @param n A count of rows.
#' @noRd
build_polynomial_space <- function(base_kernels, layout, n) {
  index <- NULL
  for (base_kernel in base_kernels) {
    if (base_kernel$null_order > 0) index <- c(index, base_kernel$columns$index)
  }
  if (is.null(index)) {
    return(NULL)
  }
  space <- list_polynomial_variables(if (length(base_kernels) > 1) unique(index) else index, layout)
  exponents <- numeric(length(space$column))
  for (base_kernel in base_kernels) {
    if (base_kernel$null_order > 0) {
      exponents <- rbind(exponents, list_null_exponents(base_kernel, space, n), deparse.level = 0)
    }
  }
  space$exponents <- if (length(base_kernels) > 1) unique(exponents) else exponents
  space
}

#' The names of a polynomial space's monomials
#' @param space A list from `build_polynomial_space()`.
#' @noRd
name_monomials <- function(space) {
  names <- "(Intercept)"
  for (k in seq_len(nrow(space$exponents))[-1]) {
    powers <- space$exponents[k, ]
    factors <- space$names[powers > 0]
    powers <- powers[powers > 0]
    if (any(powers > 1)) factors <- paste0(factors, ifelse(powers > 1, paste0("^", powers), ""))
    names[k] <- if (length(factors) == 1) factors else paste(factors, collapse = ":")
  }
  names
}

#' The matrix that takes coefficients of the scaled monomials to those of the original ones
#' @param space A list from `build_polynomial_space()`.
#' @noRd
build_unscaling_matrix <- function(space) {
  size <- nrow(space$exponents)
  conversion <- 1
  for (j in seq_along(space$column)) {
    to <- space$exponents[, j]
    from <- rep(to, each = size)
    binomial <- choose(from, to) * (-space$center[j])^abs(from - to)
    conversion <- conversion * binomial / space$unit[j]^from
  }
  dim(conversion) <- c(size, size)
  conversion
}

#' The dimensions that columns span: 1 for a number, and one fewer than its levels for a factor
#' @param levels An integer vector: each column's count of levels, or 0 for a number.
#' @noRd
count_level_dimensions <- function(levels) {
  abs(levels - 1)
}
