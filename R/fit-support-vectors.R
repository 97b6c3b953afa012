#' The support vectors of a fit
#'
#' The rows whose \eqn{\alpha} is not zero. Under the hinge and epsilon-insensitive losses they are
#' the rows on or beyond the margin, and predictions use no others. Under other losses they are
#' nearly all the rows. For a landmark fit they are the rows whose loss has a slope.
#'
#' @param fit An `rkhs_fit`.
#' @return An increasing integer vector of row numbers of the data that the fit was given, counting
#'   any rows that `subset` or missing values removed.
#' @examples
#' fit <- fit_svr(dist ~ speed, cars, epsilon = 20)
#' plot(fit)
#' points(cars[support_vectors(fit), ], cex = 2)
#' @export
support_vectors <- function(fit) {
  fit <- check_fit_argument(fit)
  check_training_rows(fit, "`support_vectors()`")
  rows <- if (has_landmarks(fit)) fit$support %||% fit$active else find_nonzero_rows(fit$alpha)
  sort(unique(fit$data$rows[rows %||% TRUE]))
}
