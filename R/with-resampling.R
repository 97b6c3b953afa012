# Adapts a fit to resampling by tidymodels and caret.

#' Let a fit predict at factor levels that are declared but absent from its rows, as in a fold. Such
#' a level is at distance 1 from every other. In the null space it has no coefficient, so there it
#' stays an error, as in `lm()`.
#' @noRd
allow_declared_levels <- function(fit) {
  in_null <- fit$layout$variable[fit$null$polynomial$column]
  for (j in setdiff(seq_along(fit$layout$types), in_null)) {
    type <- fit$layout$types[[j]]
    if (type$kind == "factor") fit$layout$types[[j]]$declared <- levels(type$original)
  }
  fit
}

# caret and workflows each lose part of a formula before the model sees its data. Only the argument
# of their running call still shows what the user wrote.

#' An argument of the innermost running call of a function, or `NULL` if there is no such call
#' @param name A string: the argument's name.
#' @noRd
get_running_argument <- function(fun, name) {
  for (frame in rev(seq_len(sys.nframe()))) {
    if (identical(sys.function(frame), fun)) {
      return(sys.frame(frame)[[name]])
    }
  }
}

#' Reject an offset in the formula of `caret::train()`, which discards it
#' @noRd
check_caret_formula <- function() {
  method <- utils::getS3method("train", "formula", envir = asNamespace("caret"))
  formula <- get_running_argument(method, "form")
  if (!is.null(formula) && !is.null(attr(stats::terms(formula, allowDotAsName = TRUE), "offset"))) {
    abort(
      "formula", "`caret::train()` discards the `offset()` in its formula.\nSubtract it from a ",
      "numeric response, or use `fit_rkhs()` or parsnip, which keep it."
    )
  }
}

#' The data without the variables that a running workflow's formula removed with `-`. hardhat
#' restores those that are factors or text when, as here, it makes no dummy variables.
#' @noRd
drop_removed_variables <- function(data) {
  workflow <- if (isNamespaceLoaded("workflows")) {
    get_running_argument(workflows::.fit_model, "workflow")
  }
  formula <- if (!is.null(workflow)) workflows::extract_preprocessor(workflow)
  if (!inherits(formula, "formula") || !"-" %in% all.names(formula[[3]])) {
    return(data)
  }
  terms <- stats::terms(formula, allowDotAsName = TRUE)
  unused <- get_variable_calls(terms)[rowSums(attr(terms, "factors")) == 0]
  data[!names(data) %in% setdiff(names(unused), all.vars(formula[[2]]))]
}
