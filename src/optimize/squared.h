/* Squared loss: the outer method that is a single weighted ridge solve. */
#ifndef RK_SQUARED_H
#define RK_SQUARED_H

#include "optimize/lambda.h"

/* How to choose lambda: by `df` unless that is NaN, else from the grid, else by search. */
typedef struct {
  rk_criterion criterion;
  rk_criterion_adjustment adjustment;
  const double *grid;
  int grid_size;
  double df;
} rk_tuning;

typedef struct {
  rk_solution solution;
  rk_trial selected;
  double rss;
  bool is_exact_null_fit; /* the null fit has no residuals, so no criterion is defined */
  rk_trial *trials;       /* allocated by the caller: RK_MAX_TRIALS + grid_size */
  int trial_count;
} rk_squared_fit;

/* Factorise once for any number of responses. */
rk_status rk_squared_prepare(rk_ridge *ridge, rk_tuning tuning);

/* Minimise sum w (y - f)^2 + lambda ||g||^2. With RK_OUT_OF_RANGE, selected.df is the largest
 * attainable df. */
rk_status rk_squared_minimise(rk_ridge *ridge, rk_tuning tuning, const double *y,
                              rk_squared_fit *fit);

/* Select lambda and solve, for the right-hand side that search->ridge has loaded. */
rk_status rk_squared_search(rk_lambda_search *search, rk_tuning tuning, rk_squared_fit *fit);

/* For X = [N, F]: the lower triangle of X'W X, X'W y and y'W y. The arrays are overwritten. */
typedef struct {
  rk_matrix cross;
  double *products, total;
} rk_squared_moments;

/* rk_squared_minimise() from moments. The expansion is the coefficients of F.
 *   bounds  gives null.n and null.rank; its spectrum bounds are set on return */
rk_status rk_squared_minimise_moments(rk_squared_moments moments, rk_ridge *bounds,
                                      rk_tuning tuning, rk_squared_fit *fit);

/* The diagonal of the hat matrix, after rk_squared_prepare(). */
rk_status rk_squared_compute_leverage(rk_ridge *ridge, double lambda, double *out);

#endif
