# The one place that chooses a fit's solver.

#' The names of the back ends, each of which has a `prepare_backend()` method
#' @noRd
list_backends <- function() {
  prefix <- "^prepare_backend[.]backend_"
  sub(prefix, "", grep(prefix, names(environment(list_backends)), value = TRUE))
}

#' The checked `solver`, which is the landmark solver if there are `landmarks`
#' @param solver,landmarks As in `fit_rkhs()`.
#' @noRd
resolve_solver <- function(solver, landmarks) {
  if (!identical(solver, "auto")) {
    choices <- sort(setdiff(list_backends(), c("additive", "spline")))
    check_choice(solver, "solver", c("auto", "exact", choices))
  }
  if (is.null(landmarks)) {
    return(solver)
  }
  if (!solver %in% c("auto", "landmark")) {
    abort(
      "argument", "`landmarks` goes with `solver = \"landmark\"`, not ", format_list(solver), "."
    )
  }
  if (is_landmark_count(landmarks)) check_number(landmarks, "landmarks", 1, whole = TRUE)
  "landmark"
}

#' The name of the back end that factorises a design's kernel, whatever the number of rows
#' @noRd
select_factorisation <- function(design) {
  if (is.null(find_cubic_column(design$bound))) "direct" else "spline"
}

#' The fit's back end; or `NULL` if that depends on the kernel's parameters, in which case
#' `rank_backends()` lists the candidates for each kernel
#' @noRd
select_backend <- function(design, settings) {
  name <- select_backend_name(design, settings)
  if (!is.null(name)) build_backend(design, settings, name)
}

#' The name of that back end, or `NULL`
#' @noRd
select_backend_name <- function(design, settings) {
  name <- settings$solver
  if (!name %in% c("auto", "exact")) {
    check_request(get_backend(name), design, settings)
    return(if (name == "direct") name)
  }
  name <- select_factorisation(design)
  is_practical <- name == "spline" || has_explicit_features(design, settings) ||
    (length(design$weights) <= max_direct_rows && fits_direct_memory(design, settings))
  if (is_practical) name
}

#' The names of the back ends to try in turn for a design's kernel
#' @noRd
rank_backends <- function(design, settings) {
  if (settings$solver == "iterative") {
    return(list_iterative_fallbacks(design, settings))
  }
  if (!settings$solver %in% c("auto", "exact")) {
    return(settings$solver)
  }
  seconds <- estimate_exact_costs(design, settings)
  may_approximate <- settings$solver == "auto" &&
    is.null(check_support(get_backend("landmark"), design, settings))
  if (may_approximate) {
    landmark_seconds <- estimate_landmark_seconds(design, settings, 500)
    seconds <- seconds[seconds <= max(get_budget_seconds(design, settings), landmark_seconds)]
  }
  has_neighbors <- settings$solver == "auto" && suits_vecchia(design, settings)
  if (has_neighbors && !settings$compare && get_matern_order(design$bound) <= max_rough_order) {
    limit <- max_rough_exact_seconds * count_solves(settings)
    if (!isTRUE(seconds["direct"] <= limit)) seconds <- seconds[0]
  }
  is_direct_fastest <- identical(settings$tuning$lambda, Inf) ||
    if (uses_dual(design, settings)) length(seconds) > 0 else has_low_rank(design, settings)
  # If nothing else applies, the direct solver reports the memory that it would need.
  last <- if (may_approximate) "landmark" else if (length(seconds) == 0) "direct"
  unique(c(if (is_direct_fastest) "direct", names(seconds), if (has_neighbors) "vecchia", last))
}

#' Whether the user left both the kernel and the solver to the package
#' @noRd
is_fully_automatic <- function(settings) {
  isTRUE(settings$compare) && settings$solver == "auto"
}

#' The estimated seconds that the fit with one kernel may take. A loss that takes many solves gets
#' more time, but fewer landmarks.
#' @noRd
get_budget_seconds <- function(design, settings) {
  if (!is_fully_automatic(settings)) {
    return(max_exact_seconds)
  }
  seconds <- max(min_budget_seconds, budget_seconds_per_root_row * sqrt(length(design$weights)))
  min(seconds * sqrt(count_solves(settings)), max_exact_seconds)
}

#' The finite `estimate_cost()` of each exact back end, by name and in increasing order
#' @noRd
estimate_exact_costs <- function(design, settings) {
  backends <- Filter(is_exact, sapply(sort(list_backends()), get_backend, simplify = FALSE))
  seconds <- vapply(backends, function(backend) estimate_cost(backend, design, settings), 1)
  sort(seconds[seconds < Inf])
}

#' The candidates under `solver = "iterative"`. Conjugate gradients divide by lambda, so they fail
#' once it is as small as the kernel matrix's rounding error.
#' @noRd
list_iterative_fallbacks <- function(design, settings) {
  is_supported <- is.null(check_support(get_backend("iterative"), design, settings))
  is_direct_feasible <- fits_direct_memory(design, settings) || has_low_rank(design, settings)
  c(if (is_supported) "iterative", if (is_direct_feasible) "direct", "landmark")
}

#' Announce that `solver = "iterative"` gives way to another, by a warning if that is approximate
#' @param backend The back end that is about to be tried.
#' @noRd
report_fallback <- function(backend, design, settings) {
  if (settings$solver != "iterative" || backend$name == "iterative") {
    return(invisible())
  }
  reason <- check_support(get_backend("iterative"), design, settings) %||% paste0(
    "Conjugate gradients do not converge: lambda is too small for this kernel matrix, or ",
    "`max_iterations` = ", settings$control$max_iterations, " is too few."
  )
  if (is_exact(backend)) {
    inform("solver", reason, "\nThe direct solver is used instead.")
  } else {
    warn(
      "solver", reason, "\nThe direct solver exceeds `max_memory`, so the fit is approximated ",
      "with landmarks."
    )
  }
}

#' How many factorisations a loss keeps at once
#' @noRd
count_systems <- function(loss) {
  if (is_multinomial(loss)) length(loss$classes) else 1
}

#' About how many weighted ridge solves, each under new weights, a fit with one kernel takes
#' @param has_warm_start A flag: whether the back end starts its search for lambda from a sample's.
#' @noRd
count_solves <- function(settings, has_warm_start = TRUE) {
  if (is_ridge_solve(settings)) {
    return(1)
  }
  tuning <- settings$tuning
  step_count <- if (is_piecewise_linear(settings$loss)) 20 else 6
  # With a warm start, the default search under a smooth loss takes about one cold fit's steps.
  is_warm <- has_warm_start && tuning$is_default && is.null(tuning$folds) &&
    !is_piecewise_linear(settings$loss)
  is_one_fit <- (length(tuning$lambda) == 1 || is_warm) && is.null(settings$penalty)
  lambda_count <- if (is_one_fit) 0 else 4
  subproblem_count <- sum(lengths(lapply(settings$specs, `[[`, "subproblems")))
  subproblem_count * count_systems(settings$loss) * step_count *
    (1 + lambda_count * max(tuning$folds, 1))
}

#' Seconds to evaluate a kernel matrix of this shape
#' @param row_count,column_count Counts.
#' @noRd
estimate_pass_seconds <- function(design, row_count, column_count = row_count) {
  width <- sum(lengths(lapply(design$bound$base_kernels, `[[`, "scale")))
  operations <- 3 * width + 20 * length(design$bound$terms) +
    2000 * count_external_kernels(design$bound)
  2e-11 * operations * row_count * column_count
}
