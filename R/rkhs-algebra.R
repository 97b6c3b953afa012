# Sums and multiples of functions.

#' @rdname rkhs_function
#' @export
Ops.rkhs_function <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter.
  operands <- if (missing(e2)) list(e1) else list(e1, e2)
  kinds <- vapply(operands, function(operand) {
    if (inherits(operand, "rkhs_function")) "f" else if (is_number(operand)) "c" else "other"
  }, "")
  result <- switch(paste(c(operator, kinds), collapse = " "),
    "+ f" = e1,
    "- f" = scale_rkhs_function(e1, -1),
    "+ f f" = add_rkhs_functions(e1, e2),
    "- f f" = add_rkhs_functions(e1, scale_rkhs_function(e2, -1)),
    "* c f" = scale_rkhs_function(e2, e1),
    "* f c" = scale_rkhs_function(e1, e2),
    "/ f c" = if (e2 != 0) scale_rkhs_function(e1, 1 / e2)
  )
  result %||% abort(
    "argument", "Functions in an RKHS combine only as `f + g`, `f - g`, `-f`, or with a finite ",
    "number that multiplies or divides `f`.",
    if (any(vapply(operands, inherits, NA, "rkhs_fit"))) {
      "\nFor a fit's penalised part, use `as_rkhs_function()`."
    }
  )
}

scale_rkhs_function <- function(f, factor) {
  state <- get_function_state(f)
  new_rkhs_function(state$space, lapply(state$parts, scale_part, as.double(factor)))
}

#' Equal centres, unless they are lists, are merged, so that opposite terms cancel exactly.
#' @noRd
add_rkhs_functions <- function(f, g) {
  states <- list(get_function_state(f), get_function_state(g))
  space <- find_common_space(states[[1]]$space, states[[2]]$space)
  parts <- c(states[[1]]$parts, states[[2]]$parts)
  is_kernel_form <- vapply(parts, `[[`, "", "form") == "kernel"
  merged <- if (any(is_kernel_form)) list(merge_parts(parts[is_kernel_form], space))
  new_rkhs_function(space, c(parts[!is_kernel_form], merged))
}
