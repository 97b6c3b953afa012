/* The entries to the block and Vecchia likelihoods. `problem` comes from add_block_kernel() in R.
 */
#include "bridge/bridge.h"
#include "optimize/vecchia_likelihood.h"

#include <string.h>

static rk_block as_block(SEXP block, int external_count) {
  const rk_matrix x = as_matrix(get_element(block, "x"));
  const R_xlen_t external_size = (R_xlen_t)rk_pad_to_block(x.rows) * x.rows * external_count;
  const rk_block out = {.x = x,
                        .sqrt_weights = as_doubles(get_element(block, "sqrt_weights"), x.rows),
                        .basis = as_matrix(get_element(block, "basis")),
                        .response = as_matrix(get_element(block, "response")),
                        .external = external_count
                                        ? as_doubles(get_element(block, "external"), external_size)
                                        : NULL};
  require(x.rows > 0 && out.basis.rows == x.rows && out.response.rows == x.rows, "block");
  return out;
}

/* The problem, with its kernel's scales and weights multiplied by `multipliers`. */
static rk_block_problem as_block_problem(SEXP problem, SEXP multipliers, rk_block *blocks) {
  SEXP list = get_element(problem, "blocks"), spec = get_element(problem, "kernel");
  for (int b = 0; b < Rf_length(list); b++) {
    blocks[b] = as_block(VECTOR_ELT(list, b), Rf_length(get_element(spec, "sources")));
    require(blocks[b].x.rows == blocks->x.rows && blocks[b].x.cols == blocks->x.cols &&
                blocks[b].response.cols == blocks->response.cols,
            "block");
  }
  const int width = blocks->x.cols;
  const rk_kernel kernel = as_kernel(spec, width, as_count(get_element(problem, "threads")));
  double *factors =
      rk_copy(as_doubles(multipliers, width + kernel.n_terms), width + kernel.n_terms);
  for (int k = 0; k < kernel.n_base_kernels; k++) {
    rk_base_kernel *base_kernel = (rk_base_kernel *)kernel.base_kernels + k;
    for (int d = 0; d < base_kernel->numeric_count + base_kernel->factor_count; d++)
      factors[base_kernel->first + d] *= base_kernel->scale[d];
    base_kernel->scale = factors + base_kernel->first;
  }
  for (int t = 0; t < kernel.n_terms; t++)
    ((rk_term *)kernel.terms)[t].weight *= factors[width + t];
  rk_criterion_adjustment *adjustments = rk_allocate(blocks->response.cols, sizeof *adjustments);
  for (int k = 0; k < blocks->response.cols; k++)
    adjustments[k] = as_adjustment(get_element(problem, "adjustment"), k);
  return (rk_block_problem){kernel, blocks, Rf_length(list), adjustments};
}

/* The `value`, and its `gradient` if that is needed; the `residuals` and `one_minus_leverage` of
 * the blocks' rows, end to end; and the `workspace`, which a later call may pass to have it
 * overwritten. A search would otherwise spend much of its time on page faults and garbage
 * collection. */
SEXP ffi_evaluate_block_likelihood(SEXP problem, SEXP multipliers, SEXP needs_gradient,
                                   SEXP workspace) {
  SEXP list = get_element(problem, "blocks");
  require(TYPEOF(list) == VECSXP && Rf_length(list) > 0, "blocks");
  rk_block *blocks = rk_allocate(Rf_length(list), sizeof(rk_block));
  const rk_block_problem likelihood = as_block_problem(problem, multipliers, blocks);
  const int n = blocks->x.rows, row_count = n * likelihood.block_count;
  const R_xlen_t size = (R_xlen_t)rk_count_block_workspace(&likelihood);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"value", "gradient", "residuals",
                                                         "one_minus_leverage", "workspace", ""}));
  double *gradient = add_vector(out, 1, Rf_length(multipliers));
  memset(gradient, 0, Rf_length(multipliers) * sizeof(double));
  const rk_matrix residuals =
      as_matrix(SET_VECTOR_ELT(out, 2, new_matrix(row_count, blocks->response.cols)));
  double *one_minus_leverage = add_vector(out, 3, row_count);
  for (int b = 0; b < likelihood.block_count; b++) {
    blocks[b].residuals = rk_get_block(residuals, b * n, 0, n, residuals.cols);
    blocks[b].one_minus_leverage = one_minus_leverage + (size_t)b * n;
  }
  if (Rf_xlength(workspace) < size)
    memset(add_vector(out, 4, size), 0, size * sizeof(double));
  else
    SET_VECTOR_ELT(out, 4, workspace);
  double *storage = as_doubles(VECTOR_ELT(out, 4), Rf_xlength(VECTOR_ELT(out, 4)));
  const double value = rk_evaluate_block_likelihood(&likelihood, storage,
                                                    as_count(needs_gradient) ? gradient : NULL);
  *add_vector(out, 0, 1) = value;
  UNPROTECT(1);
  return out;
}

/* The `value` and any `gradient`, for a problem with one block and its Vecchia `terms`. */
SEXP ffi_evaluate_vecchia_likelihood(SEXP problem, SEXP multipliers, SEXP needs_gradient) {
  SEXP list = get_element(problem, "blocks"), terms = get_element(problem, "terms");
  require(TYPEOF(list) == VECSXP && Rf_length(list) == 1, "blocks");
  rk_block block = {0};
  const rk_block_problem likelihood = as_block_problem(problem, multipliers, &block);
  require(likelihood.kernel.n_external == 0, "kernel");
  const rk_neighbor_sets sets = as_neighbor_sets(get_element(terms, "neighbors"), block.x.rows);
  const rk_vecchia_terms vecchia = {
      sets, as_indices(get_element(terms, "rows"), sets.count, block.x.rows),
      as_doubles(get_element(terms, "multiplicities"), sets.count)};
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"value", "gradient", ""}));
  double *gradient = add_vector(out, 1, Rf_length(multipliers));
  memset(gradient, 0, Rf_length(multipliers) * sizeof(double));
  const double value = rk_evaluate_vecchia_likelihood(&likelihood, vecchia,
                                                      as_count(needs_gradient) ? gradient : NULL);
  *add_vector(out, 0, 1) = value;
  UNPROTECT(1);
  return out;
}
