/* The three passes over the breakpoints in a step of the interior point. For a step delta_f of the
 * function, one breakpoint's Newton equations are
 *
 *     r - delta_f = (p + dp) - (q + dq) + min_inverse_weight ds
 *     p + dp = p_target + p ds / upper_slack
 *     q + dq = q_target - q ds / lower_slack
 *
 * The targets are 0 for the predictor. For the corrector they are (mu + c dp ds) / upper_slack and
 * (mu - c dq ds) / lower_slack, with the predictor's steps and c = corrector_weight. Hence
 *
 *     ds = D (r - p_target + q_target - delta_f),
 *     1 / D = p / upper_slack + q / lower_slack + min_inverse_weight,
 *
 * and stationarity becomes W delta_f + lambda delta_alpha = b. A row's W is the sum of
 * weight D / 2 over its breakpoints. */
#include "simd/interior.h"
#include "simd/vector.h"

/* A field of the RK_LANES breakpoints from `lane` on in `block`. */
#define RK_FIELD(name) (*(vec *)(block->name + lane))

RK_INLINE rk_breakpoint_block *get_block(rk_breakpoints points, int row) {
  return points.blocks + (size_t)(row / RK_MAX_LANES) * points.sides;
}

RK_INLINE vec vec_select(vec_bits mask, vec if_true, vec if_false) {
  return (vec)((mask & (vec_bits)if_true) | (~mask & (vec_bits)if_false));
}

RK_INLINE vec compute_breakpoint_loss(rk_breakpoint_block *block, int lane, vec value) {
  const vec r = RK_FIELD(target) - value;
  return RK_FIELD(weight) * RK_MAX(r * RK_FIELD(lower), r * (RK_FIELD(lower) + 1));
}

/* Write b, and for the predictor W and D. It leaves the targets in `dp` and `dq`, and the value of
 * ds at delta_f = 0 in `ds`. The slope is computed from the smaller slack, which is more accurate.
 */
static RK_TARGET void reduce_system(rk_breakpoints points, const rk_reduction_job *arguments) {
  const rk_reduction_job job = *arguments;
  for (int row = 0; row < points.n; row += RK_LANES) {
    const int lane = row % RK_MAX_LANES, rows_left = points.n - row;
    const vec value = vec_load_some(job.values + row, rows_left);
    vec b = -job.lambda * vec_load_some(job.alphas + row, rows_left), weight = {0};
    rk_breakpoint_block *block = get_block(points, row);
    for (int side = 0; side < points.sides; side++, block++) {
      const vec lower_slack = RK_FIELD(lower_slack), upper_slack = RK_FIELD(upper_slack);
      const vec half_weight = RK_FIELD(weight) / 2;
      vec p_target = {0}, q_target = {0};
      if (job.weights) {
        const vec slack_product = upper_slack * lower_slack;
        RK_FIELD(scaling) = slack_product / (RK_FIELD(p) * lower_slack + RK_FIELD(q) * upper_slack +
                                             job.min_inverse_weight * slack_product);
        weight += half_weight * (RK_FIELD(scaling) + job.proximal_weight);
      } else {
        const vec weighted_ds = job.corrector_weight * RK_FIELD(ds);
        p_target = (job.mu + RK_FIELD(dp) * weighted_ds) / upper_slack;
        q_target = (job.mu - RK_FIELD(dq) * weighted_ds) / lower_slack;
      }
      const vec ds = RK_FIELD(scaling) * (RK_FIELD(target) - value - p_target + q_target);
      const vec slope =
          vec_select((vec_bits)(lower_slack < upper_slack), RK_FIELD(lower) + lower_slack,
                     (RK_FIELD(lower) + 1) - upper_slack);
      b += half_weight * (slope + ds);
      RK_FIELD(dp) = p_target;
      RK_FIELD(dq) = q_target;
      RK_FIELD(ds) = ds;
    }
    vec_store_some(job.b + row, b, rows_left);
    if (job.weights) vec_store_some(job.weights + row, weight, rows_left);
  }
}

/* Back-substitute delta_f = `step` to complete `dp`, `dq` and `ds`, and apply the ratio test. */
static RK_TARGET rk_step_summary recover_steps(rk_breakpoints points, const double *values,
                                               const double *step) {
  vec max_ratio = {0}, second_order_gap = {0}, loss = {0};
  for (int row = 0; row < points.n; row += RK_LANES) {
    const int lane = row % RK_MAX_LANES;
    const vec delta_f = vec_load_some(step + row, points.n - row);
    const vec new_value = vec_load_some(values + row, points.n - row) + delta_f;
    rk_breakpoint_block *block = get_block(points, row);
    for (int side = 0; side < points.sides; side++, block++) {
      const vec_bits has_weight = (vec_bits)(RK_FIELD(weight) > 0);
      const vec ds = vec_where(has_weight, RK_FIELD(ds) - RK_FIELD(scaling) * delta_f);
      const vec upper_ratio = ds / RK_FIELD(upper_slack), lower_ratio = ds / RK_FIELD(lower_slack);
      const vec dp = vec_where(has_weight, RK_FIELD(dp) - RK_FIELD(p) * (1 - upper_ratio));
      const vec dq = vec_where(has_weight, RK_FIELD(dq) - RK_FIELD(q) * (1 + lower_ratio));
      const vec residual_ratio = RK_MAX(-dp / RK_FIELD(p), -dq / RK_FIELD(q));
      max_ratio = RK_MAX(max_ratio, RK_MAX(RK_MAX(upper_ratio, -lower_ratio), residual_ratio));
      second_order_gap += RK_FIELD(weight) * ds * (dq - dp);
      loss += compute_breakpoint_loss(block, lane, new_value);
      RK_FIELD(ds) = ds;
      RK_FIELD(dp) = dp;
      RK_FIELD(dq) = dq;
    }
  }
  rk_step_summary summary = {0, vec_sum(second_order_gap), vec_sum(loss)};
  for (int lane = 0; lane < RK_LANES; lane++)
    if (max_ratio[lane] > summary.inverse_max_length) summary.inverse_max_length = max_ratio[lane];
  return summary;
}

/* Add `length` times the steps, clipped so that no variable decreases by more than the fraction
 * `max_decrease`. `values` are those of the function after its step. */
static RK_TARGET rk_interior_sums apply_steps(rk_breakpoints points, double length,
                                              double max_decrease, const double *values) {
  vec gap = {0}, loss = {0};
  for (int row = 0; row < points.n; row += RK_LANES) {
    const int lane = row % RK_MAX_LANES;
    const vec value = vec_load_some(values + row, points.n - row);
    rk_breakpoint_block *block = get_block(points, row);
    for (int side = 0; side < points.sides; side++, block++) {
      const vec increase = RK_MAX(length * RK_FIELD(ds), -max_decrease * RK_FIELD(lower_slack));
      const vec decrease = RK_MAX(-increase, -max_decrease * RK_FIELD(upper_slack));
      RK_FIELD(lower_slack) -= decrease;
      RK_FIELD(upper_slack) += decrease;
      RK_FIELD(p) += RK_MAX(length * RK_FIELD(dp), -max_decrease * RK_FIELD(p));
      RK_FIELD(q) += RK_MAX(length * RK_FIELD(dq), -max_decrease * RK_FIELD(q));
      gap += RK_FIELD(weight) *
             (RK_FIELD(p) * RK_FIELD(upper_slack) + RK_FIELD(q) * RK_FIELD(lower_slack));
      loss += compute_breakpoint_loss(block, lane, value);
    }
  }
  return (rk_interior_sums){vec_sum(gap), vec_sum(loss)};
}
