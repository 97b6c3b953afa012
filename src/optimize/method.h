/* The interface of the outer methods (Newton, interior point and dual), through which one path
 * along lambda serves every loss but the squared one. */
#ifndef RK_METHOD_H
#define RK_METHOD_H

#include "ridge/weighted_solver.h"

/* One of the independent problems that share a lambda, such as a pair of classes. Its arrays have
 * an entry for each of its rows. */
typedef struct {
  int n;
  const int *rows; /* NULL for all */
  const double *weights;
  const double *target, *lower; /* of a piecewise-linear loss; see piecewise.h */
  const int *sites;             /* of that loss, from 1 to at most n; NULL if no rows are tied */
} rk_subproblem;

static inline int rk_get_subproblem_row(const rk_subproblem *subproblem, int i) {
  return subproblem->rows ? subproblem->rows[i] : i;
}

typedef struct {
  double lambda; /* positive, perhaps Inf */
  double tolerance;
  int max_iterations;
  bool needs_df, needs_log_determinant;
  bool score_only; /* the fit will only be scored, so no step need confirm that it converged */
} rk_solve_options;

typedef struct {
  double loss, norm_squared;
  double df, log_determinant; /* NaN unless requested, or found as a by-product */
  double optimality_residual; /* the duality gap, or the gradient's norm in the Hessian's metric */
  int iterations;
  bool converged;
  bool ill_conditioned; /* rounding error dominates norm_squared */
  bool unbounded;       /* the objective has converged but f is still changing */
} rk_solve_report;

/* A subproblem under its own weights or a fold's. Each solve is warm-started from the last. */
typedef struct {
  const rk_subproblem *subproblem;
  const double *weights; /* zero on the rows held out, which get fitted values all the same */
  double *state;         /* the method's own layout, with the fitted values first */
  double *site_counts;   /* n, if there are sites: workspace for rk_add_breakpoint() */
  double lambda;         /* of the last solve, or NaN */
  rk_solve_report report;
} rk_task;

typedef struct rk_method rk_method;

/* The first member of each method's own struct. */
struct rk_method {
  /* The number of doubles in a task's state. They start as zeros. */
  size_t (*get_state_size)(const rk_method *method, const rk_subproblem *subproblem);
  rk_status (*minimise)(rk_method *method, rk_solve_options options, int count, rk_task *tasks);
  /* The loss on the rows that the task holds out. */
  double (*compute_held_out_loss)(rk_method *method, const rk_task *task);
  /* After minimise(), write a solution for each block, with the subproblem's rows in `alpha` and
   * `fitted`, and their leverages. The report then describes the function that was written. */
  rk_status (*finish_task)(rk_method *method, rk_solve_options options, rk_task *task,
                           rk_solution *out, double *leverage);
  int blocks;         /* functions in one fit */
  bool has_expansion; /* solutions have the back end's expansion, and not only alpha */
  bool piecewise;     /* the loss is piecewise linear */
  rk_spectrum_bounds spectrum_bounds; /* of the kernel */
  double curvature;                   /* a typical half second derivative of the weighted loss */
};

static inline double rk_compute_objective(double lambda, rk_solve_report report) {
  return report.loss + (report.norm_squared > 0 ? lambda * report.norm_squared : 0);
}

#endif
