/* The sparse model matrix X of an additive model. It is never stored: each product evaluates its
 * rows a chunk at a time. Results do not depend on the number of threads. Main thread only. */
#ifndef RK_MODEL_MATRIX_H
#define RK_MODEL_MATRIX_H

#include "additive/bordered.h"
#include "simd/runs.h"

enum { RK_MAX_MARGINS = 2 };

/* A basis with a guide table, in scratch memory, whose size suits `rows` evaluations. */
rk_spline_basis rk_new_spline_basis(int knot_count, const double *knots, const double *pieces,
                                    int rows);

/* One summand of a block of X's columns, which start at `offset`. The block has `level_count` sets
 * of `level_size` columns, and row i is nonzero only in set codes[i]. There it is multipliers[i]
 * times the row of `dense`; or, if there are margins, times the Kronecker product of their
 * B-splines at x[][i], with the first margin's index varying fastest. */
typedef struct {
  int offset, level_count, level_size;
  const int *codes;          /* from 1, or 0 for a row of zeros; NULL for one level */
  const double *multipliers; /* NULL for ones */
  rk_matrix dense;
  int margin_count;
  rk_spline_basis margins[RK_MAX_MARGINS];
  const double *x[RK_MAX_MARGINS];
} rk_summand;

/* The summands are in order of `offset`, and those of one block have the same shape. */
typedef struct {
  int rows, cols, threads, summand_count;
  const rk_summand *summands;
} rk_model_matrix;

/* out += X B. */
void rk_model_matrix_apply(const rk_model_matrix *x, rk_matrix b, rk_matrix out);

/* The sums over the rows of X that one pass accumulates. */
typedef struct {
  const double *weights; /* NULL to skip `cross` */
  /* Zeros on entry, and X' diag(weights) X on return, in both triangles. Its band must be one block
   * of X, and as wide as the rows of that block. */
  rk_bordered cross;
  rk_matrix vectors, products; /* products += X' vectors; they may have no columns */
} rk_model_moments;

void rk_model_matrix_add_moments(const rk_model_matrix *x, rk_model_moments moments);

/* out += the diagonal of X V X', where V has the shape that X'X has. */
void rk_model_matrix_add_variances(const rk_model_matrix *x, rk_bordered v, double *out);

#endif
