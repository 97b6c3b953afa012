/* Entries to the nearest-neighbour back end. Indices of neighbours count from 0, with -1 for none,
 * in an integer matrix that has a column for each target. */
#include "ridge/vecchia.h"
#include "bridge/bridge.h"
#include "kernel/tree.h"

#include <math.h>
#include <string.h>

/* `points` comes from new_metric_points() in R. */
static rk_metric_points as_metric_points(SEXP points) {
  const rk_matrix x = as_matrix(get_element(points, "x"));
  require(x.cols > 0, "points");
  for (size_t k = 0; k < (size_t)x.rows * x.cols; k++) require(isfinite(x.data[k]), "points");
  return (rk_metric_points){x, as_doubles(get_element(points, "caps"), x.cols)};
}

static rk_tree as_tree(SEXP points) {
  const rk_metric_points metric_points = as_metric_points(points);
  require(metric_points.x.rows > 0, "points");
  return rk_new_tree(metric_points);
}

rk_neighbor_sets as_neighbor_sets(SEXP neighbors, int point_count) {
  require(TYPEOF(neighbors) == INTSXP && Rf_isMatrix(neighbors), "neighbours");
  const int *indices = get_integers(neighbors);
  bool is_valid = true;
  for (R_xlen_t k = 0, length = Rf_xlength(neighbors); k < length; k++)
    is_valid &= indices[k] >= -1 && indices[k] < point_count;
  require(is_valid, "neighbours");
  return (rk_neighbor_sets){indices, Rf_nrows(neighbors), Rf_ncols(neighbors)};
}

/* `precision` has the `neighbors`, `weights` and `variances`. */
static rk_sparse_precision as_sparse_precision(SEXP precision) {
  SEXP variances = get_element(precision, "variances");
  const int n = Rf_length(variances);
  const rk_neighbor_sets sets = as_neighbor_sets(get_element(precision, "neighbors"), n);
  bool is_valid = n > 0 && sets.count == n;
  for (int i = 0; is_valid && i < n; i++)
    for (int a = 0; a < rk_min(i, sets.size); a++)
      is_valid &= rk_get_neighbors(sets, i)[a] >= 0 && rk_get_neighbors(sets, i)[a] < i;
  require(is_valid, "neighbours");
  return (rk_sparse_precision){
      sets, as_doubles(get_element(precision, "weights"), (R_xlen_t)n * sets.size),
      as_doubles(variances, n)};
}

static rk_vecchia_design as_vecchia_design(SEXP problem, int row_count) {
  const rk_sparse_precision precision = as_sparse_precision(get_element(problem, "precision"));
  return (rk_vecchia_design){
      .precision = precision,
      .sites = as_indices(get_element(problem, "sites"), row_count, precision.sets.count),
      .mean_variance = as_number(get_element(problem, "mean_variance")),
      .max_steps = as_count(get_element(problem, "max_steps")),
      .lambda_guess = as_number(get_element(problem, "lambda_guess")),
      .accepts_guess = as_count(get_element(problem, "accepts_guess"))};
}

rk_ridge *as_vecchia_ridge(SEXP problem, rk_null_space null) {
  return rk_new_vecchia_ridge(as_vecchia_design(problem, null.n), null);
}

static SEXP new_indices(int count, const int *indices) {
  SEXP out = Rf_allocVector(INTSXP, count);
  for (int i = 0; i < count; i++) INTEGER(out)[i] = indices[i] + 1;
  return out;
}

SEXP ffi_order_maximin(SEXP points) {
  const rk_tree tree = as_tree(points);
  int *order = rk_allocate(tree.n, sizeof(int));
  rk_tree_order_maximin(&tree, order);
  return new_indices(tree.n, order);
}

/* The `neighbors` of the queries among the points, and an `order` in which consecutive queries are
 * near. `searches` has their `counts` and `limits`, and perhaps `query_limits`. */
SEXP ffi_find_neighbors(SEXP points, SEXP queries, SEXP searches, SEXP threads) {
  const rk_tree tree = as_tree(points);
  SEXP counts = get_element(searches, "counts"), limits = get_element(searches, "query_limits");
  rk_queries job = {.x = as_metric_points(queries).x,
                    .search_count = Rf_length(counts),
                    .threads = as_count(threads)};
  rk_search *list = rk_allocate(job.search_count, sizeof *list);
  int size = 0;
  for (int s = 0; s < job.search_count; s++) {
    list[s] = (rk_search){as_indices(counts, job.search_count, tree.n)[s],
                          as_indices(get_element(searches, "limits"), job.search_count, tree.n)[s]};
    size += list[s].count;
  }
  job.searches = list;
  require(job.x.cols == tree.width &&
              (Rf_isNull(limits) || (TYPEOF(limits) == INTSXP && Rf_length(limits) == job.x.rows)),
          "points");
  job.limits = Rf_isNull(limits) ? NULL : get_integers(limits);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"neighbors", "order", ""}));
  job.order = rk_tree_sort_queries(&tree, job.x);
  SET_VECTOR_ELT(out, 1, new_indices(job.x.rows, job.order));
  rk_tree_find_neighbors(
      &tree, job, get_integers(SET_VECTOR_ELT(out, 0, Rf_allocMatrix(INTSXP, size, job.x.rows))));
  UNPROTECT(1);
  return out;
}

/* A list with the `weights` and `variances` of a precision matrix's `sets`, which the caller fills.
 */
static SEXP new_conditionals(rk_neighbor_sets sets, rk_sparse_precision *arrays) {
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"weights", "variances", "solutions", ""}));
  double *weights = get_doubles(SET_VECTOR_ELT(out, 0, new_matrix(sets.size, sets.count)));
  *arrays = (rk_sparse_precision){sets, weights, add_vector(out, 1, sets.count)};
  UNPROTECT(1);
  return out;
}

/* `job` has the `kernel`, the coordinates `x` and `targets`, the `neighbors`, one `nugget` for all
 * points, the `threads`, and perhaps the `cross` covariances. */
SEXP ffi_compute_conditionals(SEXP job) {
  const rk_matrix x = as_matrix(get_element(job, "x"));
  const rk_matrix targets = as_matrix(get_element(job, "targets"));
  const rk_neighbor_sets sets = as_neighbor_sets(get_element(job, "neighbors"), x.rows);
  const rk_kernel kernel =
      as_kernel(get_element(job, "kernel"), x.cols, as_count(get_element(job, "threads")));
  require(targets.cols == x.cols && targets.rows == sets.count && kernel.n_external == 0, "points");
  const double nugget = as_number(get_element(job, "nugget"));
  double *nuggets = rk_allocate_doubles(rk_max(x.rows, targets.rows));
  for (int i = 0; i < rk_max(x.rows, targets.rows); i++) nuggets[i] = nugget;
  rk_conditionals conditionals = {kernel, sets, x, targets, nuggets, nuggets, NULL};
  SEXP cross = get_element(job, "cross");
  if (!Rf_isNull(cross)) conditionals.cross = as_doubles(cross, (R_xlen_t)sets.size * sets.count);
  rk_sparse_precision arrays;
  SEXP out = PROTECT(new_conditionals(sets, &arrays));
  rk_compute_conditionals(&conditionals, arrays.weights, arrays.variances);
  UNPROTECT(1);
  return out;
}

/* K(x_a, z_j) for each neighbour a of each row j of `z`, shaped as `neighbors`; 0 for none. */
SEXP ffi_compute_neighbor_covariances(SEXP spec, SEXP x, SEXP z, SEXP neighbors) {
  const rk_points points = rk_pack_points(as_matrix(x), 1),
                  targets = rk_pack_points(as_matrix(z), 1);
  const rk_neighbor_sets sets = as_neighbor_sets(neighbors, points.n);
  const rk_kernel kernel = as_kernel(spec, points.width, 1);
  require(targets.width == points.width && targets.n == sets.count && kernel.n_external == 0,
          "points");
  double *packed = rk_allocate_doubles((size_t)rk_pad_to_block(sets.size) * points.width);
  SEXP out = PROTECT(new_matrix(sets.size, sets.count));
  const rk_matrix covariances = as_matrix(out);
  rk_clear_matrix(covariances);
  for (int j = 0; j < sets.count; j++) {
    const int *indices = rk_get_neighbors(sets, j);
    int count = 0;
    while (count < sets.size && indices[count] >= 0) count++;
    rk_kernel_fill_columns(&kernel, rk_gather_points(points, count, indices, packed), targets, j,
                           rk_get_block(covariances, 0, j, count, 1));
  }
  UNPROTECT(1);
  return out;
}

/* The `weights` and `variances` of the factor of W + lambda Q, and the `solutions` at the sites for
 * the columns of `b`; or a failure. */
SEXP ffi_factorize_sites(SEXP problem, SEXP weights, SEXP lambda, SEXP b) {
  const rk_matrix columns = as_matrix(b);
  const rk_vecchia_design design = as_vecchia_design(problem, columns.rows);
  const int n = design.precision.sets.count;
  rk_site_system system = {
      .design = &design, .weights = rk_allocate_doubles(n), .lambda = as_number(lambda)};
  SEXP out = PROTECT(new_conditionals(design.precision.sets, &system.factor));
  const rk_matrix solutions = as_matrix(SET_VECTOR_ELT(out, 2, new_matrix(n, columns.cols)));
  rk_factor_site_system(&system, columns.rows, as_doubles(weights, columns.rows));
  bool converged = true;
  for (int j = 0; converged && j < columns.cols; j++)
    converged = rk_solve_site_system(&system, columns.rows, rk_get_column(columns, j),
                                     rk_get_column(solutions, j)) >= 0;
  UNPROTECT(1);
  return converged ? out : new_failure(RK_NOT_CONVERGED, &(rk_ridge){0}, NAN);
}

/* `operation` is 0 for R x, 1 for R'x, and 2 for R^-1 x, where R R' is the inverse of `precision`.
 */
SEXP ffi_apply_sparse_root(SEXP precision, SEXP x, SEXP operation) {
  const rk_sparse_precision q = as_sparse_precision(precision);
  const rk_matrix columns = as_matrix(x);
  const int code = as_count(operation);
  require(columns.rows == q.sets.count, "vectors");
  SEXP out = PROTECT(new_matrix(columns.rows, columns.cols));
  const rk_matrix result = as_matrix(out);
  rk_copy_matrix(columns, result);
  for (int j = 0; j < columns.cols; j++) {
    if (code == 2)
      rk_precision_whiten(&q, rk_get_column(columns, j), rk_get_column(result, j));
    else
      rk_precision_apply_root(&q, code ? RK_TRANSPOSE : RK_NO_TRANSPOSE, rk_get_column(result, j));
    rk_poll_interrupt();
  }
  UNPROTECT(1);
  return out;
}

/* `vectors` has the `neighbors` and `weights` of some sparse vectors of length `point_count`. */
static rk_sparse_vectors as_sparse_vectors(SEXP vectors, int point_count) {
  const rk_neighbor_sets sets = as_neighbor_sets(get_element(vectors, "neighbors"), point_count);
  const R_xlen_t length = (R_xlen_t)sets.size * sets.count;
  return (rk_sparse_vectors){sets, as_doubles(get_element(vectors, "weights"), length), NULL};
}

/* V'x, where V has the sparse `vectors` as its columns. */
SEXP ffi_gather_neighbors(SEXP vectors, SEXP x) {
  const rk_matrix columns = as_matrix(x);
  const rk_sparse_vectors v = as_sparse_vectors(vectors, columns.rows);
  SEXP out = PROTECT(new_matrix(v.sets.count, columns.cols));
  for (int j = 0; j < columns.cols; j++) {
    rk_gather_neighbors(v, rk_get_column(columns, j), rk_get_column(as_matrix(out), j));
    rk_poll_interrupt();
  }
  UNPROTECT(1);
  return out;
}

/* V x, for vectors of length `point_count`. */
SEXP ffi_scatter_neighbors(SEXP vectors, SEXP x, SEXP point_count) {
  const rk_matrix columns = as_matrix(x);
  const rk_sparse_vectors v = as_sparse_vectors(vectors, as_count(point_count));
  require(columns.rows == v.sets.count, "vectors");
  SEXP out = PROTECT(new_matrix(as_count(point_count), columns.cols));
  rk_clear_matrix(as_matrix(out));
  for (int j = 0; j < columns.cols; j++)
    rk_scatter_neighbors(v, rk_get_column(columns, j), rk_get_column(as_matrix(out), j));
  UNPROTECT(1);
  return out;
}

/* v'Q^-1 v for each of the sparse `vectors`, which also have an `order`. */
SEXP ffi_compute_sparse_forms(SEXP precision, SEXP vectors, SEXP threads) {
  const rk_sparse_precision q = as_sparse_precision(precision);
  rk_sparse_vectors v = as_sparse_vectors(vectors, q.sets.count);
  v.order = as_indices(get_element(vectors, "order"), v.sets.count, v.sets.count);
  SEXP out = PROTECT(Rf_allocVector(REALSXP, v.sets.count));
  memset(get_doubles(out), 0, v.sets.count * sizeof(double));
  rk_precision_compute_forms(&q, v, as_count(threads), get_doubles(out));
  UNPROTECT(1);
  return out;
}
