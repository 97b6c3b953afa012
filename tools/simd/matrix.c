/* The sums over columns and the matrix product, against scalar loops. */
#include "check.h"

#include <math.h>

static const double TOLERANCE = 1e-13;

static void check_dot_and_rotate(fixture *t, int n) {
  double *x = new_random_array(t, n, -1, 1), *y = new_random_array(t, n, -1, 1), sum = 0;
  double *rotated_x = new_filled_array(t, n, 0), *rotated_y = new_filled_array(t, n, 0);
  const double angle = draw_uniform(t, -3, 3), cosine = cos(angle), sine = sin(angle);
  for (int i = 0; i < n; i++) {
    sum += x[i] * y[i];
    rotated_x[i] = cosine * x[i] + sine * y[i];
    rotated_y[i] = cosine * y[i] - sine * x[i];
  }
  expect_near(t, "dot", t->simd->dot(n, x, y), sum, TOLERANCE);
  t->simd->rotate(n, cosine, sine, x, y);
  expect_all_near(t, "rotate", n, x, rotated_x, TOLERANCE);
  expect_all_near(t, "rotate", n, y, rotated_y, TOLERANCE);
  release_arrays(t, "rotate");
}

static void check_combine(fixture *t, int n, int count, const int *index) {
  const size_t stride = (size_t)n + 3;
  const double *matrix = new_random_array(t, stride * count, -1, 1);
  double *v = new_random_array(t, count, -1, 1), *out = new_random_array(t, n, -1, 1),
         *expected = copy_array(t, n, out);
  if (count > 2) v[2] = 0;
  for (int j = 0; j < count; j++)
    for (int i = 0; i < n; i++) expected[i] += matrix[i + (index ? index[j] : j) * stride] * v[j];
  t->simd->combine_columns(n, matrix, stride, count, index, v, out);
  expect_all_near(t, "combine_columns", n, out, expected, TOLERANCE);
  release_arrays(t, "combine_columns");
}

void check_columns(fixture *t) {
  const int index[] = {10, 3, 3, 0, 7, 1, 9, 2, 2, 5, 4};
  for (int n = 0; n <= 4 * RK_MAX_LANES + 1; n++) {
    check_dot_and_rotate(t, n);
    check_combine(t, n, n % 11, NULL);
    check_combine(t, n, COUNT(index), index);
  }
}

void check_subsets(fixture *t) {
  enum { WORDS = 20, STRIDE = RK_STRIP_ROWS + 5, SIZE = WORDS * RK_STRIP_ROWS };
  uint32_t words[WORDS] = {0, 1, UINT32_C(1) << 31, UINT32_MAX};
  for (int k = 4; k < WORDS; k++) words[k] = (uint32_t)draw_uniform(t, 0, UINT32_MAX);
  const double *strip = new_random_array(t, STRIDE * RK_WORD_BITS, -1, 1);
  double *sums = new_random_array(t, SIZE, -1, 1), *expected = copy_array(t, SIZE, sums);
  for (int k = 0; k < WORDS; k++)
    for (int j = 0; j < RK_WORD_BITS; j++)
      for (int i = 0; i < RK_STRIP_ROWS; i++)
        if (words[k] >> j & 1) expected[i + RK_STRIP_ROWS * k] += strip[i + j * STRIDE];
  t->simd->add_subsets(strip, STRIDE, WORDS, words, sums);
  expect_all_near(t, "add_subsets", SIZE, sums, expected, TOLERANCE);
  release_arrays(t, "add_subsets");
}

static double compute_product_entry(const rk_product_job *job, int i, int j) {
  double sum = 0;
  for (int k = 0; k < job->depth; k++)
    sum += job->a[i * job->a_row_step + k * job->a_depth_step] *
           (job->weights ? job->weights[k] : 1) * job->b[k + j * job->b_stride];
  return job->factor * sum;
}

/* `job` has only its sizes, `band` and `above`. A transposed A comes with weights. */
static void check_one_product(fixture *t, rk_product_job job, bool transposed) {
  job.a_row_step = transposed ? job.depth : 1;
  job.a_depth_step = transposed ? 1 : job.rows;
  job.b_stride = (size_t)job.depth + 1;
  job.c_stride = (size_t)job.rows + 1;
  job.factor = draw_uniform(t, -1, 1);
  job.a = new_random_array(t, (size_t)job.rows * job.depth, -1, 1);
  job.weights = transposed ? new_random_array(t, job.depth, 0, 2) : NULL;
  job.c = new_random_array(t, job.c_stride * job.cols, -1, 1);
  double *b = new_random_array(t, job.b_stride * job.cols, -1, 1);
  for (int j = 0; j < job.cols; j++)
    for (int k = j + job.band + 1; k < job.depth; k++) b[k + j * job.b_stride] = 0;
  job.b = b;
  const double *before = copy_array(t, job.c_stride * job.cols, job.c);
  t->simd->add_product(&job);
  for (int j = 0; j < job.cols; j++) {
    const double *actual = job.c + j * job.c_stride, *old = before + j * job.c_stride;
    for (int i = rk_max(j - job.above, 0); i < job.rows; i++)
      expect_near(t, "add_product", actual[i], old[i] + compute_product_entry(&job, i, j),
                  TOLERANCE);
    expect_near(t, "add_product, between columns", actual[job.rows], old[job.rows], 0);
  }
  release_arrays(t, "add_product");
}

void check_product(fixture *t) {
  static const rk_product_job shapes[] = {
      {.rows = 1, .cols = 1, .depth = 1, .band = 1, .above = 1},
      {.rows = 24, .cols = 4, .depth = 192, .band = 192, .above = 4},
      {.rows = 25, .cols = 7, .depth = 389, .band = 389, .above = 7},
      {.rows = 47, .cols = 30, .depth = 30, .band = 0, .above = 30},
      {.rows = 11, .cols = 13, .depth = 210, .band = 186, .above = 13},
      {.rows = 53, .cols = 53, .depth = 9, .band = 9, .above = 0},
      {.rows = 59, .cols = 18, .depth = 5, .band = 5, .above = -29}};
  for (int k = 0; k < COUNT(shapes); k++) {
    check_one_product(t, shapes[k], false);
    check_one_product(t, shapes[k], true);
  }
}
