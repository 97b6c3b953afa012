/* Solves the Newton equations of newton.h, (H / 2) delta_f + lambda delta_alpha = residual, by the
 * weighted ridge solve or by conjugate gradients (CG) with that solve as preconditioner. Each CG
 * iterate is a function with its own alphas, so no separate product with K is needed. */
#include "optimize/newton.h"

#include <math.h>
#include <string.h>

enum { MAX_CG_ITERATIONS = 1000 }; /* with a current factorisation */

/* The forcing term of the inexact Newton method: CG reduces its squared residual norm by the factor
 * decrement / objective_scale, within these limits. */
static const double MIN_FORCING_TERM = 1e-12, MAX_FORCING_TERM = 1e-2;

/* CG also stops at this fraction of the decrement at which the Newton method has converged. */
static const double CG_TOLERANCE_FRACTION = 1e-2;

/* A factorisation is not reused if log(lambda) has changed by more than this. */
static const double MAX_LOG_LAMBDA_CHANGE = 5;

double rk_matrix_dot(rk_matrix a, rk_matrix b) {
  double sum = 0;
  for (int k = 0; k < a.cols; k++)
    sum += rk_inner_product(a.rows, rk_get_column(a, k), rk_get_column(b, k));
  return sum;
}

void rk_matrix_add(double factor, rk_matrix x, rk_matrix y) {
  for (int k = 0; k < x.cols; k++)
    rk_axpy(x.rows, factor, rk_get_column(x, k), rk_get_column(y, k));
}

static rk_status factorise_systems(rk_newton *newton, bool preconditioner_only) {
  rk_block_systems *current = newton->current;
  current->solve_count = -1;
  for (int k = 0; k < newton->loss->blocks; k++) {
    rk_weighted_system *system = current->systems + k;
    memcpy(system->weights, rk_get_column(newton->derivatives.working_weights, k),
           newton->loss->n * sizeof(double));
    system->lambda = newton->lambda;
    system->preconditioner_only = preconditioner_only;
    const rk_status status = rk_system_factor(system);
    if (status != RK_OK) return status;
  }
  current->solve_count = 0;
  return RK_OK;
}

rk_status rk_newton_factorise(rk_newton *newton) {
  return factorise_systems(newton, false);
}

/* If there are several blocks, subtract each row's mean. */
static void centre_blocks(rk_matrix a) {
  for (int i = 0; a.cols > 1 && i < a.rows; i++) {
    double mean = 0;
    for (int k = 0; k < a.cols; k++) mean += rk_get_column(a, k)[i] / a.cols;
    for (int k = 0; k < a.cols; k++) rk_get_column(a, k)[i] -= mean;
  }
}

/* Overwrite `function` with the solution of W f + lambda alpha = b in each block. First b is
 * projected in place, so that rounding error cannot accumulate in directions that leave the loss
 * unchanged: the blocks must sum to 0, and for a shift-invariant loss so must the rows. */
static void solve_blocks(rk_newton *newton, rk_matrix b, rk_matrix function) {
  const rk_weighted_system *systems = newton->current->systems;
  const double *weights = systems->weights;
  centre_blocks(b);
  if (newton->loss->shift_invariant && rk_sum(b.rows, weights) > 0)
    rk_axpy(b.rows, -rk_sum(b.rows, b.data) / rk_sum(b.rows, weights), weights, b.data);
  const int thread_count = rk_min(newton->current->solver->solve_threads, b.cols);
  if (thread_count > 1 && !systems->preconditioner_only) {
    RK_PARALLEL_FOR(thread_count)
    for (int k = 0; k < b.cols; k++)
      rk_system_solve(systems + k, rk_get_column(b, k), rk_get_column(function, k));
  } else {
    for (int k = 0; k < b.cols; k++)
      rk_system_solve(systems + k, rk_get_column(b, k), rk_get_column(function, k));
  }
  centre_blocks(function);
  newton->current->solve_count++;
  rk_poll_interrupt();
}

/* out = (H / 2) f + lambda alpha. A diagonal H has one block. */
static void apply_newton_matrix(rk_newton *newton, rk_matrix function, rk_matrix out) {
  const double *working_weights = newton->derivatives.working_weights.data;
  if (newton->derivatives.coupled)
    newton->loss->multiply_hessian(newton->loss, rk_get_values(newton, function), out);
  else
    for (int i = 0; i < out.rows; i++) out.data[i] = working_weights[i] * function.data[i];
  rk_matrix_add(newton->lambda, rk_get_alphas(newton, function), out);
}

static void prepare_cg_workspace(rk_newton *newton) {
  const rk_matrix step = newton->step;
  if (!newton->cg.residual.data) {
    newton->cg.residual = rk_new_matrix(newton->loss->n, step.cols);
    newton->cg.product = rk_new_matrix(newton->loss->n, step.cols);
    newton->cg.preconditioned = rk_new_matrix(step.stride, step.cols);
    newton->cg.direction = rk_new_matrix(step.stride, step.cols);
  }
  newton->cg.preconditioned.rows = newton->cg.direction.rows = step.rows;
}

/* Preconditioned CG from 0, which overwrites `step`; rho is the squared norm of the residual in the
 * preconditioner's metric. Returns false if it reaches `max_iterations`, when `step` is still a
 * descent direction. */
static bool run_conjugate_gradients(rk_newton *newton, double objective_scale, int max_iterations) {
  prepare_cg_workspace(newton);
  const rk_matrix step = newton->step, residual = newton->cg.residual, product = newton->cg.product;
  rk_matrix preconditioned = newton->cg.preconditioned, direction = newton->cg.direction;
  const double min_rho =
      CG_TOLERANCE_FRACTION * newton->tolerance * newton->tolerance * objective_scale;
  rk_copy_matrix(newton->residual, residual);
  solve_blocks(newton, residual, direction);
  rk_clear_matrix(step);
  double rho = rk_matrix_dot(residual, direction), target_rho = 0;
  for (int k = 0; k < max_iterations; k++) {
    apply_newton_matrix(newton, direction, product);
    const double curvature = rk_matrix_dot(product, direction);
    if (!(curvature > 0 && rho > 0)) {
      if (k == 0) rk_copy_matrix(direction, step);
      return true;
    }
    const double length = rho / curvature, previous_rho = rho;
    if (k == 0)
      target_rho =
          rho * fmin(fmax(length * rho / objective_scale, MIN_FORCING_TERM), MAX_FORCING_TERM);
    rk_matrix_add(length, direction, step);
    rk_matrix_add(-length, product, residual);
    solve_blocks(newton, residual, preconditioned);
    rho = rk_matrix_dot(residual, preconditioned);
    if (rho <= fmax(target_rho, min_rho)) return true;
    rk_matrix_add(rho / previous_rho, direction, preconditioned);
    const rk_matrix previous_direction = direction;
    direction = preconditioned;
    preconditioned = previous_direction;
  }
  return false;
}

void rk_newton_solve(rk_newton *newton, double objective_scale) {
  if (newton->derivatives.coupled)
    run_conjugate_gradients(newton, objective_scale, MAX_CG_ITERATIONS);
  else
    solve_blocks(newton, newton->residual, newton->step);
}

/* Whether CG may converge in `max_solves` with no factorisation of K. It needs about the square
 * root of the condition number, but the first steps from a cold start need little accuracy. */
static bool is_factorisation_avoidable(const rk_newton *newton, int max_solves) {
  const double condition_bound =
      newton->method.curvature * newton->method.spectrum_bounds.trace / newton->lambda;
  return max_solves > 0 && newton->current->solver->has_preconditioner_only &&
         (newton->damping > RK_MIN_DAMPING || sqrt(condition_bound) < max_solves);
}

/* A factorisation preconditions CG until its solves have cost as much as a new one. If none is
 * usable, the back end's preconditioner that needs no factorisation is tried first. */
rk_status rk_newton_find_direction(rk_newton *newton, double objective_scale) {
  rk_block_systems *current = newton->current;
  const int max_solves = current->solver->max_factor_reuse;
  const bool stale = current->solve_count < 0 ||
                     fabs(log(newton->lambda / current->systems->lambda)) > MAX_LOG_LAMBDA_CHANGE;
  if (stale) current->solve_count = -1;
  if (stale && is_factorisation_avoidable(newton, max_solves)) factorise_systems(newton, true);
  if (current->solve_count >= 0 && current->solve_count < max_solves &&
      run_conjugate_gradients(newton, objective_scale, max_solves - current->solve_count / 2))
    return RK_OK;
  const rk_status status = rk_newton_factorise(newton);
  if (status == RK_OK) rk_newton_solve(newton, objective_scale);
  return status;
}
