/* The HSIC under permutations. One thread owns each permutation's sum. */
#include "explore/permutation.h"

#include <math.h>

enum {
  PANEL_COLS = 16,  /* columns of L that stay in the CPU cache across all permutations */
  FACTOR_ROWS = 256 /* likewise, rows of the low-rank factors */
};

/* Operations between two polls for an interrupt: a few hundredths of a second. */
static const double POLL_WORK = 5e8;

static const int *invert_permutations(rk_permutations permutations) {
  int *inverses = rk_allocate((size_t)permutations.size * permutations.count, sizeof(int));
  for (int k = 0; k < permutations.count; k++)
    for (int i = 0; i < permutations.size; i++)
      inverses[(size_t)k * permutations.size + rk_get_permutation(permutations, k)[i] - 1] = i;
  return inverses;
}

/* sum x[i] y[order[i] - 1], with four accumulators to hide the latency of addition. */
static double compute_gathered_dot(int n, const double *x, const double *y, const int *order) {
  double sums[4] = {0};
  int i = 0;
  for (; i + 4 <= n; i += 4)
    for (int lane = 0; lane < 4; lane++) sums[lane] += x[i + lane] * y[(size_t)order[i + lane] - 1];
  for (; i < n; i++) sums[0] += x[i] * y[order[i] - 1];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void rk_compute_hsic(rk_sample first, rk_sample second, const double *means,
                     rk_permutations permutations, double *out) {
  const int n = first.x.n;
  const double mean = rk_sum(n, means) / n;
  const rk_matrix gram = rk_new_matrix(n, n), panel = rk_new_matrix(n, PANEL_COLS);
  const rk_permutations inverses = {invert_permutations(permutations), n, permutations.count};
  rk_kernel_fill_lower(&first.kernel, first.x, gram);
  rk_centre_lower(gram);
  /* With the diagonal halved, the lower triangle gives half of the symmetric sum. */
  for (int j = 0; j < n; j++) rk_get_column(gram, j)[j] /= 2;
  rk_clear_matrix(rk_wrap_matrix(out, permutations.count, 1));
  for (int col = 0; col < n; col += PANEL_COLS) {
    const int width = rk_min(PANEL_COLS, n - col);
    rk_kernel_fill_columns(&second.kernel, second.x, second.x, col,
                           rk_get_block(panel, 0, 0, n, width));
    for (int c = 0; c < width; c++)
      for (int i = 0; i < n; i++) rk_get_column(panel, c)[i] -= means[i] + means[col + c] - mean;
    const int thread_count =
        rk_choose_thread_count(first.kernel.threads, 8.0 * n * width * permutations.count);
    RK_PARALLEL_FOR(thread_count)
    for (int k = 0; k < permutations.count; k++) {
      double sum = 0;
      for (int c = 0; c < width; c++) {
        const int j = rk_get_permutation(inverses, k)[col + c];
        sum += compute_gathered_dot(n - j, rk_get_column(gram, j) + j, rk_get_column(panel, c),
                                    rk_get_permutation(permutations, k) + j);
      }
      out[k] += 2 * sum / n / n;
    }
  }
}

/* The squared Frobenius norm of A'B[order, ]. `workspace` has (FACTOR_ROWS + a.cols) b.cols
 * doubles. */
static double compute_squared_covariance(rk_matrix a, rk_matrix b, const int *order,
                                         double *workspace) {
  const rk_matrix permuted = rk_wrap_matrix(workspace, FACTOR_ROWS, b.cols);
  const rk_matrix products = rk_wrap_matrix(rk_get_column(permuted, b.cols), a.cols, b.cols);
  rk_clear_matrix(products);
  for (int first = 0; first < a.rows; first += FACTOR_ROWS) {
    const int rows = rk_min(FACTOR_ROWS, a.rows - first);
    for (int j = 0; j < b.cols; j++)
      for (int i = 0; i < rows; i++)
        rk_get_column(permuted, j)[i] = rk_get_column(b, j)[order[first + i] - 1];
    for (int k = 0; k < a.cols; k++)
      for (int j = 0; j < b.cols; j++)
        rk_get_column(products, j)[k] +=
            rk_inner_product(rows, rk_get_column(a, k) + first, rk_get_column(permuted, j));
  }
  return rk_inner_product((size_t)a.cols * b.cols, products.data, products.data);
}

void rk_compute_low_rank_hsic(rk_matrix a, rk_matrix b, rk_permutations permutations, int threads,
                              double *out) {
  const double work = (double)a.rows * (a.cols + 8) * (b.cols + 1);
  const int thread_count =
      rk_choose_thread_count(rk_min(threads, permutations.count), work * permutations.count);
  const int slab_size = (int)fmin(permutations.count, thread_count * ceil(POLL_WORK / work));
  const rk_matrix workspace =
      rk_new_matrix(rk_pad_to_block((FACTOR_ROWS + a.cols) * b.cols), thread_count);
  for (int first = 0; first < permutations.count; first += slab_size) {
    const int end = rk_min(first + slab_size, permutations.count);
    RK_PARALLEL_FOR(thread_count)
    for (int k = first; k < end; k++)
      out[k] = compute_squared_covariance(a, b, rk_get_permutation(permutations, k),
                                          rk_get_column(workspace, rk_get_thread_index())) /
               a.rows / a.rows;
    rk_poll_interrupt();
  }
}
