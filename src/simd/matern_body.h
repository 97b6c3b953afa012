/* The Matern profile whose order is the base kernel's `offset`, from its `table`; see matern.h. */
#include "simd/tile.h"
#include "simd/vector.h"

#include <math.h>

enum { INTERVAL_SHIFT = MANTISSA_BITS - RK_MATERN_INTERVAL_BITS };

static const uint64_t FIRST_INTERVAL = (uint64_t)(EXPONENT_BIAS + RK_MATERN_MIN_EXPONENT)
                                       << RK_MATERN_INTERVAL_BITS;

/* Below the table, f is a + b s^order to rounding error, or a + b log(s) at order 0. Where f or its
 * derivative is unbounded, the result at 0 is 0, since it multiplies a difference that is 0. */
static RK_TARGET double extrapolate_matern(const rk_base_kernel *base_kernel, double s,
                                           bool is_derivative) {
  const double order = base_kernel->offset, *header = base_kernel->table.values;
  if (s == 0) return !is_derivative && order > 0;
  const double log_ratio = log(ldexp(s, -RK_MATERN_MIN_EXPONENT));
  if (is_derivative) return -2 * header[1] * exp(order * log_ratio) / s;
  return header[0] + header[1] * (order == 0 ? log_ratio : expm1(order * log_ratio) / order);
}

/* -log f at s, and its derivative in s as `slope`. Outside the table they are infinite and 0. */
RK_INLINE vec interpolate_matern(rk_matern_table table, vec s, vec *slope) {
  const uint64_t mantissa_mask = ((uint64_t)1 << MANTISSA_BITS) - 1;
  const vec_bits bits = (vec_bits)s, one = (vec_bits)vec_all(1);
  const vec_bits index = (bits >> INTERVAL_SHIFT) - FIRST_INTERVAL;
  const vec_bits is_inside = (vec_bits)(index < (uint64_t)table.interval_count);
  const vec_bits offsets = (index & is_inside) * RK_MATERN_COEFFICIENT_COUNT;
  const vec t = 2 * (vec)((bits << RK_MATERN_INTERVAL_BITS & mantissa_mask) | one) - 3;
  vec value = {0}, derivative = {0};
  RK_UNROLL
  for (int power = RK_MATERN_COEFFICIENT_COUNT - 1; power >= 0; power--) {
    vec coefficient = {0};
    RK_UNROLL
    for (int lane = 0; lane < RK_LANES; lane++)
      coefficient[lane] = table.values[RK_MATERN_HEADER_SIZE + offsets[lane] + power];
    derivative = derivative * t + value;
    value = value * t + coefficient;
  }
  const vec power_of_2 = (vec)(bits & ~mantissa_mask);
  *slope = vec_where(is_inside, derivative * (2 << RK_MATERN_INTERVAL_BITS) / power_of_2);
  return vec_where(is_inside, value) + vec_where(~is_inside, vec_all(INFINITY));
}

/* `is_derivative` is a constant wherever this is inlined. The derivative is the interpolant's: its
 * product with s, which is all that a gradient in log scales needs, has a small absolute error. */
RK_INLINE void evaluate_tabulated_matern(const rk_base_kernel *base_kernel, vec *s,
                                         bool is_derivative) {
  const double min_s = ldexp(1, RK_MATERN_MIN_EXPONENT);
  vec values[VEC_GROUP], slopes[VEC_GROUP];
  for (int k = 0; k < VEC_GROUP; k++)
    values[k] = interpolate_matern(base_kernel->table, s[k], slopes + k);
  vec_exp_negative(values, 1);
  vec below_counts = {0};
  for (int k = 0; k < VEC_GROUP; k++) {
    if (is_derivative) values[k] *= 2 * slopes[k];
    below_counts += vec_where((vec_bits)(s[k] < min_s), vec_all(1));
  }
  if (vec_sum(below_counts) > 0) {
    for (int k = 0; k < VEC_GROUP; k++)
      for (int lane = 0; lane < RK_LANES; lane++)
        if (s[k][lane] < min_s)
          values[k][lane] = extrapolate_matern(base_kernel, s[k][lane], is_derivative);
  }
  for (int k = 0; k < VEC_GROUP; k++) s[k] = values[k];
}

static RK_TARGET void matern(const rk_base_kernel *base_kernel, void *group) {
  evaluate_tabulated_matern(base_kernel, group, false);
}

static RK_TARGET void matern_derivative(const rk_base_kernel *base_kernel, void *group) {
  evaluate_tabulated_matern(base_kernel, group, true);
}
