#' Limits and tolerances
#'
#' @param tolerance A positive number. An iterative fit stops when its gradient, or its violation of
#'   the optimality conditions, is this small in relative terms. The search over kernel parameters
#'   stops when it expects the criterion, taken as a variance, to improve by less than this
#'   fraction; where every trial is an iterative fit, or there is a lengthscale for each column, it
#'   stops well before.
#' @param max_iterations A whole number: the most steps that an iterative fit, or that search, may
#'   take. The dual solver may take this many rounds for every 512 rows. A fit that runs out warns,
#'   but conjugate gradients under squared loss give way to another solver.
#'   A search for eigenvalues may take this many passes before it decomposes the whole matrix.
#' @param max_memory A number of bytes for the kernel matrix and its factors. The dual and iterative
#'   solvers size their work to fit, and `solver = "auto"` chooses within it. A solver that would
#'   need more is refused before it allocates. The default allows a dense matrix of 15,800 rows,
#'   or takes half of any lower cap that [mem.maxVSize()] sets.
#' @param threads A whole number of threads, or `NULL` for the default: 2, or 1 in a process whose
#'   `OMP_NUM_THREADS` or `OMP_THREAD_LIMIT` is 1. `options(representer.threads = )` replaces that
#'   default, in `predict()` and [kernel_matrix()] too. No setting exceeds `OMP_THREAD_LIMIT`. A
#'   forked process, as in `parallel::mclapply()`, always uses one. The BLAS has its own setting.
#' @param progress `TRUE`, `FALSE` or `NULL`: whether a fit that lasts more than a few seconds
#'   reports its steps. `NULL` means in an interactive console, but not while knitting.
#' @param neighbors A whole number: how many neighbouring sites the Vecchia solver conditions each
#'   site on. More are more accurate, and the time grows with their square or cube. With one less
#'   than the number of sites, or more, the fit is exact.
#' @return A list of class `rkhs_control`, for the `control` argument of [fit_rkhs()],
#'   [kernel_pca()] and others.
#' @examples
#' fit_ridge(mpg ~ wt + hp, mtcars, control = rkhs_control(threads = 1))
#' @export
rkhs_control <- function(tolerance = 1e-8, max_iterations = 200,
                         max_memory = min(2e9, mem.maxVSize() * 2^20 / 2),
                         threads = getOption("representer.threads"), progress = NULL,
                         neighbors = 30) {
  # Every fit calls this, so the defaults skip validation.
  if (!missing(tolerance)) tolerance <- check_number(tolerance, "tolerance", open = TRUE)
  if (!missing(max_iterations)) {
    max_iterations <- check_number(max_iterations, "max_iterations", 1, whole = TRUE)
  }
  if (!missing(max_memory) && !identical(max_memory, Inf)) {
    max_memory <- check_number(max_memory, "max_memory", open = TRUE)
  }
  if (!missing(progress)) check_optional_flag(progress, "progress")
  if (!missing(neighbors)) neighbors <- check_number(neighbors, "neighbors", 1, whole = TRUE)
  control <- list(
    tolerance = tolerance, max_iterations = max_iterations, max_memory = max_memory,
    threads = resolve_threads(threads), progress = progress, default_threads = is.null(threads),
    neighbors = neighbors
  )
  class(control) <- "rkhs_control"
  control
}

#' The user's thread count, checked, or else this process's default
#' @noRd
resolve_threads <- function(threads) {
  if (is.null(threads)) {
    return(min(2, get_openmp_limit()))
  }
  check_number(threads, "threads", 1, whole = TRUE)
}

#' The lower of `OMP_NUM_THREADS` and `OMP_THREAD_LIMIT`, or `Inf` if neither has a valid value
#' @noRd
get_openmp_limit <- function() {
  values <- c(Sys.getenv("OMP_NUM_THREADS"), Sys.getenv("OMP_THREAD_LIMIT"))
  if (!any(nzchar(values))) {
    return(Inf)
  }
  # OMP_NUM_THREADS may list a count for each level of nesting, outermost first.
  counts <- strtoi(sub("\\s*(,.*)?$", "", values), 10)
  min(counts[which(counts > 0)], Inf)
}

check_control <- function(control) {
  if (!inherits(control, "rkhs_control")) {
    abort("argument", "`control` must come from `rkhs_control()`.")
  }
  control
}

# `id` is the process that may start threads. OpenMP's threads do not survive a fork, and a child
# that waits for them hangs.
threaded_process <- new.env(parent = emptyenv())

#' How many threads this process may use
#' @param control An `rkhs_control`, or `NULL` for the default.
#' @noRd
get_thread_count <- function(control = NULL) {
  if (!identical(threaded_process$id, Sys.getpid())) {
    return(1)
  }
  if (is.null(control)) {
    return(resolve_threads(getOption("representer.threads")))
  }
  # A saved fit, or a job on a worker, has the default of the process that made its `control`.
  if (isTRUE(control$default_threads)) min(control$threads, get_openmp_limit()) else control$threads
}

#' @param what A string: the job that needs them.
#' @param remedy A string: what else the user can do.
#' @noRd
check_memory <- function(bytes, control, what, remedy = "use fewer rows") {
  if (bytes > control$max_memory) abort_memory_limit(bytes, control$max_memory, what, remedy)
}

#' @param bytes,limit Numbers: what a job needs, and `max_memory`.
#' @param what,remedy Strings: the job, and an alternative to raising the limit.
#' @noRd
abort_memory_limit <- function(bytes, limit, what, remedy) {
  abort(
    "memory", what, " needs ", format_bytes(bytes), ", but `max_memory` is ", format_bytes(limit),
    ".\nRaise it with `control = rkhs_control(max_memory = )`, or ", remedy, "."
  )
}

#' C calls this when an allocation within `max_memory` fails
#' @noRd
abort_allocation <- function(bytes) {
  abort(
    "memory", "R could not allocate ", format_bytes(bytes), " more of memory.\n",
    "Say how much is free with `control = rkhs_control(max_memory = )`, or use fewer rows."
  )
}
