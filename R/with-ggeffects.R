# Methods for ggeffects, and for insight, through which it and marginaleffects read a model.

# nolint start: object_name_linter.

#' The response and the untransformed predictors of the training rows
#' @exportS3Method insight::get_data
#' @noRd
get_data.rkhs_fit <- function(x, ...) {
  fit <- check_fit(x)
  check_training_rows(fit, "`get_data()`")
  columns <- c(as.list(model.frame(fit))[1], list_source_variables(fit))
  new_data_frame(lapply(columns, take_rows, fit$active %||% TRUE))
}

#' @exportS3Method insight::find_formula
find_formula.rkhs_fit <- function(x, ...) {
  structure(list(conditional = stats::formula(terms(x))), class = c("insight_formula", "list"))
}

#' insight's default method recognises only the classes that it lists
#' @exportS3Method insight::find_transformation
#' @noRd
find_transformation.rkhs_fit <- function(x, ...) {
  insight::find_transformation(insight::find_terms(x)$response, ...)
}

#' A loss without a family is described as a linear model, whose predictions are plain numbers
#' @exportS3Method insight::model_info
#' @noRd
model_info.rkhs_fit <- function(x, ...) {
  if (!is.null(get_family(check_fit(x)$loss))) {
    return(NextMethod())
  }
  insight::model_info(stats::lm(y ~ 1, list(y = c(0, 1, 3))), ...)
}

# nolint end

#' The `data_grid` with predictions and their intervals, for `ggeffects::get_predictions()`
#' @param data_grid A data frame of predictors.
#' @param ci_level A number, or `NA` for no intervals.
#' @noRd
predict_ggeffects_grid <- function(model, data_grid = NULL, terms = NULL, ci_level = 0.95,
                                   type = NULL, vcov = NULL, interval = "confidence",
                                   bias_correction = FALSE, ..., conditional = FALSE) {
  fit <- check_fit(model)
  check_single_function(fit, "ggeffects")
  if (!is.null(vcov) || isTRUE(bias_correction) || !all(type %in% c("fixed", "random"))) {
    abort(
      "unsupported", "A kernel fit takes no `vcov` or `bias_correction`, and its `type` must be ",
      "\"fixed\" or \"random\"."
    )
  }
  random_labels <- if (!identical(type, "random")) list_random_labels(fit)
  if (length(random_labels) > 0) fit <- exclude_terms(fit, random_labels)
  offset <- NULL
  if (needs_mean_offset(fit, names(data_grid))) {
    if (has_predictor_in_offset(fit)) {
      abort("missing_column", "The offset depends on a predictor. Give its others in `condition`.")
    }
    offset <- rep(compute_mean_offset(fit), nrow(data_grid))
    fit <- remove_offsets(fit)
    fit$reader$requires_offset <- TRUE
  }
  if (!is_number(ci_level) || is.na(ci_level) || !is.null(explain_missing_posterior(fit))) {
    data_grid$predicted <- unname(predict(fit, data_grid, "response", offset = offset))
    data_grid$conf.low <- data_grid$conf.high <- NA_real_
    return(data_grid)
  }
  band <- predict(
    fit, data_grid, "response",
    interval = interval, level = ci_level, offset = offset, conditional = conditional
  )
  data_grid[c("predicted", "conf.low", "conf.high")] <- as.data.frame(band)
  data_grid
}

# A hook, because a directive in NAMESPACE would fail under a version that lacks the generic.
add_ggeffects_hook <- function() {
  setHook(packageEvent("ggeffects", "onLoad"), register_with_ggeffects)
  if (isNamespaceLoaded("ggeffects")) register_with_ggeffects()
}

remove_ggeffects_hook <- function() {
  event <- packageEvent("ggeffects", "onLoad")
  others <- Filter(function(hook) !identical(hook, register_with_ggeffects), getHook(event))
  setHook(event, others, "replace")
}

register_with_ggeffects <- function(...) {
  if ("get_predictions" %in% getNamespaceExports("ggeffects")) {
    registerS3method(
      "get_predictions", "rkhs_fit", predict_ggeffects_grid, asNamespace("ggeffects")
    )
  }
}
