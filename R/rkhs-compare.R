# Whether two spaces are the same RKHS, and conversion of points between them. Two spaces may order
# their columns differently, and a fit's scaling may be equivalent to another kernel's lengthscales.

#' For each column that the layout `from` uses, the index of the same column in `to`, or `NA`
#' @noRd
match_layout_columns <- function(from, to) {
  positions <- rep(NA_integer_, length(from$names))
  if (sum(from$used) == sum(to$used)) {
    renamed <- from$named && to$named && !identical(from$names[from$used], to$names[to$used])
    order <- if (renamed) match(from$names[from$used], to$names[to$used]) else TRUE
    positions[from$used] <- which(to$used)[order]
  }
  positions
}

#' Everything that determines a kernel's values: each term's `weight`, and its `factors`' parameters
#' @param positions An integer vector: a canonical index for each of the space's columns.
#' @noRd
compute_kernel_signature <- function(space, positions) {
  bound <- bind_kernel(space$kernel, space$layout)
  base_kernels <- Map(function(leaf, base_kernel) {
    columns <- base_kernel$columns
    lengthscales <- get_column_lengthscales(leaf, columns)
    depends_on_origin <- inherits(leaf, c("kernel_linear", "kernel_polynomial", "kernel_custom"))
    by_column <- Map(
      list, positions[columns$index], compute_coordinate_signatures(leaf, columns, lengthscales),
      columns$center * depends_on_origin, if (is.null(leaf$period)) 1 else lengthscales,
      columns$levels > 0, space$layout$limits$lower[columns$index] %||% -Inf,
      space$layout$limits$upper[columns$index] %||% Inf,
      lapply(columns$types[columns$variable], get_type_signature, is_spline_kernel(leaf))
    )
    if (is.null(leaf$fun)) by_column <- by_column[order(positions[columns$index])]
    numeric_order <- order(positions[columns$index[columns$levels == 0]])
    list(
      base_kernel[c("profile", "degree", "offset")], leaf$period, leaf$fun, by_column,
      match_anisotropy(leaf, columns)[numeric_order, numeric_order],
      if (is_sphere_kernel(leaf)) numeric_order
    )
  }, list_kernel_leaves(space$kernel), bound$base_kernels)
  lapply(bound$terms, function(term) {
    list(weight = term$weight, factors = base_kernels[term$base_kernels])
  })
}

#' For each of a leaf's columns, what maps it to coordinates: its multiplier, or its transformations
#' @param lengthscales A numeric vector with a value for each column.
#' @noRd
compute_coordinate_signatures <- function(leaf, columns, lengthscales) {
  signatures <- as.list(columns$multiplier / lengthscales)
  transform <- get_transform(leaf)
  if (!is.null(transform)) {
    index <- match_transform_columns(transform, columns)
    transform <- unstandardise_transform(transform, columns, index)
    coordinates <- Map(
      list, transform$shape, transform$center, transform$width,
      transform$amplitude / lengthscales[index]
    )
    signatures[sort(unique(index))] <- split(coordinates, index)
  }
  signatures
}

#' The fields of a variable's type that determine its numeric encoding
#' @param include_levels A flag: whether to include the levels of an unordered factor.
#' @noRd
get_type_signature <- function(type, include_levels = FALSE) {
  list(type$kind, type$time, type$units, if (include_levels || type$kind == "ordered") type$levels)
}

#' Whether two signatures give each product of factors, in any order, the same total weight
#' @noRd
is_same_kernel <- function(first, second) {
  count_copies <- function(factor, term) sum(vapply(term$factors, is_nearly_equal, NA, factor))
  has_same_factors <- function(a, b) {
    length(a$factors) == length(b$factors) &&
      all(vapply(a$factors, function(x) count_copies(x, a) == count_copies(x, b), NA))
  }
  sum_weights <- function(term, terms) {
    sum(vapply(terms, function(a) a$weight * has_same_factors(a, term), 1))
  }
  terms <- c(first, second)
  is_nearly_equal(lapply(terms, sum_weights, first), lapply(terms, sum_weights, second))
}

#' The space in which to combine two functions. A fit's is preferred, then one with named columns.
#' @noRd
find_common_space <- function(first, second) {
  if (identical(first, second)) {
    return(first)
  }
  get_specificity <- function(space) 2 * (!space$allows_new_levels) + space$layout$named
  if (get_specificity(second) > get_specificity(first)) {
    return(find_common_space(second, first))
  }
  positions <- match_layout_columns(second$layout, first$layout)
  get_transformation <- function(space) {
    calls <- space$reader$kernel
    if (is_transformed(space)) list(calls[order(names(calls))], space$reader$env)
  }
  same_formula <- is_nearly_equal(get_transformation(first), get_transformation(second))
  imputed <- lapply(list(first, second), function(space) space$reader$imputation$kernel)
  same_imputation <- any(lengths(imputed) == 0) ||
    is_nearly_equal(imputed[[1]], imputed[[2]][names(imputed[[1]])])
  if (anyNA(positions[second$layout$used]) || !same_formula || !same_imputation) {
    abort_different_spaces(
      "take different inputs", format_inputs(first), format_inputs(second),
      if (same_imputation) "their formulas' values" else "their imputed values"
    )
  }
  signature <- compute_kernel_signature(first, seq_along(first$layout$names))
  if (!is_same_kernel(signature, compute_kernel_signature(second, positions))) {
    abort_different_spaces(
      "have different kernels", format_space(first), format_space(second),
      paste(
        "a custom function, or how their columns are typed or scaled.\nFits to different rows are",
        "standardised differently, unless `scale = FALSE`"
      )
    )
  }
  extend_levels(first, lapply(match_variable_types(first$layout, second$layout), `[[`, "levels"))
}

#' For each variable of the layout `first`, the type of its first used column in `second`
#' @noRd
match_variable_types <- function(first, second) {
  leading <- which(first$used)[match(seq_along(first$types), first$variable[first$used])]
  second$types[second$variable[match_layout_columns(first, second)[leading]]]
}

#' @param first,second Strings that describe the two spaces.
#' @param other_differences A string: what else may differ, if those strings are equal.
#' @noRd
abort_different_spaces <- function(problem, first, second, other_differences) {
  abort(
    "different_spaces", "The functions ", problem, ": ",
    if (first == second) paste0("both show as ", first, ", but they differ in ", other_differences),
    if (first != second) paste(first, "and", second),
    ".\nTo stay in the space of a fit or function, give that as the `kernel`."
  )
}

#' Whether two objects are equal to within rounding error, recursively
#' @noRd
is_nearly_equal <- function(first, second) {
  if (is.numeric(first) && is.numeric(second) && length(first) == length(second)) {
    return(isTRUE(all(first == second | abs(first - second) <= 1e-13 * abs(first))))
  }
  if (is.list(first) && is.list(second) && length(first) == length(second)) {
    return(all(unlist(Map(is_nearly_equal, first, second))))
  }
  identical(first, second) ||
    (typeof(first) == typeof(second) && isTRUE(all.equal(first, second, tolerance = 0)))
}

format_space <- function(space, digits = 7) {
  scaled <- vapply(list_kernel_leaves(space$kernel), function(leaf) {
    any(describe_leaf_columns(leaf, space$layout)$multiplier != 1)
  }, NA)
  paste0(format(space$kernel, digits = digits), if (any(scaled)) " on standardised columns")
}

#' Convert points between two spaces that `find_common_space()` accepts
#' @noRd
convert_points <- function(points, from, to) {
  fields <- c("names", "variable", "variable_names", "used")
  if (identical(from$layout[fields], to$layout[fields])) {
    return(as_points(points, to$layout))
  }
  used <- to$layout$used
  columns <- split_variables(points)[match_layout_columns(to$layout, from$layout)[used]]
  assemble_points(columns, to)
}

#' Points from a list with a vector for each column that the space uses
#' @noRd
assemble_points <- function(columns, space) {
  layout <- space$layout
  variables <- join_columns(columns, layout$used, layout$variable)
  names(variables) <- layout$variable_names
  as_points(variables, layout)
}

format_inputs <- function(space) {
  format_list(space$layout$names[space$layout$used], "`")
}
