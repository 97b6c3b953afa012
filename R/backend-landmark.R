# The landmark (Nystroem) back end: the minimiser over the span of the kernel at some centres. It
# also has the design's `centers`, and the indices of those that are `kept` as linearly independent.

#' @export
prepare_backend.backend_landmark <- function(backend, design, # nolint: object_name_linter.
                                             settings) {
  backend <- add_kernel_problem(backend, design, settings)
  features <- build_landmark_features(design, design$centers, settings$control)
  backend$problem <- add_landmark_features(backend$problem, design, design$centers, features)
  backend[c("centers", "kept")] <- list(design$centers, features$kept)
  backend
}

#' @export
check_support.backend_landmark <- function(backend, design, # nolint: object_name_linter.
                                           settings) {
  check_loocv_support(settings)
}

#' @export
check_request.backend_landmark <- function(backend, design, # nolint: object_name_linter.
                                           settings) {
  NextMethod()
  count <- nrow(design$centers$values) %||% min(settings$landmarks %||% 1, length(design$weights))
  check_memory(
    estimate_landmark_bytes(count, settings), settings$control,
    paste("A fit with", format_count(count, "landmark")), "use fewer `landmarks`"
  )
}

#' @export
is_exact.backend_landmark <- function(backend) { # nolint: object_name_linter.
  FALSE
}

#' @export
build_predictor.backend_landmark <- function(backend, design, # nolint: object_name_linter.
                                             solutions, alpha) {
  centers <- backend$centers
  coefficients <- matrix(0, nrow(centers$values), length(solutions))
  coefficients[backend$kept, ] <- bind_results(solutions, "expansion")
  points <- centers$variables
  points[design$layout$variable[design$layout$gram]] <- list(numeric(nrow(coefficients)))
  new_predictor(
    "kernel", get_trend(design, solutions), coefficients, points = points, rows = centers$rows
  )
}

#' @export
describe_backend.backend_landmark <- function(backend, fit) { # nolint: object_name_linter.
  is_df_estimated <- is.null(fit$shards) && is.null(fit$leverage) && any(fit$iterations > 1)
  c(
    paste("Approximate: g is built from", format_count(NROW(fit$alpha), "landmark")),
    if (is_df_estimated) "df is estimated from a sample of the rows"
  )
}

#' @param count A numeric vector of numbers of centres.
#' @noRd
estimate_landmark_seconds <- function(design, settings, count) {
  n <- length(design$weights)
  solve_seconds <- 2e-11 * n * count^2 + 2 * estimate_pass_seconds(design, n, count)
  # Drawing the centres and factorising their kernel matrix take cubic time, once.
  count_solves(settings, has_warm_start = FALSE) * solve_seconds + 7e-11 * count^3
}

#' @inheritParams estimate_landmark_seconds
#' @noRd
estimate_landmark_bytes <- function(count, settings) {
  8 * count^2 * (6 + count_systems(settings$loss))
}

#' The centres as a fit shows them: in the form that `landmarks` takes, where the fit knows that
#' @param centers A list from `encode_inputs()`.
#' @noRd
format_landmarks <- function(centers, design) {
  frame <- design$frame
  if (!is.null(centers$given) || any(design$layout$gram)) {
    return(centers$given)
  }
  required_variables <- extract_kernel_reader(design$reader, frame)$required_variables
  if (length(required_variables) == 0) {
    return(new_data_frame(lapply(frame$kernel, take_rows, match(centers$rows, frame$rows))))
  }
  variables <- lapply(design$sources[required_variables], take_rows, centers$rows)
  if (isTRUE(design$reader$shape$is_matrix)) variables[[1]] else new_data_frame(variables)
}
