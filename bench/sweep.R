# Times every function on shapes of data that nothing was tuned to, each beside its nearest peer,
# and lists the worst gaps last. It uses the installed package and this process's BLAS.
# Usage, from the top of the repository: Rscript bench/sweep.R [pattern of task names]

library(representer)
source("bench/sweep-cases.R")
grDevices::pdf(NULL)

# The minimum time of a few batches, or of one run if that is long.
time_call <- function(call, data) {
  if (is.null(call)) {
    return(NA)
  }
  time_batch <- function(size) {
    start <- Sys.time()
    for (k in seq_len(size)) eval(call, data)
    as.double(Sys.time() - start, units = "secs") / size
  }
  sink(nullfile())
  on.exit(sink())
  suppressWarnings(suppressMessages({
    first <- time_batch(1)
    if (first > 0.3) first else min(replicate(3, time_batch(ceiling(0.03 / max(first, 1e-4)))))
  }))
}

time_task <- function(name, task) {
  do.call(rbind, lapply(seq_len(nrow(task$shapes)), function(k) {
    shape <- task$shapes[k, ]
    data <- simulate_sweep_data(shape$n, shape$p, as.character(shape$variant))
    eval(task$setup, data)
    times <- c(subject = time_call(task$subject, data), peer = time_call(task$peer, data))
    message(paste(c(name, as.matrix(shape), signif(times, 2)), collapse = "\t"))
    data.frame(task = name, shape, as.list(times))
  }))
}

for (peer in c("e1071", "fields", "kernlab", "KRLS", "mgcv", "nnet")) loadNamespace(peer)
selected_tasks <- sweep_tasks[grepl(c(commandArgs(TRUE), "")[1], names(sweep_tasks))]
results <- do.call(rbind, Map(time_task, substr(names(selected_tasks), 1, 40), selected_tasks))
results$ratio <- results$peer / results$subject
results <- results[order(-results$ratio, results$subject, na.last = FALSE), ]
statistics <- c("subject", "peer", "ratio")
results[statistics] <- lapply(results[statistics], formatC, digits = 2, format = "fg")
print(results, row.names = FALSE, right = FALSE, width = 120, max = 1e5)
