#' Signal a classed error that reports the user's call
#' @param cause A string: the suffix of the class `representer_error_<cause>`.
#' @param ... Strings and numbers, pasted into the message.
#' @noRd
abort <- function(cause, ...) {
  stop(new_condition("error", cause, paste0(...)))
}

#' Signal a classed message
#' @noRd
inform <- function(cause, ...) {
  message(new_condition("message", cause, paste0(..., "\n")))
}

#' Signal a classed warning that reports the user's call
#' @param cause A string: the suffix of the class `representer_warning_<cause>`.
#' @param ... Strings and numbers, pasted into the message.
#' @noRd
warn <- function(cause, ...) {
  warning(new_condition("warning", cause, paste0(...)))
}

new_condition <- function(kind, cause, message) {
  family <- paste0("representer_", kind)
  structure(
    list(message = message, call = get_user_call()),
    class = c(paste0(family, "_", cause), family, kind, "condition")
  )
}

#' The outermost call into this package
#' @noRd
get_user_call <- function() {
  package <- environment(get_user_call)
  for (frame in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(frame)), package)) {
      return(sys.call(frame))
    }
  }
}

#' Evaluate base R's handling of the user's input, giving its errors a class and a context
#' @param code An expression.
#' @noRd
with_cause <- function(code, cause, context) {
  withCallingHandlers(code, error = function(error) {
    if (!inherits(error, "representer_error")) abort(cause, context, ": ", conditionMessage(error))
  })
}

#' A list of the `value` of an expression and this package's `warnings` from it, which are muffled,
#' so that a result that is discarded does not warn
#' @noRd
defer_warnings <- function(code) {
  warnings <- list()
  value <- withCallingHandlers(code, representer_warning = function(condition) {
    warnings[[length(warnings) + 1]] <<- condition
    invokeRestart("muffleWarning")
  })
  list(value = value, warnings = warnings)
}

#' The first few values, quoted, for a message
#' @param mark A string: the quotation mark.
#' @noRd
format_list <- function(values, mark = "\"", max_count = 8) {
  shown <- encodeString(as.character(utils::head(values, max_count)), quote = mark)
  paste0(paste(shown, collapse = ", "), if (length(values) > length(shown)) ", ...")
}

#' A count with its noun
#' @param noun A string, in the singular.
#' @noRd
format_count <- function(count, noun) {
  paste0(format(count, big.mark = ",", scientific = FALSE), " ", noun, if (count != 1) "s")
}

format_bytes <- function(bytes) {
  format(structure(bytes, class = "object_size"), units = "auto", standard = "SI")
}

#' @param what A string: what the user asked for.
#' @param ... Strings: what to do instead.
#' @noRd
abort_on_shards <- function(what, ...) {
  abort(
    "unsupported", what, " needs all the rows at once, which `shards()` never holds.",
    if (...length() > 0) "\n", ...
  )
}

#' Signal that a stored object is invalid. `abort_invalid()` in C calls this too.
#' @noRd
abort_invalid_object <- function(what) {
  abort("format", "This object is damaged: it has an invalid ", what, ".")
}
