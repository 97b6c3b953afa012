#' Tidy a fit with broom
#'
#' `tidy()` gives a fit's unpenalised coefficients, or its average marginal effects, and `glance()`
#' the statistics that describe it as a whole. For results by row, see [augment.rkhs_fit()].
#'
#' Standard errors are those of [vcov.rkhs_fit()], and are `NA` where it has none. The `statistic`
#' is `estimate / std.error`, and an interval is `estimate` plus or minus a quantile of t, or of the
#' normal if the loss has no scale to estimate, times `std.error`.
#'
#' @param x An `rkhs_fit`.
#' @param conf.int A flag: whether to add `conf.low` and `conf.high`.
#' @param conf.level A number: their coverage.
#' @param exponentiate A flag: whether to report `exp()` of the coefficients and of their intervals,
#'   which under a logit link or the Cox loss are odds or hazard ratios.
#' @param type A string: `"null"` for the coefficients of the null space, as in
#'   [summary()][summary.rkhs_fit]; or `"marginal"` for [marginal_effects()], which cover the
#'   kernel's predictors too.
#' @param ... For `type = "marginal"`, the `newdata` and `offset` of [marginal_effects()]. Otherwise
#'   ignored, as broom asks.
#' @return A tibble. That of `tidy()` has the columns `term`, `estimate`, `std.error`, `statistic`
#'   and `p.value`, and for marginal effects `contrast`. A fit of several functions has a first
#'   column that tells them apart: `tau` for quantiles, `y.level` for the multinomial's classes, and
#'   otherwise `response`.
#'
#'   That of `glance()` has one row, or one for each response or quantile, with `r.squared`,
#'   `sigma`, `lambda`, `df`, `logLik`, `AIC`, `BIC`, `deviance`, `df.residual` (`nobs - df`),
#'   `objective`, `converged` and `nobs`. What the loss does not define is `NA`.
#' @examplesIf requireNamespace("broom", quietly = TRUE)
#' \donttest{
#' fit <- fit_ridge(mpg ~ wt + hp, mtcars, null_space = ~am)
#' broom::tidy(fit, conf.int = TRUE)
#' broom::tidy(fit, type = "marginal")
#' broom::glance(fit)
#' }
#' @method tidy rkhs_fit
#' @rawNamespace S3method(generics::tidy,rkhs_fit)
# nolint start: object_name_linter.
tidy.rkhs_fit <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE,
                          type = "null", ...) {
  # nolint end
  fit <- check_fit(x)
  check_level(conf.level)
  marginal <- check_choice(type, "type", c("null", "marginal")) == "marginal"
  if (check_flag(exponentiate, "exponentiate") && marginal) {
    abort("argument", "Marginal effects are on the response's scale, so take no `exponentiate`.")
  }
  check_flag(conf.int, "conf.int")
  table <- if (marginal) {
    marginal_effects(fit, ..., level = conf.level)
  } else {
    tidy_null_space(fit, conf.level)
  }
  limits <- c("conf.low", "conf.high")
  if (exponentiate) table[c("estimate", limits)] <- lapply(table[c("estimate", limits)], exp)
  kept <- setdiff(names(table), c("response", if (!conf.int) limits))
  as_tidy_table(c(build_label_column(fit, table$response), table[kept]))
}

#' The coefficients of the null space in the form of `marginal_effects()`
#' @noRd
tidy_null_space <- function(fit, level) {
  beta <- fit$beta
  statistics <- if (has_testable_terms(fit) && is.null(explain_missing_posterior(fit))) {
    do.call(rbind, build_beta_tables(fit, build_posteriors(fit, conditional = TRUE), level))
  } else {
    build_coefficient_table(as.vector(beta), rep(NA_real_, length(beta)), Inf, level)
  }
  labels <- list(term = as.character(rownames(beta)[row(beta)]))
  labels$response <- fit$columns[col(beta)]
  c(labels, as_column_list(unname(statistics), colnames(statistics)))
}

#' A list of the column that identifies each row's function, under broom's name for it; or `NULL`
#' @param labels A character vector of the fit's `columns`, or `NULL`.
#' @noRd
build_label_column <- function(fit, labels) {
  if (is.null(labels)) {
    NULL
  } else if (has_sorted_link(fit$loss)) {
    list(tau = get_quantile_levels(fit$loss)[match(labels, fit$columns)])
  } else if (is_multinomial(fit$loss)) {
    list(y.level = labels)
  } else {
    list(response = labels)
  }
}

#' @rdname tidy.rkhs_fit
#' @param parametric For a fit from [fit_additive()]: `TRUE` for the parametric coefficients,
#'   `FALSE` for a row for each smooth or random term, with the `df` and test of
#'   [anova()][anova.rkhs_additive], or `NULL` for both.
#' @method tidy rkhs_additive
#' @rawNamespace S3method(generics::tidy,rkhs_additive)
tidy.rkhs_additive <- function(x, ..., type = "null", parametric = NULL) { # nolint
  table <- tidy.rkhs_fit(x, ..., type = type)
  if (isTRUE(check_optional_flag(parametric, "parametric")) || type != "null") {
    return(table)
  }
  fit <- check_fit(x)
  labels <- fit$null$labels
  terms <- build_term_table(fit, is.null(explain_missing_tests(fit)))
  terms <- c(list(term = labels), terms[match(labels, rownames(terms)), ])
  if (isFALSE(parametric)) {
    return(as_tidy_table(terms))
  }
  as_tidy_table(sapply(c(names(table), "df"), simplify = FALSE, function(name) {
    c(table[[name]] %||% rep(NA, nrow(table)), terms[[name]] %||% rep(NA, length(labels)))
  }))
}

#' @rdname tidy.rkhs_fit
#' @method glance rkhs_fit
#' @rawNamespace S3method(generics::glance,rkhs_fit)
glance.rkhs_fit <- function(x, ...) { # nolint: object_name_linter.
  fit <- check_fit(x)
  evaluate_or_na <- function(code) {
    tryCatch(as.double(code), representer_error_unsupported = function(error) NA_real_)
  }
  statistics <- list(
    r.squared = if (is_quadratic(fit$loss)) compute_r_squared(fit) else NA_real_,
    sigma = evaluate_or_na(sigma(fit)),
    lambda = fit$lambda, df = fit$df, logLik = evaluate_or_na(logLik(fit)),
    AIC = evaluate_or_na(stats::AIC(fit)), BIC = evaluate_or_na(stats::BIC(fit)),
    deviance = evaluate_or_na(deviance(fit)), df.residual = df.residual(fit),
    objective = fit$objective, converged = fit$converged, nobs = nobs(fit)
  )
  as_tidy_table(c(build_label_column(fit, names(fit$lambda)), lapply(statistics, unname)))
}

#' Tidy kernel principal components with broom
#'
#' The tables have the columns that broom gives for [prcomp()].
#'
#' @param x The result of [kernel_pca()].
#' @param matrix A string: `"scores"` or `"eigenvalues"`.
#' @param data A data frame with a row for each input, or `NULL` for the scores alone.
#' @param newdata New inputs to score, or `NULL`.
#' @param ... Ignored.
#' @return A tibble. Scores come as `row`, `PC` and `value`. Eigenvalues come as `PC`; `std.dev`,
#'   that of its scores; `percent`, which is `values / total`; and `cumulative`. `augment()` adds
#'   `.fittedPC1`, `.fittedPC2` and so on to the data.
#' @examplesIf requireNamespace("broom", quietly = TRUE)
#' \donttest{
#' pca <- kernel_pca(iris[1:4], rank = 2)
#' broom::tidy(pca, "eigenvalues")
#' broom::augment(pca, iris)
#' }
#' @method tidy rkhs_pca
#' @rawNamespace S3method(generics::tidy,rkhs_pca)
tidy.rkhs_pca <- function(x, matrix = "scores", ...) { # nolint: object_name_linter.
  scores <- x$scores
  n <- nrow(scores)
  if (check_choice(matrix, "matrix", c("scores", "eigenvalues")) == "scores") {
    return(as_tidy_table(list(
      row = rep(rownames(scores) %||% seq_len(n), each = ncol(scores)),
      PC = rep(seq_along(x$values), n), value = as.vector(t(scores))
    )))
  }
  fractions <- x$values / x$total
  as_tidy_table(list(
    PC = seq_along(fractions), std.dev = sqrt(x$values * n / (n - 1)), percent = fractions,
    cumulative = cumsum(fractions)
  ))
}

#' @rdname tidy.rkhs_pca
#' @method augment rkhs_pca
#' @rawNamespace S3method(generics::augment,rkhs_pca)
augment.rkhs_pca <- function(x, data = NULL, newdata = NULL, ...) { # nolint: object_name_linter.
  scores <- predict(x, newdata)
  added <- as_column_list(unname(scores), sprintf(".fitted%s", colnames(scores)))
  if (is.null(newdata %||% data)) {
    return(build_augmented_table(list(), added, rownames(scores)))
  }
  table <- as_input_table(newdata %||% data, "x", nrow(scores) == 1)
  check_lengths(list(data = table), nrow(scores), "the analysis")
  build_augmented_table(table, added)
}
