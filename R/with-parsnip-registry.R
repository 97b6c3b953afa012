# Registers the engine in parsnip's model table, which exists only once parsnip is loaded.

# The main arguments of each of parsnip's models, as it tunes them under the kernlab engine.
svm_arguments <- local({
  common <- list(cost = list(fun = "cost", range = c(-10, 5)), margin = list(fun = "svm_margin"))
  list(
    svm_rbf = c(common, list(rbf_sigma = list(fun = "rbf_sigma"))),
    svm_poly = c(common, list(
      degree = list(fun = "prod_degree", range = c(1L, 3L)),
      scale_factor = list(fun = "scale_factor")
    )),
    svm_linear = common
  )
})

# The ranges are powers of ten that suit standardised predictors and a loss that is a sum.
ridge_arguments <- list(
  penalty = list(fun = "penalty", range = c(-4, 2)),
  rbf_sigma = list(fun = "rbf_sigma", range = c(-3, 1))
)

#' Register with parsnip now if it is loaded, and whenever it is loaded later
#' @noRd
add_parsnip_hook <- function() {
  setHook(packageEvent("parsnip", "onLoad"), register_with_parsnip)
  # As in a hook, a failure is reported but does not stop the loading.
  if (isNamespaceLoaded("parsnip")) try(register_with_parsnip())
}

#' Remove that hook, and leave any others
#' @noRd
remove_parsnip_hook <- function() {
  event <- packageEvent("parsnip", "onLoad")
  others <- Filter(function(hook) !identical(hook, register_with_parsnip), getHook(event))
  setHook(event, others, "replace")
}

#' @param ... Unused: the name and path that a hook is given.
#' @noRd
register_with_parsnip <- function(...) {
  if ("kernel_ridge" %in% parsnip::get_from_env("models")) {
    return(invisible())
  }
  parsnip::set_new_model("kernel_ridge")
  parsnip::set_model_mode("kernel_ridge", "regression")
  register_engine(
    "kernel_ridge", "regression", "parsnip_ridge_fit", list(), c("numeric", "conf_int", "pred_int")
  )
  register_arguments("kernel_ridge", ridge_arguments)
  for (model in names(svm_arguments)) {
    fixed <- list(model = model)
    register_engine(model, "regression", "parsnip_svm_fit", fixed, c("numeric", "pred_int"))
    register_engine(model, "classification", "parsnip_svm_fit", fixed, c("class", "prob"))
    register_arguments(model, svm_arguments[[model]])
  }
}

#' @param fitter A string: the name of the exported function that fits.
#' @param defaults A named list of its arguments.
#' @param types A character vector: the types of prediction, beside `"raw"`.
#' @noRd
register_engine <- function(model, mode, fitter, defaults, types) {
  engine <- "representer"
  parsnip::set_model_engine(model, mode, engine)
  parsnip::set_dependency(model, engine, "representer", mode)
  # For any other interface parsnip passes the whole model frame as predictors, with its offsets
  # and the variables that `-` removed.
  parsnip::set_fit(model, mode, engine, list(
    interface = "formula", protect = c("formula", "data", "weights"),
    func = c(pkg = "representer", fun = fitter), defaults = defaults
  ))
  parsnip::set_encoding(model, mode, engine, list(
    predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE,
    allow_sparse_x = FALSE
  ))
  for (type in c(types, "raw")) {
    parsnip::set_pred(model, mode, engine, type, build_prediction_module(type))
  }
}

#' @param arguments A named list: for each main argument, its function in dials and any range.
#' @noRd
register_arguments <- function(model, arguments) {
  for (name in names(arguments)) {
    parsnip::set_model_arg(
      model, "representer", name, original = if (name == "penalty") "lambda" else name,
      func = c(list(pkg = "dials"), arguments[[name]]), has_submodel = FALSE
    )
  }
}

#' The prediction module of one `type`. A saved model holds the `post` function, so reading it
#' loads this package, and with that the engine.
#' @noRd
build_prediction_module <- function(type) {
  arguments <- switch(type,
    numeric = list(type = "response"),
    class = ,
    prob = list(type = type),
    conf_int = list(interval = "confidence", level = quote(level), se.fit = quote(std_error)),
    pred_int = list(interval = "prediction", level = quote(level), weights = 1)
  )
  post <- switch(type,
    numeric = ,
    class = format_parsnip_values,
    prob = format_parsnip_probabilities,
    conf_int = ,
    pred_int = format_parsnip_interval
  )
  list(
    pre = NULL, post = post, func = c(fun = "predict"),
    args = c(list(object = quote(object$fit), newdata = quote(new_data)), arguments)
  )
}

#' @param result What `predict.rkhs_fit()` returned.
#' @param object A parsnip `model_fit`.
#' @noRd
format_parsnip_values <- function(result, object) {
  if (is.matrix(result)) `rownames<-`(result, NULL) else unname(result)
}

#' @inheritParams format_parsnip_values
#' @noRd
format_parsnip_probabilities <- function(result, object) {
  pad_class_probabilities(result, object$lvl)
}

#' @inheritParams format_parsnip_values
#' @noRd
format_parsnip_interval <- function(result, object) {
  names <- c(lwr = ".pred_lower", upr = ".pred_upper", se = ".std_error")
  se_fit <- is.list(result) && "residual.scale" %in% names(result)
  as_tidy_table(split_prediction_columns(result, names, se_fit, interval = TRUE))
}
