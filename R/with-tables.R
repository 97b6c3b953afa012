# Results as the tables that broom, parsnip and caret expect.

#' @param columns A data frame, or a named list of variables of one length.
#' @noRd
as_tidy_table <- function(columns) {
  check_installed("tibble", "A tidy table")
  tibble::as_tibble(as.list(columns), .name_repair = "minimal")
}

#' A vector as one column called `name`, or a matrix as columns called `name_<its own>`
#' @param values A vector, factor or matrix; or `NULL` for no columns.
#' @noRd
as_prefixed_columns <- function(values, name) {
  if (is.matrix(values)) {
    as_column_list(unname(values), paste0(name, "_", colnames(values)))
  } else if (!is.null(values)) {
    stats::setNames(list(unname(values)), name)
  }
}

#' Any result of `predict()` as a list of columns
#' @param result What `predict.rkhs_fit()` returned.
#' @param names A character vector: the columns' names, itself named by the requested parts,
#'   among `fit`, `lwr`, `upr` and `se`.
#' @param se_fit,interval Flags: whether `result` has standard errors, and intervals.
#' @noRd
split_prediction_columns <- function(result, names, se_fit = FALSE, interval = FALSE) {
  parts <- if (se_fit) list(fit = result$fit, se = result$se.fit) else list(fit = result)
  if (interval) {
    tables <- parts$fit
    for (part in c("fit", "lwr", "upr")) {
      parts[[part]] <- if (is.list(tables)) {
        do.call(cbind, lapply(tables, function(table) table[, part]))
      } else {
        tables[, part]
      }
    }
  }
  do.call(c, unname(Map(as_prefixed_columns, parts[names(names)], names)))
}

#' A data frame with a column for every level, even one that a resample's rows lacked
#' @param probabilities A matrix from `predict(type = "prob")`.
#' @param levels A character vector.
#' @noRd
pad_class_probabilities <- function(probabilities, levels) {
  padded <- cbind(unname(probabilities), 0 * probabilities[, 1])
  index <- match(levels, colnames(probabilities), ncol(padded))
  new_data_frame(as_column_list(unname(padded[, index, drop = FALSE]), levels))
}

# A saved parsnip or caret model holds closures that call these by the names they had in 0.6.1.
prediction_columns <- split_prediction_columns
level_probabilities <- pad_class_probabilities
