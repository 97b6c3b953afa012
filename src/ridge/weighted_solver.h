/* The weighted ridge problem of ridge.h, for outer methods that change W at every iteration.
 *
 * An rk_weighted_solver holds what does not depend on W. An rk_weighted_system is its factorization
 * at one W >= 0 and one lambda > 0, in storage that the next factorization overwrites. Weights may
 * be zero and may span many orders of magnitude, so rows are always weighted before they are
 * combined.
 *
 * A `function` is an array of solver->size doubles: f at the n rows, the n entries of alpha, then
 * any coordinates specific to the solver. All are linear in f, so functions add elementwise. */
#ifndef RK_WEIGHTED_SOLVER_H
#define RK_WEIGHTED_SOLVER_H

#include "ridge/ridge.h"

typedef struct rk_weighted_solver rk_weighted_solver;

typedef struct {
  const rk_weighted_solver *solver;
  double *weights, lambda; /* the caller sets these before rk_system_factor() */
  /* Set by the caller to skip the factorization of K and apply the weights only in the null space,
   * which gives a preconditioner. Requires solver->has_preconditioner_only. */
  bool preconditioner_only;
  void *factorization;
  /* For each column of N after the first `null_columns_solved`, that column minus its fit by
   * solve(), as a function; and the Cholesky factor of those columns' Schur complement. */
  rk_matrix null_residuals, schur;
  double *beta;        /* workspace, one for each of those columns */
  bool rank_deficient; /* W N is rank deficient; dependent columns get coefficient 0 */
} rk_weighted_system;

/* factor(), solve() and the two compute methods concern W f + lambda alpha = b with only the first
 * `null_columns_solved` columns of N. The rk_system functions add the other columns. */
typedef struct {
  void *(*new_factorization)(const rk_weighted_solver *solver);
  rk_status (*factor)(const rk_weighted_system *system);
  void (*solve)(const rk_weighted_system *system, const double *b, double *function);
  double (*compute_log_determinant)(const rk_weighted_system *system);
  void (*compute_leverage)(const rk_weighted_system *system, double *out);
  /* The RKHS inner product of the penalised components of two functions. */
  double (*inner_product)(const rk_weighted_solver *solver, const double *a, const double *b);
  /* Remove the rounding drift between a function's values, alpha and coordinates. May be NULL. */
  void (*restore_consistency)(const rk_weighted_solver *solver, double *function);
  /* Fill in `fitted`, `beta`, `trend` and `expansion`. */
  rk_status (*write_solution)(const rk_weighted_solver *solver, const double *function,
                              rk_solution *out);
  /* solve(), for b = -W N[, column]. May be NULL. */
  void (*solve_null_column)(const rk_weighted_system *system, int column, const double *b,
                            double *function);
} rk_weighted_solver_methods;

/* The fields of the same names in rk_ridge. */
typedef struct {
  double lambda_min, min_eigenvalue, trace;
} rk_spectrum_bounds;

/* The first member of each solver's own struct. */
struct rk_weighted_solver {
  const rk_weighted_solver_methods *methods;
  rk_null_space null; /* under unit weights */
  int null_columns_solved;
  size_t size;
  rk_spectrum_bounds spectrum_bounds;
  double rounding_error; /* lambda / weight must stay above this */
  int max_factor_reuse;  /* the number of solves that cost as much as one factorization */
  bool has_preconditioner_only;
  /* How many threads may call rk_system_solve() at once, on systems that are not
   * `preconditioner_only`. At 0 or 1, only the main thread may. */
  int solve_threads;
};

/* The solver for lambda = Inf, where f = N beta. Its systems accept any lambda. */
rk_weighted_solver *rk_new_null_space_solver(rk_null_space null);

/* The solver for f = F theta + N beta. features->rank may be reduced later. `spectrum_bounds` is
 * not set. */
rk_weighted_solver *rk_new_feature_solver(const rk_features *features, rk_null_space null);

/* Limits on a back end that has a choice of factorizations. */
typedef struct {
  int max_rank;      /* of an exact low-rank factor of K */
  bool allows_dense; /* whether to store all of K if its rank is higher */
  int system_count;  /* dense factorizations that must fit in memory beside K */
} rk_solver_limits;

/* `ridge` is the constructor's own back end, unprepared and with unit weights. Returns RK_TOO_LARGE
 * if no factorization meets `limits`. */
typedef rk_status (*rk_solver_constructor)(rk_ridge *ridge, rk_solver_limits limits,
                                           rk_weighted_solver **out);

rk_status rk_new_direct_solver(rk_ridge *ridge, rk_solver_limits limits, rk_weighted_solver **out);
rk_status rk_new_spline_solver(rk_ridge *ridge, rk_solver_limits limits, rk_weighted_solver **out);
rk_status rk_new_landmark_solver(rk_ridge *ridge, rk_solver_limits limits,
                                 rk_weighted_solver **out);
rk_status rk_new_iterative_solver(rk_ridge *ridge, rk_solver_limits limits,
                                  rk_weighted_solver **out);

/* The low-rank case of rk_new_direct_solver(). */
rk_status rk_new_low_rank_solver(rk_ridge *ridge, int max_rank, rk_weighted_solver **out);

/* inner_product() and write_solution() for a solver with no coordinates beyond alpha. */
double rk_dual_inner_product(const rk_weighted_solver *solver, const double *a, const double *b);
void rk_write_dual_solution(const rk_sample *sample, const rk_null_space *null,
                            const double *function, rk_solution *out);

rk_weighted_system rk_new_weighted_system(const rk_weighted_solver *solver);
rk_status rk_system_factor(rk_weighted_system *system);

/* Overwrite `function` with the solution of W f + lambda alpha = b and N'alpha = 0. */
void rk_system_solve(const rk_weighted_system *system, const double *b, double *function);

/* log det(I + W K / lambda) + log det(N'(W^-1 + K / lambda)^-1 N). */
double rk_system_compute_log_determinant(const rk_weighted_system *system);

/* The diagonal of the hat matrix. */
void rk_system_compute_leverage(const rk_weighted_system *system, double *out);

/* The diagonal of the hat matrix at solver->null.weights and `lambda`. */
rk_status rk_solver_compute_leverage(const rk_weighted_solver *solver, double lambda, double *out);

#endif
