# The `design_shards` type: a design whose rows stay in the shards.

# The size of the sample if no parameter is chosen on it.
min_shard_sample_size <- 100

# A `design_shards` has the `coordinator` of its passes, the workers' `context`, the `sample_design`
# from `build_sample_design()`, and the `sample_size` that was requested for it.
#' @export
build_design.rkhs_shards <- function(data, formula, null_space, # nolint: object_name_linter.
                                     arguments, settings, scale) {
  if (has_argument(arguments, "folds")) {
    abort_on_shards("Cross-validation by `folds`", "Use a `criterion`.")
  }
  if (is_additive_kernel(settings$kernel)) {
    check_additive_shard_arguments(formula, settings)
  } else {
    settings <- restrict_shard_settings(settings)
  }
  check_optional_flag(scale, "scale")
  coordinator <- new_coordinator(data, settings$control)
  header <- read_shard_header(coordinator, "." %in% c(all.vars(formula), all.vars(null_space)))
  context <- new_shard_context(formula, null_space, header, arguments, settings)
  register_globals(coordinator, list_context_functions(context))
  sample_size <- choose_shard_sample_size(settings, scale)
  statistics <- compute_column_statistics(coordinator, context, sample_size)
  context$prototype <- statistics$prototype
  context$imputation <- statistics$imputation
  sample_design <- build_sample_design(
    statistics, c(context, settings["points"]), sample_size, scale
  )
  if (is.null(arguments$na_action) && is.null(context$imputation)) {
    inform_dropped_rows(
      statistics$dropped_rows, statistics$selected_rows, statistics$missing_counts, sample_design
    )
  }
  context$class_weights <- sample_design$class_weights
  design <- list(
    coordinator = coordinator, context = context, sample_design = sample_design,
    sample_size = sample_size
  )
  class(design) <- c("design_shards", "rkhs_design")
  design
}

#' @export
count_rows.design_shards <- function(design) { # nolint: object_name_linter.
  design$sample_design$total_rows
}

# Each shard is a chunk. The design must have been through `set_encoding()`. `description` is for
# progress reports.
#' @export
reduce_chunks.design_shards <- function(design, map, merge, ..., # nolint: object_name_linter.
                                        description = "reading the rows") {
  context <- c(design$context, list(map = map, map_arguments = list(...)))
  reduce_shards(design$coordinator, description, map_shard_design, context, merge)
}

choose_shard_sample_size <- function(settings, scale) {
  if (is_additive_kernel(settings$kernel)) {
    return(max_stored_sample_rows)
  }
  # The default criterion needs a sample too, to estimate the correlation of tied rows.
  uses_default_criterion <- is.null(settings$tuning$df) && length(settings$tuning$lambda) != 1 &&
    resolve_criterion(settings$tuning, loss_squared())$is_default
  needs_sample <- uses_default_criterion || length(list_sampled_choices(settings)) > 0
  size <- if (needs_sample) landmark_sample else min_shard_sample_size
  if (is_scaling_tunable(settings, scale)) max(size, scaling_sample_size) else size
}

#' The names of the unspecified settings, which are chosen on the sample
#' @noRd
list_sampled_choices <- function(settings) {
  has_free_parameter <- function(node) {
    unweighted <- vapply(node$parts, function(part) is.null(part$weight), NA)
    has_free_leaf_parameters(node) || (inherits(node, "kernel_sum") && any(unweighted)) ||
      any(vapply(node$parts, has_free_parameter, NA))
  }
  c(
    if (has_free_parameter(settings$kernel)) "kernel", if (is.null(settings$points)) "landmarks",
    list_unresolved_parameters(settings$loss)
  )
}

#' An `rkhs_design` of the reservoir's rows, with the types, levels and scaling of all rows
#'
#' It also has the `total_rows` and `dropped_rows` of all the shards, the `sample_indices` of the
#' uniform sample among its rows, their `copy_count`, and the `class_weights` as numbers.
#' @param statistics A list from `compute_column_statistics()`.
#' @param context A context, with any landmarks of the user's as its `points`.
#' @noRd
build_sample_design <- function(statistics, context, sample_size, scale) {
  reservoir <- statistics$reservoir
  sample <- extract_reservoir_rows(reservoir, sample_size)
  terms <- evaluate_model_terms(sample$table, context)
  names <- c(names(terms$read$frame$kernel), context$imputation$indicators$name)
  level_counts <- sapply(names, simplify = FALSE, function(name) {
    get_counts <- function(prefix) get_level_totals(reservoir, paste(prefix, name), "count")
    c(get_counts("levels"), get_counts("groups"))
  })
  terms$read$frame$global_statistics <- list(
    rows = statistics$rows, mean = statistics$mean, sd = statistics$sd,
    outliers = statistics$outliers, level_counts = level_counts
  )
  design <- assemble_design(terms$read, context, terms$rows, scale)
  if (identical(context$class_weights, "balanced")) {
    classes <- levels(as_classes(design$outcome$response, design$loss))
    totals <- select_level_totals(get_level_totals(reservoir, "response", "weight"), classes)
    terms$rows$class_weights <- stats::setNames(compute_balancing_factors(totals), classes)
    design <- assemble_design(terms$read, context, terms$rows, scale)
  }
  design$frame$global_statistics <- NULL
  fields <- list(
    total_rows = statistics$rows, dropped_rows = statistics$dropped_rows,
    sample_indices = seq_len(sample$sample_count), copy_count = sample$copy_count,
    class_weights = terms$rows$class_weights
  )
  replace(design, names(fields), fields)
}

#' Add the `encoding` that `map_shard_design()` applies to each shard: the sample design's layout,
#' null space and response levels, with a kernel and a loss
#' @param design A `design_shards`.
#' @noRd
set_encoding <- function(design, kernel, loss) {
  sample_design <- design$sample_design
  design$sample_design$bound <- bind_kernel(kernel, sample_design$layout)
  design$context$encoding <- list(
    layout = sample_design$layout, null = sample_design$null,
    basis = sample_design$basis["transform"], reader = sample_design$reader["response"],
    response = take_rows(sample_design$outcome$response, 0),
    kernel = map_leaves(kernel, trim_leaf_closure), loss = trim_closures(loss)
  )
  design
}
