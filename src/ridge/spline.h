/* Internal interface of the spline back end.
 *
 * Rows with equal x are pooled into one knot. The Kalman filter fits {1, x} and the spline. The
 * other null-space columns, the covariates, are filtered as further right-hand sides (an augmented
 * filter) and then eliminated by generalised least squares. */
#ifndef RK_SPLINE_H
#define RK_SPLINE_H

#include "ridge/ridge.h"
#include "simd/simd.h"

typedef struct {
  rk_ridge ridge;
  rk_spline_design design;
  int covariate_count;
  int *starts; /* knots + 1 offsets into design.order; NULL without ties */

  /* The filter's input, with x scaled to [0, 1] and weights of mean 1, so that its signal-to-noise
   * ratio is q = lambda_scale / lambda. Its columns are the covariates and then the response. */
  rk_knot_data knot_data;
  double *pooled_rhs; /* knot_data.b, writable */
  double range, mean_weight, lambda_scale;
  double base_log_determinant; /* of the whole system at q = 0 */

  /* With ties, `deviations` holds each column minus its knot's mean, in sorted order, and `scatter`
   * their weighted cross products. The filter's covariates are those of N times rotation'. */
  rk_matrix deviations, scatter, rotation;
} rk_spline;

/* The covariates' generalised least-squares fit at one lambda, with its Cholesky factor. */
typedef struct {
  rk_matrix factor;
  double *coefficients;
} rk_covariate_fit;

static inline int rk_get_knot_start(const rk_spline *spline, int knot) {
  return spline->starts ? spline->starts[knot] : knot;
}

static inline int rk_get_sorted_row(const rk_spline *spline, int position) {
  return spline->design.order[position] - 1;
}

static inline double rk_get_deviation(const rk_spline *spline, int position, int column) {
  return spline->starts ? rk_get_column(spline->deviations, column)[position] : 0;
}

/* Set `lambda_scale` and the back end's bounds on the spectrum. `min_weight` is the smallest weight
 * of a knot, divided by `mean_weight`. */
rk_status rk_spline_set_bounds(rk_spline *spline, double mean_weight, double min_weight);

/* Add to beta the linear function by which the spline differs from sum alpha_j k(., x_j). */
void rk_spline_add_line(const rk_spline *spline, const double *expansion, double *beta);

/* The q of each lane for `count` lambdas, with the last repeated in any lanes beyond them. */
void rk_spline_fill_lanes(const rk_spline *spline, int count, const double *lambdas,
                          double q[RK_MAX_LANES]);

/* Scores without the leave-one-out sum, and each lambda's covariate fit, in new scratch memory. */
rk_status rk_spline_filter(const rk_spline *spline, int count, const double *lambdas,
                           rk_score *scores, rk_covariate_fit *fits);

rk_status rk_spline_score(rk_ridge *ridge, int count, const double *lambdas, rk_score *out);
rk_status rk_spline_compute_leverage(rk_ridge *ridge, double lambda, double *out);
rk_status rk_spline_solve(rk_ridge *ridge, double lambda, rk_solution *out);

#endif
