/* The blocked Cholesky factorization, and solves with its factor. */
#include "dense/dense.h"

#include <math.h>
#include <string.h>

enum {
  PANEL_COLS = 192,                /* the depth of a product, which the L1 cache limits */
  LEAF_COLS = 16,                  /* columns that are eliminated one at a time */
  TASK_ROWS = 4 * RK_PRODUCT_ROWS, /* of a triangular solve with many right-hand sides */
  UPDATE_ROWS = 4 * TASK_ROWS,     /* of a task in the trailing update */
};

void rk_dense_transpose(rk_matrix a, rk_matrix out) {
  for (int first = 0; first < a.rows; first += RK_LINE_DOUBLES) {
    const int end = rk_min(first + RK_LINE_DOUBLES, a.rows);
    for (int j = 0; j < a.cols; j++)
      for (int i = first; i < end; i++) rk_get_column(out, i)[j] = rk_get_column(a, j)[i];
  }
}

/* column = (column - known * coefficients) / pivot, for at most LEAF_COLS `known` columns. */
static void substitute_column(rk_matrix known, const double *coefficients, double pivot,
                              double *column) {
  const double inverse_pivot = -1 / pivot;
  double factors[LEAF_COLS];
  for (int k = 0; k < known.cols; k++) factors[k] = coefficients[k] * inverse_pivot;
  RK_OPENMP(omp simd)
  for (int i = 0; i < known.rows; i++) column[i] *= -inverse_pivot;
  rk_simd_get_current()->combine_columns(known.rows, known.data, known.stride, known.cols, NULL,
                                         factors, column);
}

/* Overwrite X with X U^-1, for an upper triangular U. */
static void solve_upper(rk_matrix u, rk_matrix x) {
  for (int first = 0; first < x.cols; first += LEAF_COLS) {
    const int width = rk_min(LEAF_COLS, x.cols - first);
    rk_dense_add_product(-1, rk_get_block(x, 0, 0, x.rows, first),
                         rk_get_block(u, 0, first, first, width), width,
                         rk_get_block(x, 0, first, x.rows, width));
    for (int j = first; j < first + width; j++)
      substitute_column(rk_get_block(x, 0, first, x.rows, j - first), rk_get_column(u, j) + first,
                        rk_get_column(u, j)[j], rk_get_column(x, j));
  }
}

/* Subtract the terms of X L that involve the columns of X from `end` on, from `first` to `end`. */
static void subtract_later_columns(rk_matrix l, int first, int end, rk_matrix x) {
  if (end == x.cols) return;
  rk_dense_add_product(-1, rk_get_block(x, 0, end, x.rows, x.cols - end),
                       rk_get_block(l, end, first, x.cols - end, end - first), end - first,
                       rk_get_block(x, 0, first, x.rows, end - first));
}

/* Overwrite X with X L^-1, by panels from the last and by leaves within each. */
static void solve_lower(rk_matrix l, rk_matrix x) {
  for (int panel_end = x.cols; panel_end > 0; panel_end -= PANEL_COLS) {
    const int panel_first = rk_max(panel_end - PANEL_COLS, 0);
    subtract_later_columns(l, panel_first, panel_end, x);
    for (int end = panel_end; end > panel_first; end -= LEAF_COLS) {
      const int first = rk_max(end - LEAF_COLS, panel_first);
      subtract_later_columns(l, first, end, rk_get_block(x, 0, 0, x.rows, panel_end));
      for (int j = end - 1; j >= first; j--)
        substitute_column(rk_get_block(x, 0, j + 1, x.rows, end - j - 1),
                          rk_get_column(l, j) + j + 1, rk_get_column(l, j)[j], rk_get_column(x, j));
    }
  }
}

/* The left-looking factorization of a diagonal block, which also writes L' to `u`. */
static bool factor_block(rk_matrix a, rk_matrix u) {
  for (int first = 0; first < a.cols; first += LEAF_COLS) {
    const int width = rk_min(LEAF_COLS, a.cols - first), height = a.rows - first;
    rk_dense_add_product(-1, rk_get_block(a, first, 0, height, first),
                         rk_get_block(u, 0, first, first, width), 0,
                         rk_get_block(a, first, first, height, width));
    for (int j = first; j < first + width; j++) {
      double *column = rk_get_column(a, j), *row = rk_get_column(u, j), square = column[j];
      for (int k = first; k < j; k++) square -= row[k] * row[k];
      if (!(square > 0)) return false;
      column[j] = sqrt(square);
      substitute_column(rk_get_block(a, j + 1, first, a.rows - j - 1, j - first), row + first,
                        column[j], column + j + 1);
      for (int i = j; i < a.rows; i++) rk_get_column(u, i)[j] = column[i];
    }
  }
  return true;
}

/* Complete a `panel` of L below the diagonal block U', and subtract its outer product from the
 * `trailing` matrix. `transposed` is workspace for the panel's transpose. */
static void eliminate_panel(rk_matrix u, rk_matrix panel, rk_matrix transposed, int threads,
                            rk_matrix trailing) {
  const int n = panel.rows, depth = panel.cols;
  const int thread_count = rk_choose_thread_count(threads, (double)n * depth * (n + depth) / 2);
  RK_PARALLEL_FOR(thread_count)
  for (int row = 0; row < n; row += TASK_ROWS) {
    const rk_matrix rows = rk_get_block(panel, row, 0, rk_min(TASK_ROWS, n - row), depth);
    solve_upper(u, rows);
    rk_dense_transpose(rows, rk_get_block(transposed, 0, row, depth, rows.rows));
  }
  const int row_tasks = rk_ceil_div(n, UPDATE_ROWS);
  RK_PARALLEL_FOR(thread_count)
  for (int task = 0; task < row_tasks * rk_ceil_div(n, PANEL_COLS); task++) {
    const int col = task / row_tasks * PANEL_COLS, row = col + task % row_tasks * UPDATE_ROWS;
    const int rows = rk_min(UPDATE_ROWS, n - row), cols = rk_min(PANEL_COLS, n - col);
    if (rows <= 0) continue;
    rk_dense_add_product(-1, rk_get_block(panel, row, 0, rows, depth),
                         rk_get_block(transposed, 0, col, depth, cols), row - col,
                         rk_get_block(trailing, row, col, rows, cols));
  }
}

rk_status rk_dense_cholesky(rk_matrix a, int threads) {
  const void *mark = rk_mark_memory();
  const rk_matrix transposed = rk_dense_new_matrix(rk_min(PANEL_COLS, a.rows), a.rows);
  bool is_definite = true;
  for (int first = 0; is_definite && first < a.rows; first += PANEL_COLS) {
    const int width = rk_min(PANEL_COLS, a.rows - first), end = first + width, rest = a.rows - end;
    const rk_matrix u = rk_get_block(transposed, 0, 0, width, width);
    is_definite = factor_block(rk_get_block(a, first, first, width, width), u);
    if (is_definite && rest > 0)
      eliminate_panel(u, rk_get_block(a, end, first, rest, width),
                      rk_get_block(transposed, 0, width, width, rest), threads,
                      rk_get_block(a, end, end, rest, rest));
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
  return is_definite ? RK_OK : RK_SINGULAR;
}

void rk_dense_invert_upper(rk_matrix u, int threads, rk_matrix out) {
  const int n = u.rows, thread_count = rk_choose_thread_count(threads, (double)n * n * n / 6);
  const int batch_rows = 4 * thread_count * TASK_ROWS;
  rk_clear_matrix(out);
  for (int i = 0; i < n; i++) rk_get_column(out, i)[i] = 1;
  for (int batch = 0; batch < n; batch += batch_rows) {
    const int end = rk_min(batch + batch_rows, n);
    RK_PARALLEL_FOR(thread_count)
    for (int first = batch; first < end; first += TASK_ROWS)
      solve_upper(rk_get_block(u, first, first, n - first, n - first),
                  rk_get_block(out, first, first, rk_min(TASK_ROWS, n - first), n - first));
    rk_poll_interrupt();
  }
}

/* The block of right-hand sides that one product updates. */
enum { SOLVE_ROWS = RK_PRODUCT_ROWS, SOLVE_COLS = 96 };

/* Overwrite X with L^-1 X, by leaves of rows. */
static void substitute_forward(rk_matrix l, rk_matrix x) {
  for (int first = 0; first < x.rows; first += SOLVE_ROWS) {
    const int end = rk_min(first + SOLVE_ROWS, x.rows);
    if (first > 0)
      rk_dense_add_product(-1, rk_get_block(l, first, 0, end - first, first),
                           rk_get_block(x, 0, 0, first, x.cols), x.cols,
                           rk_get_block(x, first, 0, end - first, x.cols));
    for (int j = first; j < end; j++) {
      const double *column = rk_get_column(l, j);
      for (int k = 0; k < x.cols; k++) {
        double *solution = rk_get_column(x, k);
        const double value = solution[j] /= column[j];
        for (int i = j + 1; i < end; i++) solution[i] -= value * column[i];
      }
    }
  }
}

void rk_dense_solve_lower(rk_matrix l, int threads, rk_matrix x) {
  const int thread_count = rk_choose_thread_count(threads, (double)x.rows * x.rows * x.cols / 2);
  const int batch_cols = thread_count * SOLVE_COLS;
  for (int batch = 0; batch < x.cols; batch += batch_cols) {
    const int end = rk_min(batch + batch_cols, x.cols);
    RK_PARALLEL_FOR(thread_count)
    for (int first = batch; first < end; first += SOLVE_COLS)
      substitute_forward(l, rk_get_block(x, 0, first, x.rows, rk_min(SOLVE_COLS, end - first)));
    rk_poll_interrupt();
  }
}

/* Threads would meet at a barrier after every few columns, which costs more than they save. */
void rk_dense_solve(rk_matrix l, double *x) {
  const rk_simd *simd = rk_simd_get_current();
  const int n = l.rows;
  for (int first = 0; first < n; first += LEAF_COLS) {
    const int end = rk_min(first + LEAF_COLS, n);
    double negated[LEAF_COLS];
    for (int j = first; j < end; j++) {
      const double *column = rk_get_column(l, j);
      x[j] /= column[j];
      negated[j - first] = -x[j];
      for (int i = j + 1; i < end; i++) x[i] -= x[j] * column[i];
    }
    simd->combine_columns(n - end, rk_get_column(l, first) + end, l.stride, end - first, NULL,
                          negated, x + end);
  }
  for (int j = n - 1; j >= 0; j--) {
    const double *column = rk_get_column(l, j);
    x[j] = (x[j] - simd->dot(n - j - 1, column + j + 1, x + j + 1)) / column[j];
  }
}

/* Overwrite X, of at most TASK_ROWS rows, with X Q'. */
static void rotate_rows(rk_qr qr, rk_matrix x) {
  for (int k = qr.factors.cols - 1; k >= 0; k--) {
    const double *reflector = rk_get_column(qr.factors, k);
    const rk_matrix rest = rk_get_block(x, 0, k + 1, x.rows, x.cols - k - 1);
    double product[TASK_ROWS];
    memcpy(product, rk_get_column(x, k), x.rows * sizeof(double));
    rk_combine_columns(rest, rest.cols, NULL, reflector + k + 1, 1, product);
    for (int j = k; j < x.cols; j++)
      rk_axpy(x.rows, -qr.tau[k] * (j == k ? 1 : reflector[j]), product, rk_get_column(x, j));
  }
}

/* Write the squared column norms of x.rows rows of L^-1 Q2', from row `first` on. */
static void sum_inverse_rows(rk_matrix l, rk_qr qr, int first, rk_matrix x, double *sums) {
  const int offset = qr.factors.cols;
  rk_clear_matrix(x);
  for (int i = 0; i < x.rows; i++) rk_get_column(x, offset + first + i)[i] = 1;
  solve_lower(l, rk_get_block(x, 0, offset, x.rows, first + x.rows));
  rotate_rows(qr, x);
  for (int j = 0; j < x.cols; j++)
    sums[j] = rk_inner_product(x.rows, rk_get_column(x, j), rk_get_column(x, j));
}

void rk_dense_compute_inverse_diagonal(rk_matrix l, rk_qr qr, int threads, double *out) {
  const void *mark = rk_mark_memory();
  const int n = l.rows + qr.factors.cols, task_count = rk_ceil_div(l.rows, TASK_ROWS);
  const int thread_count = rk_choose_thread_count(threads, (double)n * n * n / 6);
  const int batch_size = 4 * thread_count;
  const rk_matrix rows = rk_dense_new_matrix(rk_min(TASK_ROWS, l.rows), n * thread_count);
  const rk_matrix sums = rk_new_matrix(n, batch_size);
  memset(out, 0, n * sizeof(double));
  for (int end = task_count; end > 0; end -= batch_size) {
    const int count = rk_min(batch_size, end);
    RK_PARALLEL_FOR(thread_count)
    for (int k = 0; k < count; k++) {
      const int first = (end - 1 - k) * TASK_ROWS, height = rk_min(TASK_ROWS, l.rows - first);
      sum_inverse_rows(l, qr, first, rk_get_block(rows, 0, n * rk_get_thread_index(), height, n),
                       rk_get_column(sums, k));
    }
    for (int k = 0; k < count; k++) rk_axpy(n, 1, rk_get_column(sums, k), out);
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}
