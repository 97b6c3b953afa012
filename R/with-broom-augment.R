#' Add a fit's predictions to data with broom
#'
#' `augment()` gives the training rows, or new ones, with the results of [predict.rkhs_fit()] and
#' [residuals()][rkhs_fit] as further columns.
#'
#' Rows that `subset` or [na.omit()] dropped are left out. Those that [na.exclude()] dropped have
#' `NA`, if they are given in `data`. Rows of weight zero have predictions like any other. A fit
#' from [shards()] keeps only a sample of its rows, so it needs `newdata`.
#'
#' @param x An `rkhs_fit`.
#' @param data The data frame that the fit was given, to keep its other columns. `NULL` takes the
#'   variables that the fit stores.
#' @param newdata New rows, as for [predict.rkhs_fit()], in place of `data`.
#' @param type.predict,se_fit,interval,conf.level The `type`, `se.fit`, `interval` and `level` of
#'   [predict.rkhs_fit()]. So by default a factor response gives classes.
#' @param type.residuals A string: the `type` of [residuals()][rkhs_fit], for the training rows.
#' @param ... Further arguments of [predict.rkhs_fit()], such as `deriv` or `times`.
#' @return A tibble with a row for each row of the data, and these columns added:
#' \describe{
#'   \item{`.rownames`}{The rows' names, unless they count up from 1.}
#'   \item{`.fitted`}{The prediction.}
#'   \item{`.lower`, `.upper`, `.se.fit`}{Its interval and standard error, if asked for.}
#'   \item{`.resid`}{The residual, by default \eqn{y} less its fitted mean. New rows have one if
#'     they hold the formula's response, and that is not classes or survival times, and does not
#'     depend on the other rows.}
#' }
#' A result with several columns, one for each response, quantile, class or time, gives
#' `.fitted_setosa`, `.fitted_versicolor` and so on.
#' @examplesIf requireNamespace("broom", quietly = TRUE)
#' \donttest{
#' fit <- fit_spline(Ozone ~ Temp, airquality, na.action = na.exclude)
#' broom::augment(fit, airquality, interval = "confidence")
#' broom::augment(fit, newdata = data.frame(Temp = c(60, 90)), se_fit = TRUE)
#' }
#' @method augment rkhs_fit
#' @rawNamespace S3method(generics::augment,rkhs_fit)
# nolint start: object_name_linter.
augment.rkhs_fit <- function(x, data = NULL, newdata = NULL, type.predict = NULL,
                             type.residuals = "response", se_fit = FALSE, interval = "none",
                             conf.level = 0.95, ...) {
  # nolint end
  fit <- check_fit(x)
  if (any(c("type", "se.fit", "level") %in% ...names())) {
    abort("argument", "`augment()` calls those `type.predict`, `se_fit` and `conf.level`.")
  }
  result <- predict(
    fit, newdata,
    type = type.predict, se.fit = check_flag(se_fit, "se_fit"), interval = interval,
    level = conf.level, ...
  )
  added <- split_prediction_columns(
    result, c(fit = ".fitted", lwr = ".lower", upr = ".upper", se = ".se.fit"), se_fit,
    !startsWith("none", interval)
  )
  if (!is.null(newdata)) {
    table <- as_input_table(newdata, fit$reader$required_variables[1], length(added[[1]]) == 1)
    residual_values <- compute_newdata_residuals(fit, table, list(...)[["offset"]])
    return(build_augmented_table(table, c(added, as_prefixed_columns(residual_values, ".resid"))))
  }
  residual_values <- tryCatch(
    residuals(fit, type.residuals), representer_error_unsupported = function(error) NULL
  )
  added <- c(added, as_prefixed_columns(residual_values, ".resid"))
  indices <- stats::naresid(fit$na.action, seq_along(fit$data$rows))
  table <- if (is.null(data)) build_stored_table(fit) else match_training_rows(fit, data, indices)
  if (nrow(table) < length(indices)) added <- lapply(added, `[`, !is.na(indices))
  build_augmented_table(table, added)
}

#' A tibble of the rows' names, their columns, and new ones, which replace any of the same name
#' @param table A data frame or list.
#' @param added A named list of vectors.
#' @param labels A vector of the rows' names, or `NULL`.
#' @noRd
build_augmented_table <- function(table, added, labels = attr(table, "row.names")) {
  named <- !identical(as.character(labels), as.character(seq_along(labels)))
  first <- if (named) list(.rownames = as.character(labels))
  columns <- as.list(table)
  as_tidy_table(c(first, columns[!names(columns) %in% names(c(first, added))], added))
}

#' The user's rows as a data frame
#' @param data A data frame, list, matrix or vector.
#' @param name A string: the column name for a vector.
#' @param one_row A flag: whether it is known to be one row, which may have lost its dimensions.
#' @noRd
as_input_table <- function(data, name, one_row = FALSE) {
  if (one_row && is.atomic(data) && is_column(data) && length(data) > 1) data <- t(data)
  if (!is_column(data)) {
    return(as.data.frame(as_table(data, "data")))
  }
  new_data_frame(if (name %in% names(data)) as.list(data) else stats::setNames(list(data), name))
}

#' The variables that a fit stores, as a data frame like a model frame
#' @noRd
build_stored_table <- function(fit) {
  frame <- restore_missing_values(fit$data, fit$reader$imputation)
  layout <- fit$layout
  shown <- which(layout$used & !layout$gram & !is_indicator_column(layout))
  kernel_columns <- stats::setNames(split_variables(frame$kernel)[shown], layout$names[shown])
  predictors <- c(kernel_columns, frame$null, frame$sources)
  columns <- c(
    predictors[!duplicated(names(predictors))],
    if (!is.null(fit$weights)) list(`(weights)` = fit$weights),
    if (!is.null(fit$reader$strata)) {
      list(`(strata)` = format_strata(fit$reader$strata$levels)[frame$outcome$strata])
    }
  )
  columns <- c(list(frame$outcome$response), columns)
  names(columns)[1] <- rev(make.unique(c(names(columns)[-1], fit$reader$response)))[1]
  table <- new_data_frame(lapply(columns, function(x) if (is.matrix(x)) x else unname(x)))
  structure(table, row.names = frame$row_names %||% frame$rows)
}

#' The rows of the user's `data` that a fit's results belong to. `data` may be the original or may
#' already lack the dropped rows; comparing its numeric columns with the stored ones decides which.
#' @param indices An integer vector: each result's training row; `NA` if `na.exclude()` dropped it.
#' @noRd
match_training_rows <- function(fit, data, indices) {
  data <- as_input_table(data, fit$reader$required_variables[1])
  stored <- build_stored_table(fit)
  is_numeric_vector <- function(x) is.numeric(x) && !is.matrix(x)
  compared <- intersect(
    names(Filter(is_numeric_vector, stored)), names(Filter(is_numeric_vector, data))
  )
  matches_fit <- function(rows) {
    is_equal <- function(name) {
      given <- as_plain_variable(data[[name]])[rows]
      all(given == stored[[name]] | (is.na(given) & is.na(stored[[name]])))
    }
    isTRUE(all(vapply(compared, is_equal, NA)))
  }
  rows <- fit$data$rows
  kept <- if (nrow(data) == length(rows)) seq_along(rows) else which(!is.na(indices))
  # With no numeric column to compare, assume the original data if there are enough rows.
  is_original <- length(compared) == 0 && nrow(data) >= max(rows)
  if (!is_original && nrow(data) %in% c(length(rows), length(indices)) && matches_fit(kept)) {
    return(data)
  }
  if (nrow(data) < max(rows) || !matches_fit(rows)) {
    abort("argument", "`data` must be what the fit was given. For other rows, use `newdata`.")
  }
  rows <- rows[indices]
  if (anyNA(rows)) rows[is.na(rows)] <- match(names(fit$na.action), rownames(data))
  data[rows, , drop = FALSE]
}

#' The response of new rows less its prediction, or `NULL` if they have no numeric response
#' @param offset A numeric vector or `NULL`.
#' @noRd
compute_newdata_residuals <- function(fit, table, offset) {
  formula <- fit$reader$formula
  loss <- fit$loss
  has_residuals <- is.null(loss$classes) && (loss$is_regression || loss$has_deviance) &&
    !fit$reader$response %in% fit$reader$row_dependent
  if (has_residuals && !is.null(formula) && all(all.vars(formula[[2]]) %in% names(table))) {
    columns <- convert_columns(.subset(table, all.vars(formula[[2]])), fit$reader$prototypes)
    y <- evaluate_calls(list(formula[[2]]), columns, environment(formula))[[1]]
    if (is.numeric(y)) -predict(fit, table, "response", offset = offset) + as.vector(y)
  }
}
