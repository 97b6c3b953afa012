#' Inference for a fit's null space, and its likelihood
#'
#' `vcov()` is the Bayesian covariance of \eqn{\beta}, the unpenalised coefficients; see the
#' intervals of [predict.rkhs_fit()]. It allows for what the kernel's part could explain instead, so
#' it suits a treatment effect in `null_space`. `confint()` gives the matching intervals. A spline
#' kernel's own polynomial is not identifiable apart from g, so those coefficients get
#' `NA`, as aliased ones do.
#'
#' `logLik()` is the log-likelihood at the fit, without the penalty, as [lm()], [glm()] and
#' `survival::coxph()` define it. Its degrees of freedom are the fit's `df`, plus one for an
#' estimated scale and one for the correlation of `ar1()`, so [AIC()] and [BIC()] compare fits with
#' each other and with those models. It is conditional on any random effects, which count in `df`. A
#' loss that is not a likelihood has none.
#'
#' @param object An `rkhs_fit`.
#' @param parm A vector of names or positions; by default, all of \eqn{\beta}.
#' @param level A number: the intervals' coverage.
#' @param complete A flag: whether to keep the rows and columns that are `NA`.
#' @param ... Must be empty.
#' @return `vcov()` and `confint()` return a matrix, or a list of them for several responses.
#' @examples
#' fit <- fit_spline(mpg ~ wt, mtcars, null_space = ~am)
#' confint(fit, "am")
#' AIC(fit, lm(mpg ~ wt + am, mtcars))
#' @export
vcov.rkhs_fit <- function(object, ..., complete = TRUE) {
  check_no_dots(...)
  fit <- check_fit(object)
  posteriors <- build_posteriors(fit, conditional = TRUE)
  covariances <- Map(compute_beta_covariance, posteriors, seq_along(posteriors), list(fit))
  if (!check_flag(complete, "complete")) {
    drop_missing <- function(x) x[!is.na(diag(x)), !is.na(diag(x)), drop = FALSE]
    covariances <- lapply(covariances, drop_missing)
  }
  label_by_response(fit, covariances)
}

#' @rdname vcov.rkhs_fit
#' @export
confint.rkhs_fit <- function(object, parm, level = 0.95, ...) {
  check_no_dots(...)
  fit <- check_fit(object)
  names <- rownames(fit$beta)
  selected <- names
  if (!missing(parm)) {
    if (is.numeric(parm)) parm <- with_cause(names[parm], "argument", "`parm` is invalid")
    selected <- if (length(parm) == 0) character() else check_among(parm, "parm", names, "argument")
  }
  tails <- 100 * (1 + c(-1, 1) * check_level(level)) / 2
  tables <- build_beta_tables(fit, build_posteriors(fit, conditional = TRUE), level)
  label_by_response(fit, lapply(tables, function(table) {
    limits <- table[match(selected, names), c("conf.low", "conf.high"), drop = FALSE]
    `dimnames<-`(limits, list(selected, paste(format(tails, trim = TRUE, digits = 3), "%")))
  }))
}

#' The covariance of beta in function `k`, in the predictors' units; `NA` where not identifiable
#' @noRd
compute_beta_covariance <- function(posterior, k, fit) {
  if (is_additive(fit)) {
    return(compute_parametric_covariance(posterior, fit))
  }
  basis <- posterior$basis
  rows <- unscale_coefficients(fit$null, basis, diag(1, ncol(basis$basis)))
  if (posterior$lambda < Inf) rows[seq_len(NROW(fit$null$polynomial$exponents)), ] <- NA
  if (!fit$loss$has_intercept) rows <- rows[-1, , drop = FALSE]
  known <- !is.na(rowSums(rows))
  covariance <- matrix(NA_real_, nrow(rows), nrow(rows), dimnames = dimnames(rows)[c(1, 1)])
  if (any(known)) {
    covariance[known, known] <-
      compute_combination_covariance(rows[known, , drop = FALSE], posterior, k, fit)
  }
  covariance
}

#' The covariance of linear combinations of the null-space basis's coefficients
#'
#' Under correlated ties, `scale` is the variance of site means, but contrasts within sites have
#' only the `within_variance`. With C the unscaled covariance and G the basis's cross-product within
#' sites, the sandwich covariance is scale * C - (scale - within_variance) * C G C.
#' @param combinations A matrix with a row for each combination.
#' @noRd
compute_combination_covariance <- function(combinations, posterior, k, fit) {
  excess_variance <- posterior$scale - fit$replication$within_variance[k]
  if (!isTRUE(excess_variance > 0)) {
    return(posterior$scale * posterior$compute_null_covariance(combinations, k))
  }
  design <- rebuild_design(fit)
  design$sites <- find_sites(design)
  decomposition <- decompose_null_basis(design)
  varying <- seq_len(decomposition$rank)
  gram_root <- sqrt(decomposition$sums_of_squares[varying]) *
    t(decomposition$directions[, varying, drop = FALSE])
  joint <- posterior$compute_null_covariance(rbind(gram_root, combinations), k)
  posterior$scale * joint[-varying, -varying, drop = FALSE] -
    excess_variance * crossprod(joint[varying, -varying, drop = FALSE])
}

#' A list with a `build_coefficient_table()` of beta for each function
#' @noRd
build_beta_tables <- function(fit, posteriors, level = 0.95) {
  lapply(seq_along(posteriors), function(k) {
    se <- sqrt(pmax(diag(compute_beta_covariance(posteriors[[k]], k, fit)), 0))
    table <- build_coefficient_table(fit$beta[, k], se, posteriors[[k]]$df, level)
    `rownames<-`(table, rownames(fit$beta))
  })
}

#' A matrix of tests and intervals, with broom's column names
#' @noRd
build_coefficient_table <- function(estimate, se, df, level) {
  half_width <- stats::qt((1 + level) / 2, df) * se
  cbind(
    estimate, std.error = se, statistic = estimate / se,
    p.value = 2 * stats::pt(-abs(estimate / se), df), conf.low = estimate - half_width,
    conf.high = estimate + half_width
  )
}

#' Whether the null space has more than a spline's own polynomial, or the Cox loss's intercept
#' @noRd
has_testable_terms <- function(fit) {
  if (is_additive(fit)) {
    return(nrow(fit$beta) > 0)
  }
  polynomial_count <- if (any(fit$multiplier < Inf)) NROW(fit$null$polynomial$exponents) else 0
  length(fit$null$names) > max(polynomial_count, !fit$loss$has_intercept)
}
