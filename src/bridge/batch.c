/* The entry to batches of kernel matrices; see R/functional-kernel.R. */
#include "kernel/batch.h"
#include "bridge/bridge.h"

/* Read a list from new_engine_job(), whose points are those of `count` members, one below another.
 */
static rk_kernel as_job(SEXP job, int count, int threads, rk_point_sets *sides) {
  const rk_matrix x = as_matrix(get_element(job, "x")), z = as_matrix(get_element(job, "z"));
  require(count > 0 && x.cols == z.cols && x.rows % count == 0 && z.rows % count == 0, "points");
  const int n = x.rows / count, m = z.rows / count;
  for (int k = 0; k < count; k++)
    sides[k] = (rk_point_sets){rk_pack_points(rk_get_block(x, k * n, 0, n, x.cols), 1),
                               rk_pack_points(rk_get_block(z, k * m, 0, m, z.cols), 1)};
  const rk_kernel kernel = as_kernel(get_element(job, "spec"), x.cols, threads);
  require(kernel.n_external == 0, "kernel");
  return kernel;
}

/* The matrix of rk_batch_apply(). For each of the job's base kernels, `resumes` has the index of
 * the term of `shared` that holds the rest of its metric, or 0. */
SEXP ffi_apply_batch(SEXP job, SEXP shared, SEXP count, SEXP v, SEXP threads) {
  rk_point_sets *own = rk_allocate(as_count(count), sizeof(rk_point_sets));
  rk_batch batch = {.own = own, .count = as_count(count)};
  batch.kernel = as_job(job, batch.count, as_count(threads), own);
  batch.shared = as_job(shared, 1, 1, &batch.common);
  const double *shared_terms = as_doubles(get_element(job, "resumes"), batch.kernel.n_base_kernels);
  rk_base_kernel *base_kernels = rk_allocate(batch.kernel.n_base_kernels, sizeof(rk_base_kernel));
  for (int k = 0; k < batch.kernel.n_base_kernels; k++) {
    require(shared_terms[k] >= 0 && shared_terms[k] <= batch.shared.n_terms, "kernel");
    base_kernels[k] = batch.kernel.base_kernels[k];
    base_kernels[k].has_shared_metric = shared_terms[k] > 0;
    base_kernels[k].external_index = (int)shared_terms[k] - 1;
  }
  batch.kernel.base_kernels = base_kernels;
  const rk_matrix vectors = as_matrix(v);
  require(batch.common.x.n == own->x.n && batch.common.z.n == own->z.n, "points");
  require(vectors.rows == own->z.n, "coefficients");
  SEXP out = PROTECT(new_matrix(own->x.n, vectors.cols * batch.count));
  rk_batch_apply(&batch, vectors, as_matrix(out));
  UNPROTECT(1);
  return out;
}
