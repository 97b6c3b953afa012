# Under `na.action = na.pass`, a missing predictor is replaced by an imputed value, and a column
# with a missing value in the training rows gets an indicator. A reader's `imputation` is a list of:
#   kernel, null   for each variable of that group of a frame, one row with its imputed values;
#                  `NULL` for a variable that cannot be imputed
#   indicators     a list of vectors with an element for each indicator: its `name`; the `variable`
#                  and the index of the `column` that it describes, and the column's `label`; and
#                  whether it is `in_kernel`, as a factor, and `in_null`, as 0 or 1
# An imputed frame has the indicators last in each group, and keeps the variables that had missing
# values as `unimputed`.

#' Whether the `na.action` argument requests imputation
#' @param na_action A function, its name, or `NULL` for R's option.
#' @noRd
is_na_pass <- function(na_action) {
  na_action <- na_action %||% getOption("na.action")
  identical(na_action, "na.pass") || identical(na_action, stats::na.pass)
}

#' An `imputation` whose indicators are in the groups that their variables are in
#' @param frame A frame of the training rows of positive weight.
#' @param layout The layout of its kernel variables.
#' @noRd
learn_imputation <- function(frame, layout) {
  frame$kernel[layout$variable[layout$gram]] <- list(NULL)
  imputation <- lapply(frame[c("kernel", "null")], function(variables) {
    Map(compute_imputed_row, variables, names(variables))
  })
  variables <- merge_predictor_groups(frame)
  columns <- Map(find_indicator_columns, variables, names(variables))
  variable <- rep(names(variables), lengths(columns))
  labels <- as.character(unlist(lapply(unname(columns), names)))
  reserved <- unique(c(layout$names, names(variables)))
  imputation$indicators <- list(
    name = make.unique(c(reserved, sprintf("%s_missing", labels)))[-seq_along(reserved)],
    variable = variable, column = as.integer(unlist(columns)), label = labels,
    in_kernel = variable %in% names(frame$kernel), in_null = variable %in% names(frame$null)
  )
  imputation
}

#' A frame's kernel and null-space variables in one list. For a variable in both groups it takes the
#' null space's copy, since the kernel's may be zeroed.
#' @noRd
merge_predictor_groups <- function(frame) {
  replace(frame$kernel, names(frame$null), frame$null)
}

is_imputable <- function(variable) {
  !is.null(variable) && length(dim(variable)) <= 2 && (is_numberlike(variable) || is_text(variable))
}

#' One row of a variable's type with the imputed value of each column, or `NULL` if it has none
#' @param name A string: the variable's name.
#' @noRd
compute_imputed_row <- function(variable, name) {
  if (!is_imputable(variable)) {
    return(NULL)
  }
  columns <- split_variables(list(variable))
  values <- Map(compute_imputed_value, columns, name_columns(variable, name))
  if (is.matrix(variable)) matrix(unlist(values), 1) else values[[1]]
}

#' The lower median of a vector's observed values, or their mode if they have no order. A tie for
#' the mode goes to the first label in the C locale, so the order of rows and levels has no effect.
#' @param name A string: the column's name.
#' @noRd
compute_imputed_value <- function(values, name) {
  values <- unname(drop_missing_values(values))
  if (length(values) == 0) {
    abort("no_rows", "There are no values in `", name, "` to impute from. Leave it out.")
  }
  if (is_text(values) && !is.ordered(values)) {
    labels <- as.character(values)
    counts <- tabulate(match(labels, labels))
    modes <- which(counts == max(counts))
    return(values[modes[order(enc2utf8(labels[modes]), method = "radix")[1]]])
  }
  numbers <- as.double(values)
  middle <- ceiling(length(numbers) / 2)
  values[match(sort(numbers, partial = middle)[middle], numbers)]
}

#' The indices of a variable's columns that need an indicator, named by column. The columns of a
#' term such as `ns(x, 3)`, which are missing in the same rows, share the first one's.
#' @param name A string: the variable's name.
#' @noRd
find_indicator_columns <- function(variable, name) {
  if (!is_imputable(variable) || !anyNA(variable)) {
    return(integer())
  }
  is_missing <- as.matrix(is.na(variable))
  if (is_call_label(name) && all(is_missing == is_missing[, 1])) {
    return(stats::setNames(1L, name))
  }
  which(stats::setNames(colSums(is_missing) > 0, name_columns(variable, name)))
}

#' A frame with its missing predictors imputed and its indicators appended
#' @param imputation An `imputation`, or `NULL` to change nothing.
#' @noRd
impute_frame <- function(frame, imputation) {
  if (is.null(imputation)) {
    return(frame)
  }
  variables <- merge_predictor_groups(frame)
  frame$unimputed <- Filter(anyNA, variables)
  for (group in c("kernel", "null")) {
    for (j in which(vapply(frame[[group]], anyNA, NA) & lengths(imputation[[group]]) > 0)) {
      name <- names(frame[[group]])[j]
      frame[[group]][[j]] <- impute_variable(frame[[group]][[j]], imputation[[group]][[j]], name)
    }
  }
  indicators <- imputation$indicators
  for (k in which(indicators$in_kernel | indicators$in_null)) {
    variable <- variables[[indicators$variable[k]]]
    column <- indicators$column[k]
    # A matrix with too few columns is reported when it is encoded.
    if (is.matrix(variable)) variable <- variable[, match(column, seq_len(ncol(variable)))]
    is_missing <- as.vector(is.na(variable))
    name <- indicators$name[k]
    if (indicators$in_kernel[k]) frame$kernel[[name]] <- as_indicator_factor(is_missing)
    if (indicators$in_null[k]) frame$null[[name]] <- as.double(is_missing)
  }
  frame
}

#' A factor's levels are 1 apart under every scaling. A standardised 0 or 1 would put the rows of a
#' rarely missing column many lengthscales from all the others.
#' @param is_missing A logical vector.
#' @noRd
as_indicator_factor <- function(is_missing) {
  structure(is_missing + 1L, levels = c("FALSE", "TRUE"), class = "factor")
}

#' A variable with its missing values replaced
#' @param imputed_row A value from `compute_imputed_row()`.
#' @param name A string: the variable's name.
#' @noRd
impute_variable <- function(variable, imputed_row, name) {
  is_missing <- is.na(variable)
  if (all(is_missing) && NCOL(variable) == NCOL(imputed_row)) {
    # A column with no values may have any type.
    imputed <- take_rows(imputed_row, rep(1L, NROW(variable)))
    return(if (is.matrix(imputed)) `colnames<-`(imputed, colnames(variable)) else imputed)
  }
  if (is_text(imputed_row)) {
    label <- as.character(imputed_row)
    if (!is.factor(variable)) variable <- as.character(variable)
    if (is.factor(variable) && !label %in% levels(variable)) {
      levels(variable) <- c(levels(variable), label)
    }
    return(replace(variable, which(is_missing), label))
  }
  check_number_type(variable, infer_type(imputed_row, name), name)
  if (inherits(variable, "difftime")) units(imputed_row) <- units(variable)
  variable[is_missing] <- imputed_row[col(as.matrix(is_missing))[is_missing]]
  variable
}

#' The inverse of `impute_frame()`: a frame with its missing values, and without indicators
#' @param imputation An `imputation`, or `NULL` to change nothing.
#' @noRd
restore_missing_values <- function(frame, imputation) {
  for (group in if (!is.null(imputation)) c("kernel", "null")) {
    variables <- frame[[group]][seq_along(imputation[[group]])]
    names <- intersect(names(variables), names(frame$unimputed))
    frame[[group]] <- replace(variables, names, frame$unimputed[names])
  }
  frame
}

#' A list of a layout's columns, with `NA` wherever their indicators mark an imputed value
#' @param columns A list with a vector for each column of the layout.
#' @noRd
mask_imputed_values <- function(columns, layout) {
  for (j in which(layout$indicator_index > 0)) {
    columns[[j]][columns[[layout$indicator_index[j]]] == "TRUE"] <- NA
  }
  columns
}

#' Whether each of a layout's columns is an indicator
#' @noRd
is_indicator_column <- function(layout) {
  seq_along(layout$names) %in% layout$indicator_index
}

#' What `print()` says of an `imputation`, or `NULL` if no training value was imputed
#' @noRd
describe_imputation <- function(imputation) {
  labels <- imputation$indicators$label
  if (length(labels) > 0) {
    paste("Missing values imputed, with an indicator, in", format_list(labels, "`"))
  }
}

#' The observed values of a vector
#' @noRd
drop_missing_values <- function(values) {
  if (anyNA(values)) values[!is.na(values)] else values
}
