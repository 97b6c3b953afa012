# A site is a set of rows with equal kernel inputs; their null-space variables may differ. A
# design's `sites` number each row's site from 1, in order of first appearance, or are `NULL` if no
# two rows share one. Start-stop rows must also have equal start times, since the consecutive
# intervals of a subject are not replicates.

# Inputs that differ by less than this many standard deviations differ only by rounding error.
site_resolution <- 2^-42

# In a table of factors with no empty cell and at least this many rows per cell, a response that is
# constant within cells is taken as a deterministic function of them, such as exclusive or.
min_cell_replicates <- 5

# A null-space direction with a smaller fraction of its sum of squares within sites is constant
# within them, up to the rounding error of a cross-product.
min_within_fraction <- 1e-12

#' For each row of a matrix, a number that it shares with exactly the rows equal to it
#' @param x A numeric matrix with no missing values.
#' @noRd
group_equal_rows <- function(x) {
  if (!is.double(x)) storage.mode(x) <- "double"
  .Call(ffi_index_sites, list(x), numeric(ncol(x)))
}

#' The `sites` of a design's rows
#' @noRd
find_sites <- function(design) {
  layout <- design$layout
  objects <- design$inputs$variables[layout$variable[layout$object & !duplicated(layout$variable)]]
  keys <- c(list(design$inputs$values), lapply(objects, encode_site_key))
  if (isTRUE(design$loss$is_survival) && ncol(design$outcome$response) == 3) {
    keys <- c(keys, list(design$outcome$response[, 1, drop = FALSE]))
  }
  inverse_resolution <- 1 / (site_resolution * layout$sd)
  inverse_resolution[inverse_resolution == Inf] <- 0
  for (key in keys[-1]) inverse_resolution <- c(inverse_resolution, numeric(NCOL(key)))
  sites <- .Call(ffi_index_sites, keys, inverse_resolution)
  if (sites[length(sites)] < length(sites)) sites
}

#' A variable of any type as a numeric vector or matrix with the same equal rows
#' @noRd
encode_site_key <- function(variable) {
  if (is.data.frame(variable)) {
    do.call(cbind, lapply(variable, encode_site_key))
  } else if (is_numberlike(variable)) {
    matrix(signif(as.double(variable), 13), NROW(variable))
  } else if (is.atomic(variable)) {
    matrix(as.double(match(variable, variable)), NROW(variable))
  } else {
    bytes <- lapply(variable, function(element) rawToChar(serialize(element, NULL, ascii = TRUE)))
    encode_site_key(unlist(bytes))
  }
}

#' The `sites` of some rows
#' @param sites An integer vector or `NULL`: the `sites` of all rows.
#' @param rows An integer vector.
#' @noRd
subset_sites <- function(sites, rows) {
  sites <- sites[rows]
  if (anyDuplicated(sites)) match(sites, unique(sites))
}

#' The `sites` of the rows that also have equal null-space variables, and so equal fitted values
#' @noRd
split_sites <- function(design) {
  if (is.null(design$sites) || length(design$null_variables) == 0) {
    return(design$sites)
  }
  keys <- c(list(design$sites), lapply(design$null_variables, encode_site_key))
  subset_sites(group_equal_rows(do.call(cbind, keys)), TRUE)
}

#' How the null-space basis varies within sites, or `NULL` if it cannot
#'
#' The result has:
#'   means, deviations   n x q matrices: the basis's weighted site means, and the basis less those
#'   directions          q x q: the eigenvectors of the deviations' weighted cross-product
#'   sums_of_squares     its eigenvalues, in decreasing order
#'   fractions           those over the largest sum of squares of a column of the basis
#'   rank                the number of directions that vary within sites
#' @noRd
decompose_null_basis <- function(design) {
  basis <- design$basis$basis
  if (is.null(design$sites) || length(design$null_variables) == 0 || ncol(basis) == 0) {
    return(NULL)
  }
  means <- .Call(ffi_pool_sites, basis, design$weights, design$sites, max(design$sites))$means
  deviations <- basis - means
  spectrum <- eigen(crossprod(sqrt(design$weights) * deviations), symmetric = TRUE)
  fractions <- spectrum$values / max(crossprod(design$weights, basis^2))
  list(
    means = means, deviations = deviations, directions = spectrum$vectors,
    sums_of_squares = spectrum$values, fractions = fractions,
    rank = sum(fractions > min_within_fraction)
  )
}

#' The number of null-space directions that vary within sites
#' @noRd
compute_within_rank <- function(design) {
  decompose_null_basis(design)$rank %||% 0
}

#' The q x m coefficients of a weighted regression within sites on the leading directions
#' @param decomposition A list from `decompose_null_basis()`.
#' @param deviations An n x m matrix: the responses less their site means.
#' @param rank The number of directions to use.
#' @noRd
regress_within_sites <- function(decomposition, deviations, weights, rank = decomposition$rank) {
  directions <- decomposition$directions[, seq_len(rank), drop = FALSE]
  moments <- crossprod(directions, crossprod(decomposition$deviations, weights * deviations))
  directions %*% (moments / decomposition$sums_of_squares[seq_len(rank)])
}

#' Whether new rows can be expected at inputs other than the sites, so that tuning should judge
#' predictions there. They cannot if the sites are too few to predict one another, or if they fill
#' most of a table of factors and their rows are replicates rather than copies.
#' @param design A list with `sites`.
#' @noRd
has_new_inputs <- function(design) {
  if (is.null(design$sites)) {
    return(FALSE)
  }
  site_count <- max(design$sites)
  layout <- design$layout
  varying <- which(!layout$constant | layout$object)
  count_levels <- function(column) {
    is_factor <- layout$levels[column] > 0
    # The first rows usually show that a numeric column is not binary.
    first_values <- design$inputs$values[seq_len(min(100, length(design$sites))), column]
    if (layout$object[column] || (!is_factor && length(unique(first_values)) > 2)) {
      return(Inf)
    }
    count <- length(unique(design$inputs$values[, column]))
    if (is_factor || count == 2) count else Inf
  }
  cell_count <- Inf
  if (length(varying) <= log2(2 * site_count)) cell_count <- prod(vapply(varying, count_levels, 1))
  is_replicated_table <- cell_count <= 2 * site_count && (
    (cell_count == site_count && length(design$sites) >= min_cell_replicates * site_count) ||
      !has_only_copies(design)
  )
  excess_sites <- site_count - ncol(design$basis$basis)
  !is_replicated_table && (excess_sites > 2 || excess_sites + compute_within_rank(design) > 2)
}

#' Whether the response is constant within every site
#' @param design A list with `sites`.
#' @noRd
has_only_copies <- function(design) {
  response <- encode_site_key(design$outcome$response)
  max(group_equal_rows(cbind(design$sites, response))) == max(design$sites)
}
