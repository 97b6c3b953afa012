# Times each job beside its peer, under the reference BLAS and OpenBLAS where both are installed.
# Usage, from the top of the repository: Rscript bench/run.R [pattern of job names]
# It exits with an error if an answer disagrees with its peer's.

source("tools/install.R")
source("bench/blas.R")
install_missing(
  c(
    "DiceKriging", "e1071", "fastkqr", "fields", "ggplot2", "gstat", "kernlab", "KRLS", "mlbench",
    "modeldata"
  )
)
install_representer()

measure_with_blas <- function(directories) {
  use_blas(directories)
  output <- tempfile()
  run_r("Rscript", c("bench/measure.R", output, commandArgs(trailingOnly = TRUE)))
  readRDS(output)
}

print_results <- function(build, measured) {
  results <- measured$results
  cat("\n", build, " (", basename(measured$lapack), "), two threads\n", sep = "")
  table <- data.frame(
    Job = results$job, Peer = results$peer,
    Seconds = sprintf("%.3g vs %.3g", results$subject_s, results$peer_s),
    Ratio = sprintf("%.1f", results$ratio),
    Target = paste0(results$target, ifelse(results$ratio < results$target, " MISSED", "")),
    `Peak MB` = sprintf("%.0f vs %.0f", results$subject_mb, results$peer_mb),
    Answers = paste0(ifelse(results$agrees, "", "DISAGREE: "), results$answers),
    check.names = FALSE
  )
  table$Target[is.na(results$target)] <- ""
  print(table, row.names = FALSE, right = FALSE, width = 200)
  all(results$agrees)
}

all_agree <- vapply(
  names(builds), function(build) print_results(build, measure_with_blas(builds[[build]])), NA
)
if (!all(all_agree)) stop("An answer disagrees with its peer's.")
