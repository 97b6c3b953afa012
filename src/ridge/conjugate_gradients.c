#include "ridge/conjugate_gradients.h"
#include "ridge/null_space.h"

#include <math.h>
#include <string.h>

/* Iterations recorded for the quadrature, which converges twice as fast as the solution. */
enum { MAX_QUADRATURE_NODES = 100 };

typedef struct {
  double initial_rho, rho; /* r'P^-1 r */
  double step_length, beta;
  int iterations;
  bool converged;
  double diagonal[MAX_QUADRATURE_NODES],
      off_diagonal[MAX_QUADRATURE_NODES]; /* the Lanczos matrix */
} column_state;

static void update_direction(double beta, int rows, const double *increment, double *direction) {
  for (int i = 0; i < rows; i++) direction[i] = increment[i] + beta * direction[i];
}

static void record_step(column_state *state, double step_length) {
  const int k = state->iterations++;
  if (k < MAX_QUADRATURE_NODES) {
    state->diagonal[k] = 1 / step_length + (k > 0 ? state->beta / state->step_length : 0);
    state->off_diagonal[k] = k > 0 ? sqrt(state->beta) / state->step_length : 0;
  }
  state->step_length = step_length;
}

/* Gauss quadrature of log over the Ritz values. They are clamped at 1, because A - P is positive
 * semidefinite. */
static double evaluate_log_quadrature(const column_state *state) {
  const int count = rk_min(state->iterations, MAX_QUADRATURE_NODES);
  if (count == 0) return 0;
  const rk_matrix t = rk_new_zero_matrix(count, count);
  const rk_matrix vectors = rk_new_matrix(count, count);
  double *nodes = rk_allocate_doubles(count), sum = 0;
  for (int k = 0; k < count; k++) {
    rk_get_column(t, k)[k] = state->diagonal[k];
    if (k > 0) rk_get_column(t, k - 1)[k] = state->off_diagonal[k];
  }
  if (rk_find_eigenpairs(t, count, nodes, vectors) != RK_OK) return NAN;
  for (int k = 0; k < count; k++)
    sum += pow(rk_get_column(vectors, k)[0], 2) * log(fmax(nodes[k], 1));
  return state->initial_rho * sum;
}

/* The number of columns up to and including the last unconverged one. */
static int count_active(const column_state *states, int count) {
  while (count > 0 && states[count - 1].converged) count--;
  return count;
}

int rk_solve_pcg(const rk_linear_system *linear_system, rk_matrix residuals, rk_matrix solutions,
                 const double *threshold, double *log_quadratures) {
  const int n = residuals.rows, rows = solutions.rows, count = residuals.cols;
  const double *weights = linear_system->weights;
  const void *mark = rk_mark_memory();
  column_state *states = memset(rk_allocate(count, sizeof *states), 0, count * sizeof *states);
  rk_matrix preconditioned = rk_new_matrix(rows, count), products = rk_new_matrix(n, count);
  const rk_matrix directions = rk_new_zero_matrix(rows, count);
  const rk_matrix direction_products = rk_new_zero_matrix(n, count);
  int iterations = 0, active = count;
  for (;; iterations++) {
    for (int k = 0; weights && k < active; k++) {
      const double *r = rk_get_column(residuals, k);
      states[k].converged |= rk_weighted_dot(n, weights, r, r) <= threshold[k];
    }
    residuals.cols = preconditioned.cols = active = count_active(states, active);
    if (active > 0) linear_system->precondition(linear_system, residuals, preconditioned);
    for (int k = 0; k < active; k++) {
      const double rho =
          rk_inner_product(n, rk_get_column(residuals, k), rk_get_column(preconditioned, k));
      if (iterations == 0) states[k].initial_rho = rho;
      states[k].beta = iterations > 0 ? rho / states[k].rho : 0;
      states[k].rho = rho;
      states[k].converged |= rho <= (weights ? 0 : threshold[k]);
    }
    residuals.cols = preconditioned.cols = products.cols = active = count_active(states, active);
    if (active == 0 || iterations == linear_system->max_steps) break;
    linear_system->multiply(linear_system, residuals, preconditioned, products);
    for (int k = 0; k < active; k++) {
      if (states[k].converged) continue;
      double *direction = rk_get_column(directions, k),
             *product = rk_get_column(direction_products, k);
      update_direction(states[k].beta, rows, rk_get_column(preconditioned, k), direction);
      update_direction(states[k].beta, n, rk_get_column(products, k), product);
      const double step_length = states[k].rho / rk_inner_product(n, direction, product);
      record_step(states + k, step_length);
      rk_axpy(rows, step_length, direction, rk_get_column(solutions, k));
      rk_axpy(n, -step_length, product, rk_get_column(residuals, k));
    }
    rk_report_progress(linear_system->progress, RK_STAGE_ITERATIONS, iterations + 1);
  }
  for (int k = 0; log_quadratures && k < count; k++)
    log_quadratures[k] = evaluate_log_quadrature(states + k);
  rk_release_memory(mark);
  return active == 0 ? iterations : -1;
}
