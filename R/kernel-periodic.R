#' Periodic kernel
#'
#' \deqn{k(x, z) = \exp(-2 \sum_d \sin^2(\pi (x_d - z_d) / p) / l^2)}
#' Fits repeat with period \eqn{p} in each column. A shorter lengthscale \eqn{l} allows more detail
#' within a cycle.
#'
#' @param period A positive number, in the columns' own units: days for a `Date`, seconds for a
#'   `POSIXct`.
#' @param lengthscale A positive number, or one for each column; it has no units. A fit tunes one
#'   shared value for `NULL`, and a value for each column for `"per_column"`.
#' @inheritParams kernel_gaussian
#' @return A kernel; see [kernels].
#' @examples
#' fit <- fit_ridge(time(nottem), nottem, kernel = kernel_periodic(period = 1))
#' predict(fit, 1940 + 0:3 / 4)
#' @export
kernel_periodic <- function(period, lengthscale = NULL, columns = NULL) {
  period <- check_number(if (!missing(period)) period, "period", open = TRUE)
  new_kernel(
    "kernel_periodic", columns, period = period, lengthscale = check_lengthscale(lengthscale)
  )
}

# This is the Gaussian kernel on points of the unit circle, whose squared distance is 4 sin^2.
#' @export
build_base_kernel.kernel_periodic <- function(kernel, columns) { # nolint: object_name_linter.
  if (any(columns$levels > 0)) {
    abort(
      "kernel", "The periodic kernel needs numbers, but ",
      format_list(columns$names[columns$levels > 0], "`"), " is a factor. Choose its `columns`."
    )
  }
  features <- function(values) {
    phases <- .Call(
      ffi_compute_phases, take_columns(values, columns$index), kernel$period / columns$multiplier
    )
    cbind(cospi(2 * phases), sinpi(2 * phases))
  }
  scale <- rep(1 / get_column_lengthscales(kernel, columns), 2)
  # Decimal times such as 2020.1 and 2021.1 are a period apart only to rounding.
  row_keys <- function(points) round(points, 10)
  spread <- sqrt(2) * (columns$sd > 0)
  tangents <- function(values, rates) {
    angular_rates <- 2 * pi * columns$multiplier / kernel$period
    angular_rates <- take_columns(rates, columns$index) * rep(angular_rates, each = nrow(rates))
    first <- seq_along(columns$index)
    circle <- features(values)
    cbind(-circle[, -first, drop = FALSE], circle[, first, drop = FALSE]) * c(angular_rates)
  }
  new_base_kernel(
    "gaussian", features, scale, spread = spread, row_keys = row_keys, tangents = tangents
  )
}
