/* Each thread computes the shared metrics of one block once, and reuses them from its CPU cache for
 * every matrix of the batch. */
#include "kernel/batch.h"

#include <math.h>

enum { BLOCK_ROWS = 64, BLOCK_COLS = 256, BLOCK_SIZE = BLOCK_ROWS * BLOCK_COLS };

static void apply_block(const rk_batch *batch, rk_region block, double *metrics, rk_matrix v,
                        rk_matrix out) {
  rk_kernel shared = batch->shared, kernel = batch->kernel;
  shared.threads = kernel.threads = shared.n_terms = 1;
  for (int t = 0; t < batch->shared.n_terms; t++, shared.terms++)
    rk_kernel_run_tiles(&shared, (rk_tile_job){.x = batch->common.x,
                                               .z = batch->common.z,
                                               .region = block,
                                               .out = metrics + (size_t)t * BLOCK_SIZE,
                                               .out_stride = BLOCK_ROWS});
  for (int k = 0; k < batch->count; k++)
    rk_kernel_run_tiles(&kernel, (rk_tile_job){.x = batch->own[k].x,
                                               .z = batch->own[k].z,
                                               .region = block,
                                               .external = metrics,
                                               .external_stride = BLOCK_ROWS,
                                               .external_size = BLOCK_SIZE,
                                               .v = v.data + block.col,
                                               .v_stride = v.stride,
                                               .vectors = v.cols,
                                               .out = rk_get_column(out, k * v.cols) + block.row,
                                               .out_stride = out.stride});
}

void rk_batch_apply(const rk_batch *batch, rk_matrix v, rk_matrix out) {
  rk_clear_matrix(out);
  if (out.cols == 0) return;
  const double entry_work = rk_estimate_entry_work(&batch->shared, batch->common.x) +
                            batch->count * rk_estimate_entry_work(&batch->kernel, batch->own->x) +
                            out.cols;
  const int thread_count =
      rk_choose_thread_count(batch->kernel.threads, entry_work * out.rows * v.rows);
  const int task_count = rk_ceil_div(out.rows, BLOCK_ROWS);
  const int tasks_per_poll = thread_count * (int)ceil(RK_POLL_WORK / BLOCK_SIZE / entry_work);
  const size_t workspace_size = (size_t)batch->shared.n_terms * BLOCK_SIZE;
  const void *mark = rk_mark_memory();
  double *metrics = rk_allocate_zeros(thread_count * workspace_size);
  for (int col = 0; col < v.rows; col += rk_min(BLOCK_COLS, v.rows - col)) {
    for (int first = 0; first < task_count; first += tasks_per_poll) {
      const int last = rk_min(first + tasks_per_poll, task_count);
      RK_PARALLEL_FOR(thread_count)
      for (int task = first; task < last; task++) {
        const int row = task * BLOCK_ROWS;
        const rk_region block = {row, rk_min(BLOCK_ROWS, out.rows - row), col,
                                 rk_min(BLOCK_COLS, v.rows - col)};
        apply_block(batch, block, metrics + rk_get_thread_index() * workspace_size, v, out);
      }
      rk_poll_interrupt();
    }
  }
  rk_release_memory(mark);
}
