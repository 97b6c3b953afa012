/* The outer iteration of the dual solver in dual.h: select a working set, solve it, update K u. */
#include "optimize/dual.h"

#include <float.h>
#include <math.h>

/* A working set has the free variables and n / ROWS_PER_ENTERING others, within these limits, or
 * half as many as are free if that is more. */
enum { MIN_ENTERING = 64, MAX_ENTERING = 512, ROWS_PER_ENTERING = 16 };

/* A working set is solved to this fraction of the KKT violation of the non-free variables. */
static const double INNER_TOLERANCE_FRACTION = 0.35;

/* The solver stops at a KKT violation of this fraction of tolerance * scale. It is below 1 because
 * the duality gap sums the violations of all free variables. */
static const double OUTER_TOLERANCE_FRACTION = 0.1;

/* Partial working sets are tried if at least this fraction of the variables is free. */
static const double PARTIAL_SET_FREE_FRACTION = 0.125;

/* They are abandoned if an epoch multiplies the KKT violation by more than this. */
static const double MAX_EPOCH_RATIO = 0.5;

/* Quickselect: the element of x at index `rank` in decreasing order. Reorders x. */
static double select_by_rank(double *x, int n, int rank) {
  for (int left = 0, right = n - 1; left < right;) {
    const double pivot = x[rank];
    int i = left, j = right;
    while (i <= j) {
      while (x[i] > pivot) i++;
      while (x[j] < pivot) j--;
      if (i > j) break;
      const double swapped = x[i];
      x[i++] = x[j];
      x[j--] = swapped;
    }
    if (j < rank) left = i;
    if (rank < i) right = j;
  }
  return x[rank];
}

/* Extend `worker->rows` from `count` entries to at most `max_count`, with the rows of largest
 * `violations`, which is one half of `worker->violations`. Each is set to -RK_HUGE in both halves,
 * so that it is not selected again. Ties are taken at even intervals, in case the rows are sorted.
 * Returns the new count. */
static int append_top_violators(rk_dual_worker *worker, int n, const double *violations, int count,
                                int max_count) {
  int candidate_count = 0, greater_count = 0, tie_count = 0;
  for (int i = 0; i < n; i++) {
    worker->select_buffer[candidate_count] = violations[i];
    candidate_count += violations[i] > -RK_HUGE / 2;
  }
  const int added_count = rk_min(max_count - count, candidate_count);
  if (added_count == 0) return count;
  const double threshold = select_by_rank(worker->select_buffer, candidate_count, added_count - 1);
  for (int i = 0; i < candidate_count; i++) {
    greater_count += worker->select_buffer[i] > threshold;
    tie_count += worker->select_buffer[i] == threshold;
  }
  for (int i = 0, remainder = 0; i < n; i++) {
    if (violations[i] < threshold || isnan(violations[i])) continue;
    if (violations[i] == threshold) {
      remainder += added_count - greater_count;
      if (remainder < tie_count) continue;
      remainder -= tie_count;
    }
    worker->rows[count++] = i;
    worker->violations[i] = worker->violations[n + i] = -RK_HUGE;
  }
  return count;
}

/* A partial working set has only the largest violators, free or not. It avoids storing and scanning
 * the block of K for all free variables, and converges quickly if that block is well conditioned.
 * An epoch is a run of partial sets whose sizes sum to n. Updates the epoch in `progress`. */
static bool should_use_partial_set(rk_dual_progress *progress, int n, int free_count,
                                   double violation) {
  if (progress->needs_all_free || free_count < MAX_ENTERING ||
      free_count < PARTIAL_SET_FREE_FRACTION * n)
    return false;
  if (progress->epoch_rows_left <= 0) {
    progress->needs_all_free = progress->epoch_start_violation > 0 &&
                               violation > MAX_EPOCH_RATIO * progress->epoch_start_violation;
    progress->epoch_start_violation = violation;
    progress->epoch_rows_left = n;
  }
  progress->epoch_rows_left -= MAX_ENTERING;
  return !progress->needs_all_free;
}

/* Write the working set to `worker->rows`, with half of the entering variables from each direction.
 *   bound_violation  on return, the largest KKT violation of a variable at a bound or at 0; Inf if
 *                    the set is partial
 * Returns the size of the set, or minus the capacity needed if the worker must grow first. */
static int select_working_set(const rk_piecewise *loss, int max_capacity, rk_dual_worker *worker,
                              const rk_task *task, double violation, double *bound_violation) {
  const int n = task->subproblem->n;
  const int max_count = rk_min(max_capacity, worker->capacity) - 1; /* 1 for the slack variable */
  const double *u = rk_get_dual_variables(task);
  double *up = worker->violations, *down = up + n;
  int free_count = 0;
  *bound_violation = 0;
  for (int i = 0; i < n; i++) {
    const rk_gradient_offsets offsets =
        rk_get_gradient_offsets(u[i], rk_get_box(loss, task, i), loss->epsilon);
    const double r = task->subproblem->target[i] - task->state[i];
    up[i] = r + offsets.up;
    down[i] = -r - offsets.down;
    if (rk_is_free(offsets) && u[i] != 0) {
      worker->rows[free_count++] = i;
    } else {
      if (up[i] > *bound_violation) *bound_violation = up[i];
      if (down[i] > *bound_violation) *bound_violation = down[i];
    }
  }
  int entering_count =
      rk_max(rk_min(rk_max(n / ROWS_PER_ENTERING, MIN_ENTERING), MAX_ENTERING), free_count / 2);
  const bool partial = should_use_partial_set(rk_get_dual_progress(task), n, free_count, violation);
  if (!partial && rk_min(free_count + entering_count, n) > max_count &&
      worker->capacity < max_capacity)
    return -(free_count + entering_count + 1);
  /* The set is also partial if the free variables do not fit in memory. */
  if (partial || free_count + rk_min(MIN_ENTERING, n - free_count) > max_count) {
    free_count = 0;
    entering_count = partial ? MAX_ENTERING - 1 : max_count;
    *bound_violation = INFINITY;
  }
  entering_count = rk_min(entering_count, max_count - free_count);
  for (int j = 0; j < free_count; j++) up[worker->rows[j]] = down[worker->rows[j]] = -RK_HUGE;
  int count = append_top_violators(worker, n, up, free_count, free_count + entering_count / 2);
  count = append_top_violators(worker, n, down, count, free_count + entering_count);
  return append_top_violators(worker, n, up, count, free_count + entering_count);
}

/* Fill `worker->set` from the first `count` of `worker->rows`. The slack variable and the padding
 * follow them. At cost = 0, which is lambda = Inf, the block of K is not needed and is left 0. */
static void load_working_set(const rk_piecewise *loss, rk_dual_worker *worker, const rk_task *task,
                             int count) {
  rk_working_set *set = &worker->set;
  rk_smo_state *smo = &set->smo;
  set->count = count + (loss->intercept == 0);
  smo->n = rk_pad_to_block(set->count);
  set->k = rk_wrap_matrix(set->k.data, smo->n, set->count);
  const int block_size = set->cost > 0 ? count : 0;
  rk_cache_fill_block(&worker->gram, worker->rows,
                      rk_get_block(set->k, 0, 0, block_size, block_size));
  rk_clear_matrix(rk_get_block(set->k, block_size, 0, smo->n - block_size, block_size));
  rk_clear_matrix(rk_get_block(set->k, 0, block_size, smo->n, set->count - block_size));
  set->kernel_scale = 0;
  for (int j = 0; j < count; j++) {
    const int i = worker->rows[j];
    set->dual_variables[j] = rk_get_dual_variables(task)[i];
    set->boxes[j] = rk_get_box(loss, task, i);
    const rk_gradient_offsets offsets =
        rk_get_gradient_offsets(set->dual_variables[j], set->boxes[j], loss->epsilon);
    smo->residual[j] = task->subproblem->target[i] - task->state[i];
    smo->up_offset[j] = offsets.up;
    smo->down_offset[j] = offsets.down;
    smo->diagonal[j] = rk_get_column(set->k, j)[j];
    set->kernel_scale = fmax(set->kernel_scale, fmax(fabs(smo->diagonal[j]), fabs(set->k.data[j])));
  }
  for (int j = count; j < smo->n; j++) {
    smo->residual[j] = smo->diagonal[j] = set->dual_variables[j] = 0;
    smo->up_offset[j] = j < set->count ? 0 : -RK_HUGE;
    smo->down_offset[j] = -smo->up_offset[j];
    set->boxes[j] = (rk_interval){-RK_HUGE, RK_HUGE};
  }
}

/* Copy the working set's variables to the task and update K u. Overwrites `worker->rows`. Returns
 * the number of variables that changed. */
static int store_working_set(rk_dual_worker *worker, const rk_task *task, int count) {
  int changed_count = 0;
  for (int j = 0; j < count; j++) {
    double *u = rk_get_dual_variables(task) + worker->rows[j];
    if (worker->set.dual_variables[j] == *u) continue;
    worker->changes[changed_count] = worker->set.dual_variables[j] - *u;
    worker->rows[changed_count++] = worker->rows[j];
    *u = worker->set.dual_variables[j];
  }
  if (worker->set.cost > 0)
    rk_cache_add_product(&worker->gram, changed_count, worker->rows, worker->changes,
                         rk_get_kernel_product(task));
  return changed_count;
}

/* Set the task's shift and its fitted values, cost K u + shift. Returns the KKT violation. */
static double update_fitted_values(const rk_piecewise *loss, double cost, const rk_task *task) {
  const int n = task->subproblem->n;
  double *fitted = task->state;
  for (int i = 0; i < n; i++) fitted[i] = cost * rk_get_kernel_product(task)[i];
  const rk_interval shifts =
      rk_find_optimal_shifts(loss, task, fitted, rk_get_dual_variables(task));
  const double shift = rk_get_dual_progress(task)->shift = rk_choose_shift(loss, shifts);
  for (int i = 0; i < n; i++) fitted[i] += shift;
  return fmax(shifts.low, shift) - fmin(shifts.high, shift);
}

double rk_run_dual_iteration(const rk_piecewise *loss, rk_solve_options options, int max_capacity,
                             rk_dual_worker *worker, rk_task *task) {
  const int n = task->subproblem->n;
  rk_dual_progress *progress = rk_get_dual_progress(task);
  const double cost = 1 / (2 * options.lambda), *u = rk_get_dual_variables(task);
  const double violation = update_fitted_values(loss, cost, task);
  const double rounding_error =
      4 * DBL_EPSILON * cost * progress->kernel_scale * sqrt(rk_inner_product(n, u, u));
  const double tolerance =
      fmax(OUTER_TOLERANCE_FRACTION * options.tolerance * loss->scale, rounding_error);
  /* The option `max_iterations` counts passes over the rows, of several working sets each. */
  const double max_working_sets =
      (double)options.max_iterations * rk_ceil_div(n, rk_min(max_capacity / 2, MAX_ENTERING));
  progress->finished = !(violation > tolerance) || task->report.iterations >= max_working_sets;
  if (progress->finished) return n;

  double bound_violation = 0;
  const int count =
      select_working_set(loss, max_capacity, worker, task, violation, &bound_violation);
  progress->needed_capacity = rk_max(-count, 0);
  if (count < 0) return n;
  worker->set.cost = cost;
  worker->set.epsilon = loss->epsilon;
  rk_cache_select_rows(&worker->gram, n, task->subproblem->rows);
  load_working_set(loss, worker, task, count);
  progress->kernel_scale = fmax(progress->kernel_scale, worker->set.kernel_scale);
  const double inner_tolerance =
      fmax(tolerance / 2, INNER_TOLERANCE_FRACTION * fmin(bound_violation, violation));
  const double inner_work = rk_solve_working_set(&worker->set, inner_tolerance);
  const int changed_count = store_working_set(worker, task, count);
  task->report.iterations++;
  if (changed_count == 0) progress->finished = true;
  const double kernel_entries = (double)count * count + (double)n * changed_count;
  return inner_work + kernel_entries * (1 + worker->gram.source->x.width / 4.0);
}
