/* The inner loops of the additive back end; see runs.h. */
#ifndef RK_RUNS_BODY_H
#define RK_RUNS_BODY_H

#include "runtime/runtime.h"
#include "simd/runs.h"
#include "simd/vector.h"

/* The binary searches of all rows advance together and without branches, so their loads overlap. */
static RK_TARGET void evaluate_splines(rk_spline_basis basis, int rows, const double *x,
                                       int *restrict starts, double *restrict values) {
  const double *knots = basis.knots;
  RK_SIMD_LOOP
  for (int i = 0; i < rows; i++) starts[i] = basis.guide[rk_find_cell(&basis, x[i])];
  for (int count = basis.window; count > 1; count -= count / 2) {
    const int half = count / 2;
    RK_SIMD_LOOP
    for (int i = 0; i < rows; i++) starts[i] += (knots[starts[i] + half] <= x[i]) * half;
  }
  const int last_start = basis.knot_count - 2;
  for (int i = 0; i < rows; i++) {
    const double u = x[i] - knots[starts[i]];
    const double *c = basis.pieces + (size_t)16 * (starts[i] + (u >= 0));
    RK_SIMD_LOOP
    for (int k = 0; k < RK_SPLINE_ORDER; k++)
      values[(size_t)RK_SPLINE_ORDER * i + k] =
          c[k] + u * (c[4 + k] + u * (c[8 + k] + u * c[12 + k]));
    starts[i] = starts[i] < last_start ? starts[i] : last_start;
  }
}

RK_INLINE double *get_run_block(const rk_run_pair *pair, int row) {
  return pair->matrix + pair->a.starts[row] + pair->a.shift +
         (pair->b.starts[row] + pair->b.shift) * pair->matrix_stride;
}

RK_INLINE void add_fixed_products(rk_run_pair pair, int a_width, int b_width,
                                  const double *weights) {
  for (int i = 0; i < pair.rows; i++) {
    const double *restrict a = pair.a.values + (size_t)i * pair.a.stride;
    const double *restrict b = pair.b.values + (size_t)i * pair.b.stride;
    double *restrict block = get_run_block(&pair, i);
    const double weight = weights[i];
    if (b_width == RK_SPLINE_ORDER) {
      const size_t stride = pair.matrix_stride;
      const double b0 = weight * b[0], b1 = weight * b[1], b2 = weight * b[2], b3 = weight * b[3];
      RK_SIMD_LOOP
      for (int j = 0; j < a_width; j++) {
        const double value = a[j];
        block[j] += b0 * value;
        block[j + stride] += b1 * value;
        block[j + 2 * stride] += b2 * value;
        block[j + 3 * stride] += b3 * value;
      }
      continue;
    }
    for (int k = 0; k < b_width; k++, block += pair.matrix_stride) {
      const double factor = weight * b[k];
      RK_SIMD_LOOP
      for (int j = 0; j < a_width; j++) block[j] += factor * a[j];
    }
  }
}

RK_INLINE void add_fixed_forms(rk_run_pair pair, int a_width, int b_width, double factor,
                               double *restrict out) {
  for (int i = 0; i < pair.rows; i++) {
    const double *a = pair.a.values + (size_t)i * pair.a.stride;
    const double *b = pair.b.values + (size_t)i * pair.b.stride;
    const double *block = get_run_block(&pair, i);
    const size_t stride = pair.matrix_stride;
    double sum = 0;
    if (b_width == RK_SPLINE_ORDER) {
      RK_VECTOR_SUM(sum)
      for (int j = 0; j < a_width; j++)
        sum += a[j] * (b[0] * block[j] + b[1] * block[j + stride] + b[2] * block[j + 2 * stride] +
                       b[3] * block[j + 3 * stride]);
    } else {
      for (int k = 0; k < b_width; k++) {
        double column_sum = 0;
        RK_VECTOR_SUM(column_sum)
        for (int j = 0; j < a_width; j++) column_sum += a[j] * block[j + k * stride];
        sum += b[k] * column_sum;
      }
    }
    out[i] += factor * sum;
  }
}

/* The widths of B-splines and of vectors are constants in these calls, so their loops unroll. */
#define RK_DISPATCH_WIDTHS(function, pair, ...)                                                    \
  do {                                                                                             \
    const int a_width = (pair).a.width, b_width = (pair).b.width;                                  \
    if (a_width == RK_SPLINE_ORDER && b_width == RK_SPLINE_ORDER)                                  \
      function(pair, RK_SPLINE_ORDER, RK_SPLINE_ORDER, __VA_ARGS__);                               \
    else if (a_width == RK_SPLINE_ORDER && b_width == 1)                                           \
      function(pair, RK_SPLINE_ORDER, 1, __VA_ARGS__);                                             \
    else if (b_width == RK_SPLINE_ORDER)                                                           \
      function(pair, a_width, RK_SPLINE_ORDER, __VA_ARGS__);                                       \
    else                                                                                           \
      function(pair, a_width, b_width, __VA_ARGS__);                                               \
  } while (0)

static RK_TARGET void add_run_products(const rk_run_pair *pair, const double *weights) {
  RK_DISPATCH_WIDTHS(add_fixed_products, *pair, weights);
}

static RK_TARGET void add_run_forms(const rk_run_pair *pair, double factor, double *out) {
  RK_DISPATCH_WIDTHS(add_fixed_forms, *pair, factor, out);
}

#endif
