# Functionals of a nearest-neighbour fit. Given g at the sites, a functional of g is a weighted sum
# over a few neighbouring sites, plus a *remainder* of mean zero.

#' What functionals need of the sites
#' @param inputs The encoded sites, in maximin order.
#' @param count A count: the nearest neighbours of a new point.
#' @param nugget A number from `approximate_kernel()`.
#' @param cache The predictor's, from `add_prediction_cache()`; or `NULL`.
#' @noRd
new_site_index <- function(bound, inputs, count, nugget, cache, threads = get_thread_count()) {
  coordinates <- compute_kernel_coordinates(bound, inputs)
  list(
    bound = bound, inputs = inputs, coordinates = coordinates, count = count, nugget = nugget,
    points = new_metric_points(bound, coordinates), cache = cache, threads = threads
  )
}

#' A fit for one call of `predict()`. A Vecchia predictor gets a `cache`, so that the means and the
#' standard errors share the conditionals of the new rows.
#' @noRd
add_prediction_cache <- function(fit, is_needed) {
  if (is_needed && fit$predictor$form == "vecchia") fit$predictor$cache <- new.env()
  fit
}

#' Whether a functional is a multiple of the value of the whole of g
#' @param site_index A list from `new_site_index()`.
#' @noRd
is_scaled_value <- function(functional, site_index) {
  is.null(functional[["tangent"]]) &&
    length((functional$bound %||% site_index$bound)$terms) == length(site_index$bound$terms)
}

#' The `compute_conditionals()` of a functional's rows on the sites, whose `variances` are the
#' remainders'; with the `order` of `find_multiscale_neighbors()`. Any `centering` is ignored.
#' @inheritParams is_scaled_value
#' @noRd
condition_functional <- function(functional, site_index) {
  targets <- compute_kernel_coordinates(site_index$bound, functional$inputs)
  if (!is_scaled_value(functional, site_index)) {
    return(condition_on_covariances(functional, targets, site_index))
  }
  cache <- site_index$cache
  # Intervals that allow for tuning also condition under other parameters than the fit's.
  parameters <- lapply(site_index$bound$base_kernels, `[`, c("scale", "offset"))
  key <- list(parameters, site_index$bound$terms, site_index$coordinates, targets)
  entry <- Find(function(entry) identical(entry$key, key), cache$entries)
  conditionals <- entry$conditionals %||% condition_values(targets, site_index)
  if (!is.null(cache) && is.null(entry) && length(cache$entries) < max_cached_chunks) {
    cache$entries <- c(cache$entries, list(list(key = key, conditionals = conditionals)))
  }
  weight <- functional$value_weight
  if (!is.null(weight)) {
    conditionals$weights <- conditionals$weights * rep(weight, each = nrow(conditionals$weights))
    conditionals$variances <- conditionals$variances * weight^2
  }
  conditionals
}

#' `condition_functional()` for the values of g. A row at a site has that site's value.
#' @param targets A matrix from `compute_kernel_coordinates()`.
#' @inheritParams is_scaled_value
#' @noRd
condition_values <- function(targets, site_index) {
  queries <- new_metric_points(site_index$bound, targets)
  found <- find_multiscale_neighbors(
    site_index$points, queries, site_index$count, site_index$threads
  )
  nearest <- take_rows(site_index$points$x, found$neighbors[1, ] + 1L)
  rows <- found$order[rowSums(queries$x != nearest)[found$order] > 0]
  conditionals <- compute_conditionals(
    site_index$bound, site_index$coordinates, take_rows(targets, rows),
    found$neighbors[, rows, drop = FALSE], site_index$nugget, site_index$threads
  )
  weights <- array(0, dim(found$neighbors))
  weights[1, ] <- 1
  weights[, rows] <- conditionals$weights
  variances <- replace(numeric(nrow(targets)), rows, conditionals$variances)
  c(found, list(weights = weights, variances = variances))
}

#' `condition_functional()` for derivatives and terms, from their covariances with the neighbours
#' @inheritParams condition_values
#' @noRd
condition_on_covariances <- function(functional, targets, site_index) {
  bound <- site_index$bound
  found <- find_multiscale_neighbors(
    site_index$points, new_metric_points(bound, targets), site_index$count, site_index$threads
  )
  summand <- functional$bound %||% bound
  job <- build_functional_kernel(summand, list(site_index["inputs"]), list(functional))
  cross <- .Call(ffi_compute_neighbor_covariances, job$spec, job$x, job$z, found$neighbors)
  weights <- compute_conditionals(
    bound, site_index$coordinates, targets, found$neighbors, site_index$nugget, site_index$threads,
    cross
  )$weights
  variances <- compute_functional_diagonal(summand, functional, functional) -
    colSums(weights * cross)
  c(found, list(weights = weights, variances = pmax(variances, 0)))
}

#' Chunks of a functional's rows, whose conditionals take a bounded amount of memory
#' @inheritParams is_scaled_value
#' @noRd
split_functional_rows <- function(functional, site_index) {
  size <- min(site_index$count, nrow(site_index$coordinates))
  split_indices(nrow(functional$null), max(max_neighbor_weights %/% size, 1))
}

#' `evaluate_penalised_part()` for a `"vecchia"` predictor
#' @noRd
evaluate_vecchia_functionals <- function(fit, functionals) {
  predictor <- fit$predictor
  coefficients <- as.matrix(predictor$coefficients)
  site_index <- new_site_index(
    bind_kernel(fit$kernel, fit$layout),
    take_inputs(list(inputs = get_training_inputs(fit)), predictor$centers),
    predictor$neighbor_count, predictor$nugget, predictor$cache
  )
  lapply(functionals, function(functional) {
    values <- matrix(0, nrow(functional$null), ncol(coefficients))
    for (rows in split_functional_rows(functional, site_index)) {
      conditionals <- condition_functional(subset_functional(functional, rows), site_index)
      values[rows, ] <- gather_neighbors(conditionals, coefficients)
    }
    values
  })
}
