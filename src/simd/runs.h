/* Rows of a sparse matrix, each of which has one run of consecutive nonzero entries. */
#ifndef RK_RUNS_H
#define RK_RUNS_H

#include <stddef.h>

enum { RK_SPLINE_ORDER = 4 }; /* the cubic B-splines that are nonzero at a point */

/* Row i has values[i * stride + k] in column starts[i] + shift + k, for k < width. */
typedef struct {
  const int *starts;
  const double *values;
  int shift, width, stride;
} rk_runs;

/* A pair of such matrices, A and B, and a dense M with M[j, k] = matrix[j + k * matrix_stride]. */
typedef struct {
  rk_runs a, b;
  int rows;
  double *matrix;
  size_t matrix_stride;
} rk_run_pair;

/* Cubic B-splines as polynomials. Piece p applies where p of the increasing `knots` are at most x,
 * and its variable is x - knots[max(p - 1, 0)]. pieces[16 p + 4 d + k] is the coefficient of degree
 * d in the piece's B-spline k. Its first B-spline is p - 1, limited to 0 and knot_count - 2. */
typedef struct {
  const double *knots, *pieces;
  int knot_count;
  /* A guide table on a uniform grid of cells. If any knot is at most x, the last such is among the
   * `window` knots from guide[rk_find_cell(basis, x)] on. */
  const int *guide;
  int window;
  double cell_scale, last_cell;
} rk_spline_basis;

static inline int rk_find_cell(const rk_spline_basis *basis, double x) {
  const double position = (x - basis->knots[0]) * basis->cell_scale;
  const double positive = position > 0 ? position : 0;
  return (int)(positive < basis->last_cell ? positive : basis->last_cell);
}

#endif
