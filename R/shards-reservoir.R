# The reservoir: a mergeable bottom-k sample of rows, which each worker returns to the coordinator.
# Merging two reservoirs gives that of all their rows, so it does not depend on the partition.
# The tag "sample" is keyed by row hash, which gives a uniform sample. The other tags keep what a
# uniform sample may miss: a row of each level, and each numeric column's extremes.

# A column with more levels is an error, since each level adds a row to the reservoir. The groups of
# a random effect are exempt: they are identifiers, and the fit has a coefficient for each anyway.
max_shard_levels <- 10000

#' @param table A data frame of rows as they were read.
#' @param fingerprints A matrix from `compute_fingerprints()`, or `NULL` if not yet computed.
#' @param entries A data frame from `new_entries()`, whose `row` indexes both.
#' @return A list of the three, with one row in each for every entry.
#' @noRd
new_reservoir <- function(table, fingerprints, entries) {
  groups <- sub(":.*", "", entries$tag)
  is_limited <- groups != "sample" & !startsWith(groups, "groups ")
  oversized <- names(which(base::table(groups[is_limited]) > max_shard_levels))
  if (length(oversized) > 0) {
    abort(
      "text_column", "Column `", sub("^(levels|unused|selected) ", "", oversized[1]), "` has over ",
      format_count(max_shard_levels, "distinct value"), ", so it looks like an identifier or like ",
      "numbers as text.\nLeave it out, or convert it in `read`."
    )
  }
  rows <- entries$row
  entries$row <- seq_along(rows)
  rownames(entries) <- NULL
  list(
    table = take_table_rows(table, rows), fingerprints = take_rows(fingerprints, rows),
    entries = entries
  )
}

#' The reservoir entries of some rows: a data frame of `tag`, `key` and `capacity`; the `row` and
#' its `hash`, which breaks ties; and the `count` and total `weight` of rows with that tag and key
#' @param frame A model frame, with the `hashes` of all its shard's rows.
#' @param rows An integer vector of indices into the frame.
#' @param tag,key,capacity Vectors, recycled over `rows`. Each tag keeps one row for each of its
#'   `capacity` smallest distinct keys.
#' @noRd
new_entries <- function(frame, rows, tag, key = 0, capacity = 1) {
  columns <- list(
    tag = tag, key = key, capacity = capacity, count = 1,
    weight = frame$outcome$weights[rows] %||% 1, row = frame$rows[rows],
    hash = frame$hashes[frame$rows[rows]]
  )
  prune_entries(new_data_frame(lapply(columns, rep_len, length(rows))))
}

#' Combine entries of equal tag and key, and keep the `capacity` smallest keys of each tag
#' @noRd
prune_entries <- function(entries) {
  entries <- entries[order(entries$tag, entries$key, entries$hash, method = "radix"), ]
  n <- nrow(entries)
  is_first <- c(n > 0, entries$tag[-1] != entries$tag[-n] | entries$key[-1] != entries$key[-n])
  groups <- cumsum(is_first)[seq_len(n)]
  totals <- rowsum(cbind(entries$count, entries$weight), groups, reorder = FALSE)
  entries <- entries[which(is_first), ]
  entries[c("count", "weight")] <- list(totals[, 1], totals[, 2])
  entries[seq_along(entries$tag) - match(entries$tag, entries$tag) < entries$capacity, ]
}

#' For each row of a list of variables, a hash of its values that is uniform on [0, 1)
#' @noRd
hash_rows <- function(variables) {
  columns <- lapply(split_variables(variables), function(column) {
    if (is_numberlike(column)) as.double(column) else as.character(column)
  })
  if (length(columns) == 0) numeric() else .Call(ffi_hash_rows, columns)
}

#' An entry for each level of a variable, tagged `group:level`
#' @param group A string that identifies the variable and the frame.
#' @noRd
build_level_entries <- function(frame, variable, group) {
  rows <- which(!is.na(variable))
  levels <- unique(variable[rows])
  entries <- new_entries(frame, rows, match(variable[rows], levels))
  entries$tag <- paste0(group, ":", enc2utf8(as.character(levels)))[entries$tag]
  entries
}

#' The `"count"` or `"weight"` of each level in a group of `build_level_entries()`, named by level
#' @noRd
get_level_totals <- function(reservoir, group, field) {
  prefix <- paste0(group, ":")
  entries <- reservoir$entries[startsWith(reservoir$entries$tag, prefix), ]
  stats::setNames(entries[[field]], substring(entries$tag, nchar(prefix) + 1))
}

#' Entries for a column's maximum and its three smallest values, which show whether it is continuous
#' @noRd
build_extreme_entries <- function(frame, variable, group) {
  values <- as.double(variable)
  maximum <- max(values, -Inf, na.rm = TRUE)
  bound <- -Inf
  for (k in 1:3) bound <- min(values[values > bound], maximum, na.rm = TRUE)
  low <- which(values <= bound)
  high <- which(values == maximum)
  rbind(
    new_entries(frame, low, paste("min", group), values[low], 3),
    new_entries(frame, high, paste("max", group), -values[high])
  )
}

#' Entries for the distinct values of a text column that the formula transforms, up to the 200 that
#' effects can be listed for
#' @noRd
build_value_entries <- function(frame, variable, group) {
  new_entries(frame, seq_along(variable), group, hash_rows(list(variable)), 200)
}

#' Entries for a missing and an observed value of each column of a variable
#' @noRd
build_missing_entries <- function(frame, variable, group) {
  is_missing <- as.matrix(is.na(variable))
  do.call(rbind, lapply(seq_len(ncol(is_missing)), function(j) {
    build_level_entries(frame, is_missing[, j], paste(group, j))
  }))
}

#' An entry for each class of a response that may have classes. All proportions count as one class.
#' @param loss A loss, or `NULL`.
#' @noRd
build_class_entries <- function(frame, loss, group) {
  y <- frame$outcome$response
  if (is.factor(y) || is.character(y) || (is_binomial(loss) && NCOL(y) == 1)) {
    build_level_entries(frame, if (is.double(y)) replace(y, y != round(y), 0.5) else y, group)
  }
}

#' Every entry of one shard
#' @param frames A list from `build_shard_frames()`.
#' @param context A context with the `sample_size`, and the `max_hash` that can enter the sample.
#' @noRd
build_shard_entries <- function(frames, context) {
  add_hashes <- function(frame) if (!is.null(frame)) c(frame, context["hashes"])
  bind_entries <- function(frame, variables, group, build) {
    if (length(variables) > 0) {
      do.call(rbind, Map(build, list(frame), variables, paste(group, names(variables))))
    }
  }
  # Rows that the fit excludes still determine a factor's levels, and so an ordered factor's ranks.
  all <- add_hashes(frames$all)
  factors <- c(Filter(is.ordered, all$kernel), Filter(is.factor, all$outcome))
  entries <- rbind(
    new_entries(all, which.min(context$hashes), "any"),
    bind_entries(all, factors, "unused", build_level_entries),
    build_class_entries(add_hashes(frames$selected), context$loss, "selected response")
  )
  active <- add_hashes(frames$active)
  if (is.null(active)) {
    return(entries)
  }
  categories <- c(active$kernel[!frames$layout$is_custom_only], active$null)
  categories <- Filter(function(x) is.atomic(x) && NCOL(x) == 1 && !is_numberlike(x), categories)
  categories <- categories[!duplicated(names(categories))]
  is_group <- names(categories) %in% names(active$kernel)[frames$layout$is_group]
  numbers <- c(active$kernel, active$null, active$sources, active$outcome["response"])
  numbers <- as.list(split_variables(Filter(is_numberlike, numbers)))
  names(numbers) <- seq_along(numbers)
  text_sources <- Filter(Negate(is_numberlike), active$sources)
  to_impute <- if (!is.null(frames$layout$is_partial)) merge_predictor_groups(active)
  hashes <- context$hashes[active$rows]
  candidates <- which(hashes <= context$max_hash)
  rbind(
    entries, new_entries(active, candidates, "sample", hashes[candidates], context$sample_size),
    build_class_entries(active, context$loss, "response"),
    bind_entries(active, categories[!is_group], "levels", build_level_entries),
    bind_entries(active, categories[is_group], "groups", build_level_entries),
    bind_entries(active, text_sources, "source", build_value_entries),
    bind_entries(active, to_impute, "missing", build_missing_entries),
    bind_entries(active, numbers, "column", build_extreme_entries)
  )
}

take_table_rows <- function(table, rows) {
  new_data_frame(lapply(table, take_rows, rows))
}

#' The tables are joined by `rbind()` in shard order, which sets the order of a factor's levels
#' @noRd
merge_reservoirs <- function(a, b) {
  b$entries$row <- b$entries$row + nrow(a$entries)
  has_fingerprints <- !is.null(a$fingerprints) && !is.null(b$fingerprints)
  new_reservoir(
    rbind(promote_column_types(a$table, b$table), promote_column_types(b$table, a$table)),
    if (has_fingerprints) rbind(a$fingerprints, b$fingerprints),
    prune_entries(rbind(a$entries, b$entries))
  )
}

#' Give a table's all-`NA` and integer columns the types that `rbind()` with `prototype` would
#' @param prototype A data frame with the same columns, or `NULL`.
#' @noRd
promote_column_types <- function(table, prototype) {
  for (j in seq_along(prototype)) {
    if (is_blank(table[[j]])) {
      table[[j]] <- take_rows(prototype[[j]], rep(NA_integer_, nrow(table)))
    } else if (is.integer(table[[j]]) && is.double(prototype[[j]])) {
      storage.mode(table[[j]]) <- "double"
    }
  }
  table
}

#' A reservoir's rows, in the order of their hashes
#' @return A list of the `table`; the `sample_count` of its first rows that are the uniform sample,
#'   in which equal rows repeat in proportion to their count; and the mean `copy_count` of identical
#'   rows that each of those represents. The remaining rows hold levels and extremes.
#' @noRd
extract_reservoir_rows <- function(reservoir, sample_size) {
  entries <- reservoir$entries[order(reservoir$entries$hash), ]
  sampled <- entries[entries$tag == "sample", ]
  total <- sum(sampled$count)
  size <- min(sample_size, total)
  quantiles <- (seq_len(size) - 0.5) * total / size
  sample <- sampled$row[findInterval(quantiles, cumsum(sampled$count)) + 1]
  others <- entries[entries$tag != "sample" & !entries$hash %in% reservoir$entries$hash[sample], ]
  list(
    table = take_table_rows(reservoir$table, c(sample, others$row[!duplicated(others$hash)])),
    sample_count = size, copy_count = total / size
  )
}
