#' Your own kernel, as a function or a matrix
#'
#' Either must be symmetric, \eqn{k(x, z) = k(z, x)}, and positive semidefinite:
#' \eqn{\sum_{ij} c_i c_j k(x_i, x_j) \ge 0}{sum_ij c_i c_j k(x_i, x_j) >= 0} for every \eqn{c}.
#' A fit checks both on its rows.
#'
#' `kernel_custom()` calls `fun(x, z)` on blocks of rows. Numeric columns arrive as a matrix. A
#' single column of another kind, such as strings or a list, arrives as it is, and a mixture as a
#' data frame.
#'
#' With `kernel_precomputed()`, the predictor is itself the kernel matrix. For `predict()`, give a
#' row for each new case and a column for each row of the original matrix, including any that
#' `subset` or missing values removed.
#'
#' @param fun A function of two sets of inputs that returns the matrix with a row for each in the
#'   first and a column for each in the second.
#' @param columns A vector of the names or positions of the predictors that `fun` sees, or `NULL`
#'   for all. For `kernel_precomputed()`, the name of the matrix, if there are other predictors.
#' @return A kernel; see [kernels].
#' @examples
#' brownian <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin))
#' fit_ridge(dist ~ speed, cars, kernel = brownian)
#'
#' gram <- kernel_matrix(kernel_gaussian(10), cars$speed)
#' fit <- fit_ridge(gram, cars$dist, kernel = kernel_precomputed())
#' predict(fit, kernel_matrix(kernel_gaussian(10), c(10, 20), cars$speed))
#' @export
kernel_custom <- function(fun, columns = NULL) {
  if (missing(fun) || !is.function(fun)) {
    abort("argument", "`fun` must be a function of two sets of inputs.")
  }
  new_kernel("kernel_custom", columns, fun = fun)
}

#' @rdname kernel_custom
#' @export
kernel_precomputed <- function(columns = NULL) {
  if (length(columns) > 1) abort("argument", "`columns` must name the one kernel matrix.")
  new_kernel("kernel_precomputed", columns)
}

#' A leaf whose function, if it has one, encloses only the variables that it references
#' @noRd
trim_leaf_closure <- function(leaf) {
  if (inherits(leaf, "kernel_custom")) leaf$fun <- trim_closure(leaf$fun)
  leaf
}

#' @param source A function, as for `new_base_kernel()`.
#' @noRd
new_external_base_kernel <- function(source) {
  new_base_kernel("external", function(values) values[, 0, drop = FALSE], source = source)
}

#' @export
build_base_kernel.kernel_custom <- function(kernel, columns) { # nolint: object_name_linter.
  new_external_base_kernel(function(x, z) {
    x <- build_custom_argument(x, columns)
    z <- build_custom_argument(z, columns)
    function(rows, cols) {
      block <- with_cause(
        kernel$fun(take_rows(x, rows), take_rows(z, cols)), "kernel", "The custom kernel failed"
      )
      check_kernel_block(block, c(length(rows), length(cols)))
    }
  })
}

#' @export
build_base_kernel.kernel_precomputed <- function(kernel, columns) { # nolint: object_name_linter.
  new_external_base_kernel(function(x, z) {
    gram <- x$variables[[columns$variable]]
    function(rows, cols) gram[rows, z$rows[cols], drop = FALSE]
  })
}

#' Encoded inputs in the form that a custom kernel's function takes; see `kernel_custom()`
#' @noRd
build_custom_argument <- function(inputs, columns) {
  x <- standardise_columns(inputs$values, columns)
  colnames(x) <- columns$names
  types <- columns$types[columns$variable]
  is_numeric <- vapply(types, function(type) type$kind == "number", NA)
  if (all(is_numeric)) {
    return(x)
  }
  parts <- lapply(seq_len(ncol(x)), function(j) {
    values <- if (is_numeric[j]) x[, j] else inputs$variables[[columns$variable[j]]]
    original <- types[[j]]$original
    if (is.null(original)) {
      return(if (is.factor(values)) as.character(values) else values)
    }
    restore_factor(values, original)
  })
  if (length(parts) == 1) parts[[1]] else new_data_frame(stats::setNames(parts, columns$names))
}

#' @param block The return value of a custom kernel's function.
#' @param size An integer vector: its expected dimensions.
#' @noRd
check_kernel_block <- function(block, size) {
  if (isS4(block)) block <- as.matrix(block)
  shape <- dim(block) %||% length(block)
  if (!(is.numeric(block) || is.logical(block)) || !identical(shape[shape != 1], size[size != 1])) {
    abort(
      "kernel", "The custom kernel must return a numeric ", size[1], " x ", size[2], " matrix ",
      "for ", size[1], " and ", size[2], " inputs, but it returned a ", class(block)[1],
      " of size ", paste(shape, collapse = " x "), "."
    )
  }
  if (!all(is.finite(block))) abort("kernel", "The custom kernel returned NA, NaN or Inf.")
  block
}

# Relative error accepted in a user's kernel, which may have been computed in single precision.
user_kernel_tolerance <- 1e-6

#' Memoise `source`: the first call computes the `n` x `n` training matrix
#' @noRd
cache_training_source <- function(source, n) {
  force(source)
  gram <- NULL
  function(rows, cols) {
    if (is.null(gram)) gram <<- compute_symmetric_gram(source, n)
    gram[rows, cols, drop = FALSE]
  }
}

#' The `n` x `n` matrix of `source(rows, cols)`, computed in blocks and checked for symmetry
#' @noRd
compute_symmetric_gram <- function(source, n) {
  gram <- matrix(0, n, n)
  asymmetry <- max_entry <- 0
  blocks <- split_indices(n, 1024)
  for (cols in blocks) {
    for (rows in blocks) gram[rows, cols] <- source(rows, cols)
    computed <- seq_len(max(cols))
    asymmetry <- max(asymmetry, abs(gram[computed, cols] - t(gram[cols, computed])))
    max_entry <- max(max_entry, abs(gram[, cols]))
  }
  if (asymmetry > user_kernel_tolerance * max_entry) {
    abort(
      "indefinite", "The kernel is not symmetric: k(x, z) and k(z, x) differ by up to ",
      signif(asymmetry, 3), "."
    )
  }
  gram
}
