#' Print and summarise an additive model
#'
#' The time does not depend on the number of rows.
#'
#' @param x A fit from [fit_additive()], or its summary.
#' @param object A fit from [fit_additive()].
#' @param digits A whole number of significant digits, or `NULL` for R's option.
#' @param ... Unused.
#' @return `summary()` returns a list with the `call`, the total `df`, and:
#' \describe{
#'   \item{`coefficients`, `table`}{The parametric coefficients, and their table of tests as in
#'     [summary.lm()]. Smooths are centred, so the intercept includes their means. Their own slopes
#'     are not listed.}
#'   \item{`terms`}{The table of [anova()][anova.rkhs_additive], which has each smooth's df and
#'     test.}
#'   \item{`variance_components`}{That of [get_variance_components()], if there are random effects.
#'     It has the `"Residual"` only if that is estimated.}
#'   \item{`sigma`, `r.squared`}{Under squared loss.}
#' }
#' A loss with no standard errors has no `table`, and only the df of its `terms`.
#' @examples
#' summary(fit_additive(weight ~ Diet + s(Time, by = Diet) + (1 | Chick), ChickWeight))
#' @export
summary.rkhs_additive <- function(object, ...) {
  fit <- check_fit(object)
  reason <- explain_missing_posterior(fit)
  posteriors <- if (is.null(reason) && nrow(fit$beta) > 0) build_posteriors(fit, conditional = TRUE)
  reason <- explain_missing_tests(fit)
  has_random_effects <- any(vapply(fit$null$smooths, `[[`, "", "kind") == "random")
  summary <- c(
    list(
      call = fit$call, heading = describe_additive_model(fit), df = fit$df, lambda = fit$lambda,
      coefficients = coef(fit, "null"), table = build_summary_table(fit, posteriors),
      terms = build_term_table(fit, is.null(reason)), penalised_terms = fit$null$labels,
      variance_components = if (has_random_effects && is.null(reason)) list_estimated_sds(fit),
      statistics = list_additive_statistics(fit), notes = c(list_additive_notes(fit), reason)
    ),
    if (is_quadratic(fit$loss)) list(sigma = sigma(fit), r.squared = compute_r_squared(fit))
  )
  class(summary) <- "summary.rkhs_additive"
  summary
}

list_estimated_sds <- function(fit) {
  components <- get_variance_components(fit)
  if (is.nan(fit$predictor$scale$dispersion)) components else utils::head(components, -1)
}

#' @rdname summary.rkhs_additive
#' @export
print.summary.rkhs_additive <- function(x, digits = 4, ...) {
  digits <- check_digits(digits)
  writeLines(x$heading)
  print_coefficient_tables(x$table, x$coefficients, "Parametric coefficients", digits)
  if (length(x$penalised_terms) > 0) {
    writeLines(c("", "Smooth and random terms:"))
    terms <- x$terms[match(x$penalised_terms, rownames(x$terms)), ]
    print_term_table(Filter(function(column) !all(is.na(column)), terms), digits)
  }
  if (!is.null(x$variance_components)) {
    writeLines(c("", "Variance components:"))
    components <- x$variance_components
    print(data.frame(sd = components$sd, row.names = components$term), digits = digits)
  }
  writeLines("")
  print_statistics(c(x$statistics, list(`R-squared` = x$r.squared)), digits)
  writeLines(x$notes)
  invisible(x)
}

#' @rdname summary.rkhs_additive
#' @export
print.rkhs_additive <- function(x, digits = 4, ...) {
  fit <- check_fit(x)
  writeLines(describe_additive_model(fit))
  labels <- fit$null$labels
  if (length(labels) > 0) {
    df <- vapply(seq_along(labels), compute_term_df, 1, fit = fit)
    cat(
      "df of the terms:", paste0(labels, " ", round(df, 1), c(rep(",", length(df) - 1), "")),
      fill = TRUE
    )
  }
  print_statistics(list_additive_statistics(fit), check_digits(digits))
  writeLines(list_additive_notes(fit))
  invisible(x)
}

describe_additive_model <- function(fit) {
  c(
    paste0("Additive model of ", format_count(nobs(fit), "row")),
    strwrap(deparse1(formula(fit)), exdent = 2), describe_objective(fit)
  )
}

list_additive_statistics <- function(fit) {
  list(
    df = fit$df, sigma = if (is_quadratic(fit$loss)) sigma(fit),
    deviance = if (fit$loss$has_deviance && !is_quadratic(fit$loss)) deviance(fit)
  )
}

#' Lines on the errors' correlation, and on what was tuned, approximated or dropped
#' @noRd
list_additive_notes <- function(fit) {
  autocorrelation <- fit$autocorrelation
  unfinished <- fit$search_info$unfinished
  if (length(fit$null$labels) == 0) fit$tuned <- NULL
  fit$tuned <- if ("lambda" %in% fit$tuned) "smoothing parameters"
  c(
    if (!is.null(autocorrelation)) {
      sprintf(
        "Errors that are %s apart have the correlation %.3f", format(autocorrelation[["lag"]]),
        autocorrelation[["correlation"]]
      )
    },
    list_fit_notes(fit, NULL),
    if (length(unfinished) > 0) strwrap(describe_unfinished_smooths(unfinished), exdent = 2)
  )
}
