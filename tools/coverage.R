# Measures the tests' line coverage of R and of C, and fails below 95% of either.
# It needs covr and gcc, and takes some minutes. Usage: Rscript tools/coverage.R

Sys.setenv(NOT_CRAN = "true", OMP_THREAD_LIMIT = 1) # threads would race for the counters
options(covr.flags = c(CFLAGS = "-Og --coverage", LDFLAGS = "--coverage"))
lines <- covr::tally_coverage(covr::package_coverage(
  type = "none",
  code = 'testthat::test_dir(
    "tests/testthat", package = "representer", load_package = "installed", reporter = "silent",
    stop_on_failure = FALSE
  )'
))

uncovered <- lines[lines$value == 0, ]
by_file <- split(uncovered$line, uncovered$filename)
writeLines(paste0(names(by_file), ": ", vapply(by_file, toString, "")))
fractions <- tapply(lines$value > 0, ifelse(startsWith(lines$filename, "R/"), "R", "C"), mean)
print(round(100 * fractions, 1))
if (min(fractions) < 0.95) quit(status = 1)
