/* Squared loss from the cross products of the rows, as they are summed over shards. */
#include "optimize/squared.h"
#include "ridge/primal.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The null fit's rss is rounding error below this fraction of y'W y. */
static const double ROUNDING_FRACTION = 100 * DBL_EPSILON;

typedef struct {
  rk_ridge ridge;
  rk_primal primal;
  const double *feature_products;
} moment_ridge;

static rk_status score(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  for (int k = 0; k < count; k++)
    out[k] = rk_primal_score(&((moment_ridge *)ridge)->primal, &ridge->null, lambdas[k]);
  return RK_OK;
}

static rk_status solve(rk_ridge *ridge, double lambda, rk_solution *out) {
  const moment_ridge *backend = (const moment_ridge *)ridge;
  const int rank = backend->primal.rank;
  memcpy(out->expansion, backend->feature_products, rank * sizeof(double));
  rk_primal_solve(&backend->primal, lambda, rk_wrap_matrix(out->expansion, rank, 1));
  out->norm_squared = rk_inner_product(rank, out->expansion, out->expansion);
  out->df = NAN;
  out->ill_conditioned = rk_primal_is_ill_conditioned(&backend->primal, lambda);
  return RK_OK;
}

rk_status rk_squared_minimise_moments(rk_squared_moments moments, rk_ridge *bounds,
                                      rk_tuning tuning, rk_squared_fit *fit) {
  static const rk_ridge_methods methods = {.solve = solve, .score = score};
  const int n = bounds->null.n, p = bounds->null.rank;
  double *products = moments.products;
  moment_ridge backend = {.feature_products = products + p};
  rk_primal *primal = &backend.primal;
  rk_status status = rk_new_primal(moments.cross, p, 1, primal);
  if (status != RK_OK) return status;
  rk_primal_factor(primal);
  rk_primal_set_bounds(primal, bounds);
  backend.ridge = *bounds;
  backend.ridge.methods = &methods;
  backend.ridge.expansion_size = primal->rank;

  rk_primal_load_products(primal, products, moments.total);
  const double total = primal->total_ss;
  fit->is_exact_null_fit = n <= p || total <= ROUNDING_FRACTION * moments.total;
  rk_lambda_search search = {.ridge = &backend.ridge,
                             .criterion = tuning.criterion,
                             .adjustment = tuning.adjustment,
                             .null_score = {p, n - p, total, total, 0, 0},
                             .trials = fit->trials};
  status = rk_squared_search(&search, tuning, fit);
  if (status != RK_OK) return status;

  const rk_solution *out = &fit->solution;
  const double lambda = fit->selected.lambda;
  fit->rss = isfinite(lambda) ? rk_primal_score(primal, &bounds->null, lambda).rss : total;
  rk_add_product(-1, primal->null_products, RK_TRANSPOSE, out->expansion, products);
  rk_triangular_solve(primal->null_factor, RK_TRANSPOSE, products);
  memcpy(out->beta, products, p * sizeof(double));
  memcpy(out->trend, products, p * sizeof(double));
  return RK_OK;
}
