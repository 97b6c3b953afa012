#' Additive and mixed models
#'
#' Fits a sum of smooth functions, parametric terms and random effects, as in
#' `y ~ s(a) + s(b) + group + (1 | subject)`. The formula stands for a sum of kernels and a null
#' space in [fit_rkhs()], so there is no basis size to choose. Each term has its own smoothing
#' parameter, which is tuned by REML. The time is linear in the rows.
#'
#' @section Terms:
#' | Term | Meaning |
#' |---|---|
#' | `x`, `g`, `x:g`, `offset(z)` | Unpenalised, as in [lm()] |
#' | `s(x)` | A cubic spline |
#' | `s(x, z)` | A [thin-plate spline][kernel_thin_plate], in the variables' own units |
#' | `s(x, period = 12)` | A periodic cubic spline |
#' | `s(x, z, kernel = kernel_matern())` | Any [kernel][kernels], with its free parameters tuned |
#' | `s(x, by = g)` | A curve for each level of a factor, each with its own smoothing parameter |
#' | `s(x, by = z)` | A coefficient of the number `z` that varies with `x` |
#' | `te(x, z)` | The tensor product of cubic splines, which suits variables in different units |
#' | `(1 \| g)`, `(0 + x \| g)` | Independent random intercepts and slopes |
#' | `ar1(time)`, `ar1(time \| g)` | Autocorrelated errors, in one series or in each group |
#' | `strata(g)` | A baseline hazard for each group, under [loss_cox()] |
#'
#' These are parsed and never called, so mgcv and lme4 may be attached.
#'
#' A smooth includes its own slope, which is not penalised, so `x + s(x)` is an error. It is centred
#' over the rows, and its mean is in the intercept. A `by` factor gets a main effect for the means
#' of its curves, unless the formula has `(1 | g)`. A varying coefficient is not centred: it
#' includes the main effect of `z`.
#'
#' `te(x, z)` is the smoothing-spline ANOVA of its two variables, with a smoothing parameter for
#' each main effect and three for the interaction. It leaves out any main effect that the formula
#' has, so in `s(x) + s(z) + te(x, z)` it is the interaction alone. It takes `by`, and
#' `period = c(12, NA)` for a periodic margin.
#'
#' A grouping variable is a set of labels, whether it is a factor, text or numbers. As in lme4,
#' `(1 | a/b)` nests groups, `(1 | a:b)` crosses them, and `(x || g)` is `(1 | g) + (0 + x | g)`.
#' Correlated effects, `(x | g)`, are not supported. A new group gets the population value, and its
#' variance in intervals.
#'
#' Under `ar1()`, errors that are \eqn{t} apart have the correlation \eqn{\rho^t}{rho^t}. Times may
#' be uneven, and the rows in any order. The errors count as noise, so they are in neither `df` nor
#' the predictions. It needs squared loss.
#'
#' @section Other losses and criteria:
#' The ratios of the smoothing parameters are always tuned by REML. The quantile, Huber and
#' epsilon-insensitive losses use pseudo-data that follow their own fit, so a predictor that moves
#' only a tail keeps its term. The hinge and multinomial losses use the logistic loss of each class
#' against the rest. Several quantiles or classes share one kernel. `criterion`, `folds`, `df`,
#' `penalty` or a grid then select the overall `lambda` as in [fit_rkhs()], with the same defaults.
#' `criterion = "loocv"` refits once for each row. `ar1()` takes none of these, and `lambda = 0` is
#' an error.
#'
#' @section The kernel:
#' `fit$kernel` is an ordinary kernel, with a summand for each variance component. With
#' `fit$lambda`, it gives the same fit in [fit_rkhs()], whose `null_space` must have the parametric
#' terms and the lines of any `by` and `te()` terms. Use that fit for [as_rkhs_function()].
#'
#' @section Accuracy and size:
#' Each smooth is represented on B-splines or landmarks, which are refined until the fit is within
#' 1% of a standard error of the minimiser over the whole space. If a limit on time or `max_memory`
#' comes first, a message says so; that is usual only for a surface on a few thousand rows or
#' more.
#'
#' With \eqn{n} rows, a pass over the data takes time proportional to \eqn{n}, or to \eqn{n m^2} for
#' a term with \eqn{m} landmarks. A spline needs about 8 coefficients for each degree of freedom.
#' The largest spline or grouping factor costs time and memory linear in its coefficients. The
#' others together cost cubic time, so a second grouping factor may have up to a few thousand
#' levels. Under the Cox loss, all of them do.
#'
#' Rows are taken to be independent, given the terms. If every repeated row is an exact copy, as in
#' a bootstrap sample, tuning and intervals count it once. In a model of counts with no random
#' effects, the default criterion allows for overdispersion, so that the curves do not follow it;
#' use `quasipoisson` or [loss_negative_binomial()] for intervals that allow for it too.
#'
#' On few rows, REML can favour curves that interpolate the response or separate two classes. Such
#' a fit is tuned again: with a weak prior against zero noise, or on the working model at the fit of
#' the unpenalised terms. If those terms alone separate the classes, there is a warning.
#'
#' @param formula A formula; see "Terms". `.` stands for the columns that no other term uses.
#' @param data A data frame, list or matrix; or [shards()], which takes every term but `ar1()` and
#'   `strata()` under the squared, two-class logistic and family losses.
#' @param family A [family] object, a function that returns one, or that function's name, as in
#'   [glm()]; or a loss, such as [loss_negative_binomial()].
#' @param ... Must be empty.
#' @param lambda `NULL` to tune it, a number to fix it, or a numeric vector to choose from. It
#'   scales all the smoothing parameters together. Their ratios are always tuned, and are the
#'   weights of `fit$kernel`, in which the first term that is not flat has the weight 1.
#' @param null_space A one-sided formula of further parametric terms.
#' @param solver A string: `"auto"`; or `"exact"` or `"direct"`, which refine each basis until it
#'   moves the fit a hundred times less, however long that takes.
#' @param landmarks A count of landmarks for each thin plate or `kernel`, or `NULL` to refine it.
#' @param scale `TRUE` or `FALSE` to standardise the variables of every thin plate and `kernel`, or
#'   of none; `NULL` for each kernel's default.
#' @inheritParams fit_rkhs
#' @return An `rkhs_fit` (see [fit_rkhs()]) that also has the class `rkhs_additive`. Under `ar1()`
#'   its `autocorrelation` has the `correlation` between errors that are one `lag` apart.
#' @seealso [anova.rkhs_additive()], [get_variance_components()], [predict.rkhs_fit()] for
#'   `exclude`, [plot.rkhs_fit()], and `vignette("additive", "representer")`.
#' @examples
#' fit <- fit_additive(log(Ozone) ~ s(Wind) + s(Temp) + s(Solar.R) + factor(Month), airquality)
#' summary(fit)
#' plot(fit)
#'
#' growth <- fit_additive(weight ~ Diet + s(Time, by = Diet) + (1 | Chick), ChickWeight)
#' get_variance_components(growth)
#' predict(growth, data.frame(Time = 10, Diet = c("1", "3")), exclude = "(1 | Chick)")
#'
#' deaths <- data.frame(count = c(UKDriverDeaths), year = c(time(UKDriverDeaths)))
#' anova(fit_additive(count ~ s(year) + s(year, period = 1), deaths, loss_negative_binomial()))
#' @export
fit_additive <- function(formula, data = NULL, family = NULL, ..., loss = NULL, lambda = NULL,
                         df = NULL, criterion = NULL, folds = NULL, penalty = NULL,
                         null_space = ~1, solver = "auto", landmarks = NULL, weights = NULL,
                         class_weights = NULL, offset = NULL, subset = NULL,
                         na.action = NULL, # nolint: object_name_linter.
                         scale = NULL, control = rkhs_control()) {
  if ("kernel" %in% ...names()) {
    abort("argument", "Give a kernel to the term that it is for, as in `s(x, kernel = )`.")
  }
  check_no_dots(...)
  if (missing(formula)) formula <- NULL
  # `record_call()` substitutes each argument, so `data` must not be reassigned.
  model_data <- if (inherits(data, "rkhs_shards")) data else as_model_data(data)
  parsed <- parse_additive_formula(formula, read_dot_data(model_data), null_space)
  settings <- fit_settings(
    parsed$kernel, resolve_loss_argument(loss, family, parent.frame()), penalty,
    new_tuning(lambda, df, criterion, NULL), "auto", control
  )
  check_strata_loss(formula, model_data, settings$loss)
  settings <- set_additive_solver(settings, solver, landmarks)
  arguments <- list(
    expressions = list(
      weights = substitute(weights), subset = substitute(subset), offset = substitute(offset),
      folds = substitute(folds)
    ),
    env = environment(), class_weights = class_weights, na_action = na.action
  )
  design <- build_design(model_data, parsed$formula, parsed$null_space, arguments, settings, scale)
  given_folds <- design$given_folds
  if (!is.null(given_folds)) settings$tuning <- new_tuning(lambda, df, criterion, given_folds)
  fit <- fit_model(design, settings)
  fit$reader$formula <- as_plain_formula(parsed$expanded, fit$reader$env)
  record_call(fit, "fit_additive", match.call(expand.dots = FALSE), environment())
}

#' A list whose columns are those that `.` in a formula can stand for. It is passed as a promise, so
#' it reads `data` only if the formula has a `.`.
#' @noRd
read_dot_data <- function(data) {
  UseMethod("read_dot_data")
}

#' @export
read_dot_data.default <- function(data) { # nolint: object_name_linter.
  data
}

#' Settings with the additive back end as their `solver`, the `precision` of its basis, and any
#' fixed count of `landmarks`
#' @param solver,landmarks As in `fit_additive()`.
#' @noRd
set_additive_solver <- function(settings, solver, landmarks) {
  check_choice(solver, "solver", c("auto", "exact", "direct"))
  if (!is.null(landmarks)) check_number(landmarks, "landmarks", 1, whole = TRUE)
  settings[c("solver", "precision", "landmarks")] <-
    list("additive", if (solver == "auto") "auto" else "exact", landmarks)
  settings
}

#' Raise an error for a call of `strata()` under any loss but Cox's
#' @noRd
check_strata_loss <- function(formula, data, loss) {
  call_count <- sum(all.names(formula) == "strata") -
    sum(all.vars(formula, unique = FALSE) == "strata")
  has_response <- length(formula) == 3 && !inherits(data, "rkhs_shards")
  if (call_count == 0 || (is.null(loss) && !has_response)) {
    return(invisible())
  }
  loss <- loss %||% choose_default_loss(with_cause(
    eval(formula[[2]], data, environment(formula)), "formula", "The response could not be evaluated"
  ))
  if (!loss$is_survival) {
    abort(
      "unsupported", "`strata()` needs `loss_cox()`, not the ", loss$name, " loss.\nWrite `g` for ",
      "a fixed effect, or `(1 | g)` for a random one."
    )
  }
}
