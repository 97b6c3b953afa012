/* Vectors of doubles and their elementary functions. The including file defines RK_LANES, the
 * doubles in a vector, and RK_TARGET, the function attribute of its instruction set. Some bodies
 * also need RK_SQRT(x) and RK_MAX(x, y). RK_LOOKUP is optional. */
#ifndef RK_VECTOR_H
#define RK_VECTOR_H

#include <stdint.h>
#include <string.h>

#define RK_INLINE static inline __attribute__((always_inline)) RK_TARGET
#define RK_UNROLL _Pragma("GCC unroll 16")

/* A vec needs only the alignment of a double, and may alias an array of them. */
typedef double vec __attribute__((vector_size(8 * RK_LANES), aligned(8), may_alias));
typedef uint64_t vec_bits __attribute__((vector_size(8 * RK_LANES)));

enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023 };

/* The Cody-Waite split of log(2). The high part ends in zero bits, so its product with an exponent
 * is exact. */
static const double LOG_2_HIGH = 0x1.62e42feep-1, LOG_2_LOW = 0x1.a39ef35793c76p-33;

/* Broadcast x to every lane. */
RK_INLINE vec vec_all(double x) {
  return x - (vec){0};
}

RK_INLINE vec vec_load(const double *source) {
  return *(const vec *)source;
}

RK_INLINE void vec_store(double *target, vec x) {
  *(vec *)target = x;
}

/* Load or store only the first `count` lanes. The count may be negative, or above RK_LANES. */
RK_INLINE vec vec_load_some(const double *source, int count) {
  if (count >= RK_LANES) return vec_load(source);
  double lanes[RK_LANES] = {0};
  if (count > 0) memcpy(lanes, source, count * sizeof(double));
  return vec_load(lanes);
}

RK_INLINE void vec_store_some(double *target, vec x, int count) {
  if (count >= RK_LANES) {
    vec_store(target, x);
  } else if (count > 0) {
    double lanes[RK_LANES];
    vec_store(lanes, x);
    memcpy(target, lanes, count * sizeof(double));
  }
}

/* x where the mask, a comparison's result, is true; 0 elsewhere. */
RK_INLINE vec vec_where(vec_bits mask, vec x) {
  return (vec)(mask & (vec_bits)x);
}

RK_INLINE double vec_sum(vec x) {
  double sum = 0;
  for (int lane = 0; lane < RK_LANES; lane++) sum += x[lane];
  return sum;
}

/* Horner's rule, with the leading coefficient first. */
RK_INLINE vec vec_polynomial(vec x, const double *coefficients, int count) {
  vec sum = vec_all(coefficients[0]);
  RK_UNROLL
  for (int k = 1; k < count; k++) sum = sum * x + coefficients[k];
  return sum;
}

/* Vectors that are evaluated together, to hide the latency of the dependent steps in Horner's rule.
 */
enum { VEC_GROUP = 8 };

/* exp(x) = 2^(n / 2^EXP_BITS) exp(r) for an integer n. A table of the first factor shortens the
 * series of the second, where RK_LOOKUP(table, n) reads one of 16 entries in a single instruction.
 * EXP_SERIES is (exp(r) - 1) / r. All but its last term interpolate (exp(r) - 1 - r) / r^2 at the
 * Chebyshev points of r's range. */
#ifdef RK_LOOKUP
enum { EXP_BITS = 4 };
static const double EXP_SERIES[] = {
    0.0013889034348599464, 0.008333449701253456, 0.04166666666496045, 0.1666666666530169, 0.5, 1};
static const double ROOTS_OF_2[] = {
    0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
    0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
    0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
    0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
#else
enum { EXP_BITS = 0 };
static const double EXP_SERIES[] = {2.510038549551032e-08,
                                    2.7620088445409746e-07,
                                    2.7557268459997064e-06,
                                    2.4801521295954376e-05,
                                    0.00019841269863053618,
                                    0.0013888888917213717,
                                    0.008333333333330062,
                                    0.04166666666662413,
                                    0.16666666666666669,
                                    0.5000000000000001,
                                    1};
#define RK_LOOKUP(table, n) vec_all(1)
#endif

/* Overwrite a group of x with exp(-rate x), within 2 ulp. Results must not overflow, and are 0 if
 * subnormal. The rate is a constant power of 2, which the coefficients absorb exactly. */
RK_INLINE void vec_exp_negative(vec *x, double rate) {
  enum { TERMS = sizeof EXP_SERIES / sizeof *EXP_SERIES };
  /* Adding this rounds to an integer and leaves it in the low bits. */
  const double rounding_constant = 0x1.8p52, log2_e = 0x1.71547652b82fep0, max_x = 708 / rate;
  const double steps = rate * (1 << EXP_BITS);
  double power = 1;
  RK_UNROLL
  for (int term = 0; term < TERMS; term++) power *= -rate;
  vec rounded[VEC_GROUP], r[VEC_GROUP], sum[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) {
    rounded[k] = rounding_constant - x[k] * (log2_e * steps);
    const vec n = rounded[k] - rounding_constant;
    r[k] = (x[k] + n * (LOG_2_HIGH / steps)) + n * (LOG_2_LOW / steps);
    sum[k] = vec_all(EXP_SERIES[0] * power);
  }
  RK_UNROLL
  for (int term = 1; term < TERMS; term++) {
    power /= -rate;
    RK_UNROLL
    for (int k = 0; k < VEC_GROUP; k++) sum[k] = sum[k] * r[k] + EXP_SERIES[term] * power;
  }
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) {
    const vec_bits n = (vec_bits)rounded[k], exponent = n >> EXP_BITS << MANTISSA_BITS;
    const vec root = RK_LOOKUP(ROOTS_OF_2, n), mantissa = root * r[k] * sum[k] + root;
    x[k] = vec_where((vec_bits)(x[k] <= max_x), (vec)((vec_bits)mantissa + exponent));
  }
}

/* Write x >= 0 as m 2^e with m between sqrt(1/2) and sqrt(2). Returns m and adds e to `exponent`.
 */
RK_INLINE vec vec_frexp(vec x, vec *exponent) {
  const vec_bits one = (vec_bits)vec_all(1), sqrt_half = (vec_bits)vec_all(0x1.6a09e667f3bcdp-1);
  const vec_bits biased = ((vec_bits)x + (one - sqrt_half)) >> MANTISSA_BITS;
  *exponent += (vec)(biased | (vec_bits)vec_all(0x1p52)) - (0x1p52 + EXPONENT_BIAS);
  return (vec)((vec_bits)x - (biased << MANTISSA_BITS) + one);
}

/* log(x) for a normal x > 0. It is finite at 0, so that x log(x) is 0 there. */
RK_INLINE vec vec_log(vec x) {
  /* log(m) = 2 atanh(t) for t = (m - 1) / (m + 1); the series in t^2, less its first term. */
  static const double series[] = {2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11,
                                  2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3};
  vec exponent = {0};
  const vec m = vec_frexp(x, &exponent), t = (m - 1) / (m + 1), square = t * t;
  const vec series_tail =
      t * square * vec_polynomial(square, series, sizeof series / sizeof *series);
  return exponent * LOG_2_HIGH + (2 * t + (series_tail + exponent * LOG_2_LOW));
}

#endif
