#include "dense/dense.h"
#include "kernel/product.h"
#include "ridge/ridge.h"

#include <math.h>
#include <string.h>

/* A pivot counts as 0 below RANK_TOLERANCE times its diagonal entry, or RANK_TOLERANCE^2 times the
 * largest diagonal entry. */
static const double RANK_TOLERANCE = 1e-13;

double rk_weighted_dot(int n, const double *weights, const double *x, const double *y) {
  double sum = 0;
  RK_VECTOR_SUM(sum)
  for (int i = 0; i < n; i++) sum += weights[i] * x[i] * y[i];
  return sum;
}

double rk_whiten(rk_matrix l, double *x) {
  double squared_norm = 0;
  for (int j = 0; j < l.rows; j++) {
    const double *column = rk_get_column(l, j);
    x[j] /= column[j];
    for (int k = j + 1; k < l.rows; k++) x[k] -= column[k] * x[j];
    squared_norm += x[j] * x[j];
  }
  return squared_norm;
}

bool rk_factor_semidefinite(rk_matrix a) {
  double largest = 0;
  bool rank_deficient = false;
  for (int j = 0; j < a.cols; j++) largest = fmax(largest, rk_get_column(a, j)[j]);
  for (int j = 0; j < a.cols; j++) {
    double *column = rk_get_column(a, j);
    const double tolerance = RANK_TOLERANCE * fmax(column[j], RANK_TOLERANCE * largest);
    for (int k = 0; k < j; k++)
      for (int i = j; i < a.rows; i++) column[i] -= rk_get_column(a, k)[j] * rk_get_column(a, k)[i];
    rank_deficient |= !(column[j] > tolerance);
    column[j] = column[j] > tolerance ? sqrt(column[j]) : INFINITY;
    for (int i = j + 1; i < a.rows; i++) column[i] /= column[j];
  }
  return rank_deficient;
}

rk_status rk_new_null_space(rk_matrix basis, const double *weights, rk_null_space *out) {
  const int n = basis.rows, rank = basis.cols;
  *out = (rk_null_space){n, rank, basis, weights, rk_new_matrix(rank, rank), NULL};
  for (int j = 0; j < rank; j++) {
    for (int k = j; k < rank; k++)
      rk_get_column(out->factor, j)[k] =
          rk_weighted_dot(n, weights, rk_get_column(basis, j), rk_get_column(basis, k));
    rk_poll_interrupt();
  }
  return rk_dense_cholesky(out->factor, 1);
}

void rk_null_space_add(const rk_null_space *null, double factor, const double *beta, double *y) {
  for (int j = 0; j < null->rank; j++) {
    const double *column = rk_get_column(null->basis, j), coefficient = factor * beta[j];
    for (int i = 0; i < null->n; i++) y[i] += coefficient * column[i];
  }
}

/* The second pass is iterative refinement, for a y that lies nearly in the span of N. */
void rk_null_space_residualise(const rk_null_space *null, double *y, double *beta) {
  const void *mark = rk_mark_memory();
  double *step = rk_allocate_doubles(null->rank);
  for (int pass = 0; pass < 2; pass++) {
    for (int j = 0; j < null->rank; j++)
      step[j] = rk_weighted_dot(null->n, null->weights, rk_get_column(null->basis, j), y);
    rk_dense_solve(null->factor, step);
    rk_null_space_add(null, -1, step, y);
    for (int j = 0; j < null->rank; j++) beta[j] += step[j];
  }
  rk_release_memory(mark);
}

void rk_null_space_orthonormalise(const rk_null_space *null, rk_matrix out) {
  const int p = out.cols;
  const rk_matrix inverse = rk_new_matrix(p, p);
  rk_invert_transpose(rk_get_block(null->factor, 0, 0, p, p), inverse);
  rk_clear_matrix(out);
  rk_add_tall_product(1, rk_get_block(null->basis, 0, 0, null->n, p), inverse, 1, out);
}

const double *rk_null_space_cache_leverage(rk_null_space *null) {
  if (null->one_minus_leverage) return null->one_minus_leverage;
  double *one_minus_leverage = rk_allocate_doubles(null->n), *row = rk_allocate_doubles(null->rank);
  for (int i = 0; i < null->n; i++) {
    for (int j = 0; j < null->rank; j++) row[j] = rk_get_column(null->basis, j)[i];
    one_minus_leverage[i] = 1 - null->weights[i] * rk_whiten(null->factor, row);
  }
  null->one_minus_leverage = one_minus_leverage;
  return one_minus_leverage;
}

void rk_add_null_space_fit(const rk_null_space *null, const double *y, rk_solution *out) {
  const void *mark = rk_mark_memory();
  double *residual = rk_copy(y, null->n);
  rk_axpy(null->n, -1, out->fitted, residual);
  memset(out->beta, 0, null->rank * sizeof(double));
  rk_null_space_residualise(null, residual, out->beta);
  rk_null_space_add(null, 1, out->beta, out->fitted);
  memcpy(out->trend, out->beta, null->rank * sizeof(double));
  rk_release_memory(mark);
}
