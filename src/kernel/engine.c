/* Partitions a tile job at two levels. A slab is the work between two calls of R (an interrupt poll
 * or an external kernel); a task is the part of a slab that one thread computes. */
#include "kernel/kernel.h"
#include "simd/simd.h"

#include <math.h>
#include <string.h>

enum {
  TASK_COLS = 64,            /* a task that fills K writes whole columns, so no page is shared */
  TASK_ROWS = 128,           /* a task of K v owns whole rows, which fixes the order of summation */
  EXTERNAL_SLAB_SIZE = 1024, /* rows and columns per call of an R kernel function */
  PACK_PANEL_COLS = 16,      /* columns packed per pass, within the prefetcher's stream limit */
  PROFILE_WORK = 20,         /* approximate operations per evaluation of a profile */
  MIN_MIRROR_WIDTH = 24 /* coordinates from which copying an entry is faster than computing it */
};

rk_points rk_pack_points(rk_matrix x, int step) {
  const int n = rk_ceil_div(x.rows, step);
  double *packed = rk_allocate_doubles((size_t)rk_pad_to_block(n) * x.cols);
  for (int first_col = 0; first_col < x.cols; first_col += PACK_PANEL_COLS) {
    for (int first = 0; first < n; first += RK_POINT_BLOCK) {
      for (int d = first_col; d < rk_min(first_col + PACK_PANEL_COLS, x.cols); d++) {
        const double *source = rk_get_column(x, d) + (size_t)first * step;
        double *target = packed + rk_get_point_offset(first, x.cols) + (size_t)d * RK_POINT_BLOCK;
        if (step == 1 && n - first >= RK_POINT_BLOCK)
          memcpy(target, source, RK_POINT_BLOCK * sizeof(double));
        else
          for (int i = 0; i < RK_POINT_BLOCK; i++)
            target[i] = first + i < n ? source[(size_t)i * step] : 0;
      }
    }
  }
  return (rk_points){packed, n, x.cols};
}

rk_points rk_gather_points(rk_points x, int count, const int *index, double *packed) {
  for (int j = 0; j < rk_pad_to_block(count); j++) {
    const double *source = x.packed + rk_get_point_offset(index[rk_min(j, count - 1)], x.width);
    double *target = packed + rk_get_point_offset(j, x.width);
    for (int d = 0; d < x.width; d++) target[d * RK_POINT_BLOCK] = source[d * RK_POINT_BLOCK];
  }
  return (rk_points){packed, count, x.width};
}

double rk_estimate_entry_work(const rk_kernel *kernel, rk_points x) {
  return 3.0 * x.width + PROFILE_WORK * kernel->n_terms;
}

/* The job restricted to `subregion`, whose offsets are relative to job.region. */
static rk_tile_job restrict_job(rk_tile_job job, rk_region subregion) {
  job.region = (rk_region){job.region.row + subregion.row, subregion.rows,
                           job.region.col + subregion.col, subregion.cols};
  job.out += subregion.row + (job.vectors ? 0 : subregion.col * job.out_stride);
  if (job.vectors) job.v += subregion.col;
  if (job.external) job.external += subregion.row + subregion.col * job.external_stride;
  return job;
}

void rk_attach_external_values(const rk_kernel *kernel, rk_tile_job *slab) {
  const rk_region region = slab->region;
  const int stride = rk_pad_to_block(region.rows);
  const size_t size = (size_t)stride * region.cols;
  double *values = rk_allocate_zeros(size * kernel->n_external);
  for (int slot = 0; slot < kernel->n_external; slot++)
    kernel->fill(kernel->context, slot, region,
                 (rk_matrix){values + slot * size, region.rows, region.cols, stride});
  slab->external = values;
  slab->external_stride = stride;
  slab->external_size = size;
}

void rk_kernel_run_tiles(const rk_kernel *kernel, rk_tile_job slab) {
  slab.base_kernels = kernel->base_kernels;
  slab.terms = kernel->terms;
  slab.n_terms = kernel->n_terms;
  const int rows = slab.region.rows, cols = slab.region.cols;
  const bool by_rows = slab.vectors > 0 || cols < 2 * TASK_COLS;
  const int height = by_rows ? TASK_ROWS : rows, width = by_rows ? cols : TASK_COLS;
  const int task_count = by_rows ? rk_ceil_div(rows, height) : rk_ceil_div(cols, width);
  const int thread_count =
      rk_choose_thread_count(kernel->threads, rk_estimate_entry_work(kernel, slab.x) * rows * cols);
  const rk_simd *simd = rk_simd_get_current();
  if (thread_count == 1) {
    simd->compute_tile(&slab);
    return;
  }
  /* Concurrent tasks are `tasks_per_thread` apart, to avoid false sharing of `out`. */
  const int tasks_per_thread = rk_ceil_div(task_count, thread_count);
  RK_PARALLEL_FOR(thread_count)
  for (int iteration = 0; iteration < tasks_per_thread * thread_count; iteration++) {
    const int task = iteration % thread_count * tasks_per_thread + iteration / thread_count;
    if (task >= task_count) continue;
    const int row = by_rows ? task * height : 0, col = by_rows ? 0 : task * width;
    const rk_tile_job job = restrict_job(
        slab, (rk_region){row, rk_min(height, rows - row), col, rk_min(width, cols - col)});
    simd->compute_tile(&job);
  }
}

static void run_slab(const rk_kernel *kernel, rk_tile_job slab) {
  const void *mark = rk_mark_memory();
  if (kernel->n_external > 0) rk_attach_external_values(kernel, &slab);
  rk_kernel_run_tiles(kernel, slab);
  rk_release_memory(mark);
}

/* A slab's size in one dimension, for about `entries`: a multiple of `unit`, or `max_size`. */
static int choose_slab_size(double entries, int other_size, int unit, int max_size) {
  return (int)fmin(max_size, fmax(1, floor(entries / other_size / unit)) * unit);
}

static void run_job(const rk_kernel *kernel, rk_tile_job job) {
  const int rows = job.region.rows, cols = job.region.cols;
  if (rows == 0 || cols == 0) return;
  const double entries = RK_POLL_WORK / (rk_estimate_entry_work(kernel, job.x) + job.vectors);
  int height = choose_slab_size(entries, rk_min(cols, 2 * TASK_COLS), TASK_ROWS, rows);
  int width = choose_slab_size(entries, height, TASK_COLS, cols);
  if (kernel->n_external > 0) height = width = EXTERNAL_SLAB_SIZE;
  for (int row = 0; row < rows; row += rk_min(height, rows - row)) {
    for (int col = 0; col < cols; col += rk_min(width, cols - col)) {
      const rk_region subregion = {row, rk_min(height, rows - row), col, rk_min(width, cols - col)};
      run_slab(kernel, restrict_job(job, subregion));
      rk_poll_interrupt();
    }
  }
}

void rk_kernel_fill_block(const rk_kernel *kernel, rk_points x, rk_points z, int row, int col,
                          rk_matrix out) {
  run_job(kernel, (rk_tile_job){.x = x,
                                .z = z,
                                .region = {row, out.rows, col, out.cols},
                                .out = out.data,
                                .out_stride = out.stride});
}

void rk_kernel_fill_columns(const rk_kernel *kernel, rk_points x, rk_points z, int first,
                            rk_matrix out) {
  rk_kernel_fill_block(kernel, x, z, 0, first, out);
}

/* An external kernel identifies points by their index in x, so they cannot be repacked. */
void rk_kernel_gather_columns(const rk_kernel *kernel, rk_points x, const int *index,
                              rk_matrix out) {
  const void *mark = rk_mark_memory();
  double *packed = rk_allocate_doubles((size_t)rk_pad_to_block(out.cols) * x.width);
  if (kernel->n_external == 0)
    rk_kernel_fill_columns(kernel, x, rk_gather_points(x, out.cols, index, packed), 0, out);
  else
    for (int j = 0; j < out.cols; j++)
      rk_kernel_fill_columns(kernel, x, x, index[j], rk_get_block(out, 0, j, out.rows, 1));
  rk_release_memory(mark);
}

void rk_kernel_fill_lower(const rk_kernel *kernel, rk_points x, rk_matrix out) {
  const int panel = 4 * TASK_COLS;
  for (int first = 0; first < x.n; first += panel) {
    const int remaining = x.n - first;
    run_job(kernel, (rk_tile_job){.x = x,
                                  .z = x,
                                  .region = {first, remaining, first, rk_min(panel, remaining)},
                                  .lower = true,
                                  .out = rk_get_column(out, first) + first,
                                  .out_stride = out.stride});
  }
}

void rk_kernel_fill_symmetric(const rk_kernel *kernel, rk_points x, rk_matrix out) {
  if (x.width < MIN_MIRROR_WIDTH || kernel->n_external > 0) {
    rk_kernel_fill_columns(kernel, x, x, 0, out);
    return;
  }
  rk_kernel_fill_lower(kernel, x, out);
  rk_mirror_lower(out, kernel->threads);
}

void rk_kernel_fill_pairs(const rk_kernel *kernel, rk_points x, rk_points z, double *out) {
  double values[RK_POINT_BLOCK * RK_POINT_BLOCK];
  for (int first = 0; first < x.n; first += RK_POINT_BLOCK) {
    const int size = rk_min(RK_POINT_BLOCK, x.n - first);
    const rk_matrix block = rk_wrap_matrix(values, size, size);
    rk_kernel_fill_block(kernel, x, z, first, first, block);
    for (int i = 0; i < size; i++) out[first + i] = rk_get_column(block, i)[i];
  }
}

void rk_kernel_fill_diagonal(const rk_kernel *kernel, rk_points x, double *out) {
  rk_kernel_fill_pairs(kernel, x, x, out);
}

/* out = K v for the job's K, which has a column for each row of v. */
static void apply_job(const rk_kernel *kernel, rk_tile_job job, rk_matrix v, rk_matrix out) {
  rk_clear_matrix(out);
  if (v.cols == 0) return;
  job.region = (rk_region){0, out.rows, 0, v.rows};
  job.v = v.data;
  job.v_stride = v.stride;
  job.vectors = v.cols;
  job.out = out.data;
  job.out_stride = out.stride;
  run_job(kernel, job);
}

void rk_kernel_apply(const rk_kernel *kernel, rk_points x, rk_points z, rk_matrix v,
                     rk_matrix out) {
  apply_job(kernel, (rk_tile_job){.x = x, .z = z}, v, out);
}

rk_matrix rk_new_padded_matrix(int rows, int cols) {
  const rk_matrix a = rk_new_matrix(rk_pad_to_block(rows), cols);
  rk_clear_matrix(rk_get_block(a, rows, 0, a.rows - rows, cols));
  return rk_get_block(a, 0, 0, rows, cols);
}

/* A is passed to the tile routine as the attached values of an external base kernel. */
void rk_stored_apply(rk_matrix a, rk_matrix v, int threads, rk_matrix out) {
  const rk_base_kernel base_kernel = {.profile =
                                          rk_find_profile(rk_simd_get_current(), "external")};
  const rk_term term = {1, 1, (const int[]){0}};
  const rk_kernel kernel = {
      .base_kernels = &base_kernel, .terms = &term, .n_terms = 1, .threads = threads};
  apply_job(&kernel, (rk_tile_job){.external = a.data, .external_stride = a.stride}, v, out);
}
