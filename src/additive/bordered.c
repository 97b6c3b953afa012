#include "additive/bordered.h"
#include "dense/dense.h"
#include "kernel/product.h"

#include <math.h>
#include <string.h>

/* The columns of C in one matrix product, which bounds its workspace. */
enum { SLAB_COLS = 1024 };

static rk_matrix get_dense_block(rk_bordered a) {
  return rk_get_block(a.border, 0, 0, a.border.rows, a.border.rows);
}

static rk_matrix get_cross_block(rk_bordered a) {
  return rk_get_block(a.border, 0, a.border.rows, a.border.rows, a.band.cols);
}

/* The index after the last row of column j within the band. */
static int get_band_end(rk_bordered a, int j) {
  return rk_min(j + rk_get_bandwidth(a) + 1, a.band.cols);
}

static void scale_vector(int n, double factor, double *x) {
  RK_SIMD_LOOP
  for (int i = 0; i < n; i++) x[i] *= factor;
}

void rk_bordered_add_penalty(rk_bordered a, rk_matrix penalty) {
  const int p = a.border.rows;
  for (int j = 0; j < penalty.cols; j++) {
    double *diagonal =
        j < p ? rk_get_column(a.border, j) + j : rk_get_column(rk_view_band(a), j - p) + j - p;
    const int count = rk_min(penalty.rows, j < p ? p - j : get_band_end(a, j - p) - (j - p));
    for (int k = 0; k < count; k++) diagonal[k] += rk_get_column(penalty, j)[k];
  }
}

static bool eliminate_band(rk_bordered a) {
  const rk_matrix d = rk_view_band(a), c = get_cross_block(a);
  for (int j = 0; j < d.cols; j++) {
    double *column = rk_get_column(d, j);
    if (!(column[j] > 0)) return false;
    const int end = get_band_end(a, j);
    const double inverse_root = 1 / sqrt(column[j]);
    scale_vector(end - j, inverse_root, column + j);
    scale_vector(c.rows, inverse_root, rk_get_column(c, j));
    for (int k = j + 1; k < end; k++) {
      for (int i = k; i < end; i++) rk_get_column(d, k)[i] -= column[k] * column[i];
      rk_axpy(c.rows, -column[k], rk_get_column(c, j), rk_get_column(c, k));
    }
  }
  return true;
}

rk_status rk_bordered_factor(rk_bordered a, int threads) {
  if (!eliminate_band(a)) return RK_SINGULAR;
  const rk_matrix c = get_cross_block(a);
  if (c.rows == 0) return RK_OK;
  const void *mark = rk_mark_memory();
  rk_matrix transposed = rk_dense_new_matrix(rk_min(SLAB_COLS, c.cols), c.rows);
  double signs[SLAB_COLS];
  for (int j = 0; j < SLAB_COLS; j++) signs[j] = -1;
  for (int first = 0; first < c.cols; first += SLAB_COLS) {
    transposed.rows = rk_min(SLAB_COLS, c.cols - first);
    rk_dense_transpose(rk_get_block(c, 0, first, c.rows, transposed.rows), transposed);
    rk_add_gram(transposed, signs, 0, threads, get_dense_block(a));
  }
  rk_release_memory(mark);
  return rk_dense_cholesky(get_dense_block(a), threads);
}

double rk_bordered_compute_log_determinant(rk_bordered factor) {
  double sum = 0;
  for (int j = 0; j < factor.border.rows; j++) sum += log(rk_get_column(factor.border, j)[j]);
  for (int j = 0; j < factor.band.cols; j++) sum += log(rk_get_column(rk_view_band(factor), j)[j]);
  return 2 * sum;
}

void rk_bordered_solve(rk_bordered factor, double *x) {
  const rk_matrix l = rk_view_band(factor), u = get_cross_block(factor);
  double *y = x + u.rows;
  for (int j = 0; j < l.cols; j++) {
    const double *column = rk_get_column(l, j);
    y[j] /= column[j];
    for (int i = j + 1; i < get_band_end(factor, j); i++) y[i] -= column[i] * y[j];
    rk_axpy(u.rows, -y[j], rk_get_column(u, j), x);
  }
  rk_dense_solve(get_dense_block(factor), x);
  for (int j = l.cols - 1; j >= 0; j--) {
    const double *column = rk_get_column(l, j);
    y[j] -= rk_inner_product(u.rows, rk_get_column(u, j), x);
    for (int i = j + 1; i < get_band_end(factor, j); i++) y[j] -= column[i] * y[i];
    y[j] /= column[j];
  }
}

/* out = (L L')^-1, as the product of the triangles L^-T and L^-1. */
static void invert_dense(rk_matrix l, int threads, rk_matrix out) {
  const void *mark = rk_mark_memory();
  const int p = l.rows, height = 2 * RK_PRODUCT_ROWS;
  const rk_matrix upper = rk_dense_new_matrix(p, p), lower = rk_dense_new_matrix(p, p);
  rk_dense_transpose(l, lower);
  rk_dense_invert_upper(lower, threads, upper);
  rk_dense_transpose(upper, lower);
  rk_clear_matrix(out);
  const int thread_count = rk_choose_thread_count(threads, (double)p * p * p / 6);
  const int batch_rows = 4 * thread_count * height;
  for (int batch = 0; batch < p; batch += batch_rows) {
    const int end = rk_min(batch + batch_rows, p);
    RK_PARALLEL_FOR(thread_count)
    for (int first = batch; first < end; first += height) {
      const int rows = rk_min(height, p - first);
      rk_dense_add_product(1, rk_get_block(upper, first, first, rows, p - first),
                           rk_get_block(lower, first, 0, p - first, first + rows), first,
                           rk_get_block(out, first, 0, rows, first + rows));
    }
    rk_poll_interrupt();
  }
  for (int j = 0; j < p; j++)
    for (int i = 0; i < j; i++) rk_get_column(out, j)[i] = rk_get_column(out, i)[j];
  rk_release_memory(mark);
}

/* The band of D^-1, by Takahashi's recurrence. */
static void invert_band(rk_bordered factor, rk_bordered out) {
  const rk_matrix l = rk_view_band(factor), z = rk_view_band(out);
  rk_clear_matrix(out.band);
  for (int j = l.cols - 1; j >= 0; j--) {
    const double *column = rk_get_column(l, j);
    const int end = get_band_end(factor, j);
    for (int i = end - 1; i >= j; i--) {
      double sum = i == j ? 1 / column[j] : 0;
      for (int k = j + 1; k < end; k++) sum -= column[k] * rk_get_column(z, i)[k];
      rk_get_column(z, j)[i] = rk_get_column(z, i)[j] = sum / column[j];
    }
  }
}

/* With V = C D^-1 and H the inverse Schur complement, A^-1 = [H, -H V; -V'H, D^-1 + V'H V]. V is
 * built in `out`, where -H V replaces it one slab at a time. */
void rk_bordered_invert(rk_bordered factor, int threads, rk_bordered out) {
  invert_band(factor, out);
  const rk_matrix l = rk_view_band(factor), z = rk_view_band(out), v = get_cross_block(out);
  if (v.rows == 0) return;
  invert_dense(get_dense_block(factor), threads, get_dense_block(out));
  rk_copy_matrix(get_cross_block(factor), v);
  for (int j = l.cols - 1; j >= 0; j--) {
    const double *column = rk_get_column(l, j);
    for (int k = j + 1; k < get_band_end(factor, j); k++)
      rk_axpy(v.rows, -column[k], rk_get_column(v, k), rk_get_column(v, j));
    scale_vector(v.rows, 1 / column[j], rk_get_column(v, j));
  }
  const void *mark = rk_mark_memory();
  rk_matrix product = rk_new_matrix(v.rows, rk_min(SLAB_COLS, v.cols));
  for (int first = 0; first < v.cols; first += SLAB_COLS) {
    product.cols = rk_min(SLAB_COLS, v.cols - first);
    const rk_matrix slab = rk_get_block(v, 0, first, v.rows, product.cols);
    rk_clear_matrix(product);
    rk_add_tall_product(-1, get_dense_block(out), slab, threads, product);
    for (int j = first; j < first + product.cols; j++)
      for (int i = j; i < get_band_end(factor, j); i++) {
        rk_get_column(z, j)[i] -=
            rk_inner_product(v.rows, rk_get_column(v, i), rk_get_column(product, j - first));
        rk_get_column(z, i)[j] = rk_get_column(z, j)[i];
      }
    rk_copy_matrix(product, slab);
  }
  rk_release_memory(mark);
}

void rk_bordered_multiply_diagonal(rk_bordered a, rk_bordered b, double *out) {
  const int p = a.border.rows;
  for (int j = 0; j < a.border.cols; j++) {
    const double *first = rk_get_column(a.border, j), *second = rk_get_column(b.border, j);
    out[j] = rk_inner_product(p, first, second);
    if (j < p) continue;
    out[j] +=
        rk_inner_product(a.band.rows, rk_get_column(a.band, j - p), rk_get_column(b.band, j - p));
    RK_SIMD_LOOP
    for (int i = 0; i < p; i++) out[i] += first[i] * second[i];
  }
}
