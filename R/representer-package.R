#' @keywords internal
#' @section Where to start:
#' `vignette("representer")` goes from a data frame to predictions, and lists the other vignettes.
#' [fit_ridge()] and [fit_spline()] are shortcuts to [fit_rkhs()], whose page describes every
#' argument. [kernels] lists the kernels. To work with a kernel and no response, see
#' [rkhs_function()], [kernel_pca()] and [mmd_test()].
#' @section Conditions:
#' Errors inherit from `representer_error` and warnings from `representer_warning`. Each also has a
#' class for its cause, such as `representer_error_new_level`.
#' @useDynLib representer, .registration = TRUE
#' @importFrom graphics lines
#' @importFrom stats coef confint deviance df.residual fitted formula hatvalues logLik nobs
#' @importFrom stats anova predict residuals sigma terms.formula update vcov
"_PACKAGE"
