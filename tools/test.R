# Installs the package and what its tests need, then runs them.
# Usage: Rscript tools/test.R [pattern of test files]

source("tools/install.R")
install_missing(c("data.table", "future", "MASS", "testthat", "tibble"))
# Peers, some of which need a Fortran compiler. Without one, its comparisons are skipped.
peers <- c(
  "DiceKriging", "e1071", "fields", "kernlab", "KRLS", "lme4", "mgcv", "nnet", "quadprog",
  "survival"
)
pattern <- if (length(commandArgs(TRUE)) > 0) commandArgs(TRUE)[1]
if (is.null(pattern)) for (peer in peers) try(install_missing(peer))
install_representer()

Sys.setenv(NOT_CRAN = "true")
results <- as.data.frame(testthat::test_dir(
  "tests/testthat", filter = pattern,
  package = "representer", load_package = "installed", reporter = "summary", stop_on_failure = FALSE
))
failed <- sum(results$failed) + sum(results$error) + sum(results$warning)
cat(
  sprintf("%d passed, %d failed, %d skipped\n", sum(results$passed), failed, sum(results$skipped))
)
# CI installs every suggested package, so a skip there is a test that has stopped running.
if (failed > 0 || (nzchar(Sys.getenv("CI")) && any(results$skipped))) quit(status = 1)
