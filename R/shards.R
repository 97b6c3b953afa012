#' Data that exceed memory, or live on many machines
#'
#' `shards()` stands in for `data` in [fit_rkhs()] and its shortcuts. The fit reads one shard at a
#' time, several times over, and adds up small statistics. It is the landmark fit
#' (`solver = "landmark"`) that all the rows would give together on the same centres, with `lambda`
#' tuned on all of them, however they are divided. The two differ only by rounding error, which
#' nearly dependent centres (many, under a long lengthscale) magnify, as they do that of reordering
#' the rows in memory.
#'
#' The rows are those that `rbind()` would make of the shards. So if the shards' factors have
#' different levels, the first to appear comes first, which decides the baseline and the positive
#' class. Leave such a column as text, or set its levels in `read`.
#'
#' @section Where it runs:
#' The passes go through the package future, so your `future::plan()` decides: one process by
#' default, or many cores, SSH workers or a cluster's queue. Each worker needs this package and must
#' be able to reach every source; give full paths, since it does not follow `setwd()`. It is sent
#' `read`, with the variables and packages that `read` and the functions that it names use, but not
#' the workspace's S3 methods, nor what a function kept in a list uses. It holds one shard at a time
#' and takes the `threads` of [rkhs_control()]. After an interrupt it finishes the shards it has.
#'
#' A shard that cannot be read, lacks a column, gives it another type or changes during the fit is
#' an error of class `representer_error_shard` that names it. So is the loss of a worker. A shard
#' may be empty, and a level may occur in only one.
#'
#' @section What it costs:
#' With \eqn{m} centres, a pass sends each worker about \eqn{8 m^2} bytes for every 32 shards and
#' gets as many back; with \eqn{k} classes, \eqn{k (k - 1) / 2} times as many come back. Squared
#' loss takes two passes, or three with terms in the null space. The other smooth losses take one
#' for each step of Newton's method: 10 to 15 at a given `lambda`, and 40 to 80 to tune it, or about
#' twice that with a link that is not canonical. The first pass is made twice if a term transforms a
#' column whose storage differs between shards, or that is all `NA` in one.
#' `na.action = na.pass` takes one more pass, which finds the columns with missing values, and the
#' imputed values from a sample of 20,000 rows.
#'
#' The first pass also brings back rows: one for each level and each column's extremes, and a
#' sample of 100. The sample has up to 20,000 if the centres, the kernel's parameters or Huber's
#' `delta` are left open, since those are chosen on it; `print()` says so. So it does if the default
#' criterion tunes `lambda`, to find how far tied rows are correlated. It does not depend on how the
#' rows are divided. The fit keeps up to 1,000 rows of the sample, and those for the levels and
#' extremes. `plot()` shows them, and takes from them the values of the predictors that it holds
#' fixed.
#'
#' @section Additive and mixed models:
#' [fit_additive()] gives the fit of the same rows in memory, however they are divided: the knots,
#' the landmarks of kernel terms and every variance come from all the rows. It takes every term but
#' `ar1()`, and the groups of a random effect may span shards. The loss may be squared, two-class
#' logistic or a family, including the negative binomial with an unknown `theta`.
#'
#' | Model | Passes |
#' |---|---|
#' | Squared loss | 5 to 10: one for each refinement of the basis, whatever the number of terms |
#' | Logistic or a family | 10 to 20 |
#' | Negative binomial with an unknown `theta` | About 25 |
#' | A kernel term with a lengthscale to tune | 20 or more: one for each value tried |
#'
#' A `.` in the formula reads the first shard once more. The second pass brings back 2,000 rows, or
#' 20,000 if there is a kernel term. The fit keeps a row for each group that is named by text, so
#' numbers are the cheaper identifiers. It has no `alpha`, and `coef()` gives the parametric
#' coefficients. If every repeated row is a copy, tuning discounts all rows equally, by the mean
#' number of copies in that sample; in memory it discounts each by its own number.
#'
#' `ar1()`, `strata()`, the other losses, `folds`, `df`, `penalty`, a `criterion` other than
#' `"reml"`, a grid of `lambda`, and a `lambda` too small for the basis that REML selects are errors
#' of class `representer_error_unsupported`.
#'
#' @section What is refused:
#' Whatever needs all the rows at once is an error of class `representer_error_unsupported`:
#' * the hinge, epsilon-insensitive, quantile and Cox losses, a custom loss that is not a sum over
#'   the rows, and [kernel_precomputed()];
#' * `solver = "exact"`, `folds`, and the criteria `"cv"` and `"loocv"`. The Huber and custom losses
#'   are tuned by `"gcv"`;
#' * terms whose value in one row depends on the others, such as `poly(x, 2)`, `scale(x)` and
#'   `cut(x, 3)`. `log(x)`, `factor(x)` and `poly(x, 2, raw = TRUE)` work;
#' * `weights`, `subset` and `offset` as vectors. Write them in terms of the columns;
#' * `fitted()`, `residuals()`, `hatvalues()`, [rkhs_objective()], [support_vectors()],
#'   [kernel_matrix()], terms, Huber's prediction interval, and `predict()` or [marginal_effects()]
#'   without `newdata`.
#'
#' So is a `penalty` with several responses, and more than \eqn{2^{31} - 1} rows.
#'
#' @param sources A vector or list with an element for each shard: file names, queries, or anything
#'   else that `read` takes. Any names are used in messages.
#' @param read A function from one source to a data frame, such as [readRDS()] or [read.csv()]. It
#'   must give the same rows each time, in any order.
#' @return A list of class `rkhs_shards`. Nothing is read until it is fitted.
#' @examplesIf requireNamespace("future", quietly = TRUE)
#' files <- replicate(4, tempfile(fileext = ".rds"))
#' for (k in 1:4) saveRDS(quakes[(k - 1) * 250 + 1:250, ], files[k])
#'
#' # After future::plan("multisession"), the same call runs on several cores
#' fit <- fit_spline(depth ~ long + lat, shards(files, readRDS), landmarks = 50)
#' fit
#' predict(fit, data.frame(long = 180, lat = -20), interval = "confidence")
#' unlink(files)
#' @export
shards <- function(sources, read) {
  is_valid <- !missing(sources) && is_column(sources)
  if (!is_valid || length(sources) == 0) {
    abort("argument", "`sources` must be a vector or list with an element for each shard.")
  }
  if (missing(read) || !is.function(read)) {
    abort("argument", "`read` must be a function from one source to a data frame, like `readRDS`.")
  }
  if (is.factor(sources)) sources <- as.character(sources)
  structure(list(sources = sources, read = read), class = "rkhs_shards")
}

#' @export
print.rkhs_shards <- function(x, ...) {
  count <- length(x$sources)
  shown <- seq_len(min(count, 5))
  writeLines(c(
    paste("Data in", format_count(count, "shard")),
    paste0("  ", format_shard_labels(x$sources[shown], shown)),
    if (count > length(shown)) "  ..."
  ))
  invisible(x)
}

#' Labels for shards in messages
#' @param indices An integer vector: the index of each of `sources` among all the shards.
#' @noRd
format_shard_labels <- function(sources, indices) {
  vapply(seq_along(indices), function(k) {
    source <- sources[[k]]
    name <- if (are_unique_names(names(sources)[k])) {
      names(sources)[k]
    } else if (is.atomic(source) && length(source) == 1) {
      source
    }
    paste0("shard ", indices[k], if (!is.null(name)) paste0(" (", format_list(name), ")"))
  }, "")
}

#' @param loss A loss, or `NULL`.
#' @noRd
check_shard_loss <- function(loss) {
  if (!is.null(loss) && (is_piecewise_linear(loss) || loss$is_survival)) {
    abort_on_shards(
      paste("The", loss$name, "loss"), "The squared, Huber, logistic and family losses do not."
    )
  }
}

#' Reject unsupported settings before any shard is read, and set the solver and default criterion
#' @noRd
restrict_shard_settings <- function(settings) {
  check_shard_loss(settings$loss)
  if (!settings$solver %in% c("auto", "landmark")) {
    abort_on_shards(paste0("`solver = ", format_list(settings$solver), "`"), "Leave `solver` out.")
  }
  criterion <- settings$tuning$criterion
  if (isTRUE(criterion %in% c("cv", "loocv"))) {
    abort_on_shards(
      paste0("`criterion = ", format_list(criterion), "`"), "Use \"reml\" or \"gcv\"."
    )
  }
  if (any(vapply(list_kernel_leaves(settings$kernel), inherits, NA, "kernel_precomputed"))) {
    abort_on_shards("`kernel_precomputed()`")
  }
  is_default <- is.null(criterion) || is.object(criterion)
  if (is_default && !is.null(settings$loss) && !is_quadratic(settings$loss)) {
    settings$tuning$criterion <- if (settings$loss$is_likelihood) "reml" else "gcv"
    settings$tuning$is_default <- TRUE
  }
  settings$solver <- "landmark"
  settings
}
