/* The iterative back end's preconditioner, equations and random probes. */
#include "ridge/iterative.h"

#include <math.h>
#include <string.h>

/* With the response, these make 8 or 24 columns, which fill whole panels of the matrix product. */
enum { MIN_PROBES = 7, MAX_PROBES = 23 };

/* The PCG threshold for a probe, in units of n lambda. */
static const double PROBE_TOLERANCE = 3e-4;

/* E's largest eigenvalue is about this multiple of its trace over F's rank. */
static const double RESIDUAL_NORM_FACTOR = 3;

/* Multiplying the rank by RANK_GROWTH divides the norm of E by about RESIDUAL_REDUCTION. */
static const double RANK_GROWTH = 1.2, RESIDUAL_REDUCTION = 2;

/* Multiplications in a matrix product that take as long as one operation of kernel evaluation. An
 * iteration evaluates n^2 / 2 entries of K. */
static const double PRODUCTS_PER_WORK = 0.8;

/* The operations of kernel evaluation that take as long as reading a stored entry. */
static const double STORED_ENTRY_WORK = 50;

rk_status rk_iterative_start(rk_iterative *iterative) {
  const rk_iterative_design *design = &iterative->design;
  const rk_null_space *null = &iterative->ridge.null;
  const int p = design->direct.structure == RK_CONDITIONAL ? null->rank : 0;
  const rk_matrix basis = rk_new_matrix(null->n, p);
  rk_null_space_orthonormalise(null, basis);
  iterative->cholesky =
      (rk_rpcholesky){.sample = {design->direct.kernel, rk_pack_points(design->direct.x, 1)},
                      .weights = null->weights,
                      .order = design->order,
                      .max_rank = design->max_rank,
                      .power = 1};
  rk_prescale_points(&iterative->cholesky.sample, (rk_points){0});
  const rk_sample *sample = &iterative->cholesky.sample;
  iterative->store = rk_new_kernel_store(&sample->kernel, sample->x, design->spare_bytes);
  const rk_status status = rk_rpcholesky_start(&iterative->cholesky, basis);
  if (status == RK_OK) rk_rpcholesky_extend(&iterative->cholesky, design->first_rank);
  return status;
}

/* The Chebyshev bound on the iterations for eight digits, at condition number 1 + residual_ratio,
 * where `residual_ratio` is E's largest eigenvalue over lambda. */
static double predict_iterations(double residual_ratio) {
  const double root = sqrt(1 + residual_ratio), log_reduction = 19;
  return log_reduction / log1p(2 / (root - 1));
}

double rk_iterative_sum_residual(const rk_iterative *iterative, const double *weights) {
  return fmax(
      rk_inner_product(iterative->ridge.null.n, weights, iterative->cholesky.residual_diagonal), 0);
}

double rk_iterative_estimate_residual_norm(const rk_iterative *iterative, const double *weights) {
  return RESIDUAL_NORM_FACTOR * rk_iterative_sum_residual(iterative, weights) /
         rk_max(iterative->cholesky.factor.cols, 1);
}

double rk_iterative_grow_preconditioner(rk_iterative *iterative, const double *weights,
                                        double lambda) {
  rk_rpcholesky *cholesky = &iterative->cholesky;
  const int n = cholesky->factor.rows;
  const double work = iterative->store.values
                          ? STORED_ENTRY_WORK
                          : rk_estimate_entry_work(&cholesky->sample.kernel, cholesky->sample.x);
  for (;;) {
    const double rank = rk_max(cholesky->factor.cols, 1), next_rank = ceil(RANK_GROWTH * rank);
    const double residual_ratio = rk_iterative_estimate_residual_norm(iterative, weights) / lambda;
    const double cost = (next_rank * next_rank - rank * rank) / (PRODUCTS_PER_WORK * work * n / 2);
    const double iterations = predict_iterations(residual_ratio);
    if (rank >= cholesky->max_rank ||
        !(iterations - predict_iterations(residual_ratio / RESIDUAL_REDUCTION) > cost))
      return iterations;
    rk_rpcholesky_extend(cholesky, (int)next_rank);
    rk_report_progress(iterative->design.progress, RK_STAGE_PIVOTING, cholesky->factor.cols);
  }
}

static rk_matrix get_solution_block(rk_matrix solutions, int index) {
  const int n = solutions.rows / RK_SOLUTION_BLOCKS;
  return rk_get_block(solutions, index * n, 0, n, solutions.cols);
}

/* Given b in block 1, write the preconditioner's solution: alpha = (b - W f) / lambda to block 0,
 * and the low-rank fit f to block 2. */
static void apply_woodbury(const rk_pcg_system *pcg, rk_matrix preconditioned) {
  const rk_matrix b = get_solution_block(preconditioned, 1),
                  fitted = get_solution_block(preconditioned, 2);
  const double *weights = pcg->linear_system.weights, inverse_lambda = 1 / pcg->lambda;
  pcg->fit_low_rank(pcg, b, fitted);
  for (int k = 0; k < b.cols; k++)
    for (int i = 0; i < b.rows; i++)
      rk_get_column(preconditioned, k)[i] =
          (rk_get_column(b, k)[i] - weights[i] * rk_get_column(fitted, k)[i]) * inverse_lambda;
}

static void apply_preconditioner(const rk_linear_system *linear_system, rk_matrix residuals,
                                 rk_matrix preconditioned) {
  const rk_matrix b = get_solution_block(preconditioned, 1);
  for (int k = 0; k < b.cols; k++)
    for (int i = 0; i < b.rows; i++)
      rk_get_column(b, k)[i] = linear_system->weights[i] * rk_get_column(residuals, k)[i];
  apply_woodbury((const rk_pcg_system *)linear_system, preconditioned);
}

/* Write K alpha to block 1 and E alpha, residualised on N, to `residual_product`. Add the latter to
 * f in block 2; beta absorbs the component in the null space. */
static void add_residual_product(const rk_pcg_system *pcg, rk_matrix preconditioned,
                                 rk_matrix residual_product) {
  const rk_iterative *iterative = pcg->iterative;
  const rk_null_space *null = &iterative->ridge.null;
  const rk_sample *sample = &iterative->cholesky.sample;
  const rk_matrix g = get_solution_block(preconditioned, 1),
                  fitted = get_solution_block(preconditioned, 2);
  const void *mark = rk_mark_memory();
  double *ignored = rk_allocate_zeros(null->rank);
  rk_kernel_store_apply(&sample->kernel, sample->x, &pcg->iterative->store,
                        get_solution_block(preconditioned, 0), g);
  for (int k = 0; k < g.cols; k++) {
    double *column = rk_get_column(residual_product, k);
    for (int i = 0; i < g.rows; i++)
      column[i] = rk_get_column(g, k)[i] - rk_get_column(fitted, k)[i];
    rk_null_space_residualise(null, column, ignored);
    rk_axpy(g.rows, 1, column, rk_get_column(fitted, k));
  }
  rk_release_memory(mark);
}

static void apply_matrix(const rk_linear_system *linear_system, rk_matrix residuals,
                         rk_matrix preconditioned, rk_matrix products) {
  add_residual_product((const rk_pcg_system *)linear_system, preconditioned, products);
  for (int k = 0; k < products.cols; k++)
    rk_axpy(products.rows, 1, rk_get_column(residuals, k), rk_get_column(products, k));
}

rk_pcg_system rk_new_pcg_system(rk_iterative *iterative, const double *weights) {
  const rk_iterative_design *design = &iterative->design;
  return (rk_pcg_system){.linear_system = {apply_preconditioner, apply_matrix, weights,
                                           design->max_steps, design->progress},
                         .iterative = iterative,
                         .features = rk_new_stored_features(iterative->cholesky.factor,
                                                            design->direct.kernel.threads)};
}

void rk_pcg_initialise(const rk_pcg_system *pcg, rk_matrix b, rk_matrix solutions,
                       rk_matrix residuals) {
  for (int k = 0; k < b.cols; k++)
    memcpy(rk_get_column(get_solution_block(solutions, 1), k), rk_get_column(b, k),
           b.rows * sizeof(double));
  apply_woodbury(pcg, solutions);
  add_residual_product(pcg, solutions, residuals);
  for (int k = 0; k < b.cols; k++)
    for (int i = 0; i < b.rows; i++) rk_get_column(residuals, k)[i] *= -1;
}

/* Hutchinson probes: Rademacher vectors, transformed so that their covariance is the preconditioner
 * P = F F' + lambda W^-1. */
static void draw_probes(const rk_pcg_system *pcg, rk_matrix probes) {
  const double *weights = pcg->linear_system.weights;
  const rk_matrix signs = rk_new_matrix(pcg->features.rank, probes.cols);
  uint64_t state = 1;
  for (int j = 0; j < signs.rows; j++)
    for (int k = 0; k < signs.cols; k++)
      rk_get_column(signs, k)[j] = rk_draw_uniform(&state) < 0.5 ? -1 : 1;
  rk_features_apply(&pcg->features, signs, probes);
  state = 2;
  for (int position = 0; position < probes.rows; position++) {
    const int i = pcg->iterative->design.order[position] - 1;
    const double size = isnormal(weights[i]) ? sqrt(pcg->lambda) / sqrt(weights[i]) : 0;
    for (int k = 0; k < probes.cols; k++)
      rk_get_column(probes, k)[i] += rk_draw_uniform(&state) < 0.5 ? -size : size;
  }
}

/* MAX_PROBES if the bound trace(W E) / lambda on the df correction exceeds half of F's rank, unless
 * low accuracy suffices. */
static int choose_probe_count(const rk_pcg_system *pcg) {
  const rk_iterative *iterative = pcg->iterative;
  const double residual_ratio =
      rk_iterative_sum_residual(iterative, pcg->linear_system.weights) / pcg->lambda;
  return residual_ratio > pcg->features.rank / 2.0 && !iterative->ridge.low_accuracy ? MAX_PROBES
                                                                                     : MIN_PROBES;
}

/* With A = K + lambda W^-1, df = n - lambda trace(W^-1 A^-1). Each probe z has covariance P, so the
 * expectation of P^-1 z z'A^-1 is A^-1. The same estimate for P^-1 is a control variate. */
int rk_pcg_solve_with_probes(const rk_pcg_system *pcg, rk_matrix residual, rk_matrix solution,
                             double threshold, rk_trace_correction *correction) {
  const int n = pcg->features.n, rows = RK_SOLUTION_BLOCKS * n, rhs_count = residual.cols;
  const double *weights = pcg->linear_system.weights;
  const int count = choose_probe_count(pcg);
  const void *mark = rk_mark_memory();
  const rk_matrix residuals = rk_new_matrix(n, rhs_count + count),
                  preconditioned_probes = rk_new_matrix(rows, count);
  const rk_matrix solutions = rk_new_zero_matrix(rows, residuals.cols);
  const rk_matrix probes = rk_get_block(residuals, 0, rhs_count, n, count);
  double thresholds[1 + MAX_PROBES] = {threshold}, log_quadratures[1 + MAX_PROBES];
  for (int k = 0; k < count; k++) thresholds[rhs_count + k] = PROBE_TOLERANCE * pcg->lambda * n;
  if (rhs_count > 0) memcpy(residuals.data, residual.data, n * sizeof(double));
  draw_probes(pcg, probes);
  apply_preconditioner(&pcg->linear_system, probes, preconditioned_probes);
  const int iterations =
      rk_solve_pcg(&pcg->linear_system, residuals, solutions, thresholds, log_quadratures);
  if (rhs_count > 0) rk_axpy(rows, 1, solutions.data, solution.data);
  *correction = (rk_trace_correction){0, rk_sum(count, log_quadratures + rhs_count) / count};
  for (int k = 0; k < count; k++) {
    const double *approximate = rk_get_column(preconditioned_probes, k),
                 *exact = rk_get_column(solutions, rhs_count + k);
    for (int i = 0; i < n; i++)
      if (isnormal(weights[i]))
        correction->df += approximate[i] / weights[i] * (approximate[i] - exact[i]);
  }
  correction->df = fmax(correction->df * pcg->lambda / count, 0);
  rk_release_memory(mark);
  return iterations;
}
