/* The two-filter smoother for one lambda, in a single pass. Lane 0 is the forward filter and lane 1
 * the backward filter. Until they meet, both store their states. After that, each combines its
 * state with the one that the other stored at the same knot. */
#define RK_LANES 2
#include "simd/vector.h"

typedef vec knot_scalar;
#include "simd/kalman_steps.h"

enum { STATE_FIELDS = RK_KNOT_FIELDS + RK_COLUMN_FIELDS };

RK_INLINE void store_lanes(const vec *output, int field, vec factor, int left, int right,
                           double *out) {
  const vec values = output[field] * factor;
  out[left] = values[0];
  out[right] = values[1];
}

RK_TARGET void RK_SMOOTH_SINGLE(const rk_knot_data *input, double lambda_inverse, double *workspace,
                                const rk_smoother_output *destination) {
  const rk_knot_data knots = *input;
  const rk_smoother_output out = *destination;
  const vec q = vec_all(lambda_inverse), one = vec_all(1);
  vec running[STATE_FIELDS] = {{0}}, *stored = (vec *)workspace;
  for (int left = 0, right = knots.n - 1; right >= 0; left++, right--) {
    const vec b = {knots.b[left], knots.b[right]};
    const knot observation = {1, {knots.weight[left], knots.weight[right]}, &b};
    if (left <= right) {
      RK_UNROLL
      for (int k = 0; k < STATE_FIELDS; k++)
        stored[(size_t)left * STATE_FIELDS + k] = (vec){running[k][1], running[k][0]};
    }
    if (left >= right) {
      vec output[STATE_FIELDS];
      RK_UNROLL
      for (int k = 0; k < STATE_FIELDS; k++) output[k] = stored[(size_t)right * STATE_FIELDS + k];
      combine_filters(observation, (const filter_state *)running, (filter_state *)output);
      const vec *column = output + RK_KNOT_FIELDS;
      store_lanes(column, RK_VALUE, one, left, right, out.values);
      store_lanes(column, RK_SLOPE, (vec){out.slope_scale, -out.slope_scale}, left, right,
                  out.slopes);
      store_lanes(column, RK_WEIGHTED_RESIDUAL, vec_all(out.alpha_scale), left, right, out.alphas);
      if (out.variances) store_lanes(output, RK_VARIANCE, one, left, right, out.variances);
    }
    update_and_predict(observation, q, (vec){knots.gap[left + 1], knots.gap[right]},
                       (const filter_state *)running, (filter_state *)running);
  }
}
