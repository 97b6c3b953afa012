/* The driver of the Newton method in newton.h. A task's `state` is its function. */
#include "optimize/newton.h"

#include <math.h>
#include <string.h>

enum { MAX_REFINEMENTS = 5 }; /* calls of rk_newton_refine() before the fit counts as unconverged */

static const double COLD_START_DAMPING = 0.1;

static size_t get_state_size(const rk_method *method, const rk_subproblem *subproblem) {
  (void)subproblem;
  return ((const rk_newton *)method)->full.solver->size * method->blocks;
}

static rk_matrix get_function(const rk_newton *newton, const rk_task *task) {
  return (rk_matrix){task->state, (int)newton->current->solver->size, newton->method.blocks,
                     (int)newton->full.solver->size};
}

/* Make the task current at `lambda`, evaluate its function and return it. A change to lambda = Inf
 * starts from 0, and a change from lambda = Inf keeps only the values. */
static rk_matrix load_task(rk_newton *newton, double lambda, rk_task *task) {
  const bool null_only = isinf(lambda);
  const int n = newton->loss->n, size = (int)newton->full.solver->size;
  const int blocks = newton->method.blocks, kept_size = null_only ? 0 : n;
  if (null_only != (isinf(task->lambda) != 0))
    rk_clear_matrix(rk_get_block(rk_wrap_matrix(task->state, size, blocks), kept_size, 0,
                                 size - kept_size, blocks));
  newton->current = null_only ? &newton->null_only : &newton->full;
  newton->lambda = null_only ? 1 : lambda;
  newton->weights = task->weights;
  newton->step.rows = (int)newton->current->solver->size;
  const rk_matrix function = get_function(newton, task);
  task->report.loss = rk_newton_evaluate_loss(newton, rk_get_values(newton, function));
  task->report.norm_squared = fmax(rk_newton_inner_product(newton, function, function), 0);
  task->lambda = lambda;
  return function;
}

/* A failed iteration is reported as non-convergence, not as an error. */
static rk_status minimise_task(rk_newton *newton, rk_solve_options options, rk_task *task) {
  rk_solve_report *report = &task->report;
  *report = (rk_solve_report){.df = NAN, .log_determinant = NAN, .optimality_residual = INFINITY};
  newton->damping = isfinite(task->lambda) ? RK_MIN_DAMPING : COLD_START_DAMPING;
  const rk_matrix function = load_task(newton, options.lambda, task);
  if (!isfinite(report->loss)) return RK_OUTSIDE_DOMAIN;
  newton->tolerance = options.tolerance;
  newton->predicts_convergence = options.score_only && isfinite(options.lambda);
  rk_status status = RK_OK;
  while (status == RK_OK && !report->converged && report->iterations < options.max_iterations)
    status = rk_newton_iterate(newton, function, report);
  if (options.needs_df || options.needs_log_determinant)
    report->converged &=
        rk_newton_compute_statistics(newton, options, newton->residual.data, report) == RK_OK;
  return RK_OK;
}

static rk_status minimise_tasks(rk_method *method, rk_solve_options options, int count,
                                rk_task *tasks) {
  rk_status status = RK_OK;
  for (int t = 0; t < count && status == RK_OK; t++)
    status = minimise_task((rk_newton *)method, options, tasks + t);
  return status;
}

/* A loss that couples the rows, such as Cox's, is not a sum over them. Its held-out loss is the
 * loss on all rows minus the loss on the training rows. */
static double compute_held_out_loss(rk_method *method, const rk_task *task) {
  rk_newton *newton = (rk_newton *)method;
  rk_loss *loss = newton->loss;
  const rk_matrix values = rk_get_values(newton, get_function(newton, task));
  if (newton->derivatives.coupled && method->blocks == 1)
    return loss->evaluate(loss, task->subproblem->weights, values, NULL) - task->report.loss;
  double *weights = newton->trial.data;
  for (int i = 0; i < loss->n; i++) weights[i] = task->subproblem->weights[i] - task->weights[i];
  return loss->evaluate(loss, weights, values, NULL);
}

/* The function's own alphas are accurate after a full step from a direct solve. Otherwise they come
 * from the stationarity condition, alpha = score / lambda. */
static rk_status finish_task(rk_method *method, rk_solve_options options, rk_task *task,
                             rk_solution *out, double *leverage) {
  rk_newton *newton = (rk_newton *)method;
  const rk_weighted_solver *solver = newton->current->solver;
  rk_solve_report *report = &task->report;
  for (int k = 0; solver->methods->restore_consistency && k < method->blocks; k++)
    solver->methods->restore_consistency(solver, rk_get_column(get_function(newton, task), k));
  const rk_matrix function = load_task(newton, options.lambda, task);
  newton->took_full_step = false;
  for (int calls = 1; !rk_newton_refine(newton, options, function, leverage, report); calls++) {
    report->iterations++;
    report->converged = calls < MAX_REFINEMENTS;
  }
  const bool exact = newton->took_full_step && !newton->derivatives.coupled;
  const rk_matrix alphas = exact ? rk_get_alphas(newton, function) : newton->derivatives.score;
  const double factor = isinf(options.lambda) ? 0 : exact ? 1 : 1 / options.lambda;
  for (int k = 0; k < method->blocks; k++) {
    const rk_status status =
        solver->methods->write_solution(solver, rk_get_column(function, k), out + k);
    if (status != RK_OK) return status;
    for (int i = 0; i < alphas.rows; i++) out[k].alpha[i] = factor * rk_get_column(alphas, k)[i];
    memcpy(rk_get_column(newton->trial, k), out[k].fitted, alphas.rows * sizeof(double));
  }
  report->loss = newton->loss->evaluate(newton->loss, task->weights, newton->trial, NULL);
  /* The coefficients of a divergent fit can lose all accuracy. A minimiser's loss is at most L(0),
   * so a loss above twice that shows it. */
  report->converged &= report->loss <= 2 * newton->loss_at_zero || newton->loss_at_zero == 0;
  return RK_OK;
}

static rk_block_systems new_block_systems(const rk_weighted_solver *solver, int blocks) {
  const rk_block_systems result = {solver, rk_allocate(blocks, sizeof(rk_weighted_system)), -1};
  for (int k = 0; k < blocks; k++) result.systems[k] = rk_new_weighted_system(solver);
  return result;
}

/* The mean working weight; if that is 0, the RMS score over the scale of f; or the mean weight. */
static double estimate_curvature(const rk_newton *newton) {
  const int n = newton->loss->n, blocks = newton->loss->blocks;
  const rk_derivatives *derivatives = &newton->derivatives;
  double curvature = rk_sum((size_t)n * blocks, derivatives->working_weights.data) / n / blocks;
  if (!(curvature > 0))
    curvature =
        sqrt(rk_matrix_dot(derivatives->score, derivatives->score) / n) / newton->loss->scale;
  return curvature > 0 ? curvature : newton->mean_weight;
}

rk_method *rk_new_newton_method(rk_loss *loss, const rk_weighted_solver *solver,
                                const double *weights) {
  const int n = loss->n, blocks = loss->blocks;
  rk_newton *newton = rk_allocate(1, sizeof(rk_newton));
  *newton = (rk_newton){
      .method = {get_state_size, minimise_tasks, compute_held_out_loss, finish_task,
                 .blocks = blocks, .has_expansion = true,
                 .spectrum_bounds = solver->spectrum_bounds},
      .loss = loss,
      .full = new_block_systems(solver, blocks),
      .null_only = new_block_systems(rk_new_null_space_solver(solver->null), blocks),
      .weights = weights,
      .derivatives = {rk_new_matrix(n, blocks), rk_new_matrix(n, blocks), .diagonal_scale = 1},
      .mean_weight = rk_sum(n, weights) / n,
      .residual = rk_new_matrix(n, blocks),
      .step = rk_new_matrix((int)solver->size, blocks),
      .trial = rk_new_matrix(n, blocks)};
  rk_clear_matrix(newton->trial);
  newton->loss_at_zero = fabs(rk_newton_evaluate_loss(newton, newton->trial));
  if (isfinite(newton->loss_at_zero)) newton->method.curvature = estimate_curvature(newton);
  return &newton->method;
}
