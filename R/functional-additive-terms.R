# The terms of an additive fit: their order, variables and functionals, and fits without some of
# them. A term is identified by its index; see `get_null_column_terms()`.

#' The indices of the terms that a fit keeps, in the order of its formula and named by label. Terms
#' that the formula only implies come last.
#' @noRd
list_kept_terms <- function(fit) {
  null <- fit$null
  formula <- terms.formula(fit$reader$formula, keep.order = TRUE)
  calls <- get_variable_calls(formula)
  formula_keys <- lapply(seq_along(attr(formula, "order")), function(k) {
    members <- calls[attr(formula, "factors")[, k] > 0]
    if (get_function_name(members[[1]]) %in% c("|", "||")) {
      return(vapply(parse_random_terms(members[[1]]), `[[`, "", "label"))
    }
    toString(sort(names(members)))
  })
  labels <- get_term_labels(null)
  terms <- stats::setNames(seq_along(labels), labels)
  keys <- vapply(terms, function(term) {
    names <- if (is_parametric_term(fit, term)) get_term_variables(fit, term) else labels[term]
    toString(sort(names))
  }, "")
  terms <- terms[order(match(keys, unlist(formula_keys)))]
  terms[terms %in% (fit$predictor$terms %||% terms)]
}

is_parametric_term <- function(fit, terms) {
  terms > length(fit$null$labels)
}

#' The names of the variables of some `terms`, such as `"log(x)"`
#' @param with_groups A flag: whether to include the grouping variables of random terms.
#' @noRd
get_term_variables <- function(fit, terms, with_groups = TRUE) {
  null <- fit$null
  columns <- unlist(lapply(null$smooths, function(smooth) {
    is_own <- smooth$terms %in% terms
    if (any(is_own)) {
      arguments <- if (with_groups || smooth$kind != "random") smooth$columns
      c(arguments, smooth$by, smooth$slopes[is_own])
    }
  }))
  parametric <- terms[is_parametric_term(fit, terms)] - length(null$labels)
  is_member <- if (length(parametric) > 0) {
    rowSums(attr(null$terms, "factors")[, parametric, drop = FALSE]) > 0
  }
  layout <- fit$layout
  names <- c(layout$variable_names[layout$variable[columns]], names(fit$data$null)[is_member])
  indicators <- fit$reader$imputation$indicators
  unique(c(names, indicators$variable[indicators$name %in% names]))
}

#' The names of the axes that some `variables` of a fit depend on
#' @param axes A list from `build_axes()`.
#' @noRd
find_variable_axes <- function(fit, axes, variables) {
  names <- if (axes$transformed) {
    all.vars(as.expression(c(fit$reader$kernel, fit$reader$null)[variables]))
  } else {
    layout <- fit$layout
    unlist(lapply(variables, function(name) {
      index <- match(name, layout$variable_names)
      if (!is.na(index)) {
        return(layout$names[layout$variable == index])
      }
      make.unique(rep(name, NCOL(fit$data$null[[name]])))
    }))
  }
  intersect(names, names(axes$values))
}

#' The names of the `axes` that have an effect. In an additive fit, that leaves out those that only
#' label groups or belong to excluded terms.
#' @noRd
list_effect_axes <- function(fit, axes) {
  if (!is_additive(fit)) {
    return(names(axes$values))
  }
  variables <- get_term_variables(fit, list_kept_terms(fit), with_groups = FALSE)
  intersect(names(axes$values), find_variable_axes(fit, axes, variables))
}

#' Labels without white space, for matching
#' @noRd
normalise_labels <- function(labels) {
  gsub("[[:space:]]", "", labels, useBytes = TRUE)
}

#' A copy of an additive fit in which some terms are zero
#' @param exclude The user's argument: a character vector of labels.
#' @noRd
exclude_terms <- function(fit, exclude) {
  if (!is_additive(fit)) {
    abort("unsupported", "`exclude` applies only to a fit by `fit_additive()`.")
  }
  terms <- list_kept_terms(fit)
  if (!is.character(exclude)) abort("argument", "`exclude` must be a character vector of labels.")
  # An exact match comes first, since two column names may differ only in spaces.
  index <- match(exclude, names(terms))
  loose_index <- match(normalise_labels(exclude), normalise_labels(names(terms)))
  index[is.na(index)] <- loose_index[is.na(index)]
  if (anyNA(index)) {
    abort(
      "argument", "`exclude` has ", format_list(exclude[is.na(index)]), ", which is not a term of ",
      "the fit.\nIts terms: ", format_list(names(terms), "\"", Inf), "."
    )
  }
  if (length(index) > 0) fit$predictor$terms <- c(0L, unname(terms[-index]))
  fit
}

#' `read_newdata()` for a fit from `exclude_terms()`. The variables that no kept term uses are not
#' read, and take their values in one training row.
#' @noRd
read_kept_variables <- function(fit, newdata, argument = "newdata") {
  reader <- fit$reader
  calls <- c(reader$kernel, reader$null)
  is_kept <- names(calls) %in% get_term_variables(fit, fit$predictor$terms)
  list_sources <- function(calls) all.vars(as.expression(calls))
  unused <- setdiff(list_sources(calls[!is_kept]), list_sources(c(calls[is_kept], reader$offsets)))
  required <- setdiff(reader$required_variables, unused)
  newdata <- add_geometry_column(as_dense(newdata), reader)
  if (is.matrix(newdata) && length(required) == 1 && is.matrix(fit$data$kernel[[required]])) {
    newdata <- stats::setNames(list(newdata), required)
  }
  shape <- list(names = required, named = TRUE, is_matrix = FALSE)
  sources <- if (length(required) > 0) match_columns(newdata, shape, argument)
  row_count <- if (is.null(sources)) NROW(newdata) else count_variable_rows(sources)
  template <- take_frame_rows(fit$data, rep((fit$active %||% 1L)[1], row_count))
  replaced <- setdiff(names(calls)[!is_kept], required)
  for (group in c("kernel", "null")) {
    names <- intersect(names(reader[[group]]), replaced)
    if (length(names) > 0) fit$reader[[group]][names] <- lapply(names, as.name)
  }
  sources <- c(sources, merge_predictor_groups(template)[replaced])
  frame <- build_source_frame(fit, sources, argument)
  unread <- setdiff(names(template$sources), required)
  frame$sources[unread] <- template$sources[unread]
  frame
}

#' The mean of each null-space column over the training rows
#' @noRd
get_null_means <- function(fit) {
  centring <- fit$predictor$centring
  centring$sums[seq_along(fit$null$names)] / utils::tail(centring$row_counts, 1)
}

#' The functional of one `term`, from the point evaluations `functional`. A parametric term is
#' centred here, and a smooth by `restrict_functional()`.
#' @noRd
select_centred_term <- function(term, functional, fit) {
  if (is_parametric_term(fit, term)) {
    functional$null <- functional$null - rep(get_null_means(fit), each = nrow(functional$null))
  }
  replace(functional, "terms", term)
}

#' For each function, the link less its centred `terms`: the intercept plus the parametric terms'
#' means
#' @noRd
compute_additive_constant <- function(fit, terms) {
  mean <- list(null = t(get_null_means(fit)), terms = c(0, terms[is_parametric_term(fit, terms)]))
  mean <- restrict_functional(mean, fit)
  c(mean$null %*% fit$predictor$trend + mean$mean_weights %*% fit$predictor$means)
}
