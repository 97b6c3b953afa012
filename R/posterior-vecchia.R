# The posterior of a nearest-neighbour fit. A functional's deviation from its mean is the sum of
# three independent parts:
#   sites       its conditional weights times the deviation of g at the sites, given the null
#               space's coefficients. That has the precision W + lambda Q, for which its incomplete
#               Cholesky factor stands
#   null        its loadings times the deviation of those coefficients
#   remainder   see R/functional-vecchia.R. It keeps its prior covariance

#' @export
build_posterior.backend_vecchia <- function(backend, model, design) { # nolint: object_name_linter.
  state <- factorize_vecchia_posterior(model, design)
  compute_covariance <- function(functional) compute_vecchia_covariance(functional, state)
  list(
    compute_variances = function(functional, with_correlations) {
      variances <- compute_vecchia_variances(functional, state)
      if (!with_correlations) {
        return(list(variances = variances))
      }
      ordering <- order_functional_rows(functional)
      pairs <- cbind(ordering[-length(ordering)], ordering[-1])
      correlations <- compute_entries_in_chunks(compute_covariance, functional, pairs) /
        sqrt(variances[pairs[, 1]] * variances[pairs[, 2]])
      list(variances = variances, correlations = correlations, order = ordering)
    },
    compute_covariance = compute_covariance,
    compute_entries = function(functional, pairs) {
      compute_entries_in_chunks(compute_covariance, functional, pairs)
    },
    draw_deviations = function(functional, count) draw_vecchia_deviations(functional, count, state),
    # A summary is the variance itself.
    summarise_sums = function(functionals, sets) {
      t(vapply(sets, function(set) {
        sum_vecchia_rows(bind_functionals(functionals[set]), state)$variance
      }, 1))
    },
    compute_sum_variances = function(summaries) summaries[1, ],
    compute_null_covariance = function(combinations) {
      crossprod(whiten(state$root, t(combinations[[1]])))
    }
  )
}

# It takes about as long as the fit's last solve.
#' @export
count_posterior_flops.backend_vecchia <- function(backend, fit) { # nolint: object_name_linter.
  10 * nobs(fit) * min(fit$predictor$neighbor_count, nobs(fit))^3
}

#' The *state* of the posterior:
#'   site_index        from `new_site_index()`
#'   precision         that of g at the sites
#'   smoothed          the fit of g at the sites to each column of the null space's basis
#'   root              the Cholesky factor of the precision of those columns' coefficients
#'   lambda, control   the model's
#' @param model A `posterior_model`.
#' @noRd
factorize_vecchia_posterior <- function(model, design) {
  design$bound <- model$bound
  backend <- build_backend(design, model, "vecchia")
  problem <- backend$problem
  weights <- pmax(model$working_weights, 0)
  factor <- check_solver_status(
    .Call(ffi_factorize_sites, problem, weights, model$lambda, weights * model$basis), backend
  )
  residuals <- sqrt(weights) * (model$basis - take_rows(factor$solutions, problem$sites))
  whitened <- apply_sparse_root(problem$precision, factor$solutions, "inverse")
  list(
    site_index = new_site_index(
      model$bound, take_inputs(design, backend$site_rows), backend$neighbor_count, backend$nugget,
      model$cache, problem$threads
    ),
    precision = c(problem$precision["neighbors"], factor[c("weights", "variances")]),
    smoothed = factor$solutions,
    root = factorize_precision(crossprod(residuals) + model$lambda * crossprod(whitened)),
    lambda = model$lambda, control = model$control
  )
}

#' The `condition_functional()` of a functional, with the `functional` itself and its whitened
#' `loadings`, which have a column for each of its rows
#' @param state A list from `factorize_vecchia_posterior()`.
#' @noRd
decompose_functional <- function(functional, state) {
  parts <- condition_functional(functional, state$site_index)
  loadings <- functional$null - gather_neighbors(parts, state$smoothed)
  c(parts, list(functional = functional, loadings = whiten(state$root, t(loadings))))
}

#' The sum of a functional's rows, each times `weight`: its `parts`, its `loadings`, its covariance
#' with g at the `sites`, and its `variance`
#' @inheritParams decompose_functional
#' @noRd
sum_vecchia_rows <- function(functional, state, weight = 1) {
  parts <- decompose_functional(functional, state)
  weights <- matrix(weight, nrow(functional$null))
  sums <- scatter_neighbors(parts, weights, nrow(state$smoothed))
  whitened <- apply_sparse_root(state$precision, sums, "transpose")
  loadings <- parts$loadings %*% weights
  remainder <- sum(vapply(split_indices(nrow(weights), remainder_group_rows), function(group) {
    rows <- parts$order[group]
    part <- take_conditionals(parts, rows)
    part$functional <- subset_functional(functional, rows)
    weight * sum(apply_remainder_covariance(part, part, take_rows(weights, rows), state))
  }, 1))
  list(
    parts = parts, weights = weights, loadings = loadings,
    sites = apply_sparse_root(state$precision, whitened),
    variance = sum(whitened^2) + sum(loadings^2) + max(remainder, 0)
  )
}

#' The `sum_vecchia_rows()` that is the mean of a functional's `centering`, or `NULL`
#' @inheritParams decompose_functional
#' @noRd
average_centering <- function(functional, state) {
  centering <- functional$centering
  if (!is.null(centering)) {
    centering$bound <- functional$bound
    sum_vecchia_rows(centering, state, 1 / nrow(centering$null))
  }
}

#' Each row's covariance with that `mean`, less half the variance of the mean; or 0 if there is none
#' @param parts A list from `decompose_functional()`.
#' @noRd
compute_centering_shifts <- function(parts, mean, state) {
  if (is.null(mean)) {
    return(numeric(length(parts$variances)))
  }
  covariances <- gather_neighbors(parts, mean$sites) + crossprod(parts$loadings, mean$loadings) +
    apply_remainder_covariance(parts, mean$parts, mean$weights, state)
  drop(covariances) - mean$variance / 2
}

#' @inheritParams decompose_functional
#' @noRd
compute_vecchia_variances <- function(functional, state) {
  mean <- average_centering(functional, state)
  variances <- lapply(split_functional_rows(functional, state$site_index), function(rows) {
    parts <- decompose_functional(subset_functional(functional, rows), state)
    .Call(ffi_compute_sparse_forms, state$precision, parts, state$site_index$threads) +
      colSums(parts$loadings^2) + parts$variances / state$lambda -
      2 * compute_centering_shifts(parts, mean, state)
  })
  pmax(as.double(unlist(variances)), 0)
}

#' @inheritParams decompose_functional
#' @noRd
compute_vecchia_covariance <- function(functional, state) {
  if (nrow(functional$null) == 0) {
    return(diag(0))
  }
  parts <- decompose_functional(functional, state)
  shifts <- compute_centering_shifts(parts, average_centering(functional, state), state)
  ancestry <- restrict_to_ancestors(parts, state$precision)
  site_covariance <- fill_covariance(parts, function(selection) {
    sums <- scatter_neighbors(ancestry$conditionals, selection, ancestry$count)
    whitened <- apply_sparse_root(ancestry$precision, sums, "transpose")
    gather_neighbors(ancestry$conditionals, apply_sparse_root(ancestry$precision, whitened))
  })
  site_covariance + crossprod(parts$loadings) + fill_remainder_covariance(parts, state) -
    outer(shifts, shifts, "+")
}

#' A symmetric matrix with a row for each of some `parts`, a few near columns at a time
#' @param multiply A function that multiplies that matrix by another.
#' @noRd
fill_covariance <- function(parts, multiply) {
  count <- length(parts$order)
  covariance <- matrix(0, count, count)
  for (chunk in split_indices(count, neighbor_chunk_columns)) {
    columns <- parts$order[chunk]
    covariance[, columns] <- multiply(outer(seq_len(count), columns, "==") + 0)
  }
  (covariance + t(covariance)) / 2
}

#' Some `conditionals` and a `precision`, on the `count` sites that the conditionals depend on
#' directly or through other sites. That is their exact marginal.
#' @noRd
restrict_to_ancestors <- function(conditionals, precision) {
  is_ancestor <- logical(length(precision$variances))
  frontier <- list_neighbors(conditionals$neighbors)
  while (length(frontier) > 0) {
    is_ancestor[frontier] <- TRUE
    parents <- precision$neighbors[, frontier] + 1L
    parents <- parents[parents > 0]
    frontier <- unique(parents[!is_ancestor[parents]])
  }
  sites <- which(is_ancestor)
  list(
    conditionals = reindex_neighbors(conditionals, sites), count = length(sites),
    precision = reindex_neighbors(take_conditionals(precision, sites), sites)
  )
}

#' The rows of some `parts` that have a remainder: their `functional`, their `conditionals` on
#' their neighbours, and those neighbours as the point evaluations `sites`
#' @param rows An integer vector.
#' @noRd
extract_remainders <- function(parts, rows, state) {
  conditionals <- take_conditionals(parts, rows)
  sites <- list_neighbors(conditionals$neighbors)
  list(
    functional = subset_functional(parts$functional, rows),
    conditionals = reindex_neighbors(conditionals, sites), site_count = length(sites),
    sites = list(inputs = take_inputs(state$site_index, sites))
  )
}

#' The covariance matrix of the remainders of two lists from `decompose_functional()`, times `v`
#' @param v A numeric matrix with a row for each row of `z`.
#' @noRd
apply_remainder_covariance <- function(x, z, v, state) {
  products <- matrix(0, length(x$variances), ncol(v))
  rows <- which(x$variances > 0)
  columns <- which(z$variances > 0 & rowSums(v != 0) > 0)
  if (length(rows) == 0 || length(columns) == 0) {
    return(products)
  }
  x <- extract_remainders(x, rows, state)
  z <- extract_remainders(z, columns, state)
  v <- take_rows(v, columns)
  site_weights <- scatter_neighbors(z$conditionals, v, z$site_count)
  bound <- state$site_index$bound
  summand <- x$functional$bound %||% bound
  multiply <- function(bound, x, z, v) apply_functional_gram(bound, list(x), list(z), v)[[1]]
  at_sites <- multiply(summand, x$sites, z$functional, v) -
    multiply(bound, x$sites, z$sites, site_weights)
  products[rows, ] <- multiply(summand, x$functional, z$functional, v) -
    multiply(summand, x$functional, z$sites, site_weights) -
    gather_neighbors(x$conditionals, at_sites)
  products / state$lambda
}

#' @inheritParams compute_centering_shifts
#' @noRd
fill_remainder_covariance <- function(parts, state) {
  multiply <- function(v) apply_remainder_covariance(parts, parts, v, state)
  `diag<-`(fill_covariance(parts, multiply), parts$variances / state$lambda)
}

#' @inheritParams decompose_functional
#' @noRd
draw_vecchia_deviations <- function(functional, count, state) {
  parts <- decompose_functional(functional, state)
  ancestry <- restrict_to_ancestors(parts, state$precision)
  draws <- crossprod(parts$loadings, draw_normals(nrow(parts$loadings), count))
  for (columns in split_indices(count, neighbor_chunk_columns)) {
    sites <- apply_sparse_root(ancestry$precision, draw_normals(ancestry$count, length(columns)))
    draws[, columns] <- draws[, columns] + gather_neighbors(ancestry$conditionals, sites)
  }
  rows <- which(parts$variances > 0)
  if (length(rows) > max_exact_remainder_rows && is_scaled_value(functional, state$site_index)) {
    remainders <- extract_remainders(parts, rows, state)
    draws[rows, ] <- draws[rows, ] + draw_value_remainders(remainders, count, state)
    return(draws)
  }
  compute_covariance <- function(x) {
    fill_remainder_covariance(decompose_functional(x, state), state)
  }
  draws + draw_remainder(compute_covariance, functional, parts$variances > 0, count, state$control)
}

#' Draws of the remainders of many values, in linear time: g is drawn from Vecchia's approximation
#' of the prior at the rows and their neighbours together, and its conditional mean is subtracted
#' @param remainders A list from `extract_remainders()`.
#' @noRd
draw_value_remainders <- function(remainders, count, state) {
  site_index <- state$site_index
  coordinates <- lapply(remainders[c("sites", "functional")], function(x) {
    compute_kernel_coordinates(site_index$bound, x$inputs)
  })
  prior <- approximate_kernel(
    site_index$bound, do.call(rbind, coordinates), site_index$count, site_index$threads
  )
  is_site <- seq_along(prior$sites) <= remainders$site_count
  draws <- lapply(split_indices(count, neighbor_chunk_columns), function(columns) {
    values <- apply_sparse_root(prior$precision, draw_normals(length(prior$rows), length(columns)))
    (remainders$functional$value_weight %||% 1) * take_rows(values, prior$sites[!is_site]) -
      gather_neighbors(remainders$conditionals, take_rows(values, prior$sites[is_site]))
  })
  do.call(cbind, draws) / sqrt(state$lambda)
}
