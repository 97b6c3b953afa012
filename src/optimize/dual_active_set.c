/* An active-set method on the free variables of a working set. The constraint on their sum is
 * eliminated through one of them, the basic variable b, whose step is minus the sum of the others'.
 * The Newton step d of the others solves
 *
 *     H d = (gradient - gradient_b) / cost,    H_ij = K_ij - K_ib - K_bj + K_bb.
 *
 * A variable that reaches a bound is fixed there and deleted from the Cholesky factor of the
 * reduced Hessian H, and the step is computed again. LAPACK has no such deletion and must not be
 * called from a thread, so the factor is computed here. A jitter on the diagonal makes H positive
 * definite if K is singular; the step then follows the directions of zero curvature to a bound. */
#include "optimize/dual.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { CALL_OVERHEAD = 60 }; /* the work of starting one vector operation */

/* The work limit of one active-set step: about 2 s. */
static const double MAX_WORK = 1e10;

/* With m non-basic variables, the vectors have m + 1 entries in the order of `set->free_indices`,
 * where the basic variable is last. */
typedef struct {
  rk_working_set *set;
  int basic;          /* b */
  rk_matrix cholesky; /* m x m, lower triangle */
  double *gradient;   /* the right-hand side */
  double *direction;  /* d */
  double *weights;    /* -cost times the change of u so far: the residuals change by K weights */
} reduced_system;

static bool is_free(const rk_working_set *set, int i) {
  return rk_is_free((rk_gradient_offsets){set->smo.up_offset[i], set->smo.down_offset[i]});
}

/* The work of a forward and a back substitution. */
static double estimate_solve_work(double size) {
  return size * (size + 2 * CALL_OVERHEAD);
}

double rk_estimate_active_set_work(const rk_working_set *set) {
  double free_count = 0;
  for (int i = 0; i < set->count; i++) free_count += is_free(set, i);
  const double solve_work = estimate_solve_work(free_count);
  const double work = solve_work * free_count / 8 + solve_work + free_count * set->count;
  return free_count > 2 && work < MAX_WORK ? work : INFINITY;
}

/* List the free variables in `set->free_indices`. The method ends if the basic variable reaches a
 * bound, so it is the slack variable if there is one, and otherwise the furthest from its bounds.
 */
static reduced_system build_reduced_system(rk_working_set *set) {
  int count = 0, basic_index = 0;
  double max_distance = -1;
  for (int i = 0; i < set->count; i++) {
    if (!is_free(set, i)) continue;
    const rk_interval interval = rk_get_feasible_interval(set, i, true);
    const double u = set->dual_variables[i], distance = fmin(interval.high - u, u - interval.low);
    if (distance > max_distance || rk_is_slack_variable(set, i)) {
      max_distance = distance;
      basic_index = count;
    }
    set->free_indices[count++] = i;
  }
  const int basic = set->free_indices[basic_index];
  set->free_indices[basic_index] = set->free_indices[count - 1];
  set->free_indices[count - 1] = basic;
  return (reduced_system){.set = set,
                          .basic = basic,
                          .cholesky = rk_wrap_matrix(set->cholesky, count - 1, count - 1),
                          .gradient = set->vectors,
                          .direction = set->vectors + count,
                          .weights = set->vectors + 2 * (size_t)count};
}

/* The left-looking Cholesky factorisation of H + jitter I, with `weights` as workspace. Returns
 * false if a pivot is not positive. */
static bool factorise_hessian(const reduced_system *system) {
  const rk_working_set *set = system->set;
  const rk_matrix l = system->cholesky;
  const int *indices = set->free_indices;
  const double *k_b = rk_get_column(set->k, system->basic);
  const double jitter = DBL_EPSILON * set->kernel_scale * (32 + 4 * l.rows);
  for (int j = 0; j < l.cols; j++) {
    const double *k_j = rk_get_column(set->k, indices[j]);
    const double offset = k_b[system->basic] - k_j[system->basic];
    double *column = rk_get_column(l, j);
    for (int i = j; i < l.rows; i++) column[i] = (k_j[indices[i]] - k_b[indices[i]]) + offset;
    for (int k = 0; k < j; k++) system->weights[k] = -rk_get_column(l, k)[j];
    rk_combine_columns(rk_get_block(l, j, 0, l.rows - j, j), j, NULL, system->weights, 1,
                       column + j);
    column[j] += jitter;
    if (!(column[j] > 0)) return false;
    const double inverse_pivot = 1 / sqrt(column[j]);
    for (int i = j; i < l.rows; i++) column[i] *= inverse_pivot;
  }
  return true;
}

/* Delete a variable from the Cholesky factor l, by Givens rotations of its column into the later
 * ones. It keeps its index, with an infinite pivot that makes its step 0. */
static void delete_variable(rk_matrix l, int index) {
  double *deleted = rk_get_column(l, index);
  for (int j = index + 1; j < l.cols; j++) {
    double *column = rk_get_column(l, j);
    if (isinf(column[j])) continue;
    const double norm = sqrt(column[j] * column[j] + deleted[j] * deleted[j]);
    rk_simd_get_current()->rotate(l.rows - j, column[j] / norm, deleted[j] / norm, column + j,
                                  deleted + j);
  }
  memset(deleted + index, 0, (l.rows - index) * sizeof(double));
  deleted[index] = INFINITY;
}

static void solve_direction(const reduced_system *system) {
  const rk_matrix l = system->cholesky;
  double *x = memcpy(system->direction, system->gradient, l.rows * sizeof(double));
  for (int j = 0; j < l.cols; j++) {
    x[j] /= rk_get_column(l, j)[j];
    rk_axpy(l.rows - j - 1, -x[j], rk_get_column(l, j) + j + 1, x + j + 1);
  }
  for (int j = l.cols - 1; j >= 0; j--)
    x[j] = (x[j] - rk_inner_product(l.rows - j - 1, rk_get_column(l, j) + j + 1, x + j + 1)) /
           rk_get_column(l, j)[j];
  x[l.rows] = -rk_sum(l.rows, x);
}

/* Move along `direction` by the longest feasible step length up to 1, from the ratio test, and
 * update `gradient` and `weights`. Returns whether a bound blocked the step. */
static bool take_feasible_step(const reduced_system *system) {
  rk_working_set *set = system->set;
  const int count = system->cholesky.rows + 1;
  double length = 1;
  bool blocked = false;
  for (int j = 0; j < count; j++) {
    const int i = set->free_indices[j];
    const double d = system->direction[j];
    if (d == 0) continue;
    const rk_interval interval = rk_get_feasible_interval(set, i, d > 0);
    const double distance = (d > 0 ? interval.high : interval.low) - set->dual_variables[i];
    if (fabs(distance) < length * fabs(d)) {
      length = distance / d;
      blocked = true;
    }
  }
  for (int j = 0; j < count; j++) {
    const int i = set->free_indices[j];
    const double previous = set->dual_variables[i], d = system->direction[j];
    if (d != 0)
      rk_set_dual_variable(set, i, previous + length * d, rk_get_feasible_interval(set, i, d > 0));
    system->weights[j] -= set->cost * (set->dual_variables[i] - previous);
    system->gradient[j] *= 1 - length;
  }
  return blocked;
}

double rk_take_active_set_step(rk_working_set *set) {
  double work = rk_estimate_active_set_work(set);
  const reduced_system system = build_reduced_system(set);
  const rk_smo_state *smo = &set->smo;
  const int size = system.cholesky.rows;
  if (!factorise_hessian(&system)) return MAX_WORK;
  const double basic_gradient = smo->residual[system.basic] + smo->up_offset[system.basic];
  for (int j = 0; j <= size; j++) {
    const int i = set->free_indices[j];
    system.gradient[j] = (smo->residual[i] + smo->up_offset[i] - basic_gradient) / set->cost;
    system.weights[j] = 0;
  }
  while (work < MAX_WORK) {
    solve_direction(&system);
    if (!isfinite(system.direction[size])) break;
    if (!take_feasible_step(&system) || !is_free(set, system.basic)) break;
    for (int j = 0; j < size; j++)
      if (!is_free(set, set->free_indices[j]) && isfinite(rk_get_column(system.cholesky, j)[j]))
        delete_variable(system.cholesky, j);
    work += 2 * estimate_solve_work(size);
  }
  rk_combine_columns(set->k, size + 1, set->free_indices, system.weights, 1, smo->residual);
  return work;
}
