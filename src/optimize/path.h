/* The regularisation path of an outer method: fits at a sequence of lambdas, each warm-started from
 * the last. It serves to score lambdas, and to fit the chosen one. */
#ifndef RK_PATH_H
#define RK_PATH_H

#include "optimize/criterion.h"
#include "optimize/line_search.h"
#include "optimize/piecewise.h"
#include "optimize/smooth.h"

/* The result of all of a path's tasks at one lambda. Scores are +Inf where undefined. */
typedef struct {
  double lambda;
  double score;           /* the criterion as it is reported to users */
  double value;           /* the criterion on the scale of rk_evaluate_criterion() */
  rk_solve_report report; /* summed over the tasks */
  /* The point itself; or at the best point of a search, the interpolated minimum. Its warm start
   * is NaN unless the value is significantly below the null fit's. */
  rk_local_minimum minimum;
} rk_path_point;

typedef struct {
  rk_method *method;
  int n, null_rank, subproblem_count;
  const rk_subproblem *subproblems;
  rk_criterion criterion;             /* RK_CRITERION_COUNT for none */
  rk_criterion_adjustment adjustment; /* applies where the dispersion is unknown */
  double dispersion;     /* the loss is minus a log-likelihood times this; NaN if unknown */
  double amplitude_rate; /* of the exponential prior on the size of g under REML; 0 for none */
  const int *folds;      /* under RK_CV, each row's fold, from 0 */
  int fold_count;
  rk_solve_options options;
  rk_reporter progress;

  rk_task *tasks;        /* by subproblem, then by fold */
  rk_path_point *points; /* in order of evaluation */
  int point_count;
  rk_status status; /* the first failure */
} rk_path;

typedef struct {
  rk_ridge *ridge;                     /* unprepared, under unit weights */
  rk_solver_constructor new_solver;    /* of that back end */
  const rk_direct_design *dual_design; /* NULL if the dual solver may not replace that back end */
  rk_loss *smooth;                     /* NULL if the loss is `piecewise` */
  rk_piecewise piecewise;
  bool searches_lambda;
  bool null_only; /* the only lambda will be Inf */
} rk_method_request;

/* Set path->method, given path->subproblems. */
rk_status rk_select_method(rk_method_request request, rk_path *path);

/* Allocate the tasks, and the points of a search and of `grid_size` more lambdas. The first
 * function gives the size of the tasks' state. */
double rk_path_count_bytes(const rk_path *path);
void rk_path_allocate(rk_path *path, int grid_size);

/* The method's spectrum bounds in units of lambda. A lambda below lambda_min is fitted there. */
rk_spectrum_bounds rk_path_get_bounds(const rk_path *path);

/* Solve every task at a lambda in [0, Inf], and append the point. */
const rk_path_point *rk_path_evaluate(rk_path *path, double lambda);

/* Evaluate lambdas until the criterion's minimum is located, and record it in the best point. */
void rk_path_search(rk_path *path, rk_warm_start warm_start);

typedef struct {
  rk_solution *solutions; /* allocated by the caller: by subproblem, then by block */
  double **leverages;     /* allocated by the caller: by subproblem */
  rk_path_point point;
  double drift; /* if lambda < lambda_min, the largest change in f over the last two decades */
} rk_path_fit;

/* Fit every subproblem at one lambda, and write the solutions. */
void rk_path_solve(rk_path *path, double lambda, rk_path_fit *fit);

#endif
