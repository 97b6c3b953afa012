#' Functions in a reproducing kernel Hilbert space
#'
#' `rkhs_function()` makes \eqn{f = \sum_j c_j k(\cdot, z_j)}{f = sum_j c_j k(., z_j)} from centres
#' \eqn{z_j} and coefficients \eqn{c_j}. The result is an R function: call it on new inputs, plot
#' it, add it to others and multiply it by numbers. `as_rkhs_function(fit)` is a fit's penalised
#' part \eqn{g}, without its null space or offset, as a function of the raw predictors.
#'
#' `mean_embedding()` is the function whose centres are a sample and whose coefficients are
#' \eqn{1 / n}. Its inner product with any \eqn{f} is the sample mean of \eqn{f}, and the distance
#' between two embeddings is the maximum mean discrepancy; see [mmd_test()].
#'
#' @section Sharing a space:
#' Functions can be added, or have an inner product, only if their kernels agree. A kernel given
#' here sees the inputs in their own units, whereas a fit may standardise them or transform them by
#' its formula. To make a function in the space of a fit, or of another function, give that object
#' as the `kernel`. Columns are matched by name if both sides have names, and otherwise by position.
#'
#' Spline kernels have a seminorm, which is finite only for coefficients that are orthogonal to the
#' kernel's null space; see [rkhs_norm()]. They have no mean embedding. [kernel_precomputed()] has
#' no functions, since it cannot be evaluated at a new point.
#'
#' @param kernel A kernel (see [kernels]), a fit or an `rkhs_function`. `rkhs_function()` needs
#'   numbers for lengthscales; `mean_embedding()` takes the [median distance][kernel_pca] for any
#'   that are left open.
#' @param centers A vector, matrix, data frame or, for a custom kernel, list, with an input in each
#'   row or element.
#' @param coefficients A numeric vector with a value for each centre, or one number for all.
#' @param x For `mean_embedding()`, a sample in the form of `centers`. For `as_rkhs_function()`, a
#'   fit or a [mercer_expansion()].
#' @param weights A numeric vector, scaled here to sum to 1, or `NULL` for equal weights.
#' @param e1,e2 Two functions for `+` and `-`; a function and a number for `*` and `/`.
#' @return A function of class `rkhs_function`. It takes inputs as [predict.rkhs_fit()] does, and
#'   returns a number for each, or `NA` where one has a missing value. `f$kernel`, `f$centers` and
#'   `f$coefficients` (or `coef(f)`) give its parts; a fit's centres are its training rows
#'   of positive weight, after any transformation by the formula.
#'
#'   `as_rkhs_function()` returns a named list of functions if there are several: one for each
#'   response, quantile, class, pair of classes or eigenvalue.
#' @seealso [rkhs_inner()], [rkhs_project()], [rkhs_objective()], [plot.rkhs_function()] and
#'   `vignette("theorem", "representer")`.
#' @examples
#' k <- kernel_gaussian(0.5)
#' f <- rkhs_function(k, c(0, 1, 2), c(1, -1, 0.5))
#' f(c(0.25, 1.5))
#' plot(2 * f - rkhs_function(k, 3))
#'
#' fit <- fit_ridge(dist ~ speed, cars)
#' g <- as_rkhs_function(fit)
#' g(21) + coef(fit, "null")
#' predict(fit, data.frame(speed = 21))
#' rkhs_inner(g, rkhs_function(fit, 21))
#'
#' long <- faithful$eruptions > 3
#' rkhs_norm(mean_embedding(faithful$waiting[long], kernel_gaussian(5)) -
#'   mean_embedding(faithful$waiting[!long], kernel_gaussian(5)))
#' @export
rkhs_function <- function(kernel, centers, coefficients = 1) {
  sample <- read_function_sample(centers, if (!missing(kernel)) kernel, "centers")
  check_fixed_lengthscales(sample$space$kernel, "rkhs_function")
  n <- count_variable_rows(sample$points)
  if (is.atomic(coefficients) && length(coefficients) == 1) coefficients <- rep(coefficients, n)
  coefficients <- as_finite_row_values(coefficients, "coefficients", n, "`centers`")
  part <- new_part(sample$space, sample$points, copy_columns(coefficients))
  new_rkhs_function(sample$space, list(part))
}

#' @rdname rkhs_function
#' @export
mean_embedding <- function(x, kernel = kernel_gaussian(), weights = NULL) {
  sample <- read_function_sample(x, kernel, "x")
  check_no_spline_kernel(sample$space$kernel, "mean embedding")
  masses <- read_sample_weights(weights, count_variable_rows(sample$points))
  masses <- masses / max(masses)
  space <- resolve_median_lengthscales(sample, masses)$space
  new_rkhs_function(space, list(new_part(space, sample$points, masses / sum(masses))))
}

#' @rdname rkhs_function
#' @export
as_rkhs_function <- function(x) {
  if (missing(x) || !inherits(x, c("rkhs_fit", "rkhs_mercer", "rkhs_function"))) {
    abort("argument", "`x` must be a fit from `fit_rkhs()`, or come from `mercer_expansion()`.")
  }
  if (inherits(x, "rkhs_function")) {
    return(x)
  }
  if (inherits(x, "rkhs_mercer")) {
    return(extract_eigenfunctions(x))
  }
  functions <- extract_fit_functions(check_fit(x))
  if (length(functions) == 1) functions[[1]] else functions
}

#' The sample of inputs `x` in the space of `kernel`, which may be a kernel, fit or function
#' @noRd
read_function_sample <- function(x, kernel, argument) {
  sample <- if (inherits(kernel, "rkhs_function")) {
    read_points(x, get_function_state(kernel)$space, argument)
  } else if (inherits(kernel, "rkhs_fit")) {
    read_points(x, get_fit_space(check_fit(kernel)), argument)
  } else {
    read_sample(x, check_no_precomputed_kernel(check_kernel_argument(kernel)), argument)
  }
  check_rows(sample, 1, argument)
}

#' @param parts A list of parts; see R/rkhs-parts.R.
#' @noRd
new_rkhs_function <- function(space, parts) {
  state <- list(space = space, parts = parts)
  f <- function(x) evaluate_function(state, x)
  environment(f) <- list2env(list(state = state), parent = topenv())
  attributes(f) <- list(class = c("rkhs_function", "function"))
  f
}

#' The body of every `rkhs_function`. Saved functions call it by this name.
#' @noRd
evaluate_function <- function(state, x) {
  if (missing(x)) abort("argument", "`x` is missing.")
  state <- upgrade_state(state)
  as.vector(evaluate_at_inputs(x, state$space, "x", function(points) evaluate_state(state, points)))
}

#' @param argument A string: its name.
#' @noRd
get_function_state <- function(f, argument = "f") {
  if (missing(f) || !inherits(f, c("rkhs_function", "rkhs_fit"))) {
    abort("argument", "`", argument, "` must come from `rkhs_function()`, or be a fit.")
  }
  f <- as_rkhs_function(f)
  if (is.list(f)) {
    abort(
      "argument", "`", argument, "` has several functions: ", format_list(names(f)),
      ". Choose one from `as_rkhs_function()`."
    )
  }
  upgrade_state(environment(f)$state)
}

#' The state of a function that 0.6.1 or earlier may have saved, with current field names
#' @noRd
upgrade_state <- function(state) {
  upgrade_record <- function(record) {
    record$space <- rename_fields(
      upgrade_encoding(record$space), c(open = "allows_new_levels", models = "time_prototypes")
    )
    rename_fields(record, c(slack = "error_bound", shape = "representation"))
  }
  state$parts <- lapply(state$parts, upgrade_record)
  upgrade_record(state)
}

#' @export
`$.rkhs_function` <- function(x, name) {
  state <- get_function_state(x)
  fields <- c("kernel", "coefficients", "centers")
  field <- fields[pmatch(sub("^centres$", "centers", name), fields)]
  switch(check_choice(field, "$", fields),
    kernel = state$space$kernel,
    coefficients = merge_parts(state$parts, state$space)$coefficients,
    centers = get_public_centers(state)
  )
}

#' @export
`[[.rkhs_function` <- `$.rkhs_function`

#' A function's centres in the form of its inputs, without the columns that its kernel ignores
#' @noRd
get_public_centers <- function(state) {
  space <- state$space
  centers <- collect_centers(state)
  used <- space$layout$used & !is_indicator_column(space$layout)
  if (!all(used)) {
    columns <- mask_imputed_values(split_variables(centers), space$layout)
    return(new_data_frame(stats::setNames(columns, space$layout$names)[used]))
  }
  is_single_input <- identical(names(centers), "x") && !is.null(space$reader$shape)
  if (is_single_input) centers[[1]] else new_data_frame(centers)
}

#' The centres of all of a function's parts, with date and time classes restored
#' @noRd
collect_centers <- function(state) {
  Map(
    restore_time_class, merge_parts(state$parts, state$space)$centers, state$space$time_prototypes
  )
}

#' @export
coef.rkhs_function <- function(object, ...) {
  object$coefficients
}

#' @export
predict.rkhs_function <- function(object, newdata, ...) {
  check_no_dots(...)
  object(newdata)
}

#' @export
print.rkhs_function <- function(x, digits = 4, ...) {
  state <- get_function_state(x)
  layout <- state$space$layout
  names <- layout$names[layout$used & !is_indicator_column(layout)]
  inputs <- if (layout$named) format_list(names, "") else format_count(length(names), "input")
  plus <- if (length(filter_parts(state$parts, "polynomial")) > 0) ", plus a polynomial"
  writeLines(strwrap(exdent = 2, c(
    paste0("RKHS function of ", inputs, ", with ", format_count(sum(coef(x) != 0), "centre"), plus),
    paste("Kernel:", format_space(state$space, digits))
  )))
  invisible(x)
}

#' The eigenfunctions of an `rkhs_mercer`, as a named list of `rkhs_function`s
#' @noRd
extract_eigenfunctions <- function(mercer) {
  expansion <- mercer$expansion
  space <- expansion$space
  check_no_precomputed_kernel(space$kernel)
  lapply(asplit(expansion$coefficients, 2), function(coefficients) {
    new_rkhs_function(space, list(new_part(space, expansion$centers, as.vector(coefficients))))
  })
}
