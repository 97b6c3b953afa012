/* One block of a matrix product, for threads, which must not call BLAS. */
#ifndef RK_PRODUCT_H
#define RK_PRODUCT_H

#include <stddef.h>

/* C[i, j] += factor * sum over k of A[i, k] weights[k] B[k, j], where
 *   A[i, k] = a[i * a_row_step + k * a_depth_step]
 *   B[k, j] = b[k + j * b_stride], and is 0 for k > j + band
 *   C[i, j] = c[i + j * c_stride], and may be left out for j > i + above
 * `weights` may be NULL. */
typedef struct {
  const double *a, *weights, *b;
  double *c, factor;
  size_t a_row_step, a_depth_step, b_stride, c_stride;
  int rows, cols, depth, band, above;
} rk_product_job;

/* A multiple of PANEL_ROWS on every instruction set. */
enum { RK_PRODUCT_ROWS = 24 };

enum { RK_LINE_DOUBLES = 8 }; /* in a cache line */

#endif
