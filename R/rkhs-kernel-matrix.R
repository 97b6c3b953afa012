#' The kernel matrix
#'
#' `kernel_matrix(kernel, x, z)` has \eqn{k(x_i, z_j)} in row \eqn{i} and column \eqn{j}. It scales
#' nothing and tunes nothing, so lengthscales must be numbers. `kernel_matrix(fit, newdata)` is the
#' matrix that a fit uses, with its scaling and tuned values, between new rows and its training
#' rows.
#'
#' @param kernel A kernel (see [kernels]) or a fit from [fit_rkhs()].
#' @param x,z Vectors, matrices, data frames or, for a custom kernel, lists, with an input in each
#'   row or element. Columns are matched by name if both have names. `z = NULL` stands for `x`.
#' @param newdata New data, as for [predict.rkhs_fit()], or `NULL` for the training rows.
#' @param ... Must be empty.
#' @return A plain numeric matrix.
#' @examples
#' kernel_matrix(kernel_laplace(2), c(0, 1, 3))
#' fit <- fit_ridge(mpg ~ wt + hp, mtcars)
#' dim(kernel_matrix(fit, mtcars[1:2, ]))
#' @export
kernel_matrix <- function(kernel, ...) {
  UseMethod("kernel_matrix")
}

#' @rdname kernel_matrix
#' @export
kernel_matrix.default <- function(kernel, x, z = NULL, ...) {
  check_no_dots(...)
  check_fixed_lengthscales(check_kernel_argument(if (!missing(kernel)) kernel), "kernel_matrix")
  first <- read_sample(x, kernel)
  first$space$kernel <- kernel_linear() # so that a spline kernel, too, counts the levels of `z`
  second <- if (!is.null(z)) read_points(z, first$space, "z")
  layout <- (second %||% first)$space$layout
  for (j in which(vapply(layout$types, `[[`, "", "kind") == "factor")) {
    check_categories(first$points[[j]], layout$variable_names[j], layout$types[[j]]$levels)
  }
  compute_kernel_matrix(
    bind_kernel(kernel, layout), encode_points(first$points, layout),
    if (!is.null(z)) encode_points(second$points, layout)
  )
}

#' @rdname kernel_matrix
#' @export
kernel_matrix.rkhs_fit <- function(kernel, newdata = NULL, ...) {
  check_no_dots(...)
  fit <- check_fit(kernel)
  if (is.null(newdata) && any(fit$layout$gram)) {
    abort("argument", "A fit does not keep its precomputed matrix. Give it as `newdata`.")
  }
  variables <- if (is.null(newdata)) fit$data$kernel else read_newdata(fit, newdata)$kernel
  complete <- which(!is_incomplete_row(variables))
  rows <- encode_inputs(
    lapply(variables, take_rows, complete), fit$layout, strict = !is.null(newdata)
  )
  gram <- compute_kernel_matrix(bind_kernel(fit$kernel, fit$layout), rows, get_training_inputs(fit))
  pad_incomplete_rows(gram, complete, count_variable_rows(variables))
}
