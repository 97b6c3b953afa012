# A closure or formula would serialise its whole enclosing environment with a fit, or, if defined at
# the top level, change with the workspace. These functions copy only its free variables.

#' A copy of the user's variables with these names, enclosed by the environment's top level
#' @param names A character vector.
#' @param own A character vector: probable local variables, which are not copied from the workspace.
#' @param seen A list of functions that are being copied already, to end recursion.
#' @noRd
trim_environment <- function(env, names, own = character(), seen = list()) {
  top <- topenv(env)
  if (length(names) == 0) {
    return(top)
  }
  trimmed <- new.env(parent = top)
  copy <- function(required, from) {
    found <- required[required %in% names(from)]
    # An argument that was never supplied has no value to keep.
    for (name in found) {
      try(assign(name, trim_closure(from[[name]], seen), trimmed), silent = TRUE)
    }
    setdiff(required, found)
  }
  names <- setdiff(names, "...")
  while (!identical(env, top) && !identical(env, emptyenv())) {
    names <- copy(names, env)
    env <- parent.env(env)
  }
  if (identical(top, globalenv())) copy(setdiff(names, own), top)
  if (length(trimmed) == 0) top else trimmed
}

#' The names in an expression, without the fields that follow `$` or `@`
#' @param functions A flag: whether to include the names of functions.
#' @noRd
extract_symbols <- function(expression, functions = FALSE) {
  without_fields <- function(x) {
    if (!is.call(x)) {
      return(x)
    }
    if (identical(x[[1]], quote(`$`)) || identical(x[[1]], quote(`@`))) x[[3]] <- 0
    as.call(lapply(x, without_fields))
  }
  tokens <- all.names(expression)
  if (any(tokens == "$" | tokens == "@")) expression <- without_fields(expression)
  unique.default(all.names(expression, functions)) # `unique = TRUE` takes quadratic time
}

#' A closure that encloses only its free variables. Any other value is returned unchanged.
#' @param seen A list of functions that are being copied already.
#' @noRd
trim_closure <- function(fun, seen = list()) {
  users <- typeof(fun) == "closure" && !isNamespace(environment(fun))
  if (!users || any(vapply(seen, identical, NA, fun))) {
    return(fun)
  }
  code <- as.call(c(as.name("{"), unname(as.list(fun))))
  mentioned <- extract_symbols(code, functions = TRUE)
  # Such a function finds its variables at run time, so any of them may be needed.
  indirect <- c("get", "get0", "mget", "eval", "do.call", "match.fun", "...", "UseMethod")
  if (any(indirect %in% mentioned)) {
    return(fun)
  }
  outside <- setdiff(mentioned, names(formals(fun)))
  words <- all.names(code)
  assigned_first <- outside[c("", words)[match(outside, words)] %in% c("<-", "=", "for")]
  environment(fun) <- trim_environment(environment(fun), outside, assigned_first, c(seen, fun))
  fun
}
