# Predictions with standard errors, intervals or derivatives. Each column of the result is an
# `estimand`, a list of:
#   estimate         a numeric vector, on the scale on which its interval is symmetric
#   functional       the `linear_functional` that linearises it (the delta method)
#   column           the index of the fit's function whose posterior applies
#   back_transform   optionally, a function to the reported scale, with its `jacobian` at `estimate`
#   count_loss       optionally, the loss that gives the distribution of a new count
#   undefined_rows   optionally, the rows that are `NA`: those where a derivative's axis is missing

#' A `request`: the checked arguments of `predict()` that concern uncertainty and derivatives
#' @noRd
read_request <- function(se_fit, interval, level, deriv, weights, conditional = FALSE) {
  choices <- c("none", "confidence", "simultaneous", "prediction")
  if (is.character(interval)) interval <- choices[pmatch(interval, choices)]
  check_choice(interval, "interval", choices)
  if (!is_number(deriv) || !deriv %in% 0:2) abort("argument", "`deriv` must be 0, 1 or 2.")
  if (interval == "prediction" && deriv > 0) {
    abort("unsupported", "A derivative is not observed, so it has no prediction interval.")
  }
  if (!is.null(weights) && interval != "prediction") {
    abort("argument", "`weights` applies only to `interval = \"prediction\"`.")
  }
  list(
    se_fit = check_flag(se_fit, "se.fit"), interval = interval, level = check_level(level),
    deriv = deriv, weights = weights, conditional = check_flag(conditional, "conditional")
  )
}

#' The result of `predict()` for a `request`
#' @param rows A list from `select_complete_rows()`.
#' @param type A string: `"link"`, `"response"` or `"terms"`.
#' @noRd
predict_estimands <- function(fit, rows, type, request) {
  predicts_counts <- request$interval == "prediction" && has_count_distribution(fit$loss)
  if (predicts_counts && type != "response") {
    abort("unsupported", "A prediction interval for counts needs `type = \"response\"`.")
  }
  posteriors <- build_requested_posteriors(fit, request)
  estimands <- if (type == "terms") {
    build_term_estimands(fit, rows)
  } else if (request$deriv == 0) {
    build_value_estimands(fit, rows, type)
  } else {
    build_derivative_estimands(fit, rows, type, request$deriv, !is.null(posteriors))
  }
  weights <- if (request$interval == "prediction") {
    resolve_prediction_weights(fit, rows, request$weights)
  }
  half_width <- if (is_conformal(fit, request)) {
    compute_conformal_half_width(fit, request$level) / sqrt(weights)
  }
  summaries <- lapply(estimands, function(estimand) {
    posterior <- posteriors[[estimand$column]]
    summary <- summarise_estimand(estimand, posterior, request, weights, half_width)
    summary[estimand$undefined_rows, ] <- NA
    if (predicts_counts) scale_to_counts(summary, weights, fit$loss) else summary
  })
  format_predictions(summaries, rows, request, posteriors, attr(estimands, "constant"))
}

#' An estimand for the value of each of the fit's functions
#' @noRd
build_value_estimands <- function(fit, rows, type) {
  functional <- build_value_functional(fit, rows$frame)
  estimands <- lapply(seq_len(ncol(rows$link)), function(k) {
    estimand <- list(estimate = rows$link[, k], functional = functional, column = k)
    if (is_multinomial(fit$loss)) {
      return(build_class_estimand(fit, estimand, rows$link, type))
    }
    if (type == "response") {
      estimand$back_transform <- function(link) compute_inverse_link(fit, link)
      estimand$jacobian <- differentiate_inverse_link(fit, estimand$estimate)$first
      if (has_count_distribution(fit$loss)) estimand$count_loss <- fit$loss
    }
    estimand
  })
  stats::setNames(estimands, fit$columns)
}

#' Complete the `estimand` of one class of a multinomial fit. The interval for its probability is
#' symmetric in its log odds against all other classes.
#' @param link A numeric matrix with a column for each class.
#' @noRd
build_class_estimand <- function(fit, estimand, link, type) {
  k <- estimand$column
  gradient <- (col(link) == k) + 0
  if (type == "response") {
    # The probabilities given that the class is not k. The largest gives a stable log-sum-exp.
    conditional <- compute_class_probabilities(fit, replace(link, col(link) == k, -Inf))
    largest <- cbind(seq_len(nrow(link)), max.col(conditional, "first"))
    gradient <- gradient - conditional
    estimand$estimate <- link[, k] - link[largest] + log(conditional[largest])
    estimand$back_transform <- stats::plogis
    estimand$jacobian <- stats::dlogis(estimand$estimate)
  }
  estimand$functional <- combine_class_functionals(fit, estimand$functional, gradient)
  estimand
}

#' Arrange results as `predict.lm()` does. Several estimands give a column each or, with intervals,
#' a list of matrices.
#' @param summaries A list of matrices from `summarise_estimand()`, named if there are several.
#' @param constant A number for the attribute of that name, which terms have; or `NULL`.
#' @noRd
format_predictions <- function(summaries, rows, request, posteriors, constant = NULL) {
  is_single <- is.null(names(summaries))
  collect_column <- function(name) {
    columns <- lapply(summaries, function(summary) summary[, name])
    rows$restore(if (is_single) columns[[1]] else do.call(cbind, columns), names(summaries))
  }
  fit <- if (request$interval == "none") {
    collect_column("fit")
  } else {
    columns <- c("fit", "lwr", "upr")
    tables <- lapply(summaries, function(x) rows$restore(x[, columns, drop = FALSE], columns))
    if (is_single) tables[[1]] else tables
  }
  attr(fit, "constant") <- constant
  if (!request$se_fit) {
    return(fit)
  }
  collect_field <- function(field) unname(vapply(posteriors, `[[`, 1, field))
  list(
    fit = fit, se.fit = collect_column("se"), df = collect_field("df"),
    residual.scale = sqrt(collect_field("dispersion"))
  )
}
