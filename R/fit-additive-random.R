# The random terms of an additive fit, and their effects.

#' @param feature A string: what needs the fit to be additive.
#' @noRd
check_additive_fit <- function(fit, feature) {
  if (!is_additive(fit)) {
    abort(
      "unsupported", feature, " needs a fit from `fit_additive()`.\nWrite random effects in its ",
      "formula, as in `y ~ s(x) + (1 | g)`."
    )
  }
}

#' A list named by the random terms, in the formula's order. Each has its `block`, and its `index`
#' among that block's terms.
#' @noRd
list_random_terms <- function(fit) {
  terms <- stats::setNames(vector("list", length(fit$null$labels)), fit$null$labels)
  for (block in Filter(function(block) block$kind == "random", fit$predictor$basis$blocks)) {
    terms[block$terms] <- lapply(seq_along(block$terms), function(k) list(block = block, index = k))
  }
  terms[lengths(terms) > 0]
}

#' A list with the effects of each random term, named by group and in the order of its levels
#' @noRd
get_random_effects <- function(fit) {
  check_additive_fit(fit, "`coef(part = \"random\")`")
  lapply(list_random_terms(fit), function(term) {
    block <- term$block
    codes <- lapply(seq_along(block$columns), function(j) block$groups[, j])
    groups <- do.call(order, codes)
    labels <- Map(format_group_labels, codes, fit$layout$variable[block$columns], list(fit))
    labels <- do.call(paste, c(labels, sep = ":"))
    rows <- block$offset + (groups - 1) * block$size + term$index
    label_rows(fit$predictor$coefficients[rows, , drop = FALSE], labels[groups], fit$columns)
  })
}

#' The text of a grouping variable's encoded values
#' @param variable The index of that variable in the fit's layout.
#' @noRd
format_group_labels <- function(codes, variable, fit) {
  levels <- fit$layout$types[[variable]]$levels
  if (!is.null(levels)) {
    return(levels[codes])
  }
  original <- fit$data$kernel[[variable]]
  if (is.logical(original)) codes <- as.logical(codes)
  if (!is.null(get_time_class(original))) attributes(codes) <- attributes(unname(original[0]))
  as.character(codes)
}

#' Raise `error` again with a remedy, if `newdata` lacks the grouping variable of a random term
#' @param error A condition of the class `representer_error_missing_column`.
#' @noRd
abort_missing_groups <- function(error, fit, newdata) {
  if (!is_additive(fit) || !is.list(newdata)) {
    return(invisible())
  }
  calls <- c(fit$reader$kernel, fit$reader$null)
  terms <- Filter(function(term) {
    groupings <- fit$layout$variable_names[fit$layout$variable[term$block$columns]]
    !all(all.vars(as.expression(calls[groupings])) %in% names(newdata))
  }, list_random_terms(fit))
  if (any(names(terms) %in% names(list_kept_terms(fit)))) {
    abort(
      "missing_column", conditionMessage(error), "\nFor the population value, use `exclude = ",
      deparse1(names(terms)), "`."
    )
  }
}
