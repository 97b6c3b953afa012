# The centre and scale of the kernel's columns. They ignore gross outliers, such as missing-value
# codes, which would otherwise shrink the rest of a column to a point.

#' The values within the inlier bounds that src/bridge/outliers.h defines
#' @param values A numeric vector.
#' @param lower,upper Numbers.
#' @noRd
select_inliers <- function(values, lower, upper) {
  values[values >= lower & values <= upper]
}

#' The standard deviation of the values that are not gross outliers
#' @param values A numeric vector with no missing values.
#' @noRd
compute_inlier_sd <- function(values) {
  values <- as.double(values)
  summary <- .Call(ffi_summarise_columns, matrix(values))
  stats::sd(select_inliers(values, summary$lower, summary$upper))
}

#' Each column's `mean` and `sd` without its gross outliers. If any column has some, `outliers` has
#' for every column the inliers' `lower` and `upper` bounds (infinite on a side without outliers),
#' and the `mean` and `sd` of all rows.
#' @param values A numeric matrix of encoded columns.
#' @noRd
summarise_columns <- function(values, layout) {
  summary <- .Call(ffi_summarise_columns, values)
  contaminated <- is.finite(summary$lower) | is.finite(summary$upper)
  if (!any(contaminated)) {
    return(summary)
  }
  has_levels <- vapply(layout$types, function(type) !is.null(type$levels), NA)
  contaminated <- contaminated & !layout$object & !has_levels[layout$variable]
  summary$lower[!contaminated] <- -Inf
  summary$upper[!contaminated] <- Inf
  result <- c(summary[c("mean", "sd")], if (any(contaminated)) list(outliers = summary))
  for (j in which(contaminated)) {
    inliers <- select_inliers(values[, j], summary$lower[j], summary$upper[j])
    inlier_summary <- .Call(ffi_summarise_columns, matrix(inliers))
    result$mean[j] <- inlier_summary$mean
    result$sd[j] <- inlier_summary$sd
  }
  result
}

#' The indices of the rows that have no gross outlier in some columns; all rows if most have one
#' @param columns An integer vector of column indices.
#' @noRd
find_inlier_rows <- function(design, columns) {
  values <- design$inputs$values
  bounds <- design$layout$outliers
  is_inlier <- rep(TRUE, nrow(values))
  for (j in if (!is.null(bounds)) columns) {
    is_inlier <- is_inlier & values[, j] >= bounds$lower[j] & values[, j] <= bounds$upper[j]
  }
  if (mean(is_inlier) > 0.5) which(is_inlier) else seq_along(is_inlier)
}

#' Learn the types and scaling of the training variables; returns their `layout` and `inputs`
#' @param scale `TRUE`, `FALSE` or `NULL`.
#' @param rounded A flag: whether to drop the last digits of each sd, which depend on the order of
#'   the rows. Landmark features with small eigenvalues would amplify them.
#' @noRd
learn_inputs <- function(frame, layout, scale, rounded = FALSE) {
  types <- infer_types(
    frame$kernel, layout$is_custom_only, count_total_rows(frame), layout$is_group
  )
  layout <- add_types(layout, types)
  inputs <- encode_inputs(frame$kernel, layout, frame$rows)
  summary <- if (is.null(frame$global_statistics)) {
    summarise_columns(inputs$values, layout)
  } else {
    summarise_global_columns(frame$global_statistics, layout)
  }
  if (rounded) {
    summary$sd <- signif(summary$sd, 12)
    if (!is.null(summary$outliers)) summary$outliers$sd <- signif(summary$outliers$sd, 12)
  }
  # A column that varies only in its last digits would be all rounding error once standardised.
  constant <- summary$sd <= 4 * .Machine$double.eps * abs(summary$mean)
  learned <- list(
    scale = scale, mean = summary$mean, sd = summary$sd * !constant, constant = constant
  )
  learned$outliers <- summary$outliers
  list(layout = c(layout, learned), inputs = inputs)
}

#' @param values A numeric matrix of encoded columns.
#' @param limits A list of numeric vectors, `lower` and `upper`, with a value for each column.
#' @noRd
winsorize_columns <- function(values, limits) {
  for (j in which(is.finite(limits$lower) | is.finite(limits$upper))) {
    values[, j] <- pmin(pmax(values[, j], limits$lower[j]), limits$upper[j])
  }
  values
}

#' The result of `summarise_columns()` on all the rows of sharded data
#' @param statistics A list of the count of `rows`; the numeric columns' `mean`, `sd` and
#'   `outliers`; and `level_counts`, which has a vector named by level for each variable.
#' @noRd
summarise_global_columns <- function(statistics, layout) {
  summary <- statistics[c("mean", "sd", "outliers")]
  for (j in seq_along(layout$types)) {
    levels <- layout$types[[j]]$levels
    if (is.null(levels)) next
    counts <- select_level_totals(statistics$level_counts[[layout$variable_names[j]]], levels)
    mean <- stats::weighted.mean(seq_along(levels), counts)
    squares <- sum(counts * (seq_along(levels) - mean)^2)
    column <- match(j, layout$variable)
    summary$mean[column] <- mean
    summary$sd[column] <- sqrt(squares / max(statistics$rows - 1, 1))
  }
  summary
}

#' The elements of `totals` that `levels` name, with 0 for a level that is absent
#' @noRd
select_level_totals <- function(totals, levels) {
  c(unname(totals), 0)[match(paste(levels), names(totals), length(totals) + 1)]
}
