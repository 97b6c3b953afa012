# Which columns a fit depends on. Lengthscales alone do not say: a column with a strong linear
# effect has a long one.

# About how many evaluations of the fit the estimate takes, and the range of rows for each column.
importance_evaluations <- 4000
importance_row_range <- c(10, 200)

# A smaller fraction would print as 0%.
min_listed_importance <- 0.005

#' Permutation importance: the mean squared change in the link when one column of the kernel, or
#' variable of the null space, takes the values of other training rows, as a fraction of its total
#' over them. It is in decreasing order, or `NULL` if there is one column, too many, or no change.
#' @noRd
compute_column_importance <- function(fit) {
  columns <- which(fit$layout$used & !fit$layout$constant)
  labels <- c(fit$layout$names[columns], setdiff(names(fit$data$null), fit$layout$names[columns]))
  row_count <- min(importance_evaluations %/% length(labels), importance_row_range[2])
  if (length(labels) < 2 || row_count < importance_row_range[1]) {
    return(NULL)
  }
  rows <- fit$active %||% seq_along(fit$data$rows)
  # Evenly spaced rows could miss a level that recurs with their period.
  rows <- rows[utils::head(order(compute_weyl_sequence(seq_along(rows))), row_count)]
  # The rows as they are, and then a copy for each label, in which it comes from the next row.
  copy <- rep(c(0, seq_along(labels)), each = length(rows))
  position <- rep_len(seq_along(rows), length(copy))
  select_positions <- function(k) ifelse(copy == k, position %% length(rows) + 1, position)
  frame <- take_frame_rows(fit$data, rows[position])
  frame$null[] <- Map(function(variable, k) {
    take_rows(variable, select_positions(k))
  }, frame$null, match(names(frame$null), labels))
  functional <- build_value_functional(fit, frame)
  values <- functional$inputs$values
  for (k in seq_along(columns)) values[, columns[k]] <- values[select_positions(k), columns[k]]
  functional$inputs$values <- values
  link <- evaluate_functional(fit, functional)
  changes <- link - link[position, , drop = FALSE]
  totals <- rowsum(rowSums((changes / max(abs(changes)))^2), copy)[-1]
  if (isTRUE(sum(totals) > 0)) sort(stats::setNames(proportions(totals), labels), decreasing = TRUE)
}
