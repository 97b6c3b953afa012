# Validates the response and the terms of a model for its loss.

choose_default_loss <- function(y) {
  if (is.factor(y) || is.character(y)) {
    loss_logistic()
  } else if (inherits(y, "Surv")) {
    loss_cox()
  } else {
    loss_squared()
  }
}

#' Validate the response, and convert it to a numeric vector or matrix, or to a factor
#' @param name A string: the response's name in messages.
#' @param n A count: the rows of the whole data, of which `y` may be a sample.
#' @noRd
read_response <- function(loss, y, name, n = NROW(y)) {
  UseMethod("read_response")
}

#' @export
read_response.rkhs_loss <- function(loss, y, name, n = NROW(y)) {
  is_numeric <- is.numeric(y) || is.logical(y) || inherits(y, "difftime")
  if (!is_numeric || inherits(y, "Surv") || length(dim(y)) > 2 || NCOL(y) == 0) {
    abort_response_type(loss, y, name, "a numeric response")
  }
  if (NCOL(y) == 1) {
    return(as.double(y))
  }
  if (!is_quadratic(loss)) abort_response_type(loss, y, name, "one numeric response")
  matrix(as.double(y), nrow(y), dimnames = list(NULL, complete_names(colnames(y), ncol(y), "y")))
}

#' Transform the response of the selected rows, given their weights
#' @param outcome A list from `combine_weights()`.
#' @noRd
prepare_response <- function(loss, outcome) {
  UseMethod("prepare_response")
}

#' @export
prepare_response.rkhs_loss <- function(loss, outcome) {
  outcome$response
}

#' Validate the model's terms for a loss
#' @param read A list of a `reader` and its `frame`; see `read_formula()`.
#' @noRd
check_loss_terms <- function(loss, read) {
  UseMethod("check_loss_terms")
}

#' @export
check_loss_terms.rkhs_loss <- function(loss, read) {
  invisible()
}

#' The indices of the null space's columns that a loss cannot identify, or `NULL`
#' @param outcome A list: the outcome on the rows of positive weight.
#' @param columns A numeric matrix from `build_null_matrix()`.
#' @noRd
find_unidentified_columns <- function(loss, outcome, columns) {
  UseMethod("find_unidentified_columns")
}

#' @export
find_unidentified_columns.rkhs_loss <- function(loss, outcome, columns) { # nolint
  NULL
}

#' @param name,expected Strings: the name of the response `y`, and the type that the loss needs.
#' @noRd
abort_response_type <- function(loss, y, name, expected) {
  # Show the first value that is not a number: it is why `read.csv()` kept the column as text.
  if (is.character(y)) y <- y[which.max(is.na(suppressWarnings(as.double(y))) & !is.na(y))]
  abort(
    "response", "The ", loss$name, " loss needs ", expected, ", but `", name, "` is ",
    if (is.character(y)) paste("text, such as", format_list(y[1])) else paste("a", class(y)[1]), "."
  )
}

#' @param size A number: the magnitude of the response less any offset.
#' @noRd
abort_response_size <- function(size) {
  abort(
    "response", "The response, less any offset, has values of about ", format(size, digits = 1),
    ", at which the arithmetic would overflow or underflow. Rescale it."
  )
}
