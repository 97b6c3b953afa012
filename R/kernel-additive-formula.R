# Translates the formula of `fit_additive()`. Its smooth and random terms become the `terms` of a
# `kernel_additive`, and the rest its null space.

#' Translate an additive formula into the arguments of `build_design()`
#' @param data The `data` argument, whose columns `.` stands for.
#' @param null_space A one-sided formula of further parametric terms.
#' @return A list of the `expanded` formula, without a `.`; the `formula` of the kernel's variables;
#'   the `null_space`; and the `kernel`.
#' @noRd
parse_additive_formula <- function(formula, data, null_space = ~1) {
  if (!inherits(formula, "formula") || length(formula) != 3) {
    abort("formula", "`formula` must be a formula with a response, as in `y ~ s(x)`.")
  }
  check_random_parentheses(formula)
  env <- environment(formula)
  terms <- expand_additive_formula(formula, data)
  calls <- get_variable_calls(terms)
  functions <- vapply(calls, get_function_name, "")
  is_special <- functions %in% c(additive_specials, "strata")
  members <- lapply(seq_along(attr(terms, "order")), function(k) {
    which(attr(terms, "factors")[, k] > 0)
  })
  has_special <- vapply(members, function(index) any(is_special[index]), NA)
  check_additive_interactions(attr(terms, "term.labels")[has_special & lengths(members) > 1])
  specials <- unlist(members[has_special])
  select_calls <- function(names) unname(calls[specials[functions[specials] %in% names]])
  parsed <- do.call(c, lapply(
    select_calls(setdiff(additive_specials, "ar1")), parse_penalised_term, env
  ))
  variables <- do.call(c, lapply(parsed, `[[`, "calls"))
  parametric <- lapply(members[!has_special], function(index) {
    Reduce(function(left, right) call(":", left, right), calls[index])
  })
  read_null_space(null_space, NULL) # for its checks
  others <- c(select_calls("strata"), unname(calls[attr(terms, "offset")]))
  main <- as_plain_formula(call("~", calls[[1]], build_sum_call(c(1, variables, others))), env)
  attr(main, "auxiliary") <- parse_autocorrelation(select_calls("ar1"))
  list(
    expanded = as_plain_formula(terms, env), formula = main,
    null_space = as_plain_formula(call("~", build_sum_call(
      c(null_space[[2]], parametric, if (attr(terms, "intercept") == 0) 0)
    )), env),
    kernel = new_additive_kernel(lapply(parsed, replace, "calls", NULL))
  )
}

#' Raise an error for `y ~ s(x) + 1 | g`, in which `|` has the lowest precedence
#' @noRd
check_random_parentheses <- function(formula) {
  effects <- if (get_function_name(formula[[3]]) == "|") formula[[3]][[2]]
  if (get_function_name(effects) == "+" && !identical(effects[[2]], 0)) {
    abort(
      "formula", "The `|` in `", deparse1(formula), "` applies to the whole right-hand side.\n",
      "Put each random term in parentheses, as in `y ~ s(x) + (1 | g)`."
    )
  }
}

#' The terms of a formula in which `.` stands for the columns that no special term uses
#' @noRd
expand_additive_formula <- function(formula, data) {
  read_terms <- function(...) with_cause(terms.formula(...), "formula", "The formula is invalid")
  if (!"." %in% all.vars(formula)) {
    return(read_terms(formula))
  }
  calls <- get_variable_calls(read_terms(formula, allowDotAsName = TRUE))
  is_special <- vapply(calls, get_function_name, "") %in% c(additive_specials, "strata", "offset")
  used <- all.vars(as.expression(c(calls[1], calls[is_special])))
  read_terms(formula, data = find_dot_columns(data, used, all.vars(formula)))
}

#' @param labels A character vector: the interactions that have a special term.
#' @noRd
check_additive_interactions <- function(labels) {
  if (length(labels) > 0) {
    abort(
      "formula", "The interaction ", format_list(labels, "`"), " has a term that is not ",
      "parametric.\nWrite `s(x, by = g)` for a curve in each group, or `te(x, z)` for a surface."
    )
  }
}

#' A list of the terms that a special call stands for
#'
#' A term has its `label`, its `kind` (`"smooth"`, `"tensor"` or `"random"`), the `calls` of all its
#' variables, and these, which may be `NULL`:
#'   variables   the names of a smooth's arguments, or of the variables that define the groups
#'   by          the name of the variable that it varies with: a smooth's `by`, or a random slope
#'   period      a number for each of `variables`, which is `NA` if that is not periodic
#'   kernel      the user's kernel
#' @param env An environment: the formula's.
#' @noRd
parse_penalised_term <- function(call, env) {
  switch(get_function_name(call),
    s = list(parse_smooth_term(call, "smooth", env)),
    te = list(parse_smooth_term(call, "tensor", env)),
    `|` = ,
    `||` = parse_random_terms(call),
    abort(
      "formula", "`", deparse1(call), "` is not supported. Write `te(x, z)`, which leaves out the ",
      "main effects that the formula has."
    )
  )
}

#' Expressions as the variables of a formula, in which arithmetic needs `I()`
#' @noRd
as_variable_calls <- function(expressions) {
  operators <- c("+", "-", "*", "/", "^", ":", "(", "%in%", "|", "~")
  name_calls(lapply(expressions, function(expression) {
    if (get_function_name(expression) %in% operators) call("I", expression) else expression
  }))
}

parse_smooth_term <- function(call, kind, env) {
  label <- deparse1(call)
  arguments <- as.list(call)[-1]
  names <- names(arguments) %||% character(length(arguments))
  check_smooth_arguments(label, names, c("by", "period", if (kind == "smooth") "kernel"))
  variables <- as_variable_calls(arguments[names == ""])
  by <- as_variable_calls(Filter(Negate(is.null), arguments[names == "by"]))
  is_valid <- vapply(c(variables, by), function(x) is.language(x) && !identical(x, quote(.)), NA)
  if (length(variables) == 0 || !all(is_valid) || !are_unique_names(names(c(variables, by)))) {
    abort("formula", "The term `", label, "` needs distinct variables, as in `s(x)` or `te(x, z)`.")
  }
  if (kind == "tensor" && length(variables) != 2) {
    abort("formula", "`", label, "` must have two variables. `s()` takes any number.")
  }
  evaluate <- function(name) {
    context <- paste0("`", name, "` in `", label, "` could not be evaluated")
    with_cause(eval(arguments[[name]], env), "formula", context)
  }
  term <- list(
    label = label, kind = kind, calls = unname(c(variables, by)), variables = names(variables),
    by = names(by)[seq_along(by)], kernel = read_term_kernel(evaluate("kernel"), names(variables))
  )
  c(term, list(period = check_term_period(evaluate("period"), term)))
}

#' @param names,known Character vectors: the names of a term's arguments, and those that it takes.
#' @noRd
check_smooth_arguments <- function(label, names, known) {
  unknown <- c(setdiff(names, c("", known)), names[duplicated(names) & names != ""])
  if (length(unknown) == 0) {
    return(invisible())
  }
  remedy <- if ("bs" %in% unknown) {
    paste(
      "Write `s(x)` for a cubic spline, `s(x, z)` for a thin plate, `s(x, period = )` for a cyclic",
      "spline, `s(x, kernel = )` for a Gaussian process and `(1 | g)` for a random effect."
    )
  } else if ("k" %in% unknown) {
    "There is no basis size to choose, so remove it, as in `s(x)`."
  } else {
    paste0("Its arguments are ", format_list(known, "`"), ", once each.")
  }
  abort(
    "formula", "The term `", label, "` does not take ", format_list(unknown, "`"), ".\n", remedy
  )
}

#' A term's `kernel` with names for the `columns` of each leaf, or `NULL` for the default
#' @noRd
read_term_kernel <- function(kernel, variables) {
  if (is.null(kernel)) {
    return(NULL)
  }
  map_leaves(check_kernel_argument(kernel), function(leaf) {
    if (inherits(leaf, "kernel_precomputed")) {
      abort("unsupported", "A term of `fit_additive()` cannot have a precomputed kernel.")
    }
    columns <- leaf$columns %||% variables
    leaf["columns"] <- list(if (is.numeric(columns)) variables[columns] else columns)
    if (anyNA(leaf$columns)) abort("kernel", "`columns` exceeds the variables of its term.")
    trim_leaf_closure(leaf)
  })
}

check_term_period <- function(period, term) {
  count <- length(term$variables)
  if (is.null(period)) {
    return(rep(NA_real_, count))
  }
  is_spline <- is.null(term$kernel) && (term$kind == "tensor" || count == 1)
  is_valid <- is.numeric(period) && length(period) == count &&
    all(period > 0 & period < Inf, na.rm = TRUE) && !all(is.na(period))
  if (!is_spline || !is_valid) {
    abort(
      "formula", "`period` in `", term$label, "` must be a positive number, as in ",
      "`s(x, period = 12)` or `te(x, z, period = c(12, NA))`.\nFor a term with a `kernel`, use ",
      "`kernel_periodic()`."
    )
  }
  as.double(period)
}

#' The variables of each term of one side of a formula, and its intercept as an attribute
#' @param label A string: the special term that `side` is from.
#' @noRd
list_term_variables <- function(side, label) {
  terms <- with_cause(
    terms.formula(call("~", side)), "formula", paste0("The term `", label, "` is invalid")
  )
  calls <- get_variable_calls(terms)
  members <- lapply(seq_along(attr(terms, "order")), function(k) {
    calls[attr(terms, "factors")[, k] > 0]
  })
  structure(members, intercept = attr(terms, "intercept") == 1)
}

#' As in lme4, `a/b` stands for the groupings `a` and `a:b`, and `||` for independent effects
#' @noRd
parse_random_terms <- function(call) {
  label <- paste0("(", deparse1(call), ")")
  slopes <- list_term_variables(call[[2]], label)
  groupings <- list_term_variables(call[[3]], label)
  effects <- c(if (attr(slopes, "intercept")) list(NULL), slopes)
  if (length(effects) == 0 || length(groupings) == 0 || any(lengths(slopes) > 1)) {
    abort("formula", "The term `", label, "` is invalid. Write `(1 | g)` or `(0 + x | g)`.")
  }
  terms <- do.call(c, lapply(groupings, function(grouping) {
    lapply(effects, new_random_term, grouping)
  }))
  if (length(effects) > 1 && get_function_name(call) == "|") {
    abort(
      "formula", "The term `", label, "` has correlated effects, which are not supported.\nWrite `",
      paste(vapply(terms, `[[`, "", "label"), collapse = " + "), "` for independent ones."
    )
  }
  if (length(terms) == 1) terms[[1]]$label <- label
  terms
}

#' @param slope,grouping Named lists of calls. `slope` is `NULL` for an intercept.
#' @noRd
new_random_term <- function(slope, grouping) {
  effect <- if (is.null(slope)) "1" else paste("0 +", names(slope))
  list(
    label = paste0("(", effect, " | ", paste(names(grouping), collapse = ":"), ")"),
    kind = "random", calls = unname(c(grouping, slope)), variables = names(grouping),
    by = names(slope)
  )
}

#' The calls of the `time` and of each `series` variable in `ar1()`, as a named list
#' @param calls A list: the formula's calls of `ar1()`.
#' @noRd
parse_autocorrelation <- function(calls) {
  if (length(calls) == 0) {
    return(list())
  }
  argument <- if (length(calls) == 1 && length(calls[[1]]) == 2) calls[[1]][[2]]
  is_grouped <- get_function_name(argument) == "|"
  time <- if (is_grouped) argument[[2]] else argument
  if (!is.language(time) || get_function_name(time) == "~") {
    abort("formula", "A formula takes one `ar1()` term: `ar1(time)` or `ar1(time | g)`.")
  }
  series <- if (is_grouped) do.call(c, list_term_variables(argument[[3]], deparse1(calls[[1]])))
  series <- unique(unname(series))
  stats::setNames(c(time, series), c("time", sprintf("series_%d", seq_along(series))))
}
