/* Chooses lambda under squared loss, for the right-hand side that a back end has loaded.
 *
 * Every search works in log(lambda), between bounds that scale with the kernel's spectrum. Which
 * one applies depends on the cost of an evaluation:
 *   - After a factorisation, one costs O(n). lambda_scan.c scans the whole range in batches.
 *   - On the iterative back end, one costs a solve. lambda_iterative.c starts from a guess and uses
 *     the sequential search of line_search.h, as path_search.c does for the other losses.
 * lambda_df.c solves for a target df on either kind. */
#ifndef RK_LAMBDA_H
#define RK_LAMBDA_H

#include "optimize/criterion.h"

/* One evaluation of the criterion. */
typedef struct {
  double lambda, df, value;
  double prior; /* the part of `value` from rk_evaluate_noise_prior(); NaN if it was interpolated */
} rk_trial;

enum {
  RK_LAMBDA_BATCH = 16, /* the spline back end scores this many lambdas in the time of one */
  RK_MAX_TRIALS = 400   /* in one search, not counting a grid that the caller gives */
};

typedef struct {
  rk_ridge *ridge;
  rk_criterion criterion;
  rk_criterion_adjustment adjustment;
  rk_score null_score; /* at lambda = Inf, which back ends do not evaluate */
  rk_trial *trials;    /* every evaluation so far, in order */
  int trial_count;
  rk_status status;  /* the first failure; later trials have the value +Inf */
  bool is_unclamped; /* if false, a lambda below ridge->lambda_min is scored at lambda_min */
  double max_df;     /* set with RK_OUT_OF_RANGE */
} rk_lambda_search;

/* Append a trial for each lambda in [0, Inf], and return the first of them. */
const rk_trial *rk_evaluate_lambdas(rk_lambda_search *search, int count, const double *lambdas);

static inline rk_trial rk_evaluate_lambda(rk_lambda_search *search, double lambda) {
  return *rk_evaluate_lambdas(search, 1, &lambda);
}

/* Given the first and last of `points`, evaluate the others at equal steps in log(lambda) between
 * them. Returns that step. */
enum { RK_SUBDIVISION_SIZE = RK_LAMBDA_BATCH + 2 };
double rk_subdivide_interval(rk_lambda_search *search, rk_trial points[RK_SUBDIVISION_SIZE]);

/* The global minimum of the criterion, at Inf if the null space alone is best. Its df is that of
 * the nearest trial. */
rk_trial rk_select_lambda(rk_lambda_search *search);

/* The lambda in `grid` with the lowest value; the largest of any ties. */
double rk_select_from_grid(rk_lambda_search *search, int count, const double *grid);

/* The lambda with this df. If there is none, sets RK_OUT_OF_RANGE. */
double rk_find_lambda_for_df(rk_lambda_search *search, double df);

/* The same three for the iterative back end, starting from `guess`. The first two find a local
 * minimum, and look for a lower one if `is_global`. The third matches df to three digits. */
rk_trial rk_select_lambda_near(rk_lambda_search *search, double guess, bool is_global);
double rk_select_from_grid_near(rk_lambda_search *search, int count, const double *grid,
                                double guess, bool is_global);
double rk_find_lambda_for_df_near(rk_lambda_search *search, double df, double guess);

#endif
