# Lints all R code, after the package is installed. Usage: Rscript tools/lint.R

# Functions in tests and benchmarks call ones from sibling files, which the linter must be shown.
library(representer)
library(testthat)
helpers <- list.files("tests/testthat", "^helper", full.names = TRUE)
benchmarks <- c("bench/jobs.R", "bench/sweep-cases.R", "bench/default-peers.R")
for (file in c(helpers, benchmarks)) source(file)

files <- list.files(
  c("R", "tests", "bench", "tools", "vignettes"), "[.](R|Rmd)$",
  recursive = TRUE, full.names = TRUE
)
found <- Filter(length, lapply(files, lintr::lint))
for (lints in found) print(lints)
cat(length(files), "files linted,", sum(lengths(found)), "problems\n")
if (length(found) > 0) quit(status = 1)
