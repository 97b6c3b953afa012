/* Operations on stored kernel matrices and on vectors. */
#include "kernel/kernel.h"
#include "simd/simd.h"

enum {
  MIRROR_BLOCK = 64,   /* side of the blocks in which a triangle is mirrored */
  MIN_TASK_ROWS = 512, /* rows that a thread streams from each column */
};

void rk_mirror_lower(rk_matrix k, int threads) {
  const int thread_count = rk_choose_thread_count(threads, (double)RK_ENTRY_WORK * k.rows * k.rows);
  RK_PARALLEL_FOR(thread_count)
  for (int first = 0; first < k.rows; first += MIRROR_BLOCK)
    for (int i = 0; i < rk_min(first + MIRROR_BLOCK, k.rows); i++)
      for (int j = rk_max(first, i + 1); j < rk_min(first + MIRROR_BLOCK, k.rows); j++)
        rk_get_column(k, j)[i] = rk_get_column(k, i)[j];
}

void rk_combine_columns(rk_matrix k, int count, const int *index, const double *v, int threads,
                        double *out) {
  const rk_simd *simd = rk_simd_get_current();
  const int thread_count = rk_choose_thread_count(threads, (double)RK_ENTRY_WORK * k.rows * count);
  if (thread_count == 1) {
    simd->combine_columns(k.rows, k.data, k.stride, count, index, v, out);
    return;
  }
  const int height = rk_max(MIN_TASK_ROWS, rk_pad_to_block(rk_ceil_div(k.rows, thread_count)));
  RK_PARALLEL_FOR(thread_count)
  for (int first = 0; first < k.rows; first += height)
    simd->combine_columns(rk_min(height, k.rows - first), k.data + first, k.stride, count, index, v,
                          out + first);
}

void rk_axpy(size_t n, double factor, const double *x, double *y) {
  rk_simd_get_current()->combine_columns(n, x, 0, 1, NULL, &factor, y);
}

double rk_inner_product(size_t n, const double *x, const double *y) {
  return rk_simd_get_current()->dot(n, x, y);
}

double rk_sum(size_t n, const double *x) {
  double sum = 0;
  RK_VECTOR_SUM(sum)
  for (size_t i = 0; i < n; i++) sum += x[i];
  return sum;
}

void rk_centre(size_t n, double *x) {
  const double mean = rk_sum(n, x) / (double)n;
  for (size_t i = 0; i < n; i++) x[i] -= mean;
}

void rk_centre_lower(rk_matrix k) {
  const void *mark = rk_mark_memory();
  const int n = k.rows;
  double *means = rk_allocate_zeros(n);
  for (int j = 0; j < n; j++) {
    const double *below = rk_get_column(k, j) + j + 1;
    means[j] += (rk_get_column(k, j)[j] + rk_sum(n - j - 1, below)) / n;
    rk_axpy(n - j - 1, 1.0 / n, below, means + j + 1);
  }
  const double half_mean = rk_sum(n, means) / n / 2;
  for (int j = 0; j < n; j++) means[j] -= half_mean;
  for (int j = 0; j < n; j++)
    for (int i = j; i < n; i++) rk_get_column(k, j)[i] -= means[i] + means[j];
  rk_release_memory(mark);
}
