#' Marginal means and hypothesis tests with other packages
#'
#' @section emmeans:
#' `emmeans::emmeans()`, `emmeans::emtrends()` and their contrasts use the joint posterior
#' covariance of the fitted function at the reference grid, so their standard errors include the
#' kernel's part. The fit must have one function, with standard errors; see [predict.rkhs_fit()].
#' They allow for tuning, unless you pass `conditional = TRUE`. The df are the residual df: with few
#' groups it is the standard error that allows for their uncertain variance.
#' The random effects of [fit_additive()] are set to zero. The offset is at its training mean,
#' unless you give `offset`, or `data` with the variables to evaluate it at the grid.
#' Under the Cox loss, use only contrasts. A fit
#' from [shards()] needs `data`, and a matrix of predictors needs [compute_contrasts()] instead.
#'
#' @section ggeffects and marginaleffects:
#' `ggeffects::predict_response()`, from version 2.0, takes its intervals from [predict.rkhs_fit()].
#' It too takes `conditional`, and has the mean offset unless `condition` gives the offset's
#' variables. Random effects are zero unless `type = "random"`, whichever group it prints.
#' For marginaleffects, use [call_marginaleffects()].
#'
#' @section car:
#' `car::linearHypothesis()` tests the coefficients of the null space that have a covariance in
#' [vcov.rkhs_fit()]. A hypothesis matrix has the columns of `vcov(fit, complete = FALSE)`.
#'
#' @examplesIf requireNamespace("emmeans", quietly = TRUE)
#' fit <- fit_ridge(breaks ~ wool + tension, warpbreaks)
#' emmeans::emmeans(fit, pairwise ~ tension)
#' @name representer-effects
NULL

#' The training rows' variables, from which emmeans builds its reference grid
#' @param data A data frame that replaces them, or `NULL`.
#' @exportS3Method emmeans::recover_data
#' @noRd
recover_data.rkhs_fit <- function(object, data = NULL, ...) { # nolint: object_name_linter.
  fit <- check_fit(object)
  reader <- fit$reader
  names <- list_fixed_variables(remove_offsets(fit))
  if (is.null(data)) {
    check_training_rows(fit, "Omitting `data`", "Pass rows of the predictors as `data`.")
    data <- new_data_frame(lapply(list_source_variables(fit), take_rows, fit$active %||% TRUE))
  }
  uses_mean_offset <- needs_mean_offset(fit, names(data))
  if (!uses_mean_offset) names <- union(names, list_fixed_variables(fit))
  # emmeans reports a string as its error message.
  if (!all(names %in% names(data)) || any(vapply(data[names], NCOL, 1) > 1)) {
    return("emmeans needs each predictor as a vector in `data`. Use `compute_contrasts()`.")
  }
  if (uses_mean_offset && has_predictor_in_offset(fit)) {
    return("The offset depends on a predictor, so `data` must have all of its variables.")
  }
  data <- droplevels(data[stats::complete.cases(data[names]), names, drop = FALSE])
  if (uses_mean_offset) data$.offset. <- compute_mean_offset(fit)
  # emmeans finds factors, such as `factor(cyl)`, and offsets in the terms.
  calls <- Filter(function(call) all(all.vars(call) %in% names), c(reader$kernel, reader$null))
  offsets <- if (!uses_mean_offset) lapply(reader$offsets, function(x) call("offset", x))
  response <- reader$formula[[2]] %||% quote(y)
  terms <- build_main_effect_terms(unname(c(calls, offsets)), response, reader)
  formula <- if (!fit$loss$is_survival) stats::formula(terms)
  structure(
    data,
    call = call("fit_rkhs", formula = formula), terms = stats::delete.response(terms),
    predictors = names(data), responses = character()
  )
}

#' The fitted function at the `grid` serves as the coefficients, so the linear functions are the
#' identity matrix
#' @param grid A data frame: the reference grid.
#' @exportS3Method emmeans::emm_basis
#' @noRd
emm_basis.rkhs_fit <- function(object, trms, xlev, grid, # nolint: object_name_linter.
                               ..., conditional = FALSE) {
  fit <- check_fit(object)
  check_flag(conditional, "conditional")
  check_single_function(fit, "emmeans")
  if ("vcov." %in% ...names()) {
    abort("argument", "`vcov.` cannot replace the covariance of the fitted function. Omit it.")
  }
  random_labels <- list_random_labels(fit)
  if (length(random_labels) > 0) fit <- exclude_terms(fit, random_labels)
  fit <- remove_offsets(fit) # emmeans adds them itself
  rows <- select_complete_rows(fit, read_prediction_rows(fit, grid, NULL))
  if (length(rows$indices) < nrow(grid)) {
    abort("missing_value", "The reference grid has rows at which a predictor is missing.")
  }
  what <- paste("The covariance of a reference grid of", format_count(nrow(grid), "row"))
  check_memory(2 * 8 * nrow(grid)^2, fit$control, what, "give fewer values in `at`")
  posterior <- build_posteriors(fit, conditional = conditional)[[1]]
  estimand <- build_value_estimands(fit, rows, "link")[[1]]
  family <- get_family(fit$loss)
  list(
    X = diag(nrow(grid)), bhat = estimand$estimate - (fit$reference %||% 0), nbasis = matrix(NA),
    V = posterior$scale * posterior$compute_covariance(estimand$functional),
    dffun = function(k, dfargs) dfargs$df, dfargs = list(df = unname(posterior$df)),
    misc = if (fit$loss$is_survival) {
      list(tran = "log", inv.lbl = "hazard")
    } else {
      emmeans::.std.link.labels(family, list())
    }
  )
}

#' The labels of an additive fit's random effects
#' @noRd
list_random_labels <- function(fit) {
  if (is_additive(fit)) {
    random <- unlist(lapply(fit$null$smooths, function(x) if (x$kind == "random") x$terms))
    get_term_labels(fit$null)[random]
  }
}

#' The names of the variables that new data need once the random effects are excluded
#' @noRd
list_fixed_variables <- function(fit) {
  reader <- fit$reader
  random_labels <- list_random_labels(fit)
  if (length(random_labels) == 0) {
    return(reader$required_variables)
  }
  kept <- get_term_variables(fit, exclude_terms(fit, random_labels)$predictor$terms)
  calls <- c(reader$kernel, reader$null)
  calls <- c(calls[names(calls) %in% kept], reader$offsets)
  intersect(reader$required_variables, all.vars(as.expression(calls)))
}

#' Whether data with the column `names` cannot give the fit's offset
#' @noRd
needs_mean_offset <- function(fit, names) {
  offset_names <- setdiff(list_fixed_variables(fit), list_fixed_variables(remove_offsets(fit)))
  fit$reader$requires_offset || !all(offset_names %in% names)
}

has_predictor_in_offset <- function(fit) {
  any(all.vars(as.expression(fit$reader$offsets)) %in% list_fixed_variables(remove_offsets(fit)))
}

compute_mean_offset <- function(fit) mean(fit$data$outcome$offset[fit$active %||% TRUE])

#' A copy of a fit that predicts new rows without its offsets, or the variables that only they use
#' @noRd
remove_offsets <- function(fit) {
  reader <- fit$reader
  unused <- setdiff(
    all.vars(as.expression(reader$offsets)), all.vars(as.expression(c(reader$kernel, reader$null)))
  )
  fit$reader$required_variables <- setdiff(reader$required_variables, unused)
  fit$reader$offsets <- list()
  fit$reader$requires_offset <- FALSE
  fit
}
