#' @export
format.rkhs_kernel <- function(x, digits = 4, ...) {
  check_digits(digits)
  if (is.null(x$parts)) {
    text <- format_leaf(x, digits)
  } else {
    product <- inherits(x, "kernel_product")
    parts <- vapply(x$parts, format, "", digits = digits)
    nested <- product & vapply(x$parts, inherits, NA, "kernel_sum")
    parts[nested] <- paste0("(", parts[nested], ")")
    text <- paste(parts, collapse = if (product) " * " else " + ")
  }
  if (is.null(x$weight)) {
    return(text)
  }
  if (inherits(x, "kernel_sum")) text <- paste0("(", text, ")")
  paste(format(x$weight, digits = digits), "*", text)
}

#' @export
print.rkhs_kernel <- function(x, digits = 4, ...) {
  cat(strwrap(paste("Kernel:", format(x, digits = digits)), exdent = 2), sep = "\n")
  invisible(x)
}

#' A leaf formatted as the call that constructs it
#' @noRd
format_leaf <- function(leaf, digits) {
  if (is_sphere_kernel(leaf)) {
    class(leaf) <- class(leaf)[-1]
    return(paste0("sphere(", format_leaf(leaf, digits), ")"))
  }
  settings <- Filter(function(value) is.numeric(value) || is.character(value), unclass(leaf))
  settings$weight <- settings$anisotropy <- NULL
  values <- vapply(settings, function(value) {
    quote_mark <- if (is.character(value)) "\"" else ""
    if (is.numeric(value)) value <- vapply(value, format, "", digits = digits)
    is_scalar <- length(value) == 1 && is.null(names(value))
    if (!is.null(names(value))) value <- paste(names(value), "=", value)
    text <- format_list(value, quote_mark, if (is.null(leaf$transform)) 30 else 4)
    if (is_scalar) text else paste0("c(", text, ")")
  }, "")
  if (!is.null(leaf$transform)) values[["transform"]] <- format_transform(get_transform(leaf))
  if (!is.null(leaf$anisotropy)) {
    values[["anisotropy"]] <- format_anisotropy(get_anisotropy(leaf), digits)
  }
  arguments <- paste(names(values), values, sep = " = ", collapse = ", ")
  paste0(sub("kernel_", "", class(leaf)[1], fixed = TRUE), "(", arguments, ")")
}
