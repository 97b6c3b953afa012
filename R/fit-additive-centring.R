# Centres each smooth of an additive fit over the rows, and moves its mean to the parametric terms.

#' How each centred curve's mean over the rows is computed, and where it goes
#'
#' A curve is a smooth term, or one level of it. The result has:
#'   terms           each curve's term
#'   loadings        a matrix with a column for each curve: the coefficients of the parametric
#'                   columns that give the constant 1 on its rows
#'   curves, sums    for each null-space column and then each penalised coefficient, its curve or 0,
#'                   and its sum over the rows
#'   row_counts      each curve's rows, then all the rows
#' @noRd
compute_centring <- function(model) {
  basis <- model$basis
  null <- model$sample$null
  smooths <- Filter(function(smooth) smooth$is_centred, model$smooths)
  smooths <- smooths[!duplicated(lapply(smooths, `[[`, "terms"))]
  level_counts <- vapply(smooths, function(smooth) max(length(smooth$levels), 1L), 1L)
  terms <- rep(vapply(smooths, `[[`, 1L, "terms"), level_counts)
  find_curves <- function(term, level) ifelse(term %in% terms, match(term, terms) + level - 1, 0)
  sums <- sum_over_rows(model, summarise_curve_indicators, smooths, model[c("basis", "control")])
  curves <- numeric(length(null$names))
  curves[!is_parametric_column(null)] <- find_curves(
    null$polynomial$term, null$polynomial$level_index
  )
  block_curves <- lapply(basis$blocks, function(block) {
    levels <- seq_len(block$level_count)
    rep(find_curves(rep(block$terms[1], length(levels)), levels), each = block$size)
  })
  is_penalised <- basis$components > 0
  list(
    terms = terms, loadings = compute_indicator_loadings(sums, null),
    curves = c(curves, unlist(block_curves)), row_counts = sums$row_counts,
    sums = c(sums$null_sums, drop(transform_rows(basis, sums$products, TRUE))[is_penalised])
  )
}

#' One chunk's sums for `compute_centring()`. Each curve has an indicator of its rows.
#' @noRd
summarise_curve_indicators <- function(chunk, smooths, model) {
  design <- chunk$design
  null <- design$null
  ones <- rep(1, count_rows(design))
  matrix <- if (is.null(chunk$whitening)) chunk$matrix else build_design_matrix(design, model)
  products <- .Call(ffi_compute_model_moments, matrix, NULL, ones)$products
  columns <- design$basis$columns
  sums <- list(products = products, null_sums = colSums(columns))
  by_level <- lapply(smooths, function(smooth) {
    if (is.null(smooth$levels)) {
      return(rbind(c(length(ones), sums$null_sums)))
    }
    codes <- match_levels(smooth, design$inputs$values)
    totals <- matrix(0, length(smooth$levels), ncol(columns) + 1)
    totals[sort(unique(codes)), ] <- rowsum(cbind(1, columns), codes)
    totals
  })
  by_level <- do.call(rbind, c(list(matrix(0, 0, ncol(columns) + 1)), by_level))
  sums$row_counts <- c(by_level[, 1], length(ones))
  sums$indicators <- t(by_level[, -1, drop = FALSE])
  if (!null$intercept || nrow(by_level) > length(smooths)) sums$gram <- crossprod(columns)
  sums
}

#' Regress each curve's indicator on the parametric columns, which span it
#' @param sums A list from `summarise_curve_indicators()`.
#' @noRd
compute_indicator_loadings <- function(sums, null) {
  loadings <- array(0, dim(sums$indicators))
  if (is.null(sums$gram)) {
    loadings[seq_len(nrow(loadings)) == 1, ] <- 1
    return(loadings)
  }
  # Only the intercept and the factors' main effects are needed, and those are well conditioned.
  is_factor <- vapply(null$types, function(x) x$kind != "number" || x$logical, NA)
  factors <- rownames(attr(null$terms, "factors"))[is_factor]
  labels <- c("", get_term_labels(null))[get_null_column_terms(null) + 1]
  used <- which(is_parametric_column(null) & labels %in% c("", factors))
  coefficients <- qr.coef(qr(sums$gram[used, used]), sums$indicators[used, , drop = FALSE])
  loadings[used, ] <- replace(coefficients, is.na(coefficients), 0)
  loadings
}

#' Each centred curve's mean over the rows, as a matrix with a column for each function
#' @noRd
compute_curve_means <- function(fit) {
  predictor <- fit$predictor
  penalised <- predictor$coefficients[predictor$basis$components > 0, , drop = FALSE]
  crossprod(build_mean_functionals(predictor$centring), rbind(predictor$trend, penalised))
}
