# Joint covariances and draws of a cubic spline. Given the data, the state s = (f, f') at sorted
# points is a Markov chain: s[j + 1] is T[j] s[j] plus independent noise. So the covariance of
# s[k] and s[j], for k > j, is T[k - 1] ... T[j] P[j], where P[j] is the covariance of s[j].

#' The `chain` at the rows of a functional, sorted along the curve
#'
#' It has a row for each point in these matrices:
#'   states        P[1, 1], P[1, 2] and P[2, 2]
#'   transitions   T, by rows
#'   weights       the functional's weights w on the state
#'   products      P w
#' `ranks` has the index in the chain of each of the functional's rows.
#' @param observed,queries Lists, as `ffi_compute_spline_variances()` takes them.
#' @noRd
build_spline_chain <- function(observed, queries) {
  chain <- .Call(ffi_compute_spline_chain, observed, queries)
  ordering <- queries$order
  sort_weights <- function(weights) rep_len(weights, length(ordering))[ordering]
  weights <- cbind(sort_weights(queries$level), sort_weights(queries$lean))
  products <- apply_transitions(chain$states[, c(1, 2, 2, 3), drop = FALSE], weights)
  c(chain, list(weights = weights, products = products, ranks = order(ordering)))
}

#' The product of each 2 x 2 matrix, stored by rows in a row of `matrices`, and a row of `vectors`
#' @noRd
apply_transitions <- function(matrices, vectors) {
  cbind(
    matrices[, 1] * vectors[, 1] + matrices[, 2] * vectors[, 2],
    matrices[, 3] * vectors[, 1] + matrices[, 4] * vectors[, 2]
  )
}

#' The covariance matrix of a `chain`'s functionals, in their original order
#' @noRd
compute_chain_covariance <- function(chain) {
  count <- length(chain$ranks)
  covariance <- matrix(0, count, count)
  value <- slope <- numeric()
  ordering <- order(chain$ranks)
  for (k in seq_len(count)) {
    value <- c(value, chain$products[k, 1])
    slope <- c(slope, chain$products[k, 2])
    earlier <- ordering[seq_len(k)]
    covariance[earlier, ordering[k]] <- covariance[ordering[k], earlier] <-
      chain$weights[k, 1] * value + chain$weights[k, 2] * slope
    transition <- chain$transitions[k, ]
    next_value <- transition[1] * value + transition[2] * slope
    slope <- transition[3] * value + transition[4] * slope
    value <- next_value
  }
  covariance
}

#' Some entries of `compute_chain_covariance()`. Each is a range query in a segment tree of the
#' transitions, whose levels are built and applied to all the pairs in turn.
#' @param pairs An integer matrix of two columns: the entries' indices.
#' @noRd
compute_chain_entries <- function(chain, pairs) {
  first <- chain$ranks[pairs[, 1]]
  second <- chain$ranks[pairs[, 2]]
  # The transitions that remain are those from `start` up to, but excluding, `end`.
  start <- pmin(first, second)
  end <- pmax(first, second)
  left <- chain$products[start, , drop = FALSE]
  right <- chain$weights[end, , drop = FALSE]
  level <- chain$transitions
  while (any(start < end)) {
    rows <- which(start < end & start %% 2L == 0L)
    left[rows, ] <- apply_transitions(take_rows(level, start[rows]), take_rows(left, rows))
    start[rows] <- start[rows] + 1L
    rows <- which(start < end & end %% 2L == 0L)
    end[rows] <- end[rows] - 1L
    transposes <- level[end[rows], c(1, 3, 2, 4), drop = FALSE]
    right[rows, ] <- apply_transitions(transposes, take_rows(right, rows))
    start <- (start + 1L) %/% 2L
    end <- (end + 1L) %/% 2L
    even <- 2L * seq_len(nrow(level) %/% 2L)
    level <- do.call(cbind, lapply(1:2, function(j) {
      apply_transitions(take_rows(level, even), level[even - 1L, c(j, j + 2), drop = FALSE])
    }))[, c(1, 3, 2, 4), drop = FALSE]
  }
  rowSums(left * right)
}

#' A matrix with `count` draws, in columns, of mean zero and a `chain`'s covariance
#' @noRd
draw_chain <- function(chain, count) {
  normals <- draw_normals(2 * length(chain$ranks), count)
  take_rows(.Call(ffi_draw_spline_chain, chain, normals), chain$ranks)
}
