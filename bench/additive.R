# The time and error of fit_additive() beside mgcv's and lme4's, and its growth with the rows and
# the groups. Usage, from the top of the repository: Rscript bench/additive.R [pattern of job names]

source("tools/install.R")
source("bench/blas.R")
install_missing(c("ggplot2", "lme4", "mgcv"))
install_representer()

for (build in names(builds)) {
  cat("\n", build, ", two threads\n", sep = "")
  use_blas(builds[[build]])
  arguments <- shQuote(c("bench/additive-jobs.R", commandArgs(trailingOnly = TRUE)))
  system2(file.path(R.home("bin"), "Rscript"), arguments)
}
