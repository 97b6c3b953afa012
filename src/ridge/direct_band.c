/* B = P S P' with S banded: one reduction, after which each lambda is scored in O(n). */
#include "ridge/direct.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The arithmetic operations of one row in rk_simd.sum_band(), for each lane. */
enum { ROW_WORK = 4 * RK_BANDWIDTH * RK_BANDWIDTH };

/* The last n - p of the n entries in x. */
static rk_matrix get_projected_part(const rk_direct *direct, double *x) {
  return rk_wrap_matrix(x + direct->ridge.null.rank, direct->band.entries.cols, 1);
}

static void load_rhs(rk_direct *direct) {
  rk_direct_rotate(direct);
  rk_band_apply(direct->band, RK_TRANSPOSE, 1, get_projected_part(direct, direct->rotated));
}

static rk_status solve_projected(rk_direct *direct, double lambda, double *u) {
  memcpy(u, direct->rotated, direct->ridge.null.n * sizeof(double));
  if (lambda < direct->ridge.lambda_min ||
      !rk_band_solve(direct->band.entries, lambda, get_projected_part(direct, u)))
    return RK_SINGULAR;
  rk_band_apply(direct->band, RK_NO_TRANSPOSE, 1, get_projected_part(direct, u));
  rk_direct_rotate_back(direct, u);
  return RK_OK;
}

static rk_status score_lambdas(rk_direct *direct, int count, const double *lambdas, rk_score *out) {
  const rk_ridge *ridge = &direct->ridge;
  if (ridge->leave_one_out) return RK_SINGULAR;
  for (int k = 0; k < count; k++)
    if (lambdas[k] < ridge->lambda_min) return RK_SINGULAR;
  const void *mark = rk_mark_memory();
  const rk_simd *simd = rk_simd_get_current();
  const rk_matrix entries = direct->band.entries;
  const int thread_count = rk_choose_thread_count(direct->design.kernel.threads,
                                                  (double)ROW_WORK * entries.cols * count);
  rk_band_sums *sums = rk_allocate(count, sizeof(rk_band_sums));
  RK_PARALLEL_FOR(thread_count)
  for (int k = 0; k < count; k += simd->lanes)
    simd->sum_band(&(rk_band_job){entries.cols, rk_min(simd->lanes, count - k), entries.data,
                                  direct->rotated + ridge->null.rank, lambdas + k, sums + k});
  bool is_definite = true;
  for (int k = 0; k < count; k++) {
    is_definite &= sums[k].is_definite;
    out[k] = (rk_score){.df = ridge->null.n - sums[k].trace,
                        .residual_df = sums[k].trace,
                        .rss = sums[k].squared_norm,
                        .penalised_rss = sums[k].quadratic_form,
                        .log_determinant = sums[k].log_determinant};
  }
  rk_release_memory(mark);
  return is_definite ? RK_OK : RK_SINGULAR;
}

static const double *compute_one_minus_leverage(rk_direct *direct, double lambda) {
  (void)direct;
  (void)lambda;
  return NULL;
}

rk_status rk_direct_check_semidefinite(rk_direct *direct, rk_matrix entries) {
  const double growth = 10,
               limit = RK_SEMIDEFINITE_TOLERANCE * direct->rounding_error / DBL_EPSILON;
  while (!rk_band_solve(entries, growth * direct->rounding_error, (rk_matrix){0})) {
    direct->rounding_error *= growth;
    if (growth * direct->rounding_error > limit) return RK_INDEFINITE;
  }
  direct->ridge.lambda_min =
      fmax(direct->ridge.lambda_min, growth * growth * direct->rounding_error);
  return RK_OK;
}

rk_status rk_direct_reduce_to_band(rk_direct *direct) {
  static const rk_direct_methods methods = {load_rhs, score_lambdas, solve_projected,
                                            compute_one_minus_leverage};
  direct->band = rk_reduce_to_band(rk_direct_get_projected(direct), direct->design.kernel.threads);
  direct->holds_projected = false;
  direct->methods = &methods;
  return rk_direct_check_semidefinite(direct, direct->band.entries);
}
