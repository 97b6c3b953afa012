#' Call marginaleffects with the covariance of the fitted function
#'
#' marginaleffects finds standard errors by perturbing coefficients, but no fixed set of them spans
#' a kernel fit. This calls `fun` once to find the rows that it predicts, and again with
#' coefficients that span the posterior at those rows. So the standard errors include the kernel's
#' part. There is up to one coefficient for each distinct row, and marginaleffects repeats its
#' computation for each; [marginal_effects()] is much faster.
#'
#' Slopes are marginaleffects' finite differences. Intervals take normal quantiles unless you give
#' `df`. Random effects are included.
#'
#' @param fit An `rkhs_fit` with one function and standard errors.
#' @param fun A function of marginaleffects, such as `predictions`, `avg_slopes` or
#'   `avg_comparisons`.
#' @param ... Its other arguments, except `vcov`. `type` is `"response"` or `"link"`.
#' @param conditional A flag: whether standard errors take the tuned values as known.
#' @return The result of `fun`.
#' @examplesIf getRversion() >= "4.4" && requireNamespace("marginaleffects", quietly = TRUE)
#' fit <- fit_spline(dist ~ speed, cars)
#' call_marginaleffects(fit, marginaleffects::predictions, newdata = data.frame(speed = 10))
#' @export
call_marginaleffects <- function(fit, fun, ..., conditional = FALSE) {
  fit <- check_fit(fit)
  if (!is.function(fun)) abort("argument", "`fun` must be a function of marginaleffects.")
  if ("vcov" %in% ...names()) abort("argument", "`vcov` comes from the fit. Omit it.")
  check_single_function(fit, "marginaleffects")
  previous <- options(marginaleffects_model_classes = "rkhs_perturbed_fit")
  on.exit(options(previous))
  model <- fit
  class(model) <- c("rkhs_perturbed_fit", class(fit))
  attr(model, "cache") <- cache <- list2env(list(fit = fit, tables = list(), links = list()))
  attr(model, "coefs") <- c(z1 = coefficient_origin)
  fun(model, ..., vcov = FALSE)
  cache$loadings <- compute_table_loadings(fit, cache$tables, conditional)
  count <- ncol(cache$loadings[[1]])
  names <- paste0("z", seq_len(count))
  attr(model, "coefs") <- stats::setNames(rep(coefficient_origin, count), names)
  fun(model, ..., vcov = `dimnames<-`(diag(count), list(names, names)))
}

# marginaleffects perturbs a coefficient by about 1e-8 of its value. At this value the step is 1e-4
# standard errors, which a finite difference in a predictor still resolves.
coefficient_origin <- 1e4

#' For each of the `tables`, its rows of a square root of the link's joint covariance
#' @param tables A list of data frames.
#' @noRd
compute_table_loadings <- function(fit, tables, conditional) {
  rows <- do.call(rbind, tables)
  covariance <- predict(fit, rows, "link", conditional = conditional, covariance = TRUE)$covariance
  covariance[is.na(covariance)] <- 0
  # chol() warns of the rank deficiency that the pivoting is there to find.
  tolerance <- 1e-14 * max(diag(covariance))
  root <- suppressWarnings(chol(covariance, pivot = TRUE, tol = tolerance))
  loadings <- t(root[seq_len(attr(root, "rank")), order(attr(root, "pivot")), drop = FALSE])
  split.data.frame(loadings, rep(seq_along(tables), vapply(tables, nrow, 1L)))
}

# nolint start: object_name_linter, object_length_linter.

#' @exportS3Method marginaleffects::get_coef
get_coef.rkhs_perturbed_fit <- function(model, ...) {
  attr(model, "coefs")
}

#' @exportS3Method marginaleffects::set_coef
set_coef.rkhs_perturbed_fit <- function(model, coefs, ...) {
  `attr<-`(model, "coefs", coefs)
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.rkhs_perturbed_fit <- function(model, vcov = NULL, ...) {
  if (is.matrix(vcov)) vcov
}

#' @exportS3Method marginaleffects::get_predict
get_predict.rkhs_perturbed_fit <- function(model, newdata, type = "response", ...) {
  check_choice(type, "type", c("response", "link"))
  cache <- attr(model, "cache")
  fit <- cache$fit
  columns <- as.list(newdata)
  table <- new_data_frame(columns[intersect(fit$reader$required_variables, names(columns))])
  index <- Position(function(known) identical(known, table), cache$tables)
  if (is.na(index)) {
    if (!is.null(cache$loadings)) {
      abort("argument", "`fun` must predict the same rows in each call. Give a fixed `newdata`.")
    }
    index <- length(cache$tables) + 1
    cache$links[[index]] <- unname(predict(fit, table, "link"))
    cache$tables[[index]] <- table
  }
  link <- cache$links[[index]]
  if (!is.null(cache$loadings)) {
    link <- link + c(cache$loadings[[index]] %*% (attr(model, "coefs") - coefficient_origin))
  }
  data.frame(
    rowid = columns[["rowid"]] %||% seq_along(link),
    estimate = if (type == "link") link else c(compute_inverse_link(fit, link))
  )
}

# nolint end
