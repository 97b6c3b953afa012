#' Kernel tests of two samples and of independence
#'
#' `mmd_test()` asks whether two samples come from one distribution. Its statistic is the unbiased
#' estimate of the squared maximum mean discrepancy (MMD), the distance between the distributions'
#' [mean embeddings][mean_embedding]; it can be negative. `hsic_test()` asks whether paired inputs
#' are independent. Its statistic is the Hilbert-Schmidt independence criterion,
#' \eqn{tr(K H L H) / n^2}, for the two kernel matrices and the centring matrix \eqn{H}.
#'
#' Both compare the statistic with its values under random permutations, drawn from R's stream, so
#' use [set.seed()] to repeat a result. The p-value is one more than the number of those that are at
#' least as large, over one more than `permutations`. It is never 0, and the test holds its level at
#' every sample size. With a Gaussian, Laplace or Matern kernel, enough data reveal any difference
#' or dependence; the linear kernel sees only means and covariances.
#'
#' @section Size:
#' `mmd_test()` takes \eqn{n^2} time for each permutation, and never stores the kernel matrix.
#' `hsic_test()` takes time in proportion to \eqn{n} and the two matrices' ranks, if those are low
#' to rounding error. That is so for factors, linear kernels, and the Gaussian kernel on one column
#' without heavy tails. Otherwise it takes \eqn{n^2} time for each permutation. If neither rank is
#' low it also takes \eqn{8 n^2} bytes, and is refused past `max_memory`.
#'
#' @param x,y Vectors, matrices, data frames or, for a custom kernel, lists, with an input in each
#'   row or element and no missing values. For `mmd_test()` they have the same columns, and for
#'   `hsic_test()` the same number of rows.
#' @param kernel A kernel; see [kernels]. A lengthscale that is left open becomes the
#'   [median distance][kernel_pca], in the pooled samples for `mmd_test()`.
#' @param kernel_y A kernel for `y`, if it differs from that for `x`.
#' @param permutations A positive whole number.
#' @param ... Must be empty.
#' @inheritParams kernel_pca
#' @param control A list from [rkhs_control()], for its `max_memory` and `threads`.
#' @return A list of class `htest`, which also has the `permuted` statistics and the `kernel` (and
#'   `kernel_y`) with lengthscales filled in. The `estimate` of `mmd_test()` is the distance between
#'   the two samples' own embeddings.
#' @references
#' Gretton, Borgwardt, Rasch, Schoelkopf and Smola (2012). A kernel two-sample test. *Journal of
#' Machine Learning Research*, 13, 723-773.
#'
#' Gretton, Fukumizu, Teo, Song, Schoelkopf and Smola (2008). A kernel statistical test of
#' independence. *Advances in Neural Information Processing Systems*, 20.
#' @examples
#' set.seed(1)
#' mmd_test(iris[51:100, 1:4], iris[101:150, 1:4])
#'
#' # Dependent, but not correlated
#' angle <- runif(100, 0, 2 * pi)
#' cor.test(cos(angle), sin(angle))$p.value
#' hsic_test(cos(angle), sin(angle))
#' @export
mmd_test <- function(x, y, kernel = kernel_gaussian(), permutations = 999, ..., scale = FALSE,
                     control = rkhs_control()) {
  check_no_dots(...)
  label <- format_data_names(substitute(x), substitute(y))
  check_no_spline_kernel(check_kernel_argument(kernel), "mean embedding")
  check_no_precomputed_kernel(kernel, "two samples")
  first <- check_rows(read_sample(x, kernel), 2, "x")
  second <- check_rows(read_sample(y, kernel, "y"), 2, "y")
  sizes <- c(count_variable_rows(first$points), count_variable_rows(second$points))
  pooled <- pool_samples(first, second)
  pooled <- check_user_kernels(prepare_sample(pooled, scale, control, centred = TRUE))
  size <- mean(compute_kernel_diagonal(pooled))
  # Sums over the larger sample are found by difference, which loses fewer digits.
  smaller <- if (sizes[1] <= sizes[2]) seq_len(sizes[1]) else sizes[1] + seq_len(sizes[2])
  statistics <- compute_permutation_statistics(smaller, sum(sizes), permutations, function(draws) {
    .Call(ffi_compute_mmd, pooled$engine, draws)
  })
  new_permutation_test(statistics[, 1], "MMD^2", size, list(pooled), list(
    estimate = c(`distance between mean embeddings` = sqrt(max(statistics[1, 2], 0))),
    alternative = "the distributions differ", method = "Kernel two-sample permutation test",
    data.name = label, kernel = pooled$space$kernel
  ))
}

#' Concatenate two samples, which must have the same columns
#' @noRd
pool_samples <- function(first, second) {
  layout <- first$space$layout
  if (anyNA(match_layout_columns(layout, second$space$layout)[layout$used])) {
    abort(
      "missing_column", "`x` and `y` must have the same columns, but `x` has ",
      format_inputs(first$space), " and `y` has ", format_inputs(second$space), "."
    )
  }
  types <- match_variable_types(layout, second$space$layout)
  for (j in unique(layout$variable[layout$used])) {
    if (!identical(get_type_signature(layout$types[[j]]), get_type_signature(types[[j]]))) {
      abort(
        "column_type", "`x` and `y` differ in the class, units or ordered levels of ",
        if (layout$named) format_list(layout$names[layout$variable == j], "`") else "their values",
        "."
      )
    }
  }
  space <- extend_levels(first$space, lapply(types, `[[`, "levels"))
  converted <- convert_points(second$points, second$space, space)
  list(space = space, points = join_points(first$points, converted))
}

#' @rdname mmd_test
#' @export
hsic_test <- function(x, y, kernel = kernel_gaussian(), kernel_y = kernel, ..., permutations = 999,
                      scale = FALSE, control = rkhs_control()) {
  check_no_dots(...)
  label <- format_data_names(substitute(x), substitute(y))
  first <- check_rows(read_sample(x, kernel), 2, "x")
  if (!is_kernel(kernel_y) || (inherits(kernel_y, "kernel_precomputed") && !is.matrix(y))) {
    abort("argument", "`kernel_y` must be a kernel that suits `y`; by default it is `kernel`.")
  }
  samples <- list(first, read_sample(y, kernel_y, "y"))
  n <- count_variable_rows(first$points)
  check_lengths(list(y = samples[[2]]$points[[1]]), n, "`x`")
  samples <- lapply(samples, function(sample) {
    check_no_spline_kernel(sample$space$kernel, "mean embedding")
    check_user_kernels(prepare_sample(sample, scale, control, centred = TRUE))
  })
  hsic <- select_hsic_method(samples)
  statistics <- compute_permutation_statistics(seq_len(n), n, permutations, hsic$statistic)
  # Each matrix's rounding error is proportional to its uncentred diagonal, and is multiplied by
  # the other's centred diagonal.
  raw <- vapply(samples, function(sample) mean(compute_kernel_diagonal(sample)), 1)
  new_permutation_test(statistics[, 1], "HSIC", sum(raw * rev(abs(hsic$variances))), samples, list(
    alternative = "the two are dependent", method = "Kernel independence permutation test",
    data.name = label, kernel = samples[[1]]$space$kernel, kernel_y = samples[[2]]$space$kernel
  ))
}

#' A matrix of statistics: a row for the indices `observed`, then one for each random draw of as
#' many from 1 to `n`
#' @param statistic A function from a matrix with a draw in each column to their statistics.
#' @noRd
compute_permutation_statistics <- function(observed, n, permutations, statistic) {
  count <- check_number(permutations, "permutations", 1, whole = TRUE) + 1
  size <- length(observed)
  draw_rows <- function(k) if (k == 1) observed else sample.int(n, size)
  # A batch shares one pass over the kernel, and its draws take at most 64 MB.
  batches <- split_indices(count, max(min(2^24 %/% size, 1024), 1))
  do.call(rbind, lapply(batches, function(batch) {
    as.matrix(check_kernel_values(statistic(vapply(batch, draw_rows, observed))))
  }))
}

#' @param statistics A numeric vector: the observed value, then the permuted ones.
#' @param size A number: the magnitude of a statistic's terms, which sets the rounding tolerance.
#' @param fields A named list: the other fields of the `htest`.
#' @noRd
new_permutation_test <- function(statistics, name, size, samples, fields) {
  # Statistics within rounding error are ties; otherwise discrete data inflate the type I error.
  tolerance <- max(count_variable_rows(samples[[1]]$points), 32) * .Machine$double.eps * size
  is_as_extreme <- statistics >= statistics[1] - tolerance
  if (length(statistics) > 20 && diff(range(statistics)) <= 100 * tolerance) {
    warn_rounding_error(samples)
  }
  structure(class = "htest", c(
    list(
      statistic = stats::setNames(statistics[1], name),
      parameter = c(permutations = length(statistics) - 1), p.value = mean(is_as_extreme)
    ),
    fields, list(permuted = statistics[-1])
  ))
}

#' @param first,second Expressions, or the data themselves if they came through `do.call()`.
#' @noRd
format_data_names <- function(first, second) {
  format_name <- function(value, name) if (is.language(value)) deparse1(value, nlines = 2) else name
  paste(format_name(first, "x"), "and", format_name(second, "y"))
}
