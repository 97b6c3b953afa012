# Prints a fit, and formats the lines that its summary shares.

#' @rdname summary.rkhs_fit
#' @export
print.rkhs_fit <- function(x, digits = 4, ...) {
  fit <- check_fit(x)
  writeLines(format_heading(fit))
  print(fit$kernel, digits = digits)
  null <- if (nrow(fit$beta) > 0) format_list(rownames(fit$beta), "") else "none"
  writeLines(strwrap(c(describe_objective(fit, digits), paste("Null space:", null)), exdent = 2))
  print_statistics(list(
    lambda = fit$lambda, df = fit$df, sigma = if (is_quadratic(fit$loss)) sigma(fit),
    `support vectors` = if (fit$loss$has_support_vectors) length(support_vectors(fit))
  ), digits)
  writeLines(list_fit_notes(fit))
  invisible(x)
}

format_heading <- function(fit) {
  title <- switch(class(fit$kernel)[1],
    kernel_spline = if (fit$kernel$order == 2) "Cubic smoothing spline" else "Smoothing spline",
    kernel_thin_plate = "Thin-plate spline",
    fit$loss$model_name
  )
  predictor_count <- sum(fit$layout$used & !is_indicator_column(fit$layout))
  sizes <- c(
    format_count(nobs(fit), "row"), format_count(predictor_count, "predictor"),
    if (is_multiclass(fit$loss)) paste(length(fit$loss$classes), "classes"),
    if (!is.null(fit$predictor$knots)) format_count(length(fit$predictor$knots), "knot")
  )
  paste0(title, " of ", fit$reader$response, ": ", paste(sizes, collapse = ", "))
}

#' The loss and the penalty, where they are not the defaults
#' @param digits A count of significant digits.
#' @noRd
describe_objective <- function(fit, digits = 4) {
  c(
    character(),
    if (!is_quadratic(fit$loss)) paste("Loss:", format(fit$loss, digits)),
    if (!identical(fit$penalty, default_penalty)) paste("Penalty:", fit$penalty$name)
  )
}

#' Lines on what was tuned, approximated or dropped
#' @param importance A result of `compute_column_importance()`.
#' @noRd
list_fit_notes <- function(fit, importance = compute_auto_importance(fit)) {
  # Only a scan tunes the kernel by the fit's own criterion.
  is_estimated <- !is.null(fit$search_info$block_count %||% fit$search_info$vecchia_lambda)
  own <- c("lambda", if (!is.null(fit$search_info$scan_rows)) "lengthscale")
  tuned <- if (is_estimated) intersect(fit$tuned, own) else fit$tuned
  if (!is.null(fit$search_info$held_out_lambda)) tuned <- setdiff(tuned, "lambda")
  dropped <- fit$shards$dropped %||% length(fit$na.action)
  c(
    character(),
    if (length(tuned) > 0) paste0("Tuned by ", criteria[[fit$criterion]], ": ", toString(tuned)),
    describe_backend(get_backend(fit$solver), fit),
    if (!is.null(fit$shards)) describe_shards(fit$shards),
    if (has_tuned_scaling(fit)) {
      "The thin plate's columns are standardised (scaled); `scale = FALSE` keeps their units"
    },
    strwrap(c(describe_search(fit$search_info), describe_importance(importance)), 100, exdent = 2),
    if (!is.null(fit$replication)) {
      effect <- format(fit$replication$design_effect, digits = 2)
      paste("Tied rows are correlated: intervals allow for a mean design effect of", effect)
    },
    if (!is.null(fit$layout$limits)) {
      limited <- is.finite(fit$layout$limits$lower) | is.finite(fit$layout$limits$upper)
      paste("Gross outliers are winsorized in", format_list(fit$layout$names[limited], "`"))
    },
    if (isTRUE(fit$balanced)) "Tuned on balanced classes, as nothing beat the commonest class",
    if (isTRUE(fit$approximate_df)) "df is approximate: it uses the diagonal of the Hessian",
    describe_imputation(fit$reader$imputation),
    if (dropped > 0) paste(format_count(dropped, "row"), "with missing values left out"),
    if (!fit$converged) "Not converged: see the warning that the fit gave"
  )
}

#' Print one line of statistics, or a table with a row for each response
#' @param statistics A named list of numeric vectors, or of `NULL` for those to leave out.
#' @param digits A count of significant digits.
#' @noRd
print_statistics <- function(statistics, digits) {
  statistics <- Filter(length, statistics)
  if (length(statistics[[1]]) > 1) {
    print(data.frame(statistics, check.names = FALSE), digits = digits)
  } else {
    values <- vapply(statistics, format, "", digits = digits)
    cat(paste0(names(statistics), " = ", values, c(rep(",", length(values) - 1), "")), fill = TRUE)
  }
}

#' What `print()` says of a fit from shards
#' @param summary A list: a fit's `shards`.
#' @noRd
describe_shards <- function(summary) {
  c(
    paste0("Read from ", format_count(summary$count, "shard"), " in ", summary$passes, " passes"),
    if (length(summary$sampled) > 0) {
      paste("Chosen on a sample of the rows:", toString(summary$sampled))
    }
  )
}

# What `print()` calls each candidate of `kernel = "auto"`.
candidate_descriptions <- c(
  `Matern plus steps` = paste(
    "a Matern kernel on transformed columns, plus a Gaussian kernel on smooth steps of each",
    "numeric column"
  ),
  Matern = "a Matern kernel on transformed columns",
  `Gaussian, per column` = "a Gaussian kernel with a lengthscale for each column",
  Gaussian = "a Gaussian kernel with one lengthscale",
  `Gaussian, untuned` = "a Gaussian kernel with one lengthscale"
)

#' Lines on how the kernel was chosen
#' @param search_info A list, or `NULL`, with any of:
#'   kernel, candidates        the winner of `kernel = "auto"`, and each one's relative error
#'   block_count, block_size   of the block likelihood
#'   is_untuned                whether the starting kernel beat its estimate
#'   scan_rows                 the rows on which `scan_lengthscales()` ran
#'   held_out_lambda           if held-out error overruled the criterion
#'   capped                    whether a limit ended the doubling of landmarks
#' @noRd
describe_search <- function(search_info) {
  winner <- search_info[["kernel"]]
  c(
    if (!is.null(winner)) {
      description <- if (winner %in% names(candidate_descriptions)) candidate_descriptions[[winner]]
      paste("Chosen by kernel = \"auto\":", description %||% winner)
    },
    if (isTRUE(search_info$is_untuned)) {
      "The kernel keeps its starting values, which predicted held-out rows better than tuned ones"
    } else if (!is.null(search_info$vecchia_lambda)) {
      "Kernel parameters by Vecchia's approximation of the marginal likelihood"
    } else if (!is.null(search_info$block_count)) {
      paste0(
        "Kernel parameters by marginal likelihood, on ",
        format_count(search_info$block_count, "subset"), " of ",
        format_count(search_info$block_size, "distinct row"),
        if (!is.null(search_info$scan_rows)) {
          paste(
            ", and their common scale by the criterion on",
            format_count(search_info$scan_rows, "row")
          )
        }
      )
    },
    if (!is.null(search_info$held_out_lambda)) {
      "Held-out error chose lambda, as it predicted better than the criterion's choice"
    },
    if (isTRUE(search_info$capped)) "More landmarks would still help; set `landmarks` to add them"
  )
}

#' `compute_column_importance()` for a fit whose kernel was chosen automatically; otherwise `NULL`
#' @noRd
compute_auto_importance <- function(fit) {
  if (!is.null(fit$search_info[["kernel"]])) compute_column_importance(fit)
}

#' Lines on which columns matter
#' @param importance A named vector from `compute_column_importance()`, or `NULL`.
#' @noRd
describe_importance <- function(importance) {
  is_minor <- importance < min_listed_importance
  labels <- sprintf("%s %.0f%%", names(importance), 100 * importance)
  c(
    if (any(!is_minor)) {
      paste("Relative importance of the columns:", format_list(labels[!is_minor], "", 10))
    },
    if (any(is_minor)) {
      paste("Little or no effect:", format_list(names(importance)[is_minor], "", 10))
    }
  )
}
