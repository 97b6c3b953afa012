/* Equivalents of the BLAS routines dgemv, ddot and drot for threads, which must not call BLAS. */
#ifndef RK_COLUMN_BODY_H
#define RK_COLUMN_BODY_H

#include "simd/vector.h"

enum { COLUMN_BATCH = 4 };

/* out += the sum of columns[c] v[c] over c < count, which is a constant at each call. */
RK_INLINE void add_columns(size_t n, int count, const double *const *columns, const double *v,
                           double *out) {
  size_t i = 0;
  for (; i + RK_LANES <= n; i += RK_LANES) {
    vec sum = vec_load(out + i);
    RK_UNROLL
    for (int c = 0; c < count; c++) sum += vec_load(columns[c] + i) * v[c];
    vec_store(out + i, sum);
  }
  for (; i < n; i++) {
    double sum = out[i];
    RK_UNROLL
    for (int c = 0; c < count; c++) sum += columns[c][i] * v[c];
    out[i] = sum;
  }
}

static RK_TARGET void combine_columns(size_t n, const double *matrix, size_t stride, int count,
                                      const int *index, const double *v, double *out) {
  const double *columns[COLUMN_BATCH];
  double factors[COLUMN_BATCH];
  int pending_count = 0;
  for (int j = 0; j < count; j++) {
    if (v[j] == 0) continue;
    columns[pending_count] = matrix + (index ? index[j] : j) * stride;
    factors[pending_count++] = v[j];
    if (pending_count < COLUMN_BATCH) continue;
    const double *const batch[] = {columns[0], columns[1], columns[2], columns[3]};
    add_columns(n, COLUMN_BATCH, batch,
                (const double[]){factors[0], factors[1], factors[2], factors[3]}, out);
    pending_count = 0;
  }
  for (int c = 0; c < pending_count; c++)
    add_columns(n, 1, (const double *const[]){columns[c]}, (const double[]){factors[c]}, out);
}

static RK_TARGET double dot(size_t n, const double *x, const double *y) {
  enum { ACCUMULATORS = 4 };
  vec sums[ACCUMULATORS] = {{0}};
  size_t i = 0;
  for (; i + ACCUMULATORS * RK_LANES <= n; i += ACCUMULATORS * RK_LANES) {
    RK_UNROLL
    for (int k = 0; k < ACCUMULATORS; k++)
      sums[k] += vec_load(x + i + k * RK_LANES) * vec_load(y + i + k * RK_LANES);
  }
  for (; i + RK_LANES <= n; i += RK_LANES) sums[0] += vec_load(x + i) * vec_load(y + i);
  double sum = 0;
  for (; i < n; i++) sum += x[i] * y[i];
  return sum + vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static RK_TARGET void rotate(size_t n, double cosine, double sine, double *x, double *y) {
  size_t i = 0;
  for (; i + RK_LANES <= n; i += RK_LANES) {
    const vec a = vec_load(x + i), b = vec_load(y + i);
    vec_store(x + i, cosine * a + sine * b);
    vec_store(y + i, cosine * b - sine * a);
  }
  for (; i < n; i++) {
    const double a = x[i], b = y[i];
    x[i] = cosine * a + sine * b;
    y[i] = cosine * b - sine * a;
  }
}

#endif
