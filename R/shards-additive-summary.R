# The one pass that gives an additive model all that it needs before its first basis: the totals of
# the null space, each smooth's histograms, each grouping's distinct groups, and a sample of rows.

#' A list of the `totals` for `add_global_statistics()`, the `summaries` for `new_additive_model()`,
#' and a `reservoir` of the rows that `sample_additive_rows()` would take in memory
#' @param design A `design_shards` from `set_encoding()`.
#' @noRd
summarise_additive_shards <- function(design) {
  sample_design <- design$sample_design
  context <- c(set_identity_basis(design)$context, list(
    map = identity, requests = list_summary_requests(sample_design),
    factor_levels = lapply(list_model_variables(sample_design), levels), max_hash = 1,
    # The extra row shows whether the sample is complete.
    sample_size = choose_additive_sample_size(sample_design) + 1
  ))
  reduce_shards(
    design$coordinator, "summarising the terms", summarise_additive_shard, context,
    merge_additive_summaries, update_max_hash
  )
}

#' The requests of `get_summary()` that `prepare_smooth()` makes, named by their `key`
#' @noRd
list_summary_requests <- function(sample_design) {
  ranges <- .Call(ffi_find_column_ranges, sample_design$inputs$values)
  requests <- do.call(c, lapply(sample_design$null$smooths, function(smooth) {
    switch(smooth$kind,
      random = list(new_groups_request(smooth$columns)),
      kernel = NULL,
      Map(function(column, period) {
        new_histogram_request(new_bins(column, period, ranges[, column], sample_design$layout, 1))
      }, smooth$columns, smooth$period)
    )
  }))
  keys <- vapply(requests, `[[`, "", "key")
  stats::setNames(as.list(requests), keys)[!duplicated(keys)]
}

#' One shard's terms in `summarise_additive_shards()`, with the function that `merges` each summary
#' @noRd
summarise_additive_shard <- function(table, context) {
  design <- map_shard_design(table, context)
  if (is.null(design)) {
    return(NULL)
  }
  # A factor's codes depend on the levels that its shard has.
  variables <- Map(function(variable, levels) {
    if (is.null(levels)) variable else match(as.character(variable), levels)
  }, list_model_variables(design), context$factor_levels)
  frame <- list(rows = design$inputs$rows, hashes = context$hashes)
  is_atomic <- all(vapply(variables, is.atomic, NA))
  keys <- if (is_atomic) hash_atomic_variables(variables) else frame$hashes[frame$rows]
  candidates <- which(keys <= context$max_hash)
  entries <- new_entries(frame, candidates, "sample", keys[candidates], context$sample_size)
  list(
    totals = compute_totals(design), reservoir = new_reservoir(table, NULL, entries),
    summaries = lapply(context$requests, function(request) request$map(design, request$argument)),
    merges = lapply(context$requests, `[[`, "merge")
  )
}

merge_additive_summaries <- function(a, b) {
  list(
    totals = merge_totals(a$totals, b$totals),
    reservoir = merge_reservoirs(a$reservoir, b$reservoir),
    summaries = Map(function(merge, x, y) merge(x, y), a$merges, a$summaries, b$summaries),
    merges = a$merges
  )
}

#' `sample_additive_rows()` of all the shards, with the `copy_counts` of the rows of its `sample`
#' @param design A `design_shards` from `add_global_statistics()`.
#' @param reservoir A list from `summarise_additive_shards()`, whose rows are in order of their key.
#' @noRd
build_additive_shard_sample <- function(design, reservoir) {
  context <- c(design$context, list(map = identity))
  encoded <- suppressWarnings(map_shard_design(reservoir$table, context)) # the first pass warned
  sample <- take_additive_samples(encoded, seq_len(count_rows(encoded)))
  c(sample, list(copy_counts = utils::head(reservoir$entries$count, count_rows(sample$sample))))
}

#' An estimate, from the sample, of `discount_copies()` on all rows. The copies of a row may span
#' shards, so all rows are discounted equally, which is exact if all have as many copies.
#' @param sample A list from `build_additive_shard_sample()`.
#' @noRd
discount_shard_copies <- function(design, sample) {
  counts <- sample$copy_counts
  distinct <- sample$sample
  if (mean(counts) < min_design_effect || ncol(distinct$inputs$values) == 0) {
    return(NULL)
  }
  distinct$sites <- find_sites(distinct)
  distinct$sites <- split_sites(distinct)
  replication <- list(
    design_effect = compute_design_effects(counts, 1, 0)$design_effect,
    effective_rows = count_rows(design) / mean(counts)
  )
  has_replicates <- !is.null(distinct$sites) && !has_only_copies(distinct)
  if (!has_replicates && replication$effective_rows >= min_fold_sites) {
    list(design = design, replication = replication)
  }
}
