# The worker's side of a pass: read each shard of a batch, verify it, and apply the task's `map`.

#' A worker's entry point. It returns an interrupt, which future would report as a failed worker.
#' @inheritParams reduce_batch
#' @noRd
run_batch <- function(batch, task) {
  loadNamespace("representer") # so that a worker without the package reports that as the cause
  tryCatch(reduce_batch(batch, task), interrupt = identity)
}

#' @param batch A list of the shards' `indices`, their `sources`, and their `checksums` from the
#'   previous pass or `NULL`.
#' @param task A list from `reduce_shards()`, with the coordinator's `read` and `signals_start`.
#' @return A list of the `indices`, merged `total` and `checksums`; or of the first `failure`.
#' @noRd
reduce_batch <- function(batch, task) {
  checksums <- matrix(NA_real_, 2, length(batch$indices))
  total <- NULL
  for (k in seq_along(batch$indices)) {
    started <- list(message = "", shard = batch$indices[k])
    class(started) <- c("representer_shard_started", "immediateCondition", "condition")
    if (task$signals_start) signalCondition(started)
    task$context$label <- format_shard_labels(batch$sources[k], batch$indices[k])
    failure <- tryCatch(
      {
        mapped <- map_shard(batch$sources[[k]], task, batch$checksums[, k])
        checksums[, k] <- mapped$checksum
        total <- merge_optional(total, mapped$result, task$merge)
        task$context <- update_task_context(task, total)
        NULL
      },
      error = function(error) {
        list(label = task$context$label, message = conditionMessage(error), class = class(error))
      }
    )
    if (!is.null(failure)) {
      return(list(failure = failure))
    }
  }
  list(indices = batch$indices, total = total, checksums = checksums)
}

#' One shard's `result`, and its `checksum`: the row count and the sum of the rows' hashes
#' @param expected_checksum The shard's checksum in the previous pass, or `NULL`.
#' @noRd
map_shard <- function(source, task, expected_checksum) {
  run <- if (task$is_quiet) function(code) suppressWarnings(suppressMessages(code)) else identity
  table <- run(with_cause(task$read(source), "shard", "It could not be read"))
  if (!is.data.frame(table)) {
    abort("shard", "`read` must return a data frame, but it returned a ", class(table)[1], ".")
  }
  context <- task$context
  if (is.null(context$columns)) {
    return(list(checksum = NA, result = task$map(table, context)))
  }
  table <- select_shard_columns(table, context)
  context$hashes <- hash_rows(table)
  checksum <- c(nrow(table), sum(floor(context$hashes * 2^22))) # exact in any order
  if (!is.null(expected_checksum) && any(checksum != expected_checksum)) {
    abort(
      "shard", "It changed during the fit: it had ", format_count(expected_checksum[1], "row"),
      ", and now has ", if (checksum[1] == expected_checksum[1]) "other values" else checksum[1],
      ".\n`read` must give the same rows every time."
    )
  }
  list(checksum = checksum, result = if (nrow(table) > 0) run(task$map(table, context)))
}

#' The columns that the fit needs, as a plain data frame
#' @param table A data frame of any class.
#' @noRd
select_shard_columns <- function(table, context) {
  if (nrow(table) == 0) {
    return(data.frame())
  }
  extra <- setdiff(names(table), context$header %||% names(table))
  extra <- extra[!vapply(.subset(table, match(extra, names(table))), is_empty_column, NA)]
  if (length(extra) > 0) {
    abort(
      "missing_column", "It has the column ", format_list(extra, "`"), ", which an earlier shard ",
      "lacks, so `.` in the formula is ambiguous."
    )
  }
  shape <- list(names = context$columns, named = TRUE)
  index <- find_columns(names(table), length(table), shape, "read(source)")
  verbatim <- c(
    find_custom_variables(context$predictors, context$kernel),
    find_text_tests(unlist(context$derived))
  )
  columns <- Map(function(column, is_verbatim) {
    if (inherits(column, "POSIXlt")) as.POSIXct(column) else clean_column(column, is_verbatim)
  }, .subset(table, index), context$columns %in% verbatim)
  promote_column_types(new_data_frame(columns), context$prototype)
}

#' Evaluate the formulas, `weights` and `subset` on a data frame from `select_shard_columns()`
#' @return A list of the `read` and `rows` that `assemble_design()` takes.
#' @noRd
evaluate_model_terms <- function(table, context) {
  env <- environment(context$formula)
  rows <- list(
    weights = evaluate_data_argument(context$weights, NULL, table, env, "weights"),
    subset = evaluate_data_argument(context$subset, NULL, table, env, "subset"),
    class_weights = context$class_weights, na_action = context$na_action
  )
  if (!is.null(rows$subset) && !is.logical(rows$subset)) {
    abort_on_shards("`subset` as numbers or names of rows", "Give a logical condition.")
  }
  read <- read_formula(context$formula, table, context$null_space, context$offset, context$kernel)
  if (any(vapply(c(read$frame$kernel, read$frame$null), is_geometry, NA))) {
    abort_on_shards(
      "sf geometry", "Give its coordinates as columns, with `kernel_sphere()` for degrees."
    )
  }
  list(read = replace(read, "implied", list(context$implied)), rows = rows)
}

#' A shard's model frames, with a one-column response not yet encoded
#' @return A list of three frames: `all` the rows, those `selected` by `subset` and `na.action`, and
#'   the `active` ones of positive weight, of which the last two are `NULL` if empty; their
#'   `layout` and `reader`; and the number of `dropped_rows` with a missing value, with any
#'   `missing_counts` from `count_missing_values()`.
#' @noRd
build_shard_frames <- function(table, context) {
  terms <- evaluate_model_terms(table, context)
  frames <- list(all = terms$read$frame)
  check_shard_loss(context$loss %||% choose_default_loss(frames$all$outcome$response))
  training <- tryCatch(
    select_training_rows(terms$read, context, terms$rows),
    representer_error_no_rows = function(error) NULL
  )
  subset <- resolve_subset(terms$rows$subset %||% TRUE, frames$all)
  frames$dropped_rows <- length(subset) - length(training$frame$rows)
  if (frames$dropped_rows > 0) {
    given <- frames$all
    given$outcome$weights <- terms$rows$weights
    response <- terms$read$reader$response
    frames$missing_counts <- count_missing_values(take_frame_rows(given, subset), response)
  }
  if (is.null(training)) {
    return(frames)
  }
  frame <- training$frame
  y <- frame$outcome$response
  if (NCOL(y) > 1) {
    frame$outcome$response <- read_response(training$loss, y, training$reader$response)
  }
  frame$outcome <- combine_weights(frame$outcome, training$loss, NULL)
  active <- (frame$outcome$weights %||% rep(1, NROW(y))) > 0
  ignored <- if (is.numeric(context$class_weights)) names(which(context$class_weights == 0))
  if (length(ignored) > 0) active <- active & !as.character(frame$outcome$response) %in% ignored
  frames$active <- if (all(active)) frame else if (any(active)) take_frame_rows(frame, active)
  c(frames, list(selected = frame, layout = training$layout, reader = training$reader))
}

#' Encode a shard as an `rkhs_design` and apply the `map` of `reduce_chunks()` to it; `NULL` if the
#' shard has no active rows
#' @noRd
map_shard_design <- function(table, context) {
  frame <- build_shard_frames(table, context)$active
  if (is.null(frame)) {
    return(NULL)
  }
  encoding <- context$encoding
  y <- frame$outcome$response
  frame$outcome$response <- if (is.factor(encoding$response)) {
    factor(as.character(y), levels(encoding$response), ordered = is.ordered(encoding$response))
  } else {
    read_response(encoding$loss, y, encoding$reader$response)
  }
  frame$outcome <- combine_weights(frame$outcome, encoding$loss, context$class_weights)
  design <- encode_design(
    frame, encoding, encoding$basis,
    loss = encoding$loss, reader = encoding$reader, global_statistics = encoding$global_statistics
  )
  do.call(context$map, c(list(design), context$map_arguments))
}
