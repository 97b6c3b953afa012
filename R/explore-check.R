#' Check a kernel on some inputs
#'
#' Finds every eigenvalue of the kernel matrix, and from them its rank and whether it is positive
#' semidefinite. One clearly negative eigenvalue proves that a function is not a kernel; no set of
#' inputs can prove that it is one.
#'
#' Eigenvalues within the `tolerance` of zero cannot be told from rounding error. It is
#' \eqn{n \epsilon} times the size of the largest, for \eqn{n} inputs (at least 10) and the machine
#' precision \eqn{\epsilon}. Your own kernel may be computed less accurately, so there the
#' tolerance grows to cover any asymmetry or negative eigenvalue below a millionth of the largest
#' entry.
#'
#' A spline kernel is only conditionally positive definite, so its
#' eigenvalues are those that remain once its null space is projected out.
#'
#' This takes \eqn{n^3} time and up to \eqn{40 n^2} bytes. For a few eigenvalues of a large matrix,
#' use [mercer_expansion()].
#'
#' @inheritParams mercer_expansion
#' @return A list of class `rkhs_kernel_check`:
#' \describe{
#'   \item{`eigenvalues`}{Largest first. If the matrix is not symmetric, those of its symmetric
#'     part.}
#'   \item{`rank`, `tolerance`}{How many are further from zero than the tolerance, and that number.}
#'   \item{`symmetric`, `positive_semidefinite`, `positive_definite`}{The verdicts.}
#'   \item{`conditional`}{Whether a null space was projected out.}
#'   \item{`kernel`}{The kernel, with any median lengthscale filled in.}
#' }
#' @examples
#' check_kernel(kernel_linear(), mtcars[c("wt", "hp")])
#' sigmoid <- kernel_custom(function(x, z) tanh(tcrossprod(x, z) - 1))
#' check_kernel(sigmoid, seq(-2, 2, length.out = 20))
#' @export
check_kernel <- function(kernel, x, control = rkhs_control()) {
  sample <- check_rows(read_sample(x, if (!missing(kernel)) kernel), 1, "x")
  n <- count_variable_rows(sample$points)
  check_memory(40 * n^2, check_control(control), paste("Checking", format_count(n, "row")))
  sample <- bind_sample(resolve_median_lengthscales(sample), control)
  gram <- compute_kernel_matrix(sample$bound, sample$inputs)
  size <- max(abs(check_kernel_values(range(gram))))
  asymmetry <- 0
  if (has_user_kernel(sample)) {
    asymmetry <- max(gram - t(gram))
    gram <- gram / 2 + t(gram) / 2
  }
  null <- build_kernel_null_space(sample$bound, sample$inputs, sample$space$layout)
  if (!is.null(null)) {
    size <- norm(gram, "F")
    gram <- project_out(gram, build_null_matrix(null, sample$inputs$values, NULL))
  }
  values <- if (length(gram) > 0) check_lapack(.Call(ffi_compute_eigenvalues, gram)) else numeric()
  tolerance <- max(n, 10) * .Machine$double.eps * max(abs(values), size)
  max_violation <- max(asymmetry, -values)
  if (has_user_kernel(sample) && max_violation <= user_kernel_tolerance * size) {
    tolerance <- max(tolerance, max_violation)
  }
  symmetric <- asymmetry <= tolerance
  structure(class = "rkhs_kernel_check", list(
    eigenvalues = values, rank = sum(abs(values) > tolerance), tolerance = tolerance,
    symmetric = symmetric, positive_semidefinite = symmetric && all(values >= -tolerance),
    positive_definite = symmetric && all(values > tolerance), conditional = !is.null(null),
    kernel = sample$space$kernel
  ))
}

#' The symmetric matrix `gram` restricted to the orthogonal complement of `columns`
#' @noRd
project_out <- function(gram, columns) {
  basis <- qr(columns)
  inside <- seq_len(basis$rank)
  qr.qty(basis, t(qr.qty(basis, gram)[-inside, , drop = FALSE]))[-inside, , drop = FALSE]
}

#' @export
print.rkhs_kernel_check <- function(x, digits = 4, ...) {
  print(x$kernel, digits = digits)
  conclusion <- if (!x$symmetric) {
    "Not a kernel: the matrix is not symmetric"
  } else if (!x$positive_semidefinite) {
    paste("Not a kernel:", format_count(sum(x$eigenvalues < -x$tolerance), "negative eigenvalue"))
  } else {
    paste0(
      if (x$conditional) "Conditionally positive " else "Positive ",
      if (x$positive_definite) "definite" else "semidefinite", " on these inputs"
    )
  }
  number <- function(value) format(value, digits = digits)
  count <- length(x$eigenvalues)
  writeLines(c(
    conclusion, paste0("Rank ", x$rank, " of ", count, ", at a tolerance of ", number(x$tolerance)),
    if (count > 0) {
      paste("Eigenvalues from", number(x$eigenvalues[1]), "down to", number(x$eigenvalues[count]))
    }
  ))
  invisible(x)
}
