/* Minimises a criterion over log(lambda) when each evaluation costs a solve or a whole fit.
 *
 * rk_bracket_minimum() steps downhill from a warm start, and rk_refine_minimum() continues by
 * successive parabolic interpolation. Both stop once a quadratic model gives the minimum value to
 * the tolerance, and rk_estimate_minimum() then reads it from that model. Without a warm start, the
 * caller brackets the minimum by its own scan with rk_evaluate_position().
 *
 * The position x stands for lambda = lambda_max exp(-x step). Positions are rounded to a lattice,
 * so that rounding error in the criterion cannot change which lambdas are evaluated. */
#ifndef RK_LINE_SEARCH_H
#define RK_LINE_SEARCH_H

#include <math.h>
#include <stdbool.h>

/* Values closer than this are tied, and the larger lambda is chosen. */
static const double RK_TIE_TOLERANCE = 1e-7;

/* What is known before a search. Values are on the scale of rk_evaluate_criterion(). */
typedef struct {
  double log_ratio;    /* log(lambda_max / lambda) at a similar problem's minimum, or NaN */
  double curvature;    /* half the criterion's second derivative in log(lambda) there, or NaN */
  double min_gain;     /* the decrease in value that justifies another evaluation */
  bool is_from_sample; /* the similar problem had only some of the rows */
} rk_warm_start;

typedef struct {
  double position, value;
  bool is_reliable; /* if false, the criterion is not to be trusted here or at any smaller lambda */
} rk_search_point;

enum { RK_MAX_SEARCH_POINTS = 100 };

typedef struct {
  /* Set *value to the criterion at lambda, and return whether it is reliable. */
  bool (*evaluate)(void *context, double lambda, double *value);
  void *context;
  double lambda_min, lambda_max;
  double step;    /* the longest move in log(lambda) */
  bool is_smooth; /* false for cross-validation, whose minimum is never interpolated */
  rk_warm_start warm_start;

  rk_search_point points[RK_MAX_SEARCH_POINTS]; /* in order of evaluation */
  int count;
} rk_line_search;

typedef struct {
  double lambda, value;
  double log_ratio, curvature; /* as in rk_warm_start; NaN unless the minimum is interior */
} rk_local_minimum;

static inline double rk_position_to_lambda(const rk_line_search *search, double position) {
  return search->lambda_max * exp(-position * search->step);
}

/* Evaluate the criterion, and append the point. */
const rk_search_point *rk_evaluate_position(rk_line_search *search, double position);

/* The point with the lowest value. There must be at least one. */
const rk_search_point *rk_find_best_point(const rk_line_search *search);

/* Returns false if it reached an unreliable point, lambda_min or its limit on evaluations first. */
bool rk_bracket_minimum(rk_line_search *search);
void rk_refine_minimum(rk_line_search *search);
rk_local_minimum rk_estimate_minimum(const rk_line_search *search);

#endif
