/* Thick-restart block Lanczos, in the Davidson form that extends the basis by Ritz residuals.
 *
 * The block size exceeds the number of eigenpairs requested, so repeated eigenvalues are found with
 * their multiplicity. Products with n rows avoid BLAS, whose threads would compete with the kernel
 * engine's. */
#include "explore/spectrum.h"

#include <math.h>
#include <string.h>

enum {
  OVERSAMPLING = 2,
  MIN_BLOCK_SIZE = 6,
  MAX_BLOCKS = 8,
  RESTART_BLOCKS = 3 /* blocks of Ritz vectors kept at a restart */
};

/* A Ritz pair has converged when its residual norm is below this fraction of its value, or below
 * the operator's `noise`. */
static const double TOLERANCE = 1e-10;

/* The fraction of its norm that a vector must keep in each Gram-Schmidt pass, or be dropped. */
static const double MIN_NORM_FRACTION[] = {1e-12, 0.1};

typedef struct {
  const rk_operator *a;
  int block_cols, basis_size;
  rk_matrix basis, images;     /* V and K D V, in the first `basis_size` columns */
  rk_matrix projected;         /* V'A V, in the lower triangle */
  double *values;              /* its eigenvalues */
  rk_matrix ritz, ritz_images; /* V and K D V times some of its eigenvectors */
} krylov_subspace;

static int choose_block_size(int count) {
  return rk_max(count + OVERSAMPLING, MIN_BLOCK_SIZE);
}

int rk_lanczos_get_capacity(int count) {
  return MAX_BLOCKS * choose_block_size(count);
}

/* The 4 extra blocks are the two outputs and the workspace of a product. */
double rk_lanczos_workspace_size(int n, int count) {
  const double capacity = rk_lanczos_get_capacity(count);
  return (2.0 * (MAX_BLOCKS + RESTART_BLOCKS) + 4) * choose_block_size(count) * n +
         3 * capacity * capacity;
}

static rk_matrix get_columns(rk_matrix a, int first, int count) {
  return rk_get_block(a, 0, first, a.rows, count);
}

/* The starting block, from a fixed seed so that results are reproducible. */
static void fill_random(rk_matrix a) {
  uint64_t state = 0;
  for (int j = 0; j < a.cols; j++)
    for (int i = 0; i < a.rows; i++) rk_get_column(a, j)[i] = rk_draw_uniform(&state) - 0.5;
}

/* out = A'B. */
static void compute_cross_product(rk_matrix a, rk_matrix b, int threads, rk_matrix out) {
  const int thread_count = rk_choose_thread_count(threads, 8.0 * a.rows * a.cols * b.cols);
  RK_PARALLEL_FOR(thread_count)
  for (int i = 0; i < a.cols; i++)
    for (int j = 0; j < b.cols; j++)
      rk_get_column(out, j)[i] = rk_inner_product(a.rows, rk_get_column(a, i), rk_get_column(b, j));
  rk_poll_interrupt();
}

static double compute_norm(int n, const double *x) {
  return sqrt(rk_inner_product(n, x, x));
}

/* One Gram-Schmidt pass on the `count` columns after the basis. Returns how many are kept. */
static int orthonormalise(const krylov_subspace *s, int count, double min_norm_fraction) {
  const void *mark = rk_mark_memory();
  const int n = s->basis.rows, threads = s->a->kernel.threads;
  const rk_matrix basis = get_columns(s->basis, 0, s->basis_size),
                  candidates = get_columns(s->basis, s->basis_size, count);
  const rk_matrix coefficients = rk_new_matrix(s->basis_size, count),
                  projections = rk_new_matrix(n, count);
  compute_cross_product(basis, candidates, threads, coefficients);
  rk_stored_apply(basis, coefficients, threads, projections);
  int kept = 0;
  for (int j = 0; j < count; j++) {
    double *v = rk_get_column(candidates, j);
    const double initial_norm = compute_norm(n, v);
    rk_axpy(n, -1, rk_get_column(projections, j), v);
    rk_operator_centre(s->a, v);
    for (int k = 0; k < kept; k++)
      rk_axpy(n, -rk_inner_product(n, rk_get_column(candidates, k), v),
              rk_get_column(candidates, k), v);
    const double final_norm = compute_norm(n, v), inverse_norm = 1 / final_norm;
    if (!(final_norm > min_norm_fraction * initial_norm)) continue;
    for (int i = 0; i < n; i++) rk_get_column(candidates, kept)[i] = v[i] * inverse_norm;
    kept++;
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
  return kept;
}

/* Orthonormalise the `count` columns after the basis and append them to it. Returns false if all
 * were linearly dependent on it. */
static bool extend_basis(krylov_subspace *s, int count) {
  for (int pass = 0; pass < 2; pass++) count = orthonormalise(s, count, MIN_NORM_FRACTION[pass]);
  const rk_matrix images = get_columns(s->images, s->basis_size, count);
  rk_operator_compute_images(s->a, get_columns(s->basis, s->basis_size, count), images);
  const void *mark = rk_mark_memory();
  const rk_matrix products = rk_new_matrix(images.rows, count);
  for (int j = 0; j < count; j++)
    rk_operator_complete_product(s->a, rk_get_column(images, j), rk_get_column(products, j));
  compute_cross_product(products, get_columns(s->basis, 0, s->basis_size + count),
                        s->a->kernel.threads,
                        rk_get_block(s->projected, s->basis_size, 0, count, s->basis_size + count));
  rk_release_memory(mark);
  s->basis_size += count;
  return count > 0;
}

/* Rayleigh-Ritz: the leading `count` Ritz pairs of the basis. */
static rk_status find_ritz_pairs(const krylov_subspace *s, int count) {
  const void *mark = rk_mark_memory();
  const int m = s->basis_size, threads = s->a->kernel.threads;
  const rk_matrix matrix = rk_new_matrix(m, m), vectors = rk_new_matrix(m, m);
  rk_copy_matrix(s->projected, matrix);
  const rk_status status = rk_find_eigenpairs(matrix, count, s->values, vectors);
  if (status == RK_OK) {
    const rk_matrix leading = get_columns(vectors, 0, count);
    rk_stored_apply(get_columns(s->basis, 0, m), leading, threads, get_columns(s->ritz, 0, count));
    rk_stored_apply(get_columns(s->images, 0, m), leading, threads,
                    get_columns(s->ritz_images, 0, count));
  }
  rk_release_memory(mark);
  return status;
}

static void restart_basis(krylov_subspace *s) {
  s->basis_size = s->ritz.cols;
  rk_copy_matrix(s->ritz, get_columns(s->basis, 0, s->basis_size));
  rk_copy_matrix(s->ritz_images, get_columns(s->images, 0, s->basis_size));
  rk_clear_matrix(s->projected);
  for (int j = 0; j < s->basis_size; j++) rk_get_column(s->projected, j)[j] = s->values[j];
}

/* Write the residuals of the unconverged Ritz pairs after the basis. Returns their count, which is
 * 0 once the first `pair_count` have converged. */
static int gather_residuals(const krylov_subspace *s, int pair_count) {
  const int n = s->basis.rows;
  int count = 0;
  for (int j = 0; j < s->block_cols && (j < pair_count || count > 0); j++) {
    double *residual = rk_get_column(s->basis, s->basis_size + count);
    rk_operator_complete_product(s->a, rk_get_column(s->ritz_images, j), residual);
    rk_axpy(n, -s->values[j], rk_get_column(s->ritz, j), residual);
    count += compute_norm(n, residual) > fmax(TOLERANCE * s->values[j], s->a->noise);
  }
  return count;
}

rk_status rk_lanczos_solve(const rk_operator *a, int max_passes, rk_eigenpairs *out) {
  const int n = a->x.n, pair_count = out->vectors.cols, block_cols = choose_block_size(pair_count);
  const int capacity = rk_lanczos_get_capacity(pair_count);
  krylov_subspace s = {.a = a,
                       .block_cols = block_cols,
                       .basis = rk_new_padded_matrix(n, capacity),
                       .images = rk_new_padded_matrix(n, capacity),
                       .projected = rk_new_zero_matrix(capacity, capacity),
                       .values = rk_allocate_doubles(capacity),
                       .ritz = rk_new_matrix(n, RESTART_BLOCKS * block_cols),
                       .ritz_images = rk_new_matrix(n, RESTART_BLOCKS * block_cols)};
  fill_random(get_columns(s.basis, 0, block_cols));
  int unconverged = block_cols;
  for (out->passes = 0; out->passes < max_passes && unconverged > 0; out->passes++) {
    if (!extend_basis(&s, unconverged)) break;
    const bool full = s.basis_size + block_cols > capacity;
    const rk_status status = find_ritz_pairs(&s, full ? s.ritz.cols : block_cols);
    if (status != RK_OK) return status;
    if (full) restart_basis(&s);
    unconverged = gather_residuals(&s, pair_count);
  }
  out->converged = unconverged == 0;
  memcpy(out->values, s.values, pair_count * sizeof(double));
  rk_copy_matrix(s.ritz, out->vectors);
  rk_copy_matrix(s.ritz_images, out->images);
  return RK_OK;
}
