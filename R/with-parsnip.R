#' Support vector machines for tidymodels
#'
#' `set_engine("representer")` serves parsnip's `svm_rbf()`, `svm_poly()` and `svm_linear()`, for
#' regression and classification, once this package is loaded. parsnip then calls
#' `parsnip_svm_fit()`, which converts its arguments for [fit_rkhs()].
#'
#' The arguments mean what they do under the kernlab engine, which standardises a numeric response.
#' With \eqn{s} the response's standard deviation without gross outliers, or 1 for classes:
#'
#' | Argument | Becomes | If unset |
#' |---|---|---|
#' | `cost` | `lambda = 1 / (2 * cost * s)` | Tuned by cross-validation |
#' | `margin` | `loss_epsilon(margin * s)` | 0.1 |
#' | `rbf_sigma` | `kernel_gaussian(1 / sqrt(2 * rbf_sigma))` | Tuned by cross-validation |
#' | `degree`, `scale_factor` | The kernel `(scale_factor * x'z + 1)^degree` | 1 and 1 |
#'
#' A formula means what it does in [fit_rkhs()], with `-` and `offset()`; \eqn{s} is then that of
#' the response less the offset. A workflow takes an offset in `add_model(formula = )`.
#'
#' Numeric predictors are standardised, and factors need no dummy variables; see [kernels]. kernlab
#' codes factors in another way, so the two engines agree only on numbers. Case weights multiply
#' each row's loss, and leave the standard deviations alone. A level that a factor declares but the
#' training rows lack, as a fold's may, is 1 apart from all the others.
#'
#' Regression predicts the types `"numeric"` and `"pred_int"`, which is the conformal interval of
#' [predict.rkhs_fit()] for a case weight of 1. Classification predicts `"class"` and `"prob"`. The
#' probabilities of [loss_hinge()] take five more fits, which are made once, with the model. Under
#' a `criterion` with no `folds`, each prediction of them makes those fits.
#'
#' @param x A data frame or matrix of predictors.
#' @param y A numeric vector or a factor.
#' @param formula,data A formula and a data frame, which parsnip gives in place of `x` and `y`.
#' @param weights A numeric vector of case weights, or `NULL`.
#' @param model A string: `"svm_rbf"`, `"svm_poly"` or `"svm_linear"`.
#' @param cost,rbf_sigma Positive numbers, or `NULL` to tune them.
#' @param degree A positive whole number.
#' @param scale_factor A positive number.
#' @param margin A number, at least 0. Classification ignores it.
#' @param criterion,folds,... Arguments of [fit_rkhs()] from `set_engine()`, such as
#'   `class_weights` or `landmarks`. Classification has 5 `folds` if neither is given.
#' @return An `rkhs_fit`, which `parsnip::extract_fit_engine()` gives back.
#' @seealso [kernel_ridge()]; `vignette("ecosystem", "representer")`.
#' @examplesIf requireNamespace("parsnip", quietly = TRUE)
#' \donttest{
#' spec <- parsnip::svm_rbf("classification", engine = "representer", cost = 2, rbf_sigma = 0.25)
#' model <- parsnip::fit(spec, Species ~ ., iris)
#' predict(model, iris[c(1, 71), ], type = "prob")
#' }
#' @export
parsnip_svm_fit <- function(x, y, weights = NULL, ..., model = "svm_rbf", cost = NULL,
                            rbf_sigma = NULL, degree = 1, scale_factor = 1, margin = 0.1,
                            criterion = NULL, folds = NULL, formula = NULL, data = NULL) {
  for (name in c("kernel", "lambda")) check_argument_absent(name, ...names())
  check_loss_absent(...names())
  kernel <- switch(check_choice(model, "model", names(svm_arguments)),
    svm_rbf = build_rbf_kernel(rbf_sigma),
    svm_poly = build_scaled_polynomial(degree, scale_factor),
    svm_linear = kernel_linear()
  )
  inputs <- build_engine_inputs(x, y, formula, data, kernel)
  frame <- read_engine_frame(inputs, kernel, list(...))
  response <- frame$outcome$response
  regression <- is.numeric(response)
  if (missing(folds) && is.factor(response) && is.null(criterion)) folds <- 5
  unit <- if (regression) compute_response_unit(frame, weights) else 1
  loss <- if (regression) loss_epsilon(check_number(margin, "margin") * unit) else loss_hinge()
  lambda <- if (!is.null(cost)) 1 / (2 * check_number(cost, "cost", open = TRUE) * unit)
  fit <- fit_engine(
    inputs, kernel, loss, lambda, ..., weights = weights, criterion = criterion, folds = folds
  )
  record_call(fit, "parsnip_svm_fit", match.call(expand.dots = FALSE), environment())
}

#' The first two arguments of `fit_rkhs()`, in a list: a formula and its data, or `x` and `y`.
#' parsnip splits a matrix into columns, and only `x` takes those as one precomputed kernel matrix.
#' @noRd
build_engine_inputs <- function(x, y, formula, data, kernel) {
  if (is.null(formula)) {
    return(list(x, y))
  }
  data <- drop_removed_variables(data)
  if (inherits(kernel, "kernel_precomputed")) {
    columns <- setdiff(all.names(formula[[3]]), "+")
    if (identical(columns, ".")) columns <- setdiff(names(data), all.vars(formula[[2]]))
    if (all(columns %in% names(data)) && !any(vapply(data[columns], is.matrix, NA))) {
      return(list(data[columns], eval(formula[[2]], data, environment(formula))))
    }
  }
  list(formula, data)
}

#' Call `fit_rkhs()` on values, so that no column named `weights` or `folds` replaces an argument
#' @param inputs A list: a formula and its data, or `x` and `y`.
#' @param ... Other arguments of `fit_rkhs()`.
#' @noRd
fit_engine <- function(inputs, ...) {
  allow_declared_levels(do.call("fit_rkhs", c(inputs, list(...))))
}

#' The frame of all the rows; see `assemble_design()`
#' @inheritParams fit_engine
#' @param arguments A named list of engine arguments.
#' @noRd
read_engine_frame <- function(inputs, kernel, arguments) {
  null_space <- arguments[["null_space"]] %||% ~1
  read <- if (inherits(inputs[[1]], "formula")) {
    read_formula(inputs[[1]], as_model_data(inputs[[2]]), null_space, arguments[["offset"]], kernel)
  } else {
    read_xy(inputs[[1]], inputs[[2]], kernel, null_space, arguments[["offset"]])
  }
  read$frame
}

#' The kernel exp(-rbf_sigma r^2)
#' @noRd
build_rbf_kernel <- function(rbf_sigma) {
  kernel_gaussian(
    if (!is.null(rbf_sigma)) 1 / sqrt(2 * check_number(rbf_sigma, "rbf_sigma", open = TRUE))
  )
}

#' The kernel (scale_factor x'z + 1)^degree
#' @noRd
build_scaled_polynomial <- function(degree, scale_factor) {
  kernel <- kernel_polynomial(degree, 1 / check_number(scale_factor, "scale_factor", open = TRUE))
  scale_factor^degree * kernel
}

#' The standard deviation of the response less any offset in the rows to fit, or 1 if it has none
#' @param frame A list from `read_engine_frame()`.
#' @param weights A numeric vector or `NULL`.
#' @noRd
compute_response_unit <- function(frame, weights) {
  row_count <- length(frame$rows)
  if (!is.null(weights)) weights <- as_row_values(weights, "weights", row_count)
  variables <- c(frame$kernel, frame$null, frame$outcome)
  check_lengths(variables, row_count, "the response")
  y <- frame$outcome$response - (frame$outcome$offset %||% 0)
  response_sd <- compute_inlier_sd(y[which(!is_incomplete_row(variables) & (weights %||% 1) > 0)])
  if (isTRUE(response_sd > 0)) response_sd else 1
}

#' Kernel ridge regression for tidymodels
#'
#' `kernel_ridge()` is a parsnip model specification for the fit that minimises
#' \deqn{\sum_i w_i (y_i - b - g(x_i))^2 + penalty \, \|g\|^2}{
#'   sum_i w_i (y_i - b - g(x_i))^2 + penalty |g|^2}
#' under the kernel \eqn{\exp(-\sigma \|x - z\|^2)}{exp(-sigma |x - z|^2)} on standardised
#' predictors, with \eqn{\sigma} the `rbf_sigma`. So `penalty` is the `lambda` of [fit_ridge()], and
#' the lengthscale is `1 / sqrt(2 * rbf_sigma)`. Whichever is unset is tuned by REML, with no
#' resampling. parsnip calls `parsnip_ridge_fit()` to make the fit.
#'
#' Either may be marked with `tune()`. The default ranges are \eqn{10^{-4}} to \eqn{10^2} for
#' `penalty` and \eqn{10^{-3}} to 10 for `rbf_sigma`.
#'
#' The prediction types are `"numeric"`, `"conf_int"` and `"pred_int"`; see [predict.rkhs_fit()].
#' Case weights of either kind are the \eqn{w_i}, which count as precisions, as in [lm()], and a
#' prediction interval is for a weight of 1. There may be several responses.
#'
#' @param mode A string: only `"regression"`.
#' @param engine A string: only `"representer"`.
#' @param penalty,lambda A number, at least 0, or `NULL` to tune it.
#' @param rbf_sigma A positive number, or `NULL` to tune it.
#' @param object A specification from `kernel_ridge()`.
#' @param parameters A one-row tibble or a named list of main arguments to change.
#' @param fresh A flag: whether to replace all the arguments, rather than change those given.
#' @param x A data frame or matrix of predictors.
#' @param y A numeric vector, matrix or data frame.
#' @param formula,data A formula and a data frame, which parsnip gives in place of `x` and `y`.
#' @param weights A numeric vector of case weights, or `NULL`.
#' @param kernel A kernel or `"auto"`, from `set_engine()`, in place of `rbf_sigma`.
#' @param ... Engine arguments: any others of [fit_rkhs()], such as `null_space` or `landmarks`.
#' @return A `model_spec`; from `parsnip_ridge_fit()`, an `rkhs_fit`.
#' @seealso [parsnip_svm_fit()]; `vignette("ecosystem", "representer")`.
#' @examplesIf requireNamespace("parsnip", quietly = TRUE)
#' \donttest{
#' spec <- kernel_ridge(rbf_sigma = 0.1)
#' update(spec, penalty = 0.5)
#' model <- parsnip::fit(spec, mpg ~ wt + hp, mtcars)
#' predict(model, mtcars[1:3, ], type = "pred_int")
#' }
#' @export
kernel_ridge <- function(mode = "regression", engine = "representer", penalty = NULL,
                         rbf_sigma = NULL) {
  check_installed("parsnip", "`kernel_ridge()`")
  parsnip::new_model_spec(
    "kernel_ridge", list(penalty = rlang::enquo(penalty), rbf_sigma = rlang::enquo(rbf_sigma)),
    eng_args = NULL, mode = check_choice(mode, "mode", "regression"),
    user_specified_mode = !missing(mode), method = NULL, engine = engine,
    user_specified_engine = !missing(engine)
  )
}

#' @export
print.kernel_ridge <- function(x, ...) {
  parsnip::print_model_spec(x, desc = "Kernel Ridge Regression", ...)
}

#' @rdname kernel_ridge
#' @export
update.kernel_ridge <- function(object, parameters = NULL, penalty = NULL, rbf_sigma = NULL,
                                fresh = FALSE, ...) {
  changes <- list(penalty = rlang::enquo(penalty), rbf_sigma = rlang::enquo(rbf_sigma))
  parsnip::update_spec(object, parameters, changes, fresh, "kernel_ridge", ...)
}

#' @rdname kernel_ridge
#' @export
parsnip_ridge_fit <- function(x, y, weights = NULL, ..., lambda = NULL, rbf_sigma = NULL,
                              kernel = NULL, formula = NULL, data = NULL) {
  if (!is.null(kernel) && !is.null(rbf_sigma)) {
    abort("argument", "Give `rbf_sigma` or `kernel`, not both.")
  }
  if (!is.null(lambda)) check_number(lambda, "penalty")
  kernel <- kernel %||% build_rbf_kernel(rbf_sigma)
  inputs <- build_engine_inputs(x, y, formula, data, kernel)
  fit <- fit_engine(inputs, kernel, lambda = lambda, weights = weights, ...)
  # Select a precomputed matrix's columns by name, since parsnip's `new_data` may have others.
  if (!is.null(formula) && is.data.frame(inputs[[1]])) fit$reader$shape$named <- TRUE
  record_call(fit, "parsnip_ridge_fit", match.call(expand.dots = FALSE), environment())
}
