# Binds a kernel to a layout of columns and passes it to the C kernel engine. Throughout, `bound` is
# the result of `bind_kernel()`, `columns` that of `describe_leaf_columns()`, and `inputs`, `x` and
# `z` are results of `encode_inputs()`.

check_kernel_argument <- function(kernel) {
  if (!is_kernel(kernel)) {
    abort(
      "argument", "`kernel` must be a kernel, such as `kernel_gaussian()`.",
      if (is.function(kernel)) " Call it, or wrap a function of your own in `kernel_custom()`."
    )
  }
  kernel
}

#' The indices of the layout's columns that a leaf uses
#' @noRd
find_leaf_columns <- function(leaf, layout) {
  index <- find_selected_columns(leaf, layout)
  if (is.null(layout$indicator_index)) index else add_indicator_columns(index, leaf, layout)
}

#' The indices of the columns that a leaf's `columns` select, or of the default columns
#' @noRd
find_selected_columns <- function(leaf, layout) {
  requested <- .subset2(leaf, "columns")
  if (is.null(requested)) {
    selected <- layout$is_default_column & layout$gram == inherits(leaf, "kernel_precomputed")
    if (!is.null(layout$null_factor) && is_spline_kernel(leaf)) {
      selected <- selected & !layout$null_factor
    }
    return(seq_along(selected)[selected])
  }
  index <- lapply(requested, function(column) {
    if (is.numeric(column)) {
      return(column[column <= length(layout$names)])
    }
    exact <- which(layout$names == column)
    if (length(exact) > 0) exact[1] else which(layout$variable_names[layout$variable] == column)
  })
  if (any(lengths(index) == 0) && is.null(layout$is_partial)) {
    abort(
      "missing_column", "The kernel asks for column ",
      format_list(requested[lengths(index) == 0], "`"),
      ", but the predictors are ", format_list(layout$names, "`"), "."
    )
  }
  as.integer(unlist(index))
}

#' Each column's count of levels under a leaf, or 0 for a number. A distance treats an ordered
#' factor as its rank, but a polynomial in the rank could not give each level its own effect.
#' Layouts saved without `expands_ordered` use the rank for both.
#' @noRd
count_leaf_levels <- function(leaf, layout) {
  if (is.null(layout$expands_ordered) || !inherits(leaf, c("kernel_linear", "kernel_polynomial"))) {
    return(layout$levels)
  }
  lengths(lapply(layout$types, `[[`, "levels"))[layout$variable]
}

#' The indices, types and scaling of a leaf's columns. The leaf's input is `(x - center) *
#' multiplier`.
#' @noRd
describe_leaf_columns <- function(leaf, layout) {
  index <- find_leaf_columns(leaf, layout)
  scaling <- get_leaf_scaling(leaf, layout)
  sd <- scaling$sd[index]
  constant <- layout$constant[index]
  levels <- count_leaf_levels(leaf, layout)[index]
  standardise <- if (is.null(layout$scale)) inherits(leaf, "kernel_standardised") else layout$scale
  standardise <- standardise && !is_sphere_kernel(leaf)
  standardised <- standardise & levels == 0 & !layout$object[index]
  multiplier <- rep(1, length(index))
  multiplier[standardised] <- 1 / sd[standardised]
  multiplier[standardise & constant] <- 0
  list(
    index = index, names = layout$names[index], named = layout$named,
    variable = layout$variable[index], types = layout$types, levels = levels, sd = sd,
    constant = constant, standardised = standardised,
    center = scaling$mean[index] * standardised, multiplier = multiplier
  )
}

#' A leaf's columns of the encoded matrix `values`, centred and scaled
#' @noRd
standardise_columns <- function(values, columns) {
  x <- take_columns(values, columns$index)
  if (!any(columns$standardised) && all(columns$multiplier == 1)) {
    return(x)
  }
  (x - rep(columns$center, each = nrow(x))) * rep(columns$multiplier, each = nrow(x))
}

#' A bound kernel: `base_kernels`, one for each leaf, and `terms` from `expand_kernel_terms()`
#' @noRd
bind_kernel <- function(kernel, layout) {
  base_kernels <- lapply(list_kernel_leaves(kernel), function(leaf) {
    columns <- describe_leaf_columns(leaf, layout)
    c(build_base_kernel(leaf, columns), list(columns = columns))
  })
  terms <- expand_kernel_terms(kernel)
  for (k in seq_along(terms)) {
    for (base_kernel in base_kernels[terms[[k]]$base_kernels]) {
      terms[[k]]$weight <- terms[[k]]$weight * base_kernel$constant
    }
  }
  list(base_kernels = base_kernels, terms = terms)
}

#' The coordinates of all base kernels as one matrix. Of the tuned parameters, they depend only on
#' an `anisotropy`.
#' @noRd
compute_kernel_coordinates <- function(bound, inputs) {
  blocks <- lapply(bound$base_kernels, function(base_kernel) base_kernel$features(inputs$values))
  if (length(blocks) == 1) blocks[[1]] else do.call(cbind, blocks)
}

#' The base kernels that R evaluates: custom and precomputed ones
#' @noRd
list_external_kernels <- function(bound) {
  external <- list()
  for (base_kernel in bound$base_kernels) {
    if (!is.null(base_kernel$source)) external <- c(external, list(base_kernel))
  }
  external
}

count_external_kernels <- function(bound) {
  length(list_external_kernels(bound))
}

#' The functions that the engine calls for blocks of each external kernel. With `z = NULL` they read
#' the cached training matrix of `x`.
#' @noRd
build_kernel_callbacks <- function(bound, x, z = NULL) {
  lapply(list_external_kernels(bound), function(base_kernel) {
    source <- base_kernel$source(x, z %||% x)
    if (is.null(z)) source <- cache_training_source(source, nrow(x$values))
    function(region) {
      as.double(source(region[1] + seq_len(region[2]), region[3] + seq_len(region[4])))
    }
  })
}

#' The list that `as_kernel()` reads in C
#' @param sources The result of `build_kernel_callbacks()`.
#' @noRd
new_kernel_spec <- function(bound, sources) {
  c(bound, list(sources = sources))
}

#' K(x, z), or K(x, x) if `z` is `NULL`
#' @noRd
compute_kernel_matrix <- function(bound, x, z = NULL) {
  spec <- new_kernel_spec(bound, build_kernel_callbacks(bound, x, z %||% x))
  rows <- compute_kernel_coordinates(bound, x)
  columns <- if (!is.null(z)) compute_kernel_coordinates(bound, z)
  with_cause(
    .Call(ffi_compute_kernel_matrix, spec, rows, columns, get_thread_count()),
    "memory", "The kernel matrix could not be made"
  )
}

#' K(x, z) v for a numeric matrix `v`, without storing K
#' @noRd
apply_kernel_matrix <- function(bound, x, z, v) {
  spec <- new_kernel_spec(bound, build_kernel_callbacks(bound, x, z))
  rows <- compute_kernel_coordinates(bound, x)
  .Call(ffi_apply_kernel, spec, rows, compute_kernel_coordinates(bound, z), v, get_thread_count())
}
