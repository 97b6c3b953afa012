# Splits a formula into its response, predictors and offsets.
#
# terms() takes time and memory quadratic in the variables, so it sees only representatives of a
# wide formula's columns. R nests a sum as deep as it is long, and readRDS() overflows the stack at
# about 15,000 terms, so a long sum is stored in groups.

max_expanded_columns <- 100
max_sum_terms <- 1000

#' Split a formula with a response
#' @param candidates A data frame from `find_dot_columns()`, or `NULL`.
#' @return A list of the `formula` with any `.` expanded, whether it has an `intercept`, and named
#'   lists of the calls of its `response`, `kernel` and `offsets`.
#' @noRd
split_formula <- function(formula, candidates) {
  columns <- names(candidates)
  if (!is_additive_formula(formula) && is_wide_sum(formula)) {
    columns <- all.vars(formula[[3]], unique = FALSE)
    candidates <- new_header(columns)
    formula[[3]] <- quote(.)
  }
  runs <- if (length(columns) > max_expanded_columns) group_dot_columns(formula, columns)
  if (!is.null(runs)) candidates <- candidates[names(runs)]
  terms <- with_cause(
    terms.formula(formula, data = candidates), "formula", "The formula is invalid"
  )
  calls <- get_variable_calls(terms)
  if (!is_additive_formula(formula)) {
    check_no_additive_terms(calls[-1], environment(formula))
    check_main_effects(terms)
  }
  used <- .rowSums(attr(terms, "factors"), length(calls), length(attr(terms, "order"))) > 0
  parts <- list(
    formula = terms, response = calls[1], kernel = calls[c(FALSE, used[-1])],
    offsets = calls[attr(terms, "offset")], intercept = attr(terms, "intercept") == 1
  )
  if (!is.null(runs) || length(calls) > max_sum_terms) {
    parts$kernel <- name_calls(do.call(c, lapply(unname(parts$kernel), function(call) {
      (if (is.symbol(call)) runs[[as.character(call)]]) %||% list(call)
    })))
    parts$formula[[3]] <- build_sum_call(c(parts$kernel, parts$offsets, if (!parts$intercept) 0))
  }
  parts
}

#' Whether the right-hand side is a long sum of distinct names, and so equivalent to a `.`
#' @noRd
is_wide_sum <- function(formula) {
  tokens <- all.names(.subset2(formula, 3))
  if (length(tokens) <= 2 * max_expanded_columns) {
    return(FALSE)
  }
  names <- all.vars(formula[[3]], unique = FALSE)
  # With one `+` fewer than names and no other function, there is no constant or unary operator.
  sum(tokens == "+") == length(names) - 1 && length(tokens) < 2 * length(names) &&
    are_unique_names(c(".", all.vars(formula[[2]]), names))
}

#' Group the columns of a wide `.` into runs. Adjacent columns that the formula does not name are
#' interchangeable, so `terms()` needs only two of them, which is enough to detect an interaction.
#' @param names A character vector or `NULL`: the columns that `.` stands for.
#' @return A list of lists of symbols, each named by its first symbol; `NULL` for invalid names.
#' @noRd
group_dot_columns <- function(formula, names) {
  if (!are_unique_names(names) || !all(validEnc(names))) {
    return(NULL)
  }
  index <- seq_along(names)
  starts_run <- index - cummax(index * (names %in% all.vars(formula, unique = FALSE))) <= 2
  `names<-`(split(lapply(names, as.name), cumsum(starts_run)), names[starts_run])
}

check_main_effects <- function(terms) {
  interactions <- attr(terms, "term.labels")[attr(terms, "order") > 1]
  if (length(interactions) > 0) {
    abort(
      "formula", "The formula has the interaction ", format_list(interactions, "`"),
      ", but the kernel ",
      "decides how predictors interact.\nJoin them with `+`, write a product as `I(a * b)`, or ",
      "put the term in `null_space`."
    )
  }
  if (length(attr(terms, "term.labels")) == 0) {
    abort("no_predictors", "The formula has no predictors.")
  }
}

#' The call that adds `terms`, nested in groups of at most `max_sum_terms`
#' @param terms A list of names or calls.
#' @noRd
build_sum_call <- function(terms) {
  if (length(terms) > max_sum_terms) {
    groups <- split_indices(length(terms), max_sum_terms)
    terms <- lapply(groups, function(indices) build_sum_call(terms[indices]))
  }
  sum <- terms[[1]]
  for (term in terms[-1]) sum <- call("+", sum, term)
  sum
}
