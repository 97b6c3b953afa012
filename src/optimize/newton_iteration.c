/* One iteration of the Newton method in newton.h, and the statistics at its solution.
 *
 * `decrement` is residual'delta_f, half the squared Newton decrement. It is the decrease of the
 * objective that the quadratic model predicts, and the directional derivative along the step is
 * -2 * decrement. */
#include "optimize/newton.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_BACKTRACKS = 100, MAX_REFINEMENT_STEPS = 30 };

/* A relative change in the objective below this may be rounding error. */
static const double RELATIVE_ROUNDING_ERROR = 1e-12;

/* The tolerance of the refinement steps, whose alphas must reproduce f however small lambda is. */
static const double REFINEMENT_TOLERANCE = 1e-14;

/* If the objective is below this multiple of L(0) and the steps are still long, no minimiser
 * exists, as with separable classes. */
static const double NEGLIGIBLE_OBJECTIVE = 1e-15;

/* The damping is divided by this after a full step, and multiplied by it after a short one. */
static const double DAMPING_FACTOR = 10;

/* At convergence, a step above this multiple of the scale of f shows that f diverges. */
static const double DIVERGENT_STEP = 1e-2;

/* The Armijo condition is decrease > ARMIJO_FRACTION * length * decrement, so c1 = 0.1. */
static const double ARMIJO_FRACTION = 0.2;

/* The approximate Wolfe condition: the directional derivative after the step is at most this
 * fraction of its initial magnitude. */
static const double WOLFE_FRACTION = 0.8;

double rk_newton_inner_product(const rk_newton *newton, rk_matrix a, rk_matrix b) {
  const rk_weighted_solver *solver = newton->current->solver;
  double sum = 0;
  for (int k = 0; k < a.cols && newton->current == &newton->full; k++)
    sum += solver->methods->inner_product(solver, rk_get_column(a, k), rk_get_column(b, k));
  return sum;
}

double rk_newton_evaluate_loss(rk_newton *newton, rk_matrix values) {
  return newton->loss->evaluate(newton->loss, newton->weights, values, &newton->derivatives);
}

/* Levenberg-Marquardt damping of the rows whose working weight is not positive, such as those on
 * the linear part of the Huber loss. Without it, beta could be undetermined. */
static void apply_damping(rk_newton *newton) {
  const double curvature = newton->damping * newton->method.curvature / newton->mean_weight;
  newton->damped = false;
  for (int k = 0; k < newton->method.blocks; k++) {
    double *working_weights = rk_get_column(newton->derivatives.working_weights, k);
    for (int i = 0; i < newton->loss->n; i++) {
      if (working_weights[i] > 0) continue;
      working_weights[i] = curvature * newton->weights[i];
      newton->damped |= rk_get_column(newton->derivatives.score, k)[i] != 0;
    }
  }
}

static void compute_residual(rk_newton *newton, rk_matrix function) {
  rk_clear_matrix(newton->residual);
  rk_matrix_add(1, newton->derivatives.score, newton->residual);
  rk_matrix_add(-newton->lambda, rk_get_alphas(newton, function), newton->residual);
}

static double compute_decrement(const rk_newton *newton) {
  return fabs(rk_matrix_dot(newton->residual, newton->step));
}

/* max |delta_f| over the rows of positive weight. */
static double compute_step_norm(const rk_newton *newton) {
  double max = 0;
  for (int k = 0; k < newton->step.cols; k++) {
    const double *step = rk_get_column(newton->step, k);
    for (int i = 0; i < newton->loss->n; i++)
      if (fabs(step[i]) > max && newton->weights[i] > 0) max = fabs(step[i]);
  }
  return max;
}

static bool is_divergent_step(const rk_newton *newton, double step_norm) {
  return !newton->damped && step_norm > DIVERGENT_STEP * newton->loss->scale;
}

/* The denominator of relative changes: the objective, with a floor in case that is near 0. */
static double compute_objective_scale(const rk_newton *newton, const rk_solve_report *report) {
  return fmax(fabs(rk_compute_objective(newton->lambda, *report)),
              RELATIVE_ROUNDING_ERROR * newton->loss_at_zero);
}

/* Of the objective. A loss near 0 may be a difference of terms as large as L(0). */
static double estimate_rounding_error(const rk_newton *newton, double objective_scale) {
  return fmax(RELATIVE_ROUNDING_ERROR * objective_scale, 16 * DBL_EPSILON * newton->loss_at_zero);
}

/* Whether even the sign of the directional derivative may be rounding error. */
static bool is_negligible_decrement(double decrement, double objective_scale) {
  return decrement <= RELATIVE_ROUNDING_ERROR * RELATIVE_ROUNDING_ERROR * objective_scale;
}

/* A backtracking line search along `step`, with safeguarded quadratic interpolation. It accepts a
 * length by the Armijo condition, or by the approximate Wolfe condition if the objective has not
 * risen beyond rounding error. Updates `function` and `report`. Returns the length, or 0 if none.
 */
static double search_line(rk_newton *newton, rk_matrix function, double decrement,
                          double objective_scale, rk_solve_report *report) {
  const rk_matrix step = newton->step, value_step = rk_get_values(newton, step);
  const double cross_term = rk_newton_inner_product(newton, function, step);
  const double square_term = rk_newton_inner_product(newton, step, step);
  const double rounding_error = estimate_rounding_error(newton, objective_scale);
  const bool negligible =
      is_negligible_decrement(decrement, objective_scale) &&
      compute_step_norm(newton) <= sqrt(RELATIVE_ROUNDING_ERROR) * newton->loss->scale;
  double length = 1;
  for (int backtracks = 0; backtracks < MAX_BACKTRACKS; backtracks++) {
    rk_clear_matrix(newton->trial);
    rk_matrix_add(1, rk_get_values(newton, function), newton->trial);
    rk_matrix_add(length, value_step, newton->trial);
    const double loss = rk_newton_evaluate_loss(newton, newton->trial);
    const double norm_increase = length * (2 * cross_term + length * square_term);
    const double decrease = report->loss - loss - newton->lambda * norm_increase;
    bool accepted = decrease > fmax(ARMIJO_FRACTION * length * decrement, rounding_error);
    if (!accepted && decrease >= -rounding_error) {
      const double half_derivative = newton->lambda * (cross_term + length * square_term) -
                                     rk_matrix_dot(newton->derivatives.score, value_step);
      accepted = negligible || half_derivative <= WOLFE_FRACTION * decrement;
    }
    if (isfinite(loss) && accepted) {
      rk_matrix_add(length, step, function);
      report->loss = loss;
      report->norm_squared = fmax(rk_newton_inner_product(newton, function, function), 0);
      return length;
    }
    const double minimiser_fraction = length * decrement / (2 * length * decrement - decrease);
    length *= isfinite(loss) ? fmin(fmax(minimiser_fraction, 0.1), 0.5) : 0.3;
    rk_poll_interrupt();
  }
  rk_newton_evaluate_loss(newton, rk_get_values(newton, function));
  return 0;
}

rk_status rk_newton_iterate(rk_newton *newton, rk_matrix function, rk_solve_report *report) {
  const double objective_scale = compute_objective_scale(newton, report);
  const double previous_decrement = report->optimality_residual * report->optimality_residual / 2;
  const double tolerance = newton->tolerance, scale = newton->loss->scale;
  apply_damping(newton);
  compute_residual(newton, function);
  const rk_status status = rk_newton_find_direction(newton, objective_scale);
  if (status != RK_OK) return status;
  const double decrement = compute_decrement(newton), step_norm = compute_step_norm(newton);
  if (!isfinite(decrement + step_norm)) return RK_SINGULAR;
  const double length = search_line(newton, function, decrement, objective_scale, report);

  /* The stopping rule. Damping shrinks the decrement, so no test applies until it is negligible.
   * The prediction assumes that the decrement falls again by its last ratio. */
  const bool undamped = !newton->damped || newton->damping <= tolerance;
  const bool can_predict = newton->predicts_convergence && length == 1 &&
                           decrement < previous_decrement && isfinite(previous_decrement);
  const double next_decrement =
      can_predict ? decrement * (decrement / previous_decrement) : decrement;
  const bool within_tolerance = next_decrement <= tolerance * tolerance * objective_scale ||
                                step_norm <= 16 * DBL_EPSILON * scale;
  const bool has_stalled = decrement <= estimate_rounding_error(newton, objective_scale) &&
                           (decrement >= previous_decrement || length == 0);
  const double relative_objective =
      fabs(rk_compute_objective(newton->lambda, *report)) / newton->loss_at_zero;
  const bool has_no_minimiser = relative_objective < NEGLIGIBLE_OBJECTIVE && step_norm > scale / 2;
  report->converged =
      decrement == 0 || (undamped && (within_tolerance || has_stalled || has_no_minimiser));
  report->unbounded = (report->converged || relative_objective < sqrt(NEGLIGIBLE_OBJECTIVE)) &&
                      is_divergent_step(newton, step_norm);
  report->optimality_residual = sqrt(2 * decrement);
  report->iterations++;

  if (length == 1) newton->damping = fmax(newton->damping / DAMPING_FACTOR, RK_MIN_DAMPING);
  if (length < 1 / DAMPING_FACTOR) newton->damping *= DAMPING_FACTOR;
  if (decrement <= tolerance * objective_scale) newton->damping = RK_MIN_DAMPING;
  return length > 0 || report->converged || !undamped ? RK_OK : RK_SINGULAR;
}

/* Write the hat values, summed over the blocks, to `out`, and return the df. A shift-invariant loss
 * has no intercept, so its leverage is subtracted. Several blocks sum to 0, so they count the null
 * space blocks - 1 times, and their penalised df is divided by `diagonal_scale`. */
static double compute_leverage(const rk_newton *newton, double *out) {
  const int n = newton->loss->n, blocks = newton->method.blocks;
  const rk_weighted_system *systems = newton->current->systems;
  memset(out, 0, n * sizeof(double));
  for (int k = 0; k < blocks; k++) {
    rk_system_compute_leverage(systems + k, newton->trial.data);
    rk_axpy(n, 1, newton->trial.data, out);
  }
  if (newton->loss->shift_invariant)
    rk_axpy(n, -1 / fmax(rk_sum(n, systems->weights), DBL_MIN), systems->weights, out);
  const double sum = rk_sum(n, out), rank = newton->full.solver->null.rank;
  if (blocks == 1 || sum == 0) return sum;
  const double df =
      (blocks - 1) * rank + (sum - blocks * rank) / newton->derivatives.diagonal_scale;
  for (int i = 0; i < n; i++) out[i] *= df / sum;
  return df;
}

/* The statistics use the undamped working weights, unless their factorisation fails. */
rk_status rk_newton_compute_statistics(rk_newton *newton, rk_solve_options options,
                                       double *leverage, rk_solve_report *report) {
  rk_status status = rk_newton_factorise(newton);
  if (status != RK_OK) {
    apply_damping(newton);
    status = rk_newton_factorise(newton);
  }
  if (status != RK_OK) return status;
  if (options.needs_df) report->df = compute_leverage(newton, leverage);
  if (options.needs_log_determinant) report->log_determinant = 0;
  for (int k = 0; options.needs_log_determinant && k < newton->method.blocks; k++)
    report->log_determinant += rk_system_compute_log_determinant(newton->current->systems + k) /
                               newton->derivatives.diagonal_scale;
  return RK_OK;
}

/* These are chord steps: all reuse one factorisation. They correct the components of alpha in the
 * null space of K, which do not affect the objective. The first also shows whether a reused
 * factorisation had underestimated the decrement. */
bool rk_newton_refine(rk_newton *newton, rk_solve_options options, rk_matrix function,
                      double *leverage, rk_solve_report *report) {
  const bool factorised = rk_newton_compute_statistics(newton, options, leverage, report) == RK_OK;
  report->converged &= factorised;
  for (int k = 0; factorised && k < newton->method.blocks; k++)
    report->unbounded |= newton->current->systems[k].rank_deficient && !newton->damped;
  if (!report->converged || report->unbounded) return true;
  const double objective_scale = compute_objective_scale(newton, report);
  const double rounding_error = estimate_rounding_error(newton, objective_scale);
  newton->tolerance = REFINEMENT_TOLERANCE;
  double first_decrement = NAN, decrement = INFINITY;
  for (int steps = 0; steps < MAX_REFINEMENT_STEPS; steps++) {
    const double previous_decrement = decrement;
    compute_residual(newton, function);
    rk_newton_solve(newton, objective_scale);
    decrement = compute_decrement(newton);
    if (decrement <= rounding_error && is_divergent_step(newton, compute_step_norm(newton))) {
      report->unbounded = true;
      return true;
    }
    newton->took_full_step = search_line(newton, function, decrement, objective_scale, report) == 1;
    if (steps == 0) first_decrement = decrement;
    if (!(decrement < previous_decrement) || is_negligible_decrement(decrement, objective_scale))
      break;
  }
  report->optimality_residual = sqrt(2 * decrement);
  return first_decrement <=
         fmax(options.tolerance * options.tolerance * objective_scale, rounding_error);
}
