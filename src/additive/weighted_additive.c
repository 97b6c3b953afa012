#include "additive/weighted_additive.h"

#include <math.h>
#include <string.h>

typedef struct {
  rk_ridge ridge;
  rk_additive_design design;
} additive_ridge;

typedef struct {
  rk_weighted_solver solver;
  rk_additive_design design;
} additive_solver;

typedef struct {
  rk_bordered factor;
  rk_matrix null_products; /* X'W N */
} additive_factorization;

static const rk_additive_design *get_design(const rk_weighted_solver *solver) {
  return &((const additive_solver *)solver)->design;
}

static rk_matrix get_coefficients(const rk_weighted_solver *solver, const double *function) {
  return rk_wrap_matrix((double *)function + 2 * (size_t)solver->null.n, get_design(solver)->x.cols,
                        1);
}

static rk_bordered new_bordered(const rk_additive_design *design) {
  return (rk_bordered){
      rk_new_matrix(design->dense_size, design->x.cols),
      rk_new_matrix(2 * design->bandwidth + 1, design->x.cols - design->dense_size)};
}

static void *new_factorization(const rk_weighted_solver *solver) {
  additive_factorization *result = rk_allocate(1, sizeof(additive_factorization));
  *result = (additive_factorization){new_bordered(get_design(solver)),
                                     rk_new_matrix(get_design(solver)->x.cols, solver->null.rank)};
  return result;
}

static rk_status factor_system(const rk_weighted_system *system) {
  const rk_additive_design *design = get_design(system->solver);
  const additive_factorization *stored = system->factorization;
  const rk_matrix null = system->solver->null.basis;
  const void *mark = rk_mark_memory();
  const rk_matrix weighted = rk_new_matrix(null.rows, null.cols);
  for (int j = 0; j < null.cols; j++)
    for (int i = 0; i < null.rows; i++)
      rk_get_column(weighted, j)[i] = system->weights[i] * rk_get_column(null, j)[i];
  rk_clear_matrix(stored->factor.border);
  rk_clear_matrix(stored->factor.band);
  rk_clear_matrix(stored->null_products);
  rk_model_matrix_add_moments(&design->x, (rk_model_moments){system->weights, stored->factor,
                                                             weighted, stored->null_products});
  const rk_matrix penalty = rk_new_matrix(design->penalty.rows, design->penalty.cols);
  for (int j = 0; j < penalty.cols; j++)
    for (int k = 0; k < penalty.rows; k++)
      rk_get_column(penalty, j)[k] = system->lambda * rk_get_column(design->penalty, j)[k];
  rk_bordered_add_penalty(stored->factor, penalty);
  rk_release_memory(mark);
  return rk_bordered_factor(stored->factor, design->x.threads);
}

static void compute_values(const rk_weighted_solver *solver, const double *function, double *out) {
  const rk_matrix values = rk_wrap_matrix(out, solver->null.n, 1);
  rk_clear_matrix(values);
  rk_model_matrix_apply(&get_design(solver)->x, get_coefficients(solver, function), values);
}

/* Complete solve_system(), given X'b in the function's coefficients. */
static void complete_solution(const rk_weighted_system *system, const double *b, double *function) {
  const additive_factorization *stored = system->factorization;
  const int n = system->solver->null.n;
  rk_bordered_solve(stored->factor, get_coefficients(system->solver, function).data);
  compute_values(system->solver, function, function);
  const double inverse_lambda = 1 / system->lambda;
  for (int i = 0; i < n; i++)
    function[n + i] = (b[i] - system->weights[i] * function[i]) * inverse_lambda;
}

static void solve_system(const rk_weighted_system *system, const double *b, double *function) {
  const rk_weighted_solver *solver = system->solver;
  const rk_model_moments moments = {.vectors = rk_wrap_matrix((double *)b, solver->null.n, 1),
                                    .products = get_coefficients(solver, function)};
  rk_clear_matrix(moments.products);
  rk_model_matrix_add_moments(&get_design(solver)->x, moments);
  complete_solution(system, b, function);
}

static void solve_null_column(const rk_weighted_system *system, int column, const double *b,
                              double *function) {
  const additive_factorization *stored = system->factorization;
  const rk_matrix c = get_coefficients(system->solver, function);
  for (int j = 0; j < c.rows; j++) c.data[j] = -rk_get_column(stored->null_products, column)[j];
  complete_solution(system, b, function);
}

static double compute_log_determinant(const rk_weighted_system *system) {
  const rk_additive_design *design = get_design(system->solver);
  const additive_factorization *stored = system->factorization;
  return rk_bordered_compute_log_determinant(stored->factor) - design->log_determinant -
         design->x.cols * log(system->lambda);
}

static void compute_leverage(const rk_weighted_system *system, double *out) {
  const rk_additive_design *design = get_design(system->solver);
  const additive_factorization *stored = system->factorization;
  const void *mark = rk_mark_memory();
  const rk_bordered inverse = new_bordered(design);
  rk_bordered_invert(stored->factor, design->x.threads, inverse);
  memset(out, 0, design->x.rows * sizeof(double));
  rk_model_matrix_add_variances(&design->x, inverse, out);
  for (int i = 0; i < design->x.rows; i++) out[i] *= system->weights[i];
  rk_release_memory(mark);
}

static double compute_inner_product(const rk_weighted_solver *solver, const double *a,
                                    const double *b) {
  const rk_matrix penalty = get_design(solver)->penalty;
  const double *left = get_coefficients(solver, a).data, *right = get_coefficients(solver, b).data;
  double sum = 0;
  for (int j = 0; j < penalty.cols; j++) {
    const double *column = rk_get_column(penalty, j);
    double term = column[0] * left[j] * right[j];
    for (int k = 1; k < rk_min(penalty.rows, penalty.cols - j); k++)
      term += column[k] * (left[j] * right[j + k] + left[j + k] * right[j]);
    sum += term;
  }
  return sum;
}

static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  const rk_matrix c = get_coefficients(solver, function);
  memcpy(out->expansion, c.data, c.rows * sizeof(double));
  compute_values(solver, function, out->fitted);
  rk_add_null_space_fit(&solver->null, function, out);
  return RK_OK;
}

rk_ridge *rk_new_additive_ridge(rk_additive_design design, rk_null_space null) {
  additive_ridge *result = rk_allocate(1, sizeof(additive_ridge));
  *result = (additive_ridge){{.null = null, .expansion_size = design.x.cols}, design};
  return &result->ridge;
}

rk_status rk_new_additive_solver(rk_ridge *ridge, rk_solver_limits limits,
                                 rk_weighted_solver **out) {
  static const rk_weighted_solver_methods methods = {
      new_factorization, factor_system,         solve_system, compute_log_determinant,
      compute_leverage,  compute_inner_product, NULL,         write_solution,
      solve_null_column};
  (void)limits;
  const rk_additive_design design = ((const additive_ridge *)ridge)->design;
  additive_solver *result = rk_allocate(1, sizeof(additive_solver));
  *result = (additive_solver){{.methods = &methods,
                               .null = ridge->null,
                               .size = 2 * (size_t)ridge->null.n + design.x.cols,
                               .spectrum_bounds = design.spectrum_bounds},
                              design};
  *out = design.x.cols > 0 ? &result->solver : rk_new_null_space_solver(ridge->null);
  return RK_OK;
}
