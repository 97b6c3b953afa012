# Map-reduce over the shards, on the workers of `future::plan()`. This file runs in the user's
# process; R/shards-worker.R runs on the workers.

# A worker returns its result after at most this many shards, which bounds the conditions that it
# buffers.
max_batch_size <- 32

#' The coordinator: an environment with the state that persists between passes
#'
#' * `sources`, `read`: as in `shards()`.
#' * `globals`, `packages`: the variables and packages that the user's functions need on a worker.
#' * `pass_count`: the number of passes started.
#' * `checksums`: a matrix with a column for each shard, from `map_shard()` in the last pass.
#' * `report`, `signals_start`: the progress reporter, and whether workers signal each shard.
#' @param data An `rkhs_shards`.
#' @noRd
new_coordinator <- function(data, control) {
  check_installed("future", "`shards()`")
  coordinator <- new.env(parent = emptyenv())
  coordinator$sources <- data$sources
  coordinator$read <- trim_closure(data$read)
  coordinator$pass_count <- 0
  coordinator$report <- new_progress_reporter(control)
  # The signal costs time, and serves only progress reports and the error for a failed worker.
  coordinator$signals_start <-
    is_progress_enabled(control) || !inherits(future::plan(), "sequential")
  register_globals(coordinator, list(coordinator$read))
  coordinator
}

#' Record the packages and global variables that the workers need to call some functions
#' @param functions A list. Elements other than the user's own functions are ignored.
#' @noRd
register_globals <- function(coordinator, functions) {
  for (fun in Filter(is.function, functions)) {
    if (is.primitive(fun) || isNamespace(environment(fun))) next
    required <- future::getGlobalsAndPackages(quote(fun), environment(), maxSize = Inf)
    names <- intersect(names(required$globals), names(globalenv()))
    coordinator$globals[names] <- mget(names, globalenv())
    coordinator$packages <- union(coordinator$packages, setdiff(required$packages, "representer"))
  }
}

#' One pass: apply `map` to every shard and merge the results
#'
#' The three functions must belong to this package, so that they serialise without an environment.
#' With `context` they form the `task` that a worker receives.
#' @param description A string, for progress reports.
#' @param map A function of one shard's data frame and `context`. It may return `NULL`.
#' @param context A list; see `new_shard_context()`.
#' @param merge An associative function of two results; the first is that of the earlier shards.
#' @param update_context `NULL`, or a function of `context` and the result so far that returns the
#'   context for the remaining shards.
#' @noRd
reduce_shards <- function(coordinator, description, map, context, merge = add_recursively,
                          update_context = NULL) {
  coordinator$pass_count <- coordinator$pass_count + 1
  task <- list(
    map = map, context = context, merge = merge, update_context = update_context,
    is_quiet = coordinator$pass_count > 1
  )
  shard_count <- length(coordinator$sources)
  worker_count <- min(future::nbrOfWorkers(), shard_count)
  checksums <- matrix(NA_real_, 2, shard_count)
  total <- NULL
  for (indices in split_indices(shard_count, worker_count * max_batch_size)) {
    batch_size <- ceiling(length(indices) / worker_count)
    batches <- lapply(split_indices(length(indices), batch_size), function(k) indices[k])
    for (result in run_batches(coordinator, batches, task, description)) {
      checksums[, result$indices] <- result$checksums
      total <- merge_optional(total, result$total, merge)
    }
    task$context <- update_task_context(task, total)
  }
  coordinator$checksums <- checksums
  total
}

#' `merge(a, b)`, with `NULL` as the identity element
#' @noRd
merge_optional <- function(a, b, merge) {
  if (is.null(a) || is.null(b)) a %||% b else merge(a, b)
}

#' A task's context for the shards that follow those merged in `total`
#' @noRd
update_task_context <- function(task, total) {
  if (is.null(task$update_context) || is.null(total)) {
    return(task$context)
  }
  task$update_context(task$context, total)
}

#' The result of `reduce_batch()` for each batch, one future each. Any failure is an error.
#' @param batches A list of integer vectors of shard indices.
#' @noRd
run_batches <- function(coordinator, batches, task, description) {
  seed <- globalenv()$.Random.seed # `read` may draw random numbers in the user's process
  on.exit(restore_seed(seed))
  started <- integer()
  record_start <- function(condition) {
    started <<- union(started, condition$shard)
    coordinator$report(
      paste0("Pass ", coordinator$pass_count, " (", description, ")"),
      paste("shard", condition$shard, "of", length(coordinator$sources))
    )
  }
  start_future <- function(indices) {
    tryCatch(create_future(coordinator, indices, task), error = function(error) {
      abort_future_error(error, coordinator, indices)
    })
  }
  collect_result <- function(future, indices) {
    tryCatch(future::value(future), error = function(error) {
      if (inherits(error, "FutureError")) abort_failed_worker(error, coordinator, indices, started)
      abort_future_error(error, coordinator, indices)
    })
  }
  results <- withCallingHandlers(
    Map(collect_result, lapply(batches, start_future), batches),
    representer_shard_started = record_start
  )
  for (result in results) {
    if (inherits(result, "interrupt")) resume_interrupt(result)
  }
  for (result in results) {
    if (!is.null(result$failure)) abort_shard_failure(result$failure)
  }
  results
}

#' Start a future of `run_batch()`. The user's globals keep their names on the worker, so the
#' arguments take one name of the form that future reserves. future.apply is not used, as it
#' reserves the name `FUN` and turns an interrupt into an error.
#' @param indices An integer vector: the shards of the batch.
#' @noRd
create_future <- function(coordinator, indices, task) {
  batch <- list(
    indices = indices, sources = coordinator$sources[indices],
    checksums = coordinator$checksums[, indices, drop = FALSE]
  )
  task <- c(task, mget(c("read", "signals_start"), coordinator))
  call <- list(run = run_batch, batch = batch, task = task)
  future::future(
    quote(...shard_call$run(...shard_call$batch, ...shard_call$task)),
    substitute = FALSE, envir = globalenv(), seed = NULL, label = "shards",
    globals = c(as.list(coordinator$globals), list(...shard_call = call)),
    packages = coordinator$packages
  )
}

#' Continue an interrupt as R does: signal it to the handlers, then return to the top level
#' @noRd
resume_interrupt <- function(condition) {
  signalCondition(condition)
  invokeRestart("abort")
}

#' @param seed A value of `.Random.seed`, or `NULL` if there was none.
#' @noRd
restore_seed <- function(seed) {
  workspace <- globalenv()
  workspace$.Random.seed <- seed
  if (is.null(seed)) rm(".Random.seed", envir = workspace)
}

#' Signal a worker's error in the user's process, keeping any classes that this package gave it
#' @param failure A list of the shard's `label`, and the error's `message` and `class`.
#' @noRd
abort_shard_failure <- function(failure) {
  causes <- grep("^representer_error_", failure$class, value = TRUE)
  causes <- union("shard", sub("^representer_error_", "", causes))
  abort(causes, "In ", failure$label, ": ", failure$message)
}

#' Signal an error of future's that states its own cause, such as `future.globals.maxSize`
#' @param indices An integer vector: the shards of the failed future.
#' @noRd
abort_future_error <- function(error, coordinator, indices) {
  labels <- format_list(format_shard_labels(coordinator$sources[indices], indices), "")
  abort("shard", "The future for ", labels, " could not be run: ", conditionMessage(error))
}

#' A worker that dies returns nothing, so the error names the last shard that it started
#' @inheritParams abort_future_error
#' @param started An integer vector: the shards that any worker has started.
#' @noRd
abort_failed_worker <- function(error, coordinator, indices, started) {
  has_started <- any(indices %in% started)
  if (has_started) indices <- max(intersect(indices, started))
  labels <- format_list(format_shard_labels(coordinator$sources[indices], indices), "")
  abort(
    "shard", "A worker failed ", if (has_started) "after it had reached " else "while working on ",
    labels, ", so there is no fit.\nIf it has died, call `future::plan()` again to replace it.\n",
    conditionMessage(error)
  )
}
