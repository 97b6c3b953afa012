# Where the indicators of imputed columns enter a model; see R/design-impute.R. A leaf sees the
# indicators of its columns if it can, and an indicator that no leaf sees joins the null space.

# A spline, periodic or spherical kernel would gain a dimension with no meaning, and a user's
# function an argument that it does not expect.
kernels_without_indicators <- c(
  "kernel_spline", "kernel_thin_plate", "kernel_periodic", "kernel_custom", "kernel_precomputed",
  "kernel_term", "kernel_group", "kernel_sphere"
)

#' A leaf's columns, followed by their indicators unless the leaf cannot take those: because of its
#' class, or because its `lengthscale` has exactly one value for each column without them
#' @param index An integer vector: the columns that the leaf selects.
#' @noRd
add_indicator_columns <- function(index, leaf, layout) {
  if (is.null(.subset2(leaf, "columns"))) index <- index[!is_indicator_column(layout)[index]]
  lengthscale_count <- length(.subset2(leaf, "lengthscale"))
  is_complete <- lengthscale_count > 1 && lengthscale_count == length(index)
  if (is_complete || inherits(leaf, kernels_without_indicators)) {
    return(index)
  }
  c(index, setdiff(layout$indicator_index[index], c(0L, index)))
}

#' A layout with `indicator_index`, the index of each column's indicator or 0. An indicator is a
#' default column if its variable is.
#' @param indicators The `indicators` of an `imputation`.
#' @noRd
link_indicator_columns <- function(layout, indicators) {
  layout$indicator_index <- integer(length(layout$names))
  for (k in which(indicators$in_kernel)) {
    columns <- which(layout$variable == match(indicators$variable[k], layout$variable_names))
    is_shared <- indicators$label[k] == indicators$variable[k] && is_call_label(indicators$label[k])
    index <- match(indicators$name[k], layout$names)
    layout$indicator_index[if (is_shared) columns else columns[indicators$column[k]]] <- index
    layout$is_default_column[index] <- layout$is_default_column[columns[1]]
  }
  layout
}

#' The `imputation` of a model, in which an indicator that no leaf sees is in the null space instead
#' @param kept A list with the `reader` and `layout`; see `select_training_rows()`.
#' @param frame A frame of the training rows of positive weight.
#' @noRd
plan_imputation <- function(kept, frame, kernel) {
  imputation <- learn_imputation(frame, kept$layout)
  layout <- build_imputed_layout(kept, impute_frame(frame, imputation), imputation, kernel)
  is_seen <- imputation$indicators$name %in% layout$names[layout$used]
  imputation$indicators$in_kernel <- is_seen
  imputation$indicators$in_null <- imputation$indicators$in_null | !is_seen
  imputation
}

#' @param frame A frame from `impute_frame()`.
#' @inheritParams plan_imputation
#' @noRd
build_imputed_layout <- function(kept, frame, imputation, kernel) {
  layout <- kept$layout
  null_factors <- layout$variable_names[layout$variable[layout$null_factor]]
  new_layout(
    frame$kernel, kernel, layout$named, kept$reader$excluded_variables,
    if (length(null_factors) > 0) null_factors, imputation$indicators
  )
}

#' `kept` with its `frame` imputed, and the indicators in its `layout` and null space
#' @param kept A list with the `frame`, `reader` and `layout`; see `select_training_rows()`.
#' @noRd
apply_imputation <- function(kept, imputation, kernel) {
  frame <- impute_frame(kept$frame, imputation)
  incomplete <- names(Filter(anyNA, c(frame$kernel, frame$null)))
  if (length(incomplete) > 0) {
    abort(
      "missing_value", "There are missing values in ", format_list(unique(incomplete), "`"),
      ", and `na.pass` imputes only numbers, dates, factors and text, not a list or a precomputed ",
      "kernel matrix. Use `na.action = na.omit`."
    )
  }
  frame$unimputed <- copy_columns(frame$unimputed)
  reader <- c(kept$reader, list(imputation = imputation))
  names <- imputation$indicators$name[imputation$indicators$in_null]
  if (length(names) > 0) {
    reader["null"] <- list(as.list(reader[["null"]])) # or `reader$null` would match `null_terms`
    calls <- name_calls(lapply(names, as.name))
    reader$null_terms <- add_main_effects(reader$null_terms, calls, reader$env)
  }
  layout <- build_imputed_layout(kept, frame, imputation, kernel)
  replace(kept, c("frame", "reader", "layout"), list(frame, reader, layout))
}
