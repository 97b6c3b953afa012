# Migrates the fields of a reader, layout and null space that 0.6.1 and earlier stored.

#' Give stored fields their current names. An object that has those already is unchanged.
#' @param model A list with a `reader`, a `layout` and perhaps a `null` space: a fit, or the `space`
#'   of an `rkhs_function` or an eigenfunction expansion.
#' @noRd
upgrade_encoding <- function(model) {
  if (is.null(model$layout[["offered"]])) {
    return(model)
  }
  model$reader <- rename_fields(model$reader, c(
    needs = "required_variables", asks_offset = "requires_offset", one_matrix = "is_single_matrix",
    left_out = "excluded_variables"
  ))
  model$reader$shape <- rename_fields(model$reader$shape, c(whole = "is_matrix"))
  model$layout <- rename_fields(
    model$layout, c(offered = "is_default_column", as_given = "is_custom_only")
  )
  model$null <- rename_fields(model$null, c(user = "term_columns"))
  model
}

#' @param record A named list, or `NULL`.
#' @param new_names A character vector, named by the old names.
#' @noRd
rename_fields <- function(record, new_names) {
  indices <- match(names(new_names), names(record), 0)
  if (any(indices > 0)) names(record)[indices] <- new_names[indices > 0]
  record
}
