#' Fit the exact minimiser over a reproducing kernel Hilbert space
#'
#' Finds the function \eqn{f(x) = n(x)'\beta + g(x)}, plus any offset, that minimises
#' \deqn{\sum_i w_i L(y_i, f(x_i)) + \lambda \|g\|^2}{sum_i w_i L(y_i, f(x_i)) + lambda |g|^2}
#' over all \eqn{g} in the kernel's space. The null space \eqn{n(x)} is not penalised. By the
#' Representer Theorem, \eqn{g = \sum_j \alpha_j k(\cdot, x_j)}{g = sum_j alpha_j k(., x_j)}.
#' With no further arguments, the kernel and \eqn{\lambda} are both chosen from the data. Nothing is
#' random: the same call gives the same fit.
#'
#' @section Losses:
#' Every loss runs with every kernel, null space and [penalty][penalty_power].
#'
#' | Response | Default loss | Others |
#' |---|---|---|
#' | Numbers | [loss_squared()] | [loss_huber()], [loss_epsilon()], [loss_quantile()] |
#' | A factor or text | [loss_logistic()] | [loss_hinge()] |
#' | `Surv()` | [loss_cox()] | |
#' | Counts and the like | | [loss_family()], [loss_negative_binomial()], [loss_custom()] |
#'
#' @section Lambda:
#' The loss is a sum, so under squared loss without a null space
#' \eqn{\alpha = (K + \lambda I)^{-1} y}. A text that averages the loss has this \eqn{\lambda}
#' divided by \eqn{n}. `lambda = Inf` leaves the fit of the null space alone, and tuning returns
#' `Inf` when the data show nothing more. `lambda = 0` gives the smallest norm among the fits of
#' least loss, with a warning if there is none or if rounding error keeps the fit from it.
#'
#' @section Repeated and tied rows:
#' Rows with equal kernel inputs are one *site*, even if their null-space terms differ. The default
#' criterion judges predictions at new sites, so copies of a row are not taken for noiseless signal,
#' and differences between sites that no smooth function explains count as noise. If such
#' differences are what you want to estimate, make the predictor a factor. The fit itself uses every
#' row. A `criterion` that you name, other than `"cv"`, treats all rows as independent.
#'
#' @section The automatic kernel:
#' `kernel = "auto"` learns how relevant each column is, and chooses among these by their error on
#' rows that did not tune them:
#'
#' * A Matern kernel with a lengthscale for each column. Skewed columns are transformed towards
#'   symmetry, and the far values of the others are compressed.
#' * That kernel plus a Gaussian kernel on smooth steps of each numeric column, which suits effects
#'   that change at thresholds. From 50 distinct rows, this is chosen unless another is clearly
#'   better.
#' * A Gaussian kernel on the columns as they are, with a lengthscale for each; or with one for all,
#'   which is scored by its leave-one-out error.
#'
#' `print()` names the winner and the columns that matter, and `summary()` has the error of each
#' candidate. `fit$kernel` is an ordinary kernel: pass it back, with `fit$lambda`, for the same fit.
#'
#' @section Tuning the kernel:
#' A kernel's free lengthscales and weights maximise the marginal likelihood of blocks of a few
#' hundred rows, with a prior that shrinks per-column lengthscales towards a common value. Under
#' other losses than the squared one, that is the likelihood of a working response. Only `lambda` is
#' then chosen on all rows. If you give `criterion`, `folds`, `lambda`, `df`, a penalty's `radius`
#' or `landmarks`, the fit's own criterion also chooses a common factor for the lengthscales, on a
#' sample if the rows are many. The fit is always exact for the kernel and `lambda` that it reports.
#' See `vignette("methods", "representer")`.
#'
#' @section Data:
#' Factors, text, logical values, dates and times can all be predictors; see [kernels]. So can
#' matrices and time series. A sparse matrix of the package Matrix is made dense. The kernel decides
#' how predictors interact, so the formula joins them with `+`. Null-space columns that are aliased
#' get the coefficient `NA`, as in [lm()].
#'
#' Columns are converted before the formula is evaluated, in `predict()` too:
#'
#' * Text and factor levels lose stray spaces, and empty cells are `NA`. Text stays as it is if only
#'   [kernel_custom()] sees it, or if a term tests it with `""`, `nchar()` or `nzchar()`. A factor
#'   response keeps its levels unless one is empty or two differ only in spaces.
#' * `true` and `false`, in any case, become logical values, unless a term tests for that spelling.
#'   A factor response with one spelling of each keeps its levels.
#' * ISO 8601 text, such as `"2024-01-31"`, `"2024-01-31T08:30:00Z"` or `"08:30:00"`, becomes dates
#'   or times, even in an unordered factor. Write `factor(day)` for categories. Training text with
#'   no time zone is compared with new values by local time. New text with no time zone takes that
#'   of the training column.
#' * A column with no values is left out of `.` and of `x`.
#' * `integer64` values become doubles, and SPSS's user-defined missing values become `NA`.
#' * New `units` and `difftime` columns are converted to the training units. Plain numbers are taken
#'   to be in those units.
#'
#' What would silently give another model is an error that names the column:
#'
#' * `NaN` and `Inf`. Make them `NA` if they are missing.
#' * Other dates as text, such as `"01/02/2024"` or `"16-Jan-23"`, or as a factor of ten or more
#'   levels. Use [as.Date()] with a `format`.
#' * Numbers as text, such as `"1,5"` or `"12 kg"`. Convert them, or use `factor()`.
#' * Numbers as a factor, with levels such as `"1,5"` or `"n/a"`. Use `dec` or `na.strings` in
#'   [read.csv()].
#' * Text in two cases, as in `"yes"` beside `"Yes"`. Use `tolower()`, or `factor()`.
#' * Text or a factor with a level for almost every row. Leave it out.
#' * Row numbers such as `X` or `id`, under `.` or in `x`. Leave them out, or name them in a
#'   formula.
#'
#' A term whose value depends on the other rows, such as `I(x - mean(x))`, `rank(x)` or `cut(x, 3)`,
#' can be fitted, but evaluating it on `newdata` or `landmarks` is an error. Plots and effects are
#' along the term's own values, and are an error if another term uses the same variable. [scale()],
#' [poly()] and [splines::ns()] store their constants, so they predict.
#'
#' @section Missing values:
#' By default a row with a missing value is dropped, and is predicted as `NA`. With
#' `na.action = na.pass`, a missing predictor or null-space variable is imputed, in `predict()` too.
#' The value is the lower median of the training rows of positive weight, or the mode for text and
#' unordered factors. A term such as `log(x)` is imputed after it is evaluated. [poly()] rejects
#' missing training values unless `raw = TRUE`; [splines::ns()] accepts them.
#'
#' Each column with a missing training value also gets an indicator, named as in `x_missing`. A
#' kernel that sees the column sees its indicator as a two-level factor, unless it is a spline,
#' periodic or custom kernel, or its `lengthscale` has one value for each of several predictors and
#' none for the indicators. An indicator that no kernel sees joins the null space, as does that of a
#' null-space variable. Intervals take the imputed values as known. A derivative along a missing
#' predictor is `NA`.
#'
#' A row with a missing response, weight or offset cannot be fitted, and is treated as by
#' [na.exclude()]. A missing value in a list or a precomputed kernel matrix is an error.
#'
#' @section Size:
#' With \eqn{n} rows and \eqn{m} landmarks:
#'
#' | Solver | Serves | Time | Memory |
#' |---|---|---|---|
#' | Spline | One cubic spline term | \eqn{n} | \eqn{n} |
#' | Direct | A kernel of low rank, such as the linear one | \eqn{n} | \eqn{n} |
#' | | Hinge, epsilon and quantile losses with at most an intercept | \eqn{n^2} | \eqn{n} |
#' | | Anything else, by default up to a few thousand rows | \eqn{n^3} | \eqn{n^2} |
#' | Iterative | Smooth losses | \eqn{n^2} | \eqn{n^{3/2}}{n^1.5} |
#' | Vecchia | Separable smooth losses, and kernels of few columns | \eqn{n} | \eqn{n} |
#' | Landmark | Everything | \eqn{n m^2} | \eqn{n + m^2} |
#'
#' All but the last two find the exact minimiser. The iterative solver estimates `df`, the criterion
#' and the hat values. The landmark solver finds the best \eqn{g} among combinations of the kernel
#' at its centres.
#' Neither has `"loocv"` under squared loss. A solver that you choose is refused at
#' once if it needs more than `max_memory` in [rkhs_control()]. Where conjugate gradients do not
#' apply or do not converge, as with `lambda` near 0, `solver = "iterative"` gives way to the direct
#' solver with a message; or, if that exceeds `max_memory`, to landmarks with a warning. A landmark
#' fit with a tuned `lambda` warns if an exact fit would remove over half of its residual variance.
#' See `vignette("large", "representer")`.
#'
#' The Vecchia solver orders the distinct rows, or sites, from coarse to fine, and conditions each
#' on its nearest predecessors in the kernel's metric; `neighbors` in [rkhs_control()] is their
#' count. A new row is predicted from its nearest sites and a few at each coarser scale, so the
#' fitted function has small jumps where those change, and [as_rkhs_function()] does not take it.
#' The solver needs a positive `lambda`, and a built-in kernel with a lengthscale and no spline
#' term. It has no `"loocv"` under squared loss. A kernel as smooth as the Gaussian gets a
#' nugget of up to 1e-4 of its variance, with a warning if that exceeds 2% of the noise variance.
#'
#' @section What a saved fit holds:
#' A fit holds training data, so share it only where you would share them. For each row that
#' `subset` and `na.action` leave, it keeps the response, the predictors, the variables of
#' `null_space`, the weight, the offset and the row's name, with the originals of variables that the
#' formula transforms. Of rows dropped for missing values it keeps the names and positions. It keeps
#' no other column of `data`, but does copy the other variables and functions that the formula, or a
#' custom kernel, loss or penalty, refers to.
#'
#' * A landmark fit keeps all of these rows too, and its centres.
#' * A fit from [fit_additive()] keeps them too, with the times of `ar1()`, each group's label and
#'   effect, its knots and landmarks, and its information matrix. That has sums over each group's
#'   rows: 240 MB for 100,000 groups beside 300 other coefficients.
#' * Under [kernel_precomputed()] it keeps all but the kernel matrix.
#' * A fit from [shards()] keeps whole rows of those variables: a sample of 100, or of up to 1,000
#'   if anything was tuned, and beyond those a row for each level and the rows with
#'   each column's extremes. It also keeps its centres, which are rows' predictors unless you gave
#'   `landmarks` as points, and sums over all the rows.
#'
#' @param formula A formula, `response ~ predictors`, perhaps with [offset()] terms. `.` stands for
#'   every column that is not in the response or in `null_space`. `- 1` removes the intercept.
#' @param data A data frame, list or matrix with the formula's variables; or [shards()].
#' @param x A vector, matrix or data frame of predictors, or a list for [kernel_custom()].
#' @param y A response that suits the loss. Under squared loss it may be a matrix with a response in
#'   each column; they share one kernel and each has its own `lambda`.
#' @param kernel A kernel (see [kernels]), or `"auto"` to learn one.
#' @param loss A loss, or `NULL` for the response's default.
#' @param family A [family] object, a function that returns one, or that function's name, as in
#'   [glm()]: short for `loss = loss_family(family)`, except that `gaussian` gives [loss_squared()].
#'   It may also be a loss. Give `loss` or `family`, not both.
#' @param lambda `NULL` to tune it, a number from 0 to `Inf` to fix it, or a numeric vector to
#'   choose from.
#' @param ... Passed to the method. An argument that it does not know is an error.
#' @param df A number: the effective degrees of freedom to aim for, in place of `lambda`. They are
#'   the trace of the hat matrix, so they include the null space. Under a piecewise-linear loss they
#'   are the count of distinct inputs at a breakpoint of the loss, which the fit meets as nearly as
#'   its jumps allow.
#' @param criterion A string: what tuning minimises.
#'   * `"reml"`: the restricted likelihood, by Laplace's approximation beyond squared loss. It is
#'     the default for squared, logistic, family and Cox losses.
#'   * `"cv"`: the fitted loss on rows held out, and the default for the others.
#'   * `"loocv"`: exact leave-one-out cross-validation. Beyond squared loss it takes a fit for each
#'     row.
#'   * `"gcv"`: generalised cross-validation, `n * RSS / (n - df)^2`, with the deviance as `RSS` for
#'     a likelihood. `"modified_gcv"` has `1.4 * df` there, which guards against overfitting.
#'
#'   Piecewise-linear losses take only `"cv"` and `"loocv"`.
#' @param folds A count of folds, 5 by default, or a vector that gives each row's fold. Giving it
#'   selects `"cv"`. A count deals the sites out in order of their response, so the folds are
#'   stratified and do not depend on the order of the rows.
#' @param penalty A [penalty][penalty_power], or `NULL` for the squared norm.
#' @param null_space A one-sided formula of unpenalised terms, coded as in [lm()]: `~ 0` for none,
#'   `~ treatment + age` for a partially linear model. With `x` and `y`, it names columns of `x`
#'   (`x` itself for a vector), and the kernel sees the remaining columns if there are any. It may
#'   name up to 10,000 variables, in as many terms.
#' @param solver A string; see "Size".
#'   * `"auto"`: the quickest exact solver, or an approximation, with a message, if none is
#'     practical. The limit is an estimated two minutes. Under `kernel = "auto"` it starts at 8
#'     seconds, and grows with the rows and the cost of the loss. The approximation is Vecchia's for
#'     a Matern kernel with `nu` up to 2.5 in one or two columns, or up to 1.5 in three, and
#'     otherwise landmarks. If you give such a kernel with `nu` up to 1.5, as [kernel_laplace()] is,
#'     the limit is 3 seconds for each direct solve, which is a few thousand rows.
#'   * `"exact"`: the quickest exact solver, however long it takes.
#'   * `"direct"`, `"iterative"`, `"vecchia"` or `"landmark"`: that one.
#' @param landmarks A count of centres, or the centres themselves in the form of `newdata` in
#'   [predict.rkhs_fit()]. Either selects the landmark solver. `NULL` tries counts on a sample of
#'   the rows, doubling from 125 up to 2,000, and beyond that for as long as the criterion improves.
#'   It keeps the count after the last that improved it. The search ends sooner if the centres span
#'   the rows, or if more would exceed `max_memory` or take over two minutes or so. If both `kernel`
#'   and `solver` are `"auto"`, the count is the most that the time limit allows.
#' @param weights A numeric vector that multiplies each row's loss, as in [lm()]. A row of weight
#'   zero has no effect.
#' @param class_weights A numeric vector, named by class, that multiplies `weights`; a class that is
#'   not named has 1. Or `"balanced"`, which gives every class the same total weight.
#' @param offset A numeric vector added to the fit with coefficient 1.
#' @param subset A logical or index vector: the rows to use.
#' @param na.action A function that drops rows with missing values, such as [na.omit()] or
#'   [na.exclude()]; or [na.pass()] to impute missing predictors (see "Missing values"). `NULL`
#'   takes `getOption("na.action")`, and gives a message if over half of the rows are dropped.
#' @param scale `TRUE` or `FALSE` to standardise numeric columns for every kernel or for none;
#'   `NULL` for each kernel's default (see [kernels]), which for a thin plate the criterion may
#'   choose. A column's mean and standard deviation exclude gross outliers, except under linear and
#'   polynomial kernels. The response is never rescaled.
#' @param control A list from [rkhs_control()].
#'
#' @return A list of class `rkhs_fit`, which [saveRDS()] can store. Methods check the types and
#' shapes of the fields that they need, and signal an error if the fit is damaged. You may add
#' fields, and drop `tuning` or `call`. Editing a field does not refit; use [update()][rkhs_fit].
#' The public fields are:
#' \describe{
#'   \item{`lambda`, `df`}{The penalty's weight and the effective degrees of freedom, for each
#'     response or quantile. Under the multinomial and Cox losses, and a custom one with a Hessian
#'     matrix, `df` and REML use the Hessian's diagonal and so are approximate.}
#'   \item{`multiplier`}{The `lambda` that gives the same fit under the default penalty.}
#'   \item{`kernel`}{The kernel, with tuned values filled in.}
#'   \item{`scaling`}{The `center` and `scale` of each standardised column, or `NULL`.}
#'   \item{`loss`, `penalty`, `criterion`, `solver`}{The loss with its defaults filled in, the
#'     penalty, the criterion's name, and `"direct"`, `"spline"`, `"iterative"`, `"vecchia"` or
#'     `"landmark"`.}
#'   \item{`landmarks`}{The centres of a landmark fit, in the form that `landmarks` takes.}
#'   \item{`objective`}{The value of the sum above; for pairs of classes, summed over them.}
#'   \item{`gap`}{Under a piecewise-linear loss, the duality gap: no function has an objective lower
#'     by more than this.}
#'   \item{`gradient_norm`}{Under a smooth loss that takes iterations, the norm of the objective's
#'     gradient in the metric of its Hessian. Half its square estimates what is left to gain.}
#'   \item{`converged`, `iterations`}{`FALSE` only if the fit warned that it fell short; and the
#'     number of steps that the minimiser took, which is 1 for a direct ridge solve.}
#'   \item{`tuning`}{A data frame of what was tried: any kernel parameters, `lambda`, `df` and the
#'     criterion's `score`. For REML that is minus the log-likelihood; it leaves out any prior.
#'     `kernel = "auto"` adds the name of the chosen `kernel`, and a search on a sample its `rows`
#'     and `landmarks`. The steps of the block likelihood are not listed.}
#'   \item{`format`}{The version of the stored form.}
#' }
#' @seealso [fit_ridge()], [fit_spline()], [fit_svr()] and [fit_svm()];
#'   [predict.rkhs_fit()], [plot.rkhs_fit()], [marginal_effects()], [vcov.rkhs_fit()] and the other
#'   [methods][rkhs_fit]; `vignette("methods", "representer")`.
#' @examples
#' fit <- fit_rkhs(mpg ~ wt + hp, mtcars)
#' fit
#' predict(fit, data.frame(wt = 3, hp = 150))
#'
#' # A kernel of your choice, with its lengthscale tuned
#' fit_rkhs(Ozone ~ ., airquality, kernel = kernel_matern())
#'
#' # Keep the rows with a missing predictor
#' fit_rkhs(Temp ~ ., airquality, na.action = na.pass)
#'
#' # A partially linear model: the effect of `am` is not shrunk
#' coef(fit_rkhs(mpg ~ wt + hp, mtcars, null_space = ~am), "null")
#'
#' # The theorem's plain form
#' x <- c(1, 2, 4)
#' y <- c(1, 3, 2)
#' plain <- fit_rkhs(x, y, kernel_gaussian(1), lambda = 0.1, null_space = ~0, scale = FALSE)
#' coef(plain)
#' solve(kernel_matrix(kernel_gaussian(1), x) + 0.1 * diag(3), y)
#' @export
fit_rkhs <- function(x, ...) {
  position <- match("formula", ...names())
  if (is.na(position)) {
    if (missing(x)) abort("argument", "Give a formula and its data, or `x` and `y`.")
    UseMethod("fit_rkhs")
  }
  if (!inherits(...elt(position), "formula")) abort("argument", "`formula` must be a formula.")
  UseMethod("fit_rkhs", ...elt(position))
}

#' @rdname fit_rkhs
#' @export
fit_rkhs.formula <- function(formula, data = NULL, kernel = "auto", loss = NULL,
                             lambda = NULL, ..., df = NULL, criterion = NULL, folds = NULL,
                             penalty = NULL, null_space = ~1, solver = "auto", landmarks = NULL,
                             weights = NULL, class_weights = NULL, offset = NULL, subset = NULL,
                             na.action = NULL, # nolint: object_name_linter.
                             scale = NULL, control = rkhs_control(), family = NULL) {
  check_no_dots(...)
  if (missing(formula)) {
    abort("argument", "Give the formula first, or as `formula =`; not as `x =`.")
  }
  tuning <- new_tuning(lambda, df, criterion, NULL)
  resolved_loss <- resolve_loss_argument(loss, family, parent.frame())
  settings <- fit_settings(kernel, resolved_loss, penalty, tuning, solver, control, landmarks)
  arguments <- list(
    expressions = list(
      weights = substitute(weights), subset = substitute(subset), offset = substitute(offset),
      folds = substitute(folds)
    ),
    env = environment(), class_weights = class_weights, na_action = na.action
  )
  design <- build_design(data, formula, null_space, arguments, settings, scale)
  # `folds` may name a column, so only the design has its value.
  given_folds <- design$given_folds
  if (!is.null(given_folds)) settings$tuning <- new_tuning(lambda, df, criterion, given_folds)
  fit <- fit_model(design, settings)
  record_call(fit, "fit_rkhs", match.call(expand.dots = FALSE), environment())
}

#' @rdname fit_rkhs
#' @export
fit_rkhs.default <- function(x, y, kernel = "auto", loss = NULL, lambda = NULL, ...,
                             df = NULL, criterion = NULL, folds = NULL, penalty = NULL,
                             null_space = ~1, solver = "auto", landmarks = NULL, weights = NULL,
                             class_weights = NULL, offset = NULL, subset = NULL,
                             na.action = NULL, # nolint: object_name_linter.
                             scale = NULL, control = rkhs_control(), family = NULL) {
  if (inherits(x, "rkhs_shards")) {
    abort("argument", "Give a formula first, and `shards()` as its data.")
  }
  if (missing(y) || inherits(y, "formula") || is_formula_text(x)) {
    abort("argument", "Give a formula (not a string) and then its data, or `x` and then `y`.")
  }
  check_no_dots(...)
  tuning <- new_tuning(lambda, df, criterion, folds)
  resolved_loss <- resolve_loss_argument(loss, family, parent.frame())
  settings <- fit_settings(kernel, resolved_loss, penalty, tuning, solver, control, landmarks)
  rows <- list(
    weights = weights, class_weights = class_weights, subset = subset, folds = folds,
    na_action = na.action
  )
  read <- read_xy(x, y, settings$kernel, null_space, offset, settings$loss)
  fit <- fit_model(assemble_design(read, settings, rows, scale), settings)
  record_call(fit, "fit_rkhs", match.call(expand.dots = FALSE), environment())
}
