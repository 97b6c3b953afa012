# Opens a stored fit: migrates earlier formats, and validates types and shapes.

fit_format <- 3L

#' A fit in the current format, validated against `fit_schema`
#' @noRd
check_fit <- function(fit) {
  format <- if (is.list(fit)) .subset2(fit, "format")
  if (!is.integer(format) || length(format) != 1 || is.na(match(format, seq_len(fit_format)))) {
    abort("format", "This fit is damaged, or was made by a later version of representer.")
  }
  if (format < fit_format) {
    fit <- with_cause(
      from_format_2(if (format == 1) from_format_1(fit) else fit), "format", "This fit is damaged"
    )
  }
  field <- .Call(ffi_find_invalid_field, fit, fit_schema) %||% find_inconsistent_field(unclass(fit))
  if (!is.null(field)) {
    abort(
      "format", "This fit is damaged: its field `", field, "` is missing or has an invalid type, ",
      "shape or value.\nUse `update()` to fit again."
    )
  }
  fit
}

#' `check_fit()` for a function that is not a method, and so must check the class too
#' @noRd
check_fit_argument <- function(fit) {
  if (missing(fit) || !inherits(fit, "rkhs_fit")) {
    abort("argument", "`fit` must be a fit from `fit_rkhs()`.")
  }
  check_fit(fit)
}

#' Format 1 had only squared loss and the default penalty
#' @noRd
from_format_1 <- function(fit) {
  changes <- list(
    format = 2L, loss = loss_squared(), penalty = default_penalty, multiplier = fit$lambda,
    columns = names(fit$lambda), total_loss = fit$rss
  )
  fit[names(changes)] <- changes
  fit
}

#' Format 2 had other field names and a checksum, `seal`. It assigned rows, not sites, to the folds
#' that its probabilities and intervals come from. Its intervals took the tuned values as known.
#' @noRd
from_format_2 <- function(fit) {
  fit[c("format", "has_row_folds", "has_conditional_posterior")] <- list(3L, TRUE, TRUE)
  fit$seal <- NULL
  fit <- upgrade_encoding(fit)
  fit$search_info <- fit$route
  fit$route <- NULL
  fit$loss <- upgrade_loss(fit$loss, isTRUE(fit$approximate_df))
  fit
}
