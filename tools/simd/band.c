/* The sums over a band matrix, against a dense inverse. */
#include "check.h"

#include <math.h>

static const double TOLERANCE = 1e-12;

/* Overwrite A (n x n) with its inverse by Gauss-Jordan elimination. Returns log det A. */
static double invert_matrix(int n, double *a) {
  double log_determinant = 0;
  for (int k = 0; k < n; k++) {
    const double pivot = a[k + k * n];
    log_determinant += log(pivot);
    a[k + k * n] = 1;
    for (int j = 0; j < n; j++) a[k + j * n] /= pivot;
    for (int i = 0; i < n; i++) {
      if (i == k) continue;
      const double multiplier = a[i + k * n];
      a[i + k * n] = 0;
      for (int j = 0; j < n; j++) a[i + j * n] -= multiplier * a[k + j * n];
    }
  }
  return log_determinant;
}

static void check_lane(fixture *t, const rk_band_job *job, int lane) {
  const int n = job->n;
  double *m = new_filled_array(t, (size_t)n * n, 0);
  for (int j = 0; j < n; j++)
    for (int k = 0; k <= RK_BANDWIDTH && j + k < n; k++)
      m[j + k + j * n] = m[j + (j + k) * n] =
          (k == 0) + job->entries[k + j * (RK_BANDWIDTH + 1)] / job->lambdas[lane];
  rk_band_sums expected = {.log_determinant = invert_matrix(n, m)};
  for (int j = 0; j < n; j++) {
    double residual = 0;
    for (int i = 0; i < n; i++) residual += m[i + j * n] * job->z[i];
    expected.trace += m[j + j * n];
    expected.quadratic_form += residual * job->z[j];
    expected.squared_norm += residual * residual;
  }
  const rk_band_sums actual = job->out[lane];
  expect_near(t, "sum_band", actual.is_definite, true, 0);
  expect_near(t, "sum_band", actual.trace, expected.trace, TOLERANCE);
  expect_near(t, "sum_band", actual.log_determinant, expected.log_determinant, TOLERANCE);
  expect_near(t, "sum_band", actual.quadratic_form, expected.quadratic_form, TOLERANCE);
  expect_near(t, "sum_band", actual.squared_norm, expected.squared_norm, TOLERANCE);
}

/* Each lambda makes the shifted matrix diagonally dominant. */
void check_band(fixture *t) {
  const int sizes[] = {1, RK_BANDWIDTH, RK_BANDWIDTH + 2, 3 * RK_BANDWIDTH};
  for (int k = 0; k < COUNT(sizes); k++) {
    rk_band_sums sums[RK_MAX_LANES];
    rk_band_job job = {.n = sizes[k], .count = t->simd->lanes - k % 2, .out = sums};
    job.entries = new_random_array(t, (size_t)job.n * (RK_BANDWIDTH + 1), -1, 1);
    job.z = new_random_array(t, job.n, -1, 1);
    job.lambdas = new_random_array(t, job.count, 2 * RK_BANDWIDTH + 2, 100);
    t->simd->sum_band(&job);
    for (int lane = 0; lane < job.count; lane++) check_lane(t, &job, lane);
    release_arrays(t, "sum_band");
  }
}
