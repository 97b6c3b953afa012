# Dates and times that arrive as text. Only the year-first forms of ISO 8601 are unambiguous.

# Groups: date, hours and minutes, seconds, time zone designator.
iso_pattern <- paste0(
  "^([0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})",
  "(?:[T ]([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(?:[.][0-9]+)?)?",
  " ?(Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
time_of_day_pattern <- "^[0-9]{1,2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?$"

# The time zone of date-times whose text had none. It is an alias of UTC, so it has no daylight
# saving time, and it tells `convert_column()` to compare new values by their local time.
naive_time_zone <- "Etc/GMT-0"

#' ISO 8601 text as a `Date`, `POSIXct` or `difftime` vector; `NULL` unless every value is valid
#' @param text A character vector, which may have missing values.
#' @param time_zone A string: the time zone of values that have no designator. If it is given, dates
#'   become date-times at midnight.
#' @noRd
parse_iso_text <- function(text, time_zone = NULL) {
  known <- text[!is.na(text)]
  is_match <- function(pattern) all(grepl(pattern, known, perl = TRUE, useBytes = TRUE))
  parsed <- if (is_match(iso_pattern)) {
    parse_iso_dates(text, time_zone)
  } else if (is_match(time_of_day_pattern)) {
    times <- as.POSIXct(paste("1970-01-01", text), "UTC", format = "%Y-%m-%d %H:%M:%OS")
    as.difftime(as.double(times), units = "secs")
  }
  if (sum(!is.na(parsed)) == length(known)) parsed
}

#' @param text A character vector whose values match `iso_pattern` or are missing.
#' @noRd
parse_iso_dates <- function(text, time_zone) {
  get_group <- function(index) sub(iso_pattern, paste0("\\", index), text, perl = TRUE)
  dates <- chartr("/", "-", get_group(1))
  minutes <- get_group(2)
  if (is.null(time_zone) && all(minutes %in% c("", NA))) {
    return(as.Date(dates, "%Y-%m-%d"))
  }
  seconds <- get_group(3)
  local <- paste0(dates, " ", sub("^$", "00:00", minutes), sub("^$", ":00", seconds))
  designators <- get_group(4)
  zoned <- !designators %in% c("", NA) & !identical(time_zone, naive_time_zone)
  if (is.null(time_zone) && any(zoned)) {
    # Beside values with a designator, the instant of a value without one is unknown.
    local[!zoned] <- NA
    time_zone <- "UTC"
  }
  times <- as.POSIXct(local, time_zone %||% naive_time_zone, format = "%Y-%m-%d %H:%M:%OS")
  offsets <- sub("^(Z|UTC)$", "+00", sub(":", "", designators[zoned], fixed = TRUE))
  offsets <- substr(paste0(offsets, "00"), 1, 5)
  if (any(zoned)) {
    local <- paste(local[zoned], offsets)
    times[zoned] <- as.POSIXct(local, "UTC", format = "%Y-%m-%d %H:%M:%OS %z")
  }
  times
}

#' Dates or date-times with the same local time in `naive_time_zone`
#' @param times A `Date` or `POSIXt` vector.
#' @noRd
as_naive_times <- function(times) {
  local <- as.POSIXlt(times)
  seconds <- 86400 * as.double(as.Date(local)) + 3600 * local$hour + 60 * local$min + local$sec
  .POSIXct(seconds, naive_time_zone)
}

#' Text in new data as the class of dates or times that the training data had
#' @param text A character vector.
#' @param prototype A `Date`, `POSIXct` or `difftime` vector.
#' @param name A string: the column's name.
#' @noRd
parse_new_dates <- function(text, prototype, name) {
  time_zone <- if (inherits(prototype, "POSIXt")) attr(prototype, "tzone")[1] %||% ""
  if (all(is.na(text))) {
    return(prototype[rep(NA_integer_, length(text))])
  }
  parse_values <- function(values) {
    parsed <- parse_iso_text(values, time_zone)
    if (identical(get_time_class(parsed), get_time_class(prototype))) parsed
  }
  parse_values(text) %||% abort(
    "column_type", "Column `", name, "` was ", get_time_class(prototype), " in the training ",
    "data, but here it has the text ",
    format_list(Find(function(value) is.null(parse_values(value)), text[!is.na(text)])),
    ".\nConvert it with `as.Date()`, `as.POSIXct()` or `as.difftime()`, giving the `format`."
  )
}
