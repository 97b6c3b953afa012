/* Entries to the kernel engine. */
#include "bridge/bridge.h"
#include "simd/simd.h"

#include <string.h>

/* Calls the R function sources[[external_index]] on c(row offset, rows, column offset, columns). */
static void call_source(void *sources, int external_index, rk_region region, rk_matrix out) {
  SEXP bounds = PROTECT(Rf_allocVector(INTSXP, 4));
  memcpy(get_integers(bounds), (int[]){region.row, region.rows, region.col, region.cols},
         4 * sizeof(int));
  SEXP call = PROTECT(Rf_lang2(VECTOR_ELT((SEXP)sources, external_index), bounds));
  SEXP block = PROTECT(Rf_eval(call, R_BaseEnv));
  const double *values = as_doubles(block, (R_xlen_t)out.rows * out.cols);
  for (int j = 0; j < out.cols; j++)
    memcpy(rk_get_column(out, j), values + (size_t)j * out.rows, out.rows * sizeof(double));
  UNPROTECT(3);
}

static rk_matern_table as_matern_table(SEXP spec, const rk_profile *profile) {
  if (strcmp(profile->name, "matern") != 0) return (rk_matern_table){0};
  SEXP table = get_element(spec, "table");
  const int count = (Rf_length(table) - RK_MATERN_HEADER_SIZE) / RK_MATERN_COEFFICIENT_COUNT;
  require(count > 0, "profile table");
  return (rk_matern_table){as_doubles(table, Rf_length(table)), count};
}

static rk_base_kernel as_base_kernel(SEXP spec, int first, int external_index) {
  const rk_profile *profile =
      rk_find_profile(rk_simd_get_current(), CHAR(Rf_asChar(get_element(spec, "profile"))));
  SEXP scale = get_element(spec, "scale");
  const int factor_count = as_count(get_element(spec, "codes")), width = Rf_length(scale);
  require(profile && factor_count <= width, "kernel profile");
  return (rk_base_kernel){.profile = profile,
                          .first = first,
                          .numeric_count = width - factor_count,
                          .factor_count = factor_count,
                          .scale = as_doubles(scale, width),
                          .degree = as_count(get_element(spec, "degree")),
                          .offset = as_number(get_element(spec, "offset")),
                          .table = as_matern_table(spec, profile),
                          .external_index = external_index};
}

static rk_term as_term(SEXP spec, int n_base_kernels) {
  SEXP members = get_element(spec, "base_kernels");
  require(TYPEOF(members) == INTSXP, "kernel term");
  const int count = Rf_length(members);
  int *base_kernels = rk_allocate(count, sizeof(int));
  for (int k = 0; k < count; k++) {
    require(INTEGER(members)[k] >= 1 && INTEGER(members)[k] <= n_base_kernels, "kernel term");
    base_kernels[k] = INTEGER(members)[k] - 1;
  }
  return (rk_term){as_number(get_element(spec, "weight")), count, base_kernels};
}

rk_kernel as_kernel(SEXP spec, int width, int threads) {
  SEXP base_specs = get_element(spec, "base_kernels"), term_specs = get_element(spec, "terms");
  SEXP sources = get_element(spec, "sources");
  require(TYPEOF(base_specs) == VECSXP && TYPEOF(term_specs) == VECSXP && TYPEOF(sources) == VECSXP,
          "kernel");
  const int n_base_kernels = Rf_length(base_specs), n_terms = Rf_length(term_specs);
  rk_base_kernel *base_kernels = rk_allocate(n_base_kernels, sizeof(rk_base_kernel));
  rk_term *terms = rk_allocate(n_terms, sizeof(rk_term));
  int first = 0, external_count = 0;
  for (int k = 0; k < n_base_kernels; k++) {
    base_kernels[k] = as_base_kernel(VECTOR_ELT(base_specs, k), first, external_count);
    first += base_kernels[k].numeric_count + base_kernels[k].factor_count;
    external_count += base_kernels[k].profile->metric == RK_EXTERNAL;
  }
  require(first == width && external_count == Rf_length(sources) && n_terms > 0, "kernel");
  for (int k = 0; k < n_terms; k++) terms[k] = as_term(VECTOR_ELT(term_specs, k), n_base_kernels);
  return (rk_kernel){base_kernels,   terms,       n_base_kernels, n_terms,
                     external_count, call_source, sources,        threads};
}

rk_sample as_sample(SEXP sample) {
  const rk_matrix x = as_matrix(get_element(sample, "x"));
  require(x.rows > 0, "points");
  return (rk_sample){
      as_kernel(get_element(sample, "kernel"), x.cols, as_count(get_element(sample, "threads"))),
      rk_pack_points(x, 1)};
}

static rk_points as_points(SEXP x, int width) {
  const rk_matrix rows = as_matrix(x);
  require(rows.cols == width, "points");
  return rk_pack_points(rows, 1);
}

/* z = NULL stands for x. */
SEXP ffi_compute_kernel_matrix(SEXP spec, SEXP x, SEXP z, SEXP threads) {
  const int width = as_matrix(x).cols;
  const rk_kernel kernel = as_kernel(spec, width, as_count(threads));
  const rk_points rows = as_points(x, width), cols = Rf_isNull(z) ? rows : as_points(z, width);
  SEXP matrix = PROTECT(new_matrix(rows.n, cols.n));
  const rk_matrix out = as_matrix(matrix);
  if (Rf_isNull(z))
    rk_kernel_fill_symmetric(&kernel, rows, out);
  else
    rk_kernel_fill_columns(&kernel, rows, cols, 0, out);
  UNPROTECT(1);
  return matrix;
}

SEXP ffi_apply_kernel(SEXP spec, SEXP x, SEXP z, SEXP v, SEXP threads) {
  const int width = as_matrix(x).cols;
  const rk_kernel kernel = as_kernel(spec, width, as_count(threads));
  const rk_points rows = as_points(x, width), cols = as_points(z, width);
  const rk_matrix vectors = as_matrix(v);
  require(vectors.rows == cols.n, "coefficients");
  SEXP out = PROTECT(new_matrix(rows.n, vectors.cols));
  rk_kernel_apply(&kernel, rows, cols, vectors, as_matrix(out));
  UNPROTECT(1);
  return out;
}

/* k(x_i, z_i) for each i. */
SEXP ffi_compute_kernel_diagonal(SEXP spec, SEXP x, SEXP z) {
  const int width = as_matrix(x).cols;
  const rk_kernel kernel = as_kernel(spec, width, 1);
  const rk_points rows = as_points(x, width), cols = as_points(z, width);
  require(rows.n == cols.n, "points");
  SEXP out = PROTECT(Rf_allocVector(REALSXP, rows.n));
  rk_kernel_fill_pairs(&kernel, rows, cols, get_doubles(out));
  UNPROTECT(1);
  return out;
}

SEXP ffi_list_instruction_sets(void) {
  const rk_simd *sets[RK_MAX_INSTRUCTION_SETS];
  const int count = rk_simd_list_available(sets);
  SEXP names = PROTECT(Rf_allocVector(STRSXP, count));
  for (int k = 0; k < count; k++) SET_STRING_ELT(names, k, Rf_mkChar(sets[k]->name));
  UNPROTECT(1);
  return names;
}

/* Returns the name of the set that was in use. */
SEXP ffi_use_instruction_set(SEXP name) {
  const rk_simd *sets[RK_MAX_INSTRUCTION_SETS], *previous = rk_simd_get_current();
  int k = rk_simd_list_available(sets) - 1;
  while (k >= 0 && strcmp(sets[k]->name, CHAR(Rf_asChar(name))) != 0) k--;
  require(k >= 0, "instruction set");
  rk_simd_use(sets[k]);
  return Rf_mkString(previous->name);
}
