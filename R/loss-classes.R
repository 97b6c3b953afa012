#' Losses for classes
#'
#' The second level of a two-class response is the positive one, with \eqn{y = 1} against
#' \eqn{y = -1}.
#'
#' `loss_logistic()`, the default for a factor, is \eqn{\log(1 + e^{-y f})}. Beyond two classes it
#' is multinomial: a function for each class, summing to zero, with their squared norms added. Like
#' [glm()], it also takes proportions, or a matrix of successes and failures. Where classes
#' nearly separate, REML alone would make it overconfident. So for kernels with a lengthscale,
#' tuning adds a weak prior on the standard deviation of \eqn{g}: exponential, with a mean of 10
#' logits.
#'
#' `loss_hinge()` is \eqn{\max(1 - y f, 0)}, the support vector machine. Beyond two classes it fits
#' each pair of classes, with one kernel and one `lambda`, and the pairs vote.
#'
#' If no kernel and `lambda` beat always predicting the commonest class, as can happen when another
#' is rare, they are tuned again as if the classes were balanced. The fit keeps your weights, so it
#' may still predict one class, but its decision values and probabilities rank the rows. Use
#' `class_weights` to move the boundary.
#'
#' @section Probabilities from the hinge loss:
#' A logistic curve that cannot slope downwards is fitted to cross-validated decision values, with
#' the smoothed targets of Platt (1999). The pairs' probabilities are combined by the rule of Price
#' et al. (1995). A fit that was cross-validated stores these curves. Otherwise each call of
#' `predict(type = "prob")` makes five more fits to find them; give `folds` to the fit to do that
#' once. The curves describe the data as they are, so `class_weights` moves the predicted classes
#' but not the probabilities. Under the logistic loss it moves both.
#'
#' @return A list of class `rkhs_loss`, for the `loss` argument of [fit_rkhs()].
#' @seealso [fit_svm()]
#' @examples
#' fit <- fit_rkhs(am ~ wt + hp, mtcars, loss = loss_logistic())
#' predict(fit, mtcars[1:3, ], type = "response")
#' machine <- fit_rkhs(factor(am) ~ wt + hp, mtcars, loss = loss_hinge())
#' predict(machine, mtcars[1:3, ], type = "prob")
#' @export
loss_logistic <- function() {
  new_loss(
    "logistic", c("loss_logistic", "loss_binomial"),
    is_likelihood = TRUE, is_regression = FALSE, has_deviance = TRUE
  )
}

#' @rdname loss_logistic
#' @export
loss_hinge <- function() {
  new_loss(
    "hinge", "loss_hinge",
    smoothness = "piecewise_linear", is_regression = FALSE, needs_calibration = TRUE,
    has_support_vectors = TRUE, model_name = "Support vector machine"
  )
}

#' Class labels of any type as a factor
#' @inheritParams read_response
#' @noRd
read_class_response <- function(loss, y, name, n) {
  if (NCOL(y) != 1 || !(is.factor(y) || is.character(y) || is.logical(y) || is.numeric(y))) {
    abort_response_type(loss, y, name, "classes")
  }
  if (is.factor(y)) {
    check_class_labels(y, name, n)
    return(unname(factor(y, levels(y))))
  }
  y <- as.vector(y)
  classes <- factor(y)
  if (is.character(y)) {
    check_class_labels(y, name, n)
  } else if (nlevels(classes) > 2 &&
    (any(y != round(y)) || nlevels(classes) > max(10, sqrt(n)))) {
    abort(
      "response", "The ", loss$name, " loss needs classes, but `", name, "` has ", nlevels(classes),
      " distinct numbers.\nConvert it with `factor()` if these are classes."
    )
  }
  classes
}

#' Reject a factor or character response whose labels are misspelt, numbers, dates or identifiers
#' @inheritParams read_response
#' @noRd
check_class_labels <- function(y, name, n) {
  labels <- find_present_levels(y)
  abort_labels <- function(error) {
    abort(
      "response", "The response `", name, "` is text that looks like numbers or identifiers, ",
      "such as ", format_list(utils::head(labels, 3)), ".\nConvert it to numbers",
      if (is.character(y)) ", or with `factor()` if these are classes", "."
    )
  }
  if (length(labels) > 2) {
    tryCatch(
      {
        check_not_dates(y, name, labels)
        check_not_numbers(y, name, labels)
        if (is.character(y)) check_not_identifier(y, name, labels, n)
      },
      representer_error = abort_labels
    )
  }
  check_spelling(y, name, labels)
}

#' @export
read_response.loss_hinge <- function(loss, y, name, n = NROW(y)) { # nolint: object_name_linter.
  read_class_response(loss, y, name, n)
}

#' @export
read_response.loss_binomial <- function(loss, y, name, n = NROW(y)) { # nolint: object_name_linter.
  if (!(is.numeric(y) || is.logical(y)) || inherits(y, "Surv")) {
    return(read_class_response(loss, y, name, n))
  }
  if (NCOL(y) == 2) {
    if (any(y < 0)) abort("response", "`", name, "` has a negative count.")
    return(matrix(as.double(y), ncol = 2))
  }
  is_proportion <- NCOL(y) == 1 && all(y >= 0 & y <= 1)
  if (!is_proportion) {
    return(read_class_response(loss, y, name, n))
  }
  if (is.logical(y)) as.vector(y) else as.double(y)
}

#' The response as a factor if it is one, or is binomial with only zeros and ones; otherwise `NULL`
#' @noRd
as_classes <- function(y, loss) {
  if (is.factor(y)) {
    y
  } else if (is_binomial(loss) && all(y == 0 | y == 1)) {
    structure(
      as.integer(y) + 1L, levels = as.character(as.vector(0:1, typeof(y))), class = "factor"
    )
  }
}

#' Add the `classes` that occur in the training rows to a loss
#' @noRd
resolve_classes <- function(loss, design) {
  y <- design$outcome$response
  # A loss taken from a multinomial fit may now have two classes.
  if (is_multinomial(loss)) loss <- loss_logistic()
  if (!is.factor(y)) {
    loss$classes <- c("0", "1")
    if (is.logical(y)) loss$classes <- c("FALSE", "TRUE")
    return(loss)
  }
  loss$classes <- levels(y)[tabulate(y, nlevels(y)) > 0]
  if (length(loss$classes) < 2) {
    abort(
      "response", "`", design$reader$response, "` has only the class ", format_list(loss$classes),
      " in the rows to fit; it needs at least two."
    )
  }
  if (is_multiclass(loss)) {
    if (inherits(loss, "loss_family")) {
      abort("response", "A binomial family needs two classes. For more, use `loss_logistic()`.")
    }
    if (!is.null(design$outcome$offset)) abort("argument", "An offset needs two classes, not more.")
    if (is_multinomial(loss)) loss[c("name", "hessian_structure")] <- list("multinomial", "coupled")
  }
  loss
}

#' @export
resolve_defaults.loss_binomial <- function(loss, design, # nolint: object_name_linter.
                                           build_pilot) {
  resolve_classes(loss, design)
}

#' @export
resolve_defaults.loss_hinge <- function(loss, design, build_pilot) { # nolint: object_name_linter.
  resolve_classes(loss, design)
}

is_multiclass <- function(loss) {
  length(loss$classes) > 2
}

#' A factor's zero-based indices in `loss$classes`; any other response as doubles
#' @noRd
encode_classes <- function(y, loss) {
  if (is.factor(y)) (match(levels(y), loss$classes) - 1)[y] else as.double(y)
}

#' The rate of the exponential prior on the standard deviation of g: a mean of 10 logits for each
#' free function. The Laplace approximation hardly penalises a large g when classes nearly separate.
#' The rate is 0 for an unbounded kernel, whose scale does not determine that of g.
#' @noRd
get_amplitude_rate <- function(loss, design) {
  is_bounded <- vapply(design$bound$base_kernels, function(kernel) !is.null(kernel$spread), NA)
  if (all(is_bounded)) (length(loss$classes) - 1) / 10 else 0
}

#' @export
build_problem.loss_logistic <- function(loss, design) { # nolint: object_name_linter.
  y <- encode_classes(design$outcome$response, loss)
  build_specs <- function(kind, ...) {
    list(new_loss_spec(kind, design, y = y, ..., amplitude_rate = get_amplitude_rate(loss, design)))
  }
  if (is_multiclass(loss)) {
    return(build_specs("multinomial", classes = length(loss$classes), coupled = TRUE))
  }
  sums <- compute_start_sums(y, design)
  proportion <- (sums$response / sums$weight * sums$rows + 0.5) / (sums$rows + 1)
  start <- build_constant_start(design, stats::qlogis(proportion) - sums$offset / sums$rows)
  build_specs("logistic", offset = compute_start_offset(design, start), start = start, sums = sums)
}

#' @export
build_problem.loss_hinge <- function(loss, design) { # nolint: object_name_linter.
  y <- encode_classes(design$outcome$response, loss)
  if (!is_multiclass(loss)) {
    target <- 2 * y - 1 - (design$outcome$offset %||% 0)
    subproblem <- list(weights = design$weights, target = target, lower = y - 1)
    return(list(new_piecewise_spec(design, list(subproblem))))
  }
  class_rows <- split(seq_along(y), as.integer(y))
  pairs <- list_class_pairs(loss)
  subproblems <- Map(function(negative, positive) {
    rows <- c(negative, positive)
    sizes <- c(length(negative), length(positive))
    list(
      rows = rows, weights = design$weights[rows], target = rep.int(c(-1, 1), sizes),
      lower = rep.int(c(-1, 0), sizes)
    )
  }, class_rows[pairs[1, ]], class_rows[pairs[2, ]], USE.NAMES = FALSE)
  list(new_piecewise_spec(design, subproblems))
}

is_multinomial <- function(loss) {
  inherits(loss, "loss_logistic") && is_multiclass(loss)
}

#' Whether a numeric response holds proportions, or zeros and ones that are classes
#' @noRd
is_binomial <- function(loss) {
  inherits(loss, "loss_binomial")
}
