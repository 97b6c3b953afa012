# The unpenalised null space: an intercept, the spline kernels' polynomials, then the user's terms.

alias_tolerance <- 1e-7 # the default of `qr()`, which `lm()` uses

#' The model matrix of the user's terms
#' @param variables A named list: the terms' variables, with no missing values.
#' @param strict A flag: whether an unknown level is an error. Otherwise its row is `NA`.
#' @noRd
build_terms_matrix <- function(null, variables, strict = TRUE) {
  for (j in seq_along(variables)) {
    type <- null$types[[j]]
    numbers <- as_numbers(variables[[j]], type, names(variables)[j], strict)
    variables[[j]] <- if (length(type$levels) == 1) {
      replace(numbers, numbers == 0, NA) # no contrasts: a constant, aliased with the intercept
    } else if (type$kind != "number") {
      structure(
        replace(as.integer(numbers), numbers == 0, NA),
        levels = type$levels, class = c(if (type$kind == "ordered") "ordered", "factor"),
        contrasts = type$contrasts
      )
    } else if (type$logical) {
      as.logical(numbers)
    } else if (is.matrix(variables[[j]])) {
      array(numbers, dim(variables[[j]]), dimnames(variables[[j]]))
    } else {
      numbers
    }
  }
  frame <- `attr<-`(new_data_frame(variables), "terms", null$terms)
  with_cause(
    stats::model.matrix(null$terms, frame, null$contrasts), "null_space", "`null_space` is invalid"
  )
}

#' The types of the variables in the user's terms. As in `lm()`, unused levels are dropped.
#' @param n A count: the total rows, which exceed theirs in a sample of shards.
#' @param optional A character vector: the variables that may have only one level, because they
#'   joined the terms from the kernel or have an indicator.
#' @noRd
infer_null_types <- function(variables, n, optional) {
  types <- infer_types(variables, logical(length(variables)), n)
  for (j in seq_along(types)) {
    variable <- variables[[j]]
    types[[j]]$logical <- is.logical(variable) && !is.matrix(variable)
    if (types[[j]]$kind == "number") next
    types[[j]]$levels <- find_present_levels(variable)
    if (length(types[[j]]$levels) == 1 && !names(variables)[j] %in% optional) {
      abort("null_space", "`", names(variables)[j], "` in `null_space` has only one level.")
    }
    if (identical(types[[j]]$levels, levels(variable))) {
      types[[j]]$contrasts <- attr(variable, "contrasts")
    }
  }
  types
}

#' The null space's columns at some rows
#' @param values A numeric matrix of the kernel's encoded columns.
#' @param user A matrix from `build_terms_matrix()`, or `NULL`.
#' @noRd
build_null_matrix <- function(null, values, user) {
  space <- null$polynomial %||% list(exponents = matrix(0, 1, 0))
  if (!null$intercept) space$exponents <- space$exponents[-1, , drop = FALSE]
  space$factor <- space$varies / space$unit
  .Call(ffi_build_null_matrix, values, space, user, if (!is.null(user)) null$term_columns)
}

#' Describe the null space; returns the description, `null`, and its `columns` at the training rows
#' @param learned A list from `learn_inputs()`.
#' @noRd
learn_null_space <- function(reader, frame, learned, base_kernels) {
  space <- build_polynomial_space(base_kernels, learned$layout, count_total_rows(frame))
  null <- list(intercept = reader$intercept || !is.null(space), polynomial = space)
  null$names <- if (!is.null(space)) name_monomials(space) else "(Intercept)"[null$intercept]
  add_null_terms(null, reader, frame, learned$inputs$values)
}

#' `learn_null_space()`, given a `null` with its `intercept`, `polynomial` and their `names`
#' @param values A numeric matrix of the kernel's encoded columns.
#' @noRd
add_null_terms <- function(null, reader, frame, values) {
  user <- NULL
  if (length(frame$null) > 0) {
    null$terms <- reader$null_terms
    attr(null$terms, "intercept") <- as.integer(null$intercept)
    optional <- c(reader$null_factors, reader$imputation$indicators$variable)
    null$types <- infer_null_types(frame$null, count_total_rows(frame), optional)
    user <- build_terms_matrix(null, frame$null)
    null$contrasts <- attr(user, "contrasts")
    null$term_columns <- which(!colnames(user) %in% null$names)
    null$column_terms <- attr(user, "assign")[null$term_columns]
    null$names <- c(null$names, colnames(user)[null$term_columns])
  }
  list(null = null, columns = build_null_matrix(null, values, user))
}

#' Record the columns that the loss cannot identify, which `build_null_basis()` then aliases. A
#' spline's kernel is positive definite only beside its whole polynomial, so there it is an error.
#' @param space A list from `learn_null_space()`.
#' @param indices An integer vector of columns, or `NULL`.
#' @noRd
mark_unidentified_columns <- function(space, indices) {
  monomials <- indices[indices <= NROW(space$null$polynomial$exponents)]
  if (length(monomials) > 0) {
    decomposition <- qr(space$columns)
    monomials <- intersect(monomials, decomposition$pivot[seq_len(decomposition$rank)])
  }
  if (length(monomials) > 0) {
    abort(
      "null_space", "The spline's term ", format_list(space$null$names[monomials], "`"),
      " cannot be identified: within every risk set it is constant, or collinear with other ",
      "terms.\nRemove the variable from the spline or from `strata()`."
    )
  }
  space$null$unidentified <- indices
  space
}

#' Whether a null space's columns are well conditioned already: a constant, or a standardised line
#' @noRd
is_well_conditioned <- function(null) {
  count <- length(null$names)
  standardised_line <- count == 2 && isTRUE(null$polynomial$varies) && is.null(null$smooths)
  count == null$intercept || (standardised_line && length(null$term_columns) == 0)
}

#' A well-conditioned `basis`, `columns %*% transform`, and the columns that are `aliased`
#' @param columns A numeric matrix from `build_null_matrix()`.
#' @param weights A numeric vector.
#' @noRd
build_null_basis <- function(null, columns, weights) {
  count <- ncol(columns)
  if (!is.null(null$unidentified)) columns[, null$unidentified] <- 0
  if (is_well_conditioned(null)) {
    return(list(basis = columns, aliased = logical(count), transform = diag(1, count, count)))
  }
  orthogonalize_basis(columns, weights)
}

#' `build_null_basis()` for the normal equations of an additive model, which also keeps the
#' `columns`. Columns that are well conditioned on a sample of the rows, up to their scales, stay.
#' @noRd
build_additive_null_basis <- function(null, columns, weights) {
  rows <- take_evenly(seq_along(weights), conditioning_sample_size)
  sample <- columns[rows, , drop = FALSE] * sqrt(weights[rows])
  norms <- sqrt(colSums(sample^2))
  keeps_columns <- is.null(null$unidentified) && length(rows) > length(norms) &&
    all(norms > 1e-50 & norms < 1e50) &&
    (length(norms) < 2 || kappa(sample / rep(norms, each = length(rows))) < max_null_condition)
  count <- ncol(columns)
  basis <- if (keeps_columns) {
    list(basis = columns, aliased = logical(count), transform = diag(1, count, count))
  } else {
    build_null_basis(null, columns, weights)
  }
  c(basis, list(columns = columns))
}

#' `build_null_basis()` for any columns, by a weighted QR decomposition
#' @noRd
orthogonalize_basis <- function(columns, weights) {
  count <- ncol(columns)
  decomposition <- qr(columns * sqrt(weights / mean(weights)))
  rank <- seq_len(decomposition$rank)
  kept <- decomposition$pivot[rank]
  transform <- matrix(0, count, length(rank))
  if (length(rank) > 0) {
    transform[kept, ] <- backsolve(decomposition$qr, diag(length(rank)), length(rank))
  }
  list(basis = columns %*% transform, aliased = !seq_len(count) %in% kept, transform = transform)
}

#' Beta in original units, named, and `NA` where aliased
#' @param basis A list from `build_null_basis()`.
#' @param coefficients A numeric vector or matrix: the basis's, with a column for each response.
#' @noRd
unscale_coefficients <- function(null, basis, coefficients) {
  beta <- basis$transform %*% coefficients
  if (!is.null(null$polynomial) && is.null(null$smooths)) {
    own <- seq_len(nrow(null$polynomial$exponents))
    beta[own, ] <- build_unscaling_matrix(null$polynomial) %*% beta[own, , drop = FALSE]
  }
  beta[basis$aliased, ] <- NA
  dimnames(beta) <- list(null$names, NULL)
  beta
}
