/* Fused products, which use each block of K twice while it is in the CPU cache: as K and K'. The
 * order of summation does not depend on the thread count. */
#include "kernel/product.h"
#include "simd/simd.h"

#include <math.h>

enum {
  BLOCK_ROWS = 384, /* a task of the symmetric product is a square block of this size */
  STRIP_COLS = 48,  /* columns of that block computed at once */
  STRIP_ROWS = 16,  /* rows of x evaluated against all the centres at once */
  SLAB_TASKS = 16,
  MIN_BLOCKS = 4
};

/* From this many operations for each entry of K, reading it from memory is twice as fast. */
static const double MIN_STORED_WORK = 100;

/* Entries of K between two polls for an interrupt. */
static const double SLAB_ENTRIES = 3e7;

static void fill_region(const rk_kernel *kernel, rk_points x, rk_points z, rk_region region,
                        rk_matrix out) {
  rk_kernel serial_kernel = *kernel;
  serial_kernel.threads = 1;
  rk_kernel_run_tiles(
      &serial_kernel,
      (rk_tile_job){.x = x, .z = z, .region = region, .out = out.data, .out_stride = out.stride});
}

/* C += A B, or A'B. */
static void add_product(rk_matrix a, rk_transpose transpose, rk_matrix b, rk_matrix c) {
  const bool untransposed = transpose == RK_NO_TRANSPOSE;
  rk_simd_get_current()->add_product(&(rk_product_job){.a = a.data,
                                                       .b = b.data,
                                                       .c = c.data,
                                                       .factor = 1,
                                                       .a_row_step = untransposed ? 1 : a.stride,
                                                       .a_depth_step = untransposed ? a.stride : 1,
                                                       .b_stride = b.stride,
                                                       .c_stride = c.stride,
                                                       .rows = c.rows,
                                                       .cols = c.cols,
                                                       .depth = b.rows,
                                                       .band = b.rows,
                                                       .above = c.cols});
}

typedef struct {
  const rk_kernel *kernel;
  rk_points x;
  rk_matrix v, out, transposed_out; /* the last is v.cols x n */
  rk_kernel_store store;
} symmetric_job;

/* `workspace` holds one strip of K, or the whole block if there is a store. */
static void add_block_pair(const symmetric_job *job, int row, int col, double *workspace) {
  const int rows = rk_min(BLOCK_ROWS, job->x.n - row), end = rk_min(col + BLOCK_ROWS, job->x.n);
  const int count = job->v.cols;
  const rk_matrix v = rk_get_block(job->v, row, 0, rows, count);
  for (int first = col; first < end; first += STRIP_COLS) {
    const rk_matrix k = rk_wrap_matrix(workspace, rows, rk_min(STRIP_COLS, end - first));
    const rk_matrix v_cols = rk_get_block(job->v, first, 0, k.cols, count);
    const rk_matrix transposed_out = rk_get_block(job->transposed_out, 0, first, count, k.cols);
    if (!job->store.is_filled)
      fill_region(job->kernel, job->x, job->x, (rk_region){row, rows, first, k.cols}, k);
    if (job->store.values) workspace += BLOCK_ROWS * STRIP_COLS;
    if (count == 1) {
      rk_combine_columns(k, k.cols, NULL, v_cols.data, 1, job->out.data + row);
      for (int j = 0; row != col && j < k.cols; j++)
        transposed_out.data[j] += rk_inner_product(rows, rk_get_column(k, j), v.data);
    } else {
      add_product(k, RK_NO_TRANSPOSE, v_cols, rk_get_block(job->out, row, 0, rows, count));
      if (row != col) add_product(v, RK_TRANSPOSE, k, transposed_out);
    }
  }
}

rk_kernel_store rk_new_kernel_store(const rk_kernel *kernel, rk_points x, double max_bytes) {
  const size_t block_count = rk_ceil_div(x.n, BLOCK_ROWS);
  const size_t size = block_count * (block_count + 1) / 2 * BLOCK_ROWS * BLOCK_ROWS;
  const bool is_worthwhile = kernel->n_external == 0 && block_count >= MIN_BLOCKS &&
                             rk_estimate_entry_work(kernel, x) >= MIN_STORED_WORK;
  const bool fits = (double)size * sizeof(double) <= max_bytes;
  return (rk_kernel_store){is_worthwhile && fits ? rk_allocate_doubles(size) : NULL, false};
}

void rk_kernel_symmetric_apply(const rk_kernel *kernel, rk_points x, rk_matrix v, rk_matrix out) {
  rk_kernel_store_apply(kernel, x, &(rk_kernel_store){0}, v, out);
}

/* Round-robin schedule: each round pairs every block with the one `offset` further on, cyclically,
 * so no two concurrent tasks write the same rows. */
void rk_kernel_store_apply(const rk_kernel *kernel, rk_points x, rk_kernel_store *store,
                           rk_matrix v, rk_matrix out) {
  const int block_count = rk_ceil_div(x.n, BLOCK_ROWS);
  if (kernel->n_external > 0 || block_count < MIN_BLOCKS) {
    rk_kernel_apply(kernel, x, x, v, out);
    return;
  }
  const void *mark = rk_mark_memory();
  const symmetric_job job = {kernel, x, v, out, rk_new_matrix(v.cols, x.n), *store};
  const int thread_count =
      rk_choose_thread_count(kernel->threads, rk_estimate_entry_work(kernel, x) * BLOCK_ROWS * x.n);
  const rk_matrix workspaces = rk_new_matrix(BLOCK_ROWS * STRIP_COLS, thread_count);
  rk_clear_matrix(out);
  rk_clear_matrix(job.transposed_out);
  for (int offset = 0; 2 * offset <= block_count; offset++) {
    const int task_count = 2 * offset == block_count ? offset : block_count;
    RK_PARALLEL_FOR(thread_count)
    for (int block = 0; block < task_count; block++)
      add_block_pair(&job, block * BLOCK_ROWS, (block + offset) % block_count * BLOCK_ROWS,
                     store->values ? store->values + ((size_t)offset * block_count + block) *
                                                         BLOCK_ROWS * BLOCK_ROWS
                                   : rk_get_column(workspaces, rk_get_thread_index()));
    rk_poll_interrupt();
  }
  store->is_filled = store->values != NULL;
  for (int k = 0; k < v.cols; k++)
    for (int i = 0; i < x.n; i++)
      rk_get_column(out, k)[i] += rk_get_column(job.transposed_out, i)[k];
  rk_release_memory(mark);
}

void rk_kernel_normal_apply(rk_sample centres, rk_points x, const double *weights, const double *v,
                            double *values, double *out) {
  const int m = centres.x.n,
            strips_per_task = (int)ceil(SLAB_ENTRIES / m / SLAB_TASKS / STRIP_ROWS);
  const int thread_count =
      rk_choose_thread_count(centres.kernel.threads, (double)m * x.n * x.width);
  const void *mark = rk_mark_memory();
  const rk_matrix workspaces = rk_new_matrix(rk_pad_to_block(m), thread_count * STRIP_ROWS);
  const rk_matrix sums = rk_new_matrix(rk_pad_to_block(m), SLAB_TASKS);
  rk_clear_matrix(rk_wrap_matrix(out, m, 1));
  for (int slab = 0; slab < rk_ceil_div(x.n, STRIP_ROWS); slab += SLAB_TASKS * strips_per_task) {
    rk_clear_matrix(sums);
    RK_PARALLEL_FOR(thread_count)
    for (int task = 0; task < SLAB_TASKS; task++) {
      const int begin = slab + task * strips_per_task,
                end = rk_min(begin + strips_per_task, rk_ceil_div(x.n, STRIP_ROWS));
      for (int strip = begin; strip < end; strip++) {
        const int first = strip * STRIP_ROWS, count = rk_min(STRIP_ROWS, x.n - first);
        const rk_matrix k =
            rk_get_block(workspaces, 0, rk_get_thread_index() * STRIP_ROWS, m, count);
        double weighted[STRIP_ROWS];
        fill_region(&centres.kernel, centres.x, x, (rk_region){0, m, first, count}, k);
        for (int j = 0; j < count; j++) {
          values[first + j] = rk_inner_product(m, rk_get_column(k, j), v);
          weighted[j] = weights[first + j] * values[first + j];
        }
        rk_combine_columns(k, count, NULL, weighted, 1, rk_get_column(sums, task));
      }
    }
    for (int task = 1; task < SLAB_TASKS; task++)
      rk_axpy(m, 1, rk_get_column(sums, task), sums.data);
    rk_axpy(m, 1, sums.data, out);
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}
