/* Entries to the outer methods. `solve_options` comes from new_solve_options() in R. */
#include "bridge/bridge.h"

#include <math.h>
#include <string.h>

rk_path as_path_options(SEXP solve_options, SEXP spec) {
  const rk_criterion criterion = (rk_criterion)as_count(get_element(solve_options, "code"));
  require(criterion <= RK_CRITERION_COUNT, "criterion");
  SEXP grid = get_element(solve_options, "lambda");
  return (rk_path){
      .criterion = criterion,
      .adjustment = as_adjustment(get_element(spec, "adjustment"), 0),
      .dispersion = as_number(get_element(spec, "dispersion")),
      .amplitude_rate = as_number(get_element(spec, "amplitude_rate")),
      .options = {.tolerance = as_number(get_element(solve_options, "tolerance")),
                  .max_iterations = as_count(get_element(solve_options, "max_iterations")),
                  .needs_df = as_count(get_element(solve_options, "needs_df")),
                  .needs_log_determinant = criterion == RK_REML,
                  .score_only = Rf_isNull(grid)}};
}

static rk_warm_start as_warm_start(SEXP warm_start) {
  return (rk_warm_start){.log_ratio = as_number(get_element(warm_start, "log_ratio")),
                         .curvature = as_number(get_element(warm_start, "curvature")),
                         .min_gain = as_number(get_element(warm_start, "min_gain")),
                         .is_from_sample = as_count(get_element(warm_start, "is_from_sample"))};
}

void evaluate_options(SEXP solve_options, rk_path *path) {
  SEXP grid = get_element(solve_options, "lambda");
  const int size = Rf_length(grid);
  for (int k = 0; k < size; k++) rk_path_evaluate(path, as_doubles(grid, size)[k]);
  if (size == 0) rk_path_search(path, as_warm_start(get_element(solve_options, "warm_start")));
}

static rk_status as_path(SEXP problem, SEXP spec, SEXP solve_options, rk_ridge **ridge,
                         rk_path *path) {
  rk_status status = as_ridge(problem, ridge);
  const int n = (*ridge)->null.n;
  *path = as_path_options(solve_options, spec);
  path->n = n;
  path->null_rank = (*ridge)->null.rank;
  path->progress = as_progress(problem);
  const rk_criterion criterion = path->criterion;
  path->subproblems = as_subproblems(spec, n, &path->subproblem_count);
  if (criterion == RK_CV)
    path->folds = as_folds(get_element(solve_options, "folds"), n, &path->fold_count);
  if (status != RK_OK) return status;
  const rk_piecewise piecewise = is_piecewise(spec) ? as_piecewise(spec) : (rk_piecewise){0};
  const backend_entry *backend = find_backend(problem);
  const bool has_dual_design = is_piecewise(spec) && backend->as_dual_design;
  const rk_direct_design design =
      has_dual_design ? backend->as_dual_design(problem) : (rk_direct_design){0};
  const rk_method_request request = {.ridge = *ridge,
                                     .new_solver = backend->new_solver,
                                     .dual_design = has_dual_design ? &design : NULL,
                                     .smooth = is_piecewise(spec) ? NULL : as_loss(spec, n),
                                     .piecewise = piecewise,
                                     .searches_lambda = path->options.score_only,
                                     .null_only =
                                         as_count(get_element(solve_options, "null_only"))};
  status = rk_select_method(request, path);
  if (status != RK_OK) return status;
  (*ridge)->bytes_needed = rk_path_count_bytes(path);
  if (criterion == RK_CV &&
      (*ridge)->bytes_needed > as_number(get_element(solve_options, "max_memory")))
    return RK_TOO_MANY_FOLDS;
  rk_path_allocate(path, Rf_length(get_element(solve_options, "lambda")));
  return RK_OK;
}

SEXP new_path_table(const rk_path_point *points, int count) {
  const char *names[] = {"lambda",
                         "df",
                         "score",
                         "value",
                         "loss",
                         "norm_squared",
                         "optimality_residual",
                         "iterations",
                         "converged",
                         "unbounded",
                         "ill_conditioned",
                         "best_lambda",
                         "best_value",
                         "log_ratio",
                         "curvature",
                         ""};
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int j = 0; j < Rf_length(out); j++) add_vector(out, j, count);
  for (int k = 0; k < count; k++) {
    const rk_solve_report report = points[k].report;
    const rk_local_minimum minimum = points[k].minimum;
    const double row[] = {points[k].lambda,
                          report.df,
                          points[k].score,
                          points[k].value,
                          report.loss,
                          report.norm_squared,
                          report.optimality_residual,
                          report.iterations,
                          report.converged,
                          report.unbounded,
                          report.ill_conditioned,
                          minimum.lambda,
                          minimum.value,
                          minimum.log_ratio,
                          minimum.curvature};
    for (int j = 0; j < Rf_length(out); j++) REAL(VECTOR_ELT(out, j))[k] = row[j];
  }
  UNPROTECT(1);
  return out;
}

/* For each subproblem, the out-of-fold prediction of each of its rows. */
static SEXP new_held_out_values(const rk_path *path) {
  SEXP out = PROTECT(Rf_allocVector(VECSXP, path->subproblem_count));
  for (int k = 0; k < path->subproblem_count; k++) {
    const rk_subproblem *subproblem = path->subproblems + k;
    double *values = add_vector(out, k, subproblem->n);
    for (int i = 0; i < subproblem->n; i++)
      values[i] =
          path->tasks[k * path->fold_count + path->folds[rk_get_subproblem_row(subproblem, i)]]
              .state[i];
  }
  UNPROTECT(1);
  return out;
}

/* Newton's method can resume from a function alone, so the last state of a search may warm-start
 * the final fit. It is NULL if its value exceeds the best by `max_excess`, since f may then be
 * extreme on the held-out rows. */
static SEXP get_warm_start_state(const rk_path *path) {
  const rk_path_point *last = path->points + path->point_count - 1;
  const double max_excess = 0.1;
  bool is_usable = isfinite(last->lambda) && isfinite(last->value) && last->report.converged;
  for (const rk_path_point *point = path->points; point < last; point++)
    is_usable &= last->value <= point->value + max_excess;
  if (path->method->piecewise || !is_usable) return R_NilValue;
  return new_vector(path->method->get_state_size(path->method, path->subproblems),
                    path->tasks->state);
}

/* The dual solver resumes from any feasible point, so the last states of a search may warm-start
 * the same folds at another lambda. */
static SEXP get_fold_states(const rk_path *path) {
  if (path->criterion != RK_CV || path->method->has_expansion) return R_NilValue;
  const int count = path->subproblem_count * path->fold_count;
  SEXP out = PROTECT(Rf_allocVector(VECSXP, count));
  for (const rk_task *task = path->tasks; task < path->tasks + count; task++)
    SET_VECTOR_ELT(
        out, task - path->tasks,
        new_vector(path->method->get_state_size(path->method, task->subproblem), task->state));
  UNPROTECT(1);
  return out;
}

static void load_state(SEXP state, double lambda, const rk_method *method, rk_task *task) {
  if (Rf_isNull(state) || !isfinite(lambda)) return;
  const size_t size = method->get_state_size(method, task->subproblem);
  memcpy(task->state, as_doubles(state, (R_xlen_t)size), size * sizeof(double));
  task->lambda = lambda;
}

static void load_fold_states(SEXP solve_options, rk_path *path) {
  SEXP states = get_element(solve_options, "fold_states");
  if (Rf_isNull(states) || path->method->has_expansion) return;
  const int count = path->subproblem_count * path->fold_count;
  require(TYPEOF(states) == VECSXP && Rf_length(states) == count, "warm start");
  for (int t = 0; t < count; t++)
    load_state(VECTOR_ELT(states, t), as_number(get_element(solve_options, "lambda")), path->method,
               path->tasks + t);
}

/* The `path_points` at the solve_options's lambdas or along a search; the `lambda_min` and
 * `lambda_max` of the path; after cross-validating one lambda, the `held_out` values; and after a
 * search, any `state` or `fold_states`. Or a failure. */
SEXP ffi_evaluate_path(SEXP problem, SEXP spec, SEXP solve_options) {
  rk_ridge *ridge = NULL;
  rk_path path;
  const rk_status status = as_path(problem, spec, solve_options, &ridge, &path);
  if (status != RK_OK) return new_failure(status, ridge, NAN);
  load_fold_states(solve_options, &path);
  evaluate_options(solve_options, &path);
  if (path.status != RK_OK) return new_failure(path.status, ridge, NAN);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"path_points", "lambda_min", "lambda_max",
                                                         "held_out", "state", "fold_states", ""}));
  SET_VECTOR_ELT(out, 0, new_path_table(path.points, path.point_count));
  *add_vector(out, 1, 1) = rk_path_get_bounds(&path).lambda_min;
  *add_vector(out, 2, 1) = rk_path_get_bounds(&path).trace;
  if (path.criterion == RK_CV && Rf_length(get_element(solve_options, "lambda")) == 1)
    SET_VECTOR_ELT(out, 3, new_held_out_values(&path));
  if (path.options.score_only) SET_VECTOR_ELT(out, 4, get_warm_start_state(&path));
  if (path.options.score_only) SET_VECTOR_ELT(out, 5, get_fold_states(&path));
  UNPROTECT(1);
  return out;
}

/* The `solutions`, by subproblem and then by block; each subproblem's `leverage`; one row of
 * `path_points` for their sum; and the `drift` of rk_path_fit. Or a failure. */
SEXP ffi_fit_path(SEXP problem, SEXP spec, SEXP solve_options) {
  rk_ridge *ridge = NULL;
  rk_path path;
  const rk_status status = as_path(problem, spec, solve_options, &ridge, &path);
  if (status != RK_OK) return new_failure(status, ridge, NAN);
  require(path.criterion != RK_CV, "criterion");
  const int blocks = path.method->blocks, count = path.subproblem_count * blocks;
  SEXP out = PROTECT(
      Rf_mkNamed(VECSXP, (const char *[]){"solutions", "leverage", "path_points", "drift", ""}));
  SEXP solutions = SET_VECTOR_ELT(out, 0, Rf_allocVector(VECSXP, count));
  SEXP leverages = SET_VECTOR_ELT(out, 1, Rf_allocVector(VECSXP, path.subproblem_count));
  rk_path_fit fit = {.solutions = rk_allocate(count, sizeof(rk_solution)),
                     .leverages = rk_allocate(path.subproblem_count, sizeof(double *))};
  const size_t expansion = path.method->has_expansion ? ridge->expansion_size : 0;
  for (int k = 0; k < count; k++) {
    SET_VECTOR_ELT(
        solutions, k,
        new_result(path.subproblems[k / blocks].n, path.null_rank, expansion, fit.solutions + k));
    memset(fit.solutions[k].expansion, 0, expansion * sizeof(double));
  }
  for (int k = 0; k < path.subproblem_count; k++)
    fit.leverages[k] = add_vector(leverages, k, path.subproblems[k].n);
  const double lambda = as_number(get_element(solve_options, "lambda"));
  load_state(get_element(solve_options, "start"), lambda, path.method, path.tasks);
  rk_path_solve(&path, lambda, &fit);
  SET_VECTOR_ELT(out, 2, new_path_table(&fit.point, 1));
  *add_vector(out, 3, 1) = fit.drift;
  UNPROTECT(1);
  return path.status == RK_OK ? out : new_failure(path.status, ridge, NAN);
}
