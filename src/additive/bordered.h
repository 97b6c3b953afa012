/* Symmetric bordered band matrices, A = [E C; C' D], where E is dense and D is banded. They are the
 * normal equations of an additive model, whose largest term is D. Eliminating it first takes time
 * and memory linear in its size. Main thread only, except where stated. */
#ifndef RK_BORDERED_H
#define RK_BORDERED_H

#include "linalg/linalg.h"

/* `border` is [E C], p x (p + q). `band` is (2 b + 1) x q, for the bandwidth b, and has D[i, j] in
 * row b + i - j of column j. */
typedef struct {
  rk_matrix border, band;
} rk_bordered;

static inline int rk_get_bandwidth(rk_bordered a) {
  return a.band.rows / 2;
}

/* D as a q x q matrix, of which only the entries within the band exist. */
static inline rk_matrix rk_view_band(rk_bordered a) {
  return (rk_matrix){a.band.data + (a.band.cols > 0 ? rk_get_bandwidth(a) : 0), a.band.cols,
                     a.band.cols, a.band.stride - 1};
}

/* Add to the lower triangle of A a matrix S with S[j + k, j] = penalty[k, j]. Nonzero entries of S
 * must lie within E or within the band. */
void rk_bordered_add_penalty(rk_bordered a, rk_matrix penalty);

/* Overwrite the lower triangle of D with its Cholesky factor L, C with C L^-T, and the lower
 * triangle of E with the Cholesky factor of E - C D^-1 C'. Returns RK_SINGULAR unless A is positive
 * definite. The next three functions take the result. */
rk_status rk_bordered_factor(rk_bordered a, int threads);

double rk_bordered_compute_log_determinant(rk_bordered factor);

/* Overwrite x (p + q) with A^-1 x. Any thread. */
void rk_bordered_solve(rk_bordered factor, double *x);

/* The selected inverse: the entries of A^-1 that `out` stores, in both triangles. */
void rk_bordered_invert(rk_bordered factor, int threads, rk_bordered out);

/* out (p + q) = the diagonal of A B, for matrices of one shape that have both triangles. It is
 * exact if A is a selected inverse. */
void rk_bordered_multiply_diagonal(rk_bordered a, rk_bordered b, double *out);

#endif
