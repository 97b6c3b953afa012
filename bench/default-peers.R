# The default fit and its peers: CatBoost, and version 0.6.1. Each function takes a list of splits
# from `split_rows()`, and returns a matrix with a column of `seconds` and `error` for each.

source("tools/install.R")
source("bench/blas.R")
source("bench/datasets.R")
source("bench/python.R")

# The result is NA where the process outlasts a positive `timeout`.
measure_representer <- function(splits, blas, fitter = "fit_rkhs", library = NULL, timeout = 0) {
  files <- c(tempfile(), tempfile())
  on.exit(unlink(files))
  saveRDS(splits, files[1], compress = FALSE)
  use_blas(blas)
  arguments <- shQuote(c("bench/default-worker.R", files, fitter, library))
  status <- suppressWarnings(
    system2(file.path(R.home("bin"), "Rscript"), arguments, timeout = timeout)
  )
  if (status == 124) return(matrix(NA, 2, length(splits), dimnames = list(c("seconds", "error"))))
  if (status != 0) stop("A default fit failed.")
  readRDS(files[2])
}

measure_catboost <- function(splits) {
  # Unordered factors become text, which sorts as their levels do.
  write_part <- function(part, file) {
    is_category <- vapply(part, function(x) is.factor(x) && !is.ordered(x), NA)
    is_category[1] <- is.factor(part$y)
    part[] <- lapply(part, as.double)
    part[is_category] <- lapply(part[is_category], function(x) sprintf("level%05d", x))
    utils::write.csv(part, file, row.names = FALSE)
  }
  vapply(splits, function(d) {
    result <- run_python("bench/catboost_default.py", d, write_part)
    c(seconds = result$seconds, error = compute_test_error(result$predicted, d$test$y))
  }, c(seconds = 1, error = 1))
}

# The library of version 0.6.1: RELEASE_LIBRARY if that is set, or else a new one from git.
install_release <- function() {
  if (nzchar(Sys.getenv("RELEASE_LIBRARY"))) return(Sys.getenv("RELEASE_LIBRARY"))
  archive <- tempfile(fileext = ".tar.gz")
  library <- tempfile()
  dir.create(library)
  system2("git", c("archive", "--prefix=representer/", "-o", archive, "44c7ce8"))
  run_r("R", c("CMD", "INSTALL", paste0("--library=", library), archive))
  library
}
