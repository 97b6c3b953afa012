# One-versus-one classification: a function for each pair of classes. A row belongs only to the
# pairs of its own class, so its alphas are packed into a column for each other class, in order.

#' The packed alphas
#' @param solutions A list from `ffi_fit_path`.
#' @param subproblems A list: the subproblems of the loss spec.
#' @param n A count of rows.
#' @noRd
pack_pair_alphas <- function(solutions, subproblems, loss, n) {
  alpha <- matrix(0, n, length(loss$classes) - 1)
  pairs <- list_class_pairs(loss)
  for (k in seq_along(subproblems)) {
    used <- which(solutions[[k]]$alpha != 0)
    other <- c(pairs[1, k], pairs[2, k] - 1)[1 - subproblems[[k]]$lower[used]]
    alpha[subproblems[[k]]$rows[used] + n * (other - 1)] <- solutions[[k]]$alpha[used]
  }
  alpha
}

#' The alphas with a column for each pair
#' @noRd
unpack_pair_alphas <- function(fit) {
  alpha <- matrix(0, nrow(fit$alpha), length(fit$columns))
  for (block in list_class_blocks(fit, seq_len(nrow(alpha)))) {
    alpha[block$rows, block$columns] <- fit$alpha[block$rows, ]
  }
  alpha
}

#' For each class, the sum over its pairs of `fun` of the decision value, signed in its favour
#' @param link A numeric matrix with a column for each pair.
#' @param fun A vectorised function.
#' @noRd
sum_over_pairs <- function(link, loss, fun) {
  pairs <- list_class_pairs(loss)
  sums <- lapply(seq_along(loss$classes), function(k) {
    rowSums(fun(link[, pairs[2, ] == k, drop = FALSE])) +
      rowSums(fun(-link[, pairs[1, ] == k, drop = FALSE]))
  })
  do.call(cbind, sums)
}

#' The votes for each class, plus a term below 1/3 in magnitude that breaks ties by decision value
#' @param link A numeric matrix with a column for each pair.
#' @noRd
count_pair_votes <- function(link, loss) {
  margins <- sum_over_pairs(link, loss, identity)
  sum_over_pairs(link, loss, function(x) x > 0) + margins / (1 + abs(margins)) / 3
}

#' A matrix with a column for each pair of classes: the negative class's index, then the positive's
#' @noRd
list_class_pairs <- function(loss) {
  count <- length(loss$classes)
  rbind(rep(seq_len(count - 1), (count - 1):1), sequence((count - 1):1, from = 2:count))
}

#' The names of a fit's functions if it has one for each class or pair, or `NULL`
#' @noRd
name_class_functions <- function(loss) {
  if (is_pairwise(loss)) {
    pairs <- list_class_pairs(loss)
    paste(loss$classes[pairs[2, ]], "vs", loss$classes[pairs[1, ]])
  } else if (is_multiclass(loss)) {
    loss$classes
  }
}

#' Whether a fit has a function for each pair of classes
#' @noRd
is_pairwise <- function(loss) {
  inherits(loss, "loss_hinge") && is_multiclass(loss)
}

#' For each class, some training `rows` that it has and the `columns` of the pairs that it is in
#' @param rows An integer vector of rows of the training frame.
#' @noRd
list_class_blocks <- function(fit, rows) {
  pairs <- list_class_pairs(fit$loss)
  classes <- encode_classes(fit$data$outcome$response[rows], fit$loss) + 1
  lapply(unique(classes[!is.na(classes)]), function(k) {
    list(rows = rows[which(classes == k)], columns = which(colSums(pairs == k) > 0))
  })
}
