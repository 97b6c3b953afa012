/* The operator, its dense eigendecomposition, and the choice between that and Lanczos. */
#include "explore/spectrum.h"

#include <math.h>
#include <string.h>

/* Up to this size, K is stored: reading it is faster than recomputing it. */
static const double MAX_STORED_BYTES = 1.3e8;

void rk_operator_compute_images(const rk_operator *a, rk_matrix v, rk_matrix images) {
  const void *mark = rk_mark_memory();
  const rk_matrix scaled = rk_new_matrix(v.rows, v.cols);
  for (int j = 0; j < v.cols; j++)
    for (int i = 0; i < v.rows; i++)
      rk_get_column(scaled, j)[i] = a->sqrt_weights[i] * rk_get_column(v, j)[i];
  if (a->stored.data)
    rk_stored_apply(a->stored, scaled, a->kernel.threads, images);
  else
    rk_kernel_apply(&a->kernel, a->x, a->x, scaled, images);
  rk_release_memory(mark);
}

void rk_operator_centre(const rk_operator *a, double *x) {
  if (a->centred) rk_centre(a->x.n, x);
}

void rk_operator_complete_product(const rk_operator *a, const double *image, double *out) {
  for (int i = 0; i < a->x.n; i++) out[i] = a->sqrt_weights[i] * image[i];
  rk_operator_centre(a, out);
}

static double count_matrix_bytes(int n) {
  return (double)sizeof(double) * n * n;
}

/* A, its eigenvectors, and the two results with a scaled copy of one. */
static double count_dense_bytes(int n, int count) {
  return 2 * count_matrix_bytes(n) + 3.0 * sizeof(double) * n * count;
}

static rk_status decompose_dense(const rk_operator *a, rk_eigenpairs *out) {
  const int n = a->x.n, count = out->vectors.cols;
  const rk_matrix matrix = rk_new_matrix(n, n), vectors = rk_new_matrix(n, n);
  double *values = rk_allocate_doubles(n);
  rk_kernel_fill_lower(&a->kernel, a->x, matrix);
  if (a->centred) rk_centre_lower(matrix);
  for (int j = 0; j < n; j++)
    for (int i = j; i < n; i++)
      rk_get_column(matrix, j)[i] *= a->sqrt_weights[i] * a->sqrt_weights[j];
  const rk_status status = rk_find_eigenpairs(matrix, count, values, vectors);
  if (status != RK_OK) return status;
  memcpy(out->values, values, count * sizeof(double));
  for (int j = 0; j < count; j++) {
    rk_operator_centre(a, rk_get_column(vectors, j));
    memcpy(rk_get_column(out->vectors, j), rk_get_column(vectors, j), n * sizeof(double));
  }
  rk_operator_compute_images(a, out->vectors, out->images);
  out->converged = true;
  return RK_OK;
}

/* u'D K D u for the constant unit vector u. */
static double compute_removed_trace(const rk_operator *a) {
  if (!a->centred) return 0;
  const int n = a->x.n;
  const rk_matrix image = rk_new_matrix(n, 1);
  rk_operator_compute_images(a, rk_wrap_matrix(rk_copy(a->sqrt_weights, n), n, 1), image);
  return rk_sum(n, image.data) / n;
}

static bool can_use_lanczos(int n, int count) {
  return rk_lanczos_get_capacity(count) < n;
}

double rk_count_eigenpair_bytes(int n, int count) {
  return can_use_lanczos(n, count) ? sizeof(double) * rk_lanczos_workspace_size(n, count)
                                   : count_dense_bytes(n, count);
}

/* If Lanczos does not converge, because of clustered eigenvalues, fall back on the dense
 * decomposition where it fits in limits.max_bytes. */
rk_status rk_find_leading_eigenpairs(rk_operator a, rk_eigen_limits limits, rk_eigenpairs *out) {
  const int n = a.x.n, count = out->vectors.cols;
  const double free_bytes = limits.max_bytes - rk_count_eigenpair_bytes(n, count);
  const void *mark = rk_mark_memory();
  rk_operator stored_operator = a;
  if (count_matrix_bytes(n) <=
      (a.kernel.n_external > 0 ? free_bytes : fmin(free_bytes, MAX_STORED_BYTES))) {
    stored_operator.stored = rk_new_padded_matrix(n, n);
    rk_kernel_fill_symmetric(&a.kernel, a.x, stored_operator.stored);
  }
  out->removed_trace = compute_removed_trace(&stored_operator);
  const rk_status status = can_use_lanczos(n, count)
                               ? rk_lanczos_solve(&stored_operator, limits.max_passes, out)
                               : RK_OK;
  rk_release_memory(mark);
  if (status != RK_OK || out->converged || count_dense_bytes(n, count) > limits.max_bytes)
    return status;
  return decompose_dense(&a, out);
}
