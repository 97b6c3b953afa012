#' Print and summarise a fit
#'
#' @param x An `rkhs_fit` or its summary.
#' @param object An `rkhs_fit`.
#' @param digits A whole number of significant digits, or `NULL` for R's option.
#' @param ... Unused.
#' @return `summary()` returns a list with the `call`, the `kernel`, the null space's
#'   `coefficients`, and for each response `lambda`, `df`, the `norm` of \eqn{g} and the
#'   `objective`. For classes it has the training rows' `confusion` table, and otherwise the
#'   quartiles of the weighted `residuals`. Squared loss adds `sigma` and `r.squared`, and the other
#'   losses the duality `gap` or the `gradient_norm`.
#'
#'   Under squared loss with a single Gaussian, Laplace or Matern kernel, the fit is kriging, and
#'   `variogram` has its parameters. The `nugget` is the noise variance at a weight of 1. The `sill`
#'   is the variance of the spatial process, often called the partial sill: the variogram levels off
#'   at their sum. The `range` is the lengthscale in the columns' own units, or in km on the sphere,
#'   with a value for each column if those differ. For an anisotropic kernel it has a value for each
#'   of the principal `axes`, and for two columns `angle` is the direction of the longest, in
#'   degrees from the first column towards the second.
#'
#'   Under `kernel = "auto"`, `candidates` has each kernel's held-out error over that of the chosen
#'   one. `importance` has each column's permutation importance: the mean squared change in the link
#'   when the column is shuffled among up to 200 training rows, as a fraction of the total over the
#'   columns. Correlated columns share theirs. It is `NULL` for one column, or over 400.
#'
#'   `table` has the coefficients with the standard errors of [vcov.rkhs_fit()] and their tests; it
#'   is a list for several responses. It is `NULL` if there are none, or if they would take a dense
#'   matrix of over 2,000 rows (900 under the Cox loss, and fewer
#'   under the multinomial); the printed summary then gives the reason. `confint()` and `vcov()`
#'   have no such limit.
#' @examples
#' summary(fit_spline(waiting ~ eruptions, faithful))
#' @export
summary.rkhs_fit <- function(object, ...) {
  fit <- check_fit(object)
  rows <- fit$active %||% seq_along(fit$data$rows)
  inference <- if (has_testable_terms(fit)) {
    try_posteriors(fit, "Use `confint()`, `vcov()` or `broom::tidy()`.", conditional = TRUE)
  }
  omission <- strwrap(sprintf("Standard errors are omitted. %s", inference$reason), 80)
  importance <- compute_auto_importance(fit)
  summary <- c(
    list(
      call = fit$call, heading = format_heading(fit), kernel = fit$kernel,
      model = describe_objective(fit), coefficients = coef(fit, "null"), lambda = fit$lambda,
      df = fit$df, norm = sqrt(fit$norm_squared),
      objective = fit$objective, gap = fit$gap, gradient_norm = fit$gradient_norm,
      weighted = !is.null(fit$data$outcome$weights), importance = importance,
      candidates = fit$search_info$candidates, notes = c(list_fit_notes(fit, importance), omission),
      table = build_summary_table(fit, inference$posteriors), variogram = summarise_variogram(fit)
    ),
    summarise_residuals(fit, rows),
    if (is_quadratic(fit$loss)) list(sigma = sigma(fit), r.squared = compute_r_squared(fit))
  )
  class(summary) <- "summary.rkhs_fit"
  summary
}

#' @rdname summary.rkhs_fit
#' @export
print.summary.rkhs_fit <- function(x, digits = 4, ...) {
  digits <- check_digits(digits)
  writeLines(c(x$heading, "", "Call:", deparse(x$call, nlines = 4), ""))
  print(x$kernel, digits = digits)
  writeLines(x$model)
  if (!is.null(x$residuals)) {
    writeLines(c("", if (x$weighted) "Weighted residuals:" else "Residuals:"))
    print(if (is.matrix(x$residuals)) t(x$residuals) else x$residuals, digits = digits)
  }
  if (!is.null(x$confusion)) {
    writeLines(c("", "Training rows:"))
    print(x$confusion)
  }
  has_many_functions <- !is.null(x$confusion) && NCOL(x$coefficients) >= 30
  coefficients <- if (!has_many_functions) x$coefficients
  print_coefficient_tables(x$table, coefficients, "Null-space coefficients", digits)
  writeLines("")
  print_statistics(list(
    lambda = x$lambda, df = x$df, sigma = x$sigma, `R-squared` = x$r.squared, norm = x$norm,
    objective = x$objective, `duality gap` = x$gap, `gradient norm` = x$gradient_norm
  ), digits)
  if (!is.null(x$variogram)) writeLines(c("", format_variogram(x$variogram, x$kernel, digits)))
  if (!is.null(x$candidates)) {
    writeLines(c("", "Held-out error of each kernel, relative to the chosen one's.",
      "The first is chosen unless another is better by a standard error."))
    print(round(x$candidates, 3))
  }
  writeLines(x$notes)
  invisible(x)
}

#' Print the result of `build_summary_table()`; or, if that is `NULL`, any `coefficients`
#' @noRd
print_coefficient_tables <- function(table, coefficients, title, digits) {
  tables <- if (is.matrix(table)) list(table) else table
  for (k in seq_along(tables)) {
    writeLines(c("", paste0(title, sprintf(" of %s", names(tables)[k]), ":")))
    stats::printCoefmat(tables[[k]], digits, signif.stars = FALSE, na.print = "")
  }
  if (is.null(table) && length(coefficients) > 0) {
    writeLines(c("", paste0(title, ":")))
    print(coefficients, digits = digits)
  }
}

#' A `confusion` table or the quartiles of the weighted `residuals`, whichever the response has
#' @param rows An integer vector: the rows of positive weight.
#' @noRd
summarise_residuals <- function(fit, rows) {
  if (!is.null(fit$shards)) {
    return(list(confusion = fit$shards$sums$confusion))
  }
  outcome <- fit$data$outcome
  observed <- if (!is.null(fit$loss$classes)) as_classes(outcome$response, fit$loss)
  if (!is.null(observed)) {
    predicted <- predict_classes(fit, as.matrix(training_link(fit)))
    return(list(confusion = table(observed = observed[rows], predicted = predicted[rows])))
  }
  residuals <- tryCatch(
    compute_training_residuals(fit), representer_error_unsupported = function(error) NULL
  )
  if (!is.null(residuals)) {
    residuals <- take_rows(as.matrix(residuals), rows) * sqrt(outcome$weights[rows] %||% 1)
    quartiles <- apply(residuals, 2, stats::quantile, names = FALSE)
    list(residuals = label_rows(quartiles, c("Min", "1Q", "Median", "3Q", "Max"), fit$columns))
  }
}

#' Tests of beta in the form of `summary.lm()`; `NULL` if `posteriors` is
#' @noRd
build_summary_table <- function(fit, posteriors) {
  if (!is.null(posteriors)) {
    test <- if (identical(posteriors[[1]]$df, Inf)) "z" else "t"
    columns <- c("Estimate", "Std. Error", paste(test, "value"), paste0("Pr(>|", test, "|)"))
    label_by_response(fit, lapply(build_beta_tables(fit, posteriors), function(table) {
      `colnames<-`(table[, 1:4, drop = FALSE], columns)
    }))
  }
}
