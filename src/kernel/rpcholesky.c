/* Accelerated RPCholesky: candidates are drawn in blocks and thinned by rejection sampling, so that
 * the pivots have nearly the distribution of the sequential algorithm. */
#include "kernel/rpcholesky.h"

#include <math.h>
#include <string.h>

enum { MAX_CANDIDATES = 128, MIN_CANDIDATES = 16 };

/* E[i, i] counts as 0 below this fraction of K[i, i]. */
static const double RESIDUAL_TOLERANCE = 1e-13;

/* A candidate is rejected if eliminating the earlier ones in its block leaves less than this
 * fraction of its E[i, i], because it would amplify rounding error. */
static const double MIN_RESIDUAL_FRACTION = 1e-2;

/* For the same reason, with `power` != 1 a row needs this fraction of the largest E[i, i]. */
static const double MIN_RELATIVE_PIVOT = 1e-5;

/* With A = `basis` and B = K W A - A (A'W K W A) / 2, K - A B' - B A' is K with the null space
 * projected out. */
static void compute_deflation(const rk_rpcholesky *cholesky, rk_matrix basis) {
  const int n = basis.rows, p = basis.cols, threads = cholesky->sample.kernel.threads;
  const rk_matrix b = rk_get_block(cholesky->deflation, 0, p, n, p);
  const void *mark = rk_mark_memory();
  const rk_matrix weighted = rk_new_matrix(n, p), projected = rk_new_zero_matrix(p, p);
  for (int j = 0; j < p; j++) {
    memcpy(rk_get_column(cholesky->deflation, j), rk_get_column(basis, j), n * sizeof(double));
    for (int i = 0; i < n; i++)
      rk_get_column(weighted, j)[i] = cholesky->weights[i] * rk_get_column(basis, j)[i];
  }
  rk_kernel_apply(&cholesky->sample.kernel, cholesky->sample.x, cholesky->sample.x, weighted, b);
  rk_add_cross_product(weighted, NULL, b, threads, projected);
  rk_add_tall_product(-0.5, basis, projected, threads, b);
  for (int j = 0; j < p; j++)
    for (int i = 0; i < n; i++)
      cholesky->residual_diagonal[i] -= 2 * rk_get_column(basis, j)[i] * rk_get_column(b, j)[i];
  rk_release_memory(mark);
}

rk_status rk_rpcholesky_start(rk_rpcholesky *cholesky, rk_matrix basis) {
  const int n = cholesky->sample.x.n, deflation_cols = 2 * basis.cols;
  const rk_matrix storage = rk_new_matrix(n, deflation_cols + cholesky->max_rank);
  cholesky->deflation = rk_get_block(storage, 0, 0, n, deflation_cols);
  cholesky->factor = rk_get_block(storage, 0, deflation_cols, n, 0);
  cholesky->pivots = rk_allocate(cholesky->max_rank, sizeof(int));
  double *residual = cholesky->residual_diagonal = rk_allocate_doubles(n),
         *tolerance = cholesky->residual_tolerance = rk_allocate_doubles(n);
  rk_kernel_fill_diagonal(&cholesky->sample.kernel, cholesky->sample.x, residual);
  if (deflation_cols > 0) compute_deflation(cholesky, basis);
  const double mean = rk_sum(n, residual) / n;
  for (int i = 0; i < n; i++) {
    residual[i] = fmax(residual[i], 0);
    tolerance[i] = RESIDUAL_TOLERANCE * (residual[i] + (deflation_cols > 0 ? 100 * fabs(mean) : 0));
  }
  return isfinite(mean) ? RK_OK : RK_NOT_FINITE;
}

/* Draw `count` rows with replacement, by inverse CDF. Returns false if diag(E) is 0. */
static bool draw_candidates(rk_rpcholesky *cholesky, int count, int *rows) {
  const int n = cholesky->factor.rows;
  double *cumulative = rk_allocate_doubles(n), *residual = cholesky->residual_diagonal, total = 0,
         largest = 0;
  for (int i = 0; i < n; i++) {
    if (!(residual[i] > cholesky->residual_tolerance[i])) residual[i] = 0;
    if (residual[i] > largest) largest = residual[i];
  }
  for (int k = 0; k < n; k++) {
    const int i = cholesky->order[k] - 1;
    double probability = residual[i];
    if (cholesky->power != 1)
      probability =
          probability > MIN_RELATIVE_PIVOT * largest ? pow(probability, cholesky->power) : 0;
    cumulative[k] = total += cholesky->weights[i] * probability;
  }
  for (int c = 0; c < count; c++) {
    const double target = rk_draw_uniform(&cholesky->random_state) * total;
    int low = 0, high = n - 1;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (cumulative[middle] < target)
        low = middle + 1;
      else
        high = middle;
    }
    rows[c] = cholesky->order[low] - 1;
  }
  return total > 0;
}

/* [A, B, F]. */
static rk_matrix get_all_columns(const rk_rpcholesky *cholesky) {
  const rk_matrix deflation_cols = cholesky->deflation;
  return rk_get_block(deflation_cols, 0, 0, deflation_cols.rows,
                      deflation_cols.cols + cholesky->factor.cols);
}

/* The transpose of [A, B, F][rows, ], or of [B, A, F][rows, ] if `swapped`. Multiplying [A, B, F]
 * by the latter gives (K - E)[, rows]. */
static rk_matrix gather_rows(const rk_rpcholesky *cholesky, int count, const int *rows,
                             bool swapped) {
  const rk_matrix all_columns = get_all_columns(cholesky),
                  out = rk_new_matrix(all_columns.cols, count);
  const int deflation_cols = cholesky->deflation.cols;
  for (int j = 0; j < all_columns.cols; j++) {
    const int source =
        swapped && j < deflation_cols ? (j + deflation_cols / 2) % deflation_cols : j;
    for (int c = 0; c < count; c++)
      rk_get_column(out, c)[j] = rk_get_column(all_columns, source)[rows[c]];
  }
  return out;
}

/* Rejection sampling. `e` is E[rows, rows] and is destroyed. Moves the accepted candidates to the
 * front of `rows` and `columns`, and returns the Cholesky factor of their block of E. */
static rk_matrix accept_candidates(rk_rpcholesky *cholesky, rk_matrix e, int max_accepted,
                                   int *rows, rk_matrix columns) {
  int accepted[MAX_CANDIDATES], count = 0;
  for (int c = 0; c < e.cols && count < max_accepted; c++) {
    double *column = rk_get_column(e, c), *residual = cholesky->residual_diagonal + rows[c];
    const double threshold = fmax(
        pow(rk_draw_uniform(&cholesky->random_state), 1 / cholesky->power), MIN_RESIDUAL_FRACTION);
    if (!(column[c] > threshold * *residual && *residual > 0)) {
      if (count == 0) *residual = 0; /* the stored E[i, i] was rounding error */
      continue;
    }
    const double inverse_root = 1 / sqrt(column[c]);
    for (int i = c; i < e.rows; i++) column[i] *= inverse_root;
    for (int j = c + 1; j < e.cols; j++)
      rk_axpy(e.rows - j, -column[j], column + j, rk_get_column(e, j) + j);
    accepted[count++] = c;
  }
  const rk_matrix l = rk_new_matrix(count, count);
  for (int j = 0; j < count; j++) {
    for (int i = j; i < count; i++)
      rk_get_column(l, j)[i] = rk_get_column(e, accepted[j])[accepted[i]];
    rows[j] = rows[accepted[j]];
    memmove(rk_get_column(columns, j), rk_get_column(columns, accepted[j]),
            columns.rows * sizeof(double));
  }
  return l;
}

static void add_block(rk_rpcholesky *cholesky, int max_accepted, int *rows, rk_matrix columns) {
  const rk_sample *sample = &cholesky->sample;
  const int n = columns.rows, count = columns.cols, threads = sample->kernel.threads;
  const rk_matrix e = rk_new_zero_matrix(count, count);
  rk_kernel_gather_columns(&sample->kernel, sample->x, rows, columns);
  rk_add_cross_product(gather_rows(cholesky, count, rows, false), NULL,
                       gather_rows(cholesky, count, rows, true), threads, e);
  for (int j = 0; j < count; j++)
    for (int i = 0; i < count; i++)
      rk_get_column(e, j)[i] = rk_get_column(columns, j)[rows[i]] - rk_get_column(e, j)[i];

  const rk_matrix l = accept_candidates(cholesky, e, max_accepted, rows, columns);
  const rk_matrix inverse = rk_new_matrix(l.cols, l.cols);
  const rk_matrix new_columns = rk_get_block(cholesky->factor, 0, cholesky->factor.cols, n, l.cols);
  columns.cols = l.cols;
  rk_add_tall_product(-1, get_all_columns(cholesky), gather_rows(cholesky, l.cols, rows, true),
                      threads, columns);
  rk_invert_transpose(l, inverse);
  rk_clear_matrix(new_columns);
  rk_add_tall_product(1, columns, inverse, threads, new_columns);
  for (int j = 0; j < new_columns.cols; j++) {
    const double *column = rk_get_column(new_columns, j);
    double *residual = cholesky->residual_diagonal;
    for (int i = 0; i < n; i++) residual[i] -= column[i] * column[i];
    residual[rows[j]] = 0;
    cholesky->pivots[cholesky->factor.cols++] = rows[j];
  }
}

void rk_rpcholesky_extend(rk_rpcholesky *cholesky, int rank) {
  const void *outer_mark = rk_mark_memory();
  const rk_matrix workspace = rk_new_matrix(cholesky->factor.rows, MAX_CANDIDATES);
  while (cholesky->factor.cols < rk_min(rank, cholesky->max_rank)) {
    const void *mark = rk_mark_memory();
    const int current_rank = cholesky->factor.cols,
              count = rk_min(MAX_CANDIDATES, MIN_CANDIDATES + current_rank);
    int rows[MAX_CANDIDATES];
    if (draw_candidates(cholesky, count, rows))
      add_block(cholesky, rk_min(rank, cholesky->max_rank) - current_rank, rows,
                rk_get_block(workspace, 0, 0, workspace.rows, count));
    else
      cholesky->max_rank = current_rank;
    rk_release_memory(mark);
  }
  rk_release_memory(outer_mark);
}
