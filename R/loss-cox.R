#' Cox's proportional hazards
#'
#' Minus the log partial likelihood of a `survival::Surv()` response, with Efron's rule for ties;
#' the default for such a response. Without ties or weights it is
#' \deqn{\sum_{i: died} \left[ \log \sum_{j \in R_i} e^{f(x_j)} - f(x_i) \right],}{
#'   the sum over deaths i of log(sum over j in R_i of exp(f(x_j))) - f(x_i),}
#' where \eqn{R_i} is the set of rows in the stratum of row \eqn{i} that are at risk when it dies.
#' The link \eqn{f} is the log hazard up to a constant, so it has no intercept. `predict()` gives
#' the hazard ratio against the mean link of all the training rows, and with `type = "survival"` the
#' curves that `survival::survfit()` would estimate for constant covariates, with standard errors
#' and bands on request.
#'
#' The response is `Surv(time, status)`, or `Surv(start, stop, event)` for late entry and
#' time-dependent covariates: a row is then at risk after `start`, up to and including `stop`. Times
#' that differ only by rounding error are tied, as under `timefix` in `survival::coxph.control()`.
#'
#' Other kinds of censoring, multi-state responses, `cluster()`, `tt()` and penalised terms such as
#' `ridge()`, `pspline()` and `frailty()` are refused.
#'
#' @section Strata:
#' `strata(g)`, in the formula or in `null_space`, gives each value of `g` its own baseline hazard.
#' Several variables or terms give one to each combination. A row with a missing value is subject to
#' `na.action`, unless the term has `na.group = TRUE`. The variables are not inputs of the kernel,
#' and `.` leaves them out. New data need them only for `type = "survival"`, where a stratum without
#' training rows is an error. A hazard ratio compares rows of the same stratum.
#'
#' A column of `null_space` that is constant within every risk set, as a function of the stratum is,
#' has the coefficient `NA`. Such a predictor of a spline is an error. `strata()` cannot be part of
#' an interaction: for a slope in each stratum, use `null_space = ~ x:factor(g) + strata(g)`.
#'
#' @return A list of class `rkhs_loss`, for the `loss` argument of [fit_rkhs()].
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' library(survival)
#' fit <- fit_spline(Surv(time, status) ~ age, lung, loss = loss_cox(), null_space = ~sex)
#' coef(fit, "null")
#' predict(fit, data.frame(age = 60, sex = 1:2), type = "survival", times = c(180, 365))
#'
#' # A time-dependent covariate, and a baseline hazard for each value of `surgery`
#' fit <- fit_spline(
#'   Surv(start, stop, event) ~ age + strata(surgery), heart,
#'   null_space = ~transplant
#' )
#' confint(fit, "transplant1")
#' @export
loss_cox <- function() {
  new_loss(
    "Cox", "loss_cox",
    hessian_structure = "coupled", is_likelihood = TRUE, has_intercept = FALSE,
    is_regression = FALSE, is_survival = TRUE
  )
}

#' @export
read_response.loss_cox <- function(loss, y, name, n = NROW(y)) { # nolint: object_name_linter.
  if (!inherits(y, "Surv")) abort_response_type(loss, y, name, "a `Surv()` response")
  if (!isTRUE(attr(y, "type") %in% c("right", "counting"))) {
    abort(
      "response", "The Cox loss needs `Surv(time, status)` or `Surv(start, stop, event)` with one ",
      "kind of event, but `", name, "` is of the type ", format_list(attr(y, "type")), "."
    )
  }
  matrix(as.double(unclass(y)), ncol = 2 + (attr(y, "type") == "counting"))
}

# Merge near ties by the rule of `survival::aeqSurv()`: adjacent distinct times, of either start or
# stop, are tied if their gap is within the tolerance, absolutely or relative to the mean distinct
# time. Each run of tied times takes its first value. Rows of weight zero are ignored.
#' @export
prepare_response.loss_cox <- function(loss, outcome) { # nolint: object_name_linter.
  y <- outcome$response
  rows <- find_active_rows(outcome$weights) %||% seq_len(nrow(y))
  cells <- c(rows, if (ncol(y) == 3) rows + nrow(y))
  cells <- cells[.Call(ffi_order, y[cells])]
  times <- y[cells]
  gaps <- c(Inf, diff(times))
  starts_run <- gaps > sqrt(.Machine$double.eps) * max(1, mean(abs(times[gaps > 0])))
  y[cells] <- times[starts_run][cumsum(starts_run)]
  if (ncol(y) == 3 && any(y[, 1] >= y[, 2])) {
    interval <- outcome$response[which.max(y[, 1] >= y[, 2]), 1:2]
    abort(
      "response", "The response has the interval (", toString(interval), "], whose length is zero ",
      "up to rounding error. Remove that row, or correct its `start` or `stop`."
    )
  }
  y
}

# Reject the special terms of `coxph()`, which would otherwise be read as ordinary predictors. The
# reader has no `strata()` left among them, except inside another call.
#' @export
check_loss_terms.loss_cox <- function(loss, read) { # nolint: object_name_linter.
  calls <- as.expression(Filter(is.call, c(read$reader$kernel, read$reader$null)))
  names <- all.names(calls)
  variables <- all.vars(calls, unique = FALSE)
  for (special in c("strata", "cluster", "tt")) {
    if (sum(names == special) > sum(variables == special)) {
      abort(
        "formula", "The Cox loss does not support `", special, "()`",
        switch(special,
          strata = " inside another call. Make it a term of its own.",
          cluster = paste(
            ". Use `strata()`, a proportional effect in `null_space`, or a frailty `(1 | g)` in",
            "`fit_additive()`."
          ),
          tt = ". Write a time-dependent covariate as rows of `Surv(start, stop, event)`."
        )
      )
    }
  }
  penalised <- Filter(
    function(variable) inherits(variable, "coxph.penalty"), c(read$frame$kernel, read$frame$null)
  )
  if (length(penalised) > 0) {
    abort(
      "formula", "The Cox loss does not support the penalised term `", names(penalised)[1], "`.\n",
      "In `fit_additive()`, write `s(x)` for a spline and `(1 | g)` for a frailty. Otherwise put ",
      "the plain variable in the formula, where `lambda` penalises it, or in `null_space`."
    )
  }
}

#' @export
build_problem.loss_cox <- function(loss, design) { # nolint: object_name_linter.
  risk_sets <- index_risk_sets(design$outcome)
  if (length(risk_sets$time) == 0) {
    abort("response", "`", design$reader$response, "` has no events in the rows to fit.")
  }
  list(new_loss_spec(
    "cox", design,
    risk_sets = risk_sets, offset = compute_start_offset(design), coupled = TRUE
  ))
}

#' Remove the solver's intercept, which the partial likelihood does not identify, and store the
#' `reference` link of the hazard ratios
#' @param fit An `rkhs_fit`, on its rows of positive weight and without any offset.
#' @noRd
drop_intercept <- function(fit) {
  weights <- fit$weights[fit$active %||% TRUE] %||% rep(1, length(fit$fitted))
  fit$fitted <- fit$fitted - fit$beta[1]
  fit$predictor$trend[1] <- fit$predictor$trend[1] - fit$beta[1]
  fit$reference <- stats::weighted.mean(fit$fitted, weights)
  fit$beta <- fit$beta[-1, , drop = FALSE]
  fit
}
