# A fit as a sum of terms: one for each summand of its kernel, and one for each of the null space's.
# An additive fit has the terms of its formula instead.

check_terms_request <- function(fit, request) {
  if (request$deriv > 0 || request$interval == "prediction") {
    abort("unsupported", "Terms have no derivatives or prediction intervals.")
  }
  if (any(fit$layout$gram)) {
    abort("unsupported", "Terms need the precomputed matrix, which a fit does not keep.")
  }
}

#' The mean of each term over the training rows, with a row for each term and a column for each
#' function. The attribute `constant` is the mean link. The fitted values give that, so the first
#' term's mean is found by subtraction, without evaluating the kernel.
#' @noRd
compute_term_means <- function(fit) {
  frame <- get_active_frame(fit)
  link <- if (!has_sorted_link(fit$loss) && !is.null(fit$fitted)) {
    take_rows(fit$fitted, fit$active %||% TRUE) - (frame$outcome$offset %||% 0)
  } else {
    compute_unsorted_link(fit)
  }
  constant <- unname(colMeans(as.matrix(link)))
  functionals <- build_term_functionals(fit, frame)
  other_means <- lapply(functionals[-1], function(x) colMeans(evaluate_functional(fit, x)))
  # Every kernel term includes the intercept, but the link has it once.
  kernel_term_count <- sum(vapply(functionals, function(x) !is.null(x$bound), NA))
  repeat_count <- fit$null$intercept * (kernel_term_count - 1)
  repeated_intercept <- if (repeat_count > 0) repeat_count * fit$predictor$trend[1, ] else 0
  first_mean <- constant + repeated_intercept - Reduce(`+`, other_means, 0)
  structure(do.call(rbind, c(list(first_mean), other_means)), constant = constant)
}

#' The centred terms at the rows of `frame`: their named `functionals`, their `values` as matrices
#' with a column for each function, and each function's `constant`
#' @noRd
evaluate_centred_terms <- function(fit, frame) {
  if (is_additive(fit)) {
    terms <- list_kept_terms(fit)
    functionals <- lapply(terms, select_centred_term, build_value_functional(fit, frame), fit)
    return(list(
      functionals = functionals, values = evaluate_functionals(fit, functionals),
      constant = compute_additive_constant(fit, terms)
    ))
  }
  functionals <- build_term_functionals(fit, frame)
  means <- compute_term_means(fit)
  values <- Map(function(functional, k) {
    sweep(evaluate_functional(fit, functional), 2, means[k, ])
  }, functionals, seq_along(functionals))
  list(functionals = functionals, values = values, constant = attr(means, "constant"))
}

#' For each function, a matrix with a column for each term, centred on the training rows
#' @param rows A list from `select_complete_rows()`.
#' @noRd
predict_terms <- function(fit, rows) {
  terms <- evaluate_centred_terms(fit, rows$frame)
  label_by_response(fit, lapply(seq_along(terms$constant), function(k) {
    columns <- lapply(terms$values, function(values) values[, k])
    centred <- do.call(cbind, c(list(matrix(0, length(rows$indices), 0)), columns))
    structure(rows$restore(centred, as.character(names(columns))), constant = terms$constant[k])
  }))
}

#' An estimand for each centred term of a fit with one function, and the attribute `constant`
#' @noRd
build_term_estimands <- function(fit, rows) {
  if (!is.null(fit$columns)) {
    abort("unsupported", "Terms have standard errors only in a fit with one function.")
  }
  terms <- evaluate_centred_terms(fit, rows$frame)
  if (length(terms$values) == 0) abort("unsupported", "No term is left to have a standard error.")
  centerings <- if (!is_additive(fit)) build_term_functionals(fit, get_active_frame(fit))
  estimands <- Map(function(functional, values, centering) {
    functional$centering <- centering
    list(estimate = values[, 1], functional = functional, column = 1)
  }, terms$functionals, terms$values, centerings %||% list(NULL))
  structure(estimands, constant = terms$constant)
}

#' A named list with the functional of each term at the rows of `frame`. Each kernel term includes
#' the intercept, which centring removes.
#' @noRd
build_term_functionals <- function(fit, frame) {
  check_training_rows(fit, "Centring each term")
  functional <- build_value_functional(fit, frame)
  kernel <- fit$kernel
  summands <- if (inherits(kernel, "kernel_sum")) kernel$parts else list(kernel)
  assignment <- assign_null_columns(fit, summands, frame)
  mask_null <- function(is_kept) {
    replace(functional, "null", list(sweep(functional$null, 2, is_kept, "*")))
  }
  is_intercept <- seq_along(assignment$summand) == fit$null$intercept
  kernel_terms <- lapply(seq_along(summands), function(k) {
    bound <- bind_summand(kernel, k, fit$layout)
    c(mask_null(is_intercept | assignment$summand == k), list(bound = bound, summand_index = k))
  })
  null_terms <- lapply(seq_along(assignment$labels), function(k) {
    c(mask_null(assignment$term == k), value_weight = 0)
  })
  labels <- c(vapply(summands, format_summand, "", fit$layout), assignment$labels)
  stats::setNames(c(kernel_terms, null_terms), make.unique(labels))
}

#' For each null-space column, the index of its kernel `summand` and that of its `term` among the
#' `labels` of `null_space`, or 0. A spline's monomial belongs to the first summand that has all its
#' variables.
#' @noRd
assign_null_columns <- function(fit, summands, frame) {
  null <- fit$null
  summand <- term <- integer(length(null$names))
  spline_columns <- lapply(summands, function(kernel) {
    splines <- Filter(is_spline_kernel, list_kernel_leaves(kernel))
    unlist(lapply(splines, find_leaf_columns, fit$layout))
  })
  for (j in seq_len(NROW(null$polynomial$exponents))[-1]) {
    required <- null$polynomial$column[null$polynomial$exponents[j, ] > 0]
    summand[j] <- Position(function(columns) all(required %in% columns), spline_columns)
  }
  if (length(null$term_columns) == 0) {
    return(list(summand = summand, term = term))
  }
  assigned <- attr(build_terms_matrix(null, frame$null, FALSE), "assign")[null$term_columns]
  term[length(term) - rev(seq_along(assigned)) + 1] <- match(assigned, unique(assigned))
  list(summand = summand, term = term, labels = attr(null$terms, "term.labels")[unique(assigned)])
}

#' A summand's label, such as `spline(age)` or `gaussian(t) * periodic(t)`
#' @noRd
format_summand <- function(kernel, layout) {
  paste(collapse = " * ", vapply(list_kernel_leaves(kernel), function(leaf) {
    columns <- format_list(layout$names[find_leaf_columns(leaf, layout)], "", 4)
    paste0(sub("kernel_", "", class(leaf)[1], fixed = TRUE), "(", columns, ")")
  }, ""))
}
