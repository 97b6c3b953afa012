# Times jobs under whichever BLAS this process has, and saves a data frame of the results.
# Usage, from run.R: Rscript bench/measure.R <output file> [pattern]

library(representer)
source("bench/jobs.R")

# Seconds for each of several runs. Quick jobs are repeated so that the clock can resolve them.
sample_seconds <- function(job, repeats) {
  gc()
  Sys.sleep(0.2) # lets the other side's threads stop spinning
  start <- Sys.time()
  for (k in seq_len(repeats)) job()
  as.double(Sys.time() - start, units = "secs") / repeats
}

# The peak memory of one run, in MB, from a process that has done nothing else.
measure_peak_memory <- function(name, side, inputs_file) {
  arguments <- shQuote(c("bench/memory.R", name, side, inputs_file))
  as.double(system2(file.path(R.home("bin"), "Rscript"), arguments, stdout = TRUE))
}

time_first_run <- function(job) {
  seconds <- system.time(answer <- job())[["elapsed"]]
  list(answer = answer, seconds = seconds)
}

# The median of runs that take turns with the peer's. A side that takes over ten seconds runs once.
measure_job <- function(name, job) {
  inputs <- job$data()
  inputs_file <- tempfile()
  saveRDS(inputs, inputs_file, compress = FALSE)
  on.exit(unlink(inputs_file))
  load_peer(job)
  sides <- list(subject = function() job$subject(inputs), peer = function() job$peer(inputs))
  first <- lapply(sides, time_first_run)
  comparison <- job$compare(inputs, first$subject$answer, first$peer$answer)
  first$subject$answer <- first$peer$answer <- NULL
  runs <- replicate(5, vapply(names(sides), function(side) {
    first_seconds <- first[[side]]$seconds
    if (first_seconds > 10) {
      first_seconds
    } else {
      sample_seconds(sides[[side]], if (first_seconds < 0.01) 500 else 1)
    }
  }, 1))
  seconds <- apply(runs, 1, median)
  data.frame(
    job = name, peer = job$peer_name, subject_s = seconds[["subject"]], peer_s = seconds[["peer"]],
    ratio = seconds[["peer"]] / seconds[["subject"]], target = job$target,
    subject_mb = measure_peak_memory(name, "subject", inputs_file),
    peer_mb = if (isTRUE(job$python)) NA else measure_peak_memory(name, "peer", inputs_file),
    agrees = comparison$ok, answers = comparison$note
  )
}

arguments <- commandArgs(trailingOnly = TRUE)
selected_jobs <- jobs[grepl(c(arguments[-1], "")[1], names(jobs))]
if (!has_scikit_learn()) {
  message("Leaving out the peers in Python: set PYTHON to one that has scikit-learn.")
  selected_jobs <- Filter(function(job) !isTRUE(job$python), selected_jobs)
}
results <- do.call(rbind, unname(Map(measure_job, names(selected_jobs), selected_jobs)))
saveRDS(list(results = results, lapack = La_library()), arguments[1])
