#' Kernel ridge regression
#'
#' [fit_rkhs()] with squared loss: it minimises
#' \eqn{\sum_i w_i (y_i - f(x_i))^2 + \lambda \|g\|^2}{sum_i w_i (y_i - f(x_i))^2 + lambda |g|^2}.
#' By default the kernel is Gaussian on standardised columns, the intercept is not penalised, and
#' REML chooses the lengthscale and \eqn{\lambda}. `kernel = "auto"` usually predicts better.
#'
#' @param x A formula, or a vector, matrix or data frame of predictors.
#' @param ... The formula's data or the response `y`, then any arguments of [fit_rkhs()] but `loss`
#'   and `family`.
#' @return An `rkhs_fit`; see [fit_rkhs()].
#' @examples
#' fit <- fit_ridge(Volume ~ Girth + Height, trees)
#' summary(fit)
#' plot(fit)
#' fit_ridge(trees[1:2], trees$Volume, kernel = kernel_linear(), lambda = c(0.1, 1, 10))
#' @export
fit_ridge <- function(x, ...) {
  check_loss_absent(...names())
  loss <- loss_squared()
  fit <- if (missing(x)) fit_textbook(..., loss = loss) else fit_textbook(x, ..., loss = loss)
  record_call(fit, "fit_ridge", match.call(expand.dots = FALSE), environment(), "loss")
}

#' Cubic and thin-plate smoothing splines
#'
#' [fit_rkhs()] with the kernel [kernel_thin_plate()]. For one predictor this is the natural cubic
#' spline, with a knot at every distinct \eqn{x}, that minimises
#' \deqn{\sum_i w_i (y_i - f(x_i))^2 + \lambda \int f''(x)^2 dx.}
#' It takes time in proportion to the number of rows and continues as a line beyond the data. For
#' several predictors it is the thin-plate spline, whose null space is linear in any dimension. It
#' uses the predictors' own units, unless their spreads differ widely and the criterion prefers them
#' standardised; a given `lambda` or `scale` turns that choice off. Factors, text and logical values
#' join the null space, as in [lm()]. See [kernel_thin_plate()] for the details.
#'
#' The `lambda` of [smooth.spline()] is this one divided by `diff(range(x))^3` and by the mean of
#' the positive weights.
#'
#' @inheritParams fit_ridge
#' @param ... The formula's data or the response `y`, then any arguments of [fit_rkhs()] but
#'   `kernel`.
#' @param criterion A string, as in [fit_rkhs()]. Under squared loss `NULL` means `"modified_gcv"`,
#'   because plain GCV sometimes interpolates small samples and REML undersmooths very large ones.
#' @param family A [family] object, function or name, as in [fit_rkhs()].
#' @return An `rkhs_fit`; see [fit_rkhs()].
#' @examples
#' fit <- fit_spline(waiting ~ eruptions, faithful)
#' plot(fit)
#' lines(update(fit, df = 20), lty = 2)
#'
#' plot(fit_spline(depth ~ long + lat, quakes, subset = 1:300))
#' @export
fit_spline <- function(x, ..., criterion = NULL, family = NULL) {
  check_argument_absent("kernel", ...names())
  kernel <- kernel_thin_plate()
  resolved <- criterion %||% spline_criterion
  evaluated_family <- evaluate_family(family, parent.frame())
  fit <- if (missing(x)) {
    fit_rkhs(..., kernel = kernel, criterion = resolved, family = evaluated_family)
  } else {
    fit_rkhs(x, ..., kernel = kernel, criterion = resolved, family = evaluated_family)
  }
  record_call(fit, "fit_spline", match.call(expand.dots = FALSE), environment(), "kernel")
}

# Other losses keep their own default; see `resolve_criterion()`.
spline_criterion <- structure("modified_gcv", class = "for_squared_loss")

#' Support vector regression and classification
#'
#' [fit_rkhs()] with the loss [loss_epsilon()] or [loss_hinge()]. `fit_svr()` minimises
#' \deqn{\sum_i w_i \max(|y_i - f(x_i)| - \epsilon, 0) + \lambda \|g\|^2,}{
#'   sum_i w_i max(|y_i - f(x_i)| - epsilon, 0) + lambda |g|^2,}
#' and `fit_svm()`, with the classes coded -1 and 1,
#' \deqn{\sum_i w_i \max(1 - y_i f(x_i), 0) + \lambda \|g\|^2.}{
#'   sum_i w_i max(1 - y_i f(x_i), 0) + lambda |g|^2.}
#' By default the kernel is Gaussian on standardised columns, with the lengthscale of greatest
#' marginal likelihood under squared loss, and five-fold cross-validation chooses \eqn{\lambda}.
#' With `criterion = "cv"` it chooses the lengthscale too.
#'
#' The `cost` of LIBSVM and e1071, and the `C` of kernlab, is `1 / (2 * lambda)`. Their `gamma` or
#' `sigma` is `1 / (2 * lengthscale^2)`. Those packages standardise a numeric response by default,
#' and this one never does. `vignette("moving", "representer")` has every conversion.
#'
#' @inheritParams fit_ridge
#' @param epsilon A number: how large a residual may be at no cost. `NULL` takes `0.1 * sd(y)`,
#'   without gross outliers such as missing-value codes.
#' @return An `rkhs_fit`; see [fit_rkhs()].
#' @seealso [support_vectors()]; [loss_hinge()] for several classes and for probabilities.
#' @examples
#' fit_svr(mpg ~ wt + hp, mtcars)
#'
#' fit <- fit_svm(Species ~ ., iris)
#' table(predict(fit), iris$Species)
#' predict(fit, iris[c(1, 71, 150), ], type = "prob")
#' @export
fit_svr <- function(x, ..., epsilon = NULL) {
  check_loss_absent(...names())
  loss <- loss_epsilon(epsilon)
  fit <- if (missing(x)) fit_textbook(..., loss = loss) else fit_textbook(x, ..., loss = loss)
  record_call(fit, "fit_svr", match.call(expand.dots = FALSE), environment(), "loss")
}

#' @rdname fit_svr
#' @export
fit_svm <- function(x, ...) {
  check_loss_absent(...names())
  loss <- loss_hinge()
  fit <- if (missing(x)) fit_textbook(..., loss = loss) else fit_textbook(x, ..., loss = loss)
  record_call(fit, "fit_svm", match.call(expand.dots = FALSE), environment(), "loss")
}

#' `fit_rkhs()`, with the Gaussian kernel unless the arguments have one by name or position
#' @noRd
fit_textbook <- function(...) {
  names <- ...names() %||% character(...length())
  is_positional <- names %in% c(NA, "", "x", "y", "formula", "data")
  has_kernel <- sum(is_positional) > 2 || any(startsWith("kernel", names[!is_positional]))
  if (has_kernel) fit_rkhs(...) else fit_rkhs(..., kernel = kernel_gaussian())
}

#' @param name A string: the argument that a shortcut chooses itself.
#' @param given A character vector or `NULL`: the names of the user's arguments.
#' @noRd
check_argument_absent <- function(name, given) {
  if (name %in% given) {
    abort("argument", "This function chooses `", name, "` itself. Use `fit_rkhs()` to set it.")
  }
}

#' @inheritParams check_argument_absent
#' @noRd
check_loss_absent <- function(given) {
  check_argument_absent("loss", given)
  if ("family" %in% given) {
    abort(
      "argument", "This function chooses the loss itself, so it takes no `family`. Use ",
      "`fit_rkhs()` or `fit_spline()` to set it."
    )
  }
}
