#' A model for caret
#'
#' Give `method = caret_rkhs` to `caret::train()` for kernel ridge regression, or for a factor
#' kernel logistic regression. Each fit is
#' `fit_rkhs(x, y, kernel_gaussian(lengthscale), lambda = lambda, weights = weights, ...)`, where
#' `...` are the arguments that `train()` does not know. So `loss = loss_hinge()` trains a support
#' vector machine. caret discards a formula's `offset()`, so one is an error here.
#'
#' With \eqn{p} predictors, `lengthscale` is sought from \eqn{\sqrt{p} / 4}{sqrt(p) / 4} to
#' \eqn{4 \sqrt{p}}{4 sqrt(p)} standard deviations, and `lambda` from \eqn{10^{-4}} to 10. A grid
#' cuts the logarithm of each range into `tuneLength` equal parts and crosses their midpoints, and a
#' random search draws `tuneLength` pairs uniformly on those scales. The simplest model, for rules
#' such as `"oneSE"`, has the largest `lambda`, and then the longest lengthscale.
#'
#' @format A list, as `caret::train()` takes for a custom method.
#' @seealso `vignette("ecosystem", "representer")`
#' @examplesIf requireNamespace("caret", quietly = TRUE)
#' \donttest{
#' folds <- caret::trainControl("cv", number = 3)
#' trained <- caret::train(mpg ~ wt + hp, mtcars, method = caret_rkhs, trControl = folds)
#' trained$bestTune
#' predict(trained, mtcars[1:3, ])
#' }
#' @export
caret_rkhs <- list(
  label = "Kernel Regression with a Gaussian Kernel",
  library = "representer",
  type = c("Regression", "Classification"),
  tags = c("Kernel Method", "Radial Basis Function", "L2 Regularization", "Accepts Case Weights"),
  parameters = data.frame(
    parameter = c("lambda", "lengthscale"), class = "numeric", label = c("Lambda", "Lengthscale")
  ),
  loop = NULL,
  check = function(packages) check_caret_formula(),
  grid = function(x, y, len = 3, search = "grid") build_caret_grid(ncol(x), len, search),
  sort = function(x) x[order(-x$lambda, -x$lengthscale), , drop = FALSE],
  levels = function(x) x$obsLevels,
  # nolint start: object_name_linter.
  fit = function(x, y, wts, param, lev, last, classProbs, ...) {
    fit_caret_model(x, y, weights = wts, setting = param, ...)
  },
  predict = function(modelFit, newdata, submodels = NULL) unname(predict(modelFit, newdata)),
  prob = function(modelFit, newdata, submodels = NULL) {
    pad_class_probabilities(predict(modelFit, newdata, type = "prob"), modelFit$obsLevels)
  }
  # nolint end
)

#' The candidate values of `lambda` and `lengthscale`
#' @param columns,count Counts: of predictors, and caret's `tuneLength`.
#' @param search A string: `"grid"` or `"random"`.
#' @noRd
build_caret_grid <- function(columns, count, search) {
  fractions <- if (search == "grid") {
    expand.grid(rep(list((seq_len(count) - 0.5) / count), 2))
  } else {
    list(stats::runif(count), stats::runif(count))
  }
  data.frame(
    lambda = 10^(5 * fractions[[1]] - 4), lengthscale = sqrt(columns) * 16^fractions[[2]] / 4
  )
}

#' @param x,y,weights,... As in `fit_rkhs()`.
#' @param setting A data frame with one `lambda` and `lengthscale`.
#' @noRd
fit_caret_model <- function(x, y, weights, setting, ...) {
  for (name in c("kernel", "lambda")) check_argument_absent(name, ...names())
  kernel <- kernel_gaussian(setting$lengthscale)
  fit <- fit_rkhs(x, y, kernel, lambda = setting$lambda, weights = weights, ...)
  fit$call <- quote(caret_rkhs$fit(x, y, wts, param))
  allow_declared_levels(fit)
}

# A saved caret model holds a copy of `caret_rkhs`, which calls these by their names in 0.6.1.
caret_grid <- build_caret_grid
caret_fit <- fit_caret_model
