# The posterior variances of linear functionals under any kernel, from a `covariance_method`.

#' The functions that `build_posterior()` returns
#' @param model A `posterior_model`.
#' @param method A `covariance_method`.
#' @noRd
build_kernel_posterior <- function(model, method = select_covariance_method(model)) {
  force(method)
  compute_covariance <- function(functional) compute_kernel_covariance(functional, model, method)
  list(
    compute_variances = function(functional, with_correlations) {
      compute_kernel_variances(functional, with_correlations, model, method)
    },
    compute_covariance = compute_covariance,
    compute_entries = function(functional, pairs) {
      compute_entries_in_chunks(compute_covariance, functional, pairs)
    },
    draw_deviations = function(functional, count) {
      draw_kernel_deviations(functional, count, model, method)
    },
    # A summary has each block's `k` and `null`, and then the prior variance over lambda.
    summarise_sums = function(functionals, sets) {
      blocks <- do.call(c, lapply(functionals, get_functional_blocks))
      sums <- matrix(sum_cross_covariances(blocks, method, model$bound), ncol = length(functionals))
      prior <- if (method$has_prior_term) {
        compute_prior_sum_variances(model$bound, functionals, sets) / model$lambda
      }
      set_sums <- lapply(sets, function(set) rowSums(sums[, set, drop = FALSE]))
      rbind(do.call(cbind, set_sums), prior %||% 0)
    },
    compute_sum_variances = function(summaries) {
      last <- nrow(summaries)
      block_size <- (last - 1) / model$block_count
      factors <- factor_covariance(method, lapply(seq_len(model$block_count), function(b) {
        unstack_columns(take_rows(summaries, (b - 1) * block_size + seq_len(block_size)), method)
      }))
      colSums(factors$left * factors$right) + summaries[last, ]
    },
    compute_null_covariance = function(combinations) {
      factors <- factor_covariance(method, lapply(combinations, function(null) {
        list(k = matrix(0, method$width, nrow(null)), null = t(null))
      }))
      crossprod(factors$left, factors$right)
    }
  )
}

#' Make a `posterior`'s functions of one functional call those of `select_variant(functional)`
#' @param posterior A list from `build_kernel_posterior()`.
#' @param select_variant A function that returns another such list.
#' @noRd
dispatch_on_functional <- function(posterior, select_variant) {
  names <- c("compute_variances", "compute_covariance", "compute_entries", "draw_deviations")
  replace(posterior, names, lapply(names, function(name) {
    function(functional, ...) select_variant(functional)[[name]](functional, ...)
  }))
}

#' Matrices `left` and `right` whose cross product is the posterior covariance of some functionals,
#' apart from its prior term
#' @param blocks A list with the functionals' `k` and `null` for each block.
#' @noRd
factor_covariance <- function(method, blocks) {
  parts <- lapply(blocks, function(block) method$reduce(block$k, block$null))
  if (!is.null(method$join)) parts <- c(parts, list(method$join(lapply(parts, `[[`, "deferred"))))
  stack_field <- function(field) stack_matrices(lapply(parts, `[[`, field))
  whitened <- whiten(method$root, stack_field("coordinates"))
  list(left = rbind(whitened, stack_field("left")), right = rbind(whitened, stack_field("right")))
}

#' `compute_variances()`, in chunks of rows that bound the memory and the delay of an interrupt.
#' For correlations the rows are sorted lexicographically, and consecutive chunks share a row.
#' @noRd
compute_kernel_variances <- function(functional, with_correlations, model, method) {
  n <- nrow(functional$null)
  keys <- if (with_correlations) asplit(cbind(functional$inputs$values, functional$null), 2)
  ordering <- do.call(order, c(unname(keys), list(seq_len(n))))
  variances <- numeric(n)
  covariances <- list()
  width <- method$width * length(get_functional_blocks(functional)) + 1
  chunk_size <- method$chunk_size %||% max(min(2^21 / width, 2^31 / width^2) %/% 1, 16)
  for (chunk in split_indices(n, chunk_size)) {
    rows <- ordering[c(chunk, if (with_correlations && max(chunk) < n) max(chunk) + 1)]
    chunk_functional <- subset_functional(functional, rows)
    band <- compute_covariance_band(chunk_functional, with_correlations, model, method)
    variances[rows] <- pmax(band$diagonal, 0)
    covariances <- c(covariances, list(band$subdiagonal))
  }
  sorted <- variances[ordering]
  correlations <- unlist(covariances) / sqrt(sorted[-1] * sorted[-n])
  list(variances = variances, correlations = correlations, order = ordering)
}

#' The `diagonal` of the posterior covariance of a functional's rows and, if requested, its
#' `subdiagonal`
#' @noRd
compute_covariance_band <- function(functional, with_subdiagonal, model, method) {
  bound <- functional$bound %||% model$bound
  compute_prior_term <- function(x, z) {
    if (!method$has_prior_term) {
      return(0)
    }
    blocks <- Map(
      compute_prior_covariances, list(bound), get_functional_blocks(x), get_functional_blocks(z)
    )
    Reduce(`+`, blocks) / model$lambda
  }
  factors <- factor_functional(functional, model, method)
  last <- nrow(functional$null)
  list(
    diagonal = compute_prior_term(functional, functional) + colSums(factors$left * factors$right),
    subdiagonal = if (with_subdiagonal && last > 1) {
      compute_prior_term(subset_functional(functional, -1), subset_functional(functional, -last)) +
        colSums(factors$left[, -1, drop = FALSE] * factors$right[, -last, drop = FALSE])
    }
  )
}

#' The `k` and `null` that a `covariance_method` reduces, with a column for each row of `functional`
#' @noRd
compute_cross_covariances <- function(functional, method, bound) {
  k <- if (is.null(method$centers)) {
    t(method$compute_features(bound, functional))
  } else {
    compute_functional_gram(bound, method$centers, functional)
  }
  centering <- functional$centering
  if (is.null(centering)) {
    return(list(k = k, null = t(functional$null)))
  }
  means <- sum_cross_covariances(list(centering), method, bound) / nrow(centering$null)
  means <- unstack_columns(means, method)
  list(k = k - drop(means$k), null = t(functional$null) - drop(means$null))
}

#' A column for the sum of the rows of each functional in a batch, with `k` stacked above `null`
#' @noRd
sum_cross_covariances <- function(functionals, method, bound) {
  k <- if (is.null(method$centers)) {
    lapply(functionals, function(functional) colSums(method$compute_features(bound, functional)))
  } else {
    ones <- rep(1, nrow(functionals[[1]]$null))
    apply_functional_gram(bound, list(method$centers), functionals, ones)
  }
  columns <- Map(function(k, functional) c(k, colSums(functional$null)), k, functionals)
  unname(do.call(cbind, columns))
}

#' Split columns from `sum_cross_covariances()` into their `k` and `null`
#' @noRd
unstack_columns <- function(stacked, method) {
  is_kernel_row <- seq_len(nrow(stacked)) <= method$width
  list(k = take_rows(stacked, is_kernel_row), null = take_rows(stacked, !is_kernel_row))
}

#' The prior variance of the sum of each set of functionals. Each distinct pair is computed once.
#' @param sets A list of integer vectors: indices into the batch `functionals`.
#' @noRd
compute_prior_sum_variances <- function(bound, functionals, sets) {
  count <- length(functionals)
  pair_codes <- lapply(sets, function(set) {
    outer(set - 1, set - 1, function(a, b) pmin(a, b) * count + pmax(a, b))
  })
  distinct <- unique(unlist(pair_codes))
  list_blocks <- function(index) do.call(c, lapply(functionals[index + 1], get_functional_blocks))
  ones <- rep(1, nrow(functionals[[1]]$null))
  products <- apply_functional_gram(
    bound, list_blocks(distinct %/% count), list_blocks(distinct %% count), ones
  )
  covariances <- colSums(matrix(vapply(products, sum, 1), ncol = length(distinct)))
  vapply(pair_codes, function(codes) sum(covariances[match(codes, distinct)]), 1)
}

#' The prior covariance of each row of `x` with the same row of `z`
#' @param x,z Functionals with the same `centering`, or none.
#' @noRd
compute_prior_covariances <- function(bound, x, z) {
  covariances <- compute_functional_diagonal(bound, x, z)
  centering <- x$centering
  if (is.null(centering)) {
    return(covariances)
  }
  weights <- rep(1 / nrow(centering$null), nrow(centering$null))
  average_kernel <- function(functional) {
    drop(apply_functional_gram(bound, list(functional), list(centering), weights)[[1]])
  }
  covariances - average_kernel(x) - average_kernel(z) + mean(average_kernel(centering))
}
