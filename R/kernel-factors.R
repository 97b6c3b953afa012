# A factor has no derivatives for a spline kernel to penalise. So a spline leaf with no `columns`
# takes the numeric predictors, and the factors join the null space as if `null_space` named them.

#' Whether `lm()` codes a variable by contrasts. Numbers stay numbers, even if they are all 0 or 1.
#' @noRd
is_categorical <- function(variable) {
  (is.factor(variable) || is.character(variable) || is.logical(variable)) && is.null(dim(variable))
}

#' The names of the variables that join the null space. There are none if the spline would be left
#' with no column: it then smooths the factors themselves.
#' @param variables A named list: the kernel's variables.
#' @noRd
find_null_factors <- function(variables, layout, kernel) {
  if (are_all_doubles(variables)) {
    return(NULL)
  }
  if (is_additive_kernel(kernel)) {
    return(find_by_factors(kernel, variables))
  }
  for (leaf in list_kernel_leaves(kernel)) {
    if (!is_spline_kernel(leaf) || !is.null(.subset2(leaf, "columns"))) next
    variables <- variables[unique(layout$variable[find_leaf_columns(leaf, layout)])]
    categorical <- vapply(variables, is_categorical, NA)
    return(if (!all(categorical)) names(variables)[categorical])
  }
}

#' `kept` with a spline's factors in the null space, and their names as the reader's
#' `null_factors`
#' @param kept A list with the `frame`, `reader` and `layout`; see `select_training_rows()`.
#' @noRd
move_factors_to_null_space <- function(kept, kernel) {
  frame <- kept$frame
  reader <- kept$reader
  factors <- find_null_factors(frame$kernel, kept$layout, kernel)
  if (length(factors) == 0) {
    return(kept)
  }
  added <- setdiff(factors, names(frame$null))
  frame$null[added] <- frame$kernel[added]
  reader$null <- c(reader$null, reader$kernel[added])
  reader$null_terms <- add_main_effects(reader$null_terms, reader$kernel[factors], reader$env)
  reader$null_factors <- added
  # The columns of `x`, and those of a sum, keep their positions.
  if (is.null(reader$shape) && is_spline_kernel(kernel)) {
    frame$kernel[factors] <- NULL
    reader$kernel[factors] <- NULL
  }
  layout <- new_layout(
    frame$kernel, kernel, kept$layout$named, reader$excluded_variables, factors,
    is_partial = !is.null(kept$layout$is_partial)
  )
  frame$kernel <- zero_unused_columns(frame$kernel, layout)
  replace(kept, c("frame", "reader", "layout"), list(frame, reader, layout))
}

#' A terms object with a main effect for each of some variables
#' @param terms A terms object, or `NULL` for the intercept alone.
#' @param calls A named list of calls, as in a reader.
#' @param env An environment, for the result if `terms` is `NULL`.
#' @noRd
add_main_effects <- function(terms, calls, env) {
  # `model.matrix()` finds a variable by its deparsed call, which `makepredictcall()` may change.
  changed <- names(name_calls(calls)) != names(calls)
  calls[changed] <- lapply(names(calls)[changed], as.name)
  formula <- call("~", build_sum_call(c(if (!is.null(terms)) list(terms[[2]]), calls)))
  env <- attr(terms, ".Environment") %||% env
  stats::terms(as_plain_formula(formula, env), allowDotAsName = TRUE)
}
