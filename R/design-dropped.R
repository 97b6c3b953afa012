# The message for a fit that drops most of its rows because they have missing values.

max_silent_dropped_fraction <- 0.5

#' The count of missing values in each column of a frame, named by column
#' @param response A string: the response's name.
#' @noRd
count_missing_values <- function(frame, response) {
  predictors <- merge_predictor_groups(frame)
  counts <- unlist(unname(Map(function(variable, name) {
    is_missing <- as.matrix(is.na(variable))
    stats::setNames(colSums(is_missing), name_columns(is_missing, name))
  }, predictors, names(predictors))))
  outcome <- vapply(frame$outcome, function(x) sum(is_incomplete_row(list(x))), 1)
  c(counts, stats::setNames(outcome, replace(names(outcome), 1, response)))
}

#' Signal a message if over half of the rows were dropped
#' @param dropped_count,row_count Counts: the rows dropped, and those that `subset` selected.
#' @param counts A vector from `count_missing_values()`, which is evaluated only for the message.
#' @param design An `rkhs_design`, whose unused columns are not reported.
#' @noRd
inform_dropped_rows <- function(dropped_count, row_count, counts, design) {
  if (dropped_count <= max_silent_dropped_fraction * row_count) {
    return(invisible())
  }
  unused <- setdiff(design$layout$names[!design$layout$used], names(design$null_variables))
  counts <- counts[counts > 0 & !names(counts) %in% unused]
  counts <- utils::head(counts[order(-counts)], 3)
  format_number <- function(count) formatC(count, format = "d", big.mark = ",")
  inform(
    "dropped_rows", "Dropped ", format_number(dropped_count), " of ",
    format_count(row_count, "row"), " for missing values, most of them in ",
    toString(paste0(encodeString(names(counts), quote = "`"), " (", format_number(counts), ")")),
    ".\nUse `na.action = na.pass` to impute missing predictors, or `na.action = na.omit` to drop ",
    "these rows without this message."
  )
}
