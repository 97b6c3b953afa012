/* The driver of the interior point method in interior.h. A task's `state` holds the fitted values
 * of its subproblem and then its function. If the subproblem has all rows, the two overlap. */
#include "optimize/interior.h"

#include <math.h>
#include <string.h>

/* The initial mu, as a multiple of the objective per unit weight, without and with the solution at
 * a previous lambda. */
static const double COLD_START_MU = 3, WARM_START_MU = 0.3;

/* `min_inverse_weight` is at least this multiple of scale / slope_scale. */
static const double MIN_REGULARISATION = 1e-10;

/* It is multiplied by this after each failed step. */
static const double REGULARISATION_GROWTH = 1e3;

/* The final fit multiplies the tolerance by this, so that the active set can be identified. */
static const double FINAL_TOLERANCE_FACTOR = 1e-4;

/* A slack below this multiple of `slope_scale` counts as 0. */
static const double SLACK_TOLERANCE = 1e-8;

enum { MAX_FAILED_STEPS = 3, MAX_CLIPPED_STEPS = 60 };

static size_t get_function_offset(const rk_subproblem *subproblem) {
  return subproblem->rows ? subproblem->n : 0;
}

static size_t get_state_size(const rk_method *method, const rk_subproblem *subproblem) {
  return get_function_offset(subproblem) + ((const rk_interior *)method)->full.solver->size;
}

/* out = `values` at the rows of the subproblem. */
static void gather_rows(const rk_subproblem *subproblem, const double *values, double *out) {
  if (values == out) return;
  for (int i = 0; i < subproblem->n; i++) out[i] = values[rk_get_subproblem_row(subproblem, i)];
}

static double compute_norm_squared(const rk_interior *interior, const double *function) {
  const rk_weighted_solver *solver = interior->system->solver;
  return fmax(solver->methods->inner_product(solver, function, function), 0);
}

/* The denominator of the relative gap: the objective, with a floor in case that is near 0. The
 * floor is 1e-3 of the loss of typical residuals, or of the penalty for fitting them if smaller. */
static double compute_objective_scale(const rk_interior *interior, double lambda,
                                      rk_solve_report report) {
  const double scale = interior->loss.scale, n = interior->full.solver->null.n;
  const double typical_objective =
      fmin(scale * interior->total_weight,
           lambda * scale * scale * n / interior->method.spectrum_bounds.trace);
  return fmax(rk_compute_objective(lambda, report), 1e-3 * typical_objective);
}

/* Take steps until the relative gap and the infeasibility are within the tolerance, and return
 * whether they are. Clipped steps have no guarantee of convergence, so they are allowed only while
 * the relative gap exceeds sqrt(tolerance), and for the first MAX_CLIPPED_STEPS iterations. */
static bool run_iterations(rk_interior *interior, rk_solve_options options, rk_task *task) {
  double *function = task->state + get_function_offset(task->subproblem), regularisation_factor = 1;
  const rk_weighted_system *system = interior->system;
  const double scale = interior->loss.scale,
               mean_weight = interior->total_weight / task->subproblem->n;
  rk_solve_report *report = &task->report;
  for (int failures = 0; failures < MAX_FAILED_STEPS;) {
    report->loss = interior->sums.loss;
    report->norm_squared = compute_norm_squared(interior, function);
    const double objective_scale = compute_objective_scale(interior, options.lambda, *report);
    interior->slope_scale = fmin(objective_scale / (scale * interior->total_weight), 1);
    if (interior->sums.gap <= options.tolerance * objective_scale &&
        interior->infeasibility <= options.tolerance * interior->slope_scale)
      return true;
    if (report->iterations >= options.max_iterations) break;
    interior->min_inverse_weight =
        regularisation_factor * fmax(MIN_REGULARISATION * scale / interior->slope_scale,
                                     system->solver->rounding_error * mean_weight / system->lambda);
    const bool may_clip = interior->sums.gap > sqrt(options.tolerance) * objective_scale &&
                          report->iterations < MAX_CLIPPED_STEPS;
    if (rk_interior_take_step(interior, function, may_clip) == RK_OK) {
      report->iterations++;
    } else {
      failures++;
      regularisation_factor *= REGULARISATION_GROWTH;
    }
    rk_poll_interrupt();
  }
  return false;
}

/* A warm start keeps the task's function. A cold start keeps only its values, and at lambda = Inf
 * not even those. Both initialise the slopes and residual parts again. */
static void minimise_task(rk_interior *interior, rk_solve_options options, rk_task *task) {
  const rk_subproblem *subproblem = task->subproblem;
  const bool warm = isfinite(task->lambda) && isfinite(options.lambda);
  const size_t kept_size = isfinite(options.lambda) ? interior->full.solver->null.n : 0;
  double *function = task->state + get_function_offset(subproblem);
  if (!warm)
    memset(function + kept_size, 0, (interior->full.solver->size - kept_size) * sizeof(double));
  interior->system = isinf(options.lambda) ? &interior->null_only : &interior->full;
  interior->system->lambda = isinf(options.lambda) ? 1 : options.lambda;
  task->lambda = options.lambda;
  task->report = (rk_solve_report){.log_determinant = NAN, .converged = true};
  interior->total_weight = interior->breakpoints.sides * rk_sum(subproblem->n, task->weights);
  if (interior->total_weight == 0) return;
  gather_rows(subproblem, function, task->state);
  const rk_solve_report start = {
      .loss = rk_sum_piecewise_loss(&interior->loss, task, task->state, false),
      .norm_squared = compute_norm_squared(interior, function)};
  const double gap = 2 * (warm ? WARM_START_MU : COLD_START_MU) *
                     compute_objective_scale(interior, options.lambda, start);
  rk_interior_initialise(interior, task, function, gap);
  interior->sums.loss = start.loss;
  task->report.converged = run_iterations(interior, options, task);
  task->report.optimality_residual = interior->sums.gap;
  rk_interior_find_active_set(interior);
  rk_clear_breakpoints(task);
  for (int i = 0; i < subproblem->n; i++)
    for (int side = 0; side < interior->breakpoints.sides; side++)
      if (*rk_get_breakpoint(interior, rk_get_subproblem_row(subproblem, i), side).active)
        rk_add_breakpoint(task, i);
  gather_rows(subproblem, function, task->state);
}

static rk_status minimise_tasks(rk_method *method, rk_solve_options options, int count,
                                rk_task *tasks) {
  for (int t = 0; t < count; t++) minimise_task((rk_interior *)method, options, tasks + t);
  return RK_OK;
}

static double compute_held_out_loss(rk_method *method, const rk_task *task) {
  return rk_sum_piecewise_loss(&((rk_interior *)method)->loss, task, task->state, true);
}

/* Write u = 2 lambda alpha for each row of the subproblem. A row whose slopes are all at an end of
 * their intervals gets that exact value instead; if `polished`, so does its alpha in `function`. */
static void compute_dual_variables(const rk_interior *interior, const rk_task *task,
                                   double *function, bool polished, double *dual_variables) {
  const double two_lambda = 2 * interior->system->lambda;
  const double slack_tolerance = SLACK_TOLERANCE * interior->slope_scale;
  for (int i = 0; i < task->subproblem->n; i++) {
    const int row = rk_get_subproblem_row(task->subproblem, i);
    double *alpha = function + interior->breakpoints.n + row, slope = 0;
    bool is_free = false;
    for (int side = 0; side < interior->breakpoints.sides; side++) {
      const rk_breakpoint point = rk_get_breakpoint(interior, row, side);
      is_free |= *point.active || (!polished && rk_get_min_slack(point) > slack_tolerance);
      slope += rk_get_rounded_slope(point);
    }
    dual_variables[i] = is_free ? two_lambda * *alpha : task->weights[i] * slope;
    if (polished && !is_free) *alpha = dual_variables[i] / two_lambda;
  }
}

/* Write `function` to `out`, and its duality gap to the task's report. An intercept that is not
 * unique moves to the midpoint of its interval, in `function` too. */
static rk_status write_solution(const rk_interior *interior, rk_solve_options options,
                                double *function, bool polished, rk_task *task, rk_solution *out,
                                double *leverage) {
  const rk_weighted_solver *solver = interior->system->solver;
  const rk_subproblem *subproblem = task->subproblem;
  double *u = out->alpha;
  compute_dual_variables(interior, task, function, polished, u);
  gather_rows(subproblem, function, out->fitted);
  const rk_interval shifts = rk_find_optimal_shifts(&interior->loss, task, out->fitted, u);
  const double shift = shifts.low < shifts.high ? rk_choose_shift(&interior->loss, shifts) : 0;
  for (int i = 0; i < solver->null.n; i++) function[i] += shift;
  rk_solution full_solution = *out; /* with the solver's workspace for the arrays of length n */
  full_solution.fitted = interior->b;
  full_solution.alpha = interior->system->weights;
  const rk_status status = solver->methods->write_solution(solver, function, &full_solution);
  gather_rows(subproblem, full_solution.fitted, out->fitted);
  task->report.norm_squared = compute_norm_squared(interior, function);
  task->report.converged =
      rk_check_duality_gap(&interior->loss, options, out->fitted, u, task, leverage);
  for (int i = 0; i < subproblem->n; i++) out->alpha[i] = u[i] / (2 * options.lambda);
  return status;
}

/* No iterate has a slope exactly at a bound, so the last one is polished. If the active set was
 * wrong, the polished solution has over twice the iterate's duality gap, and the iterate is used.
 */
static rk_status finish_task(rk_method *method, rk_solve_options options, rk_task *task,
                             rk_solution *out, double *leverage) {
  rk_interior *interior = (rk_interior *)method;
  const rk_weighted_solver *solver = interior->system->solver;
  double *function = task->state + get_function_offset(task->subproblem);
  rk_solve_options final_options = options;
  final_options.tolerance *= FINAL_TOLERANCE_FACTOR;
  if (solver->methods->restore_consistency) solver->methods->restore_consistency(solver, function);
  if (task->report.converged) run_iterations(interior, final_options, task);
  if (solver->methods->restore_consistency) solver->methods->restore_consistency(solver, function);
  rk_interior_find_active_set(interior);
  const void *mark = rk_mark_memory();
  double *polished = rk_copy(function, solver->size), polished_gap = INFINITY;
  if (task->report.iterations < options.max_iterations &&
      rk_interior_polish(interior, polished) == RK_OK &&
      write_solution(interior, options, polished, true, task, out, leverage) == RK_OK)
    polished_gap = task->report.optimality_residual;
  rk_status status = RK_OK;
  if (!(polished_gap <
        final_options.tolerance * rk_compute_objective(options.lambda, task->report))) {
    status = write_solution(interior, options, function, false, task, out, leverage);
    if (polished_gap <= 2 * task->report.optimality_residual)
      status = write_solution(interior, options, polished, true, task, out, leverage);
  }
  rk_release_memory(mark);
  return status;
}

rk_method *rk_new_interior_method(rk_piecewise loss, const rk_weighted_solver *solver) {
  const int n = solver->null.n, sides = (int)loss.width;
  const size_t block_count = (size_t)rk_ceil_div(n, RK_MAX_LANES) * sides;
  rk_interior *interior = rk_allocate(1, sizeof(rk_interior));
  *interior = (rk_interior){
      .method = {get_state_size, minimise_tasks, compute_held_out_loss, finish_task, .blocks = 1,
                 .has_expansion = true, .piecewise = true,
                 .spectrum_bounds = solver->spectrum_bounds},
      .loss = loss,
      .full = rk_new_weighted_system(solver),
      .null_only = rk_new_weighted_system(rk_new_null_space_solver(solver->null)),
      .breakpoints = {n, sides, rk_allocate(block_count, sizeof(rk_breakpoint_block))},
      .active = rk_allocate(block_count * RK_MAX_LANES, sizeof(bool)),
      .b = rk_allocate_doubles(n),
      .step = rk_allocate_doubles(solver->size)};
  return &interior->method;
}
