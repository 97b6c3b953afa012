# Damped Newton's method with a backtracking line search, for loss(theta) + lambda ||theta_g||^2,
# where theta_g are the features' coefficients. Each evaluation is a pass over the shards, so it
# returns the derivatives with the value. See `new_shard_objective()` and `new_iterate()`.

# These follow src/optimize/newton.c, so that both reach the same fits.
newton_limits <- list(
  relative_rounding = 1e-12, # of the objective
  negligible_objective = 1e-15, # relative to the initial loss
  divergent_step = 1e-2, # a final step this large, relative to the scale of f, means no minimiser
  rank_tolerance = 1e-13, # for the Schur complement's eigenvalues, relative to the largest
  min_eigenvalue_ratio = 1e-8, # their lower bound in the log determinant
  initial_damping = 0.1, min_damping = 1e-10, max_backtracks = 60
)

#' Minimise the objective at one lambda
#' @param iterate The starting iterate, with theta_g = 0 if `lambda` is `Inf`.
#' @param lambda A positive number, or `Inf`.
#' @param is_final A flag: whether to continue past the tolerance, down to rounding error.
#' @return A list of the last `iterate`, and a `report` with the fields of an `rk_solve_report`.
#' @noRd
minimise_by_newton <- function(objective, iterate, lambda, control, is_final) {
  limits <- newton_limits
  tolerance <- control$tolerance
  damping <- if (all(iterate$theta == 0)) limits$initial_damping else limits$min_damping
  previous_decrement <- Inf
  iterations <- 0
  converged <- FALSE
  while (iterations < control$max_iterations) {
    step <- compute_newton_step(objective, iterate, lambda, damping * (iterate$linear_rows > 0))
    is_undamped <- iterate$linear_rows == 0 || damping <= tolerance
    stalled <- has_stalled(step, previous_decrement)
    is_small <- stalled || step$decrement <= tolerance^2 * step$magnitude
    converged <- step$decrement == 0 || (is_undamped && is_small)
    if (converged && stalled) break
    search <- search_step_length(objective, iterate, step, if (lambda < Inf) lambda else 0)
    iterate <- search$iterate
    iterations <- iterations + 1
    if (search$length == 0) converged <- is_undamped && step$decrement <= step$rounding_error
    if ((converged && !is_final) || (search$length == 0 && is_undamped)) break
    previous_decrement <- if (is_undamped) step$decrement else Inf
    damping <- update_damping(damping, search$length, step$decrement <= tolerance * step$magnitude)
  }
  is_minimal <- any(converged, step$relative_value^2 < limits$negligible_objective, na.rm = TRUE)
  is_divergent <- is_minimal & step$relative_size > limits$divergent_step
  report <- summarise_iterate(objective, iterate, lambda)
  report$unbounded <- iterate$linear_rows == 0 & (is_divergent | report$unbounded)
  list(iterate = iterate, report = c(report, list(
    optimality_residual = sqrt(2 * step$decrement), iterations = iterations, converged = converged
  )))
}

#' The Newton step from an iterate
#' @param damping A number: the multiple of the typical curvature to add to every row's.
#' @return A list of:
#' * `direction`, and its squared Newton `decrement`, which is minus half the slope along it.
#' * `relative_size`: its largest change in f on the sample, over the scale of f.
#' * `magnitude`, `rounding_error`: the objective's, for the convergence tests.
#' * `relative_value`: the objective over the initial loss.
#' @noRd
compute_newton_step <- function(objective, iterate, lambda, damping) {
  penalised <- is_penalised(iterate$theta, objective)
  information <- iterate$information
  if (damping > 0) {
    information <- information +
      diag(damping * objective$curvature, ncol(penalised)) %x% objective$gram
  }
  penalty_gradient <- if (lambda < Inf) lambda * iterate$theta * penalised else 0
  residual <- iterate$score - penalty_gradient
  direction <- factorize_newton_system(information, as.vector(penalised), lambda)$solve(residual)
  value <- abs(iterate$loss + sum(penalty_gradient * iterate$theta))
  magnitude <- max(value, newton_limits$relative_rounding * objective$initial_loss)
  list(
    direction = direction, decrement = abs(sum(residual * direction)), magnitude = magnitude,
    relative_size = max(abs(objective$predict_sample(direction))) / objective$scale,
    relative_value = value / objective$initial_loss,
    rounding_error = max(
      newton_limits$relative_rounding * magnitude,
      16 * .Machine$double.eps * objective$initial_loss, iterate$rounding_error
    )
  )
}

#' Factorise the Newton system: Cholesky for the features, and an eigendecomposition of the null
#' space's Schur complement, whose null directions get no step
#' @param penalised A logical vector: which columns of `information` are features.
#' @param lambda A positive number, or `Inf` to omit the features.
#' @return A list of `solve(b)`, `compute_df()`, `log_determinant` and `is_rank_deficient`.
#' @noRd
factorize_newton_system <- function(information, penalised, lambda) {
  null <- which(!penalised)
  features <- which(penalised & lambda < Inf)
  feature_count <- length(features)
  lambda <- max(lambda, 10 * .Machine$double.eps * sum(diag(information)[features]))
  root <- factorize_precision(
    information[features, features, drop = FALSE] + diag(lambda, feature_count)
  )
  unwhiten <- function(x) if (length(x) == 0) x else backsolve(root, x)
  cross <- whiten(root, information[features, null, drop = FALSE])
  schur <- information[null, null, drop = FALSE] - crossprod(cross)
  spectrum <- list(values = numeric(), vectors = schur)
  if (length(null) > 0) spectrum <- eigen(schur, symmetric = TRUE)
  largest <- max(spectrum$values, 0)
  retained <- spectrum$values > newton_limits$rank_tolerance * largest
  inverse_root <-
    sweep(spectrum$vectors[, retained, drop = FALSE], 2, sqrt(spectrum$values[retained]), "/")
  list(
    is_rank_deficient = !all(retained),
    log_determinant = sum(log(diag(root)^2 / lambda)) +
      sum(log(pmax(spectrum$values, newton_limits$min_eigenvalue_ratio * largest))),
    solve = function(b) {
      whitened <- whiten(root, as.matrix(b[features]))
      beta <- inverse_root %*% crossprod(inverse_root, b[null] - crossprod(cross, whitened))
      replace(0 * b, c(null, features), c(beta, unwhiten(whitened - cross %*% beta)))
    },
    compute_df = function() {
      variances <- sum(unwhiten(cbind(diag(1, feature_count), cross %*% inverse_root))^2)
      sum(retained) + if (feature_count > 0) feature_count - lambda * variances else 0
    }
  )
}

is_penalised <- function(theta, objective) {
  row(theta) > objective$null_rank
}

#' Backtrack by quadratic interpolation until the Armijo condition holds or, where rounding error
#' hides the decrease, the approximate Wolfe condition on the slope
#' @param step A list from `compute_newton_step()`.
#' @param lambda A finite number.
#' @return A list of the new `iterate` and the step `length`, which is 0 if the search failed.
#' @noRd
search_step_length <- function(objective, iterate, step, lambda) {
  penalised <- is_penalised(iterate$theta, objective)
  linear <- sum(iterate$theta[penalised] * step$direction[penalised])
  quadratic <- sum(step$direction[penalised]^2)
  max_trials <- if (step$decrement > step$rounding_error) newton_limits$max_backtracks else 2
  length <- 1
  for (attempt in seq_len(max_trials)) {
    trial <- objective$evaluate(iterate$theta + length * step$direction)
    if (!is.finite(trial$loss)) {
      length <- 0.3 * length
      next
    }
    decrease <- iterate$loss - trial$loss - lambda * length * (2 * linear + length * quadratic)
    descent_rate <- sum(trial$score * step$direction) - lambda * (linear + length * quadratic)
    meets_armijo <- decrease > max(0.2 * length * step$decrement, step$rounding_error)
    meets_wolfe <- decrease >= -step$rounding_error && descent_rate >= -0.8 * step$decrement
    if (meets_armijo || meets_wolfe) {
      return(list(iterate = trial, length = length))
    }
    vertex <- length * step$decrement / (2 * length * step$decrement - decrease)
    length <- length * min(max(vertex, 0.1), 0.5)
  }
  list(iterate = iterate, length = 0)
}

#' Whether the decrement has reached rounding error, or the objective tends to zero while the steps
#' stay large
#' @noRd
has_stalled <- function(step, previous_decrement) {
  is_negligible <- isTRUE(step$relative_value < newton_limits$negligible_objective)
  (is_negligible && step$relative_size > 0.5) ||
    (step$decrement <= step$rounding_error && step$decrement >= previous_decrement) ||
    step$decrement <= newton_limits$relative_rounding^2 * step$magnitude
}

#' The Levenberg-Marquardt update: less damping after a full step, and more after a short one
#' @noRd
update_damping <- function(damping, length, is_near_minimum) {
  factor <- if (is_near_minimum) 0 else if (length == 1) 0.1 else if (length < 0.1) 10 else 1
  max(damping * factor, newton_limits$min_damping)
}

#' An iterate's `loss`, `norm_squared`, `df` and `log_determinant`, and whether it is `unbounded`.
#' As in memory, a multinomial's Hessian is approximated by its class blocks times the `coupling`.
#' @noRd
summarise_iterate <- function(objective, iterate, lambda) {
  penalised <- is_penalised(iterate$theta, objective)
  coupling <- iterate$coupling
  systems <- lapply(iterate$class_information %||% list(iterate$information), function(block) {
    factorize_newton_system(coupling * block, penalised[, 1], lambda)
  })
  kernel_df <- sum(vapply(systems, function(system) system$compute_df() - objective$null_rank, 1))
  list(
    loss = iterate$loss, norm_squared = sum(iterate$theta[penalised]^2),
    df = ncol(penalised) * objective$null_rank + kernel_df / coupling,
    log_determinant = sum(vapply(systems, `[[`, 1, "log_determinant")) / coupling,
    unbounded = any(vapply(systems, `[[`, NA, "is_rank_deficient"))
  )
}
