/* The profiles, which map a metric to a kernel's values. Each is defined by its functions and its
 * row in PROFILES.
 *
 * Each function overwrites VEC_GROUP vectors. On entry they hold an inner product, or the scaled
 * squared distance s = r^2, which may be 0 or infinite. The base kernel supplies two parameters:
 * the integer `degree`, and `offset`. */
#include "simd/matern_body.h"
#include "simd/tile.h"
#include "simd/vector.h"

/* exp(-s / 2) */
static RK_TARGET void gaussian(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  vec_exp_negative(group, 0.5);
}

/* (constant + linear r + quadratic s) exp(-r) */
RK_INLINE void evaluate_matern(vec *s, double constant, double linear, double quadratic) {
  vec exponential[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) {
    exponential[k] = RK_SQRT(s[k]);
    s[k] = constant + linear * exponential[k] + quadratic * s[k];
  }
  vec_exp_negative(exponential, 1);
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++)
    s[k] = vec_where((vec_bits)(exponential[k] > 0), s[k] * exponential[k]);
}

/* exp(-r) */
static RK_TARGET void laplace(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  vec *s = group;
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) s[k] = RK_SQRT(s[k]);
  vec_exp_negative(s, 1);
}

/* exp(-r) / r, but 0 at 0 */
static RK_TARGET void laplace_derivative(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  vec *s = group, r[VEC_GROUP];
  for (int k = 0; k < VEC_GROUP; k++) s[k] = r[k] = RK_SQRT(s[k]);
  vec_exp_negative(s, 1);
  for (int k = 0; k < VEC_GROUP; k++) s[k] = vec_where((vec_bits)(r[k] > 0), s[k] / r[k]);
}

static RK_TARGET void matern_3_2(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  evaluate_matern(group, 1, 1, 0);
}

static RK_TARGET void matern_5_2(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  evaluate_matern(group, 1, 1, 1.0 / 3);
}

static RK_TARGET void matern_5_2_derivative(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  evaluate_matern(group, 1.0 / 3, 1.0 / 3, 0);
}

/* s = factor * s^degree, by repeated squaring. `factor` is overwritten. */
RK_INLINE void multiply_power(vec *factor, int degree, vec *s) {
  vec base[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) base[k] = s[k];
  for (; degree > 0; degree /= 2) {
    RK_UNROLL
    for (int k = 0; k < VEC_GROUP; k++) {
      if (degree % 2) factor[k] *= base[k];
      if (degree > 1) base[k] *= base[k];
    }
  }
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) s[k] = factor[k];
}

/* s^degree r */
static RK_TARGET void odd_power(const rk_base_kernel *base_kernel, void *group) {
  vec *s = group, factor[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) factor[k] = RK_SQRT(s[k]);
  multiply_power(factor, base_kernel->degree, s);
}

/* s^degree log(s) */
static RK_TARGET void log_power(const rk_base_kernel *base_kernel, void *group) {
  vec *s = group, factor[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) factor[k] = vec_log(s[k]);
  multiply_power(factor, base_kernel->degree, s);
}

/* 1 / r, but 0 at 0; for the derivatives of the others */
static RK_TARGET void reciprocal(const rk_base_kernel *base_kernel, void *group) {
  (void)base_kernel;
  vec *s = group;
  for (int k = 0; k < VEC_GROUP; k++) s[k] = vec_where((vec_bits)(s[k] > 0), 1 / RK_SQRT(s[k]));
}

/* (x'z + offset)^degree, for a degree of at least 1 */
static RK_TARGET void polynomial(const rk_base_kernel *base_kernel, void *group) {
  const double offset = base_kernel->offset;
  vec *product = group, factor[VEC_GROUP];
  RK_UNROLL
  for (int k = 0; k < VEC_GROUP; k++) factor[k] = product[k] += offset;
  if (base_kernel->degree > 1) multiply_power(factor, base_kernel->degree - 1, product);
}

/* The name that R uses, the metric, the value, and `derivative`, which is -2 d(value) / ds. Only
 * kernels with a lengthscale need a derivative. */
static const rk_profile PROFILES[] = {
    {"gaussian", RK_DISTANCE, gaussian, gaussian},
    {"laplace", RK_DISTANCE, laplace, laplace_derivative},
    {"matern_3_2", RK_DISTANCE, matern_3_2, laplace},
    {"matern_5_2", RK_DISTANCE, matern_5_2, matern_5_2_derivative},
    {"matern", RK_DISTANCE, matern, matern_derivative},
    {"odd_power", RK_DISTANCE, odd_power, NULL},
    {"log_power", RK_DISTANCE, log_power, NULL},
    {"reciprocal", RK_DISTANCE, reciprocal, NULL},
    {"polynomial", RK_DOT_PRODUCT, polynomial, NULL},
    {"external", RK_EXTERNAL, NULL, NULL},
    {0},
};
