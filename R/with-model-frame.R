#' The variables and family of a fit
#'
#' `terms()` lists the variables of the kernel and of the null space as main effects. It
#' does not describe the fitted function, so `model.matrix()` is an error. `model.frame()` has
#' those variables at the training rows, with any `(weights)` and the total `(offset)`.
#'
#' @param x,formula,object An `rkhs_fit`.
#' @param ... Unused, except that `model.frame()` refuses `data`.
#' @return A [terms.object], a data frame and a [family] object. A fit from [shards()] has no model
#'   frame. Only the squared, two-class logistic and family losses have a family.
#' @examples
#' fit <- fit_spline(mpg ~ log(wt), mtcars, null_space = ~am)
#' head(model.frame(fit))
#' labels(terms(fit))
#' @importFrom stats model.frame
#' @export
model.frame.rkhs_fit <- function(formula, ...) {
  if (!is.null(list(...)[["data"]])) {
    abort("argument", "`model.frame()` of a fit has only the training rows. Omit `data`.")
  }
  fit <- check_fit(formula)
  check_training_rows(fit, "`model.frame()`")
  terms <- terms(fit)
  frame <- restore_missing_values(fit$data, fit$reader$imputation)
  stored <- c(frame$kernel, frame$null)
  predictors <- stored[unique(names(c(fit$reader$kernel, fit$reader$null)))]
  columns <- c(stats::setNames(list(frame$outcome$response), fit$reader$response), predictors)
  if (fit$loss$is_survival) {
    is_counting <- ncol(columns[[1]]) == 3
    colnames(columns[[1]]) <- c(if (is_counting) c("start", "stop") else "time", "status")
    attr(columns[[1]], "type") <- if (is_counting) "counting" else "right"
    class(columns[[1]]) <- "Surv"
  }
  columns$`(weights)` <- fit$weights
  columns$`(offset)` <- frame$outcome$offset
  structure(
    columns,
    class = "data.frame", row.names = frame$row_names %||% frame$rows, terms = terms,
    na.action = fit$na.action
  )
}

#' @rdname model.frame.rkhs_fit
#' @importFrom stats terms
#' @export
terms.rkhs_fit <- function(x, ...) {
  reader <- check_fit(x)$reader
  calls <- c(reader$kernel, reader$null)
  calls <- calls[!duplicated(names(calls))]
  build_main_effect_terms(unname(calls), reader$formula[[2]] %||% quote(y), reader)
}

#' @rdname model.frame.rkhs_fit
#' @importFrom stats family
#' @export
family.rkhs_fit <- function(object, ...) {
  loss <- check_fit(object)$loss
  get_family(loss) %||% abort("unsupported", "The ", loss$name, " loss has no family.")
}

#' @rdname model.frame.rkhs_fit
#' @importFrom stats model.matrix
#' @export
model.matrix.rkhs_fit <- function(object, ...) {
  abort(
    "unsupported", "No model matrix spans the fitted function. Use `predict(covariance = TRUE)` ",
    "for its covariance, or `kernel_matrix()` for the kernel's values."
  )
}

#' A terms object with a main effect for each of `calls`
#' @param calls A list of calls and symbols.
#' @param response A call or symbol.
#' @noRd
build_main_effect_terms <- function(calls, response, reader) {
  right_side <- Reduce(function(left, right) call("+", left, right), calls) %||% 1
  formula <- as_plain_formula(call("~", response, right_side), reader$env %||% baseenv())
  stats::terms(formula, allowDotAsName = TRUE)
}

#' A named list of the variables that new data must have, at the training rows
#' @noRd
list_source_variables <- function(fit) {
  frame <- restore_missing_values(fit$data, fit$reader$imputation)
  variables <- c(frame$sources, frame$kernel, frame$null)
  variables[intersect(fit$reader$required_variables, names(variables))]
}

#' Raise an error if a fit has several responses, quantiles or classes
#' @param caller A string: the package or function that needs one.
#' @noRd
check_single_function <- function(fit, caller) {
  if (!is.null(fit$columns)) {
    abort("unsupported", caller, " needs one function, but this fit has ", length(fit$columns), ".")
  }
}
