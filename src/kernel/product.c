#include "kernel/product.h"
#include "simd/simd.h"

#include <math.h>

/* Sized so that a task's block of B stays in the L2 cache. */
enum { TASK_ROWS = 4 * RK_PRODUCT_ROWS, TASK_COLS = 256, MIN_FULL_TASKS = 8 };

static void run_product_job(rk_product_job job, int threads) {
  const int height = job.rows < MIN_FULL_TASKS * TASK_ROWS ? RK_PRODUCT_ROWS : TASK_ROWS;
  const int row_tasks = rk_ceil_div(job.rows, height), col_tasks = rk_ceil_div(job.cols, TASK_COLS);
  const int thread_count =
      rk_choose_thread_count(threads, (double)job.rows * job.depth * (job.cols + 4));
  const rk_simd *simd = rk_simd_get_current();
  RK_PARALLEL_FOR(thread_count)
  for (int task = row_tasks * col_tasks - 1; task >= 0; task--) {
    const int row = task % row_tasks * height, col = task / row_tasks * TASK_COLS;
    rk_product_job task_job = job;
    task_job.a += row * job.a_row_step;
    task_job.b += col * job.b_stride;
    task_job.c += row + col * job.c_stride;
    task_job.rows = rk_min(height, job.rows - row);
    task_job.cols = rk_min(TASK_COLS, job.cols - col);
    task_job.band += col;
    task_job.above += row - col;
    simd->add_product(&task_job);
  }
  rk_poll_interrupt();
}

static int choose_slab_rows(int cols, int other_cols) {
  return TASK_ROWS *
         (int)fmin(fmax(RK_POLL_WORK / (cols + 1.0) / (other_cols + 8) / TASK_ROWS, 2), 1e4);
}

/* The smallest `band` with B[k, j] = 0 for all k > j + band. */
static int find_lower_bandwidth(rk_matrix b) {
  int band = 0;
  for (int j = 0; j < b.cols; j++)
    for (int k = b.rows - 1; k > j + band; k--)
      if (rk_get_column(b, j)[k] != 0) band = k - j;
  return band;
}

void rk_add_tall_product(double factor, rk_matrix a, rk_matrix b, int threads, rk_matrix c) {
  if (b.cols == 1 && factor == 1) {
    rk_combine_columns(a, a.cols, NULL, b.data, threads, c.data);
    return;
  }
  rk_product_job job = {.b = b.data,
                        .factor = factor,
                        .a_row_step = 1,
                        .a_depth_step = a.stride,
                        .b_stride = b.stride,
                        .c_stride = c.stride,
                        .cols = b.cols,
                        .depth = a.cols,
                        .band = find_lower_bandwidth(b),
                        .above = b.cols};
  for (int first = 0; first < a.rows; first += job.rows) {
    job.rows = rk_min(choose_slab_rows(a.cols, b.cols), a.rows - first);
    job.a = a.data + first;
    job.c = c.data + first;
    run_product_job(job, threads);
  }
}

static void add_banded_cross_product(rk_matrix a, const double *weights, rk_matrix b, int above,
                                     int threads, rk_matrix c) {
  rk_product_job job = {.c = c.data,
                        .factor = 1,
                        .a_row_step = a.stride,
                        .a_depth_step = 1,
                        .b_stride = b.stride,
                        .c_stride = c.stride,
                        .rows = a.cols,
                        .cols = b.cols,
                        .above = above};
  for (int first = 0; first < a.rows; first += job.depth) {
    job.band = job.depth = rk_min(choose_slab_rows(a.cols, b.cols), a.rows - first);
    job.a = a.data + first;
    job.b = b.data + first;
    job.weights = weights ? weights + first : NULL;
    run_product_job(job, threads);
  }
}

void rk_add_cross_product(rk_matrix a, const double *weights, rk_matrix b, int threads,
                          rk_matrix c) {
  if (b.cols > 1 || weights) {
    add_banded_cross_product(a, weights, b, b.cols, threads, c);
    return;
  }
  const int thread_count = rk_choose_thread_count(threads, 4.0 * a.rows * a.cols * b.cols);
  RK_PARALLEL_FOR(thread_count)
  for (int j = 0; j < a.cols * b.cols; j++)
    c.data[j] += rk_inner_product(a.rows, rk_get_column(a, j), b.data);
}

void rk_add_gram(rk_matrix a, const double *weights, int first, int threads, rk_matrix c) {
  const int count = a.cols - first;
  add_banded_cross_product(rk_get_block(a, 0, first, a.rows, count), weights, a, first, threads,
                           rk_get_block(c, first, 0, count, a.cols));
}
