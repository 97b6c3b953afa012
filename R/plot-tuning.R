# Plots of the tuning criterion.

#' The criterion along lambda, and along each kernel parameter that was varied alone
#' @param response The index of the function.
#' @noRd
plot_tuning <- function(fit, response, options) {
  trials <- fit$tuning
  if (is.null(trials)) abort("format", "This fit has no `tuning` table to plot. Use `update()`.")
  if (!is.null(trials$response)) trials <- trials[trials$response == fit$columns[response], ]
  selected <- as.list(trials[nrow(trials), ])
  selected[c("response", "lambda", "df", "score")] <- NULL
  match_trials <- function(names) {
    Reduce(`&`, Map(`%in%`, trials[names], selected[names]), is.finite(trials$score))
  }
  parameters <- c("lambda", grep("^(lengthscale|weight|nu(_|$))", names(selected), value = TRUE))
  selected$lambda <- fit$multiplier[min(response, length(fit$multiplier))]
  curves <- lapply(stats::setNames(nm = parameters), function(name) {
    rows <- trials[match_trials(setdiff(names(selected), c(name, "lambda"))), ]
    rows <- rows[is.finite(log(rows[[name]])), ]
    rows <- rows[order(rows[[name]], rows$score), ]
    rows <- rows[!duplicated(rows[[name]]), ]
    if (nrow(rows) > 1) list(x = rows[[name]], y = rows$score)
  })
  curves <- utils::head(Filter(length, curves), 9)
  if (length(curves) == 0 && is_additive(fit)) {
    abort(
      "plot", "This additive fit has no curve of scores to plot: its smoothing parameters were ",
      "fixed or optimised jointly.\n`summary()` gives each term's degrees of freedom."
    )
  }
  if (length(curves) == 0) abort("plot", "Nothing in this fit was tuned.")
  label <- paste("Score by", criteria[[fit$criterion]])
  draw_panels(length(curves), label, options, function(k, label, options) {
    y <- curves[[k]]$y
    # Limit the vertical range, so that the curvature near the minimum is visible.
    y_max <- min(max(y), max(min(y) + 2 * (stats::quantile(y, 0.75) - min(y)), y[length(y)]))
    defaults <- list(
      xlab = names(curves)[k], ylab = label, log = "x", type = "o", pch = 20,
      col = plot_colours[["curve"]], bty = "l", ylim = c(min(y), y_max),
      xlim = range(curves[[k]]$x[pmin(pmax(range(which(y <= y_max)) + c(-1, 1), 1), length(y))])
    )
    call_graphics(graphics::plot, curves[[k]], defaults, options)
    graphics::abline(v = selected[[names(curves)[k]]], lty = 2, col = plot_colours[["points"]])
  })
}
