# An additive model on shards. Its tuning is that of a design in memory, in which each sum over the
# rows is a pass. This file has the checks, the plan, and the sums for the stored fit.

#' @export
read_dot_data.rkhs_shards <- function(data) { # nolint: object_name_linter.
  build_header_template(read_shard_header(new_coordinator(data, rkhs_control()), TRUE))
}

#' Reject the unsupported terms and settings that can be recognised before any shard is read
#' @param formula The `formula` from `parse_additive_formula()`.
#' @noRd
check_additive_shard_arguments <- function(formula, settings) {
  if (length(attr(formula, "auxiliary")) > 0) {
    abort_on_shards("`ar1()`", "Remove the term, or fit a data frame.")
  }
  if ("strata" %in% vapply(get_variable_calls(terms.formula(formula)), get_function_name, "")) {
    abort_on_shards("`strata()`, which is a term of the Cox loss,")
  }
  loss <- settings$loss %||% loss_squared()
  if (loss$is_survival) abort_on_shards(paste("The", loss$name, "loss"))
  settings$tuning <- resolve_criterion(settings$tuning, loss_squared())
  check_additive_lambda(settings$tuning)
  if (loss$is_robust || loss$needs_calibration) {
    abort_additive_shards(paste("the", loss$name, "loss"))
  }
  cause <- find_iterative_cause(settings, list(loss = loss_squared()))
  if (!is.null(cause)) abort_additive_shards(cause)
}

#' @param cause A string that names a loss or an argument.
#' @noRd
abort_additive_shards <- function(cause) {
  abort(
    "unsupported", "With `shards()`, `fit_additive()` does not support ", cause, ".\nIt needs the ",
    "squared, two-class logistic or a family loss, with `criterion = \"reml\"` or one `lambda`."
  )
}

#' A `plan_additive_shards`: a `plan_additive` whose `design` is a `design_shards`
#' @noRd
plan_additive_shard_tuning <- function(design, settings) {
  sample_design <- design$sample_design
  settings$tuning <- resolve_criterion(settings$tuning, sample_design$loss)
  cause <- find_iterative_cause(settings, sample_design)
  if (!is.null(cause)) abort_additive_shards(cause)
  settings$loss <- sample_design$loss <- resolve_defaults(sample_design$loss, sample_design, NULL)
  check_shard_problem(sample_design, settings)
  design <- set_encoding(design, settings$kernel, settings$loss)
  summary <- summarise_additive_shards(design)
  design <- add_global_statistics(design, FALSE, summary$totals)
  sample <- build_additive_shard_sample(design, summary$reservoir)
  plan <- list(design = design, settings = settings)
  plan$model <- new_additive_model(
    design, sample, settings, summary$summaries, max(design$coordinator$checksums[1, ])
  )
  if (settings$tuning$is_default) plan$copies <- discount_shard_copies(design, sample)
  class(plan) <- c("plan_additive_shards", "plan_additive", "rkhs_tuning_plan")
  plan
}

# The `design` of the path is the sample design, as in a `path_shards`.
#' @export
run_tuning.plan_additive_shards <- function(plan) { # nolint: object_name_linter.
  result <- NextMethod()
  sample_design <- plan$design$sample_design
  if (needs_finer_basis(replace(plan, "design", list(sample_design)), result$results)) {
    tuned <- format(normalise_variances(result$results)$lambda, digits = 3)
    abort_additive_shards(paste0("a `lambda` so far below the ", tuned, " that REML selects"))
  }
  result$path[c("design", "sharded_design")] <- list(sample_design, plan$design)
  class(result$path) <- c("path_additive_shards", class(result$path))
  result
}

# The result also has the `summary` for the stored fit.
#' @export
summarise_additive_rows.design_shards <- function(state, model, # nolint: object_name_linter.
                                                  lambda) {
  penalty <- sum(state$coefficients * multiply_band(state$penalty, state$coefficients))
  totals <- new_fit_totals(model$design$sample_design, model$loss, 2 * (state$objective - penalty))
  rows <- sum_over_rows(
    model, summarise_additive_chunk, model$basis, state$coefficients, state$quadratic$origin,
    trim_closures(model$loss), totals,
    merge = merge_additive_chunks
  )
  list(
    loss = rows$loss, alpha = NULL, fitted = NULL, dispersion = model$dispersion,
    sums = if (!is_quadratic(model$loss)) rows$sums[c("pearson", "score_squares", "working")],
    max_step = rows$max_step, summary = rows["sums"]
  )
}

#' One shard's `loss`, `max_step`, and terms in the `sums` of a finished fit
#' @param coefficients,origin Numeric vectors: the solution, and the start of the last Newton step.
#' @param totals A list from `new_fit_totals()`.
#' @noRd
summarise_additive_chunk <- function(chunk, basis, coefficients, origin, loss, totals) {
  link <- as.matrix(compute_chunk_link(chunk, transform_rows(basis, coefficients)))
  list(
    loss = differentiate_chunk_loss(chunk, link[, 1])$loss,
    max_step = measure_last_step(chunk, basis, coefficients - origin),
    sums = if (is_quadratic(loss)) {
      compute_response_sums(chunk$design, totals$centre)
    } else {
      summarise_shard_fit(chunk$design, loss, chunk$spec, link, totals)
    }
  )
}

merge_additive_chunks <- function(a, b) {
  replace(add_recursively(a, b), "max_step", max(a$max_step, b$max_step))
}

#' @export
sum_parameter_scores.path_additive_shards <- function(path, solution, loss) { # nolint
  model <- solution$state$model
  raw <- transform_rows(model$basis, solution$state$coefficients)
  sum_over_rows(model, compute_chunk_parameter_score, raw, model$start, trim_closures(loss))
}

#' One shard's `summarise_parameter_score()`
#' @param start A numeric vector: the null-space coefficients that `raw` excludes.
#' @noRd
compute_chunk_parameter_score <- function(chunk, raw, start, loss) {
  link <- compute_chunk_link(chunk, raw) + compute_start_offset(chunk$design, start)
  summarise_parameter_score(loss, chunk$design, link)
}

#' @export
new_rkhs_fit.path_additive_shards <- function(path, result) { # nolint: object_name_linter.
  path$design$active <- NULL
  class(path) <- class(path)[-1] # `NextMethod()` would not pass the modified `path`
  add_shard_summary(new_rkhs_fit(path, result), path$sharded_design, result)
}
