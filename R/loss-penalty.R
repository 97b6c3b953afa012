#' Penalties on the norm
#'
#' A fit adds \eqn{\lambda p(\|g\|^2)}{lambda p(|g|^2)} to the loss, and the Representer Theorem
#' holds for any nondecreasing \eqn{p}. The default, `penalty_squared_norm()`, has \eqn{p(t) = t}.
#'
#' With a convex loss, the minimiser is also that of the default penalty at some other
#' \eqn{\lambda}, which the fit reports as its `multiplier`. Finding it takes 10 to 60 fits. If
#' \eqn{p} is not convex in the norm there may be several local minima; the search scans the whole
#' path in steps of a factor of 3, both ends included, and refines the three lowest minima.
#'
#' Tuning chooses the multiplier, so `fit$tuning` lists multipliers, and `lambda` is then the value
#' at which that fit is stationary. If it is not the minimum there, nearby values of `lambda` are
#' scored instead. For a response of several classes, \eqn{\|g\|^2}{|g|^2} is the
#' sum over its functions.
#'
#' @param power A positive number: the penalty is \eqn{\|g\|^{power}}{|g|^power}. At 1 or less, a
#'   large `lambda` makes \eqn{g} exactly zero.
#' @param radius A number of at least 0. The fit has the least loss with
#'   \eqn{\|g\| \le radius}{|g| <= radius}, and the least norm among such. It takes no `lambda`, and
#'   reports the constraint's multiplier as that.
#' @param p A nondecreasing function of one number, the squared norm. It may return `Inf`.
#' @return A list of class `rkhs_penalty`, for the `penalty` argument of [fit_rkhs()].
#' @examples
#' fit <- fit_spline(dist ~ speed, cars, penalty = penalty_ball(2))
#' rkhs_norm(fit)
#' rkhs_norm(update(fit, lambda = fit$multiplier, penalty = penalty_squared_norm()))
#' fit_spline(dist ~ speed, cars, penalty = penalty_power(1), lambda = 100)
#' fit_spline(dist ~ speed, cars, penalty = penalty_custom(log1p), lambda = 100)
#' @export
penalty_squared_norm <- function() {
  new_penalty("squared norm", "penalty_power", power = 2)
}

#' @rdname penalty_squared_norm
#' @export
penalty_power <- function(power) {
  power <- check_number(if (!missing(power)) power, "power", open = TRUE)
  new_penalty(paste("norm to the power", format(power)), "penalty_power", power = power)
}

#' @rdname penalty_squared_norm
#' @export
penalty_ball <- function(radius) {
  radius <- check_number(if (!missing(radius)) radius, "radius")
  new_penalty(paste("norm at most", format(radius)), "penalty_ball", radius = radius)
}

#' @rdname penalty_squared_norm
#' @export
penalty_custom <- function(p) {
  if (missing(p) || !is.function(p)) {
    abort("argument", "`p` must be a function of the squared norm.")
  }
  new_penalty("custom", "penalty_custom", p = p)
}

#' An `rkhs_penalty`: a list of its printed `name` and its one parameter
#' @noRd
new_penalty <- function(name, class, ...) {
  penalty <- list(name = name, ...)
  class(penalty) <- c(class, "rkhs_penalty")
  penalty
}

default_penalty <- penalty_squared_norm()

#' @export
format.rkhs_penalty <- function(x, ...) {
  x$name
}

#' @export
print.rkhs_penalty <- function(x, ...) {
  cat("Penalty: ", format(x), "\n", sep = "")
  invisible(x)
}

#' Validate the `penalty` argument; `NULL` if it is the default
#' @noRd
check_penalty <- function(penalty, tuning) {
  if (is.null(penalty)) {
    return(NULL)
  }
  if (!inherits(penalty, "rkhs_penalty")) {
    abort("argument", "`penalty` must be a penalty, such as `penalty_power(1)`.")
  }
  if (inherits(penalty, "penalty_ball") && !tuning$searched) {
    abort("argument", "`penalty_ball()` takes no `lambda` or `df`: its radius decides the fit.")
  }
  if (!identical(penalty[["power"]], 2)) penalty
}

#' p at a vector of squared norms
#' @param penalty A penalty, or `NULL` for the default.
#' @noRd
evaluate_penalty <- function(penalty, norm_squared) {
  if (inherits(penalty, "penalty_ball")) {
    return(0 * norm_squared)
  }
  if (!inherits(penalty, "penalty_custom")) {
    return(norm_squared^((penalty$power %||% 2) / 2))
  }
  values <- vapply(norm_squared, function(t) {
    value <- with_cause(penalty$p(t), "penalty", "The custom penalty failed")
    if (!is.numeric(value) || length(value) != 1 || !isTRUE(value > -Inf)) {
      abort(
        "penalty", "The custom penalty must return one number, but at ", format(t), " it did not."
      )
    }
    as.double(value)
  }, 1)
  sorted <- values[order(norm_squared)]
  if (any(sorted < cummax(sorted) - 1e-9 * abs(sorted), na.rm = TRUE)) {
    abort("penalty", "The custom penalty must not decrease as the norm grows, but it does.")
  }
  values
}

#' `lambda * p(norm_squared)`, with `Inf * 0` taken as 0
#' @param penalty A penalty, or `NULL` for the default.
#' @noRd
compute_penalty_term <- function(penalty, lambda, norm_squared) {
  term <- lambda * if (is.null(penalty)) norm_squared else evaluate_penalty(penalty, norm_squared)
  term[is.nan(term)] <- 0
  term
}

#' The derivative of p at one squared norm
#' @param penalty A penalty other than the ball.
#' @noRd
differentiate_penalty <- function(penalty, norm_squared) {
  if (inherits(penalty, "penalty_power")) {
    return(penalty$power / 2 * norm_squared^(penalty$power / 2 - 1))
  }
  interval <- norm_squared * (1 + c(-1e-5, 1e-5))
  diff(evaluate_penalty(penalty, interval)) / diff(interval)
}
