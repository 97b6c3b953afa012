/* The driver of the dual solver in dual.h. Several tasks get one thread each, and a single task
 * gets all threads. They run in time slices, between which the main thread polls for an interrupt
 * and enlarges the working sets. */
#include "optimize/dual.h"
#include "ridge/direct.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { INITIAL_CAPACITY = 512, MIN_CAPACITY = 8 }; /* variables in a working set */

/* The work of one time slice: about 0.1 s. */
static const double SLICE_WORK = 5e8;

/* The smallest lambda, as a multiple of trace(K). Below it, rounding error in K u dominates. */
static const double RELATIVE_LAMBDA_MIN = 1e5 * DBL_EPSILON;

/* A larger relative rounding error in ||g||^2 marks the fit as ill conditioned. */
static const double NORM_TOLERANCE = 1e-2;

typedef struct {
  rk_method method;
  rk_piecewise loss;
  rk_cache_source source;
  int max_rows;     /* of a subproblem */
  int max_capacity; /* of a working set */
  double max_bytes;
  int worker_count;
  rk_dual_worker *workers; /* NULL until the first solve */
} dual_solver;

static size_t get_state_size(const rk_method *method, const rk_subproblem *subproblem) {
  (void)method;
  return 3 * (size_t)subproblem->n + rk_ceil_div(sizeof(rk_dual_progress), sizeof(double));
}

static void allocate_working_set(rk_dual_worker *worker, int capacity) {
  const size_t size = rk_pad_to_block(capacity);
  worker->capacity = capacity;
  worker->set = (rk_working_set){.smo = {0, rk_allocate_doubles(size), rk_allocate_doubles(size),
                                         rk_allocate_doubles(size), rk_allocate_doubles(size)},
                                 .dual_variables = rk_allocate_doubles(size),
                                 .boxes = rk_allocate(size, sizeof(rk_interval)),
                                 .k = rk_new_matrix((int)size, capacity),
                                 .free_indices = rk_allocate(size, sizeof(int)),
                                 .cholesky = rk_allocate_doubles((size_t)capacity * capacity),
                                 .vectors = rk_allocate_doubles(RK_ACTIVE_SET_VECTORS * size)};
  rk_cache_reserve(&worker->gram, capacity);
}

/* Half of `max_bytes` is for the kernel caches, and half for the working sets, which have two
 * square matrices each. `shares_rows` says that several tasks have the same subproblem. */
static void allocate_workers(dual_solver *solver, int task_count, bool shares_rows) {
  const size_t n = solver->max_rows;
  const int threads = solver->source.kernel.threads;
  const double worker_bytes = 2.0 * solver->max_capacity * solver->max_capacity * sizeof(double);
  const double max_workers = fmax(solver->max_bytes / 2 / worker_bytes, 1);
  const int count =
      rk_min(rk_choose_thread_count((int)fmin(threads, max_workers), INFINITY), task_count);
  solver->worker_count = count;
  solver->workers = rk_allocate(count, sizeof(rk_dual_worker));
  for (rk_dual_worker *worker = solver->workers; worker < solver->workers + count; worker++) {
    *worker =
        (rk_dual_worker){.gram = rk_new_kernel_cache(&solver->source, (int)n,
                                                     solver->max_bytes / 2 / count, shares_rows),
                         .rows = rk_allocate(n, sizeof(int)),
                         .changes = rk_allocate_doubles(n),
                         .violations = rk_allocate_doubles(2 * n),
                         .select_buffer = rk_allocate_doubles(n)};
    worker->gram.threads = count == 1 ? threads : 1;
    allocate_working_set(worker, rk_min(solver->max_capacity, INITIAL_CAPACITY));
  }
}

/* Start from the solution at the task's previous lambda. If u is strictly inside its box before and
 * after scaling by the ratio of the lambdas, scale it, which keeps f unchanged. Otherwise keep u,
 * since variables at a bound mostly stay there. To or from lambda = Inf, start from u = 0. */
static void warm_start(const rk_piecewise *loss, double lambda, rk_task *task) {
  const int n = task->subproblem->n;
  double *u = rk_get_dual_variables(task), factor = lambda / task->lambda;
  if (!isfinite(task->lambda) || isinf(lambda)) factor = 0;
  for (int i = 0; i < n && factor != 0 && factor != 1; i++) {
    const rk_interval box = rk_get_box(loss, task, i);
    const double extreme = fmax(factor, 1) * u[i];
    if (u[i] != 0 && (extreme >= box.high || extreme <= box.low)) factor = 1;
  }
  for (size_t i = 0; i < 2 * (size_t)n; i++) u[i] *= factor; /* K u follows u in the state */
  task->lambda = lambda;
  task->report = (rk_solve_report){.log_determinant = NAN};
  rk_dual_progress *progress = rk_get_dual_progress(task);
  progress->finished = false;
  progress->epoch_start_violation = progress->epoch_rows_left = 0;
}

/* ||g||^2 = cost^2 u'K u. It is negative if K is indefinite, or through rounding error. */
static double compute_norm_squared(const rk_task *task) {
  const double cost = 1 / (2 * task->lambda), *u = rk_get_dual_variables(task);
  return cost * cost * rk_inner_product(task->subproblem->n, u, rk_get_kernel_product(task));
}

/* The magnitude of the terms of that sum, to which its rounding error is proportional. */
static double estimate_norm_magnitude(const rk_task *task) {
  const double cost = 1 / (2 * task->lambda), *u = rk_get_dual_variables(task);
  return cost * cost * rk_get_dual_progress(task)->kernel_scale *
         rk_inner_product(task->subproblem->n, u, u);
}

/* Complete the task's report, and write `leverage` unless it is NULL. The error of a norm near 0 is
 * compared with the norm of a function whose values are as large as a typical residual. */
static void update_report(const dual_solver *solver, rk_solve_options options, rk_task *task,
                          double *leverage) {
  const rk_piecewise *loss = &solver->loss;
  const double norm_floor = loss->scale * loss->scale / rk_get_dual_progress(task)->kernel_scale;
  rk_solve_report *report = &task->report;
  report->norm_squared = fmax(compute_norm_squared(task), 0);
  report->ill_conditioned = DBL_EPSILON * estimate_norm_magnitude(task) >
                            NORM_TOLERANCE * fmax(report->norm_squared, norm_floor);
  report->converged =
      rk_check_duality_gap(loss, options, task->state, rk_get_dual_variables(task), task, leverage);
}

/* Iterate until the task finishes, needs a larger working set, or `*work` fills the time slice. */
static void run_task(const dual_solver *solver, rk_solve_options options, rk_dual_worker *worker,
                     rk_task *task, double *work) {
  const rk_dual_progress *progress = rk_get_dual_progress(task);
  while (!progress->finished && progress->needed_capacity <= worker->capacity &&
         *work < SLICE_WORK) {
    *work += rk_run_dual_iteration(&solver->loss, options, solver->max_capacity, worker, task);
    if (progress->finished) update_report(solver, options, task, NULL);
  }
}

static void run_time_slices(dual_solver *solver, rk_solve_options options, int count,
                            rk_task *tasks) {
  enum { COUNTER_STRIDE = 16 }; /* doubles between threads' counters, to avoid false sharing */
  double *work = rk_allocate_doubles((size_t)solver->worker_count * COUNTER_STRIDE);
  for (bool unfinished = true; unfinished; rk_poll_interrupt()) {
    memset(work, 0, (size_t)solver->worker_count * COUNTER_STRIDE * sizeof(double));
    if (solver->worker_count == 1) {
      for (int t = 0; t < count; t++) run_task(solver, options, solver->workers, tasks + t, work);
    } else {
      RK_PARALLEL_FOR(solver->worker_count)
      for (int t = 0; t < count; t++)
        run_task(solver, options, solver->workers + rk_get_thread_index(), tasks + t,
                 work + COUNTER_STRIDE * rk_get_thread_index());
    }
    int needed_capacity = 0;
    unfinished = false;
    for (int t = 0; t < count; t++) {
      rk_dual_progress *progress = rk_get_dual_progress(tasks + t);
      unfinished |= !progress->finished;
      needed_capacity = rk_max(needed_capacity, progress->needed_capacity);
      progress->needed_capacity = 0;
    }
    for (int w = 0; w < solver->worker_count && needed_capacity > solver->workers[w].capacity; w++)
      allocate_working_set(solver->workers + w, rk_min(2 * needed_capacity, solver->max_capacity));
  }
}

static rk_status get_task_status(const rk_task *task) {
  if (!isfinite(task->report.optimality_residual)) return RK_NOT_FINITE;
  const double tolerance =
      RK_SEMIDEFINITE_TOLERANCE * task->subproblem->n * estimate_norm_magnitude(task);
  return compute_norm_squared(task) < -tolerance ? RK_INDEFINITE : RK_OK;
}

static rk_status minimise_tasks(rk_method *method, rk_solve_options options, int count,
                                rk_task *tasks) {
  dual_solver *solver = (dual_solver *)method;
  if (!solver->workers)
    allocate_workers(solver, count, count > 1 && tasks[0].subproblem == tasks[1].subproblem);
  for (int t = 0; t < count; t++) warm_start(&solver->loss, options.lambda, tasks + t);
  run_time_slices(solver, options, count, tasks);
  rk_status status = RK_OK;
  for (int t = 0; t < count && status == RK_OK; t++) status = get_task_status(tasks + t);
  return status;
}

static double compute_held_out_loss(rk_method *method, const rk_task *task) {
  return rk_sum_piecewise_loss(&((dual_solver *)method)->loss, task, task->state, true);
}

static rk_status finish_task(rk_method *method, rk_solve_options options, rk_task *task,
                             rk_solution *out, double *leverage) {
  dual_solver *solver = (dual_solver *)method;
  const double cost = 1 / (2 * options.lambda);
  for (int i = 0; i < task->subproblem->n; i++)
    out->alpha[i] = cost * rk_get_dual_variables(task)[i];
  memcpy(out->fitted, task->state, task->subproblem->n * sizeof(double));
  if (solver->loss.intercept != 0)
    *out->beta = *out->trend = rk_get_dual_progress(task)->shift / solver->loss.intercept;
  update_report(solver, options, task, leverage);
  return RK_OK;
}

/* The smallest lambda and trace(K), scaled to the largest subproblem. With an intercept the trace
 * is that of the centred K. That takes a product K 1, which is skipped unless it is needed. */
static rk_spectrum_bounds estimate_spectrum_bounds(const dual_solver *solver, bool searching) {
  const void *mark = rk_mark_memory();
  const rk_kernel *kernel = &solver->source.kernel;
  const rk_points points = solver->source.x;
  const rk_matrix ones = rk_new_matrix(points.n, 1), sums = rk_new_matrix(points.n, 1);
  rk_kernel_fill_diagonal(kernel, points, sums.data);
  const double trace = rk_sum(points.n, sums.data);
  double centred_trace = trace;
  if (solver->loss.intercept != 0 && (searching || trace == 0)) {
    for (int i = 0; i < points.n; i++) ones.data[i] = 1;
    rk_kernel_apply(kernel, points, points, ones, sums);
    centred_trace -= rk_sum(points.n, sums.data) / points.n;
  }
  const double row_fraction = (double)solver->max_rows / points.n;
  rk_release_memory(mark);
  return (rk_spectrum_bounds){row_fraction * RELATIVE_LAMBDA_MIN * fmax(trace, centred_trace), 0,
                              row_fraction * centred_trace};
}

rk_method *rk_new_dual_method(rk_piecewise loss, rk_direct_design design, int max_rows,
                              bool searching) {
  /* Half of `max_bytes` must hold 8 square matrices: two for each of two workers, and as many again
   * for earlier, smaller working sets, which are not freed. */
  const double max_capacity =
      fmin(sqrt(design.max_bytes / 2 / sizeof(double) / 8), RK_MAX_SMO_VARIABLES / 2.0);
  dual_solver *solver = rk_allocate(1, sizeof(dual_solver));
  *solver =
      (dual_solver){.method = {get_state_size, minimise_tasks, compute_held_out_loss, finish_task,
                               .blocks = 1, .piecewise = true},
                    .loss = loss,
                    .source = rk_new_cache_source(design.kernel, design.x),
                    .max_rows = max_rows,
                    .max_capacity = rk_max(rk_min((int)max_capacity, max_rows + 1), MIN_CAPACITY),
                    .max_bytes = design.max_bytes};
  solver->method.spectrum_bounds = estimate_spectrum_bounds(solver, searching);
  return &solver->method;
}
