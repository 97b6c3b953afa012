#include "optimize/path.h"

#include <math.h>
#include <string.h>

/* At this fraction of the smallest eigenvalue, the fit equals its limit at lambda = 0. */
static const double ZERO_LIMIT_FRACTION = 1e-14;

/* asinh(score / TINY) is a logarithm that also serves a user's loss with negative values. */
static const double ASINH_SCALE = 1e-150;

/* The ratio of successive lambdas on the way down to lambda_min. */
static const double CONTINUATION_FACTOR = 100;

static int count_folds(const rk_path *path) {
  return path->criterion == RK_CV ? path->fold_count : 1;
}

double rk_path_count_bytes(const rk_path *path) {
  double double_count = 0;
  for (const rk_subproblem *subproblem = path->subproblems;
       subproblem < path->subproblems + path->subproblem_count; subproblem++)
    double_count += (double)path->method->get_state_size(path->method, subproblem) +
                    subproblem->n * (subproblem->sites ? 2.0 : 1.0);
  return double_count * count_folds(path) * sizeof(double);
}

void rk_path_allocate(rk_path *path, int grid_size) {
  const int folds = count_folds(path);
  rk_task *task = path->tasks =
      rk_allocate((size_t)path->subproblem_count * folds, sizeof(rk_task));
  path->points = rk_allocate((size_t)1 + RK_MAX_SEARCH_POINTS + grid_size, sizeof(rk_path_point));
  double *workspace = rk_allocate_doubles((size_t)(rk_path_count_bytes(path) / sizeof(double)));
  for (const rk_subproblem *subproblem = path->subproblems;
       subproblem < path->subproblems + path->subproblem_count; subproblem++) {
    const size_t size = path->method->get_state_size(path->method, subproblem);
    for (int fold = 0; fold < folds; fold++, task++, workspace += size) {
      *task = (rk_task){.subproblem = subproblem, .weights = subproblem->weights, .lambda = NAN};
      if (path->criterion == RK_CV) {
        for (int i = 0; i < subproblem->n; i++)
          workspace[i] = path->folds[rk_get_subproblem_row(subproblem, i)] == fold
                             ? 0
                             : subproblem->weights[i];
        task->weights = workspace;
        workspace += subproblem->n;
      }
      if (subproblem->sites) {
        task->site_counts = workspace;
        workspace += subproblem->n;
      }
      task->state = memset(workspace, 0, size * sizeof(double));
    }
  }
}

rk_spectrum_bounds rk_path_get_bounds(const rk_path *path) {
  const rk_spectrum_bounds bounds = path->method->spectrum_bounds;
  const double curvature = path->method->curvature;
  return (rk_spectrum_bounds){
      curvature * fmax(bounds.lambda_min, ZERO_LIMIT_FRACTION * bounds.min_eigenvalue),
      curvature * bounds.min_eigenvalue, curvature * bounds.trace};
}

static void add_report(rk_solve_report *total, rk_solve_report report) {
  total->loss += report.loss;
  total->norm_squared += report.norm_squared;
  total->df += report.df;
  total->log_determinant += report.log_determinant;
  total->optimality_residual += report.optimality_residual;
  total->iterations += report.iterations;
  total->converged &= report.converged;
  total->ill_conditioned |= report.ill_conditioned;
  total->unbounded |= report.unbounded;
}

/* The negative log prior density of the standard deviation of g outside the null space. */
static double compute_amplitude_penalty(const rk_path *path, double lambda) {
  if (path->amplitude_rate == 0) return 0;
  const double variance =
      path->dispersion * path->method->spectrum_bounds.trace / path->n / (2 * lambda);
  return path->amplitude_rate * sqrt(fmax(variance, 0));
}

/* Without any overdispersion, small Poisson counts have a mean deviance of nearly this. */
static const double MAX_MEAN_DEVIANCE = 1.2;

/* What the restricted extended quasi-likelihood gains if the dispersion is estimated from the
 * penalised deviance, wherever that exceeds the known one. Otherwise REML would fit overdispersed
 * counts one by one. */
static double compute_overdispersion_gain(const rk_path *path, double objective) {
  const double contrasts = path->n - path->null_rank - path->adjustment.redundant_rows;
  if (!path->adjustment.allows_overdispersion || !(contrasts > 0)) return 0;
  const double expected_deviance = MAX_MEAN_DEVIANCE * contrasts;
  const double ratio = 2 * objective / path->dispersion / expected_deviance;
  return ratio > 1 ? expected_deviance * (ratio - 1 - log(ratio)) / 2 : 0;
}

/* Set the point's score and value from its report. With a known dispersion, REML is Laplace's
 * approximation. With an unknown one, the criteria of squared loss apply to the deviance: twice
 * the loss replaces the rss, and twice the objective the penalised rss. */
static void score_point(const rk_path *path, rk_path_point *point) {
  const rk_solve_report report = point->report;
  const double n = path->n, objective = rk_compute_objective(point->lambda, report);
  const double pi = 3.14159265358979323846;
  if (path->criterion == RK_REML && !isnan(path->dispersion)) {
    point->score =
        objective / path->dispersion + (report.log_determinant - path->null_rank * log(pi)) / 2;
    const double prior = compute_amplitude_penalty(path, point->lambda);
    point->value = 2 * (point->score + prior - compute_overdispersion_gain(path, objective)) / n;
  } else if (path->criterion == RK_CRITERION_COUNT || path->criterion == RK_CV) {
    point->score = point->value = NAN;
    return;
  } else {
    const rk_score score = {.df = report.df,
                            .residual_df = n - report.df,
                            .rss = 2 * report.loss,
                            .penalised_rss = 2 * objective,
                            .log_determinant = report.log_determinant};
    const double contrasts = n - path->null_rank;
    const rk_criterion_adjustment adjustment = path->adjustment;
    const double value =
        rk_evaluate_criterion(path->criterion, adjustment, n, path->null_rank, score);
    point->value =
        value + rk_evaluate_noise_prior(adjustment, contrasts, report.log_determinant).value;
    point->score = path->criterion == RK_REML
                       ? (contrasts - adjustment.redundant_rows) * (value + log(2 * pi) + 1) / 2
                       : exp(value);
  }
  if (!isfinite(point->value)) point->score = point->value = INFINITY;
}

static void score_held_out_rows(const rk_path *path, rk_path_point *point) {
  double loss = 0, weight = 0;
  for (int t = 0; t < path->subproblem_count * path->fold_count; t++)
    loss += path->method->compute_held_out_loss(path->method, path->tasks + t);
  for (int k = 0; k < path->subproblem_count; k++)
    weight += rk_sum(path->subproblems[k].n, path->subproblems[k].weights);
  point->score = isfinite(loss) ? loss / weight : INFINITY;
  point->value = asinh(point->score / ASINH_SCALE);
  point->report.df /= path->fold_count;
}

/* Clamp lambda to lambda_min. If the kernel is zero outside the null space, the limit at lambda = 0
 * is the null fit. */
static rk_solve_options get_options_at(const rk_path *path, double lambda) {
  const rk_spectrum_bounds bounds = rk_path_get_bounds(path);
  rk_solve_options options = path->options;
  options.lambda = fmax(lambda, bounds.lambda_min);
  if (lambda <= bounds.lambda_min && bounds.trace <= bounds.lambda_min) options.lambda = INFINITY;
  return options;
}

const rk_path_point *rk_path_evaluate(rk_path *path, double lambda) {
  const int count = path->subproblem_count * count_folds(path);
  const rk_solve_options options = get_options_at(path, lambda);
  rk_path_point *point = path->points + path->point_count++;
  *point = (rk_path_point){options.lambda, INFINITY, INFINITY, .report = {.converged = true}};
  if (path->status == RK_OK)
    path->status = path->method->minimise(path->method, options, count, path->tasks);
  if (path->status == RK_OK) {
    for (int t = 0; t < count; t++) add_report(&point->report, path->tasks[t].report);
    score_point(path, point);
    if (path->criterion == RK_CV) score_held_out_rows(path, point);
  }
  point->lambda = lambda;
  point->minimum = (rk_local_minimum){lambda, point->value, NAN, NAN};
  rk_report_progress(path->progress, RK_STAGE_PATH, lambda);
  return point;
}

/* Continuation: solve at lambdas that decrease by CONTINUATION_FACTOR from the trace to
 * options.lambda, and return the options of the last. It ends early if the solve becomes
 * ill-conditioned, or if a piecewise-linear loss reaches zero, after which f no longer changes. */
static rk_solve_options continue_to_lambda_min(rk_path *path, rk_solve_options options,
                                               rk_task *task, double *drift) {
  const int n = task->subproblem->n;
  const double lambda_min = options.lambda;
  const double step_count =
      log(rk_path_get_bounds(path).trace / lambda_min) / log(CONTINUATION_FACTOR);
  double *previous_fitted = rk_allocate_doubles(n), first_loss = NAN, max_change = 0;
  options.needs_df = options.needs_log_determinant = false;
  for (int steps = (int)ceil(step_count); steps >= 0 && path->status == RK_OK; steps--) {
    options.lambda = lambda_min * pow(CONTINUATION_FACTOR, steps);
    memcpy(previous_fitted, task->state, n * sizeof(double));
    path->status = path->method->minimise(path->method, options, 1, task);
    if (task->report.ill_conditioned && !isnan(first_loss)) {
      options.lambda *= CONTINUATION_FACTOR;
      path->status = path->method->minimise(path->method, options, 1, task);
      break;
    }
    if (isnan(first_loss)) first_loss = task->report.loss;
    if (path->method->piecewise && task->report.loss <= options.tolerance * first_loss)
      return options;
    max_change = 0;
    for (int i = 0; i < n; i++)
      max_change = fmax(max_change, fabs(task->state[i] - previous_fitted[i]));
  }
  *drift = fmax(*drift, max_change);
  return options;
}

/* A method with an expansion holds one task's factorisation at a time. The dual solver keeps all
 * its state in the tasks, so it can minimise them in one batch. */
void rk_path_solve(rk_path *path, double lambda, rk_path_fit *fit) {
  rk_method *method = path->method;
  rk_solve_options options = get_options_at(path, lambda), values_only = options;
  const bool is_below_min = lambda < options.lambda && isfinite(options.lambda);
  const bool is_batched = !method->has_expansion && !is_below_min;
  values_only.needs_df = values_only.needs_log_determinant = false;
  fit->point = (rk_path_point){.lambda = lambda, .report = {.converged = true}};
  if (is_batched)
    path->status = method->minimise(method, values_only, path->subproblem_count, path->tasks);
  for (int k = 0; k < path->subproblem_count && path->status == RK_OK; k++) {
    rk_task *task = path->tasks + k;
    if (is_below_min)
      options.lambda = continue_to_lambda_min(path, values_only, task, &fit->drift).lambda;
    else if (!is_batched)
      path->status = method->minimise(method, values_only, 1, task);
    if (path->status == RK_OK)
      path->status = method->finish_task(
          method, options, task, fit->solutions + (size_t)k * method->blocks, fit->leverages[k]);
    add_report(&fit->point.report, task->report);
  }
  score_point(path, &fit->point);
}
