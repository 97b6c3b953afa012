/* The Cholesky factorization with diagonal pivoting, for a semidefinite matrix that is stored. */
#include "dense/dense.h"
#include "kernel/product.h"

#include <math.h>

/* Columns that are eliminated one at a time, between two updates of the trailing matrix. */
enum { PANEL_COLS = 64 };

static void swap_values(double *a, double *b) {
  const double value = *a;
  *a = *b;
  *b = value;
}

/* Exchange rows and columns j < p of a lower triangle, except for their diagonal entries. */
static void swap_symmetric(rk_matrix a, int j, int p) {
  for (int k = 0; k < j; k++) swap_values(rk_get_column(a, k) + j, rk_get_column(a, k) + p);
  for (int k = j + 1; k < p; k++) swap_values(rk_get_column(a, j) + k, rk_get_column(a, k) + p);
  for (int k = p + 1; k < a.rows; k++)
    swap_values(rk_get_column(a, j) + k, rk_get_column(a, p) + k);
}

/* Complete column j of L from the panel's columns, which start at `first`. `residuals` is the
 * diagonal of A - L L'. */
static void eliminate_column(rk_matrix a, int first, int j, double *residuals) {
  double factors[PANEL_COLS], *column = rk_get_column(a, j);
  for (int k = first; k < j; k++) factors[k - first] = -rk_get_column(a, k)[j];
  rk_combine_columns(rk_get_block(a, j, first, a.rows - j, j - first), j - first, NULL, factors, 1,
                     column + j);
  const double root = column[j] = sqrt(residuals[j]);
  for (int i = j + 1; i < a.rows; i++) {
    column[i] /= root;
    residuals[i] -= column[i] * column[i];
  }
}

/* Subtract the outer product of the panel that ends before column `end` from the later columns. */
static void update_trailing(rk_matrix a, int end, int threads) {
  const int rest = a.rows - end;
  const void *mark = rk_mark_memory();
  const rk_matrix transposed = rk_new_matrix(PANEL_COLS, rest);
  double signs[PANEL_COLS];
  for (int k = 0; k < PANEL_COLS; k++) signs[k] = -1;
  rk_dense_transpose(rk_get_block(a, end, end - PANEL_COLS, rest, PANEL_COLS), transposed);
  rk_add_gram(transposed, signs, 0, threads, rk_get_block(a, end, end, rest, rest));
  rk_release_memory(mark);
}

int rk_dense_pivoted_cholesky(rk_matrix a, double tolerance, int threads, int *order) {
  double *residuals = rk_allocate_doubles(a.rows);
  for (int i = 0; i < a.rows; i++) {
    residuals[i] = rk_get_column(a, i)[i];
    order[i] = i;
  }
  for (int j = 0; j < a.rows; j++) {
    int pivot = j;
    for (int i = j + 1; i < a.rows; i++)
      if (residuals[i] > residuals[pivot]) pivot = i;
    if (!(residuals[pivot] > tolerance)) return j;
    if (j > 0 && j % PANEL_COLS == 0) update_trailing(a, j, threads);
    if (pivot > j) swap_symmetric(a, j, pivot);
    swap_values(residuals + j, residuals + pivot);
    const int row = order[pivot];
    order[pivot] = order[j];
    order[j] = row;
    eliminate_column(a, j - j % PANEL_COLS, j, residuals);
  }
  return a.rows;
}
