# The parts of a design that depend on the kernel.

#' The design of some rows under a layout and null space that are already known
#' @param frame A frame whose rows have positive weight.
#' @param model A list with the `kernel`, `layout` and `null` space, such as a fit.
#' @param basis A list from `build_null_basis()` whose `transform` to apply, or `NULL`.
#' @param ... Optional fields of `new_rkhs_design()`.
#' @return An `rkhs_design`.
#' @noRd
encode_design <- function(frame, model, basis = NULL, ...) {
  response <- extract_outcome(frame)
  inputs <- encode_inputs(frame$kernel, model$layout, frame$rows, strict = FALSE)
  user <- if (length(frame$null) > 0) build_terms_matrix(model$null, frame$null, strict = FALSE)
  columns <- build_null_matrix(model$null, inputs$values, user)
  if (!is.null(basis)) basis[c("basis", "columns")] <- list(columns %*% basis$transform, columns)
  new_rkhs_design(
    y = response$y, weights = response$weights, outcome = response$outcome, inputs = inputs,
    null_variables = frame$null,
    basis = basis %||% build_null_basis(model$null, columns, response$weights),
    layout = model$layout, null = model$null, bound = bind_kernel(model$kernel, model$layout), ...
  )
}

#' Construct the layout of the encoded matrix
#'
#' For each column: its `names`, the index of its `variable`, and whether it is a precomputed `gram`
#' matrix, is `used` by the kernel, `is_default_column` for a leaf without `columns`, or is a
#' `null_factor`. For each variable: `variable_names`, `is_custom_only`, and in an additive model
#' whether it `is_group`: it only labels random effects. `add_types()` adds
#' `types`, `levels` (a count) and `object`; `learn_inputs()` adds `scale`, `mean`, `sd`, `constant`
#' and `outliers`; `winsorize_spline_inputs()` adds `limits`.
#' @param named A flag: whether the names are the user's.
#' @param excluded_variables A character vector: variables that a leaf uses only if it selects them.
#' @param null_factors A character vector: the same for spline leaves alone.
#' @param indicators The `indicators` of an `imputation`, or `NULL`; see `link_indicator_columns()`.
#' @param is_partial A flag: whether indicators are still to be added, so that a leaf may select
#'   columns that the layout lacks.
#' @noRd
new_layout <- function(variables, kernel, named = TRUE, excluded_variables = NULL,
                       null_factors = NULL, indicators = NULL, is_partial = FALSE) {
  leaves <- list_kernel_leaves(kernel)
  gram <- find_gram_variables(variables, leaves)
  names <- as.vector(names(variables), "list")
  for (j in seq_along(variables)) {
    if (gram[j] || is.null(dim(variables[[j]]))) next
    names[[j]] <- name_columns(variables[[j]], names[[j]])
  }
  variable <- rep(seq_along(variables), lengths(names))
  layout <- list(
    names = as.character(unlist(names)), named = named, variable = variable,
    variable_names = as.character(names(variables)),
    gram = gram[variable], is_default_column = !names(variables)[variable] %in% excluded_variables,
    used = logical(length(variable)), is_custom_only = rep(TRUE, length(gram)),
    expands_ordered = TRUE
  )
  if (!is.null(null_factors)) layout$null_factor <- names(variables)[variable] %in% null_factors
  if (any(indicators$in_kernel)) layout <- link_indicator_columns(layout, indicators)
  if (is_partial) layout$is_partial <- TRUE
  is_group <- rep(TRUE, length(gram))
  for (leaf in leaves) {
    index <- find_leaf_columns(leaf, layout)
    if (length(index) == 0 && !is_partial) {
      abort("no_predictors", "The kernel has no predictors to work on.")
    }
    layout$used[index] <- TRUE
    if (!inherits(leaf, "kernel_group")) is_group[variable[index]] <- FALSE
    if (!inherits(leaf, "kernel_custom")) layout$is_custom_only[variable[index]] <- FALSE
  }
  if (is_additive_kernel(kernel)) layout$is_group <- is_group
  layout
}

#' Which variables are precomputed kernel matrices
#' @noRd
find_gram_variables <- function(variables, leaves) {
  gram <- logical(length(variables))
  for (leaf in leaves) {
    if (!inherits(leaf, "kernel_precomputed")) next
    index <- leaf$columns %||% which(vapply(variables, is.matrix, NA))
    if (is.character(index)) index <- match(index, names(variables))
    matrix <- if (length(index) == 1) variables[index][[1]]
    if (!is.numeric(matrix) || !is.matrix(matrix) || nrow(matrix) != ncol(matrix)) {
      abort(
        "kernel", "`kernel_precomputed()` needs one square numeric matrix among the predictors, ",
        "with a row and a column for each case."
      )
    }
    gram[index] <- TRUE
  }
  gram
}

#' The `mean` and `sd` that standardise each column for a leaf. A polynomial kernel takes those of
#' all rows: it grows with an outlier, whose row would otherwise dominate the kernel matrix and
#' leave the other columns below rounding error.
#' @noRd
get_leaf_scaling <- function(leaf, layout) {
  if (is.null(layout$outliers) || !inherits(leaf, c("kernel_linear", "kernel_polynomial"))) {
    return(layout)
  }
  layout$outliers
}
