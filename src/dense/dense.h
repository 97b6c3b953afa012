/* Factorizations of n x n kernel systems, on the block product of simd/product.h. R's reference
 * BLAS is about thirty times slower, and a tuned one leaves threads spinning that compete with
 * OpenMP's. Symmetric and triangular matrices use their lower triangle, and entries above the
 * diagonal may be overwritten. Results do not depend on `threads`. Main thread only, except where
 * stated; the O(n^3) routines poll for an interrupt between panels. */
#ifndef RK_DENSE_H
#define RK_DENSE_H

#include "kernel/kernel.h"
#include "simd/simd.h"

/* The smallest stride of at least `rows` that is an odd number of cache lines. Columns then start
 * on a line, and those of a tile do not map to the same cache sets. */
static inline int rk_dense_choose_stride(int rows) {
  return (rk_ceil_div(rows, RK_LINE_DOUBLES) | 1) * RK_LINE_DOUBLES;
}

static inline rk_matrix rk_dense_new_matrix(int rows, int cols) {
  return rk_get_block(rk_new_matrix(rk_dense_choose_stride(rows), cols), 0, 0, rows, cols);
}

/* C += factor * A B, in which C[i, j] may be left out for j > i + above. Any thread. */
static inline void rk_dense_add_product(double factor, rk_matrix a, rk_matrix b, int above,
                                        rk_matrix c) {
  rk_simd_get_current()->add_product(&(rk_product_job){.a = a.data,
                                                       .b = b.data,
                                                       .c = c.data,
                                                       .factor = factor,
                                                       .a_row_step = 1,
                                                       .a_depth_step = a.stride,
                                                       .b_stride = b.stride,
                                                       .c_stride = c.stride,
                                                       .rows = c.rows,
                                                       .cols = c.cols,
                                                       .depth = a.cols,
                                                       .band = a.cols,
                                                       .above = above});
}

/* out = A'. Any thread. */
void rk_dense_transpose(rk_matrix a, rk_matrix out);

/* Cholesky ------------------------------------------------------------------------------------ */

/* Overwrite A with L, where A = L L'. Returns RK_SINGULAR if A is not positive definite. */
rk_status rk_dense_cholesky(rk_matrix a, int threads);

/* Overwrite the leading columns of A with L, where A[order, order] = L L' but for a remainder whose
 * diagonal is at most `tolerance`. Returns their count. `order` receives a.rows indices. */
int rk_dense_pivoted_cholesky(rk_matrix a, double tolerance, int threads, int *order);

/* out = U^-1, for an upper triangular U. */
void rk_dense_invert_upper(rk_matrix u, int threads, rk_matrix out);

/* Overwrite X with L^-1 X. */
void rk_dense_solve_lower(rk_matrix l, int threads, rk_matrix x);

/* Overwrite x with (L L')^-1 x. Any thread. */
void rk_dense_solve(rk_matrix l, double *x);

/* Write the diagonal of Q2 (L L')^-1 Q2' to `out`, where Q2 is the last l.rows columns of the Q in
 * `qr`. If `qr` has no columns, Q2 is the identity. */
void rk_dense_compute_inverse_diagonal(rk_matrix l, rk_qr qr, int threads, double *out);

/* Sweep operator ------------------------------------------------------------------------------ */

/* Sweep the symmetric matrix [A Z; Z' 0] on its first `count` pivots, which leaves
 * [-A^-1, A^-1 Z; Z'A^-1, -Z'A^-1 Z]. Returns log det A, or NaN if A is not positive definite. Any
 * thread, with a `workspace` of the size that the second function gives for a.rows. */
double rk_dense_sweep(rk_matrix a, int count, double *workspace);
size_t rk_dense_count_sweep_workspace(int rows);

/* Orthogonal similarity ----------------------------------------------------------------------- */

/* Overwrite the symmetric A with Q A Q', or Q'A Q. */
void rk_dense_rotate(rk_qr qr, rk_transpose transpose, int threads, rk_matrix a);

/* A = P S P', where S has RK_BANDWIDTH subdiagonals. */
typedef struct {
  rk_matrix entries; /* column j holds S[j + k, j] in row k, and zeros beyond the matrix */
  rk_qr reflectors;  /* P, on all rows but the first RK_BANDWIDTH */
} rk_band;

/* Householder reduction of the symmetric A, which it overwrites. It takes the flops of a reduction
 * to tridiagonal form, but all in matrix products, where that one is limited by memory. */
rk_band rk_reduce_to_band(rk_matrix a, int threads);

/* Overwrite X with P X, or P'X. */
void rk_band_apply(rk_band band, rk_transpose transpose, int threads, rk_matrix x);

/* Overwrite X, which may have no columns, with (S + lambda I)^-1 X. `entries` is as in rk_band,
 * with any number of subdiagonals. Returns false, and preserves X, unless that is positive
 * definite. */
bool rk_band_solve(rk_matrix entries, double lambda, rk_matrix x);

#endif
