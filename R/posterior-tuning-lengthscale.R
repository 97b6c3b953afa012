# The posterior of a kernel's tuned lengthscales, which keep their ratios. The prior is flat in the
# logarithm of their common factor, over the range that the inputs can identify. That range is
# measured by the correlations between the centres of the features.

#   min_step, tail_weight       the grid's step is at least the first; it ends where the weight is
#                               below the second times the greatest
#   min_neighbour_correlation   it also ends where the median correlation with the nearest centre is
#                               below this, as when a Gaussian's lengthscale is below their spacing
#   max_mean_correlation        beyond this, the prior is proportional to 1 - the mean correlation
#   max_df                      with more penalised df, the lengthscales count as known
lengthscale_grid <- list(
  min_step = 0.35, max_steps = 12, tail_weight = 0.05, min_neighbour_correlation = 0.6,
  max_mean_correlation = 0.6, max_df = 20
)

#' The spectra at evenly spaced log lengthscales, in increasing order
#' @param reference The spectrum of the fit's kernel.
#' @param centers A list from `encode_inputs()`, or `NULL` if the training rows are not stored.
#' @param analyse_kernel A function from a kernel to its spectrum, or to `NULL`.
#' @noRd
list_lengthscale_spectra <- function(fit, reference, centers, analyse_kernel) {
  df <- reference$model$penalised_df / reference$model$block_count
  paths <- find_tuned_leaves(fit$kernel, names(fit$tuning))
  if (length(paths) == 0 || is.null(centers) || df > lengthscale_grid$max_df) {
    return(list(reference))
  }
  step <- max(1 / sqrt(max(df, 1)), lengthscale_grid$min_step)
  analyse_index <- function(index) {
    kernel <- fit$kernel
    for (path in paths) {
      lengthscale <- get_kernel_node(kernel, path)$lengthscale * exp(index * step)
      kernel <- set_kernel_field(kernel, path, "lengthscale", lengthscale)
    }
    correlations <- summarise_correlations(get_kernel_node(kernel, paths[[1]]), centers, fit$layout)
    if (index < 0 && correlations$neighbour < lengthscale_grid$min_neighbour_correlation) {
      return(NULL)
    }
    spectrum <- if (index == 0) reference else analyse_kernel(kernel)
    if (!is.null(spectrum)) {
      prior <- min(max(1 - correlations$mean, 1e-12), 1 - lengthscale_grid$max_mean_correlation)
      spectrum$scan$log_weights <- spectrum$scan$log_weights + log(prior)
    }
    spectrum
  }
  grow_lengthscale_grid(analyse_index)
}

#' Extend the grid from index 0 in both directions, until the weights are negligible
#' @param analyse_index A function from an index to a spectrum, or to `NULL` beyond the grid's end.
#' @noRd
grow_lengthscale_grid <- function(analyse_index) {
  spectra <- list(analyse_index(0))
  max_log_weight <- max(spectra[[1]]$scan$log_weights)
  for (direction in c(-1, 1)) {
    for (index in direction * seq_len(lengthscale_grid$max_steps)) {
      last <- spectra[[if (direction < 0) 1 else length(spectra)]]
      is_tail <- max(last$scan$log_weights) < max_log_weight + log(lengthscale_grid$tail_weight)
      spectrum <- if (!is_tail) analyse_index(index)
      if (is.null(spectrum)) break
      spectra <- append(spectra, list(spectrum), if (direction < 0) 0 else length(spectra))
      max_log_weight <- max(max_log_weight, spectrum$scan$log_weights)
    }
  }
  spectra
}

#' A list with the path of each leaf whose lengthscale was tuned
#' @param labels A character vector: the columns of the fit's tuning table.
#' @noRd
find_tuned_leaves <- function(node, labels, path = integer()) {
  if (is.null(node$parts)) {
    prefix <- paste(c("lengthscale", path, ""), collapse = "_")
    is_tuned <- is.numeric(node$lengthscale) && any(startsWith(paste0(labels, "_"), prefix))
    return(if (is_tuned) list(path))
  }
  do.call(c, lapply(seq_along(node$parts), function(k) {
    find_tuned_leaves(node$parts[[k]], labels, c(path, k))
  }))
}

get_kernel_node <- function(kernel, path) {
  for (index in path) kernel <- kernel$parts[[index]]
  kernel
}

#' The `mean` correlation between the `centers` under a stationary `leaf`, and the median of each
#' centre's greatest correlation below 1, as `neighbour`
#' @noRd
summarise_correlations <- function(leaf, centers, layout) {
  gram <- compute_kernel_matrix(bind_kernel(leaf, layout), centers)
  correlations <- gram / gram[1]
  distinct <- correlations * (correlations < 1 - 1e-12)
  nearest <- distinct[cbind(seq_len(nrow(gram)), max.col(distinct, "first"))]
  list(mean = mean(correlations), neighbour = stats::median(nearest))
}

#' The `bound` of a term's `functional` under a spectrum's kernel; `NULL` for any other functional
#' @noRd
bind_spectrum_summand <- function(spectrum, functional) {
  if (!is.null(functional$bound)) {
    bind_summand(spectrum$kernel, functional$summand_index, spectrum$model$layout)
  }
}

#' Make a back end's `covariance` apply a term's functional to the summand of a spectrum's kernel
#' @noRd
rebind_summands <- function(covariance, spectrum) {
  names <- grep("^compute_(variances|covariance|entries)$", names(covariance))
  replace(covariance, names, lapply(covariance[names], function(compute) {
    function(functional, ...) {
      functional$bound <- bind_spectrum_summand(spectrum, functional)
      compute(functional, ...)
    }
  }))
}
