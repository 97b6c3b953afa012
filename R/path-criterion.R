# The criteria by which lambda and the kernel are chosen.

# The order matches rk_criterion in src/optimize/criterion.h.
criteria <- c(
  reml = "REML", gcv = "GCV", modified_gcv = "modified GCV", loocv = "leave-one-out error",
  cv = "cross-validation"
)

#' How the user wants lambda chosen
#' @param lambda,df,criterion,folds As in `fit_rkhs()`.
#' @noRd
new_tuning <- function(lambda, df, criterion, folds) {
  if (!is.null(lambda)) {
    if (!is.numeric(lambda) || length(lambda) == 0 || !isTRUE(all(lambda >= 0))) {
      abort("argument", "`lambda` must be NULL, or numbers from 0 to Inf.")
    }
    if (!is.null(df)) abort("argument", "Give `lambda` or `df`, not both.")
    lambda <- as.double(lambda)
  }
  if (!is.null(df)) df <- check_number(df, "df")
  for_squared <- inherits(criterion, "for_squared_loss")
  if (!is.null(criterion) && !for_squared) check_choice(criterion, "criterion", names(criteria))
  if (!is.null(folds) && !for_squared && !is.null(criterion) && criterion != "cv") {
    abort("argument", "`folds` goes with `criterion = \"cv\"`, not ", format_list(criterion), ".")
  }
  list(
    lambda = lambda, df = df, searched = is.null(lambda) && is.null(df),
    criterion = if (is.null(folds)) criterion else "cv", given_folds = folds
  )
}

#' Give a tuning its loss's criterion, whether that `is_default` or was named by the user, and the
#' `code` that `as_tuning()` reads in C
#' @noRd
resolve_criterion <- function(tuning, loss) {
  criterion <- tuning$criterion
  tuning$is_default <- tuning$is_default %||% (is.null(criterion) || is.object(criterion))
  if (is.object(criterion)) criterion <- if (is_quadratic(loss)) unclass(criterion)
  suits_reml <- loss$is_likelihood && is.null(loss$floors_zeros) # a floor inflates the deviance
  criterion <- criterion %||% if (suits_reml) "reml" else "cv"
  if (is_piecewise_linear(loss) && !criterion %in% c("cv", "loocv")) {
    abort(
      "argument", "The ", loss$name, " loss has no ", criteria[[criterion]], ". Use ",
      "`criterion = \"cv\"`."
    )
  }
  tuning$criterion <- criterion
  tuning$code <- match(criterion, names(criteria)) - 1L
  tuning
}

#' The list that `as_adjustment()` reads in C; see `rk_criterion_adjustment`
#' @param redundant_rows A number.
#' @param prior_rss A numeric vector, recycled over the responses.
#' @param spec A list from `new_loss_spec()`, or `NULL`.
#' @noRd
new_criterion_adjustment <- function(tuning, redundant_rows = 0, prior_rss = 0, spec = NULL) {
  is_default_reml <- isTRUE(tuning$is_default) && tuning$criterion == "reml"
  list(
    redundant_rows = redundant_rows, prior_rss = prior_rss, has_noise_prior = is_default_reml,
    allows_overdispersion = is_default_reml && isTRUE(spec$has_counts)
  )
}

#' Minus the restricted log-likelihood
#' @param value A numeric vector: the criterion as a log variance.
#' @param contrasts,log_weights Numbers: the rows beyond the null space; the sum of log weights.
#' @noRd
compute_reml_score <- function(value, contrasts, log_weights) {
  (contrasts * (value + log(2 * pi) + 1) - log_weights) / 2
}
