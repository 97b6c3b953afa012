# The kernel of an additive model. Before tuning it is a `kernel_additive`, which has the formula's
# terms. A fit has an ordinary sum in its place, with a summand for each variance component.

#' A `kernel_additive`. Its leaves only declare how each variable is used.
#' @param terms A list from `parse_penalised_term()`.
#' @noRd
new_additive_kernel <- function(terms) {
  random_factors <- lapply(terms, function(term) {
    if (term$kind == "random" && is.null(term$by) && length(term$variables) == 1) term$variables
  })
  parts <- list()
  for (k in seq_along(terms)) {
    term <- terms[[k]]
    if (length(term$by) == 0) term$by <- NULL
    # Each curve of a `by` factor needs a mean, which is a fixed effect unless it is a random one.
    term$has_level_means <- term$kind != "random" && !any(term$by %in% unlist(random_factors))
    new_leaf <- function(columns, role) new_kernel("kernel_term", columns, role = role, term = term)
    own <- if (term$kind == "random") {
      new_kernel("kernel_group", term$variables)
    } else {
      term$kernel %||% new_leaf(term$variables, "spline")
    }
    parts <- c(parts, list(own), if (!is.null(term$by)) list(new_leaf(term$by, "by")))
    terms[[k]] <- term
  }
  kernel <- list(parts = parts, terms = as.list(terms))
  class(kernel) <- c("kernel_additive", "kernel_sum", "rkhs_kernel")
  kernel
}

is_additive_kernel <- function(kernel) {
  inherits(kernel, "kernel_additive")
}

#' The names of the `by` variables that get a main effect in the null space
#' @param variables A named list: the kernel's variables.
#' @noRd
find_by_factors <- function(kernel, variables) {
  names <- unlist(lapply(kernel$terms, function(term) if (term$has_level_means) term$by))
  Filter(function(name) is_categorical(variables[[name]]), unique(names))
}

# Checks the types of a term's columns. `winsorize_spline_inputs()` reads the result.
#' @export
build_base_kernel.kernel_term <- function(kernel, columns) { # nolint: object_name_linter.
  term <- kernel$term
  is_number <- vapply(columns$types[columns$variable], function(type) type$kind == "number", NA)
  is_spline <- kernel$role == "spline"
  if (!all(is_number) && (is_spline || term$kind == "random")) {
    abort(
      "column_type", "The term `", term$label, "` needs numbers, but ",
      format_list(columns$names[!is_number], "`"), " is a factor or text.\nWrite `g` for a fixed ",
      "effect, `(1 | g)` for a random one, or `s(x, by = g)` for a curve in each group."
    )
  }
  takes_matrix <- is_spline && term$kind == "smooth" && all(is.na(term$period))
  if (length(columns$index) > length(kernel$columns) && !takes_matrix) {
    abort("column_type", "The term `", term$label, "` takes vectors, but it has a matrix.")
  }
  if (is_spline && any(columns$constant)) abort_too_few_values(term$label, columns$names, 1)
  null_order <- if (is_spline && all(is.na(term$period))) 2 else 0
  new_base_kernel("odd_power", NULL, degree = 1, null_order = null_order)
}

#' @param label,name Strings: a term, and its variable.
#' @param count The count of that variable's distinct values.
#' @noRd
abort_too_few_values <- function(label, name, count) {
  abort(
    "too_few_values", "The term `", label, "` needs at least 3 distinct values of ",
    format_list(name, "`"), ", but it has ", count, ".\nMake it a parametric term, or remove it."
  )
}

#' A base kernel that R evaluates
#' @param evaluate A function from two matrices of the leaf's encoded columns to the kernel matrix.
#' @noRd
new_component_base_kernel <- function(columns, evaluate) {
  new_external_base_kernel(function(x, z) {
    function(rows, cols) {
      evaluate(
        x$values[rows, columns$index, drop = FALSE], z$values[cols, columns$index, drop = FALSE]
      )
    }
  })
}

# The kernel of a random intercept: 1 for rows that are equal in all its columns.
#' @export
build_base_kernel.kernel_group <- function(kernel, columns) { # nolint: object_name_linter.
  new_component_base_kernel(columns, function(x, z) {
    groups <- group_equal_rows(rbind(x, z))
    outer(groups[seq_len(nrow(x))], groups[-seq_len(nrow(x))], "==")
  })
}

# The kernel of the functions that are 0 except at one `level` of a factor or logical variable.
#' @export
build_base_kernel.kernel_level <- function(kernel, columns) { # nolint: object_name_linter.
  levels <- columns$types[[columns$variable]]$levels
  code <- if (is.null(levels)) as.logical(kernel$level) else match(kernel$level, levels, -1)
  new_component_base_kernel(columns, function(x, z) tcrossprod(x == code, z == code))
}

# The kernel (x - center) (z - center), in the column's own units.
#' @export
build_base_kernel.kernel_slope <- function(kernel, columns) { # nolint: object_name_linter.
  new_component_base_kernel(columns, function(x, z) {
    tcrossprod(x - kernel$center, z - kernel$center)
  })
}

# The cubic spline kernel, periodic if it has a `period`, less its least-squares fit on the
# unpenalised polynomials at the `anchors`. That is positive semidefinite, so it may be a factor of
# a product. The periodic kernel is a Bernoulli polynomial (Wahba 1990, section 2.1).
#' @export
build_base_kernel.kernel_cubic <- function(kernel, columns) { # nolint: object_name_linter.
  period <- kernel$period
  anchors <- attr(kernel, "anchors")
  if (!is.double(anchors) || length(anchors) < 2 || anyNA(anchors)) {
    abort("kernel", "This kernel is damaged: it has no valid `anchors`.\nFit the model again.")
  }
  evaluate <- function(x, z) {
    distances <- abs(outer(drop(x), drop(z), "-"))
    if (is.null(period)) {
      return(distances^3 / 12)
    }
    phases <- (distances / period) %% 1
    (1 / 30 - (phases * (1 - phases))^2) * period^3 / 24
  }
  project <- function(x) build_anchor_projection(drop(x), anchors, !is.null(period))
  new_component_base_kernel(columns, function(x, z) {
    evaluate(x, z) - project(x) %*% evaluate(anchors, z) -
      tcrossprod(evaluate(x, anchors) - project(x) %*% evaluate(anchors, anchors), project(z))
  })
}

#' The matrix that maps values at the `anchors` to their least-squares line at `x`; or to their
#' mean, if `is_periodic`
#' @noRd
build_anchor_projection <- function(x, anchors, is_periodic) {
  deviations <- anchors - mean(anchors)
  slopes <- if (is_periodic) 0 * deviations else deviations / sum(deviations^2)
  1 / length(anchors) + outer(x - mean(anchors), slopes)
}

#' The kernel of each of a smooth's variance components, without its weight
#' @param smooth A smooth from `bind_smooths()`, with its `anchors` and tuned `kernel`.
#' @noRd
list_component_kernels <- function(smooth, layout) {
  names <- layout$names[smooth$columns]
  new_slope <- function(column, center = 0) new_kernel("kernel_slope", column, center = center)
  new_cubic <- function(j) {
    leaf <- new_kernel("kernel_cubic", names[j])
    if (!is.na(smooth$period[j])) leaf$period <- smooth$period[j]
    structure(leaf, anchors = smooth$anchors[[j]])
  }
  products <- switch(smooth$kind,
    random = lapply(smooth$slopes, function(column) {
      c(list(new_kernel("kernel_group", names)), lapply(layout$names[column], new_slope))
    }),
    kernel = list(list(smooth$kernel)),
    spline = list(list(if (is_plain_spline(smooth)) kernel_spline(2, names) else new_cubic(1))),
    tensor = lapply(list_tensor_parts(smooth), function(is_curved) {
      lapply(1:2, function(j) {
        if (is_curved[j]) new_cubic(j) else new_slope(names[j], mean(smooth$anchors[[j]]))
      })
    })
  )
  by <- layout$names[smooth$by]
  factors <- if (is.null(smooth$levels)) {
    list(lapply(by, new_slope))
  } else {
    lapply(
      names(smooth$levels), function(level) list(new_kernel("kernel_level", by, level = level))
    )
  }
  do.call(c, lapply(factors, function(factor) {
    lapply(products, function(product) new_kernel_node("kernel_product", c(product, factor)))
  }))
}

#' A sum or product of `parts`, or the only part
#' @noRd
new_kernel_node <- function(class, parts) {
  if (length(parts) == 1) parts[[1]] else `class<-`(list(parts = parts), c(class, "rkhs_kernel"))
}
