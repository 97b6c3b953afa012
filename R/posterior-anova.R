#' Test the terms of an additive model
#'
#' With one fit from [fit_additive()], `anova()` tests each term in the presence of all the others.
#' With several, it compares each with the one before; they must be nested, and be fitted to the
#' same rows under the same loss. Unpenalised terms are nested if their columns are, so `x * g` is
#' nested in `s(x, by = g)`.
#'
#' A parametric term has a Wald test, whose statistic is F, or chi-square if the scale is known.
#' Its variances are taken as known, and its denominator has the residual degrees of freedom, which
#' is too many for a predictor that varies only between a few groups.
#'
#' For a smooth or random term, the statistic is twice the log restricted likelihood ratio for its
#' variances being zero, with the other variances estimated again, plus the chi-square of the Wald
#' test for its slope. It is compared with a mixture of chi-square distributions, which allows for
#' the tuning. A smooth is tested against no effect; to test it against a line, compare two fits.
#' Beyond squared loss, the likelihood is that of the quadratic approximation at the larger fit.
#'
#' @param object A fit from [fit_additive()].
#' @param ... Further such fits.
#' @param test Ignored, so that calls written for [glm()] fits work.
#' @return A data frame of class `anova`, with the columns `df`, `statistic` and `p.value`. For one
#'   fit it has a row for each term, named by its label, and `df` includes a smooth's slope. For
#'   several it has a row for each fit, with its total `df`.
#' @examples
#' fit <- fit_additive(log(Ozone) ~ s(Wind) + s(Temp) + factor(Month), airquality)
#' anova(fit)
#'
#' # Is the effect of temperature linear?
#' anova(update(fit, . ~ . - s(Temp) + Temp), fit)
#' @export
anova.rkhs_additive <- function(object, ..., test = NULL) {
  fits <- lapply(list(object, ...), function(fit) {
    if (!inherits(fit, "rkhs_additive")) {
      abort("argument", "`anova()` compares fits from `fit_additive()`, and takes nothing else.")
    }
    fit <- check_fit(fit)
    reason <- explain_missing_tests(fit)
    if (!is.null(reason)) abort("unsupported", reason)
    fit
  })
  formulas <- vapply(fits, function(fit) deparse1(formula(fit)), "")
  if (length(fits) == 1) {
    return(new_anova_table(build_term_table(fits[[1]]), paste("Terms of", formulas)))
  }
  tests <- cbind(NA, mapply(compare_nested_fits, fits[-length(fits)], fits[-1]))
  table <- data.frame(
    df = vapply(fits, `[[`, 1, "df"), statistic = tests[1, ], p.value = tests[2, ]
  )
  new_anova_table(table, paste0("Model ", seq_along(fits), ": ", formulas))
}

#' @export
anova.rkhs_fit <- function(object, ...) {
  abort(
    "unsupported", "`anova()` tests the terms of a fit from `fit_additive()`.\nFor this fit, see ",
    "`summary()` and `marginal_effects()`, or compare fits by `AIC()`."
  )
}

new_anova_table <- function(table, heading) {
  structure(table, heading = heading, class = c("rkhs_anova", "anova", "data.frame"))
}

#' @export
print.rkhs_anova <- function(x, digits = 4, ...) {
  writeLines(c(attr(x, "heading"), ""))
  print_term_table(x, check_digits(digits))
  invisible(x)
}

#' @param table A data frame with some of the columns of `build_term_table()`.
#' @noRd
print_term_table <- function(table, digits) {
  table <- as.data.frame(table)
  formats <- list(
    df = function(x) formatC(x, 2, format = "f"),
    statistic = function(x) formatC(x, 2, format = "f"),
    p.value = function(x) vapply(x, format.pval, "", digits = max(digits - 2, 1))
  )
  for (name in intersect(names(table), names(formats))) {
    table[[name]] <- ifelse(is.na(table[[name]]), "", formats[[name]](table[[name]]))
  }
  print(table)
}

#' The `statistic` and `p.value` of the larger of two fits against the smaller
#' @noRd
compare_nested_fits <- function(first, second) {
  check_comparable_fits(first, second)
  for (fits in list(list(first, second), list(second, first))) {
    keys <- lapply(fits, list_component_keys)
    constraints <- if (all(keys[[1]] %in% keys[[2]])) find_null_constraints(fits[[1]], fits[[2]])
    if (!is.null(constraints)) {
      components <- which(!keys[[2]] %in% keys[[1]])
      larger <- fits[[2]]
      return(test_additive_hypothesis(larger, new_test_model(larger), components, constraints))
    }
  }
  abort(
    "argument", "The fits are not nested: each has a term that the other lacks. Compare them by ",
    "`AIC()`.\nTo test whether a curve varies by group, add `s(x, by = g)` to `s(x)`."
  )
}

check_comparable_fits <- function(first, second) {
  if (nobs(first) != nobs(second)) {
    abort(
      "argument", "`anova()` needs fits to the same rows, but these have ", nobs(first), " and ",
      nobs(second), ".\nIf a predictor has missing values, drop those rows from the data of both."
    )
  }
  is_comparable <- identical(first$reader$response, second$reader$response) &&
    identical(first$loss$name, second$loss$name) &&
    (!is.null(first$shards) || isTRUE(all.equal(first$data$outcome, second$data$outcome)))
  if (!is_comparable) {
    abort(
      "argument", "`anova()` needs fits to the same rows, response, weights and offset, with the ",
      "same loss and `ar1()` or `strata()`.\nRefit them so that only their terms differ."
    )
  }
}

#' A string for each of a fit's variance components, by which it is found in another fit
#' @noRd
list_component_keys <- function(fit) {
  names <- fit$layout$names
  keys <- character(length(fit$predictor$log_variances))
  for (block in fit$predictor$basis$blocks) {
    parts <- if (block$kind == "random") {
      c("1", names)[block$slopes + 1]
    } else {
      seq_along(block$components)
    }
    kernel <- if (block$kind == "kernel") format(fit$null$smooths[[block$index]]$kernel)
    description <- c(block$kind, sort(names[block$columns]), block$period, kernel, names[block$by])
    keys[block$components] <- paste(toString(description), parts)
  }
  keys
}

#' The `constraints` of `test_additive_hypothesis()` that reduce the null space of the fit `larger`
#' to that of `smaller`, or `NULL` if it does not contain it
#' @noRd
find_null_constraints <- function(smaller, larger) {
  frames <- lapply(list(smaller, larger), get_active_frame)
  if (!is.null(larger$shards)) {
    # Fits on shards store different samples of the rows.
    variables <- merge_predictor_groups(frames[[2]])
    if (!all(names(merge_predictor_groups(frames[[1]])) %in% names(variables))) {
      return(NULL)
    }
    frames[[1]] <- c(
      lapply(frames[[1]][c("kernel", "null")], function(group) variables[names(group)]),
      frames[[2]]["rows"]
    )
  }
  columns <- Map(function(fit, frame) {
    fit$layout$limits <- NULL # a smooth's slope spans the parametric term, even if winsorized
    columns <- `colnames<-`(build_value_functional(fit, frame)$null, fit$null$names)
    columns[, !fit$predictor$null_basis$aliased, drop = FALSE]
  }, list(smaller, larger), frames)
  norms <- sqrt(colSums(columns[[2]]^2))
  norms[norms == 0] <- 1
  embedding <- express_columns(columns[[1]], columns[[2]])
  if (is.null(embedding)) {
    return(NULL)
  }
  complement <- qr.Q(qr(embedding * norms, tol = 0), complete = TRUE)
  is_constraint <- seq_along(norms) > ncol(embedding)
  constraints <- matrix(0, length(larger$null$names), sum(is_constraint))
  constraints[!larger$predictor$null_basis$aliased, ] <- norms * complement[, is_constraint]
  constraints
}

#' The matrix B with `x` = `basis` B, or `NULL` if there is none. A column that both matrices have
#' under one name is matched directly, since a sample of the rows may not determine it.
#' @noRd
express_columns <- function(x, basis) {
  coefficients <- matrix(0, ncol(basis), ncol(x))
  index <- match(colnames(x), colnames(basis))
  is_shared <- vapply(seq_along(index), function(j) isTRUE(all(x[, j] == basis[, index[j]])), NA)
  coefficients[cbind(index[is_shared], which(is_shared))] <- 1
  others <- x[, !is_shared, drop = FALSE]
  decomposition <- qr(basis)
  coefficients[, !is_shared] <- qr.coef(decomposition, others)
  is_spanned <- colSums(qr.resid(decomposition, others)^2) <= 1e-14 * colSums(others^2)
  if (all(is_spanned)) replace(coefficients, is.na(coefficients), 0)
}
