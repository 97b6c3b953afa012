/* The dual solver: a decomposition method for the problem in piecewise.h, whose dual is
 *
 *     maximise    sum_i (target_i u_i - epsilon |u_i|) - (cost / 2) u'K u
 *     subject to  u_i in its box, and sum_i u_i = 0 if there is an intercept.
 *
 * Here cost = 1 / (2 lambda), which is C in LIBSVM, and alpha = cost u. Each outer iteration
 *   1. computes f = cost K u + shift, whose last term is the fitted constant, and stops if the
 *      maximal KKT violation is small;
 *   2. selects a working set: the free variables, and the others that most violate the conditions;
 *   3. optimises those variables on their block of K, by SMO steps and active-set Newton steps;
 *   4. updates K u on all rows from the variables that changed.
 *
 *     dual.c              warm starts, memory, threads and the solver interface
 *     dual_working_set.c  the outer iteration
 *     dual_smo.c          step 3, with its vector loops in simd/smo_body.h
 *     dual_active_set.c   the Newton steps
 *
 * `work` measures time in entries of K read, so that results do not depend on a clock.
 * Nothing declared here calls R or BLAS, so threads can run different tasks. */
#ifndef RK_DUAL_H
#define RK_DUAL_H

#include "optimize/piecewise.h"
#include "simd/simd.h"

/* The dual problem restricted to a working set. Without an intercept, the last variable is a slack
 * variable that absorbs the sum of the others. It is unbounded and its kernel values are 0, so the
 * steps that preserve the sum serve both cases. */
typedef struct {
  int count;              /* variables, with any slack variable */
  rk_smo_state smo;       /* their gradients, padded to smo.n */
  double *dual_variables; /* smo.n */
  rk_interval *boxes;     /* smo.n */
  rk_matrix k;            /* smo.n x count: the block of K */
  double cost, epsilon;
  double kernel_scale; /* the largest magnitude in the diagonal and first column of `k` */
  /* Workspace of rk_take_active_set_step(). */
  int *free_indices;
  double *cholesky, *vectors;
} rk_working_set;

enum { RK_ACTIVE_SET_VECTORS = 3 }; /* arrays of length `count` in `vectors` */

static inline bool rk_is_slack_variable(const rk_working_set *set, int i) {
  return set->boxes[i].high == RK_HUGE;
}

/* The part of variable i's box on which the objective is quadratic. If epsilon > 0 it ends at 0,
 * and for a variable at 0, `increasing` selects the side. */
static inline rk_interval rk_get_feasible_interval(const rk_working_set *set, int i,
                                                   bool increasing) {
  const double u = set->dual_variables[i];
  rk_interval box = set->boxes[i];
  if (set->epsilon > 0 && (u > 0 || (u == 0 && increasing))) box.low = 0;
  if (set->epsilon > 0 && (u < 0 || (u == 0 && !increasing))) box.high = 0;
  return box;
}

/* Set variable i to u, and update its gradient offsets. A value beyond an end of
 * `feasible_interval`, or within rounding error of it, becomes that end exactly. */
void rk_set_dual_variable(rk_working_set *set, int i, double u, rk_interval feasible_interval);

/* Optimise until the KKT violation is at most `tolerance`, or a limit on steps or work is reached.
 * Overwrites `dual_variables` and `smo`. Returns the work done. */
double rk_solve_working_set(rk_working_set *set, double tolerance);

/* The work of rk_take_active_set_step() if no variable reaches a bound. It is Inf if there are
 * fewer than 3 free variables, or too many to factorise. */
double rk_estimate_active_set_work(const rk_working_set *set);

/* Move the free variables to their joint optimum, fixing each one that reaches a bound.
 * Overwrites `dual_variables` and `smo`. Returns the work done. */
double rk_take_active_set_step(rk_working_set *set);

/* Per-thread workspace, for subproblems of at most n rows. */
typedef struct {
  rk_kernel_cache gram;
  int capacity; /* the most variables that `set` has memory for */
  rk_working_set set;
  int *rows;             /* n: the subproblem's row for each variable of `set` */
  double *changes;       /* n: the non-zero changes of u in one iteration */
  double *violations;    /* 2 n: each row's KKT violation if increased, then if decreased */
  double *select_buffer; /* n: workspace of the quickselect */
} rk_dual_worker;

/* A task's `state` holds the fitted values (n), u (n), K u (n), and then this struct. */
typedef struct {
  double shift;        /* the constant term of f */
  double kernel_scale; /* the largest `kernel_scale` of any working set so far */
  int needed_capacity; /* what the next iteration needs, if the worker has less; otherwise 0 */
  bool finished;       /* at the current lambda */
  /* Epochs of partial working sets; see should_use_partial_set(). */
  bool needs_all_free;          /* partial working sets converged too slowly */
  int epoch_rows_left;          /* variables to select before the epoch ends */
  double epoch_start_violation; /* the KKT violation when it began; 0 before the first epoch */
} rk_dual_progress;

static inline double *rk_get_dual_variables(const rk_task *task) {
  return task->state + task->subproblem->n;
}

/* K u */
static inline double *rk_get_kernel_product(const rk_task *task) {
  return task->state + 2 * (size_t)task->subproblem->n;
}

static inline rk_dual_progress *rk_get_dual_progress(const rk_task *task) {
  return (rk_dual_progress *)(task->state + 3 * (size_t)task->subproblem->n);
}

/* One outer iteration, with a working set of at most `max_capacity` variables. It may instead set
 * `finished` or `needed_capacity`. Overwrites the task's state. Returns the work done. */
double rk_run_dual_iteration(const rk_piecewise *loss, rk_solve_options options, int max_capacity,
                             rk_dual_worker *worker, rk_task *task);

#endif
