# Assigns a design's rows to folds for cross-validation.

#' Each training row's fold, counted from 1. A count of folds keeps each site within one.
#' @param folds Any object: the user's count or ids, or `NULL`.
#' @noRd
assign_folds <- function(folds, design) {
  n <- length(design$weights)
  if (n < 2) abort("no_rows", "Cross-validation needs at least two rows. Give `lambda` yourself.")
  if (length(folds) > 1) {
    return(read_folds(folds, design))
  }
  count <- check_number(folds %||% min(5, n), "folds", 2, whole = TRUE)
  if (count > n) {
    abort("argument", "`folds` is ", count, ", but there are only ", format_count(n, "row"), ".")
  }
  rows <- compute_row_order(design)
  sites <- design$sites
  is_grouped <- has_new_inputs(design) && max(sites) >= count && can_hold_out_sites(design)
  if (!is_grouped) {
    return(replace(integer(n), rows, rep_len(seq_len(count), n)))
  }
  # A site takes the mean position of its rows, which keeps the folds stratified.
  positions <- rowsum(as.double(seq_len(n)), sites[rows]) / tabulate(sites)
  ordered_sites <- unique(sites[rows])
  ordered_sites <- ordered_sites[order(positions[ordered_sites])]
  rep_len(seq_len(count), max(sites))[match(sites, ordered_sites)]
}

#' @param ids A vector with a value for each row of the user's data.
#' @noRd
read_folds <- function(ids, design) {
  if (!is.atomic(ids) || NCOL(ids) != 1) {
    abort("argument", "`folds` must be a count, or a vector that gives each row's fold.")
  }
  check_lengths(list(folds = ids), design$given_rows, "the data")
  ids <- ids[design$inputs$rows]
  if (anyNA(ids)) abort("missing_value", "`folds` has missing values.")
  if (all(ids == ids[1])) abort("argument", "`folds` must put the rows in at least two folds.")
  match(ids, unique(ids))
}

#' Whether held-out sites can judge a fit. They cannot judge one to replicates of a few inputs.
#' @noRd
can_hold_out_sites <- function(design) {
  is.null(design$sites) || max(design$sites) >= min_fold_sites || has_only_copies(design)
}
