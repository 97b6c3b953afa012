#' Predict from a fit
#'
#' Evaluates the fitted function at new rows. The kernel matrix is never stored, so memory grows
#' only with the size of `newdata`.
#'
#' @section Standard errors and intervals:
#' These are Bayesian: the penalty is a Gaussian prior on \eqn{g}, and the null space has a flat
#' one. So they allow for the bias of smoothing, and a 95% band covers about 95% of the true curve,
#' though less where that bends sharply. Under
#' squared loss the noise variance is `sigma(fit)^2`; any other smooth loss is replaced by its
#' quadratic at the fit. If tuning found tied rows to be correlated, as copies are, the intervals
#' count them as fewer independent rows. Under a link, an interval is made for the link and then
#' transformed; for one of several classes, for its log odds. Under the Cox loss only differences
#' are known, so the mean link of the training rows counts as fixed.
#'
#' * `"confidence"` covers the function at each row.
#' * `"simultaneous"` covers it at all the rows at once. Along one predictor it is close to exact;
#'   otherwise it errs on the wide side.
#' * `"prediction"` covers a new response, under squared loss. Under the Huber and
#'   epsilon-insensitive losses it is conformal: a quantile of the residuals of five-fold
#'   cross-validation, which is infinite if there are too few rows for the `level`.
#'
#' The hinge and epsilon-insensitive losses have no standard errors, nor do precomputed kernels.
#' Nor, since their
#' variance is infinite, do second derivatives; first derivatives under the Laplace kernel or the
#' thin plate of lowest order; or fits at `lambda = 0`, unless the kernel is a polynomial of few
#' terms. Each of these is an error. Where classes nearly separate, intervals are very wide.
#'
#' A cubic spline takes linear time, as does a kernel of low rank. Otherwise each call factorises
#' the kernel matrix again and takes \eqn{n^2} for each row. So does a spline under the Cox and
#' multinomial losses, where the need for \eqn{40 n^2} bytes sets a default limit of 7,000 rows.
#' An iterative fit needs no such matrix, but takes a solve for every two dozen rows. A fit with
#' \eqn{m} landmarks takes \eqn{n m^2} for each call, unless it came from [shards()]. Means over the
#' training rows, in terms and in [marginal_effects()], take \eqn{n^2} time except for a cubic
#' spline, a polynomial kernel or landmarks.
#'
#' @section Counts:
#' Under the Poisson, quasi-Poisson, negative binomial and binomial families, a prediction interval
#' has quantiles of a new count, averaged over the posterior of the link. The limits are whole
#' numbers, so they cover at least `level`. `weights` are the exposures or the numbers of trials,
#' and `fit` and `se.fit` are then those of the expected count: `weights` times the mean. A
#' quasi-Poisson count is negative binomial with the fitted variance, or Poisson if the dispersion
#' is below 1. The dispersion and `theta` count as known.
#'
#' @section Survival curves:
#' With `type = "survival"`, standard errors and bands allow for the baseline hazard, for \eqn{f}
#' and for their covariance. Bands are symmetric in the log cumulative hazard, so at `lambda = Inf`
#' they are those of `survival::survfit(conf.type = "log-log")`. A simultaneous band covers one
#' row's curve at all of `times`. The result has a matrix of limits for each time.
#'
#' @section Quantiles:
#' Under [loss_quantile()] each row counts as an observation of the quantile with the variance
#' \eqn{\tau (1 - \tau) / d^2}, where \eqn{d} is the response's density there. That is estimated
#' from the residuals, whose scale may vary with the predictors but whose shape may not. The
#' response must be continuous. Bands cover too little if few rows lie beyond the quantile.
#'
#' @section Uncertainty from tuning:
#' By default, standard errors and intervals allow for the choice of \eqn{\lambda}, also where
#' tuning chose `Inf`. The variance is the mean of
#' \eqn{\mathrm{var}_\lambda + (\hat f_\lambda - \hat f)^2} over the posterior of \eqn{\lambda}.
#' That comes from the restricted likelihood (REML), whichever criterion tuned the fit, and a prior
#' that is flat in the standard deviation of \eqn{g}. The predictions do not change. The mean
#' is also over a common factor of the tuned lengthscales, and over each
#' variance of an additive fit. It matters most under a weak signal, where a conditional 95% band
#' can cover 75% of the curve.
#'
#' These count as known:
#' * A `lambda` or `df` that you gave, and with it the kernel.
#' * The ratios of lengthscales, the weights in a sum of kernels and a loss's parameters; in an
#'   additive fit, the kernels' parameters and the correlation of `ar1()`.
#' * The lengthscales of a fit from [shards()], or of one with over 20 penalised degrees of freedom.
#' * \eqn{\lambda} in a fit with over 50, unless it is a cubic spline or an additive fit. The
#'   correction is then about 1%.
#' * All tuned values in [vcov()], [confint()] and [summary()], and in a fit saved by version 0.6.1
#'   or earlier.
#'
#' @section Derivatives:
#' `deriv = 1` gives the derivative along each numeric predictor as it is in the data, so `y ~
#' log(x)` is differentiated in `x`, per day for a date and per second for a time. The kernel is
#' differentiated exactly; a custom one cannot be. Offsets are held fixed. See also
#' [marginal_effects()]. A variable that only labels the groups of a random effect has no
#' derivative.
#'
#' @param object An `rkhs_fit`.
#' @param newdata A data frame, list or matrix with the predictors, or `NULL` for the training rows.
#'   Columns are matched by name and others are ignored; where either side has no names, they are
#'   matched by position. For a fit with one predictor, a vector will do. Factor levels are
#'   matched by their labels, and a level that no training row had is an error. Text is cleaned
#'   as in training, ISO 8601 dates and times may be text, and columns with units are converted to
#'   the training units. A term that depends on the other rows, such as `rank(x)`, is an error.
#' @param type A string, or `NULL` for `"class"` if the response was a factor and no
#'   standard error, interval or derivative is wanted, and for `"response"` otherwise:
#'   * `"link"`: \eqn{f} itself. Under the hinge loss these are the decision values, positive for
#'     the second level, or for the first class in a column's name.
#'   * `"response"`: the mean, probability or hazard ratio that the link stands for; under the hinge
#'     loss, the class.
#'   * `"class"`: a factor with the response's levels.
#'   * `"prob"`: a column for each class that the training rows had; see [loss_hinge()].
#'   * `"terms"`: a column for each summand of the kernel and each term of the null space, centred
#'     on the training rows. With the attribute `"constant"` and any offset, they add up to the
#'     link. A fit by [fit_additive()] has a column for each term of its formula, in that order.
#'     Each level of a `by` factor is centred on its own rows. Random effects and varying
#'     coefficients are not centred, nor are curves by a factor that has a random intercept.
#'   * `"survival"`: under [loss_cox()], the probability of surviving past each of `times`.
#'     `newdata` must then have the variables of any `strata()`.
#' @param se.fit A flag: whether to give standard errors.
#' @param interval A string: `"none"`, `"confidence"`, `"simultaneous"` or `"prediction"`.
#' @param level A number: the intervals' coverage.
#' @param deriv 0, 1 or, for a spline, 2: the order of the derivative.
#' @param weights A numeric vector: the precisions, exposures or trials of the new responses, for a
#'   prediction interval.
#' @param ... Must be empty.
#' @param offset A numeric vector: the offsets of the new rows, for a fit whose `offset` was given
#'   as numbers. Offsets that name columns of the data are found in `newdata`.
#' @param times A numeric vector for `type = "survival"`; `NULL` takes every time of an event.
#' @param exclude A character vector, for a fit by [fit_additive()]: the labels of terms to set to
#'   zero, such as `"(1 | Chick)"`. Spaces are ignored. `newdata` needs none of the columns that
#'   only those terms use, and `type = "terms"` leaves them out. An excluded smooth is at its mean,
#'   and an excluded parametric term has coefficients of zero.
#' @param conditional A flag: whether standard errors and intervals take the tuned values as known.
#' @param covariance A flag: whether to give the joint covariance of the predictions, which are then
#'   on the link scale. A matrix that `max_memory` does not allow is an error.
#' @return A vector with a value for each row of `newdata`, or a matrix with a column for each
#'   response, quantile, class, pair of classes or time. It is `NA` where a predictor is missing,
#'   unless the fit has `na.action = na.pass`: then only a derivative along that predictor is `NA`.
#'   Derivatives have a column for each numeric predictor, if there are several.
#'
#'   With an `interval`, each column becomes a matrix of `fit`, `lwr` and `upr`; several make a
#'   named list. With `se.fit`, the result is the `fit` in a list, beside `se.fit`, the residual
#'   `df` and the `residual.scale`, as from [predict.lm()].
#'
#'   With `covariance`, the result is a list of the `fit` and its `covariance` matrix, whose
#'   diagonal is the square of `se.fit`. If `fit` is a matrix, that is the covariance of `c(fit)`.
#'   It is `NA` in the row and column of each missing prediction.
#' @seealso [compute_contrasts()] for differences between rows, and [simulate.rkhs_fit()] for draws.
#' @examples
#' fit <- fit_spline(dist ~ speed, cars)
#' predict(fit, data.frame(speed = c(10, NA, 30)))
#' predict(fit, data.frame(speed = 21), interval = "prediction")
#' predict(fit, data.frame(speed = c(10, 20)), deriv = 1, se.fit = TRUE)
#' predict(fit, data.frame(speed = c(10, 20)), covariance = TRUE)
#' @export
predict.rkhs_fit <- function(object, newdata = NULL, type = NULL,
                             se.fit = FALSE, # nolint: object_name_linter.
                             interval = "none", level = 0.95, deriv = 0, weights = NULL, ...,
                             offset = NULL, times = NULL, exclude = NULL, conditional = FALSE,
                             covariance = FALSE) {
  check_no_dots(...)
  fit <- check_fit(object)
  if (!is.null(exclude)) fit <- exclude_terms(fit, exclude)
  uses_defaults <- all(
    missing(se.fit), missing(interval), missing(level), missing(deriv), missing(conditional),
    is.null(weights)
  )
  request <- if (uses_defaults) {
    list(se_fit = se.fit, interval = interval, deriv = deriv)
  } else {
    read_request(se.fit, interval, level, deriv, weights, conditional)
  }
  if (!missing(covariance) && check_flag(covariance, "covariance")) {
    check_covariance_request(fit, type, times, request)
    rows <- select_complete_rows(fit, read_prediction_rows(fit, newdata, offset))
    return(predict_covariance(fit, rows, deriv, conditional))
  }
  needs_estimands <- any(request$se_fit, request$interval != "none", deriv > 0)
  type <- resolve_prediction_type(fit, type, times, needs_estimands)
  if (type == "terms") check_terms_request(fit, request)
  fit <- add_prediction_cache(fit, needs_estimands)
  rows <- read_prediction_rows(fit, newdata, offset)
  if (needs_estimands && type == "survival") {
    return(predict_survival_bands(fit, rows, times, newdata, request))
  }
  if (needs_estimands) {
    return(predict_estimands(fit, select_complete_rows(fit, rows), type, request))
  }
  if (type == "terms") {
    return(predict_terms(fit, select_complete_rows(fit, rows)))
  }
  values <- convert_link(fit, rows$link, type, times, rows$labels, newdata)
  if (is.null(rows$na_action)) values else stats::napredict(rows$na_action, values)
}

#' The rows to predict: their `frame`, `offset`, `link` and `labels`; the flag `is_training`; and
#' for the training rows, the fit's `na_action`
#' @param argument A string: the name of `newdata` in error messages.
#' @noRd
read_prediction_rows <- function(fit, newdata, offset, argument = "newdata") {
  fit <- unclass(fit) # avoids S3 dispatch on each `$`, which matters for one row
  reader <- fit$reader
  if ((reader$requires_offset && !is.null(newdata)) == is.null(offset)) {
    abort(
      "argument", "Give `offset` when, and only when, predicting new rows from a fit whose own ",
      "`offset` was given as numbers."
    )
  }
  has_exclusions <- !is.null(fit$predictor[["terms"]])
  if (is.null(newdata)) {
    check_training_rows(fit, "Omitting `newdata`", "Pass the rows to predict as `newdata`.")
    offset <- fit$data$outcome$offset
    link <- if (has_exclusions) {
      evaluate_fit(fit, fit$data, strict = FALSE) + (offset %||% 0)
    } else {
      training_link(fit)
    }
    return(list(
      frame = fit$data, offset = offset, link = link,
      labels = fit$data$row_names, is_training = TRUE, na_action = fit$na.action
    ))
  }
  frame <- withCallingHandlers(
    (if (has_exclusions) read_kept_variables else read_newdata)(fit, newdata, argument),
    representer_error_missing_column = function(error) abort_missing_groups(error, fit, newdata)
  )
  n <- length(frame$rows)
  link <- evaluate_fit(fit, frame[c("kernel", "null", "rows")])
  if (length(reader$offsets) > 0 || !is.null(offset)) {
    check_row_independent(reader$offsets, reader, argument)
    offsets <- evaluate_calls(reader$offsets, frame$sources, reader$env)
    if (!is.null(reader$offset_prototype)) {
      offset <- convert_column(offset, reader$offset_prototype, "offset")
    }
    offsets <- c(offsets, if (!is.null(offset)) list(offset = as_plain_variable(offset)))
    check_finite(offsets)
    offset <- sum_offsets(offsets, n)
    link <- link + offset
  }
  list(
    frame = frame, offset = offset, link = link, labels = get_row_labels(newdata, n),
    is_training = FALSE
  )
}

#' The `rows` whose link is not `NA`, with their `indices` among the `total_count`. The function
#' `restore(values, columns)` expands a result to all rows, with `NA` in the others, and labels it.
#' @param rows A list from `read_prediction_rows()`.
#' @param candidates An integer vector: the only rows to consider, or `NULL` for all.
#' @noRd
select_complete_rows <- function(fit, rows, candidates = NULL) {
  link <- as.matrix(rows$link)
  total_count <- nrow(link)
  indices <- if (anyNA(link)) which(!is.na(link[, 1])) else seq_len(total_count)
  if (!is.null(candidates)) indices <- intersect(indices, candidates)
  frame <- rows$frame
  frame$sources <- frame$sources[intersect(names(frame$sources), names(fit$data$sources))]
  frame$sources <- as_plain_variables(frame$sources)
  is_subset <- length(indices) < total_count
  list(
    frame = if (is_subset) take_frame_rows(frame, indices) else frame,
    link = if (is_subset) take_rows(link, indices) else link,
    offset = rows$offset[indices] %||% 0, indices = indices, total_count = total_count,
    is_training = rows$is_training,
    restore = function(values, columns) {
      if (is_subset) values <- take_rows(values, match(seq_len(total_count), indices))
      stats::napredict(rows$na_action, label_rows(values, rows$labels, columns))
    }
  )
}

#' The user's `type`, checked, or its default
#' @param needs_estimands A flag: whether standard errors, intervals or derivatives are requested.
#' @noRd
resolve_prediction_type <- function(fit, type, times, needs_estimands) {
  loss <- unclass(.subset2(fit, "loss"))
  has_classes <- !is.null(loss$classes)
  if (is.null(type)) {
    is_class <- has_classes && !needs_estimands && is.factor(fit$data$outcome$response)
    type <- if (is_class) "class" else "response"
  } else {
    check_choice(type, "type", c(
      "response", "link", if (has_classes) c("class", "prob"), "terms",
      if (loss$is_survival) "survival"
    ))
  }
  if (!is.null(times) && type != "survival") {
    abort("argument", "`times` applies only to `type = \"survival\"`.")
  }
  if (needs_estimands && type %in% c("class", "prob")) {
    abort(
      "unsupported",
      "Standard errors, intervals and derivatives are for the types \"response\", ",
      "\"link\" and \"terms\", not ", format_list(type), "."
    )
  }
  if (type == "response" && loss$needs_calibration && !needs_estimands) "class" else type
}

#' Convert the `link`, a vector or a matrix with a column for each function, to the given `type`
#' @param newdata The user's data, or `NULL` for the training rows.
#' @noRd
convert_link <- function(fit, link, type, times, row_names, newdata = NULL) {
  columns <- .subset2(fit, "columns")
  switch(type,
    link = label_rows(link, row_names, columns),
    response = label_rows(compute_inverse_link(fit, link), row_names, columns),
    class = stats::setNames(predict_classes(fit, as.matrix(link)), row_names),
    prob = {
      if (fit$loss$needs_calibration) fit$calibration <- get_calibration(fit)
      `rownames<-`(compute_class_probabilities(fit, as.matrix(link)), row_names)
    },
    survival = `rownames<-`(compute_survival_curves(fit, c(link), times, newdata), row_names)
  )
}

#' @rdname rkhs_fit
#' @export
fitted.rkhs_fit <- function(object, ...) {
  check_no_dots(...)
  check_training_rows(object, "`fitted()`", "Use `predict()` on each shard.")
  predict(object, type = "response")
}
