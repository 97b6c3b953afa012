# A minimiser under any penalty, or with a target df, lies on the path of the default penalty. These
# functions find its multiplier: the lambda of the default penalty there.

#' The path points of accurate fits to all rows
#' @param multipliers A numeric vector.
#' @param ... Passed to `new_solve_options()`.
#' @noRd
solve_multipliers <- function(path, multipliers, ...) {
  evaluate_lambdas(path, multipliers, is_scored = FALSE, ...)$path_points
}

#' The multiplier at which an increasing function of it is zero; 0 or `Inf` if it never is
#' @param compute_excess That function, of one path point.
#' @param tolerance A number: the precision of the multiplier's logarithm.
#' @param needs_df A flag: whether it reads the df.
#' @noRd
find_multiplier_root <- function(path, compute_excess, tolerance = 1e-10, needs_df = FALSE) {
  range <- get_lambda_range(path)
  if (!(range$lambda_max > range$lambda_min)) {
    return(Inf)
  }
  f <- function(log_multiplier) {
    point <- solve_multipliers(path, exp(log_multiplier), needs_df = needs_df)
    if (point$ill_conditioned == 1) NA else min(max(compute_excess(point), -1e6), 1e6)
  }
  limits <- log(c(range$lambda_min, max_multiplier_ratio * range$lambda_max))
  x <- log(range$lambda_max)
  value <- f(x)
  step <- if (value > 0) -3 else 3
  repeat {
    next_x <- min(max(x + step, limits[1]), limits[2])
    next_value <- f(next_x)
    if (isTRUE(next_value * value <= 0)) break
    if (is.na(next_value) || next_x %in% limits) {
      return(if (step > 0) Inf else 0)
    }
    x <- next_x
    value <- next_value
  }
  values <- if (step > 0) c(value, next_value) else c(next_value, value)
  bracket <- sort(c(x, next_x))
  exp(stats::uniroot(f, bracket, f.lower = values[1], f.upper = values[2], tol = tolerance)$root)
}

#' Under a piecewise-linear loss the df is a count, which is met as nearly as its jumps allow
#' @param df A number.
#' @noRd
find_multiplier_for_df <- function(path, df) {
  get_df <- function(multiplier) solve_multipliers(path, multiplier, needs_df = TRUE)$df
  if (is_piecewise_linear(path$settings$loss)) {
    multiplier <- find_multiplier_root(path, function(point) round(df) - point$df, 1e-3)
  } else if (abs(df - get_df(Inf)) < 1e-6) {
    return(Inf)
  } else {
    multiplier <- find_multiplier_root(path, function(point) df - point$df, 1e-8, TRUE)
  }
  if (multiplier %in% c(0, Inf)) {
    abort(
      "df", "`df` must be between ", format(get_df(Inf), digits = 6), " and ",
      format(get_df(0), digits = 6), " for these data, this kernel and this loss."
    )
  }
  multiplier
}

#' The multiplier whose fit minimises the loss plus `lambda` times a penalty
#' @param lambda A number, or `NULL` for a ball.
#' @param penalty A penalty, or `NULL` for the default.
#' @noRd
find_penalty_multiplier <- function(lambda, path, penalty) {
  if (inherits(penalty, "penalty_ball")) {
    compute_excess <- function(point) log(penalty$radius) - log(point$norm_squared) / 2
    if (penalty$radius == 0) Inf else find_multiplier_root(path, compute_excess)
  } else if (is.null(penalty) || lambda %in% c(0, Inf)) {
    lambda
  } else if (isTRUE(penalty[["power"]] >= 1)) {
    find_multiplier_root(path, function(point) {
      log(point$lambda / lambda / differentiate_penalty(penalty, point$norm_squared))
    })
  } else {
    minimise_penalised_objective(lambda, path, penalty)
  }
}

#' For a penalty that is not convex: scan the path, and refine the objective's three best local
#' minima. Under a nonnegative loss the scan ends once the penalty alone exceeds the best objective.
#' @inheritParams find_penalty_multiplier
#' @noRd
minimise_penalised_objective <- function(lambda, path, penalty) {
  range <- get_lambda_range(path)
  if (!(range$lambda_max > range$lambda_min)) {
    return(Inf)
  }
  multipliers <- objectives <- numeric()
  evaluate <- function(new_multipliers) {
    points <- solve_multipliers(path, new_multipliers)
    penalties <- lambda * evaluate_penalty(penalty, points$norm_squared)
    values <- replace(points$loss, points$ill_conditioned == 1, Inf) + penalties
    multipliers <<- c(multipliers, new_multipliers)
    objectives <<- c(objectives, values)
    list(objective = values, last_penalty = penalties[length(penalties)])
  }
  log_limits <- log(c(max_multiplier_ratio * range$lambda_max, range$lambda_min))
  grid <- c(Inf, exp(seq(log_limits[1], log_limits[2], by = -log(3))), 0)
  for (block in split_indices(length(grid), 6)) {
    last_penalty <- evaluate(grid[block])$last_penalty
    if (path$settings$loss$is_nonnegative && last_penalty > min(objectives)) break
  }
  count <- length(objectives)
  minima <- which(objectives <= c(Inf, objectives[-count]) & objectives < c(objectives[-1], Inf))
  minima <- minima[minima > 2 & minima < count]
  ceiling_value <- 2 * max(objectives[is.finite(objectives)], 0) + 1 # optimize() rejects Inf
  for (k in utils::head(minima[order(objectives[minima])], 3)) {
    f <- function(x) min(evaluate(grid[k] * exp(x))$objective, ceiling_value)
    stats::optimize(f, c(-1, 1) * log(3), tol = 1e-8)
  }
  if (min(objectives) == Inf) abort("penalty", "The custom penalty is infinite at every norm.")
  max(multipliers[objectives <= min(objectives) + 1e-14 * abs(min(objectives))])
}

#' Give a selection the `lambda` of the penalty at which its fit is stationary. If the penalty is
#' not convex, that fit may be the minimum for no lambda; then select among those that are.
#' @param selection A list from `select_multiplier()`.
#' @noRd
convert_to_penalty_lambda <- function(selection, path) {
  penalty <- path$settings$penalty
  multiplier <- selection$lambda <- selection$statistics[["lambda"]]
  if (is.null(penalty) || inherits(penalty, "penalty_ball") || multiplier %in% c(0, Inf)) {
    return(selection)
  }
  lambda <- multiplier / differentiate_penalty(
    penalty, solve_multipliers(path, multiplier)$norm_squared
  )
  if (!is_number(lambda) || lambda <= 0) {
    abort("penalty", "The penalty is flat or infinite at the tuned fit. Give `lambda` yourself.")
  }
  is_minimum <- isTRUE(penalty[["power"]] >= 1) ||
    abs(log(minimise_penalised_objective(lambda, path, penalty) / multiplier)) < 0.01
  if (is_minimum) {
    return(replace(selection, "lambda", lambda))
  }
  if (!is.null(path$settings$tuning$df)) {
    abort("df", "Under this penalty, no `lambda` has a minimiser with that `df`.")
  }
  path$settings$tuning$lambda <- lambda * 1.5^(3:-8)
  select_multiplier(path, TRUE)
}
