/* Greedy pivoted Cholesky, left-looking. `residual_diagonal` is the diagonal of the Schur
 * complement K - L L'. */
#include "kernel/kernel.h"

#include <float.h>
#include <math.h>

/* The rounding error in a residual diagonal entry is about ROUNDING_ULPS + rank ulps of K[i, i]. */
static const double ROUNDING_ULPS = 64;

/* The row with the largest residual relative to K[i, i], or -1 if all are rounding error. */
static int choose_pivot(int n, const double *residual_diagonal, const double *inverse_diagonal,
                        int rank) {
  double largest = (ROUNDING_ULPS + rank) * DBL_EPSILON;
  int pivot = -1;
  for (int i = 0; i < n; i++) {
    if (residual_diagonal[i] * inverse_diagonal[i] > largest) {
      largest = residual_diagonal[i] * inverse_diagonal[i];
      pivot = i;
    }
  }
  return pivot;
}

/* Append the column for `pivot` to the first `rank` columns of the factor. */
static void eliminate_pivot(const rk_kernel *kernel, rk_points x, rk_low_rank_factor low_rank,
                            int rank, double *row, double *residual_diagonal) {
  const rk_matrix factor = low_rank.factor;
  const int pivot = low_rank.pivots[rank];
  double *column = rk_get_column(factor, rank);
  rk_kernel_fill_columns(kernel, x, x, pivot, rk_wrap_matrix(column, x.n, 1));
  for (int j = 0; j < rank; j++) row[j] = -rk_get_column(factor, j)[pivot];
  rk_combine_columns(factor, rank, NULL, row, kernel->threads, column);
  const double root = sqrt(residual_diagonal[pivot]), inverse_root = 1 / root;
  for (int i = 0; i < x.n; i++) {
    column[i] *= inverse_root;
    residual_diagonal[i] -= column[i] * column[i];
  }
  for (int j = 0; j < rank; j++) column[low_rank.pivots[j]] = 0;
  column[pivot] = root;
  residual_diagonal[pivot] = 0;
}

rk_status rk_factor_pivoted_cholesky(const rk_kernel *kernel, rk_points x, int max_rank,
                                     rk_low_rank_factor *out) {
  const void *start = rk_mark_memory();
  *out = (rk_low_rank_factor){rk_new_matrix(x.n, max_rank), rk_allocate(max_rank, sizeof(int))};
  const void *mark = rk_mark_memory();
  double *residual_diagonal = rk_allocate_doubles(x.n),
         *inverse_diagonal = rk_allocate_doubles(x.n), *row = rk_allocate_doubles(max_rank);
  rk_kernel_fill_diagonal(kernel, x, residual_diagonal);
  for (int i = 0; i < x.n; i++) {
    if (!isfinite(residual_diagonal[i])) return RK_NOT_FINITE;
    inverse_diagonal[i] = residual_diagonal[i] >= DBL_MIN ? 1 / residual_diagonal[i] : 0;
  }
  for (int rank = 0;; rank++) {
    const int pivot = choose_pivot(x.n, residual_diagonal, inverse_diagonal, rank);
    if (pivot < 0 || rank == max_rank) {
      out->factor.cols = rank;
      rk_release_memory(pivot < 0 ? mark : start);
      return pivot < 0 ? RK_OK : RK_TOO_LARGE;
    }
    out->pivots[rank] = pivot;
    eliminate_pivot(kernel, x, *out, rank, row, residual_diagonal);
  }
}
