/* The matrix product of product.h. A panel of A is packed into the L1 cache, and a register-blocked
 * micro-kernel multiplies it by PANEL_COLS columns of B at a time. */
#include "simd/product.h"
#include "simd/tile.h"
#include "simd/vector.h"

enum {
  PANEL_VECTORS = 3,
  PANEL_ROWS = PANEL_VECTORS * RK_LANES,
  PANEL_COLS = RK_LANES > 4 ? 8 : 4, /* AVX-512 has twice the registers */
  NARROW_COLS = 4,                   /* of the last tile in a row, if it needs no more */
  PANEL_DEPTH = 192
};

/* Start loading the cache lines of PANEL_ROWS entries that a later panel will use. The address may
 * lie beyond its matrix, so it is formed as an integer. */
RK_INLINE void prefetch_ahead(const double *entries) {
  RK_UNROLL
  for (int i = PANEL_ROWS; i < 2 * PANEL_ROWS; i += RK_LINE_DOUBLES) {
    const uintptr_t address = (uintptr_t)entries + i * sizeof(double);
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
  }
}

RK_INLINE void pack_panel(const rk_product_job *job, int i, int first, int depth, vec *panel) {
  const int rows = rk_min(PANEL_ROWS, job->rows - i);
  const double *a = job->a + i * job->a_row_step + first * job->a_depth_step;
  if (job->a_row_step == 1 && rows == PANEL_ROWS && !job->weights) {
    for (int k = 0; k < depth; k++, a += job->a_depth_step, panel += PANEL_VECTORS) {
      RK_UNROLL
      for (int v = 0; v < PANEL_VECTORS; v++) panel[v] = vec_load(a + v * RK_LANES) * job->factor;
    }
    return;
  }
  for (int k = 0; k < depth; k++, a += job->a_depth_step, panel += PANEL_VECTORS) {
    const double factor = job->weights ? job->factor * job->weights[first + k] : job->factor;
    RK_UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++) {
      vec entries = {0};
      if (job->a_row_step == 1) {
        entries = vec_load_some(a + v * RK_LANES, rows - v * RK_LANES);
      } else {
        RK_UNROLL
        for (int lane = 0; lane < RK_LANES; lane++)
          entries[lane] = a[rk_min(v * RK_LANES + lane, rows - 1) * job->a_row_step];
      }
      panel[v] = entries * factor;
    }
  }
}

/* The micro-kernel, on a tile of `cols` columns, which is a constant at each call. Those past
 * `region.cols` repeat the last one, and are not stored. */
RK_INLINE void multiply_panel(const rk_product_job *job, const vec *panel, rk_region region,
                              int first, int depth, int cols) {
  const double *b[PANEL_COLS];
  double *c = job->c + region.row + region.col * job->c_stride;
  vec sum[PANEL_COLS][PANEL_VECTORS];
  RK_UNROLL
  for (int j = 0; j < cols; j++) {
    b[j] = job->b + first + (region.col + rk_min(j, region.cols - 1)) * job->b_stride;
    prefetch_ahead(c + rk_min(j, region.cols - 1) * job->c_stride);
    RK_UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++) sum[j][v] = vec_all(0);
  }
  for (int k = 0; k < depth; k++, panel += PANEL_VECTORS) {
    RK_UNROLL
    for (int j = 0; j < cols; j++) {
      RK_UNROLL
      for (int v = 0; v < PANEL_VECTORS; v++) sum[j][v] += panel[v] * b[j][k];
    }
  }
  RK_UNROLL
  for (int j = 0; j < cols; j++) {
    RK_UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++) {
      const int rows_left = region.rows - v * RK_LANES;
      if (j >= region.cols || rows_left <= 0) continue;
      double *out = c + j * job->c_stride + v * RK_LANES;
      vec_store_some(out, vec_load_some(out, rows_left) + sum[j][v], rows_left);
    }
  }
}

static RK_TARGET void add_product(const rk_product_job *arguments) {
  const rk_product_job job = *arguments;
  vec panel[PANEL_DEPTH * PANEL_VECTORS] __attribute__((aligned(sizeof(vec))));
  const int max_depth = rk_min(job.depth, job.cols + job.band);
  for (int first = 0; first < max_depth; first += PANEL_DEPTH) {
    const int depth = rk_min(PANEL_DEPTH, max_depth - first);
    for (int i = 0; i < job.rows; i += PANEL_ROWS) {
      const int rows = rk_min(PANEL_ROWS, job.rows - i);
      const int cols = rk_min(job.cols, i + rows + job.above);
      if (cols <= 0) continue;
      pack_panel(&job, i, first, depth, panel);
      for (int j = 0; j < cols; j += PANEL_COLS) {
        const int nonzero_depth = rk_min(depth, j + PANEL_COLS + job.band - first);
        const rk_region region = {i, rows, j, rk_min(PANEL_COLS, cols - j)};
        if (nonzero_depth <= 0) continue;
        if (rows == PANEL_ROWS && region.cols == PANEL_COLS)
          multiply_panel(&job, panel, (rk_region){i, PANEL_ROWS, j, PANEL_COLS}, first,
                         nonzero_depth, PANEL_COLS);
        else if (region.cols <= NARROW_COLS)
          multiply_panel(&job, panel, region, first, nonzero_depth, NARROW_COLS);
        else
          multiply_panel(&job, panel, region, first, nonzero_depth, PANEL_COLS);
      }
    }
  }
}
