# Installation steps shared by the scripts in tools/ and bench/, which run from the repository root.

# A library that this user may write to, made if need be, and first in the search path.
use_writable_library <- function() {
  if (file.access(.libPaths()[1], 2) != 0) {
    user_library <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])
    dir.create(user_library, recursive = TRUE, showWarnings = FALSE)
    .libPaths(c(user_library, .libPaths()))
  }
  .libPaths()[1]
}

run_r <- function(program, arguments) {
  if (system2(file.path(R.home("bin"), program), shQuote(arguments)) != 0) {
    stop("This failed: ", paste(program, paste(arguments, collapse = " ")), call. = FALSE)
  }
}

install_missing <- function(packages, ...) {
  list_missing <- function() Filter(function(name) system.file(package = name) == "", packages)
  if (length(list_missing()) == 0) {
    return(invisible())
  }
  repos <- getOption("repos")
  repos[repos == "@CRAN@"] <- "https://cloud.r-project.org"
  # testthat needs fs, which stops without the system's libuv unless told to build its own.
  if (nzchar(Sys.which("cmake"))) Sys.setenv(USE_BUNDLED_LIBUV = 1)
  install.packages(list_missing(), use_writable_library(), repos = repos, Ncpus = 2, ...)
  if (length(list_missing()) > 0) {
    stop("Could not install ", toString(list_missing()), call. = FALSE)
  }
}

# Objects left by a debugging build would be slow, so everything is compiled afresh.
install_representer <- function() {
  unlink(list.files("src", "[.](o|so|dll)$", recursive = TRUE, full.names = TRUE))
  run_r("R", c("CMD", "INSTALL", paste0("--library=", use_writable_library()), "."))
}
