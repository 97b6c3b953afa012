/* Entries to eigenvalues and permutation tests. */
#include "bridge/bridge.h"
#include "explore/permutation.h"
#include "explore/spectrum.h"

#include <string.h>

/* A column for each permutation. */
static rk_permutations as_permutations(SEXP permutations, int n) {
  const int size = Rf_nrows(permutations);
  return (rk_permutations){as_indices(permutations, Rf_length(permutations), n), size,
                           Rf_ncols(permutations)};
}

/* The `factor` and its `pivots`, or NULL if the rank is too high. */
SEXP ffi_factorize_kernel(SEXP sample, SEXP max_rank) {
  const rk_sample data = as_sample(sample);
  rk_low_rank_factor cholesky;
  if (rk_factor_pivoted_cholesky(&data.kernel, data.x, as_count(max_rank), &cholesky) != RK_OK)
    return R_NilValue;
  const int rank = cholesky.factor.cols;
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"factor", "pivots", ""}));
  SEXP factor = SET_VECTOR_ELT(out, 0, new_matrix(data.x.n, rank));
  if (rank > 0)
    memcpy(get_doubles(factor), cholesky.factor.data, Rf_xlength(factor) * sizeof(double));
  int *pivots = get_integers(SET_VECTOR_ELT(out, 1, Rf_allocVector(INTSXP, rank)));
  for (int j = 0; j < rank; j++) pivots[j] = cholesky.pivots[j] + 1;
  UNPROTECT(1);
  return out;
}

/* Of a symmetric matrix, largest first; NULL if LAPACK fails. */
SEXP ffi_compute_eigenvalues(SEXP matrix) {
  const rk_matrix a = as_matrix(matrix);
  require(a.rows == a.cols && a.rows > 0, "matrix");
  SEXP values = PROTECT(Rf_allocVector(REALSXP, a.rows));
  const rk_matrix copy = rk_wrap_matrix(rk_copy(a.data, (size_t)a.rows * a.rows), a.rows, a.rows);
  const rk_status status =
      rk_tridiagonal_find_eigenvalues(rk_tridiagonalise(copy), get_doubles(values));
  UNPROTECT(1);
  return status == RK_OK ? values : R_NilValue;
}

SEXP ffi_estimate_eigenpair_bytes(SEXP n, SEXP count) {
  return Rf_ScalarReal(rk_count_eigenpair_bytes(as_count(n), as_count(count)));
}

/* The fields of rk_eigenpairs, or NULL if LAPACK fails. `job` comes from
 * compute_operator_spectrum() in R.
 */
SEXP ffi_find_leading_eigenpairs(SEXP sample, SEXP job) {
  const rk_sample data = as_sample(sample);
  const int n = data.x.n, count = as_count(get_element(job, "count"));
  require(count >= 1 && count <= n, "count");
  const rk_operator a = {.kernel = data.kernel,
                         .x = data.x,
                         .sqrt_weights = as_doubles(get_element(job, "roots"), n),
                         .centred = as_count(get_element(job, "centred")),
                         .noise = as_number(get_element(job, "noise"))};
  const rk_eigen_limits limits = {rk_max(as_count(get_element(job, "max_iterations")), 1),
                                  as_number(get_element(job, "max_memory"))};
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"values", "vectors", "images", "passes",
                                                         "converged", "removed", ""}));
  rk_eigenpairs pairs = {.values = add_vector(out, 0, count)};
  pairs.vectors = as_matrix(SET_VECTOR_ELT(out, 1, new_matrix(n, count)));
  pairs.images = as_matrix(SET_VECTOR_ELT(out, 2, new_matrix(n, count)));
  const rk_status status = rk_find_leading_eigenpairs(a, limits, &pairs);
  SET_VECTOR_ELT(out, 3, Rf_ScalarInteger(pairs.passes));
  SET_VECTOR_ELT(out, 4, Rf_ScalarLogical(pairs.converged));
  *add_vector(out, 5, 1) = pairs.removed_trace;
  UNPROTECT(1);
  return status == RK_OK ? out : R_NilValue;
}

/* A row for each permutation: its unbiased statistic, then its biased one. */
SEXP ffi_compute_mmd(SEXP sample, SEXP members) {
  const rk_sample pooled = as_sample(sample);
  const rk_permutations permutations = as_permutations(members, pooled.x.n);
  SEXP out = PROTECT(new_matrix(permutations.count, 2));
  rk_compute_mmd(pooled, permutations, get_doubles(out), get_doubles(out) + permutations.count);
  UNPROTECT(1);
  return out;
}

SEXP ffi_compute_hsic(SEXP first, SEXP second, SEXP means, SEXP orders) {
  const rk_sample x = as_sample(first), y = as_sample(second);
  const rk_permutations permutations = as_permutations(orders, x.x.n);
  require(y.x.n == x.x.n && permutations.size == x.x.n, "permutations");
  SEXP out = PROTECT(Rf_allocVector(REALSXP, permutations.count));
  rk_compute_hsic(x, y, as_doubles(means, y.x.n), permutations, get_doubles(out));
  UNPROTECT(1);
  return out;
}

SEXP ffi_compute_low_rank_hsic(SEXP first, SEXP second, SEXP orders, SEXP threads) {
  const rk_matrix a = as_matrix(first), b = as_matrix(second);
  const rk_permutations permutations = as_permutations(orders, a.rows);
  require(b.rows == a.rows && permutations.size == a.rows, "permutations");
  SEXP out = PROTECT(Rf_allocVector(REALSXP, permutations.count));
  rk_compute_low_rank_hsic(a, b, permutations, as_count(threads), get_doubles(out));
  UNPROTECT(1);
  return out;
}
