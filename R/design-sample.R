# Subsets and samples of a design's rows.

#' At most `size` rows, stratified by the response, invariant to the order of the data
#' @noRd
sample_rows <- function(design, size) {
  shuffle <- design$shuffle %||% compute_row_order(design)
  size <- min(floor(size), length(shuffle))
  shuffle[floor((seq_len(size) - 0.5) * length(shuffle) / size) + 1]
}

#' `sample_rows()`, and a row of any class that they lack
#' @noRd
sample_search_rows <- function(design, size) {
  rows <- sample_rows(design, size)
  if (!is.factor(design$outcome$response)) {
    return(rows)
  }
  classes <- design$y[design$shuffle]
  c(rows, design$shuffle[!duplicated(classes) & !classes %in% design$y[rows]])
}

#' The rows sorted by response, invariant to the order of the data. Round-robin assignment then
#' gives stratified folds. Ties are broken by a hash of the rank in the other columns: folds spaced
#' evenly along a predictor would have correlated noise, and reward overfitting.
#' @noRd
compute_row_order <- function(design) {
  columns <- function(x) if (is.matrix(x)) as_column_list(x, character(ncol(x))) else list(x)
  layout <- design$layout
  own <- lapply(design$inputs$variables[unique(layout$variable[layout$object])], function(x) {
    if (is.matrix(x)) signif(rowSums(x), 10) else if (is.atomic(x)) as.character(x)
  })
  response <- rev(columns(unclass(design$outcome$response)))
  others <- c(
    columns(design$inputs$values),
    Filter(length, c(own, design$outcome[c("weights", "offset", "strata")])),
    do.call(c, lapply(design$null_variables, function(x) columns(unclass(x))))
  )
  sort_by <- function(keys) do.call(order, c(unname(keys), method = "radix"))
  position <- order(sort_by(c(response, others)))
  prime <- 67108859 # below 2^26, so that every product here is exact
  sort_by(c(response, list(((position %% prime)^2 %% prime * 41475559) %% prime, position)))
}

#' Numbers that are spread irregularly over [0, 1), and leave the random stream alone
#' @param index A vector of whole numbers.
#' @noRd
compute_weyl_sequence <- function(index) {
  (index^2 * sqrt(2)) %% 1
}
