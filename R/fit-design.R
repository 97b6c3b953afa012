# Builds an `rkhs_design` from the user's data: the steps that need the kernel and the loss.

#' The names of the responses that each have their own lambda, or `NULL` if there is one
#' @param y A vector or matrix from `extract_outcome()`.
#' @noRd
get_response_names <- function(y, loss) {
  if (!is_quadratic(loss)) {
    return(name_quantiles(loss))
  }
  largest <- max(y, -min(y))
  if (largest > 1e290) abort_response_size(largest)
  dimnames(y)[[2]]
}

#' Build the design of a formula. The class of `data` selects the method.
#' @param data The `data` argument of `fit_rkhs()`.
#' @param formula,null_space,scale As in `fit_rkhs()`.
#' @param arguments A list of `class_weights`, `na_action`, the unevaluated `expressions` of
#'   `weights`, `subset`, `offset` and `folds`, and the `env` that binds those four arguments.
#' @return An `rkhs_design`.
#' @noRd
build_design <- function(data, formula, null_space, arguments, settings, scale) {
  UseMethod("build_design")
}

#' @export
build_design.default <- function(data, formula, null_space, arguments, settings, scale) {
  data <- as_model_data(data)
  evaluate <- function(name) {
    expression <- arguments$expressions[[name]]
    if (!is.null(expression)) {
      evaluate_data_argument(expression, arguments$env[[name]], data, environment(formula), name)
    }
  }
  folds <- evaluate("folds")
  rows <- list(
    weights = evaluate("weights"), subset = evaluate("subset"), folds = folds,
    class_weights = arguments$class_weights, na_action = arguments$na_action
  )
  offset <- arguments$expressions$offset
  if (!refers_to_columns(offset, data)) offset <- evaluate("offset")
  read <- read_formula(formula, data, null_space, offset, settings$kernel, settings$loss)
  assemble_design(read, settings, rows, scale)
}

#' Select the rows, encode the response and the inputs, and build the null space
#' @param read A list from `read_formula()` or `read_xy()`.
#' @param rows A list of the user's `weights`, `class_weights`, `subset`, `folds` and `na_action`.
#' @param scale `TRUE`, `FALSE` or `NULL`.
#' @return An `rkhs_design`.
#' @noRd
assemble_design <- function(read, settings, rows, scale) {
  read <- read_geometry(read, find_custom_variables(read$reader$kernel, settings$kernel))
  geographic_kernel <- build_geographic_kernel(read, settings)
  if (!is.null(geographic_kernel)) settings$kernel <- geographic_kernel
  kept <- select_training_rows(read, settings, rows)
  frame <- kept$frame
  loss <- kept$loss
  reader <- kept$reader
  if (kept$plain) {
    frame$outcome$response <- read_response(
      loss, frame$outcome$response, reader$response, count_total_rows(frame)
    )
  }
  frame$outcome <- combine_weights(frame$outcome, loss, rows$class_weights)
  frame$outcome$response <- prepare_response(loss, frame$outcome)
  loss$floors_zeros <- needs_zero_floor(loss, frame$outcome)

  active <- find_active_rows(frame$outcome$weights)
  if (!is.null(kept$layout$is_partial)) {
    imputation <- plan_imputation(kept, take_frame_rows(frame, active %||% TRUE), settings$kernel)
    kept <- apply_imputation(replace(kept, "frame", list(frame)), imputation, settings$kernel)
    frame <- kept$frame
    reader <- kept$reader
  }
  training <- if (is.null(active)) frame else take_frame_rows(frame, active)
  learned <- learn_inputs(
    training, kept$layout, check_optional_flag(scale, "scale"),
    identical(settings$solver, "landmark")
  )
  learned$layout <- pool_geometry_scales(learned$layout, reader$geometry)
  bound <- bind_kernel(settings$kernel, learned$layout)
  learned <- winsorize_spline_inputs(learned, bound, settings$solver)
  is_additive_model <- is_additive_kernel(settings$kernel)
  space <- if (is_additive_model) {
    learn_additive_null_space(settings$kernel, reader, training, learned)
  } else {
    learn_null_space(reader, training, learned, bound$base_kernels)
  }
  build_basis <- if (is_additive_model) build_additive_null_basis else build_null_basis
  unidentified <- find_unidentified_columns(loss, training$outcome, space$columns)
  if (!is.null(unidentified)) space <- mark_unidentified_columns(space, unidentified)
  response <- extract_outcome(training)
  design <- new_rkhs_design(
    y = response$y, weights = response$weights, outcome = response$outcome,
    inputs = learned$inputs, null_variables = training$null,
    basis = build_basis(space$null, space$columns, response$weights), layout = learned$layout,
    null = space$null, bound = bound, loss = loss,
    responses = get_response_names(response$y, loss), reader = reader, frame = frame,
    active = active, sources = read$sources, given_rows = length(read$frame$rows),
    given_folds = rows$folds, geographic_kernel = geographic_kernel
  )
  if (!is.null(settings$points)) design$centers <- read_centers(settings$points, design)
  if (!is.null(frame$na_action) && is.null(rows$na_action) && is.null(reader$imputation)) {
    selected <- resolve_subset(rows$subset %||% TRUE, read$frame)
    inform_dropped_rows(
      length(frame$na_action), length(selected),
      count_missing_values(take_frame_rows(kept$given_frame, selected), reader$response), design
    )
  }
  design
}

#' Apply `subset` and `na.action`. Under `na.pass` the predictors keep their missing values and the
#' layout `is_partial`, unless `settings` has the `imputation` that sharded data have learned.
#' @return A list of the `frame`, `reader`, `loss` and `layout`; the `given_frame` of all rows; and
#'   whether the response is `plain` (not yet encoded by the loss).
#' @noRd
select_training_rows <- function(read, settings, rows) {
  frame <- read$frame
  n <- length(frame$rows)
  loss <- settings$loss %||% choose_default_loss(frame$outcome$response)
  # The classes of a response depend on the selected rows, so it is encoded later where possible.
  y <- frame$outcome$response
  plain <- is.atomic(y) && length(dim(y)) <= 2 && !inherits(y, "Surv")
  if (!plain) frame$outcome$response <- read_response(loss, y, read$reader$response)
  check_loss_terms(loss, read)
  if (!loss$has_intercept) {
    read$reader$intercept <- TRUE # for the solver and the contrasts; see `drop_intercept()`
  }
  check_lengths(c(frame$kernel, frame$null), n, paste0("the response `", read$reader$response, "`"))
  if (!is.null(rows$weights)) frame$outcome$weights <- as_row_values(rows$weights, "weights", n)
  layout <- new_layout(
    frame$kernel, settings$kernel, read$reader$shape$named %||% TRUE,
    read$reader$excluded_variables, is_partial = is_na_pass(rows$na_action)
  )
  frame$kernel <- zero_unused_columns(frame$kernel, layout)
  kept <- list(
    frame = select_rows(frame, rows$subset, rows$na_action), given_frame = frame,
    reader = read$reader, loss = loss, layout = layout, plain = plain
  )
  check_no_identifiers(kept$frame$kernel, read$implied)
  kept <- move_factors_to_null_space(kept, settings$kernel)
  imputation <- settings$imputation
  if (is.null(imputation)) kept else apply_imputation(kept, imputation, settings$kernel)
}
