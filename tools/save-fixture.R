# Saves a small fit of each stored kind, with its answers, for the tests of saved fits.
# Run it when a release adds a format or a kind of fit. Never overwrite an older release's file.
# Usage: Rscript tools/save-fixture.R

library(representer)
source("tests/testthat/helper-saved.R")

cases <- make_fixture_cases()
file <- sprintf(
  "tests/testthat/fixtures/format-%d-%s.rds", cases[[1]]$fit$format, packageVersion("representer")
)
if (file.exists(file)) stop(file, " exists already.")
saveRDS(cases, file, compress = "xz")
