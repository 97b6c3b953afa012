# Peers that run in Python; see jobs.R.

# A Python that has scikit-learn. Debian's (python3-sklearn) uses the BLAS that R is given.
python <- Sys.getenv("PYTHON", "python3")

has_scikit_learn <- function() {
  functional <- c("-c", shQuote("import importlib.util as u; exit(u.find_spec('sklearn') is None)"))
  suppressWarnings(system2(python, functional, stdout = FALSE, stderr = FALSE)) == 0
}

# The `seconds` of a script's fit alone, without Python's start, and the `predicted` values. `write`
# saves a data set to a file. The result is NULL if the script outlasts a positive `timeout`.
run_python <- function(script, d, write, ..., timeout = 0) {
  files <- c(tempfile(), tempfile())
  on.exit(unlink(files))
  Map(write, d, files)
  output <- system2(python, shQuote(c(script, files, ...)), stdout = TRUE, timeout = timeout)
  status <- attr(output, "status")
  if (identical(status, 124L)) return(NULL)
  if (!is.null(status)) stop(script, " failed.")
  list(seconds = as.double(output[1]), predicted = as.double(output[-1]))
}

report_peer_fit_time <- function(peer_result) {
  list(ok = TRUE, note = sprintf("its fit alone took %.3g s", peer_result$seconds))
}
