/* Shifted systems with a symmetric band matrix. */
#include "dense/dense.h"

/* Overwrite a band matrix with its L D L' factorization: D in row 0, and L below it. */
static bool factor_band(rk_matrix l) {
  for (int j = 0; j < l.cols; j++) {
    double *column = rk_get_column(l, j);
    if (!(column[0] > 0)) return false;
    for (int k = 1; k < rk_min(l.rows, l.cols - j); k++) {
      const double multiplier = column[k] / column[0];
      rk_axpy(l.rows - k, -multiplier, column + k, rk_get_column(l, j + k));
      column[k] = multiplier;
    }
  }
  return true;
}

static void solve_factored(rk_matrix l, double *x) {
  for (int j = 0; j < l.cols; j++)
    rk_axpy(rk_min(l.rows, l.cols - j) - 1, -x[j], rk_get_column(l, j) + 1, x + j + 1);
  for (int j = l.cols - 1; j >= 0; j--)
    x[j] = x[j] / rk_get_column(l, j)[0] -
           rk_inner_product(rk_min(l.rows, l.cols - j) - 1, rk_get_column(l, j) + 1, x + j + 1);
}

bool rk_band_solve(rk_matrix entries, double lambda, rk_matrix x) {
  const void *mark = rk_mark_memory();
  const rk_matrix l = rk_new_matrix(entries.rows, entries.cols);
  rk_copy_matrix(entries, l);
  for (int j = 0; j < l.cols; j++) rk_get_column(l, j)[0] += lambda;
  const bool is_definite = factor_band(l);
  for (int k = 0; is_definite && k < x.cols; k++) solve_factored(l, rk_get_column(x, k));
  rk_release_memory(mark);
  return is_definite;
}
