# The first pass over the shards: column types, moments and a sample of rows.

#' The column statistics of all the shards
#' @param sample_size A count: the maximum number of rows in the uniform sample.
#' @return A list of:
#' * `rows`, `dropped_rows`, `selected_rows`: the counts of rows of positive weight, of incomplete
#'   rows, and of all that `subset` selects.
#' * `types`, `labels`: each column's `describe_column_type()`, and the shard that first showed it.
#' * `mean`, `sd`, `outliers`: as in `summarise_columns()`, with zeros for non-numeric columns.
#' * `reservoir`: a list from `new_reservoir()`.
#' * `storage`, `has_mixed_storage`: the `typeof()` of each column that a derived call uses, and
#'   whether any differs between shards.
#' * `prototype`: if so, a data frame with no rows and the types of the joined shards; else `NULL`.
#' * `imputation`: under `na.action = na.pass`, that of a uniform sample; else `NULL`.
#' * `missing_counts`: the sum of `count_missing_values()` over the shards that dropped rows.
#' @noRd
compute_column_statistics <- function(coordinator, context, sample_size) {
  run_pass <- function(context, sample_size) {
    reduce_shards(
      coordinator, "summarising the columns", summarise_shard,
      c(context, list(sample_size = sample_size, max_hash = 1)), merge_column_statistics,
      update_max_hash
    )
  }
  imputes <- is_na_pass(context$na_action)
  first_size <- if (imputes) max(sample_size, landmark_sample) else sample_size
  statistics <- run_pass(context, first_size)
  # Integers may overflow, or format as different levels, where the joined double column would not.
  if (isTRUE(statistics$has_mixed_storage)) {
    context$prototype <- take_table_rows(statistics$reservoir$table, integer())
    statistics <- run_pass(context, first_size)
  }
  if (!isTRUE(statistics$rows > 0)) {
    abort("no_rows", "There are no rows to fit: no shard has a complete row of positive weight.")
  }
  check_row_wise(statistics$reservoir$table, statistics$reservoir$fingerprints, context)
  if (imputes) {
    table <- extract_reservoir_rows(statistics$reservoir, first_size)$table
    frames <- build_shard_frames(table, context)
    context$imputation <- plan_imputation(frames, frames$active, context$kernel)
    statistics <- run_pass(context, sample_size)
  }
  statistics$prototype <- context$prototype
  statistics$imputation <- context$imputation
  exclude_shard_outliers(coordinator, context, statistics, sample_size)
}

#' The column statistics of one shard
#' @noRd
summarise_shard <- function(table, context) {
  used <- table[names(table) %in% extract_symbols(as.call(c(list, unlist(context$derived))))]
  statistics <- list(
    rows = 0, dropped_rows = 0, selected_rows = 0, types = vapply(table, describe_column_type, ""),
    labels = rep(context$label, length(table)), storage = vapply(used, typeof, ""),
    has_mixed_storage = is.null(context$prototype) && any(vapply(used, is_blank, NA))
  )
  # A call may fail on an all-`NA` logical column, so it is deferred to the pass with a prototype.
  if (statistics$has_mixed_storage) {
    entries <- new_entries(list(rows = 1L, hashes = context$hashes), 1, "any")
    return(c(statistics, list(reservoir = new_reservoir(table, NULL, entries))))
  }
  fingerprints <- compute_fingerprints(table, context)
  for (row in find_boundary_rows(used, fingerprints)) {
    rows <- c(row, row)
    check_row_wise(take_table_rows(table, rows), take_rows(fingerprints, rows), context)
  }
  frames <- build_shard_frames(table, context)
  statistics$rows <- as.double(length(frames$active$rows))
  statistics$dropped_rows <- as.double(frames$dropped_rows)
  statistics$selected_rows <- as.double(frames$dropped_rows + length(frames$selected$rows))
  statistics$missing_counts <- frames$missing_counts
  statistics$reservoir <- new_reservoir(table, fingerprints, build_shard_entries(frames, context))
  if (statistics$rows == 0) {
    return(statistics)
  }
  summary <- .Call(ffi_summarise_columns, extract_numeric_columns(frames$active))
  c(statistics, summary[c("mean", "sd")])
}

#' A frame's kernel columns as a matrix, with zeros for missing values and for columns that are not
#' numeric
#' @noRd
extract_numeric_columns <- function(frame) {
  row_count <- length(frame$rows)
  numbers <- vapply(split_variables(frame$kernel), function(column) {
    if (is_numberlike(column)) as.double(column) else numeric(row_count)
  }, numeric(row_count))
  matrix(if (anyNA(numbers)) replace(numbers, is.na(numbers), 0) else numbers, row_count)
}

#' A string that must be the same for a column in every shard; `NA` if the column has no values
#' @noRd
describe_column_type <- function(column) {
  if (is_blank(column)) {
    return(NA_character_)
  }
  type <- if (is.ordered(column)) {
    paste("ordered as", paste(levels(column), collapse = " < "))
  } else if (is.factor(column) || is.character(column)) {
    "text or a factor"
  } else if (inherits(column, "difftime")) {
    paste("a time in", units(column))
  } else if (inherits(column, "units")) {
    require_package("units", "A column with units")
    paste("in", as.character(units(column)))
  } else {
    get_time_class(column) %||% mode(column)
  }
  names <- if (!is.null(colnames(column))) paste0(" (", toString(colnames(column)), ")")
  paste0(type, if (NCOL(column) > 1) paste0(" with ", ncol(column), " columns", names))
}

merge_column_statistics <- function(a, b) {
  for (j in which(a$types != b$types)) {
    abort(
      c("shard", "column_type"), "Column `", names(a$types)[j], "` is ", b$types[j], " in ",
      b$labels[j], ", but ", a$types[j], " in ", a$labels[j], ".\nGive it one type in `read`."
    )
  }
  unknown <- is.na(a$types)
  c(
    list(
      rows = a$rows + b$rows, dropped_rows = a$dropped_rows + b$dropped_rows,
      selected_rows = a$selected_rows + b$selected_rows,
      missing_counts = merge_optional(a$missing_counts, b$missing_counts, `+`),
      types = replace(a$types, unknown, b$types[unknown]),
      labels = replace(a$labels, unknown, b$labels[unknown]),
      reservoir = merge_reservoirs(a$reservoir, b$reservoir), storage = a$storage,
      has_mixed_storage = a$has_mixed_storage || b$has_mixed_storage || any(a$storage != b$storage)
    ),
    (if (a$rows == 0) b else if (b$rows == 0) a else merge_moments(a, b))[c("mean", "sd")]
  )
}

#' The pairwise update of the mean and standard deviation, scaled so that no square overflows
#' @param a,b Lists of the count of `rows`, and each column's `mean` and `sd`.
#' @noRd
merge_moments <- function(a, b) {
  rows <- a$rows + b$rows
  delta <- b$mean - a$mean
  scale <- pmax(a$sd, b$sd, abs(delta), .Machine$double.xmin)
  squares <- (a$rows - 1) * (a$sd / scale)^2 + (b$rows - 1) * (b$sd / scale)^2 +
    a$rows * b$rows / rows * (delta / scale)^2
  list(
    rows = rows, mean = a$mean + delta * (b$rows / rows), sd = scale * sqrt(squares / (rows - 1))
  )
}

#' Once the sample is full, workers skip rows whose hash exceeds the largest in it
#' @noRd
update_max_hash <- function(context, statistics) {
  entries <- statistics$reservoir$entries
  keys <- entries$key[entries$tag == "sample"]
  if (length(keys) == context$sample_size) context$max_hash <- max(keys)
  context
}
