/* The matrix-free weighted solver for any kernel: conjugate gradients, preconditioned by the
 * feature solver on the partial Cholesky factor F. Solves are inexact, which suits Newton's method:
 * it solves for increments, and each increment's values are computed exactly from its alpha. */
#include "ridge/iterative.h"

#include <math.h>
#include <string.h>

/* The relative error at which a solve stops. */
static const double SOLVE_TOLERANCE = 1e-3;

typedef struct {
  rk_weighted_solver solver;
  rk_iterative *iterative;
} iterative_solver;

typedef struct {
  rk_pcg_system pcg;
  rk_weighted_system preconditioner;
  double *function;               /* workspace for the preconditioner's solution */
  rk_trace_correction correction; /* df is NaN until estimate_correction() */
} iterative_factorization;

static void fit_low_rank(const rk_pcg_system *pcg, rk_matrix b, rk_matrix fitted) {
  const iterative_factorization *factorization = (const iterative_factorization *)pcg;
  for (int k = 0; k < b.cols; k++) {
    rk_system_solve(&factorization->preconditioner, rk_get_column(b, k), factorization->function);
    memcpy(rk_get_column(fitted, k), factorization->function, b.rows * sizeof(double));
  }
}

/* The preconditioner is allocated for the largest rank that F may reach. */
static void *new_factorization(const rk_weighted_solver *solver) {
  rk_iterative *iterative = ((const iterative_solver *)solver)->iterative;
  iterative_factorization *factorization = rk_allocate(1, sizeof(iterative_factorization));
  factorization->pcg = rk_new_pcg_system(iterative, NULL);
  factorization->pcg.features.rank = iterative->cholesky.max_rank;
  factorization->preconditioner =
      rk_new_weighted_system(rk_new_feature_solver(&factorization->pcg.features, solver->null));
  factorization->function = rk_allocate_zeros(factorization->preconditioner.solver->size);
  rk_clear_matrix(factorization->preconditioner.null_residuals);
  return factorization;
}

static rk_status factor_system(const rk_weighted_system *system) {
  iterative_factorization *factorization = system->factorization;
  rk_iterative *iterative = factorization->pcg.iterative;
  rk_iterative_grow_preconditioner(iterative, system->weights, system->lambda);
  factorization->pcg = rk_new_pcg_system(iterative, system->weights);
  factorization->pcg.fit_low_rank = fit_low_rank;
  factorization->pcg.lambda = factorization->preconditioner.lambda = system->lambda;
  factorization->preconditioner.weights = system->weights;
  factorization->correction.df = NAN;
  return rk_system_factor(&factorization->preconditioner);
}

static void solve_system(const rk_weighted_system *system, const double *b, double *function) {
  const rk_pcg_system *pcg = system->factorization;
  const int n = system->solver->null.n;
  const void *mark = rk_mark_memory();
  const rk_matrix solution = rk_new_matrix(RK_SOLUTION_BLOCKS * n, 1),
                  residual = rk_new_matrix(n, 1);
  const double *values = solution.data + 2 * (size_t)n,
               squared_tolerance = SOLVE_TOLERANCE * SOLVE_TOLERANCE;
  rk_pcg_initialise(pcg, rk_wrap_matrix((double *)b, n, 1), solution, residual);
  const double initial_error = rk_weighted_dot(n, system->weights, residual.data, residual.data);
  const double threshold = squared_tolerance * fmax(fabs(rk_inner_product(n, b, values)),
                                                    squared_tolerance * initial_error);
  rk_solve_pcg(&pcg->linear_system, residual, solution, &threshold, NULL);
  memcpy(function, values, n * sizeof(double));
  memcpy(function + n, solution.data, n * sizeof(double));
  rk_release_memory(mark);
}

static rk_trace_correction estimate_correction(const rk_weighted_system *system) {
  iterative_factorization *factorization = system->factorization;
  const rk_matrix empty = {0};
  if (isnan(factorization->correction.df))
    rk_pcg_solve_with_probes(&factorization->pcg, empty, empty, 0, &factorization->correction);
  return factorization->correction;
}

static double compute_log_determinant(const rk_weighted_system *system) {
  return rk_system_compute_log_determinant(
             &((iterative_factorization *)system->factorization)->preconditioner) +
         estimate_correction(system).log_determinant;
}

/* The preconditioner's leverages, plus the df correction distributed as if E were diagonal. */
static void compute_leverage(const rk_weighted_system *system, double *out) {
  const iterative_factorization *factorization = system->factorization;
  const int n = system->solver->null.n;
  const double correction = estimate_correction(system).df,
               *residual_diagonal = factorization->pcg.iterative->cholesky.residual_diagonal;
  rk_system_compute_leverage(&factorization->preconditioner, out);
  const void *mark = rk_mark_memory();
  double *increments = rk_allocate_doubles(n);
  for (int i = 0; i < n; i++) {
    const double residual_variance =
        system->weights[i] * fmax(residual_diagonal[i], 0) * (1 - out[i]);
    increments[i] = (1 - out[i]) * residual_variance / (residual_variance + system->lambda);
  }
  const double total = rk_sum(n, increments);
  if (total > 0) rk_axpy(n, correction / total, increments, out);
  rk_release_memory(mark);
}

static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  rk_write_dual_solution(&((const iterative_solver *)solver)->iterative->cholesky.sample,
                         &solver->null, function, out);
  return RK_OK;
}

rk_weighted_solver *rk_new_pcg_solver(rk_iterative *iterative) {
  static const rk_weighted_solver_methods methods = {new_factorization,
                                                     factor_system,
                                                     solve_system,
                                                     compute_log_determinant,
                                                     compute_leverage,
                                                     rk_dual_inner_product,
                                                     NULL,
                                                     write_solution,
                                                     NULL};
  const rk_null_space *null = &iterative->ridge.null;
  iterative_solver *solver = rk_allocate(1, sizeof(iterative_solver));
  *solver = (iterative_solver){{.methods = &methods,
                                .null = *null,
                                .null_columns_solved = null->rank,
                                .size = 2 * (size_t)null->n},
                               iterative};
  return &solver->solver;
}

rk_status rk_new_iterative_solver(rk_ridge *ridge, rk_solver_limits limits,
                                  rk_weighted_solver **out) {
  (void)limits;
  rk_iterative *iterative = (rk_iterative *)ridge;
  rk_status status = rk_iterative_start(iterative);
  if (status != RK_OK) return status;
  const rk_pcg_system pcg = rk_new_pcg_system(iterative, NULL);
  status = rk_set_feature_bounds(&pcg.features, ridge);
  *out = rk_new_pcg_solver(iterative);
  const double residual_trace = rk_iterative_sum_residual(iterative, ridge->null.weights);
  (*out)->spectrum_bounds =
      (rk_spectrum_bounds){ridge->lambda_min, 0, ridge->trace + residual_trace};
  return status;
}

/* Scale `solution` into `alpha`, so that the error in y'alpha is second order in `residual`. */
static void rescale_solution(int n, const double *y, const double *residual, const double *solution,
                             double *alpha) {
  const double size = rk_inner_product(n, y, solution);
  const double factor = size > 0 ? 1 + rk_inner_product(n, residual, solution) / size : 1;
  for (int i = 0; i < n; i++) alpha[i] = factor * solution[i];
}

/* The stopping threshold is relative to the residuals of the preconditioner's fit, which are a
 * component of the posterior variance. */
rk_status rk_iterative_solve_columns(rk_ridge *ridge, const double *weights, double lambda,
                                     rk_matrix y, rk_matrix alpha) {
  const int n = y.rows, batch_cols = 24;
  const double tolerance = 1e-7, min_relative_threshold = 1e-26;
  rk_weighted_solver *solver = NULL;
  rk_status status = rk_new_iterative_solver(ridge, (rk_solver_limits){0}, &solver);
  if (status != RK_OK) return status;
  /* The optimal rank of the preconditioner grows with the number of right-hand sides. */
  rk_rpcholesky_extend(&((rk_iterative *)ridge)->cholesky, (int)sqrt(8.0 * n * y.cols));
  rk_weighted_system system = rk_new_weighted_system(solver);
  memcpy(system.weights, weights, n * sizeof(double));
  system.lambda = lambda;
  status = rk_system_factor(&system);
  const rk_linear_system *linear_system = system.factorization;
  for (int first = 0; first < y.cols && status == RK_OK; first += batch_cols) {
    const void *mark = rk_mark_memory();
    const int count = rk_min(batch_cols, y.cols - first);
    const rk_matrix residuals =
        rk_wrap_matrix(rk_copy(rk_get_column(y, first), (size_t)n * count), n, count);
    const rk_matrix solutions = rk_new_matrix(RK_SOLUTION_BLOCKS * n, count);
    double *threshold = rk_allocate_doubles(count);
    linear_system->precondition(linear_system, residuals, solutions);
    for (int k = 0; k < count; k++) {
      double *errors = rk_get_column(solutions, k) + 2 * (size_t)n,
             *r = rk_get_column(residuals, k);
      rk_axpy(n, -1, r, errors);
      threshold[k] = tolerance * rk_weighted_dot(n, system.weights, errors, errors) +
                     min_relative_threshold * rk_weighted_dot(n, system.weights, r, r);
    }
    rk_clear_matrix(solutions);
    if (rk_solve_pcg(linear_system, residuals, solutions, threshold, NULL) < 0)
      status = RK_NOT_CONVERGED;
    for (int k = 0; k < count; k++)
      rescale_solution(n, rk_get_column(y, first + k), rk_get_column(residuals, k),
                       rk_get_column(solutions, k), rk_get_column(alpha, first + k));
    rk_release_memory(mark);
  }
  return status;
}
