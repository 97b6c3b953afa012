# The iterative back end: conjugate gradients, preconditioned by a partial Cholesky factor.

#' @export
prepare_backend.backend_iterative <- function(backend, design, # nolint: object_name_linter.
                                              settings) {
  backend <- add_kernel_problem(backend, design, settings)
  if (!is.null(design$null$polynomial)) {
    backend$problem$structure <- encode_kernel_structure("conditional")
  }
  row_count <- length(design$weights)
  # A search for lambda starts from the preconditioner's scores, which must resolve any fine detail.
  needs_detail <- is_ridge_solve(settings) && !has_smooth_auto_kernel(design, settings) &&
    length(settings$tuning$lambda %||% settings$lambda) != 1
  backend$problem <- c(backend$problem, list(
    kernel = new_kernel_spec(
      design$bound, build_kernel_callbacks(design$bound, design$inputs, design$inputs)
    ),
    min_rank = 0, shuffle = design$shuffle %||% compute_row_order(design),
    max_rank = max(get_preconditioner_rank(design, settings), 1),
    spare_bytes = count_spare_bytes(design, settings),
    first_rank = (if (needs_detail) 10 else 3) * sqrt(row_count),
    searches_globally = searches_globally(design, settings),
    max_steps = min(settings$control$max_iterations, count_fallback_steps(design, settings))
  ))
  backend
}

#' @export
check_support.backend_iterative <- function(backend, design, # nolint: object_name_linter.
                                            settings) {
  is_requested <- settings$solver == "iterative"
  if (is_piecewise_linear(settings$loss)) {
    paste("Conjugate gradients do not suit the", settings$loss$name, "loss.")
  } else if (any(settings$tuning$lambda == 0)) {
    "Conjugate gradients need a positive `lambda`."
  } else if (is_requested && needs_explicit_features(design, settings)) {
    "At this `lambda`, conjugate gradients lose digits that the kernel's explicit features keep."
  } else if (!is_requested && get_preconditioner_rank(design, settings) < min_preconditioner_rank) {
    "`max_memory` is too small for a preconditioner."
  } else {
    check_loocv_support(settings)
  }
}

#' @export
check_request.backend_iterative <- function(backend, design, # nolint: object_name_linter.
                                            settings) {
  reason <- check_loocv_support(settings)
  if (!is.null(reason)) abort("unsupported", reason)
  check_iterative_memory(design, settings)
  # The search for a df that ties put out of range would only stall.
  if (!is.null(settings$tuning$df) && is_ridge_solve(settings) && !any(design$layout$object)) {
    basis <- design$basis$basis
    site_count <- max(group_equal_rows(cbind(design$inputs$values, basis)))
    if (settings$tuning$df > site_count) {
      abort(
        "df", "`df` must be between ", ncol(basis), " and at most ", site_count,
        ", the count of distinct rows."
      )
    }
  }
}

#' @export
estimate_cost.backend_iterative <- function(backend, design, # nolint: object_name_linter.
                                            settings) {
  if (!is.null(check_support(backend, design, settings))) {
    return(Inf)
  }
  passes <- if (!is_ridge_solve(settings)) {
    10 * count_solves(settings) * if (isTRUE(settings$specs[[1]]$coupled)) 4 else 1
  } else if (length(settings$tuning$lambda) != 1 && searches_globally(design, settings)) {
    90 * NCOL(design$y)
  } else {
    13 * NCOL(design$y)
  }
  if (isTRUE(settings$compare) && !has_smooth_auto_kernel(design, settings)) {
    passes <- matern_step_ratio * passes
  }
  estimate_pass_seconds(design, length(design$weights)) +
    (passes - 1) * estimate_step_seconds(design, settings)
}

#' Whether `kernel = "auto"` chose a Gaussian over the rougher candidates
#' @noRd
has_smooth_auto_kernel <- function(design, settings) {
  profiles <- vapply(design$bound$base_kernels, `[[`, "", "profile")
  isTRUE(settings$compare) && all(profiles == "gaussian")
}

#' Seconds for one product with the kernel matrix, which is stored if that is faster and it fits
#' @noRd
estimate_step_seconds <- function(design, settings) {
  row_count <- length(design$weights)
  is_stored <- 4 * row_count^2 <= count_spare_bytes(design, settings) &&
    count_external_kernels(design$bound) == 0
  min(estimate_pass_seconds(design, row_count), if (is_stored) 1e-9 * row_count^2)
}

#' The steps of a ridge solve beyond which one of `settings$fallbacks` is the better choice
#' @noRd
count_fallback_steps <- function(design, settings) {
  if (!is_ridge_solve(settings) || length(settings$fallbacks) == 0) {
    return(Inf)
  }
  seconds <- if ("direct" %in% settings$fallbacks) {
    estimate_cost(get_backend("direct"), design, settings)
  } else {
    max_budget_overrun * get_budget_seconds(design, settings)
  }
  max(seconds / estimate_step_seconds(design, settings), min_fallback_steps)
}

#' Whether a search for lambda looks for minima that the preconditioner's scores lack
#' @noRd
searches_globally <- function(design, settings) {
  kind <- if (isTRUE(settings$is_kernel_tuned)) "tuned" else "given"
  length(design$weights) <= max_global_search_rows[[kind]]
}

# Exact if the kernel matrix fits in memory, and otherwise estimates that sum to the df.
#' @export
compute_leverages.backend_iterative <- function(backend, fit, # nolint: object_name_linter.
                                                design) {
  if (fits_kernel_matrix(design, fit$control)) {
    return(compute_leverages(get_backend("direct"), fit, design))
  }
  inform("estimate", "The kernel matrix exceeds `max_memory`, so these hat values are estimates.")
  leverages <- NextMethod()
  leverages * rep(unname(fit$df) / colSums(as.matrix(leverages)), each = NROW(leverages))
}

#' @export
describe_backend.backend_iterative <- function(backend, fit) { # nolint: object_name_linter.
  "Exact, by conjugate gradients; df and the criterion are estimates"
}

#' The largest rank of preconditioner that is worth its cost and fits in `max_memory`
#' @noRd
get_preconditioner_rank <- function(design, settings) {
  n <- length(design$weights)
  square_count <- 1 + count_systems(settings$loss) # rank x rank matrices
  # A fifth of the memory is left for the data and R's copies.
  doubles <- 0.8 * settings$control$max_memory / 8 - iterative_vector_count * n
  affordable_rank <- 2 * doubles / (n + sqrt(n^2 + 4 * square_count * max(doubles, 0)))
  floor(min(affordable_rank, 18 * sqrt(n), n))
}

#' What `get_preconditioner_rank()` leaves of the memory, in which the kernel matrix may be stored
#' @noRd
count_spare_bytes <- function(design, settings) {
  n <- length(design$weights)
  rank <- get_preconditioner_rank(design, settings)
  doubles <- n * (iterative_vector_count + rank) + (1 + count_systems(settings$loss)) * rank^2
  max(0.8 * settings$control$max_memory - 8 * doubles, 0)
}

#' @noRd
check_iterative_memory <- function(design, settings) {
  n <- length(design$weights)
  check_memory(
    8 * n * (iterative_vector_count + min_preconditioner_rank) / 0.8, settings$control,
    paste("An iterative fit of", format_count(n, "row")), "use `solver = \"landmark\"`"
  )
}

#' Whether a kernel has explicit features, and a given lambda is so small that the sum of
#' alpha_j k(x, x_j) would cancel half its digits: its relative error is about eps tr(W K) / lambda
#' @noRd
needs_explicit_features <- function(design, settings) {
  lambda <- settings$tuning$lambda
  if (is.null(lambda) || !has_explicit_features(design, settings)) {
    return(FALSE)
  }
  sample <- take_inputs(design, take_evenly(seq_along(design$weights), 100))
  trace <- sum(design$weights) * mean(diag(compute_kernel_matrix(design$bound, sample)))
  isTRUE(min(lambda) < sqrt(.Machine$double.eps) * trace)
}

#' `check_support()` for a back end that has no exact hat values
#' @noRd
check_loocv_support <- function(settings) {
  if (is_ridge_solve(settings) && identical(settings$tuning$criterion, "loocv")) {
    "Exact leave-one-out error needs the direct solver. Use `criterion = \"gcv\"`, which is close."
  }
}
