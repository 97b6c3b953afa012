# How far some code raises this process's resident memory, in MB. Only Linux can reset and report
# the peak.
measure_peak_megabytes <- function(code) {
  if (!file.exists("/proc/self/clear_refs")) {
    force(code)
    return(NaN)
  }
  read_megabytes <- function(field) {
    line <- grep(field, readLines("/proc/self/status"), value = TRUE)
    as.double(gsub("[^0-9]", "", line)) * 1024 / 1e6
  }
  gc()
  cat("5", file = "/proc/self/clear_refs")
  before <- read_megabytes("VmRSS")
  force(code)
  read_megabytes("VmHWM") - before
}
