/* The weighted solver for the cubic spline. A solve is one pass of the Kalman smoother, which
 * includes the null-space columns {1, x}. A function's coordinates are its values, slopes and alpha
 * at the knots. */
#include "ridge/spline.h"
#include "ridge/weighted_solver.h"

#include <math.h>
#include <string.h>

typedef struct {
  rk_weighted_solver solver;
  const rk_spline *spline;
} spline_solver;

/* The knots' weights are normalised to mean 1. q[0] is for lambda; the other lanes have q = 0,
 * which is lambda = Inf. */
typedef struct {
  rk_knot_data knot_data;
  double *weight, *b, *workspace, mean_weight, q[RK_MAX_LANES];
} spline_factorization;

static const rk_spline *get_spline(const rk_weighted_solver *solver) {
  return ((const spline_solver *)solver)->spline;
}

static void *new_factorization(const rk_weighted_solver *solver) {
  const rk_knot_data knots = get_spline(solver)->knot_data;
  spline_factorization *factorization = rk_allocate(1, sizeof(spline_factorization));
  *factorization = (spline_factorization){.weight = rk_allocate_doubles(knots.n),
                                          .b = rk_allocate_zeros(knots.n)};
  factorization->knot_data =
      (rk_knot_data){knots.n, 1, knots.gap, factorization->weight, factorization->b};
  factorization->workspace =
      rk_allocate_doubles(rk_single_smoother_workspace_size(&factorization->knot_data));
  return factorization;
}

static void sum_by_knot(const rk_spline *spline, const double *values, double factor, double *out) {
  const int knots = spline->knot_data.n;
  for (int knot = 0; !spline->starts && knot < knots; knot++)
    out[knot] = factor * values[rk_get_sorted_row(spline, knot)];
  for (int knot = 0; spline->starts && knot < knots; knot++) {
    double sum = 0;
    for (int position = rk_get_knot_start(spline, knot);
         position < rk_get_knot_start(spline, knot + 1); position++)
      sum += values[rk_get_sorted_row(spline, position)];
    out[knot] = factor * sum;
  }
}

static rk_status factor_system(const rk_weighted_system *system) {
  const rk_spline *spline = get_spline(system->solver);
  spline_factorization *factorization = system->factorization;
  const int knots = factorization->knot_data.n;
  factorization->mean_weight = rk_sum(system->solver->null.n, system->weights) / knots;
  if (!isnormal(factorization->mean_weight)) return RK_SINGULAR;
  sum_by_knot(spline, system->weights, 1 / factorization->mean_weight, factorization->weight);
  int weighted_knots = 0;
  for (int knot = 0; knot < knots && weighted_knots < 2; knot++)
    weighted_knots += factorization->weight[knot] > 0;
  factorization->q[0] = spline->lambda_scale /
                        fmax(system->lambda / factorization->mean_weight, spline->ridge.lambda_min);
  return weighted_knots == 2 ? RK_OK : RK_SINGULAR;
}

/* Smooth the loaded right-hand side into `coordinates`. */
static rk_smoother_output run_smoother(const rk_weighted_system *system, double *coordinates,
                                       double *variances) {
  const spline_factorization *factorization = system->factorization;
  const size_t knots = factorization->knot_data.n;
  rk_smoother_output out = {.slope_scale = 1 / get_spline(system->solver)->range,
                            .alpha_scale = factorization->mean_weight / system->lambda};
  out.values = coordinates;
  out.slopes = coordinates + knots;
  out.alphas = coordinates + 2 * knots;
  out.variances = variances;
  rk_simd_get_current()->smooth_single(&factorization->knot_data, factorization->q[0],
                                       factorization->workspace, &out);
  return out;
}

static void solve_system(const rk_weighted_system *system, const double *b, double *function) {
  const rk_spline *spline = get_spline(system->solver);
  const spline_factorization *factorization = system->factorization;
  const int n = system->solver->null.n, knots = factorization->knot_data.n;
  const double inverse_lambda = 1 / system->lambda;
  sum_by_knot(spline, b, 1 / factorization->mean_weight, factorization->b);
  const rk_smoother_output smoothed = run_smoother(system, function + 2 * (size_t)n, NULL);
  for (int knot = 0; !spline->starts && knot < knots; knot++) {
    function[rk_get_sorted_row(spline, knot)] = smoothed.values[knot];
    function[n + rk_get_sorted_row(spline, knot)] = smoothed.alphas[knot];
  }
  for (int knot = 0; spline->starts && knot < knots; knot++) {
    const int begin = spline->starts[knot], end = spline->starts[knot + 1];
    for (int position = begin; position < end; position++) {
      const int row = rk_get_sorted_row(spline, position);
      function[row] = smoothed.values[knot];
      function[n + row] = end - begin == 1
                              ? smoothed.alphas[knot]
                              : (b[row] - system->weights[row] * function[row]) * inverse_lambda;
    }
  }
}

/* The filter has its own basis of {1, x}; its value at lambda = Inf gives the change of basis. */
static double compute_log_determinant(const rk_weighted_system *system) {
  const spline_factorization *factorization = system->factorization;
  const rk_matrix basis = system->solver->null.basis;
  double unused[RK_MAX_LANES];
  rk_filter_sums sums = {.penalised = unused, .residual = unused};
  rk_simd_get_current()->filter(&factorization->knot_data, factorization->q, NULL, &sums);
  const void *mark = rk_mark_memory();
  rk_null_space linear_basis;
  const rk_status status =
      rk_new_null_space(rk_get_block(basis, 0, 0, basis.rows, 2), system->weights, &linear_basis);
  const double root =
      rk_get_column(linear_basis.factor, 0)[0] * rk_get_column(linear_basis.factor, 1)[1];
  rk_release_memory(mark);
  return status == RK_OK ? sums.log_determinant[0] - sums.log_determinant[1] + 2 * log(root) : NAN;
}

static void compute_leverage(const rk_weighted_system *system, double *out) {
  const rk_spline *spline = get_spline(system->solver);
  const spline_factorization *factorization = system->factorization;
  const void *mark = rk_mark_memory();
  const size_t knots = factorization->knot_data.n;
  const rk_smoother_output smoothed =
      run_smoother(system, rk_allocate_doubles(3 * knots), rk_allocate_doubles(knots));
  for (int knot = 0; knot < factorization->knot_data.n; knot++) {
    for (int position = rk_get_knot_start(spline, knot);
         position < rk_get_knot_start(spline, knot + 1); position++) {
      const int row = rk_get_sorted_row(spline, position);
      out[row] = system->weights[row] / factorization->mean_weight * smoothed.variances[knot];
    }
  }
  rk_release_memory(mark);
}

static double compute_inner_product(const rk_weighted_solver *solver, const double *a,
                                    const double *b) {
  const size_t offset = 2 * (size_t)solver->null.n, knots = get_spline(solver)->knot_data.n;
  return rk_inner_product(knots, a + offset + 2 * knots, b + offset);
}

static rk_status write_solution(const rk_weighted_solver *solver, const double *function,
                                rk_solution *out) {
  const rk_spline *spline = get_spline(solver);
  memcpy(out->expansion, function + 2 * (size_t)solver->null.n,
         spline->ridge.expansion_size * sizeof(double));
  for (int knot = 0; knot < spline->knot_data.n; knot++)
    for (int position = rk_get_knot_start(spline, knot);
         position < rk_get_knot_start(spline, knot + 1); position++)
      out->fitted[rk_get_sorted_row(spline, position)] = out->expansion[knot];
  rk_add_null_space_fit(&solver->null, function, out);
  rk_spline_add_line(spline, out->expansion, out->beta);
  return RK_OK;
}

rk_status rk_new_spline_solver(rk_ridge *ridge, rk_solver_limits limits, rk_weighted_solver **out) {
  (void)limits;
  static const rk_weighted_solver_methods methods = {new_factorization,
                                                     factor_system,
                                                     solve_system,
                                                     compute_log_determinant,
                                                     compute_leverage,
                                                     compute_inner_product,
                                                     NULL,
                                                     write_solution,
                                                     NULL};
  const rk_spline *spline = (const rk_spline *)ridge;
  const rk_status status = rk_spline_set_bounds((rk_spline *)ridge, 1, 1);
  spline_solver *solver = rk_allocate(1, sizeof(spline_solver));
  *solver =
      (spline_solver){{.methods = &methods,
                       .null = ridge->null,
                       .null_columns_solved = 2,
                       .size = 2 * (size_t)ridge->null.n + 3 * (size_t)spline->knot_data.n,
                       .spectrum_bounds = {ridge->lambda_min, ridge->min_eigenvalue, ridge->trace}},
                      spline};
  *out = &solver->solver;
  return status;
}
