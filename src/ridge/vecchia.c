/* A function's own coordinates are g at the sites, and then those values whitened by Q. */
#include "ridge/vecchia.h"
#include "ridge/conjugate_gradients.h"

#include <math.h>
#include <string.h>

/* Conjugate gradients reduce the error's energy norm by this factor. The alphas are differences of
 * the response and the fit, so they need more digits than the fit does. */
static const double SOLVE_TOLERANCE = 1e-12;

/* lambda_min, over the mean of the weighted kernel's diagonal. */
static const double RELATIVE_LAMBDA_MIN = 1e-9;

/* The system on the sites --------------------------------------------------------------------- */

typedef struct {
  rk_linear_system base;
  const rk_site_system *system;
} site_operator;

static void sum_by_site(const rk_vecchia_design *design, int row_count, const double *x,
                        double *out) {
  memset(out, 0, design->precision.sets.count * sizeof(double));
  for (int i = 0; i < row_count; i++) out[design->sites[i] - 1] += x[i];
}

static void precondition(const rk_linear_system *base, rk_matrix residuals, rk_matrix out) {
  const rk_sparse_precision *factor = &((const site_operator *)base)->system->factor;
  rk_copy_matrix(residuals, out);
  rk_precision_apply_root(factor, RK_TRANSPOSE, out.data);
  rk_precision_apply_root(factor, RK_NO_TRANSPOSE, out.data);
}

static void multiply(const rk_linear_system *base, rk_matrix residuals, rk_matrix x,
                     rk_matrix out) {
  const rk_site_system *system = ((const site_operator *)base)->system;
  (void)residuals;
  rk_precision_multiply(&system->design->precision, x.data, out.data);
  for (int i = 0; i < out.rows; i++)
    out.data[i] = system->lambda * out.data[i] + system->weights[i] * x.data[i];
  rk_poll_interrupt();
}

void rk_factor_site_system(rk_site_system *system, int row_count, const double *weights) {
  sum_by_site(system->design, row_count, weights, system->weights);
  rk_precision_add_diagonal(&system->design->precision, system->lambda, system->weights,
                            &system->factor);
}

int rk_solve_site_system(const rk_site_system *system, int row_count, const double *b, double *g) {
  const void *mark = rk_mark_memory();
  const int n = system->factor.sets.count;
  const site_operator operator= {{precondition, multiply, .max_steps = system->design->max_steps},
                                 system};
  const rk_matrix residual = rk_new_matrix(n, 1);
  sum_by_site(system->design, row_count, b, residual.data);
  memcpy(g, residual.data, n * sizeof(double));
  rk_precision_apply_root(&system->factor, RK_TRANSPOSE, g);
  const double threshold = SOLVE_TOLERANCE * SOLVE_TOLERANCE * rk_inner_product(n, g, g);
  memset(g, 0, n * sizeof(double));
  const int iterations =
      rk_solve_pcg(&operator.base, residual, rk_wrap_matrix(g, n, 1), &threshold, NULL);
  rk_release_memory(mark);
  return iterations;
}

/* Changing weights ---------------------------------------------------------------------------- */

typedef struct {
  rk_weighted_solver solver;
  rk_vecchia_design design;
  int *iterations; /* the most that a solve has taken since the last factorisation; -1 if one failed
                    */
} vecchia_solver;

static const rk_vecchia_design *get_design(const rk_weighted_solver *solver) {
  return &((const vecchia_solver *)solver)->design;
}

static void *new_factorization(const rk_weighted_solver *solver) {
  const rk_neighbor_sets sets = get_design(solver)->precision.sets;
  rk_site_system *sites = rk_allocate(1, sizeof *sites);
  *sites = (rk_site_system){.design = get_design(solver),
                            .weights = rk_allocate_doubles(sets.count),
                            .factor = {sets, rk_allocate_doubles((size_t)sets.count * sets.size),
                                       rk_allocate_doubles(sets.count)}};
  return sites;
}

static rk_status factor(const rk_weighted_system *system) {
  rk_site_system *sites = system->factorization;
  sites->lambda = system->lambda;
  *((const vecchia_solver *)system->solver)->iterations = 0;
  rk_factor_site_system(sites, system->solver->null.n, system->weights);
  return isfinite(rk_sum(sites->factor.sets.count, sites->factor.variances)) ? RK_OK
                                                                             : RK_NOT_FINITE;
}

static void solve(const rk_weighted_system *system, const double *b, double *function) {
  const rk_vecchia_design *design = get_design(system->solver);
  const int n = system->solver->null.n;
  int *max_iterations = ((const vecchia_solver *)system->solver)->iterations;
  double *alpha = function + n, *g = alpha + n;
  const int iterations = rk_solve_site_system(system->factorization, n, b, g);
  if (*max_iterations >= 0 && (iterations < 0 || iterations > *max_iterations))
    *max_iterations = iterations;
  rk_precision_whiten(&design->precision, g, g + design->precision.sets.count);
  for (int i = 0; i < n; i++) {
    function[i] = g[design->sites[i] - 1];
    alpha[i] = (b[i] - system->weights[i] * function[i]) / system->lambda;
  }
}

static double compute_log_determinant(const rk_weighted_system *system) {
  const rk_site_system *sites = system->factorization;
  const double *prior_variances = sites->design->precision.variances;
  double sum = 0;
  for (int i = 0; i < sites->factor.sets.count; i++)
    sum += log(prior_variances[i] / (sites->lambda * sites->factor.variances[i]));
  return sum;
}

/* The approximation can leave a site's total outside [0, 1], where the exact one lies. */
static void compute_leverage(const rk_weighted_system *system, double *out) {
  const void *mark = rk_mark_memory();
  const rk_site_system *sites = system->factorization;
  double *variances = rk_allocate_doubles(sites->factor.sets.count);
  rk_precision_invert_diagonal(&sites->factor, variances);
  for (int i = 0; i < system->solver->null.n; i++) {
    const int site = sites->design->sites[i] - 1;
    const double variance = fmax(variances[site], sites->factor.variances[site]);
    out[i] = system->weights[i] * fmin(variance, 1 / sites->weights[site]);
  }
  rk_release_memory(mark);
}

static double compute_inner_product(const rk_weighted_solver *solver, const double *a,
                                    const double *b) {
  const size_t count = get_design(solver)->precision.sets.count, first = solver->size - count;
  return rk_inner_product(count, a + first, b + first);
}

static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  const rk_vecchia_design *design = get_design(solver);
  const double *g = function + (size_t)2 * solver->null.n;
  memcpy(out->expansion, g, design->precision.sets.count * sizeof(double));
  for (int i = 0; i < solver->null.n; i++) out->fitted[i] = g[design->sites[i] - 1];
  rk_add_null_space_fit(&solver->null, function, out);
  return *((const vecchia_solver *)solver)->iterations < 0 ? RK_NOT_CONVERGED : RK_OK;
}

static const rk_weighted_solver_methods SOLVER_METHODS = {.new_factorization = new_factorization,
                                                          .factor = factor,
                                                          .solve = solve,
                                                          .compute_log_determinant =
                                                              compute_log_determinant,
                                                          .compute_leverage = compute_leverage,
                                                          .inner_product = compute_inner_product,
                                                          .write_solution = write_solution};

/* Fixed weights ------------------------------------------------------------------------------- */

/* `system` is factorised at its lambda, unless that is NaN. `function` solves it for `b` if
 * `is_solved`. */
typedef struct {
  rk_ridge ridge;
  vecchia_solver solver;
  rk_weighted_system system;
  double *b, *function, *leverage;
  bool is_solved;
} vecchia_ridge;

static void set_spectrum_bounds(vecchia_ridge *vecchia) {
  rk_ridge *ridge = &vecchia->ridge;
  ridge->trace = vecchia->solver.design.mean_variance * rk_sum(ridge->null.n, ridge->null.weights);
  ridge->lambda_min = RELATIVE_LAMBDA_MIN * ridge->trace / ridge->null.n;
  vecchia->solver.solver.spectrum_bounds = (rk_spectrum_bounds){ridge->lambda_min, 0, ridge->trace};
}

static rk_status prepare(rk_ridge *ridge, rk_workload workload) {
  vecchia_ridge *vecchia = (vecchia_ridge *)ridge;
  const int n = ridge->null.n;
  (void)workload;
  set_spectrum_bounds(vecchia);
  vecchia->system = rk_new_weighted_system(&vecchia->solver.solver);
  vecchia->system.lambda = NAN;
  memcpy(vecchia->system.weights, ridge->null.weights, n * sizeof(double));
  vecchia->b = rk_allocate_doubles(n);
  vecchia->leverage = rk_allocate_doubles(n);
  vecchia->function = rk_allocate_doubles(vecchia->solver.solver.size);
  return isfinite(ridge->trace) ? RK_OK : RK_NOT_FINITE;
}

static rk_status load(rk_ridge *ridge, const double *b) {
  vecchia_ridge *vecchia = (vecchia_ridge *)ridge;
  memcpy(vecchia->b, b, ridge->null.n * sizeof(double));
  vecchia->is_solved = false;
  return RK_OK;
}

static rk_status factor_at(vecchia_ridge *vecchia, double lambda) {
  lambda = fmax(lambda, vecchia->ridge.lambda_min);
  if (lambda == vecchia->system.lambda) return RK_OK;
  vecchia->system.lambda = lambda;
  vecchia->is_solved = false;
  const rk_status status = rk_system_factor(&vecchia->system);
  if (status == RK_OK) rk_system_compute_leverage(&vecchia->system, vecchia->leverage);
  return status == RK_OK && vecchia->ridge.iterations < 0 ? RK_NOT_CONVERGED : status;
}

static rk_status solve_at(vecchia_ridge *vecchia, double lambda) {
  const rk_status status = factor_at(vecchia, lambda);
  if (status != RK_OK) return status;
  if (!vecchia->is_solved) rk_system_solve(&vecchia->system, vecchia->b, vecchia->function);
  vecchia->is_solved = true;
  return vecchia->ridge.iterations < 0 ? RK_NOT_CONVERGED : RK_OK;
}

static rk_status solve_ridge(rk_ridge *ridge, double lambda, rk_solution *out) {
  vecchia_ridge *vecchia = (vecchia_ridge *)ridge;
  const rk_weighted_solver *solver = &vecchia->solver.solver;
  const rk_status status = solve_at(vecchia, lambda);
  if (status != RK_OK) return status;
  memcpy(out->alpha, vecchia->function + ridge->null.n, ridge->null.n * sizeof(double));
  out->norm_squared = compute_inner_product(solver, vecchia->function, vecchia->function);
  out->df = rk_sum(ridge->null.n, vecchia->leverage);
  out->ill_conditioned = lambda < ridge->lambda_min;
  return write_solution(solver, vecchia->function, out);
}

static rk_score score_solution(const vecchia_ridge *vecchia) {
  const rk_null_space *null = &vecchia->ridge.null;
  const double *f = vecchia->function;
  rk_score score = {.df = rk_sum(null->n, vecchia->leverage),
                    .log_determinant = rk_system_compute_log_determinant(&vecchia->system)};
  for (int j = 0; j < null->rank; j++)
    score.log_determinant -= 2 * log(rk_get_column(null->factor, j)[j]);
  for (int i = 0; i < null->n; i++) {
    const double residual = vecchia->b[i] / null->weights[i] - f[i];
    const double square = null->weights[i] * residual * residual;
    score.rss += square;
    score.residual_df += 1 - vecchia->leverage[i];
    if (vecchia->ridge.leave_one_out)
      score.leave_one_out += rk_compute_press_term(null, i, square, 1 - vecchia->leverage[i]);
  }
  score.penalised_rss =
      score.rss + vecchia->system.lambda * compute_inner_product(&vecchia->solver.solver, f, f);
  return score;
}

static rk_status score_lambdas(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  for (int k = 0; k < count; k++) {
    const rk_status status = solve_at((vecchia_ridge *)ridge, lambdas[k]);
    if (status != RK_OK) return status;
    out[k] = score_solution((vecchia_ridge *)ridge);
  }
  return RK_OK;
}

static rk_status copy_leverage(rk_ridge *ridge, double lambda, double *out) {
  const rk_status status = factor_at((vecchia_ridge *)ridge, lambda);
  if (status == RK_OK)
    memcpy(out, ((vecchia_ridge *)ridge)->leverage, ridge->null.n * sizeof(double));
  return status;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of rk_ridge_methods
static rk_search_action choose_search_action(rk_ridge *ridge, double *lambda) {
  (void)lambda;
  return ((vecchia_ridge *)ridge)->solver.design.accepts_guess ? RK_ACCEPT : RK_SEARCH_NEAR;
}

static const rk_ridge_methods RIDGE_METHODS = {prepare,       load,          solve_ridge,
                                               score_lambdas, copy_leverage, choose_search_action};

rk_ridge *rk_new_vecchia_ridge(rk_vecchia_design design, rk_null_space null) {
  const size_t site_count = design.precision.sets.count;
  vecchia_ridge *vecchia = rk_allocate(1, sizeof *vecchia);
  *vecchia = (vecchia_ridge){
      .ridge = {.methods = &RIDGE_METHODS,
                .null = null,
                .expansion_size = site_count,
                .lambda_guess = design.lambda_guess},
      .solver = {{.methods = &SOLVER_METHODS, .null = null, .size = 2 * (null.n + site_count)},
                 design,
                 &vecchia->ridge.iterations}};
  return &vecchia->ridge;
}

rk_status rk_new_vecchia_solver(rk_ridge *ridge, rk_solver_limits limits,
                                rk_weighted_solver **out) {
  vecchia_ridge *vecchia = (vecchia_ridge *)ridge;
  (void)limits;
  set_spectrum_bounds(vecchia);
  *out = &vecchia->solver.solver;
  return isfinite(ridge->trace) ? RK_OK : RK_NOT_FINITE;
}
