#' Draw functions or responses from a fit's posterior
#'
#' Each draw is a whole function from the posterior that [predict.rkhs_fit()] describes,
#' evaluated at the rows of `newdata`. So any summary of a curve, such as the location of its peak,
#' gets an interval from the same summary of the draws.
#'
#' @section Responses:
#' A draw of responses adds noise to a draw of the function. Unlike those of [stats::simulate()] for
#' `lm()` and `glm()`, it includes the uncertainty of the fit. The noise variance, a dispersion and
#' `theta` are held at their estimates.
#'
#' | Loss | Draws |
#' |---|---|
#' | Squared, Gaussian, Gamma, inverse Gaussian | Numbers of precision `weights`; `NA` at 0 |
#' | Logistic or binomial, of a factor | Factors with the response's levels |
#' | Binomial, of `cbind(successes, failures)` | Two-column matrices, for `weights` trials |
#' | Binomial, of numbers | Proportions of `weights` trials, which must be whole numbers |
#' | Poisson and negative binomial | Counts. `weights` are ignored, with a warning |
#'
#' Other losses, including the Huber and Cox losses and the quasi families, define no distribution
#' of the response, so they have only `type = "function"`.
#'
#' In a fit by [fit_additive()], each group that the training data lack gets new random effects in
#' each draw. Under `ar1()` the noise is a new series with the fitted correlation, so `newdata`
#' needs the variables of that term.
#'
#' @section Many rows:
#' A cubic spline is drawn exactly, in time linear in the rows. Any other fit is drawn exactly at up
#' to 4,000 rows, or up to as many as its kernel matrix has, if `max_memory` allows their covariance
#' matrix. Beyond that the time is linear in the rows. The coefficients of the null space, landmarks
#' or basis functions are still drawn exactly. The rest of the function is omitted where it has
#' under 0.01% of the variance. Elsewhere it is drawn at 200 rows, and then in blocks of 200
#' adjacent rows given those. That keeps every variance, but under a rough kernel it understates the
#' correlation between blocks.
#'
#' @param object An `rkhs_fit`.
#' @param nsim A whole number: how many draws.
#' @param seed `NULL` to continue R's random stream, or a number for [set.seed()]. The stream is
#'   then restored afterwards.
#' @param newdata A data frame, list or matrix, as in [predict.rkhs_fit()], or `NULL` for the
#'   training rows.
#' @param type A string: `"response"` for new responses, or `"function"` for \eqn{f} on the link
#'   scale, with any offset. The default is `"function"` if `deriv = 1`.
#' @param ... Must be empty.
#' @param deriv 0, or 1 for draws of the derivative along each numeric predictor.
#' @param weights A numeric vector: the precisions or binomial trials of the responses. The default
#'   is the fit's for the training rows, and 1 for new rows.
#' @param offset,exclude As in [predict.rkhs_fit()]: a numeric vector, and a character vector.
#' @param conditional A flag: whether to take the tuned values as known.
#' @return A data frame with a row for each row of `newdata` and the columns `sim_1`, `sim_2` and so
#'   on. Rows that lack a predictor are `NA`. Where [predict.rkhs_fit()] gives a matrix, as for
#'   several responses, each column is such a matrix. The attribute `"seed"` is that of
#'   [stats::simulate()].
#' @seealso [compute_contrasts()], and `covariance = TRUE` in [predict.rkhs_fit()].
#' @examples
#' # When was the Nile's flow lowest?
#' nile <- data.frame(year = c(time(Nile)), flow = c(Nile))
#' fit <- fit_spline(flow ~ year, nile)
#' draws <- simulate(fit, 200, seed = 1, type = "function")
#' quantile(nile$year[sapply(draws, which.min)], c(0.1, 0.5, 0.9))
#' matplot(nile$year, draws[1:20], type = "l", lty = 1, col = "grey", xlab = "year", ylab = "flow")
#'
#' # New responses, which for classes are factors
#' species <- fit_rkhs(Species ~ Petal.Width, iris, loss = loss_logistic())
#' simulate(species, 4, seed = 1, newdata = data.frame(Petal.Width = c(0.3, 1.6)))
#' @importFrom stats simulate
#' @export
simulate.rkhs_fit <- function(object, nsim = 1, seed = NULL, newdata = NULL,
                              type = c("response", "function"), ..., deriv = 0, weights = NULL,
                              offset = NULL, exclude = NULL, conditional = FALSE) {
  check_no_dots(...)
  fit <- check_fit(object)
  nsim <- check_number(nsim, "nsim", 1, whole = TRUE)
  if (!is.null(seed) && !(is_number(seed) && abs(seed) <= .Machine$integer.max)) {
    abort("argument", "`seed` must be NULL or one number that an integer can hold.")
  }
  check_flag(conditional, "conditional")
  type <- resolve_simulation_type(type, deriv, weights)
  if (!is.null(exclude)) fit <- exclude_terms(fit, exclude)
  rows <- select_complete_rows(fit, read_prediction_rows(fit, newdata, offset))
  estimands <- build_link_estimands(fit, rows, deriv)
  check_memory(
    8 * nsim * length(estimands) * rows$total_count, fit$control,
    paste("Storing", format_count(nsim, "draw")), "use a smaller `nsim`"
  )
  draw_responses <- if (type == "response") build_response_sampler(fit, rows, newdata, weights)
  posteriors <- build_posteriors(fit, conditional = conditional)
  draw_with_seed(seed, function() {
    draws <- draw_estimands(fit, estimands, posteriors, nsim)
    if (type == "response") draws <- draw_responses(draws, posteriors)
    format_draws(draws, rows)
  })
}

#' The user's `type`, checked against `deriv` and `weights`, or its default
#' @noRd
resolve_simulation_type <- function(type, deriv, weights) {
  choices <- c("response", "function")
  is_derivative <- is_number(deriv) && deriv > 0
  if (identical(type, choices)) type <- choices[1 + is_derivative]
  if (is.character(type)) type <- choices[pmatch(type, choices)]
  check_choice(type, "type", choices)
  if (type == "response" && is_derivative) {
    abort("unsupported", "A derivative is not observed, so it needs `type = \"function\"`.")
  }
  if (type == "function" && !is.null(weights)) {
    abort("argument", "`weights` applies only to `type = \"response\"`.")
  }
  type
}

#' The value of `draw()`, with the treatment of the seed that `stats::simulate()` documents
#' @noRd
draw_with_seed <- function(seed, draw) {
  if (!exists(".Random.seed", globalenv(), inherits = FALSE)) stats::runif(1)
  state <- get(".Random.seed", globalenv())
  if (is.null(seed)) {
    return(`attr<-`(draw(), "seed", state))
  }
  on.exit(assign(".Random.seed", state, envir = globalenv()))
  set.seed(seed)
  `attr<-`(draw(), "seed", structure(seed, kind = as.list(RNGkind())))
}

#' A list with a matrix for each estimand, which has a column for each of `count` posterior draws
#' @noRd
draw_estimands <- function(fit, estimands, posteriors, count) {
  estimates <- collect_estimates(estimands)
  row_count <- nrow(estimates)
  draws <- lapply(estimands, function(estimand) matrix(0, 0, count))
  for (group in if (row_count > 0) group_estimands(fit, estimands)) {
    posterior <- posteriors[[group$column]]
    values <- c(estimates[, group$indices]) +
      sqrt(posterior$scale) * posterior$draw_deviations(group$functional, count)
    draws[group$indices] <- lapply(split_indices(nrow(values), row_count), function(rows) {
      if (length(group$indices) == 1) values else take_rows(values, rows)
    })
  }
  draws
}

#' The data frame of `simulate()`
#' @param draws A list of matrices with a column for each draw, which is named if there are several.
#'   If it has the attribute `"levels"`, its matrix has the codes of a factor.
#' @param rows A list from `select_complete_rows()`.
#' @noRd
format_draws <- function(draws, rows) {
  indices <- rows$restore(seq_along(rows$indices), NULL)
  columns <- lapply(seq_len(ncol(draws[[1]])), function(j) {
    values <- lapply(draws, function(x) x[indices, j])
    if (!is.null(names(draws))) {
      return(do.call(cbind, values))
    }
    if (is.null(levels(draws))) {
      return(values[[1]])
    }
    structure(values[[1]], levels = levels(draws), class = attr(draws, "factor_class"))
  })
  frame <- structure(
    columns, names = paste0("sim_", seq_along(columns)), class = "data.frame",
    row.names = .set_row_names(length(indices))
  )
  set_row_names(frame, names(indices))
}
