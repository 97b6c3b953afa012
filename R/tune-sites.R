# The default criterion judges predictions at new inputs, so it must not take tied rows for
# independent ones. Under squared loss each site enters as its mean. Under another likelihood the
# rows of a site are down-weighted by its design effect, 1 + (rows - 1) * intraclass correlation.

# The fewest degrees of freedom on which contrasts within sites get a variance of their own.
min_within_df <- 10

#' From a squared-loss fit to site means: the `variance` of a site's mean of unit weight, for each
#' response, and the intraclass `correlation` of the noise
#' @param design A list with `sites`.
#' @param results A list from `select_lambda()`.
#' @param tuning A list that `pools_sites`.
#' @noRd
estimate_site_variance <- function(design, results, tuning) {
  pooled <- pool_response(design, tuning)
  statistics <- as.matrix(bind_results(results, "statistics"))
  sizes <- tabulate(design$sites)
  pooled_rows <- length(sizes) + pooled$within_rank
  between_df <- pmax(pooled_rows + pooled$pure_error_df - statistics["df", ], 1e-8)
  between <- pmax(statistics["loss", ] - pooled$within, 0) + pooled$adjustment$prior_rss
  within_df <- max(length(design$sites) - pooled_rows, 1)
  ratio <- mean(ifelse(pooled$within > 0, between / between_df / (pooled$within / within_df), Inf))
  p_value <- stats::pf(ratio, max(min(between_df), 1), within_df, lower.tail = FALSE)
  correlation <- if (p_value < site_effect_level) 1 / (1 + exp(mean(log(sizes))) / (ratio - 1))
  list(variance = between / between_df, correlation = correlation %||% 0)
}

#' The intraclass correlation under any loss, from a squared-loss fit to its working response
#' @param design A list with `sites`.
#' @noRd
estimate_site_correlation <- function(design, settings) {
  sites <- design$sites
  if (max(sites) > (1 - min_redundant_fraction) * length(sites) || has_only_copies(design)) {
    return(1)
  }
  rows <- design$shuffle %||% compute_row_order(design)
  rows <- rows[sites[rows] %in% take_evenly(unique(sites[rows]), max_correlation_sites)]
  surrogate <- build_surrogate_problem(design, settings, rows)
  sample <- surrogate$design
  if (is.null(sample$sites)) {
    return(1)
  }
  distinct <- collapse_sites(sample, surrogate$settings$tuning)
  surrogate$settings$control$max_memory <- Inf
  surrogate$settings$tuning$adjustment <- distinct$adjustment
  plan <- new_tuning_plan(distinct$design, surrogate$settings)
  results <- suppressWarnings(tune_kernel(plan))$results
  for (j in seq_along(results)) {
    results[[j]]$statistics[c("loss", "df")] <- results[[j]]$statistics[c("loss", "df")] +
      c(distinct$within[j], distinct$within_rank)
  }
  estimate_site_variance(sample, results, surrogate$settings$tuning)$correlation
}

#' A `design` with one row for each site, which has its mean response and total weight; the
#' `adjustment` that gives it the criterion of `pool_response()`; and that function's `within` and
#' `within_rank`
#' @inheritParams pool_response
#' @noRd
collapse_sites <- function(design, tuning) {
  pooled <- pool_response(design, tuning)
  if (pooled$within_rank > 0) design <- average_null_terms(design) else design$y[] <- pooled$y
  weights <- as.vector(rowsum(design$weights, design$sites))
  pooled$adjustment$redundant_rows <- -pooled$pure_error_df
  list(
    design = subset_rows(design, which(!duplicated(design$sites)), weights),
    adjustment = pooled$adjustment, within = pooled$within, within_rank = pooled$within_rank
  )
}

#' A design whose response and null-space basis are site means. Directions that vary mostly within
#' sites are estimated there and subtracted, as are any that would leave the site means with more
#' coefficients than half their number.
#' @noRd
average_null_terms <- function(design) {
  decomposition <- decompose_null_basis(design)
  site_count <- max(design$sites)
  excess_rank <- ncol(design$basis$basis) - site_count %/% 2
  rank <- min(max(sum(decomposition$fractions > 1 / 2), excess_rank), decomposition$rank)
  means <- .Call(ffi_pool_sites, design$y, design$weights, design$sites, site_count)$means
  deviations <- as.matrix(design$y) - means
  coefficients <- regress_within_sites(decomposition, deviations, design$weights, rank)
  design$y[] <- means - decomposition$means %*% coefficients
  is_kept <- seq_along(decomposition$fractions) > rank
  design$basis$basis <- decomposition$means %*% decomposition$directions[, is_kept, drop = FALSE]
  design
}

#' Each site's design effect as `by_site`, their geometric mean as `design_effect`, and the count of
#' independent rows that would be as informative as `effective_rows`
#' @param sizes A numeric vector: each site's count of rows.
#' @param correlation A number from 0 to 1.
#' @param within_rank A count from `compute_within_rank()`. That many contrasts within sites
#'   estimate null-space coefficients, and so are not redundant at any correlation.
#' @noRd
compute_design_effects <- function(sizes, correlation, within_rank) {
  by_site <- 1 + (sizes - 1) * correlation
  redundant_rows <- sum(sizes - sizes / by_site)
  if (within_rank > 0) redundant_rows <- redundant_rows * (1 - within_rank / sum(sizes - 1))
  list(
    by_site = by_site, design_effect = exp(mean(log(by_site))),
    effective_rows = sum(sizes) - redundant_rows
  )
}

#' The specs that tuning uses. Their weights and dispersion are scaled together, so that a
#' lambda smooths the rows under their own weights about as much as it does these.
#' @noRd
build_tuning_specs <- function(design, settings) {
  tuning <- settings$tuning
  effects <- list(design_effect = 1, effective_rows = length(design$weights))
  if (!is.null(design$sites) && !tuning$cross_validated && isTRUE(tuning$site_correlation > 0)) {
    effects <- compute_design_effects(
      tabulate(design$sites), tuning$site_correlation, compute_within_rank(design)
    )
    # A target df or another penalty ties lambda to the weights that it was found under.
    if (is.null(tuning$df) && is.null(settings$penalty)) {
      design$weights <- design$weights * effects$design_effect / effects$by_site[design$sites]
    }
  }
  redundant_rows <- length(design$weights) - effects$effective_rows
  lapply(build_problem(settings$loss, design), function(spec) {
    spec$dispersion <- spec$dispersion * effects$design_effect
    spec$adjustment <- new_criterion_adjustment(tuning, redundant_rows, spec = spec)
    spec
  })
}

#' What intervals need to know of tied rows that are correlated: the `design_effect`, and each
#' response's `effective_rows` and any `within_variance`. `NULL` if they need nothing.
#' @param results A list from `tune_kernel()`.
#' @noRd
summarise_replication <- function(design, results, settings) {
  tuning <- settings$tuning
  if (!tuning$pools_sites || length(design$sites) < min_design_effect * max(design$sites)) {
    return(NULL)
  }
  estimate <- if (is_ridge_solve(settings)) estimate_site_variance(design, results, tuning)
  correlation <- estimate$correlation %||% tuning$site_correlation %||% 0
  sizes <- tabulate(design$sites)
  effects <- compute_design_effects(sizes, correlation, compute_within_rank(design))
  # A few large sites barely move the geometric mean, but they do inflate the row count.
  row_inflation <- length(design$sites) / effects$effective_rows
  if (max(effects$design_effect, row_inflation) < min_design_effect) {
    return(NULL)
  }
  if (isTRUE(all(estimate$variance > 0)) && !is.null(estimate)) {
    statistics <- bind_statistics(results, design$responses)
    effects$effective_rows <- unname(statistics$loss / estimate$variance + statistics$df)
  }
  replication <- effects[c("design_effect", "effective_rows")]
  if (!is.null(estimate)) replication$within_variance <- estimate_within_variance(design, tuning)
  replication
}

#' Each response's noise variance at unit weight for the null space's contrasts within sites, or
#' `NULL` if it has none or they leave too few df. Rows with equal null-space variables enter as
#' their mean, so that copies do not count as independent.
#' @noRd
estimate_within_variance <- function(design, tuning) {
  pooled <- pool_response(design, tuning)
  groups <- split_sites(design) %||% seq_along(design$sites)
  df <- max(groups) - max(design$sites) - pooled$within_rank
  if (pooled$within_rank == 0 || df < min_within_df) {
    return(NULL)
  }
  sums <- rowsum(design$weights * (as.matrix(design$y) - pooled$y), groups)
  unname(colSums(sums^2 / drop(rowsum(design$weights, groups)))) / df
}
