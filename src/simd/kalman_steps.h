/* The predict and update steps of the cubic spline's Kalman filter, whose state is (f, f'). A
 * predict step crosses a gap h with process variance q. An update step observes y with weight w,
 * given as b = w y. The including file defines knot_scalar: double if all lanes are at the same
 * knot, and vec otherwise.
 *
 * The state is kept in homogeneous coordinates. That makes every step linear, represents the
 * diffuse prior exactly (d = 1 and the rest 0), and builds the variances from positive terms only.
 */
#include "simd/kalman.h"
#include "simd/vector.h"

/* The covariance is (a b; b c) / e and its determinant is d / e. */
typedef struct {
  vec a, b, c, d, e;
} covariance;

/* The mean is (value, slope) / e. The information vector, which is the precision times the mean, is
 * (value_information, slope_information) / d. */
typedef struct {
  vec value, slope, value_information, slope_information;
} state_mean;

RK_INLINE covariance predict_covariance(covariance s, knot_scalar h, vec q) {
  const knot_scalar third = h * (1.0 / 3);
  const vec qh = q * h, noise = qh * s.e;
  return (covariance){.a = s.a + 2 * h * s.b + h * h * s.c + h * third * noise,
                      .b = s.b + h * s.c + h / 2 * noise,
                      .c = s.c + noise,
                      .d = s.d + qh * (s.a + h * s.b + h * third * s.c + h * third / 4 * noise),
                      .e = s.e};
}

RK_INLINE state_mean predict_mean(state_mean m, knot_scalar h, vec q) {
  const vec qh = q * h;
  return (state_mean){.value = m.value + h * m.slope,
                      .slope = m.slope,
                      .value_information = m.value_information + qh * (m.value + h / 2 * m.slope),
                      .slope_information = m.slope_information - h * m.value_information -
                                           qh * (h / 2 * m.value + h * h * (1.0 / 6) * m.slope)};
}

RK_INLINE covariance update_covariance(covariance s, knot_scalar w) {
  return (covariance){s.a, s.b, s.c + w * s.d, s.d, s.e + w * s.a};
}

RK_INLINE state_mean update_mean(state_mean m, covariance s, knot_scalar w, knot_scalar b) {
  return (state_mean){m.value + b * s.a, m.slope + b * s.b + w * m.slope_information,
                      m.value_information + b * s.d, m.slope_information};
}

RK_INLINE covariance scale_covariance(covariance s, vec factor, double d) {
  return (covariance){s.a * factor, s.b * factor, s.c * factor, vec_all(d), s.e * factor};
}

RK_INLINE state_mean scale_mean(state_mean m, vec factor) {
  return (state_mean){m.value * factor, m.slope * factor, m.value_information * factor,
                      m.slope_information * factor};
}

/* The predicted state at a knot, given the observations on one side of it and normalised to d = 1.
 * The backward filter reverses x, so its slopes have the opposite sign. It has the size of the
 * smoother's output at a knot. */
typedef struct {
  vec a, b, c, e;
  state_mean mean[];
} filter_state;

RK_INLINE filter_state *get_state(double *storage, size_t index, int columns) {
  return (filter_state *)(storage + index * rk_count_smoother_fields(columns) * RK_LANES);
}

typedef struct {
  int columns;
  knot_scalar weight;
  const knot_scalar *b;
} knot;

/* Update with a knot, then predict across the gap h to the next. `to` may alias `from`. */
RK_INLINE void update_and_predict(knot observation, vec q, knot_scalar h, const filter_state *from,
                                  filter_state *to) {
  const knot_scalar w = observation.weight, *b = observation.b;
  const covariance prior = {from->a, from->b, from->c, vec_all(1), from->e};
  const covariance predicted = predict_covariance(update_covariance(prior, w), h, q);
  const vec normaliser = 1 / predicted.d;
  to->a = predicted.a * normaliser;
  to->b = predicted.b * normaliser;
  to->c = predicted.c * normaliser;
  to->e = predicted.e * normaliser;
  for (int j = 0; j < observation.columns; j++) {
    const state_mean posterior = update_mean(from->mean[j], prior, w, b[j]);
    to->mean[j] = scale_mean(predict_mean(posterior, h, q), normaliser);
  }
}

/* The two-filter smoother: add the precisions of the forward filter, the backward filter and the
 * knot's observation. The output overwrites `right`. */
RK_INLINE void combine_filters(knot observation, const filter_state *left, filter_state *right) {
  const knot_scalar w = observation.weight, *b = observation.b;
  const vec a = left->a + right->a, cross_term = left->b - right->b;
  const vec e =
      left->e + right->e + left->a * right->c + left->c * right->a + 2 * left->b * right->b;
  const vec inverse_e = 1 / (e + w * a);
  vec *output = (vec *)right;
  for (int j = 0; j < observation.columns; j++) {
    const state_mean l = left->mean[j], r = right->mean[j];
    const vec value = l.value + r.value +
                      (left->a * r.value_information - left->b * r.slope_information) +
                      (right->a * l.value_information - right->b * l.slope_information);
    const vec slope = l.slope - r.slope +
                      (left->b * r.value_information - left->c * r.slope_information) +
                      (right->c * l.slope_information - right->b * l.value_information);
    vec *column = output + rk_count_smoother_fields(j);
    column[RK_VALUE] = (value + b[j] * a) * inverse_e;
    column[RK_SLOPE] =
        (slope + b[j] * cross_term + w * (l.slope_information - r.slope_information)) * inverse_e;
    column[RK_WEIGHTED_RESIDUAL] = (b[j] * e - w * value) * inverse_e;
  }
  output[RK_VARIANCE] = a * inverse_e;
  output[RK_ONE_MINUS_LEVERAGE] = e * inverse_e;
}
