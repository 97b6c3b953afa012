/* The kernel engine: the kernel matrix K, its columns, its diagonal and K v, all computed by the
 * tile routine of simd/tile.h. Main thread only, except where stated. Results do not depend on the
 * number of threads. */
#ifndef RK_KERNEL_H
#define RK_KERNEL_H

#include "linalg/linalg.h"
#include "simd/tile.h"

/* Arithmetic operations between two polls for an interrupt: a few hundredths of a second. */
static const double RK_POLL_WORK = 2e9;

/* The memory traffic of one entry of a stored matrix, in arithmetic operations. */
enum { RK_ENTRY_WORK = 20 };

/* Writes the values on `region` of the external base kernel with index `slot`, which is an R
 * function. It may longjmp. */
typedef void rk_external_callback(void *context, int slot, rk_region region, rk_matrix out);

/* A weighted sum of `terms`, each a product of some of the `base_kernels`. */
typedef struct {
  const rk_base_kernel *base_kernels;
  const rk_term *terms;
  int n_base_kernels, n_terms, n_external;
  rk_external_callback *fill; /* called with `context` for each of the n_external */
  void *context;
  int threads;
} rk_kernel;

/* A kernel with the points that define its matrix. */
typedef struct {
  rk_kernel kernel;
  rk_points x;
} rk_sample;

/* Pack every `step`-th row of x, which holds a point in each row. */
rk_points rk_pack_points(rk_matrix x, int step);

/* Centre the packed points of `sample`, and `others`, and divide them by the lengthscales, in
 * place. Updates sample->kernel to match, which saves a third of the work per entry. A base kernel
 * is skipped if cancellation would lose more than two or three digits. */
void rk_prescale_points(rk_sample *sample, rk_points others);

/* out[i, j] = k(x_(row + i), z_(col + j)), where `row` is a multiple of RK_POINT_BLOCK. */
void rk_kernel_fill_block(const rk_kernel *kernel, rk_points x, rk_points z, int row, int col,
                          rk_matrix out);

/* out[i, j] = k(x_i, z_(first + j)), for x.n rows and out.cols columns. */
void rk_kernel_fill_columns(const rk_kernel *kernel, rk_points x, rk_points z, int first,
                            rk_matrix out);

/* out[i, j] = k(x_i, x_(index[j])). */
void rk_kernel_gather_columns(const rk_kernel *kernel, rk_points x, const int *index,
                              rk_matrix out);

/* The lower triangle of K(x, x). Entries above the diagonal may be overwritten too. */
void rk_kernel_fill_lower(const rk_kernel *kernel, rk_points x, rk_matrix out);

/* Both triangles of K(x, x). */
void rk_kernel_fill_symmetric(const rk_kernel *kernel, rk_points x, rk_matrix out);

/* out[i] = k(x_i, z_i), and k(x_i, x_i). */
void rk_kernel_fill_pairs(const rk_kernel *kernel, rk_points x, rk_points z, double *out);
void rk_kernel_fill_diagonal(const rk_kernel *kernel, rk_points x, double *out);

/* out = K v without storing K. v is z.n x k and out is x.n x k. */
void rk_kernel_apply(const rk_kernel *kernel, rk_points x, rk_points z, rk_matrix v, rk_matrix out);

/* Evaluate the external base kernels on slab->region into slab->external, in scratch memory. */
void rk_attach_external_values(const rk_kernel *kernel, rk_tile_job *slab);

/* out = A v, where A is the leading columns of a matrix from rk_new_padded_matrix(), whose stride
 * is a multiple of RK_POINT_BLOCK. */
rk_matrix rk_new_padded_matrix(int rows, int cols);
void rk_stored_apply(rk_matrix a, rk_matrix v, int threads, rk_matrix out);

/* Double centring of a symmetric matrix, in its lower triangle. */
void rk_centre_lower(rk_matrix k);

/* K = L L' to rounding, with L[pivots, ] lower triangular. */
typedef struct {
  rk_matrix factor;
  int *pivots;
} rk_low_rank_factor;

/* Greedy pivoted Cholesky factorization of a positive semidefinite K(x, x), which evaluates only
 * the pivot columns. Returns RK_TOO_LARGE, and frees its memory, if the residual after `max_rank`
 * columns exceeds rounding error. */
rk_status rk_factor_pivoted_cholesky(const rk_kernel *kernel, rk_points x, int max_rank,
                                     rk_low_rank_factor *out);

/* Any thread may call the rest, with threads = 1 inside a parallel region. -------------------- */

/* Copy the points x[index[0 .. count - 1]] into `packed`. */
rk_points rk_gather_points(rk_points x, int count, const int *index, double *packed);

/* The approximate number of arithmetic operations per entry of K. */
double rk_estimate_entry_work(const rk_kernel *kernel, rk_points x);

/* Run a tile job on the kernel's threads. Any external values must be attached. */
void rk_kernel_run_tiles(const rk_kernel *kernel, rk_tile_job slab);

/* Copy the lower triangle to the upper. */
void rk_mirror_lower(rk_matrix k, int threads);

/* out += K[, index] v, using K's first `count` columns if `index` is NULL. Skips zeros in v. */
void rk_combine_columns(rk_matrix k, int count, const int *index, const double *v, int threads,
                        double *out);

/* y += factor * x. */
void rk_axpy(size_t n, double factor, const double *x, double *y);
double rk_inner_product(size_t n, const double *x, const double *y);
double rk_sum(size_t n, const double *x);

/* Subtract the mean. */
void rk_centre(size_t n, double *x);

/* A uniform variate in (0, 1) from SplitMix64, which leaves R's random stream unchanged. */
static inline double rk_draw_uniform(uint64_t *state) {
  const uint64_t bits = rk_mix_bits(*state);
  *state += RK_SPLITMIX_INCREMENT;
  return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

#endif
