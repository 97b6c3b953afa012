# Prints how far one run of a job raises this process's resident memory, in MB.
# Usage, from measure.R: Rscript bench/memory.R <job name> <subject or peer> <inputs file>

library(representer)
source("bench/jobs.R")
source("bench/peak.R")

arguments <- commandArgs(trailingOnly = TRUE)
job <- jobs[[arguments[1]]]
inputs <- readRDS(arguments[3])
invisible(load_peer(job))
cat(measure_peak_megabytes(job[[arguments[2]]](inputs)), "\n")
