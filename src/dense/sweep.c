/* Sweeps a panel of pivots at a time. Let L L' be the pivots' diagonal block, and C their columns
 * with -I in place of that block. Clearing those rows and columns, and then subtracting V V' for
 * V = C L^-T, updates the whole matrix in one product. */
#include "dense/dense.h"

#include <math.h>
#include <string.h>

enum { PANEL_COLS = 32 };

size_t rk_dense_count_sweep_workspace(int rows) {
  return 2 * (size_t)PANEL_COLS * rk_dense_choose_stride(rows);
}

/* Overwrite the stacked [L L'; I] with [L; L^-T], and return log det(L L'). */
static double factor_pivots(rk_matrix stacked) {
  double log_determinant = 0, multipliers[PANEL_COLS];
  for (int j = 0; j < stacked.cols; j++) {
    double *column = rk_get_column(stacked, j);
    for (int k = 0; k < j; k++) multipliers[k] = -rk_get_column(stacked, k)[j];
    rk_combine_columns(stacked, j, NULL, multipliers, 1, column);
    if (!(column[j] > 0 && column[j] < INFINITY)) return NAN;
    log_determinant += log(column[j]);
    const double inverse_root = 1 / sqrt(column[j]);
    RK_OPENMP(omp simd)
    for (int i = 0; i < stacked.rows; i++) column[i] *= inverse_root;
  }
  return log_determinant;
}

/* Move the columns from `first` on into C, and their diagonal block into `stacked`. */
static void extract_panel(rk_matrix a, int first, rk_matrix c, rk_matrix stacked) {
  const int end = first + c.cols;
  const rk_matrix left = rk_get_block(a, first, 0, c.cols, first);
  rk_dense_transpose(left, rk_get_block(c, 0, 0, first, c.cols));
  rk_clear_matrix(left);
  for (int j = 0; j < c.cols; j++) {
    double *source = rk_get_column(a, first + j), *target = rk_get_column(c, j);
    memcpy(rk_get_column(stacked, j) + j, source + first + j, (c.cols - j) * sizeof(double));
    rk_get_column(stacked, j)[PANEL_COLS + j] = 1;
    memset(target + first, 0, c.cols * sizeof(double));
    target[first + j] = -1;
    memcpy(target + end, source + end, (a.rows - end) * sizeof(double));
  }
  rk_clear_matrix(rk_get_block(a, first, first, a.rows - first, c.cols));
}

double rk_dense_sweep(rk_matrix a, int count, double *workspace) {
  const int stride = rk_dense_choose_stride(a.rows);
  double log_determinant = 0;
  for (int first = 0; first < count; first += PANEL_COLS) {
    const int width = rk_min(PANEL_COLS, count - first);
    double pivots[2 * PANEL_COLS * PANEL_COLS] = {0};
    const rk_matrix stacked = rk_wrap_matrix(pivots, 2 * PANEL_COLS, width);
    const rk_matrix c = {workspace, a.rows, width, stride},
                    v = {workspace + (size_t)PANEL_COLS * stride, a.rows, width, stride},
                    transposed = rk_wrap_matrix(workspace, width, a.rows);
    extract_panel(a, first, c, stacked);
    log_determinant += factor_pivots(stacked);
    if (isnan(log_determinant)) return NAN;
    rk_clear_matrix(v);
    rk_dense_add_product(1, c, rk_get_block(stacked, PANEL_COLS, 0, width, width), width, v);
    rk_dense_transpose(v, transposed);
    rk_dense_add_product(-1, v, transposed, 0, a);
  }
  return log_determinant;
}
