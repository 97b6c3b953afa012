/* The data of the Kalman filter and smoother that fit a cubic smoothing spline in O(n), with one
 * lambda in each vector lane. They solve
 *
 *     minimise  sum_i weight_i (y_i - f(x_i))^2 + lambda integral f''^2.
 *
 * The formulas are in vignette("methods"), under "The spline back end". */
#ifndef RK_KALMAN_H
#define RK_KALMAN_H

#include "simd/tile.h"

enum { RK_SMOOTHER_BLOCK = 128 };

/* Distinct, increasing knots, and `columns` right-hand sides b = weight * y at each. */
typedef struct {
  int n, columns;
  const double *gap;    /* n + 1: gap[i] lies before knot i; the first and last are 0 */
  const double *weight; /* n, positive */
  const double *b;      /* columns x n */
} rk_knot_data;

/* Sums over the knots, by lane. H is the hat matrix and Y the right-hand sides as responses. */
typedef struct {
  double log_determinant[RK_MAX_LANES]; /* of the whole system, so log det(N'W N) at q = 0 */
  double df[RK_MAX_LANES];              /* trace of H */
  double residual_df[RK_MAX_LANES];     /* trace of I - H */
  /* Lower triangles, packed by row, with the lanes innermost. */
  double *penalised; /* Y'W (I - H) Y */
  double *residual;  /* Y'W (I - H)^2 Y */
} rk_filter_sums;

/* The smoother's output at a knot: RK_KNOT_FIELDS vectors, then RK_COLUMN_FIELDS for each
 * right-hand side. Both counts include padding, so that the output can overwrite a filter's state.
 */
typedef enum {
  RK_VARIANCE, /* leverage / weight */
  RK_ONE_MINUS_LEVERAGE,
  RK_KNOT_FIELDS = 4
} rk_knot_field;

typedef enum {
  RK_VALUE,
  RK_SLOPE,
  RK_WEIGHTED_RESIDUAL, /* b - weight * value */
  RK_COLUMN_FIELDS = 4
} rk_column_field;

static inline size_t rk_count_smoother_fields(int columns) {
  return RK_KNOT_FIELDS + (size_t)RK_COLUMN_FIELDS * columns;
}

/* Receives the outputs of `count` knots, starting at index `first`. */
typedef void rk_knot_visitor(void *context, int first, int count, const double *outputs);

/* The workspace of the filter and of the smoother, in doubles. */
static inline size_t rk_filter_workspace_size(const rk_knot_data *knots) {
  return (size_t)10 * knots->columns * RK_MAX_LANES;
}

static inline size_t rk_smoother_workspace_size(const rk_knot_data *knots) {
  const size_t states = rk_ceil_div(knots->n, RK_SMOOTHER_BLOCK) + 2 * RK_SMOOTHER_BLOCK + 1;
  return states * rk_count_smoother_fields(knots->columns) * RK_MAX_LANES;
}

/* The output arrays, of length n, of the smoother for one right-hand side and one lambda. Slopes
 * are multiplied by `slope_scale`, and `alphas` is the weighted residual times `alpha_scale`.
 * `variances` may be NULL. */
typedef struct {
  double *values, *slopes, *alphas, *variances;
  double slope_scale, alpha_scale;
} rk_smoother_output;

typedef void rk_single_smoother(const rk_knot_data *knots, double lambda_inverse, double *workspace,
                                const rk_smoother_output *out);

static inline size_t rk_single_smoother_workspace_size(const rk_knot_data *knots) {
  return ((size_t)knots->n + 1) * rk_count_smoother_fields(1);
}

#endif
