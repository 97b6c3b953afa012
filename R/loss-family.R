#' The loss of a generalised linear model
#'
#' Half the family's unit deviance, with \eqn{f} as the linear predictor. `lambda = Inf` gives the
#' fit of [glm()] on the null space. The binomial families take classes, proportions with `weights`,
#' or a matrix of successes and failures.
#'
#' In [fit_rkhs()] and [fit_spline()], `family = poisson` is short for
#' `loss = loss_family(poisson)`. The exception is `family = gaussian`, which gives [loss_squared()]
#' unless it has another link or a fixed `dispersion`.
#'
#' REML and standard errors use the family's `dispersion` if it has a fixed one, and otherwise 1 for
#' the binomial, Poisson and negative binomial families. For the others it is estimated. Under a
#' link that is not canonical the objective need not be convex, and the fit is then a local minimum.
#' [predict.rkhs_fit()] gives prediction intervals for counts.
#'
#' Under the variance \eqn{\mu^2}{mu^2}, as in `quasi("log", "mu^2")`, a response of zero has no
#' finite deviance. The fit solves the same equations as `glm()` and reports the same deviance, but
#' by default is tuned by cross-validation.
#'
#' mgcv's extended families, such as `nb()`, `tw()`, `scat()` and `betar()`, are refused. In place
#' of `nb()`, use [loss_negative_binomial()]. mgcv's `negbin(theta)` and `Tweedie(p)` are ordinary
#' families, and work.
#'
#' @param family A [family] object, a function that returns one, or that function's name.
#' @return A list of class `rkhs_loss`, for the `loss` argument of [fit_rkhs()].
#' @examples
#' counts <- data.frame(year = c(time(discoveries)), count = c(discoveries))
#' plot(fit_spline(count ~ year, counts, loss = loss_family(poisson)))
#' fit_spline(count ~ year, counts, family = quasipoisson)
#' @export
loss_family <- function(family) {
  if (missing(family)) family <- NULL
  family <- evaluate_family(family, parent.frame())
  if (inherits(family, "extended.family")) {
    abort(
      "argument", "`family` is mgcv's extended family ", format_list(family$family), ", which ",
      "only mgcv can fit.\nIn place of `nb()`, use `loss_negative_binomial()`. Otherwise use a ",
      "family that `glm()` takes, such as `mgcv::Tweedie(p)` or `quasibinomial()`; or ",
      "`loss_huber()` or `loss_custom()`."
    )
  }
  required <- c("linkfun", "linkinv", "mu.eta", "variance", "dev.resids")
  if (!inherits(family, "family") || !all(vapply(unclass(family)[required], is.function, NA))) {
    abort("argument", "`family` must be a family, such as `poisson()`.")
  }
  loss <- new_family_loss(trim_closures(family))
  loss$dispersion <- read_dispersion(family)
  loss
}

#' The value of a `family` that is a function or a function's name; any other is returned unchanged
#' @param env An environment: where to look up a name.
#' @noRd
evaluate_family <- function(family, env) {
  if (is.character(family) && isTRUE(nzchar(family))) {
    family <- get0(family, env, "function") %||% abort(
      "argument", "`family` must be a family, such as `poisson()`, but no function is named ",
      format_list(family), "."
    )
  }
  if (is.function(family)) with_cause(family(), "argument", "`family` failed") else family
}

#' The loss that the `loss` and `family` arguments of a fitting function specify, or `NULL`
#' @param loss,family As in `fit_rkhs()`.
#' @param env An environment: the frame of the fitting function's caller.
#' @noRd
resolve_loss_argument <- function(loss, family, env) {
  if (is.null(family)) {
    return(loss)
  }
  if (!is.null(loss)) abort("argument", "Give `loss` or `family`, not both.")
  family <- evaluate_family(family, env)
  if (inherits(family, "rkhs_loss")) {
    return(family)
  }
  loss <- loss_family(family)
  if (is_linear_gaussian(family) && is.null(loss$dispersion)) loss_squared() else loss
}

is_linear_gaussian <- function(family) {
  family$family == "gaussian" && identical(family$link, "identity")
}

new_family_loss <- function(family) {
  is_binomial_family <- family$family %in% c("binomial", "quasibinomial")
  new_loss(
    paste0(family$family, " (", family$link, ")"),
    c("loss_family", if (is_binomial_family) "loss_binomial"),
    family = family, is_likelihood = TRUE, is_regression = FALSE, has_deviance = TRUE,
    prediction_interval = if (is_linear_gaussian(family)) "gaussian" else "none"
  )
}

has_unit_dispersion <- function(family) {
  grepl("^(binomial$|poisson$|Negative Binomial)", family$family)
}

#' A family's fixed `dispersion`; `NULL` if it has none, or only the 1 that its name implies
#' @noRd
read_dispersion <- function(family) {
  dispersion <- family[["dispersion"]]
  if (is.null(dispersion) || isTRUE(is.na(dispersion))) {
    return(NULL)
  }
  dispersion <- check_number(dispersion, "family$dispersion", open = TRUE)
  if (dispersion != 1 || !has_unit_dispersion(family)) dispersion
}

# Under the variance mu^2 the deviance of a zero is infinite, and `dev.resids` substitutes a value
# whose derivative is not the score. The loss raises each zero to this fraction of the mean
# response, which changes its score by a negligible amount and keeps the two consistent.
zero_floor_fraction <- 1e-12

#' `TRUE` if the loss must raise zeros to `zero_floor_fraction`; otherwise `NULL`
#' @param outcome A list from `combine_weights()`.
#' @noRd
needs_zero_floor <- function(loss, outcome) {
  variance <- .subset2(loss, "family")$variance
  quadratic <- !is.null(variance) && identical(variance(c(0.25, 0.5)), c(0.25, 0.5)^2)
  if (quadratic && any(outcome$response == 0 & (outcome$weights %||% 1) > 0)) TRUE
}

#' Half the deviance as `glm()` reports it, with no floor on the response
#' @param fit An `rkhs_fit`, or a list with its `loss`, `data` and `fitted` link.
#' @noRd
compute_half_deviance <- function(fit) {
  family <- fit$loss$family
  outcome <- fit$data$outcome
  sum(family$dev.resids(outcome$response, family$linkinv(fit$fitted), outcome$weights %||% 1)) / 2
}

#' The initial means of `glm()`, from `family$initialize`, which also validates the response
#' @param name A string: the response's name in messages.
#' @noRd
initialize_means <- function(family, y, weights, name) {
  # `start` is set because `gaussian()` otherwise rejects zeros under a log link.
  frame <- list2env(
    list(
      y = y, weights = weights, nobs = length(y), family = family, start = 0, etastart = NULL,
      mustart = NULL
    ),
    parent = asNamespace("stats")
  )
  with_cause(
    suppressWarnings(eval(family$initialize, frame)), "response",
    paste0("`", name, "` does not suit the family")
  )
  frame$mustart %||% y
}

#' The evaluator for `new_callback_spec()`: half the deviance, with the Fisher information
#' @noRd
build_family_evaluator <- function(family) {
  function(y, link, weights, derivatives) {
    mean <- if (is.null(family$valideta) || family$valideta(link)) family$linkinv(link)
    if (is.null(mean) || !(is.null(family$validmu) || isTRUE(family$validmu(mean)))) {
      return(list(value = Inf))
    }
    value <- sum(family$dev.resids(y, mean, weights)) / 2
    if (!derivatives || !is.finite(value)) {
      return(list(value = value))
    }
    slope <- family$mu.eta(link)
    factor <- weights * slope / family$variance(mean)
    list(value = value, gradient = factor * (mean - y), hessian = factor * slope)
  }
}

#' @export
build_problem.loss_family <- function(loss, design) { # nolint: object_name_linter.
  family <- loss$family
  specs <- if (is_binomial(loss) && identical(family$link, "logit")) {
    build_problem.loss_logistic(loss, design)
  } else {
    list(build_family_spec(loss, design))
  }
  dispersion <- loss$dispersion %||% if (has_unit_dispersion(family)) 1 else NaN
  specs[[1]]$dispersion <- specs[[1]]$dispersion * dispersion
  # Only the deviance of counts can show overdispersion; that of single trials cannot.
  y <- encode_classes(design$outcome$response, loss)
  specs[[1]]$has_counts <- !inherits(loss, "loss_binomial") || any(y > 0 & y < 1)
  specs
}

#' The name of a family's loss in the table of `src/optimize/pointwise.c`, or `NULL`
#' @noRd
get_compiled_kind <- function(loss) {
  family <- loss$family
  if (inherits(loss, "loss_negative_binomial")) {
    "negative_binomial"
  } else if (family$family %in% c("poisson", "quasipoisson") && identical(family$link, "log")) {
    "poisson"
  }
}

#' The `new_loss_spec()` of a family at a dispersion of 1
#' @noRd
build_family_spec <- function(loss, design) {
  family <- loss$family
  y <- encode_classes(design$outcome$response, loss)
  # Under tiny weights binomial() starts every mean at 1/2, which would make `scale` tiny too.
  means <- initialize_means(family, y, pmax(design$weights, 1), design$reader$response)
  sums <- compute_start_sums(means, design)
  centre <- suppressWarnings(family$linkfun(sums$response / sums$weight))
  if (!is.finite(centre)) centre <- 0
  intercept_start <- centre - sums$offset / sums$rows
  start <- if (design$null$intercept) {
    build_constant_start(design, intercept_start)
  } else {
    intercept_start * design$global_statistics$constant %||%
      qr.coef(qr(design$basis$basis), rep(1, length(y)))
  }
  links <- suppressWarnings(family$linkfun(means))
  scale <- compute_robust_scale(c(links[is.finite(links)], centre))
  kind <- get_compiled_kind(loss)
  if (!is.null(kind)) {
    return(new_loss_spec(
      kind, design,
      y = y, parameter = loss$theta, offset = compute_start_offset(design, start), start = start,
      scale = scale, sums = sums
    ))
  }
  if (isTRUE(loss$floors_zeros)) y[y == 0] <- zero_floor_fraction * sums$response / sums$weight
  # Whether the family's inverse link clamps a mean that differs from its response.
  is_clamped <- function(f) {
    link <- f + compute_start_offset(design, start)
    any(abs(family$mu.eta(link)) == .Machine$double.eps & abs(y - family$linkinv(link)) > 1e-8)
  }
  evaluator <- build_family_evaluator(family)
  new_callback_spec(evaluator, y, design, start, scale = scale, clamped = is_clamped, sums = sums)
}
