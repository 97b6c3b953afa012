/* Two-sided Householder transformations of a symmetric matrix, in blocks of reflectors.
 *
 * For Q = I - V T V' and Y = A V,
 *
 *     Q'A Q = A - V W' - W V',    W = Y T - V T'(V'Y) T / 2.
 *
 * One pass over A subtracts one block's update and forms the next block's Y. */
#include "dense/dense.h"

#include <math.h>

enum {
  BLOCK_COLS = RK_BANDWIDTH,
  TILE_ROWS = 2 * RK_PRODUCT_ROWS, /* a tile is used three times while it is in the L2 cache */
  TILE_COLS = 192,
  ROWS_PER_TASK_PAIR = 1024, /* each task adds a partial sum of Y, so there are few */
  MAX_TASKS = 16
};

/* A block of `count` reflectors, with a row for each of A's. Only the rows that it acts on are set.
 */
typedef struct {
  int count;
  rk_matrix left;  /* [V W], or [V Y] until complete_block() */
  rk_matrix right; /* [W V]' */
} reflector_block;

typedef struct {
  rk_matrix a;
  int threads;
  reflector_block pending, next; /* the update to subtract, and the block whose Y to form */
  rk_matrix partial_sums;        /* BLOCK_COLS columns for each task */
} similarity;

static int count_tasks(int rows) {
  return rk_min(2 * rk_ceil_div(rows, ROWS_PER_TASK_PAIR), MAX_TASKS);
}

static similarity new_similarity(rk_matrix a, int max_count, int threads) {
  const int n = a.rows;
  return (similarity){a,
                      threads,
                      {0, rk_dense_new_matrix(n, 2 * max_count), rk_new_matrix(2 * max_count, n)},
                      {0, rk_dense_new_matrix(n, 2 * max_count), rk_new_matrix(2 * max_count, n)},
                      rk_dense_new_matrix(n, max_count * count_tasks(n))};
}

/* One half of `left` or of `right`, for `size` of A's rows from `first` on. */
static rk_matrix get_left(const reflector_block *block, int half, int first, int size) {
  return rk_get_block(block->left, first, half * block->count, size, block->count);
}

static rk_matrix get_right(const reflector_block *block, int half, int first, int size) {
  return rk_get_block(block->right, half * block->count, first, block->count, size);
}

static void update_region(const similarity *state, rk_region region) {
  const int depth = 2 * state->pending.count;
  rk_dense_add_product(-1, rk_get_block(state->pending.left, region.row, 0, region.rows, depth),
                       rk_get_block(state->pending.right, 0, region.col, depth, region.cols),
                       region.row - region.col,
                       rk_get_block(state->a, region.row, region.col, region.rows, region.cols));
}

/* Add a tile's product with V to `sum`, and its transpose's to the W' half of next.right. A tile
 * that reaches the diagonal ends in a square, which is made symmetric and counted once. */
static void multiply_tile(const similarity *state, rk_region tile, rk_matrix sum) {
  const reflector_block *next = &state->next;
  const int off_diagonal_cols = rk_min(tile.cols, tile.row - tile.col);
  const rk_matrix a = rk_get_block(state->a, tile.row, tile.col, tile.rows, tile.cols);
  if (off_diagonal_cols < tile.cols)
    rk_mirror_lower(rk_get_block(a, 0, off_diagonal_cols, tile.rows, tile.rows), 1);
  rk_dense_add_product(1, a, get_left(next, 0, tile.col, tile.cols), next->count,
                       rk_get_block(sum, tile.row, 0, tile.rows, next->count));
  rk_dense_add_product(1, get_right(next, 1, tile.row, tile.rows), a, tile.cols,
                       get_right(next, 0, tile.col, off_diagonal_cols));
}

/* The first column of a task, among those that share the triangle from `first` on equally. */
static int get_task_start(int first, int n, int task) {
  const int size = n - first;
  const double fraction = 1 - sqrt(1 - (double)task / count_tasks(size));
  return fraction == 1 ? n
                       : rk_min(first + TILE_ROWS * (int)lround(fraction * size / TILE_ROWS), n);
}

static rk_matrix get_partial_sum(const similarity *state, int task) {
  return rk_get_block(state->partial_sums, 0, task * state->next.count, state->a.rows,
                      state->next.count);
}

static void run_task(const similarity *state, int first, int task) {
  const int n = state->a.rows;
  const int start = get_task_start(first, n, task), end = get_task_start(first, n, task + 1);
  const rk_matrix sum = get_partial_sum(state, task);
  rk_clear_matrix(rk_get_block(sum, start, 0, n - start, sum.cols));
  rk_clear_matrix(get_right(&state->next, 0, start, end - start));
  for (int col = start; col < end; col += TILE_COLS) {
    for (int row = col; row < n; row += TILE_ROWS) {
      const int rows = rk_min(TILE_ROWS, n - row);
      const rk_region tile = {row, rows, col, rk_min(rk_min(end, row + rows) - col, TILE_COLS)};
      update_region(state, tile);
      if (sum.cols > 0) multiply_tile(state, tile, sum);
    }
  }
}

/* The pass over A's rows and columns from `first` on, given V in next.left. */
static void run_pass(const similarity *state, int first) {
  const reflector_block *next = &state->next;
  const int n = state->a.rows, size = n - first, task_count = count_tasks(size);
  const int thread_count = rk_choose_thread_count(state->threads, 2.0 * BLOCK_COLS * size * size);
  rk_dense_transpose(get_left(next, 0, first, size), get_right(next, 1, first, size));
  RK_PARALLEL_FOR(thread_count)
  for (int task = 0; task < task_count; task++) run_task(state, first, task);
  for (int task = 0; task < task_count; task++) {
    const int start = get_task_start(first, n, task);
    const int rows = get_task_start(first, n, task + 1) - start;
    const rk_matrix y = get_left(next, 1, start, rows);
    rk_dense_transpose(get_right(next, 0, start, rows), y);
    for (int earlier = 0; earlier <= task; earlier++)
      for (int j = 0; j < y.cols; j++)
        rk_axpy(rows, 1, rk_get_column(get_partial_sum(state, earlier), j) + start,
                rk_get_column(y, j));
  }
  rk_poll_interrupt();
}

/* The T of H_1 ... H_count = I - V T V', as in dlarft, from `gram` = V'V. `t` is 0 on entry. */
static void build_triangular_factor(rk_matrix gram, const double *tau, rk_matrix t) {
  for (int j = 0; j < t.cols; j++) {
    for (int k = 0; k < j; k++)
      rk_axpy(k + 1, -tau[j] * rk_get_column(gram, j)[k], rk_get_column(t, k), rk_get_column(t, j));
    rk_get_column(t, j)[j] = tau[j];
  }
}

/* Replace Y by W, for Q'A Q under RK_TRANSPOSE and otherwise for Q A Q', and make the block the
 * pending one. */
static void complete_block(similarity *state, int first, const double *tau,
                           rk_transpose transpose) {
  const reflector_block block = state->next;
  const int size = state->a.rows - first, count = block.count;
  double storage[6][BLOCK_COLS * BLOCK_COLS] = {{0}};
  const rk_matrix products = rk_wrap_matrix(storage[0], count, 2 * count);     /* V'[V Y] */
  const rk_matrix coefficients = rk_wrap_matrix(storage[2], 2 * count, count); /* of [V Y] in W */
  const rk_matrix t = rk_get_block(coefficients, count, 0, count, count);
  const rk_matrix t_transposed = rk_wrap_matrix(storage[4], count, count);
  const rk_matrix half_product = rk_wrap_matrix(storage[5], count, count);
  const rk_matrix both = rk_get_block(block.left, first, 0, size, 2 * count);
  rk_dense_add_product(1, get_right(&block, 1, first, size), both, 2 * count, products);
  const bool is_transposed = transpose == RK_TRANSPOSE;
  build_triangular_factor(products, tau, is_transposed ? t : t_transposed);
  rk_dense_transpose(is_transposed ? t : t_transposed, is_transposed ? t_transposed : t);
  rk_dense_add_product(0.5, rk_get_block(products, 0, count, count, count), t, count, half_product);
  rk_dense_add_product(-1, t_transposed, half_product, count,
                       rk_get_block(coefficients, 0, 0, count, count));
  for (int row = 0; row < size; row += TILE_COLS) {
    const int rows = rk_min(TILE_COLS, size - row);
    const rk_matrix w = rk_get_block(state->partial_sums, first + row, 0, rows, count);
    rk_clear_matrix(w);
    rk_dense_add_product(1, rk_get_block(both, row, 0, rows, both.cols), coefficients, count, w);
    rk_copy_matrix(w, get_left(&block, 1, first + row, rows));
    rk_dense_transpose(w, get_right(&block, 0, first + row, rows));
  }
  state->next = state->pending;
  state->next.count = 0;
  state->pending = block;
}

/* Subtract the pending update from A's rows and columns from `first` on, and replace it by that of
 * some reflectors. Reflector j is 1 in row `offset + j` of those, and `factors` has the rest. */
static void advance_block(similarity *state, int first, int offset, rk_qr reflectors,
                          rk_transpose transpose) {
  state->next.count = reflectors.factors.cols;
  const rk_matrix v = get_left(&state->next, 0, first, reflectors.factors.rows);
  rk_copy_matrix(reflectors.factors, v);
  for (int j = 0; j < v.cols; j++)
    for (int i = 0; i <= offset + j; i++) rk_get_column(v, j)[i] = i == offset + j;
  run_pass(state, first);
  complete_block(state, first, reflectors.tau, transpose);
}

void rk_dense_rotate(rk_qr qr, rk_transpose transpose, int threads, rk_matrix a) {
  const int total = qr.factors.cols, block_count = rk_ceil_div(total, BLOCK_COLS);
  if (total == 0) return;
  const void *mark = rk_mark_memory();
  similarity state = new_similarity(a, rk_min(BLOCK_COLS, total), threads);
  for (int step = 0; step < block_count; step++) {
    const int col = BLOCK_COLS * (transpose == RK_TRANSPOSE ? step : block_count - 1 - step);
    const rk_matrix factors =
        rk_get_block(qr.factors, 0, col, a.rows, rk_min(BLOCK_COLS, total - col));
    advance_block(&state, 0, col, (rk_qr){factors, qr.tau + col}, transpose);
  }
  run_pass(&state, 0);
  rk_release_memory(mark);
}

/* Overwrite x with H x, for the reflector in column j of `qr`. */
static void apply_reflector(rk_qr qr, int j, double *x) {
  const int length = qr.factors.rows - j - 1;
  const double *tail = rk_get_column(qr.factors, j) + j + 1;
  const double factor = -qr.tau[j] * (x[j] + rk_inner_product(length, tail, x + j + 1));
  x[j] += factor;
  rk_axpy(length, factor, tail, x + j + 1);
}

/* The QR factorization of a panel, which may be wider than it is tall. */
static rk_qr factor_panel(rk_matrix panel, double *tau) {
  const rk_qr qr = {rk_get_block(panel, 0, 0, panel.rows, rk_min(panel.rows, panel.cols)), tau};
  for (int j = 0; j < panel.cols; j++) {
    double *column = rk_get_column(panel, j);
    for (int k = 0; k < rk_min(j, panel.rows); k++) apply_reflector(qr, k, column);
    if (j < panel.rows) tau[j] = rk_make_reflector(panel.rows - j, column + j);
  }
  return qr;
}

rk_band rk_reduce_to_band(rk_matrix a, int threads) {
  const int n = a.rows, count = rk_max(n - RK_BANDWIDTH, 0);
  const rk_band band = {rk_new_zero_matrix(RK_BANDWIDTH + 1, n),
                        {rk_get_block(a, n - count, 0, count, count), rk_allocate_doubles(count)}};
  const void *mark = rk_mark_memory();
  similarity state = new_similarity(a, BLOCK_COLS, threads);
  for (int col = 0; col < n; col += BLOCK_COLS) {
    const int width = rk_min(BLOCK_COLS, n - col), first = col + width;
    update_region(&state, (rk_region){col, n - col, col, width});
    if (first == n) break;
    const rk_qr qr =
        factor_panel(rk_get_block(a, first, col, n - first, width), band.reflectors.tau + col);
    advance_block(&state, first, 0, qr, RK_TRANSPOSE);
  }
  rk_release_memory(mark);
  for (int j = 0; j < n; j++)
    for (int k = 0; k <= RK_BANDWIDTH && j + k < n; k++)
      rk_get_column(band.entries, j)[k] = rk_get_column(a, j)[j + k];
  return band;
}

void rk_band_apply(rk_band band, rk_transpose transpose, int threads, rk_matrix x) {
  const int count = band.reflectors.factors.cols;
  const int thread_count = rk_choose_thread_count(threads, 4.0 * count * count * x.cols);
  const int width = rk_max(rk_ceil_div(x.cols, thread_count), 1);
  RK_PARALLEL_FOR(thread_count)
  for (int first = 0; first < x.cols; first += width)
    for (int k = 0; k < count; k++)
      for (int j = first; j < rk_min(first + width, x.cols); j++)
        apply_reflector(band.reflectors, transpose == RK_TRANSPOSE ? k : count - 1 - k,
                        rk_get_column(x, j) + RK_BANDWIDTH);
}
