/* The two passes over the working set in each SMO step. */
#include "simd/smo.h"
#include "simd/vector.h"

RK_INLINE vec_bits get_lane_indices(void) {
  vec_bits indices = {0};
  for (int lane = 0; lane < RK_LANES; lane++) indices[lane] = lane;
  return indices;
}

/* Replace the low bits of x with `index`, so that a maximum also gives its argmax. */
RK_INLINE vec embed_index(vec x, vec_bits index) {
  return (vec)(((vec_bits)x & ~(uint64_t)(RK_MAX_SMO_VARIABLES - 1)) | index);
}

/* The index embedded in the largest lane of x. */
RK_INLINE int extract_argmax(vec x) {
  double max = x[0];
  RK_UNROLL
  for (int lane = 1; lane < RK_LANES; lane++) max = x[lane] > max ? x[lane] : max;
  uint64_t bits = 0;
  memcpy(&bits, &max, sizeof bits);
  return (int)(bits & (RK_MAX_SMO_VARIABLES - 1));
}

static RK_TARGET rk_violating_pair update_residuals(const rk_smo_state *state, double step,
                                                    const double *k_up, const double *k_down) {
  const rk_smo_state smo = *state;
  vec up = vec_all(-2 * RK_HUGE), down = up;
  vec_bits index = get_lane_indices();
  for (int i = 0; i < smo.n; i += RK_LANES, index += RK_LANES) {
    const vec r = vec_load(smo.residual + i) - step * (vec_load(k_up + i) - vec_load(k_down + i));
    vec_store(smo.residual + i, r);
    up = RK_MAX(up, embed_index(r + vec_load(smo.up_offset + i), index));
    down = RK_MAX(down, embed_index(-r - vec_load(smo.down_offset + i), index));
  }
  return (rk_violating_pair){extract_argmax(up), extract_argmax(down)};
}

static RK_TARGET int select_second_order(const rk_smo_state *state, int up, const double *k_up,
                                         double min_curvature) {
  const rk_smo_state smo = *state;
  const double up_gradient = smo.residual[up] + smo.up_offset[up], up_diagonal = smo.diagonal[up];
  vec max_gain = vec_all(-1);
  vec_bits index = get_lane_indices();
  for (int i = 0; i < smo.n; i += RK_LANES, index += RK_LANES) {
    const vec violation = RK_MAX(
        up_gradient - vec_load(smo.residual + i) - vec_load(smo.down_offset + i), vec_all(0));
    const vec curvature = up_diagonal + vec_load(smo.diagonal + i) - 2 * vec_load(k_up + i);
    const vec gain = violation * violation / RK_MAX(curvature, vec_all(min_curvature));
    max_gain = RK_MAX(max_gain, embed_index(gain, index));
  }
  return extract_argmax(max_gain);
}
