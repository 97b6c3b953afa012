# `predict(covariance = TRUE)`, and what it shares with `simulate()` and `compute_contrasts()`.

#' The estimands of the link, or of its derivatives, each with its functional
#' @param rows A list from `select_complete_rows()`.
#' @param deriv The user's argument.
#' @noRd
build_link_estimands <- function(fit, rows, deriv) {
  if (!is_number(deriv) || !deriv %in% 0:2) abort("argument", "`deriv` must be 0 or 1.")
  if (deriv == 0) {
    return(build_value_estimands(fit, rows, "link"))
  }
  build_derivative_estimands(fit, rows, "link", deriv, TRUE)
}

#' Group the `estimands` that are correlated. Each group has their `indices`, the `column` of its
#' posterior, and one `functional` with all their rows. Only separate responses are independent.
#' @noRd
group_estimands <- function(fit, estimands) {
  if (length(get_quantile_levels(fit$loss)) > 1) {
    abort(
      "unsupported", "Each quantile has its own posterior, which omits their correlation, so they ",
      "have no joint covariance or draws.\nFit one `tau` at a time."
    )
  }
  columns <- vapply(estimands, function(x) if (is_multinomial(fit$loss)) 1 else x$column, 1)
  lapply(unname(split(seq_along(estimands), columns)), function(indices) {
    functional <- bind_functionals(unname(lapply(estimands[indices], `[[`, "functional")))
    list(indices = indices, column = columns[[indices[1]]], functional = functional)
  })
}

#' A matrix with a column for each estimand's `estimate`, which is `NA` where it is undefined
#' @noRd
collect_estimates <- function(estimands) {
  do.call(cbind, lapply(estimands, function(x) replace(x$estimate, x$undefined_rows, NA)))
}

#' The result of `predict(covariance = TRUE)`
#' @param rows A list from `select_complete_rows()`.
#' @noRd
predict_covariance <- function(fit, rows, deriv, conditional) {
  estimands <- build_link_estimands(fit, rows, deriv)
  estimates <- collect_estimates(estimands)
  values <- rows$restore(estimates, names(estimands))
  check_memory(
    estimate_covariance_bytes(length(values)), fit$control,
    paste("The covariance matrix of", format_count(length(values), "prediction")),
    "use fewer rows, `se.fit = TRUE`, `simulate()` or `compute_contrasts()`"
  )
  posteriors <- build_posteriors(fit, conditional = conditional)
  # For each of `estimates`, its index in `values`.
  indices <- match(seq_along(estimates), rows$restore(
    array(seq_along(estimates), dim(estimates)), names(estimands)
  ))
  covariance <- matrix(0, length(values), length(values))
  for (group in if (length(estimates) > 0) group_estimands(fit, estimands)) {
    posterior <- posteriors[[group$column]]
    own <- indices[col(estimates) %in% group$indices]
    covariance[own, own] <- posterior$scale * posterior$compute_covariance(group$functional)
  }
  diagonal <- cbind(seq_along(values), seq_along(values))
  covariance[diagonal] <- pmax(covariance[diagonal], 0)
  covariance[is.na(values), ] <- covariance[, is.na(values)] <- NA
  labels <- if (is.matrix(values)) {
    row_labels <- rownames(values) %||% seq_len(nrow(values))
    paste(colnames(values)[col(values)], row_labels[row(values)], sep = ":")
  } else {
    names(values)
  }
  if (!is.null(labels)) dimnames(covariance) <- list(labels, labels)
  list(fit = values, covariance = covariance)
}

#' Check the other arguments of `predict(covariance = TRUE)`
#' @noRd
check_covariance_request <- function(fit, type, times, request) {
  if (request$se_fit || request$interval != "none" || !is.null(times)) {
    abort(
      "argument", "`covariance = TRUE` cannot be combined with `se.fit`, `interval` or `times`. ",
      "The standard errors are the square roots of its diagonal."
    )
  }
  types <- c("link", if (fit$loss$is_regression) "response")
  if (!is.null(type) && !isTRUE(type %in% types)) {
    abort(
      "unsupported", "`covariance = TRUE` applies only to `type = \"link\"`. For another scale, ",
      "transform the draws of `simulate(type = \"function\")`."
    )
  }
}
