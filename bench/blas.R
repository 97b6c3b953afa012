# The BLAS builds that the benchmarks run under.

# Debian and Ubuntu keep each BLAS in its own directory (packages libblas3 and liblapack3, and
# libopenblas0-pthread). Elsewhere, R's own BLAS is the only one timed.
builds <- Filter(length, list(
  "reference BLAS" = Sys.glob(c("/usr/lib/*/blas", "/usr/lib/*/lapack")),
  "OpenBLAS" = Sys.glob("/usr/lib/*/openblas-pthread")
))
if (length(builds) == 0) builds <- list("R's BLAS" = character())

# Make the R processes that start from now on use the build in some directories, on two threads.
use_blas <- function(directories) {
  if (length(directories) > 0) {
    Sys.setenv(R_LD_LIBRARY_PATH = paste(c(directories, R.home("lib")), collapse = ":"))
  }
  Sys.setenv(OPENBLAS_NUM_THREADS = 2)
}
