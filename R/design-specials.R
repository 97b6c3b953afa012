# Recognises the special terms of an additive formula, which other formulas must not have.

# The functions that mark a term as more than parametric.
additive_specials <- c("s", "te", "ti", "t2", "|", "||", "ar1")

#' The name of the function that a call calls, without its package; `""` for anything else
#' @noRd
get_function_name <- function(call) {
  callee <- if (is.call(call)) call[[1]]
  if (is.call(callee) && identical(callee[[1]], quote(`::`))) callee <- callee[[3]]
  if (is.symbol(callee)) as.character(callee) else ""
}

#' Whether a formula comes from `parse_additive_formula()`, which adds the `auxiliary` calls
#' @noRd
is_additive_formula <- function(formula) {
  !is.null(attr(formula, "auxiliary"))
}

#' Raise an error if the formula of another fitting function has a term of `fit_additive()`. A
#' function that the user has defined under such a name is theirs.
#' @param calls A list: the calls of the formula's variables.
#' @noRd
check_no_additive_terms <- function(calls, env) {
  for (call in if (!are_all_symbols(calls)) calls) {
    name <- get_function_name(call)
    is_additive <- if (name %in% c("|", "||")) {
      is.numeric(call[[2]]) || get_function_name(call[[2]]) == "+" || name == "||"
    } else if (name %in% additive_specials) {
      definition <- if (is.symbol(call[[1]])) get0(name, env, "function")
      is.null(definition) || isNamespace(environment(definition))
    }
    if (isTRUE(is_additive)) {
      abort(
        "formula", "The formula has the term `", deparse1(call), "`, which only `fit_additive()` ",
        "takes.\nUse that function, or give the variables plainly and choose a `kernel`."
      )
    }
  }
}
