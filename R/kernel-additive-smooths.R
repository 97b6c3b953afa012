# Binds the terms of an additive model to the encoded columns. That gives its penalised `smooths`,
# and the monomials that they leave unpenalised, which join the null space.

#' A list of smooths, each of which gets one block of the model matrix
#'
#' A smooth has:
#'   kind        `"spline"`, `"tensor"` (the interaction alone), `"kernel"` or `"random"`
#'   terms       the index of its term; for a random smooth, of each term with the same grouping
#'   columns     the indices of its encoded columns; for a random smooth, those of the grouping
#'   period      for each column, a number or `NA`
#'   kernel      for that kind, a kernel with named `columns`
#'   slopes      for each random term, the index of its slope's column, or 0 for an intercept
#'   by          the index of the `by` column, or `NULL`
#'   levels      the named codes of that column's levels, if it is not numeric
#'   is_centred  whether the null space has the constant, or each level's, so that its mean can move
#' @param terms A list: those of a `kernel_additive`.
#' @param variables A named list: the kernel's training variables.
#' @noRd
bind_smooths <- function(terms, layout, variables) {
  kinds <- vapply(terms, `[[`, "", "kind")
  find_columns <- function(names) {
    if (length(names) > 0) find_selected_columns(list(columns = names), layout)
  }
  smooths <- list()
  # A main effect that the formula has is not a tensor product's.
  for (k in c(which(kinds == "smooth"), which(kinds == "tensor"))) {
    term <- terms[[k]]
    smooth <- list(
      terms = k, columns = find_columns(term$variables), period = term$period,
      by = find_columns(term$by), levels = find_by_levels(term, layout, variables)
    )
    smooth$is_centred <- is.null(term$by) || (!is.null(smooth$levels) && term$has_level_means)
    added <- if (kinds[k] == "tensor") split_tensor(smooth) else list(classify_smooth(smooth, term))
    keys <- lapply(c(smooths, added), `[`, c("kind", "columns", "by", "period", "kernel"))
    is_new <- utils::tail(!duplicated(keys), length(added))
    if (!is_new[length(added)]) abort_unidentified(term$label, "it repeats another term")
    smooths <- c(smooths, added[is_new])
  }
  random <- which(kinds == "random")
  groupings <- lapply(terms[random], function(term) sort(find_columns(term$variables)))
  smooths <- c(smooths, lapply(unique(groupings), function(grouping) {
    own <- random[vapply(groupings, identical, NA, grouping)]
    columns <- find_columns(terms[[own[1]]]$variables)
    slopes <- vapply(terms[own], function(term) find_columns(term$by) %||% 0L, 1L)
    repeated <- own[duplicated(slopes)]
    if (length(repeated) > 0) abort_unidentified(terms[[repeated[1]]]$label, "it repeats a term")
    list(kind = "random", terms = own, columns = columns, slopes = slopes, is_centred = FALSE)
  }))
  smooths[order(vapply(smooths, function(smooth) smooth$terms[1], 1L))]
}

#' @param label,reason Strings: a term, and a clause that says why.
#' @noRd
abort_unidentified <- function(label, reason) {
  abort("unidentified", "The term `", label, "` cannot be identified: ", reason, ".")
}

find_by_levels <- function(term, layout, variables) {
  variable <- if (!is.null(term$by)) variables[[term$by]]
  if (is.null(variable) || !is_categorical(variable)) {
    return(NULL)
  }
  if (is.logical(variable)) {
    return(c(`FALSE` = 0, `TRUE` = 1)[c(!all(variable), any(variable))])
  }
  present <- find_present_levels(variable)
  levels <- layout$types[[match(term$by, layout$variable_names)]]$levels
  stats::setNames(as.double(match(present, levels)), present)
}

classify_smooth <- function(smooth, term) {
  kernel <- term$kernel %||% kernel_thin_plate(columns = term$variables)
  is_cubic <- is_spline_kernel(kernel) && length(smooth$columns) == 1 &&
    (kernel$order %||% 2) == 2 && is.null(term$kernel$weight)
  c(smooth, if (is_cubic) list(kind = "spline") else list(kind = "kernel", kernel = kernel))
}

#' The two main effects of a tensor product, then its interaction
#' @noRd
split_tensor <- function(smooth) {
  main_effects <- lapply(1:2, function(j) {
    changes <- list(columns = smooth$columns[j], period = smooth$period[j], kind = "spline")
    replace(smooth, names(changes), changes)
  })
  c(main_effects, list(c(smooth, kind = "tensor")))
}

#' For each variance component of a tensor interaction, which margins are curves rather than lines
#' @noRd
list_tensor_parts <- function(smooth) {
  parts <- list(c(TRUE, TRUE), c(TRUE, FALSE), c(FALSE, TRUE))
  parts[c(TRUE, is.na(rev(smooth$period)))]
}

#' Whether a smooth is a cubic spline of one column, with no `by` or `period`
#' @noRd
is_plain_spline <- function(smooth) {
  smooth$kind == "spline" && is.null(smooth$by) && is.na(smooth$period)
}

#' The polynomial space that a smooth's kernel leaves unpenalised, or `NULL`; see
#' `build_polynomial_space()`
#' @param row_count A count.
#' @noRd
build_smooth_polynomials <- function(smooth, layout, row_count) {
  if (smooth$kind == "kernel") {
    base_kernels <- bind_kernel(smooth$kernel, layout)$base_kernels
    return(build_polynomial_space(base_kernels, layout, row_count))
  }
  if (smooth$kind == "random") {
    return(NULL)
  }
  space <- list_polynomial_variables(smooth$columns, layout)
  degrees <- c(0, if (all(is.na(smooth$period))) 1)
  c(space, list(exponents = matrix(degrees, length(degrees), length(smooth$columns))))
}

#' A smooth's unpenalised monomials, times its `by` variable or the indicator of each level. Each is
#' a list of the fields of `list_polynomial_variables()`, the `exponents`, its `term` and
#' `level_index`, and two keys that identify it without and with the `by` factor.
#' @noRd
list_smooth_monomials <- function(smooth, layout, row_count) {
  space <- build_smooth_polynomials(smooth, layout, row_count)
  has_multiplier <- !is.null(smooth$by) && is.null(smooth$levels)
  rows <- seq_len(NROW(space$exponents))
  if (!has_multiplier || smooth$kind == "tensor") rows <- rows[-1]
  codes <- unname(smooth$levels) %||% NA
  Map(function(row, level_index) {
    is_used <- space$exponents[row, ] > 0
    monomial <- lapply(space[names(space) != "exponents"], `[`, is_used)
    monomial$exponents <- space$exponents[row, is_used]
    get_key <- function() {
      toString(sort(rep(monomial$column + monomial$level / 1e9, monomial$exponents)))
    }
    plain_key <- get_key()
    if (!is.null(smooth$by)) {
      # The indicator of FALSE, whose code is 0, is (x - 1) / -1.
      is_false <- identical(codes[level_index], 0)
      factor <- list(
        column = smooth$by, level = if (has_multiplier) 0 else codes[level_index],
        names = layout$names[smooth$by], varies = TRUE, center = is_false + 0,
        unit = 1 - 2 * is_false, exponents = 1
      )
      monomial <- Map(c, monomial, factor[names(monomial)])
    }
    c(monomial, list(
      term = smooth$terms, level_index = level_index, key = get_key(),
      plain_key = if (level_index == 1 && !is.null(smooth$levels)) plain_key else NA
    ))
  }, rep(rows, length(codes)), rep(seq_along(codes), each = length(rows)))
}

#' One polynomial space with the monomials of all the smooths, or `NULL` if there are none. It also
#' has each monomial's `term` and `level_index`. A monomial that several smooths share is the
#' first's. A tensor product also cedes its lines to the parametric terms.
#' @param parametric A character vector: the labels of the parametric terms.
#' @noRd
build_additive_polynomials <- function(smooths, terms, layout, row_count, parametric) {
  monomials <- do.call(c, lapply(smooths, list_smooth_monomials, layout, row_count))
  collect <- function(field) unlist(lapply(monomials, `[[`, field), use.names = FALSE)
  keys <- collect("key")
  is_ceded <- vapply(monomials, function(monomial) {
    terms[[monomial$term]]$kind == "tensor" && length(monomial$names) == 1 &&
      monomial$names %in% parametric
  }, NA)
  # The lines of all the levels add up to the common line, if there is one.
  plain_keys <- collect("plain_key")
  is_implied <- plain_keys %in% keys | (duplicated(plain_keys) & !is.na(plain_keys))
  monomials <- monomials[!duplicated(keys) & !is_ceded & !is_implied]
  if (length(monomials) == 0) {
    return(NULL)
  }
  fields <- c("column", "level", "names", "varies", "center", "unit", "term", "level_index")
  space <- sapply(fields, collect, simplify = FALSE)
  counts <- lengths(lapply(monomials, `[[`, "column"))
  space$exponents <- matrix(0, length(monomials) + 1, sum(counts))
  space$exponents[cbind(rep(seq_along(counts), counts) + 1, seq_len(sum(counts)))] <-
    collect("exponents")
  space
}

#' `learn_null_space()` for an additive kernel. Its `null` also has the `smooths`, and the `labels`
#' of their terms.
#' @param learned A list from `learn_inputs()`.
#' @noRd
learn_additive_null_space <- function(kernel, reader, frame, learned) {
  smooths <- bind_smooths(kernel$terms, learned$layout, frame$kernel)
  labels <- vapply(kernel$terms, `[[`, "", "label")
  parametric <- attr(reader$null_terms, "term.labels")
  polynomial <- build_additive_polynomials(
    smooths, kernel$terms, learned$layout, count_total_rows(frame), parametric
  )
  # Without an intercept, a factor's first main effect has a column for every level.
  has_cell_means <- any(vapply(frame$null[names(frame$null) %in% parametric], is_categorical, NA))
  needs_constant <- any(vapply(smooths, `[[`, NA, "is_centred")) && !has_cell_means
  null <- list(
    intercept = reader$intercept || needs_constant, polynomial = polynomial, smooths = smooths,
    labels = labels
  )
  null$names <- c(
    "(Intercept)"[null$intercept],
    sprintf("%s.%d", labels[polynomial$term], seq_along(polynomial$term))
  )
  add_null_terms(null, reader, frame, learned$inputs$values)
}

#' Whether a fit or a design is of an additive model
#' @noRd
is_additive <- function(model) {
  !is.null(.subset2(.subset2(model, "null"), "smooths"))
}

#' The index of each null-space column's term: 0 for the intercept, then the penalised terms, then
#' the parametric ones
#' @noRd
get_null_column_terms <- function(null) {
  c(if (null$intercept) 0, null$polynomial$term, length(null$labels) + null$column_terms)
}

#' The labels of an additive model's terms, in the order of their indices
#' @noRd
get_term_labels <- function(null) {
  c(null$labels, attr(null$terms, "term.labels"))
}

#' Whether each null-space column is the intercept or belongs to a parametric term
#' @noRd
is_parametric_column <- function(null) {
  !get_null_column_terms(null) %in% seq_along(null$labels)
}
