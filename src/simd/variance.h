/* The posterior covariances of a cubic spline's values and slopes, in linear time. See "Intervals"
 * in the Methods vignette. */
#ifndef RK_VARIANCE_H
#define RK_VARIANCE_H

#include <stddef.h>

/* Element i is values[i * stride], so a `stride` of 0 repeats the first. */
typedef struct {
  const double *values;
  size_t stride;
} rk_strided_vector;

/* Observations at x, in increasing order and with any ties. Gaps are multiplied by `x_scale`, and
 * on that scale the slope is a Brownian motion with variance q. */
typedef struct {
  int n;
  const double *x;
  rk_strided_vector weight;
  double x_scale, q;
} rk_observations;

/* The linear functionals value_weight[j] f(x[j]) + slope_weight[j] f'(x[j]), with f' on that scale.
 * `order` has their 1-based indices by increasing x. */
typedef struct {
  int n;
  const double *x;
  const int *order;
  rk_strided_vector value_weight, slope_weight;
} rk_functionals;

/* A functional's x, and the forward filter's covariance there; see kalman_steps.h. */
typedef struct {
  double x, a, b, c, e;
} rk_filter_checkpoint;

/* Compute the posterior variances of n functionals.
 *   checkpoints           n; workspace
 *   variances             n; the result
 *   adjacent_covariances  n, or NULL; in the order of x, each functional's covariance with the
 *                         next, and 0 for the last
 * Returns the variance of their sum, or 0 if `adjacent_covariances` is NULL. */
double rk_spline_compute_variances(rk_observations data, rk_functionals functionals,
                                   rk_filter_checkpoint *checkpoints, double *variances,
                                   double *adjacent_covariances);

/* The posterior Markov chain of the state s = (f, f') at n sorted points. Both are column-major.
 *   states       n x 3: the entries (1, 1), (1, 2) and (2, 2) of the covariance of s[j]
 *   transitions  n x 4: by rows, the matrix T with E(s[j + 1] | s[j]) = T s[j] about the mean */
typedef struct {
  int n;
  double *states, *transitions;
} rk_spline_chain;

/* Fill `chain` at the functionals' points, in their `order`. `checkpoints` is workspace. */
void rk_spline_compute_chain(rk_observations data, rk_functionals functionals,
                             rk_filter_checkpoint *checkpoints, rk_spline_chain chain);

/* out[j] = weights[j, ] s[j], for the path of mean zero that 2 n standard `normals` drive.
 * `weights` is n x 2. */
void rk_spline_draw_chain(rk_spline_chain chain, const double *weights, const double *normals,
                          double *out);

#endif
