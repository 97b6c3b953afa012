/* The landmark back end: ridge regression on features, whose moments are summed over the rows. */
#include "ridge/landmark.h"
#include "ridge/direct.h"

#include <math.h>
#include <string.h>

/* Accumulate `moments` under null->weights, and build the primal problem from them. */
static rk_status build_primal(const rk_features *features, const rk_null_space *null,
                              rk_moments moments, rk_primal *out) {
  const int size = null->rank + features->rank;
  moments.null = null->basis;
  moments.weights = null->weights;
  moments.cross = rk_new_zero_matrix(size, size);
  rk_features_add_moments(features, moments);
  return rk_new_primal(moments.cross, null->rank, features->kernel.threads, out);
}

rk_status rk_set_feature_bounds(const rk_features *features, rk_ridge *ridge) {
  const void *mark = rk_mark_memory();
  rk_primal primal;
  const rk_status status = build_primal(features, &ridge->null, (rk_moments){0}, &primal);
  rk_primal_set_bounds(&primal, ridge);
  rk_release_memory(mark);
  return status;
}

/* The moments are deferred to the first load_rhs(), so that one pass sums both F'W F and F'W y. */
static rk_status prepare_ridge(rk_ridge *ridge, rk_workload workload) {
  rk_landmark *landmark = (rk_landmark *)ridge;
  landmark->sample_step =
      workload == RK_ONE_LAMBDA ? rk_landmark_choose_sample_step(&landmark->features) : 1;
  landmark->has_moments = false;
  return RK_OK;
}

/* F'W y is summed from the same computed features as F'W F. Computed as T'(K'W y), its rounding
 * error would dominate the components with the smallest eigenvalues. */
static rk_status load_moments(rk_landmark *landmark) {
  const rk_null_space *full_null = &landmark->ridge.null;
  rk_features features = landmark->features;
  rk_null_space null = *full_null;
  const double *y = landmark->y;
  if (landmark->sample_step > 1)
    rk_landmark_take_sample(landmark->sample_step, &features, &null, &y);
  const rk_moments moments = {.null = null.basis,
                              .vectors = rk_new_matrix(null.n, 1),
                              .products = rk_new_matrix(null.rank + features.rank, 1)};
  for (int i = 0; i < null.n; i++) moments.vectors.data[i] = null.weights[i] * y[i];
  rk_clear_matrix(moments.products);
  if (landmark->has_moments) {
    rk_features_add_moments(&features, moments);
  } else {
    const rk_status status = build_primal(&features, &null, moments, &landmark->primal);
    if (status != RK_OK) return status;
    rk_primal_factor(&landmark->primal);
    rk_primal_set_bounds(&landmark->primal, &landmark->ridge);
  }
  landmark->has_moments = true;
  landmark->c = moments.products.data + null.rank;
  rk_primal_load_products(
      &landmark->primal, moments.products.data,
      rk_weighted_dot(full_null->n, full_null->weights, landmark->y, landmark->y));
  return RK_OK;
}

/* The caller has residualised y = b / w on N. */
static rk_status load_rhs(rk_ridge *ridge, const double *b) {
  rk_landmark *landmark = (rk_landmark *)ridge;
  for (int i = 0; i < ridge->null.n; i++) landmark->y[i] = b[i] / ridge->null.weights[i];
  return load_moments(landmark);
}

/* With a subsample there is a single lambda, and solve_ridge() has stored its residual sums. */
static rk_status score_lambdas(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  const rk_landmark *landmark = (const rk_landmark *)ridge;
  for (int k = 0; k < count; k++) {
    out[k] = rk_primal_score(&landmark->primal, &ridge->null, lambdas[k]);
    if (landmark->sample_step == 1) continue;
    out[k].rss = landmark->rss;
    out[k].penalised_rss = landmark->penalised_rss;
  }
  return RK_OK;
}

void rk_write_feature_solution(const rk_features *features, const rk_null_space *null,
                               rk_matrix theta, const double *y, rk_solution *out) {
  if (features->transform.data)
    rk_features_expand(features, theta, rk_wrap_matrix(out->expansion, features->centres.n, 1));
  rk_add_null_space_fit(null, y, out);
}

static void solve_primal(rk_landmark *landmark, double lambda, rk_matrix theta) {
  landmark->ridge.iterations = 0;
  memcpy(theta.data, landmark->c, theta.rows * sizeof(double));
  rk_primal_solve(&landmark->primal, lambda, theta);
}

/* `theta` has rank + n doubles, and receives theta and then F theta. */
static rk_status solve_coefficients(rk_landmark *landmark, double lambda, rk_matrix theta) {
  solve_primal(landmark, lambda, theta);
  if (landmark->sample_step > 1) {
    if (rk_landmark_refine_pcg(landmark, lambda, theta)) return RK_OK;
    prepare_ridge(&landmark->ridge, RK_PATH);
    const rk_status status = load_moments(landmark);
    if (status != RK_OK) return status;
    solve_primal(landmark, lambda, theta);
  }
  rk_features_apply(&landmark->features, theta,
                    rk_wrap_matrix(theta.data + theta.rows, landmark->features.n, 1));
  return RK_OK;
}

static rk_status solve_ridge(rk_ridge *ridge, double lambda, rk_solution *out) {
  rk_landmark *landmark = (rk_landmark *)ridge;
  const rk_null_space *null = &ridge->null;
  const int rank = landmark->features.rank;
  const rk_matrix theta = rk_wrap_matrix(rk_allocate_doubles((size_t)rank + null->n), rank, 1);
  const rk_status status = solve_coefficients(landmark, lambda, theta);
  if (status != RK_OK) return status;
  memcpy(out->fitted, theta.data + rank, null->n * sizeof(double));
  rk_write_feature_solution(&landmark->features, null, theta, landmark->y, out);
  const double inverse_lambda = lambda > 0 ? 1 / lambda : 0;
  landmark->rss = 0;
  for (int i = 0; i < null->n; i++) {
    const double residual = landmark->y[i] - out->fitted[i];
    out->alpha[i] = null->weights[i] * residual * inverse_lambda;
    landmark->rss += null->weights[i] * residual * residual;
  }
  out->norm_squared = rk_inner_product(theta.rows, theta.data, theta.data);
  landmark->penalised_rss = landmark->rss + lambda * out->norm_squared;
  out->df = NAN;
  out->ill_conditioned = rk_primal_is_ill_conditioned(&landmark->primal, lambda);
  return RK_OK;
}

static rk_status compute_leverage(rk_ridge *ridge, double lambda, double *out) {
  const rk_features *features = &((const rk_landmark *)ridge)->features;
  const rk_weighted_solver *solver = rk_new_feature_solver(features, ridge->null);
  if (lambda > 0 && rk_solver_compute_leverage(solver, lambda, out) == RK_OK) return RK_OK;
  const rk_status status = rk_set_feature_bounds(features, ridge);
  const double min_shift = RK_MIN_SHIFT_FACTOR * ridge->lambda_min / RK_LAMBDA_MIN_FACTOR;
  return status == RK_OK ? rk_solver_compute_leverage(solver, fmax(lambda, min_shift), out)
                         : status;
}

rk_ridge *rk_new_landmark_ridge(rk_features features, rk_landmark_limits limits,
                                rk_null_space null) {
  static const rk_ridge_methods methods = {prepare_ridge, load_rhs,         solve_ridge,
                                           score_lambdas, compute_leverage, NULL};
  rk_landmark *landmark = rk_allocate(1, sizeof(rk_landmark));
  *landmark = (rk_landmark){
      .ridge = {.methods = &methods, .null = null, .expansion_size = features.centres.n},
      .features = features,
      .limits = limits,
      .y = rk_allocate_doubles(null.n)};
  return &landmark->ridge;
}

/* The outer methods make many solves, which are several times quicker on stored features. */
rk_status rk_new_landmark_solver(rk_ridge *ridge, rk_solver_limits limits,
                                 rk_weighted_solver **out) {
  (void)limits;
  /* A factorization takes as long as rank / features_per_solve solves. */
  const int features_per_solve = 75, min_reuse = 4;
  rk_landmark *landmark = (rk_landmark *)ridge;
  rk_features *features = &landmark->features;
  if ((double)features->n * features->rank * sizeof(double) <= landmark->limits.max_bytes / 2)
    rk_features_store(features);
  const rk_status status = rk_set_feature_bounds(features, ridge);
  const int reuse_count = features->rank / features_per_solve;
  rk_weighted_solver *solver = *out = rk_new_feature_solver(features, ridge->null);
  solver->spectrum_bounds = (rk_spectrum_bounds){ridge->lambda_min, 0, ridge->trace};
  solver->max_factor_reuse = reuse_count < min_reuse ? 0 : reuse_count;
  return status;
}
