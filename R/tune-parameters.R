# A kernel's free parameters. Each is searched as the logarithm of its ratio to a start that follows
# the data's units. A parameter group is one field of one node:
#   path, field   where it is
#   start         its starting values, and `free`, which of them are searched
#   labels        their names in the tuning table, or `NULL` to leave them out
#   prior         on their logarithms, if it has several; see `evaluate_group_prior()`
#   columns       of per-column lengthscales, the free ones' columns in the layout
#   long_start    of lengthscales; see `evaluate_long_prior()`
#   limit         of a *shape* group, the bound on its absolute coordinates. Such a group changes
#                 the profile or the coordinates, where the others only multiply scales and weights.
#   decode        a function from the coordinates to the field's `value` and its named `parameters`,
#                 for a field that is not `start` times their exponentials

#' A lengthscale starts at the root mean squared distance between rows
#' @param leaf A leaf with a free lengthscale.
#' @param path An integer vector.
#' @noRd
new_lengthscale_group <- function(leaf, path, design) {
  columns <- describe_leaf_columns(leaf, design$layout)
  base_kernel <- build_base_kernel(leaf, columns)
  spread <- base_kernel$spread
  # The sd of longitudes depends on where they wrap around, and that of the coordinates does not.
  if (is_sphere_kernel(leaf) && NROW(design$inputs$values) > 1) {
    spread <- sqrt(2) * apply(base_kernel$features(design$inputs$values), 2, stats::sd)
  }
  shared <- !identical(leaf$lengthscale, "per_column")
  start <- if (shared) norm(as.matrix(spread), "F") else spread * sqrt(sum(spread > 0))
  if (!shared) names(start) <- columns$names
  list(
    path = path, field = "lengthscale", start = replace(start, start == 0, 1), free = start > 0,
    labels = paste(c("lengthscale", path), collapse = "_"), prior = if (!shared) priors$lengthscale,
    columns = if (!shared) columns$index[start > 0],
    long_start = long_lengthscale_starts[[if (is.null(leaf$transform)) "plain" else "transformed"]]
  )
}

new_smoothness_group <- function(path) {
  list(
    path = path, field = "nu", start = smoothness_start, free = TRUE,
    labels = paste(c("nu", path), collapse = "_"), limit = diff(log(smoothness_bounds)) / 2
  )
}

#' An anisotropy starts at the identity. Its `parameters` are its distinct entries but the last,
#' which the determinant fixes.
#' @noRd
new_anisotropy_group <- function(leaf, path, layout) {
  columns <- describe_leaf_columns(leaf, layout)
  names <- columns$names[columns$levels == 0]
  if (length(names) < 2 || length(names) > max_anisotropic_columns) {
    abort(
      "kernel", "`lengthscale = \"anisotropic\"` needs 2 to ", max_anisotropic_columns,
      " numeric columns, but the kernel sees ", length(names), ". Choose its `columns`, or use ",
      "`lengthscale = \"per_column\"`."
    )
  }
  entries <- utils::head(which(upper.tri(diag(length(names)), diag = TRUE)), -1)
  prefix <- paste(c("anisotropy", path), collapse = "_")
  labels <- paste(prefix, outer(names, names, paste, sep = "_")[entries], sep = "_")
  decode <- function(coordinates) {
    value <- new_anisotropy(coordinates, names)
    list(value = value, parameters = stats::setNames(value[entries], labels))
  }
  list(
    path = path, field = "anisotropy", start = decode(0 * entries)$value, free = entries > 0,
    prior = priors$anisotropy, limit = max_log_anisotropy, decode = decode
  )
}

list_leaf_groups <- function(leaf, path, design) {
  c(
    if (has_free_lengthscale(leaf)) list(new_lengthscale_group(leaf, path, design)),
    if (has_free_anisotropy(leaf)) list(new_anisotropy_group(leaf, path, design$layout)),
    if (has_free_smoothness(leaf)) list(new_smoothness_group(path))
  )
}

#' For each coordinate of some parameter groups, its group's `limit`; `Inf` unless it is a shape
#' @noRd
get_shape_limits <- function(parameter_groups) {
  limits <- lapply(parameter_groups, function(group) rep(group$limit %||% Inf, sum(group$free)))
  as.double(unlist(limits))
}

#' How large a kernel's values are, beyond what an intercept absorbs, on rows without outliers
#' @param kernel A kernel with numbers for its lengthscales.
#' @noRd
estimate_kernel_magnitude <- function(kernel, design) {
  rows <- design$shuffle %||% compute_row_order(design)
  if (!is.null(design$layout$outliers)) {
    rows <- intersect(rows, find_inlier_rows(design, seq_along(design$layout$sd)))
  }
  inputs <- take_inputs(design, take_evenly(rows, magnitude_sample_size))
  gram <- compute_kernel_matrix(bind_kernel(kernel, design$layout), inputs)
  size <- mean(abs(gram - outer(rowMeans(gram), colMeans(gram), "+") + mean(gram)))
  if (is.finite(size) && size > 0) size else 1
}

#' The unwritten weights of a sum start where its terms are equally large
#' @param sum A sum of kernels, its parts at their starting values.
#' @param written A logical vector: which parts have a written weight.
#' @param path An integer vector.
#' @noRd
list_weight_groups <- function(sum, written, path, design) {
  sizes <- vapply(sum$parts, estimate_kernel_magnitude, 1, design)
  reference <- which.max(written)
  lapply(which(!written), function(k) {
    list(
      path = c(path, k), field = "weight", start = sizes[reference] / sizes[k],
      free = k != reference, labels = paste(c("weight", path, k), collapse = "_")
    )
  })
}

#' Every parameter group at or below a node
#' @param node A kernel.
#' @param path An integer vector: where the node is in the whole kernel.
#' @noRd
list_parameter_groups <- function(node, design, path = integer()) {
  if (is.null(node$parts)) {
    return(list_leaf_groups(node, path, design))
  }
  parameter_groups <- do.call(c, lapply(seq_along(node$parts), function(k) {
    list_parameter_groups(node$parts[[k]], design, c(path, k))
  }))
  written <- !vapply(node$parts, function(part) is.null(part$weight), NA)
  if (!inherits(node, "kernel_sum") || all(written)) {
    return(parameter_groups)
  }
  for (group in parameter_groups) {
    node <- set_kernel_field(
      node, group$path[seq_along(group$path) > length(path)], group$field, group$start
    )
  }
  c(parameter_groups, list_weight_groups(node, written, path, design))
}

#' @param node A kernel.
#' @param path An integer vector.
#' @param field A string, or the names along a path into the node.
#' @param value A numeric vector.
#' @noRd
set_kernel_field <- function(node, path, field, value) {
  if (length(path) == 0) {
    node[[field]] <- value
  } else {
    node$parts[[path[1]]] <- set_kernel_field(node$parts[[path[1]]], path[-1], field, value)
  }
  node
}

#' The `kernel` at a point of the search, and its searched `parameters` by name
#' @param parameter_groups A list from `list_parameter_groups()`.
#' @param point A numeric vector with a logarithm for each free parameter.
#' @noRd
set_kernel_parameters <- function(kernel, parameter_groups, point) {
  parameters <- numeric()
  count <- 0
  for (group in parameter_groups) {
    decoded <- decode_group(group, point[count + seq_len(sum(group$free))])
    count <- count + sum(group$free)
    kernel <- set_kernel_field(kernel, group$path, group$field, decoded$value)
    parameters <- c(parameters, decoded$parameters)
  }
  list(kernel = kernel, parameters = parameters)
}

#' The `value` of a group's field at its `coordinates`, and any `parameters` for the tuning table
#' @noRd
decode_group <- function(group, coordinates) {
  if (!is.null(group$decode)) {
    return(group$decode(coordinates))
  }
  value <- group$start
  value[group$free] <- value[group$free] * exp(coordinates)
  labels <- if (is.null(names(value))) group$labels else paste0(group$labels, "_", names(value))
  parameters <- if (!is.null(group$labels)) stats::setNames(value, labels)[group$free]
  list(value = value, parameters = parameters)
}
