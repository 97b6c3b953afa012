/* The cubic spline as a Kalman filter and smoother, with a lambda in each lane. */
typedef double knot_scalar;
#include "simd/kalman_steps.h"

RK_INLINE covariance add_covariance(covariance s, vec factor, covariance t) {
  return (covariance){s.a + factor * t.a, s.b + factor * t.b, s.c + factor * t.c,
                      s.d + factor * t.d, s.e + factor * t.e};
}

RK_INLINE state_mean add_mean(state_mean m, vec factor, state_mean t) {
  return (state_mean){m.value + factor * t.value, m.slope + factor * t.slope,
                      m.value_information + factor * t.value_information,
                      m.slope_information + factor * t.slope_information};
}

/* The filter ---------------------------------------------------------------------------------- */

/* The filter's state for one right-hand side. A tangent is a forward-mode derivative with respect
 * to the log of the noise variance. The steps are linear, so the same functions propagate it. */
typedef struct {
  state_mean mean, tangent;
  vec innovation, innovation_tangent; /* both multiplied by weight * e */
} column_state;

/* Add one knot's terms to the packed triangles of rk_filter_sums. `penalised` sums products of
 * innovations over their variance, and `residual` is minus its tangent. */
RK_INLINE void add_innovations(const column_state *states, int columns, vec precision,
                               vec log_variance_tangent, vec *penalised, vec *residual) {
  for (int j = 0; j < columns; j++) {
    const vec scaled = states[j].innovation * precision;
    const vec scaled_tangent =
        states[j].innovation_tangent * precision - log_variance_tangent * scaled;
    for (int k = 0; k <= j; k++) {
      *penalised++ += scaled * states[k].innovation;
      *residual++ -= scaled_tangent * states[k].innovation + scaled * states[k].innovation_tangent;
    }
  }
}

/* The determinant is the product of the predicted d, kept as mantissa * 2^exponent to avoid
 * overflow. The tangent of its logarithm is the residual df. */
RK_INLINE void filter_columns(const rk_knot_data *knots, vec q, int columns, column_state *states,
                              vec *penalised, vec *residual, rk_filter_sums *sums) {
  const vec one = vec_all(1);
  covariance s = {.d = one}, tangent = {.d = vec_all(0)};
  vec mantissa = one, exponent = {0}, df = {0}, residual_df = {0};
  for (int i = 0; i < knots->n; i++) {
    const double h = knots->gap[i], w = knots->weight[i], *b = knots->b + (size_t)i * columns;
    const covariance predicted = predict_covariance(s, h, q),
                     predicted_tangent = predict_covariance(tangent, h, q);
    const vec normaliser = 1 / predicted.d, log_d_tangent = predicted_tangent.d * normaliser;
    const covariance prior = scale_covariance(predicted, normaliser, 1);
    const covariance prior_tangent = scale_covariance(
        add_covariance(predicted_tangent, -log_d_tangent, predicted), normaliser, 0);
    s = update_covariance(prior, w);
    tangent = add_covariance(update_covariance(prior_tangent, w), one, prior);
    mantissa = vec_frexp(mantissa * predicted.d, &exponent);
    residual_df += log_d_tangent;
    df += 1 - log_d_tangent;
    for (int j = 0; j < columns; j++) {
      const state_mean mean = predict_mean(states[j].mean, h, q);
      const state_mean mean_tangent =
          add_mean(predict_mean(states[j].tangent, h, q), -log_d_tangent, mean);
      const state_mean m = scale_mean(mean, normaliser), t = scale_mean(mean_tangent, normaliser);
      states[j] = (column_state){
          update_mean(m, prior, w, b[j]), add_mean(update_mean(t, prior_tangent, w, b[j]), one, m),
          b[j] * prior.e - w * m.value, b[j] * prior_tangent.e - w * t.value};
    }
    if (i < 2) continue; /* under the diffuse prior, the first two have infinite variance */
    const vec precision = 1 / (w * prior.e * s.e);
    const vec log_variance_tangent =
        (prior_tangent.e * s.e + tangent.e * prior.e) * (w * precision);
    add_innovations(states, columns, precision, log_variance_tangent, penalised, residual);
  }
  vec_store(sums->log_determinant,
            vec_log(mantissa * s.e) + exponent * LOG_2_HIGH + exponent * LOG_2_LOW);
  vec_store(sums->df, df - tangent.e / s.e);
  vec_store(sums->residual_df, residual_df + tangent.e / s.e);
}

static RK_TARGET void filter(const rk_knot_data *knots, const double *q, double *workspace,
                             rk_filter_sums *sums) {
  const int columns = knots->columns;
  if (columns == 1) { /* the usual case, held in registers */
    column_state state = {.innovation = {0}};
    vec penalised = {0}, residual = {0};
    filter_columns(knots, vec_load(q), 1, &state, &penalised, &residual, sums);
    vec_store(sums->penalised, penalised);
    vec_store(sums->residual, residual);
    return;
  }
  const size_t triangle = (size_t)columns * (columns + 1) / 2 * sizeof(vec);
  filter_columns(knots, vec_load(q), columns, memset(workspace, 0, columns * sizeof(column_state)),
                 memset(sums->penalised, 0, triangle), memset(sums->residual, 0, triangle), sums);
}

/* The smoother -------------------------------------------------------------------------------- */

RK_INLINE knot get_knot(const rk_knot_data *knots, int i) {
  return (knot){knots->columns, knots->weight[i], knots->b + (size_t)i * knots->columns};
}

/* The backward filter stores a checkpoint once per block, so that the states in use fit in cache.
 * Its states in each block are recomputed from that checkpoint while the forward filter crosses the
 * previous block. The two are independent, which hides the latency of their divisions.
 */
static RK_TARGET void smooth(const rk_knot_data *input, const double *q_lanes, double *workspace,
                             rk_knot_visitor *visit, void *context) {
  enum { BLOCK = RK_SMOOTHER_BLOCK };
  const rk_knot_data knots = *input;
  const vec q = vec_load(q_lanes);
  const int columns = knots.columns, blocks = rk_ceil_div(knots.n, BLOCK);
  const size_t bytes = rk_count_smoother_fields(columns) * sizeof(vec);
  double *const buffers[] = {workspace, (double *)get_state(workspace, BLOCK, columns)};
  double *checkpoints = (double *)get_state(workspace, 2 * BLOCK + 1, columns);
  filter_state *running = memset(get_state(workspace, 2 * BLOCK, columns), 0, bytes);
  for (int i = knots.n - 1, block = blocks - 1; block >= 0; block--) {
    memcpy(get_state(checkpoints, block, columns), running, bytes);
    for (; block > 0 && i >= block * BLOCK; i--)
      update_and_predict(get_knot(&knots, i), q, knots.gap[i], running, running);
  }
  memset(running, 0, bytes);
  for (int block = 0, ready_count = 0; block <= blocks; block++) {
    double *recomputed = buffers[block % 2], *outputs = buffers[1 - block % 2];
    const int first = (block - 1) * BLOCK, count = rk_min(BLOCK, knots.n - first - BLOCK);
    if (count > 0)
      memcpy(get_state(recomputed, count - 1, columns), get_state(checkpoints, block, columns),
             bytes);
    for (int k = 0, back = count - 1; k < ready_count || back > 0; k++, back--) {
      if (back > 0)
        update_and_predict(get_knot(&knots, first + BLOCK + back), q,
                           knots.gap[first + BLOCK + back], get_state(recomputed, back, columns),
                           get_state(recomputed, back - 1, columns));
      if (k >= ready_count) continue;
      combine_filters(get_knot(&knots, first + k), running, get_state(outputs, k, columns));
      update_and_predict(get_knot(&knots, first + k), q, knots.gap[first + k + 1], running,
                         running);
    }
    if (ready_count > 0) visit(context, first, ready_count, outputs);
    ready_count = count;
  }
}
