#' Check that `value` is one finite number of at least `lower`
#' @param name A string: the argument's name.
#' @param open,whole Flags: whether `lower` itself is excluded, and whether fractions are.
#' @noRd
check_number <- function(value, name, lower = 0, open = FALSE, whole = FALSE) {
  valid <- is_number(value) && (value > lower || (value == lower && !open))
  if (valid && whole) valid <- value == round(value) && value <= .Machine$integer.max
  if (!valid) {
    abort(
      "argument", "`", name, "` must be one ", if (whole) "whole" else "finite", " number ",
      if (open) "above " else "of at least ", lower, "."
    )
  }
  as.double(value)
}

is_number <- function(value) {
  is.numeric(value) && length(value) == 1 && is.finite(value)
}

#' @param name A string: the argument's name.
#' @param choices A character vector.
#' @noRd
check_choice <- function(value, name, choices) {
  if (!is.character(value) || length(value) != 1 || is.na(match(value, choices))) {
    abort("argument", "`", name, "` must be one of ", format_list(choices), ".")
  }
  value
}

#' Check that `value` is a nonempty subset of `choices`
#' @param cause A string: the error's class.
#' @noRd
check_among <- function(value, name, choices, cause) {
  if (!is.atomic(value) || length(value) == 0 || !all(value %in% choices)) {
    abort(cause, "`", name, "` must be among ", format_list(choices), ".")
  }
  value
}

#' @param digits Any object. `NULL` stands for R's option, as in `print()`.
#' @noRd
check_digits <- function(digits) {
  if (is.null(digits)) {
    return(getOption("digits"))
  }
  if (!is_number(digits) || !digits %in% 1:22) {
    abort("argument", "`digits` must be a whole number from 1 to 22, or NULL.")
  }
  digits
}

#' @param name A string: the argument's name.
#' @noRd
check_flag <- function(value, name) {
  if (!isTRUE(value) && !isFALSE(value)) abort("argument", "`", name, "` must be TRUE or FALSE.")
  value
}

#' @param name A string: the argument's name.
#' @noRd
check_optional_flag <- function(value, name) {
  if (!is.null(value) && !isTRUE(value) && !isFALSE(value)) {
    abort("argument", "`", name, "` must be TRUE, FALSE or NULL.")
  }
  value
}

# Hints for the arguments of other kernel packages.
argument_conversions <- c(
  cost = "Use `lambda = 1 / (2 * cost)`.",
  C = "Use `lambda = 1 / (2 * C)`.",
  gamma = "Use `kernel = kernel_gaussian(1 / sqrt(2 * gamma))`.",
  sigma = paste(
    "For kernlab's sigma use `kernel = kernel_gaussian(1 / sqrt(2 * sigma))`;",
    "for KRLS's, `kernel = kernel_gaussian(sqrt(sigma / 2))`."
  ),
  lengthscale = "It belongs to the kernel: `kernel = kernel_gaussian(lengthscale)`.",
  method = "`criterion` selects the tuning method and `solver` the algorithm; both have defaults.",
  random = "Write random effects in the formula of `fit_additive()`, as in `y ~ s(x) + (1 | g)`.",
  correlation = "Write `ar1(time)` or `ar1(time | g)` in the formula of `fit_additive()`.",
  re.form = "To omit a random term, name it in `exclude`, as in `exclude = \"(1 | g)\"`.",
  allow.new.levels = "A random term always accepts new groups, which get the population value."
)

#' Signal an error if `...` has any argument
#' @param ... Any arguments; they are not evaluated.
#' @noRd
check_no_dots <- function(...) {
  if (...length() == 0) {
    return(invisible())
  }
  given <- setdiff(...names(), c("", NA))
  if (length(given) == 0) abort("argument", "There are too many unnamed arguments.")
  hints <- argument_conversions[intersect(given, names(argument_conversions))]
  abort(
    "argument", "Unknown argument ", format_list(given, "`"), ".",
    paste(c("", hints), collapse = "\n")
  )
}

#' @param package A string: a package in Suggests.
#' @param what A string: what needs it.
#' @noRd
check_installed <- function(package, what) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort("package", what, " needs the package ", package, ". Install it from CRAN.")
  }
}

#' A value, or its default if it is `NULL`
#' @noRd
`%||%` <- function(value, default) {
  if (is.null(value)) default else value
}

check_level <- function(level) {
  if (!is_number(level) || level <= 0 || level >= 1) {
    abort("argument", "`level` must be one number strictly between 0 and 1.")
  }
  level
}
