# The call that a fit records, and update(), which evaluates it again.

# A larger value, which `do.call()` can put in a call, is replaced by a placeholder.
max_argument_bytes <- 20000

#' A fit with its `call`, in which every argument is named
#' @param name A string: the name of the function that the user called.
#' @param call That function's `match.call(expand.dots = FALSE)`.
#' @param env Its `environment()`.
#' @param fixed A string or `NULL`: the argument of `fit_rkhs()` that a shortcut sets itself.
#' @noRd
record_call <- function(fit, name, call, env, fixed = NULL) {
  # match.call() gives `..1` for an argument that a wrapper forwards; substitute() gives its source.
  names <- names(call)[-1]
  call[-1] <- lapply(names, as.name)
  names[names == "..." | (names == "x" & !is.null(fixed))] <- ""
  names(call) <- c("", names)
  call <- eval(call("substitute", call), env)
  call[[1]] <- as.name(name)
  formula <- .subset2(fit, "reader")$formula
  if (!is.null(fixed)) {
    call[[fixed]] <- NA # so that no positional argument matches it
    call <- match.call(if (is.null(formula)) fit_rkhs.default else fit_rkhs.formula, call)
    call[[fixed]] <- NULL
  }
  # lapply() passes `X[[i]]`. The reader has a long sum in groups, which can be saved.
  is_long <- length(all.names(call$formula)) > 2 * max_sum_terms
  if (is_long || identical(call$formula, quote(X[[i]]))) call$formula <- formula
  for (k in seq_along(call)[-1]) {
    value <- call[[k]]
    is_source <- is.symbol(value) || (is.call(value) && !is.object(value))
    if (!is_source) call[k] <- list(compact_argument(value))
  }
  fit$call <- call
  fit
}

#' An argument's value without the caller's data that it holds or encloses
#' @noRd
compact_argument <- function(value) {
  if (is.language(value)) {
    `attributes<-`(value, NULL)
  } else if (is_kernel(value)) {
    map_leaves(value, trim_leaf_closure)
  } else if (inherits(value, c("rkhs_loss", "rkhs_penalty", "family"))) {
    trim_closures(value)
  } else if (is.function(value)) {
    trim_closure(value)
  } else {
    if (inherits(value, "rkhs_shards")) value <- trim_closures(value)
    is_large <- length(value) > 1 && utils::object.size(value) > max_argument_bytes
    if (is_large) as.name(paste0("<", class(value)[1], " not kept>")) else value
  }
}

#' @rdname rkhs_fit
#' @export
update.rkhs_fit <- function(object, formula., ..., evaluate = TRUE) { # nolint: object_name_linter.
  check_flag(evaluate, "evaluate")
  # No `check_fit()`: a new fit is the remedy for a damaged one.
  if (!is.list(object) || !is.call(object[["call"]])) abort_invalid_object("call")
  call <- as.list(object$call)
  changes <- as.list(match.call(expand.dots = FALSE)$...)
  if (length(changes) > 0 && !are_unique_names(names(changes))) {
    abort("argument", "Name each argument that `update()` should change.")
  }
  if (!missing(formula.)) {
    if (!inherits(formula., "formula") && !is_formula_text(formula.)) {
      abort("argument", "The second argument of `update()` must be a formula. Name any other.")
    }
    call$formula <- with_cause(
      update(formula(object), formula.), "formula", "The formula is invalid"
    )
    attributes(call$formula) <- NULL
  }
  for (exclusive in list(c("lambda", "df"), c("criterion", "folds"), c("loss", "family"))) {
    if (any(exclusive %in% names(Filter(Negate(is.null), changes)))) call[exclusive] <- NULL
  }
  if (loses_tuned_scaling(object, changes)) call$scale <- TRUE
  for (name in names(changes)) call[[name]] <- changes[[name]]
  if (!evaluate) {
    return(as.call(call))
  }
  call[[1]] <- call("::", quote(representer), call[[1]])
  caller <- parent.frame()
  with_cause(eval(as.call(call), caller), "argument", "The fit's call failed")
}

#' Whether an update fixes `lambda`, which disables the tuning that chose to standardise a spline
#' @param changes A named list: the arguments of `update()`.
#' @noRd
loses_tuned_scaling <- function(fit, changes) {
  !is.null(changes[["lambda"]]) && !"kernel" %in% names(changes) &&
    is_spline_kernel(fit$kernel) && has_tuned_scaling(fit)
}
