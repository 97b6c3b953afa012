#include "ridge/primal.h"
#include "kernel/product.h"
#include "ridge/direct.h"

#include <float.h>
#include <math.h>
#include <string.h>

rk_status rk_new_primal(rk_matrix cross, int null_rank, int threads, rk_primal *out) {
  const int p = null_rank, rank = cross.cols - p;
  *out = (rk_primal){.rank = rank,
                     .threads = threads,
                     .c = rk_get_block(cross, p, p, rank, rank),
                     .null_factor = rk_get_block(cross, 0, 0, p, p),
                     .null_products = rk_get_block(cross, p, 0, rank, p)};
  const void *mark = rk_mark_memory();
  const rk_matrix transposed = rk_new_matrix(p, rank);
  rk_factor_semidefinite(out->null_factor);
  double uncentred_trace = 0;
  for (int j = 0; j < rank; j++) {
    double *row = rk_get_column(transposed, j);
    for (int k = 0; k < p; k++) row[k] = rk_get_column(out->null_products, k)[j];
    uncentred_trace += rk_get_column(out->c, j)[j];
    out->trace += rk_get_column(out->c, j)[j] - rk_whiten(out->null_factor, row);
    for (int k = 0; k < p; k++) rk_get_column(out->null_products, k)[j] = row[k];
  }
  rk_add_tall_product(-1, out->null_products, transposed, threads, out->c);
  rk_release_memory(mark);
  out->rounding_error = fmax(DBL_EPSILON * uncentred_trace, DBL_MIN);
  return isfinite(uncentred_trace) ? RK_OK : RK_NOT_FINITE;
}

void rk_primal_factor(rk_primal *primal) {
  primal->band = rk_reduce_to_band(primal->c, primal->threads);
  primal->rotated = rk_allocate_zeros(primal->rank);
}

void rk_primal_set_bounds(const rk_primal *primal, rk_ridge *ridge) {
  ridge->lambda_min = RK_LAMBDA_MIN_FACTOR * primal->rounding_error;
  ridge->trace = fmax(primal->trace, 0);
}

void rk_primal_load(rk_primal *primal, const double *c, double total_ss) {
  primal->total_ss = total_ss;
  if (primal->rank == 0) return;
  memcpy(primal->rotated, c, primal->rank * sizeof(double));
  rk_band_apply(primal->band, RK_TRANSPOSE, 1, rk_wrap_matrix(primal->rotated, primal->rank, 1));
}

void rk_primal_load_products(rk_primal *primal, double *products, double total_ss) {
  double *c = products + primal->null_factor.rows;
  total_ss = fmax(total_ss - rk_whiten(primal->null_factor, products), 0);
  rk_add_product(-1, primal->null_products, RK_NO_TRANSPOSE, products, c);
  rk_primal_load(primal, c, total_ss);
}

/* Here and in rk_primal_solve(), lambda is increased until C + lambda I is positive definite. */
rk_score rk_primal_score(const rk_primal *primal, const rk_null_space *null, double lambda) {
  rk_band_sums sums;
  const rk_band_job job = {primal->rank,    1,       primal->band.entries.data,
                           primal->rotated, &lambda, &sums};
  for (lambda = fmax(lambda, RK_MIN_SHIFT_FACTOR * primal->rounding_error);;
       lambda *= RK_MIN_SHIFT_FACTOR) {
    rk_simd_get_current()->sum_band(&job);
    if (sums.is_definite || !isfinite(lambda)) break;
  }
  const double min_rss = RK_MIN_SHIFT_FACTOR * DBL_EPSILON * primal->total_ss;
  const double penalised_rss = fmax(primal->total_ss - sums.quadratic_form / lambda, min_rss);
  return (rk_score){.df = null->rank + (primal->rank - sums.trace),
                    .residual_df = sums.trace + (null->n - null->rank - primal->rank),
                    .rss = fmax(penalised_rss - sums.squared_norm / lambda, min_rss),
                    .penalised_rss = penalised_rss,
                    .log_determinant = sums.log_determinant};
}

void rk_primal_solve(const rk_primal *primal, double lambda, rk_matrix c) {
  if (primal->rank == 0) return;
  rk_band_apply(primal->band, RK_TRANSPOSE, primal->threads, c);
  lambda = fmax(lambda, RK_MIN_SHIFT_FACTOR * primal->rounding_error);
  while (!rk_band_solve(primal->band.entries, lambda, c) && isfinite(lambda))
    lambda *= RK_MIN_SHIFT_FACTOR;
  rk_band_apply(primal->band, RK_NO_TRANSPOSE, primal->threads, c);
}

/* Eigenvalues below RK_MIN_SHIFT_FACTOR * rounding_error are taken as exactly 0. */
bool rk_primal_is_ill_conditioned(const rk_primal *primal, double lambda) {
  const double lambda_min = RK_LAMBDA_MIN_FACTOR * primal->rounding_error;
  if (lambda >= lambda_min || primal->rank == 0) return false;
  const void *mark = rk_mark_memory();
  const rk_matrix entries = primal->band.entries,
                  s = rk_new_zero_matrix(primal->rank, primal->rank);
  for (int j = 0; j < s.cols; j++)
    memcpy(rk_get_column(s, j) + j, rk_get_column(entries, j),
           rk_min(entries.rows, s.rows - j) * sizeof(double));
  double *values = rk_allocate_doubles(s.rows);
  bool is_ill_conditioned = rk_tridiagonal_find_eigenvalues(rk_tridiagonalise(s), values) != RK_OK;
  for (int j = 0; j < s.rows; j++)
    is_ill_conditioned |=
        values[j] < lambda_min && values[j] >= RK_MIN_SHIFT_FACTOR * primal->rounding_error;
  rk_release_memory(mark);
  return is_ill_conditioned;
}
