# Builds from CRAN the packages that this R lacks, into the first library of R_LIBS.
# Usage: Rscript .ci/install.R package...

source("tools/install.R")

# They are only run on small inputs, so a quick build matters more than quick code.
flags <- tempfile()
writeLines(paste0(c("C", "CXX", "CXX11", "CXX14", "CXX17", "CXX20", "F"), "FLAGS = -O0 -w"), flags)
Sys.setenv(R_MAKEVARS_USER = flags)
install_missing(commandArgs(TRUE), INSTALL_opts = "--no-byte-compile", quiet = TRUE)
