/* The iterative back end under fixed weights. The preconditioner gives approximate scores in
 * O(rank) per lambda, which start the search. Each full score takes a PCG solve. */
#include "ridge/iterative.h"

#include <math.h>
#include <string.h>

/* With ridge->low_accuracy, a solve that is predicted to take more iterations is skipped. */
static const double LOW_ACCURACY_ITERATIONS = 100;

/* The PCG residual norm for a score, relative to the norm of the fit's residuals. */
static const double SCORE_TOLERANCE = 3e-3;

/* RK_ACCEPT requires that E adds at most these fractions of the df and of the residual df. The
 * approximate minimiser is then within 10 to 20% of the optimal lambda. */
static const double DF_FRACTION = 0.3, RESIDUAL_DF_FRACTION = 0.05;

/* Approximate scores are unreliable for lambda far below the norm of E, so a search starts at or
 * above that norm divided by this. */
static const double MAX_RESIDUAL_RATIO = 100;

/* A solve fails at once if its predicted iterations exceed this multiple of design.max_steps. */
static const double MAX_ITERATION_RATIO = 2;

static void fit_low_rank(const rk_pcg_system *pcg, rk_matrix b, rk_matrix fitted) {
  const rk_iterative *iterative = pcg->iterative;
  const rk_null_space *null = &iterative->ridge.null;
  const void *mark = rk_mark_memory();
  const rk_matrix theta = rk_new_matrix(pcg->features.rank, b.cols);
  double *y = rk_allocate_doubles(b.rows), *beta = rk_allocate_zeros(null->rank);
  for (int k = 0; k < b.cols; k++) {
    for (int i = 0; i < b.rows; i++) y[i] = rk_get_column(b, k)[i] / null->weights[i];
    rk_null_space_residualise(null, y, beta);
    for (int i = 0; i < b.rows; i++) rk_get_column(fitted, k)[i] = null->weights[i] * y[i];
  }
  rk_features_apply_transpose(&pcg->features, fitted, theta);
  rk_primal_solve(&iterative->primal, pcg->lambda, theta);
  rk_features_apply(&pcg->features, theta, fitted);
  for (int k = 0; k < b.cols; k++) {
    for (int i = 0; i < b.rows; i++) y[i] = rk_get_column(b, k)[i] / null->weights[i];
    rk_add_null_space_fit(null, y,
                          &(rk_solution){.fitted = rk_get_column(fitted, k),
                                         .beta = beta,
                                         .trend = rk_allocate_doubles(null->rank)});
  }
  rk_release_memory(mark);
}

static void load_primal(rk_iterative *iterative) {
  const rk_null_space *null = &iterative->ridge.null;
  const rk_features *features = &iterative->pcg.features;
  const void *mark = rk_mark_memory();
  const rk_matrix b = rk_new_matrix(null->n, 1), c = rk_new_matrix(features->rank, 1);
  for (int i = 0; i < null->n; i++) b.data[i] = null->weights[i] * iterative->y[i];
  rk_features_apply_transpose(features, b, c);
  rk_primal_load(&iterative->primal, c.data, rk_inner_product(null->n, iterative->y, b.data));
  rk_release_memory(mark);
}

/* Update the moments and the primal problem for the columns of F after `previous_rank`. */
static rk_status update_primal(rk_iterative *iterative, int previous_rank) {
  rk_ridge *ridge = &iterative->ridge;
  iterative->pcg = rk_new_pcg_system(iterative, ridge->null.weights);
  iterative->pcg.fit_low_rank = fit_low_rank;
  const rk_features *features = &iterative->pcg.features;
  const int p = ridge->null.rank, size = p + features->rank,
            previous_size = previous_rank > 0 ? p + previous_rank : 0;
  const rk_matrix cross = rk_get_block(iterative->cross, 0, 0, size, size);
  const rk_matrix copy = rk_wrap_matrix(iterative->cross_copy.data, size, size);
  rk_clear_matrix(rk_get_block(cross, previous_size, 0, size - previous_size, size));
  rk_clear_matrix(rk_get_block(cross, 0, previous_size, previous_size, size - previous_size));
  rk_features_add_moments(features, (rk_moments){.null = ridge->null.basis,
                                                 .weights = ridge->null.weights,
                                                 .cross = cross,
                                                 .previous_rank = previous_rank});
  rk_copy_matrix(cross, copy);
  const rk_status status = rk_new_primal(copy, p, features->kernel.threads, &iterative->primal);
  if (status != RK_OK) return status;
  rk_primal_factor(&iterative->primal);
  rk_primal_set_bounds(&iterative->primal, ridge);
  ridge->trace += rk_iterative_sum_residual(iterative, ridge->null.weights);
  load_primal(iterative);
  return RK_OK;
}

static rk_status prepare_ridge(rk_ridge *ridge, rk_workload workload) {
  rk_iterative *iterative = (rk_iterative *)ridge;
  const int n = ridge->null.n, max_size = ridge->null.rank + iterative->design.max_rank;
  iterative->one_lambda = workload == RK_ONE_LAMBDA;
  iterative->cross = rk_new_matrix(max_size, max_size);
  iterative->cross_copy = rk_new_matrix(max_size, max_size);
  iterative->y = rk_allocate_zeros(n);
  iterative->solution = rk_allocate_doubles((size_t)RK_SOLUTION_BLOCKS * n);
  const rk_status status = rk_iterative_start(iterative);
  return status == RK_OK ? update_primal(iterative, 0) : status;
}

static rk_status load_rhs(rk_ridge *ridge, const double *b) {
  rk_iterative *iterative = (rk_iterative *)ridge;
  for (int i = 0; i < ridge->null.n; i++) iterative->y[i] = b[i] / ridge->null.weights[i];
  ridge->iterations = 0;
  iterative->scores_are_approximate = true;
  iterative->solved_lambda = NAN;
  load_primal(iterative);
  return RK_OK;
}

/* Grow F for `lambda`. Returns RK_NOT_CONVERGED if PCG is predicted to take too many iterations. */
static rk_status prepare_preconditioner(rk_iterative *iterative, double lambda) {
  const int previous_rank = iterative->cholesky.factor.cols;
  if (lambda < iterative->ridge.lambda_min / 2) return RK_NOT_CONVERGED;
  const double iterations =
      rk_iterative_grow_preconditioner(iterative, iterative->ridge.null.weights, lambda);
  const rk_status status = iterative->cholesky.factor.cols > previous_rank
                               ? update_primal(iterative, previous_rank)
                               : RK_OK;
  const double max_iterations =
      fmin(MAX_ITERATION_RATIO * iterative->design.max_steps,
           iterative->ridge.low_accuracy ? LOW_ACCURACY_ITERATIONS : INFINITY);
  return status == RK_OK && iterations > max_iterations ? RK_NOT_CONVERGED : status;
}

static rk_search_action choose_search_action(rk_ridge *ridge, double *lambda) {
  rk_iterative *iterative = (rk_iterative *)ridge;
  const rk_null_space *null = &ridge->null;
  const int previous_rank = iterative->cholesky.factor.cols;
  const double lower_bound =
      rk_iterative_estimate_residual_norm(iterative, null->weights) / MAX_RESIDUAL_RATIO;
  const bool raised = !iterative->one_lambda && *lambda < lower_bound;
  const bool searches_globally = iterative->design.searches_globally;
  if (raised) *lambda = lower_bound;
  if (searches_globally && isinf(*lambda)) *lambda = fmax(ridge->trace, ridge->lambda_min);
  /* A failure here recurs in the solve, which reports it. */
  const bool ready = isfinite(*lambda) &&
                     prepare_preconditioner(iterative, fmax(*lambda, ridge->lambda_min)) == RK_OK;
  if (ready && iterative->cholesky.factor.cols > previous_rank) return RK_REPEAT_SEARCH;
  iterative->scores_are_approximate = false;
  if (searches_globally) return RK_SEARCH_FAR;
  const rk_score approximate_score = rk_primal_score(&iterative->primal, null, *lambda);
  const double max_df_correction = rk_iterative_sum_residual(iterative, null->weights) / *lambda;
  const bool is_accurate =
      max_df_correction <= fmin(DF_FRACTION * approximate_score.df,
                                RESIDUAL_DF_FRACTION * approximate_score.residual_df);
  return is_accurate && !raised ? RK_ACCEPT : RK_SEARCH_NEAR;
}

/* The squared residual norm at which PCG stops. Near interpolation, the fit's residuals are smaller
 * than the preconditioner's by about lambda over E's mean eigenvalue. */
static double compute_threshold(const rk_iterative *iterative, double lambda,
                                rk_score approximate_score, bool is_final) {
  const rk_null_space *null = &iterative->ridge.null;
  const double mean_eigenvalue = rk_iterative_sum_residual(iterative, null->weights) / null->n;
  const double score_tolerance = SCORE_TOLERANCE * (iterative->ridge.low_accuracy ? 5 : 1);
  const double score_threshold =
      pow(score_tolerance * lambda / (lambda + mean_eigenvalue), 2) * approximate_score.rss;
  const double solution_threshold =
      pow(iterative->design.tolerance, 2) * iterative->primal.total_ss;
  return is_final ? fmin(solution_threshold, score_threshold) : score_threshold;
}

/* Solve at `lambda`, to design.tolerance if `is_final`, and store the solution and its scores. */
static rk_status solve_and_score(rk_iterative *iterative, double lambda, bool is_final) {
  const rk_status status = prepare_preconditioner(iterative, lambda);
  if (status != RK_OK) return status;
  const rk_null_space *null = &iterative->ridge.null;
  const int n = null->n;
  rk_score score = rk_primal_score(&iterative->primal, null, lambda);
  const rk_matrix solution = rk_wrap_matrix(iterative->solution, RK_SOLUTION_BLOCKS * n, 1);
  const double *alpha = solution.data, *g = alpha + n, *f = g + n;
  rk_trace_correction correction;
  rk_clear_matrix(solution);
  iterative->pcg.lambda = lambda;
  const int iterations =
      rk_pcg_solve_with_probes(&iterative->pcg, rk_wrap_matrix(iterative->y, n, 1), solution,
                               compute_threshold(iterative, lambda, score, is_final), &correction);
  score.df += correction.df;
  score.residual_df -= correction.df;
  score.log_determinant += correction.log_determinant;
  score.rss = 0;
  for (int i = 0; i < n; i++) score.rss += null->weights[i] * pow(iterative->y[i] - f[i], 2);
  score.penalised_rss = score.rss + lambda * rk_inner_product(n, alpha, g);
  iterative->score = score;
  iterative->solved_lambda = lambda;
  iterative->ridge.iterations += iterations < 0 ? iterative->design.max_steps : iterations;
  return iterations < 0 ? RK_NOT_CONVERGED : RK_OK;
}

static rk_status score_lambda(rk_iterative *iterative, double lambda, rk_score *out) {
  if (iterative->scores_are_approximate) {
    *out = rk_primal_score(&iterative->primal, &iterative->ridge.null, lambda);
    return RK_OK;
  }
  const rk_status status =
      lambda == iterative->solved_lambda ? RK_OK : solve_and_score(iterative, lambda, false);
  *out = status == RK_OK ? iterative->score : (rk_score){NAN, NAN, NAN, NAN, NAN, NAN};
  return status;
}

static rk_status score_lambdas(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  rk_status status = RK_OK;
  for (int k = 0; k < count && status == RK_OK; k++)
    status = score_lambda((rk_iterative *)ridge, lambdas[k], out + k);
  return status;
}

static rk_status solve_ridge(rk_ridge *ridge, double lambda, rk_solution *out) {
  rk_iterative *iterative = (rk_iterative *)ridge;
  const int n = ridge->null.n;
  const rk_status status = solve_and_score(iterative, lambda, true);
  if (status != RK_OK) return status;
  memcpy(out->alpha, iterative->solution, n * sizeof(double));
  memcpy(out->expansion, iterative->solution, n * sizeof(double));
  memcpy(out->fitted, iterative->solution + n, n * sizeof(double));
  out->norm_squared = fmax(rk_inner_product(n, out->alpha, out->fitted), 0);
  rk_add_null_space_fit(&ridge->null, iterative->y, out);
  out->df = NAN;
  out->ill_conditioned = false;
  return RK_OK;
}

static rk_status compute_leverage(rk_ridge *ridge, double lambda, double *out) {
  rk_iterative *iterative = (rk_iterative *)ridge;
  rk_rpcholesky_extend(&iterative->cholesky, iterative->design.max_rank);
  return rk_solver_compute_leverage(rk_new_pcg_solver(iterative), lambda, out);
}

rk_ridge *rk_new_iterative_ridge(rk_iterative_design design, rk_null_space null) {
  static const rk_ridge_methods methods = {prepare_ridge, load_rhs,         solve_ridge,
                                           score_lambdas, compute_leverage, choose_search_action};
  rk_iterative *iterative = rk_allocate(1, sizeof(rk_iterative));
  *iterative = (rk_iterative){
      .ridge = {.methods = &methods, .null = null, .expansion_size = null.n}, .design = design};
  return &iterative->ridge;
}
