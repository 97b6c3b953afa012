#' Average marginal effects
#'
#' How much the response changes with each predictor, on average over some rows. For a number that
#' is the mean derivative, in its own units. For a factor it is the mean difference between each
#' level and the first, with everything else as it is; a logical or two-valued column counts as a
#' factor, and so does one that the formula cuts into steps. A slope leaves out any jumps. Each row
#' counts once, whatever its weight. With \eqn{\mu} the fitted response, the two are
#' \deqn{\frac{1}{n} \sum_i \frac{\partial \mu}{\partial x_d}(x_i), \qquad
#'   \frac{1}{n} \sum_i \left[ \mu(x_i; x_d = b) - \mu(x_i; x_d = a) \right].}{
#'   mean(d mu / d x_d),   mean(mu(x; x_d = b) - mu(x; x_d = a)).}
#'
#' A variable that only labels the groups of a random effect has no row, and each row keeps the
#' random effects of its own group.
#'
#' Along a strongly skewed column the automatic kernel can be steep where the rows are dense, so
#' the mean slope is then imprecise, as its standard error shows. Model `log(x)` to get an effect
#' on that scale.
#'
#' Effects are on the scale of `predict(type = "response")`: means, probabilities or hazard ratios,
#' or decision values under the hinge loss. Their standard errors are those of
#' [predict()][predict.rkhs_fit], by the delta method, and are `NA` where it has none, or where
#' `lambda = Inf` has removed the effect. Under a kernel too rough for a derivative to have one
#' (Laplace, or the thin plate of lowest order), the standard error is that of the mean slope across
#' a tenth of the predictor's standard deviation.
#'
#' @param fit An `rkhs_fit`.
#' @param newdata The rows to average over, as for [predict.rkhs_fit()], without any that have a
#'   missing predictor. `NULL` takes the training rows of positive weight. A fit with
#'   `na.action = na.pass` keeps such rows, and averages each slope over those that have its
#'   predictor.
#' @param ... Must be empty.
#' @param level A number: the intervals' coverage.
#' @inheritParams predict.rkhs_fit
#' @return A data frame with the columns `term`, `contrast`, `estimate`, `std.error`, `statistic`,
#'   `p.value`, `conf.low` and `conf.high`; and first `response`, if the fit has several functions.
#' @examples
#' marginal_effects(fit_ridge(mpg ~ wt + hp + am, mtcars))
#' marginal_effects(fit_rkhs(case ~ age + spontaneous + education, infert, loss = loss_logistic()))
#' @export
marginal_effects <- function(fit, newdata = NULL, ..., level = 0.95, offset = NULL) {
  check_no_dots(...)
  fit <- check_fit_argument(fit)
  check_level(level)
  rows <- read_prediction_rows(fit, newdata, offset)
  rows <- select_complete_rows(fit, rows, if (rows$is_training) fit$active)
  row_count <- length(rows$indices)
  if (row_count == 0) abort("no_rows", "`newdata` has no complete rows to average over.")
  axes <- build_effect_axes(fit)
  posteriors <- if (is.null(explain_missing_posterior(fit))) build_posteriors(fit)
  base_points <- build_base_points(fit, axes, axes$read(rows$frame))
  names <- list_effect_axes(fit, axes)
  effects <- do.call(c, lapply(names, list_axis_effects, fit, axes, base_points))
  result <- estimate_effects(fit, rows, axes, base_points, effects, posteriors)
  fields <- c(term = "term", contrast = "contrast")
  labels <- lapply(fields, function(field) vapply(effects, `[[`, "", field))
  # A slope is zero where its axis is missing, and its mean is over the other rows.
  counts <- vapply(effects, function(effect) effect$observed_count %||% row_count, 1L)
  counts[counts == 0] <- NA
  do.call(rbind, lapply(seq_len(ncol(rows$link)), function(k) {
    variances <- result$variances[, k]
    table <- build_coefficient_table(
      result$estimates[, k] * (row_count / counts),
      sqrt(ifelse(variances > 0, variances, NA)) / counts,
      posteriors[[k]]$df %||% Inf, level
    )
    data.frame(c(if (!is.null(fit$columns)) list(response = fit$columns[k]), labels), table)
  }))
}

#' The effects of the axis `name`: one slope, or a contrast for each level but the first
#'
#' An effect has the labels `term` and `contrast`, and one or both of:
#'   derivative   for a slope, a list from `build_derivative_functionals()`; `observed_count` is
#'                then the number of rows in which the axis is not missing
#'   endpoints    if its variance is that of a difference, two lists of the axis's `name`, its value
#'                `x`, and the `weight` of the response there
#' @noRd
list_axis_effects <- function(name, fit, axes, base_points) {
  values <- drop_missing_values(take_rows(axes$values[[name]], fit$active %||% TRUE))
  observed_count <- sum(!is.na(base_points$values[[name]]))
  new_endpoint <- function(x, weight) list(name = name, x = x, weight = weight)
  derivative <- if (is_continuous(values)) {
    build_derivative_functionals(fit, axes, base_points, name)
  }
  is_step_function <- axes$transformed && !is.null(derivative) && observed_count > 0 &&
    length(derivative[[1]]$tangent_columns) == 0 && all(derivative[[1]]$null == 0)
  if (is.null(derivative) || is_step_function) {
    levels <- if (is_step_function) find_step_levels(fit, axes, name) else sort(unique(values))
    return(lapply(seq_along(levels)[-1], function(k) {
      endpoints <- list(new_endpoint(levels[1], -1), new_endpoint(levels[k], 1))
      list(term = name, contrast = paste(levels[k], "-", levels[1]), endpoints = endpoints)
    }))
  }
  effect <- list(
    term = name, contrast = "slope", derivative = derivative, observed_count = observed_count
  )
  if (!is.null(explain_infinite_variance(fit, derivative[[1]]))) {
    x <- as.double(base_points$values[[name]])
    step <- stats::sd(as.double(values)) / 20
    if (axes$transformed && min(values) > 0) step <- pmin(step, x / 2, na.rm = TRUE)
    effect$endpoints <- lapply(c(-1, 1), function(sign) {
      new_endpoint(restore_time_class(x + sign * step, values), sign / (2 * step))
    })
  }
  list(effect)
}

#' The `estimates` of the `effects`, and the `variances` of their sums over the rows: matrices with
#' a row for each effect and a column for each function. `posteriors` may be `NULL`.
#' @noRd
estimate_effects <- function(fit, rows, axes, base_points, effects, posteriors) {
  has_field <- function(field) vapply(effects, function(effect) !is.null(effect[[field]]), NA)
  is_slope <- has_field("derivative")
  is_difference <- has_field("endpoints") & (!is_slope | !is.null(posteriors))
  estimates <- variances <- matrix(NA_real_, length(effects), ncol(rows$link))
  summaries <- rep(list(vector("list", length(effects))), length(posteriors))
  # `get_batch(k)` gives the functionals of the effects in `index`, for the fit's function k.
  store_summaries <- function(index, get_batch, sets) {
    for (k in seq_along(posteriors)) {
      summaries[[k]][index] <<- asplit(posteriors[[k]]$summarise_sums(get_batch(k), sets), 2)
    }
  }
  value <- base_points$functional
  for (batch in split_effect_batches(effects[is_difference], dim(value$inputs$values))) {
    index <- which(is_difference)[batch]
    differences <- estimate_differences(fit, rows, axes, base_points, effects[index])
    estimates[index, ] <- differences$estimates
    store_summaries(index, differences$get_batch, differences$sets)
  }
  if (any(is_slope)) {
    derivatives <- lapply(effects[is_slope], `[[`, "derivative")
    by_axis <- build_slope_estimands(fit, rows$link, value, "response", derivatives)
    for (k in seq_len(ncol(estimates))) {
      estimates[is_slope, k] <- vapply(by_axis, function(x) mean(x[[k]]$estimate), 1)
    }
    smooth <- by_axis[!is_difference[is_slope]]
    get_batch <- function(k) lapply(smooth, function(estimands) estimands[[k]]$functional)
    if (length(smooth) > 0) store_summaries(!is_difference, get_batch, as.list(seq_along(smooth)))
  }
  for (k in seq_along(if (length(effects) > 0) posteriors)) {
    unscaled <- posteriors[[k]]$compute_sum_variances(do.call(cbind, summaries[[k]]))
    variances[, k] <- posteriors[[k]]$scale * unscaled
  }
  list(estimates = estimates, variances = variances)
}

#' The indices of the `effects` in each batch. A batch computes the metric of its fixed columns once
#' and that of its varying columns for each effect, so the size balances those costs. It also bounds
#' the memory, since each endpoint copies the inputs.
#' @param input_dim An integer vector: the dimensions of the encoded inputs.
#' @noRd
split_effect_batches <- function(effects, input_dim) {
  per_axis <- length(effects) / length(unique(lapply(effects, `[[`, "term")))
  max_size <- max_encoded_values / prod(input_dim)
  size <- min(8 + sqrt(input_dim[2] * per_axis / 2), max_size, na.rm = TRUE)
  split_indices(length(effects), ceiling(size))
}

#' For `effects` with endpoints: the mean differences, as `estimates`; `get_batch(k)`, function k's
#' linearised response at each distinct endpoint; and `sets`, each effect's indices in that batch
#' @noRd
estimate_differences <- function(fit, rows, axes, base_points, effects) {
  # The contrasts of one axis share their first endpoint.
  is_first <- !duplicated(vapply(effects, `[[`, "", "term"))
  pairs <- lapply(effects, `[[`, "endpoints")
  endpoints <- c(lapply(pairs[is_first], `[[`, 1), lapply(pairs, `[[`, 2))
  sets <- Map(c, cumsum(is_first), sum(is_first) + seq_along(effects))
  functionals <- lapply(endpoints, function(endpoint) {
    build_shifted_functional(fit, axes, base_points, endpoint$name, endpoint$x)
  })
  links <- Map(function(functional, link) {
    finalize_link(fit, functional$inputs, link, strict = !axes$transformed) + rows$offset
  }, functionals, evaluate_functionals(fit, functionals))
  means <- lapply(links, function(link) colMeans(compute_inverse_link(fit, link)))
  list(
    estimates = do.call(rbind, lapply(sets, function(set) means[[set[2]]] - means[[set[1]]])),
    sets = sets,
    get_batch = function(k) {
      Map(function(endpoint, functional, link) {
        weight <- endpoint$weight * compute_response_gradient(fit, link, k)
        combine_class_functionals(fit, functional, weight)
      }, endpoints, functionals, links)
    }
  )
}

#' The smallest training value in each interval of an axis that the formula discretises
#' @noRd
find_step_levels <- function(fit, axes, name) {
  levels <- sort(unique(axes$values[[name]]))
  typical <- lapply(axes$values, function(x) rep(get_typical_value(x), length(levels)))
  functional <- build_value_functional(fit, axes$frame(replace(typical, name, list(levels))))
  levels[!duplicated(group_equal_rows(cbind(functional$inputs$values, functional$null)))]
}
